"""What the plots share: colours, users' text, heat maps, and the layout of a feature's axis."""

import math
import textwrap
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from skewlearn._validation.columns import DATES, DURATIONS, SECONDS_A_DAY
from skewlearn.additive.basis import Axis

if TYPE_CHECKING:  # matplotlib is slow to import, so that waits until something is drawn.
    from matplotlib.axes import Axes

BLUE, RED, GREY = "#0072B2", "#D55E00", "#999999"
VISIBLE = 0.5  # The least opacity of a cell whose value sets the colour scale.
SHOWN_LABELS = 30  # More would not be legible on one axis.
LINE_LETTERS, MAX_LINES = 14, 3  # Of a wrapped label.
LETTER_WIDTH, LINE_HEIGHT = 0.65, 1.4  # In ems, with a margin between labels.
MISSING_GAP = 1 / 6  # Of the range: how far beyond its end missing values are drawn.
SECONDS = {"days": SECONDS_A_DAY, "hours": 3600, "minutes": 60, "seconds": 1, "milliseconds": 1e-3}
MIN_UNITS = 3  # A duration is shown in the largest unit of which it reaches so many.
# matplotlib refuses an axis that leaves the years 1 to 9999, as the margin beyond a date that
# stands for "never" would. These are days since 1970, with room for the widest margin.
DATE_RANGE = (-300_000, 400_000)


def axes(ax: "Axes | None") -> "Axes":
    """The given Axes, or a new one."""
    import matplotlib.pyplot as plt

    return plt.subplots(layout="constrained")[1] if ax is None else ax


def literal(text: object) -> str:
    """A user's name or label, escaped so that matplotlib does not read it as maths."""
    return str(text).replace("$", r"\$")


def label_rows(ax: "Axes", names: Iterable[object]) -> None:
    """Name the rows 0, 1, 2, ... of a plot, from the top down."""
    labels = [literal(name) for name in names]
    ax.set_yticks(range(len(labels)), labels)
    ax.set_ylim(max(len(labels), 1) - 0.4, -0.6)


def heat_map(
    ax: "Axes", x: Any, y: Any, table: np.ndarray, label: str, opacity: np.ndarray | None = None
) -> None:
    """Colour table[i, j] at (x[i], y[j]): red above 0 and blue below, over grey for no value."""
    shown = table if opacity is None else table[opacity >= VISIBLE]
    limit = np.nanmax(np.abs(shown), initial=0) or 1.0
    ax.set_facecolor("0.85")
    mesh = ax.pcolormesh(x, y, table.T, cmap="RdBu_r", vmin=-limit, vmax=limit)
    ax.figure.colorbar(mesh, ax=ax, label=label)
    if opacity is not None:
        mesh.set(alpha=opacity.T)


class AxisLayout(NamedTuple):
    """The nodes to draw, their positions, and the edges of their cells."""

    nodes: np.ndarray
    positions: np.ndarray
    edges: np.ndarray


def lay_out(feature: Axis, axis: Any, name: str, *, with_missing: bool = True) -> AxisLayout:
    """Name one of matplotlib's axes after a feature, and give it ticks in the feature's units."""
    from matplotlib import dates

    has_missing, is_continuous = feature.has_missing and with_missing, len(feature.values) > 2
    nodes, x, labels = np.arange(len(feature.values)), feature.values, None
    if feature.labels is not None:
        nodes = feature.nodes_in_order(SHOWN_LABELS)
        x = ticks = np.arange(len(nodes), dtype=float)
        labels = [literal(feature.labels[node]) for node in nodes]
    elif feature.kind == DATES:
        name += " (UTC)" * bool(feature.has_zone)
        x = x + dates.date2num(np.datetime64(0, "D"))  # matplotlib's epoch is a setting.
        if is_continuous and DATE_RANGE[0] < feature.values[0] < feature.values[-1] < DATE_RANGE[1]:
            axis.axis_date("UTC")
            axis.set_major_locator(locator := dates.AutoDateLocator("UTC", minticks=3, maxticks=7))
            axis.set_major_formatter(dates.ConciseDateFormatter(locator, "UTC"))
        else:
            ends = (nodes == 0) | (nodes == len(nodes) - 1)
            moments = feature.node_values()[nodes[ends]]
            ticks, labels = x[ends], np.datetime_as_string(moments, "auto").tolist()
    else:
        x, name = _in_units(feature, name)
        if not is_continuous:
            ticks, labels = x, [f"{value:.10g}" for value in x]
    axis.set_label_text(literal(name))

    offset = ""
    if has_missing:
        if labels is None:
            ticks, labels, offset = _automatic_ticks(axis, x[0], x[-1])
        nodes, x = np.append(nodes, feature.n_known), np.append(x, _for_missing(x, is_continuous))
        ticks, labels = np.append(ticks, x[-1]), [*labels, "missing"]
    edges = _edges(x)
    if labels is not None:
        _label_ticks(axis, ticks, labels, edges)
        axis.get_major_formatter().set_offset_string(offset)
    return AxisLayout(nodes, x, edges)


