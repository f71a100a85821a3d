"""A fitted landscape, the steps that make one, and its effects against a reference.

The effect of a set of substitutions is the sum over its subsets of +-f(the reference with that
subset changed), with the sign + for the whole set and alternating below it. It is linear in f, so
it has a normal posterior.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from skewlearn._threads import blocks, step_counter
from skewlearn._validation.checks import check_number, check_size
from skewlearn.gp import calibration, weight_space
from skewlearn.gp.alphabet import Alphabet
from skewlearn.gp.anova import variance_by_order
from skewlearn.gp.calibration import tuning_sample
from skewlearn.gp.function_space import MAX_ROWS, AllOrders, AllOrdersPrior
from skewlearn.gp.likelihood import UNBOUNDED, KnownErrors, Link, Moments, Normal
from skewlearn.gp.measurements import Observations
from skewlearn.gp.prior import Columns, one_hot
from skewlearn.gp.propagation import propagate
from skewlearn.gp.weight_space import LowOrders, LowOrdersPrior, RarePairs, fit_rare_pairs
from skewlearn.walsh.terms import subset_masks

# Held-out errors are optimistic for a prior tuned on the same rows. As AIC does for 25 numbers, an
# interval's latent variance grows by this over the number of rows.
OPTIMISM = 50
MIN_SLOPE = 1e-6  # Of the link, for a row deep in the floor. Its error must stay finite.

MAX_LISTED = 25_000  # All the pairs of eleven sites of a protein. Of more, most were never seen.
MAX_KERNEL_CELLS = 4 * 10**9  # Corners by measured rows: some minutes.
MAX_ORDER = 6  # A set of k takes 4^k values of the kernel.
BLOCK_CORNERS = 2**16  # Built at once, so that millions of pairs take little memory.
BY_HAND = "For a few sets, take the differences of `latent` yourself."


@dataclass(eq=False)
class Landscape:
    """y = centre + spread * (link(f) + noise), where f is `process` plus any `rare_pairs`."""

    alphabet: Alphabet
    process: AllOrders | LowOrders
    rare_pairs: list[RarePairs]
    link: Link
    known_errors: KnownErrors
    corrections: np.ndarray  # Knots, and what is added to the mean at each.
    inflation: float  # Of the variance of f, in an interval.
    centre: float
    spread: float
    frequencies: np.ndarray  # Of each substitution, among the distinct rows.
    sample: np.ndarray  # For plots: the held-out f of some measurements, and their y.

    @property
    def max_order(self) -> int:
        """The most sites that can interact."""
        if isinstance(self.process, AllOrders):
            return max(sum(len(known) > 1 for known in self.alphabet.letters), 1)
        return 2 if self.rare_pairs else self.process.terms.shape[1]

    @cached_property
    def variance_fractions(self) -> np.ndarray:
        """Each order's fraction of the variance of the latent's mean."""
        parts = [self.process, *self.rare_pairs]
        return variance_by_order(parts, self.alphabet, self.frequencies, self.max_order)

    def contrast(self, corners: Sequence[sparse.csr_array], signs: Sequence[int] = (1,)) -> Normal:
        """About the sum of sign * f(corner), for each row of the corners."""
        parts = [part.contrast(corners, signs) for part in (self.process, *self.rare_pairs)]
        return Normal(*np.sum(parts, axis=0))

    @property
    def latent_scale(self) -> tuple[float, float]:
        """Users see the latent as offset + unit * f: what y would be under a linear link."""
        intercept, slope = self.link.tangent
        return self.centre + self.spread * intercept, self.spread * slope

    @property
    def ends(self) -> list[float]:
        """The floor and the ceiling in the units of y, or infinity for one that is open."""
        ends = self.link.ends
        return [
            self.centre + self.spread * end if abs(end) < UNBOUNDED else end * np.inf
            for end in ends
        ]

    def mean(self, rows: sparse.csr_array) -> np.ndarray:
        """That of y at each row."""
        mean = self.link.moments(self.contrast([rows])).mean
        return self.centre + self.spread * (mean + np.interp(mean, *self.corrections))

    def interval(self, rows: sparse.csr_array, level: float) -> np.ndarray:
        """Bounds on a new y at each row."""
        mean, variance = self.contrast([rows])
        bounds = self.link.interval(
            Normal(mean, self.inflation * variance), level, self.known_errors
        )
        return self.centre + self.spread * bounds


def fit_landscape(
    alphabet: Alphabet, data: Observations, is_nonlinear: bool, verbose: bool
) -> tuple[Landscape, str]:
    """Choose the orders, and fit the latent and the link. Any warning of the intervals follows."""
    columns = Columns(alphabet, data.rows)
    prior: AllOrdersPrior | LowOrdersPrior
    if data.rows.shape[0] <= MAX_ROWS:
        prior, label = AllOrdersPrior(columns, data.rows), "Fitting all orders"
    else:
        prior = LowOrdersPrior(columns, data.rows, alphabet)
        label = f"Fitting up to order {prior.terms.shape[1]}"
    with step_counter(verbose, label, "sweeps") as count_step:
        process, link, held_out = propagate(prior, data, is_nonlinear, count_step)
    del prior  # It holds the largest arrays of the fit.

    y, inliers = data.targets.y, data.is_inlier
    moments = link.moments(held_out)
    # A high replicate has a low held-out prediction. Grouping by those would look like a bias.
    predicted = data.over_replicates(moments.mean)
    corrections = calibration.corrections(predicted[inliers], y[inliers]) * is_nonlinear
    rare_pairs = []
    if isinstance(process, LowOrders) and not len(process.terms):
        corrected = moments._replace(mean=moments.mean + np.interp(predicted, *corrections))
        rare_pairs = _fit_pairs_to_errors(alphabet, data, corrected)

    sample = np.union1d(tuning_sample(len(y)), [y.argmin(), y.argmax()])
    sample = sample[np.argsort(predicted[sample], kind="stable")]
    held_out, targets = held_out.take(sample), data.targets.take(sample)
    warning = calibration.describe_miscalibration(link, targets, held_out)
    link, known_errors = calibration.for_new_measurements(link, targets, held_out)
    landscape = Landscape(
        alphabet=alphabet,
        process=process,
        rare_pairs=rare_pairs,
        link=link,
        known_errors=known_errors,
        corrections=corrections,
        inflation=1 + OPTIMISM / len(y),
        centre=data.centre,
        spread=data.spread,
        frequencies=columns.counts[: data.rows.shape[1]] / data.rows.shape[0],
        sample=np.array([held_out.mean, targets.y]),
    )
    return landscape, warning


def _fit_pairs_to_errors(
    alphabet: Alphabet, data: Observations, held_out: Moments
) -> list[RarePairs]:
    """An error in y is one in the latent times the link's slope, to first order."""
    slopes, inliers = np.maximum(held_out.slope, MIN_SLOPE), data.is_inlier
    errors = (data.targets.y - held_out.mean) / slopes
    precisions = slopes**2 / (held_out.variance + data.targets.errors**2)
    rows = data.rows[data.row_of[inliers]]
    return fit_rare_pairs(rows, alphabet.site_of, errors[inliers], precisions[inliers])


