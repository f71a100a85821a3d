"""The scan of a residual that proposes terms, among more than regression could hold at once.

A term's score is the squared z-score of its DSS estimate: the contrast of its cells' means, which
none of its subsets can affect. An order that is too large to scan whole is scanned on the columns
that matter most.
"""

import bisect
import math
from functools import partial
from itertools import chain, combinations, zip_longest
from typing import Any

import numpy as np
from scipy import sparse

from skewlearn.scan.loops import (
    COUNT,
    PRODUCTS_PER_VISIT,
    SQUARES,
    SUM,
    WEIGHT,
    count_visits,
    scan_all,
)
from skewlearn.scan.tally import Tally, cell_signs, map_cells, moments, scanned_terms
from skewlearn.sparse.criterion import MIN_PRIOR_DOF, MIN_ROWS
from skewlearn.sparse.data import Data, ScaledRows
from skewlearn.sparse.hierarchy import closure
from skewlearn.sparse.moments import Fit, residuals
from skewlearn.walsh.terms import MAX_TERMS, Term, Terms, count_terms

N_PROPOSED = 100  # New terms of each order, with their subsets. A pass costs their square.
# A scan's budget, in visits: a fixed part, and a part for each 1 in X, since reading X costs too.
QUICK, THOROUGH = (2e7, 10), (4e9, 400)
VISITS_PER_CELL = 10  # What scoring a cell costs.
BALANCED = 0.4  # A bit that is 1 more often passes on under a fifth of a term's aliasing.
DIGITS = 10  # Scores are rounded, so that a tie goes to the first term on every processor.

Plan = list[np.ndarray]  # The columns to scan for each order, from 1.


def plan_scan(data: Data, max_order: int, leads: list[Term], *, thorough: bool) -> Plan:
    """For each order, as many columns as a quick scan can afford, or else all that need it.

    Under skew a term shows in its subsets, so the bits of the `leads` come first. They alternate
    with the bits of highest variance, whose terms show least. Terms of balanced bits do not show
    at all, and so a thorough scan takes every one of those.
    """
    by_variance = np.argsort(-data.frequencies, kind="stable")[: np.count_nonzero(data.frequencies)]
    shown = (bit for bit in dict.fromkeys(chain(*leads)) if data.frequencies[bit])
    ranked = dict.fromkeys(chain(*zip_longest(shown, by_variance.tolist())))
    columns = np.array([bit for bit in ranked if bit is not None], int)
    balanced = np.flatnonzero(data.frequencies > BALANCED)

    def choose(order: int) -> np.ndarray:
        if order == 1 or _can_afford(data, columns, order, THOROUGH if thorough else QUICK):
            return np.sort(columns)
        width = bisect.bisect(
            range(1, len(columns)),
            False,
            key=lambda width: not _can_afford(data, columns[:width], order, QUICK),
        )
        if not thorough:
            return np.sort(columns[:width])
        if not _can_afford(data, balanced, order, THOROUGH):
            raise ValueError(
                f"There are too many terms of order {order} to score, and those of balanced bits "
                "show in no smaller term, so they would be missed. Lower max_order, or use fewer "
                "columns."
            )
        return np.union1d(columns[:width], balanced)

    return list(map(choose, range(1, max_order + 1)))


def _can_afford(data: Data, columns: np.ndarray, order: int, budget: tuple[float, float]) -> bool:
    if count_terms(n := len(columns), order) > MAX_TERMS:
        return False
    X = _columns(data.sample, columns)
    visits: float = count_visits(X, order)
    if order == 2:  # The scan may multiply matrices instead.
        visits = min(visits, X.shape[0] * n * n / PRODUCTS_PER_VISIT)
    n_cells = sum(2**k * math.comb(n, k) for k in range(1, order + 1))
    fixed, for_each_one = budget
    allowed = fixed + for_each_one * data.sample.nnz / data.sampled_fraction
    return visits / data.sampled_fraction + VISITS_PER_CELL * n_cells <= allowed


