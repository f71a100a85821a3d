"""The kernel, in each form that the solvers use. Its formula is part of the saved format.

    k(x, x') = 1 + signal / (1 + d),    d = sum of rates[l] over the bits l where x and x' differ.

The correlation 1 / (1 + d) is the integral of e^-t e^(-t d) over t > 0. So it is a scale mixture of
kernels that factorise over the bits, and it is diagonal in the Walsh basis.
"""

import numpy as np
from scipy import sparse

from skewlearn.walsh.terms import orders, products

# The trapezoidal rule in log t, which is exact to about 1e-11: below the range the integrand is t
# itself, and above it e^-t has vanished.
LOG_T_RANGE, LOG_T_STEP = (-25, 4.5), 0.25


def correlation(A: sparse.csr_array, B: sparse.csr_array, rates: np.ndarray) -> np.ndarray:
    """1 / (1 + d) between each row of A and each of B."""
    d = B @ (-2 * rates * A.toarray()).T
    d += (B @ rates)[:, None] + (1 + A @ rates)
    return np.reciprocal(d, out=d).T


def rowwise(
    A: sparse.csr_array, B: sparse.csr_array, rates: np.ndarray, signal: float
) -> np.ndarray:
    """The kernel between row i of A and row i of B."""
    return 1 + signal / (1 + abs(A - B) @ rates)


def log_mixing_density(t: float) -> float:
    """The log of the weight of e^(-t d) in the correlation."""
    return -t


def gradient(
    X: sparse.csr_array, C: np.ndarray, G: np.ndarray, rates: np.ndarray, signal: float
) -> tuple[float, np.ndarray]:
    """An objective's gradient in log(signal) and in log(rates), by the chain rule.

    C is the rows' correlation. G is twice the gradient in the kernel matrix, and is overwritten.
    """
    G *= signal * C
    by_signal = G.sum() / 2
    G *= C  # The derivative of C in d is -C^2.
    # Bit l adds rate * (x + x' - 2 x x') to the distance between rows x and x'.
    return by_signal, rates * (diagonal_of(X, G) - G.sum(axis=0) @ X)


def walsh_variances(terms: np.ndarray, rates: np.ndarray, signal: float) -> np.ndarray:
    """lambda_j = signal * integral of e^-t prod_l (1 -+ e^(-t rate_l)) / 2, minus for l in j."""
    low, high = LOG_T_RANGE
    variances = np.zeros(len(terms))
    for t in np.exp(np.arange(low - np.log1p(rates.sum()), high, LOG_T_STEP)):
        ratios = np.tanh(t * rates / 2)  # A bit's factor in a term, over that outside it.
        of_constant = t * np.exp(log_mixing_density(t) - np.log1p(ratios).sum())
        variances += of_constant * products(terms, ratios)
    return LOG_T_STEP * signal * variances + (orders(terms) == 0)


def diagonal_of(X: sparse.csr_array, symmetric: np.ndarray) -> np.ndarray:
    """The diagonal of X' symmetric X."""
    return X.T.multiply(X.T @ symmetric).sum(axis=1)
