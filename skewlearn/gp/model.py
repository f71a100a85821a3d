"""A fitted landscape, and the step that sets its intervals by the held-out errors."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from skewlearn.gp import calibration
from skewlearn.gp.alphabet import Alphabet
from skewlearn.gp.anova import Population
from skewlearn.gp.inference import Inference
from skewlearn.gp.likelihood import UNBOUNDED, KnownErrors, Link
from skewlearn.gp.posterior import Normal, Posterior

# Held-out errors are optimistic for a prior tuned on the same rows. As AIC does for 25 numbers, an
# interval's latent variance grows by this over the number of rows.
OPTIMISM = 50


@dataclass(eq=False)
class Landscape:
    """y = centre + spread * (link(f) + noise), where f has the `posterior`."""

    alphabet: Alphabet
    posterior: Posterior
    link: Link
    known_errors: KnownErrors
    corrections: np.ndarray  # Knots, and what is added to the mean at each.
    inflation: float  # Of the variance of f, in an interval.
    centre: float
    spread: float
    frequencies: np.ndarray  # Of each substitution, among the distinct rows.
    sample: np.ndarray  # For plots: the held-out f of some measurements, and their y.
    max_order: int  # The most sites that can interact.
    needs_reference: bool  # Whether the rows are single mutants of a sequence that none measures.

    @cached_property
    def variance_fractions(self) -> np.ndarray:
        """Each order's fraction of the variance of the latent's mean."""
        posterior = self.posterior
        n_entries = posterior.rows.nnz * len(posterior.parts[-1]) if posterior.signal else 0
        population = Population(self.alphabet, self.frequencies, self.max_order, n_entries)
        variances = np.mean(posterior.by_order(population) ** 2, axis=1)
        return variances / variances.sum() if variances.any() else variances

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
        mean = self.link.moments(self.posterior.contrast([rows])).mean
        return self.centre + self.spread * (mean + np.interp(mean, *self.corrections))

    def interval(self, rows: sparse.csr_array, level: float) -> np.ndarray:
        """Bounds on a new y at each row."""
        mean, variance = self.posterior.contrast([rows])
        bounds = self.link.interval(
            Normal(mean, self.inflation * variance), level, self.known_errors
        )
        return self.centre + self.spread * bounds


def calibrate(alphabet: Alphabet, found: Inference) -> tuple[Landscape, str]:
    """The landscape, with its intervals set by the held-out errors; and any warning about them."""
    data, held_out = found.fit.data, found.fit.held_out
    y, inliers, n_rows = data.y, data.is_inlier, data.rows.shape[0]
    link = found.fit.link or calibration.straight(found.nugget**0.5, y[inliers])
    # A high replicate has a low held-out prediction. Grouping by those would look like a bias.
    totals = np.bincount(data.row_of, link.moments(held_out).mean)
    predicted = (totals / np.bincount(data.row_of))[data.row_of]
    corrections = calibration.corrections(predicted[inliers], y[inliers]) * bool(found.fit.link)

    sample = np.union1d(calibration.tuning_sample(len(y)), [y.argmin(), y.argmax()])
    sample = sample[np.argsort(predicted[sample], kind="stable")]
    held_out, targets = held_out.take(sample), data.targets(sample)
    warning = calibration.describe_miscalibration(link, targets, held_out)
    link, known_errors = calibration.for_new_measurements(link, targets, held_out)
    n_sites = len(np.unique(alphabet.site_of[data.rows.indices]))
    at_reference = alphabet.encode_codes(alphabet.reference_codes[None])
    landscape = Landscape(
        alphabet=alphabet,
        posterior=found.posterior,
        link=link,
        known_errors=known_errors,
        corrections=corrections,
        inflation=1 + OPTIMISM / len(y),
        centre=data.centre,
        spread=data.spread,
        frequencies=data.rows.sum(axis=0) / n_rows,
        sample=np.array([held_out.mean, targets.y]),
        max_order=max(n_sites, 1) if found.posterior.signal else 2,
        needs_reference=not at_reference.nnz and bool(np.all(np.diff(data.rows.indptr) == 1)),
    )
    return landscape, warning
