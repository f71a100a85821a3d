"""The few terms that matter, among very many."""

from typing import Any, Self

import numpy as np

from skewlearn._validation.checks import atomic, check_number, check_size, warn
from skewlearn._validation.diagnostics import warn_of_outliers
from skewlearn._validation.weights import are_heavy
from skewlearn.scan.regressor import BitsRegressor
from skewlearn.scan.rows import PreparedRows, prepare_rows
from skewlearn.scan.tally import are_identified, scan_bits
from skewlearn.sparse.criterion import (
    EXACT_FIT,
    Problem,
    TermSet,
    bonferroni_penalties,
    effective_rows,
)
from skewlearn.sparse.search import Found, search
from skewlearn.sparse.stepwise import least_squares
from skewlearn.walsh.evaluate import evaluate
from skewlearn.walsh.terms import MAX_SEARCHED_ORDER, Term, TermArrays, Terms, pad, products

MAX_KEPT = 500  # Each swap is tried against every term kept, and past this the lasso is the tool.
BALANCED = 0.4  # A bit that is 1 more often passes on under a fifth of a term's aliasing.

# The search works in squares, so an effect this many times the noise leaves it too few digits for
# the small ones. Effects are therefore cut down to about this size while it looks for those.
DOMINANT = 1e3
NEARLY_EXACT = 1e3 * EXACT_FIT  # With a smaller fraction of y's squares left, terms may be hidden.
ROUNDING_UNITS = 4  # A residual within so many units of y's last digit is rounding.
MAX_SEARCHES = 4  # Each gains five digits or more, and a float has sixteen.
MORE_ROWS = 1.2  # If the effective sample size grows by this factor, search again.
MAX_ERROR_RATIO = 1.1  # Heavy rows may multiply the others' squared error by this, unwarned.
USUAL_QUANTILE = 0.95  # Repeats that over one row in twenty has are part of the table's design.


