r"""Exact means, bias bounds and variances of the plain estimate and of DSS, on independent bits.

Throughout, `p` is the chance of a 1: one number, or one for each bit. A bit's mean sign is
:math:`\mu_l = 1 - 2 p_l`, and :math:`\mu_j` is the product of those over the bits of j. Results for
DSS are conditional on no cell being empty.
"""

import numpy as np
from numpy.typing import ArrayLike

from skewlearn._shared.checks import check_number, check_size
from skewlearn.papers.theory import dss_bias_bound, dss_mean, mdft_bias_bound, mdft_mean
from skewlearn.walsh.spectrum import Spectrum, mean_signs
from skewlearn.walsh.terms import Term, pad, substitute

__all__ = [
    "dss_bias_bound",
    "dss_mean",
    "dss_variance",
    "mdft_bias_bound",
    "mdft_mean",
    "mdft_variance",
]

MAX_VARIANCE_ORDER = 12  # Each of a term's cells needs a pass over the spectrum.


def mdft_variance(
    spectrum: Spectrum, p: ArrayLike, term: Term, n_rows: int, *, noise: float = 0.0
) -> float:
    r"""The variance of the plain estimate, where y is f plus noise of sd `noise`.

    .. math:: \frac{\mathbb{E}[y^2] - \mathbb{E}[\hat w_j]^2}{N}
    """
    check_number("n_rows", n_rows, 1, whole=True)
    mean, variance = _moments(spectrum, mean_signs(spectrum, p))
    estimate = mdft_mean(spectrum, p, terms=[term])[term]
    return (variance + noise**2 + mean**2 - estimate**2) / n_rows


def dss_variance(
    spectrum: Spectrum, p: ArrayLike, term: Term, n_rows: int, *, noise: float = 0.0
) -> float:
    r"""The variance of DSS, where y is f plus noise of sd `noise`.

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
        given[bits] = 1 - 2 * np.array(cell)  # Fixing a bit is giving it a chance of 0 or 1.
        chance = np.prod((1 + mu[bits] * given[bits]) / 2)
        if chance == 0:
            return np.inf
        # Ten sds either way, and more for a rare cell, hold all but a vanishing part of the counts.
        middle, reach = n_rows * chance, 10 * np.sqrt(n_rows * chance) + 30
        counts = np.arange(max(int(middle - reach), 1), min(int(middle + reach), n_rows) + 1)
        inverse = np.average(1 / counts, weights=binom.pmf(counts, n_rows, chance))
        total += (_moments(spectrum, given)[1] + noise**2) * inverse
    return float(total / 4 ** len(bits))


def _moments(spectrum: Spectrum, mu: np.ndarray) -> tuple[float, float]:
    """The mean and variance of f, by Parseval in the basis that is orthonormal under the skew."""
    _, values = substitute(spectrum.arrays.terms, spectrum.arrays.values, mu, np.sqrt(1 - mu**2))
    return float(values[:1].sum()), float(values[1:] @ values[1:])
