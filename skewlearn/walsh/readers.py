"""The fitted tree models of scikit-learn, LightGBM and XGBoost, read as an `Ensemble`.

scikit-learn's `tree_` is public, and treelite reads the models that have none. Their options are
too many to list, so the trees that were read must reproduce the model's own predictions.
"""

import copy
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from skewlearn.walsh.ensembles import MISSING, Ensemble, not_bits

N_CHECKED_ROWS = 128

# The ranges in which each kind of tree puts its finite thresholds for a column of bits.
MIDPOINT = [(0.5, 0.5)]
RANDOM = [(0, 1)]
LIGHTGBM = [(-1e-30, 1e-30)]
# Just outside the values present, XGBoost splits them from the missing ones.
XGBOOST = [(-1e-4, 1e-4), (0.5, 0.5), (1, 1), (2 + 1e-7, 2 + 1e-4)]

SEVERAL_OUTPUTS = (
    "This model has several outputs, or other than two classes, and a spectrum has one output. "
    "Fit one model to each output, or to y == label for each class."
)
CATEGORICAL = (
    "This model has categorical features, whose codes need not be the bits. Fit it to numeric "
    "columns of 0 and 1, and declare none as categorical."
)
NOT_A_SUM = (
    "The usual causes are a log link (a Poisson, gamma or Tweedie loss) or another transform of "
    "the output, linear boosters or leaves, and an initial estimator. Fit constant leaves with "
    "init=None, and with squared error or, for a classifier, log loss."
)


class LibraryTree(NamedTuple):
    """One tree as its library holds it. Node 0 is the root, and a leaf has `left` < 0."""

    feature: np.ndarray
    threshold: np.ndarray
    left: np.ndarray
    right: np.ndarray
    missing_goes_left: np.ndarray
    value: np.ndarray


class Reading(NamedTuple):
    """A model's trees, and its own `predict`, which for a classifier gives a probability."""

    trees: Ensemble
    n_features: int
    feature_names: Sequence[str] | None
    predict: Callable[[np.ndarray], np.ndarray]
    is_log_odds: bool


def read_model(model: Any) -> Reading:
    """The trees of a fitted model, checked against its predictions."""
    read = _reader_for(model)
    if hasattr(model, "fit"):
        check_is_fitted(model)
    if isinstance(model, ClassifierMixin) and len(model.classes_) != 2:
        raise ValueError(SEVERAL_OUTPUTS)
    reading = read(model)
    _check_predictions(reading)
    if list(reading.feature_names or ()) == [str(i) for i in range(reading.n_features)]:
        return reading._replace(feature_names=None)  # A DataFrame's default labels.
    return reading


def _reader_for(model: Any) -> Callable[[Any], Reading]:
    from sklearn import ensemble, tree

    # The model's library is already imported, so that no other has to be installed.
    lightgbm, xgboost = sys.modules.get("lightgbm"), sys.modules.get("xgboost")
    if lightgbm and isinstance(model, lightgbm.Booster | lightgbm.LGBMModel):
        return _read_lightgbm
    if xgboost and isinstance(model, xgboost.Booster | xgboost.XGBModel):
        return _read_xgboost
    match model:
        case (
            tree.DecisionTreeRegressor()
            | tree.DecisionTreeClassifier()
            | ensemble.RandomForestRegressor()
            | ensemble.RandomForestClassifier()
            | ensemble.ExtraTreesRegressor()
            | ensemble.ExtraTreesClassifier()
        ):
            return _read_forest
        case ensemble.GradientBoostingRegressor() | ensemble.GradientBoostingClassifier():
            return _read_gradient_boosting
        case ensemble.HistGradientBoostingRegressor() | ensemble.HistGradientBoostingClassifier():
            return _read_histogram_boosting
    raise TypeError(
        f"from_trees cannot read a {type(model).__name__}. Pass a decision tree, a random forest, "
        "extra trees or gradient boosting from scikit-learn, or a LightGBM or XGBoost model. From "
        "a pipeline or a search, take the model itself: pipeline[-1] or search.best_estimator_."
    )


