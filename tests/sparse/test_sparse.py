"""The sparse fit against known truths: it finds the real terms, and no others."""

from pathlib import Path

import numpy as np
import pytest
from scipy import sparse, stats

from skewlearn import SparseFourierRegressor, Spectrum, datasets
from tests.oracles import assert_same, cube, psi, random_rows


def terms(X, y, **options):
    return set(SparseFourierRegressor(**options).fit(X, y).spectrum_) - {()}


def singles(n):
    return {(bit,) for bit in range(n)}


def interactions(found):
    return {term for term in found if len(term) > 1}


@pytest.mark.parametrize("p", [0.1, 0.5, 0.9])
@pytest.mark.parametrize("noise", [0, 0.3])
def test_walsh_terms_are_found_without_their_subsets(p, noise):
    f = Spectrum({(): 5, (3, 70): 1, (41, 99): 1, (8, 12): -1, (20,): 1}, 100)
    X, y = datasets.make_skewed(f, 1500, p, noise=noise, random_state=0)
    model = SparseFourierRegressor().fit(X, y)
    assert list(model.spectrum_) == list(f)
    assert_same(model.spectrum_, f, noise + 1e-8)
    assert model.exhaustive_


def test_a_sum_of_weak_rare_bits_has_no_pair(rng):
    n_found = []
    for _ in range(10):
        X = rng.random((5000, 50)) < 0.05
        found = terms(X, 0.3 * X[:, :10].sum(axis=1) + rng.normal(size=5000))
        assert found <= singles(10)
        n_found.append(len(found))
    assert np.mean(n_found) > 6  # Each has a t of about 4.6.


@pytest.mark.parametrize("flip", [False, True])
def test_a_sum_of_very_rare_bits_is_predicted_where_all_are_on(flip, rng):
    X = rng.random((1000, 200)) < 0.02
    y = X[:, :6].sum(axis=1) + rng.normal(0, 0.3, 1000)
    model = SparseFourierRegressor().fit(X ^ flip, y)
    assert set(model.spectrum_) == {(), *singles(6)}
    assert model.predict([(np.arange(200) < 6) ^ flip]) == pytest.approx(6, abs=0.5)


@pytest.mark.filterwarnings("ignore:y is .* outliers")
def test_a_uniform_bit_takes_no_rare_partner(rng):
    for _ in range(15):
        X = rng.random((1000, 301)) < [0.5] + 300 * [0.003]
        assert terms(X, 2 * X[:, 0] + rng.standard_t(3, 1000)) == {(0,)}


def test_groceries_have_main_effects_and_no_pair_that_the_other_half_lacks():
    path = Path(__file__).parents[2] / "book" / "data" / "groceries.npz"
    X, y = sparse.load_npz(path), np.load(path)["y"]
    first, second = (terms(X[half::2], y[half::2]) for half in (0, 1))
    assert len(first & second) >= 4
    assert interactions(first) == interactions(second)


def test_products_are_found_with_and_without_main_effects(rng):
    X = (rng.random((3000, 60)) < 0.08).astype(int)
    y = X[:, :4].sum(axis=1) + 2 * X[:, 0] * X[:, 1] - 2 * X[:, 30] * X[:, 40]
    assert interactions(terms(X, y + rng.normal(0, 0.5, 3000))) == {(0, 1), (30, 40)}


def test_a_noiseless_factorial_gives_its_five_effects():
    f = Spectrum(dict.fromkeys([*singles(4), (0, 1)], 10), 4)
    assert_same(SparseFourierRegressor().fit(cube(4), f.predict(cube(4))).spectrum_, f)


def test_many_equal_effects_do_not_hide_one_another(rng):
    X = rng.random((200, 50)) < 0.5
    assert terms(X, X[:, :30].sum(axis=1) + rng.normal(0, 0.05, 200)) == singles(30)


@pytest.mark.parametrize("correlation", [0.7, 0.95])
def test_correlated_bits_get_no_credit_for_their_neighbours(correlation, rng):
    covariance = correlation ** np.abs(np.subtract.outer(range(30), range(30)))
    X = rng.multivariate_normal(np.zeros(30), covariance, 3000, method="cholesky") > 1
    y = 1.0 * X[:, 3] - X[:, 20] + X[:, 21] + 2 * (X[:, 3] & X[:, 12]) + rng.normal(0, 0.3, 3000)
    assert terms(X, y) == {(3,), (12,), (20,), (21,), (3, 12)}


