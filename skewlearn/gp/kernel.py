"""The kernel: an additive part, and interactions of every order. It is part of the saved format.

    k(x, x') = sum_j variances[j] s_j(x) s_j(x') + signal / (1 + d(x, x')) + c(x, x')^2.

The sums s are a constant, and then linear functions of a row's substitutions. The first of those
are its bits b, and the distance d adds rates[l] for each bit l in which x and x' differ.

1 / (1 + d) is the integral of e^-t e^(-t d) over t > 0. So that part is a scale mixture of kernels
that factorise over the bits, and it is diagonal in the Walsh basis.

c is the sum of pairwise[l] (b_l - p_l) (b'_l - p_l), where p holds the bits' frequencies. Its
square gives each pair of bits an effect that is the same in every background. It may be omitted.
"""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse

from skewlearn.walsh.terms import products

# The trapezoidal rule in log t, good to about 1e-7: below the range the integrand is t itself, and
# above it e^-t has vanished.
LOG_T_RANGE, LOG_T_STEP = (-17, 4), 0.5
SPARSE_COST = 12  # A sparse product costs about this many dense ones for each entry.


@dataclass(eq=False)
class Kernel:
    """The sums of a row of substitutions x are 1 and x @ to_sums."""

    to_sums: sparse.csr_array
    signal: float
    rates: np.ndarray
    variances: np.ndarray
    pairwise: np.ndarray = field(default_factory=lambda: np.zeros(0))
    frequencies: np.ndarray = field(default_factory=lambda: np.zeros(0))

    @property
    def values(self) -> np.ndarray:
        """The hyperparameters, end to end."""
        return np.concatenate([[self.signal], self.rates, self.variances, self.pairwise])

    def with_values(self, values: np.ndarray) -> "Kernel":
        """The kernel that has these `values`."""
        stops = np.cumsum([len(self.rates), len(self.variances)])
        rates, variances, pairwise = np.split(values[1:], stops)
        signal = float(values[0])
        return replace(self, signal=signal, rates=rates, variances=variances, pairwise=pairwise)

    def bits(self, sums: sparse.csr_array) -> sparse.csr_array:
        """The columns of the sums that are bits."""
        return sums[:, 1 : 1 + len(self.rates)]

    def __call__(self, A: sparse.csr_array, B: sparse.csr_array) -> np.ndarray:
        """The covariances between each row of sums A and each of B."""
        return _inner(A, B, self.variances) + self._interactions(A, B, _inner, np.add.outer)

    def interactions(self, A: sparse.csr_array, B: sparse.csr_array) -> np.ndarray:
        """The covariance between row i of sums A and row i of B, less its additive part."""
        return self._interactions(A, B, lambda A, B, weights: (A * B) @ weights, np.add)

    def _interactions(self, A: Any, B: Any, inner: Any, add: Any) -> np.ndarray:
        A, B = self.bits(A), self.bits(B)
        d = add(A @ self.rates, B @ self.rates) - inner(A, B, 2 * self.rates)
        total = self.signal / (1 + np.maximum(d, 0))
        if len(self.pairwise):
            means = self.pairwise * self.frequencies
            gaps = add(A @ means - self.frequencies @ means, B @ means)
            total += (inner(A, B, self.pairwise) - gaps) ** 2
        return total


def sums(rows: sparse.csr_array, to_sums: sparse.csr_array) -> sparse.csr_array:
    """The columns of the additive part: a constant, and then the linear functions."""
    constant = sparse.csr_array(np.ones((rows.shape[0], 1)))
    return sparse.hstack([constant, rows @ to_sums], format="csr")


def walsh_variances(terms: np.ndarray, rates: np.ndarray) -> np.ndarray:
    """Those under 1 / (1 + d): the integral of e^-t prod_l (1 -+ e^(-t rate_l)) / 2 over t.

    The sign is minus for the bits l of the term.
    """
    low, high = LOG_T_RANGE
    variances = np.zeros(len(terms))
    for t in np.exp(np.arange(low - np.log1p(rates.sum()), high, LOG_T_STEP)):
        ratios = np.tanh(t * rates / 2)  # A bit's factor in a term, over that outside it.
        variances += t * np.exp(-t - np.log1p(ratios).sum()) * products(terms, ratios)
    return LOG_T_STEP * variances


def compact(X: sparse.csr_array) -> tuple[np.ndarray, Any]:
    """The columns of X that are not empty, and their matrix, dense if that is faster."""
    used = np.flatnonzero(np.bincount(X.indices, minlength=1))
    X = X[:, used]
    return used, X.toarray() if SPARSE_COST * X.nnz > np.prod(X.shape) else X


def dense(X: Any) -> np.ndarray:
    """X as an array."""
    return X.toarray() if sparse.issparse(X) else X


def _inner(A: sparse.csr_array, B: sparse.csr_array, weights: np.ndarray) -> np.ndarray:
    used, B = compact(B)
    return (B @ (A[:, used].toarray() * weights[used]).T).T
