"""The rows as the sparse fit reads them: in chunks, which may be in memory or on a cluster.

A first pass merges copies of a row and summarises the table. If it can keep every distinct row,
the fit goes on in memory. Otherwise it keeps those of lowest hash: a uniform sample that does not
depend on the rows' order or chunks.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse, stats

from skewlearn._threads import Chunks
from skewlearn._validation.duplicates import DistinctRows, hash_rows, merge_copies
from skewlearn._validation.weights import Wholeness, are_counts, effective_sizes, power_of_two
from skewlearn.scan.rows import MAJORITY, flip_columns

SAMPLE_ROWS = 2**16
# Huber's threshold is this times the spread of y, times n^(1/6) so that its bias vanishes.
THRESHOLD = 2
# The relative error that a noiseless y may have from being computed, or stored in single precision.
DOUBLE_ROUNDING, SINGLE_ROUNDING = 1e-13, 2e-7

Checked = tuple[sparse.csr_array, np.ndarray, np.ndarray | None]  # X, y and the weights.


class ScaledRows(NamedTuple):
    """One chunk. 1 is the rarer value of each column, and y is centred and scaled."""

    X: sparse.csr_array
    y: np.ndarray
    weights: np.ndarray  # They average 1 for each observation.
    n_effective: np.ndarray  # The independent observations in each row,
    n_rows: np.ndarray  # and the user's rows that it stands for.


@dataclass(frozen=True)
class Data:
    """Chunks of `ScaledRows`, and what is known of them all. Sizes are in the units of their y."""

    chunks: Chunks
    sample: sparse.csr_array  # Rows of X, from which to foresee a scan's cost,
    sampled_fraction: float  # and the fraction of all the rows that they are.
    frequencies: np.ndarray  # Of each column's rarer value.
    flipped: np.ndarray  # The columns whose zeros and ones were exchanged.
    centre: float
    scale: float
    n_effective: float
    threshold: float  # Of Huber's loss.
    rounding: float  # The root mean square of y's rounding errors, at most.
    entropy: float  # Of y's values.
    count_pass: Callable[[], Any]

    def reduce(self, scan: Callable[[ScaledRows], list[np.ndarray]]) -> list[np.ndarray]:
        """One pass: the sums over the chunks of the arrays that `scan` returns."""
        totals = self.chunks.reduce(scan, lambda one, other: list(map(np.add, one, other)))
        self.count_pass()
        return totals


class Summary(NamedTuple):
    """The distinct rows of lowest hash, with their copies merged, and totals over all the rows."""

    X: sparse.csr_array
    y: np.ndarray
    weights: np.ndarray
    copies: np.ndarray  # Kish's effective number of each row's copies,
    n_rows: np.ndarray  # and their plain number.
    ones: np.ndarray  # In each column.
    extremes: np.ndarray  # Of y.
    totals: np.ndarray  # The sum of the weights, and then their `Wholeness`.

    def merged(self, limit: int | None) -> "Summary":
        """With copies merged, and at most so many rows."""
        keys = hash_rows([(hash_rows(self.X) >> np.uint64(11)).astype(float), self.y])
        _, first, group = np.unique(keys, return_index=True, return_inverse=True)
        weights, copies = merge_copies(group, self.weights, self.copies)
        n_rows, kept = np.bincount(group, self.n_rows), slice(limit)
        X, y = self.X[first[kept]], self.y[first[kept]]
        return Summary(X, y, weights[kept], copies[kept], n_rows[kept], *self[-3:])


def summarise(rows: Checked, limit: int | None = SAMPLE_ROWS) -> Summary:
    """The summary of one chunk."""
    X, y, weights = rows
    each = np.ones(len(y))
    weights = each if weights is None else weights
    ones = np.bincount(X.indices, minlength=X.shape[1])
    extremes = np.array([y.min(initial=np.inf), y.max(initial=-np.inf)])
    totals = np.array([weights.sum(), *Wholeness.of(weights)])
    return Summary(X, y, weights, each, each, ones, extremes, totals).merged(limit)


def combine(a: Summary, b: Summary) -> Summary:
    """The summary of two chunks together."""
    X = sparse.vstack([a.X, b.X], format="csr")
    y, weights, copies, n_rows = map(np.append, a[1:5], b[1:5])
    extremes = np.array([min(a.extremes[0], b.extremes[0]), max(a.extremes[1], b.extremes[1])])
    totals = a.ones + b.ones, extremes, a.totals + b.totals
    return Summary(X, y, weights, copies, n_rows, *totals).merged(SAMPLE_ROWS)


def prepare(
    chunks: Chunks, summary: Summary, weight_type: str, count_pass: Callable[[], Any]
) -> Data:
    """The data for a fit, from chunks of checked rows and their summary."""
    total_weight, given = summary.totals[0], Wholeness(*summary.totals[1:])
    if not given.n_weights:
        raise ValueError("There are no rows to fit. Give at least one a non-zero weight.")
    distinct = DistinctRows(*summary[:4])
    is_counted = are_counts(weight_type, distinct, given)
    n_rows = summary.weights if is_counted else summary.n_rows
    n_effective = effective_sizes(weight_type, distinct, given)[1]

    flipped = summary.ones > MAJORITY * given.n_weights
    frequencies = np.where(flipped, given.n_weights - summary.ones, summary.ones) / given.n_weights
    y = summary.y[:SAMPLE_ROWS]
    centre, spread = _centre_and_spread(y, summary.extremes)
    scale = power_of_two(spread)

    X = flip_columns(summary.X, flipped)
    if summary.n_rows.sum() == given.n_weights:
        n = n_effective.sum()
        weights = summary.weights / total_weight * n
        chunks = Chunks([ScaledRows(X, (summary.y - centre) / scale, weights, n_effective, n_rows)])
        n_read = X.shape[0]
    else:  # Copies cannot be merged across chunks, so all rows count as the typical one does.
        independent = float(np.median(n_effective / n_rows))
        n = independent * (total_weight if is_counted else given.n_weights)
        units = flipped, centre, scale, total_weight / n, independent, is_counted
        chunks, n_read = chunks.map(partial(_rows, *units)), given.n_weights

    threshold = THRESHOLD * n ** (1 / 6) * spread / scale
    errors = np.minimum(_relative_rounding(y) * np.abs(y) / scale, threshold)
    levels = np.unique(y, return_inverse=True)[1]
    return Data(
        chunks=chunks,
        sample=X[:SAMPLE_ROWS],
        sampled_fraction=len(y) / n_read,
        frequencies=frequencies,
        flipped=flipped,
        centre=centre,
        scale=scale,
        n_effective=n,
        threshold=threshold,
        rounding=np.sqrt(np.mean(errors**2)) + DOUBLE_ROUNDING,
        entropy=stats.entropy(np.bincount(levels, n_effective[:SAMPLE_ROWS])),
        count_pass=count_pass,
    )


def _centre_and_spread(y: np.ndarray, extremes: np.ndarray) -> tuple[float, float]:
    """The median, and the median absolute deviation of the distinct values, scaled for normal y.

    That of all the values would be 0 for a rare event, which would then pass for an outlier.
    """
    halves = np.unique(np.append(y, extremes)) / 2  # Halves cannot overflow.
    spread = 2 * stats.median_abs_deviation(halves, scale="normal")
    return 2 * float(np.median(y / 2)), float(spread or 1)


def _relative_rounding(y: np.ndarray) -> float:
    with np.errstate(over="ignore"):
        is_single = (y.astype(np.float32) == y).all() and (y % 1).any()
    return SINGLE_ROUNDING if is_single else DOUBLE_ROUNDING


def _rows(
    flipped: np.ndarray,
    centre: float,
    scale: float,
    unit: float,
    independent: float,
    is_counted: bool,
    checked: Checked,
) -> ScaledRows:
    X, y, weights = checked
    each = np.ones(len(y))
    weights = each if weights is None else weights
    n_rows = weights if is_counted else each
    X = flip_columns(X, flipped)
    return ScaledRows(X, (y - centre) / scale, weights / unit, independent * n_rows, n_rows)
