"""A feature's basis: its nodes, and the atoms (basis functions) that boosting may select.

A numeric feature is warped on to [0, 1], so that a long tail does not squeeze most rows into one
corner, and nodes are spread evenly there. Its atoms are three trends: a line in the feature's own
units, a line on the warped axis, and a parabola. Then come, for each level l, a Gaussian at each
multiple of 2^-l; and indicators of single nodes. A text feature has an atom for each label.

A saved model holds each `Axis` and `Basis` whole, so `_atoms` is free to change.
"""

from dataclasses import dataclass, replace
from itertools import repeat
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.interpolate import PchipInterpolator

from skewlearn._numba import compiled
from skewlearn._validation.columns import (
    DATES,
    DURATIONS,
    LABELS,
    NUMBERS,
    SECONDS_A_DAY,
    Format,
)

BATCH_ROWS = 1024  # Bisected in step, within the processor's first cache.

MAX_NODES = 256
LEVELS = 7  # The finest bumps are then two nodes apart. Single nodes take over from there.
PAIR_LEVELS = 6  # About the same, for a pair's fewer nodes.
MAX_LABELS = 20_000  # Nodes are numbered in 16 bits. Rarer labels share the last node.

# A pair has sqrt(rows) / PAIR_SPACING nodes a side, which leaves each cell more than one row.
PAIR_SPACING = 1.2
MIN_PAIR_NODES = 12  # Enough for a curve, however few the rows.
MAX_PAIR_NODES = 96  # A visit costs as much as its cells, which are also numbered in 16 bits.

WIDTH = 0.8  # A bump's standard deviation over its level's spacing, so that they sum to a constant.
CUTOFF = 3  # In standard deviations. A bump is lowered to meet 0 there, so its support is compact.
PARABOLA = 2  # Its place among the atoms, after the two lines.
PARABOLA_LEVEL = 3.5  # On a long tail few rows inform it, so it has a middling bump's penalty.
LABEL_LEVEL = 1  # A label has the complexity penalty of the widest bump,
MISSING_LEVEL = 0  # and being missing that of the line.
SINGLE_NODE_EXTRA = 2  # One node of n is two levels above a bump 1 / n wide,
MAX_SINGLE_NODE_LEVEL = 9  # but at most two above the finest bump.

MAX_GAP = 0.25  # In interquartile ranges. Longer gaps shrink, or an outlier would take the axis.
RANK_WEIGHT = 0.35  # Ranks give crowded values more nodes; the rest keeps a smooth effect smooth.
RANK_KNOTS = 8  # At least. Enough to follow where the rows crowd.
JITTER, TOLERANCE = 0.6, 0.005  # Ranks stray from that curve by this over sqrt(rows), plus this.
HALF = 0.500001  # Just over, so that a row half way between nodes goes up, whatever its units.
PLAIN = Format(NUMBERS)


@dataclass(frozen=True, eq=False)
class Axis:
    """The nodes of one feature: some of its values in rising order, or its commonest labels.

    Two more nodes follow them, one for missing values and one for any other label. A function of
    the feature is a table over the nodes, read by linear interpolation.
    """

    values: np.ndarray
    labels: tuple[str, ...] | None
    has_missing: bool
    kind: str = NUMBERS  # What the values are: numbers, or the days of dates or of durations.
    order: tuple[str, ...] = ()  # The labels' own order, if they were ordered categories.
    has_zone: bool | None = None  # Whether dates had a time zone. Their values are then in UTC.
    date_order: str | None = None

    @property
    def format(self) -> Format:
        """How to read a column for this axis."""
        if self.labels is not None:
            return Format(LABELS, labels=self.labels)
        return Format(self.kind, has_zone=self.has_zone, date_order=self.date_order)

    @property
    def n_known(self) -> int:
        """The number of values or labels, which is also the node for missing ones."""
        return len(self.values if self.labels is None else self.labels)

    @property
    def n_nodes(self) -> int:
        return self.n_known + 2

    def locate(self, column: np.ndarray) -> np.ndarray:
        """Each row's position among the nodes: 2.5 is half way from node 2 to node 3."""
        if self.labels is None:
            return _locate_numbers(column, self.values)
        nodes = {label: node for node, label in enumerate((*self.labels, None))}
        return np.fromiter(map(nodes.get, column, repeat(self.n_nodes - 1)), float, len(column))

    def nodes_in_order(self, limit: int | None = None) -> np.ndarray:
        """The first known nodes. Ordered categories come in their own order, not by frequency."""
        if not self.order or self.labels is None:
            return np.arange(self.n_known)[:limit]
        places = {label: place for place, label in enumerate(self.order)}
        ranks = [places.get(label, len(places)) for label in self.labels[:limit]]
        return np.argsort(ranks, kind="stable")

    def node_values(self) -> np.ndarray:
        """What each node stands for, as the user would write it."""
        if self.labels is not None:
            return np.array([*self.labels, None, "(other)"], object)
        values = np.append(self.values, np.nan)
        if self.kind == DATES:  # A float of days since 1970 is good to about a microsecond.
            return (values * SECONDS_A_DAY * 1e3).round().astype("datetime64[ms]")
        if self.kind == DURATIONS:
            return (values * SECONDS_A_DAY * 1e6).round().astype("timedelta64[us]")
        return values


