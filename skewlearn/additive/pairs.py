"""Choosing pairs of features.

Cut each feature into groups of equal size. Two features then make a grid, and a Newton step in each
cell would gain (sum of gradients)^2 / (sum of curvatures). Take off what noise would gain, and keep
the best of the grid and its coarsenings, so that both wide and narrow interactions show.

The pairs with a gain are boosted first, each only as finely as it has shown to be real. Then the
others are ranked again, since a strong pair hides weak ones.
"""

from collections.abc import Callable
from functools import partial
from itertools import combinations

import numpy as np

from skewlearn._numba import compiled
from skewlearn._threads import blocks, in_threads
from skewlearn.additive.basis import Basis, WarpedAxis, pair_basis, with_corrections
from skewlearn.additive.boosting import FAST, MEDIUM, Booster

GROUPS = 16  # A power of two, so that it halves down to 2. The grid stays in the first cache.
COMPLEXITY_PENALTY = 1.5  # Over 1, or the finest grid would win by overfitting.
MAX_VISITS = 2e9  # Rows times candidate pairs: a few seconds.
JOB_VISITS = 2e7  # The same for one call, so that Ctrl-C gets through.
NO_WEIGHT = 1e-30  # Turns 0 / 0 into 0.

IMPORTANCE_ROWS = 4096  # Enough to rank the features. The sample's order is random.
MANY_ROWS = 4096  # With more, a useful pair is significant by itself.
SECOND_LOOK = 10  # Times the most pairs to use: those that are ranked again.

Pair = tuple[int, ...]


class PairSearch:
    """Adds up to `n_pairs` pairs to a booster of single features, which have these nodes."""

    def __init__(
        self, nodes: list[WarpedAxis], n_pairs: int, max_rounds: int, directions: np.ndarray
    ) -> None:
        self.nodes, self.n_pairs, self.max_rounds = nodes, n_pairs, max_rounds
        self.directions = directions
        self.bases: dict[int, Basis] = {}  # Of each feature that has been in a pair.
        self.penalty = 0.0

    def improve(self, additive: Booster, start: Callable[[], Booster]) -> Booster:
        """The booster with the pairs that help. `start` makes one that has had no rounds."""
        booster, rows = additive, additive.rows
        effects = (term.table[:, term.cells[:IMPORTANCE_ROWS], 0] for term in booster.terms)
        importance = np.array([effect.var(axis=1).sum() for effect in effects])
        gains = _ranked(booster, candidate_pairs(rows.columns, importance, booster.F[..., 0].size))
        # All the rows choose the pairs, so the folds favour the best of so many by about this.
        self.penalty = 2 * np.log(len(gains) + 1)

        unused: set[Pair] = set()
        if promising := [pair for pair, gain in gains.items() if gain > 0][: self.n_pairs]:
            # From the start, for the single features have fitted a pair's work as they would noise.
            fresh = start()
            self._boost(fresh, promising)
            unused = set(promising) - set(fresh.pairs)
            if fresh.pairs and fresh.history.errors[-1] < additive.error_to_beat(self.penalty):
                booster, others = fresh, [pair for pair in gains if pair not in fresh.pairs]
                gains = _ranked(booster, others[: SECOND_LOOK * self.n_pairs])

        room = self.n_pairs - len(booster.pairs)
        if len(rows.y) > MANY_ROWS or rows.groups is not None:
            hidden = [pair for pair, gain in gains.items() if gain > 0 and pair not in unused]
            if room and hidden:
                self._boost(booster, hidden[:room])
        elif gains or booster.pairs:  # Weak pairs can help jointly, though none is significant.
            booster.run(self.max_rounds, MEDIUM)  # Or they get the credit for a mere second try.
            self._boost(booster, list(gains)[:room], unrestricted=True)
        return booster

    def _boost(self, booster: Booster, pairs: list[Pair], *, unrestricted: bool = False) -> None:
        n_rows = len(booster.rows.y)
        for j in set().union(*pairs) - set(self.bases):
            basis = pair_basis(self.nodes[j], n_rows)
            self.bases[j] = with_corrections(basis) if self.directions.any() else basis
        for pair in pairs:
            booster.add_term(
                pair, [self.bases[j] for j in pair], self.directions[list(pair)].tolist()
            )
        if unrestricted:
            for term in booster.terms:
                term.max_level[:] = np.inf
        booster.run(
            self.max_rounds,
            FAST if n_rows > MANY_ROWS else MEDIUM,
            selection_penalty=self.penalty,
        )
        booster.drop_unused_pairs()


def _ranked(booster: Booster, candidates: list[Pair]) -> dict[Pair, float]:
    g, h = booster.derivatives()
    return rank_pairs(candidates, booster.rows.columns, g[..., 0], h[..., 0], booster.n_effective)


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
    """Each pair's gain, best first, for gradients g and curvatures h of shape (outputs, rows)."""
    if not candidates:
        return {}
    features, places = np.unique(candidates, return_inverse=True)
    pairs = places.reshape(-1, 2)
    groups = np.array([_equal_groups(nodes[j]) for j in features])
    gains = np.zeros(len(pairs))
    jobs = [pairs[part] for part in blocks(len(pairs), JOB_VISITS / g.shape[1])]
    for gradient, curvature in zip(g, h, strict=True):
        packed = gradient + 1j * curvature.astype(float)  # One addition then serves both.
        noise = np.sum(packed.real**2 / n_effective) / max(packed.imag.sum(), NO_WEIGHT)
        ridge = packed.imag.sum() / n_effective.sum() + NO_WEIGHT  # One more row in each cell.
        gains += np.concatenate(in_threads(partial(_gains, groups, packed, noise, ridge), jobs))
    return {candidates[at]: float(gains[at]) for at in np.argsort(-gains, kind="stable")}


def _equal_groups(nodes: np.ndarray) -> np.ndarray:
    """Each row's group, by the middle rank of its node."""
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
