import warnings

import numpy as np
import pytest
from scipy import linalg, optimize, sparse, stats

from skewlearn import BayesianFourierRegressor, datasets
from skewlearn._evidence.bits import prepare_rows
from skewlearn.bayesian import estimator, posterior, tuning
from skewlearn.bayesian.measurements import readings
from skewlearn.walsh.terms import all_terms, table_places
from tests.oracles import assert_same, cube, random_rows, random_spectrum


def pooled(X, y):
    rows = prepare_rows(sparse.csr_array(X), np.array(y, float), None, flip=False)
    return readings(rows)[0]


@pytest.mark.parametrize("block", [7, 1024])
def test_the_posterior_equals_conditioning_on_the_whole_cube(block, monkeypatch):
    for name, size in {
        "BLOCK": block,
        "KERNEL_CELLS": 30 * block,
        "MAX_BLOCK_TERMS": block,
    }.items():
        monkeypatch.setattr(posterior, name, size)
    monkeypatch.setattr(posterior, "SPARSE_COST", block // 100)  # Sparse products, then dense.
    rng, X = np.random.default_rng(0), cube(6).astype(float)
    seen, rates = rng.permutation(64)[:30], np.geomspace(1e-3, 20, 6)
    y, noise = rng.normal(size=30), rng.uniform(0.01, 0.2, 30)
    K = 1 + 2.5 / (1 + (X[:, None] != X) @ rates)
    inverse = np.linalg.inv(K[np.ix_(seen, seen)] + np.diag(noise))
    mean, covariance = K[:, seen] @ inverse @ y, K - K[:, seen] @ inverse @ K[seen]
    H, terms = linalg.hadamard(64) / 64, all_terms(6, 6)
    expected = np.array([H @ mean, np.sqrt((H @ covariance @ H).diagonal())])

    found = posterior.Posterior(sparse.csr_array(X[seen]), y, noise, rates, 2.5)
    close = {"rtol": 1e-6, "atol": 1e-9}
    np.testing.assert_allclose(
        found.coefficients(terms), expected[:, table_places(terms, 6)], **close
    )
    sd = np.sqrt(covariance.diagonal())
    np.testing.assert_allclose(found.predict(sparse.csr_array(X), True), [mean, sd], **close)
    np.testing.assert_allclose(found.leave_one_out(), inverse @ y / np.sqrt(inverse.diagonal()))


def test_the_tuning_cost_is_that_of_all_the_rows_and_its_gradient_is_right():
    X, y = random_rows(80, 5, 0.3)
    data = pooled(X, y)
    typical = np.r_[-np.log(4 * data.X.sum() / len(data.z)), 0.5, -2, np.zeros(5)]

    def brute_force(logs):
        rates, (signal, noise) = np.exp(logs[0] + logs[3:]), np.exp(logs[1:3])
        K = 1 + signal / (1 + (X[:, None] != X) @ rates) + noise * np.eye(80)
        likelihood = stats.multivariate_normal(cov=K).logpdf((y - data.centre) / data.scale)
        return -likelihood - stats.norm(typical, [2, 1.5, 3, *[1] * 5]).logpdf(logs).sum()

    points = typical + np.random.default_rng(0).normal(size=(3, 8))
    gaps = [tuning.cost(logs, data)[0] - brute_force(logs) for logs in points]
    assert np.ptp(gaps) < 1e-8
    slopes = optimize.approx_fprime(points[0], brute_force, 1e-6)
    np.testing.assert_allclose(tuning.cost(points[0], data)[1], slopes, rtol=1e-3, atol=1e-3)

    best = optimize.minimize(lambda logs: tuning.cost(logs, data), typical, jac=True).x
    model = BayesianFourierRegressor().fit(X, y)
    np.testing.assert_allclose(model.rates_, np.exp(best[0] + best[3:]), rtol=0.01)
    assert model.noise_ == pytest.approx(data.scale * np.exp(best[2] / 2), rel=0.01)
    assert model.noise_ == pytest.approx(1, rel=0.25)


def test_the_fit_is_the_process_on_all_the_rows_in_the_units_of_y():
    X, y = random_rows(120, 4, 0.3)
    y = 1000 + 50 * y
    model = BayesianFourierRegressor(max_order=4).fit(X, y)
    rows = np.r_[X, cube(4)]
    distances = (rows[:, None] != rows) @ model.rates_
    K = model.scale_**2 * (1 + model.posterior_.signal / (1 + distances))
    gain = K[120:, :120] @ np.linalg.inv(K[:120, :120] + model.noise_**2 * np.eye(120))
    mean, covariance = (
        model.centre_ + gain @ (y - model.centre_),
        K[120:, 120:] - gain @ K[:120, 120:],
    )
    expected = [mean, np.sqrt(covariance.diagonal())]
    np.testing.assert_allclose(model.predict(cube(4), return_std=True), expected, rtol=1e-6)
    np.testing.assert_allclose(model.predict(cube(4)), mean)
    np.testing.assert_allclose(model.spectrum_.to_table(), mean)  # So the constant has the mean.
    assert model.spectrum_.stderr[()] == pytest.approx(np.sqrt(covariance.mean()))


def test_repeats_are_pooled_and_given_a_variance_of_1():
    data = pooled([[0], [0], [0], [1]], [0, 1, 5, 10])
    order = np.argsort(data.X.toarray()[:, 0])
    np.testing.assert_allclose((data.centre + data.scale * data.z)[order], [2, 10])
    assert (data.precisions[order].tolist(), data.within_freedom, data.centre) == ([3, 1], 2, 6)
    assert data.scale**2 == pytest.approx(16 + 14 / 4)
    assert data.within_squares * data.scale**2 == pytest.approx(14)


def test_the_prior_is_tuned_on_a_sample_and_conditioned_on_all_rows(monkeypatch):
    X, y = random_rows(200, 12, 0.4)
    monkeypatch.setattr(estimator, "TUNING_ROWS", 60)
    model, data = BayesianFourierRegressor().fit(X, y), pooled(X, y)
    sample = data._replace(X=data.X[:60], z=data.z[:60], precisions=data.precisions[:60])
    np.testing.assert_allclose(model.rates_, tuning.tune(sample, False)[0].rates)
    assert len(model.loo_residuals_) == len(np.unique(X, axis=0))


def test_identical_copies_do_not_narrow_the_intervals():
    X, y = random_rows(100, 10, 0.5)
    X, first = np.unique(X, axis=0, return_index=True)
    once = BayesianFourierRegressor().fit(X, y[first]).spectrum_
    thrice = BayesianFourierRegressor().fit(np.tile(X, (3, 1)), np.tile(y[first], 3)).spectrum_
    assert_same(once.stderr, thrice.stderr, 1e-5)


def test_a_smooth_truth_is_covered_without_a_warning():
    f = random_spectrum(10, 2, 30, 0)
    X, y = datasets.make_skewed(f, 400, 0.3, noise=0.5, random_state=0)
    with warnings.catch_warnings(record=True, action="always") as caught:
        model = BayesianFourierRegressor().fit(X, y)
    assert caught == []
    fit = model.spectrum_
    assert np.mean([abs(fit[j] - f.get(j, 0)) < 1.96 * fit.stderr[j] for j in fit]) > 0.88
    assert np.median(list(fit.stderr.values())) < 0.1  # And not by being wide.
    assert model.loo_residuals_.std() == pytest.approx(1, abs=0.3)


def test_rare_peaks_warn():
    X, y = random_rows(300, 12, 0.4)
    y[:2] += 200
    with pytest.warns(UserWarning, match="cannot be trusted"):
        BayesianFourierRegressor().fit(X, y)


def test_too_many_distinct_rows_are_refused():
    with pytest.raises(ValueError, match="20,001.*FourierLassoCV"):
        BayesianFourierRegressor().fit(cube(15)[:20_001], np.arange(20_001))


@pytest.mark.parametrize(
    ("squares", "message"),
    [
        ([1.9] * 100, None),
        ([2.1] * 100, "sd 1.4"),
        ([0.5] * 97 + [15] * 3, None),
        ([0.5] * 97 + [17] * 3, "worst 3 of 100 rows carry 51%"),
        ([9] * 29, None),
        ([9] * 30, "sd 3.0"),
        ([0] * 99 + [0.09], None),
        ([0] * 99 + [0.11], "100%"),
    ],
)
def test_the_warning_needs_errors_that_are_large_or_uneven(squares, message):
    with warnings.catch_warnings(record=True, action="always") as caught:
        estimator._check_calibration(np.sqrt(squares))
    assert [message in str(one.message) for one in caught] == ([True] if message else [])


@pytest.mark.parametrize(("n_rows", "n_features"), [(20_000, 250), (5000, 800), (500, 2700)])
def test_the_limit_on_work_lies_where_a_fit_would_take_minutes(n_rows, n_features):
    def rows(n_features):
        return datasets.skewed_bits(n_rows, n_features, 0.05, sparse=True, random_state=0)

    estimator._check_work(rows(n_features // 2), 2)
    with pytest.raises(ValueError, match="steps for the terms up to order 2"):
        estimator._check_work(rows(n_features * 3 // 2), 2)
