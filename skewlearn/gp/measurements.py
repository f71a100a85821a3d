"""The rows as each estimator takes them: standardised, in an order that their contents fix.

`Measurements`, for the Bayesian fit, pool repeated rows into one mean, and their spread estimates
the noise. A weight is a precision: twice the weight is half the noise variance. `Observations`, for
the landscape, keep replicates apart, since each passes through the link alone.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse, stats

from skewlearn._validation.checks import check_target
from skewlearn._validation.duplicates import DistinctRows, hash_rows
from skewlearn._validation.weights import centre_and_scale
from skewlearn.gp.likelihood import Targets
from skewlearn.scan.rows import PreparedRows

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


class Measurements(NamedTuple):
    """The distinct rows of X in a random order, with y = centre + scale * z."""

    X: sparse.csr_array
    z: np.ndarray  # The weighted mean of each row's repeats.
    precisions: np.ndarray  # Their total precision. Without weights, the number of them.
    within_squares: float  # The weighted sum of squares of z about those means,
    within_dof: float  # its degrees of freedom,
    within_constant: float  # and what the precisions alone add to minus their log likelihood.
    centre: float
    scale: float
    true_precisions: np.ndarray | None = None  # If the others are only survey weights.

    def first(self, n_rows: int) -> "Measurements":
        """A random sample of the rows."""
        return self.take(slice(n_rows))

    def take(self, rows: slice | np.ndarray) -> "Measurements":
        """These rows, with the noise statistics of all the repeats."""
        return self._replace(X=self.X[rows], z=self.z[rows], precisions=self.precisions[rows])


class Interpretation(NamedTuple):
    """The measurements on which the prior is tuned, and those on which it is conditioned."""

    tuned: Measurements
    conditioned: Measurements


def interpretations(rows: PreparedRows) -> list[Interpretation]:
    """The measurements with their weights as precisions and, if that differs, as equally precise.

    An observation of weight 100 may be a hundred times as precise as the rest. Or it may stand for
    more of a population, or have been pasted in a hundred times. Only y can tell.
    """
    keys = keys_in_any_column_order(rows.X, rows.y)
    n_effective = rows.n_effective
    if len(np.unique(keys)) == len(keys):
        # No repeats disagree. Copies would imply that there is no noise, though a table written out
        # twice gives them too.
        n_effective = np.ones(len(keys))
    precision = _in_units(rows.weights / n_effective, n_effective)
    as_precisions = _pool(rows, keys, precision, n_effective)
    found = [Interpretation(as_precisions, as_precisions)]
    if np.ptp(precision) > 0:
        found.append(_as_survey(rows, keys, n_effective))
    return found


def _as_survey(rows: PreparedRows, keys: np.ndarray, n_effective: np.ndarray) -> Interpretation:
    """Tune on equally precise rows, and condition on weights that average 1: a pseudo-posterior."""
    each = rows.weights / rows.copies
    precision = _in_units(np.minimum(each, NEGLIGIBLE * each.mean()), n_effective)
    alike = _pool(rows, keys, precision, n_effective)
    if np.ptp(each) == 0:  # Only copies made the weights differ.
        return Interpretation(alike, alike)
    weights = np.maximum(each / each.max(), MIN_PRECISION) * n_effective
    weights *= n_effective @ precision / weights.sum()
    group = np.unique(keys, return_inverse=True)[1]
    totals = np.bincount(group, weights)
    fractions = weights / totals[group]
    means = rows.mean + rows.scale * np.bincount(group, fractions * rows.z)
    weighted = alike._replace(
        z=(means - alike.centre) / (alike.scale or 1),
        precisions=totals,
        true_precisions=1 / np.bincount(group, fractions**2 / (n_effective * precision)),
    )
    return Interpretation(alike, weighted)


def _in_units(precision: np.ndarray, n_effective: np.ndarray) -> np.ndarray:
    """Relative precisions, with a capped mean of 1."""
    precision = np.maximum(precision / precision.max(), MIN_PRECISION)
    capped = np.minimum(precision, np.quantile(precision, CAP_QUANTILE, method="higher"))
    return precision / np.average(capped, weights=n_effective)


def keys_in_any_column_order(X: sparse.csr_array, y: np.ndarray) -> np.ndarray:
    """Each row's hash, with the columns sorted by what they hold, so that the sample is fixed."""
    # Distances from the middle rank survive any change in y's scale, offset or sign.
    from_middle = np.abs(stats.rankdata(y) - (len(y) + 1) / 2)
    n_ones = np.bincount(X.indices, minlength=X.shape[1])
    columns = np.lexsort([X.T @ from_middle, n_ones])
    return hash_rows(X[:, columns])


