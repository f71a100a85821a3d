"""The sample of distinct rows that boosting holds in memory, and its inner folds.

Rows lie in `Chunks`, in memory or on a cluster. The sample and the folds depend on what the rows
contain, and not on their order, their chunks, or whether a repeat is written out or is a weight.

A uniform sample is topped up with two kinds of row. One has much of the weight, since it is one
distinct row however often it occurs. The other has a rare value: a label, a flag, a class, a
missing value or an extreme. Otherwise that value would get no node, and no fold could validate it.
"""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from skewlearn._threads import Chunks
from skewlearn._validation import duplicates
from skewlearn._validation.classes import encode_labels, read_labels
from skewlearn._validation.duplicates import DistinctRows, hash_rows, reshuffled
from skewlearn._validation.weights import Wholeness, are_heavy, effective_sizes, stratified_folds
from skewlearn.additive.basis import MAX_LABELS

CHUNK_ROWS = 2**14  # A block's columns stay in the processor's cache, and its sums suit float32.

# Enough to place the nodes and to choose pairs. Rounds on it take milliseconds, and scans of all
# the rows then correct them.
SAMPLE_ROWS = 2**16

N_KEYS = 2.0**64
# Weights add up in buckets by hash, and a frequent row shows as a heavy bucket.
BUCKET_BITS = 14
FREQUENT = 4 / 2**BUCKET_BITS  # A fraction of the weight that ordinary buckets seldom reach.
COMMON_ROWS = 8  # A value with so many rows in the uniform sample needs no more.
ROWS_PER_VALUE = 16  # Two for each fold, or so.
FEW_VALUES = 256  # A numeric column with more is a range.
MAX_UNSORTED = 256  # Of a column's rare rows. So few are cheaper to carry along than to sort.
EXTRA_ROWS = 2**15  # For all the rare values together, unless that is less than one row each.

MIN_GROUPS = 7  # One for each inner fold.


class Rows(NamedTuple):
    """Checked rows, each with a hash of its contents. `columns` hold values, or nodes."""

    columns: list[np.ndarray]
    y: np.ndarray
    weights: np.ndarray
    keys: np.ndarray
    copies: np.ndarray  # The effective number of equal rows in each.
    groups: np.ndarray | None = None  # Numbered from 0, in a random order.
    offsets: np.ndarray | None = None

    def take(self, rows: np.ndarray | slice) -> "Rows":
        others: list[Any] = [None if array is None else array[rows] for array in self[1:]]
        return Rows([column[rows] for column in self.columns], *others)


class Sample(NamedTuple):
    """Distinct rows in the order of their hashes, and whether they are all that there are."""

    rows: Rows
    n_effective: np.ndarray  # The independent observations in each.
    is_whole: bool


def make_rows(
    columns: list[np.ndarray],
    y: np.ndarray,
    weights: np.ndarray | None,
    groups: np.ndarray | None = None,
    offsets: np.ndarray | None = None,
) -> Rows:
    """Hash the rows, and drop those of weight 0."""
    ones = np.broadcast_to(1.0, len(y))
    weights = np.ones(len(y)) if weights is None else weights
    keys = hash_rows([*columns, y, *(more for more in (offsets, groups) if more is not None)])
    rows = Rows(columns, y, weights, keys, ones, groups, offsets)
    return rows if weights.all() else rows.take(np.flatnonzero(weights))


