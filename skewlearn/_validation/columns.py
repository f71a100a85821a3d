"""What a table's columns hold, and their cells as floats or as labels.

A date is its days since 1970 (one with no zone is taken as UTC), and a duration its days. A
missing float is NaN, and a missing label is None.
"""

import numbers
import re
from collections.abc import Sequence
from datetime import UTC, date, datetime, time, timedelta
from typing import Any, NamedTuple

import numpy as np

from skewlearn._validation.frames import Column, columns_of

NUMBERS, DATES, DURATIONS, LABELS = "numbers", "dates", "durations", "labels"
MOSTLY = 0.8  # Above this fraction of numbers, or of dates, among its labels, a column holds those.
PLAIN_NUMBER = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?\s*")  # "01", "-2.5e3".
# Such as "1,5", "($1 200)", "<0.01" or "12%".
_LOOKS_NUMERIC = re.compile(r"\s*[-+(<>]?[$€£]?\s*-?[.,]?\d[\d.,' ]*([eE][-+]?\d+)?\s*[%)$€£]?\s*")
# Only with the year first is it plain which is the month. Without a day, "1001-02" is a code.
_YEAR_FIRST = re.compile(r"(\d{4})[-/](\d\d?)[-/](\d\d?)([T ].+?)?(?: UTC)?")
_MONTH = re.compile(r"(19|20)\d\d-\d\d")
_PLACEHOLDER = re.compile(r"\s*([-?.]?|n/?a|nan|null|none|missing|unknown)\s*", re.IGNORECASE)
_EPOCH, SECONDS_A_DAY = datetime(1970, 1, 1, tzinfo=UTC), 86_400
_REMEDIES = {
    NUMBERS: "Convert it (pandas.to_numeric, or read_csv with decimal=, thousands= or na_values=)."
    " For dates such as 31.01.2024, use pandas.to_datetime.",
    DATES: "Correct or drop that row, or convert the column with pandas.to_datetime.",
    DURATIONS: "Convert it with pandas.to_timedelta.",
}


class Format(NamedTuple):
    """What a column holds: one of the four kinds and, for ordered categories, their order."""

    kind: str
    order: tuple[str, ...] = ()


def find_format(column: Column) -> Format:
    """What the column's type says or, failing that, its distinct cells."""
    if column.order is not None:
        return Format(LABELS, tuple(str(_label(cell)) for cell in column.order))
    if column.cells.dtype.kind in "biufcmM":
        return Format({"M": DATES, "m": DURATIONS}.get(column.cells.dtype.kind, NUMBERS))
    cells = [cell for cell, label in _labels(column).items() if label is not None]
    kinds = [_seeming_kind(cell) for cell in cells if not _PLACEHOLDER.fullmatch(str(cell))]
    most = [kind for kind in _REMEDIES if kinds.count(kind) > MOSTLY * len(kinds)]
    return Format(most[0] if most else LABELS if cells else NUMBERS)


def _seeming_kind(cell: Any) -> str:
    is_numeric = isinstance(cell, str | bytes) and _LOOKS_NUMERIC.fullmatch(str(_label(cell)))
    return NUMBERS if is_numeric else parse(cell)[0]


def read_columns(table: Any, formats: Sequence[Format] | None = None) -> list[np.ndarray]:
    """The columns of a table, in these formats or else in their own."""
    is_plain = isinstance(table, np.ndarray) and table.dtype == float
    if is_plain and all(kind == NUMBERS for kind, _ in formats or ()) and not np.isinf(table).any():
        return list(table.T)  # One look at a block of rows is faster than one at each column.
    columns = enumerate(columns_of(table))
    return [_read(one, (formats[j] if formats else find_format(one)).kind) for j, one in columns]


def _read(column: Column, kind: str) -> np.ndarray:
    name, cells, _ = column
    if cells.dtype.kind == "c":
        raise ValueError(f"Complex data not supported, in column {name!r}. Take the real part.")
    if kind == LABELS:
        return np.fromiter(map(_labels(column).get, as_objects(cells)), object, len(cells))
    if cells.dtype.kind in "mM" and find_format(column).kind == kind:
        return _days_of_array(cells)
    is_plain = cells.dtype.kind in "biuf" and kind == NUMBERS
    values = np.asarray(cells, dtype=float) if is_plain else _read_cells(column, kind)
    if np.isinf(values).any():
        raise ValueError(f"Column {name!r} contains infinity. Drop those rows, or clip them.")
    return values


