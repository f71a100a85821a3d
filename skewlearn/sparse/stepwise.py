"""Exact least squares on any subset of a pool of terms, one step at a time.

The regressor for a term is (1 - psi) / 2, which is 1 on its odd rows. So the cross-products of a
pool are counts of shared rows, and the rows are read only once. After that the sweep operator adds
or drops a term in one step, and a few entries of the swept matrix tell what any move would gain.

A *move* is four positions in the pool: two terms to drop, then two to add, with NONE in the gaps.
Under skew psi_ab is nearly psi_a + psi_b - 1, so terms with like coefficients can trade bits and
fit much as before. No single step leads from one such set to another, but a *regrouping* move does.
"""

from collections.abc import Iterable, Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np

from skewlearn._numba import compiled, popcount, trailing_zeros
from skewlearn._threads import blocks, in_threads
from skewlearn.sparse.criterion import Choice, Problem, TermSet, in_order
from skewlearn.walsh.bitsets import WORD, every_row, row_bitsets
from skewlearn.walsh.evaluate import evaluate
from skewlearn.walsh.terms import Term, pad

NONE = -1
MOVE_SIGNS = np.array([-1, -1, 1, 1])
MOVE_SIZE, N_DROPPED = len(MOVE_SIGNS), 2

MIN_GAIN = 1e-9  # A smaller decrease in the cost may be rounding.
DEPENDENT = 1e-9  # If the chosen terms leave less of a term than this fraction, they determine it.
STEPS_PER_TERM = 20  # Far more than a descent takes, unless rounding sends it round in circles.
THREADED_WORDS = 2**14  # Fewer words are compared sooner than threads start.
THREAD_TERMS = 16  # Terms in one thread's job. Small jobs even out the rows of a triangle.

# These keep a pool to a few hundred terms, however large the model.
MAX_PAIRS = 45  # Every pair of ten terms.
MAX_EXCHANGING_ORDER = 4  # Two terms of k bits can exchange two in k^2 ways.
MAX_UNIONS = 30
MAX_REGROUPINGS = 50  # In one go. If more would help, the search's next scan goes on.


