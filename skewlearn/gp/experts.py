"""Local experts: a tree cuts the space into cells, and each cell gets an exact process of its own.

A cell is the set of rows that agree in some bits. The experts are independent, so the cost falls
from N^3 to the sum of the cubes of their sizes, and interactions of every order are kept. Each
expert adapts the shared variances to its cell, so that flat regions and rugged ones can differ, as
in a treed Gaussian process (Gramacy and Lee 2008).
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from skewlearn._threads import blocks
from skewlearn.gp.anova import Population
from skewlearn.gp.exact import BLOCK_CELLS, ExactPosterior, ExactSolver
from skewlearn.gp.kernel import Kernel, sums
from skewlearn.gp.posterior import Normal
from skewlearn.gp.prior import Prior
from skewlearn.walsh.terms import products, tidy

LOCAL_SCALE = 0.8  # Of the logs of an expert's factors.


def partition(
    bits: sparse.csr_array, rates: np.ndarray, max_rows: float
) -> tuple[list[np.ndarray], sparse.csr_array]:
    """Split distinct rows, each time on the bit that adds most to the distances among them.

    Returns each cell's rows, and its fixed bits: 1 where they are on, and -1 where they are off.
    The branch where a bit is on comes first, so a row is in the first cell whose ones it has.
    """
    cells, fixed = [], []
    pending = [(np.arange(bits.shape[0]), bits, np.zeros(len(rates), np.int8))]
    while pending:
        index, held, path = pending.pop()
        if len(index) <= max_rows:
            cells.append(index)
            fixed.append(sparse.csr_array(path[None]))
            continue
        frequencies = np.bincount(held.indices, minlength=len(rates)) / len(index)
        bit = np.argmax(rates * frequencies * (1 - frequencies))
        is_on = held[:, [bit]].toarray().ravel() > 0
        for sign, side in ((-1, ~is_on), (1, is_on)):
            path[bit] = sign
            pending.append((index[side], held[side], path.copy()))
    return cells, sparse.vstack(fixed, format="csr", dtype=np.int8)


class Expert(ExactSolver):
    """An exact solver whose values are the shared ones, times factors of its own."""

    def __init__(self, kernel: Kernel, rows: sparse.csr_array, index: np.ndarray) -> None:
        super().__init__(kernel, rows, index)
        self.factors = np.ones(len(self.used))

    def adapt(self, seen: Normal, values: np.ndarray, n_steps: int) -> None:
        """Tune a factor for each kind of value and each bit, if rows outnumber values."""
        n_rows, n_bits = len(self.index), self.bits.shape[1]
        if len(values) < n_rows:
            kind = np.repeat([0, 1, 2], [1, n_bits, 1 + n_bits])
            by_bit = sparse.eye_array(1 + n_bits, n_bits, k=-1)
            loadings = sparse.hstack(
                [np.eye(3)[kind], sparse.vstack([by_bit, by_bit])], format="csr"
            )
            information = np.array([n_rows / 20, n_rows / 20 / n_bits, 0.2])[kind]
            prior = Prior.about(np.log(values), LOCAL_SCALE * loadings, information)
            prior = prior.maximise(lambda own: self.log_likelihood(seen, own)[:2], n_steps)
            self.factors = prior.variances / values


class ExpertsSolver:
    """The `Solver` for the rows of some experts. Its likelihood is the product of theirs."""

    def __init__(self, experts: list[Expert], fixed: sparse.csr_array) -> None:
        self.experts, self.fixed = experts, fixed
        self.index = np.concatenate([expert.index for expert in experts])
        self.starts = np.cumsum([0, *(len(expert.index) for expert in experts)])
        self.used = np.arange(len(experts[0].kernel.values))

    def each(self, seen: Normal, values: np.ndarray) -> Iterator[tuple[Expert, Any, Any]]:
        """Each expert, what its rows have seen, and its values."""
        for expert, *ends in zip(self.experts, self.starts, self.starts[1:], strict=False):
            yield expert, seen.take(slice(*ends)), values[expert.used] * expert.factors

    def cavities(self, seen: Normal, values: np.ndarray) -> Normal:
        """Each row's latent value, given the other rows of its cell."""
        return Normal(*np.hstack([one.cavities(y, own) for one, y, own in self.each(seen, values)]))

    def log_likelihood(self, seen: Normal, values: np.ndarray) -> tuple[float, np.ndarray, Normal]:
        """The log marginal likelihood, its gradient in the log values, and the cavities."""
        total, gradient, cavities = 0.0, np.zeros(len(values)), []
        for expert, y, own in self.each(seen, values):
            value, slopes, cavity = expert.log_likelihood(y, own)
            total += value
            gradient[expert.used] += slopes
            cavities.append(cavity)
        return total, gradient, Normal(*np.hstack(cavities))

    def condition(self, seen: Normal, true_noise: Any, values: np.ndarray) -> "ExpertsPosterior":
        """The posterior, given all the values."""
        experts = self.experts
        noise = np.concatenate([one.noise(y, own) for one, y, own in self.each(seen, values)])
        logs = np.log(np.concatenate([expert.factors for expert in experts]))
        used = np.concatenate([expert.used for expert in experts])
        starts = np.cumsum([0, *(len(expert.used) for expert in experts)])
        return ExpertsPosterior(
            kernel=experts[0].kernel.with_values(values),
            log_factors=sparse.csr_array((logs, used, starts), (len(experts), len(values))),
            fixed=self.fixed,
            starts=self.starts,
            rows=sparse.vstack([expert.rows for expert in experts], format="csr"),
            y=seen.mean,
            noise=noise,
            true_noise=true_noise,
        )


