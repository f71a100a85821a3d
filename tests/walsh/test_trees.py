import numpy as np
import pytest
from sklearn import ensemble, linear_model, tree

from skewlearn import DecisionTree, Spectrum
from tests.oracles import cube, random_rows, random_spectrum


@pytest.mark.parametrize(
    "model",
    [
        tree.DecisionTreeRegressor(max_depth=9),
        ensemble.RandomForestRegressor(5, max_depth=6),
        ensemble.ExtraTreesRegressor(5, max_depth=6),
        ensemble.GradientBoostingRegressor(n_estimators=9, loss="huber"),
        ensemble.HistGradientBoostingRegressor(max_iter=9, max_depth=5),
    ],
    ids=lambda model: type(model).__name__,
)
@pytest.mark.parametrize("n", [5, 50])
def test_the_spectrum_predicts_as_the_trees_do(model, n):
    model.set_params(random_state=0).fit(*random_rows(400, n, 0.25))
    X = random_rows(500, n, 0.5, seed=1)[0]
    np.testing.assert_allclose(Spectrum.from_trees(model).predict(X), model.predict(X), atol=1e-9)


def test_other_models_are_refused():
    with pytest.raises(ValueError, match="not fitted to bits"):
        Spectrum.from_trees(tree.DecisionTreeRegressor().fit([[0], [1], [2]], [0, 1, 5]))
    with pytest.raises(TypeError, match="DecisionTreeRegressor"):
        Spectrum.from_trees(tree.DecisionTreeClassifier().fit([[0], [1]], [0, 1]))


@pytest.mark.parametrize("n_terms", [0, 1, 12])
def test_a_tree_from_a_spectrum_is_exact_or_holds_means(n_terms):
    f, X = random_spectrum(7, 3, n_terms, 0), cube(7)
    np.testing.assert_allclose(f.to_tree().predict(X), f.to_table(), atol=1e-10)
    cut = f.to_tree(max_depth=2).predict(X)
    for leaf in set(cut):
        assert f.to_table()[cut == leaf].mean() == pytest.approx(leaf)


@pytest.mark.parametrize(
    ("model", "target", "message"),
    [
        (tree.DecisionTreeRegressor(), [[0, 1], [1, 0]], "several outputs"),
        (ensemble.GradientBoostingRegressor(init=linear_model.Ridge()), [0, 1], "init=None"),
        (ensemble.HistGradientBoostingRegressor(loss="poisson"), [0, 1], "log link"),
        (ensemble.HistGradientBoostingRegressor(categorical_features=[0]), [0, 1], "categorical"),
    ],
)
def test_a_model_that_is_no_sum_of_trees_is_refused(model, target, message):
    with pytest.raises(ValueError, match=message):
        Spectrum.from_trees(model.fit(cube(1), target))


@pytest.mark.parametrize("column", [[-1, 1], [0, 2], [0, 0.4, 1]])
def test_each_sign_of_other_values_than_bits_is_refused(column):
    model = tree.DecisionTreeRegressor().fit(np.c_[column], np.arange(len(column)))
    with pytest.raises(ValueError, match="not fitted to bits"):
        Spectrum.from_trees(model)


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
