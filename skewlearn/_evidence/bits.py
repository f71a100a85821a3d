"""Checked rows of bits, prepared in one way for every solver."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from skewlearn._evidence.copies import chance_of_match, count_evidence, merge_copies
from skewlearn._evidence.folds import are_heavy
from skewlearn._shared.threads import blocks
from skewlearn._shared.weights import are_counts, centre_and_scale
from skewlearn.scan.loops import COUNT
from skewlearn.scan.rows import distinct_rows, row_keys
from skewlearn.scan.tally import Tally, map_cells, scanned_terms
from skewlearn.walsh.bits import to_csr

DENSE_CELLS = 2**24  # Bits made dense at a time, to flip their columns.
MAJORITY = 0.5 * (1 + 1e-12)  # Just over half, so that rounding cannot flip an even column.
USUAL_SHARE = 0.95  # Repeats that over one row in twenty has are the table's design, not a fluke.


class PreparedRows(NamedTuple):
    """Distinct rows, sorted by y, as the solvers take them. z is (y - mean) / scale."""

    X: sparse.csr_array
    y: np.ndarray
    z: np.ndarray
    weights: np.ndarray  # In units of one row.
    copies: np.ndarray  # The number of equal rows that each one is worth,
    evidence: np.ndarray  # and how many of those are independent.
    flipped: np.ndarray  # The columns whose zeros and ones were exchanged.
    mean: float
    scale: float


def prepare_rows(
    X: sparse.csr_array, y: np.ndarray, weights: np.ndarray | None, *, flip: bool
) -> PreparedRows:
    """Merge checked rows that are equal, weigh their evidence, and centre and scale y.

    `flip` makes 1 the rarer value of every column, since a scan pays for ones.
    """
    given, (X, y, weights, group) = weights, distinct_rows(X, y, weights)
    copies = weights
    if given is not None and not are_counts(given):
        _, copies = merge_copies(group, given / given.max(), np.ones(len(given)))
    evidence = copies
    if copies.max() > 1:
        ones = np.bincount(X.indices)
        x_chance = chance_of_match(np.array([ones, len(y) - ones])).prod()
        evidence = count_evidence(copies, row_keys(X), y, x_chance)
    flipped = X.T @ weights > MAJORITY * weights.sum() if flip else np.zeros(X.shape[1], bool)
    if flipped.any():
        pieces = blocks(len(y), DENSE_CELLS / X.shape[1])
        parts = [to_csr((X[rows].toarray() != 0) ^ flipped) for rows in pieces]
        X = sparse.vstack(parts, format="csr")
    mean, scale = centre_and_scale(y, weights)
    z = y / scale - mean / scale
    return PreparedRows(X, y, z, weights, copies, evidence, flipped, mean, scale)


def trimmed_weights(rows: PreparedRows) -> np.ndarray:
    """The weights, with the few observations that would drown the rest cut down to the next.

    A row that fills half a table, with no chance to explain that, is still one observation. A test
    that gave it half the weight would have the power of four rows.
    """
    # First the copies that chance does not explain, and then any observation that is still heavy.
    repeats = rows.copies / rows.evidence
    usual_repeats = np.quantile(repeats, USUAL_SHARE, method="higher")
    weights = rows.weights * np.minimum(usual_repeats / repeats, 1)
    per_observation = weights / rows.evidence
    highest_usual = per_observation[~are_heavy(weights, rows.evidence)].max()
    return np.minimum(weights, highest_usual * rows.evidence)


def are_identified(tally: Tally) -> np.ndarray:
    """Whether each term scanned has rows in every one of its cells."""
    parts = map_cells(tally, scanned_terms(tally), lambda _, cells: cells[COUNT].all(axis=0))
    return np.concatenate(parts)