def test_one_hot_columns_interact_across_their_factors(rng):
    X = (rng.integers(4, size=(2000, 6, 1)) == np.arange(4)).reshape(2000, -1)
    y = X[:, 0] + 2 * (X[:, 9] & X[:, 14]) + rng.normal(0, 0.5, 2000)
    assert terms(X, y) == {(0,), (9,), (14,), (9, 14)}


@pytest.mark.parametrize(("order", "n_bits", "p"), [(3, 150, 0.5), (3, 60, 0.2), (5, 12, 0.5)])
def test_a_pure_xor_is_found_at_higher_orders(order, n_bits, p):
    f = Spectrum({tuple(range(1, 2 * order, 2)): 1}, n_bits)
    X, y = datasets.make_skewed(f, 1000, p, noise=0.3, random_state=0)
    model = SparseFourierRegressor(max_order=order).fit(X, y)
    assert list(model.spectrum_) == [(), *f] and model.exhaustive_


@pytest.mark.parametrize("n_bits", [5200, 12_000])
def test_an_xor_of_uniform_bits_is_found_among_thousands_of_rare_ones(n_bits, rng):
    X = rng.random((600, n_bits)) < 0.05
    X[:, [17, 4000]] = rng.random((600, 2)) < 0.5
    assert terms(X, psi(X, (17, 4000)) + rng.normal(0, 0.3, 600)) == {(17, 4000)}


def test_a_triple_is_reached_through_its_subsets_when_there_are_too_many_to_scan():
    f = Spectrum({(5, 300, 700): 1, (1, 2): 1}, 1000)
    X, y = datasets.make_skewed(f, 40_000, 0.06, noise=0.3, sparse=True, random_state=0)
    model = SparseFourierRegressor(max_order=3).fit(X, y)
    assert set(model.spectrum_) == {(), *f} and not model.exhaustive_


def test_a_search_that_would_miss_terms_of_balanced_bits_is_refused():
    with pytest.raises(ValueError, match="would be missed. Lower max_order"):
        SparseFourierRegressor(max_order=4).fit(*random_rows(60, 300, 0.5))


@pytest.mark.parametrize("n_together", [0, 1, 2, 3])
def test_a_pair_needs_two_rows_and_until_then_its_bits_stand_alone(n_together, rng):
    X = np.repeat([[0, 0], [1, 0], [0, 1], [1, 1]], [400, 40, 40, n_together], axis=0)
    y = psi(X, (0, 1)) + rng.normal(0, 0.1, len(X))
    assert terms(X, y) == ({(0, 1)} if n_together > 1 else singles(2))


def test_a_lone_row_is_not_explained_by_another_pair_that_it_has(rng):
    X = rng.random((750, 100)) < 0.05
    X[X[:, 0] & X[:, 1], 1] = False
    X[0, :2] = True
    assert terms(X, psi(X, (0, 1)) + rng.normal(0, 0.3, 750)) == singles(2)


@pytest.mark.parametrize(("factor", "is_kept"), [(0.9, False), (1.1, True)])
def test_a_bit_is_kept_when_its_t_test_passes_at_the_stated_level(factor, is_kept):
    x = np.resize([0, 1], 400)
    noise = stats.norm.ppf(np.linspace(0, 1, 202)[1:-1]).repeat(2)
    t = factor * stats.t.isf(0.005 / 2, 398)
    y = noise / noise.std() + 2 * t / np.sqrt(398) * x
    assert stats.ttest_ind(y[x == 1], y[x == 0]).statistic == pytest.approx(t)
    assert bool(terms(x[:, None], y)) == is_kept


def test_constant_columns_are_passed_over_and_the_limits_hold():
    f = Spectrum({(): 1, (2,): 3, (3, 5): -2, (4,): 1}, 6)
    X, y = datasets.make_skewed(f, 300, [0, 1, 0.3, 0.8, 0.3, 0.3], noise=0.01, random_state=0)
    assert_same(SparseFourierRegressor().fit(X, y).spectrum_, f, 0.01)
    assert terms(X, y, max_terms=2) == {(2,), (3, 5)}
    for nothing in ({"max_terms": 0}, {"max_order": 0}):
        assert_same(SparseFourierRegressor(**nothing).fit(X, y).spectrum_, {(): y.mean()})
    for options, message in [({"max_terms": 501}, "limit is 500"), ({"max_order": 13}, "is 12")]:
        with pytest.raises(ValueError, match=message):
            SparseFourierRegressor(**options).fit(*random_rows(50, 13, 0.5))
