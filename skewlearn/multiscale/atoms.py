"""Choosing a feature's nodes, and the atoms that the booster may add along it.

A numeric feature is warped on to [0, 1], so that a long tail does not squeeze most rows into one
corner, and nodes are spread evenly there. Its atoms are three trends: a line in the
feature's own units, a line on the warped axis, and a parabola. Then come, for each level l, a
Gaussian at each multiple of 2^-l; and single nodes. A text feature has an atom for each label.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.interpolate import PchipInterpolator

from skewlearn._shared.columns import NUMBERS, Format
from skewlearn.multiscale.basis import Axis, Basis

MAX_NODES = 256
LEVELS = 7  # The finest bumps are then two nodes apart. Single nodes take over from there.
PAIR_LEVELS = 6  # About the same, for a pair's fewer nodes.
MAX_LABELS = 20_000  # Nodes are numbered in 16 bits. Rarer labels share the last node.

# A pair has sqrt(rows) / PAIR_SPACING nodes a side, which leaves each cell more than one row.
PAIR_SPACING = 1.2
MIN_PAIR_NODES = 12  # Enough for a curve, however few the rows.
MAX_PAIR_NODES = 96  # A visit costs as much as its cells, which are also numbered in 16 bits.

WIDTH = 0.8  # A bump's sd over its level's spacing: they overlap enough to add up to a flat line.
REACH = 3  # In sds. A bump is lowered to meet 0 there, so that a narrow one touches few nodes.
PARABOLA = 2  # Its place among the atoms, after the two lines.
PARABOLA_LEVEL = 3.5  # On a long tail it rests on few rows, so it is as dear as a middling bump.
LABEL_LEVEL = 1  # A label is as cheap as the widest bump,
MISSING_LEVEL = 0  # and being missing as cheap as the line.
SINGLE_NODE_EXTRA = 2  # One node of n is two levels dearer than a bump 1 / n wide,
MAX_SINGLE_NODE_LEVEL = 9  # but at most two dearer than the finest bump.

MAX_GAP = 0.25  # In interquartile ranges. Longer gaps shrink, or an outlier would take the axis.
RANK_SHARE = 0.35  # Ranks give crowded values more nodes; the rest keeps a smooth effect smooth.
RANK_KNOTS = 8  # At least. Enough to follow where the rows crowd.
JITTER, MISFIT = 0.6, 0.005  # Ranks stray from that curve by this over sqrt(rows), plus this.
HALF = 0.500001  # Just over, so that a row half way between nodes goes up, whatever its units.
PLAIN = Format(NUMBERS)


class Nodes(NamedTuple):
    """An axis, and the places of its values on [0, 1]."""

    axis: Axis
    places: np.ndarray


def choose_nodes(column: np.ndarray, weights: np.ndarray, format: Format = PLAIN) -> Nodes:
    """A feature's nodes, from a sample of the rows."""
    if column.dtype == object:
        codes = {label: code for code, label in enumerate(set(column))}
        totals = np.bincount(np.fromiter(map(codes.get, column), int), weights / weights.max())
        totals = totals.astype(np.float32).tolist()  # Rounded, so that ties stay ties in any unit.
        has_missing = codes.pop(None, None) is not None
        labels = sorted(codes, key=lambda label: (-totals[codes[label]], label))[:MAX_LABELS]
        return Nodes(Axis(np.zeros(0), tuple(labels), has_missing, order=format.order), np.zeros(0))
    known = ~np.isnan(column)
    values, inverse = np.unique(column[known], return_inverse=True)
    mass = np.bincount(inverse, weights[known])
    places = _warp(values, mass, len(inverse)) if len(values) > 1 else np.zeros(len(values))
    kept = _thin(places, mass, MAX_NODES)
    return Nodes(Axis(values[kept], None, not known.all(), format.kind), places[kept])


def nearest_nodes(positions: np.ndarray) -> np.ndarray:
    """Round positions on an axis."""
    return (positions + HALF).astype(np.uint16)


def feature_basis(nodes: Nodes) -> Basis:
    """The atoms of a feature's own effect."""
    heights, levels = _atoms(nodes, for_pairs=False)
    return Basis(nodes.axis, heights, levels, np.arange(float(nodes.axis.n_nodes)))


def count_curves(basis: Basis) -> int:
    """The number of lines and bumps in a feature's own basis. Single nodes follow them."""
    axis = basis.axis
    n_singles = axis.n_known if axis.labels is not None or axis.n_known > 2 else 0
    return int(np.isfinite(basis.levels).sum()) - n_singles - axis.has_missing


def charged_levels(basis: Basis) -> np.ndarray:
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


def pair_basis(nodes: Nodes, n_rows: int) -> Basis:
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
    heights, levels = _atoms(Nodes(axis, places), for_pairs=True)
    return Basis(axis, heights, levels, positions)


def _atoms(nodes: Nodes, *, for_pairs: bool) -> tuple[sparse.csr_array, np.ndarray]:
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
    ladder = np.arange(1, finest + 1)
    levels = np.repeat(ladder, 2**ladder + 1)
    centres = np.concatenate([np.arange(2**level + 1) for level in ladder])
    distances = (places * 2.0 ** levels[:, None] - centres[:, None]) / WIDTH
    squares = np.minimum(distances**2, REACH**2 + 1)  # exp is slow where it underflows.
    return np.maximum(np.exp(-0.5 * squares) - np.exp(-0.5 * REACH**2), 0), levels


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
    return (1 - RANK_SHARE) * closed + RANK_SHARE * _without_jitter(closed, rank, n_rows)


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
    return smooth if np.abs(rank - smooth).max() < JITTER / np.sqrt(n_rows) + MISFIT else rank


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
