"""The fast Walsh transform of a complete table.

Each bit in turn replaces every pair (a, b) of values that differ in it by (a + b, a - b). Here the
table is read as vectors of four values, and three bits are done at once on eight vectors.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from skewlearn._numba import aligned, compiled, on_vectors
from skewlearn._validation.checks import check_target, check_unmasked

WIDTH = 4  # The doubles in a 256-bit vector register.
GROUP = 8  # The vectors that one step holds, which leaves half of 16 registers to work in.
SMALLEST = WIDTH * GROUP


def walsh_transform(values: ArrayLike) -> np.ndarray:
    r"""The Walsh coefficients of a table: :math:`w_j = 2^{-n} \sum_x f(x) (-1)^{j \cdot x}`.

    Its :math:`2^n` rows and terms are numbered in binary, the first feature most significant.

    >>> from skewlearn import walsh_transform
    >>> walsh_transform([1, 2, 4, 9]).tolist()
    [4.0, -1.5, -2.5, 1.0]
    """
    return _transform(values, mean=True)


def inverse_walsh_transform(coefficients: ArrayLike) -> np.ndarray:
    r"""The table with these coefficients: :math:`f(x) = \sum_j w_j (-1)^{j \cdot x}`.

    >>> from skewlearn import inverse_walsh_transform
    >>> inverse_walsh_transform([4, -1.5, -2.5, 1]).tolist()
    [1.0, 2.0, 4.0, 9.0]
    """
    return _transform(coefficients, mean=False)


def _transform(values: ArrayLike, mean: bool) -> np.ndarray:
    check_unmasked(values, "The table")
    table = np.asarray(values)
    size = table.size
    if table.ndim != 1 or size == 0 or size & (size - 1):
        raise ValueError(
            f"A table must be flat, with a length that is a power of two, but this has shape "
            f"{table.shape}. Give one value for each of the 2^n rows, or fit an estimator to the "
            "rows that you have."
        )
    if table.dtype != np.float64 or not table.flags.c_contiguous:
        table = check_target(table, size, "The table")
    # Zeros after a short table leave its own outputs as they were.
    padded = table if size >= SMALLEST else np.pad(table, (0, SMALLEST - size))
    out = aligned(len(padded), np.empty)
    _butterflies(padded.reshape(-1, WIDTH), out.reshape(-1, WIDTH), 1 / size if mean else 1.0)
    if not np.isfinite(out[0]):  # The first output sums every input, so one look finds any NaN.
        check_target(table, size, "The table")
    return out[:size]


def _store_butterflies(vectors: list[Any], out: Any, places: list[Any]) -> None:
    """Transform the bits that number the vectors."""
    for bit in (2**k for k in range(len(vectors).bit_length() - 1)):
        pairs = [(vectors[i & ~bit], vectors[i | bit]) for i in range(len(vectors))]
        vectors = [a - b if i & bit else a + b for i, (a, b) in enumerate(pairs)]
    for place, vector in zip(places, vectors, strict=True):
        out[place] = vector


@on_vectors(WIDTH)
def _start_group(table: Any, out: Any, at: Any, scale: Any) -> None:
    """Scale a group of neighbouring vectors, and transform the bits within and among them."""
    places = [at + i for i in range(GROUP)]
    vectors = [table[place] * scale for place in places]
    for bit in (1, 2):
        partners = [i ^ bit for i in range(WIDTH)]
        signs = [-1.0 if i & bit else 1.0 for i in range(WIDTH)]
        vectors = [vector.take(partners) + vector * signs for vector in vectors]
    _store_butterflies(vectors, out, places)


@on_vectors(WIDTH)
def _join_group(out: Any, at: Any, stride: Any) -> None:
    places = [at + stride * i for i in range(GROUP)]
    _store_butterflies([out[place] for place in places], out, places)


@on_vectors(WIDTH)
def _join_two(out: Any, at: Any, stride: Any) -> None:
    _store_butterflies([out[at], out[at + stride]], out, [at, at + stride])


@compiled
def _butterflies(table: np.ndarray, out: np.ndarray, scale: float) -> None:
    # A group of finished blocks is joined at once, while it is still in the processor's cache.
    size = GROUP
    for stop in range(GROUP, len(out) + 1, GROUP):
        _start_group(table, out, stop - GROUP, scale)
        size = GROUP
        while stop & (GROUP * size - 1) == 0:
            for at in range(stop - GROUP * size, stop - (GROUP - 1) * size):
                _join_group(out, at, size)
            size *= GROUP
    while size < len(out):  # One or two bits may be left over.
        for start in range(0, len(out), 2 * size):
            for at in range(start, start + size):
                _join_two(out, at, size)
        size *= 2
