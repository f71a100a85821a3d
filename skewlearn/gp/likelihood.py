"""The likelihood of a measurement, y = g(f + jitter) + noise, and its normal approximation.

With u = scale (f + shift), a floor a, a ceiling b and a softness k,

    g = a + k softplus((u - a) / k) - k softplus((u - b) / k).

This is u well between the two, and levels off beyond them. A large k makes it a logistic curve or,
far below the ceiling, an exponential. The jitter is normal, and stands for all that moves a
measurement before the link. The noise is Student's t. Its variance is linear in g, so that it can
differ between the floor and the ceiling. These formulas are part of the saved format.

Given its cavity distribution N(f; m, v), from the other rows, a row's own y has the density

    Z = integral of N(f; m, v) p(y | f) df.

Through a link, the cavity times p(y | f) is not normal. Expectation propagation replaces p(y | f)
by the normal site that gives the product the same mean and variance.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from skewlearn._numba import compiled
from skewlearn._threads import blocks
from skewlearn.gp.posterior import Normal

UNBOUNDED = 1e6  # A floor or ceiling this far off, for y of variance 1, is never felt.
# Means over a normal are sums on this grid. It reaches far, since g may rise like an exponential.
NODES = np.linspace(-4.8, 4.8, 25)
MASSES = special.softmax(-(NODES**2) / 2)
DRAWS_IN_TAIL, MIN_DRAWS = 16, 640  # Beyond a bound, and in all. A 95% interval is good to 0.3%.
STRIDES = (5**0.5 - 1) / 2, 2**0.5 - 1  # Their multiples fill the unit interval most evenly.
NEIGHBOURS = 50  # The rows whose known errors a new row may have: enough to show a rare large one.
BLOCK_CELLS = 2**16  # Rows by nodes at once: small enough to stay in the processor's cache.

N_NODES = 24  # Typically good to three digits, even for noise a hundredth of the cavity's width.
CUTOFF = 5.5  # In the cavity's standard deviations. A y that needs more is an outlier.
TABLE_SIZE = 2048  # The loop reads g from a table, since its formula costs more than all the rest.
PEAK_WIDTHS = 1.5  # Nodes are evenly spaced this far from the peak, and ever wider beyond.
REACH = 3  # In standard deviations of the latent. No site lies farther from its cavity.
TINY = 1e-300  # Keeps Z above 0 for an outlier.
NARROWEST = 1e-6  # Of the cavity: the least width of a peak, and the least variance that y leaves.


class Moments(NamedTuple):
    """The mean and variance of a measurement, and the mean's slope in the latent value."""

    mean: np.ndarray
    variance: np.ndarray
    slope: np.ndarray


