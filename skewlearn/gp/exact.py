"""The exact solver, in function space: an N × N system for N rows.

With K the kernel among the rows plus their noise, anything linear in f that has the prior variance
v and the covariances c with the rows has the posterior mean c' K^-1 y, and the variance
v - c' K^-1 c (Rasmussen and Williams 2006, chapters 2 and 5).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
from scipy import linalg, sparse

from skewlearn._threads import blocks
from skewlearn.gp.anova import Population
from skewlearn.gp.kernel import Kernel, compact, dense, sums, walsh_variances
from skewlearn.gp.posterior import Normal
from skewlearn.walsh.bitsets import as_columns, row_bitsets
from skewlearn.walsh.terms import orders

BLOCK_CELLS = 2**21  # Covariances held at once: 16 MB.
MIRRORED_ROWS = 64  # Of a triangle at once, which keeps the copy in the cache.
ROUNDING = 1e-12  # Of a row's prior variance. Added to its noise, it keeps K positive definite.
MIN_VARIANCE = 1e-10  # Rounding could make a smaller one negative.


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


class ExactSolver:
    """The `Solver` for the rows at `index`. It reads only the kernel's values that they use."""

    def __init__(self, kernel: Kernel, rows: sparse.csr_array, index: np.ndarray) -> None:
        self.kernel, self.rows, self.index = kernel, rows[index], index
        columns = sums(self.rows, kernel.to_sums)
        used_bits, self.bits = compact(kernel.bits(columns))
        used_sums, self.sums = compact(columns)
        used_pairwise = used_bits[: len(kernel.pairwise)]
        self.frequencies = kernel.frequencies[used_pairwise]
        starts = np.cumsum([1, len(kernel.rates), len(kernel.variances)])
        used = map(np.add, starts, [used_bits, used_sums, used_pairwise])
        self.used = np.concatenate([[0], *used])

    def cavities(self, seen: Normal, values: np.ndarray) -> Normal:
        """Each row's latent value, given the other rows."""
        inverse, _ = invert(self._matrices(seen, values)[0])
        return _leave_one_out(seen, inverse @ seen.mean, inverse.diagonal())

    def log_likelihood(self, seen: Normal, values: np.ndarray) -> tuple[float, np.ndarray, Normal]:
        """-(y' K^-1 y + log det K) / 2, its gradient in the log values, and the cavities."""
        signal, rates, variances, pairwise = self._split(values)
        K, correlation, centred = self._matrices(seen, values)
        inverse, half_log_determinant = invert(K)
        weights = inverse @ seen.mean
        cavities = _leave_one_out(seen, weights, inverse.diagonal())

        G = np.outer(weights, weights)
        G -= inverse  # Twice the gradient in K.
        by_variances = variances * _quadratic_forms(self.sums, G) / 2
        by_pairwise = pairwise
        if len(pairwise):
            centred *= G
            totals, p = centred.sum(axis=0), self.frequencies
            forms = _quadratic_forms(self.bits, centred) - 2 * p * (totals @ self.bits)
            by_pairwise = pairwise * (forms + p**2 * totals.sum())
        G *= correlation
        by_signal = signal * G.sum() / 2
        G *= correlation  # The derivative of 1 / (1 + d) is minus its square.
        # Bit l adds rate * (x + x' - 2 x x') to the distance between rows x and x'.
        by_rates = signal * rates * (_quadratic_forms(self.bits, G) - G.sum(axis=0) @ self.bits)
        gradient = np.concatenate([[by_signal], by_rates, by_variances, by_pairwise])
        return -seen.mean @ weights / 2 - half_log_determinant, gradient, cavities

    def condition(self, seen: Normal, true_noise: Any, values: np.ndarray) -> "ExactPosterior":
        """The posterior, given all of the kernel's values."""
        kernel, noise = self.kernel.with_values(values), self.noise(seen, values[self.used])
        return ExactPosterior(kernel, self.rows, seen.mean, noise, true_noise)

    def noise(self, seen: Normal, values: np.ndarray) -> np.ndarray:
        """Each row's, with the allowance for rounding."""
        return seen.variance + ROUNDING * self._matrices(seen, values)[0].diagonal()

    def _split(self, values: np.ndarray) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
        first, second = 1 + self.bits.shape[1], 1 + self.bits.shape[1] + self.sums.shape[1]
        return values[0], values[1:first], values[first:second], values[second:]

    def _matrices(self, seen: Normal, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, Any]:
        """K, and the kernel's 1 / (1 + d) and c."""
        signal, rates, variances, pairwise = self._split(values)
        correlation = _gram(self.bits, -2 * rates, 0.5 + self.bits @ rates)
        np.reciprocal(correlation.clip(1, out=correlation), out=correlation)  # Clips rounding.
        K, centred = _gram(self.sums, variances), None
        K += signal * correlation
        if len(pairwise):
            means = pairwise * self.frequencies
            centred = _gram(self.bits, pairwise, self.frequencies @ means / 2 - self.bits @ means)
            K += centred**2
        np.fill_diagonal(K, (1 + ROUNDING) * K.diagonal() + seen.variance)
        return K, correlation, centred


