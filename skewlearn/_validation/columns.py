"""The encoder: what a table's columns hold, and their cells as floats or as labels.

It trusts dtypes, and parses only text. A date is its days since 1970, and a duration or a time of
day its days. A missing float is NaN, and a missing label is None.
"""

import itertools
import numbers
from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np
import pandas as pd

from skewlearn._validation.dates import has_zone, parse_clocks, parse_days, parse_durations
from skewlearn._validation.frames import columns_of
from skewlearn._validation.labels import as_text, check_spellings, factorize, spell

NUMBERS, DATES, DURATIONS, LABELS = "numbers", "dates", "durations", "labels"
SECONDS_A_DAY = 86_400
FEW_LEVELS = 10  # So few values do as labels, whatever they look like.
SAMPLE_TEXTS = 2000  # Enough to tell what a column holds. Sorted, so any order of rows will do.
PLACEHOLDERS = {"", "-", "?", ".", "na", "n/a", "nan", "nat", "null", "none", "missing", "unknown"}
REMEDIES = {
    NUMBERS: "Convert it (pandas.to_numeric, or read_csv with decimal=, thousands= or na_values=).",
    DATES: "Correct or drop that row, or convert the column with pandas.to_datetime.",
    DURATIONS: "Convert it with pandas.to_timedelta.",
}


class Format(NamedTuple):
    """What a column held in training, and so how to read it. None is not known."""

    kind: str
    order: tuple[str, ...] = ()  # Of ordered categories.
    has_zone: bool | None = None
    date_order: str | None = None  # Which settles a later "01/02/2024".
    labels: tuple[str, ...] = ()  # The spellings that the model knows.


