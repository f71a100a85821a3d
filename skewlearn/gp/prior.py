"""The additive part of the prior, and the way in which all its variances are tied and tuned.

A free variance for each of hundreds of letters would overfit. So every log variance is a sum: a
typical value, an offset for its group, and an offset for each site and letter that it involves.
The offsets have normal priors, and take one gradient step on the marginal likelihood a sweep.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from skewlearn.gp.alphabet import Alphabet

GROUP_STD, SITE_STD, LETTER_STD = 1.5, 1.0, 0.5  # Tighter where fewer rows inform an offset.
ROWS_FOR_A_LETTER = 20  # With so many, a letter's offset gets half of its prior variance.
MAX_SHARED_LABELS = 64  # As many as there are codons. More are no alphabet that sites share.
# Typical variances, for a latent of variance 1. The constant is as good as free.
CONSTANT, ADDITIVE, BY_LABEL, BY_COUNT = 10.0, 1.0, 0.01, 0.015
FEW_DIFFERENCES = 4  # Between two rows. With more, the count of each letter varies more.
# Added to the variance of the number of mutations. Where that number never varies, the rows cannot
# tell the mean effect from the reference's value, and the effects' errors must be wide.
MIN_COUNT_VARIANCE = 0.05
# Adam's decay rates for the gradient and its square: fast, since there are few sweeps.
BETA_1, BETA_2 = 0.7, 0.8
EPSILON = 0.3  # In nats for each prior standard deviation. A smaller gradient takes a shorter step.


class Group(NamedTuple):
    """Variances that share an offset, and the bits whose offsets each takes too, as terms."""

    typical: np.ndarray
    bits: np.ndarray


class Columns:
    """Two wider codings of the substitutions.

    `to_bits` adds a bit for each site with several substitutions, which is 1 if the commonest
    letter is absent. That puts all its letters on one footing. `to_sums` adds to those the number
    of mutations to each letter, as proline harms most sites, and the number of all mutations.
    """

    def __init__(self, alphabet: Alphabet, rows: sparse.csr_array) -> None:
        sites, n_columns = alphabet.site_of, len(alphabet.site_of)
        has_several = alphabet.has_several
        by_site = one_hot(sites, len(has_several))[:, has_several]
        self.to_bits = sparse.hstack([sparse.eye_array(n_columns), by_site], format="csr")
        self.site_of = np.append(sites, np.flatnonzero(has_several))

        distinct, which = np.unique(alphabet.letter_of, return_inverse=True)
        is_shared = (np.bincount(which) > 1) & (distinct != "")
        is_shared &= is_shared.sum() <= MAX_SHARED_LABELS
        by_label = one_hot(which, len(distinct))[:, is_shared]
        parts = [self.to_bits, by_label, np.ones((n_columns, 1))]
        self.to_sums = sparse.hstack(parts, format="csr", dtype=np.float32)

        # Two letters differ in two bits, except at a site with no bit of its own.
        self.counts = np.bincount(rows.indices, minlength=n_columns) @ self.to_bits
        frequencies, sizes = self.counts / rows.shape[0], np.where(has_several[self.site_of], 1, 2)
        self.n_differences = max(sizes @ (frequencies * (1 - frequencies)), 0.5)
        self.count_variance = np.diff(rows.indptr).var() + MIN_COUNT_VARIANCE
        self.unit_rates = sizes / (2 * self.n_differences)  # Two typical rows are then 1 apart.

    def for_each_bit(self, typical: float) -> Group:
        """A variance for each bit, such that two typical rows differ by this much in all."""
        return Group(typical * self.unit_rates, np.arange(len(self.site_of))[:, None])

    def additive_groups(self) -> list[Group]:
        """The variances of the weights of the columns of `additive`."""
        n_labels = self.to_sums.shape[1] - self.to_bits.shape[1] - 1
        by_label = shared(BY_LABEL / max(self.n_differences / FEW_DIFFERENCES, 1), n_labels)
        by_count = shared(BY_COUNT / self.count_variance)
        return [shared(CONSTANT), self.for_each_bit(ADDITIVE), by_label, by_count]


def shared(typical: float, size: int = 1) -> Group:
    """Variances that belong to no site."""
    return Group(np.full(size, typical), np.empty((size, 0), int))


def additive(rows: sparse.csr_array, to_sums: sparse.csr_array) -> sparse.csr_array:
    """The columns of an additive function: a constant, and then the sums."""
    constant = sparse.csr_array(np.ones((rows.shape[0], 1), np.float32))
    return sparse.hstack([constant, rows @ to_sums], format="csr")


def signed_sum(signs: Iterable[int], parts: Iterable[Any]) -> Any:
    """The sum of sign * part, for arrays or sparse matrices."""
    return sum(sign * part for sign, part in zip(signs, parts, strict=True))


def one_hot(places: np.ndarray, width: int) -> sparse.csr_array:
    """A row for each of `places`, with a 1 at its place, or at each of its several."""
    each = places.size // max(len(places), 1)
    starts = np.arange(len(places) + 1) * each
    return sparse.csr_array((np.ones(places.size), places.ravel(), starts), (len(places), width))


class Variances:
    """The variances of some groups, end to end."""

    def __init__(self, columns: Columns, groups: list[Group]) -> None:
        self.typical = np.concatenate([group.typical for group in groups])
        n_bits, n_sites = len(columns.site_of), columns.site_of.max() + 1
        group_of = np.repeat(np.arange(len(groups)), [len(group.typical) for group in groups])
        by_bit = sparse.vstack([one_hot(group.bits, n_bits) for group in groups])
        by_site = by_bit @ one_hot(columns.site_of, n_sites)
        self.takes = sparse.hstack([one_hot(group_of, len(groups)), by_site, by_bit], format="csr")

        letter_stds = LETTER_STD * np.sqrt(columns.counts / (columns.counts + ROWS_FOR_A_LETTER))
        self.stds = np.concatenate([[GROUP_STD] * len(groups), [SITE_STD] * n_sites, letter_stds])
        self.offsets = np.zeros(len(self.stds))  # Standardised.
        self.first_moment, self.second_moment = np.zeros((2, len(self.stds)))
        self.n_steps = 0

    def values(self) -> np.ndarray:
        """Each variance."""
        return self.typical * np.exp(self.takes @ (self.stds * self.offsets))

    def step(self, gradient: np.ndarray, learning_rate: float) -> None:
        """One step of Adam on the standardised offsets, from the gradient in each log variance."""
        total = self.stds * (gradient @ self.takes) - self.offsets
        self.n_steps += 1
        self.first_moment += (1 - BETA_1) * (total - self.first_moment)
        self.second_moment += (1 - BETA_2) * (total**2 - self.second_moment)
        first_moment = self.first_moment / (1 - BETA_1**self.n_steps)
        second_moment = self.second_moment / (1 - BETA_2**self.n_steps)
        self.offsets += learning_rate * first_moment / np.sqrt(second_moment + EPSILON**2)
