"""The hash of a table's rows, by which copies are found and samples drawn."""

import zlib
from collections.abc import Sequence

import numpy as np

from skewlearn._shared.compiled import compiled

GOLDEN = 0x9E3779B97F4A7C15  # 2^64 over the golden ratio: an odd multiplier that mixes bits well.


def table_keys(columns: Sequence[np.ndarray]) -> np.ndarray:
    """A 64-bit hash of each row of some columns of floats or labels.

    It is the sum over the columns of a fixed random number times the value's own hash. That is 0
    for 0 and 1 for 1, so on bits it equals the scan's `row_keys`.
    """
    keys = np.zeros(len(columns[0]), np.uint64)
    for column, code in zip(columns, np.random.PCG64(0).random_raw(len(columns)), strict=True):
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
