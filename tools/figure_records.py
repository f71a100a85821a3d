"""A record of what a figure draws, which the book's tests compare in place of its pixels.

Pixels change with the fonts, and the last digits of the data with the processor. So a record holds
each panel's own words, and a few sums of its data. Those are measured in panels, which no layout
changes, and compared within a tolerance.

A kernel that starts with `KERNEL_SETTINGS` in its environment stores a record with every figure.
"""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import Collection, PathCollection, QuadMesh
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.text import Annotation
from matplotlib.ticker import FixedLocator

KEY = "drawn"  # In the metadata of a notebook's image.
N_SUMS = 4  # A change that cancels in one sum is most unlikely to cancel in them all.
TOLERANCE = 1e-3  # Of a panel's side, which is under a pixel.
OUTSIDE = -0.1, 1.1  # Further out, a point's place does not show. On a log axis it may be rounding.

KERNEL_SETTINGS = {"PYTHONSTARTUP": str(Path(__file__).resolve().with_name("kernel_startup.py"))}

Record = dict[str, str]


def load_ipython_extension(shell: Any) -> None:
    formatter = shell.display_formatter.mimebundle_formatter
    formatter.for_type(Figure, lambda figure: ({}, {KEY: record(figure)}))


def record(figure: Figure) -> Record:
    """For each panel, its words, and a fingerprint of each kind of number in it."""
    keys = [text for legend in figure.legends for text in legend.get_texts()]
    found = {"words": " | ".join(text.get_text() for text in [*figure.texts, *keys])}
    for place, ax in enumerate(figure.axes):
        found[f"panel {place} words"] = " | ".join(map(str, _words(ax)))
        by_kind: dict[str, list[np.ndarray]] = defaultdict(list)
        for kind, values in _numbers(ax):
            by_kind[kind].append(np.ma.filled(np.ma.asarray(values, float), np.nan).ravel())
        for kind, parts in by_kind.items():
            found[f"panel {place} {kind}"] = _fingerprint(np.concatenate(parts))
    return found


def changes(stored: Record, fresh: Record) -> list[str]:
    """What differs between two records of a figure, in words."""

    def agrees(key: str) -> bool:
        if key.endswith("words") or key not in stored or key not in fresh:
            return stored.get(key) == fresh.get(key)
        before, after = (np.array(one[key].split(), float) for one in (stored, fresh))
        return np.allclose(before, after, rtol=0, atol=TOLERANCE)

    changed = [key for key in stored | fresh if not agrees(key)]
    return [f"{key}: was {stored.get(key)!r}, is {fresh.get(key)!r}" for key in changed]


def _fingerprint(values: np.ndarray) -> str:
    """The count n, and sums of the values under erratic weights, over sqrt(n).

    A sum moves by about d if all the values move by d, and by d / sqrt(n) if one does.
    """
    places = np.arange(1.0, len(values) + 1)
    weights = np.cos(np.outer(np.arange(1, N_SUMS + 1), places**2))
    sums = weights @ np.nan_to_num(values, nan=-1.0) / np.sqrt(max(len(values), 1))
    return " ".join([str(len(values)), *(f"{total:z.4f}" for total in sums)])


def _words(ax: Axes) -> Iterator[str]:
    yield from (ax.get_title(side) for side in ("left", "center", "right") if ax.get_title(side))
    for axis in (ax.xaxis, ax.yaxis):
        yield from (axis.get_label_text(), axis.get_scale())
        if isinstance(axis.get_major_locator(), FixedLocator):  # Other ticks follow the layout.
            labels = axis.get_major_formatter().format_ticks(list(axis.get_majorticklocs()))
            yield from labels
    legend = ax.get_legend()
    yield from (text.get_text() for text in [*ax.texts, *(legend.get_texts() if legend else [])])


def _numbers(ax: Axes) -> Iterator[tuple[str, Any]]:
    """Each kind of thing drawn in a panel, as numbers of about size 1."""
    low, high = ax.transScale.transform(ax.viewLim.get_points())
    yield "limits", [np.log(abs(high - low)), np.arcsinh(low / (high - low))]

    def in_panel(points: Any, transform: Any) -> np.ndarray:
        points = np.ma.filled(np.ma.asarray(points, float), np.nan).reshape(-1, 2)
        return np.clip((transform - ax.transAxes).transform(points), *OUTSIDE)

    for line in ax.lines:
        yield "lines", in_panel(line.get_xydata(), line.get_transform())
        yield "colours", to_rgba(line.get_color())
    for patch in ax.patches:
        yield "bars", in_panel(patch.get_path().vertices, patch.get_transform())
        yield "colours", patch.get_facecolor()
    for image in ax.images:
        yield "maps", image.norm(np.ma.asarray(image.get_array()))
    for text in ax.texts:
        if isinstance(text, Annotation):  # Its words are placed in points, and its target is not.
            yield "notes", in_panel(text.xy, ax.transData) if text.xycoords == "data" else []
        else:
            yield "notes", in_panel(text.get_unitless_position(), text.get_transform())
    for group in ax.collections:
        yield from _collection(group, in_panel)


def _collection(group: Collection, in_panel: Any) -> Iterator[tuple[str, Any]]:
    if (values := group.get_array()) is not None:
        yield "maps", group.norm(values)
    else:
        yield "colours", group.get_facecolor()
    if isinstance(group, QuadMesh):
        yield "meshes", in_panel(group.get_coordinates(), group.get_transform())
    elif isinstance(group, PathCollection):
        yield "dots", in_panel(group.get_offsets(), group.get_offset_transform())
        yield "dot sizes", np.log1p(group.get_sizes())
    else:
        for path in group.get_paths():
            yield "shapes", in_panel(path.vertices, group.get_transform())
