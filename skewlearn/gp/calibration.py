"""The likelihood's parameters, estimated from the leave-one-out (cavity) distributions.

The objective is the sum of the rows' log Z, plus weak normal priors. The finished fit's
leave-one-out errors then correct its mean, set a new row's noise, and test its intervals.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import optimize, special, stats

from skewlearn.gp.likelihood import (
    UNBOUNDED,
    KnownErrors,
    Link,
    Targets,
    denoised,
    log_density,
)
from skewlearn.gp.posterior import Normal

# Each field's typical value for y of variance 1, and its prior standard deviation: of the log, if
# it is positive. The floor and the ceiling are typically at the ends of y.
PRIORS = {
    "floor": (0.0, 2.0),
    "ceiling": (0.0, 2.0),
    "shift": (0.0, 5.0),
    "softness": (0.3, 1.0),
    "scale": (1.0, 2.0),
    "jitter": (0.15, 1.5),
    "noise": (0.4, 1.5),
    "tilt": (1.0, 1.5),
    "freedom": (4.0, 1.0),
}
TYPICAL = {name: value for name, (value, _) in PRIORS.items()}
ASYMPTOTES = ("floor", "ceiling")
SIGNED = (*ASYMPTOTES, "shift")
CURVE = (*SIGNED, "softness", "scale")
FLOOR_QUANTILE = 0.02  # A floor usually holds many rows, whose noise reaches below it.
FIRST_JITTER = 0.4  # It falls more readily than it rises.
MIN_HEIGHT = 0.05  # From the floor to the ceiling, so that the curve still rises.
NEARLY_NORMAL = 48.0
# The noise is kept above this fraction of the held-out error. Otherwise the fit would spend itself
# on tiny differences among rows at the floor, and learn less about the peaks.
MIN_NOISE_FRACTION, MIN_NOISE = 0.1, 1e-3
MIN_ROWS_TO_JUDGE = 30  # Fewer errors often look uneven, even if normal.
# Of normal errors, the worst one in so many carry about 0.15 of the squares. Twice that is a peak.
ONE_IN, PEAKED_FRACTION = 50, 0.3

N_QUANTILES, QUANTILES_WEIGHT = 1000, 100  # Those of y that set the first curve, and their weight.
TUNING_ROWS = 2500  # Plenty for nine numbers.
DIFFERENCE = 1e-4  # The step of the finite differences.
NEGLIGIBLE = 0.3  # A step of so many standard errors is not worth taking.
MAX_STEP = 1.0  # In any one field. The cavities were formed under the old link, and hold near it.
FAR = 2.0  # An asymptote beyond this z-score of y takes steps in proportion to its distance.
# An end must raise the score by this much, as AIC asks of three numbers. Otherwise it would flatten
# every prediction beyond the range of y.
ASYMPTOTE_PENALTY = 3.0
MAX_ERROR_RATIO = 1.01  # It also stays if the error would rise by more, as with rare peaks.
REFIT_STEPS, MAX_LOSS_TO_REFIT = 3, 60.0  # What the other fields can make up for an end's loss.

ROWS_PER_KNOT, MAX_KNOTS = 250, 20  # A knot's noise then adds under 0.4% to the squared error.
MIN_GROUP = 10  # Fewer errors do not show their own spread.
AIC_PENALTY = 2.0  # The squared standard errors that a mean error must pass, as AIC asks.
NOISE_STEPS = 12  # At most. It starts near its answer, and stops when no step helps.
# The fraction of the noise floor that stays. With none, rows tied at the floor would just miss.
NOISE_FLOOR_KEPT = 0.1

TEST_LEVEL = 1e-3  # Of the binomial test on the number of rows outside their intervals.
# Checks on groups of rows in order of prediction, since an average can hide the best variants: the
# number of groups, the fraction that an interval should miss, and the fraction that it may.
CHECKS = ((1, 0.05, 0.1), (5, 0.05, 0.2), (1, 0.001, 0.02))
# Fewer misses matter too, if they are far out and hold this fraction of all the squared error.
FAR_OUT, MOST_OF_THE_ERROR = 1e-3, 0.5


def straight(noise: float, y: np.ndarray) -> Link:
    """The identity link, with nearly normal noise of this standard deviation."""
    ends = {"floor": -UNBOUNDED, "ceiling": UNBOUNDED, "lowest": y.min(), "highest": y.max()}
    noisy = {"jitter": 0.0, "noise": noise, "min_noise": 0.0, "freedom": NEARLY_NORMAL}
    return Link(**TYPICAL | ends | noisy)


def tail_fraction(squares: np.ndarray) -> tuple[int, float]:
    """The number of the worst few squared errors, and their fraction of the sum."""
    n_worst = len(squares) // ONE_IN + 1
    return n_worst, np.sort(squares)[-n_worst:].sum() / squares.sum()


def refit(link: Link, data: Targets, cavity: Normal, error: float) -> Link:
    """The link after one step, given the held-out mean squared error."""
    link = replace(link, min_noise=max(MIN_NOISE_FRACTION * error**0.5, MIN_NOISE))
    return improve(link, free_fields(link), data, cavity)


def first_links(y: np.ndarray) -> list[Link]:
    """Where to start. A few y far from the rest may be peaks or outliers, so each gets a start."""
    lowest, highest = float(np.quantile(y, FLOOR_QUANTILE)), float(y.max())
    link = Link(**TYPICAL | {"jitter": FIRST_JITTER}, min_noise=0.0, lowest=lowest, highest=highest)
    starts = [_fitted_to_quantiles(link, y)]
    if len(y) >= MIN_ROWS_TO_JUDGE and y.any() and tail_fraction(y**2)[1] > PEAKED_FRACTION:
        low, middle, high = np.quantile(y, special.ndtr([-1, 0, 1]))
        if std := (high - low) / 2:  # The bulk's own: a line through it, in its units.
            in_units = {name: std * getattr(link, name) for name in ("scale", "softness", "noise")}
            line = replace(link, shift=middle / std, **in_units)
            starts.append(replace(line, floor=y.min(), ceiling=highest))
    return starts


def _fitted_to_quantiles(link: Link, y: np.ndarray) -> Link:
    """The curve that turns a standard normal latent into values distributed as y."""
    link = replace(link, floor=link.lowest, ceiling=max(link.highest, link.lowest + MIN_HEIGHT))
    n_quantiles = min(len(y), N_QUANTILES)
    levels = (np.arange(n_quantiles) + 0.5) / n_quantiles
    latent, quantiles = special.ndtri(levels), np.quantile(y, levels, method="hazen")

    def cost(step: np.ndarray) -> float:
        moved = _moved(link, CURVE, step)
        misfit = QUANTILES_WEIGHT * np.mean((moved.curve(latent) - quantiles) ** 2)
        return misfit + np.sum(_from_typical(moved, CURVE) ** 2)

    best = optimize.minimize(cost, np.zeros(len(CURVE)), method="L-BFGS-B", jac="3-point")
    return _moved(link, CURVE, best.x)


def tuning_sample(n_measured: int) -> np.ndarray:
    """The places of an even sample of so many measurements."""
    return np.linspace(0, n_measured - 1, min(n_measured, TUNING_ROWS)).round().astype(int)


def free_fields(link: Link) -> list[str]:
    """What there is to tune while the latent is fitted. A straight link has no curve to choose."""
    ends = [end for end in ASYMPTOTES if abs(getattr(link, end)) < UNBOUNDED]
    return [*ends, "softness", "shift", "scale", "jitter", "noise", "tilt"] if ends else ["noise"]


def improve(
    link: Link, fields: Sequence[str], data: Targets, cavity: Normal, n_steps: int = 1
) -> Link:
    """The link after some bounded steps of L-BFGS in these fields."""

    def densities(step: np.ndarray) -> np.ndarray:
        return log_density(_moved(link, fields, step), data, cavity)

    # The outer product of the rows' scores estimates the Hessian, and so preconditions the search.
    scores = optimize.approx_fprime(np.zeros(len(fields)), densities, DIFFERENCE)
    scores = scores.reshape(-1, len(fields))
    hessian = scores.T @ scores + np.diag([PRIORS[name][1] ** -2 for name in fields])
    whitening = np.linalg.inv(np.linalg.cholesky(hessian)).T
    ends = [abs(getattr(link, name)) / FAR if name in ASYMPTOTES else 0 for name in fields]

    def bounded(whitened: np.ndarray) -> np.ndarray:
        longest = n_steps * MAX_STEP * np.maximum(ends, 1)
        return longest * np.tanh(whitening @ whitened / longest)

    def cost(whitened: np.ndarray) -> float:
        gaps = _from_typical(_moved(link, fields, bounded(whitened)), fields)
        return gaps @ gaps / 2 - densities(bounded(whitened)).sum()

    # With bounds, however wide, the first step is Newton's and not one of unit length.
    options = {"maxiter": n_steps, "eps": DIFFERENCE, "gtol": NEGLIGIBLE}
    start, bounds = np.zeros(len(fields)), [(-UNBOUNDED, UNBOUNDED)]
    best = optimize.minimize(cost, start, method="L-BFGS-B", bounds=bounds, options=options)
    return _moved(link, fields, bounded(best.x))


def without_idle_asymptotes(link: Link, data: Targets, cavity: Normal) -> Link:
    """The link less any floor or ceiling that the data do not support."""
    for end, far in (("floor", -UNBOUNDED), ("ceiling", UNBOUNDED)):
        score = log_density(link, data, cavity).sum()
        simpler = replace(link, **{end: far})
        if end in free_fields(link) and _loss(score, simpler, data, cavity) < MAX_LOSS_TO_REFIT:
            others = [name for name in free_fields(link) if name != end]
            simpler = improve(simpler, others, data, cavity, REFIT_STEPS)
            before, after = (
                np.sum((data.y - one.moments(cavity).mean) ** 2) for one in (link, simpler)
            )
            is_unsupported = _loss(score, simpler, data, cavity) < ASYMPTOTE_PENALTY
            if is_unsupported and after <= MAX_ERROR_RATIO * before:
                link = simpler
    return link


def _loss(score: float, link: Link, data: Targets, cavity: Normal) -> float:
    return score - log_density(link, data, cavity).sum()


def _moved(link: Link, fields: Sequence[str], steps: np.ndarray) -> Link:
    """The link with a step added to each field, or to its log."""
    new = {
        name: getattr(link, name) + step if name in SIGNED else getattr(link, name) * np.exp(step)
        for name, step in zip(fields, steps, strict=True)
    }
    link = replace(link, **new)
    return replace(link, ceiling=max(link.ceiling, link.floor + MIN_HEIGHT))


def _from_typical(link: Link, fields: Sequence[str]) -> np.ndarray:
    """How far each field is from its typical value, in prior standard deviations."""
    ends = {"floor": link.lowest, "ceiling": link.highest}
    gaps = []
    for name in fields:
        value, (typical, std) = getattr(link, name) - ends.get(name, 0), PRIORS[name]
        gaps.append((value - typical if name in SIGNED else np.log(value / typical)) / std)
    return np.array(gaps)


def corrections(predicted: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Knots, and what to add to a prediction at each so that it is the mean of y.

    Noise with heavy tails follows the bulk of the rows, which misses the mean if errors are skewed.
    Each knot has the mean error of a group of rows, shrunk so that an insignificant one vanishes.
    """
    order = np.argsort(predicted, kind="stable")
    predicted, errors = predicted[order], (y - predicted)[order]
    # The groups are even in rank plus value, so that a few high rows get knots of their own.
    values = (predicted - predicted[0]) / (np.ptp(predicted) or 1)
    places = np.linspace(0, 1, len(y)) + values
    n_knots = min(len(y) // ROWS_PER_KNOT + 1, MAX_KNOTS)
    cuts = np.searchsorted(places, np.linspace(0, 2, n_knots + 1)[1:-1])
    groups = [rows for rows in np.split(np.arange(len(y)), cuts) if len(rows) >= MIN_GROUP]
    knots = []
    for rows in groups:
        mean, threshold = errors[rows].mean(), AIC_PENALTY * errors[rows].var() / len(rows)
        shrunk = mean - threshold / mean if mean**2 > threshold else 0
        knots.append([predicted[rows].mean(), shrunk])
    return np.transpose(knots or [[0.0, 0.0]])


def for_new_measurements(link: Link, data: Targets, held_out: Normal) -> tuple[Link, KnownErrors]:
    """The noise as it is, without most of the fit's minimum; and the errors that rows come with."""
    link = replace(link, min_noise=NOISE_FLOOR_KEPT * link.min_noise)
    link = improve(link, ["noise", "tilt", "freedom"], data, held_out, NOISE_STEPS)
    heights = denoised(link, data, held_out)
    order = np.argsort(heights, kind="stable")
    return link, KnownErrors(heights[order], data.errors[order])


def describe_miscalibration(link: Link, data: Targets, held_out: Normal) -> str:
    """A warning if rows, in order of prediction, miss their held-out intervals often or far."""
    if len(data.y) < MIN_ROWS_TO_JUDGE:
        return ""
    below = link.cdf(*data, held_out)
    tails = 2 * np.minimum(below, 1 - below)  # Each row's two-sided tail probability.
    squares = (data.y - link.moments(held_out).mean) ** 2
    if not (fault := _too_many_misses(tails) or _too_far(tails, squares)):
        return ""
    return (
        f"The intervals cannot be trusted: when each row is predicted from the rest, {fault}. "
        "y may have peaks that too few rows show. Look at plot.link(model); give y_err, try the "
        "logarithm of y, or measure more rows."
    )


def _too_many_misses(tails: np.ndarray) -> str | None:
    for n_groups, promised, allowed in CHECKS:
        for group in np.array_split(tails, n_groups):
            missed = group < promised
            if missed.mean() > allowed and _is_significant(missed.sum(), len(group), promised):
                which = "rows" if n_groups == 1 else "the rows in one part of the range"
                return f"{missed.mean():.0%} of {which} miss their {100 - 100 * promised:g}% ones"
    return None


def _too_far(tails: np.ndarray, squares: np.ndarray) -> str | None:
    is_far = tails < FAR_OUT
    n_far, fraction = is_far.sum(), squares[is_far].sum() / (squares.sum() or 1)
    if fraction > MOST_OF_THE_ERROR and _is_significant(n_far, len(tails), tails[is_far].max()):
        return f"{n_far} of {len(tails):,} lie far outside, with {fraction:.0%} of all the error"
    return None


def _is_significant(n_missed: int, n_rows: int, probability: float) -> bool:
    return bool(stats.binom.sf(n_missed - 1, n_rows, probability) < TEST_LEVEL)
