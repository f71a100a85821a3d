"""A posterior over the whole spectrum, for measured landscapes of two letters."""

from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from skewlearn._validation.checks import atomic, check_number, check_size, warn
from skewlearn.gp.calibration import MIN_ROWS_TO_JUDGE, tail_fraction
from skewlearn.gp.effects import differences
from skewlearn.gp.inference import infer, rows_per_solve
from skewlearn.gp.measurements import MAX_ROWS, with_weights
from skewlearn.gp.sequences import are_impossible
from skewlearn.scan.loops import COUNT
from skewlearn.scan.regressor import BitsRegressor
from skewlearn.scan.rows import prepare_rows
from skewlearn.scan.tally import are_identified, scan_bits
from skewlearn.walsh.spectrum import term_name
from skewlearn.walsh.terms import TermArrays, Terms, all_terms, by_order, count_terms, orders

MAX_STEPS = 6 * 10**12  # Some minutes of work on the coefficients.
STEPS_PER_ENTRY = 1000  # What a term costs for each row, apart from its product with the factor.

# When the leave-one-out errors show that the intervals are wrong.
NO_ERRORS = 1e-3  # A lower mean square is a fit without noise, and the errors are rounding.
MAX_MEAN_SQUARE = 2  # Twice what it should be.
MAX_TAIL_FRACTION = 0.5  # Far out of the reach of normal errors.


class BayesianFourierRegressor(BitsRegressor):
    r"""A Gaussian process on bits, read in the Walsh basis, with an interval for every coefficient.

    It is the model of `LandscapeRegressor` for two letters and the identity link. The kernel has an
    additive part, a pairwise part, and interactions of every order: :math:`\sigma_f^2 / (1 + D)`,
    where D adds a rate :math:`\theta_l` for each bit in which two rows differ. The variances and
    rates have a hierarchical prior. With up to 300 distinct rows the fit averages over their
    posterior, and with more it takes their mode. Above 2,000 it fits a trend and local experts.

    Repeated rows are pooled, and their spread informs the noise. Relative weights are taken as
    precisions if the marginal likelihood supports that, and otherwise as survey weights. The fit
    warns when its leave-one-out errors are too far from normal to trust the intervals. For more
    letters at a site, rare peaks, or an assay with a floor or a ceiling, use `LandscapeRegressor`.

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
        Each bit's :math:`\theta_l`. The larger it is, the more that bit interacts. Like `noise_`,
        it is a posterior median where the fit averages.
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
        rng = np.random.default_rng(0)
        readings = with_weights(prepare_rows(*checked, self.weight_type, flip=False), rng)
        _check_work(readings[0].rows.shape[0], self.n_features_in_, self.max_order)
        terms = all_terms(self.n_features_in_, self.max_order)
        found = infer(readings, None, False, rng, self.verbose)
        data, residuals = found.fit.data, found.fit.residuals()

        is_listed = ~are_impossible(terms, data.rows, getattr(self, "feature_names_in_", None))
        mean, variance = found.posterior.coefficients(terms[is_listed])
        values = data.spread * mean
        values[0] += data.centre
        self._set_spectrum(TermArrays(terms[is_listed], values, data.spread * np.sqrt(variance)))
        tally = scan_bits(checked[0], np.zeros(len(checked[1])), None, self.max_order, None)
        self.unidentified_ = Terms(terms[~are_identified(tally)])
        self._n_rows = tally.table[is_listed, COUNT].astype(int)
        self.posterior_, self.centre_, self.scale_ = found.posterior, data.centre, data.spread
        self.rates_, self.noise_ = found.rates, data.spread * np.sqrt(found.nugget)
        self.loo_residuals_ = residuals.mean / np.sqrt(residuals.variance)
        warn(outliers[0] or _describe_miscalibration(self.loo_residuals_))
        return self

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The posterior mean of f and, if asked, its standard deviation (without `noise_`)."""
        bits = self._check_predict(X).astype(float)
        mean, variance = self.posterior_.contrast([bits])
        predicted = self.centre_ + self.scale_ * mean
        return (predicted, self.scale_ * np.sqrt(variance)) if return_std else predicted

    def effects(self) -> pd.DataFrame:
        """The fit as effects against the all-zero row, with a line for each term of `spectrum_`.

        The columns are `name`, `order`, `effect`, `stderr` and `n_rows`. The constant is the fit at
        the all-zero row, and a single bit's effect is what turning it on adds there. A product's is
        what its bits add together, beyond the effects of its subsets. `n_rows` counts the rows in
        which all its bits are 1; it is NaN for a model saved by 0.1.0.

        These are differences of `predict`, so they use all orders. Where ones are rare they are far
        better determined than the coefficients, which average over the whole cube.
        """
        check_is_fitted(self, "spectrum_")
        terms, n_bits = self.spectrum_.arrays.terms, self.n_features_in_
        zeros, changes = sparse.csr_array((1, n_bits)), sparse.eye_array(n_bits, format="csr")
        parts = [terms[part, :order] for order, part in enumerate(by_order(terms))]
        mean, variance = np.hstack([differences(self.posterior_, t, zeros, changes) for t in parts])
        return pd.DataFrame(
            {
                "name": [term_name(term, self.spectrum_.feature_names) for term in Terms(terms)],
                "order": orders(terms),
                "effect": self.scale_ * mean + self.centre_ * (orders(terms) == 0),
                "stderr": self.scale_ * np.sqrt(variance),
                "n_rows": self._n_rows,
            }
        )


def _check_work(n_rows: int, n_features: int, max_order: int) -> None:
    """Refuse too many distinct rows, or too many terms for them."""
    others = "use FourierLassoCV or SparseFourierRegressor."
    check_size(n_rows, MAX_ROWS, "distinct rows", f"Draw fewer, or {others}")
    steps = count_terms(n_features, max_order) * int(
        n_rows * (rows_per_solve(n_rows) + STEPS_PER_ENTRY)
    )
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