def _read_cells(column: Column, kind: str) -> np.ndarray:
    """Floats from cells of any type. Each distinct one is parsed once."""
    parsed = {cell: parse(cell) for cell, label in _labels(column).items() if label is not None}
    if kind == DATES:  # These may be text, in which a blank or "n/a" is the only way to be missing.
        parsed = {cell: parsed[cell] for cell in parsed if not _PLACEHOLDER.fullmatch(str(cell))}
    if wrong := {cell for cell, (found, _) in parsed.items() if found != kind}:
        _refuse(column, kind, wrong)
    return np.array([parsed.get(cell, (kind, np.nan))[1] for cell in as_objects(column.cells)])


def as_objects(cells: np.ndarray) -> list[Any]:
    """The cells as Python's own values. Times finer than microseconds would become integers."""
    is_time = cells.dtype.kind in "mM"
    return (cells.astype(f"{cells.dtype.kind}8[us]") if is_time else cells).tolist()


def _refuse(column: Column, kind: str, wrong: set[Any]) -> None:
    """Quote the first wrong cell. In text, that is one that is not a number, if there is one."""
    wrong = {cell for cell in wrong if not PLAIN_NUMBER.fullmatch(str(cell))} or wrong
    row = next(row for row, cell in enumerate(as_objects(column.cells)) if cell in wrong)
    raise ValueError(
        f"Column {column.name!r} should hold {kind} but has other values, such as "
        f"{str(column.cells[row])!r} in row {row}. {_REMEDIES[kind]} If the values are labels, fit "
        "with the column as .astype('category')."
    )


def is_missing(cell: Any) -> bool:
    """Whether it is None, or the NaN, NA or NaT of any library."""
    return not isinstance(cell, str) and str(cell).lower() in ("none", "nan", "<na>", "nat")


def parse(cell: Any) -> tuple[str, float]:
    """The kind of one cell that is not missing, and its value."""
    if isinstance(cell, np.datetime64 | np.timedelta64):
        kind = DATES if isinstance(cell, np.datetime64) else DURATIONS
        return kind, _days_of_array(np.array([cell]))[0]
    if isinstance(cell, str):
        cell = _date_in(cell.strip())
    cell = getattr(cell, "start_time", cell)  # Of a pandas Period.
    if isinstance(cell, date):
        moment = cell if isinstance(cell, datetime) else datetime.combine(cell, time())
        since = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - _EPOCH
        return DATES, _days(since, timedelta(seconds=1))
    if isinstance(cell, timedelta):
        return DURATIONS, _days(cell, timedelta(seconds=1))
    if isinstance(cell, numbers.Number | np.bool_):
        return NUMBERS, float(cell)  # type: ignore[arg-type]
    return LABELS, np.nan


def _date_in(text: str) -> datetime | None:
    if not (match := _YEAR_FIRST.fullmatch(text + "-01" if _MONTH.fullmatch(text) else text)):
        return None
    year, month, day, clock = match.groups("")
    try:
        return datetime.fromisoformat(f"{year}-{month:0>2}-{day:0>2}{clock}")
    except ValueError:  # Such as the 30th of February.
        return None


def _days_of_array(times: np.ndarray) -> np.ndarray:
    # NumPy cannot divide months or years by seconds, nor seconds by the very finest units.
    unit = {"Y": "s", "M": "s", "fs": "ps", "as": "ps"}.get(np.datetime_data(times.dtype)[0])
    times = times.astype(f"{times.dtype.kind}8[{unit}]") if unit else times
    since = times - np.datetime64(0, "s") if times.dtype.kind == "M" else times
    with np.errstate(invalid="ignore"):  # NaT.
        return _days(since, np.timedelta64(1, "s"))


def _days(span: Any, second: Any) -> Any:
    """Whole seconds come first, so that a time rounds to the same float from any type or unit."""
    seconds, rest = divmod(span, second)
    return (seconds + rest / second) / SECONDS_A_DAY


def _labels(column: Column) -> dict[Any, str | None]:
    """The label of each distinct cell."""
    try:
        return {cell: _label(cell) for cell in set(as_objects(column.cells))}
    except TypeError:
        raise TypeError(
            f"Column {column.name!r} holds containers: each argument must be a string or a number."
        ) from None


def _label(cell: Any) -> str | None:
    """A cell as text, the same for 2 and 2.0; None if it is missing."""
    if is_missing(cell):
        return None
    if isinstance(cell, float | np.floating) and float(cell).is_integer():
        return str(int(cell))
    return cell.decode(errors="backslashreplace") if isinstance(cell, bytes) else str(cell)
