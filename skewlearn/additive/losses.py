"""Loss functions. Each gives boosting a gradient and a curvature at every row.

To add one, subclass `SquaredError` and list it in `REGRESSION_LOSSES`. Scores F have shape
(outputs, rows, lanes), and are in units of `scale` about `start`.
"""

import copy

import numpy as np
from scipy.special import logsumexp

from skewlearn._validation.weights import centre_and_scale
from skewlearn.additive.loops import TINY

MAX_STEP = 3.0  # On a log scale, a row never asks Newton's method to move further than this.
MAX_LOG_RATE = 30  # Keeps the square of a gradient within single precision.
MAX_TARGET = 1e15  # The same for a row outside the sample, whose y may be far beyond its scale.
MIN_FREQUENCY = 1e-9  # For a class that the sample lacks, whose score must start somewhere finite.
SHARED_STEP = 1.5  # All classes move at once, so each takes a shorter step than it would alone.

HUBER_QUANTILE = 0.8  # So up to a fifth of the rows may be outliers.
MIN_DELTA = 1e-6  # Where most rows fit exactly, what is left of them is rounding.
# A fixed delta would take a large effect for outliers. So it is at least this fraction of the
# booster's threshold: a few rows that agree can then pass that together, and scattered outliers
# cannot.
DELTA_PER_THRESHOLD = 0.5
MIN_AGREEING = 5  # Fewer rows never could, so delta need not reach the very farthest.
# In typical deviations. Past it an error counts by its log, or one outlier would dominate.
FAR = 100


