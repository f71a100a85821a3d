"""The multiscale booster's estimators."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Self

import numpy as np
from scipy.special import expit, softmax
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.validation import check_is_fitted

from skewlearn._evidence.classes import are_plain, find_classes, read_labels
from skewlearn._evidence.labels import warn_of_idle_text, warn_of_unseen_labels
from skewlearn._evidence.wild import warn_of_wild_rows
from skewlearn._shared import checks
from skewlearn._shared.columns import Format, find_format, read_columns
from skewlearn._shared.frames import as_table, check_columns, columns_of
from skewlearn._shared.threads import blocks, in_threads
from skewlearn._shared.weights import check_weights
from skewlearn.multiscale.boosting.fit import fit_additive
from skewlearn.multiscale.chunks import CHUNK_ROWS, Chunks, Rows
from skewlearn.multiscale.losses import REGRESSION_LOSSES, Huber, LogLoss
from skewlearn.multiscale.model import AdditiveModel, Effects
from skewlearn.multiscale.sample import draw_sample, make_rows

# For n_pairs="auto". A pair costs many features' time, and those that go unused are dropped.
PAIRS_PER_FEATURE, MAX_AUTO_PAIRS = 3, 30


class MultiscaleBooster(BaseEstimator):
    """What the regressor and the classifier share: everything on the link scale."""

    n_pairs: int | str
    max_rounds: int
    random_state: Any
    verbose: bool
    model_: AdditiveModel
    cv_errors_: np.ndarray

    def contributions(self, X: Any) -> np.ndarray:
        """Each term's part in each row's score, with shape (rows, terms).

        With `intercept_` they sum to the prediction on the link scale. More than two classes add
        a last axis. The columns follow `term_names_`.
        """
        columns = self._columns(X)
        parts = np.stack(list(self.model_.contributions(columns, self.model_.effects)), axis=1)
        return _squeeze(parts)

    @property
    def intercept_(self) -> Any:
        """The score of a row to which no term contributes."""
        return _squeeze(self.model_.effects.intercept)[()]

    @property
    def terms_(self) -> list[tuple[int, ...]]:
        """The columns of each term. Every feature comes in order, and then the pairs."""
        return list(self.model_.terms)

    @property
    def term_names_(self) -> list[str]:
        """A name for each term, such as "age" or "age × income"."""
        names = self._names()
        return [" × ".join(names[j] for j in term) for term in self.terms_]

    @property
    def term_importances_(self) -> np.ndarray:
        """Each term's mean absolute contribution over the training rows."""
        parts = zip(self.model_.weights, self.model_.effects.tables, strict=True)
        return np.array([np.sum(weights * np.abs(table).mean(axis=-1)) for weights, table in parts])

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each feature's share of the importance. A pair's is split between its two features."""
        shares = np.zeros(self.n_features_in_)
        for term, importance in zip(self.terms_, self.term_importances_, strict=True):
            shares[list(term)] += importance / len(term)
        return shares / (shares.sum() or 1.0)

    @property
    def n_rounds_(self) -> int:
        """The number of rounds that cross-validation chose."""
        return self.model_.n_rounds

    def _fit_table(self, table: Any, y: np.ndarray, sample_weight: Any, make_loss: Any) -> Self:
        weights = check_weights(sample_weight, len(y))
        check_columns(self, table, reset=True)
        formats = [find_format(column) for column in columns_of(table)]
        columns = read_columns(table, formats)

        def piece(rows: slice) -> Rows:
            part = [column[rows] for column in columns]
            return make_rows(part, y[rows], None if weights is None else weights[rows])

        fit_chunks(self, Chunks(blocks(len(y), CHUNK_ROWS)).map(piece), formats, make_loss, y)
        return self

    def _columns(self, X: Any) -> list[np.ndarray]:
        check_is_fitted(self, "model_")
        table = as_table(X)
        check_columns(self, table, reset=False)
        columns = read_columns(table, [axis.format for axis in self.model_.axes])
        for name, axis, column in zip(self._names(), self.model_.axes, columns, strict=True):
            if axis.labels is not None:
                warn_of_unseen_labels(name, column, axis.are_unseen, next(iter(axis.labels), None))
        return columns

    def _names(self) -> Any:
        return getattr(self, "feature_names_in_", [f"x{j}" for j in range(self.n_features_in_)])

    def _scores(self, columns: list[np.ndarray], effects: Effects | None = None) -> np.ndarray:
        chosen = effects or self.model_.effects

        def score(rows: slice) -> np.ndarray:
            parts = self.model_.contributions([x[rows] for x in columns], chosen)
            return sum(parts, chosen.intercept)

        return _squeeze(np.concatenate(in_threads(score, blocks(len(columns[0]), CHUNK_ROWS))))

    def _staged_scores(self, X: Any) -> Iterator[np.ndarray]:
        columns = self._columns(X)
        for n_rounds in range(min(self.n_rounds_, 1), self.n_rounds_ + 1):
            yield self._scores(columns, self.model_.effects_after(n_rounds))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags


def fit_chunks(
    booster: MultiscaleBooster,
    chunks: Chunks,
    formats: list[Format],
    make_loss: Callable[..., Any],
    y: np.ndarray | None = None,
) -> None:
    """Fit to chunks of `Rows`, in memory or on Dask, once the columns have been recorded.

    `y` serves only to number a row in a warning.
    """
    checks.check_number("max_rounds", booster.max_rounds, whole=True)
    if isinstance(booster.n_pairs, str):
        checks.check_option("n_pairs", booster.n_pairs, ["auto"])
        n_pairs = min(PAIRS_PER_FEATURE * booster.n_features_in_, MAX_AUTO_PAIRS)
    else:
        checks.check_number("n_pairs", booster.n_pairs, whole=True)
        n_pairs = booster.n_pairs
    seed = int(checks.generator(booster.random_state).integers(2**31))
    sample = draw_sample(chunks, y_is_class=isinstance(booster, ClassifierMixin))
    loss = make_loss(sample.rows.y, sample.rows.weights)
    booster.model_, booster.cv_errors_ = fit_additive(
        chunks, sample, formats, loss, n_pairs, booster.max_rounds, seed, booster.verbose
    )
    for name, column in zip(booster.term_names_, sample.rows.columns, strict=False):
        if column.dtype == object:
            warn_of_idle_text(name, column, sample.evidence)
    if not isinstance(loss, Huber | LogLoss):
        warn_of_wild_rows(sample.rows.y, sample.rows.weights, 1 - booster.cv_errors_[-1], y)


class MultiscaleBoostRegressor(RegressorMixin, MultiscaleBooster):
    """A smooth additive model with pairs, boosted from Gaussian bumps at every scale.

    Each round lowers a threshold, and adds every bump whose fit to the residual is above it. Narrow
    bumps need a better fit than wide ones. Seven inner folds choose the number of rounds.

    X may hold numbers, booleans, dates, durations, text, categories and missing values. Beyond a
    feature's training range its effect holds the edge value. An unseen category has no effect, and
    nor has a missing value in a column that had none in training.

    Parameters
    ----------
    n_pairs : int or "auto"
        The most pairs of features to use; 0 is additive. "auto" is three a feature, up to 30.
    loss : {"squared_error", "huber", "poisson"}
        "huber" resists outliers in y. "poisson" suits counts, and its terms add on the log scale.
    max_rounds : int
        A cap on the rounds, which cross-validation seldom reaches.
    random_state : int, Generator or None
        The seed of the inner folds.
    verbose : bool
        Show a progress bar.

    Attributes
    ----------
    cv_errors_ : ndarray of shape (n_rounds_ + 1,)
        The inner folds' error after each round, as a share of that of a constant.

    Examples
    --------
    >>> x = np.arange(101.0)[:, None]
    >>> model = MultiscaleBoostRegressor().fit(x, 2 * x[:, 0])
    >>> model.predict([[25.5], [1000]]).round().tolist()
    [51.0, 200.0]
    """

    def __init__(
        self,
        *,
        n_pairs: int | str = "auto",
        loss: str = "squared_error",
        max_rounds: int = 400,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.n_pairs = n_pairs
        self.loss = loss
        self.max_rounds = max_rounds
        self.random_state = random_state
        self.verbose = verbose

    @checks.atomic
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to a table. The order of its rows does not matter."""
        checks.check_option("loss", self.loss, REGRESSION_LOSSES)
        checks.check_row_order(X, y, sample_weight)
        table = as_table(X)
        y = checks.check_target(y, len(table))
        self.link_ = "log" if self.loss == "poisson" else "identity"
        return self._fit_table(table, y, sample_weight, REGRESSION_LOSSES[self.loss])

    def predict(self, X: Any) -> np.ndarray:
        """The fitted mean of y at each row."""
        return self._mean(self._scores(self._columns(X)))

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """Yield the prediction after each round."""
        return map(self._mean, self._staged_scores(X))

    def _mean(self, scores: np.ndarray) -> np.ndarray:
        return np.exp(scores) if self.link_ == "log" else scores


