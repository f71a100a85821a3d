"""Coordinate descent for the elastic net on 0/1 columns, for all the folds at once.

A column with mean m has variance v = m (1 - m). Given its covariance c with the residual, its best
effect, with the others held fixed and the intercept refitted, is

    b <- soft_threshold(c + v b, l1) / (v + l2).

Both m and c are sums over the column's ones, so the column is centred without being made dense.
The models differ only in the weights of the rows, and each takes one lane of a vector.
Correlated columns slow the descent, so each pass starts with a momentum step.
"""

from typing import Any

import numpy as np
from scipy import sparse

from skewlearn._numba import aligned, compiled, on_vectors
from skewlearn._threads import blocks
from skewlearn.walsh.bitsets import as_columns, row_bitsets
from skewlearn.walsh.terms import stack

# One line of the processor's cache. It holds six models, and a row's weight and key in the scan.
LANES = 8
# After k passes that each lowered the cost, Nesterov's method repeats k / (k + 3) of the last move.
RAMP = 3
MAX_MOMENTUM = 0.85  # More amplifies the noise of the shuffled order, and saves no passes.
JOB_VISITS = 2**27  # The ones that one call may read: under a second.
ROUNDING = 1e-12  # Keeps the variance of a column of all ones above 0.


def in_lanes(table: np.ndarray) -> np.ndarray:
    """A copy with columns of zeros added, so that each row is one vector."""
    padded = aligned(len(table) * LANES, np.zeros).reshape(-1, LANES)
    padded[:, : table.shape[1]] = table
    return padded


class Descent:
    """Several models of y on one working set of products, which starts empty.

    `row_weights` has a column for each model: the weights of the rows, which sum to 1. Likewise
    `values`, `intercepts` and `residuals` have a lane for each model, and then unused ones.
    """

    def __init__(self, X: sparse.csr_array, y: np.ndarray, row_weights: np.ndarray) -> None:
        self.X, self.row_weights = X, in_lanes(row_weights)
        self.terms, self.values = np.zeros((0, 0), np.int32), np.zeros((0, LANES))
        self.rows, self.starts = np.zeros(0, np.int32), np.zeros(1, np.int64)
        self.means = np.zeros((0, LANES))
        self.intercepts = y @ self.row_weights
        self.residuals = in_lanes(y[:, None] - self.intercepts)
        self.shuffler = np.random.default_rng(0)  # It changes the route, and not the solution.

    def add(self, terms: np.ndarray) -> None:
        """Let more products into the working set, with effects of 0."""
        if len(terms):
            columns = as_columns(row_bitsets(self.X, terms, odd=False), len(self.row_weights))
            self.starts = np.append(self.starts, self.starts[-1] + columns.indptr[1:])
            self.rows = np.concatenate([self.rows, columns.indices], dtype=np.int32)
            self.means = np.vstack([self.means, columns.T @ self.row_weights])
            self.terms = stack(self.terms, terms)
            self.values = np.pad(self.values, [(0, len(terms)), (0, 0)])

    def solve(self, l1: float, l2: float, tol: float = 0.02, max_passes: int = 150) -> None:
        """Minimise mean(r^2) / 2 + l1 sum(abs(b)) + l2 sum(b^2) / 2, from the last solution.

        It stops when no effect misses its KKT condition by more than `tol` times l1. The default
        is loose, since the folds judge each fit as it is.
        """
        state = self.values, self.intercepts, self.residuals
        last_state, last_objective = [part.copy() for part in state], np.inf
        streak, has_converged = 0, True
        for _ in range(max_passes):
            momentum = 0.0 if has_converged else min(streak / (streak + RAMP), MAX_MOMENTUM)
            for part, last in zip(state, last_state, strict=True):
                _extrapolate(part.ravel(), last.ravel(), momentum)

            # Most effects stay at 0, so those are revisited only when the active set has converged.
            is_whole = has_converged
            chosen = np.flatnonzero(self.values.any(axis=1) | is_whole)
            has_converged = self._pass(chosen, l1, l2) <= tol * l1
            if has_converged and is_whole:
                return
            objective = self._objective(l1, l2)
            streak, last_objective = streak + 1 if objective < last_objective else 0, objective

    def _objective(self, l1: float, l2: float) -> float:
        """What `solve` minimises, summed over the models."""
        error = np.einsum("ij,ij,ij", self.row_weights, self.residuals, self.residuals)
        return error / 2 + l1 * np.abs(self.values).sum() + l2 * np.sum(self.values**2) / 2

    def _pass(self, chosen: np.ndarray, l1: float, l2: float) -> float:
        """Update each chosen effect once, and return the most by which one missed its condition."""
        # In a fixed order, each of many correlated columns undoes the last, and descent crawls.
        order = self.shuffler.permutation(chosen)
        mean_shift, worst = np.zeros(LANES), 0.0
        columns = self.starts, self.rows, self.means
        models = self.row_weights, self.residuals, self.values, mean_shift
        for job in blocks(len(order), JOB_VISITS / np.diff(self.starts).max(initial=1)):
            worst = max(worst, _update(order[job], *columns, *models, l1, l2))
        self.residuals -= mean_shift
        self.intercepts += mean_shift
        return worst


