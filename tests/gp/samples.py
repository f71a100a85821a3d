"""Landscapes whose truth is known."""

from functools import cache

import numpy as np
from scipy.special import expit

import skewlearn as sl

# Libraries that between them need every solver: their rows, sites and probability of a mutation.
SIZES = {"few rows": (800, 5, 0.5), "many rows": (7000, 12, 0.5), "a long scan": (9000, 32, 0.09)}


def spell(codes, letters="ACGT"):
    return ["".join(row) for row in np.array(list(letters))[codes]]


def library(n_rows, n_sites=5, p=0.5, seed=0):
    """Codes of mutants of AAA..., and their values under fixed additive effects."""
    rng = np.random.default_rng(seed)
    shape = n_rows, n_sites
    codes = rng.integers(1, 4, shape) * (rng.random(shape) < p)
    return codes, effects_of(n_sites)[np.arange(n_sites), codes].sum(axis=1)


def effects_of(n_sites):
    return np.random.default_rng(99).normal(size=(n_sites, 4)) * [0, 1, 1, 1]


def measured(n_rows, n_sites=5, p=0.5, seed=0, pair=0.0, noise=0.03):
    """Sequences and y through a logistic curve, with an effect of `pair` for A1C with A2G."""
    codes, latent = library(n_rows, n_sites, p, seed)
    latent = latent + pair * (codes[:, 0] == 1) * (codes[:, 1] == 2)
    return spell(codes), expit(latent) + np.random.default_rng(seed + 1).normal(0, noise, n_rows)


@cache
def fitted(size, pair=0.0, **options):
    """A fit to a library of one of the `SIZES`. Tests share it, so none may change it."""
    return sl.LandscapeRegressor(**options).fit(*measured(*SIZES[size], pair=pair))


def cover(model, X, y, level=0.95):
    low, high = model.predict_interval(X, level).T
    return np.mean((low <= y) & (y <= high))
