"""The exact spectrum of a sum of decision trees on bits.

A tree is its mean over the cube plus, for each split on a bit l, the product of psi_l, half the
difference between the two sides' means, and (1 +- psi_m) / 2 for each bit m on the path to it.
Multiplied out, a split at depth d gives a term for each subset of those d bits: 2^d in all, but
only about d^(k - 1) / (k - 1)! up to order k. All the trees are walked together, level by level.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from skewlearn._threads import blocks
from skewlearn._validation.checks import check_size
from skewlearn.walsh import terms as lists
from skewlearn.walsh.terms import TermArrays
from skewlearn.walsh.transform import walsh_transform

MAX_TABLE_BITS = 20  # On no more, a table of the whole cube is small, however deep the trees.
MAX_SORTED = 20_000_000  # Terms that are merged by sorting: a few GB at the peak.
MAX_BINNED = 2_000_000_000  # Terms that are merged in bins: about a minute.
MAX_BINS = 2**25
TERM_COST = 8  # Merging one term costs about as much as filling so many places in an array.
BLOCK_TERMS = 2**18  # Multiplied out at a time.

MISSING = 2  # The column of `Ensemble.children` after those for 0 and 1.


class Ensemble(NamedTuple):
    """A constant plus some trees, whose nodes share one set of arrays.

    A leaf has a `feature` of -1. `children` has three columns: where a node sends a 0, a 1 and a
    missing value. A leaf sends them all to itself. `may_be_continuous` says that the thresholds
    could also have come from other values between 0 and 1, so that only the paths can tell.
    """

    constant: float
    roots: np.ndarray
    feature: np.ndarray
    children: np.ndarray
    value: np.ndarray
    may_be_continuous: bool = False

    def predict(self, X: np.ndarray) -> np.ndarray:
        """The sum at each row of an integer array of bits."""
        rows, nodes = np.arange(len(X))[:, None], np.tile(self.roots, (len(X), 1))
        while (self.feature[nodes] >= 0).any():
            nodes = self.children[nodes, X[rows, self.feature[nodes]]]
        return self.constant + self.value[nodes].sum(axis=1)


class Level(NamedTuple):
    """The nodes at one depth. Each has a column of the bits on its path, and one of their values.

    The next level holds the splits' children for 0, and then their children for 1.
    """

    nodes: np.ndarray
    bits: np.ndarray
    sides: np.ndarray

    def select(self, which: np.ndarray | slice) -> "Level":
        return Level(*(field[..., which] for field in self))


def not_bits(column: int) -> ValueError:
    """The error for a model that has seen other values in this column."""
    return ValueError(
        f"This model was not fitted to bits: column {column} had other values than 0 and 1. "
        "Fit it to columns of bits, such as X > t."
    )


def spectrum_of_ensemble(trees: Ensemble, max_order: int | None) -> TermArrays:
    """The sorted terms up to `max_order`, with their coefficients."""
    mean, differences = _means(trees)
    columns = np.unique(trees.feature[trees.feature >= 0])
    n = len(columns)
    order = len(differences) if max_order is None else min(int(max_order), len(differences))
    if order == 0:
        return TermArrays(np.zeros((1, 0), np.int32), np.array([mean]))
    n_splits = enumerate(map(len, differences))
    n_terms = sum(count * lists.count_terms(depth, order - 1) for depth, count in n_splits)

    # From here on, the bits are numbered among the columns that the trees test.
    feature = np.where(trees.feature < 0, -1, np.searchsorted(columns, trees.feature))
    trees = trees._replace(feature=feature.astype(np.int32))
    has_bins = (n + 1) ** order <= min(MAX_BINS, TERM_COST * n_terms)
    limit = MAX_BINNED if has_bins else MAX_SORTED
    if n <= MAX_TABLE_BITS and n_terms > min(limit, 2**n * len(trees.roots) / TERM_COST):
        terms = lists.all_terms(n, order)[1:]
        values = walsh_transform(_table(trees, n))[lists.table_places(terms, n)]
    else:
        remedy = "Pass max_order=2, say, for the exact coefficients up to that order."
        if max_order is not None:
            remedy = "Lower max_order, or fit shallower trees."
        check_size(n_terms, limit, "terms in these trees", remedy)
        parts = _multiply_out(trees, differences, order)
        terms, values = _merge_in_bins(parts, n, order) if has_bins else _merge_by_sorting(parts)
    terms = np.where(terms < 0, -1, columns[terms])
    return TermArrays(lists.stack(np.zeros((1, 0), np.int32), terms), np.append(mean, values))


def _levels(trees: Ensemble) -> Iterator[Level]:
    no_path = (0, len(trees.roots))
    level = Level(trees.roots, np.zeros(no_path, np.int32), np.zeros(no_path, np.int8))
    while len(level.nodes):
        level = _skip_splits_on_missing(trees, level)
        yield level
        nodes, bits, sides = level.select(trees.feature[level.nodes] >= 0)
        side = np.repeat(np.array([0, 1], np.int8), len(nodes))
        level = Level(
            nodes=trees.children[nodes, :MISSING].T.ravel(),
            bits=np.tile(np.vstack([bits, trees.feature[nodes]]), 2),
            sides=np.vstack([np.tile(sides, 2), side]),
        )


def _skip_splits_on_missing(trees: Ensemble, level: Level) -> Level:
    """Pass through each split that sends all rows of bits one way, and missing values the other."""
    nodes = level.nodes
    while True:
        feature, children = trees.feature[nodes], trees.children[nodes]
        is_repeat = level.bits == feature
        is_idle = (feature >= 0) & (is_repeat.any(axis=0) | (children[:, 0] == children[:, 1]))
        if not is_idle.any():
            return level._replace(nodes=nodes)
        is_one = (is_repeat & (level.sides == 1)).any(axis=0)
        taken = np.where(is_one, children[:, 1], children[:, 0])
        # If missing values go the same way, the other side was made for some third value.
        is_strange = is_idle & (taken == children[:, MISSING])
        if trees.may_be_continuous and is_strange.any():
            raise not_bits(feature[is_strange][0])
        nodes = np.where(is_idle, taken, nodes)


def _means(trees: Ensemble) -> tuple[float, list[np.ndarray]]:
    """The mean over the cube; and, by depth, each split's mean for a 0 less its mean for a 1."""
    below, differences = np.zeros(0), []
    for nodes in reversed([level.nodes for level in _levels(trees)]):
        zero, one = np.split(below, 2)
        differences.append(zero - one)
        below = trees.value[nodes]
        below[trees.feature[nodes] >= 0] = (zero + one) / 2
    return trees.constant + below.sum(), differences[:0:-1]  # The deepest level has no splits.