class Pool:
    """The centred cross-products of some terms and y, swept on the terms chosen.

    In `swept`, the last column holds the chosen terms' coefficients, and the corner holds the
    squared error.
    """

    def __init__(self, problem: Problem, terms: Iterable[Term]) -> None:
        self.problem = problem
        self.terms = in_order(set(terms) - {()})
        self.position = {term: i for i, term in enumerate(self.terms)} | {(): NONE}
        self.penalties = problem.penalties[[*map(len, self.terms), 0]]  # NONE finds the last, 0.
        self.products, self.odd_weights = _cross_products(problem, self.terms)
        self.negligible = DEPENDENT * self.odd_weights + np.finfo(float).tiny
        self.choose([])

    def choose(self, terms: Iterable[Term]) -> "Pool":
        """Start again from these terms, passing over any that the earlier ones determine."""
        self.swept, self.is_chosen = self.products.copy(), np.zeros(len(self.terms), bool)
        for term in terms:
            i = self.position[term]
            if i != NONE and self.swept[i, i] > self.negligible[i]:
                self._toggle([i])
        return self

    def chosen(self, move: Iterable[int] = ()) -> TermSet:
        """The terms chosen, or those that would be after a move."""
        after = set(np.flatnonzero(self.is_chosen).tolist()) ^ (set(move) - {NONE})
        return tuple(self.terms[i] for i in sorted(after))

    def choice(self) -> Choice:
        return Choice(self.cost(), self.chosen())

    def coefficients(self) -> np.ndarray:
        return self.swept[:-1, -1][self.is_chosen]

    def cost(self, discount: float = 1) -> float:
        """The cost of the terms chosen, with their penalties multiplied by `discount`."""
        penalty = discount * self.penalties[:-1] @ self.is_chosen
        return self.problem.cost(self.swept[-1, -1], penalty, self.is_chosen.sum())

    def single_moves(self, *, drop: bool = False, add: bool = False) -> np.ndarray:
        """Every move that takes one term out, or puts one in, or does both."""
        dropped = np.flatnonzero(self.is_chosen) if drop else [NONE]
        added = np.flatnonzero(~self.is_chosen) if add else [NONE]
        moves = np.full((len(dropped), len(added), MOVE_SIZE), NONE)
        moves[:, :, 0], moves[:, :, N_DROPPED] = np.reshape(dropped, (-1, 1)), added
        return moves.reshape(-1, MOVE_SIZE)

    def try_moves(self, moves: np.ndarray, discount: float = 1) -> tuple[np.ndarray, np.ndarray]:
        """The squared error and the cost that each move would lead to."""
        errors, corner = np.empty(len(moves)), np.empty((MOVE_SIZE + 1, MOVE_SIZE + 1))
        _errors_after(self.swept, moves, self.negligible, corner, errors)
        penalty = self.penalties[:-1] @ self.is_chosen + self.penalties[moves] @ MOVE_SIGNS
        n_terms = self.is_chosen.sum() + (moves != NONE) @ MOVE_SIGNS
        return errors, self.problem.cost(errors, discount * penalty, n_terms)

    def take_best(self, moves: np.ndarray, discount: float = 1) -> bool:
        """Make the best of the moves if it lowers the cost, and say whether it did."""
        _, costs = self.try_moves(moves, discount)
        if costs.min(initial=np.inf) >= self.cost(discount) - MIN_GAIN:
            return False
        self._toggle(moves[costs.argmin()])
        return True

    def add_terms(self, limit: float, discount: float = 1) -> bool:
        """Add terms while the cost falls and there are under `limit`. Returns whether any was."""
        before = self.is_chosen.sum()
        while self.is_chosen.sum() < limit:
            if not self.take_best(self.single_moves(add=True), discount):
                break
        return self.is_chosen.sum() > before

    def descend(self) -> TermSet:
        """Drop, add and swap terms until no single step lowers the cost."""
        while self.is_chosen.sum() > self.problem.max_terms:
            moves = self.single_moves(drop=True)
            _, costs = self.try_moves(moves)
            self._toggle(moves[costs.argmin()])
        for _ in range(STEPS_PER_TERM * len(self.terms)):
            has_moved = (
                self.take_best(self.single_moves(drop=True))
                or self.add_terms(self.problem.max_terms)
                or self.take_best(self.single_moves(drop=True, add=True))
            )
            if not has_moved:
                break
        return self.chosen()

    def _toggle(self, move: Iterable[int]) -> None:
        for i in move:
            if i != NONE:
                _sweep(self.swept, i, self.swept[i].copy())
                self.is_chosen[i] ^= True


class LeastSquares(NamedTuple):
    """The Walsh coefficients of the constant and of some terms, and what they leave of y."""

    values: np.ndarray
    covariance: np.ndarray  # Of the values, if a row of weight 1 has noise of variance 1.
    residual: np.ndarray


def least_squares(problem: Problem, terms: TermSet) -> LeastSquares:
    """Fit just these terms. Since the regressor is (1 - psi) / 2, its coefficient is -2 w."""
    pool = Pool(problem, terms).choose(terms)
    weight = problem.weights.sum()
    values = -pool.coefficients() / 2
    mean_psi = 1 - 2 * pool.odd_weights / weight
    values = np.append(-mean_psi @ values, values)

    to_values = np.vstack([-mean_psi, np.eye(len(terms))])
    covariance = to_values @ (-pool.swept[:-1, :-1] / 4) @ to_values.T
    covariance[0, 0] += 1 / weight
    fitted = evaluate(pad(((), *terms), problem.X.shape[1]), values, problem.X)
    return LeastSquares(values, covariance, problem.y - fitted)


def _cross_products(problem: Problem, terms: list[Term]) -> tuple[np.ndarray, np.ndarray]:
    """The centred products of the terms and, last, y; and the weight of each term's odd rows."""
    X, weights, n_terms = problem.X, problem.weights, len(terms)
    odd = row_bitsets(X, pad(terms, X.shape[1]), odd=True)
    products = np.ones((n_terms + 1, n_terms + 1))
    unequal_weights = None if (weights == 1).all() else weights

    def fill(part: slice) -> None:
        shared = _overlaps(odd[part], odd[: part.stop], unequal_weights)
        products[part, : part.stop], products[: part.stop, part] = shared, shared.T

    in_threads(fill, blocks(n_terms, THREAD_TERMS if odd.size > THREADED_WORDS else n_terms))
    odd_weights = products.diagonal()[:-1].copy()
    products[:-1, :-1] -= np.outer(odd_weights, odd_weights / weights.sum())
    with_y = _overlaps(every_row(len(weights))[None], odd, weights * problem.y)[0]
    products[-1, :-1] = products[:-1, -1] = with_y
    return products, odd_weights


