"""The boosting paper's Algorithm 1, and the baselines that it is compared with."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from skewlearn._shared import checks
from skewlearn._shared.columns import NUMBERS, Format, find_format, read_columns
from skewlearn._shared.frames import as_table, check_columns, column_names, columns_of
from skewlearn._shared.threads import progress
from skewlearn._shared.weights import centre_and_scale, check_weights, in_rows
from skewlearn.papers.bump_search import BumpSearch, bump


class ScaleSpaceBooster(RegressorMixin, BaseEstimator):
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
        """Fit to numbers or dates. Windows count weight, and relative weights average 1."""
        checks.check_number("n_rounds", self.n_rounds, whole=True)
        checks.check_number("min_window", self.min_window, 1, whole=True)
        schedules = ("scale-space", "static", "random", "exhaustive")
        checks.check_option("schedule", self.schedule, schedules)
        if self.schedule == "static":
            checks.check_number("window", self.window, 1, whole=True)
        checks.check_row_order(X, y, sample_weight)
        X = read_numbers(self, X, reset=True)
        X, y, weights = _weighted_rows(X, checks.check_target(y, len(X)), sample_weight)

        self.intercept_, scale = centre_and_scale(y, weights)
        residual = y / scale - self.intercept_ / scale
        search, rng = BumpSearch(X, weights), checks.generator(self.random_state)
        ladder = [round(weights.sum())]
        while ladder[-1] > self.min_window:
            ladder.append(max(ladder[-1] // 2, int(self.min_window)))

        window, rounds = ladder[0], []
        for _ in progress(range(self.n_rounds), self.verbose, "Boosting"):
            windows = self._windows(ladder, window, rng)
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

    def _windows(self, ladder: list[int], last: int, rng: np.random.Generator) -> list[int]:
        """The windows that compete in one round."""
        if self.schedule == "scale-space":
            return ladder[ladder.index(last) :][:2]
        if self.schedule == "random":
            return [ladder[rng.integers(len(ladder))]]
        if self.schedule == "static" and self.window is not None:
            return [min(int(self.window), ladder[0])]
        return ladder

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def read_numbers(model: ScaleSpaceBooster, X: Any, *, reset: bool = False) -> np.ndarray:
    """X as finite floats, or an error that names the column."""
    table = as_table(X)
    check_columns(model, table, reset=reset)
    if reset:
        model.kinds_ = [find_format(column).kind for column in columns_of(table)]
    columns = read_columns(table, list(map(Format, column_kinds(model))))
    for name, x in zip(column_names(table) or range(len(columns)), columns, strict=True):
        if x.dtype == object or np.isnan(x).any():
            raise ValueError(
                f"Column {name!r} contains {'labels' if x.dtype == object else 'NaN'}, but "
                "must hold numbers. Convert or fill it, or use MultiscaleBoostRegressor, which "
                "takes categories and missing values."
            )
    return np.array(columns).T


def column_kinds(model: ScaleSpaceBooster) -> list[str]:
    """What each column held in training. A model saved without that took only numbers."""
    return getattr(model, "kinds_", [NUMBERS] * model.n_features_in_)


def bump_of_each_round(model: ScaleSpaceBooster, X: np.ndarray) -> Iterator[np.ndarray]:
    """What each round adds at the rows that `read_numbers` gave."""
    for t, feature in enumerate(model.features_):
        yield model.amplitudes_[t] * bump(X[:, feature], model.centres_[t], model.widths_[t])


def _weighted_rows(
    X: np.ndarray, y: np.ndarray, sample_weight: Any
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows that count, and how many times each does."""
    weights = check_weights(sample_weight, len(X))
    if weights is not None:
        X, y, weights = X[weights > 0], y[weights > 0], weights[weights > 0]
    return X, y, in_rows(weights, len(X))
