import numpy as np
import pytest

from skewlearn import DecisionTree, Spectrum
from tests.oracles import cube, random_spectrum


@pytest.mark.parametrize("n_terms", [0, 1, 12])
def test_a_tree_from_a_spectrum_is_exact_or_holds_means(n_terms):
    f, X = random_spectrum(7, 3, n_terms, 0), cube(7)
    np.testing.assert_allclose(f.to_tree().predict(X), f.to_table(), atol=1e-10)
    cut = f.to_tree(max_depth=2).predict(X)
    for leaf in set(cut):
        assert f.to_table()[cut == leaf].mean() == pytest.approx(leaf)


def test_an_exact_tree_tests_the_commonest_bit_and_a_cut_one_the_strongest():
    f = Spectrum({(0,): 5, (1, 2): 1, (2, 3): 1}, 4, feature_names="abcd")
    exact, cut = f.to_tree(), f.to_tree(max_depth=1)
    assert isinstance(exact, DecisionTree) and exact.feature[0] == 2
    assert (exact.depth, exact.n_leaves) == (4, 16)
    assert str(cut) == "a = 0: 5\na = 1: -5"
    assert repr(cut) == "<DecisionTree of depth 1 with 2 leaves>"
    assert str(f.to_tree(max_depth=0)) == "always: 0"


def test_a_long_term_counts_for_less_in_a_cut_tree():
    assert Spectrum({(0, 1): 1.9, (2,): 1}, 3).to_tree(max_depth=1).feature[0] == 2
    assert Spectrum({(0, 1): 2.1, (2,): 1}, 3).to_tree(max_depth=1).feature[0] == 0


def test_terms_that_cancel_end_a_branch():
    both_1 = Spectrum.from_basis({(0, 1): 0.1}, 2, "products")
    assert str(both_1.to_tree()) == "x0 = 0: 0\nx0 = 1:\n    x1 = 0: 0\n    x1 = 1: 0.1"
