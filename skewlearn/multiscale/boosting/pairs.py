"""Choosing pairs of features.

Cut each feature into groups of equal size. Two features then make a grid, and a Newton step in each
cell would gain (sum of gradients)^2 / (sum of curvatures). Take off what noise would gain, and keep
the best of the grid and its coarsenings, so that both wide and narrow interactions show.
"""

from functools import partial
from itertools import combinations

import numpy as np

from skewlearn._shared.compiled import compiled
from skewlearn._shared.threads import blocks, in_threads

GROUPS = 16  # A power of two, so that it halves down to 2. The grid stays in the first cache.
NOISE_CHARGE = 1.5  # Over 1, or the finest grid would win by the luck of its many cells.
MAX_VISITS = 2e9  # Rows times candidate pairs: a few seconds.
JOB_VISITS = 2e7  # The same for one call, so that Ctrl-C gets through.
NO_WEIGHT = 1e-30  # Turns 0 / 0 into 0.


def rank_pairs(
    nodes: list[np.ndarray],
    g: np.ndarray,
    h: np.ndarray,
    evidence: np.ndarray,
    importance: np.ndarray,
) -> list[tuple[int, ...]]:
    """Pairs of features, best first, for gradients g and curvatures h of shape (outputs, rows).

    If there are too many to try, only those among the most important features are.
    """
    varied = [j for j in np.argsort(-importance, kind="stable") if np.ptp(nodes[j])]
    n_affordable = int(np.sqrt(2 * MAX_VISITS / g.size)) + 2  # n features make n^2 / 2 pairs.
    features = sorted(map(int, varied[:n_affordable]))
    pairs = np.array(list(combinations(range(len(features)), 2)))
    if not len(pairs):
        return []
    groups = np.array([_equal_groups(nodes[j]) for j in features])
    gains = np.zeros(len(pairs))
    jobs = [pairs[part] for part in blocks(len(pairs), JOB_VISITS / g.shape[1])]
    for gradient, curvature in zip(g, h, strict=True):
        slopes = gradient + 1j * curvature.astype(float)  # One addition then serves both.
        noise = np.sum(slopes.real**2 / evidence) / max(slopes.imag.sum(), NO_WEIGHT)
        ridge = slopes.imag.sum() / evidence.sum() + NO_WEIGHT  # One more row in each cell.
        gains += np.concatenate(in_threads(partial(_gains, groups, slopes, noise, ridge), jobs))
    return [(features[a], features[b]) for a, b in pairs[np.argsort(-gains, kind="stable")]]


def _equal_groups(nodes: np.ndarray) -> np.ndarray:
    """Each row's group, by the middle rank of its node."""
    counts = np.bincount(nodes)
    ranks = (np.cumsum(counts) - counts / 2) / len(nodes)
    return (ranks * GROUPS).clip(max=GROUPS - 1).astype(np.uint8)[nodes]


@compiled
def _gains(
    groups: np.ndarray, slopes: np.ndarray, noise: float, ridge: float, pairs: np.ndarray
) -> np.ndarray:
    gains = np.empty(len(pairs))
    for at in range(len(pairs)):
        grid = np.zeros((GROUPS, GROUPS), np.complex128)
        first, second = groups[pairs[at, 0]], groups[pairs[at, 1]]
        for row, value in enumerate(slopes):
            grid[first[row], second[row]] += value
        gains[at], size = -np.inf, GROUPS
        while size > 1:
            gain = 0.0
            for i in range(size):
                for j in range(size):
                    cell, grid[i, j] = grid[i, j], 0
                    gain += (cell.real**2 - NOISE_CHARGE * noise * cell.imag) / (cell.imag + ridge)
                    grid[i // 2, j // 2] += cell  # The next grid forms in the corner of this one.
            gains[at] = max(gains[at], gain)
            size //= 2
    return gains
