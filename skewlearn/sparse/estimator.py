"""The few terms that matter, among very many."""

from typing import Any, Self

import numpy as np

from skewlearn._shared.checks import atomic, check_number, check_size, warn
from skewlearn.scan.regressor import BitsRegressor
from skewlearn.scan.rows import PreparedRows, prepare_rows
from skewlearn.scan.tally import are_identified, scan_bits
from skewlearn.sparse.problem import Problem, TermSet, bonferroni_penalties
from skewlearn.sparse.search import search
from skewlearn.sparse.stepwise import least_squares
from skewlearn.walsh.terms import MAX_SEARCHED_ORDER, Term, TermArrays, Terms, pad, products

MAX_KEPT = 500  # Each swap is tried against every term kept, and past this the lasso is the tool.
BALANCED = 0.4  # A bit that is 1 more often passes on under a fifth of a term's leak.


class SparseFourierRegressor(BitsRegressor):
    """Least squares on the few Walsh terms that the data demand.

    A scan of the residual proposes terms, and an exact stepwise search chooses among them. A term
    stays if its t test passes, with a correction for the number of terms of its order. If there
    are too many to score, the search follows the leak: under skew a true term shows in its
    subsets, so only terms that show are grown. No design matrix is formed.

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
        The constant and the terms found. The standard errors take the choice of terms as given.
    equivalents_ : list of sets of terms
        Other sets of non-constant terms that the data cannot tell from these: the best 1,000 of
        those reached by swapping a term, trading bits between terms, or splitting one term.
    exhaustive_ : bool
        Whether every term up to `max_order` was scored against the final residual.
    unidentified_ : sequence of tuples
        The terms found that have an empty cell. They rest on sparsity alone, so their standard
        error is infinite.

    Examples
    --------
    >>> from skewlearn import Spectrum, datasets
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
        rows = prepare_rows(*self._check_fit(X, y, sample_weight), merge=False, flip=True)

        shares_of_ones = rows.X.T @ rows.weights / rows.weights.sum()
        varied = np.flatnonzero(shares_of_ones)  # The search sees only these columns.
        length = float(np.sqrt(rows.weights @ rows.z**2)) or 1.0
        problem = self._problem(rows, varied, length)
        found = search(problem, self.verbose)
        if not found.is_exhaustive and np.median(shares_of_ones[varied]) > BALANCED:
            warn(
                "There are too many terms to score, and most bits are balanced, so true terms "
                "leak little and may have been missed. Lower max_order, or use fewer columns."
            )

        def in_all_columns(terms: TermSet) -> list[Term]:
            return [tuple(varied[list(term)].tolist()) for term in terms]

        terms = pad(in_all_columns(((), *found.terms)), self.n_features_in_)
        values, stderr = rows.scale * (length * np.array(least_squares(problem, found.terms)))
        values *= products(terms, 1 - 2.0 * rows.flipped)  # Flipping a bit flips its psi.
        values[0] += rows.mean
        identified = are_identified(scan_bits(problem.X, rows.z, None, 0, ((), *found.terms)))
        stderr[~identified] = np.inf

        self._set_spectrum(TermArrays(terms, values, stderr))
        self.unidentified_ = Terms(terms[~identified])
        self.equivalents_ = [set(in_all_columns(other)) for other in found.equivalents]
        self.exhaustive_ = found.is_exhaustive
        return self

    def _problem(self, rows: PreparedRows, varied: np.ndarray, length: float) -> Problem:
        order = min(self.max_order, len(varied))
        check_size(order, MAX_SEARCHED_ORDER, "bits in one term", "Lower max_order.")
        X = rows.X if len(varied) == rows.X.shape[1] else rows.X[:, varied]
        # One row goes to the constant, and one must be left to measure the noise.
        max_terms = min(self.max_terms, int(rows.weights.sum()) - 2)
        penalties = bonferroni_penalties(len(varied), order)
        return Problem(X, rows.z / length, rows.weights, penalties, max_terms)
