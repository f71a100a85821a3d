"""The single scan: for each term, four sums over the rows where all its bits are 1.

A table has a row for each term of a sorted list. Its columns are the sums of 1, w, w z and w z^2,
for weights w and targets z = (y - shift) / scale. There are three ways to fill it: add each row to
the subsets of its ones, which suits skewed rows; multiply matrices, for the pairs of dense rows;
or intersect packed columns, for a given list of terms.
"""

import math
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from skewlearn._numba import aligned, compiled, n_threads, on_vectors, subroutine, trailing_zeros
from skewlearn._threads import blocks, in_threads, progress
from skewlearn.walsh.bits import BLOCK_CELLS, Bits, to_csr
from skewlearn.walsh.bitsets import WORD, PackedColumns
from skewlearn.walsh.terms import count_terms

N_SUMS = 4
COUNT, WEIGHT, SUM, SQUARES = range(N_SUMS)

# A visit adds one row to one term. It is the unit of cost.
PRODUCTS_PER_VISIT = 30  # The multiplications that BLAS does in the same time.
DENSE_OVERHEAD = 100  # Scaling and copying a dense row costs as much as this many more columns.
THREAD_VISITS = 2e5  # What starting a thread costs.
CALL_VISITS = 5e7  # A fraction of a second, so that Ctrl-C gets through.
MAX_TABLE_ROWS = 2**25  # In all the threads' tables together: 1 GB.
SORTED_ROWS = 4096  # Sorted by their number of ones at a time, within the processor's cache.
LENGTHS = 64  # The sort tells so many lengths apart. A block's rows seldom differ by more.
MIN_DENSE_ROWS = 1024  # BLAS is slow on fewer.
LISTED_ROWS, LISTED_TERMS = 2**14, 2**9  # One block's bitsets take 1 MB.


def rank_tables(n_features: int, order: int) -> tuple[np.ndarray, np.ndarray]:
    """Tables that give a term's place among all terms.

    The term (c_0, ..., c_(k-1)) is at last[k] - sum_i after[k - i, c_i], where after[r, c] counts
    the ways to choose r columns after c.
    """
    after = np.ones((order + 1, n_features), np.int64)
    for r in range(1, order + 1):
        after[r] = after[r - 1].sum() - np.cumsum(after[r - 1])
    return np.cumsum([math.comb(n_features, k) for k in range(order + 1)]) - 1, after


def scan_all(bits: Bits, z: np.ndarray, weights: Any, order: int, verbose: bool) -> np.ndarray:
    """The table of every term up to `order`, by whichever way suits the density."""
    n_rows, n = bits.shape
    ones = (bits.nnz if sparse.issparse(bits) else np.count_nonzero(bits)) / max(n_rows, 1)
    if order == 2 and PRODUCTS_PER_VISIT * ones**2 / 2 > n * (n + DENSE_OVERHEAD):
        return _scan_by_products(bits, z, weights, verbose)
    X = to_csr(bits)
    last, after = rank_tables(n, order)
    size = int(last[-1]) + 1
    visits_a_row = sum(min(ones**k / math.factorial(k), size) for k in range(order + 1))
    # Each thread fills a table of its own, which must be worth making and adding up.
    worthwhile = visits_a_row * n_rows / (N_SUMS * size + THREAD_VISITS)
    n_tables = int(np.clip(min(worthwhile, MAX_TABLE_ROWS / size), 1, n_threads()))
    tables = [aligned(size * N_SUMS, np.zeros).reshape(size, N_SUMS) for _ in range(n_tables)]
    pieces = blocks(n_rows, min(n_rows / n_tables + 1, CALL_VISITS / visits_a_row))

    def add(job: tuple[np.ndarray, slice]) -> None:
        table, piece = job
        indptr = X.indptr[piece.start : piece.stop + 1]
        w = z[:0] if weights is None else weights[piece]
        # What both loops read: the order to visit the rows in, their ones, targets and weights.
        rows = _by_length(indptr), indptr, X.indices, z[piece], w
        _add_short_terms(table, rows, last, after)
        if order >= 3:
            _add_long_terms(table, rows, last, after)

    for turn in progress(blocks(len(pieces), n_tables), verbose, "scan"):
        in_threads(add, zip(tables, pieces[turn], strict=False))
    for table in tables[1:]:
        tables[0] += table
    return tables[0]


