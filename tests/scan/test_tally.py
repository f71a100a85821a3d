import math

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from skewlearn import Tally
from skewlearn.scan import loops
from skewlearn.scan.loops import count_visits
from skewlearn.walsh.terms import all_terms
from tests import oracles
from tests.oracles import random_rows, terms_up_to


def four_sums(X, z, w, order):
    """The scan's table, by brute force."""
    has_all = np.array([X[:, list(term)].all(axis=1) for term in terms_up_to(X.shape[1], order)])
    return has_all @ np.c_[np.ones(len(z)), w, w * z, w * z**2]


def test_tallies_add_and_give_cells():
    X, y = random_rows(200, 5, 0.2)
    tally = sum(Tally.scan(X[i::3], y[i::3], max_order=3) for i in range(3))
    count, mean = tally.cells((0, 2, 4))
    assert count.tolist() == np.bincount(X[:, [0, 2, 4]] @ [4, 2, 1], minlength=8).tolist()
    np.testing.assert_allclose(mean, oracles.cell_means(X, y, np.ones(200), (0, 2, 4)))
    with pytest.raises(KeyError, match="not scanned"):
        tally.cells((0, 1, 2, 3))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("way", "n", "p", "order"),
    [("rows", 7, 0.4, 5), ("rows", 70, 0.9, 1), ("products", 7, 0.4, 2), ("listed", 16, 0.4, 3)],
)
def test_every_loop_gives_the_four_sums_of_a_long_table(way, n, p, order, weighted):
    X, z = random_rows(60_000, n, p)  # Several blocks of each loop, and work enough for threads.
    z -= 3
    w = np.random.default_rng(1).random(len(z)) if weighted else np.ones(len(z))
    given = sparse.csr_array(X), z, w if weighted else None
    table = {
        "rows": lambda: loops.scan_all(*given, order, False),
        "products": lambda: loops._scan_by_products(*given, False),
        "listed": lambda: loops.scan_listed(*given, all_terms(n, order), False),
    }[way]()
    assert_allclose(table, four_sums(X, z, w, order), atol=1e-7)


@pytest.mark.parametrize("order", [0, 1, 2, 3])
def test_rows_of_every_length_from_empty_to_full_are_each_added_once(order):
    n, rng = 70, np.random.default_rng(0)
    X = rng.permuted(np.tri(n + 1, n, -1, dtype=bool), axis=1)
    X = np.pad(X, [(0, 2 * n), (0, 0)])  # Sparse enough not to go by matrix products.
    z = rng.normal(size=len(X))
    table = loops.scan_all(X, z, None, order, False)
    assert_allclose(table, four_sums(X, z, np.ones(len(X)), order), atol=1e-8)


def test_visits_are_the_subsets_of_each_rows_ones():
    X = random_rows(50, 9, 0.4)[0]
    expected = sum(math.comb(ones, k) for ones in X.sum(axis=1) for k in (1, 2, 3))
    assert count_visits(sparse.csr_array(X), 3) == expected


def test_a_listed_tally_knows_the_subsets_of_its_terms_and_no_more():
    X, y = random_rows(200, 4, 0.4)
    tally = Tally.scan(X, y, terms=[(0, 1, 2)])
    assert_allclose(tally.cells((0, 2)), Tally.scan(X, y).cells((0, 2)))
    with pytest.raises(KeyError, match="not scanned"):
        tally.cells((0, 3))
    with pytest.raises(ValueError, match="different terms"):
        tally + Tally.scan(X, y, terms=[(0, 1, 3)])


@pytest.mark.parametrize("far", [1e-200, 1e200])
def test_tallies_in_very_different_ranges_add(far):
    rows = pd.DataFrame({"a": [0, 1]})
    total = Tally.scan(rows.to_numpy(), [far, far]) + Tally.scan(rows, [3 * far, 5 * far])
    assert_allclose(total.cells((0,)).mean, [2 * far, 3 * far])
    assert np.isfinite(total.table).all() and total.feature_names == ("a",)
    with pytest.raises(TypeError):
        1 + total


@pytest.mark.parametrize("y", [[1.6e308, 1.7e308], [-1.7e308, -1.6e308], [1e-300, 3e-300]])
def test_the_sums_are_scaled_by_the_spread_of_y_not_its_size(y):
    tally = Tally.scan([[0], [1]], y)
    assert 1 <= (y[1] - y[0]) / tally.scale < 2
    assert_allclose(tally.cells((0,)).mean, y)


def test_rows_that_are_lost_in_rounding_are_refused():
    assert Tally.scan([[1], [0]], [1, 2], sample_weight=[1, 1e-9]).cells((0,)).mean[0] > 1.99
    with pytest.raises(ValueError, match="orders of magnitude"):
        Tally.scan([[1], [0]], [1, 2], sample_weight=[1, 1e-14]).cells((0,))


def test_too_many_cells_are_refused():
    with pytest.raises(ValueError, match="Too many cells.*3,486,784,401"):
        Tally.scan(np.zeros((1, 20)), [1], max_order=20)
    with pytest.raises(ValueError, match="Too many bits in one term: 21"):
        Tally.scan(np.zeros((1, 21)), [1], terms=[range(21)])


def test_tallies_can_be_looked_up_in_lists_and_dicts():
    first, second = (Tally.scan([[0, 1], [1, 1]], y) for y in ([1, 2], [3, 5]))
    assert [first, second].index(second) == 1
    assert {first: "north", second: "south"}[second] == "south"
