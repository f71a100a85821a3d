"""Duplicate rows: the hash that finds them, and whether they are separate observations.

A table written out twice holds no more information than before, but of 2,000 tosses of two coins
every one counts. So copies count only where independent rows would coincide: in a discrete y, and
in an X that recurs.
"""

import zlib
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from skewlearn._numba import compiled
from skewlearn._validation.columns import FEW_LEVELS

GOLDEN = 0x9E3779B97F4A7C15  # 2^64 over the golden ratio: an odd multiplier that mixes bits well.
OFTEN = 1 / 3  # Just under 1 / e, the expected count of a row when the columns are one-hot.


class DistinctRows(NamedTuple):
    """Rows that differ in X or in y. X is sparse bits, or a list of columns."""

    X: Any
    y: np.ndarray
    weights: np.ndarray  # The total of each row's copies,
    copies: np.ndarray  # and Kish's effective number of them.
    y_is_class: bool = False

    def observations(self, copies: np.ndarray) -> np.ndarray:
        """The independent observations in so many copies of each row: all of them, or one."""
        if copies.max() <= 1:
            return np.ones(len(copies))
        _, x_group, x_counts = np.unique(hash_rows(self.X), return_inverse=True, return_counts=True)
        can_recur = self.y_is_class | _are_discrete(self.y, x_group, int(np.sum(copies > 1)))
        x_recurs = x_counts[x_group] > 1
        if np.any(can_recur) and x_recurs.mean() < OFTEN:
            can_recur &= x_recurs | (len(copies) * _probabilities(self.X) >= OFTEN)
        return np.where(can_recur, np.maximum(copies, 1), 1.0)


def _are_discrete(y: np.ndarray, x_group: np.ndarray, n_repeated: int) -> np.ndarray:
    """Whether each value of y has a probability of its own, and not only a density.

    All do if there are few; or if they form a grid, so coarse that rows of equal X are one step
    apart about as often as they are equal. Otherwise only an atom does, such as the 0 of an amount
    spent, which occurs with many an X.
    """
    levels, level, n_groups = np.unique(y, return_inverse=True, return_counts=True)
    if len(levels) <= FEW_LEVELS:
        return np.ones(len(y), bool)
    gaps = np.diff(levels / 2)  # Halves cannot overflow. A log scale keeps neighbouring gaps alike.
    is_grid = max(np.mean(abs(np.diff(gaps)) < gaps[1:] / 4), np.mean(n_groups[level] > 1)) > 0.5
    n_steps = np.sum(np.diff(np.sort(x_group * (len(levels) + 1) + level)) == 1)
    is_atom = n_groups[level] > max((x_group.max() + 1) / FEW_LEVELS, 1)
    return is_atom | (is_grid and n_steps >= n_repeated / 2)


def _probabilities(X: Any) -> np.ndarray:
    """Of each row, were the columns independent. A number that is one of many must recur."""
    if sparse.issparse(X):
        p = np.clip(np.bincount(X.indices, minlength=X.shape[1]) / X.shape[0], 1e-12, 1 - 1e-12)
        return np.exp(np.log1p(-p).sum() + X @ np.log(p / (1 - p)))
    probabilities = np.ones(len(X[0]))
    for column in X:
        counts = np.bincount(codes := pd.factorize(column, use_na_sentinel=False)[0])
        is_continuous = column.dtype != object and len(counts) > FEW_LEVELS
        probabilities *= (counts[codes] - is_continuous) / len(column)
    return probabilities


def merge_copies(
    group: np.ndarray, weights: np.ndarray, copies: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each group's weight, and Kish's effective number of rows in it: (sum w)^2 / sum w^2."""
    totals = np.bincount(group, weights)
    fractions = np.divide(weights, totals[group], out=np.ones(len(group)), where=totals[group] > 0)
    return totals, (1 / np.bincount(group, fractions**2 / copies)).round(6)  # Whole stays whole.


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


def reshuffled(keys: np.ndarray, seed: int) -> np.ndarray:
    """Other keys for the same rows, in an order that has nothing to do with the first."""
    return hash_rows([(keys >> np.uint64(11)).astype(float) + seed])  # A float holds 53 bits.
