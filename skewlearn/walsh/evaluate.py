"""The value of a spectrum on rows: the sum of its coefficients, less twice those that are odd."""

import numpy as np
from scipy import sparse

from skewlearn._numba import compiled
from skewlearn._threads import blocks, in_threads
from skewlearn.walsh.bitsets import WORD, PackedColumns
from skewlearn.walsh.terms import by_order

BLOCK_ROWS = 2**14  # Their sums stay in the processor's cache,
BLOCK_WORDS = 2**15  # and so do the bitsets of one block of terms.
JOB_WORDS = 2**25  # The words in one thread's job. Ctrl-C is handled between jobs.


def evaluate(terms: np.ndarray, values: np.ndarray, X: sparse.csr_array) -> np.ndarray:
    """sum_j w_j psi_j(x) for each row, from a sorted list of terms."""
    out = np.zeros(X.shape[0])
    pairs = by_order(terms)[2] if terms.shape[1] >= 2 else slice(0, 0)
    if _suits_a_matrix(pairs.stop - pairs.start, X):
        out += _evaluate_pairs(terms[pairs], values[pairs], X)
        terms, values = np.delete(terms, pairs, axis=0), np.delete(values, pairs)
    total = np.cumsum(values)[-1:].sum()  # Added in order, as the odd ones are.

    def add(rows: slice) -> None:
        packed = PackedColumns(X, terms, rows)
        odd = np.zeros((len(packed.every_row), WORD))
        for part in blocks(len(terms), BLOCK_WORDS / len(odd)):
            _add_to_rows(packed.bitsets(terms[part], odd=True), values[part], odd)
        out[rows] += total - 2 * odd.ravel()[: rows.stop - rows.start]

    n_words = np.clip(JOB_WORDS // (len(terms) + 1), 1, BLOCK_ROWS // WORD)
    in_threads(add, blocks(X.shape[0], WORD * n_words))
    return out


@compiled
def _add_to_rows(bitsets: np.ndarray, values: np.ndarray, sums: np.ndarray) -> None:
    for j, value in enumerate(values):
        for word, bits in enumerate(bitsets[j]):
            if bits:
                for row in range(WORD):
                    sums[word, row] += value if (bits >> np.uint64(row)) & np.uint64(1) else 0.0


def _suits_a_matrix(n_pairs: int, X: sparse.csr_array) -> bool:
    """Whether looking up each row's own pairs in a square matrix beats visiting every pair."""
    n_rows, n_features = X.shape
    is_well_filled = n_pairs > n_features**2 / 32  # A sixteenth of its triangle.
    is_skewed = n_pairs > 4 * (X.nnz / max(n_rows, 1)) ** 2  # A row has an eighth of the pairs.
    return is_well_filled and is_skewed and n_rows > WORD


def _evaluate_pairs(pairs: np.ndarray, values: np.ndarray, X: sparse.csr_array) -> np.ndarray:
    # psi_a psi_b = 1 - 2 x_a - 2 x_b + 4 x_a x_b; the diagonal takes the terms in one bit.
    matrix = np.zeros((X.shape[1], X.shape[1]))
    matrix[pairs[:, 0], pairs[:, 1]] = 4 * values
    np.fill_diagonal(matrix, -(matrix.sum(axis=0) + matrix.sum(axis=1)) / 2)
    out = np.zeros(X.shape[0])

    def add(rows: slice) -> None:
        _add_quadratic(X.indptr[rows.start : rows.stop + 1], X.indices, matrix, out[rows])

    in_threads(add, blocks(X.shape[0], BLOCK_ROWS))
    return values.sum() + out


@compiled
def _add_quadratic(
    indptr: np.ndarray, indices: np.ndarray, matrix: np.ndarray, out: np.ndarray
) -> None:
    for row in range(len(out)):
        total = 0.0
        for a in range(indptr[row], indptr[row + 1]):
            for b in range(a, indptr[row + 1]):
                total += matrix[indices[a], indices[b]]
        out[row] = total