@dataclass(eq=False)
class ExpertsPosterior:
    """The fields of an `ExactPosterior`, with the rows of cell c from starts[c] on."""

    kernel: Kernel
    log_factors: sparse.csr_array  # For each cell, of each of the kernel's values.
    fixed: sparse.csr_array  # As `partition` gives it.
    starts: np.ndarray
    rows: sparse.csr_array
    y: np.ndarray
    noise: np.ndarray
    true_noise: np.ndarray | None

    def expert(self, cell: int) -> ExactPosterior:
        """That of one cell. It is built when needed, since all their factors would be large."""
        own = slice(*self.starts[cell : cell + 2])
        factors = np.exp(self.log_factors[[cell]].toarray()[0])
        kernel = self.kernel.with_values(self.kernel.values * factors)
        true_noise = None if self.true_noise is None else self.true_noise[own]
        return ExactPosterior(kernel, self.rows[own], self.y[own], self.noise[own], true_noise)

    def cells_of(self, rows: sparse.csr_array) -> np.ndarray:
        """The cell of each row."""
        bits, ones = self.kernel.bits(sums(rows, self.kernel.to_sums)), 1.0 * (self.fixed > 0)
        cells = np.empty(rows.shape[0], int)
        for part in blocks(len(cells), BLOCK_CELLS / ones.shape[0]):
            cells[part] = np.argmax((bits[part] @ ones.T).toarray() == ones.sum(axis=1), axis=1)
        return cells

    def contrast(self, corners: Sequence[sparse.csr_array], signs: Any) -> Normal:
        """The sum of sign * f(corner). Each expert answers for the corners in its cell."""
        cells = np.array([self.cells_of(corner) for corner in corners])
        out = np.zeros((2, cells.shape[1]))
        for cell in np.unique(cells):
            is_inside = cells == cell
            which, rows = (np.flatnonzero(is_inside.any(axis=axis)) for axis in (1, 0))
            own_signs = (np.array(signs)[:, None] * is_inside[:, rows])[which]
            out[:, rows] += self.expert(cell).contrast(
                [corners[k][rows] for k in which.tolist()], own_signs
            )
        return Normal(*out)

    def coefficients(self, terms: np.ndarray) -> Normal:
        """The Walsh coefficients: the cells' own, in their free bits, weighted by their volumes."""
        total = np.zeros((2, len(terms)))
        for cell, fixed in enumerate(self._fixed_bits()):
            free = tidy(np.where(fixed[terms] == 0, terms, np.int32(-1)))
            mean, variance = self.expert(cell).coefficients(free, (1 + fixed) / 2)
            weights = products(terms, np.where(fixed > 0, -1, 1)) * 0.5 ** np.count_nonzero(fixed)
            total += weights * mean, weights**2 * variance
        return Normal(*total)

    def by_order(self, population: Population) -> np.ndarray:
        """The ANOVA of the mean."""
        cells = enumerate(self._fixed_bits())
        total: Any = sum(self.expert(cell).by_order(population, fixed) for cell, fixed in cells)
        return total

    def _fixed_bits(self) -> Iterator[np.ndarray]:
        return (self.fixed[[cell]].toarray()[0] for cell in range(self.fixed.shape[0]))
