"""The cross-validated lasso, and the coding of the bits that its products are made of.

Each bit's rarer value is first coded as 1, since a scan's cost grows with the ones. But the penalty
depends on the coding: the one effect a b becomes three when both bits are flipped, as
1 - a' - b' + a' b'. So where products of flipped bits matter, the given coding is tried too.
"""

from typing import Any, Self

import numpy as np
from scipy import sparse

from skewlearn._threads import step_counter
from skewlearn._validation.checks import atomic, check_number, check_size, generator
from skewlearn._validation.weights import stratified_folds
from skewlearn.lasso.path import Path, PathPoint
from skewlearn.scan.loops import count_visits
from skewlearn.scan.regressor import BitsRegressor
from skewlearn.scan.rows import PreparedRows, prepare_rows
from skewlearn.walsh.terms import MAX_SEARCHED_ORDER, TermArrays, orders, substitute

N_FOLDS = 5  # As in scikit-learn's LassoCV.
NEAR_RIDGE = 0.02  # The elastic net's l1_ratio. At 0, no penalty would start the path.
MAX_VISITS = 10**11  # Minutes for each scan, if nothing can be pruned.
TIE = 1e-9  # Errors, or weights, that differ by less than this fraction are equal.

# How many times the first scan's work the second may take. For pairs, that is up to nine ones in
# ten. Past that, a' b' is so rare that a b is nearly additive, and the coding matters little.
MAX_EXTRA_WORK = 100


class FourierLassoCV(BitsRegressor):
    r"""A cross-validated lasso on every product of up to `max_order` bits.

    .. math:: \min_b \; \frac{1}{2N} \sum_\text{rows} r^2 + \alpha \sum_j |b_j|

    Here r is a row's residual, and :math:`b_j` is a product's effect against each column's
    commoner value, with y scaled to variance 1. Only a working set of products is ever formed, and
    one scan of the residual finds any that should join it. The folds judge two other fits too. One
    has effects against 0, in columns where 1 is commoner. The other is additive and close to ridge
    regression, which predicts better where very many single bits matter a little, as words do.

    A product of several bits must occur in two rows to be considered. Of the products that occur
    in just the same rows, only the shortest is.

    Parameters
    ----------
    max_order : int
        The most bits in a term; at most 12.
    random_state : int, Generator or None
        The seed of the five inner folds.
    binarize, weight_type, verbose
        As in `MDFTRegressor`.

    Attributes
    ----------
    spectrum_ : Spectrum
        The fit in the Walsh basis, with no standard errors. `to_basis("products")` gives effects.
    alpha_, l1_ratio_ : float
        The penalty chosen, as `sklearn.linear_model.ElasticNet` names it.
    cv_score_ : float
        The folds' :math:`R^2` at that penalty.
    n_features_in_, feature_names_in_
        The number of columns, and their names if X had any.

    Examples
    --------
    >>> from skewlearn import FourierLassoCV, Spectrum, datasets
    >>> X, y = datasets.make_skewed(Spectrum({(3, 7): 1}, 20), 500, 0.2, noise=0.3, random_state=0)
    >>> round(FourierLassoCV().fit(X, y).spectrum_[3, 7])
    1
    """

    def __init__(
        self,
        *,
        max_order: int = 2,
        binarize: float | None = None,
        weight_type: str = "auto",
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.max_order = max_order
        self.binarize = binarize
        self.weight_type = weight_type
        self.random_state = random_state
        self.verbose = verbose

    @atomic
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Lower the penalty until the held-out error stops falling."""
        check_number("max_order", self.max_order, whole=True)
        rows = prepare_rows(*self._check_fit(X, y, sample_weight), self.weight_type, flip=True)
        order = min(self.max_order, int(np.diff(rows.X.indptr).max()))
        remedy = "Lower max_order."
        check_size(order, MAX_SEARCHED_ORDER, "bits in one term", remedy)
        check_size(count_visits(rows.X, order), MAX_VISITS, "products in these rows", remedy)

        std = float(np.sqrt(np.average(rows.z**2, weights=rows.weights)))
        best, flipped = self._best_fit(rows, std, order)

        values = best.values * std * rows.scale
        values[0] += rows.mean
        # A bit is (1 - psi) / 2, or (1 + psi) / 2 where the column was flipped.
        self._set_spectrum(TermArrays(*substitute(best.terms, values, 0.5, flipped - 0.5)))
        self.alpha_, self.l1_ratio_ = best.alpha, best.l1_ratio
        self.cv_score_ = best.score
        return self

    def _best_fit(self, rows: PreparedRows, std: float, order: int) -> tuple[PathPoint, np.ndarray]:
        """The fit with the lowest held-out error on any path, and the columns that it flips."""
        held = _inner_folds(rows, generator(self.random_state))
        the_mean = np.zeros((1, 0), np.int32), np.zeros(1)
        best = PathPoint(np.inf, 0.0, np.inf, 1.0, *the_mean)
        if not (std and order):
            return best, rows.flipped
        with step_counter(self.verbose, "Lasso", "penalties") as count_step:

            def improve(
                best: PathPoint, X: sparse.csr_array, max_order: int, l1_ratio: float
            ) -> PathPoint:
                path = Path(
                    X, rows.z / std, rows.weights, held, max_order, l1_ratio, rows.n_effective
                )
                errors = []
                for fit in path:
                    count_step()
                    errors.append(fit.error)
                    if fit.error < best.error * (1 - TIE):
                        best = fit
                    if path.is_finished(errors):
                        break
                return best

            lasso = improve(best, rows.X, order, 1.0)
            best = improve(lasso, rows.X, 1, NEAR_RIDGE)
            if depends_on_coding(lasso.terms, rows.flipped):
                given = unflipped(rows.X, rows.flipped)
                if is_affordable(given, rows.X, order, MAX_VISITS):
                    as_given = improve(best, given, order, 1.0)
                    if as_given is not best:
                        return as_given, np.zeros_like(rows.flipped)
        return best, rows.flipped


def _inner_folds(rows: PreparedRows, rng: np.random.Generator) -> np.ndarray:
    """The weight that each model holds out of each row."""
    # Ties in y go by how common the rows' ones are, which no order of the columns changes.
    commonness = rows.X @ np.bincount(rows.X.indices, minlength=rows.X.shape[1])
    held = stratified_folds(
        np.lexsort([commonness, rows.y]), rows.weights, rows.n_effective, N_FOLDS, rng
    )
    has_rows_to_fit = held.sum(axis=0) < rows.weights.sum() * (1 - TIE)
    return held[:, has_rows_to_fit]


def unflipped(X: sparse.csr_array, flipped: np.ndarray) -> sparse.csr_array:
    """X with the zeros and ones of the `flipped` columns exchanged back."""
    every_row = sparse.csr_array(np.ones((X.shape[0], 1), bool))
    given = X.astype(bool) != every_row @ sparse.csr_array(flipped[None, :])
    return given.sorted_indices()  # The scan reads each row's ones in order.


def depends_on_coding(terms: np.ndarray, flipped: np.ndarray) -> bool:
    """Whether some product of several bits holds a flipped one."""
    bits = terms[orders(terms) > 1]
    return bool(flipped[bits[bits >= 0]].any())


def is_affordable(given: sparse.csr_array, X: sparse.csr_array, order: int, limit: int) -> bool:
    """Whether a scan of `given` is within `limit` visits, and not far slower than one of X."""
    return count_visits(given, order) <= min(limit, MAX_EXTRA_WORK * count_visits(X, order))
