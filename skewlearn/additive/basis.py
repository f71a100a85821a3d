"""A feature's basis: its nodes, and the atoms (basis functions) that boosting may select.

A numeric feature is warped on to [0, 1], so that a long tail does not squeeze most rows into one
corner, and nodes are spread evenly there. Its atoms are a line in the feature's own units and one
on the warped axis; for each level l, a Gaussian at each multiple of 2^-l; and an indicator of each
node. A text feature has an atom for each label. Between nodes, an atom is interpolated.

A saved model holds each `Axis` and `Basis` whole, so `_atoms` is free to change.
"""

from dataclasses import dataclass, replace
from itertools import repeat
from math import comb
from typing import NamedTuple

import numpy as np
from scipy import sparse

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

LEVELS = 7  # Of an ordinary feature. There are two nodes for each bump of the finest level.
MAX_LABELS = 20_000  # Rarer labels share the last node.

WIDTH = 0.8  # A bump's standard deviation over its level's spacing, so that they sum to a constant.
CUTOFF = 3  # In standard deviations. A bump is lowered to meet 0 there, so its support is compact.
MAX_GAP = 1.0  # In interquartile ranges. Longer gaps shrink, or an outlier would take the axis.
GAP_SPACING = 1 / 64  # Of the nodes that fill a gap, on the warped axis.
# Ranks give crowded values more room. Smoothed by a polynomial, they leave a smooth effect smooth.
RANK_WEIGHT, RANK_DEGREE = 0.5, 10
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
    """An axis, the places of its values on [0, 1], and the finest level of bumps on it."""

    axis: Axis
    places: np.ndarray
    level: int


def choose_nodes(
    column: np.ndarray, weights: np.ndarray, format: Format = PLAIN, level: int = LEVELS
) -> WarpedAxis:
    """A feature's nodes, from a sample of the rows, for bumps up to this level."""
    if column.dtype == object:
        return WarpedAxis(_label_axis(column, weights, format), np.zeros(0), 0)
    known = ~np.isnan(column)
    values, inverse = np.unique(column[known], return_inverse=True)
    mass, places = np.bincount(inverse, weights[known]), np.zeros(len(values))
    if len(values) > 1:
        places = _warp(values, mass)
        kept = _thin(places, mass, 2 ** (level + 1))
        values, places = _fill_gaps(values[kept], places[kept])
    axis = Axis(values, None, not known.all(), format.kind, (), format.has_zone, format.date_order)
    return WarpedAxis(axis, places, _finest_level(len(values), level))


def _label_axis(column: np.ndarray, weights: np.ndarray, format: Format) -> Axis:
    codes = {label: code for code, label in enumerate(set(column))}
    totals = np.bincount(np.fromiter(map(codes.get, column), int), weights / weights.max())
    totals = totals.astype(np.float32).tolist()  # Rounded, so that ties stay ties in any unit.
    has_missing = codes.pop(None, None) is not None
    labels = sorted(codes, key=lambda label: (-totals[codes[label]], label))[:MAX_LABELS]
    return Axis(np.zeros(0), tuple(labels), has_missing, order=format.order)


def _finest_level(n_values: int, level: int) -> int:
    """At most two bumps for each value. Between two values the line does all that they could."""
    return min(int(np.log2(2 * n_values)), level) if n_values > 2 else 0


def feature_basis(nodes: WarpedAxis) -> Basis:
    """The atoms of a feature's own effect."""
    return Basis(nodes.axis, *_atoms(nodes, has_spikes=True), np.arange(float(nodes.axis.n_nodes)))


def pair_basis(nodes: WarpedAxis, level: int) -> Basis:
    """The atoms up to this level that the feature brings to a pair, on a subset of its nodes."""
    fine, places, _ = nodes
    if fine.labels is None:
        kept = _thin(places, np.ones(len(places)), 3 * 2 ** (level - 1))
        axis, places = replace(fine, values=fine.values[kept]), places[kept]
        positions = axis.locate(fine.values)
    else:
        limit = 3 * 2**level
        axis = replace(fine, labels=fine.labels[:limit])
        positions = np.arange(float(fine.n_known))
        positions[limit:] = axis.n_nodes - 1
    coarse = WarpedAxis(axis, places, _finest_level(len(places), level))
    return Basis(
        axis,
        *_atoms(coarse, has_spikes=False),
        np.append(positions, [axis.n_known, axis.n_known + 1]),
    )


def with_corrections(basis: Basis) -> Basis:
    """The basis with one more atom at every node, to record what a constraint changes.

    Their level is infinite, so they are never selected.
    """
    n_nodes = basis.axis.n_nodes
    heights = sparse.vstack([basis.heights, sparse.eye_array(n_nodes)], "csr")
    return replace(basis, heights=heights, levels=np.append(basis.levels, [np.inf] * n_nodes))