@dataclass(frozen=True, eq=False)
class Basis:
    """The atoms on an axis. A pair's atoms are the products of those of two coarser bases."""

    axis: Axis
    heights: sparse.csr_array  # Of each atom (row) at each node.
    levels: np.ndarray  # Of each atom: bumps of level l are 2^-l apart.
    positions: np.ndarray  # Where on this axis each of the feature's own nodes lies.

    def min_increments(self, table: np.ndarray) -> np.ndarray:
        """The least that a table rises from each of the feature's own values to the next.

        Its first axis has this basis's nodes. The least is over the middle axis, if there is one.
        """
        steps = np.diff(table[: self.axis.n_known].astype(float), axis=0)
        least = steps.min(axis=1) if steps.ndim == 3 else steps
        places = self.positions[:-2]
        return least[places[:-1].astype(int)] * np.diff(places)[:, None]


def _locate_numbers(column: np.ndarray, values: np.ndarray) -> np.ndarray:
    if not len(values):  # Nothing but missing values was seen.
        return np.zeros(len(column))
    span = 2 ** (len(values) - 1).bit_length()  # The least power of two that covers the values.
    nodes = np.full(span + 1, np.inf)
    nodes[: len(values)], x = values / 2, column / 2  # Halves, whose differences cannot overflow.
    _to_positions(x, nodes, len(values), np.zeros(len(x), np.uint32))
    return x


@compiled
def _to_positions(x: np.ndarray, nodes: np.ndarray, missing: int, left: np.ndarray) -> None:
    """Replace each x by its position. Beyond either end, that is the end's."""
    # Bisect a batch of rows in step: no branch to mispredict, and no row waits for another.
    for first in range(0, len(x), BATCH_ROWS):
        batch, found = x[first : first + BATCH_ROWS], left[first : first + BATCH_ROWS]
        step = (len(nodes) - 1) // 2
        while step:
            for i in range(len(batch)):
                found[i] += step * (nodes[found[i] + np.uint32(step)] <= batch[i])
            step //= 2
    for i, node in enumerate(left):
        fraction = (x[i] - nodes[node]) / (nodes[node + 1] - nodes[node])
        x[i] = missing if np.isnan(x[i]) else node + (fraction if fraction > 0 else 0.0)


class WarpedAxis(NamedTuple):
    """An axis, and the places of its values on [0, 1]."""

    axis: Axis
    places: np.ndarray


def choose_nodes(column: np.ndarray, weights: np.ndarray, format: Format = PLAIN) -> WarpedAxis:
    """A feature's nodes, from a sample of the rows."""
    if column.dtype == object:
        codes = {label: code for code, label in enumerate(set(column))}
        totals = np.bincount(np.fromiter(map(codes.get, column), int), weights / weights.max())
        totals = totals.astype(np.float32).tolist()  # Rounded, so that ties stay ties in any unit.
        has_missing = codes.pop(None, None) is not None
        labels = sorted(codes, key=lambda label: (-totals[codes[label]], label))[:MAX_LABELS]
        return WarpedAxis(
            Axis(np.zeros(0), tuple(labels), has_missing, order=format.order), np.zeros(0)
        )
    known = ~np.isnan(column)
    values, inverse = np.unique(column[known], return_inverse=True)
    mass = np.bincount(inverse, weights[known])
    places = _warp(values, mass, len(inverse)) if len(values) > 1 else np.zeros(len(values))
    kept = _thin(places, mass, MAX_NODES)
    axis = Axis(
        values[kept], None, not known.all(), format.kind, (), format.has_zone, format.date_order
    )
    return WarpedAxis(axis, places[kept])


