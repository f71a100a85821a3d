"""One rule for weights and copies, in every estimator."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import skewlearn as sl
from tests.oracles import assert_same, random_rows

Booster, Classifier = sl.MultiscaleBoostRegressor, sl.MultiscaleBoostClassifier
SCANS = [sl.MDFTRegressor, sl.DSSRegressor]


def probability_of_one(model, X):
    return model.predict_proba(X)[:, 1] if isinstance(model, Classifier) else model.predict(X)


@pytest.mark.parametrize("kind", [Booster, Classifier])
@pytest.mark.parametrize(("weight", "repeats"), [(2, 1), (1000, 1), (1, 2)])
def test_copies_of_a_row_stay_in_one_fold(kind, weight, repeats):
    r = np.random.default_rng(0)
    X, y = r.integers(0, 20, (2000, 3)), r.integers(2, size=2000)
    model = kind().fit(np.tile(X, (repeats, 1)), np.tile(y, repeats), weight)
    assert probability_of_one(model, X).var() < 0.02 * y.var()


@pytest.mark.parametrize(
    ("kind", "n_values", "n_columns"), [(Booster, 20, 2), (sl.FourierLassoCV, 2, 9)]
)
def test_a_light_row_stays_in_the_fold_of_its_heavy_copy(kind, n_values, n_columns, rng):
    X, scores = rng.integers(n_values, size=(2000, n_columns)), []
    for _ in range(8):
        y, weights = rng.integers(2, size=2000), rng.lognormal(size=2000)
        scores.append(kind().fit(X, y, weights).score(X, y, weights))
    assert np.mean(scores) < 0.015


@pytest.mark.parametrize("kind", [Booster, sl.SparseFourierRegressor, sl.FourierLassoCV])
def test_whole_survey_weights_do_not_make_rounded_noise_recur(kind, rng):
    X, y = rng.integers(2, size=(600, 7)), rng.normal(size=600).round(1)
    weights = rng.integers(50, 150, 600)
    assert kind().fit(X, y, weights).score(X, y, weights) < 0.02


@pytest.mark.parametrize("kind", [Booster, Classifier, sl.FourierLassoCV])
def test_copies_that_are_independent_all_count(kind):
    model = kind().fit([[0], [0], [1], [1]], [0, 1, 0, 1], [900, 100, 200, 800])
    assert_allclose(probability_of_one(model, [[0], [1]]), [0.1, 0.8], atol=0.02)


def partly_empty(n_rows, fraction, rng):
    X = rng.lognormal(size=(n_rows, 3))
    y = 10 + np.log(X[:, 0]) + rng.normal(size=n_rows)
    is_empty = rng.random(n_rows) < fraction
    X[is_empty], y[is_empty] = 0, 0
    return X, y


def test_a_table_that_is_half_empty_rows_is_learnt(rng):
    model = Booster().fit(*partly_empty(2000, 0.5, rng))
    X, y = partly_empty(2000, 0.5, rng)
    assert model.score(X, y) > 0.9
    assert model.score(X[y != 0], y[y != 0]) > 0.3  # Of 0.5, which the noise allows.


def test_the_sample_of_a_long_table_keeps_a_frequent_row(rng):
    model = Booster().fit(*partly_empty(100_000, 0.1, rng))
    assert model.predict([[0, 0, 0]]) == pytest.approx(0, abs=0.05)


def test_the_sample_of_a_long_table_keeps_a_rare_flag(rng):
    X = np.c_[rng.random(600_000), np.arange(600_000) % 50_000 == 0]
    model = Booster().fit(X, X @ [1, 1000] + rng.normal(size=len(X)))
    assert np.diff(model.predict([[0.5, 0], [0.5, 1]])) == pytest.approx(1000, rel=0.02)


@pytest.mark.parametrize(("usual", "rare"), [("a", "b"), (0.5, np.nan)])
def test_it_keeps_a_rare_label_or_missing_value_too(usual, rare, rng):
    X, is_rare = rng.random((600_000, 2)).astype(object), np.arange(600_000) % 50_000 == 0
    X[:, 1] = np.where(is_rare, rare, usual)
    model = Booster().fit(X, 100 * is_rare + rng.normal(size=len(X)))
    assert_allclose(model.predict(X[:2]), [100, 0], atol=5)


def test_it_keeps_a_rare_class_too(rng):
    X = np.c_[np.arange(400_000) % 20_000 == 0, rng.random(400_000)]
    y = np.where(X[:, 0], "rare", np.where(rng.random(400_000) < X[:, 1], "high", "low"))
    model = Classifier(n_pairs=0).fit(X, y)
    assert model.predict([[1, 0.2], [0, 0.2]]).tolist() == ["rare", "low"]


@pytest.mark.parametrize("kind", SCANS)
def test_weights_that_sum_to_one_give_the_errors_of_no_weights(kind):
    X, y = random_rows(300, 4, 0.3)
    assert_same(kind().fit(X, y, 1 / 300).spectrum_.stderr, kind().fit(X, y).spectrum_.stderr)


@pytest.mark.parametrize("kind", SCANS)
@pytest.mark.parametrize("units", [(1, 1), (1, 0.1), (0.1, 30.5), (1e-100, 3e-100)])
def test_the_rule_applies_to_all_batches_together(kind, units, rng):
    X, y = random_rows(300, 4, 0.3)
    weights, stream = rng.integers(1, 4, 300) * np.repeat(units, 150), kind()
    for rows in (slice(150), slice(150, None)):
        stream.partial_fit(X[rows], y[rows], weights[rows])
    whole = kind().fit(X, y, weights).spectrum_
    assert_same(stream.spectrum_, whole)
    assert_same(stream.spectrum_.stderr, whole.stderr)


def test_the_plain_error_under_relative_weights_is_the_sandwich(rng):
    (X, y), w = random_rows(300, 2, 0.3), rng.lognormal(size=300)
    signed = y * (1 - 2 * X[:, 0])
    squares = w**2 @ (signed - np.average(signed, weights=w)) ** 2 / w.sum() ** 2
    n_rows = w.sum() ** 2 / (w @ w)
    found = sl.MDFTRegressor().fit(X, y, w).spectrum_.stderr[0,]
    assert found**2 == pytest.approx(squares * n_rows / (n_rows - 1))


@pytest.mark.parametrize("kind", [sl.DSSRegressor, sl.SparseFourierRegressor])
@pytest.mark.parametrize("are_precisions", [False, True])
def test_intervals_cover_under_relative_weights(kind, are_precisions, rng):
    scores = []
    for _ in range(150):
        X, w = rng.random((400, 1)) < 0.3, rng.lognormal(size=400)
        y = 4 * X[:, 0] + rng.normal(size=400) / (np.sqrt(w) if are_precisions else 1)
        f = kind().fit(X, y, w).spectrum_
        scores.append((f[0,] + 2) / f.stderr[0,])
    assert 0.8 < np.std(scores) < 1.2  # Three standard errors, and a little.


def test_survey_weights_seldom_yield_a_term_in_noise(rng):
    def has_a_term():
        X, y, w = rng.random((1000, 20)) < 0.1, rng.normal(size=1000), rng.lognormal(size=1000)
        return len(sl.SparseFourierRegressor().fit(X, y, w).spectrum_) > 1

    assert sum(has_a_term() for _ in range(60)) <= 3


def test_exposure_gives_one_rate_in_years_and_in_decades(rng):
    X, years = rng.integers(20, size=(3000, 3)), rng.uniform(0.5, 30, 3000)
    rates = rng.poisson(0.3 * years) / years
    fits = [Booster(loss="poisson").fit(X, rates, w).predict(X) for w in (years, years / 10)]
    assert_allclose(*fits, rtol=1e-4)
    assert_allclose(fits[0], 0.3, atol=0.02)
