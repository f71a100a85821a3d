"""The selection criterion: a moderated t test, corrected for the number of terms like this one.

A term's *margin* is the squared z-score of its test, less the penalty that the correction sets. The
term belongs in the model if that is positive.

Under skew a coefficient rests on a few rows, m in effect, whose noise may be heavy-tailed or larger
than the rest. So its variance is the sandwich estimate from those rows, shrunk towards the pooled
one:

    variance = ((d - 2) pooled + (m - 1) sandwich) / (v - 2),   where v = d + m - 1.

That is the posterior mean under an inverse chi-squared prior of d degrees of freedom. The estimate
then follows Student's t with v degrees of freedom, and a squared scale of (v - 2) / v times that
variance. The same prior makes the noise Student's t with an excess kurtosis of 6 / (d - 4), so the
residual's kurtosis gives d.
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri_exp

from skewlearn.sparse.moments import PoolMoments

# The probability of a false main effect, and that of a false interaction, each at most.
FAMILYWISE_ERROR = 0.005
MIN_PRIOR_DOF = 4  # For an infinite kurtosis.
MIN_EXCESS_KURTOSIS = 0.1  # Unequal noise may add none, so many rows must always outweigh d.
MIN_ROWS = 1.5  # An interaction needs two rows, and their effective number need not be whole.
NEARLY_1 = 1 - 1e-6


class Errors(NamedTuple):
    """An entry for each coefficient."""

    variances: np.ndarray
    for_tests: np.ndarray  # The squared scale of its t distribution.
    dof: np.ndarray
    n_rows: np.ndarray  # The effective number that it rests on.


def z_squared(t_squared: Any, dof: Any) -> Any:
    """The squared z-score with about the same tail probability as a t statistic."""
    return np.maximum(dof - 0.5, 0) * np.log1p(t_squared / dof)


def penalty(log_n_tests: Any) -> Any:
    """The squared z-score that one of so many tests must reach, by Bonferroni's rule."""
    return ndtri_exp(math.log(FAMILYWISE_ERROR / 2) - log_n_tests) ** 2


@functools.lru_cache(maxsize=1024)
def penalties(n_features: int, n_active: int, max_order: int) -> np.ndarray:
    """The penalty for a term, by its order and by how many of its bits have no main effect.

    An interaction is one test among those of its order that have no more such bits, and these
    families share the error equally. So one between bits that matter faces a lower penalty, but
    none is ruled out.
    """
    n_inactive = n_features - n_active
    log_n_tests = np.full((max_order + 1, max_order + 1), math.log(n_inactive + 1))
    for order in range(2, max_order + 1):
        size = 0
        for new in range(order + 1):
            size += math.comb(n_active, order - new) * math.comb(n_inactive, new)
            n_tests = size * (order + 1) * (max_order - 1)
            log_n_tests[order, new] = math.log(max(n_tests, n_inactive + 1))
    return penalty(log_n_tests)


def moderated_errors(
    moments: PoolMoments, contrasts: np.ndarray, noise: float, dof: float
) -> Errors:
    """The errors of estimates, each a column of `contrasts` times the scores.

    `noise` is the pooled variance, with `dof` degrees of freedom.
    """
    unscaled, sandwich, leverage = (
        np.einsum("ij,ij->j", contrasts, matrix @ contrasts)
        for matrix in (moments.gram, moments.meat, moments.leverage)
    )
    # A mean of m rows gives each a leverage of 1 / m, beyond what every row has from other terms.
    usual = min(moments.leverage[0, 0] / moments.gram[0, 0], NEARLY_1)
    own = np.clip((leverage / unscaled - usual) / (1 - usual), 0, NEARLY_1)
    n_rows = 1 / np.minimum(own + 1 / moments.n_effective[0], 1)
    # As in the jackknife, a residual is scaled up for how far its row has pulled the fit.
    sandwich = np.maximum(sandwich, 0) / (1 - usual) / (1 - own) ** 2

    prior_dof = MIN_PRIOR_DOF + 6 / max(moments.kurtosis - 3, MIN_EXCESS_KURTOSIS)
    total_dof, pooled = prior_dof + n_rows - 1, noise * unscaled
    variances = ((prior_dof - 2) * pooled + (n_rows - 1) * sandwich) / (total_dof - 2)
    # Rows that lack a rare event look noiseless, so a test assumes at least the pooled variance.
    scales = np.maximum(variances, pooled) * (total_dof - 2) / total_dof
    return Errors(variances, scales, np.minimum(total_dof, dof), n_rows)
