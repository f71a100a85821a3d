"""Repeated rows, pooled into one mean each. Their spread is direct evidence of the noise."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from skewlearn.scan.rows import PreparedRows, row_keys

REPEATED = 1.5  # A weight that rounds to two or more rows.
# Where fewer of the repeated rows ever disagree, agreement means a copy and not a lack of noise.
MIN_DISAGREEING = 0.1


class Measurements(NamedTuple):
    """The distinct rows of X in a random order, with y = centre + scale * z."""

    X: sparse.csr_array
    z: np.ndarray  # The mean of each row's repeats.
    counts: np.ndarray  # The number of them.
    within_squares: float  # The sum of squares of z about those means,
    within_freedom: float  # and its degrees of freedom.
    centre: float
    scale: float

    def first(self, n_rows: int) -> "Measurements":
        """A fair sample of the rows, with all that the repeats say of the noise."""
        return self._replace(X=self.X[:n_rows], z=self.z[:n_rows], counts=self.counts[:n_rows])


def pool_repeats(rows: PreparedRows) -> Measurements:
    """Pool merged rows that differ only in y, and give the result a variance of 1."""
    _, first, group = np.unique(row_keys(rows.X), return_index=True, return_inverse=True)
    counts = np.bincount(group, rows.weights)
    means = np.bincount(group, rows.weights * rows.z) / counts
    squares = rows.weights @ (rows.z - means[group]) ** 2

    disagrees, is_repeated = np.bincount(group) > 1, counts > REPEATED
    if not is_repeated.any() or disagrees[is_repeated].mean() < MIN_DISAGREEING:
        counts = np.where(disagrees, counts, np.minimum(counts, 1))

    sd = float(np.sqrt(means.var() + squares / counts.sum()))
    unit = sd or 1.0
    return Measurements(
        X=rows.X[first].astype(float),  # In the order of their hashes.
        z=(means - means.mean()) / unit,
        counts=counts,
        within_squares=squares / unit**2,
        within_freedom=np.maximum(counts - 1, 0).sum(),
        centre=rows.mean + rows.scale * means.mean(),
        scale=rows.scale * sd,
    )
