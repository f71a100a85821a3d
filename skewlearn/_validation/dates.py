"""Dates and times written as text. pandas parses them, and what it cannot becomes NaT.

Days and clocks are parsed apart, since a column has few distinct values of either. Days get strict
formats, since pandas' free parser reads "1-7 May 2023" as a moment in 2001.
"""

import calendar
import itertools
import string
from collections.abc import Sequence

import numpy as np
import pandas as pd

# Formats of the day, once its separators are spaces and its words are short.
UNAMBIGUOUS = ["%Y %m %d", "%Y%m%d", "%Y %b %d", "%d %b %Y", "%b %d %Y", "%d %b %y"]
UNAMBIGUOUS += ["%Y %m", "%m %Y", "%Y %b", "%b %Y"]
BY_ORDER = {
    "day first": ["%d %m %Y", "%d %m %y"],
    "month first": ["%m %d %Y", "%m %d %y"],
    "year first": ["%y %m %d"],
}
# Months are cut to three letters. Weekdays and the like say nothing more.
SHORT = {name[:n].lower(): name[:3] for name in calendar.month_name for n in (3, 4, None)}
SHORT |= {name[:n].lower(): "" for name in calendar.day_name for n in (3, 4, 5, None)}
SHORT |= dict.fromkeys(["st", "nd", "rd", "th", "of", "at"], "")


def parse_days(texts: list[str]) -> tuple[dict[str, np.ndarray], Sequence[str]]:
    """The days in each order of day and month that reads the most, and the clocks' text."""
    days, clocks = zip(*map(_split, texts), strict=True)
    which, distinct = pd.factorize(np.array(days, object))
    spaced = np.array(list(map(_with_spaces, distinct)), object)
    common = _fill(np.full(len(spaced), "NaT", "M8[us]"), spaced, UNAMBIGUOUS)
    readings = {order: _fill(common, spaced, formats) for order, formats in BY_ORDER.items()}
    n_unread = {order: np.isnat(found).sum() for order, found in readings.items()}
    best = [order for order in readings if n_unread[order] == min(n_unread.values())]
    return {order: readings[order][which] for order in best}, clocks


def parse_clocks(clocks: Sequence[str]) -> np.ndarray:
    """The time from midnight, in UTC if there is a zone."""
    which, distinct = pd.factorize(np.array(clocks, object))
    texts = list(map(_on_first_day, distinct))
    moments = pd.to_datetime(texts, format="mixed", utc=True, errors="coerce")
    return moments.tz_convert(None).to_numpy("M8[us]").view("m8[us]")[which]


def has_zone(clock: str) -> bool:
    return bool(clock.strip(string.digits + ":., apmAPM"))


def parse_durations(texts: list[str]) -> np.ndarray:
    """Times of day, as the time since midnight, and durations such as "1 days 02:00:00"."""
    days, clocks = zip(*map(_split, texts), strict=True)
    # To pandas, the end of the range "10:00-11:00" is a zone.
    clocks = tuple("" if "-" in clock and clock.count(":") != 3 else clock for clock in clocks)
    spans = parse_clocks(["" if day else clock for day, clock in zip(days, clocks, strict=True)])
    if len(rest := [at for at in np.flatnonzero(np.isnat(spans)) if clocks[at].count(":") == 2]):
        spans[rest] = pd.to_timedelta([texts[at] for at in rest], errors="coerce")
    return spans


def _split(text: str) -> tuple[str, str]:
    """The day, and the clock: from the hour before the first colon to the last word of its zone."""
    head, colon, tail = text.partition(":")
    if not colon:
        return _split_without_colon(text)
    day = head.rstrip(string.digits)
    if _is_year(head[len(day) :]):  # "24Mar2024:09:05", or "2024:03:24 09:05".
        return _split(text.replace(":", " ", 1 if day else 2))
    if day == head or len(tail) < 2 or not tail[:2].isdigit():  # "16:9" is a ratio.
        return text, ""
    clock, *rest = text[len(day) :].split()
    while rest and not (rest[0][0].isdigit() or rest[0][:3].lower() in SHORT):
        clock += " " + rest.pop(0)
    return " ".join([day.rstrip("Tt"), *rest]), clock


def _split_without_colon(text: str) -> tuple[str, str]:
    """The clock may be a whole hour, as in "9 PM", or follow an ISO day, as in "20240324T0905"."""
    if text[-2:].lower() in ("am", "pm") and (start := text[:-2].rstrip())[-1:].isdigit():
        return _split(f"{start}:00 {text[-2:]}")
    day, _, clock = text.upper().replace("T", " ").partition(" ")
    is_iso = clock[:2].isdigit() and len(digits := day.replace("-", "")) == 8 and digits.isdigit()
    return (day, clock) if is_iso else (text, "")


def _on_first_day(clock: str) -> str:
    """Nothing if it names a zone but UTC. pandas 2 drops those, and reads "UTC+2" as "-02:00"."""
    clock = clock.upper().replace("GMT", "Z").replace("UTC", "Z")
    clock = clock.replace("Z+", "+").replace("Z-", "-")
    is_known = clock and not clock.strip(string.digits + ":.,+- APMZ")
    return f"1970-01-01 {clock}" if is_known else ""


def _with_spaces(day: str) -> str:
    """The day's fields, or nothing if it is more likely a word, a number or a code."""
    runs = ["".join(run) for _, run in itertools.groupby(day.lower(), str.isalpha)]
    day = " ".join(SHORT.get(run, run) for run in runs) + " "
    for separator in ["/", "-", ", ", ". "] + ["."] * (day.count(".") == 2):
        day = day.replace(separator, " ")
    fields = day.split()
    is_month = len(fields) == 2 and any(map(_is_year, fields))
    is_compact = [len(field) for field in fields] == [8] and _is_year(fields[0][:4])
    return " ".join(fields) if len(fields) == 3 or is_month or is_compact else ""


def _is_year(field: str) -> bool:
    return len(field) == 4 and "19" < field < "21"


def _fill(days: np.ndarray, texts: np.ndarray, formats: list[str]) -> np.ndarray:
    days = days.copy()
    for format in formats:
        if (unread := np.isnat(days) & (texts != "")).any():
            days[unread] = pd.to_datetime(texts[unread], format=format, errors="coerce")
    return days
