"""The rows that a sample must hold, though a fair draw of distinct rows would likely miss them.

One kind is a row with much of the weight, since it is one distinct row however often it occurs.
The other is a row with a rare value: a label, a flag, a class, a missing value or an extreme.
Without one in the sample, that value would get no node, and no fold could vouch for its effect.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np

from skewlearn._evidence.hashes import table_keys
from skewlearn.multiscale.atoms import MAX_LABELS, MAX_NODES
from skewlearn.multiscale.rows.chunks import Chunks, Rows

N_KEYS = 2.0**64
# Weights add up in buckets by hash, and a frequent row shows as a heavy bucket.
BUCKET_BITS = 14
FREQUENT = 4 / 2**BUCKET_BITS  # A share of all the weight that a bucket seldom has by chance.
COMMON_ROWS = 8  # A value with so many rows in the fair sample needs no more.
ROWS_PER_VALUE = 16  # Two for each fold, or so.
FIRST_LOOK = 2 * MAX_NODES  # So many rows mostly show a column to be a range, and save a sort.
MAX_UNSORTED = 256  # Of a column's rare rows. So few are cheaper to carry along than to sort.
EXTRA_ROWS = 2**15  # For all the rare values together, unless that is less than one row each.


def bucket_weights(rows: Rows) -> np.ndarray:
    """The weight in each bucket. Those of different chunks add."""
    return np.bincount(_buckets(rows.keys), rows.weights, 2**BUCKET_BITS)


def are_among(wanted: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """`np.isin(keys, wanted)`, which sorts only the few keys that share a bucket with one."""
    found = np.isin(_buckets(keys), _buckets(wanted), kind="table")
    found[found] = np.isin(keys[found], wanted)
    return found


def _buckets(keys: np.ndarray) -> np.ndarray:
    return (keys >> np.uint64(64 - BUCKET_BITS)).astype(np.intp)


class Common(NamedTuple):
    """What a fair sample holds enough of, in one column: these values, or any within a range."""

    values: set | np.ndarray  # Infinity stands for a missing number.
    span: tuple[float, float] | None = None

    @classmethod
    def of(cls, column: np.ndarray) -> "Common":
        if column.dtype == object:
            return cls({label for label, n in Counter(column).items() if n >= COMMON_ROWS})
        marked = np.nan_to_num(column, nan=np.inf)
        if len(np.unique(marked[:FIRST_LOOK])) <= MAX_NODES:
            values, counts = np.unique(marked, return_counts=True)
            if len(values) <= MAX_NODES:
                return cls(values[counts >= COMMON_ROWS])
        is_often_missing = np.isnan(column).sum() >= COMMON_ROWS
        span = np.nanmin(column), np.nanmax(column)
        return cls(np.array([np.inf] if is_often_missing else []), span)

    def rare(self, column: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows with other values, and those values. Beyond a range, each side is one value."""
        if isinstance(self.values, set):
            rows = np.flatnonzero([label not in self.values for label in column])
            return rows, column[rows]
        if self.span is None:
            rows = np.flatnonzero(~np.isin(np.nan_to_num(column, nan=np.inf), self.values))
            return rows, column[rows]
        low, high = self.span
        packed = np.ascontiguousarray(column)  # A column of a table is slow to read twice.
        rows = np.flatnonzero(~((packed >= low) & (packed <= high)))  # As a missing value is too.
        if np.inf in self.values:
            rows = rows[~np.isnan(column[rows])]
        return rows, column[rows].clip(low, high)


def chances_of_extra_rows(
    chunks: Chunks, fair: Rows, buckets: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The sorted keys of the rows to add to a fair sample, and the chance that each had."""
    commons = [Common.of(column) for column in [*fair.columns, fair.y]]
    frequent_weight = FREQUENT * buckets.sum()

    def find(rows: Rows) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
        pairs = []
        for common, column in zip(commons, [*rows.columns, rows.y], strict=True):
            at, values = common.rare(column)
            pairs.append(_bounded(np.column_stack([table_keys([values]), rows.keys[at]])))
        in_heavy_bucket = buckets[_buckets(rows.keys)] > frequent_weight
        return *_totals(rows.keys[in_heavy_bucket], rows.weights[in_heavy_bucket]), pairs

    def combine(a: tuple, b: tuple) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
        pairs = [_bounded(np.vstack(both)) for both in zip(a[2], b[2], strict=True)]
        return *_totals(np.append(a[0], b[0]), np.append(a[1], b[1])), pairs

    suspects, weights, by_column = chunks.reduce(find, combine)
    keys = [suspects[weights > frequent_weight]]
    chances = [np.ones(len(keys[0]))]
    by_column = [_lowest_of_each(pairs) for pairs in by_column if len(pairs)]
    for pairs in by_column:
        ranks, value = _ranks(pairs)
        n_values = value[-1] + 1
        quota = np.clip(EXTRA_ROWS // len(by_column) // n_values, 1, ROWS_PER_VALUE)
        # A row is taken if its key is under that of the first one left out, if there is one.
        of_value = np.ones(n_values)
        of_value[value[ranks == quota]] = pairs[ranks == quota, 1] / N_KEYS
        keys.append(pairs[ranks < quota, 1])
        chances.append(of_value[value[ranks < quota]])
    distinct, inverse = np.unique(np.concatenate(keys), return_inverse=True)
    highest = np.zeros(len(distinct))
    np.maximum.at(highest, inverse, np.concatenate(chances))
    return distinct, highest


def _totals(keys: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    distinct, inverse = np.unique(keys, return_inverse=True)
    return distinct, np.bincount(inverse, weights)


def _bounded(pairs: np.ndarray) -> np.ndarray:
    """The pairs, cut down only once they have piled up."""
    return _lowest_of_each(pairs) if len(pairs) > MAX_UNSORTED else pairs


def _lowest_of_each(pairs: np.ndarray) -> np.ndarray:
    """Of (value's hash, row's key), the distinct pairs with each value's lowest keys, sorted."""
    pairs = pairs[np.lexsort(pairs.T[::-1])]
    pairs = pairs[np.append(True, np.diff(pairs[:, 1]) != 0)]
    ranks, value = _ranks(pairs)
    return pairs[(ranks <= ROWS_PER_VALUE) & (value < MAX_LABELS)]


def _ranks(pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each sorted pair's place among those of its value, and that value's place among all."""
    is_first = np.append(True, np.diff(pairs[:, 0]) != 0)
    value = np.cumsum(is_first) - 1
    return np.arange(len(pairs)) - np.flatnonzero(is_first)[value], value
