"""Labels: each cell's text, and which spellings are the same label."""

from collections.abc import Hashable, Iterable, Sequence
from decimal import Decimal, InvalidOperation
from typing import Any

import numpy as np
import pandas as pd

NUMBER_TYPES = (float, np.floating, bool, np.bool_, Decimal)  # Which may equal an int.


def factorize(column: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Each row's place among the distinct cells, or -1 if it is missing; and those cells."""
    try:
        codes, cells = column.factorize()
    except TypeError:
        raise TypeError(
            f"Column {column.name!r} holds containers: each argument must be a string or a number."
        ) from None
    values = np.asarray(cells)  # NumPy's own floats print in their own precision.
    return codes, np.asarray(cells.astype(object)) if values.dtype.kind in "mM" else values


def as_text(cell: Any) -> str:
    """The same text for True, 1 and 1.0."""
    if isinstance(cell, NUMBER_TYPES) and float(cell).is_integer():
        return str(int(cell))
    return cell.decode(errors="backslashreplace") if isinstance(cell, bytes) else str(cell)


def spell(cells: Iterable[Any], known: Sequence[str] = ()) -> list[str]:
    """Each cell's label, spelt as a `known` one if it is the same label."""
    exact = set(known)
    labels = [text if text in exact else text.strip() for text in map(as_text, cells)]
    if not known or exact.issuperset(labels):
        return labels
    by_meaning = {_meaning(label): label for label in reversed(known)}
    return [one if one in exact else by_meaning.get(_meaning(one), one) for one in labels]


def check_spellings(labels: Iterable[str], what: str) -> None:
    """Refuse two labels that may or may not be the same."""
    seen: dict[Hashable, str] = {}
    for label in labels:
        if (other := seen.setdefault(_meaning(label), label)) != label:
            raise ValueError(
                f"{what} has the labels {other!r} and {label!r}, which differ only in letter case "
                "or in how a number is written. If they are the same, spell them alike, as with "
                ".str.lower(). If not, use .astype('category')."
            )


def _meaning(label: str) -> Hashable:
    """The same for "A" and " a", for "01" and 1, for a date and its midnight, in any precision."""
    text = label.strip().casefold().removesuffix(" 00:00:00")
    text = {"false": "0", "true": "1"}.get(text, text)
    try:
        number = None if text[:1].isalpha() else Decimal(text)
    except InvalidOperation:
        number = None
    if number is None or not number.is_finite():
        return text
    return number if number == number.to_integral_value() else str(np.float32(float(number)))
