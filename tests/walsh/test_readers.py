"""Each library's models give a spectrum that predicts as they do, or an error."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import sparse
from scipy.special import expit
from sklearn import ensemble, tree
from sklearn._loss import HalfPoissonLoss, PinballLoss
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

from skewlearn import Spectrum
from tests.oracles import cube, random_rows

lightgbm, xgboost = pytest.importorskip("lightgbm"), pytest.importorskip("xgboost")

X, Y = random_rows(400, 6, 0.3)
CUBE, LABELS = cube(6), (np.median(Y) < Y).astype(int)
FEW = {"n_estimators": 8}
LGBM = FEW | {"verbose": -1, "min_child_samples": 3, "n_jobs": 1}
XGB = FEW | {"n_jobs": 1}
BAGGED = {"boosting_type": "rf", "subsample": 0.7, "subsample_freq": 1}

TREE = tree.DecisionTreeRegressor()
HISTOGRAM = ensemble.HistGradientBoostingRegressor(max_iter=8, min_samples_leaf=3)
LIGHTGBM = lightgbm.LGBMRegressor(**LGBM)
XGBOOST = xgboost.XGBRegressor(**XGB)
AVERAGES = [
    TREE,
    tree.DecisionTreeClassifier(class_weight={0: 1, 1: 5}),
    tree.ExtraTreeRegressor(),
    ensemble.RandomForestRegressor(**FEW),
    ensemble.RandomForestClassifier(**FEW, class_weight="balanced"),
    ensemble.ExtraTreesRegressor(**FEW),
    ensemble.ExtraTreesClassifier(**FEW),
]
OTHER_LIBRARIES = [
    LIGHTGBM,
    lightgbm.LGBMClassifier(**LGBM, class_weight={0: 1, 1: 5}),
    XGBOOST,
    xgboost.XGBRegressor(**XGB, tree_method="exact", gamma=2),
    xgboost.XGBClassifier(**XGB),
]
BOOSTERS = [
    HISTOGRAM,
    ensemble.HistGradientBoostingClassifier(max_iter=8, class_weight={0: 1, 1: 5}),
    *OTHER_LIBRARIES,
]
OPTIONS = [
    ensemble.RandomForestRegressor(**FEW, criterion="poisson"),
    ensemble.GradientBoostingRegressor(**FEW, loss="huber"),
    ensemble.GradientBoostingRegressor(**FEW, init="zero"),
    ensemble.GradientBoostingRegressor(learning_rate=0.9, n_iter_no_change=1),
    ensemble.GradientBoostingClassifier(**FEW),
    ensemble.GradientBoostingClassifier(**FEW, loss="exponential"),
    ensemble.HistGradientBoostingRegressor(max_iter=8, loss=PinballLoss(quantile=0.3)),
    ensemble.HistGradientBoostingRegressor(learning_rate=0.9, early_stopping=True),
    lightgbm.LGBMRegressor(**LGBM, **BAGGED),
    lightgbm.LGBMRegressor(**LGBM, boosting_type="dart", drop_rate=0.5, skip_drop=0),
    lightgbm.LGBMRegressor(**LGBM, objective="quantile"),
    lightgbm.LGBMRegressor(**LGBM, zero_as_missing=True),
    lightgbm.LGBMRegressor(**LGBM, min_split_gain=1e9),
    lightgbm.LGBMClassifier(**LGBM, sigmoid=0.7),
    lightgbm.LGBMClassifier(**LGBM, **BAGGED),
    lightgbm.LGBMClassifier(**LGBM, objective="cross_entropy"),
    xgboost.XGBRegressor(**XGB, base_score=100),
    xgboost.XGBRegressor(**XGB, booster="dart", rate_drop=0.5),
    xgboost.XGBRegressor(**XGB, missing=0),
    xgboost.XGBRegressor(**XGB, gamma=1e9),
    xgboost.XGBClassifier(**XGB, base_score=0.01, scale_pos_weight=5),
    xgboost.XGBClassifier(**XGB, base_score=0.9999),
    xgboost.XGBRFRegressor(**XGB),
    xgboost.XGBRFClassifier(**XGB),
]


def each(models):
    return pytest.mark.parametrize("model", models, ids=lambda model: type(model).__name__)


def fit(model, rows=X, y=None, **options):
    if y is None:
        y = LABELS if is_classifier(model) else Y - Y.min()
    return clone(model).set_params(random_state=0).fit(rows, y, **options)


def assert_is_read(model, rows=CUBE):
    ours = Spectrum.from_trees(model).predict(rows)
    if is_classifier(model):
        theirs = model.predict_proba(rows)[:, 1]
        is_average = type(model) in map(type, AVERAGES)
        ours = ours if is_average else expit(ours)
    else:
        theirs = model.predict(rows)
    np.testing.assert_allclose(ours, theirs, atol=1e-4 if theirs.dtype == np.float32 else 1e-10)


@each(AVERAGES + BOOSTERS + OPTIONS)
def test_the_spectrum_is_the_prediction_the_probability_or_the_log_odds(model):
    assert_is_read(fit(model))


@each(AVERAGES + BOOSTERS)
@pytest.mark.parametrize("n_missing", [5, 500])
def test_a_model_that_has_seen_missing_values_is_read_on_bits(model, n_missing):
    is_old = sklearn.__version__.startswith("1.7.")
    if is_old and n_missing > 5 and "ExtraTrees" in type(model).__name__:
        pytest.skip("Its random splits misplace missing values, and so look like other values.")
    rows = X.astype(float)
    rows.flat[np.random.default_rng(0).choice(X.size, n_missing, replace=False)] = np.nan
    assert_is_read(fit(model, rows))


@each([TREE, *OTHER_LIBRARIES])
def test_a_model_of_sparse_rows_is_read_as_it_predicts_sparse_rows(model):
    model = fit(model, sparse.csr_matrix(X, dtype=float))
    assert_is_read(model, sparse.csr_matrix(CUBE, dtype=float))
    assert len(Spectrum.from_trees(model)) > 6


@each([*AVERAGES, ensemble.GradientBoostingClassifier(**FEW), *BOOSTERS])
def test_only_real_feature_names_are_kept(model):
    named = fit(model, pd.DataFrame(X, columns=list("abcdef")))
    assert Spectrum.from_trees(named).feature_names == tuple("abcdef")
    for unnamed in (X, pd.DataFrame(X)):
        assert Spectrum.from_trees(fit(model, unnamed)).feature_names is None


def test_early_stopping_is_followed_as_each_model_follows_it():
    rows, y = random_rows(100, 6, 0.3, seed=1)
    model = xgboost.XGBRegressor(early_stopping_rounds=3, n_jobs=1)
    model = fit(model, eval_set=[(rows, y)], verbose=False)
    booster = model.get_booster()
    assert model.best_iteration + 1 < booster.num_boosted_rounds()
    assert_is_read(model)
    every_round = booster.predict(xgboost.DMatrix(CUBE))
    np.testing.assert_allclose(Spectrum.from_trees(booster).to_table(), every_round, atol=1e-4)

    booster = lightgbm.train(
        {"verbose": -1, "early_stopping_round": 3},
        lightgbm.Dataset(X, Y),
        valid_sets=[lightgbm.Dataset(rows, y)],
        keep_training_booster=True,
    )
    assert booster.best_iteration < booster.num_trees()
    np.testing.assert_allclose(Spectrum.from_trees(booster).to_table(), booster.predict(CUBE))


@each(OTHER_LIBRARIES)
def test_a_native_booster_gives_what_its_estimator_gives(model, tmp_path):
    model, path = fit(model, pd.DataFrame(X, columns=list("abcdef"))), tmp_path / "model.json"
    library = lightgbm if hasattr(model, "booster_") else xgboost
    (model.booster_ if library is lightgbm else model.get_booster()).save_model(path)
    native = Spectrum.from_trees(library.Booster(model_file=path))
    assert native == Spectrum.from_trees(model) and native.feature_names == tuple("abcdef")


@each(
    [
        ensemble.GradientBoostingRegressor(**FEW, init=Ridge()),
        ensemble.HistGradientBoostingRegressor(max_iter=8, loss="poisson"),
        ensemble.HistGradientBoostingRegressor(max_iter=8, loss=HalfPoissonLoss()),
        *(lightgbm.LGBMRegressor(**LGBM, objective=o) for o in ("poisson", "gamma", "tweedie")),
        lightgbm.LGBMRegressor(**LGBM, objective="cross_entropy"),
        lightgbm.LGBMRegressor(**LGBM, reg_sqrt=True),
        lightgbm.LGBMRegressor(**LGBM, linear_tree=True),
        xgboost.XGBRegressor(**XGB, objective="count:poisson"),
        xgboost.XGBRegressor(**XGB, objective="reg:gamma"),
        xgboost.XGBRegressor(**XGB, objective="reg:tweedie"),
        xgboost.XGBRegressor(**XGB, objective="reg:logistic"),
        xgboost.XGBRegressor(**XGB, booster="gblinear"),
        xgboost.XGBClassifier(**XGB, objective="binary:hinge"),
        xgboost.XGBClassifier(**XGB, objective="reg:squarederror"),
    ]
)
def test_a_model_that_is_not_the_sum_of_its_trees_is_refused(model):
    model = fit(model, y=LABELS if is_classifier(model) else expit(Y - 3))
    with pytest.raises(ValueError, match="sum of .*trees.*log link.*squared error"):
        Spectrum.from_trees(model)


def test_a_subclass_that_predicts_something_else_is_refused():
    class Clipped(tree.DecisionTreeRegressor):
        def predict(self, X):
            return super().predict(X).clip(0, np.median(Y))

    with pytest.raises(ValueError, match="not the sum of its trees"):
        Spectrum.from_trees(Clipped().fit(X, Y))


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (tree.DecisionTreeRegressor(), np.c_[Y, Y]),
        (ensemble.RandomForestClassifier(**FEW), np.c_[LABELS, LABELS]),
        (ensemble.RandomForestClassifier(**FEW), 0 * LABELS),
        (xgboost.XGBRegressor(**XGB), np.c_[Y, Y]),
        (xgboost.XGBRegressor(**XGB, multi_strategy="multi_output_tree"), np.c_[Y, Y]),
        (xgboost.XGBClassifier(**XGB), np.c_[LABELS, LABELS]),
        (lightgbm.LGBMClassifier(**LGBM, objective="multiclass", num_class=2), LABELS),
        *((model, LABELS + X[:, 0]) for model in AVERAGES + BOOSTERS if is_classifier(model)),
    ],
)
def test_several_outputs_or_classes_are_refused(model, y):
    with pytest.raises(ValueError, match="Fit one model to each"):
        Spectrum.from_trees(fit(model, y=y))


@each([TREE, ensemble.ExtraTreesRegressor(**FEW), HISTOGRAM, LIGHTGBM, XGBOOST])
@pytest.mark.parametrize("values", [[0, 2], [1, 2], [0, 1, 2], [-1, 0, 1], np.linspace(0, 1, 50)])
def test_a_column_of_other_values_than_bits_is_refused(model, values):
    rows = X.astype(float)
    rows[:, 3] = np.random.default_rng(0).choice(values, len(X))
    with pytest.raises(ValueError, match="not fitted to bits: column 3"):
        Spectrum.from_trees(fit(model, rows, Y + 3 * rows[:, 3]))


@each([TREE, HISTOGRAM, LIGHTGBM])
def test_signs_are_not_taken_for_bits(model):
    with pytest.raises(ValueError, match="not fitted to bits"):
        Spectrum.from_trees(fit(model, 2 * X - 1))


@each([HISTOGRAM, LIGHTGBM, xgboost.XGBRegressor(**XGB, enable_categorical=True)])
@pytest.mark.parametrize("categories", [[0, 1], ["yes", "no"]])
def test_categorical_splits_are_refused(model, categories):
    frame = pd.DataFrame(X, columns=list("abcdef"))
    frame["f"] = pd.Categorical.from_codes(X[:, 5], categories)
    with pytest.raises(ValueError, match="declare none as categorical"):
        Spectrum.from_trees(fit(model, frame))


@each([TREE, *BOOSTERS])
def test_an_unfitted_model_is_refused(model):
    with pytest.raises(NotFittedError):
        Spectrum.from_trees(model)


@each([make_pipeline(tree.DecisionTreeRegressor()), ensemble.AdaBoostRegressor(), None])
def test_other_kinds_of_model_are_refused(model):
    with pytest.raises(TypeError, match=r"cannot read .*pipeline\[-1\]"):
        Spectrum.from_trees(model)