def nearest_nodes(positions: np.ndarray) -> np.ndarray:
    """Round positions on an axis."""
    return (positions + HALF).astype(np.uint16)


def feature_basis(nodes: WarpedAxis) -> Basis:
    """The atoms of a feature's own effect."""
    heights, levels = _atoms(nodes, for_pairs=False)
    return Basis(nodes.axis, heights, levels, np.arange(float(nodes.axis.n_nodes)))


def count_curves(basis: Basis) -> int:
    """The number of lines and bumps in a feature's own basis. Single nodes follow them."""
    axis = basis.axis
    n_singles = axis.n_known if axis.labels is not None or axis.n_known > 2 else 0
    return int(np.isfinite(basis.levels).sum()) - n_singles - axis.has_missing


def penalised_levels(basis: Basis) -> np.ndarray:
    """The level by which the booster judges each atom of a feature's own basis."""
    levels = basis.levels.copy()
    if len(basis.axis.values) > 2:
        levels[PARABOLA] = PARABOLA_LEVEL
    return levels


def with_corrections(basis: Basis) -> Basis:
    """The basis with one more atom at every node, to record what a constraint changes.

    Their level is infinite, so the booster never chooses them.
    """
    n_nodes = basis.axis.n_nodes
    heights = sparse.vstack([basis.heights, sparse.eye_array(n_nodes)], "csr")
    return replace(basis, heights=heights, levels=np.append(basis.levels, [np.inf] * n_nodes))


def pair_basis(nodes: WarpedAxis, n_rows: int) -> Basis:
    """The atoms that the feature brings to a pair, on a subset of its nodes."""
    fine, places = nodes
    limit = int(np.clip(np.sqrt(n_rows) / PAIR_SPACING, MIN_PAIR_NODES, MAX_PAIR_NODES))
    if fine.labels is None:
        kept = _thin(places, np.ones(len(places)), limit)
        axis, places = replace(fine, values=fine.values[kept]), places[kept]
        positions = axis.locate(fine.values)
    else:
        axis = replace(fine, labels=fine.labels[:limit])
        positions = np.arange(float(fine.n_known))
        positions[limit:] = axis.n_nodes - 1
    positions = np.append(positions, [axis.n_known, axis.n_known + 1])
    heights, levels = _atoms(WarpedAxis(axis, places), for_pairs=True)
    return Basis(axis, heights, levels, positions)


def _atoms(nodes: WarpedAxis, *, for_pairs: bool) -> tuple[sparse.csr_array, np.ndarray]:
    """Each atom's height at each node, and its level. Pairs have no parabola or single values."""
    axis, n = nodes.axis, nodes.axis.n_known
    trends = _trends(axis.values, nodes.places)[: PARABOLA if for_pairs else None]
    bumps, bump_levels = _bumps(nodes.places, PAIR_LEVELS if for_pairs else LEVELS)
    curves, curve_levels = np.vstack([trends, bumps]), np.append(np.zeros(len(trends)), bump_levels)
    if axis.labels is not None:
        singles, single_levels = np.arange(n), np.full(n, LABEL_LEVEL)
    else:  # Between two values, the line does all that single nodes could.
        singles = np.arange(n if n > 2 and not for_pairs else 0)
        level = min(np.log2(n + 1) + SINGLE_NODE_EXTRA, MAX_SINGLE_NODE_LEVEL)
        single_levels = np.full(len(singles), level)
    if axis.has_missing:
        singles, single_levels = np.append(singles, n), np.append(single_levels, MISSING_LEVEL)

    # Built by hand, since a dense row for each of 20,000 labels would take gigabytes.
    curve, node = np.nonzero(curves)
    heights = np.append(curves[curve, node], np.ones(len(singles)))
    sizes = np.append(np.bincount(curve, minlength=len(curves)), np.ones(len(singles), int))
    parts = heights, np.append(node, singles), np.append(0, np.cumsum(sizes))
    levels = np.append(curve_levels, single_levels)
    return sparse.csr_array(parts, shape=(len(levels), axis.n_nodes)), levels


