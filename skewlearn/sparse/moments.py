"""One pass over the rows: all that regression needs to know of a pool of terms and a residual.

The loss is Huber's, so a residual counts only up to a threshold. With no residual beyond it, as
with normal noise or a 0/1 target, that is least squares.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from skewlearn._numba import aligned, compiled, on_vectors
from skewlearn._threads import blocks
from skewlearn.sparse.data import Data, ScaledRows
from skewlearn.sparse.hierarchy import Hierarchy
from skewlearn.walsh.bitsets import PackedColumns, as_columns
from skewlearn.walsh.terms import Term, pad

BLOCK_CELLS = 2**22  # Of the design matrix, formed at a time.
N_MATRICES = 4


class Fit(NamedTuple):
    """A hierarchical model, in the basis of products."""

    terms: list[Term]
    values: np.ndarray
    inverse: np.ndarray  # Of its Gram matrix.


class PoolMoments(NamedTuple):
    """Weighted sums over the rows, with r the clipped residual and z the terms' values."""

    gram: np.ndarray  # z z'
    reweighted: np.ndarray  # z z' times the fraction of the residual that clipping leaves
    meat: np.ndarray  # z z' r^2, with squared weights
    leverage: np.ndarray  # z z' times the row's leverage, or 1 if its residual is clipped
    scores: np.ndarray  # z r
    n_effective: np.ndarray  # The observations in which each product is 1,
    n_rows: np.ndarray  # and the user's rows.
    squares: float  # r^2
    kurtosis: float  # Of the weighted r.
    n_above: float  # The observations clipped from above,
    n_below: float  # and from below.

    def in_basis(self, basis: Any) -> "PoolMoments":
        """The moments of other functions, each a column of coefficients on the present terms."""
        rows = basis.T
        matrices = (rows @ (rows @ matrix).T for matrix in self[:N_MATRICES])
        return PoolMoments(*matrices, rows @ self.scores, *self[N_MATRICES + 1 :])  # type: ignore[call-arg]


def measure(data: Data, pool: Hierarchy, fit: Fit) -> PoolMoments:
    """The moments of the products in a pool, which holds the fit's terms."""
    in_fit = np.flatnonzero(pool.mask(fit.terms))
    table, vectors, totals = data.reduce(partial(_sums, pool.array, in_fit, fit, data.threshold))
    upper = table.T.reshape(N_MATRICES, len(pool), len(pool))
    matrices = np.maximum(upper, upper.swapaxes(1, 2), order="C")  # No entry is negative.
    squares, second, fourth, n_above, n_below = totals
    kurtosis = data.n_effective * (fourth / second) / second if fourth else 0.0
    return PoolMoments(*matrices, *vectors.T, squares, kurtosis, n_above, n_below)  # type: ignore[call-arg]


def residuals(rows: ScaledRows, fit: Fit) -> np.ndarray:
    """y less the fit, at each row."""
    terms = pad(fit.terms, rows.X.shape[1])
    fitted = [_design(rows.X, terms, block) @ fit.values for block in _blocks(rows, terms)]
    return rows.y - np.concatenate([[], *fitted])


def _blocks(rows: ScaledRows, terms: np.ndarray) -> list[slice]:
    return blocks(len(rows.y), BLOCK_CELLS / len(terms))


def _design(X: sparse.csr_array, terms: np.ndarray, block: slice) -> sparse.csc_array:
    bitsets = PackedColumns(X, terms, block).bitsets(terms, odd=False)
    return as_columns(bitsets, block.stop - block.start)


def _sums(
    terms: np.ndarray, in_fit: np.ndarray, fit: Fit, threshold: float, rows: ScaledRows
) -> list[np.ndarray]:
    table = aligned(N_MATRICES * len(terms) ** 2, np.zeros).reshape(-1, N_MATRICES)
    vectors, totals = np.zeros((len(terms), 3)), np.zeros(5)
    for block in _blocks(rows, terms):
        design = _design(rows.X, terms, block)
        Z, fitted = design.tocsr(), design[:, in_fit].tocsr()
        weights, n = rows.weights[block], rows.n_effective[block]
        each = weights / n  # The weight of one observation.

        residual = rows.y[block] - fitted @ fit.values
        r = np.clip(residual, -threshold, threshold)
        fraction = 1 / np.maximum(np.abs(residual) / threshold, 1)
        leverage = np.zeros(len(r))
        _add_quadratic_forms(fitted.indptr, fitted.indices, fit.inverse, leverage)
        leverage = np.where(fraction < 1, 1, np.clip(each * leverage, 0, 1))

        factors = np.c_[weights, weights * fraction, weights * each * r**2, weights * leverage]
        _add_outer_products(table, Z.indptr, Z.indices, factors, len(terms))
        vectors += design.T @ np.c_[weights * r, n, rows.n_rows[block]]
        u = (each * r) ** 2
        totals += weights @ r**2, n @ u, n @ u**2, n @ (residual > r), n @ (residual < r)
    return [table, vectors, totals]


@on_vectors(N_MATRICES)
def _add(table: Any, place: Any, factors: Any, row: Any) -> None:
    table[place] += factors[row]


@compiled
def _add_outer_products(
    table: np.ndarray, indptr: np.ndarray, columns: np.ndarray, factors: np.ndarray, size: int
) -> None:
    for row in range(len(factors)):
        ones = columns[indptr[row] : indptr[row + 1]]
        for a in range(len(ones)):
            start = ones[a] * size
            for column in ones[a:]:
                _add(table, start + column, factors, row)


@compiled
def _add_quadratic_forms(
    indptr: np.ndarray, columns: np.ndarray, matrix: np.ndarray, out: np.ndarray
) -> None:
    for row in range(len(out)):
        ones, total = columns[indptr[row] : indptr[row + 1]], 0.0
        for a in ones:
            for b in ones:
                total += matrix[np.uint64(a), np.uint64(b)]
        out[row] += total
