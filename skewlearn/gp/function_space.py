"""The latent in function space, with every order of interaction: an N × N system, for N rows.

The covariance is the `kernel` on the bits of `Columns`, plus that of an additive function. Each
row's message acts as an observation with its own noise variance.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import sparse

from skewlearn._threads import blocks
from skewlearn.gp import kernel
from skewlearn.gp.likelihood import Message, Normal
from skewlearn.gp.posterior import KERNEL_CELLS, KernelPosterior, invert
from skewlearn.gp.prior import Columns, Variances, additive, shared, signed_sum

MAX_ROWS = 5000  # A sweep then takes about three seconds.
SIGNAL, DISTANCE = 1.0, 0.5  # Their typical values, the second between two typical rows.
# Tuning starts on few rows, where a sweep is cheap. These are the most rows, and the sweeps.
STAGES = ((500, 14), (1200, 12), (MAX_ROWS, 4))
MIN_VARIANCE = 1e-10  # Rounding could make a smaller one negative.


@dataclass(eq=False)
class AllOrders(KernelPosterior):
    """A `KernelPosterior` whose X holds the bits, and whose kernel has an additive part too."""

    to_sums: sparse.csr_array
    variances: np.ndarray  # Of the weights of the `additive` columns.

    @property
    def rows(self) -> sparse.csr_array:
        """The substitutions of the rows that were measured."""
        return self.X[:, : self.to_sums.shape[0]]

    @property
    def additive_weights(self) -> np.ndarray:
        """The posterior means of the weights of the `additive` columns."""
        return self.variances * (self.solved[0] @ additive(self.rows, self.to_sums))

    def kernel(self, A: sparse.csr_array, stop: int | None = None) -> np.ndarray:
        """Between the rows of bits A and the first `stop` measured rows."""
        sums = additive(A[:, : self.to_sums.shape[0]], self.to_sums)
        measured = additive(self.rows[:stop], self.to_sums)
        return super().kernel(A, stop) + _gram(sums, measured, self.variances)

    def contrast(self, corners: Sequence[sparse.csr_array], signs: Sequence[int]) -> Normal:
        """The posterior of the sum of sign * f(corner), for each row of the corners."""
        mean, variance = np.empty((2, corners[0].shape[0]))
        weights, _ = self.solved
        for rows in blocks(len(mean), KERNEL_CELLS / max(self.X.shape)):
            sums = [additive(corner[rows], self.to_sums) for corner in corners]
            bits = [columns[:, 1 : 1 + self.X.shape[1]] for columns in sums]
            covariances = signed_sum(signs, map(self.kernel, bits))
            prior = signed_sum(signs, sums).power(2) @ self.variances
            for (s, A), (t, B) in product(zip(signs, bits, strict=True), repeat=2):
                prior += s * t * kernel.rowwise(A, B, self.rates, self.signal)
            mean[rows], variance[rows] = covariances @ weights, prior - self.explained(covariances)
        return Normal(mean, np.maximum(variance, MIN_VARIANCE))


class AllOrdersPrior:
    """The prior for these distinct rows, given the `values` of its variances."""

    def __init__(self, columns: Columns, rows: sparse.csr_array) -> None:
        self.to_sums = columns.to_sums
        self.sums, self.bits = additive(rows, columns.to_sums), rows @ columns.to_bits
        groups = [shared(SIGNAL), columns.for_each_bit(DISTANCE), *columns.additive_groups()]
        self.variances = Variances(columns, groups)
        self.stages = [(min(most, rows.shape[0]), n_sweeps) for most, n_sweeps in STAGES]

    def sweep(self, messages: Message, values: np.ndarray) -> tuple[Normal, np.ndarray]:
        """The first rows' cavities, and the log likelihood's gradient in each log variance."""
        n_rows = len(messages.natural_mean)
        sums, bits = self.sums[:n_rows], self.bits[:n_rows]
        signal, rates, variances = self._split(values)
        # Both are symmetric, and their transposes lie row by row in memory, as the rest does.
        C, K = kernel.correlation(bits, bits, rates).T, _gram(sums, sums, variances).T
        K += 1 + signal * C
        K[np.diag_indices(n_rows)] += 1 / messages.precision
        inverse, _ = invert(K)
        weights = inverse @ (messages.natural_mean / messages.precision)
        held_out = _held_out(messages, weights, inverse.diagonal())

        G = np.outer(weights, weights) - inverse  # Twice the log likelihood's gradient in K.
        by_variances = variances * kernel.diagonal_of(sums, G) / 2
        by_signal, by_rates = kernel.gradient(bits, C, G, rates, signal)
        return held_out, np.concatenate([[by_signal], by_rates, by_variances])

    def condition(self, messages: Message, values: np.ndarray) -> tuple[AllOrders, Normal]:
        """The posterior given all the rows, and each one's cavity."""
        signal, rates, variances = self._split(values)
        seen, noise = messages.natural_mean / messages.precision, 1 / messages.precision
        posterior = AllOrders(self.bits, seen, noise, rates, signal, self.to_sums, variances)
        return posterior, _held_out(messages, *posterior.solved)

    def _split(self, values: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        signal, rates, variances = np.split(values, [1, 1 + self.bits.shape[1]])
        return float(signal[0]), rates, variances


def _gram(A: sparse.csr_array, B: sparse.csr_array, variances: np.ndarray) -> np.ndarray:
    return (B @ (variances * A.toarray()).T).T


def _held_out(messages: Message, weights: np.ndarray, diagonal: np.ndarray) -> Normal:
    """The leave-one-out formula, from K^-1 y and the diagonal of K^-1, less each row's noise."""
    mean = messages.natural_mean / messages.precision - weights / diagonal
    return Normal(mean, np.maximum(1 / diagonal - 1 / messages.precision, MIN_VARIANCE))
