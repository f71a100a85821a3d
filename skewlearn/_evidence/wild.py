"""Rows whose y is so far from the rest that a least-squares fit can see nothing else."""

from typing import Any

import numpy as np

from skewlearn._shared.checks import warn
from skewlearn._shared.weights import centre_and_scale

# A table's total among its own rows holds 0.98 of the squares or more. Long tails seldom do.
WILD_SHARE = 0.95
MAX_WILD, ROWS_PER_WILD = 5, 20  # Such as a few subtotals. In a short table, any row can stand out.
POOR_SCORE = 0.5  # A fit with a higher R^2 has explained those rows, so they were no mistake.


def warn_of_wild_rows(y: np.ndarray, weights: np.ndarray, score: float, given: Any = None) -> None:
    """Warn if a fit is poor, and a few distinct rows hold nearly all the squares of y.

    `given` is y as the user passed it, if that is at hand to number the row.
    """
    n_wild = min(len(y) // ROWS_PER_WILD, MAX_WILD)
    if score > POOR_SCORE or not n_wild:
        return
    centre, scale = centre_and_scale(y, weights)
    squares = weights / weights.max() * (y / scale - centre / scale) ** 2
    worst = np.argpartition(squares, -n_wild)[-n_wild:]
    rest, rest_weights = np.delete(y, worst), np.delete(weights, worst)
    if rest.min() == rest.max():  # A rare event, which is all that there is to fit.
        return
    gaps = rest / scale - centre_and_scale(rest, rest_weights)[0] / scale
    if rest_weights / weights.max() @ gaps**2 < (1 - WILD_SHARE) * squares.sum():
        value = y[squares.argmax()]
        where = "" if given is None else f" in row {np.argmax(np.asarray(given, float) == value)}"
        warn(
            f"y is {value:g}{where}, so far from the other rows that the fit cannot see their "
            "pattern. If it is a total, a code for missing or a mistake, drop it. Otherwise fit "
            "log(y), or use MultiscaleBoostRegressor(loss='huber')."
        )