def _gram(X: Any, weights: np.ndarray, margins: np.ndarray | None = None) -> np.ndarray:
    """X diag(weights) X', plus any margins along both its rows and its columns."""
    gram = X @ dense(X * weights).T
    if margins is not None:
        gram += margins
        gram += margins[:, None]
    return gram


def _quadratic_forms(X: Any, symmetric: np.ndarray) -> np.ndarray:
    """The diagonal of X' symmetric X."""
    return (X.T * (X.T @ symmetric)).sum(axis=1)


def _leave_one_out(seen: Normal, weights: np.ndarray, diagonal: np.ndarray) -> Normal:
    """From K^-1 y and the diagonal of K^-1."""
    return Normal(seen.mean - weights / diagonal, np.maximum(1 / diagonal - seen.variance, 0))


@dataclass(eq=False)
class ExactPosterior:
    """The process given y at distinct rows, each observed with a variance of `noise`.

    Survey weights set the `noise` but are not precisions. Then `true_noise` holds the variances,
    and the errors take the sandwich form.
    """

    kernel: Kernel
    rows: sparse.csr_array
    y: np.ndarray
    noise: np.ndarray
    true_noise: np.ndarray | None

    @cached_property
    def sums(self) -> sparse.csr_array:
        """Those of the rows."""
        return sums(self.rows, self.kernel.to_sums)

    @cached_property
    def factor(self) -> np.ndarray:
        """The lower Cholesky factor of K."""
        K = np.diag(self.noise)
        for part in self._blocks(len(K)):
            K[part] += self.kernel(self.sums[part], self.sums)
        return linalg.cholesky(K.T, lower=True, overwrite_a=True, check_finite=False)

    @cached_property
    def weights(self) -> np.ndarray:
        """K^-1 y."""
        return linalg.cho_solve((self.factor, True), self.y, check_finite=False)

    def contrast(self, corners: Sequence[sparse.csr_array], signs: Any) -> Normal:
        """The sum of sign * f(corner). A corner has one sign, or one for each of its rows."""
        out = np.empty((2, corners[0].shape[0]))
        signs = np.reshape(signs, (len(corners), -1)) * np.ones(out.shape[1])
        for part in self._blocks(out.shape[1]):
            columns = [sums(corner[part], self.kernel.to_sums) for corner in corners]
            signed = list(zip(signs[:, part], columns, strict=True))
            covariances = sum(s[:, None] * self.kernel(A, self.sums) for s, A in signed)
            net: Any = sum(A * s[:, None] for s, A in signed)
            prior = net**2 @ self.kernel.variances
            for (s, A), (t, B) in product(signed, repeat=2):
                prior += s * t * self.kernel.interactions(A, B)
            out[:, part] = self._update(prior, covariances)
        return Normal(out[0], np.maximum(out[1], MIN_VARIANCE))

    def coefficients(self, terms: np.ndarray, centre: Any = 0.5) -> Normal:
        """The Walsh coefficients, over a cube whose bits have the means `centre`.

        A bit that the cube holds at 0 or 1 must agree with the rows, and be in no term.
        """
        kernel, out = self.kernel, np.empty((2, len(terms)))
        centre = centre * np.ones(len(kernel.rates))
        own = kernel.signal * walsh_variances(terms, kernel.rates * (centre == 0.5))
        linear = linear_coefficients(terms, kernel.to_sums, centre)
        for part in self._blocks(len(terms)):
            odd = as_columns(row_bitsets(self.rows, terms[part], odd=True), len(self.y))
            covariances = own[part, None] * (1 - 2 * odd.T.toarray())
            covariances += (linear[part] * kernel.variances @ self.sums.T).toarray()
            prior = own[part] + linear[part] ** 2 @ kernel.variances
            if len(kernel.pairwise):
                of_pairs = _pairwise_coefficients(kernel, terms[part], self.rows)
                prior, covariances = prior + of_pairs[0], covariances + of_pairs[1]
            out[:, part] = self._update(prior, covariances)
        return Normal(out[0], np.maximum(out[1], 0))

    def by_order(self, population: Population, fixed: np.ndarray | None = None) -> np.ndarray:
        """The ANOVA of the mean. With `fixed`, it is taken to be 0 outside that cell."""
        kernel, weights = self.kernel, self.weights
        linear, of_pairs = kernel.variances * (weights @ self.sums), np.zeros(1)
        if len(kernel.pairwise):  # A bit is its own square, so the diagonal is linear.
            V = (self.rows.toarray() - kernel.frequencies) * kernel.pairwise
            W = V.T * weights @ V
            linear[1 : 1 + len(W)] += W.diagonal() - 2 * W @ kernel.frequencies
            of_pairs = population.of_quadratic(W - np.diag(W.diagonal()))
        return of_pairs + population.of_expansion(kernel, self.rows, weights, linear, fixed)

    def _blocks(self, length: int) -> list[slice]:
        return blocks(length, BLOCK_CELLS / len(self.y))

    def _update(self, prior: np.ndarray, covariances: Any) -> Normal:
        """The sandwich adds a' (true_noise - noise) a, where a = K^-1 c are the rows' weights."""
        options = {"lower": True, "check_finite": False}
        whitened = linalg.solve_triangular(self.factor, covariances.T, **options)
        variance = prior - np.einsum("ij,ij->j", whitened, whitened)
        if self.true_noise is not None:
            a = linalg.solve_triangular(self.factor, whitened, trans="T", **options)
            variance += (self.true_noise - self.noise) @ a**2
        return Normal(covariances @ self.weights, variance)


