"""The distinct rows that the booster holds in memory, and their inner folds.

Both depend on what the rows contain, and not on their order, their chunks, or whether a repeat
is written out or given as a weight.
"""

import zlib
from typing import NamedTuple

import numpy as np

from skewlearn._shared.compiled import compiled
from skewlearn._shared.folds import deal, held_out
from skewlearn.multiscale.chunks import Chunks

# Enough to place the nodes and to choose pairs. Rounds on it take milliseconds, and scans of all
# the rows then correct them.
SAMPLE_ROWS = 2**16
GOLDEN = 0x9E3779B97F4A7C15  # 2^64 over the golden ratio: an odd multiplier that mixes bits well.


class Rows(NamedTuple):
    """Checked rows, each with a hash of its contents. `columns` hold values, or nodes."""

    columns: list[np.ndarray]
    y: np.ndarray
    weights: np.ndarray
    keys: np.ndarray

    def take(self, rows: np.ndarray | slice) -> "Rows":
        return Rows([column[rows] for column in self.columns], *(a[rows] for a in self[1:]))


def make_rows(columns: list[np.ndarray], y: np.ndarray, weights: np.ndarray | None) -> Rows:
    """Hash the rows, and drop those of weight 0."""
    keys = _hash([*columns, y], 0)
    rows = Rows(columns, y, np.ones(len(y)) if weights is None else weights, keys)
    return rows if rows.weights.all() else rows.take(np.flatnonzero(rows.weights))


def draw_sample(chunks: Chunks) -> tuple[Rows, bool]:
    """The distinct rows with the lowest hashes, and whether those are all the distinct rows."""
    keys = chunks.reduce(lambda rows: _lowest(rows.keys), _lowest)
    if not len(keys):
        raise ValueError("There are no rows to fit. Give at least one a non-zero weight.")
    cutoff = keys[:SAMPLE_ROWS][-1]

    def below_cutoff(rows: Rows) -> list[Rows]:
        return [rows.take(np.flatnonzero(rows.keys <= cutoff))]

    def combine(one: list[Rows], other: list[Rows]) -> list[Rows]:
        parts = one + other  # Merging is slow, so it waits until copies have piled up.
        return [_merge(parts)] if sum(len(part.y) for part in parts) > 2 * SAMPLE_ROWS else parts

    return _merge(chunks.reduce(below_cutoff, combine)), len(keys) <= SAMPLE_ROWS


def _lowest(*keys: np.ndarray) -> np.ndarray:
    """The lowest distinct keys: one more than a sample, which shows whether any is left out."""
    # A stable sort merges runs that are already in order.
    ordered = np.sort(np.concatenate(keys), kind="stable" if len(keys) > 1 else None)
    distinct = np.append(ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]])
    return distinct[: SAMPLE_ROWS + 1]


def _merge(parts: list[Rows]) -> Rows:
    """The distinct rows, in the order of their hashes, each with the weight of all its copies."""
    columns, y, weights, keys = zip(*parts, strict=True)
    joined = [np.concatenate(pieces) for pieces in zip(*columns, strict=True)]
    rows = Rows(joined, np.concatenate(y), np.concatenate(weights), np.concatenate(keys))
    _, first, inverse = np.unique(rows.keys, return_index=True, return_inverse=True)
    return rows.take(first)._replace(weights=np.bincount(inverse, rows.weights))


def hashed_folds(rows: Rows, n_folds: int, seed: int) -> np.ndarray:
    """The weight that each model holds out of each row, from the row alone."""
    keys = rows.keys.copy()
    _mix(keys, np.full(len(keys), float(seed)))
    return held_out(keys % np.uint64(n_folds), rows.weights, n_folds)


def dealt_folds(rows: Rows, n_folds: int, seed: int) -> np.ndarray:
    """The same when all distinct rows are at hand, and so can be dealt evenly in order of y."""
    order = np.lexsort([_hash(rows.columns, seed), rows.y])
    counts = [np.unique(rows.y, return_counts=True)[1], *map(np.bincount, rows.columns)]
    return deal(order, rows.weights, counts, n_folds, np.random.default_rng(seed))


def _hash(columns: list[np.ndarray], seed: int) -> np.ndarray:
    keys = np.full(len(columns[0]), seed, np.uint64)
    for column in columns:
        if column.dtype == object:  # Python's own hash of text differs from process to process.
            codes = {label: zlib.crc32(ascii(label).encode()) for label in set(column)}
            column = np.fromiter(map(codes.get, column), float, len(column))
        _mix(keys, np.array(column, float))
    return keys


@compiled
def _mix(keys: np.ndarray, values: np.ndarray) -> None:
    """Stir each value into its key. Shifts bring high bits down, and products spread them up."""
    for i, value in enumerate(values):  # One bit pattern for both zeros, and one for every NaN.
        values[i] = np.inf if np.isnan(value) else value + 0.0
    for i, bits in enumerate(values.view(np.uint64)):
        key = (keys[i] ^ bits) + np.uint64(1)
        for _ in range(2):
            key = (key ^ key >> np.uint64(32)) * np.uint64(GOLDEN)
        keys[i] = key ^ key >> np.uint64(29)
