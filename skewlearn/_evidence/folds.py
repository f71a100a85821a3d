"""Inner folds that depend neither on the order of the rows nor on how repeats are written."""

import numpy as np

from skewlearn._evidence.hashes import table_keys

# An observation is heavy if it has over this share of all the weight, and so many times the median.
HEAVY_SHARE, HEAVY_RATIO = 0.02, 10


def are_heavy(weights: np.ndarray, evidence: np.ndarray) -> np.ndarray:
    """The rows whose luck would decide any fold that held them out. So no fold does."""
    each = weights / evidence
    return each > max(HEAVY_SHARE * weights.sum(), HEAVY_RATIO * np.median(each))


def deal(
    order: np.ndarray,
    weights: np.ndarray,
    evidence: np.ndarray,
    n_folds: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """The weight that each model holds out of each distinct row. Model 0 holds out nothing.

    Each of a row's `evidence` observations takes an equal part of its weight. They are dealt like
    cards, row after row in `order`, so each run of `n_folds` gives one to each fold.
    """
    each_fold, left_over = np.divmod(evidence[order], n_folds)
    rows = np.repeat(order, left_over.astype(int))
    shuffles = rng.random((len(rows) // n_folds + 1, n_folds)).argsort()
    dealt = np.zeros((len(order), n_folds + 1))
    dealt[order, 1:] = each_fold[:, None]
    np.add.at(dealt, (rows, 1 + shuffles.ravel()[: len(rows)]), 1)
    return dealt * np.where(are_heavy(weights, evidence), 0, weights / evidence)[:, None]


def reshuffled(keys: np.ndarray, seed: int) -> np.ndarray:
    """Other keys for the same rows, in an order that has nothing to do with the first."""
    return table_keys([(keys >> np.uint64(11)).astype(float) + seed])  # A float holds 53 bits.
