"""The latent in weight space, on explicit columns: a system as large as the number of columns.

The columns are the additive ones, and every product of substitutions up to the highest order that
fits. With H = diag(1 / variances) + X' diag(precisions) X, the weights have the covariance H^-1 and
the mean H^-1 X' natural_means. The orders left out end up in the link's jitter.

If not even pairs fit, `RarePairs` adds them afterwards. A whole protein has a million pairs of
substitutions, and a scan holds few of them twice. But it holds each pair of sites many times. So a
row gets a weight for each pair of sites that it changes, and one for each pair of its
substitutions. They are fitted by ridge regression to the held-out errors, carried back through the
link, and their posteriors are taken to be independent.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations
from math import comb
from typing import Any

import numpy as np
from scipy import sparse, special
from scipy.sparse.linalg import lsqr

from skewlearn._numba import compiled
from skewlearn._threads import blocks
from skewlearn._validation.checks import check_size
from skewlearn.gp.alphabet import Alphabet
from skewlearn.gp.likelihood import Message, Normal
from skewlearn.gp.posterior import invert
from skewlearn.gp.prior import Columns, Group, Variances, additive, signed_sum
from skewlearn.walsh.bitsets import as_columns, row_bitsets
from skewlearn.walsh.terms import stack

MAX_TERMS = 4000  # With interactions. It holds all pairs of five sites of a protein.
# A sweep takes the square of a row's terms, summed over the rows. These are about 20 seconds and,
# for the orders above the second, which add less, 3 seconds.
MAX_STEPS, MAX_STEPS_BEYOND_PAIRS = 2 * 10**10, 3 * 10**9
BLOCK_ROWS = 20_000  # So that Ctrl-C can get in, and no copy is large.
CACHE_CELLS = 2**17  # 1 MB, which a core's own cache about holds.
MAX_SWEEPS = 30  # Most fits converge in ten.
PAIRS, DECAY = 0.25, 8  # A typical pair's variance against a single's, and each next order's fall.
MIN_FRACTION = 1e-6  # Of a row's precision, from the other rows. Rounding could make it negative.

MAX_PAIRS = 10**7  # In all rows together. Listing them takes about 0.5 GB.
PAIR_BLOCK_ROWS = 5000  # Whose pairs are listed at once, to predict.
# Where no pair recurs, nothing tells pairs from noise. They get this fraction of a row's error.
MIN_PAIR_FRACTION = 0.03
MAX_VARIANCE = 1.0  # The latent's own. On the floor, an error over the link's slope can be vast.
TOLERANCE = 1e-6  # Of the iterative solver: far below any weight's standard deviation.


@dataclass(eq=False)
class LowOrders:
    """The posterior of the weights of the `used` columns. The others keep their prior."""

    to_sums: sparse.csr_array
    terms: np.ndarray  # Those of two or more substitutions, whose columns follow the additive ones.
    used: np.ndarray
    weights: np.ndarray
    covariance: np.ndarray
    variances: np.ndarray

    def contrast(self, corners: Sequence[sparse.csr_array], signs: Sequence[int]) -> Normal:
        """The posterior of the sum of sign * f(corner), for each row of the corners."""
        mean, variance = np.empty((2, corners[0].shape[0]))
        for rows in blocks(len(mean), BLOCK_ROWS):
            designs = (_design(corner[rows], self.to_sums, self.terms) for corner in corners)
            net = signed_sum(signs, designs)
            mean[rows], variance[rows] = self.marginals(net[:, self.used])
            variance[rows] += net[:, ~self.used].power(2) @ self.variances[~self.used]
        return Normal(mean, variance)

    def marginals(self, X: sparse.csr_array) -> Normal:
        """About the rows of X, which has the used columns."""
        variance = np.zeros(X.shape[0])
        _by_bands(_add_quadratic_forms, X, variance, self.covariance)
        return Normal(X @ self.weights, np.maximum(variance, 0))


class LowOrdersPrior:
    """The prior for these distinct rows, given the `values` of its variances."""

    def __init__(self, columns: Columns, rows: sparse.csr_array, alphabet: Alphabet) -> None:
        by_order = _interactions(alphabet, np.diff(rows.indptr))
        self.to_sums, self.terms = columns.to_sums, stack(np.empty((0, 1), np.int32), *by_order)
        groups = columns.additive_groups()
        for beyond_pairs, terms in enumerate(by_order):
            typical = PAIRS * columns.unit_rates.mean() / DECAY**beyond_pairs
            groups.append(Group(np.full(len(terms), typical), terms))
        self.variances = Variances(columns, groups)
        self.stages = [(rows.shape[0], MAX_SWEEPS)]

        self.blocks = blocks(rows.shape[0], BLOCK_ROWS)
        self.designs = [_design(rows[block], self.to_sums, self.terms) for block in self.blocks]
        self.counts = np.sum([design.sum(axis=0) for design in self.designs], axis=0)
        self.used = self.counts > 0
        for place, design in enumerate(self.designs):
            self.designs[place] = design[:, self.used]
        self.alphabet = alphabet

    def sweep(self, messages: Message, values: np.ndarray) -> tuple[Normal, np.ndarray]:
        """Each row's cavity, and the log likelihood's gradient in each log variance."""
        posterior, held_out = self.condition(messages, values)
        squares = posterior.weights**2 + posterior.covariance.diagonal()
        gradient = np.zeros(len(self.used))
        gradient[self.used] = (squares / posterior.variances[self.used] - 1) / 2
        return held_out, gradient

    def condition(self, messages: Message, values: np.ndarray) -> tuple[LowOrders, Normal]:
        """The posterior given all the rows, and each one's cavity."""
        variances = self._with_unseen_interactions(values.copy())
        H, natural_means = np.diag(1 / variances[self.used]), np.zeros(self.used.sum())
        for block, X in zip(self.blocks, self.designs, strict=True):
            _by_bands(_add_products, X, messages.precision[block], H)
            natural_means += messages.natural_mean[block] @ X
        covariance, _ = invert(H)
        weights = covariance @ natural_means
        posterior = LowOrders(self.to_sums, self.terms, self.used, weights, covariance, variances)

        mean, variance = np.hstack([posterior.marginals(X) for X in self.designs])
        from_others = np.maximum(1 - messages.precision * variance, MIN_FRACTION)
        held_out = Normal(
            (mean - variance * messages.natural_mean) / from_others, variance / from_others
        )
        return posterior, held_out

    def _with_unseen_interactions(self, variances: np.ndarray) -> np.ndarray:
        """An unseen letter is in no product. It takes on the variance that a seen one's have."""
        site_of, n_sites = self.alphabet.site_of, len(self.alphabet.sites)
        singles = slice(1, 1 + len(site_of))
        term, place = np.nonzero(self.terms >= 0)
        in_all_rows = (variances * self.counts)[len(variances) - len(self.terms) + term]
        totals = np.bincount(site_of[self.terms[term, place]], in_all_rows, n_sites)
        n_mutated = np.bincount(site_of, self.counts[singles])
        variances[singles][~self.alphabet.is_seen] += totals / np.maximum(n_mutated, 1)
        return variances


