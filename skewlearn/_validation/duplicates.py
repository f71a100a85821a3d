"""Duplicate rows: the hash that finds them, and their effective sample size.

A table written out twice holds no more information than before, and treating the copies as
independent would overfit. But of 2,000 tosses of two coins, every one counts. So copies count as
separate observations only where independent rows would be expected to coincide.
"""

import zlib
from typing import Any

import numpy as np
from scipy import sparse

from skewlearn._numba import compiled
from skewlearn._validation.weights import MAX_COUNT

GOLDEN = 0x9E3779B97F4A7C15  # 2^64 over the golden ratio: an odd multiplier that mixes bits well.

EXPECTED_COPIES = 0.02  # If independent rows would give this many copies, copies are observations.
# y is a function of X if rows of equal X disagree under this fraction as often as noise would.
RARELY = 0.1
# A common factor of so many counts is systematic. A short table may well be in round hundreds.
MANY_COUNTS = 100
# Of the rows with so many copies, true counts leave few without a neighbour. But a y of few levels,
# such as a rating, may well skip some.
FREQUENT, MOST, FEW_LEVELS = 5, 0.8, 10
HALF = 0.500001  # Just over, so that a tie goes up in any unit of weight.


def hash_rows(table: Any) -> np.ndarray:
    """A 64-bit hash of each row of sparse bits, or of some columns of floats or labels.

    It is the sum over the columns of a fixed random number times the value's own hash. That is 0
    for 0 and 1 for 1, so a row of bits hashes alike in either form.
    """
    is_sparse = sparse.issparse(table)
    codes = np.random.PCG64(0).random_raw(table.shape[1] if is_sparse else len(table))
    if is_sparse:
        return np.diff(np.append(np.uint64(0), np.cumsum(codes[table.indices]))[table.indptr])
    keys = np.zeros(len(table[0]), np.uint64)
    for column, code in zip(table, codes, strict=True):
        if column.dtype == object:  # Python's own hash of text differs from process to process.
            numbers = {label: _label_number(label) for label in set(column)}
            column = np.fromiter(map(numbers.get, column), float, len(column))
        _add_hashes(keys, np.array(column, float), code)
    return keys


def _label_number(label: str | None) -> float:
    """52 bits of two checksums. With only one, 100,000 labels would likely hold a collision."""
    text = ascii(label).encode()
    return float(zlib.crc32(text) << 20 ^ zlib.crc32(text[::-1]))


@compiled
def _add_hashes(keys: np.ndarray, values: np.ndarray, code: np.uint64) -> None:
    for i, value in enumerate(values):  # One bit pattern for both zeros, and one for every NaN.
        values[i] = np.inf if np.isnan(value) else value + 0.0
    for i, bits in enumerate(values.view(np.uint64)):
        for _ in range(2):  # Shifts bring high bits down, and products spread them up.
            bits = (bits ^ bits >> np.uint64(32)) * np.uint64(GOLDEN)
        keys[i] += code if values[i] == 1 else code * (bits ^ bits >> np.uint64(29))


def match_probability(counts: np.ndarray) -> np.ndarray:
    """The probability that two rows agree in a column, from its values' counts (first axis)."""
    return np.sum((counts / counts.sum(axis=0)) ** 2, axis=0)


def merge_copies(
    group: np.ndarray, weights: np.ndarray, copies: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each group's weight, and Kish's effective number of rows in it: (sum w)^2 / sum w^2."""
    totals = np.bincount(group, weights)
    fractions = np.divide(weights, totals[group], out=np.ones(len(group)), where=totals[group] > 0)
    return totals, 1 / np.bincount(group, fractions**2 / copies)


def effective_sizes(
    copies: np.ndarray,
    x_keys: np.ndarray,
    y: np.ndarray,
    x_match: float,
    *,
    y_is_class: bool = False,
) -> np.ndarray:
    """The number of independent observations that each distinct row stands for: 1 to `copies`.

    `x_match` is the probability that two rows have the same X, were the columns independent.

    A row's copies are independent if its X also occurs with another y, and its y with another X:
    both are then values that recur. Where y is a function of X the first never happens, and it is
    enough that there are few possible rows.
    """
    copies = np.floor(copies + HALF)  # Unequal weights give a fractional number.
    if len(y) >= MANY_COUNTS:
        copies /= np.gcd.reduce(np.minimum(copies, MAX_COUNT).astype(np.int64))
    if copies.max() == 1:
        return copies
    _, x_group, x_counts = np.unique(x_keys, return_inverse=True, return_counts=True)
    _, y_group, y_counts = np.unique(y, return_inverse=True, return_counts=True)
    y_match, x_matches = match_probability(y_counts), len(y) * x_match
    disagreeing_if_noise = min(x_matches, 1) * (1 - y_match)
    if np.mean(x_counts > 1) <= RARELY * disagreeing_if_noise:
        return copies if x_matches * y_match >= EXPECTED_COPIES else np.ones(len(y))
    if not y_is_class and _are_spikes(copies, x_group, y_group):
        return np.ones(len(y))
    is_explained = (x_counts[x_group] > 1) & (y_counts[y_group] > 1)
    return np.where(is_explained, copies, 1.0)


def _are_spikes(copies: np.ndarray, x_group: np.ndarray, y_level: np.ndarray) -> bool:
    """Whether y is a rounded measurement whose frequent values stand alone.

    Noise that gave one value many times would give the next value too, at the same X.
    """
    n_levels, is_frequent = y_level.max() + 1, copies >= FREQUENT
    if n_levels <= FEW_LEVELS or not is_frequent.any():
        return False
    cells = x_group * (n_levels + 1) + y_level  # With a gap between one X and the next.
    has_neighbour = np.isin(cells[is_frequent, None] + [-1, 1], cells).any(axis=1)
    return bool(has_neighbour.mean() < MOST)


def reshuffled(keys: np.ndarray, seed: int) -> np.ndarray:
    """Other keys for the same rows, in an order that has nothing to do with the first."""
    return hash_rows([(keys >> np.uint64(11)).astype(float) + seed])  # A float holds 53 bits.
