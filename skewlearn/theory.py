r"""Exact means, bias bounds and variances of the plain estimate and of DSS, on independent bits.

Throughout, `p` is the probability of a 1: one number, or one for each bit. A bit's mean sign is
:math:`\mu_l = 1 - 2 p_l`, and :math:`\mu_j` is the product of those over the bits of j. `noise` is
the noise standard deviation. Results for DSS are conditional on no cell being empty.
"""

from collections.abc import Iterable
from functools import reduce

import numpy as np
from numpy.typing import ArrayLike

from skewlearn._validation.checks import check_number, check_size
from skewlearn.walsh import terms as lists
from skewlearn.walsh.spectrum import Spectrum, from_arrays, mean_signs
from skewlearn.walsh.terms import Term, TermArrays, orders, pad, substitute
from skewlearn.walsh.transform import walsh_transform

SMALL_CUBE = 16  # Bits. A table of all their rows or terms takes a moment.

__all__ = [
    "dss_bias_bound",
    "dss_mean",
    "dss_variance",
    "mdft_bias_bound",
    "mdft_mean",
    "mdft_variance",
]

MAX_VARIANCE_ORDER = 12  # Each of a term's cells needs a pass over the spectrum.


def mdft_mean(
    spectrum: Spectrum,
    p: ArrayLike,
    *,
    max_order: int | None = None,
    terms: Iterable[Term] | None = None,
) -> Spectrum:
    r"""The mean of the plain estimate of each term j: :math:`\sum_i w_i \mu_{i \oplus j}`.

    Skew leaves hardly any of the means at 0. The result holds those in `terms`, or up to
    `max_order`. By default it holds all of them on up to 16 bits; on more, those up to the
    spectrum's own order, or 2 if that is higher.

    >>> from skewlearn import Spectrum, theory
    >>> theory.mdft_mean(Spectrum({(0,): 1}, 2), 0.25)
    Spectrum({(): 0.5, (0,): 1, (1,): 0.25, (0, 1): 0.5}, n_features=2)
    """
    n, mu = spectrum.n_features, mean_signs(spectrum, p)
    if max_order is None:
        max_order = n if n <= SMALL_CUBE else int(orders(spectrum.arrays.terms).max(initial=2))
    listed = lists.all_terms(n, max_order) if terms is None else pad(terms, n)
    listed, means = lists.collect(listed, np.zeros(len(listed)))
    if n <= SMALL_CUBE and len(spectrum) > n:  # It is cheaper to transform f times the density.
        density = reduce(np.kron, [np.ones(1), *np.c_[1 + mu, 1 - mu]])
        means = walsh_transform(spectrum.to_table() * density)[lists.table_places(listed, n)]
    else:
        for term, value in spectrum.items():
            means += value * _alias_factors(listed, term, mu)
    return from_arrays(TermArrays(listed, means), n, spectrum.feature_names)


def dss_mean(spectrum: Spectrum, p: ArrayLike) -> Spectrum:
    r"""The mean of DSS for each term j: :math:`\sum_{i \supseteq j} w_i \mu_{i \setminus j}`.

    The result holds the subsets of the true terms. Every other term has mean 0.

    >>> from skewlearn import Spectrum, theory
    >>> theory.dss_mean(Spectrum({(0,): 1}, 2), 0.25)
    Spectrum({(): 0.5, (0,): 1}, n_features=2)
    """
    means = substitute(spectrum.arrays.terms, spectrum.arrays.values, mean_signs(spectrum, p), 1)
    return from_arrays(TermArrays(*means), spectrum.n_features, spectrum.feature_names)


def mdft_bias_bound(spectrum: Spectrum, p: ArrayLike, term: Term) -> float:
    r"""The bound :math:`\sum_{i \ne j} |w_i \mu_{i \oplus j}|` on the bias for the term j."""
    shared, k = _shared(spectrum, term)
    return _bound(spectrum, p, term, (shared < k) | (orders(spectrum.arrays.terms) > k))


