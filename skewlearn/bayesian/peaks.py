"""A prior that a few tall peaks cannot bend.

Where most rows are near 0 and a few are huge, the marginal likelihood gives high rates to whichever
bits those few hold. That excuses their errors, but it predicts new rows worse than a constant
would. The ranks of y have no peaks, and tell better which bits matter.
"""

import numpy as np
from scipy import stats

from skewlearn.bayesian.measurements import Measurements
from skewlearn.bayesian.tuning import Prior, condition, tune

MIN_ROWS_TO_JUDGE = 30  # Fewer errors look uneven by chance.
ONE_IN = 50  # Of normal errors, the worst one in so many carry about 0.15 of the squares.
PEAKED_SHARE = 0.3  # Twice that is worth a second look, which costs only time.
EXPLAINED = 0.1  # A fit that leaves less of the variance has found what makes the peaks.
N_FOLDS = 3  # Tuning on two thirds of the rows, three times, takes about as long as on all once.
TIED_DECIMALS = 9  # Means of equal values differ by rounding, and must share a rank.


def worst_share(squares: np.ndarray) -> tuple[int, float]:
    """The number of the worst few squared errors, and their share of the sum."""
    n_worst = len(squares) // ONE_IN + 1
    return n_worst, np.sort(squares)[-n_worst:].sum() / squares.sum()


def guard_against_peaks(data: Measurements, prior: Prior, verbose: bool) -> Prior:
    """This prior or, if it leaves peaks unexplained, one whose bits are weighed on ranks."""
    if len(data.z) < MIN_ROWS_TO_JUDGE or not _are_peaked(_discounted(data.z**2, data)):
        return prior
    squares = _squared_errors(data, prior)
    if squares.mean() < EXPLAINED or not _are_peaked(squares):
        return prior
    on_ranks, _ = tune(_ranked(data), verbose)
    steadier, _ = tune(data, verbose, proportions=on_ranks.rates)
    to_beat = _squared_errors(data, steadier).sum()
    # The first test is free, but flatters rates that were tuned on the very rows left out.
    if squares.sum() < to_beat and _held_out_error(data, verbose) < to_beat:
        return prior
    return steadier


def _are_peaked(squares: np.ndarray) -> bool:
    return bool(squares.any()) and worst_share(squares)[1] > PEAKED_SHARE


def _held_out_error(data: Measurements, verbose: bool) -> float:
    """The sum of `_squared_errors`, each under a prior that was tuned without that row."""
    folds = np.arange(len(data.z)) % N_FOLDS
    total = 0.0
    for fold in range(N_FOLDS):
        prior, _ = tune(data.take(folds != fold), verbose)
        total += _squared_errors(data, prior)[folds == fold].sum()
    return total


def _squared_errors(data: Measurements, prior: Prior) -> np.ndarray:
    """Each row's squared leave-one-out error."""
    weights, diagonal = condition(data, prior).solved
    return _discounted((weights / diagonal) ** 2, data)


def _discounted(squares: np.ndarray, data: Measurements) -> np.ndarray:
    """A large value is no surprise in a row whose weight says that it is vague."""
    return squares * np.minimum(data.precisions, 1)


def _ranked(data: Measurements) -> Measurements:
    """Standardised ranks in place of z. The spread of the repeats says nothing of their noise."""
    ranks = stats.rankdata(data.z.round(TIED_DECIMALS))
    return data._replace(z=stats.zscore(ranks), within_squares=0.0, within_freedom=0.0)
