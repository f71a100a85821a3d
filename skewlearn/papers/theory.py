"""The means and bounds that `skewlearn.theory` exports, in the notation that it describes."""

from collections.abc import Iterable
from functools import reduce

import numpy as np
from numpy.typing import ArrayLike

from skewlearn.walsh import terms as lists
from skewlearn.walsh.spectrum import Spectrum, from_arrays, mean_signs
from skewlearn.walsh.terms import Term, TermArrays, orders, pad, substitute
from skewlearn.walsh.transform import walsh_transform

SMALL_CUBE = 16  # Bits. A table of all their rows or terms takes a moment.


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
            means += value * _leaks(listed, term, mu)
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


def _leaks(terms: np.ndarray, term: Term, mu: np.ndarray) -> np.ndarray:
    """mu_(i xor j) between each of `terms` and one term."""
    outside = mu.copy()
    outside[list(term)] = 1
    leaks = lists.products(terms, outside)
    for bit in term:
        leaks *= np.where((terms == bit).any(axis=1), 1, mu[bit])
    return leaks


def _shared(spectrum: Spectrum, term: Term) -> tuple[np.ndarray, int]:
    """How many of the term's bits each true term has, and the term's order."""
    bits = pad([term], spectrum.n_features)[0]
    return np.isin(spectrum.arrays.terms, bits).sum(axis=1), len(bits)


def _bound(spectrum: Spectrum, p: ArrayLike, term: Term, counted: np.ndarray) -> float:
    leaks = spectrum.arrays.values * _leaks(spectrum.arrays.terms, term, mean_signs(spectrum, p))
    return float(np.abs(leaks[counted]).sum())
