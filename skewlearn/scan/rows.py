"""Rows of bits, checked, merged and standardised in one way for every estimator."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from skewlearn._threads import blocks
from skewlearn._validation.checks import check_row_order, check_target, warn
from skewlearn._validation.diagnostics import describe_outliers
from skewlearn._validation.duplicates import DistinctRows, hash_rows, merge_copies
from skewlearn._validation.weights import (
    MAX_COUNT,
    Wholeness,
    centre_and_scale,
    check_weights,
    effective_sizes,
)
from skewlearn.walsh.bits import Bits, check_bits, to_csr

DENSE_CELLS = 2**24  # Bits made dense at a time, to flip their columns.
MAJORITY = 0.5 * (1 + 1e-12)  # Just over half, so that rounding cannot flip an even column.


def check_rows(
    X: Any,
    y: Any,
    sample_weight: Any,
    binarize: float | None = None,
    *,
    empty: bool = False,
    report: Callable[[str], None] | None = warn,
) -> tuple[Bits, np.ndarray, np.ndarray | None]:
    """Bits, targets and weights, less the rows of weight 0. `empty` allows none to be left.

    `report` is given the description of any outliers.
    """
    check_row_order(X, y, sample_weight)
    bits = check_bits(X, binarize, min_rows=0 if empty else 1)
    targets = check_target(y, bits.shape[0])
    weights = check_weights(sample_weight, len(targets), all_zero=empty)
    if report:
        report(describe_outliers(bits, targets, weights, y, X))
    if weights is None or weights.all():
        return bits, targets, weights
    kept = np.flatnonzero(weights)
    return bits[kept], targets[kept], weights[kept]


def distinct_rows(X: sparse.csr_array, y: np.ndarray, weights: np.ndarray | None) -> DistinctRows:
    """Merge rows with equal X and y, and sort them, so that their order cannot matter."""
    order = np.argsort(y)
    is_new = np.append(True, np.diff(y[order]) != 0)
    if not is_new.all():  # Only then need X be read.
        keys = hash_rows(X)
        order = np.lexsort([keys, y])
        is_new[1:] |= np.diff(keys[order]) != 0
    group, first = np.cumsum(is_new) - 1, order[is_new]
    if weights is None:
        totals = copies = np.bincount(group).astype(float)
    else:
        unit = max(weights.max() / MAX_COUNT, 1)  # So that no sum overflows.
        totals, copies = merge_copies(group, weights[order] / unit, np.ones(len(y)))
    return DistinctRows(X[first], y[first], totals, copies)


class PreparedRows(NamedTuple):
    """Distinct rows, sorted by y, as the solvers take them. z is (y - mean) / scale."""

    X: sparse.csr_array
    y: np.ndarray
    z: np.ndarray
    weights: np.ndarray  # They average 1 for each copy.
    copies: np.ndarray  # The effective number of equal rows in each,
    n_effective: np.ndarray  # and how many of those are independent.
    flipped: np.ndarray  # The columns whose zeros and ones were exchanged.
    mean: float
    scale: float


def prepare_rows(
    X: sparse.csr_array, y: np.ndarray, weights: np.ndarray | None, weight_type: str, *, flip: bool
) -> PreparedRows:
    """Merge checked rows that are equal, find their effective sizes, and centre and scale y.

    `flip` makes 1 the rarer value of every column, since a scan's cost grows with the ones.
    """
    rows = distinct_rows(X, y, weights)
    given = Wholeness.of(np.ones(len(y)) if weights is None else weights)
    copies, n_effective = effective_sizes(weight_type, rows, given)
    X, y, weights = rows.X, rows.y, rows.weights
    if not np.array_equal(weights, copies):
        weights = weights / weights.sum() * copies.sum()
    flipped = X.T @ weights > MAJORITY * weights.sum() if flip else np.zeros(X.shape[1], bool)
    X = flip_columns(X, flipped)
    mean, scale = centre_and_scale(y, weights)
    z = y / scale - mean / scale
    return PreparedRows(X, y, z, weights, copies, n_effective, flipped, mean, scale)


def flip_columns(X: sparse.csr_array, flipped: np.ndarray) -> sparse.csr_array:
    """X with the zeros and ones of some columns exchanged."""
    if not flipped.any() or not X.shape[0]:
        return X
    pieces = blocks(X.shape[0], DENSE_CELLS / X.shape[1])
    parts = [to_csr((X[rows].toarray() != 0) ^ flipped) for rows in pieces]
    return sparse.vstack(parts, format="csr")
