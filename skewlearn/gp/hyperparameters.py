"""The kernel's hyperparameters, by maximising the marginal likelihood under weak priors.

With K the kernel plus the noise, minus the log marginal likelihood is (z' K^-1 z + log det K) / 2.
L-BFGS minimises it over the logs of three numbers (a common rate, the signal and the noise), and
each bit's offset from the common rate. It also chooses among the interpretations of copies.

Where most rows are near 0 and a few are huge, the marginal likelihood gives high rates to whichever
bits those few hold, and predicts new rows worse than a constant would. The ranks of y have no such
peaks, so they may set the ratios of the rates.
"""

from typing import NamedTuple

import numpy as np
from scipy import optimize, stats

from skewlearn._threads import step_counter
from skewlearn.gp import kernel
from skewlearn.gp.measurements import Interpretation, Measurements
from skewlearn.gp.posterior import KernelPosterior, invert

# The logs of the common rate, the signal and the noise, for z of variance 1. The signal is above
# 1 because much of it is shared by all rows, and the noise starts at about a seventh.
N_SHARED = 3
TYPICAL_LOG_SIGNAL, TYPICAL_LOG_NOISE = 0.5, -2.0
SHARED_STDS = np.array([2.0, 1.5, 3.0])  # Wide: each allows a factor of 20 or more, either way.
OFFSET_STD = 1.0  # Narrower, since there is an offset for every bit, and few rows inform each.
# Far from anything that data choose, but near enough to keep K positive definite in floats.
SHARED_BOUNDS, OFFSET_BOUNDS = [(-16, 6), (-8, 8), (-14, 3)], (-10, 10)
# Each step inverts K. The gradient ends the search, not a plateau; 80 steps cap the time.
STOPPING = {"maxiter": 80, "ftol": 1e-10, "gtol": 1e-3}
MIN_NOISE = 1e-8  # Keeps the kernel positive definite where a row has very many repeats.
PRIOR_ODDS = 3  # In favour of the weights as given. It decides where y is uninformative.

MIN_ROWS_TO_JUDGE = 30  # Fewer errors often look uneven, even if normal.
ONE_IN = 50  # Of normal errors, the worst one in so many carry about 0.15 of the squares.
PEAKED_FRACTION = 0.3  # Twice that prompts a second fit, which costs only time.
EXPLAINED = 0.1  # A fit that leaves less of the variance has found what makes the peaks.
N_FOLDS = 3  # Tuning on two thirds of the rows, three times, takes about as long as on all once.
TIED_DECIMALS = 9  # Means of equal values differ by rounding, and must share a rank.


class Hyperparameters(NamedTuple):
    """Each bit's rate, and the variances of the signal and of one measurement."""

    rates: np.ndarray
    signal: float
    noise: float


def tune(
    data: Measurements, verbose: bool, proportions: np.ndarray | None = None
) -> tuple[Hyperparameters, float]:
    """The prior of lowest `cost`, and that cost. Any `proportions` fix the ratios of the rates."""
    offsets = np.zeros(data.X.shape[1])
    offset_bounds = [OFFSET_BOUNDS] * len(offsets)
    if proportions is not None:
        offsets = np.log(proportions) - np.log(proportions).mean()
        offset_bounds = [(offset, offset) for offset in offsets]
    start, bounds = np.append(_typical_logs(data), offsets), SHARED_BOUNDS + offset_bounds
    with step_counter(verbose, "Tuning the prior", "steps") as count_step:

        def step(logs: np.ndarray) -> tuple[float, np.ndarray]:
            count_step()
            return cost(logs, data)

        best = optimize.minimize(step, start, jac=True, bounds=bounds, options=STOPPING)
    return _prior(best.x), best.fun


def choose_interpretation(
    interpretations: list[Interpretation], n_rows: int, verbose: bool
) -> tuple[Interpretation, Hyperparameters]:
    """The most probable interpretation, and its hyperparameters from `n_rows` of its rows."""
    if len(interpretations) == 1 or not interpretations[0].tuned.scale:
        return interpretations[0], tune(interpretations[0].tuned.first(n_rows), verbose)[0]
    priors, costs = [], []
    for data, _ in interpretations:
        sample = data.first(n_rows)
        prior, cost_of_z = tune(sample, verbose)
        costs.append(_in_units_of_y(cost_of_z, sample))
        priors.append(prior)
    costs[0] -= np.log(PRIOR_ODDS)
    best = int(np.argmin(costs))
    return interpretations[best], priors[best]


def condition(data: Measurements, prior: Hyperparameters) -> KernelPosterior:
    """The process with this prior, given these measurements."""
    noise_of_means = np.maximum(prior.noise / data.precisions, MIN_NOISE)
    true_noise = None if data.true_precisions is None else prior.noise / data.true_precisions
    return KernelPosterior(
        data.X, data.z, noise_of_means, prior.rates, prior.signal, true_noise=true_noise
    )


