"""A function's variance by order, over sequences whose letters are drawn independently.

Such a draw splits a function into uncorrelated parts, one for each set of sites (its ANOVA). Let
each site of x keep its letter with probability z, and otherwise be drawn again. The mean of f is
then a polynomial in z, whose k-th coefficient f_k(x) is the sum of the parts on k sites. Those are
exact here, and only the mean of f_k^2 is taken over a sample.
"""

from typing import Any

import numpy as np
from scipy import sparse

from skewlearn._numba import compiled
from skewlearn._threads import blocks
from skewlearn.gp.alphabet import Alphabet
from skewlearn.gp.kernel import Kernel

MAX_ORDER = 16  # Beyond it, a posterior mean has next to nothing.
N_DRAWS, MIN_DRAWS = 2000, 200  # The first gives each fraction to about 0.01.
MAX_STEPS = 2 * 10**7  # For one scale and one z, of about a hundred: some seconds in all.
BLOCK_CELLS = 2**20  # Draws by terms at once: 8 MB for each order.
# 1 / (1 + d) is the integral of e^-t e^(-t d), summed at even steps of log t to about 1e-5.
LOG_T_STEP = 0.75
SCALES = np.exp(np.arange(-6.5, 2.6, LOG_T_STEP))
OUTSIDE = 1e-12  # Stands for 0 outside a cell, since factors are divided out again.
UNDERFLOW = 1e-100  # The same for the kernel, where a rate is huge.


