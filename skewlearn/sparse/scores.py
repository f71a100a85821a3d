"""Scans of a residual that propose terms to the sparse search.

A term is scored twice from its cells. Its *marginal* gain is that as the only term. Its
*conditional* gain, given its subsets, is the squared z-score of DSS. Under skew the first finds the
right bits, and the second tells a true term from the aliases of others.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from skewlearn.scan.loops import PRODUCTS_PER_VISIT, SUM, WEIGHT, count_visits, scan_all
from skewlearn.scan.tally import ROUNDING, Tally, cell_signs, map_cells, scanned_terms
from skewlearn.walsh.bitsets import row_bitsets, unpack
from skewlearn.walsh.terms import Term, Terms, count_terms, pad

N_PROPOSED = 60  # Of each kind. The stepwise search's time grows with the square of its pool.
VISITS_PER_CELL = 10  # Scoring a cell costs as much as so many of the scan's visits.
MAX_SCANNED_TERMS = 13_000_000  # The pairs of 5,000 bits, whose table takes 400 MB.
GAIN_DIGITS = 12  # Gains are rounded, so that a tie goes to the first term on every processor.


class Scores(NamedTuple):
    """The gain of each term proposed, highest first."""

    marginal: dict[Term, float]
    conditional: dict[Term, float]


def affordable_order(X: sparse.csr_array, max_order: int, budget: float) -> int:
    """The highest order, at least 1, whose every term can be scored in about `budget` visits."""
    n_rows, n = X.shape
    for order in range(2, max_order + 1):
        visits: float = count_visits(X, order)
        if order == 2:  # The scan may multiply matrices instead.
            visits = min(visits, n_rows * n * n / PRODUCTS_PER_VISIT)
        n_cells = sum(2**k * math.comb(n, k) for k in range(1, order + 1))
        is_slow = visits + VISITS_PER_CELL * n_cells > budget
        if is_slow or count_terms(n, order) > MAX_SCANNED_TERMS:
            return order - 1
    return max_order


def score_all(X: sparse.csr_array, residual: np.ndarray, weights: np.ndarray, order: int) -> Scores:
    """The best of all the terms up to an order, from one scan."""
    table = scan_all(X, residual, None if (weights == 1).all() else weights, order, verbose=False)
    tally = Tally(X.shape[1], None, order, listed=None, table=table, shift=0.0, scale=1.0)
    terms = scanned_terms(tally)[1:]  # The constant is always in the model.

    def score(block: slice, cells: np.ndarray) -> Scores:
        def best(gains: np.ndarray) -> dict[Term, float]:
            top = _highest(gains)
            return dict(zip(Terms(terms[block][top]), gains[top], strict=True))

        return Scores(*map(best, _gains(cells[WEIGHT], cells[SUM])))

    return best_of(map_cells(tally, terms, score))


def score_extensions(
    X: sparse.csr_array, residual: np.ndarray, weights: np.ndarray, seeds: list[Term]
) -> Scores:
    """The best ways to add one bit to one of the seeds. Only the seed's odd rows are read.

    The seed's parity acts as one bit, so each extension has four cells.
    """
    per_row = np.c_[weights, weights * residual]
    everywhere = per_row.sum(axis=0)[:, None]
    bit_is_1 = (X.T @ per_row).T

    def score(seed: Term, bitsets: np.ndarray) -> Scores:
        rows, _ = unpack(bitsets[None])
        seed_is_odd = per_row[rows].sum(axis=0)[:, None]
        both = (X[rows].T @ per_row[rows]).T
        neither = everywhere - seed_is_odd - bit_is_1 + both
        cells = np.stack([neither, bit_is_1 - both, seed_is_odd - both, both], axis=1)
        cells[:, cells[0] < ROUNDING * everywhere[0]] = 0
        gains = _gains(*cells)
        gains[:, list(seed)] = 0

        def best(gain: np.ndarray) -> dict[Term, float]:
            return {tuple(sorted((*seed, bit))): gain[bit] for bit in _highest(gain).tolist()}

        return Scores(*map(best, gains))

    return best_of(map(score, seeds, row_bitsets(X, pad(seeds, X.shape[1]), odd=True)))


def best_of(scores: Iterable[Scores]) -> Scores:
    """Merge scores, and keep the highest of each kind."""

    def merge(parts: list[dict[Term, float]]) -> dict[Term, float]:
        items = [item for part in parts for item in part.items()]
        return dict(sorted(items, key=lambda item: -item[1])[:N_PROPOSED])

    listed = list(scores)
    return Scores(
        merge([one.marginal for one in listed]), merge([one.conditional for one in listed])
    )


def _gains(counts: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """Both scores of some terms, from the weight and the residual's sum in each cell (first axis).

    Each is a squared contrast of means over its variance. An empty side or cell scores 0.
    """
    signs = cell_signs(len(counts))
    n_odd, n_even = (signs < 0) @ counts, (signs > 0) @ counts
    with np.errstate(divide="ignore", invalid="ignore"):
        gap = (signs < 0) @ sums / n_odd - (signs > 0) @ sums / n_even
        marginal = gap**2 / (1 / n_odd + 1 / n_even)
        conditional = (signs @ (sums / counts)) ** 2 / (1 / counts).sum(axis=0)
    return np.fmax([marginal, conditional], 0).round(GAIN_DIGITS)


def _highest(gains: np.ndarray) -> np.ndarray:
    """Where the highest positive gains are, in falling order."""
    cutoff = np.partition(gains, -N_PROPOSED)[-N_PROPOSED] if len(gains) > N_PROPOSED else 0
    above = np.flatnonzero((gains >= cutoff) & (gains > 0))
    return above[np.argsort(-gains[above], kind="stable")[:N_PROPOSED]]