class SparseFourierRegressor(BitsRegressor):
    """Least squares on the few Walsh terms that the data demand.

    A scan of the residual proposes terms, and an exact stepwise search chooses among them. A term
    stays if its t test passes, with a correction for the number of terms of its order; if it does
    so with the noise measured in its own rows; and if shuffled residuals seldom do as well. So
    long tails, 0/1 or count targets and unequal noise seldom yield a false term, and one row alone
    never does. If there are too many terms to score, the search exploits aliasing: under skew a
    true term shows in its subsets, so only terms that show are grown. No design matrix is formed.

    While terms are chosen, a few very heavy or much repeated rows count for no more than the next
    heaviest. The coefficients use the weights as given.

    Parameters
    ----------
    max_order : int
        The most bits in a term; at most 12.
    max_terms : int
        The most terms to keep, up to 500. A fit that reaches this wants `FourierLassoCV`.
    binarize, verbose
        As in `MDFTRegressor`.

    Attributes
    ----------
    spectrum_ : Spectrum
        The constant and the terms found. The standard errors are those of least squares: they take
        the choice of terms as given, and the noise as equal.
    equivalents_ : list of sets of terms
        Other sets of non-constant terms that the data cannot tell from these: the best 1,000 of
        those reached by swapping a term, trading bits between terms, or splitting one term.
    exhaustive_ : bool
        Whether every term up to `max_order` was scored against the final residual.
    unidentified_ : sequence of tuples
        The terms found that have an empty cell. Only sparsity identifies them, so their standard
        error is infinite.
    n_features_in_, feature_names_in_
        The number of columns, and their names if X had any.

    Examples
    --------
    >>> from skewlearn import SparseFourierRegressor, Spectrum, datasets
    >>> f = Spectrum({(3, 70): 1, (5, 8): -1}, 100)
    >>> X, y = datasets.make_skewed(f, 750, 0.1, noise=0.3, random_state=0)
    >>> list(SparseFourierRegressor().fit(X, y).spectrum_)
    [(), (3, 70), (5, 8)]
    """

    def __init__(
        self,
        *,
        max_order: int = 2,
        max_terms: int = 100,
        binarize: float | None = None,
        verbose: bool = False,
    ) -> None:
        self.max_order = max_order
        self.max_terms = max_terms
        self.binarize = binarize
        self.verbose = verbose

    @atomic
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Search for the terms, and fit them."""
        check_number("max_order", self.max_order, whole=True)
        check_number("max_terms", self.max_terms, whole=True)
        remedy = "Lower max_terms, or use FourierLassoCV."
        check_size(self.max_terms, MAX_KEPT, "terms to keep", remedy)
        rows = prepare_rows(*self._check_fit(X, y, sample_weight), flip=True)

        frequencies = rows.X.T @ rows.weights / rows.weights.sum()
        varied = np.flatnonzero(frequencies)  # The search sees only these columns.
        problem = self._problem(rows, varied)
        trimmed = problem.reweighted(trimmed_weights(rows))
        found = _search_at_every_scale(trimmed, _rounding(rows), self.verbose)
        if not found.is_exhaustive and np.median(frequencies[varied]) > BALANCED:
            warn(
                "There are too many terms to score, and most bits are balanced, so true terms "
                "have weak aliases and may have been missed. Lower max_order, or use fewer columns."
            )

        def in_all_columns(terms: TermSet) -> list[Term]:
            return [tuple(varied[list(term)].tolist()) for term in terms]

        terms = pad(in_all_columns(((), *found.terms)), self.n_features_in_)
        values, variances, residual = least_squares(problem, found.terms)
        _warn_of_influence(trimmed, found.terms, residual, rows)
        stderr = rows.scale * _standard_errors(variances, residual, rows)
        values *= rows.scale
        score = 1 - rows.weights @ residual**2 / (rows.weights @ rows.z**2 or 1.0)
        warn_of_outliers(rows.y, rows.weights, score, y)
        values *= products(terms, 1 - 2.0 * rows.flipped)  # Flipping a bit flips its psi.
        values[0] += rows.mean
        identified = are_identified(scan_bits(problem.X, rows.z, None, 0, ((), *found.terms)))
        stderr[~identified] = np.inf

        self._set_spectrum(TermArrays(terms, values, stderr))
        self.unidentified_ = Terms(terms[~identified])
        self.equivalents_ = [set(in_all_columns(other)) for other in found.equivalents]
        self.exhaustive_ = found.is_exhaustive
        return self

    def _problem(self, rows: PreparedRows, varied: np.ndarray) -> Problem:
        order = min(self.max_order, len(varied))
        check_size(order, MAX_SEARCHED_ORDER, "bits in one term", "Lower max_order.")
        X = rows.X if len(varied) == rows.X.shape[1] else rows.X[:, varied]
        # One row goes to the constant, and one must be left to measure the noise.
        max_terms = min(self.max_terms, int(rows.n_effective.sum()) - 2)
        penalties = bonferroni_penalties(len(varied), order)
        return Problem(X, rows.z, rows.weights, rows.n_effective, penalties, max_terms)


def _search_at_every_scale(problem: Problem, rounding: float, verbose: bool) -> Found:
    """Search, and again if the residual shows that the first search misjudged the noise."""
    n_rows = effective_rows(problem.weights, problem.y, problem.n_effective)
    for _ in range(MAX_SEARCHES):
        found = search(problem.standardised(n_rows), verbose)
        values, _, residual = least_squares(problem, found.terms)
        noise = np.sqrt(np.average(residual**2, weights=problem.weights))
        if noise <= rounding:
            break
        sizes = np.abs(values[1:]) / (DOMINANT * noise)
        rows_now = effective_rows(problem.weights, residual, problem.n_effective)
        if noise**2 > NEARLY_EXACT * problem.y.var() and rows_now < MORE_ROWS * n_rows:
            break
        # The logarithm keeps effects of different sizes apart, so no other terms fit them as well.
        excess = np.sign(values[1:]) * DOMINANT * noise * (sizes - np.arcsinh(sizes))
        y = problem.y - evaluate(pad(found.terms, problem.X.shape[1]), excess, problem.X)
        problem, n_rows = problem._replace(y=y).reweighted(problem.weights), rows_now
    return found


def _warn_of_influence(
    trimmed: Problem, terms: TermSet, residual: np.ndarray, rows: PreparedRows
) -> None:
    """Warn if the rows that the search trimmed, at full weight, bias the fit to all the rest."""
    times_trimmed = rows.weights / trimmed.weights
    if np.allclose(times_trimmed, 1):
        return
    best_error = trimmed.weights @ least_squares(trimmed, terms).residual ** 2
    allowed = MAX_ERROR_RATIO * best_error + EXACT_FIT * (trimmed.weights @ trimmed.y**2)
    if trimmed.weights @ residual**2 > allowed:
        row = times_trimmed.argmax()
        warn(
            f"A few rows are so heavy, or so often repeated, that they dominate the "
            f"coefficients. One with y = {rows.y[row]:g} has "
            f"{rows.weights[row] / rows.weights.sum():.0%} of the weight. Drop the repeats, or "
            "add a column that marks those rows."
        )


def _rounding(rows: PreparedRows) -> float:
    """The size of the errors that y has from being stored, in the units of z."""
    with np.errstate(over="ignore"):
        is_single = (rows.y.astype(np.float32) == rows.y).all()
    last_digit = float(np.finfo(np.float32 if is_single else float).eps)
    return ROUNDING_UNITS * last_digit * np.abs(rows.y).max() / rows.scale


def _standard_errors(variances: np.ndarray, residual: np.ndarray, rows: PreparedRows) -> np.ndarray:
    """Those of least squares. Relative weights count for their effective number of rows."""
    n_rows, n_values = effective_rows(rows.weights, residual, rows.copies), len(variances)
    dof_fraction = 1 - n_values / rows.copies.sum()
    if dof_fraction <= 0:
        return variances + np.inf
    return np.sqrt(variances * (rows.weights @ residual**2) / (n_rows * dof_fraction))


def trimmed_weights(rows: PreparedRows) -> np.ndarray:
    """The weights, with the few observations that would dominate the rest cut down to the next.

    A row that fills half a table, with copies that are not independent, is still one observation. A
    test that gave it half the weight would have the power of four rows.
    """
    # First the copies that are not independent, and then any observation that is still heavy.
    repeats = rows.copies / rows.n_effective
    usual_repeats = np.quantile(repeats, USUAL_QUANTILE, method="higher")
    weights = rows.weights * np.minimum(usual_repeats / repeats, 1)
    per_observation = weights / rows.n_effective
    highest_usual = per_observation[~are_heavy(weights, rows.n_effective)].max()
    return np.minimum(weights, highest_usual * rows.n_effective)