def draw_sample(
    chunks: Chunks, weight_type: str, *, y_is_class: bool = False, may_sample: bool = True
) -> Sample:
    """The distinct rows with the lowest hashes, and the `rare` ones that those would miss.

    A row that was surer to be drawn stands for fewer others, and its weight is cut to match.
    """

    def survey(rows: Rows) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return _lowest(rows.keys), np.array(Wholeness.of(rows.weights)), bucket_weights(rows)

    keys, wholeness, buckets = chunks.reduce(
        survey, lambda a, b: (_lowest(a[0], b[0]), a[1] + b[1], a[2] + b[2])
    )
    if not len(keys):
        raise ValueError("There are no rows to fit. Give at least one a non-zero weight.")

    def sizes(rows: Rows) -> np.ndarray:
        X = rows.columns if rows.offsets is None else [*rows.columns, rows.offsets]
        distinct = DistinctRows(X, rows.y, rows.weights, rows.copies, y_is_class)
        return effective_sizes(weight_type, distinct, Wholeness(*wholeness))[1]

    cutoff = keys[:SAMPLE_ROWS][-1] if may_sample else np.iinfo(np.uint64).max
    rows = _gather(chunks, lambda keys: keys <= cutoff)
    if len(keys) <= SAMPLE_ROWS or not may_sample:
        return Sample(rows, sizes(rows), True)

    extra, probabilities = extra_rows(chunks, rows, buckets)
    rows = _merge([rows, _gather(chunks, partial(are_among, extra[extra > cutoff]))])
    base_probability, cuts = float(keys[-1]) / N_KEYS, np.ones(len(rows.y))
    cuts[np.searchsorted(rows.keys, extra)] = np.minimum(base_probability / probabilities, 1)
    return Sample(rows._replace(weights=rows.weights * cuts), sizes(rows) * cuts, False)


def _lowest(*keys: np.ndarray) -> np.ndarray:
    """The lowest distinct keys: one more than a sample, which shows whether any is left out."""
    # A stable sort merges runs that are already in order.
    ordered = np.sort(np.concatenate(keys), kind="stable" if len(keys) > 1 else None)
    distinct = np.append(ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]])
    return distinct[: SAMPLE_ROWS + 1]


def _gather(chunks: Chunks, are_wanted: Callable[[np.ndarray], np.ndarray]) -> Rows:
    """The distinct rows whose keys are wanted."""

    def wanted(rows: Rows) -> list[Rows]:
        return [rows.take(np.flatnonzero(are_wanted(rows.keys)))]

    def combine(one: list[Rows], other: list[Rows]) -> list[Rows]:
        parts = one + other  # Merging is slow, so it waits until copies have piled up.
        is_piled = sum(len(part.y) for part in parts) > 2 * max(SAMPLE_ROWS, len(parts[0].y))
        return [_merge(parts)] if is_piled else parts

    return _merge(chunks.reduce(wanted, combine))


def _merge(parts: list[Rows]) -> Rows:
    """The distinct rows, in the order of their hashes, each with the weight of all its copies."""
    columns, *others = zip(*parts, strict=True)
    joined = [np.concatenate(pieces) for pieces in zip(*columns, strict=True)]
    per_row: list[Any] = [None if one[0] is None else np.concatenate(one) for one in others]
    rows = Rows(joined, *per_row)
    _, first, inverse = np.unique(rows.keys, return_index=True, return_inverse=True)
    weights, copies = duplicates.merge_copies(inverse, rows.weights, rows.copies)
    return rows.take(first)._replace(weights=weights, copies=copies)


def stratified_held_out(rows: Rows, n_effective: np.ndarray, n_folds: int, seed: int) -> np.ndarray:
    """The weight that each model holds out of each row, stratified by y."""
    order = np.lexsort([reshuffled(hash_rows(rows.columns), seed), rows.y])
    return stratified_folds(order, rows.weights, n_effective, n_folds, np.random.default_rng(seed))


class HashedFolds(NamedTuple):
    """Folds for rows that are not all at hand: each row's follows from its key, or its group."""

    n_folds: int
    seed: int
    heavy_keys: np.ndarray

    @classmethod
    def of(cls, rows: Rows, n_folds: int, seed: int) -> "HashedFolds":
        return cls(n_folds, seed, rows.keys[are_heavy(rows.weights, np.ones(len(rows.y)))])

    def held(self, rows: Rows) -> np.ndarray:
        """The weight that each model holds out of each row."""
        return (1 - self.trains_on(self.numbers(rows))) * rows.weights[:, None]

    def numbers(self, rows: Rows) -> np.ndarray:
        """Each row's fold."""
        randoms = reshuffled(rows.keys, self.seed) if rows.groups is None else rows.groups
        folds = (randoms % self.n_folds).astype(np.uint8)
        folds[np.isin(rows.keys, self.heavy_keys)] = self.n_folds  # One more, which none holds out.
        return folds

    def trains_on(self, folds: np.ndarray) -> np.ndarray:
        """1 where a model trains on a row of each fold, and 0 where it holds the row out."""
        by_fold = 1 - np.eye(self.n_folds + 1, k=1)
        return by_fold.take(folds, axis=0)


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
    """What a uniform sample holds enough of, in one column: these values, or any within a range."""

    values: set | np.ndarray  # Infinity stands for a missing number.
    span: tuple[float, float] | None = None

    @classmethod
    def of(cls, column: np.ndarray) -> "Common":
        if column.dtype == object:
            return cls({label for label, n in Counter(column).items() if n >= COMMON_ROWS})
        filled = np.nan_to_num(column, nan=np.inf)
        if len(np.unique(filled[: 2 * FEW_VALUES])) <= FEW_VALUES:  # This mostly saves a sort.
            values, counts = np.unique(filled, return_counts=True)
            if len(values) <= FEW_VALUES:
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


