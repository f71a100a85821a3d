"""Row bitsets: sets of rows packed 64 to a word, so that one instruction serves 64 rows.

Row r is bit r % 64 of word r // 64. A term's bitset holds the rows that have an odd number of its
bits, where psi is -1, or else the rows that have them all, where their product is 1.
"""

import numpy as np
from scipy import sparse

from skewlearn._numba import compiled, trailing_zeros

WORD = 64


class PackedColumns:
    """The columns of X that some terms use, over a run of its rows."""

    def __init__(self, X: sparse.csr_array, terms: np.ndarray, rows: slice = slice(None)) -> None:
        start, stop, _ = rows.indices(X.shape[0])
        used = np.zeros(X.shape[1] + 1, bool)
        used[terms] = True  # The padding, -1, lands in the spare last place.
        self.slots = np.where(used, np.cumsum(used) - 1, -1)[:-1]
        self.every_row = every_row(stop - start)
        self.words = np.zeros((np.count_nonzero(used[:-1]), len(self.every_row)), np.uint64)
        _pack(X.indptr[start : stop + 1], X.indices, self.slots, self.words)

    def bitsets(self, terms: np.ndarray, *, odd: bool) -> np.ndarray:
        """For each of these terms, the rows with an `odd` number of its bits, or with them all."""
        bitsets = np.empty((len(terms), len(self.every_row)), np.uint64)
        bitsets[:] = 0 if odd else self.every_row
        _combine(self.words, self.slots, terms, odd, bitsets)
        return bitsets


def every_row(n_rows: int) -> np.ndarray:
    """The bitset that holds all of so many rows."""
    words = np.full(-(-n_rows // WORD), ~np.uint64(0))
    words[-1:] >>= np.uint64(-n_rows % WORD)
    return words


@compiled
def _pack(indptr: np.ndarray, indices: np.ndarray, slots: np.ndarray, words: np.ndarray) -> None:
    for row in range(len(indptr) - 1):
        for at in range(indptr[row], indptr[row + 1]):
            if slots[indices[at]] >= 0:
                words[slots[indices[at]], row // WORD] |= np.uint64(1) << np.uint64(row % WORD)


@compiled
def _combine(
    words: np.ndarray, slots: np.ndarray, terms: np.ndarray, odd: bool, bitsets: np.ndarray
) -> None:
    for j in range(len(terms)):
        for column in terms[j]:
            if column >= 0:
                bitset, ones = bitsets[j], words[slots[column]]
                for word in range(len(ones)):
                    bitset[word] = bitset[word] ^ ones[word] if odd else bitset[word] & ones[word]


def row_bitsets(X: sparse.csr_array, terms: np.ndarray, *, odd: bool) -> np.ndarray:
    """The bitsets of a list of terms, on all the rows at once."""
    return PackedColumns(X, terms).bitsets(terms, odd=odd)


def unpack(bitsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows in all the bitsets, concatenated, and where each bitset's start."""
    starts = np.append(0, np.cumsum(np.bitwise_count(bitsets).sum(axis=1, dtype=np.int64)))
    rows = np.empty(starts[-1], np.int32)
    _unpack(bitsets, rows)
    return rows, starts


def as_columns(bitsets: np.ndarray, n_rows: int) -> sparse.csc_array:
    """Bitsets as a 0/1 column for each term."""
    rows, starts = unpack(bitsets)
    starts = starts.astype(np.int32 if len(rows) < 2**31 else np.int64)
    return sparse.csc_array((np.ones(len(rows)), rows, starts), shape=(n_rows, len(bitsets)))


@compiled
def _unpack(bitsets: np.ndarray, rows: np.ndarray) -> None:
    n_found = 0
    for j in range(len(bitsets)):
        for word, bits in enumerate(bitsets[j]):
            while bits:
                rows[n_found] = WORD * word + trailing_zeros(bits)
                n_found += 1
                bits &= bits - np.uint64(1)  # Clears the lowest 1.