class SquaredError:
    """(y - F)^2 / 2. The other losses replace its methods."""

    link = "identity"  # Or "log". A classifier maps its own scores to probabilities.
    is_robust = False  # Whether it resists outliers in y, which then need no warning.
    is_quadratic = True  # Then the curvature never changes, and is tabulated only once.
    is_loosened = False  # Whether a high threshold has made it other than it will be in the end.
    max_step = np.inf  # The furthest that a Newton step may move a row's score.
    has_dispersion = True  # Whether the gradient's variance is free, or equals the curvature.

    def __init__(self, y: np.ndarray, weights: np.ndarray) -> None:
        centre, self.scale = centre_and_scale(y, weights)
        self.start = np.array([centre])

    def target(self, y: np.ndarray) -> np.ndarray:
        """y as the other methods take it."""
        z = np.clip(y / self.scale - self.start[0] / self.scale, -MAX_TARGET, MAX_TARGET)
        return z[None, :, None]

    def loosest_threshold(self, F: np.ndarray, z: np.ndarray) -> float:
        """The threshold at which the loss shows every effect at its full size."""
        return 0.0

    def adapt(
        self, F: np.ndarray, z: np.ndarray, weights: np.ndarray, threshold: float = 0.0
    ) -> None:
        """Tune the loss to the fit so far, and to the booster's threshold."""

    def given_others(self, F: np.ndarray, output: int) -> "SquaredError":
        """The loss as a function of one output, with the others held at F."""
        return self

    def derivatives(self, F: np.ndarray, z: np.ndarray) -> tuple[np.ndarray, np.ndarray | float]:
        """The gradient and the curvature."""
        return F - z, 1.0

    def curvature(self, F: np.ndarray, z: np.ndarray) -> np.ndarray:
        """The true curvature. That of `derivatives` may be larger, to keep the steps safe."""
        return np.ones((1, 1, 1))

    def weighted_derivatives(
        self, F: np.ndarray, z: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Both, times each row's weight in each lane."""
        g, h = self.derivatives(F, z)
        return g * weights, weights[None] if self.is_quadratic else h * weights

    def error(self, F: np.ndarray, z: np.ndarray) -> np.ndarray:
        """What cross-validation adds up."""
        return np.square(F - z)


class Huber(SquaredError):
    """Squared for the four fifths of the rows that fit best, and linear beyond them."""

    is_robust, is_quadratic = True, False

    def __init__(self, y: np.ndarray, weights: np.ndarray) -> None:
        self.start = np.array([_quantile(y, weights, 0.5)])
        gaps = np.abs(y - self.start)
        self.scale = _quantile(gaps[gaps > 0], weights[gaps > 0], 0.5) if gaps.any() else 1.0

    def loosest_threshold(self, F: np.ndarray, z: np.ndarray) -> float:
        farthest = np.sort(np.abs(F - z)[0, :, 0])[-MIN_AGREEING:]
        return float(farthest[0]) / DELTA_PER_THRESHOLD

    def adapt(
        self, F: np.ndarray, z: np.ndarray, weights: np.ndarray, threshold: float = 0.0
    ) -> None:
        usual = max(_quantile(np.abs(F - z)[0, :, 0], weights, HUBER_QUANTILE), MIN_DELTA)
        self.delta = max(usual, DELTA_PER_THRESHOLD * threshold)
        self.is_loosened = self.delta > usual

    def derivatives(self, F: np.ndarray, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        curvature = self.delta / np.maximum(np.abs(F - z), self.delta)
        return (F - z) * curvature, curvature

    def curvature(self, F: np.ndarray, z: np.ndarray) -> np.ndarray:
        # Only the rows within delta have any. Sharing it out keeps Newton's method stable.
        weights = self.derivatives(F, z)[1]
        return weights * (HUBER_QUANTILE / weights.mean())

    def error(self, F: np.ndarray, z: np.ndarray) -> np.ndarray:
        # Absolute, since delta changes, and errors of different rounds must compare.
        return FAR * np.log1p(np.abs(F - z) / FAR)


class Poisson(SquaredError):
    """exp(F) - y F."""

    link, is_quadratic, scale, max_step = "log", False, 1.0, MAX_STEP

    def __init__(self, y: np.ndarray, weights: np.ndarray) -> None:
        self.mean = centre_and_scale(y, weights)[0]
        if y.min() < 0 or self.mean <= 0:
            raise ValueError(
                "The Poisson loss needs y of 0 or more, and not all 0. Use another loss."
            )
        self.start = np.log([self.mean])

    def target(self, y: np.ndarray) -> np.ndarray:
        if (y < 0).any():
            raise ValueError("The Poisson loss needs y of 0 or more. Use another loss.")
        return (y / self.mean)[None, :, None]

    def derivatives(self, F: np.ndarray, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rate = np.exp(np.minimum(F, MAX_LOG_RATE))
        return rate - z, np.maximum(rate, (z - rate) / MAX_STEP)

    def curvature(self, F: np.ndarray, z: np.ndarray) -> np.ndarray:
        return np.exp(np.minimum(F, MAX_LOG_RATE))

    def error(self, F: np.ndarray, z: np.ndarray) -> np.ndarray:
        # Half the deviance, which is 0 where the rate equals y.
        return np.exp(np.minimum(F, MAX_LOG_RATE)) - z * (F + 1 - np.log(np.maximum(z, TINY)))


class LogLoss(SquaredError):
    """Minus the log of the true class's probability. Two classes share one score, the log odds."""

    is_robust, is_quadratic, has_dispersion, scale, max_step = True, False, False, 1.0, MAX_STEP

    def __init__(self, y: np.ndarray, weights: np.ndarray, n_classes: int) -> None:
        frequencies = np.bincount(y.astype(int), weights, n_classes) / weights.sum()
        logs = np.log(np.maximum(frequencies, MIN_FREQUENCY))
        self.classes = np.arange(n_classes) if n_classes > 2 else np.array([1])
        self.start = logs if n_classes > 2 else np.diff(logs)
        self.shift = self.start[:, None, None]

    def given_others(self, F: np.ndarray, output: int) -> "LogLoss":
        binary = copy.copy(self)
        if len(F) > 1:
            others = np.delete(F + self.shift, output, axis=0)
            binary.shift = self.shift[output] - logsumexp(others, axis=0)
        return binary

    def target(self, y: np.ndarray) -> np.ndarray:
        return (y == self.classes[:, None]).astype(float)[:, :, None]

    def _logs(self, F: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The scores, and the log of the sum of their exponentials over all classes."""
        F = F + self.shift
        if len(F) == 1:
            return F, np.maximum(F, 0) + np.log(1 + np.exp(-np.abs(F)))
        F -= F.max(axis=0)
        return F, np.log(np.exp(F).sum(axis=0, keepdims=True))

    def derivatives(self, F: np.ndarray, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        probability = np.exp(np.subtract(*self._logs(F)))
        curvature = probability * (1 - probability) * (1.0 if len(F) == 1 else SHARED_STEP)
        return probability - z, np.maximum(curvature, np.abs(probability - z) / MAX_STEP)

    def curvature(self, F: np.ndarray, z: np.ndarray) -> np.ndarray:
        probability = np.exp(np.subtract(*self._logs(F)))
        return probability * (1 - probability)

    def error(self, F: np.ndarray, z: np.ndarray) -> np.ndarray:
        F, total = self._logs(F)
        return total - (z * F).sum(axis=0)


def _quantile(values: np.ndarray, weights: np.ndarray, level: float) -> float:
    level *= 1 - 1e-9  # A tie goes to the lower value, whatever the unit of weight.
    return float(np.quantile(values, level, weights=weights, method="inverted_cdf"))


REGRESSION_LOSSES = {"squared_error": SquaredError, "huber": Huber, "poisson": Poisson}
