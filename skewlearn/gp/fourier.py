"""A posterior over the whole spectrum, for measured landscapes of two letters."""

from typing import Any, Self

import numpy as np
from scipy import sparse

from skewlearn._threads import progress
from skewlearn._validation.checks import atomic, check_number, check_size, warn
from skewlearn.gp import hyperparameters
from skewlearn.gp.hyperparameters import MIN_ROWS_TO_JUDGE, condition, tail_fraction
from skewlearn.gp.measurements import interpretations
from skewlearn.gp.posterior import SPARSE_COST
from skewlearn.gp.sequences import are_impossible
from skewlearn.scan.regressor import BitsRegressor
from skewlearn.scan.rows import prepare_rows
from skewlearn.scan.tally import are_identified, scan_bits
from skewlearn.walsh.terms import TermArrays, Terms, all_terms, count_terms

MAX_ROWS = 20_000  # The triangle of the kernel's factor then takes 1.6 GB.
TUNING_ROWS = 1500  # Each of tuning's steps takes time with the cube of its rows.
MAX_STEPS = 10**12  # Some minutes of work on the coefficients.
STEPS_PER_ENTRY = 500  # What a term costs for each row, apart from its product with the factor.

# When the leave-one-out errors show that the intervals are wrong.
NO_ERRORS = 1e-3  # A lower mean square is a fit without noise, and the errors are rounding.
MAX_MEAN_SQUARE = 2  # Twice what it should be.
MAX_TAIL_FRACTION = 0.5  # Far out of the reach of normal errors.


class BayesianFourierRegressor(BitsRegressor):
    r"""A Gaussian process whose prior mixes every scale, read in the Walsh basis.

    The kernel is :math:`\sigma_f^2 / (1 + D)`, where D adds a rate :math:`\theta_l` for each bit in
    which two rows differ. These and the noise maximise the marginal likelihood, on 1,500 rows if
    there are more. The kernel is diagonal in the Walsh basis, so every coefficient has a posterior
    in closed form.

    Repeated rows are pooled, and their spread informs the noise. Relative weights are taken as
    precisions if the marginal likelihood supports that, and otherwise as survey weights.

    Where y has rare peaks that the fit cannot explain, the ratios of the rates are tuned on the
    ranks of y if that predicts held-out rows better. Tuning then takes two or three times as long.
    The fit warns when its leave-one-out errors are too far from normal to trust the intervals.

    It takes up to 20,000 distinct rows, which need about 2 GB and a few minutes. For more than two
    letters at a site, or an assay with a floor or a ceiling, use `LandscapeRegressor`.

    Parameters
    ----------
    max_order : int
        List the terms of up to this many bits in `spectrum_`. `predict` uses all orders.
    binarize, weight_type, verbose
        As in `MDFTRegressor`.

    Attributes
    ----------
    spectrum_ : Spectrum
        The posterior means. `stderr` holds the posterior standard deviations. Terms with two
        letters of one site, such as V4A and V4G, are left out. Sites are read from the names of
        `encode_sequences` or, without those, from adjacent columns that never occur together,
        though independent ones would. A library with few mutations to a row cannot show that, so
        give it names.
    unidentified_ : sequence of tuples
        The terms with an empty cell, whose posteriors lean on the prior, and those left out.
    noise_ : float
        The noise standard deviation at average weight. The heaviest 5% are capped in that average.
    rates_ : ndarray
        Each bit's :math:`\theta_l`. The larger it is, the more that bit matters.
    loo_residuals_ : ndarray
        Each distinct row's leave-one-out residual, standardised, in no particular order.
    centre_, scale_ : float
        The process is fitted to y less `centre_`, divided by `scale_`.
    posterior_ : object
        The process and its rows. Its field `signal` is :math:`\sigma_f^2`, in those scaled units.
    n_features_in_, feature_names_in_
        The number of columns, and their names if X had any.

    Examples
    --------
    >>> from skewlearn import BayesianFourierRegressor, Spectrum, datasets
    >>> X, y = datasets.make_skewed(Spectrum({(0, 1): 1}, 6), 200, 0.3, noise=0.1, random_state=0)
    >>> round(BayesianFourierRegressor().fit(X, y).spectrum_[0, 1], 1)
    1.0
    """

    def __init__(
        self,
        *,
        max_order: int = 2,
        binarize: float | None = None,
        weight_type: str = "auto",
        verbose: bool = False,
    ) -> None:
        self.max_order = max_order
        self.binarize = binarize
        self.weight_type = weight_type
        self.verbose = verbose

    @atomic
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Tune the prior, and condition it on the rows."""
        check_number("max_order", self.max_order, whole=True)
        outliers: list[str] = []
        checked = self._check_fit(X, y, sample_weight, outliers.append)
        candidates = interpretations(prepare_rows(*checked, self.weight_type, flip=False))
        _check_work(candidates[0].tuned.X, self.max_order)
        terms = all_terms(self.n_features_in_, self.max_order)

        (tuned, data), prior = hyperparameters.choose_interpretation(
            candidates, TUNING_ROWS, self.verbose
        )
        prior = hyperparameters.guard_against_peaks(tuned.first(TUNING_ROWS), prior, self.verbose)
        posterior = condition(data, prior)
        solving = progress(posterior.factorise(), self.verbose, "Solving", unit=" blocks")
        posterior.factor = list(solving)

        names = getattr(self, "feature_names_in_", None)
        possible = terms[~are_impossible(terms, data.X, names)]
        values, stds = data.scale * np.array(posterior.coefficients(possible))
        values[0] += data.centre
        identified = are_identified(scan_bits(data.X, data.z, None, self.max_order, None))
        self._set_spectrum(TermArrays(possible, values, stds))
        self.unidentified_ = Terms(terms[~identified])
        self.posterior_, self.centre_, self.scale_ = posterior, data.centre, data.scale
        self.rates_, self.noise_ = prior.rates, data.scale * np.sqrt(prior.noise)
        self.loo_residuals_ = posterior.leave_one_out()
        warn(outliers[0] or _describe_miscalibration(self.loo_residuals_))
        return self

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The posterior mean of f and, if asked, its standard deviation (without `noise_`)."""
        bits = self._check_predict(X).astype(float)
        mean, std = self.scale_ * self.posterior_.predict(bits, return_std)
        return (self.centre_ + mean, std) if return_std else self.centre_ + mean


