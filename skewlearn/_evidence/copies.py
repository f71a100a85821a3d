"""When copies of a row are separate evidence.

A table of 2,000 rows written out twice holds no more than it did, and a fit that took each copy for
a second opinion would learn the noise. But of 2,000 tosses of two coins, every one counts. So
copies count one by one only where independent rows would coincide by chance.
"""

import numpy as np

from skewlearn._shared.weights import MAX_COUNT

CHANCE_COPIES = 0.02  # If a row has this many copies by chance alone, its copies are no surprise.
# y is a function of X if rows of equal X disagree under this share as often as noise would.
RARELY = 0.1
# A factor that so many counts share is no accident. A short table may well be in round hundreds.
MANY_COUNTS = 100
# Of the rows with so many copies, true counts leave few without a neighbour. But a y of few levels,
# such as a rating, may well skip some.
FREQUENT, MOST, FEW_LEVELS = 5, 0.8, 10
HALF = 0.500001  # Just over, so that a tie goes up in any unit of weight.


def chance_of_match(counts: np.ndarray) -> np.ndarray:
    """The chance that two rows agree in a column, from its values' counts along the first axis."""
    return np.sum((counts / counts.sum(axis=0)) ** 2, axis=0)


def merge_copies(
    group: np.ndarray, weights: np.ndarray, copies: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each group's weight, and the number of equal rows that it is worth: (sum w)^2 / sum w^2."""
    totals = np.bincount(group, weights)
    shares = np.divide(weights, totals[group], out=np.ones(len(group)), where=totals[group] > 0)
    return totals, 1 / np.bincount(group, shares**2 / copies)


def count_evidence(
    copies: np.ndarray,
    x_keys: np.ndarray,
    y: np.ndarray,
    x_chance: float,
    *,
    y_is_class: bool = False,
) -> np.ndarray:
    """The number of independent observations that each distinct row stands for: 1 to `copies`.

    `x_chance` is the chance that two rows have the same X, were the columns independent.

    Chance explains a row's copies if its X also occurs with another y, and its y with another X:
    both are then values that recur. Where y is a function of X the first never happens, and it is
    enough that there are few possible rows.
    """
    copies = np.floor(copies + HALF)  # Rows of unequal weights are worth a fraction.
    if len(y) >= MANY_COUNTS:
        copies /= np.gcd.reduce(np.minimum(copies, MAX_COUNT).astype(np.int64))
    if copies.max() == 1:
        return copies
    _, x_group, x_counts = np.unique(x_keys, return_inverse=True, return_counts=True)
    _, y_group, y_counts = np.unique(y, return_inverse=True, return_counts=True)
    y_chance, x_matches = chance_of_match(y_counts), len(y) * x_chance
    disagreeing_if_noise = min(x_matches, 1) * (1 - y_chance)
    if np.mean(x_counts > 1) <= RARELY * disagreeing_if_noise:
        return copies if x_matches * y_chance >= CHANCE_COPIES else np.ones(len(y))
    if not y_is_class and _are_spikes(copies, x_group, y_group):
        return np.ones(len(y))
    is_explained = (x_counts[x_group] > 1) & (y_counts[y_group] > 1)
    return np.where(is_explained, copies, 1.0)


def _are_spikes(copies: np.ndarray, x_group: np.ndarray, y_level: np.ndarray) -> bool:
    """Whether y is a rounded measurement whose frequent values stand alone.

    Noise that gave one value many times would give the next value too, at the same X.
    """
    n_levels, is_frequent = y_level.max() + 1, copies >= FREQUENT
    if n_levels <= FEW_LEVELS or not is_frequent.any():
        return False
    cells = x_group * (n_levels + 1) + y_level  # With a gap between one X and the next.
    has_neighbour = np.isin(cells[is_frequent, None] + [-1, 1], cells).any(axis=1)
    return bool(has_neighbour.mean() < MOST)
