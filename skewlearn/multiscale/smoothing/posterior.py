"""One feature's effect, under a normal prior on each amplitude.

    f = constant + sum_k a_k curve_k + s,    a_k ~ N(0, v_k),    s_i ~ N(0, d_i) at each node i.

The data are a mean m_i at each node, of precision p_i. A node's own amplitude s_i acts as more
noise on that mean, which leaves it the precision p_i / (1 + p_i d_i). So the linear system is only
as large as the number of curves with v_k > 0, even for 20,000 labels.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

# A prior may be this many times wider than the data's own variance. More would not change the fit,
# and the factorisation would lose its pivots to rounding.
MAX_VAGUENESS = 1e11
TINY = 1e-300  # Turns 0 / 0 into 0.


class Prior(NamedTuple):
    """The variance of each curve's amplitude, and of each node's own."""

    curves: np.ndarray
    nodes: np.ndarray


class Fit(NamedTuple):
    """The posterior mean: the whole effect at the nodes, and its parts."""

    values: np.ndarray
    curves: np.ndarray
    nodes: np.ndarray


class Posterior:
    """Given each curve's heights (a row for each), the prior and each node's precision."""

    def __init__(self, curves: np.ndarray, prior: Prior, precisions: np.ndarray) -> None:
        self.prior, self.precisions = prior, precisions
        self.used = np.flatnonzero(prior.curves)
        # The share of a node's misfit that its own amplitude does not absorb.
        self._left = 1 / (1 + precisions * prior.nodes)
        self._weights = precisions * self._left
        self._total = self._weights.sum() + TINY

        # A flat prior on the constant is the same as centring the curves.
        heights = curves[self.used]
        heights -= (heights @ self._weights / self._total)[:, None]
        self._sds = np.sqrt(np.minimum(prior.curves[self.used], MAX_VAGUENESS / self._total))
        heights *= self._sds[:, None]
        weighted = heights * np.sqrt(self._weights)
        self._whitener = _inverse_root(weighted @ weighted.T + np.eye(len(heights)))
        self._root = self._whitener @ heights  # The curves' sum has covariance root' root.

    def fit(self, means: np.ndarray) -> Fit:
        """The fit to the nodes' means, or to each row of several such."""
        weighted = means * self._weights
        whitened = weighted @ self._root.T
        smooth = weighted.sum(axis=-1, keepdims=True) / self._total + whitened @ self._root
        amplitudes = np.zeros((*means.shape[:-1], len(self.prior.curves)))
        amplitudes[..., self.used] = self._sds * (whitened @ self._whitener)
        own = (1 - self._left) * (means - smooth)
        return Fit(smooth + own, amplitudes, own)

    def degrees_of_freedom(self) -> tuple[np.ndarray, np.ndarray]:
        """For each curve and each node, the share of its prior variance that the data remove."""
        of_curves = np.zeros(len(self.prior.curves))
        of_curves[self.used] = 1 - np.einsum("ij,ij->j", self._whitener, self._whitener)
        smooth_variances = np.einsum("ij,ij->j", self._root, self._root) + 1 / self._total
        of_nodes = (1 - self._left) * (1 - self._weights * smooth_variances)
        return np.maximum(of_curves, 0), np.maximum(of_nodes, 0)

    def covariance(self) -> tuple[np.ndarray, np.ndarray]:
        """R and t, where the effect's covariance between nodes is R' R + diag(t)."""
        constant = np.full(len(self._left), self._total**-0.5)
        return np.vstack([self._root, constant]) * self._left, self.prior.nodes * self._left


def _inverse_root(matrix: np.ndarray) -> np.ndarray:
    """The inverse of the Cholesky factor. SciPy's checks would cost more than the arithmetic."""
    if not len(matrix):
        return matrix
    return lapack.dtrtri(lapack.dpotrf(matrix, lower=True)[0], lower=True)[0]
