"""The elastic net at falling penalties, without ever forming all the products of bits.

1. Start at the penalty where the first product would enter.
2. Lower it, and solve on a working set of products, for each fold and for all rows.
3. Scan the residuals for products outside the set that the solution should have held. If there are
   any, add them and solve again. The same scan names those that the next penalty will want.
"""

import warnings
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn import config_context
from sklearn.exceptions import ConvergenceWarning

from skewlearn._shared.checks import warn
from skewlearn._shared.threads import in_threads
from skewlearn.lasso.screening import Products, screen
from skewlearn.walsh.packed import as_columns, marked_rows
from skewlearn.walsh.terms import find, sorting, stack

STEP = 0.6  # Each penalty over the last. Coarse, since every step costs a scan.
MAX_STEPS = 40  # By then the penalty is a billionth of the first.
MIN_ALPHA = 1e-9  # A product whose covariance with y is lower has none but rounding.
SLACK = 1.02  # A product that misses its condition by less can wait for the next penalty.
GROWTH, MIN_JOINING = 4, 300  # One scan adds at most GROWTH times the set, plus MIN_JOINING.
MAX_WORKING = 50_000  # Each thread copies their columns, so memory sets this limit.

# The folds judge each fit as it is, so a rough solution is enough.
TOLERANCE = 1e-2  # Of the error left, so that y with no noise is still fitted closely.
MAX_PASSES = 150
# Centring costs the solver a pass over all rows for each term. A constant column does not, and one
# this tall is as good as unpenalised.
TALL = 100.0

# The first fits are nearly constant, so their errors say little of where the path will go.
PAST_BEST, FITS_TO_TURN = 1.003, 4  # A rise of this factor over the lowest error is a turn.
LEVEL, FITS_TO_LEVEL = 1e-3, 7  # Two steps that gain less than this share have levelled out.
NO_ERROR = 1e-8  # Of y's variance: an exact fit, whose error would fall by a share for ever.


class Fit(NamedTuple):
    """One point of a path: the model on all rows, and the folds' held-out error."""

    error: float
    alpha: float
    l1_ratio: float
    terms: np.ndarray  # The constant first.
    values: np.ndarray


def has_turned(errors: list[float]) -> bool:
    """Whether a path with these held-out errors is past its best, or has levelled out."""
    if len(errors) >= FITS_TO_TURN and errors[-1] > PAST_BEST * min(errors):
        return True
    return len(errors) >= FITS_TO_LEVEL and errors[-1] > errors[-3] * (1 - LEVEL) - NO_ERROR


class Path:
    """Several models of y, which has mean 0 and sd 1, on one shared working set.

    `held` is the weight that each model (column) holds out of each row. Model 0 holds out none.
    """

    def __init__(
        self,
        X: sparse.csr_array,
        y: np.ndarray,
        weights: np.ndarray,
        held: np.ndarray,
        max_order: int,
        l1_ratio: float,
    ) -> None:
        self.X, self.columns = X, X.tocsc()
        self.y, self.weights, self.held = y, weights, held
        self.max_order, self.l1_ratio = max_order, l1_ratio
        self.shares = np.maximum(weights[:, None] - held, 0).T.copy()  # Of each model's weight.
        self.shares /= self.shares.sum(axis=1, keepdims=True)
        self.terms = np.zeros((0, max_order), np.int32)
        self.design = sparse.csc_array((len(y), 0))
        self.values = np.zeros((len(self.shares), 0))
        self.intercepts = self.shares @ y

    def __iter__(self) -> Iterator[Fit]:
        """Fits from the constant down, each with `STEP` times the last one's penalty."""
        alpha = MIN_ALPHA
        for order in sorted({1, self.max_order}):  # Single bits raise it, which prunes the rest.
            alpha *= self._wanted(alpha, order).excess.max(initial=1)
        yield self._fit(alpha)
        joining = self._wanted(alpha * STEP, self.max_order).terms
        for _ in range(MAX_STEPS):
            alpha *= STEP
            while True:
                self._add(joining)
                if len(self.terms) > MAX_WORKING:
                    warn(
                        f"The lasso stopped at {MAX_WORKING:,} terms while its held-out error was "
                        "still falling. Lower max_order, or use fewer columns."
                    )
                    return
                self._solve(alpha)
                joining, excess = self._wanted(alpha * STEP, self.max_order)
                is_overdue = excess * STEP > SLACK  # Wanted at this penalty, not only the next.
                if not is_overdue.any():
                    break
                joining = joining[is_overdue]
            yield self._fit(alpha)

    def _residuals(self) -> np.ndarray:
        return self.y[:, None] - self.design @ self.values.T - self.intercepts

    def _wanted(self, alpha: float, order: int) -> Products:
        """The products outside the working set that some model would make non-zero at `alpha`."""
        residuals = self._residuals() * self.shares.T
        limit = GROWTH * len(self.terms) + MIN_JOINING
        threshold = alpha * self.l1_ratio
        found = screen(self.X, self.columns, self.weights, residuals, threshold, order, limit)
        is_new = find(self.terms[sorting(self.terms)], found.terms) < 0
        return Products(found.terms[is_new], found.excess[is_new])

    def _add(self, terms: np.ndarray) -> None:
        if len(terms):
            columns = as_columns(marked_rows(self.X, terms, odd=False), len(self.y))
            self.design = sparse.hstack([self.design, columns], format="csc")
            self.terms = stack(self.terms, terms)
            self.values = np.pad(self.values, [(0, 0), (0, len(terms))])

    def _solve(self, alpha: float) -> None:
        """Coordinate descent for every model, from where it stood."""
        from sklearn.linear_model import enet_path  # Slow to import, and needed only here.

        constant = sparse.csc_array(np.full((len(self.y), 1), TALL))
        design = sparse.hstack([self.design, constant], format="csc")
        error_left = float(self.shares[0] @ self._residuals()[:, 0] ** 2)

        def solve(model: int) -> None:
            roots = np.sqrt(self.shares[model] * len(self.y))  # Scaling the rows weights them.
            weighted = design.copy()
            weighted.data *= roots[design.indices]
            with config_context(skip_parameter_validation=True):
                _, found, _ = enet_path(
                    weighted,
                    roots * (self.y - self.intercepts[model]),
                    l1_ratio=self.l1_ratio,
                    alphas=[alpha],
                    coef_init=np.append(self.values[model], 0),
                    check_input=False,
                    tol=TOLERANCE * error_left,
                    max_iter=MAX_PASSES,
                )
            self.values[model] = found[:-1, 0]
            self.intercepts[model] += TALL * found[-1, 0]

        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            in_threads(solve, range(len(self.shares)))

    def _fit(self, alpha: float) -> Fit:
        error = np.sum(self.held * self._residuals() ** 2) / (self.held.sum() or 1.0)
        kept = self.values[0] != 0
        terms = stack(np.zeros((1, 0), np.int32), self.terms[kept])
        values = np.append(self.intercepts[0], self.values[0, kept])
        return Fit(float(error), alpha, self.l1_ratio, terms, values)
