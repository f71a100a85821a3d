"""The posterior of a Gaussian process on bits, at new rows and for each Walsh coefficient.

With K the kernel among the rows plus their noise, everything follows from W, the inverse of K's
Cholesky factor: K^-1 = W' W. A saved model holds the fields of `KernelPosterior`, and not W.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg, sparse

from skewlearn._threads import blocks
from skewlearn.gp.kernel import correlation, walsh_variances
from skewlearn.walsh.bitsets import as_columns, row_bitsets

BLOCK = 1024  # Rows of W. Work goes a block at a time, so that Ctrl-C can get in between.
MIRRORED_ROWS = 64  # Of a triangle at once, which keeps the copy in the cache.
KERNEL_CELLS = 2**22  # Entries of the kernel held at once to predict: 32 MB.
TERM_CELLS, MAX_BLOCK_TERMS = 2**25, 2**13  # The same for terms by rows: 256 MB at most.
SPARSE_COST = 20  # A sparse product costs about this many dense ones for each entry.


def invert(K: np.ndarray) -> tuple[np.ndarray, float]:
    """The inverse of a positive definite K, and half its log determinant.

    Only K's lower triangle is read, and K is overwritten.
    """
    # LAPACK works on columns, so the transpose needs no copy.
    upper = linalg.cholesky(K.T, overwrite_a=True, check_finite=False)
    half_log_determinant = np.log(upper.diagonal()).sum()
    inverse = linalg.lapack.dpotri(upper, overwrite_c=True)[0].T
    for rows in blocks(len(K), MIRRORED_ROWS):  # LAPACK fills one triangle.
        inverse[: rows.stop, rows] += np.tril(inverse[rows, : rows.stop], rows.start - 1).T
    return inverse, half_log_determinant


@dataclass(eq=False)
class KernelPosterior:
    """The process given y at distinct rows X, each observed with a variance of `noise`.

    Survey weights set the `noise` but are not precisions. Then `true_noise` holds the variances,
    and the errors take the sandwich form.
    """

    X: sparse.csr_array
    y: np.ndarray
    noise: np.ndarray
    rates: np.ndarray
    signal: float
    true_noise: np.ndarray | None = field(default=None, kw_only=True)

    @cached_property
    def factor(self) -> list[np.ndarray]:
        """W, as blocks of rows that stop at the diagonal."""
        return list(self.factorise())

    def factorise(self) -> Iterator[np.ndarray]:
        """Each block of W from those before it."""
        done: list[np.ndarray] = []
        for rows in blocks(len(self.y), BLOCK):
            K = self.kernel(self.X[rows], rows.stop)
            # Take out of these rows what the earlier ones predict, and whiten what is left.
            unexplained = K[:, rows] + np.diag(self.noise[rows])
            to_residual = np.zeros_like(K)
            for W in done:
                cholesky_part = K[:, : W.shape[1]] @ W.T
                unexplained -= cholesky_part @ cholesky_part.T
                to_residual[:, : W.shape[1]] -= cholesky_part @ W
            to_residual[:, rows] = np.eye(len(K))
            lower = np.linalg.cholesky(unexplained)
            done.append(linalg.solve_triangular(lower, to_residual, lower=True))
            yield done[-1]

    @cached_property
    def solved(self) -> tuple[np.ndarray, np.ndarray]:
        """K^-1 y, and the diagonal of K^-1."""
        weights, diagonal = np.zeros((2, len(self.y)))
        for W in self.factor:
            weights[: W.shape[1]] += W @ self.y[: W.shape[1]] @ W
            diagonal[: W.shape[1]] += np.einsum("ij,ij->j", W, W)
        return weights, diagonal

    def leave_one_out(self) -> np.ndarray:
        """Each row's standardised leave-one-out residual."""
        weights, diagonal = self.solved
        if self.true_noise is None:
            return weights / np.sqrt(diagonal)
        variances = np.maximum(1 / diagonal - self.noise, 0) + self.true_noise
        return weights / diagonal / np.sqrt(variances)

    def predict(self, X: sparse.csr_array, return_std: bool) -> np.ndarray:
        """The mean of f at each row, and its standard deviation if asked for."""
        weights, _ = self.solved
        mean, std = out = np.zeros((2, X.shape[0]))
        for rows in blocks(X.shape[0], KERNEL_CELLS / max(self.X.shape)):
            K = self.kernel(X[rows])
            mean[rows] = K @ weights
            if return_std:
                std[rows] = np.sqrt(np.maximum(1 + self.signal - self.explained(K), 0))
        return out

    def explained(self, covariances: np.ndarray) -> np.ndarray:
        """For each row c, the variance that y removes from what has these covariances with it.

        That is c' K^-1 c, plus a' (noise - true_noise) a, where a = K^-1 c are the rows' weights.
        """
        return self._explained(covariances[:, : W.shape[1]] @ W.T for W in self.factor)

    def _explained(self, whitened: Iterable[np.ndarray]) -> np.ndarray:
        """The same from W c, in blocks."""
        known: Any = 0.0
        a = np.zeros((1, 0))
        for part, W in zip(whitened, self.factor, strict=True):
            known = known + np.einsum("ij,ij->i", part, part)
            if self.true_noise is not None:
                a = np.pad(a, [(0, 0), (0, len(W))]) + part @ W
        return known if self.true_noise is None else known + a**2 @ (self.noise - self.true_noise)

    def coefficients(self, terms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean lambda psi' K^-1 y, and the root of lambda - lambda^2 psi' K^-1 psi."""
        n_rows, prior = len(self.y), walsh_variances(terms, self.rates, self.signal)
        weights, _ = self.solved
        sums, known = np.zeros((2, len(terms)))
        for part in blocks(len(terms), min(TERM_CELLS / n_rows, MAX_BLOCK_TERMS)):
            odd: Any = as_columns(row_bitsets(self.X, terms[part], odd=True), n_rows).T
            sums[part] = weights.sum() - 2 * (odd @ weights)  # psi is 1 - 2 odd.
            if SPARSE_COST * odd.nnz > np.prod(odd.shape):
                odd = odd.toarray()
            whitened = (W.sum(axis=1) - 2 * (odd[:, : W.shape[1]] @ W.T) for W in self.factor)
            known[part] = self._explained(whitened)
        return prior * sums, np.sqrt(np.maximum(prior - prior**2 * known, 0))

    def kernel(self, A: sparse.csr_array, stop: int | None = None) -> np.ndarray:
        """Between the rows of A and the first `stop` measured rows."""
        return 1 + self.signal * correlation(A, self.X[:stop], self.rates)