def _automatic_ticks(axis: Any, low: float, high: float) -> tuple[np.ndarray, list[str], str]:
    """matplotlib's ticks within a range, their labels, and the offset or date that they share."""
    axis.set_view_interval(low, high, ignore=True)
    ticks, formatter = np.array(axis.get_majorticklocs()), axis.get_major_formatter()
    ticks = ticks[(low <= ticks) & (ticks <= high)]
    return ticks, formatter.format_ticks(ticks), formatter.get_offset()


def _label_ticks(axis: Any, ticks: np.ndarray, labels: list[str], edges: np.ndarray) -> None:
    """Wrap the labels, whole. Where they cannot stand side by side, turn them and shrink them."""
    is_horizontal, size = axis.axis_name == "x", axis.get_major_ticks(1)[0].label1.get_fontsize()
    inches = axis.axes.bbox.size[0 if is_horizontal else 1] / axis.figure.dpi
    gaps = 72 * inches * np.diff(ticks) / np.diff(edges).sum()  # In points.
    room = gaps.min(initial=72 * inches)
    n_lines = np.clip(room // (LINE_HEIGHT * size), 1, MAX_LINES)
    wrapped = [_wrap(label, n_lines) for label in labels]
    axis.set_ticks(ticks, wrapped)
    widths = LETTER_WIDTH * size * np.array([max(map(len, text.split("\n"))) for text in wrapped])
    if not is_horizontal or ((widths[1:] + widths[:-1]) / 2 > gaps).any():
        size = min(size, room / LINE_HEIGHT)
        axis.set_tick_params(labelrotation=90 * is_horizontal, labelsize=size)


def _wrap(label: str, n_lines: int) -> str:
    width = max(LINE_LETTERS, math.ceil(len(label) / n_lines))
    return textwrap.fill(label, width, break_long_words=False, break_on_hyphens=False)


def _for_missing(x: np.ndarray, is_continuous: bool) -> float:
    """Where to draw the missing values."""
    if len(x) < 2:
        return x.sum() + 1
    return x[-1] + (MISSING_GAP * (x[-1] - x[0]) if is_continuous else x[1] - x[0])


def _edges(x: np.ndarray) -> np.ndarray:
    if len(x) < 2:
        return np.append(x - 0.5, x + 0.5)
    ends = np.r_[2 * x[0] - x[1], x, 2 * x[-1] - x[-2]]
    return (ends[1:] + ends[:-1]) / 2


def _in_units(feature: Axis, name: str) -> tuple[np.ndarray, str]:
    """The values as they are drawn, and the name with their unit."""
    if feature.kind != DURATIONS:
        return feature.values, name
    longest = np.abs(feature.values).max(initial=0) * SECONDS_A_DAY
    reached = [unit for unit, seconds in SECONDS.items() if longest >= MIN_UNITS * seconds]
    unit = reached[0] if reached else "milliseconds"
    return feature.values * (SECONDS_A_DAY / SECONDS[unit]), f"{name} ({unit})"