def _atoms(nodes: WarpedAxis, *, has_spikes: bool) -> tuple[sparse.csr_array, np.ndarray]:
    """Each atom's height at each node, and its level. An atom covers one run of nodes.

    Labels and being missing have an indicator each. So, with spikes, has every other node.
    """
    axis, places, finest = nodes
    lines, n_values = _lines(axis.values, places), len(places)
    sizes, at, heights, levels = _bumps(places, finest)
    singles = np.arange(0 if has_spikes and finest else n_values, axis.n_known + axis.has_missing)
    sizes = np.r_[[n_values] * len(lines), sizes, np.ones(len(singles))].astype(int)
    at = np.r_[np.tile(np.arange(n_values), len(lines)), at, singles]
    heights = np.r_[lines.ravel(), heights, np.ones(len(singles))]
    is_fine = (singles < n_values) | (axis.labels is not None)  # A missing number is like a line.
    levels = np.r_[np.zeros(len(lines)), levels, is_fine * (finest + 1)]
    parts = heights, at, np.append(0, np.cumsum(sizes))
    return sparse.csr_array(parts, shape=(len(levels), axis.n_nodes)), levels


def _lines(values: np.ndarray, places: np.ndarray) -> np.ndarray:
    """The straight line and the warped one, which two values cannot tell apart."""
    if len(places) < 2:
        return np.zeros((0, len(places)))
    halves = values / 2  # Whose differences cannot overflow.
    lines = np.array([(halves - halves[0]) / max(halves[-1] - halves[0], 1e-308), places])
    lines = 2 * (lines - np.median(lines, axis=1)[:, None])  # Centred, so two make an interaction.
    return lines[: len(places) - 1]


def _bumps(places: np.ndarray, finest: int) -> tuple[np.ndarray, ...]:
    """The number of nodes under each bump; those nodes; the heights there; and the levels."""
    counts = 2 ** np.arange(1, finest + 1) + 1
    levels = np.repeat(np.arange(1, finest + 1), counts)
    spacings = 0.5**levels
    centres, widths = _runs(np.zeros(finest, int), counts) * spacings, WIDTH * spacings
    first, last = np.searchsorted(places, [centres - CUTOFF * widths, centres + CUTOFF * widths])
    sizes = last - first
    at = _runs(first, sizes)
    distances = (places[at] - centres.repeat(sizes)) / widths.repeat(sizes)
    return sizes, at, np.exp(-0.5 * distances**2) - np.exp(-0.5 * CUTOFF**2), levels


def _runs(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Runs of consecutive whole numbers, end to end."""
    return np.arange(sizes.sum()) + np.repeat(starts + sizes - np.cumsum(sizes), sizes)


def _warp(values: np.ndarray, mass: np.ndarray) -> np.ndarray:
    """asinh((x - median) / IQR) with long gaps shortened, blended with the rank, on [0, 1]."""
    rank = (np.cumsum(mass) - mass / 2) / mass.sum()
    x = values / 2  # Halves, whose differences cannot overflow.
    low, median, high = np.interp([0.25, 0.5, 0.75], rank, x)
    with np.errstate(over="ignore"):  # Whatever overflows is a long gap, and is shortened below.
        standard = np.clip((x - median) / max(high - low, 1e-308), -1e300, 1e300)
    places = np.append(0, np.cumsum(np.minimum(np.diff(np.arcsinh(standard)), MAX_GAP)))
    places /= places[-1]
    # Bernstein's polynomial, which rises since the ranks do.
    knots = np.interp(np.linspace(0, 1, RANK_DEGREE + 1), places, rank)
    coefficients = [comb(RANK_DEGREE, k) * np.diff(knots, k)[0] for k in range(RANK_DEGREE + 1)]
    places += RANK_WEIGHT * (np.polynomial.polynomial.polyval(places, coefficients) - places)
    return np.maximum.accumulate((places - places[0]) / (places[-1] - places[0]))


def _fill_gaps(values: np.ndarray, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """More nodes where there are no rows, so that the effect and its band can bend there."""
    gaps = np.diff(places)
    n_steps = np.maximum(gaps // max(GAP_SPACING, 2 * np.median(gaps)), 1).astype(int)
    left = np.repeat(np.arange(len(gaps)), n_steps)
    past = _runs(0 * n_steps, n_steps) / n_steps[left]

    def filled(x: np.ndarray) -> np.ndarray:
        return np.append((1 - past) * x[left] + past * x[left + 1], x[-1])

    return filled(values), filled(places)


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
