"""Columns of labels that can have no effect: in a fit, or at the rows to predict."""

import re
from collections import Counter
from collections.abc import Callable

import numpy as np

from skewlearn._shared.checks import warn
from skewlearn._shared.columns import MOSTLY

# Text names rows, and not groups of them, if it has nearly as many labels as a fair number of rows.
NEARLY_ALL, ENOUGH_ROWS = 0.9, 20
MANY_DATES = 32  # Fewer, such as the days of one month, do well enough as labels.
# Such as "01/02/2024", "1-Feb-24" or "Feb 1, 2024", with or without a time.
_YEAR_LAST = re.compile(
    r"\s*(\d\d?[-/. ](\d\d?|[a-z]{3,9})|[a-z]{3,9} \d\d?,?)[-/. ](19|20)?\d\d( .*)?", re.IGNORECASE
)


def warn_of_idle_text(name: str, column: np.ndarray, evidence: np.ndarray) -> None:
    """Warn of text in which nearly every value differs, or of dates that were read as labels."""
    labels = set(column) - {None}
    n_rows = evidence[[label is not None for label in column]].sum()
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
