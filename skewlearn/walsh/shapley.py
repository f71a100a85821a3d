"""Exact Shapley values, with no sum over coalitions and no list of subsets.

Let e_l = psi_l(x) - mu_l. The term j gives its bit l the value w_j e_l, times the mean over t in
[0, 1] of the product of mu + t e over its other bits. Gaussian quadrature finds that mean exactly.
"""

import numpy as np

from skewlearn._numba import compiled
from skewlearn._threads import blocks, in_threads
from skewlearn.walsh.terms import TermArrays, orders

JOB_STEPS = 2**22  # One thread's job, of hundredths of a second. Ctrl-C is handled between jobs.


def shapley(spectrum: TermArrays, bits: np.ndarray, mu: np.ndarray) -> np.ndarray:
    """Each bit's value at each row of a dense array."""
    terms, out = spectrum.terms, np.zeros(bits.shape)
    # With m points the rule is exact to degree 2m - 1, and a term of order k has degree k - 1.
    n_points = max((terms.shape[1] + 1) // 2, 1)
    points, weights = np.polynomial.legendre.leggauss(n_points)
    rule = np.c_[points + 1, weights] / 2  # Moved from [-1, 1] to [0, 1].
    listed = terms, orders(terms), spectrum.values
    steps_per_row = terms.size * n_points + len(mu) + 1  # Never 0, even with no bits.

    def attribute(rows: slice) -> None:
        signs = 1 - 2.0 * bits[rows]
        _attribute(listed, mu, signs - mu, rule, out[rows])

    in_threads(attribute, blocks(len(out), JOB_STEPS / steps_per_row))
    return out


@compiled
def _attribute(
    listed: tuple, mu: np.ndarray, e: np.ndarray, rule: np.ndarray, out: np.ndarray
) -> None:
    terms, order, values = listed
    # The product over the other bits is that over the earlier ones, times that over the later.
    earlier = np.ones(terms.shape[1] + 1)
    for row in range(len(out)):
        for t, weight in rule:
            for j in range(len(terms)):
                for place in range(order[j]):
                    bit = terms[j, place]
                    earlier[place + 1] = earlier[place] * (mu[bit] + t * e[row, bit])
                later = weight * values[j]
                for place in range(order[j] - 1, -1, -1):
                    bit = terms[j, place]
                    out[row, bit] += earlier[place] * e[row, bit] * later
                    later *= mu[bit] + t * e[row, bit]
