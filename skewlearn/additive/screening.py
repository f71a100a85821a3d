"""Screening the gradient for what the model lacks: finer scales, and pairs of features.

To rank a pair, cut each of its features into groups of equal size. A Newton step in each cell of
that grid would gain (sum of gradients)^2 / (sum of curvatures). Take off what noise would gain, and
keep the best of the grid and its coarsenings, so that both wide and narrow interactions show.
"""

from functools import partial
from itertools import combinations

import numpy as np

from skewlearn._numba import compiled
from skewlearn._threads import blocks, in_threads
from skewlearn.additive.basis import HALF, LEVELS, WarpedAxis
from skewlearn.additive.loops import TINY

GROUPS = 16  # A power of two, so that it halves down to 2. The grid stays in the first cache.
COMPLEXITY_PENALTY = 1.5  # Over 1, or the finest grid would win by overfitting.
MAX_VISITS = 2e9  # Rows times candidate pairs: a few seconds.
JOB_VISITS = 2e7  # The same for one call, so that Ctrl-C gets through.
MAX_LEVEL = 14  # Of a feature: enough for a daily cycle over ten years.
CRITICAL_Z = 4.0  # For detail finer than a feature's bumps.

Pair = tuple[int, ...]


def needed_level(
    nodes: WarpedAxis, positions: np.ndarray, g: np.ndarray, n_effective: np.ndarray
) -> int:
    """The finest level of bumps that a feature needs, given the gradient that its own have left.

    Cut the axis into 2^l bins. The difference D between the gradient's sums in two sibling bins is
    a Haar coefficient, whose square has mean S = sum g^2 under noise. The level with the most
    significant sum of D^2 - S wins.
    """
    top = min(int(np.log2(len(positions))), MAX_LEVEL - 1)
    if not LEVELS <= nodes.level <= top or len(nodes.places) < 2**nodes.level:
        return nodes.level
    known = positions < len(nodes.places)
    bins = (positions[known] * (2**top / len(nodes.places))).astype(int)
    squares = g[:, known] ** 2 / n_effective[known]
    per_row = g[:, known], squares, squares**2 / n_effective[known]
    sums = np.array([[np.bincount(bins, one, 2**top) for one in kind] for kind in per_row])
    z_scores = {nodes.level: CRITICAL_Z}
    for level in range(top, nodes.level - 1, -1):
        details, sums = sums[0, :, ::2] - sums[0, :, 1::2], sums[..., ::2] + sums[..., 1::2]
        variance = 2 * np.sum(sums[1] ** 2 - sums[2])
        z_scores[level + 1] = np.sum(details**2 - sums[1]) / np.sqrt(max(variance, TINY**4))
    return max(z_scores, key=z_scores.__getitem__)


def candidate_pairs(nodes: list[np.ndarray], importance: np.ndarray, n_scores: int) -> list[Pair]:
    """All pairs or, if there are too many to try, those among the most important features."""
    varied = [j for j in np.argsort(-importance, kind="stable") if np.ptp(nodes[j])]
    n_affordable = int(np.sqrt(2 * MAX_VISITS / n_scores)) + 2  # n features make n^2 / 2 pairs.
    return list(combinations(sorted(map(int, varied[:n_affordable])), 2))


def rank_pairs(
    candidates: list[Pair],
    nodes: list[np.ndarray],
    g: np.ndarray,
    h: np.ndarray,
    n_effective: np.ndarray,
) -> dict[Pair, float]:
    """Each pair's gain in noise variances, best first. g and h have shape (outputs, rows)."""
    if not candidates:
        return {}
    features, places = np.unique(candidates, return_inverse=True)
    pairs = places.reshape(-1, 2)
    groups = np.array([_equal_groups(nodes[j]) for j in features])
    gains = np.zeros(len(pairs))
    jobs = [pairs[part] for part in blocks(len(pairs), JOB_VISITS / g.shape[1])]
    for gradient, curvature in zip(g, h, strict=True):
        packed = gradient + 1j * curvature.astype(float)  # One addition then serves both.
        noise = np.sum(packed.real**2 / n_effective) / max(packed.imag.sum(), TINY)
        ridge = packed.imag.sum() / n_effective.sum() + TINY  # One more row in each cell.
        found = in_threads(partial(_gains, groups, packed, noise, ridge), jobs)
        gains += np.concatenate(found) / (noise + TINY)
    return {candidates[at]: float(gains[at]) for at in np.argsort(-gains, kind="stable")}


def _equal_groups(nodes: np.ndarray) -> np.ndarray:
    """Each row's group, by the middle rank of its node."""
    nodes = (nodes + HALF).astype(int)
    counts = np.bincount(nodes)
    ranks = (np.cumsum(counts) - counts / 2) / len(nodes)
    return (ranks * GROUPS).clip(max=GROUPS - 1).astype(np.uint8)[nodes]


@compiled
def _gains(
    groups: np.ndarray, packed: np.ndarray, noise: float, ridge: float, pairs: np.ndarray
) -> np.ndarray:
    gains = np.empty(len(pairs))
    for at in range(len(pairs)):
        grid = np.zeros((GROUPS, GROUPS), np.complex128)
        first, second = groups[pairs[at, 0]], groups[pairs[at, 1]]
        for row, value in enumerate(packed):
            grid[first[row], second[row]] += value
        gains[at], size = -np.inf, GROUPS
        while size > 1:
            gain = 0.0
            for i in range(size):
                for j in range(size):
                    cell, grid[i, j] = grid[i, j], 0
                    gain += (cell.real**2 - COMPLEXITY_PENALTY * noise * cell.imag) / (
                        cell.imag + ridge
                    )
                    grid[i // 2, j // 2] += cell  # The next grid forms in the corner of this one.
            gains[at] = max(gains[at], gain)
            size //= 2
    return gains
