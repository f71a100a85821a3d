"""The model for some rows: the columns of its kernel, and the prior of its variances.

The variances lie end to end: the nugget (the variance of the normal noise), the kernel's values,
and those of any pairs that the trend has. Typical values are for a latent of variance 1.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from skewlearn._validation.checks import check_size
from skewlearn.gp import amino_acids
from skewlearn.gp.alphabet import Alphabet
from skewlearn.gp.kernel import Kernel
from skewlearn.gp.measurements import Observations
from skewlearn.gp.prior import Prior
from skewlearn.gp.sets import all_sets, count_all, count_held, one_hot

NUGGET, SIGNAL, CONSTANT = 0.3, 0.5, 1000.0  # The constant is as good as free.
DISTANCE, ADDITIVE, PAIRS = 0.5, 0.5, 0.25  # The first two are between two typical rows.
# In so few runs, interactions are aliased with main effects, so we expect them to be small. With
# more rows that lapses: under skew, only the prior can widen the interval of a pair seldom seen.
SMALL, FEW_RUNS = 0.02, 32
DETECTABLE = 24  # Over the number of rows: an additive variance that they could just detect.
BY_LETTER, BY_PROPERTY = 0.01, 0.12
# The mean effect of a mutation has the variance BY_COUNT / (variance of the number of mutations).
# Where that number hardly varies, the rows cannot tell this effect from the reference's value.
BY_COUNT, MIN_COUNT_VARIANCE = 0.03, 0.003
GROUP_SCALE, SITE_SCALE, LETTER_SCALE = 1.3, 0.7, 0.5  # Tighter where fewer rows inform an offset.
# Of two-level factors a few often matter far more than the rest (effect sparsity), and so do their
# pairs (heredity). These are the scales of one more offset, in a factor's effect and in its pairs.
# They shrink for a rare bit, which a few high rows could otherwise single out.
SPARSITY, HEREDITY = 2.2, 1.5
ROWS_FOR_A_LETTER = 20  # With so many, a letter's offset gets half of its prior variance.

MAX_COLUMNS = 6500  # Of the trend. A system of that size takes 0.3 GB, and some seconds to solve.
MAX_PAIRS = 4000  # In the trend. Five sites of a protein have 3,610.
ROWS_PER_PAIR = 4  # At least, if the trend is to hold the pairs.
MAX_HELD_PAIRS = 10**7  # In all the rows together. Listing them takes about 0.5 GB.
SITES_PER_MUTATION = 4  # At least, in a scan.
MAX_STEPS = 2 * 10**10  # The square of a row's bits, summed over the rows: 20 seconds a sweep.


class Group(NamedTuple):
    """Variances that share an offset. Each may also take those of some bits, or of a site."""

    typical: np.ndarray
    bits: np.ndarray | None = None
    sites: np.ndarray | None = None
    information: Any = 0.2  # A guess at Fisher's, in each log variance. It only preconditions.
    scale: float = GROUP_SCALE
    sparsity: float = 0.0


class Design:
    """For measurements at rows of an alphabet's substitutions or, without one, of bits.

    A site with several substitutions gets one more bit, which is 1 if its commonest letter is
    absent. That puts all its letters on one footing. With `has_trend`, the first stage is a trend.
    """

    def __init__(
        self, data: Observations, alphabet: Alphabet | None, has_trend: bool, has_link: bool
    ) -> None:
        rows, self.n_observed = data.rows, data.counts.sum()
        n_rows, n_columns = rows.shape
        sites = alphabet.site_of if alphabet else np.arange(n_columns)
        has_several = alphabet.has_several if alphabet else np.zeros(n_columns, bool)
        by_site = one_hot(sites, len(has_several))[:, has_several]
        self.to_bits = sparse.hstack([sparse.eye_array(n_columns), by_site], format="csr")
        self.rows, self.site_of = rows, np.append(sites, np.flatnonzero(has_several))
        self.counts = np.bincount(rows.indices, minlength=n_columns) @ self.to_bits

        # Two letters differ in two bits, except at a site with no bit of its own.
        frequencies, sizes = self.counts / n_rows, np.where(has_several[self.site_of], 1, 2)
        self.n_differences = max(sizes @ (frequencies * (1 - frequencies)), 0.5)
        self.balance = 2 * np.sqrt(frequencies * (1 - frequencies))
        self.unit = sizes / (2 * self.n_differences)  # Two typical rows are then 1 apart.

        shared = self._shared_columns(alphabet) if alphabet else []
        to_sums = sparse.hstack([self.to_bits, *(columns for columns, _ in shared)], format="csr")
        self.kernel = Kernel(to_sums, SIGNAL, self.unit, np.ones(1 + to_sums.shape[1]))
        is_binary, self.is_scan = not has_several.any(), False
        has_pairwise = is_binary and not has_link and not has_trend
        additive = max(DETECTABLE / n_rows, SMALL) if has_pairwise else ADDITIVE
        small = min(SMALL * max(self.n_observed / FEW_RUNS, 1) ** 1.5, 1)
        groups = [
            *self._nugget_and_interactions(NUGGET, small if has_pairwise else SIGNAL, self.unit),
            Group(np.array([CONSTANT]), scale=0),
            *self._by_bit(additive * self.unit, sparsity=SPARSITY * is_binary),
            *(group for _, group in shared),
        ]
        if has_pairwise:
            self.kernel.pairwise, self.kernel.frequencies = self.unit, frequencies
            groups += self._by_bit(small * self.unit, sparsity=HEREDITY)
        if has_trend:
            n_slopes = sum(len(group.typical) for _, group in shared if group.sites is not None)
            self._choose_trend(n_slopes, may_be_scan=alphabet is not None)
            groups.append(Group(np.full(len(self.pairs), PAIRS * self.unit.mean()), self.pairs))
        prior = self._tie(groups, pooled=2 + np.flatnonzero(self.counts))
        self.starts = [prior]
        if has_pairwise:  # Either part can explain pairs, so the posterior may have two modes.
            self.starts = [
                prior.with_variance(-1, one * self.unit[-1]) for one in (SMALL, ADDITIVE)
            ]

    def for_experts(self, variances: np.ndarray, noise: float, guess: Any) -> tuple[Kernel, Prior]:
        """Their kernel and prior, given the trend's variances and what it has taken for noise.

        The experts take over the bits that the trend left out, and half of its nugget. Their rates
        lie halfway between those that its effects suggest and another `guess`.
        """
        n_bits = len(self.site_of)
        rates, _, by_bit, _ = np.split(variances[2:], np.cumsum([n_bits, 1, n_bits]))
        rates = (rates / rates.sum() + guess / guess.sum()) * self.unit.sum() / 2
        is_left_out = self.in_experts[1 : 1 + n_bits]
        by_bit = np.where(is_left_out, by_bit, noise * ADDITIVE * DISTANCE * rates)
        groups = self._nugget_and_interactions(variances[0] / 2, noise, rates)
        groups += [Group(np.array([noise])), *self._by_bit(by_bit)]
        kernel = Kernel(self.to_bits, noise, rates, np.append(noise, by_bit))
        return kernel, self._tie(groups, apart=np.flatnonzero(is_left_out) - n_bits)

    def _nugget_and_interactions(self, nugget: float, signal: float, rates: Any) -> list[Group]:
        n_rows = self.rows.shape[0]
        rarer = np.minimum(self.counts, n_rows - self.counts)
        return [
            Group(np.array([nugget]), information=self.n_observed / 4),
            Group(np.array([signal]), information=n_rows / 20, scale=1.5 * GROUP_SCALE),
            *self._by_bit(DISTANCE * rates, rarer / 20 / self.n_differences),
        ]

    def _by_bit(self, typical: Any, information: Any = None, sparsity: float = 0) -> list[Group]:
        """A group for the substitutions' bits, and one for the sites'."""
        information = 0.2 * (self.counts > 0) if information is None else information
        return [
            Group(typical[bits], bits, information=information[bits], sparsity=sparsity)
            for bits in np.split(np.arange(len(typical)), [self.rows.shape[1]])
        ]

    def _shared_columns(self, alphabet: Alphabet) -> list[tuple[sparse.csr_array, Group]]:
        """The number of mutations, the number to each letter, and the chemistry of a protein."""
        by_count = BY_COUNT / (np.diff(self.rows.indptr).var() + MIN_COUNT_VARIANCE)
        by_letter = BY_LETTER / max(self.n_differences / 4, 1)
        found = [
            (sparse.csr_array(np.ones((self.rows.shape[1], 1))), Group(np.array([by_count]))),
            (alphabet.to_letters, Group(np.full(alphabet.to_letters.shape[1], by_letter))),
        ]
        if alphabet.is_protein:
            old = np.array([known[0] for known in alphabet.letters])[alphabet.site_of]
            for columns, sites in amino_acids.features(alphabet.site_of, old, alphabet.letter_of):
                size = (columns**2).sum(axis=1).mean() * self.n_differences
                typical = np.full(columns.shape[1], BY_PROPERTY / (size or 1))
                found.append((columns, Group(typical, sites=sites)))
        return found

    def _choose_trend(self, n_slopes: int, may_be_scan: bool) -> None:
        """Set `pairs`, `is_scan`, and which columns are `in_trend` or left to the experts.

        A scan has few mutations to a row, and far too many pairs of them for the trend.
        """
        rows, n_rows = self.rows, self.rows.shape[0]
        remedy = "Draw fewer rows, or fit a part of the sequence at a time."
        what = "steps a sweep, which grow with the square of a row's mutations"
        check_size(int(np.sum((2.0 * np.diff(rows.indptr)) ** 2)), MAX_STEPS, what, remedy)

        seen = np.flatnonzero(self.counts[: rows.shape[1]]).astype(np.int32)
        n_pairs, n_held = count_all(self.site_of[seen], 2)[2], count_held(rows, 2)
        has_pairs = n_pairs <= min(MAX_PAIRS, n_rows / ROWS_PER_PAIR) and n_held <= MAX_HELD_PAIRS
        self.pairs = all_sets(seen if has_pairs else seen[:0], self.site_of, 2)
        self.is_scan = bool(
            may_be_scan
            and SITES_PER_MUTATION * rows.nnz < n_rows * len(np.unique(self.site_of[seen]))
            and n_pairs > MAX_PAIRS
            and n_rows / 2 < n_held <= MAX_HELD_PAIRS
            and np.count_nonzero(self.counts) < MAX_COLUMNS
        )

        # A column of one row is cheaper in its expert. If there are still too many, the sites' own
        # slopes go first, and then the rarest columns.
        counts = np.append(n_rows, self.counts[: rows.shape[1]] @ (self.kernel.to_sums != 0))
        places = np.arange(len(counts) + len(self.pairs))
        candidates = np.flatnonzero(counts > (0 if self.is_scan else 1))
        priority = counts[candidates] * (candidates < len(counts) - n_slopes)
        kept = candidates[np.argsort(-priority, kind="stable")[:MAX_COLUMNS]]
        self.in_trend = np.isin(places, kept) | (places >= len(counts))
        self.in_experts = ~self.in_trend & (places <= len(self.site_of)) & (not self.is_scan)

    def _tie(self, groups: list[Group], apart: Any = (), pooled: Any = ()) -> Prior:
        """The prior of these groups. Any variances that are set `apart` form one more."""
        n_bits, n_sites = len(self.site_of), self.site_of.max() + 1
        sizes = [len(group.typical) for group in groups]
        group_of = np.repeat(np.arange(len(groups)), sizes)
        group_of[np.array(apart, int)] = len(groups)
        scales = [*(group.scale for group in groups), GROUP_SCALE]

        def members(field: str, width: int) -> sparse.csr_array:
            each = zip((getattr(group, field) for group in groups), sizes, strict=True)
            parts = [one_hot(np.empty((n, 0), int) if at is None else at, width) for at, n in each]
            return sparse.vstack(parts, format="csr")

        by_bit = members("bits", n_bits)
        by_site = by_bit @ one_hot(self.site_of, n_sites) + members("sites", n_sites)
        parts = [
            one_hot(group_of, len(scales)) * scales,
            by_site * SITE_SCALE,
            by_bit * LETTER_SCALE * np.sqrt(self.counts / (self.counts + ROWS_FOR_A_LETTER)),
            by_bit * self.balance * np.repeat([group.sparsity for group in groups], sizes)[:, None],
        ]
        loadings = sparse.hstack(parts, format="csr")
        centre = np.log(np.concatenate([group.typical for group in groups]))
        information = np.concatenate([g.information * np.ones(len(g.typical)) for g in groups])
        return Prior.about(centre, loadings[:, loadings.sum(axis=0) > 0], information, pooled)
