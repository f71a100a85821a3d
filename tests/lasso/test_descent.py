"""The solver, against scikit-learn's elastic net on columns that are written out."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import ElasticNet

from skewlearn.lasso import descent

PAIRS = np.array([(a, b) for a in range(8) for b in range(a + 1, 8)], np.int32)
SINGLES = np.arange(8, dtype=np.int32)[:, None]


def problem(rng, threshold=0.0, copies=1):
    """Correlated bits, their expanded columns, y, and weights of which a fifth are 0."""
    X = rng.normal(size=(403, 1)) + rng.normal(0, 0.5, (403, 8 // copies)) > threshold
    X = np.tile(X, copies)
    design = np.c_[X, X[:, PAIRS].all(axis=2)].astype(float)
    y = 3 + design @ rng.normal(size=36) + rng.normal(size=403)
    weights = rng.lognormal(size=(403, 6)) * (rng.random((403, 6)) < 0.8)
    models = descent.Descent(sparse.csr_array(X), y, weights / weights.sum(axis=0))
    return models, design, y, weights


@pytest.mark.parametrize("l1_ratio", [1, 0.3])
@pytest.mark.parametrize(("threshold", "copies"), [(0, 1), (-1.5, 1), (1.5, 1), (0, 2), (-9, 1)])
def test_each_lane_is_the_weighted_elastic_net(threshold, copies, l1_ratio, rng):
    models, design, y, weights = problem(rng, threshold, copies)
    for terms, alpha in [(SINGLES, 0.1), (PAIRS, 0.01)]:
        models.add(terms)
        models.solve(alpha * l1_ratio, alpha * (1 - l1_ratio), tol=1e-8, max_passes=5000)
        columns = design[:, : len(models.terms)]
        assert_allclose(y[:, None] - columns @ models.values - models.intercepts, models.residuals)
        for lane, weight in enumerate(weights.T):
            exact = ElasticNet(alpha, l1_ratio=l1_ratio, tol=1e-12, max_iter=10**5)
            expected = y - exact.fit(columns, y, weight).predict(columns)
            # Equal columns can share an effect in many ways, so only the fit is unique.
            assert_allclose(models.residuals[weight > 0, lane], expected[weight > 0], atol=1e-5)


def test_the_defaults_nearly_reach_the_minimum_on_correlated_columns(rng):
    models, design, y, weights = problem(rng)
    models.add(SINGLES)
    models.add(PAIRS)
    models.solve(0.001, 0.0)
    weight = weights[:, 0]
    exact = ElasticNet(0.001, l1_ratio=1, tol=1e-12, max_iter=10**5).fit(design, y, weight)

    def objective(residuals, values):
        return np.average(residuals**2, weights=weight) / 2 + 0.001 * np.abs(values).sum()

    lowest = objective(y - exact.predict(design), exact.coef_)
    assert objective(models.residuals[:, 0], models.values[:, 0]) == pytest.approx(lowest, 1e-4)
