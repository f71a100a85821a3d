"""A sum of functions of one or two features: what the multiscale booster fits.

The model is each round's amplitudes on the atoms. To predict, they are summed into a table for each
term, each pair's one-feature parts are moved to the features' own tables, and the tables are read
between their nodes. Saved models rely on those steps, so a change to them is a change of format.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from skewlearn._shared.compiled import compiled
from skewlearn.multiscale.basis import Axis, Basis

MISSING, OTHER = -2, -1  # The last two nodes of every axis.
PURIFYING_RIDGE = 1e-9  # Far above rounding, and far below any effect.


class Effects(NamedTuple):
    """The intercept, and a table for each term. The last axis of each is the output."""

    intercept: np.ndarray
    tables: list[np.ndarray]


@dataclass(frozen=True, eq=False)
class AdditiveModel:
    """F = start + scale * (the sum of the atoms times their amplitudes)."""

    bases: list[Basis]  # One for each feature.
    pair_bases: dict[int, Basis]  # One more for each feature that is in a pair.
    terms: list[tuple[int, ...]]  # Each feature in order, then the pairs.
    weights: list[np.ndarray]  # The share of the training rows in each cell of each term.
    # A row for each round and output. For each term, a column for each atom, then its constant.
    amplitudes: sparse.csr_array
    start: np.ndarray  # One for each output.
    scale: float

    @property
    def axes(self) -> list[Axis]:
        return [basis.axis for basis in self.bases]

    @property
    def n_rounds(self) -> int:
        return self.amplitudes.shape[0] // len(self.start)

    def term_bases(self, term: tuple[int, ...]) -> list[Basis]:
        return [self.bases[j] if len(term) == 1 else self.pair_bases[j] for j in term]

    def term_amplitudes(self, n_rounds: int) -> Iterator[np.ndarray]:
        """Each term's amplitudes and then its constant, after so many rounds."""
        n_outputs = len(self.start)
        summing = sparse.kron(np.arange(self.n_rounds)[None] < n_rounds, np.eye(n_outputs), "csr")
        totals = (self.scale * (summing @ self.amplitudes)).T.tocsr()
        # One at a time, since many classes make them large.
        for columns in self._columns_by_term():
            yield totals[columns].toarray()

    def without_unused_atoms(self) -> "AdditiveModel":
        """The same model in far fewer bytes: a feature's atoms that no round added are empty."""
        uses = np.bincount(self.amplitudes.indices, minlength=self.amplitudes.shape[1])
        bases = []
        for basis, columns in zip(self.bases, self._columns_by_term(), strict=False):
            heights = basis.heights.copy()
            heights.data[np.repeat(uses[columns][:-1] == 0, np.diff(heights.indptr))] = 0
            heights.eliminate_zeros()
            bases.append(replace(basis, heights=heights))
        return replace(self, bases=bases)

    def _columns_by_term(self) -> list[slice]:
        """Where each term's columns lie in `amplitudes`."""
        n_atoms = [math.prod(len(b.levels) for b in self.term_bases(term)) for term in self.terms]
        return [slice(*ends) for ends in pairwise(np.cumsum([0, *np.add(n_atoms, 1)]))]

    @cached_property
    def effects(self) -> Effects:
        return self.effects_after(self.n_rounds)

    def effects_after(self, n_rounds: int) -> Effects:
        """The tables, with each pair's one-feature parts moved out and every term centred."""
        intercept = self.start.copy()
        tables = []
        for term, amplitudes in zip(self.terms, self.term_amplitudes(n_rounds), strict=True):
            intercept += amplitudes[-1]
            tables.append(_sum_atoms(self.term_bases(term), amplitudes[:-1]))

        n_features = len(self.bases)
        for t in range(n_features, len(self.terms)):
            table, weights = tables[t], self.weights[t]
            first, second = purify(table, weights)
            table -= first[:, None] + second
            table[~weights.any(axis=1)] = table[:, ~weights.any(axis=0)] = 0
            for j, moved in zip(self.terms[t], (first, second), strict=True):
                tables[j] += _read_curve(moved, self.pair_bases[j].positions)

        for table, weights in zip(tables[:n_features], self.weights, strict=False):
            mean = weights @ table
            intercept += mean
            table -= mean
            table[OTHER] = 0  # A label that training never showed has no effect,
            table[MISSING] *= weights[MISSING] > 0  # nor has a missing value if none was seen.
        return Effects(intercept, tables)

    def contributions(self, columns: list[np.ndarray], effects: Effects) -> Iterator[np.ndarray]:
        """Each term at each row, with shape (rows, outputs)."""
        fine = [axis.locate(column) for axis, column in zip(self.axes, columns, strict=True)]
        coarse = {
            j: _read_curve(basis.positions[:, None], fine[j])[:, 0]
            for j, basis in self.pair_bases.items()
        }
        for term, table in zip(self.terms, effects.tables, strict=True):
            if len(term) == 1:
                yield _read_curve(table, fine[term[0]])
            else:
                yield _read_map(table, coarse[term[0]], coarse[term[1]])


def purify(table: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The functions a(row) and b(column) whose sum is nearest the table, by weighted least squares.

    What they leave has weighted mean 0 along every row and column. The last axis is the output.
    Given b, the best a is each row's mean of table - b; putting that in leaves a system for b.
    """
    rows, columns = weights.sum(axis=1), weights.sum(axis=0)
    across = weights / np.where(rows > 0, rows, 1)[:, None]
    row_means = np.einsum("ij,ijk->ik", across, table)
    wanted = np.einsum("ij,ijk->jk", weights, table) - weights.T @ row_means
    # The ridge settles what the two could trade: a constant, or more if they move together.
    system = np.diag(columns * (1 + PURIFYING_RIDGE) + (columns == 0)) - weights.T @ across
    b = np.linalg.solve(system, wanted)
    return row_means - across @ b, b


def _sum_atoms(bases: list[Basis], amplitudes: np.ndarray) -> np.ndarray:
    """The table over the nodes of one or two bases that these amplitudes make."""
    if len(bases) == 1:
        return bases[0].heights.T @ amplitudes
    first, second = (basis.heights for basis in bases)
    n_outputs = amplitudes.shape[1]
    along_first = first.T @ amplitudes.reshape(first.shape[0], second.shape[0] * n_outputs)
    return second.toarray().T @ along_first.reshape(len(along_first), -1, n_outputs)


def _read_curve(table: np.ndarray, positions: np.ndarray) -> np.ndarray:
    return _read_map(table[:, None], positions, np.zeros(0))


@compiled
def _read_map(table: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Read a table between its nodes. An empty `second` stays at node 0 of the second axis."""
    out = np.empty((len(first), table.shape[2]))
    for row, x in enumerate(first):
        y = second[row] if len(second) else 0.0
        i, j = int(x), int(y)
        past_i, past_j = x - i, y - j
        next_i, next_j = i + (past_i > 0), j + (past_j > 0)  # The last node has no next.
        for k in range(table.shape[2]):
            near = table[i, j, k] + past_j * (table[i, next_j, k] - table[i, j, k])
            far = table[next_i, j, k] + past_j * (table[next_i, next_j, k] - table[next_i, j, k])
            out[row, k] = near + past_i * (far - near)
    return out
