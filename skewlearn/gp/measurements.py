"""The measurements as the engine takes them: standardised, in an order that their contents fix."""

from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse, stats

from skewlearn._validation.checks import check_target
from skewlearn._validation.duplicates import DistinctRows, hash_rows
from skewlearn._validation.weights import centre_and_scale
from skewlearn.gp.likelihood import Targets
from skewlearn.scan.rows import PreparedRows

MAX_ROWS = 600_000  # More than every double mutant of a small protein.
# The unit of precision is a mean capped at this quantile, so that a row pinned by a huge weight
# does not push the noise of all the others out of the range that tuning searches.
CAP_QUANTILE = 0.95
NEGLIGIBLE = 0.01  # Of the mean weight. Lighter rows fade out of tuning, as they do of the fit.
MIN_PRECISION = 1e-100  # Of the largest. As good as none, but its noise is still a finite float.

# A y is an outlier if it lies this many ranges beyond all but a few of the rest. In a long tail,
# such as a lognormal with sigma 2, it seldom does.
OUTLIER_RANGES, ROWS_PER_OUTLIER, MIN_ROWS = 10, 200, 20
MIN_INLIERS = 0.2  # The fraction of rows that must remain when imprecise ones are set aside.
MAX_STDS = 1e12  # As good as infinite, for an error or a y, but its square is still a float.


class Observations(NamedTuple):
    """Measurement i is of rows[row_of[i]], and its value is centre + spread * y[i]."""

    rows: sparse.csr_array  # Distinct, and shuffled.
    row_of: np.ndarray
    y: np.ndarray
    errors: np.ndarray  # Known standard errors, in the units of y.
    precisions: np.ndarray  # Relative ones, of the rest of the noise.
    counts: np.ndarray  # How many independent observations each stands for.
    is_inlier: np.ndarray  # Neither an outlier nor imprecise, so it may set the scale.
    centre: float
    spread: float
    weights: np.ndarray | None = None  # Survey weights, which are not precisions.

    def targets(self, which: np.ndarray) -> Targets:
        """Some of the measurements, as the likelihood takes them."""
        return Targets(self.y[which], self.errors[which])


def with_errors(
    rows: sparse.csr_array, y: np.ndarray, errors: np.ndarray, rng: np.random.Generator
) -> Observations:
    """Measurements with known standard errors, less the copies that are not independent."""
    keys = _keys(rows, y)
    order = np.lexsort([errors, y, keys])
    is_new = np.any([np.diff(values[order]) != 0 for values in (keys, y, errors)], axis=0)
    starts = np.flatnonzero(np.append(True, is_new))
    kept, copies = order[starts], np.diff(starts, append=len(y))
    n_effective = DistinctRows(rows[kept], y[kept], copies, copies).observations(copies)
    kept = rng.permutation(np.repeat(kept, n_effective.round().astype(int)))
    ones = np.ones(len(kept))
    return _observe(rows[kept], keys[kept], y[kept], errors[kept], ones, ones, rng)


def with_weights(rows: PreparedRows, rng: np.random.Generator) -> list[Observations]:
    """The measurements with their weights as precisions and, if that differs, as survey weights.

    An observation of weight 100 may be a hundred times as precise as the rest. Or it may stand for
    more of a population, or have been pasted in a hundred times. Only y can tell.
    """
    keys, counts = _keys(rows.X, rows.y), rows.n_effective
    if len(np.unique(keys)) == len(keys):
        # No repeats disagree. Copies would imply that there is no noise, though a table written out
        # twice gives them too.
        counts = np.ones(len(keys))
    precisions = _in_units(rows.weights / counts, counts)
    readings: list[Any] = [(precisions, None)]
    if np.ptp(precisions) > 0:
        each = rows.weights / rows.copies
        alike = _in_units(np.minimum(each, NEGLIGIBLE * each.mean()), counts)
        weights = np.maximum(each / each.max(), MIN_PRECISION)
        weights *= (counts @ alike) / (counts @ weights)
        readings.append((alike, weights if np.ptp(each) else None))
    return [
        _observe(rows.X, keys, rows.y, 0 * counts, one, counts, deepcopy(rng))._replace(weights=w)
        for one, w in readings
    ]


