"""From trees to their spectrum, against the transform of the model's predictions."""

import tracemalloc

import numpy as np
import pytest
from sklearn.ensemble import RandomForestRegressor
from sklearn.tree import DecisionTreeRegressor

from skewlearn import Spectrum
from tests.oracles import assert_same, cube, psi, random_rows, terms_up_to


def up_to(order, spectrum):
    return {term: w for term, w in spectrum.items() if len(term) <= order}


@pytest.mark.parametrize("max_depth", [1, 3, None])
@pytest.mark.parametrize("max_order", [0, 1, 2, 3, 99, None])
def test_the_coefficients_are_those_of_the_predictions(max_depth, max_order):
    forest = RandomForestRegressor(4, max_depth=max_depth, max_features=3, random_state=0)
    X = cube(9)
    y = forest.fit(*random_rows(300, 9, 0.3)).predict(X)
    terms = terms_up_to(9, 9 if max_order is None else max_order)
    expected = {term: np.mean(y * psi(X, term)) for term in terms}
    assert_same(Spectrum.from_trees(forest, max_order=max_order), expected)


@pytest.mark.parametrize("max_order", [1, 2, 3, 5])
def test_max_order_cuts_the_whole_spectrum_on_many_bits(max_order):
    forest = RandomForestRegressor(10, max_depth=8, random_state=0).fit(*random_rows(500, 40, 0.3))
    whole, X = Spectrum.from_trees(forest), random_rows(200, 40, 0.5, seed=1)[0]
    np.testing.assert_allclose(whole.predict(X), forest.predict(X), atol=1e-9)
    cut = Spectrum.from_trees(forest, max_order=max_order)
    assert_same(cut, up_to(max_order, whole))
    assert list(cut) == sorted(cut, key=lambda term: (len(term), term))


def test_a_chain_of_a_hundred_splits_needs_max_order():
    n = 100
    X = np.vstack([np.zeros(n), np.eye(n)])
    all_zero = DecisionTreeRegressor(random_state=0).fit(X, X.sum(axis=1) == 0)
    with pytest.raises(ValueError, match="Pass max_order"):
        Spectrum.from_trees(all_zero)
    with pytest.raises(ValueError, match="Lower max_order"):
        Spectrum.from_trees(all_zero, max_order=9)
    # It is the product of every (1 + psi) / 2.
    expected = dict.fromkeys(terms_up_to(n, 2), 1)
    assert_same(Spectrum.from_trees(all_zero, max_order=2) * 2.0**n, expected)


def test_a_forest_of_default_depth_is_read_in_little_memory():
    forest = RandomForestRegressor(10, random_state=0).fit(*random_rows(1500, 60, 0.1))
    Spectrum.from_trees(forest, max_order=1)  # So that compiling is not measured.
    tracemalloc.start()
    spectrum = Spectrum.from_trees(forest, max_order=3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6
    X = random_rows(20_000, 60, 0.5, seed=1)[0]
    y = forest.predict(X)
    for term in sorted(spectrum, key=lambda term: -abs(spectrum[term]))[:20]:
        sampled = y * psi(X, term)
        assert spectrum[term] == pytest.approx(
            sampled.mean(), abs=4 * sampled.std() / len(X) ** 0.5
        )


def test_columns_that_no_tree_tests_cost_nothing():
    X, y = random_rows(2000, 16, 0.3)
    wide = np.zeros((len(X), 80))
    wide[:, ::5] = X
    forest = RandomForestRegressor(2, random_state=0).fit(wide, y)
    np.testing.assert_allclose(
        Spectrum.from_trees(forest).predict(wide[:50]), forest.predict(wide[:50]), atol=1e-9
    )


@pytest.mark.parametrize("y", [[2, 2, 2, 2], [1, 3, 3, 1]], ids=["no split", "parity"])
def test_only_the_constant_may_be_left(y):
    tree = DecisionTreeRegressor(random_state=0).fit(cube(2), y)
    assert dict(Spectrum.from_trees(tree, max_order=1)) == {(): 2}


@pytest.mark.parametrize("max_order", [-1, 1.5, True])
def test_max_order_is_a_whole_number(max_order):
    with pytest.raises(ValueError, match="max_order"):
        Spectrum.from_trees(DecisionTreeRegressor().fit(cube(1), [0, 1]), max_order=max_order)
