"""One feature, or one pair, while it is being boosted, and its monotonic constraints.

The sum of the terms increases with a feature, whatever the others are, if the terms' minimum
increments add up to 0 or more. So after each step, add to the term the increase that the other
terms guarantee, take the isotonic regression, and subtract their part again. A pair may decrease
wherever its feature's own effect makes up for it.
"""

import math
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import isotonic_regression

from skewlearn.additive import loops
from skewlearn.additive.basis import Basis, nearest_nodes, penalised_levels
from skewlearn.additive.loops import LANES, Runs

# An atom's prior is 2^-(a slope times its level). This complexity penalty favours smooth effects.
LEVEL_SLOPE = 1.2
# A pair's level is the sum of two, so it needs a gentler slope, or no narrow pair would get in.
PAIR_LEVEL_SLOPE = 0.7

ODDS = 20  # So a null pair is significant at about one level in a hundred.
MAX_LEVEL = 20  # Above that of any atom that may be chosen.
MIN_DECREASE = 1e-30  # So that a step is recorded even if a constraint has all but undone it.
ROUNDING = 1e-7  # Of float32. A smaller correction is none.
NEVER = 1e30  # A threshold that no score reaches. Fast maths may not be handed infinity.

EMPTY_CELL = 1e-6  # Its weight, over the mean: it follows the cells with rows, and moves none.
N_TURNS = 3  # Sorting along one feature disturbs the other a little less each time.


class PackedBasis(NamedTuple):
    """A basis as the compiled loops take it."""

    heights: Runs
    squared: Runs

    @classmethod
    def of(cls, heights: sparse.csr_array) -> "PackedBasis":
        starts, first_nodes, values, n_nodes = runs = loops.as_runs(heights)
        return cls(runs, (starts, first_nodes, values * values, n_nodes))


CONSTANT_BASIS = PackedBasis.of(sparse.csr_array([[1.0]]))  # The first side of a single feature.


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


class Increment(NamedTuple):
    """What one visit added to a term: a row for each output, of amplitudes and then a constant.

    Few atoms move in a visit, so only their entries are kept.
    """

    places: np.ndarray  # In the flattened rows.
    values: np.ndarray
    width: int

    def has_atoms(self) -> bool:
        return bool(self.values[(self.places + 1) % self.width > 0].any())


class BoostedTerm:
    """A term's table so far, in every output and lane, and what it takes to add to it."""

    def __init__(
        self,
        features: tuple[int, ...],
        bases: list[Basis],
        sides: list[PackedBasis],
        nodes: Sequence[np.ndarray],
        n_outputs: int,
    ) -> None:
        shape = tuple(basis.axis.n_nodes for basis in bases)
        coarse = [nearest_nodes(basis.positions) for basis in bases]
        self.grid = Grid(features, shape, coarse)
        self.cells = self.grid.cells(nodes)
        self.bases = bases
        # The direction in which the sum of all the terms must go along each feature; or 0.
        self.directions = [0] * len(bases)
        self.all_terms = [self]
        self.heights, self.squared = zip(*(CONSTANT_BASIS, *sides)[-2:], strict=True)
        levels = [b.levels for b in bases] if len(bases) == 2 else [penalised_levels(bases[0])]
        self.levels = reduce(np.add.outer, [side.astype(np.float32) for side in levels]).ravel()
        self.priors = _priors(self.levels, is_pair=len(bases) == 2)
        self.critical_scores = _critical_scores(self.levels, self.priors)
        # The finest level that each lane may use. A pair must first show that it is real.
        self.max_level = np.full((n_outputs, LANES), -1.0 if len(bases) == 2 else np.inf)
        self.table = np.zeros((n_outputs, math.prod(shape), LANES), np.float32)
        # The last visit: its threshold, top score and decrease in the loss, and the rounds since.
        self.last_threshold = self.top_score = self.decrease = 0.0
        self.rounds_skipped = 0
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
    ) -> Increment | None:
        """Add the atoms that score over the threshold, and update the rows' F and g to match.

        Returns what was added, on average over the lanes, unless none has moved.
        """
        self.top_score, self.decrease, self.rounds_skipped = 0.0, 0.0, 0
        self.last_threshold = threshold
        width, places, values = len(self.priors) + 1, [], []
        for k, table in enumerate(self.table):
            measured = self._curvatures.get(k) or self._measure(self.curvatures(k, h), ridge)
            if is_quadratic:
                self._curvatures[k] = measured
            score, decrease, atoms, amplitudes = loops.visit(
                self.cells,
                F[k],
                g[k],
                h[k],
                table,
                *self._outside[k],
                *measured,
                self.heights,
                self.levels,
                self.critical_scores,
                self.max_level[k],
                noise,
                min(threshold, NEVER),
                ridge,
            )
            if decrease and any(self.directions):
                rise, corrected, by = self._constrain(k, measured[0], F, g, h)
                decrease = max(decrease - rise, MIN_DECREASE)
                atoms, amplitudes = np.append(atoms, corrected), np.append(amplitudes, by)
            self.top_score, self.decrease = max(self.top_score, score), self.decrease + decrease
            places.append(atoms + k * width)
            values.append(amplitudes)
        added = Increment(np.concatenate(places), np.concatenate(values), width)
        return added if self.decrease else None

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
        loops.move(*rows, self.table[output], *self._outside[output], change.astype(np.float32))

    def table_of(self, atoms: np.ndarray, amplitudes: np.ndarray) -> np.ndarray:
        """The table that these atoms make. They come in rising order, so any constant is last."""
        n_atoms = np.searchsorted(atoms, len(self.priors))
        in_lanes = np.repeat(amplitudes[:n_atoms, None].astype(np.float32), LANES, axis=1)
        table = loops.to_cells(atoms[:n_atoms].astype(np.int64), in_lanes, self.heights)
        return table[:, 0] + amplitudes[n_atoms:].sum()

    def corrections(self, output: int, table: np.ndarray, H: np.ndarray) -> np.ndarray:
        """What must be added to this table for the sum of all terms to keep its directions."""
        shape = *self.grid.shape, LANES
        with_others = table.reshape(shape).astype(float)
        for axis, (j, direction) in enumerate(
            zip(self.grid.features, self.directions, strict=True)
        ):
            if direction:
                others = [t for t in self.all_terms if j in t.grid.features and t is not self]
                rises = [other.min_increments(output, j, direction) for other in others]
                assured = direction * guaranteed_curve(rises, self.bases[axis], LANES)
                np.moveaxis(with_others, axis, -2)[:] += assured
        nearest = nearest_monotone(with_others, H.reshape(shape), self.directions)
        return (nearest - with_others).reshape(table.shape)

    def min_increments(self, output: int, feature: int, direction: int) -> np.ndarray:
        """How far the term goes in this direction, at least, between the feature's own nodes."""
        axis = self.grid.features.index(feature)
        table = direction * self.table[output].reshape(*self.grid.shape, LANES)
        return self.bases[axis].min_increments(np.moveaxis(table, axis, 0))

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
        loops.tabulate(self.cells, per_row, table)
        return table

    def _measure(self, H: np.ndarray, ridge: float) -> tuple[np.ndarray, ...]:
        """The table of curvature, and what `measure_atoms` makes of it."""
        return H, *loops.measure_atoms(H, self.heights, self.squared, self.priors, ridge)


