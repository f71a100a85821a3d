"""Simulated data with a few known terms, for the sparse fit and its peer."""

from collections.abc import Callable
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from skewlearn import Spectrum, datasets
from skewlearn.walsh.terms import Term

Noise = Callable[[np.ndarray, np.random.Generator], np.ndarray]

NOISES: dict[str, Noise] = {
    "normal": lambda X, rng: rng.normal(size=len(X)),
    "lognormal": lambda X, rng: rng.lognormal(size=len(X)),
    "t, 3 degrees of freedom": lambda X, rng: rng.standard_t(3, len(X)),
    "Cauchy": lambda X, rng: rng.standard_cauchy(len(X)),
    "0/1, probability 0.02": lambda X, rng: rng.random(len(X)) < 0.02,
    "Poisson, mean 0.2": lambda X, rng: rng.poisson(0.2, len(X)),
    "tripled where one bit is 1": lambda X, rng: rng.normal(0, 1 + 2 * X[:, 0]),
}


class Sample(NamedTuple):
    """Rows, and the true terms in the basis that needs fewest: "walsh" or "products"."""

    X: Any
    y: np.ndarray
    terms: set[Term]
    basis: str


def random_terms(orders: list[int], n_bits: int, rng: np.random.Generator) -> list[Term]:
    """Terms of these orders, on distinct shuffled columns."""
    columns = np.split(rng.permutation(n_bits), np.cumsum(orders))[:-1]
    return [tuple(sorted(term.tolist())) for term in columns]


def with_signs(terms: list[Term], sizes: Any, rng: np.random.Generator) -> dict[Term, float]:
    return dict(zip(terms, sizes * rng.choice([-1, 1], len(terms)), strict=True))


def walsh_terms(
    orders: list[int], shape: tuple[int, int], p: float, rng: np.random.Generator
) -> Sample:
    """Pure Walsh terms of size 1, with noise of standard deviation 0.3."""
    f = Spectrum(with_signs(random_terms(orders, shape[1], rng), 1, rng), shape[1])
    X, y = datasets.make_skewed(f, shape[0], p, noise=0.3, sparse=shape[1] > 100, random_state=rng)
    return Sample(X, y, set(f), "walsh")


def cauchy_pairs(rng: np.random.Generator) -> Sample:
    f = Spectrum(with_signs(random_terms([2, 2], 30, rng), 1, rng), 30)
    X, y = datasets.make_skewed(f, 1000, 0.2, random_state=rng)
    return Sample(X, y + 0.5 * rng.standard_cauchy(1000), set(f), "walsh")


def from_effects(X: np.ndarray, effects: dict[Term, float], noise: np.ndarray) -> Sample:
    y = Spectrum.from_basis(effects, X.shape[1], "products").predict(X) + noise
    return Sample(X, y, set(effects), "products")


def chained_bits(
    shape: tuple[int, int], p: float, correlation: float, rng: np.random.Generator
) -> np.ndarray:
    """Bits that are 1 where a normal AR(1) series along the row is high."""
    latent = rng.normal(size=shape)
    for j in range(1, shape[1]):
        latent[:, j] = correlation * latent[:, j - 1] + np.sqrt(1 - correlation**2) * latent[:, j]
    return (latent > stats.norm.isf(p)).astype(np.int8)


def additive(p: float, correlation: float, noise: str, rng: np.random.Generator) -> Sample:
    X = chained_bits((2000, 50), p, correlation, rng)
    effects = with_signs(random_terms([1] * 8, 50, rng), np.geomspace(0.25, 2, 8), rng)
    return from_effects(X, effects, NOISES[noise](X, rng))


def main_effects_and_products(noise: float, rng: np.random.Generator) -> Sample:
    """One product is of bits that have main effects, and the other of bits that have none."""
    *singles, pair = random_terms([1] * 6 + [2], 60, rng)
    pairs = [tuple(sorted(singles[0] + singles[1])), pair]
    effects = with_signs(singles, 1, rng) | with_signs(pairs, 2, rng)
    X = datasets.skewed_bits(3000, 60, 0.08, random_state=rng)
    return from_effects(X, effects, rng.normal(0, noise, 3000))


def many_main_effects(rng: np.random.Generator) -> Sample:
    X = datasets.skewed_bits(200, 50, 0.5, random_state=rng)
    effects = with_signs(random_terms([1] * 30, 50, rng), 1, rng)
    return from_effects(X, effects, rng.normal(0, 0.05, 200))


def factorial(
    n_free: int, generators: list[Term], noise: float, rng: np.random.Generator
) -> Sample:
    """Four main effects and a pair of two of them. Each generator's xor is one more factor."""
    free = np.array(list(product([0, 1], repeat=n_free)))
    X = np.column_stack([free, *(free[:, list(bits)].sum(axis=1) % 2 for bits in generators)])
    singles = random_terms([1] * 4, X.shape[1], rng)
    terms = [*singles, tuple(sorted(singles[0] + singles[1]))]
    f = Spectrum(with_signs(terms, 1, rng), X.shape[1])
    return Sample(X, f.predict(X) + rng.normal(0, noise, len(X)), set(f), "walsh")
