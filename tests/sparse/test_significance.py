"""Noise that is not normal yields no terms, and a huge effect hides none."""

import numpy as np
import pytest

from skewlearn import SparseFourierRegressor, Spectrum, datasets
from skewlearn.sparse.significance import log_tail_probability

NOISES = {
    "lognormal": lambda X, rng: rng.lognormal(size=len(X)),
    "t3": lambda X, rng: rng.standard_t(3, len(X)),
    "rare events": lambda X, rng: rng.random(len(X)) < 0.02,
    "counts": lambda X, rng: rng.poisson(0.2, len(X)),
    "a noisy bit": lambda X, rng: rng.normal(0, 1 + 2 * X[:, 0]),
}


@pytest.mark.filterwarnings("ignore:y is .* so far from the other rows")
@pytest.mark.parametrize("noise", NOISES)
def test_noise_of_any_kind_seldom_yields_a_term(noise, rng):
    def has_a_term():
        X = rng.random((1000, 40)) < 0.02
        return len(SparseFourierRegressor().fit(X, NOISES[noise](X, rng)).spectrum_) > 1

    assert sum(has_a_term() for _ in range(40)) <= 2


@pytest.mark.parametrize("noise", ["lognormal", "t3", "a noisy bit"])
def test_true_terms_are_still_found_in_such_noise(noise, rng):
    f = Spectrum({(3, 7): 2, (11,): -2}, 20)
    X, y = datasets.make_skewed(f, 1500, 0.15, random_state=0)
    assert set(SparseFourierRegressor().fit(X, y + NOISES[noise](X, rng)).spectrum_) == {(), *f}


@pytest.mark.parametrize("size", [1e3, 1e6, 1e11])
def test_a_huge_effect_hides_no_other(size):
    f = Spectrum({(3, 7): 1, (11,): -1, (4, 5): 0.5}, 20)
    X, y = datasets.make_skewed(f, 1500, 0.2, noise=0.5, random_state=0)
    found = SparseFourierRegressor().fit(X, y + size * X[:, 0]).spectrum_
    assert set(found) == {(), (0,), *f}
    assert [found[term] for term in f] == pytest.approx(list(f.values()), abs=0.1)


@pytest.mark.parametrize("n_marked", [4, 30])
@pytest.mark.parametrize("draw", ["normal", "exponential", "lognormal"])
def test_the_saddle_point_agrees_with_real_draws(n_marked, draw, rng):
    c, e = np.arange(200) < n_marked, getattr(rng, draw)(size=200)
    e[:n_marked] += 2.5 * e.std() / np.sqrt(n_marked) - e[:n_marked].mean() + e.mean()
    c, e = c - c.mean(), e - e.mean()
    probability = np.mean(rng.choice(e, (50_000, 200)) @ c >= c @ e)
    assert 0.002 < probability < 0.05
    assert np.exp(log_tail_probability(c, e, np.ones(200))) == pytest.approx(probability, rel=0.3)
