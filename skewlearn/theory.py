"""Exact means, bias bounds and variances of the plain estimate and of DSS, on independent bits.

Throughout, `p` is the chance of a 1: one number, or one for each bit. mu_l = 1 - 2 p_l, and mu_j
is the product of mu_l over the bits of j. Results for DSS are conditional on no cell being empty.
"""

from skewlearn.papers.theory import (
    dss_bias_bound,
    dss_mean,
    dss_variance,
    mdft_bias_bound,
    mdft_mean,
    mdft_variance,
)

__all__ = [
    "dss_bias_bound",
    "dss_mean",
    "dss_variance",
    "mdft_bias_bound",
    "mdft_mean",
    "mdft_variance",
]
