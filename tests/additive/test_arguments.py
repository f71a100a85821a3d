"""Groups, offsets and monotone constraints."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.model_selection import GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from skewlearn import MultiscaleBoostClassifier as Classifier
from skewlearn import MultiscaleBoostRegressor as Regressor
from tests.additive.test_effects import judge, seeds

SUBJECTS = np.arange(100).repeat(20)
X = np.random.default_rng(0).random((2000, 3))
y = np.random.default_rng(1).normal(X[:, 0] + np.sin(SUBJECTS**2))
frame = pd.DataFrame(X, columns=[*"abc"]).assign(town=np.where(X[:, 0] > 0.5, "N", "S"))


def repeated_measures(rng, subjects=SUBJECTS):
    return rng.normal(size=(100, 4))[subjects], rng.normal(rng.normal(size=100)[subjects], 0.3)


@pytest.mark.parametrize(("n_repeats", "n_seeds"), [(1, 4), (40, 1)])
def test_with_groups_subjects_are_not_memorised(n_repeats, n_seeds):
    spreads, subjects = [], SUBJECTS.repeat(n_repeats)
    for rng in seeds(n_seeds):
        A, b = repeated_measures(rng, subjects)
        fits = [Regressor().fit(A, b, groups=groups) for groups in (subjects, None)]
        spreads.append([fit.predict(rng.normal(size=(500, 4))).std() for fit in fits])
    assert np.max(spreads, axis=0)[0] < 0.2 < 0.5 < np.min(spreads, axis=0)[1]


def test_bands_allow_for_groups_between_and_within_them():
    found = []
    for rng in seeds(12):
        A = np.c_[rng.random(100)[SUBJECTS], rng.random(2000)]
        truth = np.c_[3 * A[:, 0], np.sin(6 * A[:, 1])]
        b = rng.normal(truth.sum(axis=1) + rng.normal(size=100)[SUBJECTS], 0.5)
        found.append([judge(Regressor().fit(A, b, groups=g), A, truth) for g in (SUBJECTS, None)])
    (_, cover, stderr), (_, cover_without, _) = np.mean(found, axis=0)
    assert (cover > 0.88).all() and cover_without[0] < 0.6
    assert stderr[0] > 1.5 * stderr[1]


def test_only_which_rows_share_a_group_matters(rng):
    expected, order = Regressor().fit(X, y, groups=SUBJECTS).predict(X), rng.permutation(len(y))
    names = rng.permutation(100)[SUBJECTS]
    for groups in (
        names / 7,
        [f"s{name}" for name in names],
        [(name // 10, name % 10) for name in names],
        pd.Series(names).astype("category"),
        names.astype("datetime64[D]"),
        pd.DataFrame({"id": names}),
        names[:, None].tolist(),
    ):
        assert_array_equal(Regressor().fit(X, y, groups=groups).predict(X), expected)
    shuffled = Regressor().fit(X[order], y[order], groups=SUBJECTS[order])
    assert_allclose(shuffled.predict(X), expected, atol=1e-6)


def test_groups_and_offsets_are_routed_if_asked_for(rng):
    A, b = repeated_measures(rng)

    def spread(model, **more):
        steps, params = make_pipeline(FunctionTransformer(), model), {"groups": SUBJECTS, **more}
        found = cross_validate(steps, A, b, cv=GroupKFold(2), params=params, return_estimator=True)
        return found["estimator"][0][-1].cv_errors_[-1]

    with sklearn.config_context(enable_metadata_routing=True):
        assert spread(Regressor().set_fit_request(groups=True)) > 0.7
        assert spread(Regressor()) < 0.2  # As in a program that has groups only for its splitter.
        model = Regressor().set_fit_request(offset=True).set_score_request(offset=True)
        params = {"offset": 100 * X[:, 1]}
        assert cross_validate(model, X, y + 100 * X[:, 1], params=params)["test_score"].min() > 0.99


@pytest.mark.parametrize("n_rows", [2000, 80_000])
def test_an_offset_is_the_log_of_an_exposure(n_rows, rng):
    X = np.random.default_rng(0).random((n_rows, 3))
    offset, f = rng.normal(12 + 3 * X[:, 1]), np.sin(5 * X[:, 0]) - 13
    model = Regressor(loss="poisson").fit(X, rng.poisson(np.exp(f + offset)), offset=offset)
    assert np.std(np.log(model.predict(X, offset=offset)) - f - offset) < 0.06
    for method in (
        model.predict,
        lambda X: model.score(X, f),
        lambda X: [*model.staged_predict(X)],
    ):
        with pytest.raises(ValueError, match="fitted with an offset.*pass zeros"):
            method(X)
    assert np.log(model.predict(X, offset=0 * f)).mean() == pytest.approx(f.mean(), abs=0.03)
    *_, last = model.staged_predict(X, offset=offset)
    assert_allclose(np.log(last), model.intercept_ + model.contributions(X).sum(axis=1) + offset)
    assert model.fit(X, f > -13).predict(X).all()  # The next fit forgets it.


def test_an_offset_adds_to_the_log_odds(rng):
    offset = rng.normal(0, 2, len(X))
    labels = rng.random(len(X)) < expit(2 * X[:, 0] + offset)
    model = Classifier().fit(X, labels, offset=offset)
    scores = model.decision_function(X, offset=offset)
    assert np.sqrt(np.mean((scores - 2 * X[:, 0] - offset) ** 2)) < 0.15
    assert_allclose(model.predict_proba(X, offset=offset)[:, 1], expit(scores))
    assert_array_equal(list(model.staged_predict(X, offset=offset))[-1], scores > 0)
    assert model.score(X, labels, offset=offset) == np.mean((scores > 0) == labels)


@pytest.mark.parametrize("loss", ["squared_error", "huber"])
def test_an_offset_on_the_scale_of_y_is_taken_off_it(loss):
    offset = 1e4 * np.arange(len(y))
    model = Regressor(loss=loss).fit(X, y + offset, offset=offset.tolist())
    expected = Regressor(loss=loss).fit(X, y + offset - offset).predict(X) + offset
    assert_allclose(model.predict(X, offset=offset), expected)


def steps_along(j, predict, rng):
    """The changes in a prediction as feature j rises, with the others anywhere or missing."""
    rows = rng.uniform(-0.1, 1.1, (60, 3))
    rows[rng.random(rows.shape) < 0.1] = np.nan
    rows = rows.repeat(150, axis=0)
    rows[:, j] = np.tile(np.linspace(-0.1, 1.1, 150), 60)
    return np.diff(predict(rows).reshape(60, 150))


@pytest.mark.parametrize("n_rows", [2000, 80_000])
@pytest.mark.parametrize("kind", ["squared_error", "huber", "poisson", "classes"])
def test_a_constraint_holds_for_the_whole_prediction(kind, n_rows, rng):
    X = np.random.default_rng(0).random((n_rows, 3))
    a, b, c = X.T
    f = 3 * a * np.sin(5 * c) + 2 * a - 4 * b * a + np.sin(9 * b) / 2
    A = np.where(rng.random(X.shape) < 0.03, np.nan, X)
    model = Classifier() if kind == "classes" else Regressor(loss=kind)
    model.set_params(monotonic_cst=[1, -1, 0])
    model.fit(A, rng.logistic(3 * f) > 0 if kind == "classes" else rng.poisson(5 * np.exp(f / 2)))
    predict = getattr(model, "decision_function", model.predict)
    assert (0, 2) in model.terms_
    assert steps_along(0, predict, rng).min() >= 0 >= steps_along(1, predict, rng).max()
    assert steps_along(2, predict, rng).min() < 0
    assert np.diff(model.effect_table(0)["effect"][:-1]).min() >= 0


def test_a_true_constraint_costs_little_and_holds_at_every_stage(rng):
    f = 4 * X[:, 0] * X[:, 1] - X[:, 2]
    model = Regressor(monotonic_cst={0: 1, "x1": 1, 2: -1}).fit(X, rng.normal(f, 0.2))
    assert np.std(model.predict(X) - f) < 0.035
    rows = np.c_[np.linspace(0, 1, 200), np.zeros((200, 2))]
    assert min(np.diff(stage).min() for stage in model.staged_predict(rows)) >= 0


def test_a_false_constraint_gives_the_best_fit_that_obeys_it(rng):
    x, other = rng.normal(size=(2, 2000))
    A = np.c_[x, 0.95 * x + 0.31 * other]
    b = rng.normal(2 * A[:, 0] - A[:, 1], 0.1)
    model = Regressor(monotonic_cst=[1, 1]).fit(A, b)
    assert model.score(A, b) > np.corrcoef(x, b)[0, 1] ** 2 - 0.01


def test_constraints_may_be_named_or_listed():
    forms = [{"b": -1}, [0, -1, 0, 0], np.array([0.0, -1, 0, 0]), pd.Series({"c": 0, "b": -1})]
    first, *others = (Regressor(monotonic_cst=form).fit(frame, y).predict(frame) for form in forms)
    assert_array_equal(others, [first] * 3)


@pytest.mark.parametrize(
    ("options", "given", "message"),
    [
        ({}, {"groups": SUBJECTS[1:]}, "groups has 1999 values.*one value for each row"),
        ({}, {"groups": SUBJECTS % 6}, "too few groups: 6.*Use finer"),
        ({}, {"groups": SUBJECTS, "sample_weight": SUBJECTS < 3}, "too few groups: 3"),
        ({}, {"groups": [*SUBJECTS[1:], None]}, "missing labels.* in row 1999.*Drop"),
        ({}, {"groups": [*map(str, SUBJECTS[1:]), np.nan]}, "missing labels.* in row 1999"),
        ({}, {"groups": np.where(SUBJECTS == 1, np.nan, SUBJECTS)}, "missing labels.* in row 20"),
        ({}, {"offset": y[1:]}, "offset has 1999 values.*one value for each row"),
        ({}, {"offset": np.r_[-np.inf, y[1:]]}, "offset contains infinity in row 0.*Drop"),
        ({"loss": "poisson"}, {"offset": SUBJECTS}, r"pass offset=np.log\(exposure\)"),
        ({"monotonic_cst": [1, 0]}, {}, "2 values, but X has 4 columns. Give"),
        ({"monotonic_cst": {"age": 1}}, {}, "'age'.*one of these: a, b, c, town"),
        ({"monotonic_cst": {"a": 2}}, {}, "2 for 'a'. Use 1"),
        ({"monotonic_cst": {"a": "up"}}, {}, "'up' for 'a'. Use 1"),
        ({"monotonic_cst": {"town": 1}}, {}, "'town', which holds text.*Remove"),
    ],
)
def test_a_bad_argument_is_named_with_its_remedy_and_loses_nothing(options, given, message):
    model = Regressor(max_rounds=2).fit(frame, y > 0)
    before = model.predict(frame)
    with pytest.raises(ValueError, match=message):
        model.set_params(**options).fit(frame, y > 0, **given)
    assert_array_equal(model.predict(frame), before)


def test_three_classes_take_groups_but_no_offset_or_constraint():
    labels = np.digitize(y, [0, 1])
    assert Classifier().fit(X, labels, groups=SUBJECTS).score(X, labels) > 0.36
    with pytest.raises(ValueError, match="offset needs two classes.*against the rest"):
        Classifier().fit(X, labels, offset=y)
    with pytest.raises(ValueError, match="monotonic_cst needs two classes.*against the rest"):
        Classifier(monotonic_cst=[1, 0, 0]).fit(X, labels)


@pytest.mark.parametrize("name", ["groups", "offset"])
def test_a_series_in_another_order_is_refused(name):
    with pytest.raises(ValueError, match=f"X and {name} have the same index"):
        Regressor(max_rounds=1).fit(frame, y, **{name: pd.Series(SUBJECTS)[::-1]})
