import warnings

import numpy as np
import pytest

from skewlearn import BayesianFourierRegressor, datasets
from tests.oracles import assert_same, cube, random_rows, random_spectrum


def test_the_fit_is_in_the_units_of_y():
    X, y = random_rows(120, 4, 0.3)
    plain, moved = (BayesianFourierRegressor(max_order=4).fit(X, one) for one in (y, 1000 + 50 * y))
    mean, std = plain.predict(cube(4), return_std=True)
    expected = 1000 + 50 * mean, 50 * std
    np.testing.assert_allclose(moved.predict(cube(4), return_std=True), expected, rtol=1e-4)
    np.testing.assert_allclose(moved.spectrum_.to_table(), expected[0], rtol=1e-4)
    assert moved.noise_ == pytest.approx(50, rel=0.25)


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
    with pytest.raises(ValueError, match="600,001.*FourierLassoCV"):
        BayesianFourierRegressor().fit(cube(20)[:600_001], np.arange(600_001))


def test_errors_that_are_normal_give_no_warning_in_any_size(rng):
    for n_rows in (10, 40, 300):
        X = rng.random((n_rows, 10)) < 0.4
        model = BayesianFourierRegressor().fit(X, rng.normal(X[:, 0]))
        assert np.mean(model.loo_residuals_**2) < 2


@pytest.mark.parametrize(("n_rows", "n_features"), [(20_000, 800), (5000, 1200), (700, 4050)])
def test_a_fit_that_would_take_many_minutes_is_refused(n_rows, n_features, rng):
    X = datasets.skewed_bits(n_rows, n_features, 0.05, sparse=True, random_state=0)
    with pytest.raises(ValueError, match="steps for the terms up to order 2"):
        BayesianFourierRegressor().fit(X, rng.normal(size=n_rows))
