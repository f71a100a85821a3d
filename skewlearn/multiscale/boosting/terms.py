"""One feature, or one pair, while it is being boosted."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy import sparse

from skewlearn.multiscale.atoms import charged_levels, nearest_nodes
from skewlearn.multiscale.basis import Basis
from skewlearn.multiscale.boosting import tables
from skewlearn.multiscale.boosting.history import Added
from skewlearn.multiscale.boosting.monotone import assured_curve, nearest_monotone
from skewlearn.multiscale.boosting.tables import LANES, Runs

# An atom's prior is 2^-(a slope times its level). Each level has twice the bumps of the last, and
# so twice the chances to fit noise; a slope a little over 1 offsets that.
LEVEL_SLOPE = 1.2
# A pair's level is the sum of two, so it needs a gentler slope, or no narrow pair would get in.
PAIR_LEVEL_SLOPE = 0.7

ODDS = 20  # So an idle pair passes for a real one at one level in a hundred or so.
MAX_LEVEL = 20  # Above that of any atom that may be chosen.
NO_FALL = 1e-30  # For a step that a constraint has all but undone, and that must still be recorded.
ROUNDING = 1e-7  # Of float32. A smaller correction is none.
NEVER = 1e30  # A threshold that no score reaches. Fast maths may not be handed infinity.


class Side(NamedTuple):
    """A basis as the compiled loops take it."""

    heights: Runs
    squared: Runs

    @classmethod
    def of(cls, heights: sparse.csr_array) -> "Side":
        starts, first_nodes, values, n_nodes = runs = tables.as_runs(heights)
        return cls(runs, (starts, first_nodes, values * values, n_nodes))


NO_SIDE = Side.of(sparse.csr_array([[1.0]]))  # The first side of a single feature.


class Grid(NamedTuple):
    """A term's cells: all that a scan of more rows needs to know of it."""

    features: tuple[int, ...]
    shape: tuple[int, ...]
    coarse_nodes: list[np.ndarray]  # The node that each of a feature's own nodes falls in.

    def cells(self, nodes: Sequence[np.ndarray]) -> np.ndarray:
        """Each row's cell, from its node in every feature."""
        if len(self.features) == 1:
            return nodes[self.features[0]]
        sides = zip(self.coarse_nodes, self.features, strict=True)
        first, second = (coarse.take(nodes[j]) for coarse, j in sides)
        return first * np.uint16(self.shape[1]) + second