@dataclass(eq=False)
class KnownErrors:
    """Those of some fitted rows, in the order of their heights on the curve."""

    heights: np.ndarray
    errors: np.ndarray

    def near(self, g: np.ndarray, choices: np.ndarray) -> np.ndarray:
        """The error of a row at about each height. `choices`, from 0 to 1, say of which."""
        if not self.errors.any():
            return np.zeros(1)
        width = min(NEIGHBOURS, len(self.errors))
        first = (np.searchsorted(self.heights, g) - width // 2).clip(0, len(self.errors) - width)
        return self.errors[first + (width * choices).astype(int)]


@dataclass(frozen=True)
class Link:
    """The curve g, and the noise on both sides of it, for y of variance 1."""

    floor: float
    ceiling: float
    softness: float
    shift: float
    scale: float
    jitter: float  # A standard deviation, in the units of f.
    noise: float  # The geometric mean of the noise's scales at the lowest and highest y,
    tilt: float  # and the second over the first.
    min_noise: float  # Added to both, in squares.
    freedom: float  # The noise has 2 + freedom degrees of freedom, so that it has a variance.
    lowest: float
    highest: float

    def curve(self, f: np.ndarray) -> np.ndarray:
        """g at each f."""
        u = self.scale * (f + self.shift)
        # softplus(x) is max(x, 0) plus a bump at 0. The maxima make a clip, which is exact.
        rounding = [np.log1p(np.exp(-abs(u - end) / self.softness)) for end in self.ends]
        return np.clip(u, *self.ends) + self.softness * (rounding[0] - rounding[1])

    @property
    def ends(self) -> tuple[float, float]:
        """The floor and the ceiling."""
        return self.floor, self.ceiling

    @property
    def tangent(self) -> tuple[float, float]:
        """The intercept and slope of the line that touches g where it is steepest."""
        steepest = np.tanh((self.ceiling - self.floor) / (4 * self.softness))
        middle = (self.floor + self.ceiling) / 2
        intercept = (1 - steepest) * middle + steepest * self.scale * self.shift
        return intercept, steepest * self.scale

    @property
    def degrees(self) -> float:
        """The noise's degrees of freedom."""
        return 2 + self.freedom

    @property
    def inflation(self) -> float:
        """The noise's variance over the square of its scale."""
        return self.degrees / self.freedom

    def noise_squared(self, g: np.ndarray) -> np.ndarray:
        """The square of the noise's scale, at these heights of the curve."""
        low, high = max(self.floor, self.lowest), min(self.ceiling, self.highest)
        height = np.clip((g - low) / max(high - low, 1 / UNBOUNDED), 0, 1)
        return self.noise**2 * ((1 - height) / self.tilt + height * self.tilt) + self.min_noise**2

    def input_std(self, latent: Normal) -> np.ndarray:
        """The standard deviation of what enters the link."""
        return np.sqrt(latent.variance + self.jitter**2)

    def moments(self, latent: Normal) -> Moments:
        """Those of y. The mean of g is not g of the mean, where g bends."""
        std = self.input_std(latent)
        mean, variance, slope = np.empty((3, len(std)))
        for rows in blocks(len(std), BLOCK_CELLS / len(NODES)):
            g = self.curve(latent.mean[rows, None] + std[rows, None] * NODES)
            mean[rows] = g @ MASSES
            g -= mean[rows, None]
            variance[rows] = g**2 @ MASSES
            slope[rows] = g @ (NODES * MASSES) / std[rows]  # Stein's identity.
        return Moments(mean, variance + self.inflation * self.noise_squared(mean), slope)

    def interval(self, latent: Normal, level: float, known: KnownErrors) -> np.ndarray:
        """Bounds on y, as quantiles of draws that a lattice spreads evenly, so none is random."""
        tail = (1 - level) / 2
        n_draws = max(round(DRAWS_IN_TAIL / tail), MIN_DRAWS)
        steps = np.arange(n_draws)
        ranks = steps, *(np.argsort(np.argsort(steps * stride % 1)) for stride in STRIDES)
        for_latent, for_noise, for_error = (np.array(ranks) + 0.5) / n_draws
        normal, noise = special.ndtri(for_latent), special.stdtrit(self.degrees, for_noise)

        std = self.input_std(latent)
        bounds = np.empty((len(std), 2))
        for rows in blocks(len(std), BLOCK_CELLS / n_draws):
            g = self.curve(latent.mean[rows, None] + std[rows, None] * normal)
            draws = g + self._scales(g, known.near(g, for_error)) * noise
            bounds[rows] = np.quantile(draws, [tail, 1 - tail], axis=1, method="hazen").T
        return bounds

    def cdf(self, y: np.ndarray, errors: np.ndarray, latent: Normal) -> np.ndarray:
        """The probability of a measurement below each y, with these known standard errors added."""
        g = self.curve(latent.mean[:, None] + self.input_std(latent)[:, None] * NODES)
        gaps = (y[:, None] - g) / self._scales(g, errors[:, None])
        return special.stdtr(self.degrees, gaps) @ MASSES

    def _scales(self, g: np.ndarray, errors: np.ndarray) -> np.ndarray:
        return np.sqrt(self.noise_squared(g) + errors**2 / self.inflation)


class Targets(NamedTuple):
    """Measurements of variance 1, and their known standard errors in the same unit."""

    y: np.ndarray
    errors: np.ndarray


class Sites(NamedTuple):
    """Measurement i is the latent at row_of[i], plus normal noise. It stands for counts[i] such.

    The noise has the variance nugget / precisions[i] + known[i].
    """

    row_of: np.ndarray
    y: np.ndarray
    known: np.ndarray
    precisions: np.ndarray
    counts: np.ndarray

    def of_rows(self, index: np.ndarray) -> "Sites":
        """Those of some rows, which are numbered by their places in `index`."""
        places = np.full(self.row_of.max() + 1, -1)
        places[index] = np.arange(len(index))
        row_of = places[self.row_of]
        return Sites(*(field[row_of >= 0] for field in self._replace(row_of=row_of)))

    def noise(self, nugget: float) -> np.ndarray:
        """Each measurement's variance."""
        return nugget / self.precisions + self.known

    def pool(self, nugget: float) -> Normal:
        """Each row's weighted mean, and the variance of that mean."""
        weights = self.counts / self.noise(nugget)
        totals = np.bincount(self.row_of, weights)
        return Normal(np.bincount(self.row_of, weights * self.y) / totals, 1 / totals)

    def variance_of_means(self, nugget: float, truly: "Sites") -> np.ndarray:
        """That of the pooled means, if the measurements have the noise of `truly`."""
        fractions = self.pool(nugget).variance[self.row_of] / self.noise(nugget)
        return np.bincount(self.row_of, self.counts * fractions**2 * truly.noise(nugget))

    def within(self, nugget: float, cavities: Normal) -> tuple[float, float]:
        """The log likelihood that pooling leaves out; and the whole one's gradient in log(nugget).

        By Fisher's identity, the gradient is the posterior mean of that given the latent values.
        """
        pooled = self.pool(nugget)
        noise, gaps = self.noise(nugget), self.y - pooled.mean[self.row_of]
        value = np.log(pooled.variance).sum() - self.counts @ (gaps**2 / noise + np.log(noise))
        shrinkage = pooled.variance / (pooled.variance + cavities.variance)
        gaps += (shrinkage * (pooled.mean - cavities.mean))[self.row_of]
        squares = gaps**2 + (shrinkage * cavities.variance)[self.row_of]
        return value / 2, self.counts @ ((squares / noise - 1) * (1 - self.known / noise)) / 2

    def held_out(self, nugget: float, cavities: Normal) -> Normal:
        """Each measurement's cavity: from the other rows, and the other measurements of its own."""
        mean, variance = cavities.take(self.row_of)
        pooled = self.pool(nugget).take(self.row_of)
        own = np.minimum(self.counts, 1) / self.noise(nugget)
        precision = np.maximum(1 / pooled.variance - own, 0)
        natural_mean = pooled.mean / pooled.variance - own * self.y
        narrowing = 1 + variance * precision
        return Normal((mean + variance * natural_mean) / narrowing, variance / narrowing)


def log_density(link: Link, data: Targets, cavity: Normal) -> np.ndarray:
    """log Z for each row."""
    return _tilt(link, data, cavity)[0]


def match(link: Link, data: Targets, cavity: Normal, min_precision: float) -> np.ndarray:
    """Each site's precision and natural mean, for the latent plus the jitter.

    An outlier's precision would be negative. It gets the least that keeps its site within reach,
    since a far one would reward ever larger prior variances.
    """
    _, moved, narrowed = _tilt(link, data, cavity)
    std = link.input_std(cavity)
    precision = np.maximum((1 / np.maximum(narrowed, NARROWEST) - 1) / std**2, min_precision)
    precision = np.maximum(precision, abs(moved) / std / (REACH * np.hypot(std, 1)))
    return np.array([precision, moved / std + precision * (cavity.mean + moved * std)])


def denoised(link: Link, data: Targets, cavity: Normal) -> np.ndarray:
    """Each row's likely height on the curve, given its own y as well."""
    return link.curve(cavity.mean + link.input_std(cavity) * _tilt(link, data, cavity)[1])


def _tilt(link: Link, data: Targets, cavity: Normal) -> np.ndarray:
    """log Z, and the tilted distribution's mean and variance, standardised by the cavity's."""
    mean, std = cavity.mean, link.input_std(cavity)
    f = np.linspace((mean - CUTOFF * std).min(), (mean + CUTOFF * std).max(), TABLE_SIZE)
    g = link.curve(f)
    noise, known = link.noise_squared(g), data.errors**2 / link.inflation

    # The peak is where g is within the noise of y or, for a y on the floor, where g leaves it.
    resolution = np.sqrt(link.noise_squared(data.y) + known)
    height = np.clip(data.y, g[0] + resolution, g[-1] - resolution)
    below, above = np.interp([height - resolution / 2, height + resolution / 2], g, f)
    peak = ((below + above) / 2 - mean) / std
    width = np.maximum(PEAK_WIDTHS * (above - below) / std, NARROWEST)

    step = f[1] - f[0]
    out = np.empty((3, len(std)))
    places = (mean - f[0]) / step, std / step
    _integrate(data.y, known, peak, width, *places, g, noise, link.degrees, out)
    out[0] -= special.betaln(link.degrees / 2, 0.5) + np.log(2 * np.pi * link.degrees) / 2
    return out


@compiled(fastmath=True)
def _integrate(
    y: np.ndarray,
    known: np.ndarray,
    peak: np.ndarray,
    width: np.ndarray,
    place: np.ndarray,
    stride: np.ndarray,
    g: np.ndarray,
    noise: np.ndarray,
    degrees: float,
    out: np.ndarray,
) -> None:
    """Sum over z = peak + width sinh(s) at even steps of s, where f is at place + stride z in g.

    The nodes crowd about a sharp peak and still span the cavity. The change of variable is smooth,
    so the sum converges as fast as it would on an even grid.
    """
    z, mass, gap, squared = np.empty((4, N_NODES))
    for i in range(len(y)):
        first = math.asinh((-CUTOFF - peak[i]) / width[i])
        step = (math.asinh((CUTOFF - peak[i]) / width[i]) - first) / (N_NODES - 1)
        rising, ratio = math.exp(first), math.exp(step)
        # Several short loops let the processor work on many nodes at once.
        for j in range(N_NODES):
            falling = 1 / rising
            z[j], mass[j] = peak[i] + width[i] * (rising - falling) / 2, (rising + falling) / 2
            rising *= ratio
        for j in range(N_NODES):
            at = place[i] + stride[i] * z[j]
            cell = min(max(int(at), 0), len(g) - 2)
            gap[j] = y[i] - g[cell] - (at - cell) * (g[cell + 1] - g[cell])
            squared[j] = known[i] + noise[cell] + (at - cell) * (noise[cell + 1] - noise[cell])
        for j in range(N_NODES):
            mass[j] /= math.sqrt(squared[j])
            gap[j] = 1 + gap[j] * gap[j] / (degrees * squared[j])
        for j in range(N_NODES):
            gap[j] = math.log(gap[j])
        total = sum_z = sum_zz = 0.0
        for j in range(N_NODES):
            weight = mass[j] * math.exp(-(z[j] * z[j] + (degrees + 1) * gap[j]) / 2) + TINY
            total += weight
            sum_z += weight * z[j]
            sum_zz += weight * z[j] * z[j]
        out[0, i] = math.log(total * width[i] * step)
        out[1, i] = sum_z / total
        out[2, i] = sum_zz / total - out[1, i] ** 2
