"""Repeated rows, pooled into one mean each. Their spread is direct evidence of the noise.

A weight is a precision: an observation of twice the weight has half the noise's variance. How many
observations there are is another matter, which `_evidence` settles.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse, stats

from skewlearn._evidence.bits import PreparedRows
from skewlearn.scan.rows import row_keys

# The unit of precision is a mean capped at this quantile, so that a row pinned by a huge weight
# does not push the noise of all the others out of the range that tuning searches.
CAP_QUANTILE = 0.95
MIN_PRECISION = 1e-100  # Of the largest. As good as none, but its noise is still a finite float.


class Measurements(NamedTuple):
    """The distinct rows of X in a random order, with y = centre + scale * z."""

    X: sparse.csr_array
    z: np.ndarray  # The weighted mean of each row's repeats.
    precisions: np.ndarray  # Their total precision. Without weights, the number of them.
    within_squares: float  # The weighted sum of squares of z about those means,
    within_freedom: float  # its degrees of freedom,
    within_constant: float  # and what the precisions alone add to minus their log likelihood.
    centre: float
    scale: float

    def first(self, n_rows: int) -> "Measurements":
        """A fair sample of the rows."""
        return self.take(slice(n_rows))

    def take(self, rows: slice | np.ndarray) -> "Measurements":
        """These rows, with all that the repeats say of the noise."""
        return self._replace(X=self.X[rows], z=self.z[rows], precisions=self.precisions[rows])


def readings(rows: PreparedRows) -> list[Measurements]:
    """The measurements as their weights describe them and, if that differs, without their copies.

    A hundred copies that chance does not explain are one observation. It may be a hundred times
    as precise as the rest, or it may have been pasted in a hundred times. Only y can tell.
    """
    keys = keys_in_any_column_order(rows.X, rows.y)
    evidence = rows.evidence
    if len(np.unique(keys)) == len(keys):
        # No repeats disagree. Copies would prove that there is no noise, on no more evidence
        # than a table written out twice gives.
        evidence = np.ones(len(keys))
    found = [_pool(rows, keys, rows.weights / evidence, evidence)]
    if np.ptp(rows.copies / evidence) > 0:
        found.append(_pool(rows, keys, rows.weights / rows.copies, evidence))
    return found


def keys_in_any_column_order(X: sparse.csr_array, y: np.ndarray) -> np.ndarray:
    """Each row's hash, with the columns sorted by what they hold, so that the sample is fixed."""
    # Distances from the middle rank survive any change in y's scale, offset or sign.
    from_middle = np.abs(stats.rankdata(y) - (len(y) + 1) / 2)
    n_ones = np.bincount(X.indices, minlength=X.shape[1])
    columns = np.lexsort([X.T @ from_middle, n_ones])
    return row_keys(X[:, columns])


def _pool(
    rows: PreparedRows, keys: np.ndarray, precision: np.ndarray, evidence: np.ndarray
) -> Measurements:
    """Pool rows that differ only in y, and give the result a variance of 1.

    Each row stands for `evidence` observations, and each of those has this relative `precision`.
    """
    precision = np.maximum(precision / precision.max(), MIN_PRECISION)
    capped = np.minimum(precision, np.quantile(precision, CAP_QUANTILE, method="higher"))
    precision = precision / np.average(capped, weights=evidence)
    weights = precision * evidence

    _, first, group = np.unique(keys, return_index=True, return_inverse=True)
    totals = np.bincount(group, weights)
    means = np.bincount(group, weights * rows.z) / totals
    squares = weights @ (rows.z - means[group]) ** 2

    # Rows count alike towards the centre and scale, except those too vague to count as one.
    say = np.minimum(totals, 1)
    centre = np.average(means, weights=say)
    variance = np.average((means - centre) ** 2, weights=say) + squares / totals.sum()
    sd = float(np.sqrt(variance))
    unit = sd or 1.0
    return Measurements(
        X=rows.X[first].astype(float),  # In the order of their hashes.
        z=(means - centre) / unit,
        precisions=totals,
        within_squares=squares / unit**2,
        within_freedom=evidence.sum() - len(totals),
        within_constant=(np.log(totals).sum() - evidence @ np.log(precision)) / 2,
        centre=rows.mean + rows.scale * centre,
        scale=rows.scale * sd,
    )
