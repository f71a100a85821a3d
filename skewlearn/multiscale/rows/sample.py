"""The distinct rows that the booster holds in memory, and their inner folds.

Both depend on what the rows contain, and not on their order, their chunks, or whether a repeat
is written out or given as a weight.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from skewlearn._evidence.copies import chance_of_match, count_evidence, merge_copies
from skewlearn._evidence.folds import are_heavy, deal, reshuffled
from skewlearn._evidence.hashes import table_keys
from skewlearn._shared.weights import are_counts
from skewlearn.multiscale.rows.chunks import Chunks, Rows
from skewlearn.multiscale.rows.rare import N_KEYS, are_among, bucket_weights, chances_of_extra_rows

# Enough to place the nodes and to choose pairs. Rounds on it take milliseconds, and scans of all
# the rows then correct them.
SAMPLE_ROWS = 2**16
# A column with more values than this, not all whole, holds measurements: those never recur.
MAX_SETTINGS = 50


class Sample(NamedTuple):
    """Distinct rows in the order of their hashes, and whether they are all that there are."""

    rows: Rows
    evidence: np.ndarray  # The independent observations in each.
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
    keys = table_keys([*columns, y, *(more for more in (offsets, groups) if more is not None)])
    rows = Rows(columns, y, weights, keys, ones, groups, offsets)
    return rows if weights.all() else rows.take(np.flatnonzero(weights))


def draw_sample(chunks: Chunks, *, y_is_class: bool = False) -> Sample:
    """The distinct rows with the lowest hashes, and the `rare` ones that those would miss.

    A row that was surer to be drawn stands for fewer others, and its weight is cut to match.
    """

    def survey(rows: Rows) -> tuple[np.ndarray, bool, np.ndarray]:
        return _lowest(rows.keys), are_counts(rows.weights), bucket_weights(rows)

    keys, counts_rows, buckets = chunks.reduce(
        survey, lambda a, b: (_lowest(a[0], b[0]), a[1] and b[1], a[2] + b[2])
    )
    if not len(keys):
        raise ValueError("There are no rows to fit. Give at least one a non-zero weight.")
    cutoff = keys[:SAMPLE_ROWS][-1]
    rows = _gather(chunks, lambda keys: keys <= cutoff)
    if len(keys) <= SAMPLE_ROWS:
        copies = rows.weights if counts_rows else rows.copies
        return Sample(rows, _evidence(rows, copies, y_is_class), True)

    extra, chances = chances_of_extra_rows(chunks, rows, buckets)
    rows = _merge([rows, _gather(chunks, partial(are_among, extra[extra > cutoff]))])
    usual_chance, weights = float(keys[-1]) / N_KEYS, rows.weights.copy()
    weights[np.searchsorted(rows.keys, extra)] *= np.minimum(usual_chance / chances, 1)
    # Among so many distinct rows, copies can safely count as one.
    return Sample(rows._replace(weights=weights), np.ones(len(weights)), False)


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
        return [_merge(parts)] if sum(len(part.y) for part in parts) > 2 * SAMPLE_ROWS else parts

    return _merge(chunks.reduce(wanted, combine))


def _merge(parts: list[Rows]) -> Rows:
    """The distinct rows, in the order of their hashes, each with the weight of all its copies."""
    columns, *others = zip(*parts, strict=True)
    joined = [np.concatenate(pieces) for pieces in zip(*columns, strict=True)]
    per_row: list[Any] = [None if one[0] is None else np.concatenate(one) for one in others]
    rows = Rows(joined, *per_row)
    _, first, inverse = np.unique(rows.keys, return_index=True, return_inverse=True)
    weights, copies = merge_copies(inverse, rows.weights, rows.copies)
    return rows.take(first)._replace(weights=weights, copies=copies)


def _evidence(rows: Rows, copies: np.ndarray, y_is_class: bool) -> np.ndarray:
    if copies.max() == 1:
        return copies
    given = rows.columns if rows.offsets is None else [*rows.columns, rows.offsets]
    x_chance = math.prod(map(_chance_of_match, given))
    return count_evidence(copies, table_keys(given), rows.y, x_chance, y_is_class=y_is_class)


def _chance_of_match(column: np.ndarray) -> float:
    _, counts = np.unique(table_keys([column]), return_counts=True)
    is_measured = len(counts) > MAX_SETTINGS and column.dtype != object and (column % 1 > 0).any()
    return 0.0 if is_measured else float(chance_of_match(counts))


def dealt_folds(rows: Rows, evidence: np.ndarray, n_folds: int, seed: int) -> np.ndarray:
    """The weight that each model holds out of each row, dealt evenly in order of y."""
    order = np.lexsort([reshuffled(table_keys(rows.columns), seed), rows.y])
    return deal(order, rows.weights, evidence, n_folds, np.random.default_rng(seed))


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
        by_fold = 1 - np.eye(self.n_folds + 1, k=1, dtype=np.float32)
        return by_fold.take(folds, axis=0)
