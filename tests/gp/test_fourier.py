import warnings

import numpy as np
import pytest
from scipy import linalg, optimize, sparse, stats

from skewlearn import BayesianFourierRegressor, datasets
from skewlearn.gp import hyperparameters, posterior
from skewlearn.gp.kernel import walsh_variances
from skewlearn.gp.measurements import interpretations
from skewlearn.scan.rows import prepare_rows
from skewlearn.walsh.terms import Terms, all_terms, table_places
from tests.oracles import assert_same, cube, psi, random_rows, random_spectrum


def pooled(X, y):
    rows = prepare_rows(sparse.csr_array(X), np.array(y, float), None, "auto", flip=False)
    return interpretations(rows)[0].tuned


@pytest.mark.parametrize(("n_bits", "n_seen"), [(6, 30), (11, 1300)])
def test_the_posterior_equals_conditioning_on_the_whole_cube(n_bits, n_seen):
    rng, X = np.random.default_rng(0), cube(n_bits).astype(float)
    seen, rates = rng.permutation(len(X))[:n_seen], np.geomspace(1e-3, 20, n_bits)
    y, noise = rng.normal(size=n_seen), rng.uniform(0.01, 0.2, n_seen)
    K = 1 + 2.5 / (1 + (X[:, None] != X) @ rates)
    inverse = np.linalg.inv(K[np.ix_(seen, seen)] + np.diag(noise))
    mean, covariance = K[:, seen] @ inverse @ y, K - K[:, seen] @ inverse @ K[seen]
    H, terms = linalg.hadamard(len(X)) / len(X), all_terms(n_bits, n_bits)
    expected = np.array([H @ mean, np.sqrt(abs(H @ covariance @ H).diagonal())])

    found = posterior.KernelPosterior(sparse.csr_array(X[seen]), y, noise, rates, 2.5)
    close = {"rtol": 1e-6, "atol": 1e-7}
    np.testing.assert_allclose(
        found.coefficients(terms), expected[:, table_places(terms, n_bits)], **close
    )
    std = np.sqrt(covariance.diagonal())
    np.testing.assert_allclose(found.predict(sparse.csr_array(X), True), [mean, std], **close)
    np.testing.assert_allclose(found.leave_one_out(), inverse @ y / np.sqrt(inverse.diagonal()))


def test_the_coefficients_of_rare_bits_equal_dense_conditioning(rng):
    X = np.unique(datasets.skewed_bits(300, 90, 0.012, random_state=0), axis=0)
    y, rates, terms = rng.normal(size=len(X)), rng.uniform(0.1, 1, 90), all_terms(90, 2)
    inverse = np.linalg.inv(1 + 2 / (1 + (X[:, None] != X) @ rates) + 0.1 * np.eye(len(X)))
    signs, prior = (
        np.array([psi(X, term) for term in Terms(terms)]),
        walsh_variances(terms, rates, 2),
    )
    variances = prior - prior**2 * np.sum(signs @ inverse * signs, axis=1)
    found = posterior.KernelPosterior(sparse.csr_array(1.0 * X), y, np.full(len(X), 0.1), rates, 2)
    expected = prior * (signs @ inverse @ y), np.sqrt(variances)
    np.testing.assert_allclose(found.coefficients(terms), expected, rtol=1e-6, atol=1e-12)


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
    gaps = [hyperparameters.cost(logs, data)[0] - brute_force(logs) for logs in points]
    assert np.ptp(gaps) < 1e-8
    slopes = optimize.approx_fprime(points[0], brute_force, 1e-6)
    np.testing.assert_allclose(
        hyperparameters.cost(points[0], data)[1], slopes, rtol=1e-3, atol=1e-3
    )

    best = optimize.minimize(lambda logs: hyperparameters.cost(logs, data), typical, jac=True).x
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
    assert (data.precisions[order].tolist(), data.within_dof, data.centre) == ([3, 1], 2, 6)
    assert data.scale**2 == pytest.approx(16 + 14 / 4)
    assert data.within_squares * data.scale**2 == pytest.approx(14)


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
    y[:8] += 200 / 2.0 ** np.arange(8)  # A long tail, with no gap to mark them as outliers.
    with pytest.warns(UserWarning, match="cannot be trusted"):
        BayesianFourierRegressor().fit(X, y)


def test_too_many_distinct_rows_are_refused():
    with pytest.raises(ValueError, match="20,001.*FourierLassoCV"):
        BayesianFourierRegressor().fit(cube(15)[:20_001], np.arange(20_001))


def test_errors_that_are_normal_give_no_warning_in_any_size(rng):
    for n_rows in (10, 40, 300):
        X = rng.random((n_rows, 10)) < 0.4
        model = BayesianFourierRegressor().fit(X, rng.normal(X[:, 0]))
        assert np.mean(model.loo_residuals_**2) < 2


@pytest.mark.parametrize(("n_rows", "n_features"), [(20_000, 375), (5000, 1200), (500, 4050)])
def test_a_fit_that_would_take_many_minutes_is_refused(n_rows, n_features, rng):
    X = datasets.skewed_bits(n_rows, n_features, 0.05, sparse=True, random_state=0)
    with pytest.raises(ValueError, match="steps for the terms up to order 2"):
        BayesianFourierRegressor().fit(X, rng.normal(size=n_rows))