def _check_predictions(reading: Reading) -> None:
    """Refuse a model that differs from its trees on some rows of bits, from all 0 to all 1."""
    trees, rng = reading.trees, np.random.default_rng(0)
    densities = np.linspace(0, 1, N_CHECKED_ROWS)
    X = np.array([rng.random(reading.n_features) < p for p in densities], np.int8)
    ours, theirs = trees.predict(X), reading.predict(X)
    # The model rounds once for each tree, and XGBoost does so in single precision.
    eps = np.finfo(theirs.dtype).eps
    largest = abs(trees.constant) + np.maximum.reduceat(abs(trees.value), trees.roots).sum()
    rounding = eps * (len(trees.roots) + 16) * largest
    low, high = ours - rounding, ours + rounding
    if reading.is_log_odds:
        low, high = expit(low) - 4 * eps, expit(high) + 4 * eps
    if not ((low <= theirs) & (theirs <= high)).all():
        what = "log odds" if reading.is_log_odds else "predictions"
        raise ValueError(f"This model's {what} are not the sum of its trees. {NOT_A_SUM}")


def _join(
    trees: list[LibraryTree],
    thresholds: Sequence[tuple[float, float]],
    goes_left: Any = np.less_equal,
) -> Ensemble:
    """The sum of some trees, whose thresholds must lie in the given ranges."""
    nodes = LibraryTree(*map(np.concatenate, zip(*trees, strict=True)))
    sizes = [len(tree.left) for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]])
    is_leaf, cut = nodes.left < 0, nodes.threshold.astype(float)

    is_usual = is_leaf | (abs(cut) > 1e30)  # Infinite, to split off the missing values.
    for low, high in thresholds:
        is_usual |= (low <= cut) & (cut <= high)
    if not is_usual.all():
        raise not_bits(nodes.feature[~is_usual][0])

    is_left = np.c_[goes_left(0, cut), goes_left(1, cut), nodes.missing_goes_left != 0]
    children = np.where(is_left, nodes.left[:, None], nodes.right[:, None])
    children = children + np.repeat(roots, sizes)[:, None]
    children[is_leaf] = np.flatnonzero(is_leaf)[:, None]
    feature = np.where(is_leaf, -1, nodes.feature).astype(np.int32)
    return Ensemble(0.0, roots, feature, children, np.where(is_leaf, nodes.value, 0).astype(float))


def _scaled(trees: Ensemble, factor: float) -> Ensemble:
    return trees._replace(constant=factor * trees.constant, value=factor * trees.value)


def _predict(model: Any, X: Any) -> np.ndarray:
    if isinstance(model, ClassifierMixin):
        return model.predict_proba(X)[:, 1]
    return model.predict(X)


def _named(model: Any, X: np.ndarray) -> Any:
    """The rows under the model's feature names, without which scikit-learn warns."""
    if hasattr(model, "feature_names_in_"):
        return pd.DataFrame(X, columns=model.feature_names_in_)
    return X


def _scikit_learn_reading(model: Any, trees: Ensemble, is_log_odds: bool) -> Reading:
    names = list(model.feature_names_in_) if hasattr(model, "feature_names_in_") else None
    return Reading(
        trees, model.n_features_in_, names, lambda X: _predict(model, _named(model, X)), is_log_odds
    )


def _join_estimators(estimators: Sequence[Any]) -> Ensemble:
    trees = []
    for estimator in estimators:
        if estimator.n_outputs_ > 1:
            raise ValueError(SEVERAL_OUTPUTS)
        t = estimator.tree_
        value = t.value[:, 0, -1]  # A regressor's only value, or the second class's frequency.
        sides = t.children_left, t.children_right, t.missing_go_to_left
        trees.append(LibraryTree(t.feature, t.threshold, *sides, value))
    if estimators[0].splitter == "random":
        return _join(trees, RANDOM)._replace(may_be_continuous=True)
    return _join(trees, MIDPOINT)


def _read_forest(model: Any) -> Reading:
    estimators = getattr(model, "estimators_", [model])
    trees = _scaled(_join_estimators(estimators), 1 / len(estimators))
    return _scikit_learn_reading(model, trees, is_log_odds=False)


def _read_gradient_boosting(model: Any) -> Reading:
    trees = _scaled(_join_estimators(model.estimators_[:, 0]), model.learning_rate)
    is_classifier = isinstance(model, ClassifierMixin)
    score = model.decision_function if is_classifier else model.predict
    row = np.zeros((1, model.n_features_in_), np.int8)
    trees = trees._replace(constant=score(_named(model, row))[0] - trees.predict(row)[0])
    if model.loss == "exponential":  # Its score is half the log odds.
        trees = _scaled(trees, 2)
    return _scikit_learn_reading(model, trees, is_log_odds=is_classifier)