def propose(data: Data, fit: Fit, plan: Plan) -> list[Term]:
    """The best terms of each order that the fit lacks, the best first."""
    if sum(math.comb(len(columns), k + 1) for k, columns in enumerate(plan)) <= N_PROPOSED:
        return [term for k, bits in enumerate(plan) for term in combinations(bits.tolist(), k + 1)]
    # A scan covers the lower orders on its columns too.
    scans = {tuple(columns.tolist()): k + 1 for k, columns in enumerate(plan) if len(columns) > k}
    tables = data.reduce(partial(_scan, scans, fit, data.threshold))
    scores: dict[Term, float] = {}
    for (columns, order), table in zip(scans.items(), tables, strict=True):
        tally = Tally(len(columns), None, order, listed=None, table=table, shift=0.0, scale=1.0)
        for term, score in _best_scores(tally, len(fit.terms)).items():
            scores[tuple(columns[bit] for bit in term)] = score

    proposals: list[Term] = []
    known = set(fit.terms)
    brought: list[set[Term]] = [set() for _ in plan]
    for term in sorted(scores.keys() - known, key=lambda term: (-scores[term], term)):
        if len(new := brought[len(term) - 1]) < N_PROPOSED:
            new |= closure([term]) - known
            proposals.append(term)
    return proposals


def _scan(scans: dict[Term, int], fit: Fit, threshold: float, rows: ScaledRows) -> list[np.ndarray]:
    r = np.clip(residuals(rows, fit), -threshold, threshold)
    weights = None if (rows.weights == 1).all() else rows.weights
    return [
        scan_all(_columns(rows.X, list(columns)), r, weights, order, verbose=False)
        for columns, order in scans.items()
    ]


def _columns(X: sparse.csr_array, columns: Any) -> sparse.csr_array:
    return X if len(columns) == X.shape[1] else X[:, columns]


def _best_scores(tally: Tally, n_known: int) -> dict[Term, float]:
    """The highest scores of each order, enough of them to leave a full list once the fit's go."""
    terms, pooled = scanned_terms(tally)[1:], moments(tally)[2]
    n_best = N_PROPOSED + n_known

    def score(block: slice, cells: np.ndarray) -> tuple[int, np.ndarray, np.ndarray]:
        scores = _scores(cells, pooled)
        best = _highest(scores, n_best)
        return len(cells[0]), block.start + best, scores[best]

    parts = map_cells(tally, terms, score)
    found: dict[Term, float] = {}
    for n_cells in {part[0] for part in parts}:
        of_order = [part[1:] for part in parts if part[0] == n_cells]
        places, scores = map(np.concatenate, zip(*of_order, strict=True))
        best = _highest(scores, n_best)
        found |= dict(zip(Terms(terms[places[best]]), scores[best].tolist(), strict=True))
    return found


def _scores(cells: np.ndarray, pooled: float) -> np.ndarray:
    """Each term's squared contrast over its variance; 0 if it is an interaction with a lone row.

    A cell's variance is moderated, as in the criterion, or every cell with an outlier would lead.
    """
    weights, n_cells = cells[WEIGHT], cells.shape[1]
    with np.errstate(divide="ignore", invalid="ignore"):
        means = cells[SUM] / weights
        within = cells[SQUARES] - means * cells[SUM]
        variances = (MIN_PRIOR_DOF * pooled + within) / (MIN_PRIOR_DOF + weights - 1)
        scores = (cell_signs(n_cells) @ means) ** 2 / (np.fmax(variances, pooled) / weights).sum(0)
    if n_cells > 2:
        scores[np.maximum(cells[COUNT], weights).min(axis=0) < MIN_ROWS] = 0
    return np.fmax(scores, 0).round(DIGITS)


def _highest(scores: np.ndarray, n: int) -> np.ndarray:
    """Where the n highest positive scores are."""
    cutoff = np.partition(scores, -n)[-n] if len(scores) > n else 0
    above = np.flatnonzero((scores >= cutoff) & (scores > 0))
    return above[np.argsort(-scores[above], kind="stable")[:n]]