def _pairwise_coefficients(
    kernel: Kernel, terms: np.ndarray, rows: sparse.csr_array
) -> tuple[np.ndarray, np.ndarray]:
    """Each coefficient's variance under c^2, and its covariance with each row.

    Write b - p as m - psi / 2, with m = 1/2 - p, and multiply out the square.
    """
    u, m, order = kernel.pairwise, 0.5 - kernel.frequencies, orders(terms)
    V = (rows.toarray() - kernel.frequencies).T * u[:, None]
    variances, covariances = np.zeros(len(terms)), np.zeros((len(terms), rows.shape[0]))
    variances[order == 0] = (u @ m**2) ** 2 + u**2 @ (m**2 / 2 + 1 / 16)
    covariances[order == 0] = (m @ V) ** 2 + (V**2).sum(axis=0) / 4
    a = terms[order == 1, :1].ravel()
    variances[order == 1] = u[a] * (u @ m**2 + u[a] * m[a] ** 2) / 2
    covariances[order == 1] = -V[a] * (m @ V)
    a, b = terms[order == 2, :2].reshape(-1, 2).T
    variances[order == 2] = u[a] * u[b] / 8
    covariances[order == 2] = V[a] * V[b] / 2
    return variances, covariances


def linear_coefficients(
    terms: np.ndarray, to_sums: sparse.csr_array, centre: np.ndarray
) -> sparse.csr_array:
    """Each term's Walsh coefficient in each sum. A bit is its mean, less psi / 2."""
    order = orders(terms)
    at_centre = sparse.csr_array((order == 0)[:, None]) @ sums(sparse.csr_array([centre]), to_sums)
    single = np.flatnonzero(order == 1)
    places = single, terms[single, :1].ravel()
    slopes = sparse.csr_array((np.full(len(single), -0.5), places), (len(terms), len(centre)))
    return at_centre + sparse.hstack([sparse.csr_array((len(terms), 1)), slopes @ to_sums])
