"""The multiscale booster, as its users meet it."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit, softmax

from skewlearn import MultiscaleBoostClassifier as Classifier
from skewlearn import MultiscaleBoostRegressor as Regressor

X = np.random.default_rng(0).uniform(-1, 1, (1500, 3))
f = np.sin(4 * X[:, 0]) + 2 * X[:, 1] * X[:, 2]
y = f + 0.3 * np.random.default_rng(1).normal(size=len(f))
counts = np.random.default_rng(2).poisson(np.exp(f))
frame = pd.DataFrame({"x": X[:, 0], "on": X[:, 1] > 0, "kind": np.where(X[:, 2] > 0, "A", "B")})


def rmse(a, b):
    return np.sqrt(np.mean((a - b) ** 2))


def test_it_finds_the_curve_and_the_pair():
    model, additive = Regressor().fit(X, y), Regressor(n_pairs=0).fit(X, y)
    assert rmse(model.predict(X), f) < 0.1
    assert rmse(additive.predict(X), np.sin(4 * X[:, 0])) < 0.12
    assert additive.terms_ == [(0,), (1,), (2,)]
    assert {model.terms_[t] for t in np.argsort(-model.term_importances_)[:2]} == {(0,), (1, 2)}
    assert model.feature_importances_.sum() == pytest.approx(1)


@pytest.mark.parametrize(
    ("model", "target", "link"),
    [
        (Regressor(), y, Regressor.predict),
        (Regressor(loss="huber"), y, Regressor.predict),
        (Regressor(loss="poisson"), counts, lambda m, X: np.log(m.predict(X))),
        (Classifier(), y > 0, Classifier.decision_function),
        (Classifier(), np.digitize(y, [-0.5, 0.5]), Classifier.decision_function),
    ],
)
def test_contributions_and_stages_lead_to_the_prediction(model, target, link):
    model.fit(X, target)
    assert_allclose(model.intercept_ + model.contributions(X).sum(axis=1), link(model, X), 0, 1e-9)
    stages = list(model.staged_predict(X))
    assert len(stages) == model.n_rounds_ == len(model.cv_errors_) - 1
    assert_array_equal(stages[-1], model.predict(X))


def test_a_pair_holds_no_main_effect(rng):
    A = rng.integers(4, size=(4000, 2))
    A[:, 1] = np.where(rng.random(4000) < 0.4, A[:, 0], A[:, 1])
    pair = Regressor().fit(A, A.prod(axis=1) + rng.normal(size=4000)).contributions(A)[:, 2]
    assert pair.std() > 0.5
    assert_allclose([pair[a == v].mean() for a in A.T for v in range(4)], 0, atol=1e-6)


def test_huber_ignores_outliers():
    corrupted = np.where(np.arange(len(y)) % 50 == 0, 1e6, y)
    assert rmse(Regressor(loss="huber").fit(X, corrupted).predict(X), f) < 0.15


@pytest.mark.parametrize(("size", "fraction"), [(5000, 0.1), (5000, 0.02), (1e6, 0.3), (1e6, 0.02)])
@pytest.mark.parametrize("outlier", [0, 1e4])
def test_huber_tells_a_large_effect_from_outliers(size, fraction, outlier, rng):
    flag, is_outlier = rng.random((2, 1000)) < [[fraction], [0.02]]
    clean = size * flag + 3 * X[:1000, 0]
    noisy = clean + rng.normal(size=1000) + outlier * is_outlier
    A = np.c_[flag, X[:1000]]
    assert rmse(Regressor(loss="huber").fit(A, noisy).predict(A), clean) < 0.4


def test_huber_follows_a_steep_curve(rng):
    x = rng.random((1000, 1))
    curve = np.exp(5 * x[:, 0])
    assert rmse(Regressor(loss="huber").fit(x, rng.normal(curve)).predict(x), curve) < 0.6


def test_each_class_takes_little_memory(rng):
    Classifier().fit(X[:30], np.arange(30) % 3)  # Compiling takes memory too.
    tracemalloc.start()
    Classifier().fit(rng.random((2000, 5)), np.arange(2000) % 10)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 10 * 4e6  # So that 200 classes take under 1 GB.


def test_poisson_finds_the_log_rate_and_refuses_negative_counts(rng):
    model = Regressor(loss="poisson").fit(X, rng.poisson(np.exp(2 + f)))
    assert rmse(np.log(model.predict(X)), 2 + f) < 0.15
    with pytest.raises(ValueError, match="0 or more"):
        model.fit(X, y)


def test_probabilities_are_near_the_true_ones(rng):
    labels = np.where(rng.random(len(f)) < expit(2 * f), "yes", "no")
    model = Classifier().fit(X, labels)
    assert model.classes_.tolist() == ["no", "yes"]
    assert rmse(model.predict_proba(X)[:, 1], expit(2 * f)) < 0.08
    scores = np.c_[2 * X[:, :2], np.zeros(len(X))]
    model.fit(X, 10 * (scores + rng.gumbel(size=scores.shape)).argmax(axis=1))
    assert rmse(model.predict_proba(X), softmax(scores, axis=1)) < 0.06


def test_noise_gives_nearly_the_mean():
    noise = np.random.default_rng(3).normal(size=(10, len(X)))
    assert np.mean([Regressor().fit(X, one).predict(X).var() for one in noise]) < 0.01


def test_weights_are_repeats_and_order_is_nothing(rng):
    repeats = rng.integers(3, size=len(y))
    rows = rng.permutation(np.repeat(np.arange(len(y)), repeats))
    weighted = Regressor().fit(np.r_[X, [[1e6] * 3]], np.r_[y, 1e6], np.r_[repeats, 0])
    assert_allclose(weighted.predict(X), Regressor().fit(X[rows], y[rows]).predict(X), atol=1e-6)


def test_containers_do_not_matter():
    A = (X * 10).round()
    expected = Regressor().fit(A, y).predict(A)
    nullable = pd.DataFrame(A).astype("Int64")
    for form in (A.tolist(), A.astype(np.int8), A.astype(object), sparse.coo_array(A), nullable):
        assert_array_equal(Regressor().fit(form, y).predict(form), expected)


@pytest.mark.parametrize(("x_unit", "y_unit"), [(1e-200, 1e200), (1e200, 1e-200)])
def test_units_change_no_more_than_the_folds(x_unit, y_unit):
    model = Regressor().fit(X * x_unit, (y + 1e6) * y_unit)
    assert rmse(model.predict(X * x_unit) / y_unit - 1e6, f) < 0.1


def test_one_outlier_in_x_does_little_harm():
    assert rmse(Regressor().fit(np.r_[X, [[1e12] * 3]], np.r_[y, 0]).predict(X), f) < 0.1


def test_nothing_to_learn_gives_the_mean():
    assert_allclose(Regressor().fit([[5], [5], [5]], [1, 2, 6]).predict([[5], [9]]), 3)
    assert_allclose(Regressor(max_rounds=0).fit([[1], [2], [3]], [1, 2, 6]).predict([[9]]), 3)
    assert_allclose(Regressor().fit([[np.nan, 1]], [7]).predict([[0, 0]]), 7)
    assert_allclose(Regressor().fit(X, np.full(len(X), 7)).predict(X), 7)


def test_the_edge_value_is_held():
    x = np.arange(101)[:, None]
    assert_allclose(Regressor().fit(x, 2 * x[:, 0]).predict([[-1000], [1000]]), [0, 200], atol=1)


def test_missing_values_have_their_own_effect():
    model = Regressor().fit(np.tile([0, 1, np.nan, np.nan], 50)[:, None], [0, 0, 5, 5] * 50)
    assert_allclose(model.predict([[np.nan], [None], [0.5]]), [5, 5, 0], atol=0.1)


def test_text_categories_and_unseen_labels():
    model = Regressor().fit(frame, y)
    for form in (frame.astype({"kind": "category"}), frame.convert_dtypes()):
        assert_array_equal(Regressor().fit(form, y).predict(frame), model.predict(form))
    assert_array_equal(
        model.predict(frame.assign(kind=frame.kind.str.lower())), model.predict(frame)
    )
    with_kind = ["kind" in name for name in model.term_names_]
    assert model.contributions(frame)[:, with_kind].any()
    assert not model.contributions(frame.assign(kind=None))[:, with_kind].any()
    with pytest.warns(UserWarning, match="never saw, such as 'C'"):
        assert not model.contributions(frame.assign(kind="C"))[:, with_kind].any()


@pytest.mark.parametrize(
    "column",
    [
        [f"{value:.2f}".replace(".", ",") for value in y],
        [*y[1:], "?"],
        [*y[1:], np.inf],
    ],
)
def test_a_bad_column_is_named(column):
    with pytest.raises(ValueError, match="'price'"):
        Regressor().fit(frame.assign(price=column), y)


@pytest.mark.parametrize("n_features", [1, 10])
def test_the_error_keeps_falling_on_a_very_long_table(n_features, rng):
    x = rng.uniform(-1, 1, (640_000, n_features))
    curve = np.sin(4 * x).sum(axis=1)
    noisy, model = rng.normal(curve), Regressor(n_pairs=0)
    few, every = (rmse(model.fit(x[:n], noisy[:n]).predict(x), curve) for n in (64_000, None))
    assert every < 0.7 * few


def test_the_folds_error_is_that_on_new_rows():
    model = Regressor().fit(X[:1000], y[:1000])
    assert model.cv_errors_[0] == 1 and model.cv_errors_.argmin() == model.n_rounds_
    assert model.cv_errors_[-1] == pytest.approx(1 - model.score(X[1000:], y[1000:]), rel=0.2)


def test_the_options_take_effect():
    assert Regressor(max_rounds=4).fit(X, y).n_rounds_ == 4
    assert Regressor(n_pairs=1).fit(X, y).term_names_ == ["x0", "x1", "x2", "x1 × x2"]
    one, same, other = (Regressor(random_state=s).fit(X, y).cv_errors_[5] for s in (1, 1, 2))
    assert one == same != other
    (only,) = Regressor(max_rounds=0).fit(X, y).staged_predict(X)
    assert_allclose(only, y.mean())


@pytest.mark.parametrize(("n_features", "n_pairs"), [(8, 24), (11, 30)])
def test_auto_is_three_pairs_a_feature_up_to_thirty(n_features, n_pairs, rng):
    A = rng.integers(2, size=(3000, n_features))
    model = Regressor().fit(A, (A.sum(axis=1) - n_features / 2) ** 2)  # Every pair matters.
    assert len(model.terms_) == n_features + n_pairs


@pytest.mark.parametrize(
    "options", [{"n_pairs": "all"}, {"n_pairs": -1}, {"max_rounds": 2.5}, {"loss": "absolute"}]
)
def test_a_bad_option_is_named(options):
    with pytest.raises(ValueError, match=f"{next(iter(options))}=.* Use"):
        Regressor(**options).fit(X, y)


def test_importances_are_mean_absolute_contributions(rng):
    A, weights = rng.integers(4, size=(2000, 3)), rng.integers(1, 4, 2000)
    score = A[:, 0] * A[:, 1] + A[:, 2] + rng.normal(size=2000)
    model = Classifier(n_pairs=1, weight_type="counts").fit(A, np.digitize(score, [2, 5]), weights)
    sizes = np.average(np.abs(model.contributions(A)).mean(axis=2), axis=0, weights=weights)
    assert model.terms_[3] == (0, 1)
    assert_allclose(model.term_importances_, sizes)
    assert_allclose(
        model.feature_importances_ * sizes.sum(), sizes[:3] + sizes[3] * np.r_[0.5, 0.5, 0]
    )
    assert_allclose(np.average(model.contributions(A), axis=0, weights=weights), 0, atol=1e-6)


@pytest.mark.parametrize("cuts", [[0], [-0.5, 0.5]])
def test_the_classifiers_answers_agree_at_every_stage(cuts):
    model = Classifier(max_rounds=5).fit(X, np.array(list("cab"))[np.digitize(y, cuts)])
    stages = (
        model.staged_decision_function(X),
        model.staged_predict_proba(X),
        model.staged_predict(X),
    )
    for scores, probabilities, labels in zip(*stages, strict=True):
        all_scores = scores if len(cuts) > 1 else np.c_[0 * scores, scores]
        assert_allclose(probabilities, softmax(all_scores, axis=1))
        assert_array_equal(labels, model.classes_[all_scores.argmax(axis=1)])
    assert_array_equal(probabilities, model.predict_proba(X))


@pytest.mark.parametrize(
    ("labels", "weights", "message"),
    [
        (["a", "a", "b"], [1, 1, 0], "only one class"),
        (["a", None, "b"], None, "missing labels"),
        ([0, 1, np.nan], None, "NaN"),
        ([0.5, 1, 2], None, "continuous"),
        (range(201), None, "201 classes"),
    ],
)
def test_bad_labels_are_explained(labels, weights, message):
    with pytest.raises(ValueError, match=message):
        Classifier().fit(X[: len(labels)], list(labels), weights)
