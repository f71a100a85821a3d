"""Tests of the terms found, for noise that is not normal or not the same in every row.

Under skew a few rows determine a term, so one large y can pass a t test. The search is therefore
followed by two more tests of each term, given the others. Its *contrast* c is the part of its
regressor that the others leave unexplained, and its coefficient goes as the sum of c y.

1. *Resampling.* Take the residuals of the fit without the term, and assign them to rows at random.
   The sum must seldom come out so large. This holds for any tails, and for 0/1 and count targets.
2. *Local noise.* The t test must still pass with the noise measured in the term's own rows.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import log_ndtr, ndtri, ndtri_exp

from skewlearn.sparse.criterion import EXACT_FIT, FAMILYWISE_ERROR, Problem, TermSet
from skewlearn.sparse.stepwise import NONE, Pool, least_squares, regrouping_moves
from skewlearn.walsh.evaluate import evaluate
from skewlearn.walsh.terms import Term, pad

# The resampling test's level over the t test's. A term must pass both, so equal levels would lose
# power on normal noise, where the two disagree at random.
LEVEL_RATIO = 3
MAIN_FRACTION = 0.25  # Of the largest contrast. Rows with less only set the level to compare with.
PRIOR_ROWS = 4  # The weight of the other rows' noise, in rows, in a term's local estimate.
MIN_Z = 2  # In standard errors: a bit whose rows are noisier by less is not significantly so.
N_MERGES = 5  # Only a merge that fits nearly all the rows as before can pass, and those come first.
BINS_PER_UNIT = 8  # Of asinh(value / typical size): some hundred bins, each narrow for its place.
MAX_STEPS, TOLERANCE = 60, 1e-3  # Of the search for the saddle point.


def confirm(problem: Problem, terms: TermSet) -> TermSet:
    """Test each term once, the weakest first, and drop those that fail."""
    if not terms or _is_exact(problem, terms):
        return terms
    pool, design = Pool(problem, terms).choose(terms), _Design.of(problem, terms)
    passed: set[Term] = set()
    while untested := [term for term in _weakest_first(pool) if term not in passed]:
        residual = problem.y - design.combine(pool, pool.coefficients())
        for term in untested:
            if not _passes(pool, term, residual, design):
                pool.choose(_without(pool, term, residual, design, passed))
                break
            passed.add(term)
    return pool.chosen()


def merge_unproven(problem: Problem, terms: TermSet) -> TermSet:
    """Put one term for two, if the noise has long tails and the rows that differ prove nothing.

    The terms a and ab are b in all but the rows where both bits are 1, and one may be an outlier.
    """
    residual = least_squares(problem, terms).residual
    squares = problem.weights / problem.n_effective * residual**2
    normal_reach = ndtri(FAMILYWISE_ERROR / problem.n_effective.sum()) ** 2
    typical = np.average(squares, weights=problem.n_effective)
    if squares.max() <= normal_reach * typical or problem.weights @ residual**2 <= EXACT_FIT:
        return terms
    pool, moves = regrouping_moves(problem, terms)
    merges = moves[(moves[:, 1] != NONE) & (moves == NONE).any(axis=1)]
    errors, _ = pool.try_moves(merges)
    log_level, design = log_ndtr(-np.sqrt(problem.penalties[1])), _Design.of(problem, terms)
    for m in np.argsort(errors, kind="stable")[: min(N_MERGES, np.isfinite(errors).sum())]:
        fewer = pool.chosen(merges[m].tolist())
        effect = least_squares(problem, fewer).residual - residual
        if not _is_significant(pool, effect, residual, log_level, design):
            return fewer
    return terms


class _Design(NamedTuple):
    """The few columns of X that the terms use, and each one's place among them."""

    X: sparse.csr_array
    places: dict[int, int]

    @classmethod
    def of(cls, problem: Problem, terms: TermSet) -> "_Design":
        bits = sorted({bit for term in terms for bit in term})
        return cls(problem.X[:, bits], {bit: place for place, bit in enumerate(bits)})

    def combine(self, pool: Pool, amounts: np.ndarray) -> np.ndarray:
        """The sum of the chosen terms' centred regressors (1 - psi) / 2, times these amounts."""
        terms = [tuple(self.places[bit] for bit in term) for term in pool.chosen()]
        total = evaluate(pad(terms, len(self.places)), -amounts / 2, self.X)
        return total - np.average(total, weights=pool.problem.weights)


