"""The hierarchical prior of the hyperparameters, and two ways to use it: its mode, or draws.

A free variance for each of hundreds of letters would overfit. So every log variance is a typical
value plus offsets that it shares with others: one for its group, and one for each site and letter
that it involves. The offsets have Student's t priors, so that a few may be very large.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import optimize, sparse

# The log likelihood of some variances, and its gradient in their logs.
LogLikelihood = Callable[[np.ndarray], tuple[float, np.ndarray]]

DEGREES = 4
# A bit that is idle near the rows may matter far from them, so no rate may fall to 0.
POOLING = 0.25
MAX_LOG = 50  # Far beyond any that data choose, but no product of variances overflows.
TOLERANCE = 1e-3  # In the gradient, for offsets of about unit posterior variance.
# Rough draws are enough to average over: their error is a small part of a standard error.
N_WARM_UP, N_DRAWS, THINNING, N_LEAPS = 12, 20, 2, 6
FIRST_STEP, ACCEPTANCE = 0.3, 0.8


@dataclass(frozen=True, eq=False)
class Prior:
    """log(variances) = centre + loadings @ offsets, where each offset is standard t."""

    centre: np.ndarray
    loadings: sparse.csr_array
    scales: np.ndarray  # A rough guess at each offset's posterior standard deviation.
    offsets: np.ndarray
    pooled: np.ndarray  # These variances each gain a fraction of their mean.

    @classmethod
    def about(
        cls,
        centre: np.ndarray,
        loadings: sparse.csr_array,
        information: np.ndarray,
        pooled: Any = (),
    ) -> "Prior":
        """The prior at its centre. `information` is a guess at Fisher's, in each log variance."""
        scales = (1 + information @ loadings**2) ** -0.5
        return cls(centre, loadings, scales, np.zeros(loadings.shape[1]), np.array(pooled, int))

    @property
    def variances(self) -> np.ndarray:
        """Those at the present offsets."""
        return self._pool(self._unpooled(self.offsets))

    def with_variance(self, place: int, variance: float) -> "Prior":
        """Move the offset of one variance's group, so that this variance has a given value."""
        loadings, offsets = self.loadings[[place]].toarray()[0], self.offsets.copy()
        group = np.flatnonzero(loadings)[0]
        gap = np.log(variance) - self.centre[place] - loadings @ offsets
        offsets[group] += gap / loadings[group]
        return replace(self, offsets=offsets)

    def log_posterior(self, log_likelihood: LogLikelihood) -> float:
        """That of the present offsets, up to a constant."""
        return -self._energy(self.offsets / self.scales, log_likelihood)[0]

    def maximise(
        self, log_likelihood: LogLikelihood, n_steps: int, hold_first: bool = False
    ) -> "Prior":
        """Move towards the posterior mode by L-BFGS, in about so many evaluations."""
        start = self.offsets / self.scales

        def energy(position: np.ndarray) -> tuple[float, np.ndarray]:
            value, gradient = self._energy(position, log_likelihood)
            gradient[0] *= not hold_first
            return value, gradient

        options = {"maxfun": n_steps, "maxiter": n_steps, "gtol": TOLERANCE, "ftol": 0}
        best = optimize.minimize(energy, start, method="L-BFGS-B", jac=True, options=options)
        return replace(self, offsets=self.scales * best.x)

    def sample(
        self, log_likelihood: LogLikelihood, rng: np.random.Generator
    ) -> Iterator[np.ndarray]:
        """Draw variances from their posterior, by Hamiltonian Monte Carlo from the present ones."""
        position, step = self.offsets / self.scales, FIRST_STEP
        energy, gradient = self._energy(position, log_likelihood)
        # Random numbers go to the offsets by rank, so that the order of the sites cannot matter.
        ranks = np.argsort(np.argsort(self._energy(0 * position, log_likelihood)[1]))
        for count in range(-N_WARM_UP, N_DRAWS * THINNING):
            momentum, moved, slopes = rng.normal(size=len(ranks))[ranks], position, gradient
            before, length = energy + momentum @ momentum / 2, step * rng.uniform(0.5, 1.5)
            for _ in range(N_LEAPS):
                momentum = momentum - length / 2 * slopes
                moved = moved + length * momentum
                reached, slopes = self._energy(moved, log_likelihood)
                momentum = momentum - length / 2 * slopes
            acceptance = np.exp(np.minimum(before - reached - momentum @ momentum / 2, 0))
            if rng.random() < acceptance:
                position, energy, gradient = moved, reached, slopes
            if count < 0:
                step *= float(np.exp((acceptance - ACCEPTANCE) / 2))
            elif count % THINNING == 0:
                yield replace(self, offsets=self.scales * position).variances

    def _pool(self, values: np.ndarray) -> np.ndarray:
        pooled = values.copy()
        pooled[self.pooled] += POOLING * values[self.pooled].sum() / max(len(self.pooled), 1)
        return pooled

    def _unpooled(self, offsets: np.ndarray) -> np.ndarray:
        return np.exp((self.centre + self.loadings @ offsets).clip(-MAX_LOG, MAX_LOG))

    def _energy(
        self, scaled: np.ndarray, log_likelihood: LogLikelihood
    ) -> tuple[float, np.ndarray]:
        """Minus the log posterior of offsets / scales, and its gradient."""
        offsets = self.scales * scaled
        unpooled = self._unpooled(offsets)
        variances = self._pool(unpooled)
        try:
            value, gradient = log_likelihood(variances)
        except np.linalg.LinAlgError:  # A step so long that rounding has made K singular.
            return np.inf, 0 * offsets
        gradient = unpooled * self._pool(gradient / variances)
        penalty = (DEGREES + 1) / 2 * np.log1p(offsets**2 / DEGREES).sum()
        slopes = (DEGREES + 1) * offsets / (DEGREES + offsets**2) - gradient @ self.loadings
        return penalty - value, self.scales * slopes
