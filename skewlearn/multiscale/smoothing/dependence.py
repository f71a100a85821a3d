"""The weights under which a pair averages to 0 along each of its features.

The rows' own shares would do, were there enough of them. But a node in a tail has two or three
rows, and the pair's mean over those is their luck, which would then pass for a main effect. So the
weights keep each feature's own shares, and only as much of their dependence as many rows attest:

    weight(i, j) = share(i) share(j) ratio(i, j).

The ratio is measured between a few soft groups of each feature's nodes. It is 1 unless the features
are clearly dependent.
"""

import numpy as np

from skewlearn.multiscale.basis import Axis

GROUP_ROWS = 100  # A pair's mean over so many rows has a tenth of its spread.
MAX_GROUPS = 8  # Along a numeric feature. More would follow the luck of the rows again.
CLEAR = 3  # In standard deviations of the chi-squared statistic for independence.
EMPTY_CELL = 0.01  # The least ratio between soft groups, which keeps purifying well posed.
TINY = 1e-300  # Turns 0 / 0 into 0.

Factors = tuple[np.ndarray, np.ndarray]  # The weights are first @ second.T, in far fewer bytes.


def smooth_weights(shares: np.ndarray, axes: list[Axis], n_rows: float) -> Factors:
    """The weights for a pair whose cells have these shares of so many rows."""
    margins = shares.sum(axis=1), shares.sum(axis=0)
    first, second = (_memberships(a, n_rows * m) for a, m in zip(axes, margins, strict=True))
    joint = first.T @ shares @ second
    independent = np.outer(joint.sum(axis=1), joint.sum(axis=0))
    ratios = joint / independent

    dof = (len(joint) - 1) * (joint.shape[1] - 1)
    chi_squared = n_rows * np.sum(independent * (ratios - 1) ** 2)
    by_luck = dof + CLEAR * np.sqrt(2 * dof) + TINY
    trust = np.clip(chi_squared / by_luck - 1, 0, 1) * (dof > 0)
    if not trust:
        return independent_weights(shares)
    if ratios.min() < EMPTY_CELL:
        trust = min(trust, 1 - EMPTY_CELL)
    return margins[0][:, None] * first @ (1 + trust * (ratios - 1)), margins[1][:, None] * second


def independent_weights(shares: np.ndarray) -> Factors:
    """The weights with a ratio of 1."""
    return shares.sum(axis=1)[:, None], shares.sum(axis=0)[:, None]


def averaging_variances(pure: np.ndarray, weights: np.ndarray, side: int) -> np.ndarray:
    """At each node of one side, the rows' number times the variance of the pair's mean there.

    That mean passes to the feature, and it is taken over a sample of the other feature's values.
    Where the weights follow a dependence, only the rows of one soft group are in that sample.
    """
    margin, others = weights.sum(axis=1 - side), weights.sum(axis=side)
    is_independent = np.allclose(
        np.moveaxis(weights, side, 0), np.outer(margin, others), atol=1e-12
    )
    n_groups = 1 if is_independent else min(np.count_nonzero(margin), MAX_GROUPS)
    return n_groups * np.sum(weights * pure**2, axis=1 - side) / (margin + TINY)


def _memberships(axis: Axis, counts: np.ndarray) -> np.ndarray:
    """Each node's (row's) share in each group (column)."""
    n_values = len(axis.values)
    is_group = counts >= GROUP_ROWS  # A common label, or being missing, is a group by itself.
    is_group[:n_values] = False
    is_rare = ~is_group & (np.arange(len(counts)) >= n_values)
    hats = _hats(counts[:n_values]) if n_values else np.zeros((0, 0))
    smooth = np.zeros((len(hats), len(counts)))
    smooth[:, :n_values] = hats
    memberships = np.vstack([np.eye(len(counts))[is_group], is_rare, smooth]).T
    return memberships[:, counts @ memberships > 0]


def _hats(counts: np.ndarray) -> np.ndarray:
    """Functions of the rank that sum to 1. If all values are common, each has its own."""
    if len(counts) <= MAX_GROUPS and counts.min() >= GROUP_ROWS:
        return np.eye(len(counts))
    ranks = np.cumsum(counts) - counts / 2
    n_groups = max(min(int(counts.sum() / (2 * GROUP_ROWS)), MAX_GROUPS, len(counts)), 2)
    places = (ranks - ranks[0]) / (np.ptp(ranks) + TINY) * (n_groups - 1)
    return np.maximum(1 - np.abs(places - np.arange(n_groups)[:, None]), 0)