def _is_exact(problem: Problem, terms: TermSet) -> bool:
    """Whether the fit is noiseless. Picking out a few odd rows one by one does not count."""
    residual = least_squares(problem, terms).residual
    if problem.weights @ residual**2 > EXACT_FIT:
        return False
    of_each_value = np.bincount(np.unique(problem.y, return_inverse=True)[1], problem.n_effective)
    return of_each_value.sum() - of_each_value.max() > len(terms)


def _weakest_first(pool: Pool) -> list[Term]:
    _, costs = pool.try_moves(pool.single_moves(drop=True))
    chosen = pool.chosen()
    return [chosen[i] for i in np.argsort(costs, kind="stable")]


def _without(
    pool: Pool, failed: Term, residual: np.ndarray, design: _Design, passed: set[Term]
) -> TermSet:
    """The terms that are left when one has failed.

    Two false terms beside a true one can pick out a cell with an outlier, and then all three fail.
    So of the failing terms that share a bit, drop the one that leaves the fewest significant.
    """
    terms = pool.chosen()
    others = [term for term in terms if {*term} & {*failed} and term not in {failed, *passed}]
    failing = [failed, *(term for term in others if not _passes(pool, term, residual, design))]

    def ending(dropped: Term) -> tuple[int, float, TermSet]:
        pool.choose(term for term in terms if term != dropped)
        while pool.take_best(pool.single_moves(drop=True)):
            pass
        return len(pool.chosen()), pool.cost(), pool.chosen()

    return min(map(ending, failing))[2]


def _passes(pool: Pool, term: Term, residual: np.ndarray, design: _Design) -> bool:
    # Row i of the inverse of the cross-products turns the regressors into this term's contrast.
    i = pool.position[term]
    contrast = design.combine(pool, pool.swept[i, :-1][pool.is_chosen] / pool.swept[i, i])
    effect = pool.swept[i, -1] * contrast
    return _is_significant(pool, effect, residual, _log_level(pool, term), design)


def _is_significant(
    pool: Pool, effect: np.ndarray, residual: np.ndarray, log_level: float, design: _Design
) -> bool:
    """Both tests of `effect`, which the pool's terms add to a smaller model at each row."""
    problem, n_terms = pool.problem, pool.is_chosen.sum()
    weights, n_effective = problem.weights, problem.n_effective
    error, gain = weights @ residual**2, weights @ effect**2
    if not gain:
        return False
    local_gain = gain / _local_noise(problem, effect, residual, design.X)
    penalty = ndtri_exp(log_level) ** 2
    if problem.cost(error, penalty, n_terms) >= problem.cost(error + local_gain, 0, n_terms - 1):
        return False

    # Give the effect back to just the rows that determine it. The smaller model's own residuals
    # would smear an outlier over its neighbours, which would then seem to agree with it.
    main = effect * (np.abs(effect) > MAIN_FRACTION * np.abs(effect).max())
    scores = (residual + main * gain / (weights @ main**2)) * weights / n_effective
    # asinh keeps an outlier elsewhere from hiding the effect.
    scores = np.arcsinh(scores / np.average(np.abs(scores), weights=n_effective))
    return log_tail_probability(effect, scores, n_effective) <= np.log(LEVEL_RATIO) + log_level


def _log_level(pool: Pool, term: Term) -> float:
    """The log of the one-sided significance level for a term.

    A cycle of terms can cancel in all but a few cells, and then they stand or fall as one. Each
    further bit of such a cycle was chosen among all the bits, so it divides the level by as many.
    """
    i, moves = pool.position[term], pool.single_moves(drop=True)
    moves[:, 1] = np.where(moves[:, 0] == i, NONE, i)
    _, costs = pool.try_moves(moves)
    fall_with_it = moves[costs < costs[moves[:, 0] == i], 0]
    further_bits = {bit for j in fall_with_it for bit in pool.terms[j]} - {*term}
    n_bits = pool.problem.X.shape[1]
    return log_ndtr(-np.sqrt(pool.penalties[i])) - len(further_bits) * np.log(n_bits)


