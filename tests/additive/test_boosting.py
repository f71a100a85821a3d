"""Boosting against known truths: where it converges, in what order, and where it stops."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor

from skewlearn import MultiscaleBoostClassifier as Classifier
from skewlearn import MultiscaleBoostRegressor as Regressor

LOSSES = {
    "squared_error": (LinearRegression(), lambda f, rng: rng.normal(f, 0.5)),
    "poisson": (PoissonRegressor(alpha=0, tol=1e-8), lambda f, rng: rng.poisson(np.exp(f))),
    "log_loss": (LogisticRegression(C=1e9, tol=1e-8), lambda f, rng: rng.random(len(f)) < expit(f)),
}


@pytest.mark.parametrize("n_rows", [20_000, 400_000])
@pytest.mark.parametrize("loss", LOSSES)
def test_strong_effects_of_correlated_bits_are_those_of_the_glm(loss, n_rows, rng):
    """The longer table is mostly outside the sample. Only all its rows give so close a match."""
    bits = rng.normal(size=(n_rows, 1)) + rng.normal(size=(n_rows, 3)) > 0
    glm, draw = LOSSES[loss]
    y, weights = draw(bits @ [1.5, -1, 1], rng), rng.uniform(0.5, 2, n_rows)
    model = Classifier(n_pairs=0) if loss == "log_loss" else Regressor(n_pairs=0, loss=loss)
    model.fit(np.c_[bits, rng.random(n_rows)], y, weights)  # The last column keeps rows distinct.
    off, on = model.contributions([[0, 0, 0, 0.5], [1, 1, 1, 0.5]])[:, :3]
    assert_allclose(on - off, glm.fit(bits, y, weights).coef_.ravel(), atol=2 / np.sqrt(n_rows))


def test_a_wide_bump_is_fitted_before_a_narrow_one_of_equal_energy(rng):
    x = rng.random((5000, 1))
    widths = np.array([0.12, 0.01])
    bumps = np.exp(-0.5 * ((x - [0.3, 0.85]) / widths) ** 2) / np.sqrt(widths)
    model = Regressor().fit(x, rng.normal(bumps.sum(axis=1), 0.3))
    heights = np.array([LinearRegression().fit(bumps, F).coef_ for F in model.staged_predict(x)])
    wide, narrow = np.argmax(heights > 0.5, axis=0)
    assert wide < narrow
    assert_allclose(heights[-1], 1, atol=0.03)


@pytest.mark.parametrize("noise", [0.03, 0.3, 1])
def test_it_stops_where_the_error_on_new_rows_is_least(noise, rng):
    X = rng.random((6000, 3))
    truth = np.sin(9 * X[:, 0]) + abs(X[:, 1] - 0.5)
    model = Regressor(n_pairs=0).fit(X[:1000], rng.normal(truth, noise)[:1000])
    errors = [np.mean((F - truth[1000:]) ** 2) + noise**2 for F in model.staged_predict(X[1000:])]
    assert errors[-1] < 1.02 * min(errors) and errors[-1] < 1.1 * noise**2
    assert model.n_rounds_ < model.max_rounds


def test_among_many_features_a_pair_of_important_ones_is_found(rng):
    X = rng.uniform(-1, 1, (4000, 300))
    y = rng.normal(X[:, 17] + X[:, 203] + 2 * X[:, 17] * X[:, 203], 0.3)
    assert Regressor(n_pairs=1).fit(X, y).terms_[-1] == (17, 203)