def _observe(
    rows: sparse.csr_array,
    keys: np.ndarray,
    y: np.ndarray,
    errors: np.ndarray,
    precisions: np.ndarray,
    counts: np.ndarray,
    rng: np.random.Generator,
) -> Observations:
    """Shuffle the distinct rows, and standardise y."""
    _, first, row_of = np.unique(keys, return_index=True, return_inverse=True)
    order = rng.permutation(len(first))
    is_inlier = _are_inliers(y, errors)
    influence = counts * np.minimum(precisions, 1)
    centre, spread = _mean_and_std(y[is_inlier], influence[is_inlier])
    y, errors = (np.array([y - centre, errors]) / (spread or 1)).clip(-MAX_STDS, MAX_STDS)
    distinct, row_of = rows[first[order]].astype(float), np.argsort(order)[row_of]
    return Observations(distinct, row_of, y, errors, precisions, counts, is_inlier, centre, spread)


def _in_units(precision: np.ndarray, n_effective: np.ndarray) -> np.ndarray:
    """Relative precisions, with a capped mean of 1."""
    precision = np.maximum(precision / precision.max(), MIN_PRECISION)
    capped = np.minimum(precision, np.quantile(precision, CAP_QUANTILE, method="higher"))
    return precision / np.average(capped, weights=n_effective)


def _keys(X: sparse.csr_array, y: np.ndarray) -> np.ndarray:
    """Each row's hash, with the columns sorted by what they hold, so that the sample is fixed."""
    # Distances from the middle rank survive any change in y's scale, offset or sign.
    from_middle = np.abs(stats.rankdata(y) - (len(y) + 1) / 2)
    n_ones = np.bincount(X.indices, minlength=X.shape[1])
    columns = np.lexsort([X.T @ from_middle, n_ones])
    return hash_rows(X[:, columns])


def check_errors(y_err: Any, n_rows: int) -> np.ndarray:
    """A standard error for each row, from None, one number, or one a row."""
    if y_err is None or np.isscalar(y_err):
        y_err = np.full(n_rows, 0.0 if y_err is None else y_err)
    errors = check_target(y_err, n_rows, "y_err")
    if (errors < 0).any():
        raise ValueError(
            f"y_err is negative in row {np.argmax(errors < 0)}. Give each row's standard error."
        )
    return errors


def relative_precisions(errors: np.ndarray) -> np.ndarray | None:
    """Weights from known errors. A typical one stands in for the noise that they leave out."""
    if not errors.any():
        return None
    typical = np.quantile(errors[errors > 0], 0.5, method="lower")
    return (typical / np.hypot(errors, typical)) ** 2


def _are_inliers(y: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """Set aside outliers, and then each y whose known error exceeds the spread of the rest."""
    is_inlier = np.ones(len(y), bool)
    if len(y) >= MIN_ROWS:
        n_extreme = 2 + len(y) // ROWS_PER_OUTLIER
        low, high = np.sort(y)[[n_extreme, -1 - n_extreme]]
        if low < high:
            is_inlier = np.maximum(y - high, low - y) / OUTLIER_RANGES <= high - low
    while True:
        is_precise = is_inlier & (errors <= _mean_and_std(y[is_inlier])[1])
        is_enough = is_precise.mean() >= MIN_INLIERS and np.ptp(y[is_precise]) > 0
        if not is_enough or is_precise.sum() == is_inlier.sum():
            return is_inlier
        is_inlier = is_precise


def _mean_and_std(y: np.ndarray, weights: np.ndarray | None = None) -> tuple[float, float]:
    mean, unit = centre_and_scale(y, np.ones(len(y)) if weights is None else weights)
    return mean, unit * float(np.average((y / unit - mean / unit) ** 2, weights=weights)) ** 0.5
