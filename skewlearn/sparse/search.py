"""The search for the set of terms of lowest cost, and for the sets that fit about as well.

1. Scan the residual for proposals: all terms up to an affordable order and, beyond it, the
   extensions by one bit of terms that show. Under skew a true term shows in its subsets.
2. Descend stepwise among the proposals from two starts, and regroup the bits of each result.
3. Repeat while the cost falls. When it stops, try one longer scan, and then the equivalents: sets
   reached by swaps and regroupings that a likelihood-ratio test cannot tell from the best.
4. Drop the terms that fail the tests of `significance`, regroup the rest, and test again.
"""

import heapq
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from skewlearn._threads import step_counter
from skewlearn.sparse.criterion import EXACT_FIT, Choice, Problem, TermSet, parts_of
from skewlearn.sparse.scores import Scores, affordable_order, best_of, score_all, score_extensions
from skewlearn.sparse.significance import confirm, merge_unproven
from skewlearn.sparse.stepwise import (
    MIN_GAIN,
    Pool,
    least_squares,
    regroup,
    regrouping_moves,
    try_unions,
)
from skewlearn.walsh.evaluate import evaluate
from skewlearn.walsh.terms import Term, pad

QUICK_SCAN = 2e7  # In visits: hundredths of a second, for every round.
LONG_SCAN = 4e9  # Some seconds, for a last look.
MIN_PROGRESS = 10 * MIN_GAIN  # Costs from different pools differ by more rounding than in one.
N_SEEDS = 15  # The best proposals of each kind that are extended. Each costs a pass over its rows.
N_STRONG = 10  # The best joint proposals whose parts join the pool.
ROWS_PER_TERM = 3  # With fewer, a loose start fits noise so well that no term is significant.
DISCOUNT = 0.4  # Admits terms of about two thirds the z-score, which may help only jointly.

TEST_LEVEL = 0.01  # The probability of leaving out the true set, if the walk reaches it.
MAX_EQUIVALENTS = 1000  # Past this the list says only that the data cannot decide.
N_SUBSTITUTES, MIN_SUBSTITUTES = 120, 3  # Shared among the terms; and the fewest for each.
# The walk gets a fixed amount of work, not of time, so that it lists the same sets everywhere.
WORK = 4e8  # In visits to a row: about a second.
POOL_OVERHEAD = 2e4  # Building a pool in Python costs as much as so many more rows.
MAX_EXPLORED = 200  # Bounds the walk on small data, where that overhead is all there is.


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
    with step_counter(verbose, "Searching", "scans") as count_step:
        while True:
            trial = _improve(problem, best.terms, order)
            count_step()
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
    marginal, conditional = _propose(problem, terms, residual, scanned_order)
    weight = problem.weights.sum()
    noise = max(problem.weights @ residual**2, EXACT_FIT) / weight
    strong = [
        term for term, gain in conditional.items() if gain > noise * problem.penalties[len(term)]
    ]
    with_parts = [*terms, *parts_of([*terms, *strong[:N_STRONG]])]
    pool = Pool(problem, [*with_parts, *marginal, *conditional])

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
    showing |= {*islice(scores.marginal, N_SEEDS), *islice(scores.conditional, N_SEEDS)}
    seeds = sorted(term for term in showing if scanned_order <= len(term) < problem.max_order)
    return best_of([scores, score_extensions(problem.X, residual, problem.weights, seeds)])


def find_equivalents(problem: Problem, terms: TermSet) -> list[Choice]:
    """The sets that the data cannot tell from `terms`, by rising cost."""
    values, _, residual = least_squares(problem, terms)
    substitutes = _substitutes(problem, terms, values[1:], residual)
    error = max(problem.weights @ residual**2, EXACT_FIT)
    dof = max(problem.weights.sum() - 1 - len(terms), 1)
    allowed_error = error * (1 + chdtri(max(len(terms), 1), TEST_LEVEL) / dof)

    costs_found, unexplored = {terms: 0.0}, [Choice(0.0, terms)]
    for _ in range(_n_to_explore(problem, len(terms))):
        if not unexplored:
            break
        pool, regroupings = regrouping_moves(problem, heapq.heappop(unexplored).terms, substitutes)
        moves = np.vstack([regroupings, pool.single_moves(drop=True, add=True)])
        errors, costs = pool.try_moves(moves)
        close = np.flatnonzero(errors <= allowed_error)
        for m in close[np.argsort(costs[close], kind="stable")[:MAX_EQUIVALENTS]]:
            other = pool.chosen(moves[m].tolist())
            if other not in costs_found:
                costs_found[other] = costs[m]
                if len(other) <= len(terms):  # A larger set is listed, but leads nowhere new.
                    heapq.heappush(unexplored, Choice(costs[m], other))
    del costs_found[terms]
    return sorted(Choice(cost, other) for other, cost in costs_found.items())[:MAX_EQUIVALENTS]


def _substitutes(
    problem: Problem, terms: TermSet, values: np.ndarray, residual: np.ndarray
) -> list[Term]:
    """For each term, those that would do its work best if it were gone.

    A twin gains nothing while its double is in the model, so no scan of the residual shows it.
    """
    X, found = problem.X, []
    for term, value in zip(terms, values, strict=True):
        without = residual + evaluate(pad([term], X.shape[1]), np.array([value]), X)
        seeds = sorted({(), term, *parts_of([term])})
        seeds = [seed for seed in seeds if len(seed) < problem.max_order]
        best = score_extensions(X, without, problem.weights, seeds).marginal
        found += list(best)[: max(N_SUBSTITUTES // len(terms), MIN_SUBSTITUTES)]
    return found


def _n_to_explore(problem: Problem, n_terms: int) -> int:
    """Exploring one set reads X, and builds a pool that grows with the square of the set."""
    work_for_one = problem.X.nnz + (n_terms + 1) ** 2 * (len(problem.y) + POOL_OVERHEAD)
    return int(np.clip(WORK / work_for_one, 1, MAX_EXPLORED))