@on_vectors(N_SUMS)
def _add(table: Any, place: Any, sums: Any) -> None:
    table[place] += sums


@compiled
def _add_short_terms(table: np.ndarray, rows: tuple, last: np.ndarray, after: np.ndarray) -> None:
    """Add each row to its subsets of up to two ones.

    Here and in other loops, an unsigned index spares numba its test for a negative one.
    """
    by_length, indptr, columns, z, weights = rows
    order = len(last) - 1
    for row in by_length:
        start, stop = np.int64(indptr[row]), np.int64(indptr[row + np.uint64(1)])
        sums = _sums(z, weights, row)
        _add(table, 0, sums)
        for a in range(start, stop if order >= 1 else start):
            _add(table, 1 + columns[np.uint64(a)], sums)
        if order >= 2:
            _add_pairs(table, last[2], after, columns, start, stop, sums)


@compiled
def _add_long_terms(table: np.ndarray, rows: tuple, last: np.ndarray, after: np.ndarray) -> None:
    """Add each row to its subsets of three ones or more."""
    by_length, indptr, columns, z, weights = rows
    head = np.empty(len(last), np.int64)
    for row in by_length:
        start, stop = np.int64(indptr[row]), np.int64(indptr[row + np.uint64(1)])
        sums = _sums(z, weights, row)
        for k in range(3, min(len(last) - 1, int(stop - start)) + 1):
            # Step `head` through the choices of the first k - 2 ones, like an odometer.
            depth, head[0] = 0, start - 1
            while depth >= 0:
                head[depth] += 1
                if head[depth] > stop - (k - depth):  # Too few ones are left: carry.
                    depth -= 1
                elif depth < k - 3:
                    head[depth + 1] = head[depth]
                    depth += 1
                else:
                    base = last[k]
                    for i in range(k - 2):
                        base -= after[k - i, columns[head[i]]]
                    _add_pairs(table, base, after, columns, head[depth] + 1, stop, sums)


@subroutine(forceinline=True)
def _sums(z: np.ndarray, weights: np.ndarray, row: int) -> tuple[float, ...]:
    """What a row adds to a term. Empty `weights` stand for weights of 1."""
    w = weights[row] if len(weights) else 1.0
    return 1.0, w, w * z[row], w * z[row] * z[row]


@subroutine(forceinline=True)
def _add_pairs(
    table: Any, base: int, after: Any, columns: Any, start: int, stop: int, sums: Any
) -> None:
    """Add at base - after[2, a] - after[1, b], for each pair a < b of columns[start:stop]."""
    base -= after.shape[1] - 1  # after[1, b] is n - 1 - b.
    while start + 1 < stop:  # Counted loops would be unrolled, which slows ones so short.
        a, b = columns[np.uint64(start)], columns[np.uint64(start + 1)]
        with_a, with_b = base - after[2, np.uint64(a)], base - after[2, np.uint64(b)]
        _add(table, with_a + b, sums)
        at = np.uint64(stop - 1)
        while columns[at] != b:  # One walk back along the row serves both columns.
            _add(table, with_a + columns[at], sums)
            _add(table, with_b + columns[at], sums)
            at -= np.uint64(1)
        start += 2


