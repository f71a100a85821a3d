"""One rule for weights and copies, in every estimator."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import skewlearn as sl
from tests.oracles import assert_same, random_rows

Booster, Classifier = sl.MultiscaleBoostRegressor, sl.MultiscaleBoostClassifier
Sparse, Bayesian = sl.SparseFourierRegressor, sl.BayesianFourierRegressor
SCANS = [sl.MDFTRegressor, sl.DSSRegressor]


def probability_of_one(model, X):
    return model.predict_proba(X)[:, 1] if isinstance(model, Classifier) else model.predict(X)


@pytest.mark.parametrize("kind", [Booster, Classifier])
@pytest.mark.parametrize(("weight", "repeats"), [(2.5, 1), (1000.5, 1), (1, 2)])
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
def test_survey_weights_do_not_make_rounded_noise_recur(kind, rng):
    X, y = rng.integers(2, size=(600, 7)), rng.normal(size=600).round(1)
    weights = rng.integers(50, 150, 600)
    assert kind(weight_type="relative").fit(X, y, weights).score(X, y, weights) < 0.02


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


WEIGHTS = {
    "whole": lambda x, r: r.integers(50, 3000, len(x)),
    "strata": lambda x, r: (1 + 9 * x) * r.uniform(0.5, 1.5, len(x)),
    "long-tailed": lambda x, r: r.lognormal(size=len(x)),
    "precisions": lambda x, r: r.lognormal(size=len(x)),
}


@pytest.mark.parametrize("kind", [sl.DSSRegressor, Sparse, Bayesian])
@pytest.mark.parametrize("weights", WEIGHTS)
def test_intervals_cover_under_relative_weights(kind, weights, rng):
    scores = []
    for _ in range(60 if kind is Bayesian else 150):  # Its fits are the slowest.
        X = rng.random((400, 1)) < 0.3
        w = WEIGHTS[weights](X[:, 0], rng)
        y = 4 * X[:, 0] + rng.normal(size=400) / (np.sqrt(w) if weights == "precisions" else 1)
        f = kind(weight_type="relative").fit(X, y, w).spectrum_
        scores.append((f[0,] + 2) / f.stderr[0,])
    assert 0.8 < np.std(scores) < 1.2  # Three standard errors, and a little.


@pytest.mark.parametrize("weights", ["whole", "strata"])
def test_bands_cover_under_survey_weights(weights, rng):
    hits = []
    for _ in range(20):
        X = rng.random((2000, 1))
        f, w = np.sin(6 * X[:, 0]), WEIGHTS[weights](X[:, 0] > 0.5, rng)
        model = Booster(weight_type="relative").fit(X, rng.normal(f, 0.5), w)
        effect, stderr = model.contributions(X, return_std=True)
        hits.append(abs(effect[:, 0] - f + np.average(f, weights=w)) < 1.96 * stderr[:, 0])
    assert 0.9 < np.mean(hits) < 0.99


def test_the_bayesian_fit_weights_its_loss_by_survey_weights(rng):
    X, y = rng.random((2000, 1)) < 0.5, rng.normal(size=2000)
    w = np.where(y > 0, 5.5, 1) * rng.uniform(0.5, 1.5, 2000)
    found = Bayesian().fit(X, y, w).predict(X).mean()
    assert found == pytest.approx(np.average(y, weights=w), abs=0.02)


@pytest.mark.parametrize("kind", [Booster, Classifier])
def test_whole_survey_weights_find_nothing_in_coin_flips(kind, rng):
    X = pd.DataFrame({"age": rng.integers(18, 80, 2000), "job": rng.choice([*"abcdefghij"], 2000)})
    y, w = rng.integers(2, size=2000), rng.integers(50, 3000, 2000)
    with pytest.raises(ValueError, match="weight_type='counts'.*weight_type='relative'"):
        kind().fit(X, y, w)
    for model in (kind(weight_type="relative").fit(X, y, w), kind().fit(X, y, w + 0.001)):
        assert np.sqrt(np.mean((probability_of_one(model, X) - 0.5) ** 2)) < 0.04


@pytest.mark.parametrize("kind", [*SCANS, sl.ResamplingRegressor, Sparse, Bayesian])
def test_a_measured_y_shows_that_whole_weights_are_relative(kind, rng):
    X, w = rng.random((2000, 1)) < 0.5, rng.integers(50, 3000, 2000)
    stderr = kind().fit(X, rng.normal(X[:, 0] - 0.5), w).spectrum_.stderr[0,]
    assert stderr == pytest.approx(0.036 if kind is sl.ResamplingRegressor else 0.026, rel=0.1)


@pytest.mark.parametrize("kind", [Booster, Classifier, Sparse, Bayesian, sl.FourierLassoCV])
def test_counts_need_not_be_whole_but_must_then_be_declared(kind):
    table = [[0], [0], [1], [1]], [0, 1, 0, 1], [900.5, 100, 200, 800]
    with pytest.raises(ValueError, match="weight_type"):
        kind().fit(*table)
    model = kind(weight_type="counts").fit(*table)
    assert_allclose(probability_of_one(model, [[0], [1]]), [0.1, 0.8], atol=0.02)


@pytest.mark.parametrize("n_doses", [49, 50, 200])
def test_a_long_table_of_round_counts_is_still_counts(n_doses, rng):
    X, y = np.arange(n_doses).repeat(2)[:, None], np.tile([0, 1], n_doses)
    counts = 100 * rng.integers(1, 10, len(y))
    models = [Classifier(weight_type=kind).fit(X, y, counts) for kind in ("auto", "counts")]
    models.append(Classifier().fit(X.repeat(counts, axis=0), y.repeat(counts)))
    for model in models[1:]:
        assert_allclose(model.predict_proba(X), models[0].predict_proba(X), atol=1e-6)


@pytest.mark.parametrize("kind", [Sparse, Bayesian])
def test_a_table_written_out_ten_times_has_the_errors_of_one(kind, rng):
    X = rng.random((500, 5)) < 0.4
    y = rng.normal(X[:, 0], 0.3)
    once = kind().fit(X, y).spectrum_.stderr[0,]
    copies = np.tile(X, (10, 1)), np.tile(y, 10)
    assert kind().fit(*copies).spectrum_.stderr[0,] == pytest.approx(once, rel=1e-3)
    assert kind(weight_type="counts").fit(*copies).spectrum_.stderr[0,] < once / 2.5


def test_a_stream_of_single_rows_cannot_show_that_its_weights_are_counts():
    model = sl.DSSRegressor().partial_fit([[0]], [0.3], [700])
    with pytest.raises(ValueError, match="weight_type"):
        model.partial_fit([[1]], [0.9], [450])
    assert (
        model.set_params(weight_type="relative").partial_fit([[1]], [0.9], [450]).tally_.n_rows == 2
    )


def test_counts_still_count_beyond_the_boosters_sample(rng):
    x = rng.random(40_000)
    ones = rng.binomial(100, expit(2 * x))
    X, y = np.tile(x, 2)[:, None], np.repeat([1, 0], len(x))
    models = [Classifier(weight_type=kind) for kind in ("auto", "relative")]
    fits = [model.fit(X, y, np.append(ones, 100 - ones)) for model in models]
    narrow, wide = (np.median(fit.contributions(X, return_std=True)[1]) for fit in fits)
    assert narrow < wide / 2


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