class MultiscaleBoostClassifier(ClassifierMixin, MultiscaleBooster):
    """`MultiscaleBoostRegressor`'s model, fitted by log-loss to two or more classes.

    For two classes the terms add up to the log odds of the second.

    Parameters
    ----------
    n_pairs, max_rounds, random_state, verbose
        As in `MultiscaleBoostRegressor`.

    Attributes
    ----------
    classes_ : ndarray
        The labels, sorted; at most 200.

    Examples
    --------
    >>> x = np.arange(100.0)[:, None]
    >>> model = MultiscaleBoostClassifier().fit(x, np.where(x[:, 0] < 50, "low", "high"))
    >>> model.predict([[10], [90]]).tolist()
    ['low', 'high']
    """

    def __init__(
        self,
        *,
        n_pairs: int | str = "auto",
        max_rounds: int = 400,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.n_pairs = n_pairs
        self.max_rounds = max_rounds
        self.random_state = random_state
        self.verbose = verbose

    @checks.atomic
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to a table. The order of its rows does not matter."""
        checks.check_row_order(X, y, sample_weight)
        table = as_table(X)
        labels = read_labels(y, len(table))
        weights = check_weights(sample_weight, len(labels))
        self.classes_ = find_classes(labels, weights, y)
        codes = np.zeros(len(labels))
        counted = np.arange(len(labels)) if weights is None else np.flatnonzero(weights)
        codes[counted] = np.searchsorted(self.classes_, labels[counted])
        return self._fit_table(
            table, codes, weights, partial(LogLoss, n_classes=len(self.classes_))
        )

    def decision_function(self, X: Any) -> np.ndarray:
        """The log odds of the second class or, with more than two, a score for each."""
        return self._scores(self._columns(X))

    def predict_proba(self, X: Any) -> np.ndarray:
        """The chance of each class, in the order of `classes_`."""
        return _chances(self.decision_function(X))

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest class."""
        return self._likeliest(self.predict_proba(X))

    def staged_decision_function(self, X: Any) -> Iterator[np.ndarray]:
        """Yield the scores after each round."""
        return self._staged_scores(X)

    def staged_predict_proba(self, X: Any) -> Iterator[np.ndarray]:
        """Yield the chances after each round."""
        return map(_chances, self._staged_scores(X))

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """Yield the likeliest class after each round."""
        return map(self._likeliest, self.staged_predict_proba(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the rows whose class is predicted."""
        predicted = self.predict(X)
        labels = read_labels(y, len(predicted))
        weights = check_weights(sample_weight, len(labels))
        if are_plain(self.classes_):
            return float(accuracy_score(labels, predicted, sample_weight=weights))
        return float(np.average(predicted == labels, weights=weights))

    def _likeliest(self, chances: np.ndarray) -> np.ndarray:
        return self.classes_[chances.argmax(axis=1)]


def _chances(scores: np.ndarray) -> np.ndarray:
    return softmax(scores, axis=1) if scores.ndim == 2 else expit(np.outer(scores, [-1, 1]))


def _squeeze(scores: np.ndarray) -> np.ndarray:
    """Drop the axis of outputs if there is only one."""
    return scores[..., 0] if scores.shape[-1] == 1 else scores
