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
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import ndtri

from skewlearn._numba import compiled
from skewlearn.additive.basis import Axis, Basis
from skewlearn.additive.purification import Factors, split_pair

MISSING, OTHER = -2, -1  # The last two nodes of every axis.
TILT = 1e-8  # Of a pair's size, and the same.
NEAR = 0.1  # Of a numeric axis: about the width of a pair's middling bumps.
BAND_QUANTILE = 0.975  # The upper edge of a 95% band,
Z_95 = float(ndtri(BAND_QUANTILE))  # which lies so far from the effect.


class EffectTables(NamedTuple):
    """The intercept, and a table for each term. The last axis of each is the output."""

    intercept: np.ndarray
    tables: list[np.ndarray]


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
    # Of each table of `effects`, in units of `scale`. The oldest saved files have none.
    stderr: list[np.ndarray] | None = None
    directions: np.ndarray | None = None  # In which F must go along each feature, or 0.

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

    def term_amplitudes(self, n_rounds: int) -> Iterator[np.ndarray]:
        """Each term's amplitudes and then its constant, after so many rounds."""
        totals = (self.scale * self.totals(n_rounds)).T.tocsr()
        # One at a time, since many classes make them large.
        for columns in self.columns_by_term():
            yield totals[columns].toarray()

    def without_unused_atoms(self) -> "AdditiveModel":
        """The same model in far fewer bytes: a feature's atoms that no round added are empty."""
        uses = np.bincount(self.amplitudes.indices, minlength=self.amplitudes.shape[1])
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

    def standard_errors(self) -> list[np.ndarray]:
        """Those of each table of `effects`."""
        if self.stderr is None:
            raise ValueError(
                "This model was saved by a release that had no bands. Fit it again to get them."
            )
        return [self.scale * table.astype(float) for table in self.stderr]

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
        """The tables, with each pair's one-feature parts moved out and every term centred."""
        intercept = self.start.copy()
        tables = []
        for term, amplitudes in zip(self.terms, self.term_amplitudes(n_rounds), strict=True):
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

        if self.directions is not None:
            for j in np.flatnonzero(self.directions).tolist():
                self._enforce_direction(tables, j, self.directions[j])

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

    def read(self, columns: list[np.ndarray], tables: list[np.ndarray]) -> Iterator[np.ndarray]:
        """Each term's table at each row, with shape (rows, outputs)."""
        fine = [axis.locate(column) for axis, column in zip(self.axes, columns, strict=True)]
        coarse = {
            j: read_curve(basis.positions[:, None], fine[j])[:, 0]
            for j, basis in self.pair_bases.items()
        }
        for term, table in zip(self.terms, tables, strict=True):
            if len(term) == 1:
                yield read_curve(table, fine[term[0]])
            else:
                yield _read_map(table, coarse[term[0]], coarse[term[1]])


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


def effect_table(
    model: AdditiveModel, t: int, names: list[str], outputs: list[int], classes: Any
) -> Any:
    """Term t, whose features have these names. `classes` name the outputs, if there are several."""
    mass, axes = model.weights[t], [basis.axis for basis in model.term_bases(model.terms[t])]
    margins = [mass] if len(axes) == 1 else [mass.sum(axis=1), mass.sum(axis=0)]
    listed = [_listed_nodes(axis, margin) for axis, margin in zip(axes, margins, strict=True)]
    output, *nodes = (grid.ravel() for grid in np.meshgrid(outputs, *listed, indexing="ij"))

    effect = model.effects.tables[t][(*nodes, output)]
    margin = Z_95 * model.standard_errors()[t][(*nodes, output)]
    results = {"effect": effect, "lower": effect - margin, "upper": effect + margin}
    results["share"] = mass[tuple(nodes)]
    columns = {"class": classes[output]} if len(outputs) > 1 else {}
    for name, axis, at in zip(names, axes, nodes, strict=True):
        while name in results or name in columns:
            name += " (value)"
        values = axis.node_values()[at]
        columns[name] = pd.DatetimeIndex(values, tz="UTC") if axis.has_zone else values
    return pd.DataFrame(columns | results)


def _listed_nodes(axis: Axis, margin: np.ndarray) -> np.ndarray:
    """The nodes in their natural order, then missing and other labels if any row had them."""
    return np.append(axis.nodes_in_order(), axis.n_known + np.flatnonzero(margin[axis.n_known :]))