class Population:
    """A sample of sequences with these frequencies. Each method gives f_k at each of them.

    Letters are numbered as the columns are, with each site's code 0 in its last, unnamed place.
    `n_entries` counts the mutations of the rows that kernels will be summed over.
    """

    def __init__(
        self, alphabet: Alphabet, frequencies: np.ndarray, max_order: int, n_entries: int
    ) -> None:
        self.alphabet, self.frequencies = alphabet, frequencies
        self.n_orders, self.zeros = min(max_order, MAX_ORDER), alphabet.starts[1:] - 1
        marginals = np.split(frequencies, alphabet.starts[1:-1])
        marginals = [np.append(1 - site.sum(), site[:-1]) for site in marginals]  # By code.
        self.p = np.concatenate([np.roll(site, -1) for site in marginals])

        # Each letter has its frequency in the sample, as nearly as it can.
        rng, size = (
            np.random.default_rng(0),
            np.clip(MAX_STEPS // (n_entries + 1), MIN_DRAWS, N_DRAWS),
        )
        levels = ((rng.permutation(size) + rng.random()) / size for _ in marginals)
        codes = [
            np.searchsorted(p.cumsum()[:-1], u) for p, u in zip(marginals, levels, strict=True)
        ]
        self.drawn = alphabet.encode_codes(np.transpose(codes))
        self.letters = self._letters(self.drawn)

    def of_polynomial(
        self, slopes: np.ndarray, terms: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """For x @ slopes, plus products of substitutions, with the mean prod (p + z (x - p))."""
        drawn, p = self.drawn, self.frequencies
        by_order = np.zeros((self.n_orders, drawn.shape[0]))
        for rows in blocks(drawn.shape[0], BLOCK_CELLS / (len(terms) + len(p))):
            # The padding of a short term, -1, finds a factor of 1 in the last place.
            means, gaps = np.append(p, 1), np.pad(drawn[rows].toarray() - p, [(0, 0), (0, 1)])
            powers = np.zeros((1 + self.n_orders, len(gaps), len(terms)))
            powers[0] = weights
            for columns in terms.T:
                raised = powers[:-1] * gaps[:, columns]
                powers *= means[columns]
                powers[1:] += raised
            by_order[:, rows] = powers[1:].sum(axis=2)
        by_order[0] += drawn @ slopes - p @ slopes
        return by_order

    def of_quadratic(self, W: Any) -> np.ndarray:
        """For x' W x, where W links no two letters of one site. It is expanded about x = p."""
        x, p = self.drawn, self.frequencies
        slopes = W @ p + p @ W
        by_order = np.zeros((max(self.n_orders, 2), x.shape[0]))
        by_order[0] = x @ slopes - p @ slopes
        by_order[1] = (x * (x @ W)).sum(axis=1) - by_order[0] - p @ W @ p
        return by_order[: self.n_orders]

    def of_expansion(
        self,
        kernel: Kernel,
        rows: sparse.csr_array,
        weights: np.ndarray,
        linear: np.ndarray,
        fixed: np.ndarray | None,
    ) -> np.ndarray:
        """For the sums times `linear`, plus the interaction kernel at the rows times `weights`.

        The function is 0 outside the cell of any `fixed` bits. At one scale t, the kernel and the
        cell are products over sites, and so is their mean. Two letters a and b give the factor
        e_a e_b, where e = exp(-t rate), or 1 if they are equal. With m_b the mean of that over a,
        the site's factor is (1 - z) m_b + z times it. The polynomial's coefficients come from its
        values at the roots of unity.
        """
        site_of, zeros, is_named = self.alphabet.site_of, self.zeros, self.alphabet.is_named
        rates, inside = self._by_letter(kernel.rates), self._inside(fixed)
        p, measured = self.p * inside, self._letters(rows)
        slopes = kernel.to_sums @ linear[1:] * is_named
        n_roots = self.n_orders + 1 + self.n_orders % 2  # Odd, since a factor can be 0 at z = -1.
        roots = np.exp(-2j * np.pi * np.arange(n_roots // 2 + 1) / n_roots)
        values = np.zeros((len(roots), self.drawn.shape[0]), complex)
        for z, out in zip(roots, values, strict=True):
            of_cell = (1 - z) * np.bincount(site_of, p)[site_of] + z * inside
            of_slopes = (1 - z) * np.bincount(site_of, p * slopes)[site_of] + z * inside * slopes
            linear_part = linear[0] + (of_slopes / of_cell)[self.letters].sum(axis=0)
            out += of_cell[self.letters].prod(axis=0) * linear_part
            for t in SCALES:
                e = np.exp(-t * rates)
                m = (1 - z) * (p + e * (np.bincount(site_of, p * e)[site_of] - p * e)) + UNDERFLOW
                to_zero = inside[zeros][site_of] * np.where(is_named, e[zeros][site_of] * e, 1)
                mass = kernel.signal * LOG_T_STEP * t * np.exp(-t)
                start = mass * weights * (m + z * to_zero)[measured].prod(axis=0)
                # What a site's factor is multiplied by when the drawn row has a substitution there.
                ratios = np.array([m, z * e, z * inside]) / (m + z * to_zero)
                drawn = self.drawn.indptr, self.drawn.indices
                _add_means(*drawn, site_of, measured, e * inside, ratios, start, out)
        return np.fft.irfft(values, n_roots, axis=0)[1 : 1 + self.n_orders]

    def _letters(self, rows: sparse.csr_array) -> np.ndarray:
        """Each row's letter at each site, with the sites on the first axis."""
        codes = self.alphabet.decode(rows)
        letters = np.where(codes, self.alphabet.starts[:-1] + codes - 1, self.zeros)
        return np.ascontiguousarray(letters.T)

    def _by_letter(self, by_bit: np.ndarray) -> np.ndarray:
        """Each substitution's value and, for code 0, that of its site's own bit if it has one."""
        values = by_bit[: len(self.p)] * self.alphabet.is_named
        values[self.zeros[self.alphabet.has_several]] = by_bit[len(self.p) :]
        return values

    def _inside(self, fixed: np.ndarray | None) -> np.ndarray:
        """Whether the cell allows each letter."""
        if fixed is None:
            return np.ones(len(self.p))
        site_of = self.alphabet.site_of
        # A site's own bit is off where code 0 is present.
        wanted = self._by_letter(fixed) * np.where(self.alphabet.is_named, 1, -1)
        is_open = np.bincount(site_of, wanted > 0)[site_of] == 0
        return np.where((wanted > 0) | (is_open & (wanted == 0)), 1, OUTSIDE)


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
