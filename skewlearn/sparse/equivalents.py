"""The other sets of terms that fit about as well as the one found.

Starting from that set, try every swap and regrouping. Keep each result whose error a
likelihood-ratio test cannot tell from the best, and go on from the cheapest not yet explored.
"""

import heapq

import numpy as np
from scipy.special import chdtri

from skewlearn.sparse.problem import EXACT_FIT, Choice, Problem, TermSet, parts_of
from skewlearn.sparse.proposals import score_extensions
from skewlearn.sparse.regrouping import regrouping_moves
from skewlearn.sparse.stepwise import least_squares
from skewlearn.walsh.evaluate import evaluate
from skewlearn.walsh.terms import Term, pad

TEST_LEVEL = 0.01  # The chance of leaving out the true set, if the walk reaches it.
MAX_EQUIVALENTS = 1000  # Past this the list says only that the data cannot decide.
N_STAND_INS, MIN_STAND_INS = 120, 3  # Shared among the terms; and the fewest for each.
# The walk gets a fixed amount of work, not of time, so that it lists the same sets everywhere.
WORK = 4e8  # In visits to a row: about a second.
POOL_OVERHEAD = 2e4  # Building a pool in Python costs as much as so many more rows.
MAX_EXPLORED = 200  # Bounds the walk on small data, where that overhead is all there is.


def find_equivalents(problem: Problem, terms: TermSet) -> list[Choice]:
    """The sets that the data cannot tell from `terms`, cheapest first."""
    values, _, residual = least_squares(problem, terms)
    stand_ins = _stand_ins(problem, terms, values[1:], residual)
    error = max(problem.weights @ residual**2, EXACT_FIT)
    freedom = max(problem.weights.sum() - 1 - len(terms), 1)
    allowed_error = error * (1 + chdtri(max(len(terms), 1), TEST_LEVEL) / freedom)

    costs_found, unexplored = {terms: 0.0}, [Choice(0.0, terms)]
    for _ in range(_n_to_explore(problem, len(terms))):
        if not unexplored:
            break
        pool, regroupings = regrouping_moves(problem, heapq.heappop(unexplored).terms, stand_ins)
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


def _stand_ins(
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
        best = score_extensions(X, without, problem.weights, seeds).alone
        found += list(best)[: max(N_STAND_INS // len(terms), MIN_STAND_INS)]
    return found


def _n_to_explore(problem: Problem, n_terms: int) -> int:
    """Exploring one set reads X, and builds a pool that grows with the square of the set."""
    work_for_one = problem.X.nnz + (n_terms + 1) ** 2 * (len(problem.y) + POOL_OVERHEAD)
    return int(np.clip(WORK / work_for_one, 1, MAX_EXPLORED))