def _trends(values: np.ndarray, places: np.ndarray) -> np.ndarray:
    """The straight line, the warped line and the parabola, of which two values need only one."""
    if len(places) < 2:
        return np.zeros((0, len(places)))
    halves = values / 2  # Whose differences cannot overflow.
    lines = np.array([(halves - halves[0]) / max(halves[-1] - halves[0], 1e-308), places])
    lines = 2 * (lines - np.median(lines, axis=1)[:, None])  # Centred, so two make an interaction.
    if len(places) == 2:
        return lines[1:]
    squares = lines[0] ** 2
    return np.vstack([lines, 2 * squares / max(squares.max(), 1)])


def _bumps(places: np.ndarray, max_level: int) -> tuple[np.ndarray, np.ndarray]:
    """The bumps at these places, and their levels."""
    if len(places) < 3:
        return np.zeros((0, len(places))), np.zeros(0)
    finest = min(int(np.log2(2 * len(places))), max_level)  # At most two bumps for each node.
    grid = np.arange(1, finest + 1)
    levels = np.repeat(grid, 2**grid + 1)
    centres = np.concatenate([np.arange(2**level + 1) for level in grid])
    distances = (places * 2.0 ** levels[:, None] - centres[:, None]) / WIDTH
    squares = np.minimum(distances**2, CUTOFF**2 + 1)  # exp is slow where it underflows.
    return np.maximum(np.exp(-0.5 * squares) - np.exp(-0.5 * CUTOFF**2), 0), levels


def _warp(values: np.ndarray, mass: np.ndarray, n_rows: int) -> np.ndarray:
    """asinh((x - median) / IQR) with long gaps closed, blended with the rank, on [0, 1]."""
    rank = (np.cumsum(mass) - mass / 2) / mass.sum()
    x = values / 2  # Halves, whose differences cannot overflow.
    low, median, high = np.interp([0.25, 0.5, 0.75], rank, x)
    with np.errstate(over="ignore"):  # Whatever overflows is a long gap, and is closed below.
        standard = np.clip((x - median) / max(high - low, 1e-308), -1e300, 1e300)
    closed = np.append(0, np.cumsum(np.minimum(np.diff(np.arcsinh(standard)), MAX_GAP)))
    rank = (rank - rank[0]) / (rank[-1] - rank[0])
    closed /= closed[-1]
    return (1 - RANK_WEIGHT) * closed + RANK_WEIGHT * _without_jitter(closed, rank, n_rows)


def _without_jitter(places: np.ndarray, rank: np.ndarray, n_rows: int) -> np.ndarray:
    """A smooth curve through the ranks, if they stray from it no more than a sample's would.

    That jitter would show in every effect. But where the values come in clumps, ranks part them.
    """
    if len(places) <= 4 * RANK_KNOTS:
        return rank
    n_knots = max(RANK_KNOTS, round(np.cbrt(n_rows)))  # More rows show more of their density.
    knots = np.searchsorted((places + rank) / 2, np.linspace(0, 1, n_knots) * (1 - 1e-9))
    knots = knots[np.unique(places[knots], return_index=True)[1]]
    smooth = PchipInterpolator(places[knots], rank[knots])(places)
    return smooth if np.abs(rank - smooth).max() < JITTER / np.sqrt(n_rows) + TOLERANCE else rank


def _thin(places: np.ndarray, mass: np.ndarray, limit: int) -> np.ndarray:
    """At most `limit` evenly spread places: both ends, and the median of each stretch between."""
    if len(places) <= limit:
        return np.arange(len(places))
    stretches = (places * (limit - 1) + HALF).astype(int)
    starts = np.flatnonzero(np.diff(stretches, prepend=-1))
    mass_through = np.cumsum(mass)
    mass_before = np.append((mass_through - mass)[starts], mass_through[-1])
    middles = (mass_before[:-1] + mass_before[1:]) / 2
    kept = np.searchsorted(mass_through, middles * (1 - 1e-12))  # A tie goes to the lower value.
    kept[[0, -1]] = 0, len(places) - 1
    return kept
