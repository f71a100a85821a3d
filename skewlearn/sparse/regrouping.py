"""Moves that put the same bits into other terms, which the stepwise search cannot find.

Under skew psi_ab is nearly psi_a + psi_b - 1. So terms with like coefficients can trade bits and
fit much as before, and no step of one term at a time leads from one such set to another.
"""

from collections.abc import Iterable, Iterator
from itertools import combinations

import numpy as np

from skewlearn.sparse.problem import Choice, Problem, TermSet
from skewlearn.sparse.stepwise import MIN_GAIN, MOVE_SIZE, Pool
from skewlearn.walsh.terms import Term

# These keep a pool to a few hundred terms, however large the model.
MAX_PAIRS = 45  # Every pair of ten terms.
MAX_EXCHANGING_ORDER = 4  # Two terms of k bits can exchange two in k^2 ways.
MAX_UNIONS = 30
MAX_REGROUPINGS = 50  # In one go. If more would pay, the search's next scan goes on.


def regroup(problem: Problem, terms: TermSet) -> Choice:
    """Take the best regrouping and descend from it, for as long as that pays."""
    for _ in range(MAX_REGROUPINGS):
        pool, moves = regrouping_moves(problem, terms)
        if not pool.take_best(moves):
            break
        terms = pool.descend()
    return pool.choice()


def regrouping_moves(
    problem: Problem, terms: TermSet, spare: Iterable[Term] = ()
) -> tuple[Pool, np.ndarray]:
    """A pool that has chosen `terms`, and the moves that deal the bits of one or two afresh."""
    splittings = [(term, ()) for term in terms]
    moves = [
        (*old, *new)
        for old in _pairs_to_try(problem, terms) + splittings
        for new in _deals(*old)
        if max(map(len, new)) <= problem.max_order and not set(new) & set(terms)
    ]
    pool = Pool(problem, [*terms, *spare, *(term for move in moves for term in move)])
    positions = [[pool.position[term] for term in move] for move in moves]
    return pool.choose(terms), np.array(positions, int).reshape(-1, MOVE_SIZE)


def try_unions(problem: Problem, terms: TermSet) -> TermSet:
    """Try one long term in place of several of its subsets.

    If its bits are never all 1, its subsets together fit exactly as it does. Adding it then gains
    nothing, so it must be forced in before they can be dropped.
    """
    unions = {tuple(sorted({*a, *b})) for a, b in combinations(terms, 2) if {*a} & {*b}}
    allowed = sorted(union for union in unions - set(terms) if len(union) <= problem.max_order)
    n_replaced = {union: sum({*term} < {*union} for term in terms) for union in allowed}
    tried = sorted(allowed, key=lambda union: -n_replaced[union])[:MAX_UNIONS]
    if not tried:
        return terms
    pool = Pool(problem, [*terms, *tried])
    cost = pool.choose(terms).cost()
    for union in tried:
        trial = pool.choose([union, *terms]).descend()
        if pool.cost() < cost - MIN_GAIN:
            cost, terms = pool.cost(), trial
    return terms


def _pairs_to_try(problem: Problem, terms: TermSet) -> list[tuple[Term, Term]]:
    """Every pair of terms or, if there are too many, those whose coefficients are most alike."""
    pairs = list(combinations(terms, 2))
    if len(pairs) <= MAX_PAIRS:
        return pairs
    values = Pool(problem, terms).choose(terms).coefficients()
    a, b = values[np.array(np.triu_indices(len(terms), 1))]
    unlikeness = abs(a - b) / (abs(a) + abs(b))
    return [pairs[i] for i in np.argsort(unlikeness, kind="stable")[:MAX_PAIRS]]


def _deals(first: Term, second: Term) -> Iterator[tuple[Term, ...]]:
    """Merge two terms, pass a bit from one to the other, or exchange two bits."""
    passes = [first, *((bit,) for bit in first + second)]
    if len(first) <= MAX_EXCHANGING_ORDER:
        passes += [(a, b) for a in first for b in second if a != b]
    for bits in passes:
        yield tuple(tuple(sorted(set(term) ^ set(bits))) for term in (first, second))