class MutationEffects(NamedTuple):
    """A row for each set: its sites and letters, its effect, and the effect's standard error."""

    sites: np.ndarray
    letters: np.ndarray
    effect: np.ndarray
    stderr: np.ndarray


def find_effects(model: Landscape, order: int) -> MutationEffects:
    """Those of every set of `order` substitutions or, if there are too many, of those in the rows.

    A substitution is numbered by its column. Where the reference lacks the commonest letter, the
    column of its own letter stands for the change to that one.
    """
    check_number("order", order, 1, whole=True)
    alphabet = model.alphabet
    reference = np.array(
        [alphabet.codes(at, [one])[0] for at, one in enumerate(alphabet.reference)]
    )
    codes = np.arange(len(alphabet.site_of)) - alphabet.starts[alphabet.site_of] + 1
    is_back = codes == reference[alphabet.site_of]
    terms = _terms(model, np.flatnonzero(alphabet.is_seen | is_back), order, reference)

    at_reference = alphabet.encode_codes(reference[None])
    to_site = one_hot(alphabet.site_of, len(reference))
    # A substitution sets its own column, unless it is a change back, and clears the reference's.
    changes = sparse.diags_array(1.0 * ~is_back) - to_site @ (to_site.T * is_back)
    subsets = subset_masks(order)
    signs = ((-1) ** (order - subsets.sum(axis=1))).tolist()
    mean, variance = np.empty((2, len(terms)))
    for part in blocks(len(terms), BLOCK_CORNERS / len(subsets)):
        start = at_reference[np.zeros(len(terms[part]), int)]
        corners = [start + one_hot(terms[part][:, s], len(codes)) @ changes for s in subsets]
        mean[part], variance[part] = model.contrast([c.sorted_indices() for c in corners], signs)

    _, unit = model.latent_scale
    letters = alphabet.letter_of.copy()
    letters[is_back] = [alphabet.letters[site][0] for site in alphabet.site_of[is_back]]
    return MutationEffects(
        alphabet.site_of[terms], letters[terms], unit * mean, unit * np.sqrt(variance)
    )


def _terms(model: Landscape, singles: np.ndarray, order: int, reference: np.ndarray) -> np.ndarray:
    """The sets to list, as rows of columns."""
    site_of, process = model.alphabet.site_of, model.process
    check_size(order, MAX_ORDER, "substitutions in a set", BY_HAND)
    n_terms = weight_space.count_by_order(np.bincount(site_of[singles]), order)
    if n_terms[order] and order > model.max_order and not isinstance(process, AllOrders):
        raise ValueError(
            f"With so many rows, this fit holds no order above {model.max_order}. For all orders, "
            f"fit at most {MAX_ROWS:,} distinct rows."
        )
    if not n_terms[order]:
        return np.empty((0, order), int)
    if order == 1 or n_terms.max() <= MAX_LISTED:
        terms = singles[:, None]
        for _ in range(order - 1):
            terms = weight_space.extend(terms, singles, site_of)
        return terms
    if not isinstance(process, AllOrders):
        return model.rare_pairs[-1].units

    codes = model.alphabet.decode(process.rows)
    swapped = np.where(codes == reference, 0, np.where(codes == 0, reference, codes))
    rows = model.alphabet.encode_codes(swapped)
    check_size(
        weight_space.count_combinations(rows, order),
        weight_space.MAX_PAIRS,
        f"sets of {order} in the rows",
        BY_HAND,
    )
    terms = np.unique(weight_space.combinations_in(rows, order)[1], axis=0)
    most = MAX_KERNEL_CELLS // (2**order * len(codes))
    check_size(len(terms), most, f"different sets of {order} in the rows", BY_HAND)
    return terms