def count_by_order(sizes: np.ndarray, max_order: int) -> np.ndarray:
    """The number of terms of each order from 0, among sites with so many substitutions each."""
    counts = np.zeros(max_order + 1)
    counts[0] = 1
    for size in sizes:
        counts[1:] = counts[1:] + size * counts[:-1]
    return counts


def extend(terms: np.ndarray, columns: np.ndarray, site_of: np.ndarray) -> np.ndarray:
    """Each term with each of these columns that is at a later site."""
    term, column = np.nonzero(site_of[terms[:, -1:]] < site_of[columns])
    return np.column_stack([terms[term], columns[column]])


def _interactions(alphabet: Alphabet, n_mutations: np.ndarray) -> list[np.ndarray]:
    """All the terms of each order from 2, for as long as they fit."""
    n_rows_with, sizes = np.bincount(n_mutations), np.arange(n_mutations.max() + 1.0)
    in_a_row = 2 * sizes  # A substitution sets its own bit and its site's.
    remedy = "Draw fewer rows, or fit a part of the sequence at a time."
    what = "steps a sweep, which grow with the square of a row's mutations"
    check_size(int(n_rows_with @ in_a_row**2), MAX_STEPS, what, remedy)

    seen = np.flatnonzero(alphabet.is_seen).astype(np.int32)
    n_terms = count_by_order(np.diff(alphabet.starts) - 1, n_mutations.max()).cumsum()
    by_order = [seen[:, None]]
    for order in range(2, len(n_terms)):
        in_a_row = in_a_row + special.comb(sizes, order)
        limit = MAX_STEPS if order == 2 else MAX_STEPS_BEYOND_PAIRS
        if n_terms[order] > MAX_TERMS or n_rows_with @ in_a_row**2 > limit:
            break
        by_order.append(extend(by_order[-1], seen, alphabet.site_of))
    return by_order[1:]


