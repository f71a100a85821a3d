"""One feature, or one pair, while it is being fitted: its tables of the rows, and its atoms."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from skewlearn.additive import loops
from skewlearn.additive.basis import Basis
from skewlearn.additive.loops import LANES, TINY, Positions, Runs, Sides
from skewlearn.additive.model import on_pair_axis

_RUNS: WeakKeyDictionary[Basis, dict[Any, Runs]] = WeakKeyDictionary()  # Pairs share their bases.


def locate(features: Sequence[int], bases: list[Basis], columns: list[np.ndarray]) -> Positions:
    """The rows' positions on a term's axes, from those on each feature's own."""
    width = bases[-1].axis.n_nodes
    if len(features) == 1:
        return np.zeros(0), columns[features[0]], width
    first, second = map(on_pair_axis, bases, (columns[j] for j in features))
    return first, second, width


class Term:
    """One feature or one pair, at the rows of the sample. Its constant follows its other atoms."""

    def __init__(
        self, features: tuple[int, ...], bases: list[Basis], columns: list[np.ndarray]
    ) -> None:
        self.features, self.bases = features, bases
        self.shape = tuple(basis.axis.n_nodes for basis in bases)
        self.positions = locate(features, bases, columns)
        levels = reduce(np.add.outer, [basis.levels for basis in bases])
        self.levels = np.append(levels, np.inf)
        self.atoms = np.flatnonzero(np.isfinite(self.levels))  # Those that may be selected.
        # For each output, what the rows beyond the sample add to the tables of gradient (were the
        # term 0) and of curvature.
        self.outside: np.ndarray | None = None
        self._sides: dict[tuple[int, Any], Sides] = {}

    def sides(self, power: int = 1, dtype: Any = np.float32) -> Sides:
        """The atoms' heights to this power, as the compiled loops take them."""
        if (power, dtype) not in self._sides:
            runs = [_runs(basis, power, dtype, len(self.bases) == 1) for basis in self.bases]
            one_node = np.array([0, 1]), np.array([0]), np.ones(1, dtype), 1
            self._sides[power, dtype] = runs[0] if len(runs) == 2 else one_node, runs[-1]
        return self._sides[power, dtype]

    def table(self, amplitudes: np.ndarray) -> np.ndarray:
        """The table that these amplitudes make, in double precision."""
        used = np.flatnonzero(np.abs(amplitudes[:-1]) @ np.ones(LANES))
        return loops.to_cells(amplitudes[used], used, self.sides(1, np.float64)) + amplitudes[-1]

    def tabulate(self, g: np.ndarray, h: Any = None, F: Any = None) -> np.ndarray:
        """The table of the rows' values g, or g + h F."""
        table = np.zeros((math.prod(self.shape), LANES), np.float32)
        loops.tabulate(self.positions, g, h, F, table)
        return table

    def curvature(self, output: int, h: np.ndarray) -> np.ndarray:
        """The table of curvature over all the rows, given that at the sample's."""
        H = self.tabulate(h)
        return H if self.outside is None else H + self.outside[output, 1]

    def outside_change(self, output: int, table: np.ndarray) -> np.ndarray | int:
        """What a table adds to the gradient beyond the sample. Its level is left to the sample."""
        if self.outside is None:
            return 0
        H = self.outside[output, 1]
        return H * (table - np.sum(H * table, axis=0) / (H.sum(axis=0, dtype=float) + TINY))

    def gradient(self, output: int, amplitudes: np.ndarray, *per_row: np.ndarray) -> np.ndarray:
        """The table of gradient over all the rows at these amplitudes, given the sample's."""
        G = self.tabulate(*per_row)
        if self.outside is not None:
            G += self.outside[output, 0] + self.outside_change(output, self.table(amplitudes))
        return G

    def sums(self, table: np.ndarray, power: int = 1) -> np.ndarray:
        """Each selectable atom's sum against a table."""
        return loops.to_atoms(table, self.atoms, self.sides(power))


def _runs(basis: Basis, power: int, dtype: Any, with_constant: bool) -> Runs:
    known = _RUNS.setdefault(basis, {})
    if (power, dtype) not in known:
        heights, n_nodes = basis.heights, basis.axis.n_nodes
        starts, values = heights.indptr.astype(np.int64), heights.data**power
        first_nodes = np.append(heights.indices, 0)[starts[:-1]].astype(np.int64)
        if with_constant:
            starts, first_nodes = np.append(starts, starts[-1] + n_nodes), np.append(first_nodes, 0)
            values = np.append(values, np.ones(n_nodes))
        known[power, dtype] = starts, first_nodes, values.astype(dtype), n_nodes
    return known[power, dtype]