def dss_bias_bound(spectrum: Spectrum, p: ArrayLike, term: Term) -> float:
    """The part of `mdft_bias_bound` that comes from the i that strictly contain j."""
    shared, k = _shared(spectrum, term)
    return _bound(spectrum, p, term, (shared == k) & (orders(spectrum.arrays.terms) > k))


def _alias_factors(terms: np.ndarray, term: Term, mu: np.ndarray) -> np.ndarray:
    """mu_(i xor j) between each of `terms` and one term."""
    outside = mu.copy()
    outside[list(term)] = 1
    factors = lists.products(terms, outside)
    for bit in term:
        factors *= np.where((terms == bit).any(axis=1), 1, mu[bit])
    return factors


def _shared(spectrum: Spectrum, term: Term) -> tuple[np.ndarray, int]:
    """How many of the term's bits each true term has, and the term's order."""
    bits = pad([term], spectrum.n_features)[0]
    return np.isin(spectrum.arrays.terms, bits).sum(axis=1), len(bits)


def _bound(spectrum: Spectrum, p: ArrayLike, term: Term, counted: np.ndarray) -> float:
    terms, values, _ = spectrum.arrays
    aliasing = values * _alias_factors(terms, term, mean_signs(spectrum, p))
    return float(np.abs(aliasing[counted]).sum())


def mdft_variance(
    spectrum: Spectrum, p: ArrayLike, term: Term, n_rows: int, *, noise: float = 0.0
) -> float:
    r"""The variance of the plain estimate, where y is f plus independent noise.

    .. math:: \frac{\mathbb{E}[y^2] - \mathbb{E}[\hat w_j]^2}{N}
    """
    check_number("n_rows", n_rows, 1, whole=True)
    mean, variance = _moments(spectrum, mean_signs(spectrum, p))
    estimate = mdft_mean(spectrum, p, terms=[term])[term]
    return (variance + noise**2 + mean**2 - estimate**2) / n_rows


def dss_variance(
    spectrum: Spectrum, p: ArrayLike, term: Term, n_rows: int, *, noise: float = 0.0
) -> float:
    r"""The variance of DSS, where y is f plus independent noise.

    .. math:: 4^{-k} \sum_u \operatorname{Var}(y \mid u) \, \mathbb{E}[1 / N_u]

    Each cell's count is taken as binomial given that it is not 0. That is exact but for the slight
    effect of the other cells not being empty either. A cell that cannot occur gives `inf`.
    """
    from scipy.stats import binom

    check_number("n_rows", n_rows, 1, whole=True)
    mu, bits = mean_signs(spectrum, p), pad([term], spectrum.n_features)[0]
    check_size(len(bits), MAX_VARIANCE_ORDER, "bits in one term", "Each bit doubles its cells.")
    total = 0.0
    for cell in np.ndindex((2,) * len(bits)):
        given = mu.copy()
        given[bits] = 1 - 2 * np.array(cell)  # A fixed bit has a probability of 0 or 1.
        probability = np.prod((1 + mu[bits] * given[bits]) / 2)
        if probability == 0:
            return np.inf
        # Ten standard deviations either way, and more for a rare cell, hold nearly all the mass.
        middle, radius = n_rows * probability, 10 * np.sqrt(n_rows * probability) + 30
        counts = np.arange(max(int(middle - radius), 1), min(int(middle + radius), n_rows) + 1)
        inverse = np.average(1 / counts, weights=binom.pmf(counts, n_rows, probability))
        total += (_moments(spectrum, given)[1] + noise**2) * inverse
    return float(total / 4 ** len(bits))


def _moments(spectrum: Spectrum, mu: np.ndarray) -> tuple[float, float]:
    """The mean and variance of f, by Parseval in the basis that is orthonormal under the skew."""
    _, values = substitute(spectrum.arrays.terms, spectrum.arrays.values, mu, np.sqrt(1 - mu**2))
    return float(values[:1].sum()), float(values[1:] @ values[1:])
