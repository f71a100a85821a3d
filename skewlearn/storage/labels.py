"""The labels of classes that are neither numbers nor text, as lists of plain values and back."""

from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from typing import Any


def _describe_timestamp(moment: Any) -> list[Any]:
    """The moment in UTC, and the name of its zone if it has one."""
    zone = getattr(moment.tzinfo, "key", None) or getattr(moment.tzinfo, "zone", "UTC")
    return [moment.to_datetime64(), zone if moment.tzinfo else None]


def _timestamp(moment: Any, zone: str | None) -> Any:
    built = _pandas().Timestamp(moment)
    return built.tz_localize("UTC").tz_convert(zone) if zone else built


def _pandas() -> Any:
    import pandas as pd  # Only a model whose classes came from pandas needs it.

    return pd


# Both go by the name of the label's class.
DESCRIBE: dict[str, Callable[[Any], list[Any]]] = {
    "date": lambda day: [day.isoformat()],
    "time": lambda clock: [clock.isoformat()],
    "datetime": lambda moment: [moment.isoformat()],
    "timedelta": lambda span: [span.days, span.seconds, span.microseconds],
    "Timestamp": _describe_timestamp,
    "Timedelta": lambda span: [span.to_timedelta64()],
    "Period": lambda period: [period.ordinal, period.freqstr],
    "Interval": lambda interval: [interval.left, interval.right, interval.closed],
}
BUILD: dict[str, Callable[..., Any]] = {
    "date": date.fromisoformat,
    "time": time.fromisoformat,
    "datetime": datetime.fromisoformat,
    "timedelta": timedelta,
    "Timestamp": _timestamp,
    "Timedelta": lambda span: _pandas().Timedelta(span),
    "Period": lambda ordinal, frequency: _pandas().Period(ordinal=ordinal, freq=frequency),
    "Interval": lambda left, right, closed: _pandas().Interval(left, right, closed),
}
