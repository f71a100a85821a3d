"""The elastic net at falling penalties, without ever forming all the products of bits.

1. Start at the penalty where the first product would enter.
2. Lower it, and solve on a working set of products, for each fold and for all rows.
3. Scan the residuals for products outside the set that the solution should have held. If there are
   any, add them and solve again. The same scan names those that the next penalty will want.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from skewlearn._validation.checks import warn
from skewlearn.lasso.descent import Descent
from skewlearn.lasso.screening import Products, screen
from skewlearn.walsh.terms import find, sorting, stack

STEP = 0.6  # Each penalty over the last. Coarse, since every step costs a scan.
MIN_L1 = 1e-13  # The last L1 penalty. Below it, the solver's tolerance is lost in y's rounding.
SLACK = 1.02  # A product that misses its condition by less can wait for the next penalty.
GROWTH, MIN_JOINING = 4, 300  # One scan adds at most GROWTH times the set, plus MIN_JOINING.
MAX_WORKING = 50_000  # Their rows are listed, so memory sets this limit.

# The first fits are nearly constant, so their errors say little of where the path will go.
PAST_BEST, FITS_TO_TURN = 1.003, 4  # A rise of this factor over the lowest error is a turn.
LEVEL, FITS_TO_LEVEL = 1e-3, 7  # Two steps that gain less than this fraction are a plateau.
SIGNIFICANT_Z = 5.0  # About the largest z-score that noise gives to a million products.


class PathPoint(NamedTuple):
    """One point of a path: the model on all rows, and the folds' held-out error."""

    error: float  # It chooses the penalty, and limits the part of rows with unseen bits.
    score: float  # The plain R^2.
    alpha: float
    l1_ratio: float
    terms: np.ndarray  # The constant first.
    values: np.ndarray


def has_turned(errors: list[float]) -> bool:
    """Whether a path with these held-out errors is past its best."""
    return len(errors) >= FITS_TO_TURN and errors[-1] > PAST_BEST * min(errors)


def has_levelled(errors: list[float]) -> bool:
    """Whether its last two steps gained next to nothing."""
    return len(errors) >= FITS_TO_LEVEL and errors[-1] > errors[-3] * (1 - LEVEL)


class Path:
    """Several models of y, which has mean 0 and variance 1, on one shared working set.

    `held` is the weight that each model (column) holds out of each row. Model 0 holds out none.
    `n_effective` is the number of independent observations in each row.
    """

    def __init__(
        self,
        X: sparse.csr_array,
        y: np.ndarray,
        weights: np.ndarray,
        held: np.ndarray,
        max_order: int,
        l1_ratio: float,
        n_effective: np.ndarray,
    ) -> None:
        self.X, self.columns = X, X.tocsc()
        self.weights, self.held, self.n_effective = weights, held, n_effective
        self.max_order, self.l1_ratio = max_order, l1_ratio
        kept = np.maximum(weights[:, None] - held, 0)
        self.row_weights = kept / kept.sum(axis=0)
        self.models = Descent(X, y, self.row_weights)
        n_unseen_bits = X @ (X.T @ self.row_weights == 0).astype(float)
        self.held_and_learnable = np.where(n_unseen_bits, 0, held)

    def __iter__(self) -> Iterator[PathPoint]:
        """Fits from the constant down, each with `STEP` times the last one's penalty."""
        alpha = last_alpha = MIN_L1 / self.l1_ratio
        for order in sorted({1, self.max_order}):  # Single bits raise it, which prunes the rest.
            alpha *= self._wanted(alpha, order).excess.max(initial=1)
        yield self._fit(alpha)
        joining = self._wanted(alpha * STEP, self.max_order).terms
        while alpha > last_alpha:
            alpha *= STEP
            while True:
                self.models.add(joining)
                if len(self.models.terms) > MAX_WORKING:
                    warn(
                        f"The lasso stopped at {MAX_WORKING:,} terms while its held-out error was "
                        "still falling. Lower max_order, or use fewer columns."
                    )
                    return
                self.models.solve(alpha * self.l1_ratio, alpha * (1 - self.l1_ratio))
                joining, excess, _ = self._wanted(alpha * STEP, self.max_order)
                is_overdue = excess * STEP > SLACK  # Wanted at this penalty, not only the next.
                if not is_overdue.any():
                    break
                joining = joining[is_overdue]
            yield self._fit(alpha)

    def is_finished(self, errors: list[float]) -> bool:
        """Whether lower penalties have nothing to gain, given the held-out errors so far."""
        if has_turned(errors):
            return True
        # A rare product's covariance is small however significant, so it can enter after a plateau.
        return has_levelled(errors) and not self._misses_a_significant_term()

    def _held_out_errors(self, squares: np.ndarray) -> np.ndarray:
        """Each model's squared residuals, times the weight that it holds out.

        No penalty can predict the effect of a bit that a fold never saw, yet a huge one would drown
        all other errors. So such a row counts for no more than a whole table of the other rows.
        """
        learnable = self.held_and_learnable
        if not learnable.any():
            return self.held * squares
        limit = self.n_effective.sum() * np.vdot(learnable, squares) / learnable.sum()
        return learnable * squares + (self.held - learnable) * np.minimum(squares, limit)

    def _misses_a_significant_term(self) -> bool:
        """Whether some product has abs(sum(w r)) / (noise sqrt(observations)) > `SIGNIFICANT_Z`."""
        residuals, each = self._residuals(), self.weights / self.n_effective
        errors = self._held_out_errors(residuals**2).sum(axis=1)
        noise = np.sqrt(each @ errors / self.n_effective.sum())
        scores = self.weights * residuals[:, 0] / (noise or 1.0)
        rows = self.X, self.columns, self.n_effective
        return len(screen(*rows, scores, SIGNIFICANT_Z, self.max_order, 1, per_root=True).terms) > 0

    def _residuals(self) -> np.ndarray:
        return self.models.residuals[:, : self.row_weights.shape[1]]

    def _wanted(self, alpha: float, order: int) -> Products:
        """The products outside the working set that some model would make non-zero at `alpha`."""
        residuals, working = self._residuals() * self.row_weights, self.models.terms
        limit = GROWTH * len(working) + MIN_JOINING
        threshold = alpha * self.l1_ratio
        found = screen(self.X, self.columns, self.n_effective, residuals, threshold, order, limit)
        return found.take(find(working[sorting(working)], found.terms) < 0)

    def _fit(self, alpha: float) -> PathPoint:
        squares, total = self._residuals() ** 2, self.held.sum() or 1.0
        error = self._held_out_errors(squares).sum() / total
        score = 1 - np.vdot(self.held, squares) / total
        kept = self.models.values[:, 0] != 0
        terms = stack(np.zeros((1, 0), np.int32), self.models.terms[kept])
        values = np.append(self.models.intercepts[0], self.models.values[kept, 0])
        return PathPoint(float(error), float(score), alpha, self.l1_ratio, terms, values)
