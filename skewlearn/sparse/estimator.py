"""The few terms that matter, among very many."""

from typing import Any, Self

import numpy as np
from scipy.optimize import nnls

from skewlearn._threads import blocks
from skewlearn._validation.checks import atomic, check_number, check_size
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
from skewlearn.sparse.stepwise import LeastSquares, least_squares
from skewlearn.walsh.bitsets import as_columns, row_bitsets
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
BLOCK_ROWS = 2**12  # Of the terms' signs, made dense at a time.


class SparseFourierRegressor(BitsRegressor):
    """Least squares on the few Walsh terms that the data demand.

    A scan of the residual proposes terms, and an exact stepwise search chooses among them. A term
    stays if its t test passes, with a correction for the number of terms of its order; if it does
    so with the noise measured in its own rows; and if shuffled residuals seldom do as well. So
    long tails, 0/1 or count targets and unequal noise seldom yield a false term, and one row alone
    never does. If there are too many terms to score, the search exploits aliasing: under skew a
    true term shows in its subsets, so only terms that show are grown. No design matrix is formed.

    Parameters
    ----------
    max_order : int
        The most bits in a term; at most 12.
    max_terms : int
        The most terms to keep, up to 500. A fit that reaches this wants `FourierLassoCV`.
    binarize, weight_type, verbose
        As in `MDFTRegressor`.

    Attributes
    ----------
    spectrum_ : Spectrum
        The constant and the terms found. The standard errors are those of least squares: they take
        the choice of terms as given, and the noise as equal or, under relative weights, as
        following the weights.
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
        weight_type: str = "auto",
        verbose: bool = False,
    ) -> None:
        self.max_order = max_order
        self.max_terms = max_terms
        self.binarize = binarize
        self.weight_type = weight_type
        self.verbose = verbose

    @atomic
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Search for the terms, and fit them."""
        check_number("max_order", self.max_order, whole=True)
        check_number("max_terms", self.max_terms, whole=True)
        remedy = "Lower max_terms, or use FourierLassoCV."
        check_size(self.max_terms, MAX_KEPT, "terms to keep", remedy)
        rows = prepare_rows(*self._check_fit(X, y, sample_weight), self.weight_type, flip=True)

        frequencies = rows.X.T @ rows.weights / rows.weights.sum()
        varied = np.flatnonzero(frequencies)  # The search sees only these columns.
        problem = self._problem(rows, varied)
        found = _search_at_every_scale(problem, _rounding(rows), self.verbose)
        if not found.is_exhaustive and np.median(frequencies[varied]) > BALANCED:
            raise ValueError(
                "There are too many terms to score, and most bits are balanced, so true terms "
                "have weak aliases and would be missed. Lower max_order, or use fewer columns."
            )

        def in_all_columns(terms: TermSet) -> list[Term]:
            return [tuple(varied[list(term)].tolist()) for term in terms]

        terms = pad(in_all_columns(((), *found.terms)), self.n_features_in_)
        fit = least_squares(problem, found.terms)
        values = rows.scale * fit.values
        stderr = rows.scale * _standard_errors(problem, found.terms, fit)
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


def _rounding(rows: PreparedRows) -> float:
    """The size of the errors that y has from being stored, in the units of z."""
    with np.errstate(over="ignore"):
        is_single = (rows.y.astype(np.float32) == rows.y).all()
    last_digit = float(np.finfo(np.float32 if is_single else float).eps)
    return ROUNDING_UNITS * last_digit * np.abs(rows.y).max() / rows.scale


def _standard_errors(problem: Problem, terms: TermSet, fit: LeastSquares) -> np.ndarray:
    """The sandwich B (sum w^2 v psi psi') B, where B is the inverse of sum w psi psi'.

    An observation's noise variance is modelled as v = a + b / w: a alone for survey weights, and b
    alone for precisions. With equal weights, these are the errors of ordinary least squares.
    """
    weights, n_effective = problem.weights, problem.n_effective
    dof_fraction = 1 - len(fit.values) / n_effective.sum()
    if dof_fraction <= 0:
        return np.full(len(fit.values), np.inf)
    each, squares = weights / n_effective, fit.residual**2 / dof_fraction
    if np.ptp(each) == 0:
        return np.sqrt(fit.covariance.diagonal() * (weights @ squares) / n_effective.sum())
    root = np.sqrt(n_effective)
    (a, b), _ = nnls(np.column_stack([root * each, root]), root * each * squares)
    variances, padded = b * fit.covariance.diagonal(), pad(((), *terms), problem.X.shape[1])
    for rows in blocks(len(weights), BLOCK_ROWS):
        X = problem.X[rows]
        signs = 1 - 2 * as_columns(row_bitsets(X, padded, odd=True), X.shape[0]).toarray()
        variances += a * (weights * each)[rows] @ (signs @ fit.covariance) ** 2
    return np.sqrt(variances)