def _multiply_out(
    trees: Ensemble, differences: list[np.ndarray], order: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Blocks of the splits' terms and values. Each term is a column, with its bits in any order."""
    for depth, (difference, level) in enumerate(zip(differences, _levels(trees), strict=False)):
        splits = level.select(trees.feature[level.nodes] >= 0)
        subsets = lists.all_terms(depth, order - 1).T
        subsets = np.vstack([subsets, np.full(subsets.shape[1], depth)])  # The split's own bit.
        for block in blocks(len(difference), BLOCK_TERMS / subsets.shape[1]):
            nodes, bits, sides = splits.select(block)
            # The subsets' padding of -1 picks the last row, which is padding too.
            bits = np.vstack([bits, trees.feature[nodes], np.full(len(nodes), -1, np.int32)])
            sides = np.pad(sides, [(0, 2), (0, 0)])
            signs = 1 - 2 * np.bitwise_xor.reduce(sides[subsets])
            values = signs * np.ldexp(difference[block], -depth - 1)
            yield bits[subsets].reshape(len(subsets), -1), values.ravel()


def _merge_by_sorting(
    parts: Iterable[tuple[np.ndarray, np.ndarray]],
) -> tuple[np.ndarray, np.ndarray]:
    merged = [lists.collect(lists.tidy(terms.T.copy()), values) for terms, values in parts]
    terms, values = zip(*merged, strict=True)
    return lists.collect(lists.stack(*terms), np.concatenate(values))


def _merge_in_bins(
    parts: Iterable[tuple[np.ndarray, np.ndarray]], n: int, order: int
) -> tuple[np.ndarray, np.ndarray]:
    """Far faster than sorting, in a fixed memory: a term's bits are the digits of its bin."""
    bins = np.zeros((n + 1) ** order)
    for terms, values in parts:
        np.add.at(bins, np.ravel_multi_index(terms + 1, (n + 1,) * len(terms)), values)
    filled = np.flatnonzero(bins)
    terms = np.array(np.unravel_index(filled, (n + 1,) * order), np.int32) - 1
    return _merge_by_sorting([(terms, bins[filled])])


def _table(trees: Ensemble, n: int) -> np.ndarray:
    """The sum of the trees at all 2^n rows. Each leaf adds its value to its subcube."""
    table, place_values = np.zeros(2**n), 2 ** np.arange(n)[::-1]
    for depth, level in enumerate(_levels(trees)):
        leaves = level.select(trees.feature[level.nodes] < 0)
        for block in blocks(len(leaves.nodes), BLOCK_TERMS >> (n - depth)):
            nodes, bits, sides = leaves.select(block)
            places = (place_values[bits] * sides).sum(axis=0)
            free = 2**n - 1 - place_values[bits].sum(axis=0)
            for _ in range(n - depth):
                lowest = free & -free
                places, free = np.vstack([places, places + lowest]), free - lowest
            np.add.at(table, places.ravel(), np.tile(trees.value[nodes], 2 ** (n - depth)))
    return table
