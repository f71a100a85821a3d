"""The solver in weight space: a system as large as the number of explicit columns.

The columns are the kernel's sums, and products of pairs of substitutions. With
H = diag(1 / variances) + X' diag(1 / noise) X, their weights have the covariance H^-1 and the mean
H^-1 X' (y / noise). What the columns leave out counts as noise.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from skewlearn._numba import compiled
from skewlearn._threads import blocks
from skewlearn.gp.anova import Population
from skewlearn.gp.design import Design
from skewlearn.gp.exact import invert, linear_coefficients
from skewlearn.gp.kernel import sums
from skewlearn.gp.posterior import Normal
from skewlearn.walsh.bitsets import as_columns, row_bitsets
from skewlearn.walsh.terms import find, subset_masks

BLOCK_ROWS = 20_000  # So that Ctrl-C can get in, and no copy is large.
CACHE_CELLS = 2**17  # 1 MB, which a core's own cache about holds.
MIN_FRACTION = 1e-6  # Of a row's precision, from the other rows. Rounding could make it negative.


class ColumnSolver:
    """The `Solver` for all the rows, on the design's `in_trend` columns."""

    def __init__(self, design: Design) -> None:
        self.design, self.index = design, np.arange(design.rows.shape[0])
        self.used = 1 + len(design.kernel.rates) + np.flatnonzero(design.in_trend)
        self.blocks = [
            (
                rows,
                _columns(design.rows[rows], design.kernel.to_sums, design.pairs, design.in_trend),
            )
            for rows in blocks(len(self.index), BLOCK_ROWS)
        ]

    def cavities(self, seen: Normal, values: np.ndarray) -> Normal:
        """Each row's latent value, given the other rows. It sets up `log_likelihood` too."""
        weights, covariance = self._solve(seen, values)
        mean, variance = np.hstack([_marginals(X, weights, covariance) for _, X in self.blocks])
        from_others = np.maximum(1 - variance / seen.variance, MIN_FRACTION)
        mean -= seen.mean * variance / seen.variance
        self.of_rows = Normal(mean / from_others, variance / from_others)
        # The natural parameters of what the rows and the other weights' priors say of each weight.
        self.precisions = np.maximum(1 / covariance.diagonal() - 1 / values, 0)
        self.natural_means = weights / covariance.diagonal()
        return self.of_rows

    def log_likelihood(self, seen: Normal, values: np.ndarray) -> tuple[float, np.ndarray, Normal]:
        """An approximation that holds the last cavities fixed, and so needs no inverse.

        Up to a constant it is exact in any one weight's variance, or any one row's noise.
        """
        total = self.of_rows.variance + seen.variance
        by_rows = np.sum((seen.mean - self.of_rows.mean) ** 2 / total + np.log(total))
        narrowing = 1 + values * self.precisions
        explained = self.natural_means**2 * values / narrowing
        gradient = (explained - values * self.precisions) / narrowing / 2
        return (np.sum(explained - np.log(narrowing)) - by_rows) / 2, gradient, self.of_rows

    def condition(self, seen: Normal, true_noise: Any, values: np.ndarray) -> "ColumnPosterior":
        """The posterior, given all the values."""
        design = self.design
        weights, covariance = self._solve(seen, values[self.used])
        if true_noise is not None:
            excess = np.tril(self._gram((true_noise - seen.variance) / seen.variance**2))
            covariance += covariance @ (excess + np.tril(excess, -1).T) @ covariance
        variances = values[1 + len(design.kernel.rates) :] * ~design.in_experts
        to_sums = design.kernel.to_sums
        return ColumnPosterior(
            to_sums, design.pairs, design.in_trend, weights, covariance, variances
        )

    def _solve(self, seen: Normal, variances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        H = self._gram(1 / seen.variance)
        np.fill_diagonal(H, H.diagonal() + 1 / variances)
        covariance, _ = invert(H)
        scaled = seen.mean / seen.variance
        return covariance @ sum(scaled[rows] @ X for rows, X in self.blocks), covariance

    def _gram(self, weights: np.ndarray) -> np.ndarray:
        """The lower triangle of X' diag(weights) X."""
        H = np.zeros((len(self.used), len(self.used)))
        for rows, X in self.blocks:
            _by_bands(_add_products, X, weights[rows], H)
        return H


@dataclass(eq=False)
class ColumnPosterior:
    """The posterior of the weights of the `used` columns. The others keep their `variances`."""

    to_sums: sparse.csr_array
    terms: np.ndarray  # The products, whose columns follow the sums.
    used: np.ndarray
    weights: np.ndarray
    covariance: np.ndarray
    variances: np.ndarray

    def contrast(self, corners: Sequence[sparse.csr_array], signs: Any) -> Normal:
        """The sum of sign * f(corner), for each row of the corners."""
        out = np.empty((2, corners[0].shape[0]))
        for rows in blocks(out.shape[1], BLOCK_ROWS):
            columns = (_columns(corner[rows], self.to_sums, self.terms) for corner in corners)
            out[:, rows] = self._of(sum(s * X for s, X in zip(signs, columns, strict=True)))
        return Normal(*out)

    def coefficients(self, terms: np.ndarray) -> Normal:
        """The Walsh coefficients. A product of bits has +-1/4 in each of its four subsets."""
        of_sums = linear_coefficients(terms, self.to_sums, np.full(self.to_sums.shape[0], 0.5))
        of_pairs = sparse.csr_array((len(terms), len(self.terms)))
        for subset in subset_masks(2):
            places = find(terms, self.terms[:, subset])
            listed = np.flatnonzero(places >= 0)
            entries = np.full(len(listed), (-1) ** subset.sum() / 4), (places[listed], listed)
            of_pairs += sparse.csr_array(entries, of_pairs.shape)
        return self._of(sparse.hstack([of_sums, of_pairs], format="csr"))

    def by_order(self, population: Population) -> np.ndarray:
        """The ANOVA of the mean."""
        weights = np.zeros(len(self.used))
        weights[self.used] = self.weights
        of_sums, of_products = np.split(weights[1:], [self.to_sums.shape[1]])
        return population.of_polynomial(self.to_sums @ of_sums, self.terms, of_products)

    def _of(self, X: Any) -> Normal:
        mean, variance = _marginals(X[:, self.used], self.weights, self.covariance)
        return Normal(mean, variance + X[:, ~self.used] ** 2 @ self.variances[~self.used])


def _columns(
    rows: sparse.csr_array, to_sums: sparse.csr_array, terms: np.ndarray, kept: Any = slice(None)
) -> sparse.csr_array:
    products = as_columns(row_bitsets(rows, terms, odd=False), rows.shape[0]).tocsr()
    return sparse.hstack([sums(rows, to_sums), products], format="csr")[:, kept]


def _marginals(X: sparse.csr_array, weights: np.ndarray, covariance: np.ndarray) -> Normal:
    variance = np.zeros(X.shape[0])
    _by_bands(_add_quadratic_forms, X, variance, covariance)
    return Normal(X @ weights, np.maximum(variance, 0))


def _by_bands(loop: Callable[..., None], X: sparse.csr_array, by_row: Any, square: Any) -> None:
    """Run a loop over a square matrix in bands of lines, each of which stays in the cache."""
    X.sort_indices()
    starts, columns = X.indptr.astype(np.uint32), X.indices.astype(np.uint32)
    done = starts[:-1].copy()  # How far each row has got.
    for band in blocks(len(square), CACHE_CELLS / len(square)):
        loop(starts, done, band.stop, columns, X.data, by_row, square)


@compiled(fastmath=True)
def _add_products(
    starts: np.ndarray,
    done: np.ndarray,
    stop: int,
    columns: np.ndarray,
    values: np.ndarray,
    weights: np.ndarray,
    H: np.ndarray,
) -> None:
    """Add X' diag(weights) X to the lower triangle of H, as far as line `stop`."""
    for row in range(len(done)):
        while done[row] < starts[row + 1] and columns[done[row]] < stop:
            line, weighted = H[columns[done[row]]], weights[row] * values[done[row]]
            done[row] += 1
            for b in range(starts[row], done[row]):
                line[columns[b]] += weighted * values[b]


@compiled(fastmath=True)
def _add_quadratic_forms(
    starts: np.ndarray,
    done: np.ndarray,
    stop: int,
    columns: np.ndarray,
    values: np.ndarray,
    out: np.ndarray,
    C: np.ndarray,
) -> None:
    """Add x' C x to `out` for each row x, from the lower triangle of C as far as line `stop`."""
    for row in range(len(done)):
        while done[row] < starts[row + 1] and columns[done[row]] < stop:
            a = done[row]
            line, earlier = C[columns[a]], 0.0
            for b in range(starts[row], a):
                earlier += line[columns[b]] * values[b]
            out[row] += values[a] * (2 * earlier + line[columns[a]] * values[a])
            done[row] += 1
