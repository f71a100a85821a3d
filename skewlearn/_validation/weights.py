"""Sample weights: what they mean, the weighted centre and scale of y, and weighted inner folds.

Weights always weight the loss. `weight_type` says how many observations a row stands for, and that
effective size serves the inner folds, the tests and the standard errors alike.
"""

import numbers
from typing import Any, NamedTuple

import numpy as np

from skewlearn._validation.checks import check_option, check_target
from skewlearn._validation.duplicates import DistinctRows

WEIGHT_TYPES = ("auto", "counts", "relative")
MAX_COUNT = 2**52  # From here on every float is a whole number.
ABOUT_THE_SAME = 1.1  # A ratio of effective sample sizes, which is 5% in a standard error.
SMALL_TOTAL = 100  # scikit-learn's checks insist that weights with a smaller total repeat rows.
AMBIGUOUS = (
    "sample_weight could be counts or relative weights, and the errors and the fit depend on "
    "which. Set weight_type='counts' if a row stands for that many observations, or "
    "weight_type='relative' if it is one observation, as with survey weights or precisions."
)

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


class Wholeness(NamedTuple):
    """How many positive weights there are, how many are whole or within 1% of it, and their sum."""

    n_weights: float
    n_whole: float
    n_near: float
    total: float

    @classmethod
    def of(cls, weights: np.ndarray) -> "Wholeness":
        nearest = np.rint(np.minimum(weights, MAX_COUNT))
        gaps = np.abs(weights - nearest)
        return cls(len(weights), np.sum(gaps == 0), np.sum(gaps <= weights / 100), nearest.sum())

    @property
    def is_small(self) -> bool:
        """Whether they are only a few repeats."""
        return self.n_near == self.n_weights and self.total < SMALL_TOTAL


def are_counts(weight_type: str, rows: DistinctRows, given: Wholeness) -> bool:
    """Whether the weights count rows, or else are relative.

    "auto" wants the table and the weights to agree. A table of counts lists each (X, y) once, and
    has rows that can recur. Counts are whole. If only one of those holds and the readings differ,
    that is an error, so no small change in the input leads from one reading to the other.
    """
    check_option("weight_type", weight_type, WEIGHT_TYPES)
    if weight_type != "auto":
        return weight_type == "counts"
    if given.is_small or given.n_whole == given.n_weights == given.total:
        return True
    is_listed_once, is_fractional = rows.copies.max() == 1, given.n_whole < given.n_weights / 2
    if is_fractional and not is_listed_once:
        return False
    counts = np.minimum(rows.weights, MAX_COUNT)
    as_counts, as_relative = rows.observations(counts), rows.observations(rows.copies)
    is_table = is_listed_once and np.sum(as_counts - 1) > np.sum(np.maximum(counts - 1, 0)) / 2
    if is_table and given.n_whole == given.n_weights:
        return True
    ratio = effective_size(rows.weights, as_counts) / effective_size(rows.weights, as_relative)
    if ratio <= ABOUT_THE_SAME or (is_fractional and not is_table):
        return False
    raise ValueError(AMBIGUOUS)


def effective_sizes(
    weight_type: str, rows: DistinctRows, given: Wholeness
) -> tuple[np.ndarray, np.ndarray]:
    """The copies that each distinct row stands for, and how many are independent observations."""
    copies = rows.weights if are_counts(weight_type, rows, given) else rows.copies
    return copies, copies if weight_type == "counts" else rows.observations(copies)


def effective_size(weights: np.ndarray, n_effective: np.ndarray) -> float:
    """Kish's (sum w)^2 / sum w^2, over rows that each hold so many equal observations."""
    fractions = weights / weights.max()
    return float(fractions.sum() ** 2 / np.sum(fractions**2 / n_effective))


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
    n_effective = np.maximum(np.floor(n_effective + 0.5), 1)
    each_fold, left_over = np.divmod(n_effective[order], n_folds)
    rows = np.repeat(order, left_over.astype(int))
    shuffles = rng.random((len(rows) // n_folds + 1, n_folds)).argsort()
    assigned = np.zeros((len(order), n_folds + 1))
    assigned[order, 1:] = each_fold[:, None]
    np.add.at(assigned, (rows, 1 + shuffles.ravel()[: len(rows)]), 1)
    return assigned * np.where(are_heavy(weights, n_effective), 0, weights / n_effective)[:, None]