@compiled
def _by_length(indptr: np.ndarray) -> np.ndarray:
    """Each block's rows by their number of ones, so that the processor can foresee loops' ends."""
    rows, lengths = np.empty(len(indptr) - 1, np.uint32), np.empty(SORTED_ROWS, np.uint32)
    usual = (indptr[-1] - indptr[0]) // len(rows)  # Reading these rows first caches the others.
    for first in range(0, len(rows), SORTED_ROWS):
        begins, ends = indptr[first:], indptr[first + 1 : first + 1 + SORTED_ROWS]
        places = np.zeros(LENGTHS + 1, np.uint32)  # A counting sort: where each length goes next.
        for i in range(len(ends)):
            lengths[i] = (ends[i] - begins[i] - usual) % LENGTHS  # Shorter rows wrap to the end.
            places[lengths[i] + np.uint64(1)] += 1
        for earlier in range(LENGTHS):
            places[earlier + 1] += places[earlier]
        for i in range(len(ends)):
            rows[np.uint64(first + places[lengths[i]])] = first + i
            places[lengths[i]] += 1
    return rows


def _scan_by_products(bits: Bits, z: np.ndarray, weights: Any, verbose: bool) -> np.ndarray:
    """Order 2 on dense rows. Each sum is X' diag(v) X, and A' A costs half a general product."""
    n = bits.shape[1]
    sums = np.zeros((N_SUMS, n, n))
    w = np.ones(len(z)) if weights is None else weights
    for rows in progress(blocks(len(z), max(BLOCK_CELLS / n, MIN_DENSE_ROWS)), verbose, "scan"):
        X = bits[rows].toarray() if sparse.issparse(bits) else bits[rows]
        single = X.astype(np.float32)  # Exact, since a block has fewer than 2^24 rows.
        sums[COUNT] += single.T @ single
        if weights is not None:
            A = X * np.sqrt(w[rows, None])
            sums[WEIGHT] += A.T @ A
        for sign in (1, -1):  # A square root needs the two signs of z apart.
            side = np.flatnonzero(sign * z[rows] > 0)
            size = np.abs(z[rows][side, None])
            A = X[side] * np.sqrt(w[rows][side, None] * size)
            sums[SUM] += sign * (A.T @ A)
            A *= np.sqrt(size)
            sums[SQUARES] += A.T @ A
    if weights is None:
        sums[WEIGHT] = sums[COUNT]
    totals = [[len(z)], [w.sum()], [w @ z], [w @ z**2]]
    upper = sums[:, *np.triu_indices(n, 1)]
    return np.hstack([totals, sums.diagonal(axis1=1, axis2=2), upper]).T.copy()


def scan_listed(
    bits: Bits, z: np.ndarray, weights: Any, terms: np.ndarray, verbose: bool
) -> np.ndarray:
    """The table of the terms in a list, found by intersecting packed columns."""
    X = to_csr(bits)
    table = np.zeros((len(terms), N_SUMS))
    w = z[:0] if weights is None else weights

    def add(packed: PackedColumns, rows: slice, part: slice) -> None:
        _add_rows(table[part], packed.bitsets(terms[part], odd=False), z[rows], w[rows])

    for rows in progress(blocks(len(z), LISTED_ROWS), verbose, "scan"):
        packed = PackedColumns(X, terms, rows)
        in_threads(partial(add, packed, rows), blocks(len(terms), LISTED_TERMS))
    return table


@compiled
def _add_rows(table: np.ndarray, bitsets: np.ndarray, z: np.ndarray, w: np.ndarray) -> None:
    for j in range(len(bitsets)):
        for word, bits in enumerate(bitsets[j]):
            while bits:
                _add(table, j, _sums(z, w, WORD * word + trailing_zeros(bits)))
                bits &= bits - np.uint64(1)


def count_visits(X: sparse.csr_array, order: int) -> int:
    """The number of ways to choose from 1 to `order` of one row's ones, added over the rows."""
    rows_by_ones = enumerate(np.bincount(np.diff(X.indptr)).tolist())
    return sum(rows * (count_terms(m, order) - 1) for m, rows in rows_by_ones if rows)