def _priors(levels: np.ndarray, *, is_pair: bool) -> np.ndarray:
    return np.exp2(-(PAIR_LEVEL_SLOPE if is_pair else LEVEL_SLOPE) * levels)


def _critical_scores(levels: np.ndarray, priors: np.ndarray) -> np.ndarray:
    """The score of each atom that standard normal noise seldom gives to any atom at least as wide.

    The largest of n standard normals is seldom above sqrt(2 log n), and `ODDS` adds a margin.
    """
    whole_levels = np.minimum(levels, MAX_LEVEL).astype(int)
    n_rivals = np.maximum(np.cumsum(np.bincount(whole_levels)), 1)
    z_squared = 2 * np.log(ODDS * n_rivals).astype(np.float32)
    return np.sqrt(z_squared[whole_levels] * priors)


def guaranteed_curve(rises: list[np.ndarray], basis: Basis, n_lanes: int) -> np.ndarray:
    """A curve on the basis's nodes that nowhere rises faster than these least rises together."""
    curve, n_known = np.zeros((basis.axis.n_nodes, n_lanes)), basis.axis.n_known
    if rises and n_known > 1:
        places = basis.positions[:-2]
        slopes = sum(rises) / np.diff(places)[:, None]
        first_steps = np.searchsorted(places, np.arange(n_known - 1))
        curve[1:n_known] = np.cumsum(np.minimum.reduceat(slopes, first_steps), axis=0)
    return curve


def nearest_monotone(table: np.ndarray, H: np.ndarray, directions: list[int]) -> np.ndarray:
    """The table nearest in least squares, with weights H, that goes in each axis's direction.

    The last axis holds the lanes. With two directions the result is monotone, and nearly nearest.
    """
    table = table.astype(float)
    weights = H + (EMPTY_CELL * H.mean(dtype=float) or 1.0)
    # Views with the axis last and rising. Its last two nodes, missing and other, have no order.
    views = [
        [np.moveaxis(array, axis, -1)[..., :-2][..., ::direction] for array in (table, weights)]
        for axis, direction in enumerate(directions)
        if direction and table.shape[axis] > 3
    ]
    for values, along in views * (N_TURNS if len(views) > 1 else 1):
        values[...] = _isotonic_rows(values, along)
    if len(views) > 1:
        # Half way between the least rising table above and the greatest below. Unlike least
        # squares, this keeps the order along the other axis.
        values = views[0][0]
        above = np.maximum.accumulate(values, axis=-1)
        below = np.minimum.accumulate(values[..., ::-1], axis=-1)[..., ::-1]
        values[...] = (above + below) / 2
    return table


def _isotonic_rows(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Isotonic regression of all rows in one call, each lifted above the one before."""
    lifts = 2 * np.ptp(values) * np.arange(values[..., 0].size).reshape(*values.shape[:-1], 1)
    fitted = isotonic_regression((values + lifts).ravel(), weights=weights.ravel()).x
    return fitted.reshape(values.shape) - lifts
