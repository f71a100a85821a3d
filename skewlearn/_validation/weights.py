"""Sample weights: what they mean, the weighted centre and scale of y, and weighted inner folds.

If every weight is a whole number, they are frequency weights, and give what the repeated rows
would. Otherwise they are relative: their unit does not matter, and a row is one observation.
"""

import numbers
from typing import Any

import numpy as np

from skewlearn._validation.checks import check_target

MAX_COUNT = 2**52  # From here on every float is a whole number.

# An observation is heavy if it has over this fraction of the weight, and so many times the median.
HEAVY_FRACTION, HEAVY_RATIO = 0.02, 10


def check_weights(sample_weight: Any, n_rows: int, *, all_zero: bool = False) -> np.ndarray | None:
    """One weight for each row, or None. `all_zero` suits one chunk of a larger whole."""
    if sample_weight is None:
        return None
    if isinstance(sample_weight, numbers.Real):
        sample_weight = np.full(n_rows, sample_weight)
    weights = check_target(sample_weight, n_rows, "sample_weight")
    if (weights < 0).any():
        raise ValueError(
            f"sample_weight is negative in row {np.argmax(weights < 0)}. Use weights of 0 or more."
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
    fractions = weights / weights.max()  # Their sum cannot overflow.
    return fractions / fractions.mean()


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


def are_heavy(weights: np.ndarray, n_effective: np.ndarray) -> np.ndarray:
    """The rows whose noise would dominate a fold's held-out error. No fold holds them out."""
    each = weights / n_effective
    return each > max(HEAVY_FRACTION * weights.sum(), HEAVY_RATIO * np.median(each))


def stratified_folds(
    order: np.ndarray,
    weights: np.ndarray,
    n_effective: np.ndarray,
    n_folds: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """The weight that each model holds out of each distinct row. Model 0 holds out nothing.

    Each of a row's `n_effective` observations takes an equal part of its weight. They are assigned
    row after row in `order`, so that each run of `n_folds` gives one to each fold.
    """
    each_fold, left_over = np.divmod(n_effective[order], n_folds)
    rows = np.repeat(order, left_over.astype(int))
    shuffles = rng.random((len(rows) // n_folds + 1, n_folds)).argsort()
    assigned = np.zeros((len(order), n_folds + 1))
    assigned[order, 1:] = each_fold[:, None]
    np.add.at(assigned, (rows, 1 + shuffles.ravel()[: len(rows)]), 1)
    return assigned * np.where(are_heavy(weights, n_effective), 0, weights / n_effective)[:, None]
