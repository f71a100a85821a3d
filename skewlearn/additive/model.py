"""A sum of functions of one or two features: what the multiscale booster fits.

The model is each round's amplitudes on the atoms. To predict, they are summed into a table for each
term, each pair's one-feature parts are moved to the features' own tables, and the tables are read
between their nodes. Saved models rely on those steps, so a change to them is a change of format.

Those steps are linear. So the covariance is kept as rows of amplitudes too, and the variance of any
effect, difference or prediction is the sum of its squares over those rows.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from skewlearn._numba import compiled
from skewlearn._threads import blocks
from skewlearn.additive.basis import Axis, Basis
from skewlearn.additive.purification import TINY, Factors, split_pair
from skewlearn.additive.sample import CHUNK_ROWS

MISSING, OTHER = -2, -1  # The last two nodes of every axis.
TILT = 1e-8  # Of a pair's size: more than rounding can take from a monotone sum.
NEAR = 0.1  # Of a numeric axis: about the width of a pair's middling bumps.
ROOT_ROWS = 64  # So many are made into tables at a time.
BAND_QUANTILE = 0.975  # The upper edge of a 95% band,
Z_95 = float(ndtri(BAND_QUANTILE))  # which lies so far from the effect.


class EffectTables(NamedTuple):
    """The intercept, and a table for each term. The last axis of each is the output."""

    intercept: np.ndarray
    tables: list[np.ndarray]


class Deviation(NamedTuple):
    """Errors in one output, in units of `scale`, along the last axis. Tables go by their term."""

    output: int
    intercept: np.ndarray
    tables: dict[int, np.ndarray]


@dataclass(frozen=True, eq=False)
class AdditiveModel:
    """F = start + scale * (the sum of the atoms times their amplitudes)."""

    bases: list[Basis]  # One for each feature.
    pair_bases: dict[int, Basis]  # One more for each feature that is in a pair.
    terms: list[tuple[int, ...]]  # Each feature in order, then the pairs.
    weights: list[np.ndarray]  # The relative frequency of each cell of each term, in training.
    # A row for each round and output. For each term, a column for each atom, then its constant.
    amplitudes: sparse.csr_array
    start: np.ndarray  # One for each output.
    scale: float
    dependence: list[Factors]  # For each pair, the weights under which it is purified.
    # The standard error of each cell of `effects` that is independent of all others, in units of
    # `scale`. In files that have no `roots` it is the whole, and the oldest have none.
    stderr: list[np.ndarray] | None = None
    directions: np.ndarray | None = None  # In which F must go along each feature, or 0.
    roots: list[sparse.csr_array] | None = None  # The amplitudes' covariance is root' root.
    n_rows: float = np.inf  # The effective number, over which the pairs were averaged.

    @property
    def axes(self) -> list[Axis]:
        return [basis.axis for basis in self.bases]

    @property
    def n_rounds(self) -> int:
        return self.amplitudes.shape[0] // len(self.start)

    def term_bases(self, term: tuple[int, ...]) -> list[Basis]:
        return [self.bases[j] if len(term) == 1 else self.pair_bases[j] for j in term]

    def totals(self, n_rounds: int) -> sparse.csr_array:
        """The sum of the first rounds' amplitudes, with a row for each output."""
        n_outputs = len(self.start)
        rows = np.arange(n_rounds * n_outputs, dtype=self.amplitudes.indices.dtype)
        shape = n_outputs, self.amplitudes.shape[0]
        return (
            sparse.csr_array((np.ones(len(rows)), (rows % n_outputs, rows)), shape)
            @ self.amplitudes
        )

    def by_term(self, rows: sparse.csr_array) -> Iterator[np.ndarray]:
        """Each term's amplitudes and then its constant, with a column for each of these rows."""
        transposed = rows.T.tocsr()
        for columns in self.columns_by_term():  # One at a time, since they can be large.
            yield transposed[columns].toarray()

    def without_unused_atoms(self) -> "AdditiveModel":
        """The same model in far fewer bytes: a feature's atoms that nothing uses are empty."""
        used = np.concatenate([rows.indices for rows in [self.amplitudes, *(self.roots or ())]])
        uses = np.bincount(used, minlength=self.amplitudes.shape[1])
        bases = []
        for basis, columns in zip(self.bases, self.columns_by_term(), strict=False):
            heights = basis.heights.copy()
            heights.data[np.repeat(uses[columns][:-1] == 0, np.diff(heights.indptr))] = 0
            heights.eliminate_zeros()
            bases.append(replace(basis, heights=heights))
        return replace(self, bases=bases)

    def columns_by_term(self) -> list[slice]:
        """Where each term's columns lie in `amplitudes`."""
        n_atoms = [math.prod(len(b.levels) for b in self.term_bases(term)) for term in self.terms]
        return [slice(*ends) for ends in pairwise(np.cumsum([0, *np.add(n_atoms, 1)]))]

    @cached_property
    def standard_errors(self) -> list[np.ndarray]:
        """Those of each table of `effects`."""
        if self.stderr is None:
            raise ValueError(
                "This model was saved by a release that had no bands. Fit it again to get them."
            )
        variances = [table.astype(float) ** 2 for table in self.stderr]
        for output, _, tables in self.deviations() if self.roots else ():
            for t, table in tables.items():
                variances[t][..., output] += np.sum(table**2, axis=-1)
        return [self.scale * np.sqrt(total) for total in variances]

    def deviations(self) -> Iterator[Deviation]:
        """Independent parts of the error in `effects`."""
        return chain(self._posterior_deviations(), self._averaging_deviations())

    def _posterior_deviations(self) -> Iterator[Deviation]:
        if self.roots is None:
            raise ValueError(
                "This model was saved by a release that kept no covariance. Fit it again to get it."
            )
        for output, root in enumerate(self.roots):
            for rows in blocks(root.shape[0], ROOT_ROWS):
                intercept, tables = self._tables(root[rows])
                yield Deviation(output, intercept, dict(enumerate(tables)))

    def _averaging_deviations(self) -> Iterator[Deviation]:
        """A feature gets its pair's mean over a mere sample of the other. No prediction changes."""
        for t in range(len(self.bases), len(self.terms)):
            for output, side in np.ndindex(len(self.start), 2):
                j, pure = self.terms[t][side], self.effects.tables[t][..., output] / self.scale
                pure, weights = (np.moveaxis(x, side, 0) for x in (pure, self.purifying_weights(t)))
                conditional = weights / np.maximum(weights.sum(axis=1, keepdims=True), TINY)
                moved = pure * np.sqrt(conditional / self.n_rows)
                own = read_curve(moved, self.pair_bases[j].positions)
                of_pair = -np.stack([moved] * pure.shape[1], axis=1 - side)
                yield Deviation(output, np.zeros(1), {j: own, t: of_pair})

    def score_errors(self, columns: list[np.ndarray]) -> np.ndarray:
        """The standard error of each row's score, for a model of one output."""
        positions, variances = self.locate(columns), np.zeros(len(columns[0]))
        for _, intercept, tables in self._posterior_deviations():
            for rows in blocks(len(variances), CHUNK_ROWS):
                at = {j: x[rows] for j, x in positions.items()}
                errors = sum((self.read(t, table, at) for t, table in tables.items()), intercept)
                variances[rows] += np.sum(errors**2, axis=1)
        for t, table in enumerate(self.stderr or ()):
            variances += self.read(t, table.astype(float), positions)[:, 0] ** 2
        return self.scale * np.sqrt(variances)

    def purifying_weights(self, t: int) -> np.ndarray:
        """The weights under which term t, a pair, averages to 0 along each of its features."""
        first, second = self.dependence[t - len(self.bases)]
        return first @ second.T

    def local_frequencies(self, t: int) -> np.ndarray:
        """The fraction of the training rows in or near each cell of term t, a pair."""
        first, second = (_nearness(basis.axis) for basis in self.term_bases(self.terms[t]))
        return first @ self.weights[t] @ second

    @cached_property
    def effects(self) -> EffectTables:
        return self.effects_after(self.n_rounds)

    def effects_after(self, n_rounds: int) -> EffectTables:
        """The model after so many rounds."""
        intercept, tables = self._tables(self.scale * self.totals(n_rounds), self.directions)
        return EffectTables(self.start + intercept, tables)

    def _tables(self, rows: sparse.csr_array, directions: np.ndarray | None = None) -> EffectTables:
        """What each row of amplitudes makes, with pairs purified and every term centred."""
        intercept, tables = np.zeros(rows.shape[0]), []
        for term, amplitudes in zip(self.terms, self.by_term(rows), strict=True):
            intercept += amplitudes[-1]
            tables.append(_sum_atoms(self.term_bases(term), amplitudes[:-1]))

        n_features = len(self.bases)
        for t in range(n_features, len(self.terms)):
            tables[t], mean, *parts = split_pair(
                tables[t], self.weights[t], self.purifying_weights(t)
            )
            intercept += mean
            for j, moved in zip(self.terms[t], parts, strict=True):
                tables[j] += read_curve(moved, self.pair_bases[j].positions)

        if directions is not None:
            for j in np.flatnonzero(directions).tolist():
                self._enforce_direction(tables, j, directions[j])

        for table, weights in zip(tables[:n_features], self.weights, strict=False):
            mean = weights @ table
            intercept += mean
            table -= mean
            table[OTHER] = 0  # A label that training never showed has no effect,
            table[MISSING] *= weights[MISSING] > 0  # nor has a missing value if none was seen.
        return EffectTables(intercept, tables)

    def _enforce_direction(self, tables: list[np.ndarray], j: int, direction: int) -> None:
        """Make F go exactly in feature j's direction. The amplitudes do so only to some digits."""
        n_known = self.axes[j].n_known
        from_pairs = np.zeros((n_known, 1))
        for term, table in zip(self.terms, tables, strict=True):
            if len(term) == 2 and j in term:
                along = direction * np.moveaxis(table, term.index(j), 0)
                # Adding the terms up rounds again, and a flat stretch could then dip.
                margin = TILT * np.abs(table).max() / n_known
                from_pairs[1:] += np.cumsum(
                    self.pair_bases[j].min_increments(along) - margin, axis=0
                )
        least = direction * tables[j][:n_known] + from_pairs
        tables[j][:n_known] = direction * (np.maximum.accumulate(least) - from_pairs)

    def locate(self, columns: list[np.ndarray]) -> dict[int, np.ndarray]:
        """The rows' positions on each feature's own axis."""
        return {
            j: axis.locate(x) for j, (axis, x) in enumerate(zip(self.axes, columns, strict=True))
        }

    def read(self, t: int, table: np.ndarray, positions: dict[int, np.ndarray]) -> np.ndarray:
        """A table of term t at these positions, with a row for each."""
        if len(self.terms[t]) == 1:
            return read_curve(table, positions[t])
        return _read_map(
            table, *(on_pair_axis(self.pair_bases[j], positions[j]) for j in self.terms[t])
        )


def on_pair_axis(basis: Basis, positions: np.ndarray) -> np.ndarray:
    """Positions on a feature's own axis, as those on the coarser one of its pairs."""
    return read_curve(basis.positions[:, None], positions)[:, 0]


def _nearness(axis: Axis) -> np.ndarray:
    """How near each node is to each, from 1 down to 0. A label is near only to itself."""
    nearness, places = np.eye(axis.n_nodes), np.linspace(0, 1, n := len(axis.values))
    nearness[:n, :n] = np.maximum(1 - np.abs(places[:, None] - places) / NEAR, 0)
    return nearness


def _sum_atoms(bases: list[Basis], amplitudes: np.ndarray) -> np.ndarray:
    """The table over the nodes of one or two bases that these amplitudes make."""
    if len(bases) == 1:
        return bases[0].heights.T @ amplitudes
    first, second = (basis.heights for basis in bases)
    n_outputs = amplitudes.shape[1]
    along_first = first.T @ amplitudes.reshape(first.shape[0], second.shape[0] * n_outputs)
    return second.toarray().T @ along_first.reshape(len(along_first), -1, n_outputs)


def read_curve(table: np.ndarray, positions: np.ndarray) -> np.ndarray:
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