@compiled
def _extrapolate(now: np.ndarray, last: np.ndarray, momentum: float) -> None:
    """Repeat a fraction of the move from `last` to `now`, and remember `now` in `last`."""
    for i in range(len(now)):
        move = now[i] - last[i]
        last[i] = now[i]
        now[i] += momentum * move


@on_vectors(LANES)
def _gather(sums: Any, place: Any, row_weights: Any, residuals: Any, row: Any) -> None:
    sums[place] += row_weights[row] * residuals[row]


@on_vectors(LANES)
def _gather_four(
    sums: Any, place: Any, row_weights: Any, residuals: Any, a: Any, b: Any, c: Any, d: Any
) -> None:
    """The same for four rows, in much less time, since the sum is stored only once."""
    first_two = row_weights[a] * residuals[a] + row_weights[b] * residuals[b]
    last_two = row_weights[c] * residuals[c] + row_weights[d] * residuals[d]
    sums[place] += first_two + last_two


@on_vectors(LANES)
def _subtract(residuals: Any, row: Any, steps: Any, place: Any) -> None:
    residuals[row] -= steps[place]


@compiled
def _update(
    order: np.ndarray,
    starts: np.ndarray,
    rows: np.ndarray,
    means: np.ndarray,
    row_weights: np.ndarray,
    residuals: np.ndarray,
    values: np.ndarray,
    mean_shift: np.ndarray,
    l1: float,
    l2: float,
) -> float:
    """The formula above, for each term in `order`. `mean_shift` follows the residuals' means."""
    sums, steps, worst = np.zeros((1, LANES)), np.zeros((1, LANES)), 0.0
    for j in order:
        ones = rows[starts[j] : starts[j + 1]]
        n_odd = len(ones) % 4
        for row in ones[:n_odd]:
            _gather(sums, 0, row_weights, residuals, row)
        for at in range(n_odd, len(ones), 4):
            a, b, c, d = ones[at], ones[at + 1], ones[at + 2], ones[at + 3]
            _gather_four(sums, 0, row_weights, residuals, a, b, c, d)
        has_moved = False
        for i in range(LANES):
            mean = means[j, i]
            covariance, sums[0, i] = sums[0, i] - mean * mean_shift[i], 0
            variance = mean * (1 - mean + ROUNDING)
            partial_covariance = covariance + variance * values[j, i]
            value = (
                (partial_covariance - np.copysign(l1, partial_covariance)) / (variance + l2)
                if abs(partial_covariance) > l1
                else 0.0
            )
            step = value - values[j, i]
            values[j, i], steps[0, i] = value, step
            mean_shift[i] -= mean * step
            worst = max(worst, abs(step) * (variance + l2))
            has_moved |= step != 0
        if has_moved:
            for row in ones:
                _subtract(residuals, row, steps, 0)
    return worst
