"""Brute force, written straight from the definitions."""

from itertools import combinations, product

import numpy as np

from skewlearn import Spectrum


def cube(n):
    return np.array(list(product((0, 1), repeat=n))).reshape(2**n, n)


def terms_up_to(n, order):
    return [term for k in range(order + 1) for term in combinations(range(n), k)]


def psi(X, term):
    return (-1.0) ** X[:, list(term)].sum(axis=1)


def value(coefficients, X):
    return sum((w * psi(X, term) for term, w in coefficients.items()), np.zeros(len(X)))


def cell_means(X, y, weights, term):
    inside = [(X[:, list(term)] == cell).all(axis=1) & (weights > 0) for cell in cube(len(term))]
    return np.array([np.average(y[i], weights=weights[i]) if i.any() else np.nan for i in inside])


def dss(X, y, weights, term, rule="omit"):
    means, k = cell_means(X, y, weights, term), len(term)
    fill = {"mean": np.average(y, weights=weights), "zero": 0}.get(rule, np.nan)
    signed = psi(cube(k), range(k)) * np.where(np.isnan(means), fill, means)
    return np.nanmean(signed) if rule == "renormalize" else signed.mean()


def random_spectrum(n, order, n_terms, seed):
    rng, terms = np.random.default_rng(seed), terms_up_to(n, order)
    return Spectrum({terms[i]: rng.normal() for i in rng.permutation(len(terms))[:n_terms]}, n)


def random_rows(n_rows, n, p, seed=0):
    rng = np.random.default_rng(seed)
    X = (rng.random((n_rows, n)) < p).astype(int)
    return X, 3 + X @ rng.normal(size=n) + 2 * X[:, 0] * X[:, -1] + rng.normal(size=n_rows)


def assert_same(a, b, tolerance=1e-10):
    """Two mappings from terms to numbers agree, where an absent term counts as 0."""
    terms = sorted({*a, *b})
    assert terms, "There is nothing to compare."
    np.testing.assert_allclose(*([f.get(t, 0) for t in terms] for f in (a, b)), 0, tolerance)
