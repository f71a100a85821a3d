import numpy as np
import pytest

from skewlearn import BayesianFourierRegressor, datasets
from tests.oracles import cube, random_spectrum


def fit(X, y, weights=None):
    return BayesianFourierRegressor().fit(X, y, weights)


def two_instruments(n_bits, seed=0, n_rows=200):
    """Half the rows are ten times as precise. With 7 bits rows recur, and with 14 seldom."""
    rng, f = np.random.default_rng(seed), random_spectrum(n_bits, 2, 10, seed)
    X = datasets.skewed_bits(n_rows, n_bits, 0.4, random_state=seed)
    se = np.where(rng.random(n_rows) < 0.5, 0.3, 3.0)
    return X, f.predict(X) + rng.normal(0, se), se, f


def error(model, f):
    new = datasets.skewed_bits(500, f.n_features, 0.4, random_state=99)
    return np.mean((model.predict(new) - f.predict(new)) ** 2)


def assert_alike(one, other, X):
    np.testing.assert_allclose(one.predict(X, True), other.predict(X, True), rtol=0, atol=2e-3)
    assert one.noise_ == pytest.approx(other.noise_, rel=0.01)


@pytest.mark.parametrize("n_bits", [7, 14])
def test_precise_rows_count_more_in_any_unit_of_weight(n_bits):
    X, y, se, f = two_instruments(n_bits)
    model, whole = fit(X, y, 1 / se**2), np.rint(9 / se**2).astype(int)
    assert error(model, f) < 0.3 * error(fit(X, y), f)
    assert model.noise_ == pytest.approx(np.mean(1 / se**2) ** -0.5, rel=0.25)
    for weights in (1e-9 / se**2, 1e9 / se**2, whole):
        assert_alike(fit(X, y, weights), model, X)
    assert_alike(fit(X.repeat(whole, axis=0), y.repeat(whole)), model, X)


@pytest.mark.parametrize("n_bits", [7, 14])
def test_intervals_cover_under_weights(n_bits):
    hits = []
    for seed in range(4):
        X, y, se, f = two_instruments(n_bits, seed)
        found = fit(X, y, 1 / se**2).spectrum_
        hits += [abs(found[j] - f.get(j, 0)) < 1.96 * found.stderr[j] for j in found]
    assert 0.9 < np.mean(hits) < 0.995


@pytest.mark.parametrize("n_bits", [7, 14])
def test_rows_pasted_in_many_times_count_once(n_bits):
    X, _, _, f = two_instruments(n_bits)
    y = f.predict(X) + np.random.default_rng(1).normal(size=len(X))
    rows = np.repeat(np.arange(len(y)), np.where(np.arange(len(y)) < 40, 50, 1))
    assert_alike(fit(X[rows], y[rows]), fit(X, y), X)


@pytest.mark.parametrize("X", [cube(4), cube(7), np.tile(cube(4), (3, 1))], ids=len)
def test_a_table_written_three_times_is_the_table(X):
    y = X[:, 0] + np.random.default_rng(0).normal(size=len(X))
    assert_alike(fit(np.tile(X, (3, 1)), np.tile(y, 3)), fit(X, y), X)


def test_counts_of_coin_tosses_all_count():
    model = fit([[0], [0], [1], [1]], [0, 1, 0, 1], [900, 100, 200, 800])
    mean, std = model.predict([[0], [1]], return_std=True)
    np.testing.assert_allclose(mean, [0.1, 0.8], atol=0.002)
    np.testing.assert_allclose(std, (0.125 / 1000) ** 0.5, rtol=0.05)


def test_weights_are_believed_where_y_cannot_judge_them():
    model = fit([[0], [0], [1], [1]], [0, 1, 2, 3], [100, 1, 100, 1])
    np.testing.assert_allclose(model.predict([[0], [1]]), [0, 2], atol=0.05)


def test_outliers_of_next_to_no_weight_change_next_to_nothing():
    X, y, se, f = two_instruments(10)
    precise = se < 1
    se = np.where(precise, se, 1e5)
    model = fit(X, np.where(precise, y, np.random.default_rng(1).normal(0, se)), 1 / se**2)
    assert error(model, f) < 1.2 * error(fit(X[precise], y[precise]), f)


def test_weights_too_small_for_a_float_to_invert_do_no_harm():
    X, y, se, _ = two_instruments(7)
    tiny, small = (np.where(se < 1, 1, weight) for weight in (1e-320, 1e-50))
    assert_alike(fit(X, y, tiny), fit(X, y, small), X)


def test_one_row_of_huge_weight_leaves_the_others_their_noise():
    X, _, _, f = two_instruments(7)
    y = f.predict(X) + np.append(0, np.random.default_rng(1).normal(size=199))
    assert fit(X, y, np.append(1e12, np.full(199, 0.5))).noise_ == pytest.approx(1, rel=0.15)


def test_a_long_table_is_fitted_whole_and_alike_in_any_order_and_units(rng):
    X, f = cube(11), random_spectrum(11, 2, 60, 0)  # Every column has as many ones.
    se = rng.choice([0.3, 3.0], len(X))
    y = rng.normal(f.predict(X), se)
    rows, columns = rng.permutation(len(X)), rng.permutation(11)
    moved = fit(X[rows][:, columns], 1e6 - 30 * y[rows], 0.07 / se[rows] ** 2)
    assert len(moved.loo_residuals_) == len(X)
    expected = fit(X, y, 1 / se**2).predict(X)
    np.testing.assert_allclose((1e6 - moved.predict(X[:, columns])) / 30, expected, atol=2e-3)