def _pool(
    rows: PreparedRows, keys: np.ndarray, precision: np.ndarray, n_effective: np.ndarray
) -> Measurements:
    """Pool rows that differ only in y, and give the result a variance of 1.

    Each row stands for `n_effective` observations, and each of those has this `precision`.
    """
    weights = precision * n_effective

    _, first, group = np.unique(keys, return_index=True, return_inverse=True)
    totals = np.bincount(group, weights)
    means = np.bincount(group, weights * rows.z) / totals
    squares = weights @ (rows.z - means[group]) ** 2

    # Rows count alike towards the centre and scale, except those of precision under 1.
    influence = np.minimum(totals, 1)
    centre = np.average(means, weights=influence)
    variance = np.average((means - centre) ** 2, weights=influence) + squares / totals.sum()
    std = float(np.sqrt(variance))
    unit = std or 1.0
    return Measurements(
        X=rows.X[first].astype(float),  # In the order of their hashes.
        z=(means - centre) / unit,
        precisions=totals,
        within_squares=squares / unit**2,
        within_dof=n_effective.sum() - len(totals),
        within_constant=(np.log(totals).sum() - n_effective @ np.log(precision)) / 2,
        centre=rows.mean + rows.scale * centre,
        scale=rows.scale * std,
    )


class Observations(NamedTuple):
    """Measurement i is of rows[row_of[i]], and its y is centre + spread * targets.y[i]."""

    rows: sparse.csr_array
    row_of: np.ndarray  # Rising, so that the first rows have the first measurements.
    targets: Targets
    is_inlier: np.ndarray  # Neither an outlier nor imprecise, so it may set the scale.
    centre: float
    spread: float

    def over_replicates(self, values: np.ndarray) -> np.ndarray:
        """For each measurement, the mean of these values over those of its row."""
        return (np.bincount(self.row_of, values) / np.bincount(self.row_of))[self.row_of]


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


def observe(
    rows: sparse.csr_array,
    y: np.ndarray,
    errors: np.ndarray,
    rng: np.random.Generator,
) -> Observations:
    """Drop the copies that are not independent, shuffle, and standardise."""
    keys = keys_in_any_column_order(rows, y)
    order = np.lexsort([errors, y, keys])
    is_new = np.any([np.diff(values[order]) != 0 for values in (keys, y, errors)], axis=0)
    starts = np.flatnonzero(np.append(True, is_new))
    kept, copies = order[starts], np.diff(starts, append=len(y))
    n_effective = DistinctRows(rows[kept], y[kept], copies, copies).observations(copies)
    kept = np.repeat(kept, n_effective.round().astype(int))

    distinct, row_of = np.unique(keys[kept], return_inverse=True)
    row_of = rng.permutation(len(distinct))[row_of]
    shuffle = np.lexsort([rng.permutation(len(kept)), row_of])
    kept, row_of = kept[shuffle], row_of[shuffle]
    first = kept[np.searchsorted(row_of, np.arange(len(distinct)))]

    y, errors = y[kept], errors[kept]
    is_inlier = _are_inliers(y, errors)
    centre, spread = _mean_and_std(y[is_inlier])
    standardised = np.array([y - centre, errors]) / (spread or 1)
    targets = Targets(*standardised.clip(-MAX_STDS, MAX_STDS))
    return Observations(rows[first], row_of, targets, is_inlier, centre, spread)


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


def _mean_and_std(y: np.ndarray) -> tuple[float, float]:
    mean, unit = centre_and_scale(y, np.ones(len(y)))
    return mean, unit * float(np.std(y / unit - mean / unit))