def _read_histogram_boosting(model: Any) -> Reading:
    import treelite

    if np.any(model.is_categorical_):
        raise ValueError(CATEGORICAL)
    # treelite takes a loss only by name, and the trees are the same under any name.
    renamed = model
    if not isinstance(model.loss, str):
        renamed = copy.copy(model).set_params(loss="squared_error")
    trees, is_log_odds = _by_treelite(treelite.sklearn.import_model, renamed, MIDPOINT)
    return _scikit_learn_reading(model, trees, is_log_odds)


def _read_lightgbm(model: Any) -> Reading:
    import treelite

    booster = getattr(model, "booster_", model)
    names = booster.feature_name()
    # Its thresholds are the same for 0 and 1 as for 0 and 7, but it records each column's range.
    for name, seen in booster.dump_model(num_iteration=1)["feature_infos"].items():
        if seen["values"]:
            raise ValueError(CATEGORICAL)
        if not {seen["min_value"], seen["max_value"]} <= {0, 1}:
            raise not_bits(names.index(name))
    trees, is_logistic = _by_treelite(treelite.frontend.from_lightgbm, booster, LIGHTGBM)
    is_named = names != [f"Column_{i}" for i in range(len(names))]
    is_log_odds = _gives_log_odds(model, is_logistic)
    return Reading(trees, len(names), names if is_named else None, booster.predict, is_log_odds)


def _read_xgboost(model: Any) -> Reading:
    import treelite
    import xgboost

    is_native = isinstance(model, xgboost.Booster)
    booster = model if is_native else model.get_booster()
    if "c" in (booster.feature_types or ()):
        raise ValueError(CATEGORICAL)
    if not is_native and hasattr(model, "best_iteration"):  # Only an estimator stops there.
        booster = booster[: model.best_iteration + 1]
    trees, is_logistic = _by_treelite(treelite.frontend.from_xgboost, booster, XGBOOST, np.less)
    trees = trees._replace(may_be_continuous=True)

    # A sparse matrix's zeros are missing values to XGBoost, so then no split tells 0 from 1.
    zero_is_missing = np.array_equal(trees.children[:, 0], trees.children[:, 1])
    if zero_is_missing:
        trees = trees._replace(children=trees.children[:, [MISSING, 1, MISSING]])

    def predict(X: np.ndarray) -> np.ndarray:
        rows = np.where(X, 1, np.nan) if zero_is_missing else X
        if is_native:
            return model.predict(xgboost.DMatrix(rows), validate_features=False)
        return _predict(model, rows)

    is_log_odds = _gives_log_odds(model, is_logistic)
    return Reading(trees, booster.num_features(), booster.feature_names, predict, is_log_odds)


def _gives_log_odds(model: Any, is_logistic: bool) -> bool:
    """An estimator says whether it is a classifier. A native booster has only its link to go by."""
    if isinstance(model, ClassifierMixin | RegressorMixin):
        return isinstance(model, ClassifierMixin)
    return is_logistic


def _by_treelite(
    load: Callable[[Any], Any],
    model: Any,
    thresholds: Sequence[tuple[float, float]],
    goes_left: Any = np.less_equal,
) -> tuple[Ensemble, bool]:
    """The model's score before any link, and whether that link is the logistic function."""
    import treelite

    try:
        loaded = load(model)
    except treelite.TreeliteError as error:
        raise ValueError(
            f"treelite cannot read this model as a sum of trees. {NOT_A_SUM}"
        ) from error
    header = loaded.get_header_accessor().get_field
    if header("num_class").sum() > 1:
        raise ValueError(SEVERAL_OUTPUTS)
    if not loaded.num_tree:
        raise ValueError("This model has no trees. Fit it for at least one round.")

    accessors = [loaded.get_tree_accessor(i).get_field for i in range(loaded.num_tree)]
    names = "split_index", "threshold", "cleft", "cright", "default_left", "leaf_value"
    trees = _join([LibraryTree(*map(field, names)) for field in accessors], thresholds, goes_left)
    if header("average_tree_output")[0]:
        trees = _scaled(trees, 1 / loaded.num_tree)
    trees = trees._replace(constant=float(header("base_scores")[0]))
    # The slope is held in single precision, and its shortest decimal is what the user gave.
    slope = float(str(header("sigmoid_alpha")[0]))
    return _scaled(trees, slope), header("postprocessor") == "sigmoid"
