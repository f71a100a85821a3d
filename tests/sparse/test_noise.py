"""Noise that is not normal yields no terms and hides none, and nor does a huge effect."""

import numpy as np
import pytest

from skewlearn import SparseFourierRegressor, Spectrum, datasets

pytestmark = pytest.mark.filterwarnings("ignore:y is .* outliers")

NOISES = {
    "lognormal": lambda X, rng: rng.lognormal(size=len(X)),
    "t3": lambda X, rng: rng.standard_t(3, len(X)),
    "a noisy bit": lambda X, rng: rng.normal(0, 1 + 2 * X[:, 0]),
    "Cauchy": lambda X, rng: rng.standard_cauchy(len(X)),
    "normal": lambda X, rng: rng.normal(size=len(X)),
    "rare events": lambda X, rng: rng.random(len(X)) < 0.02,
    "counts": lambda X, rng: rng.poisson(0.2, len(X)),
}


def spectrum(X, y):
    return SparseFourierRegressor().fit(X, y).spectrum_


@pytest.mark.parametrize("noise", NOISES)
def test_noise_of_any_kind_seldom_yields_a_term(noise, rng):
    tables = (rng.random((1000, 40)) < 0.02 for _ in range(40))
    assert sum(len(spectrum(X, NOISES[noise](X, rng))) > 1 for X in tables) <= 2


@pytest.mark.parametrize(("size", "p"), [((12, 8), 0.5), ((50, 500), 0.1)])
def test_few_rows_of_a_binary_target_are_not_fitted_by_chance(size, p, rng):
    fits = (spectrum(rng.random(size) < p, rng.random(size[0]) < 0.3) for _ in range(30))
    assert sum(len(fit) > 1 for fit in fits) <= 2


@pytest.mark.parametrize("noise", list(NOISES)[:3])
def test_true_terms_are_still_found_in_such_noise(noise, rng):
    f = Spectrum({(3, 7): 2, (11,): -2}, 20)
    X, y = datasets.make_skewed(f, 1500, 0.15, random_state=0)
    assert set(spectrum(X, y + NOISES[noise](X, rng))) == {(), *f}


def test_pairs_are_found_and_sized_in_cauchy_noise(rng):
    f = Spectrum({(3, 7): 1, (11, 20): -1}, 30)
    for _ in range(10):
        X, y = datasets.make_skewed(f, 1000, 0.2, random_state=rng)
        found = spectrum(X, y + 0.5 * rng.standard_cauchy(1000))
        assert set(found) == {(), *f}
        assert [found[term] for term in f] == pytest.approx(list(f.values()), abs=0.3)


def test_a_long_tail_on_one_side_stays_in_the_mean(rng):
    X = rng.random((5000, 5)) < 0.3
    y = (1 + 3 * X[:, 0]) * rng.lognormal(0, 1.5, 5000)
    model = SparseFourierRegressor().fit(X, y)
    means = [y[X[:, 0] == bit].mean() for bit in (0, 1)]
    assert model.predict([[0] * 5, [1] * 5]) == pytest.approx(means)


@pytest.mark.parametrize("size", [1e3, 1e6, 1e11])
def test_a_huge_effect_hides_no_other(size):
    f = Spectrum({(3, 7): 1, (11,): -1, (4, 5): 0.5}, 20)
    X, y = datasets.make_skewed(f, 1500, 0.2, noise=0.5, random_state=0)
    found = spectrum(X, y + size * X[:, 0])
    assert set(found) == {(), (0,), *f}
    assert [found[term] for term in f] == pytest.approx(list(f.values()), abs=0.1)


def test_a_huge_effect_in_one_row_is_kept_beside_a_small_one(rng):
    X = rng.random((1000, 20)) < 0.2
    X[:, 0] = np.arange(1000) == 7
    found = spectrum(X, 1e6 * X[:, 0] + X[:, 1] + rng.normal(0, 0.3, 1000))
    assert list(found) == [(), (0,), (1,)]
    assert found[(0,)] == pytest.approx(-5e5, abs=1)
    assert found[(1,)] == pytest.approx(-0.5, abs=0.05)