def find_format(column: pd.Series) -> Format:
    """What the dtype says. Text is dates, times or numbers if all of it is, or many values are."""
    if isinstance(dtype := column.dtype, pd.CategoricalDtype):
        return Format(LABELS, tuple(spell(dtype.categories)) if dtype.ordered else ())
    if dtype.kind == "M":
        return Format(DATES, has_zone=isinstance(dtype, pd.DatetimeTZDtype))
    if dtype.kind in "biufcm":
        return Format(DURATIONS if dtype.kind == "m" else NUMBERS)
    cells = factorize(column)[1]
    if all(map(_is_number, cells)):
        return Format(NUMBERS)
    given = [text for text in map(_as_text, cells) if text.lower() not in PLACEHOLDERS]
    texts = sorted(text for text in given if not text.isidentifier())  # Words need no parsing.
    texts = texts[:: len(texts) // SAMPLE_TEXTS + 1]
    if texts and len(texts) >= (enough := min(len(given), FEW_LEVELS + 1)):
        readings, clocks = parse_days(texts)
        order, *other_orders = readings
        if (are_dates := ~np.isnat(readings[order])).sum() >= enough:
            zoned = any(map(has_zone, itertools.compress(clocks, are_dates)))
            return Format(DATES, has_zone=zoned, date_order=None if other_orders else order)
        if np.sum(~np.isnat(parse_durations(texts))) >= enough:
            return Format(DURATIONS)
        if sum(map(_looks_numeric, texts)) >= enough:
            return Format(NUMBERS)  # They may be codes, so reading them will be refused.
    check_spellings(spell(cells), f"Column {column.name!r}")
    return Format(LABELS)


def read_columns(
    table: Any, formats: Sequence[Format] | None = None
) -> tuple[list[np.ndarray], list[Format]]:
    """The columns of a table, and their formats: those given, or else their own."""
    is_plain = isinstance(table, np.ndarray) and table.dtype.kind in "biuf"
    if is_plain and all(one.kind == NUMBERS for one in formats or ()) and not np.isinf(table).any():
        # One look at a block of rows is faster than one at each column.
        return list(table.astype(float, copy=False).T), [Format(NUMBERS)] * table.shape[1]
    columns = columns_of(table)
    formats = list(formats or map(find_format, columns))
    return list(map(_read, columns, formats)), formats


def _read(column: pd.Series, format: Format) -> np.ndarray:
    """Floats, or labels as objects."""
    if (dtype := column.dtype).kind == "c":
        raise ValueError(f"Complex data not supported, in column {column.name!r}. Use np.real.")
    if format.kind == LABELS:
        codes, cells = factorize(column)
        return np.array([*spell(cells, format.labels), None], object)[codes]
    if dtype.kind in "biufmM" and (own := find_format(column)).kind == format.kind:
        if format.kind != NUMBERS:
            _check_zone(column, format, own.has_zone)
            return _days((column.dt.tz_convert(None) if own.has_zone else column).to_numpy())
        values = column.to_numpy(float)
    else:
        values = _parse(column, format)
    if np.isinf(values).any():
        raise ValueError(f"Column {column.name!r} contains infinity. Drop those rows, or clip.")
    return values


def _parse(column: pd.Series, format: Format) -> np.ndarray:
    """Floats from cells of any type. Each distinct one is parsed once."""
    codes, cells = factorize(column)
    values = np.full(len(cells) + 1, np.nan)
    if format.kind == NUMBERS:
        if not (are_numbers := np.fromiter(map(_is_number, cells), bool)).all():
            are_words = np.isnan(pd.to_numeric(list(map(as_text, cells)), errors="coerce"))
            _refuse(column, NUMBERS, codes, are_words if are_words.any() else ~are_numbers)
        values[:-1] = cells
        return values[codes]
    texts = np.array(list(map(_as_text, cells)), object)
    if (are_given := np.array([text.lower() not in PLACEHOLDERS for text in texts], bool)).any():
        given = texts[are_given].tolist()
        times = _dates(column, given, format) if format.kind == DATES else parse_durations(given)
        values[:-1][are_given] = _days(times)
    if (are_wrong := are_given & np.isnan(values[:-1])).any():
        _refuse(column, format.kind, codes, are_wrong)
    return values[codes]


def _dates(column: pd.Series, texts: list[str], format: Format) -> np.ndarray:
    readings, clocks = parse_days(texts)
    orders = [order for order in readings if order == format.date_order] or readings
    days, *others = (readings[order] for order in orders)
    if np.isnat(times := days + parse_clocks([clock or "00:00" for clock in clocks])).any():
        return times
    if any((are_ambiguous := days != other).any() for other in others):
        raise ValueError(
            f"Column {column.name!r} has ambiguous dates, such as {texts[are_ambiguous.argmax()]!r}"
            ": the day and the month, or the year, could be swapped. Convert it with "
            "pandas.to_datetime, and give format= or dayfirst=."
        )
    for found in set(map(has_zone, clocks)):
        _check_zone(column, format, found)
    return times


def _check_zone(column: pd.Series, format: Format, zoned: bool | None) -> None:
    if format.has_zone not in (None, zoned) and column.notna().any():
        raise ValueError(
            f"Column {column.name!r} has times {'with' if zoned else 'without'} a time zone, "
            "unlike others in training, so they cannot be compared. Add the zone with "
            ".dt.tz_localize(zone), or remove it with .dt.tz_localize(None)."
        )


def _refuse(column: pd.Series, kind: str, codes: np.ndarray, are_wrong: np.ndarray) -> NoReturn:
    row = np.append(are_wrong, False)[codes].argmax()
    cell = column.iloc[row]
    found = "text" if kind == NUMBERS and isinstance(cell, str) else "other values"
    raise ValueError(
        f"Column {column.name!r} should hold {kind} but has {found}, such as {str(cell)!r} in row "
        f"{row}. {REMEDIES[kind]} If the values are labels, use .astype('category') in the fit."
    )


def _is_number(cell: Any) -> bool:
    return isinstance(cell, numbers.Number | np.bool_) and not isinstance(cell, np.timedelta64)


def _looks_numeric(text: str) -> bool:
    """Such as "-2.5e3", "1,5", "($1 200)", "<0.01" or "12%"."""
    digits = text.lower().strip(" +-()<>$€£%").replace("e-", "e").replace("e+", "e")
    parts = digits.translate(str.maketrans("", "", ".,' ")).split("e", 1)
    return all(map(str.isdigit, parts))


def _as_text(cell: Any) -> str:
    """Dates and times that are held as objects are read by way of their text."""
    if isinstance(cell, (pd.Period, np.timedelta64)):
        cell = cell.start_time if isinstance(cell, pd.Period) else pd.Timedelta(cell)
    return as_text(cell).strip()


def _days(times: np.ndarray) -> np.ndarray:
    """Whole seconds come first, so that a time rounds to the same float from any type or unit."""
    since = times - np.datetime64(0, "s") if times.dtype.kind == "M" else times
    with np.errstate(invalid="ignore"):  # NaT.
        seconds, rest = divmod(since, second := np.timedelta64(1, "s"))
        return (seconds + rest / second) / SECONDS_A_DAY
