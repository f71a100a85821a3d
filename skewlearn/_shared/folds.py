"""Inner folds that depend neither on the order of the rows nor on how repeats are written."""

from collections.abc import Iterable

import numpy as np

CHANCE_COPIES = 0.02  # If a row has this many copies by chance alone, its copies are no surprise.
MAX_COPIES = 1e15  # Within what a float counts exactly.


def deal(
    order: np.ndarray,
    weights: np.ndarray,
    counts: Iterable[np.ndarray],
    n_folds: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """The weight that each model holds out of each distinct row. Model 0 holds out nothing.

    The rows are dealt in `order`. Copies of a row stay together, or each would vouch for the
    others. But where there are so few possible rows that copies arise by chance, each copy is
    evidence, and is dealt on its own. `counts` has the frequencies of each column's values.
    """
    n_rows = len(order)
    chance_of_match = np.prod([np.sum((count / n_rows) ** 2) for count in counts])
    copies = np.clip(weights.round(), 1, MAX_COPIES).astype(np.int64)
    if n_rows * chance_of_match >= CHANCE_COPIES and copies.max() > 1:
        held = np.zeros((n_rows, n_folds + 1))
        held[order, 1:] = rng.multinomial(copies[order], np.full(n_folds, 1 / n_folds))
        return held * (weights / copies)[:, None]
    shuffles = rng.random((n_rows // n_folds + 1, n_folds)).argsort()
    folds = np.empty(n_rows, int)
    folds[order] = shuffles.ravel()[:n_rows]  # Each run of n_folds rows gives one to each fold.
    return held_out(folds, weights, n_folds)


def held_out(folds: np.ndarray, weights: np.ndarray, n_folds: int) -> np.ndarray:
    """The same table for rows that each belong to one fold."""
    held = np.zeros((len(folds), n_folds + 1))
    held[np.arange(len(folds)), folds + 1] = weights
    return held
