"""The posterior of the latent function, as a sum or a mixture of parts with one interface."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy import sparse

from skewlearn.gp.anova import Population


class Normal(NamedTuple):
    """Independent normal distributions, such as one for the latent value of each row."""

    mean: np.ndarray
    variance: np.ndarray

    def take(self, rows: slice | np.ndarray) -> "Normal":
        """Those of these rows."""
        return Normal(self.mean[rows], self.variance[rows])


class Part(Protocol):
    """A normal posterior over functions f of rows of substitutions."""

    def contrast(self, corners: Sequence[sparse.csr_array], signs: Any) -> Normal:
        """The sum of sign * f(corner), for each row of the corners."""

    def coefficients(self, terms: np.ndarray) -> Normal:
        """The Walsh coefficients of a sorted list of terms, in a fit to bits."""

    def by_order(self, population: Population) -> np.ndarray:
        """The ANOVA components of the mean, summed within each order."""


@dataclass(eq=False)
class Posterior:
    """f is the sum of independent parts, each an equal mixture over draws of the variances."""

    parts: list[list[Part]]
    rows: sparse.csr_array  # The distinct rows that were measured.
    signal: float  # The variance of the interaction kernel, or 0 if there is none.

    def contrast(self, corners: Sequence[sparse.csr_array], signs: Any = (1,)) -> Normal:
        """The sum of sign * f(corner), for each row of the corners."""
        return _total(_mix(one.contrast(corners, signs) for one in part) for part in self.parts)

    def coefficients(self, terms: np.ndarray) -> Normal:
        """The Walsh coefficients of a sorted list of terms."""
        return _total(_mix(one.coefficients(terms) for one in part) for part in self.parts)

    def by_order(self, population: Population) -> np.ndarray:
        """The ANOVA components of the mean, summed within each order."""
        means = [np.mean([one.by_order(population) for one in part], 0) for part in self.parts]
        return np.sum(means, axis=0)


def _total(independent: Iterable[Normal]) -> Normal:
    return Normal(*np.sum(list(independent), axis=0))


def _mix(draws: Iterable[Normal]) -> Normal:
    """The law of total variance: the mean of the variances, plus the variance of the means."""
    means, variances = np.swapaxes(list(draws), 0, 1)
    return Normal(means.mean(axis=0), variances.mean(axis=0) + means.var(axis=0))
