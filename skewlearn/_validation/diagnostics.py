"""Warnings about valid input that may be a mistake: outliers in y, and uninformative labels."""

import re
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from skewlearn._validation.checks import warn
from skewlearn._validation.columns import MOSTLY
from skewlearn._validation.weights import centre_and_scale

# A table's total among its own rows holds 0.98 of the squares or more. Long tails seldom do.
OUTLIER_FRACTION = 0.95
MAX_OUTLIERS = 5  # Such as a few subtotals.
ROWS_PER_OUTLIER = 20  # In a short table, any row can seem to be one.
POOR_SCORE = 0.5  # A fit with a higher R^2 has explained those rows, so they were no mistake.

# Text is an identifier if it has nearly as many labels as rows, given enough rows.
NEARLY_ALL, ENOUGH_ROWS = 0.9, 20
MANY_DATES = 32  # Fewer, such as the days of one month, do well enough as labels.
# Such as "01/02/2024", "1-Feb-24" or "Feb 1, 2024", with or without a time.
_YEAR_LAST = re.compile(
    r"\s*(\d\d?[-/. ](\d\d?|[a-z]{3,9})|[a-z]{3,9} \d\d?,?)[-/. ](19|20)?\d\d( .*)?", re.IGNORECASE
)


def warn_of_outliers(y: np.ndarray, weights: np.ndarray, score: float, given: Any = None) -> None:
    """Warn if a fit is poor, and a few distinct rows hold nearly all the squares of y.

    `given` is y as the user passed it, if that is at hand to number the row.
    """
    n_outliers = min(len(y) // ROWS_PER_OUTLIER, MAX_OUTLIERS)
    if score > POOR_SCORE or not n_outliers:
        return
    centre, scale = centre_and_scale(y, weights)
    squares = weights / weights.max() * (y / scale - centre / scale) ** 2
    worst = np.argpartition(squares, -n_outliers)[-n_outliers:]
    rest, rest_weights = np.delete(y, worst), np.delete(weights, worst)
    if rest.min() == rest.max():  # A rare event, which is all that there is to fit.
        return
    gaps = rest / scale - centre_and_scale(rest, rest_weights)[0] / scale
    if rest_weights / weights.max() @ gaps**2 < (1 - OUTLIER_FRACTION) * squares.sum():
        value = y[squares.argmax()]
        where = "" if given is None else f" in row {np.argmax(np.asarray(given, float) == value)}"
        warn(
            f"y is {value:g}{where}, so far from the other rows that the fit cannot see their "
            "pattern. If it is a total, a code for missing or a mistake, drop it. Otherwise fit "
            "log(y), or use MultiscaleBoostRegressor(loss='huber')."
        )


def warn_of_uninformative_text(name: str, column: np.ndarray, n_effective: np.ndarray) -> None:
    """Warn of text in which nearly every value differs, or of dates that were read as labels."""
    labels = set(column) - {None}
    n_rows = n_effective[[label is not None for label in column]].sum()
    if n_rows >= ENOUGH_ROWS and len(labels) > NEARLY_ALL * n_rows:
        warn(
            f"Column {name!r} is text in which nearly every value differs, such as "
            f"{min(labels)!r}, so nothing can be learnt from it. If it holds dates, convert "
            "it with pandas.to_datetime. If it names the rows, drop it."
        )
        return
    dates = list(filter(_YEAR_LAST.fullmatch, labels))
    if len(dates) >= MANY_DATES and len(dates) > MOSTLY * len(labels):
        warn(
            f"Column {name!r} seems to hold dates, such as {min(dates)!r}, but is read as labels "
            "with no order, since the year does not come first. Convert it with "
            "pandas.to_datetime, and give the format."
        )


def warn_of_unseen_labels(
    name: str, column: np.ndarray, are_unseen: Callable[[np.ndarray], np.ndarray], known: str | None
) -> None:
    """Warn if most rows have a label that the fit never saw. `known` is one that it did."""
    counts = Counter(column)
    labels = np.fromiter(counts, object)
    unseen = labels[are_unseen(labels)]
    if 2 * sum(counts[label] for label in unseen) > len(column):
        warn(
            f"In column {name!r}, most rows have a label that the fit never saw, such as "
            f"{unseen[0]!r}, so it has no effect there. Write the labels as they were in training, "
            f"such as {known!r}."
        )
