"""The atoms of all the terms, numbered as the columns of `AdditiveModel.amplitudes` are."""

from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np

from skewlearn._threads import blocks
from skewlearn.additive import loops
from skewlearn.additive.terms import Term

WINDOW, REACH = 2.0, 6  # In bumps: the standard deviation and the reach of a bump's neighbourhood.
BLOCK_ROWS = 512  # Of a design matrix, so that a block stays in the processor's cache.


class Dictionary:
    """The atoms of some terms, end to end. Those of single features, their *own*, come first.

    A *layer* is one term's atoms of one level. Constants and corrections are in layers of their
    own, and cannot be selected.
    """

    def __init__(self, terms: list[Term]) -> None:
        self.terms, self.n_features = terms, sum(len(term.features) == 1 for term in terms)
        sizes = [len(term.levels) for term in terms]
        self.starts = np.cumsum([0, *sizes])
        self.slices = [slice(*ends) for ends in pairwise(self.starts.tolist())]
        self.constant = self.starts[1] - 1  # The first term's, which serves as the intercept.
        self.term_of = np.repeat(np.arange(len(terms)), sizes)
        self.is_own = self.term_of < self.n_features

        self.levels = levels = np.concatenate([term.levels for term in terms])
        self.is_selectable = np.isfinite(levels)
        finite = np.where(self.is_selectable, levels, 0)
        self.n_levels = int(finite.max()) + 2
        self.layers = self.term_of * self.n_levels + np.minimum(levels, self.n_levels - 1).astype(
            int
        )
        self.n_peers = self.layer_sums()

        lowest = np.minimum.reduceat(levels, self.starts[:-1])[self.term_of]
        highest = np.maximum.reduceat(finite, self.starts[:-1])[self.term_of]
        self.is_coarsest = (levels == lowest) & self.is_selectable
        self.is_node = self.is_own & (levels == highest) & (levels > 0)  # One value, or one label.
        self.is_label = self.is_node & self.is_coarsest
        self._bumps = np.flatnonzero(self.is_own & ~self.is_node & (finite > 0))
        self._slots = np.cumsum(1 + REACH * (np.diff(self.layers[self._bumps], prepend=-1) > 0))

    def term_sums(self, values: np.ndarray) -> np.ndarray:
        """For each term, the sum of the values at its selectable atoms."""
        return np.bincount(self.term_of, values * self.is_selectable)

    def layer_sums(self, values: np.ndarray | None = None) -> np.ndarray:
        """At each atom, the sum of the values over its layer, or else the number of atoms there.

        Like `nearby_sums`, this also takes the values of the own atoms alone.
        """
        layers = self.layers if values is None else self.layers[: len(values)]
        return np.bincount(layers, values)[layers]

    def nearby_sums(self, values: np.ndarray) -> np.ndarray:
        """At each own bump, the weighted sum of its layer's values nearby. Others keep theirs."""
        window, sums = np.exp(-0.5 * (np.arange(-REACH, REACH + 1) / WINDOW) ** 2), values.copy()
        spaced = np.bincount(self._slots, values[self._bumps], 1)
        sums[self._bumps] = np.convolve(spaced, window)[self._slots + REACH]
        return sums

    def gather(self, by_term: Iterable[np.ndarray]) -> np.ndarray:
        """Values at each term's selectable atoms, as one array with 0 at the others."""
        everywhere = np.zeros(len(self.levels))
        everywhere[self.is_selectable] = np.concatenate(list(by_term))
        return everywhere


class Atoms:
    """Some of a dictionary's atoms. Amplitudes and sums have a row for each of these `columns`."""

    def __init__(self, dictionary: Dictionary, is_chosen: np.ndarray) -> None:
        self.columns = np.flatnonzero(is_chosen)
        ends = np.searchsorted(self.columns, dictionary.starts).tolist()
        self.parts = [
            (term, self.columns[a:b] - own.start, slice(a, b))
            for term, own, (a, b) in zip(
                dictionary.terms, dictionary.slices, pairwise(ends), strict=True
            )
            if b > a
        ]

    def add_to(self, F: np.ndarray, amplitudes: np.ndarray, power: int = 1) -> list[np.ndarray]:
        """Add the atoms to the rows' scores F, in its precision, and return each term's table."""
        amplitudes, tables = amplitudes.astype(F.dtype, copy=False), []
        for term, atoms, own in self.parts:
            tables.append(loops.to_cells(amplitudes[own], atoms, term.sides(power, F.dtype.type)))
            loops.look_up(term.positions, tables[-1], F)
        return tables

    def sums(
        self, output: int, g: np.ndarray, tables: list[np.ndarray], *, is_change: bool
    ) -> np.ndarray:
        """Each atom's sum against the gradient, which is g in the sample at these tables.

        If both are changes, so is the result.
        """
        sums = []
        for (term, atoms, _), table in zip(self.parts, tables, strict=True):
            G = term.tabulate(g)
            if term.outside is not None:
                G += term.outside_change(output, table) + (
                    0 if is_change else term.outside[output, 0]
                )
            sums.append(loops.to_atoms(G, atoms, term.sides()))
        return np.concatenate(sums)

    def design(self, n_rows: int) -> Iterator[tuple[slice, np.ndarray]]:
        """Blocks of rows, each with every atom's heights there."""
        factors = []
        for term, atoms, own in self.parts:
            sides = term.sides(1, np.float64)
            heights = map(loops.dense, sides, np.divmod(atoms, len(sides[1][1])))
            factors.append((term.positions, (*heights, own.start)))
        for rows in blocks(n_rows, BLOCK_ROWS):
            block = np.empty((rows.stop - rows.start, len(self.columns)))
            for (first, second, _), heights_and_start in factors:
                loops.products(first[rows], second[rows], *heights_and_start, block)
            yield rows, block
