"""What a row's weight means, and the weighted centre and scale of y."""

import numbers
from typing import Any

import numpy as np

from skewlearn._shared.checks import check_target

MAX_COUNT = 2**53  # Past this, floats skip whole numbers.


def check_weights(sample_weight: Any, n_rows: int, *, all_zero: bool = False) -> np.ndarray | None:
    """How many times each row counts, or None. `all_zero` suits one chunk of a larger whole."""
    if sample_weight is None:
        return None
    if isinstance(sample_weight, numbers.Real):
        sample_weight = np.full(n_rows, sample_weight)
    weights = check_target(sample_weight, n_rows, "sample_weight")
    if (weights < 0).any():
        raise ValueError(
            f"sample_weight is negative in row {np.argmax(weights < 0)}. A weight says how many "
            "times a row counts: use 0 or more."
        )
    if not all_zero and not weights.any():
        raise ValueError("Every sample_weight is zero. Give at least one row a non-zero weight.")
    return weights


def as_repeats(weights: np.ndarray | None, n_rows: int) -> np.ndarray:
    """Positive weights as numbers of rows, scaled if need be to total from `n_rows` to 2^53.

    Weights that add up to 1 would otherwise count as a single row.
    """
    if weights is None:
        return np.ones(n_rows)
    shares = weights / weights.max()
    total = float(weights.max()) * float(shares.sum())
    if n_rows <= total <= MAX_COUNT:
        return weights
    return shares * (np.clip(total, n_rows, MAX_COUNT) / shares.sum())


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