def _check_work(X: sparse.csr_array, max_order: int) -> None:
    """Refuse too many distinct rows, or too many terms for them."""
    n_rows, n_features = X.shape
    others = "use FourierLassoCV or SparseFourierRegressor."
    check_size(n_rows, MAX_ROWS, "distinct rows", f"Draw fewer, or {others}")
    # A term's variance takes a row of the factor for each of its odd rows, or one dense product.
    odd_fraction = min(max_order * X.nnz / n_rows / n_features, 1 / SPARSE_COST)
    steps_per_term = int(n_rows * (n_rows * odd_fraction + STEPS_PER_ENTRY))
    steps = count_terms(n_features, max_order) * steps_per_term
    what = f"steps for the terms up to order {max_order} on {n_features:,} features"
    check_size(steps, MAX_STEPS, what, f"Lower max_order, or {others}")


def _describe_miscalibration(residuals: np.ndarray) -> str:
    """A warning if the leave-one-out errors are too large, or if a few of them dwarf the rest."""
    squares = residuals**2
    if len(squares) < MIN_ROWS_TO_JUDGE or squares.mean() < NO_ERRORS:
        return ""
    n_worst, fraction = tail_fraction(squares)
    if fraction <= MAX_TAIL_FRACTION and squares.mean() <= MAX_MEAN_SQUARE:
        return ""
    return (
        f"The intervals cannot be trusted. The leave-one-out errors have root mean square "
        f"{squares.mean() ** 0.5:.1f} where 1 is expected, and the worst {n_worst} of "
        f"{len(squares)} rows carry {fraction:.0%} of their squares. y may have rare peaks: try "
        "LandscapeRegressor, the logarithm or ranks of y, or more rows."
    )