class BoostedTerm:
    """A term's table so far, in every output and lane, and what it takes to add to it."""

    def __init__(
        self,
        features: tuple[int, ...],
        bases: list[Basis],
        sides: list[Side],
        nodes: Sequence[np.ndarray],
        n_outputs: int,
    ) -> None:
        shape = tuple(basis.axis.n_nodes for basis in bases)
        coarse = [nearest_nodes(basis.positions) for basis in bases]
        self.grid = Grid(features, shape, coarse)
        self.cells = self.grid.cells(nodes)
        self.bases = bases
        # In which the sum of all the terms, this one's fellows, must go along each feature; or 0.
        self.directions = [0] * len(bases)
        self.fellows = [self]
        self.heights, self.squared = zip(*(NO_SIDE, *sides)[-2:], strict=True)
        levels = [b.levels for b in bases] if len(bases) == 2 else [charged_levels(bases[0])]
        self.levels = reduce(np.add.outer, [side.astype(np.float32) for side in levels]).ravel()
        self.priors = _priors(self.levels, is_pair=len(bases) == 2)
        self.convincing = _convincing_scores(self.levels, self.priors)
        # The finest level that each lane may use. A pair must first show that it is real.
        self.reach = np.full((n_outputs, LANES), -1.0 if len(bases) == 2 else np.inf)
        self.table = np.zeros((n_outputs, math.prod(shape), LANES), np.float32)
        # The last visit: its threshold, its top score, the fall in the loss, and the rounds since.
        self.last_threshold = self.top_score = self.fall = 0.0
        self.rounds_rested = 0
        self.set_outside(None)

    def set_outside(self, outside: np.ndarray | None) -> None:
        """Count in, from now on, each output's tables of gradient and curvature at other rows."""
        no_cells = np.zeros((len(self.table), 2, 0, LANES), np.float32)
        self._outside = [tuple(pair) for pair in (no_cells if outside is None else outside.copy())]
        self._curvatures: dict[int, tuple[np.ndarray, ...]] = {}

    def visit(
        self,
        F: np.ndarray,
        g: np.ndarray,
        h: np.ndarray,
        noise: float,
        threshold: float,
        ridge: float,
        is_quadratic: bool,
    ) -> Added | None:
        """Add the atoms that score over the threshold, and update the rows' F and g to match.

        Returns what was added, on average over the lanes, unless none has moved.
        """
        self.top_score, self.fall, self.rounds_rested = 0.0, 0.0, 0
        self.last_threshold = threshold
        width, places, values = len(self.priors) + 1, [], []
        for k, table in enumerate(self.table):
            measured = self._curvatures.get(k) or self._measure(self.curvatures(k, h), ridge)
            if is_quadratic:
                self._curvatures[k] = measured
            score, fall, atoms, amplitudes = tables.visit(
                self.cells,
                F[k],
                g[k],
                h[k],
                table,
                *self._outside[k],
                *measured,
                self.heights,
                self.levels,
                self.convincing,
                self.reach[k],
                noise,
                min(threshold, NEVER),
                ridge,
            )
            if fall and any(self.directions):
                rise, corrected, by = self._constrain(k, measured[0], F, g, h)
                fall = max(fall - rise, NO_FALL)
                atoms, amplitudes = np.append(atoms, corrected), np.append(amplitudes, by)
            self.top_score, self.fall = max(self.top_score, score), self.fall + fall
            places.append(atoms + k * width)
            values.append(amplitudes)
        return Added(np.concatenate(places), np.concatenate(values), width) if self.fall else None

    def gradients(self, output: int, g: np.ndarray) -> np.ndarray:
        """One output's table of the rows' gradients."""
        return self._tabulate(g[output], self._outside[output][0])

    def curvatures(self, output: int, h: np.ndarray) -> np.ndarray:
        """One output's table of the rows' curvatures."""
        return self._tabulate(h[output], self._outside[output][1])

    def move(
        self, output: int, change: np.ndarray, F: np.ndarray, g: np.ndarray, h: np.ndarray
    ) -> None:
        """Add to one output's table, and update the rows' F and g to match."""
        rows = self.cells, F[output], g[output], h[output]
        tables.move(*rows, self.table[output], *self._outside[output], change.astype(np.float32))

    def table_of(self, atoms: np.ndarray, amplitudes: np.ndarray) -> np.ndarray:
        """The table that these atoms make. They come in rising order, so any constant is last."""
        n_atoms = np.searchsorted(atoms, len(self.priors))
        in_lanes = np.repeat(amplitudes[:n_atoms, None].astype(np.float32), LANES, axis=1)
        table = tables.to_cells(atoms[:n_atoms].astype(np.int64), in_lanes, self.heights)
        return table[:, 0] + amplitudes[n_atoms:].sum()

    def corrections(self, output: int, table: np.ndarray, H: np.ndarray) -> np.ndarray:
        """What must be added to this table for the sum of all terms to keep its directions."""
        shape = *self.grid.shape, LANES
        with_others = table.reshape(shape).astype(float)
        for axis, (j, direction) in enumerate(
            zip(self.grid.features, self.directions, strict=True)
        ):
            if direction:
                others = [t for t in self.fellows if j in t.grid.features and t is not self]
                rises = [other.least_rises(output, j, direction) for other in others]
                assured = direction * assured_curve(rises, self.bases[axis], LANES)
                np.moveaxis(with_others, axis, -2)[:] += assured
        nearest = nearest_monotone(with_others, H.reshape(shape), self.directions)
        return (nearest - with_others).reshape(table.shape)

    def least_rises(self, output: int, feature: int, direction: int) -> np.ndarray:
        """How far the term goes in this direction, at least, between the feature's own nodes."""
        axis = self.grid.features.index(feature)
        table = direction * self.table[output].reshape(*self.grid.shape, LANES)
        return self.bases[axis].least_rises(np.moveaxis(table, axis, 0))

    def _constrain(
        self, output: int, H: np.ndarray, F: np.ndarray, g: np.ndarray, h: np.ndarray
    ) -> tuple[float, np.ndarray, np.ndarray]:
        """Correct the table. Returns the rise in the loss, and the atoms and amplitudes."""
        change = self.corrections(output, self.table[output], H)
        rise = np.sum(change * (self.gradients(output, g) + H * change / 2)) / LANES
        self.move(output, change, F, g, h)
        mean = change.mean(axis=1)
        cells = np.flatnonzero(np.abs(mean) > ROUNDING * np.abs(self.table[output]).max())
        # Along each axis, the last atoms are those of `with_corrections`.
        nodes = np.transpose(np.unravel_index(cells, self.grid.shape))
        n_atoms = [len(basis.levels) for basis in self.bases]
        atoms = np.ravel_multi_index(tuple((nodes + n_atoms - self.grid.shape).T), n_atoms)
        return float(rise), atoms, mean[cells].astype(np.float32)

    def _tabulate(self, per_row: np.ndarray, outside: np.ndarray) -> np.ndarray:
        table = outside.copy() if len(outside) else np.zeros(self.table.shape[1:], np.float32)
        tables.tabulate(self.cells, per_row, table)
        return table

    def _measure(self, H: np.ndarray, ridge: float) -> tuple[np.ndarray, ...]:
        """The table of curvature, and what `measure_atoms` makes of it."""
        return H, *tables.measure_atoms(H, self.heights, self.squared, self.priors, ridge)


def _priors(levels: np.ndarray, *, is_pair: bool) -> np.ndarray:
    return np.exp2(-(PAIR_LEVEL_SLOPE if is_pair else LEVEL_SLOPE) * levels)


def _convincing_scores(levels: np.ndarray, priors: np.ndarray) -> np.ndarray:
    """The score of each atom that noise of sd 1 seldom gives to any atom as wide, or wider.

    The largest of n standard normals is seldom above sqrt(2 log n), and `ODDS` adds a margin.
    """
    whole_levels = np.minimum(levels, MAX_LEVEL).astype(int)
    n_rivals = np.maximum(np.cumsum(np.bincount(whole_levels)), 1)
    z_squared = 2 * np.log(ODDS * n_rivals).astype(np.float32)
    return np.sqrt(z_squared[whole_levels] * priors)