def cost(logs: np.ndarray, data: Measurements) -> tuple[float, np.ndarray]:
    """Minus the log of the marginal likelihood times the logs' own priors, and its gradient."""
    value, gradient = _negative_log_likelihood(logs, data)
    gaps = np.append(logs[:N_SHARED] - _typical_logs(data), logs[N_SHARED:])
    prior_gradient = gaps / np.append(SHARED_STDS, np.full(data.X.shape[1], OFFSET_STD)) ** 2
    return value + prior_gradient @ gaps / 2, gradient + prior_gradient


def _in_units_of_y(cost_of_z: float, data: Measurements) -> float:
    """A cost comparable between interpretations, though each has its own z and precisions."""
    n_observations = len(data.z) + data.within_dof
    return cost_of_z + data.within_constant + n_observations * np.log(data.scale)


def _prior(logs: np.ndarray) -> Hyperparameters:
    signal, noise = np.exp(logs[1:N_SHARED]).tolist()
    return Hyperparameters(np.exp(logs[0] + logs[N_SHARED:]), signal, noise)


def _typical_logs(data: Measurements) -> np.ndarray:
    """The typical rate puts two typical rows at a distance of a half."""
    differing_bits = max(2 * data.X.nnz / len(data.z), 1)
    return np.array([-np.log(differing_bits * 2), TYPICAL_LOG_SIGNAL, TYPICAL_LOG_NOISE])


def _negative_log_likelihood(logs: np.ndarray, data: Measurements) -> tuple[float, np.ndarray]:
    """Minus the log marginal likelihood, and its gradient in each of the logs."""
    X, z, (rates, signal, noise) = data.X, data.z, _prior(logs)
    C = kernel.correlation(X, X, rates)
    noise_of_means = noise / data.precisions
    inverse, half_log_determinant = invert(1 + signal * C + np.diag(noise_of_means))
    solved = inverse @ z
    value = z @ solved / 2 + half_log_determinant
    value += (data.within_squares / noise + data.within_dof * logs[2]) / 2

    G = inverse - np.outer(solved, solved)  # Twice the gradient in K.
    from_means = G.diagonal() @ noise_of_means
    by_noise = (from_means - data.within_squares / noise + data.within_dof) / 2
    by_signal, by_rates = kernel.gradient(X, C, G, rates, signal)
    return value, np.append([by_rates.sum(), by_signal, by_noise], by_rates)


def tail_fraction(squares: np.ndarray) -> tuple[int, float]:
    """The number of the worst few squared errors, and their fraction of the sum."""
    n_worst = len(squares) // ONE_IN + 1
    return n_worst, np.sort(squares)[-n_worst:].sum() / squares.sum()


def guard_against_peaks(
    data: Measurements, prior: Hyperparameters, verbose: bool
) -> Hyperparameters:
    """This prior or, if it leaves peaks unexplained, one whose bits are weighed on ranks."""
    if len(data.z) < MIN_ROWS_TO_JUDGE or not _are_peaked(_discounted(data.z**2, data)):
        return prior
    squares = _squared_errors(data, prior)
    if squares.mean() < EXPLAINED or not _are_peaked(squares):
        return prior
    on_ranks, _ = tune(_ranked(data), verbose)
    steadier, _ = tune(data, verbose, proportions=on_ranks.rates)
    to_beat = _squared_errors(data, steadier).sum()
    # The first test is free, but optimistically biased: the rates were tuned on the rows left out.
    if squares.sum() < to_beat and _held_out_error(data, verbose) < to_beat:
        return prior
    return steadier


def _are_peaked(squares: np.ndarray) -> bool:
    return bool(squares.any()) and tail_fraction(squares)[1] > PEAKED_FRACTION


def _held_out_error(data: Measurements, verbose: bool) -> float:
    """The sum of `_squared_errors`, each under a prior that was tuned without that row."""
    folds = np.arange(len(data.z)) % N_FOLDS
    total = 0.0
    for fold in range(N_FOLDS):
        prior, _ = tune(data.take(folds != fold), verbose)
        total += _squared_errors(data, prior)[folds == fold].sum()
    return total


def _squared_errors(data: Measurements, prior: Hyperparameters) -> np.ndarray:
    """Each row's squared leave-one-out error."""
    weights, diagonal = condition(data, prior).solved
    return _discounted((weights / diagonal) ** 2, data)


def _discounted(squares: np.ndarray, data: Measurements) -> np.ndarray:
    """The squares, scaled down in rows of low precision, where large values are expected."""
    return squares * np.minimum(data.precisions, 1)


def _ranked(data: Measurements) -> Measurements:
    """Standardised ranks in place of z. The spread of the repeats does not estimate their noise."""
    ranks = stats.rankdata(data.z.round(TIED_DECIMALS))
    return data._replace(z=stats.zscore(ranks), within_squares=0.0, within_dof=0.0)
