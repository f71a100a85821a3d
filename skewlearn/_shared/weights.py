"""What a row's weight means, and the weighted centre and scale of y.

There is one rule. If every weight is a whole number, the weights count rows, and give what those
rows written out would. Otherwise they are relative: their unit does not matter, and a row is one
row however heavy it is. `_evidence` says when the rows so counted are independent.
"""

import numbers
from typing import Any

import numpy as np

from skewlearn._shared.checks import check_target

MAX_COUNT = 2**52  # From here on every float is a whole number, so being one says nothing.


def check_weights(sample_weight: Any, n_rows: int, *, all_zero: bool = False) -> np.ndarray | None:
    """One weight for each row, or None. `all_zero` suits one chunk of a larger whole."""
    if sample_weight is None:
        return None
    if isinstance(sample_weight, numbers.Real):
        sample_weight = np.full(n_rows, sample_weight)
    weights = check_target(sample_weight, n_rows, "sample_weight")
    if (weights < 0).any():
        raise ValueError(
            f"sample_weight is negative in row {np.argmax(weights < 0)}. A weight says how much "
            "a row counts: use 0 or more."
        )
    if not all_zero and not weights.any():
        raise ValueError("Every sample_weight is zero. Give at least one row a non-zero weight.")
    return weights


def are_counts(weights: np.ndarray | None) -> bool:
    """Whether these weights count rows. Those of several batches do if each batch's do."""
    return weights is None or bool(((weights < MAX_COUNT) & (weights == np.rint(weights))).all())


def in_rows(weights: np.ndarray | None, n_rows: int) -> np.ndarray:
    """The positive weights of a whole data set, in units of one row."""
    if weights is None or are_counts(weights):
        return np.ones(n_rows) if weights is None else weights
    shares = weights / weights.max()  # Their sum cannot overflow.
    return shares / shares.mean()


def centre_and_scale(y: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """The mean of y under positive weights, and a power of two near half its range (or 1).

    (y - mean) / scale can be squared and summed whatever the units.
    """
    low, high = float(y.min()), float(y.max())
    if low == high:
        return low, 1.0
    scale = power_of_two(high / 2 - low / 2)
    return float(np.average(y / scale, weights=weights / weights.max())) * scale, scale


def power_of_two(value: float) -> float:
    """The power of two at or just below |value|, and never 0. Dividing by it rounds nothing."""
    return float(np.ldexp(0.5, np.frexp(max(abs(value), np.finfo(float).tiny))[1]))
