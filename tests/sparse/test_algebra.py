"""The bases and the regressions of the sparse fit, against explicit design matrices."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from skewlearn._threads import Chunks
from skewlearn.sparse.data import prepare, summarise
from skewlearn.sparse.hierarchy import Hierarchy
from skewlearn.sparse.moments import Fit, measure
from skewlearn.sparse.regression import Projection, regress
from tests.oracles import cube, psi, random_rows

TERMS = Hierarchy([(0, 1, 3), (2, 3)], 4)


def products(X):
    return np.column_stack([X[:, list(term)].all(axis=1) for term in TERMS.terms]).astype(float)


def test_a_contrast_is_what_its_subsets_cannot_explain(rng):
    X = np.cumsum(rng.normal(size=(2000, 4)), axis=1) > 0.5  # Correlated and skewed.
    Z, weights = products(X), rng.random(2000)
    found = Z @ TERMS.contrasts(weights @ Z)
    for j, term in enumerate(TERMS.terms):
        below = [i for i, other in enumerate(TERMS.terms) if set(other) < set(term)]
        root = np.sqrt(weights)
        left = (
            Z[:, j] - Z[:, below] @ np.linalg.lstsq(root[:, None] * Z[:, below], root * Z[:, j])[0]
        )
        assert_allclose(found[:, j], left / np.sqrt(weights @ left**2), atol=1e-10)


def test_on_independent_bits_the_contrasts_are_the_p_biased_basis():
    X, p = cube(4), np.array([0.1, 0.3, 0.5, 0.8])
    weights = np.where(X, p, 1 - p).prod(axis=1)
    standardised = (X - p) / np.sqrt(p * (1 - p))
    expected = np.column_stack([standardised[:, list(term)].prod(axis=1) for term in TERMS.terms])
    assert_allclose(products(X) @ TERMS.contrasts(weights @ products(X)), expected, atol=1e-10)


def test_the_expansion_gives_walsh_functions():
    found = products(cube(4)) @ TERMS.expansion(np.ones(4), np.full(4, -2.0))
    assert_allclose(found, np.column_stack([psi(cube(4), term) for term in TERMS.terms]))


def test_smallest_cells_are_counted():
    X, _ = random_rows(40, 4, 0.3)
    expected = [
        min((X[:, list(term)] == cell).all(axis=1).sum() for cell in cube(len(term)))
        for term in TERMS.terms
    ]
    assert list(TERMS.smallest_cells(products(X).sum(axis=0))) == expected


def test_regressions_from_moments_equal_least_squares():
    X, y = random_rows(300, 4, 0.3)
    rows = sparse.csr_array(X), y, None
    data = prepare(Chunks([rows]), summarise(rows), "auto", lambda: None)
    moments = measure(data, TERMS, Fit([()], np.zeros(1), np.full((1, 1), 1 / 300)))
    Z, y = products(X), (y - data.centre) / data.scale

    def squares(chosen):
        return np.linalg.lstsq(Z[:, chosen], y)[1][0]

    chosen = TERMS.mask([(), (0,), (3,), (0, 3), (2,)])
    fit = regress(moments, np.zeros(len(TERMS)), chosen)
    assert_allclose(fit.values[chosen], np.linalg.lstsq(Z[:, chosen], y)[0])
    assert fit.squares == pytest.approx(squares(chosen))

    path = Projection(moments)
    path.add(np.append(np.flatnonzero(chosen), 2))
    path.truncate(chosen.sum())
    for j, toggled in enumerate(chosen ^ np.eye(len(TERMS), dtype=bool)):
        change = fit.losses[j] if chosen[j] else -(path.scores[j] ** 2) / path.left[j]
        assert fit.squares + change == pytest.approx(squares(toggled))
