"""One side of a plot of effects: where a feature's nodes are drawn, and what its ticks say."""

from typing import Any, NamedTuple

import numpy as np

from skewlearn._shared.columns import DATES, DURATIONS, SECONDS_A_DAY
from skewlearn.multiscale.basis import Axis
from skewlearn.plot._shared import literal

SHOWN_LABELS = 30  # More would not be legible on one axis.
MISSING_GAP = 1 / 6  # Of the range: how far beyond its end missing values are drawn.
SECONDS = {"days": SECONDS_A_DAY, "hours": 3600, "minutes": 60, "seconds": 1, "milliseconds": 1e-3}
MIN_UNITS = 3  # A duration is shown in the largest unit of which it reaches so many.
# matplotlib refuses an axis that leaves the years 1 to 9999, as the margin beyond a date that
# stands for "never" would. These are days since 1970, with room for the widest margin.
DATE_RANGE = (-300_000, 400_000)


class Side(NamedTuple):
    """The nodes to draw, their positions, and the edges of their cells."""

    nodes: np.ndarray
    positions: np.ndarray
    edges: np.ndarray


def lay_out(axis: Axis, ruler: Any, name: str, *, with_missing: bool = True) -> Side:
    """Name one of matplotlib's axes after a feature, and give it ticks in the feature's terms."""
    from skewlearn.plot import _ticks

    has_missing, is_scale = axis.has_missing and with_missing, len(axis.values) > 2
    if axis.labels is not None:
        nodes = axis.nodes_in_order(SHOWN_LABELS)
        x = ticks = np.arange(len(nodes), dtype=float)
        names = [axis.labels[node] for node in nodes]
    elif axis.kind == DATES:
        nodes, x = np.arange(len(axis.values)), _ticks.date_positions(axis.values)
        ticks = _round_dates(axis, x) if is_scale else x
        names = _ticks.date_names(ticks)
    else:
        nodes, (x, name) = np.arange(len(axis.values)), _in_units(axis, name)
        ticks = _within(x, ruler.get_major_locator().tick_values(x[0], x[-1])) if is_scale else x
        names = [f"{tick:.10g}" for tick in ticks]
    ruler.set_label_text(literal(name))

    if has_missing:
        nodes, x = np.append(nodes, axis.n_known), np.append(x, _place_for_missing(x, is_scale))
        ticks, names = np.append(ticks, x[-1]), [*names, "missing"]
    if not is_scale:
        _ticks.name_ticks(ruler, ticks, names)
    elif has_missing or (axis.kind == DATES and not _fits_calendar(axis)):
        _ticks.mark_scale(ruler, ticks, names)
    elif axis.kind == DATES:
        _ticks.use_dates(ruler)
    return Side(nodes, x, _edges(x))


def _place_for_missing(x: np.ndarray, is_scale: bool) -> float:
    if len(x) < 2:
        return x.sum() + 1
    return x[-1] + (MISSING_GAP * (x[-1] - x[0]) if is_scale else x[1] - x[0])


def _edges(x: np.ndarray) -> np.ndarray:
    if len(x) < 2:
        return np.append(x - 0.5, x + 0.5)
    ends = np.r_[2 * x[0] - x[1], x, 2 * x[-1] - x[-2]]
    return (ends[1:] + ends[:-1]) / 2


def _in_units(axis: Axis, name: str) -> tuple[np.ndarray, str]:
    """The values as they are drawn, and the name with their unit."""
    if axis.kind != DURATIONS:
        return axis.values, name
    longest = np.abs(axis.values).max(initial=0) * SECONDS_A_DAY
    reached = [unit for unit, seconds in SECONDS.items() if longest >= MIN_UNITS * seconds]
    unit = reached[0] if reached else "milliseconds"
    return axis.values * (SECONDS_A_DAY / SECONDS[unit]), f"{name} ({unit})"


def _round_dates(axis: Axis, x: np.ndarray) -> np.ndarray:
    from skewlearn.plot import _ticks

    return _within(x, _ticks.date_ticks(x[0], x[-1])) if _fits_calendar(axis) else x[[0, -1]]


def _within(x: np.ndarray, ticks: np.ndarray) -> np.ndarray:
    return ticks[(x[0] <= ticks) & (ticks <= x[-1])]


def _fits_calendar(axis: Axis) -> bool:
    return bool(DATE_RANGE[0] < axis.values[0] and axis.values[-1] < DATE_RANGE[1])
