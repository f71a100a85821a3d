"""Ticks that stay legible in a panel of any size. Import this late: matplotlib is slow to load.

A panel's size is known only once the figure is laid out, so the labels adapt each time it is drawn.
"""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import dates
from matplotlib.textpath import text_to_path
from matplotlib.ticker import FixedFormatter, Formatter

from skewlearn._shared.columns import SECONDS_A_DAY
from skewlearn.plot._shared import literal

LINE_HEIGHT, GAP = 1.25, 0.6  # In ems: what a line of text takes, and the space between labels.
MAX_LINES = 3  # A label on more lines reads badly, and squeezes the plot.
# A line that points away from the plot takes its room. It is wrapped if it has more letters than
# the first of these, and cut if it must have more than the second.
SHORT_LINE, LONG_LINE = 12, 36
MIN_POINTS = 6  # The smallest type that can be read.


def date_positions(days: np.ndarray) -> np.ndarray:
    """Days since 1970 as matplotlib counts them, which depends on a setting."""
    return days + dates.date2num(np.datetime64(0, "D"))


def date_ticks(low: float, high: float) -> np.ndarray:
    """Round dates for this range."""
    return np.asarray(_date_locator().tick_values(*dates.num2date([low, high], "UTC")))


def date_names(positions: Any) -> list[str]:
    """ISO dates, down to the last unit that any of them needs."""
    milliseconds = (positions - date_positions(np.zeros(1))) * SECONDS_A_DAY * 1000
    moments = np.rint(milliseconds).astype(np.int64).astype("datetime64[ms]")
    for unit in ("Y", "M", "D", "m", "s", "ms"):
        rounded = moments.astype(f"datetime64[{unit}]")
        if (rounded == moments).all():
            break
    return [str(moment).replace("T", "\n") for moment in rounded]


def use_dates(ruler: Any) -> None:
    """Show a ruler's numbers as dates, which follow any zoom."""
    ruler.axis_date("UTC")  # So that limits and lines may be given as dates too.
    ruler.set_major_locator(_date_locator())
    ruler.set_major_formatter(_Dates())


def mark_scale(ruler: Any, ticks: np.ndarray, names: Sequence[str]) -> None:
    """Name some points of a scale. Those that would collide go unnamed, but never the last."""
    ruler.set_ticks(ticks)
    ruler.set_major_formatter(_Scale(names))


def name_ticks(ruler: Any, ticks: np.ndarray, names: Sequence[str]) -> None:
    """Put these names, as typed, at these places."""
    ruler.set_ticks(ticks)
    if len(names):
        ruler.set_major_formatter(_Names(names, _font(ruler)))


def _date_locator() -> dates.AutoDateLocator:
    return dates.AutoDateLocator("UTC", minticks=3)  # Its usual 5 would give months over 4 years.


class _Dates(Formatter):
    def __call__(self, x: float, pos: int | None = None) -> str:
        return date_names([x])[0].replace("\n", " ")

    def format_ticks(self, values: Any) -> list[str]:
        return _on_scale(self.axis, values, date_names(values))


class _Scale(FixedFormatter):
    def format_ticks(self, values: Any) -> list[str]:
        names = super().format_ticks(values)
        return _on_scale(self.axis, values, names)


class _Names(FixedFormatter):
    """Names that are wrapped, then turned on end, and then made smaller, until they fit."""

    def __init__(self, names: Sequence[str], font: Any) -> None:
        super().__init__([literal(name) for name in names])
        self.names, self.font = list(names), font
        self.style = (0, font.get_size_in_points())

    def format_ticks(self, values: Any) -> list[str]:
        ruler: Any = self.axis
        if len(values) != len(self.names):  # The user has moved the ticks.
            return super().format_ticks(values)
        places, size = _in_points(ruler, values), self.font.get_size_in_points()
        room = np.diff(places).min(initial=_length(ruler))
        is_across = ruler.axis_name == "x"
        texts = self._side_by_side(room - GAP * size) if is_across else None
        rotation = 90 if is_across and texts is None else 0
        if texts is None:
            texts = self._stacked(int(np.clip(room // (LINE_HEIGHT * size), 1, MAX_LINES)))
            size = float(np.clip(room / LINE_HEIGHT, min(MIN_POINTS, size), size))
            texts = _thinned(texts, places, [size] * len(texts))
        if (rotation, size) != self.style:  # Otherwise a style that the user has set stays.
            self.style = (rotation, size)
            ruler.set_tick_params(labelrotation=rotation, labelsize=size)
        return [literal(text) for text in texts]

    def _side_by_side(self, width: float) -> list[str] | None:
        """The names, broken between words to this width, or None if they cannot be."""
        texts = []
        for name in self.names:
            lines = [name] if _width(name, self.font) <= width else self._broken(name, width)
            if len(lines) > MAX_LINES or any(_width(line, self.font) > width for line in lines):
                return None
            texts.append("\n".join(lines))
        return texts

    def _broken(self, name: str, width: float) -> list[str]:
        lines: list[str] = []
        for word in name.split():
            if lines and _width(f"{lines[-1]} {word}", self.font) <= width:
                lines[-1] += f" {word}"
            else:
                lines.append(word)
        return lines

    def _stacked(self, n_lines: int) -> list[str]:
        texts = [_wrapped(name, n_lines) for name in self.names]
        return texts if len(set(texts)) == len(texts) else self.names  # Better long than alike.


def _wrapped(name: str, n_lines: int) -> str:
    """The name on so many short lines. If it is too long it loses its middle: ends often differ."""
    if len(name) <= SHORT_LINE:
        return name
    for letters in range(SHORT_LINE, LONG_LINE + 1):
        lines = textwrap.wrap(name, letters, break_long_words=letters == LONG_LINE)
        if len(lines) <= n_lines and max(map(len, lines), default=0) <= letters:
            return "\n".join(lines)
    half = (n_lines * LONG_LINE - 1) // 2
    text = f"{name[:half]}…{name[-half:]}" if len(name) > 2 * half + 1 else name
    return "\n".join(text[start : start + LONG_LINE] for start in range(0, len(text), LONG_LINE))


def _on_scale(ruler: Any, ticks: Any, names: list[str]) -> list[str]:
    """The names that there is room for, when they are written level."""
    font = _font(ruler)
    em = font.get_size_in_points()
    if ruler.axis_name == "x":
        extents = [_width(name, font) + GAP * em for name in names]
    else:
        extents = [LINE_HEIGHT * em * (name.count("\n") + 1) for name in names]
    return _thinned(names, _in_points(ruler, ticks), extents)


def _thinned(names: list[str], places: np.ndarray, extents: list[float]) -> list[str]:
    """Blank each name that would run into a later one."""
    kept, limit = [""] * len(names), np.inf
    for i in reversed(range(len(names))):
        if places[i] + extents[i] / 2 <= limit:
            kept[i], limit = names[i], places[i] - extents[i] / 2
    return kept


def _in_points(ruler: Any, ticks: Any) -> np.ndarray:
    return np.asarray(ticks) * _length(ruler) / np.ptp(ruler.get_view_interval())


def _length(ruler: Any) -> float:
    box = ruler.axes.bbox
    return float(box.width if ruler.axis_name == "x" else box.height) * 72 / ruler.figure.dpi


def _font(ruler: Any) -> Any:
    return ruler.get_major_ticks(1)[0].label1.get_fontproperties().copy()


def _width(text: str, font: Any) -> float:
    measure = text_to_path.get_text_width_height_descent
    return max(measure(line, font, ismath=False)[0] for line in text.split("\n"))
