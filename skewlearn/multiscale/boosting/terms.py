"""One feature, or one pair, while it is being boosted."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy import sparse

from skewlearn.multiscale.atoms import nearest_nodes
from skewlearn.multiscale.basis import Basis
from skewlearn.multiscale.boosting import tables
from skewlearn.multiscale.boosting.tables import LANES, Matrix

# An atom's prior is 2^-(a slope times its level). Each level has twice the bumps of the last, and
# so twice the chances to fit noise; a slope a little over 1 offsets that.
LEVEL_SLOPE = 1.2
# A pair's level is the sum of two, so it needs a gentler slope, or no narrow pair would get in.
PAIR_LEVEL_SLOPE = 0.7
PAIR_HANDICAP = 1  # Halves a pair's prior, so that a single feature explains what it can.
NEVER = 1e30  # A threshold that no score reaches. Fast maths may not be handed infinity.


class Side(NamedTuple):
    """A basis as the compiled loops take it."""

    to_atoms: Matrix
    to_atoms_squared: Matrix
    to_nodes: Matrix

    @classmethod
    def of(cls, heights: sparse.csr_array) -> "Side":
        starts, atoms, values, n_atoms = to_atoms = tables.as_matrix(heights.T.tocsr())
        return cls(to_atoms, (starts, atoms, values * values, n_atoms), tables.as_matrix(heights))


NO_SIDE = Side.of(sparse.csr_array([[1.0]]))  # The second side of a single feature.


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
        both_sides = (*sides, NO_SIDE)[:2]
        self.to_atoms, self.to_atoms_squared, self.to_cells = zip(*both_sides, strict=True)
        self.priors = _priors(bases)
        self.table = np.zeros((n_outputs, math.prod(shape), LANES), np.float32)
        self.top_score = 0.0  # At the last visit,
        self.rounds_rested = 0  # which was so long ago.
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
        threshold: float,
        ridge: float,
        is_quadratic: bool,
    ) -> np.ndarray:
        """Add the atoms that score over the threshold, and update the rows' F and g to match.

        Returns what was added in lane 0: for each output, the amplitudes and then a constant.
        """
        self.top_score, self.rounds_rested = 0.0, 0
        added = np.zeros((len(F), len(self.priors) + 1), np.float32)
        for k, table in enumerate(self.table):
            measured = self._curvatures.get(k) or self._measure(h[k], self._outside[k][1], ridge)
            if is_quadratic:
                self._curvatures[k] = measured
            score = tables.visit(
                self.cells,
                F[k],
                g[k],
                h[k],
                table,
                *self._outside[k],
                *measured,
                self.to_atoms,
                self.to_cells,
                min(threshold, NEVER),
                ridge,
                added[k],
            )
            self.top_score = max(self.top_score, score)
        return added

    def _measure(self, h: np.ndarray, outside: np.ndarray, ridge: float) -> tuple[np.ndarray, ...]:
        """The table of curvature, and what `measure_atoms` makes of it."""
        H = outside.copy() if len(outside) else np.zeros(self.table.shape[1:], np.float32)
        tables.tabulate(self.cells, h, H)
        return H, *tables.measure_atoms(H, self.to_atoms, self.to_atoms_squared, self.priors, ridge)


def _priors(bases: list[Basis]) -> np.ndarray:
    levels = reduce(np.add.outer, [basis.levels for basis in bases]).ravel()
    is_pair = len(bases) == 2
    halvings = PAIR_LEVEL_SLOPE * levels + PAIR_HANDICAP if is_pair else LEVEL_SLOPE * levels
    return (2.0**-halvings).astype(np.float32)