def _local_noise(
    problem: Problem, effect: np.ndarray, residual: np.ndarray, bits: sparse.csr_array
) -> float:
    """The variance of sum(w c e) by each row's own e, over what the t test assumes; at least 1.

    A few rows estimate it poorly, so it is shrunk to what their `bits` have in other rows.
    """
    weights, n_effective = problem.weights, problem.n_effective
    assumed = np.average(residual**2, weights=weights)
    if assumed * weights.sum() <= EXACT_FIT:
        return 1.0
    ratios = residual**2 * (weights / n_effective) / assumed  # Of mean 1, under equal noise.
    rows_of_bit = bits.T @ n_effective
    of_bit = bits.T @ (weights * ratios) / (bits.T @ weights)
    significant_excess = np.maximum(of_bit - 1 - MIN_Z * np.sqrt(2 / rows_of_bit), 0)
    influence = weights * effect**2
    own = np.average(ratios, weights=influence)
    by_bits = 1 + np.average(bits @ significant_excess, weights=influence)
    n_rows = influence.sum() ** 2 / np.sum(influence**2 / n_effective)  # Kish's number.
    return max((n_rows * own + PRIOR_ROWS * by_bits) / (n_rows + PRIOR_ROWS), 1.0)


def log_tail_probability(c: np.ndarray, e: np.ndarray, counts: np.ndarray) -> float:
    """log P(sum c e* >= sum c e), where each of the `counts` observations draws e* from the e's.

    No simulation could measure probabilities of one in a billion, so this is the saddle-point
    approximation. K(t) = sum log mean exp(t c e*), and t solves K'(t) = sum c e. The result is
    then the normal tail at r + log(v / r) / r, with r^2 = 2 (t K' - K) and v = t sqrt(K'').
    """
    (c, c_bins), (e, e_bins) = _binned(c, counts), _binned(e, counts)
    observed = counts @ (c[c_bins] * e[e_bins])
    c_counts = np.bincount(c_bins, counts)
    e_frequencies = np.bincount(e_bins, counts) / counts.sum()
    products = np.outer(c, e)

    def cumulants(t: float) -> tuple[float, float, float]:
        top = (t * products).max(axis=1, keepdims=True)
        tilted = e_frequencies * np.exp(t * products - top)
        total = tilted.sum(axis=1, keepdims=True)
        mean = np.sum(tilted * products / total, axis=1, keepdims=True)
        variance = np.sum(tilted * (products - mean) ** 2 / total, axis=1, keepdims=True)
        return tuple(c_counts @ np.hstack([top + np.log(total), mean, variance]))

    _, _, variance = cumulants(0.0)
    if observed**2 <= variance or observed <= 0:  # Near the mean, the formula is unstable.
        return 0.0
    low, high, t = 0.0, np.inf, observed / variance
    for _ in range(MAX_STEPS):  # Newton's method, kept within what is known of t.
        K, slope, curvature = cumulants(t)
        if abs(slope - observed) <= TOLERANCE * np.sqrt(variance):
            break
        low, high = (t, high) if slope < observed else (low, t)
        t += (observed - slope) / max(curvature, TOLERANCE * variance)
        t = t if low < t < high else (low + high) / 2
    bound = K - t * observed  # Chernoff's, which is exact where the sum is as large as it can be.
    r, v = np.sqrt(max(-2 * bound, TOLERANCE)), t * np.sqrt(curvature)
    return float(log_ndtr(-r - np.log(v / r) / r)) if v * np.sqrt(2 * np.pi) > 1 else bound


def _binned(values: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The centred values' mean in each of some hundred bins, and each value's bin."""
    values = values - np.average(values, weights=counts)
    typical = np.average(np.abs(values), weights=counts) or 1.0
    places = np.rint(BINS_PER_UNIT * np.arcsinh(values / typical)).astype(int)
    places -= places.min()
    bins = (np.cumsum(np.bincount(places) > 0) - 1)[places]
    return np.bincount(bins, counts * values) / np.bincount(bins, counts), bins
