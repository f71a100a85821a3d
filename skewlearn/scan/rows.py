"""Rows of bits, checked and prepared in one way for every estimator."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from skewlearn._shared.checks import check_row_order, check_target
from skewlearn._shared.threads import blocks
from skewlearn._shared.weights import as_repeats, centre_and_scale, check_weights
from skewlearn.walsh.bits import Bits, check_bits, to_csr

DENSE_CELLS = 2**24  # Bits made dense at a time, to flip their columns.
MAJORITY = 0.5 * (1 + 1e-12)  # Just over half, so that rounding cannot flip an even column.


def check_rows(
    X: Any, y: Any, sample_weight: Any, binarize: float | None = None, *, empty: bool = False
) -> tuple[Bits, np.ndarray, np.ndarray | None]:
    """Bits, targets and weights, less the rows of weight 0. `empty` allows none to be left."""
    check_row_order(X, y, sample_weight)
    bits = check_bits(X, binarize, min_rows=0 if empty else 1)
    y = check_target(y, bits.shape[0])
    weights = check_weights(sample_weight, len(y), all_zero=empty)
    if weights is None or weights.all():
        return bits, y, weights
    kept = np.flatnonzero(weights)
    return bits[kept], y[kept], weights[kept]


class PreparedRows(NamedTuple):
    """Rows as the solvers take them, where z = (y - mean) / scale."""

    X: sparse.csr_array
    y: np.ndarray
    z: np.ndarray
    weights: np.ndarray  # How many rows each one counts for.
    flipped: np.ndarray  # The columns whose zeros and ones were exchanged.
    mean: float
    scale: float


def prepare_rows(
    X: sparse.csr_array, y: np.ndarray, weights: np.ndarray | None, *, merge: bool, flip: bool
) -> PreparedRows:
    """Turn checked rows' weights into repeats, and centre and scale y.

    `merge` pools equal rows and sorts them by y. `flip` makes 1 the rarer value of every column,
    since a scan pays for ones.
    """
    weights = as_repeats(weights, len(y))
    if merge:
        X, y, weights = distinct_rows(X, y, weights)
    flipped = X.T @ weights > MAJORITY * weights.sum() if flip else np.zeros(X.shape[1], bool)
    if flipped.any():
        pieces = blocks(len(y), DENSE_CELLS / X.shape[1])
        parts = [to_csr((X[rows].toarray() != 0) ^ flipped) for rows in pieces]
        X = sparse.vstack(parts, format="csr")
    mean, scale = centre_and_scale(y, weights)
    return PreparedRows(X, y, y / scale - mean / scale, weights, flipped, mean, scale)


def row_keys(X: sparse.csr_array) -> np.ndarray:
    """A 64-bit hash of each row: the sum of a fixed random number for each of its ones."""
    codes = np.random.PCG64(0).random_raw(X.shape[1])
    return np.diff(np.append(np.uint64(0), np.cumsum(codes[X.indices]))[X.indptr])


def distinct_rows(
    X: sparse.csr_array, y: np.ndarray, weights: np.ndarray
) -> tuple[sparse.csr_array, np.ndarray, np.ndarray]:
    """Merge rows with equal X and y, and sort them, so that their order cannot matter."""
    keys = row_keys(X)
    order = np.lexsort([keys, y])
    differs = (np.diff(keys[order]) != 0) | (np.diff(y[order]) != 0)
    starts = np.flatnonzero(np.append(True, differs))
    return X[order[starts]], y[order[starts]], np.add.reduceat(weights[order], starts)
