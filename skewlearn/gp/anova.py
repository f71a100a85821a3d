"""The latent's variance by order, over sequences whose letters are drawn independently.

Such a draw splits a function into uncorrelated parts, one for each set of sites (its ANOVA). Let
each site of x keep its letter with probability z, and otherwise be drawn again. The mean of f is
then a polynomial in z, whose k-th coefficient f_k(x) is the sum of the parts on k sites. Those are
exact here, and only the mean of f_k^2 is taken over a sample.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from skewlearn._numba import compiled
from skewlearn._threads import blocks
from skewlearn.gp.alphabet import Alphabet
from skewlearn.gp.function_space import AllOrders
from skewlearn.gp.kernel import log_mixing_density
from skewlearn.gp.prior import one_hot
from skewlearn.gp.weight_space import LowOrders, RarePairs

MAX_ORDER = 16  # Beyond it, a posterior mean has next to nothing.
N_DRAWS, MIN_DRAWS = 2000, 200  # The first gives each fraction to about 0.01.
MAX_STEPS = 2 * 10**7  # For one scale and one z, of about a hundred: some seconds in all.
BLOCK_CELLS = 2**20  # Draws by terms at once: 8 MB for each order.
# 1 / (1 + d) is the integral of e^-t e^(-t d), summed at even steps of log t to about 1e-5.
LOG_T_STEP = 0.75
SCALES = np.exp(np.arange(-6.5, 2.6, LOG_T_STEP))


def variance_by_order(
    parts: Sequence[AllOrders | LowOrders | RarePairs],
    alphabet: Alphabet,
    frequencies: np.ndarray,
    max_order: int,
) -> np.ndarray:
    """The fraction of the variance at each order from 1, for the sum of these parts' means."""
    n_draws = N_DRAWS
    if isinstance(parts[0], AllOrders):
        n_draws = np.clip(MAX_STEPS // (parts[0].rows.nnz + 1), MIN_DRAWS, N_DRAWS)
    marginals = np.split(frequencies, alphabet.starts[1:-1])
    marginals = [np.append(1 - site.sum(), site[:-1]) for site in marginals]  # By code.
    drawn = alphabet.encode_codes(_draw(marginals, n_draws))

    by_order = np.zeros((min(max_order, MAX_ORDER), n_draws))
    for part in parts:
        if isinstance(part, RarePairs):
            by_order[:2] += _of_rare_pairs(part, drawn, frequencies)
        elif isinstance(part, LowOrders):
            by_order += _of_low_orders(part, drawn, frequencies, len(by_order))
        else:
            by_order += _of_kernel(part, drawn, alphabet, marginals, len(by_order))
            by_order[0] += _of_additive(part.to_sums, part.additive_weights, drawn, frequencies)
    variances = np.mean(by_order**2, axis=1)
    return variances / variances.sum() if variances.any() else variances


def _draw(marginals: list[np.ndarray], n_draws: int) -> np.ndarray:
    """Codes in which each letter has its frequency in the rows, as nearly as it can."""
    rng = np.random.default_rng(0)
    levels = ((rng.permutation(n_draws) + rng.random()) / n_draws for _ in marginals)
    codes = [np.searchsorted(p.cumsum()[:-1], u) for p, u in zip(marginals, levels, strict=True)]
    return np.transpose(codes)


def _of_additive(
    to_sums: sparse.csr_array, weights: np.ndarray, drawn: sparse.csr_array, p: np.ndarray
) -> np.ndarray:
    effects = to_sums @ weights[1:]  # The first weight is the constant.
    return drawn @ effects - p @ effects


def _of_low_orders(
    part: LowOrders, drawn: sparse.csr_array, p: np.ndarray, n_orders: int
) -> np.ndarray:
    """A product of substitutions x has the mean prod (p + z (x - p))."""
    weights = np.zeros(len(part.used))
    weights[part.used] = part.weights
    additive, products = np.split(weights, [len(weights) - len(part.terms)])
    by_order = np.zeros((n_orders, drawn.shape[0]))
    for rows in blocks(drawn.shape[0], BLOCK_CELLS / (len(products) + len(p))):
        # The padding of a short term, -1, finds a factor of 1 in the last place.
        means, gaps = np.append(p, 1), np.pad(drawn[rows].toarray() - p, [(0, 0), (0, 1)])
        powers = np.zeros((1 + n_orders, len(gaps), len(products)))
        powers[0] = products
        for columns in part.terms.T:
            raised = powers[:-1] * gaps[:, columns]
            powers *= means[columns]
            powers[1:] += raised
        by_order[:, rows] = powers[1:].sum(axis=2)
    by_order[0] += _of_additive(part.to_sums, additive, drawn, p)
    return by_order


def _of_rare_pairs(part: RarePairs, drawn: sparse.csr_array, p: np.ndarray) -> np.ndarray:
    """x' W x, expanded about x = p."""
    to_units = one_hot(part.unit_of, len(p))
    x, p = drawn @ to_units, p @ to_units
    W = sparse.csr_array((part.weights, tuple(part.units.T)), (len(p), len(p)))
    slopes = W @ p + p @ W
    first = x @ slopes - p @ slopes
    return np.array([first, (x @ W).multiply(x).sum(axis=1) - first - p @ W @ p])


def _of_kernel(
    part: AllOrders,
    drawn: sparse.csr_array,
    alphabet: Alphabet,
    marginals: list[np.ndarray],
    n_orders: int,
) -> np.ndarray:
    """At one scale t the kernel is a product over sites, and so is its mean.

    Two different letters a and b give the factor e_a e_b, where e = exp(-t rate), and equal ones
    give 1. With m_b the mean of that over a, the site's factor is (1 - z) m_b + z e_a e_b, or
    (1 - z) m_b + z. The polynomial's coefficients come from its values at the roots of unity.
    """
    # Letters are numbered as the columns are, with each site's code 0 in its last, unseen place.
    site_of, zeros = alphabet.site_of, alphabet.starts[1:] - 1
    p = np.concatenate([np.roll(site, -1) for site in marginals])
    rates = part.rates[: len(p)].copy()
    rates[zeros] = 0
    rates[zeros[alphabet.has_several]] = part.rates[len(p) :]
    codes = alphabet.decode(part.rows)
    measured = np.ascontiguousarray(np.where(codes, alphabet.starts[:-1] + codes - 1, zeros).T)

    n_roots = n_orders + 1 + n_orders % 2  # Odd, since a factor can be 0 at z = -1.
    roots = np.exp(-2j * np.pi * np.arange(n_roots // 2 + 1) / n_roots)
    values = np.zeros((len(roots), drawn.shape[0]), complex)
    for t in SCALES:
        e = np.exp(-t * rates)
        m = p + e * (np.bincount(site_of, p * e)[site_of] - p * e)
        weights = part.solved[0] * part.signal * LOG_T_STEP * t * np.exp(log_mixing_density(t))
        for z, out in zip(roots, values, strict=True):
            against_zero = (1 - z) * m + z * np.where(alphabet.is_seen, e[zeros][site_of] * e, 1)
            start = weights * against_zero[measured].prod(axis=0)
            # What a site's factor is multiplied by when the drawn row has a substitution there.
            ratios = np.array([(1 - z) * m, z * e, np.full(len(e), z)]) / against_zero
            _add_means(drawn.indptr, drawn.indices, site_of, measured, e, ratios, start, out)
    return np.fft.irfft(values, n_roots, axis=0)[1 : 1 + n_orders]


@compiled(fastmath=True)
def _add_means(
    starts: np.ndarray,
    columns: np.ndarray,
    site_of: np.ndarray,
    measured: np.ndarray,
    e: np.ndarray,
    ratios: np.ndarray,
    start: np.ndarray,
    out: np.ndarray,
) -> None:
    """For each drawn row, sum over the measured rows the product of its substitutions' ratios."""
    for row in range(len(out)):
        products = start.copy()
        for a in columns[starts[row] : starts[row + 1]]:
            for i, b in enumerate(measured[site_of[a]]):
                products[i] *= ratios[0, b] + (ratios[2, b] if a == b else e[a] * ratios[1, b])
        for value in products:
            out[row] += value
