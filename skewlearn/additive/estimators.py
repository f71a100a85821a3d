"""The multiscale booster's estimators."""

from collections.abc import Iterator
from functools import partial
from typing import Any, Self

import numpy as np
from scipy.special import expit, softmax
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score

from skewlearn._validation import checks
from skewlearn._validation.classes import are_plain, encode_classes, read_labels
from skewlearn._validation.frames import as_table
from skewlearn._validation.weights import check_weights
from skewlearn.additive.base import MultiscaleBooster, count_outputs, read_offset
from skewlearn.additive.losses import REGRESSION_LOSSES, LogLoss


class MultiscaleBoostRegressor(RegressorMixin, MultiscaleBooster):
    """A smooth additive model with pairs, boosted from Gaussian bumps at every scale.

    Boosting selects the bumps and the pairs, from coarse to fine, and seven inner folds choose its
    number of rounds. The last round is the posterior mode of what was selected, under a normal
    prior whose variances are learnt from the data. So each feature has scales of its own, and a
    category is a random effect. The same posterior gives every effect a band.

    X may hold numbers, booleans, dates, durations, text, categories and missing values. Beyond a
    feature's training range its effect holds the edge value. An unseen category has no effect, and
    nor has a missing value in a column that had none in training.

    Parameters
    ----------
    n_pairs : int or "auto"
        The most pairs of features to find; 0 is additive. "auto" is three a feature, up to 30.
    pairs : list of tuples, optional
        Pairs of features, by name or position, that are always in the model, beside those found.
    loss : {"squared_error", "huber", "poisson"}
        "huber" resists outliers in y. "poisson" suits counts, and its terms add on the log scale.
    monotonic_cst : dict or array-like, optional
        1 for a feature that the prediction must never fall with, -1 for one that it must never
        rise with, and 0 for a free one. A dict takes names or positions. Pairs obey it too.
    max_rounds : int
        A cap on the rounds, which cross-validation seldom reaches. A fit that does reach it has
        no round left for the posterior mode.
    weight_type : {"auto", "counts", "relative"}
        Whether a row stands for `sample_weight` observations, or is one. "auto" raises an error
        unless the table shows which, or it hardly matters. See :ref:`the guide <weights>`.
    random_state : int, Generator or None
        The seed of the inner folds.
    verbose : bool
        Show a progress bar.

    Attributes
    ----------
    intercept_ : float
        The score of a row to which no term contributes.
    terms_ : list of tuples
        The columns of each term. Every feature comes in order, and then the pairs.
    term_names_ : list of str
        A name for each term, such as "age" or "age × income".
    term_importances_ : ndarray
        Each term's mean absolute contribution over the training rows.
    feature_importances_ : ndarray
        Each feature's fraction of the importance. A pair's is split between its two features.
    n_rounds_ : int
        The number of rounds that cross-validation chose.
    cv_errors_ : ndarray of shape (n_rounds_ + 1,)
        The inner folds' error after each round, relative to that of a constant. The last is
        optimistically biased, most of all on a small table, since all the rows choose that round's
        scales.
    has_offset_ : bool
        Whether `fit` was given an offset.
    link_ : {"identity", "log"}
        The scale on which the terms add.
    model_ : object
        The fitted model, which the methods read.
    n_features_in_, feature_names_in_
        The number of columns, and their names if X had any.

    Examples
    --------
    >>> import numpy as np
    >>> from skewlearn import MultiscaleBoostRegressor
    >>> x = np.arange(101.0)[:, None]
    >>> model = MultiscaleBoostRegressor().fit(x, 2 * x[:, 0])
    >>> model.predict([[25.5], [1000]]).round().tolist()
    [51.0, 200.0]
    """

    def __init__(
        self,
        *,
        n_pairs: int | str = "auto",
        pairs: Any = None,
        loss: str = "squared_error",
        monotonic_cst: Any = None,
        max_rounds: int = 400,
        weight_type: str = "auto",
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.n_pairs = n_pairs
        self.pairs = pairs
        self.loss = loss
        self.monotonic_cst = monotonic_cst
        self.max_rounds = max_rounds
        self.weight_type = weight_type
        self.random_state = random_state
        self.verbose = verbose

    @checks.atomic
    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, offset: Any = None
    ) -> Self:
        """Fit to a table. The order of its rows does not matter.

        Parameters
        ----------
        X, y, sample_weight
            The table, and a target and perhaps a weight for each row.
        groups : array-like, optional
            A label for each row, such as its subject, place or day; at least seven in all. The
            inner folds hold whole groups out, and the bands allow for correlated errors within a
            group.
        offset : array-like, optional
            A known part of each row's score, on the link scale: for counts, the log of the
            exposure. `predict` and its relatives then need it too.
        """
        checks.check_option("loss", self.loss, REGRESSION_LOSSES)
        checks.check_row_order(X, y, sample_weight, groups=groups, offset=offset)
        table = as_table(X)
        loss = REGRESSION_LOSSES[self.loss]
        given = () if loss.is_robust else (y, X)
        y = checks.check_target(y, len(table))
        self.link_ = loss.link
        weights, offsets = check_weights(sample_weight, len(y)), read_offset(offset, len(y))
        self.has_offset_ = offsets is not None
        if offsets is not None and self.link_ == "identity":
            y, offsets = y - offsets, None
        return self._fit_table(table, y, weights, groups, offsets, loss, *given)

    def predict(self, X: Any, return_std: bool = False, *, offset: Any = None) -> Any:
        """The fitted mean of y at each row and, with `return_std`, its standard error.

        That leaves out the noise in a new y.
        """
        mean = self._mean(self._scores(X, offset))
        if not return_std:
            return mean
        stderr = self.model_.score_errors(self._read(X))
        return mean, stderr * (mean if self.link_ == "log" else 1)

    def staged_predict(self, X: Any, *, offset: Any = None) -> Iterator[np.ndarray]:
        """Yield the prediction after each round."""
        return map(self._mean, self._staged_scores(X, offset))

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """:math:`R^2`: the fraction of y's variance that the predictions explain."""
        checks.check_row_order(X, y, sample_weight)
        return float(r2_score(y, self.predict(X, offset=offset), sample_weight=sample_weight))

    def _mean(self, scores: np.ndarray) -> np.ndarray:
        return np.exp(scores) if self.link_ == "log" else scores