def _design(
    rows: sparse.csr_array, to_sums: sparse.csr_array, terms: np.ndarray
) -> sparse.csr_array:
    products = as_columns(row_bitsets(rows, terms, odd=False), rows.shape[0]).tocsr()
    return sparse.hstack([additive(rows, to_sums), products], format="csr", dtype=np.float32)


def _by_bands(loop: Callable[..., None], X: sparse.csr_array, by_row: Any, square: Any) -> None:
    """Run a loop over a square matrix in bands of lines, each of which stays in the cache."""
    X.sort_indices()
    starts, columns = X.indptr.astype(np.uint32), X.indices.astype(np.uint32)
    done = starts[:-1].copy()  # How far each row has got.
    for band in blocks(len(square), CACHE_CELLS / len(square)):
        loop(starts, done, band.stop, columns, X.data, by_row, square)


@compiled(fastmath=True)
def _add_products(
    starts: np.ndarray,
    done: np.ndarray,
    stop: int,
    columns: np.ndarray,
    values: np.ndarray,
    weights: np.ndarray,
    H: np.ndarray,
) -> None:
    """Add X' diag(weights) X to the lower triangle of H, as far as line `stop`."""
    for row in range(len(done)):
        while done[row] < starts[row + 1] and columns[done[row]] < stop:
            line, weighted = H[columns[done[row]]], weights[row] * values[done[row]]
            done[row] += 1
            for b in range(starts[row], done[row]):
                line[columns[b]] += weighted * values[b]


@compiled(fastmath=True)
def _add_quadratic_forms(
    starts: np.ndarray,
    done: np.ndarray,
    stop: int,
    columns: np.ndarray,
    values: np.ndarray,
    out: np.ndarray,
    C: np.ndarray,
) -> None:
    """Add x' C x to `out` for each row x, from the lower triangle of C as far as line `stop`."""
    for row in range(len(done)):
        while done[row] < starts[row + 1] and columns[done[row]] < stop:
            a = done[row]
            line, earlier = C[columns[a]], 0.0
            for b in range(starts[row], a):
                earlier += line[columns[b]] * values[b]
            out[row] += values[a] * (2 * earlier + line[columns[a]] * values[a])
            done[row] += 1


@dataclass(eq=False)
class RarePairs:
    """A weight for each pair of units that some row holds. A unit is a site, or a substitution."""

    unit_of: np.ndarray  # For each column of the rows.
    keys: np.ndarray  # Rising: first unit * number of columns + second unit.
    weights: np.ndarray
    variances: np.ndarray
    unseen_variance: float  # For any other pair.

    def contrast(self, corners: Sequence[sparse.csr_array], signs: Sequence[int]) -> Normal:
        """The posterior of the sum of sign * f(corner), for each row of the corners."""
        mean, variance = np.empty((2, corners[0].shape[0]))
        for rows in blocks(len(mean), PAIR_BLOCK_ROWS):
            pairs = (_pairs(corner[rows], self.unit_of) for corner in corners)
            net = signed_sum(signs, pairs).tocoo()
            place = np.searchsorted(self.keys, net.col).clip(max=len(self.keys) - 1)
            is_seen = self.keys[place] == net.col
            variances = np.where(is_seen, self.variances[place], self.unseen_variance)
            n_rows = net.shape[0]
            mean[rows] = np.bincount(net.row, net.data * is_seen * self.weights[place], n_rows)
            variance[rows] = np.bincount(net.row, net.data**2 * variances, n_rows)
        return Normal(mean, variance)

    @property
    def units(self) -> np.ndarray:
        """The two units of each pair."""
        return np.column_stack(np.divmod(self.keys, len(self.unit_of)))