def _overlaps(bitsets: np.ndarray, others: np.ndarray, values: np.ndarray | None) -> np.ndarray:
    """The sum of `values` over the rows in both bitsets. With no values, their number."""
    sums = np.empty((len(bitsets), len(others)))
    _sum_overlaps(bitsets, others, np.empty(0) if values is None else values, sums)
    return sums


@compiled
def _sum_overlaps(
    bitsets: np.ndarray, others: np.ndarray, values: np.ndarray, sums: np.ndarray
) -> None:
    for i in range(len(bitsets)):
        for j in range(len(others)):
            first, second = bitsets[i], others[j]
            count, total = 0, 0.0
            if len(values):
                for word in range(len(first)):
                    bits = first[word] & second[word]
                    while bits:
                        total += values[WORD * word + trailing_zeros(bits)]
                        bits &= bits - np.uint64(1)
            else:
                for word in range(len(first)):
                    count += popcount(first[word] & second[word])
            sums[i, j] = count + total


@compiled
def _sweep(matrix: np.ndarray, i: int, line: np.ndarray) -> None:
    """Regress everything on term i or, if that was done, undo it. `line` is a copy of row i."""
    pivot = line[i]
    for a in range(len(line)):
        factor = line[a] / pivot
        for b in range(len(line)):
            matrix[a, b] -= factor * line[b]
    for a in range(len(line)):
        matrix[a, i] = matrix[i, a] = line[a] / abs(pivot)
    matrix[i, i] = -1 / pivot


@compiled
def _errors_after(
    swept: np.ndarray,
    moves: np.ndarray,
    negligible: np.ndarray,
    corner: np.ndarray,
    errors: np.ndarray,
) -> None:
    """Sweep a copy, in `corner`, of just the rows and columns of each move's terms and of y.

    The error is infinite if the move adds a term that the others determine.
    """
    touched = np.empty(MOVE_SIZE + 1, np.int64)
    for m in range(len(moves)):
        n_terms = n_dropped = 0
        for place in range(MOVE_SIZE):
            if moves[m, place] != NONE:
                touched[n_terms] = moves[m, place]
                n_terms += 1
                n_dropped += place < N_DROPPED
        touched[n_terms] = len(swept) - 1
        for a in range(n_terms + 1):
            for b in range(a, n_terms + 1):
                corner[a, b] = swept[touched[a], touched[b]]
        for i in range(n_terms):
            if i >= n_dropped and corner[i, i] <= negligible[touched[i]]:
                corner[n_terms, n_terms] = np.inf
                break
            for a in range(i + 1, n_terms + 1):
                for b in range(a, n_terms + 1):
                    corner[a, b] -= corner[i, a] * corner[i, b] / corner[i, i]
        errors[m] = corner[n_terms, n_terms]


def regroup(problem: Problem, terms: TermSet) -> Choice:
    """Take the best regrouping and descend from it, for as long as the cost falls."""
    for _ in range(MAX_REGROUPINGS):
        pool, moves = regrouping_moves(problem, terms)
        if not pool.take_best(moves):
            break
        terms = pool.descend()
    return pool.choice()


def regrouping_moves(
    problem: Problem, terms: TermSet, spare: Iterable[Term] = ()
) -> tuple[Pool, np.ndarray]:
    """A pool that has chosen `terms`, and the moves that regroup the bits of one or two."""
    splittings = [(term, ()) for term in terms]
    moves = [
        (*old, *new)
        for old in _pairs_to_try(problem, terms) + splittings
        for new in _exchanges(*old)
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


def _exchanges(first: Term, second: Term) -> Iterator[tuple[Term, ...]]:
    """Merge two terms, pass a bit from one to the other, or exchange two bits."""
    passes = [first, *((bit,) for bit in first + second)]
    if len(first) <= MAX_EXCHANGING_ORDER:
        passes += [(a, b) for a in first for b in second if a != b]
    for bits in passes:
        yield tuple(tuple(sorted(set(term) ^ set(bits))) for term in (first, second))