class MultiscaleBoostClassifier(ClassifierMixin, MultiscaleBooster):
    """`MultiscaleBoostRegressor`'s model, fitted by log-loss to two or more classes.

    For two classes the terms add up to the log odds of the second.

    Parameters
    ----------
    n_pairs, pairs, max_rounds, weight_type, random_state, verbose
        As in `MultiscaleBoostRegressor`.
    monotonic_cst : dict or array-like, optional
        The same, for the probability of the second of two classes.

    Attributes
    ----------
    classes_ : ndarray
        The labels, sorted; at most 200.
    intercept_ : float or ndarray
        The log odds of a row to which no term contributes or, with more classes, a score for each.
    terms_, term_names_, term_importances_, feature_importances_
        As in `MultiscaleBoostRegressor`. With more than two classes, importance is their mean.
    n_rounds_, cv_errors_, has_offset_, model_, n_features_in_, feature_names_in_
        As in `MultiscaleBoostRegressor`. The folds' error is the log-loss.

    Examples
    --------
    >>> import numpy as np
    >>> from skewlearn import MultiscaleBoostClassifier
    >>> x = np.arange(100.0)[:, None]
    >>> model = MultiscaleBoostClassifier().fit(x, np.where(x[:, 0] < 50, "low", "high"))
    >>> model.predict([[10], [90]]).tolist()
    ['low', 'high']
    """

    def __init__(
        self,
        *,
        n_pairs: int | str = "auto",
        pairs: Any = None,
        monotonic_cst: Any = None,
        max_rounds: int = 400,
        weight_type: str = "auto",
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.n_pairs = n_pairs
        self.pairs = pairs
        self.monotonic_cst = monotonic_cst
        self.max_rounds = max_rounds
        self.weight_type = weight_type
        self.random_state = random_state
        self.verbose = verbose

    @checks.atomic
    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, offset: Any = None
    ) -> Self:
        """Fit as `MultiscaleBoostRegressor.fit` does. An offset adds to two classes' log odds."""
        checks.check_row_order(X, y, sample_weight, groups=groups, offset=offset)
        table = as_table(X)
        weights = check_weights(sample_weight, len(table))
        codes, self.classes_ = encode_classes(y, len(table), weights)
        offsets = read_offset(offset, len(table), count_outputs(self))
        self.has_offset_ = offsets is not None
        make_loss = partial(LogLoss, n_classes=len(self.classes_))
        return self._fit_table(table, codes.astype(float), weights, groups, offsets, make_loss)

    def decision_function(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """The log odds of the second class or, with more than two, a score for each."""
        return self._scores(X, offset)

    def predict_proba(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """The probability of each class, in the order of `classes_`."""
        return _probabilities(self.decision_function(X, offset=offset))

    def predict(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """The most probable class."""
        return self._likeliest(self.predict_proba(X, offset=offset))

    def staged_decision_function(self, X: Any, *, offset: Any = None) -> Iterator[np.ndarray]:
        """Yield the scores after each round."""
        return self._staged_scores(X, offset)

    def staged_predict_proba(self, X: Any, *, offset: Any = None) -> Iterator[np.ndarray]:
        """Yield the probabilities after each round."""
        return map(_probabilities, self._staged_scores(X, offset))

    def staged_predict(self, X: Any, *, offset: Any = None) -> Iterator[np.ndarray]:
        """Yield the most probable class after each round."""
        return map(self._likeliest, self.staged_predict_proba(X, offset=offset))

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """The accuracy: the fraction of the rows whose class is predicted."""
        checks.check_row_order(X, y, sample_weight)
        predicted = self.predict(X, offset=offset)
        labels = read_labels(y, len(predicted), "y", self.classes_.tolist())
        weights = check_weights(sample_weight, len(labels))
        if are_plain(self.classes_):
            return float(accuracy_score(labels, predicted, sample_weight=weights))
        return float(np.average(predicted == labels, weights=weights))

    def _likeliest(self, probabilities: np.ndarray) -> np.ndarray:
        return self.classes_[probabilities.argmax(axis=1)]


def _probabilities(scores: np.ndarray) -> np.ndarray:
    return softmax(scores, axis=1) if scores.ndim == 2 else expit(np.outer(scores, [-1, 1]))