def extra_rows(chunks: Chunks, uniform: Rows, buckets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sorted keys of the rows to add to a uniform sample, and their inclusion probabilities."""
    commons = [Common.of(column) for column in [*uniform.columns, uniform.y]]
    frequent_weight = FREQUENT * buckets.sum()

    def find(rows: Rows) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
        pairs = []
        for common, column in zip(commons, [*rows.columns, rows.y], strict=True):
            at, values = common.rare(column)
            pairs.append(_bounded(np.column_stack([hash_rows([values]), rows.keys[at]])))
        in_heavy_bucket = buckets[_buckets(rows.keys)] > frequent_weight
        return *_totals(rows.keys[in_heavy_bucket], rows.weights[in_heavy_bucket]), pairs

    def combine(a: tuple, b: tuple) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
        pairs = [_bounded(np.vstack(both)) for both in zip(a[2], b[2], strict=True)]
        return *_totals(np.append(a[0], b[0]), np.append(a[1], b[1])), pairs

    suspects, weights, by_column = chunks.reduce(find, combine)
    keys = [suspects[weights > frequent_weight]]
    probabilities = [np.ones(len(keys[0]))]
    by_column = [_lowest_of_each(pairs) for pairs in by_column if len(pairs)]
    for pairs in by_column:
        ranks, value = _ranks(pairs)
        n_values = value[-1] + 1
        quota = np.clip(EXTRA_ROWS // len(by_column) // n_values, 1, ROWS_PER_VALUE)
        # A row is taken if its key is under that of the first one left out, if there is one.
        of_value = np.ones(n_values)
        of_value[value[ranks == quota]] = pairs[ranks == quota, 1] / N_KEYS
        keys.append(pairs[ranks < quota, 1])
        probabilities.append(of_value[value[ranks < quota]])
    distinct, inverse = np.unique(np.concatenate(keys), return_inverse=True)
    highest = np.zeros(len(distinct))
    np.maximum.at(highest, inverse, np.concatenate(probabilities))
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


def read_groups(groups: Any, weights: np.ndarray | None, n_rows: int) -> np.ndarray:
    """A whole number for each row's group, from labels of any kind."""
    if isinstance(groups, list | tuple) and not any(isinstance(one, list) for one in groups):
        groups = np.fromiter(groups, object)  # NumPy would split a tuple, and make NaN into "nan".
    codes, distinct = encode_labels(read_labels(groups, n_rows, "groups"), weights, "groups")
    if len(distinct) < MIN_GROUPS:
        raise ValueError(
            f"groups has too few groups: {len(distinct)}, and the inner folds need at least "
            f"{MIN_GROUPS}. Use finer groups, or leave groups out and put them in X as a column."
        )
    return codes


def shuffle_groups(
    codes: np.ndarray, keys: np.ndarray, weights: np.ndarray | None, seed: int
) -> np.ndarray:
    """New numbers for the groups, in a random order that depends only on what their rows hold.

    So neither a group's name nor the order of the rows decides its fold.
    """
    weights = np.ones(len(codes)) if weights is None else weights / weights.max()
    randoms = reshuffled(keys, seed) / 2.0**64
    means = np.bincount(codes, weights * randoms) / np.bincount(codes, weights)
    order = np.argsort(means.astype(np.float32), kind="stable")  # Rounded, so that ties stay ties.
    return np.argsort(order)[codes]
