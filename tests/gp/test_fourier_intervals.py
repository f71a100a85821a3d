"""The Bayesian fit's coefficients and effects, against a truth that we planted."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import linalg

import skewlearn as sl
from skewlearn import BayesianFourierRegressor, datasets
from tests.oracles import cube

SCREEN = (linalg.hadamard(16)[:, 1:] < 0) * 1


def z_scores(model, truth, terms):
    return np.array(
        [(model.spectrum_[j] - truth.get(j, 0)) / model.spectrum_.stderr[j] for j in terms]
    )


def test_an_additive_truth_under_skew_is_not_shrunk(rng):
    truth, means, z = {(bit,): -0.5 for bit in range(6)}, [], []
    for _ in range(3):
        X = rng.random((500, 30)) < 0.05
        model = BayesianFourierRegressor().fit(X, rng.normal(X[:, :6].sum(axis=1), 0.3))
        means += [model.spectrum_[j] for j in truth]
        z += [*z_scores(model, truth, truth)]
    assert np.mean(means) == pytest.approx(-0.5, abs=0.04)
    assert np.mean(np.abs(z) < 1.96) > 0.88


@pytest.mark.parametrize("n_rows", [600, 6000])
def test_pairs_under_skew_keep_their_size(n_rows):
    truth = sl.Spectrum({(0, 1): 1, (2, 3): -1, (4,): 0.5}, 25)
    X, y = datasets.make_skewed(truth, n_rows, 0.15, noise=0.3, random_state=0)
    model = BayesianFourierRegressor().fit(X, y)
    assert_allclose([model.spectrum_[j] for j in truth], list(truth.values()), atol=0.12)
    assert np.mean(abs(z_scores(model, truth, model.spectrum_)) < 1.96) > 0.9
    assert model.noise_ == pytest.approx(0.3, rel=0.15)


@pytest.mark.parametrize(
    "model",
    [BayesianFourierRegressor(max_order=1), sl.LandscapeRegressor(link="identity")],
    ids=repr,
)
def test_a_saturated_design_shows_strong_effects_and_none_in_noise(model, rng):
    def significant(y):
        effects = model.fit(SCREEN, y).effects()[-15:]
        return abs(effects["effect"] / effects["stderr"]).to_numpy() > 1.96

    assert np.mean([significant(y) for y in rng.normal(size=(10, 16))]) < 0.08
    strong = SCREEN[:, [0, 1, 3]] @ [3, -3, 3]
    assert np.mean([significant(strong + y)[[0, 1, 3]] for y in rng.normal(size=(10, 16))]) > 0.8


def test_noise_in_a_saturated_design_is_mostly_taken_for_noise(rng):
    model = BayesianFourierRegressor(max_order=1)
    assert 0.6 < np.mean([model.fit(SCREEN, y).noise_ for y in rng.normal(size=(10, 16))]) < 1.2


def test_a_library_far_from_the_peak_covers_most_coefficients():
    X, y = datasets.load("ribozyme", return_X_y=True)
    truth, hits = sl.Spectrum.from_table(y), []
    for seed in range(3):
        drawn = datasets.skewed_bits(600, 16, 0.3, random_state=seed) @ 2 ** np.arange(16)
        rows = np.unique(drawn) ^ (2**16 - 1 - y.argmax())
        model = BayesianFourierRegressor().fit(X[rows], y[rows])
        hits += [abs(z_scores(model, truth, model.spectrum_)) < 1.96]
    assert np.mean(hits) > 0.83


@pytest.mark.parametrize("n_bits", [6, 14])
@pytest.mark.parametrize("size", [1e3, 1e6, 1e9])
def test_a_huge_effect_in_one_row_does_not_hide_a_small_one(n_bits, size, rng):
    X = np.c_[np.arange(500) == 7, rng.random((500, n_bits)) < 0.3]
    with pytest.warns(UserWarning, match="in row 7"):
        model = BayesianFourierRegressor().fit(X, rng.normal(X[:, :2] @ [size, 1], 0.3))
    effects = model.effects().set_index("name")["effect"]
    assert effects["x0"] == pytest.approx(size, rel=0.1)
    assert effects["x1"] == pytest.approx(1, abs=0.2)


def test_effects_are_differences_of_the_predictions_and_count_their_rows(rng):
    X = pd.DataFrame(rng.random((200, 4)) < 0.3, columns=list("abcd"))
    model = BayesianFourierRegressor(max_order=4).fit(X, rng.normal(5 + X["a"] * X["b"], 0.1))
    effects, new = model.effects(), pd.DataFrame(cube(4), columns=list("abcd"))
    mean, std = model.predict(new, return_std=True)
    assert list(effects) == ["name", "order", "effect", "stderr", "n_rows"]
    assert_allclose(model.spectrum_.to_table(), mean, atol=1e-5)
    expected = sl.Spectrum.from_table(mean).to_basis("products")
    assert_allclose(effects["effect"], [expected[j] for j in model.spectrum_], atol=1e-8)
    assert effects["stderr"][0] == pytest.approx(std[0])
    pair = effects.set_index("name").loc["a × b"]
    assert (pair["order"], pair["n_rows"]) == (2, np.sum(X["a"] & X["b"]))
    assert abs(pair["effect"] - 1) < 3 * pair["stderr"] < 0.2


def test_it_is_the_landscape_of_two_letters_and_the_identity_link(rng):
    X, y = datasets.load("ribozyme", return_X_y=True)
    rows, new = rng.integers(len(y), size=(2, 400))
    models = BayesianFourierRegressor(), sl.LandscapeRegressor(link="identity")
    one, other = (model.fit(X[rows], y[rows]).predict(X[new]) for model in models)
    assert np.std(one - other) < 0.1 * np.std(one)
