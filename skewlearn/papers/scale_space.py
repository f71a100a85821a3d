"""The boosting paper's Algorithm 1, its baselines, and its search for a bump, ``bestkernelfit``.

A window slides along each feature and proposes a bump wherever it stops. Each bump is scored only
where it is not negligible, so a search takes time in proportion to the rows, at any scale.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from skewlearn._numba import compiled
from skewlearn._threads import in_threads, progress
from skewlearn._validation import checks
from skewlearn._validation.columns import Format, read_columns
from skewlearn._validation.diagnostics import describe_outliers
from skewlearn._validation.duplicates import hash_rows
from skewlearn._validation.frames import as_table, check_columns, column_names
from skewlearn._validation.weights import centre_and_scale, check_weights

_STEPS = 8  # A window moves by an eighth of its length, so neighbouring bumps overlap closely.
_CUTOFF = 8.0  # This many widths from its centre a bump is below 2e-14, and the search skips it.
_BLOCK = 2**21  # Heights computed in one call: a few milliseconds, so Ctrl-C gets through.
_TIE = 1e-9  # Gains this close, in proportion, are equal.
_THREADED_VALUES = 20_000  # Fewer are searched sooner than threads start.
_SQUARINGS = 8  # Within reach, seven terms of exp's series are enough for an exponent over 2^8.
_SHRUNK_EXPONENT = -0.5 / 2**_SQUARINGS


class ScaleSpaceBooster(checks.Regressor, BaseEstimator):
    r"""Park and Reddy's booster: a sum of Gaussian bumps, fitted from wide to narrow.

    .. math:: F(x) = \bar y + \sum_t a_t \exp\left(-\frac{(x_{j_t} - c_t)^2}{2 s_t^2}\right)

    Each round slides a window of m sorted rows along every feature, and adds the bump that most
    lowers the squared error. This is the reference for the paper, and it overfits noisy data:
    for daily use there is `MultiscaleBoostRegressor`.

    Parameters
    ----------
    n_rounds : int
        The number of bumps.
    schedule : {"scale-space", "static", "random", "exhaustive"}
        The windows that a round tries. "scale-space" starts with all N rows, tries the last
        round's window and half of it, and never widens again. "static" always uses `window`.
        "random" draws one of N, N/2, N/4, ..., `min_window`, and "exhaustive" tries them all.
    min_window : int
        The number of rows at which halving stops.
    window : int or None
        The rows in a window of the "static" schedule (N at most). Other schedules ignore it.
    random_state : int, Generator or None
        The seed of the "random" schedule.
    verbose : bool
        Show a progress bar.

    Attributes
    ----------
    intercept_ : float
        The mean of y.
    features_, centres_, widths_, amplitudes_ : ndarray of shape (n_rounds,)
        Each round's column j, centre c, width s and amplitude a, in the units of the data.
    windows_ : ndarray of shape (n_rounds,)
        Each round's window m, in rows.
    kinds_ : list of str
        Whether each column held "numbers", "dates" or "durations". The last two count days.
    n_features_in_, feature_names_in_
        The number of columns, and their names if X had any.

    Notes
    -----
    The paper leaves the search undefined. Here a window reaches m/2 rows to each side of its
    centre, which moves by m/8 rows from one end of the data to the other. The width is half the
    window's span, and at least half the distance to the nearest other value. The amplitude is by
    least squares, on the signed residual of all rows. Far outside the training range, predictions
    return to the mean.

    Examples
    --------
    >>> from skewlearn import ScaleSpaceBooster, datasets
    >>> X, y = datasets.load("gauss3", return_X_y=True)
    >>> model = ScaleSpaceBooster(n_rounds=10).fit(X, y)
    >>> model.score(X, y) > 0.98
    True
    """

    _formats: list[Format]

    def __init__(
        self,
        *,
        n_rounds: int = 50,
        schedule: str = "scale-space",
        min_window: int = 2,
        window: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.n_rounds = n_rounds
        self.schedule = schedule
        self.min_window = min_window
        self.window = window
        self.random_state = random_state
        self.verbose = verbose

    @checks.atomic
    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to numbers or dates. Windows count weight, in units of the median distinct row's."""
        checks.check_number("n_rounds", self.n_rounds, whole=True)
        checks.check_number("min_window", self.min_window, 1, whole=True)
        schedules = ("scale-space", "static", "random", "exhaustive")
        checks.check_option("schedule", self.schedule, schedules)
        if self.schedule == "static":
            checks.check_number("window", self.window, 1, whole=True)
        checks.check_row_order(X, y, sample_weight)
        table = read_numbers(self, X, reset=True)
        targets = checks.check_target(y, len(table))
        weights = check_weights(sample_weight, len(table))
        checks.warn(describe_outliers(list(table.T), targets, weights, y, X))
        X, y, weights = _weighted_rows(table, targets, weights)

        self.intercept_, scale = centre_and_scale(y, weights)
        residual = y / scale - self.intercept_ / scale
        search, rng = BumpSearch(X, weights), checks.generator(self.random_state)
        grid = [round(weights.sum())]
        while grid[-1] > self.min_window:
            grid.append(max(grid[-1] // 2, int(self.min_window)))

        window, rounds = grid[0], []
        for _ in progress(range(self.n_rounds), self.verbose, "Boosting"):
            windows = self._windows(grid, window, rng)
            feature, centre, width, window = search.best(residual, windows)
            heights = bump(X[:, feature], centre, width)
            amplitude = np.sum(weights * heights * residual) / np.sum(weights * heights**2)
            residual -= amplitude * heights
            rounds.append((feature, centre, width, amplitude * scale, window))

        record = np.array(rounds, dtype=float).reshape(-1, 5).T.copy()
        self.centres_, self.widths_, self.amplitudes_ = record[1:4]
        self.features_, self.windows_ = record[[0, 4]].astype(np.int64)
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Predict with every round."""
        check_is_fitted(self)
        X = read_numbers(self, X)
        return self.intercept_ + sum(bump_of_each_round(self, X), np.zeros(len(X)))

    def staged_predict(self, X: ArrayLike) -> Iterator[np.ndarray]:
        """Yield the prediction after each round, from the first to the last."""
        check_is_fitted(self)
        X = read_numbers(self, X)
        total = np.zeros(len(X))
        for heights in bump_of_each_round(self, X):
            total += heights
            yield self.intercept_ + total

    def _windows(self, grid: list[int], last: int, rng: np.random.Generator) -> list[int]:
        """The windows that compete in one round."""
        if self.schedule == "scale-space":
            return grid[grid.index(last) :][:2]
        if self.schedule == "random":
            return [grid[rng.integers(len(grid))]]
        if self.schedule == "static" and self.window is not None:
            return [min(int(self.window), grid[0])]
        return grid

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def read_numbers(model: ScaleSpaceBooster, X: Any, *, reset: bool = False) -> np.ndarray:
    """X as finite floats, or an error that names the column."""
    table = as_table(X)
    check_columns(model, table, reset=reset)
    columns, formats = read_columns(table, None if reset else model._formats)
    if reset:
        model._formats, model.kinds_ = formats, [format.kind for format in formats]
    for name, x in zip(column_names(table) or range(len(columns)), columns, strict=True):
        if x.dtype == object or np.isnan(x).any():
            raise ValueError(
                f"Column {name!r} contains {'labels' if x.dtype == object else 'NaN'}, but "
                "must hold numbers. Convert or fill it, or use MultiscaleBoostRegressor, which "
                "takes categories and missing values."
            )
    return np.array(columns).T


def bump_of_each_round(model: ScaleSpaceBooster, X: np.ndarray) -> Iterator[np.ndarray]:
    """What each round adds at the rows that `read_numbers` gave."""
    for t, feature in enumerate(model.features_):
        yield model.amplitudes_[t] * bump(X[:, feature], model.centres_[t], model.widths_[t])


def _weighted_rows(
    X: np.ndarray, y: np.ndarray, weights: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows that count, and their weights in a unit that makes repeats and any scale alike."""
    weights = np.ones(len(y)) if weights is None else weights / weights.max()
    X, y, weights = X[weights > 0], y[weights > 0], weights[weights > 0]
    totals = np.bincount(pd.factorize(hash_rows([*X.T, y]))[0], weights)
    return X, y, weights / np.quantile(totals, 0.5, method="lower")


def bump(x: np.ndarray, centre: float, width: float) -> np.ndarray:
    """exp(-((x - centre) / width)^2 / 2)."""
    with np.errstate(over="ignore"):  # An infinite distance rightly gives 0.
        return np.exp(-0.5 * ((x - centre) / width) ** 2)


class Candidates(NamedTuple):
    """The bumps of one window size. All but `width` are indices of distinct values."""

    centre: np.ndarray
    width: np.ndarray
    first: np.ndarray
    stop: np.ndarray


def slide(values: np.ndarray, counts: np.ndarray, window: int) -> Candidates:
    """Slide a window of so many rows along one feature's distinct values, seen `counts` times.

    Working on distinct values makes weights the same as repeated rows, at no cost for repeats.
    """
    ends = np.cumsum(counts).round(6)  # Value i takes the sorted places starts[i] to ends[i] - 1.
    starts = np.append(0, ends[:-1])
    step = max(window // _STEPS, 1)
    visited = np.ceil(starts / step) * step < ends
    visited[[0, -1]] = True
    centre = np.flatnonzero(visited)

    middle = (starts + ends - 1)[centre] // 2
    edges = np.searchsorted(ends[:-1], [middle - window // 2, middle + window // 2], side="right")
    halves = values / 2  # Their differences cannot overflow.
    gaps = np.diff(halves, prepend=-np.inf, append=np.inf)
    floor = np.minimum(gaps[:-1], gaps[1:]).clip(min=np.finfo(float).tiny)
    width = np.maximum(halves[edges[1]] - halves[edges[0]], floor[centre])

    with np.errstate(over="ignore"):
        first = np.searchsorted(values, values[centre] - _CUTOFF * width)
        stop = np.searchsorted(values, values[centre] + _CUTOFF * width, side="right")
    return Candidates(centre, width, first, stop)


@compiled(fastmath={"reassoc", "contract"})
def _gains(
    values: np.ndarray, counts: np.ndarray, sums: np.ndarray, bumps: Candidates
) -> np.ndarray:
    """The drop in squared error, (g . r)^2 / (g . g), that each bump g would bring."""
    gains = np.empty(len(bumps.centre))
    for k in range(len(gains)):
        near = slice(bumps.first[k], bumps.stop[k])
        x, n, r = values[near], counts[near], sums[near]
        centre, sharpness = values[bumps.centre[k]], 1 / bumps.width[k]
        dot = norm = 0.0
        for i in range(len(x)):
            z = min(abs(x[i] - centre) * sharpness, _CUTOFF)
            # exp as a series, squared again and again. Unlike a call to exp, this is vectorised.
            u = z * z * _SHRUNK_EXPONENT
            tail = 1 / 6 + u * (1 / 24 + u * (1 / 120 + u * (1 / 720)))
            g = 1 + u * (1 + u * (1 / 2 + u * tail))
            for _ in range(_SQUARINGS):
                g *= g
            dot += g * r[i]
            norm += g * g * n[i]
        gains[k] = dot * dot / norm
    return gains


class BumpSearch:
    """The features sorted once, with ties pooled, and laid end to end for one compiled loop."""

    def __init__(self, X: np.ndarray, weights: np.ndarray) -> None:
        self.weights = weights
        self.features = np.flatnonzero((X[0] != X).any(axis=0))  # A constant has no scale.
        self.columns = [np.unique(X[:, j], return_inverse=True) for j in self.features]
        self.offsets = np.cumsum([0, *(len(values) for values, _ in self.columns)])
        self.values = np.concatenate([[], *(values for values, _ in self.columns)])
        self.counts = self._pool(weights)
        self.candidates: dict[int, list[Candidates]] = {}

    def _pool(self, per_row: np.ndarray) -> np.ndarray:
        return np.concatenate([[], *(np.bincount(codes, per_row) for _, codes in self.columns)])

    def _blocks(self, window: int) -> list[Candidates]:
        """Every feature's bumps for this window, in blocks of about equal work."""
        if window not in self.candidates:
            parts = []
            for start, end in zip(self.offsets[:-1], self.offsets[1:], strict=True):
                part = slide(self.values[start:end], self.counts[start:end], window)
                parts.append(
                    (part.centre + start, part.width, part.first + start, part.stop + start)
                )
            whole = Candidates(*map(np.concatenate, zip(*parts, strict=True)))
            cuts = np.flatnonzero(np.diff(np.cumsum(whole.stop - whole.first) // _BLOCK)) + 1
            pieces = zip(*(np.split(field, cuts) for field in whole), strict=True)
            self.candidates[window] = [Candidates(*piece) for piece in pieces]
        return self.candidates[window]

    def best(self, residual: np.ndarray, windows: list[int]) -> tuple[int, float, float, int]:
        """The feature, centre, width and window of the bump that most lowers the squared error.

        Ties go to the smaller window, as in the paper, then the first feature and lowest centre.
        """
        if not self.columns:
            return 0, 0.0, np.inf, min(windows)  # Only a flat bump is left.
        sums = self._pool(self.weights * residual)
        jobs = [(window, bumps) for window in sorted(windows) for bumps in self._blocks(window)]

        def score(job: tuple[int, Candidates]) -> np.ndarray:
            return _gains(self.values, self.counts, sums, job[1])

        worth_threads = len(self.values) > _THREADED_VALUES
        gains = in_threads(score, jobs) if worth_threads else [score(job) for job in jobs]
        enough = max(block.max() for block in gains) * (1 - _TIE)
        job = next(i for i, block in enumerate(gains) if block.max() >= enough)
        (window, bumps), k = jobs[job], np.argmax(gains[job] >= enough)
        feature = self.features[np.searchsorted(self.offsets, bumps.centre[k], side="right") - 1]
        return feature, self.values[bumps.centre[k]], bumps.width[k], window
