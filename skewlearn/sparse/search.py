"""The search for the cheapest set of terms.

1. Scan the residual for proposals: all terms up to an affordable order and, beyond it, the
   extensions by one bit of terms that show. Under skew a true term shows in its subsets.
2. Descend stepwise among the proposals from two starts, and regroup the bits of each result.
3. Repeat while the cost falls. When it stops, try one longer scan, and then the equivalents.
4. Drop the terms that `confirmation` turns down, regroup the rest, and test again.
"""

from itertools import islice
from typing import NamedTuple

import numpy as np

from skewlearn._shared.threads import progress
from skewlearn.sparse.confirmation import confirm, merge_unproven
from skewlearn.sparse.equivalents import find_equivalents
from skewlearn.sparse.problem import EXACT_FIT, Choice, Problem, TermSet, parts_of
from skewlearn.sparse.proposals import (
    Scores,
    affordable_order,
    best_of,
    score_all,
    score_extensions,
)
from skewlearn.sparse.regrouping import regroup, try_unions
from skewlearn.sparse.stepwise import MIN_GAIN, Pool, least_squares

QUICK_SCAN = 2e7  # In visits: hundredths of a second, for every round.
LONG_SCAN = 4e9  # Some seconds, for a last look.
MIN_PROGRESS = 10 * MIN_GAIN  # Costs from different pools differ by more rounding than in one.
N_SEEDS = 15  # The best proposals of each kind that are extended. Each costs a pass over its rows.
N_STRONG = 10  # The best joint proposals whose parts join the pool.
ROWS_PER_TERM = 3  # With fewer, a loose start fits noise so well that no term in it stands out.
DISCOUNT = 0.4  # Lets in terms of about two thirds the z-score, which may pay only together.


class Found(NamedTuple):
    """The best set, its equivalents, and whether the last scan scored every term."""

    terms: TermSet
    equivalents: list[TermSet]
    is_exhaustive: bool


def search(problem: Problem, verbose: bool) -> Found:
    """Lower the cost from that of the constant, which is 0."""
    if not problem.max_order or problem.max_terms <= 0 or not problem.y.any():
        return Found((), [], True)
    quick_order = affordable_order(problem.X, problem.max_order, QUICK_SCAN)
    long_order = affordable_order(problem.X, problem.max_order, LONG_SCAN)
    best, order = Choice(0.0, ()), quick_order
    with progress(None, verbose, "Searching", unit=" scans") as progress_bar:
        while True:
            trial = _improve(problem, best.terms, order)
            progress_bar.update()
            if _beats(trial, best):
                best, order = trial, quick_order
            elif order < long_order:
                order = long_order
            else:
                terms = _confirmed(problem, best.terms, quick_order)
                others = find_equivalents(problem, terms)
                trial = min([best, *(one for one in others if len(one.terms) <= problem.max_terms)])
                if not _beats(trial, best):
                    is_exhaustive = long_order == problem.max_order
                    return Found(terms, [one.terms for one in others], is_exhaustive)
                best, order = trial, quick_order


def _confirmed(problem: Problem, terms: TermSet, scanned_order: int) -> TermSet:
    """A set whose every term passes. Those that fail may leave true ones in an odd grouping."""
    while terms:
        kept = confirm(problem, terms)
        if kept == terms and (kept := merge_unproven(problem, terms)) == terms:
            break
        no_larger = problem._replace(max_terms=len(kept))
        terms = _improve(no_larger, kept, scanned_order).terms if kept else ()
    return terms


def _beats(trial: Choice, best: Choice) -> bool:
    return trial.cost <= best.cost - MIN_PROGRESS


def _improve(problem: Problem, terms: TermSet, scanned_order: int) -> Choice:
    """One scan, and the best set that its proposals lead to."""
    residual = least_squares(problem, terms).residual
    alone, jointly = _propose(problem, terms, residual, scanned_order)
    weight = problem.weights.sum()
    noise = max(problem.weights @ residual**2, EXACT_FIT) / weight
    strong = [term for term, gain in jointly.items() if gain > noise * problem.penalties[len(term)]]
    with_parts = [*terms, *parts_of([*terms, *strong[:N_STRONG]])]
    pool = Pool(problem, [*with_parts, *alone, *jointly])

    from_current = pool.choose(terms).descend()
    # To leave a local minimum: put the parts in, add terms at a discount, and prune again.
    room = min(problem.max_terms + len(with_parts), weight / ROWS_PER_TERM)
    pool.choose(with_parts[: max(int(room), len(terms))])
    pool.add_terms(room, DISCOUNT)
    from_loose = pool.descend()
    return min(regroup(problem, try_unions(problem, end)) for end in {from_current, from_loose})


def _propose(problem: Problem, terms: TermSet, residual: np.ndarray, scanned_order: int) -> Scores:
    scores = score_all(problem.X, residual, problem.weights, scanned_order)
    if scanned_order == problem.max_order:
        return scores
    showing = {*terms, *parts_of(terms)}
    showing |= {*islice(scores.alone, N_SEEDS), *islice(scores.jointly, N_SEEDS)}
    seeds = sorted(term for term in showing if scanned_order <= len(term) < problem.max_order)
    return best_of([scores, score_extensions(problem.X, residual, problem.weights, seeds)])
