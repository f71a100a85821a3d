"""Rows of bits, checked and merged in one way for every estimator."""

from typing import Any

import numpy as np
from scipy import sparse

from skewlearn._shared.checks import check_row_order, check_target
from skewlearn._shared.weights import check_weights, in_rows
from skewlearn.walsh.bits import Bits, check_bits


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


def row_keys(X: sparse.csr_array) -> np.ndarray:
    """A 64-bit hash of each row: the sum of a fixed random number for each of its ones."""
    codes = np.random.PCG64(0).random_raw(X.shape[1])
    return np.diff(np.append(np.uint64(0), np.cumsum(codes[X.indices]))[X.indptr])


def distinct_rows(
    X: sparse.csr_array, y: np.ndarray, weights: np.ndarray | None
) -> tuple[sparse.csr_array, np.ndarray, np.ndarray, np.ndarray]:
    """Merge rows with equal X and y, and sort them, so that their order cannot matter.

    Returns X, y, the weights in units of one row, and where each given row went.
    """
    order = np.argsort(y)
    is_new = np.append(True, np.diff(y[order]) != 0)
    if not is_new.all():  # Only then need X be read.
        keys = row_keys(X)
        order = np.lexsort([keys, y])
        is_new[1:] |= np.diff(keys[order]) != 0
    group = np.empty(len(y), np.intp)
    group[order] = np.cumsum(is_new) - 1
    return X[order[is_new]], y[order[is_new]], np.bincount(group, in_rows(weights, len(y))), group
