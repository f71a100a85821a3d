"""Rows of bits, checked, merged and standardised in one way for every estimator."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from skewlearn._threads import blocks
from skewlearn._validation.checks import check_row_order, check_target
from skewlearn._validation.duplicates import (
    effective_sizes,
    hash_rows,
    match_probability,
    merge_copies,
)
from skewlearn._validation.weights import are_counts, centre_and_scale, check_weights, in_rows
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


def distinct_rows(
    X: sparse.csr_array, y: np.ndarray, weights: np.ndarray | None
) -> tuple[sparse.csr_array, np.ndarray, np.ndarray, np.ndarray]:
    """Merge rows with equal X and y, and sort them, so that their order cannot matter.

    Returns X, y, the weights in units of one row, and where each given row went.
    """
    order = np.argsort(y)
    is_new = np.append(True, np.diff(y[order]) != 0)
    if not is_new.all():  # Only then need X be read.
        keys = hash_rows(X)
        order = np.lexsort([keys, y])
        is_new[1:] |= np.diff(keys[order]) != 0
    group = np.empty(len(y), np.intp)
    group[order] = np.cumsum(is_new) - 1
    return X[order[is_new]], y[order[is_new]], np.bincount(group, in_rows(weights, len(y))), group


class PreparedRows(NamedTuple):
    """Distinct rows, sorted by y, as the solvers take them. z is (y - mean) / scale."""

    X: sparse.csr_array
    y: np.ndarray
    z: np.ndarray
    weights: np.ndarray  # In units of one row.
    copies: np.ndarray  # The effective number of equal rows in each,
    n_effective: np.ndarray  # and how many of those are independent.
    flipped: np.ndarray  # The columns whose zeros and ones were exchanged.
    mean: float
    scale: float


def prepare_rows(
    X: sparse.csr_array, y: np.ndarray, weights: np.ndarray | None, *, flip: bool
) -> PreparedRows:
    """Merge checked rows that are equal, find their effective sizes, and centre and scale y.

    `flip` makes 1 the rarer value of every column, since a scan's cost grows with the ones.
    """
    given, (X, y, weights, group) = weights, distinct_rows(X, y, weights)
    copies = weights
    if given is not None and not are_counts(given):
        _, copies = merge_copies(group, given / given.max(), np.ones(len(given)))
    n_effective = copies
    if copies.max() > 1:
        ones = np.bincount(X.indices)
        x_match = match_probability(np.array([ones, len(y) - ones])).prod()
        n_effective = effective_sizes(copies, hash_rows(X), y, x_match)
    flipped = X.T @ weights > MAJORITY * weights.sum() if flip else np.zeros(X.shape[1], bool)
    if flipped.any():
        pieces = blocks(len(y), DENSE_CELLS / X.shape[1])
        parts = [to_csr((X[rows].toarray() != 0) ^ flipped) for rows in pieces]
        X = sparse.vstack(parts, format="csr")
    mean, scale = centre_and_scale(y, weights)
    z = y / scale - mean / scale
    return PreparedRows(X, y, z, weights, copies, n_effective, flipped, mean, scale)