def fit_rare_pairs(
    rows: sparse.csr_array, site_of: np.ndarray, errors: np.ndarray, precisions: np.ndarray
) -> list[RarePairs]:
    """Pairs of sites and then of substitutions, from errors in the latent of these precisions."""
    if not 0 < count_combinations(rows, 2) <= MAX_PAIRS:
        return []
    unit_kinds = [site_of, np.arange(len(site_of))]
    if np.bincount(site_of).max() <= 2:  # With two letters at a site, these are the same.
        del unit_kinds[0]
    fits = []
    for unit_of in unit_kinds:
        held = _pairs(rows, unit_of)
        keys, columns = np.unique(held.indices, return_inverse=True)
        X = sparse.csr_array((held.data, columns, held.indptr), (rows.shape[0], len(keys)))
        typical = _typical_variance(X, errors, precisions)
        # A double mutant has only one pair of substitutions, so it cannot bias another.
        is_suspect = (np.diff(X.indptr) > 1) | (unit_of is not unit_kinds[-1])
        priors = _prior_variances(X, errors, precisions, typical, is_suspect)

        whitened = X * np.sqrt(precisions)[:, None] * np.sqrt(priors)
        solution = lsqr(whitened, errors * np.sqrt(precisions), 1, TOLERANCE, TOLERANCE)[0]
        weights = solution * np.sqrt(priors)
        errors = errors - X @ weights
        fits.append(RarePairs(unit_of, keys, weights, _variances(X, precisions, priors), typical))
    return fits


def count_combinations(rows: sparse.csr_array, order: int) -> int:
    """The length of `combinations_in`."""
    n_rows_with = np.bincount(np.diff(rows.indptr)).tolist()
    return sum(n_rows * comb(size, order) for size, n_rows in enumerate(n_rows_with))


def combinations_in(rows: sparse.csr_array, order: int) -> tuple[np.ndarray, np.ndarray]:
    """Every set of `order` columns that a row holds: that row, and the columns."""
    sizes = np.diff(rows.indptr)
    owners, terms = [np.empty(0, int)], [np.empty((0, order), rows.indices.dtype)]
    for size in np.unique(sizes[sizes >= order]):
        alike = np.flatnonzero(sizes == size)
        places = np.array(list(combinations(range(size), order)))
        owners.append(np.repeat(alike, len(places)))
        terms.append(rows.indices[rows.indptr[alike, None, None] + places].reshape(-1, order))
    return np.concatenate(owners), np.concatenate(terms)


def _pairs(rows: sparse.csr_array, unit_of: np.ndarray) -> sparse.csr_array:
    """A 1 at the key of each pair of units in each row."""
    owners, terms = combinations_in(rows, 2)
    keys = unit_of[terms[:, 0]] * len(unit_of) + unit_of[terms[:, 1]]
    shape = rows.shape[0], len(unit_of) ** 2
    return sparse.csr_array((np.ones(len(keys)), (owners, keys)), shape)


def _typical_variance(X: sparse.csr_array, errors: np.ndarray, precisions: np.ndarray) -> float:
    """From products of the errors of two rows, which share a pair's weight but not their noise."""
    natural_means = precisions * errors
    in_common = np.sum((natural_means @ X) ** 2 - natural_means**2 @ X)
    if_it_were_one = np.sum((precisions @ X) ** 2 - precisions**2 @ X)
    one_row = 1 / precisions.mean()
    # The last term counts as one recurrence, and keeps the ratio finite where there is none.
    estimate = in_common / (if_it_were_one + one_row**-2)
    pairs_in_a_row = max(X.nnz / X.shape[0], 1)
    return max(estimate, MIN_PAIR_FRACTION * one_row / pairs_in_a_row)


def _prior_variances(
    X: sparse.csr_array,
    errors: np.ndarray,
    precisions: np.ndarray,
    typical: float,
    is_suspect: np.ndarray,
) -> np.ndarray:
    """The typical variance or, for an outlying pair, its own squared error.

    It must be outlying even without the most influential of its rows, which may be an outlier.
    """
    natural_means = precisions * errors
    natural_mean, precision = abs(natural_means @ X), precisions @ X
    strongest = (X * (abs(natural_means) * is_suspect)[:, None]).max(axis=0).toarray().ravel()
    # The largest of n squared normals is seldom above 2 log n.
    threshold = np.sqrt(2 * np.log(X.shape[1] + 1) * (typical + 1 / precision))
    own = np.minimum((natural_mean / precision) ** 2, MAX_VARIANCE)
    return np.where((natural_mean - strongest) / precision > threshold, own, typical)


def _variances(X: sparse.csr_array, precisions: np.ndarray, priors: np.ndarray) -> np.ndarray:
    """Each weight's posterior variance, with the other pairs of its rows counted as noise."""
    entries = X.tocoo()
    noise = (1 / precisions + X @ priors)[entries.row] - priors[entries.col]
    return 1 / (1 / priors + np.bincount(entries.col, 1 / noise))
