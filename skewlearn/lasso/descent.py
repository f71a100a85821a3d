"""Coordinate descent for the elastic net on 0/1 columns, for all the folds at once.

A column with mean m has variance v = m (1 - m). Given its covariance c with the residual, its best
effect, with the others held still and the intercept refitted, is

    b <- soft_threshold(c + v b, l1) / (v + l2).

Both m and c are sums over the column's ones, so the column is centred without being made dense.
The models differ only in the weights of the rows, and each takes one lane of a vector.
"""

from typing import Any

import numpy as np
from scipy import sparse

from skewlearn._shared.compiled import compiled, on_vectors
from skewlearn._shared.threads import blocks
from skewlearn.walsh.packed import marked_rows, unpack
from skewlearn.walsh.terms import stack

LANES = 8  # Room for five folds and the model of all rows, in one line of the processor's cache.
# The folds judge each fit as it is, so a rough solution is enough.
TOLERANCE = 0.02  # Of the L1 penalty: how far an effect may miss its condition of optimality.
MAX_PASSES = 150
JOB_VISITS = 2**27  # The ones that one call may read: under a second.
ROUNDING = 1e-12  # Keeps the variance of a column of all ones above 0.


def in_lanes(table: np.ndarray) -> np.ndarray:
    """A copy with columns of zeros added, so that each row is one vector."""
    size = len(table) * LANES
    memory = np.zeros(size + LANES)
    start = -memory.ctypes.data // memory.itemsize % LANES  # No row straddles two cache lines.
    padded = memory[start : start + size].reshape(-1, LANES)
    padded[:, : table.shape[1]] = table
    return padded


class Descent:
    """Several models of y on one working set of products, which starts empty.

    `shares` has a column for each model: the weights of the rows, which sum to 1. Likewise
    `values`, `intercepts` and `residuals` have a lane for each model, and then unused ones.
    """

    def __init__(self, X: sparse.csr_array, y: np.ndarray, shares: np.ndarray) -> None:
        self.X, self.shares = X, in_lanes(shares)
        self.terms, self.values = np.zeros((0, 0), np.int32), np.zeros((0, LANES))
        self.rows, self.starts = np.zeros(0, np.int32), np.zeros(1, np.int64)
        self.intercepts = y @ self.shares
        self.residuals = in_lanes(y[:, None] - self.intercepts)
        self.shuffler = np.random.default_rng(0)  # It changes the route, and not the solution.

    def add(self, terms: np.ndarray) -> None:
        """Let more products into the working set, with effects of 0."""
        if len(terms):
            rows, starts = unpack(marked_rows(self.X, terms, odd=False))
            self.starts = np.append(self.starts, len(self.rows) + starts[1:])
            self.rows = np.append(self.rows, rows)
            self.terms = stack(self.terms, terms)
            self.values = np.pad(self.values, [(0, len(terms)), (0, 0)])

    def solve(self, l1: float, l2: float) -> None:
        """Minimise mean(r^2) / 2 + l1 sum(abs(b)) + l2 sum(b^2) / 2, from the last solution."""
        everything = chosen = np.arange(len(self.terms))
        for _ in range(MAX_PASSES):
            is_settled = self._pass(chosen, l1, l2) <= TOLERANCE * l1
            if is_settled and len(chosen) == len(everything):
                return
            # Most effects stay at 0, so those are looked at again only when the others settle.
            chosen = everything if is_settled else np.flatnonzero(self.values.any(axis=1))

    def _pass(self, chosen: np.ndarray, l1: float, l2: float) -> float:
        """Update each chosen effect once, and return the most by which one missed its condition."""
        # In a fixed order, each of many correlated columns undoes the last, and descent crawls.
        order = self.shuffler.permutation(chosen)
        drift, worst = np.zeros(LANES), 0.0
        state = self.starts, self.rows, self.shares, self.residuals, self.values, drift
        for job in blocks(len(order), JOB_VISITS / np.diff(self.starts).max(initial=1)):
            worst = max(worst, _update(order[job], *state, l1, l2))
        self.residuals -= drift
        self.intercepts += drift
        return worst


@on_vectors(LANES)
def _gather(sums: Any, place: Any, shares: Any, residuals: Any, row: Any) -> None:
    sums[place] += shares[row]
    sums[place + 1] += shares[row] * residuals[row]


@on_vectors(LANES)
def _subtract(residuals: Any, row: Any, steps: Any, place: Any) -> None:
    residuals[row] -= steps[place]


@compiled
def _update(
    order: np.ndarray,
    starts: np.ndarray,
    rows: np.ndarray,
    shares: np.ndarray,
    residuals: np.ndarray,
    values: np.ndarray,
    drift: np.ndarray,
    l1: float,
    l2: float,
) -> float:
    """The formula above, for each term in `order`. `drift` follows the residuals' means."""
    sums, steps, worst = np.zeros((2, LANES)), np.zeros((1, LANES)), 0.0
    for j in order:
        ones = rows[starts[j] : starts[j + 1]]
        for row in ones:
            _gather(sums, 0, shares, residuals, row)
        has_moved = False
        for i in range(LANES):
            mean, covariance = sums[0, i], sums[1, i] - sums[0, i] * drift[i]
            sums[0, i] = sums[1, i] = 0
            variance = mean * (1 - mean + ROUNDING)
            pull = covariance + variance * values[j, i]
            value = (pull - np.copysign(l1, pull)) / (variance + l2) if abs(pull) > l1 else 0.0
            step = value - values[j, i]
            values[j, i], steps[0, i] = value, step
            drift[i] -= mean * step
            worst = max(worst, abs(step) * (variance + l2))
            has_moved |= step != 0
        if has_moved:
            for row in ones:
                _subtract(residuals, row, steps, 0)
    return worst
