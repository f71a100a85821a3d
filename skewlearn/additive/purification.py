"""The functional ANOVA of a pair: moving its main effects out, so that its marginal means are 0.

Those means need weights. The cells' own frequencies would do, were there enough rows. But a node in
a tail has two or three, and their sampling noise would pass for a main effect. So the weights keep
each feature's marginal frequencies, and only as much of their dependence as is significant:

    weight(i, j) = frequency(i) frequency(j) ratio(i, j).

The ratio is measured between a few soft groups of each feature's nodes.
"""

import numpy as np

from skewlearn.additive.basis import Axis

GROUP_ROWS = 100  # A pair's mean over so many rows has a tenth of its spread.
MAX_GROUPS = 8  # Along a numeric feature. More would follow the sampling noise again.
CRITICAL_Z = 3  # In standard deviations of the chi-squared statistic for independence.
EMPTY_CELL = 0.01  # The least ratio between soft groups, which keeps purifying well posed.
TINY = 1e-300  # Turns 0 / 0 into 0.

Factors = tuple[np.ndarray, np.ndarray]  # The weights are first @ second.T, in far fewer bytes.
PURIFYING_RIDGE = 1e-9  # Far above rounding, and far below any effect.


def smooth_weights(frequencies: np.ndarray, axes: list[Axis], n_rows: float) -> Factors:
    """The weights for a pair whose cells have these relative frequencies among so many rows."""
    margins = frequencies.sum(axis=1), frequencies.sum(axis=0)
    first, second = (_memberships(a, n_rows * m) for a, m in zip(axes, margins, strict=True))
    joint = first.T @ frequencies @ second
    independent = np.outer(joint.sum(axis=1), joint.sum(axis=0))
    ratios = joint / independent

    dof = (len(joint) - 1) * (joint.shape[1] - 1)
    chi_squared = n_rows * np.sum(independent * (ratios - 1) ** 2)
    critical_value = dof + CRITICAL_Z * np.sqrt(2 * dof) + TINY
    shrinkage = np.clip(chi_squared / critical_value - 1, 0, 1) * (dof > 0)
    if not shrinkage:
        return independent_weights(frequencies)
    if ratios.min() < EMPTY_CELL:
        shrinkage = min(shrinkage, 1 - EMPTY_CELL)
    shrunk = 1 + shrinkage * (ratios - 1)
    return margins[0][:, None] * first @ shrunk, margins[1][:, None] * second


def independent_weights(frequencies: np.ndarray) -> Factors:
    """The weights with a ratio of 1."""
    return frequencies.sum(axis=1)[:, None], frequencies.sum(axis=0)[:, None]


def _memberships(axis: Axis, counts: np.ndarray) -> np.ndarray:
    """Each node's (row's) membership of each group (column)."""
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


def split_pair(
    table: np.ndarray, frequencies: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """A pair's table as the pure pair, a constant, and a function of each of its features.

    It is purified under `weights`, and has mean 0 under the `frequencies` of the rows.
    """
    first, second = purify(table, weights)
    pure = table - first[:, None] - second
    mean = np.tensordot(frequencies, pure)
    pure -= mean
    pure[~frequencies.any(axis=1)] = pure[:, ~frequencies.any(axis=0)] = 0
    return pure, mean, first, second


def purify(table: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The functions a(row) and b(column) whose sum is nearest the table, by weighted least squares.

    What they leave has weighted mean 0 along every row and column. The last axis is the output.
    Given b, the best a is each row's mean of table - b; putting that in leaves a system for b.
    """
    rows, columns = weights.sum(axis=1), weights.sum(axis=0)
    across = weights / np.where(rows > 0, rows, 1)[:, None]
    row_means = (across[:, None] @ table)[:, 0]
    wanted = (weights.T[:, None] @ table.swapaxes(0, 1))[:, 0] - weights.T @ row_means
    # The ridge resolves what the two could trade: a constant, or more if they are dependent.
    system = np.diag(columns * (1 + PURIFYING_RIDGE) + (columns == 0)) - weights.T @ across
    b = np.linalg.solve(system, wanted)
    return row_means - across @ b, b
