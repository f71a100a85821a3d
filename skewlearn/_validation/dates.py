"""Dates and times written as text. pandas parses them, and what it cannot becomes NaT."""

import string
from collections.abc import Sequence

import numpy as np
import pandas as pd

# Formats of the day, once its separators are spaces.
UNAMBIGUOUS = ["%Y %m %d", "%Y %b %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y"]
UNAMBIGUOUS += ["%a %d %b %Y", "%A %d %B %Y", "%A %B %d %Y", "%b %Y", "%B %Y", "%Y %m", "%m %Y"]
BY_ORDER = {
    "day first": ["%d %m %Y", "%d %m %y"],
    "month first": ["%m %d %Y", "%m %d %y"],
    "year first": ["%y %m %d"],
}


def parse_dates(texts: list[str]) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """The times in each order of day and month that reads the most, and which texts have a zone."""
    days, clocks = zip(*map(_split, texts), strict=True)
    which, distinct = pd.factorize(np.array(days, object))
    spaced = np.array(list(map(_with_spaces, distinct)), object)
    common = _fill(np.full(len(spaced), "NaT", "M8[us]"), spaced, UNAMBIGUOUS)
    readings = {order: _fill(common, spaced, formats) for order, formats in BY_ORDER.items()}
    n_unread = {order: np.isnat(found).sum() for order, found in readings.items()}
    best = [order for order in readings if n_unread[order] == min(n_unread.values())]
    since_midnight = np.where(
        list(map(bool, clocks)), _parse_clocks(clocks), np.timedelta64(0, "s")
    )
    has_zone = np.array([bool(clock.strip(string.digits + ":. apmAPM")) for clock in clocks])
    return {order: readings[order][which] + since_midnight for order in best}, has_zone


def parse_durations(texts: list[str]) -> np.ndarray:
    """Times of day, as the time since midnight, and durations such as "1 days 02:00:00"."""
    days, clocks = zip(*map(_split, texts), strict=True)
    spans = _parse_clocks(["" if day else clock for day, clock in zip(days, clocks, strict=True)])
    if len(rest := [at for at in np.flatnonzero(np.isnat(spans)) if clocks[at].count(":") == 2]):
        spans[rest] = pd.to_timedelta([texts[at] for at in rest], errors="coerce")
    return spans


def _split(text: str) -> tuple[str, str]:
    """The day, and the clock, which starts at the hour before the first colon."""
    head, _, tail = text.partition(":")
    day = head.rstrip(string.digits)
    is_clock = day != head and len(tail) > 1 and tail[:2].isdigit()  # "16:9" is a ratio.
    return (day.rstrip("T, "), text[len(day) :]) if is_clock else (text, "")


def _with_spaces(day: str) -> str:
    """The day's fields, or nothing if it is more likely a word, a number or a code."""
    for separator in ["/", "-", ", ", ". "] + ["."] * (day.count(".") == 2):
        day = day.replace(separator, " ")
    fields = day.split()
    is_month = len(fields) == 2 and any(len(one) == 4 and "19" < one < "21" for one in fields)
    return " ".join(fields) if is_month or (len(fields) > 2 and fields[-1].isdigit()) else ""


def _fill(days: np.ndarray, texts: np.ndarray, formats: list[str]) -> np.ndarray:
    days = days.copy()
    for format in formats:
        if (unread := np.isnat(days) & (texts != "")).any():
            days[unread] = pd.to_datetime(texts[unread], format=format, errors="coerce")
    return days


def _parse_clocks(clocks: Sequence[str]) -> np.ndarray:
    """The time from midnight, in UTC if there is a zone."""
    if not any(clocks):
        return np.full(len(clocks), "NaT", "m8[us]")
    which, distinct = pd.factorize(np.array(clocks, object))
    texts = [clock and f"1970-01-01 {clock}" for clock in distinct]
    moments = pd.to_datetime(texts, format="mixed", utc=True, errors="coerce")
    return moments.tz_convert(None).to_numpy("M8[us]").view("m8[us]")[which]
