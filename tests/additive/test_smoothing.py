"""The posterior, the bands' parts and the constraint, against plain linear algebra."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import LinearConstraint, minimize

from skewlearn.additive import bands
from skewlearn.additive.basis import Axis
from skewlearn.additive.posterior import AmplitudePrior, EffectPosterior
from skewlearn.additive.purification import smooth_weights
from skewlearn.additive.terms import nearest_monotone


@pytest.mark.parametrize("n_used", [0, 4])
def test_the_posterior_is_that_of_all_amplitudes_at_once(n_used, rng):
    curves, means = rng.normal(size=(5, 9)), rng.normal(size=(2, 9))
    prior = AmplitudePrior(
        rng.random(5) * (np.arange(5) < n_used), rng.random(9) * (np.arange(9) % 3 > 0)
    )
    precisions = 5 * rng.random(9) * (np.arange(9) != 4)  # One node has no rows.
    posterior = EffectPosterior(curves, prior, precisions)

    atoms = np.vstack([curves, np.eye(9), np.ones(9)])
    variances = np.r_[prior.curves, prior.nodes, 1e9] + 1e-14
    covariance = np.linalg.inv(atoms * precisions @ atoms.T + np.diag(1 / variances))
    amplitudes = means * precisions @ atoms.T @ covariance
    fit, (root, own) = posterior.fit(means), posterior.covariance()
    assert_allclose(fit.values, amplitudes @ atoms, atol=1e-6)
    assert_allclose(np.c_[fit.curves, fit.nodes], amplitudes[:, :-1], atol=1e-6)
    assert_allclose(root.T @ root + np.diag(own), atoms.T @ covariance @ atoms, atol=1e-6)
    dof = 1 - covariance.diagonal() / variances
    assert_allclose(np.concatenate(posterior.degrees_of_freedom()), dof[:-1], atol=1e-6)


def test_features_together_have_the_variances_of_least_squares(rng):
    first = rng.integers(6, size=5000)
    cells = [first, np.where(rng.random(5000) < 0.7, first, rng.integers(6, size=5000))]
    weights, alone, tables = rng.random(5000), [], []
    for nodes in cells:
        table = np.vander(np.arange(6.0), 3)[:, :2]
        table -= np.average(table[nodes], axis=0, weights=weights)
        root = np.linalg.cholesky(np.linalg.inv(table[nodes].T * weights @ table[nodes]))
        alone.append(bands.Band(np.sum((table @ root) ** 2, axis=1), table @ root, np.ones(2)))
        tables.append(table)
    design = np.hstack([table[nodes] for table, nodes in zip(tables, cells, strict=True)])
    covariance = np.linalg.inv(design.T * weights @ design)
    found = bands.bands_together(alone, cells, weights)
    for j, block in enumerate([slice(2), slice(2, 4)]):
        assert_allclose(found[j], np.diag(tables[j] @ covariance[block, block] @ tables[j].T), 1e-3)
        assert (found[j] > 1.3 * alone[j].variances).all()


def test_the_jackknife_of_a_mean_is_its_squared_standard_error(rng):
    folds = rng.normal(size=7)
    lanes = np.r_[folds.mean(), (folds.sum() - folds) / 6]
    assert bands.jackknife(lanes) == pytest.approx(folds.var(ddof=1) / 7)


@pytest.mark.parametrize("directions", [[1, 0], [0, -1], [-1, 1]])
def test_a_constrained_table_is_monotone_and_as_near_as_a_solver_gets(directions, rng):
    table, weights = rng.normal(size=(7, 6, 2)), rng.random((7, 6, 2)) + 0.1
    found = nearest_monotone(table, weights, directions)
    cells = np.eye(table.size).reshape(*table.shape, -1)
    steps = [
        direction * np.diff(np.moveaxis(cells, axis, 0)[:-2], axis=0).reshape(-1, table.size)
        for axis, direction in enumerate(directions)
    ]

    def cost(values):
        return np.sum(weights.ravel() * (values - table.ravel()) ** 2)

    rising = LinearConstraint(np.vstack(steps), lb=0)
    best = minimize(cost, np.zeros(table.size), constraints=rising).fun
    assert (rising.A @ found.ravel() > -1e-12).all()
    assert cost(found.ravel()) == pytest.approx(best, rel=0.1 if all(directions) else 1e-4)


@pytest.mark.parametrize("correlation", [0, 0.8])
def test_smooth_weights_keep_the_margins_and_only_a_clear_dependence(correlation, rng):
    x = rng.multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], 4000)
    frequencies = np.pad(np.histogram2d(*x.T, bins=30)[0] / 4000, (0, 2))
    first, second = smooth_weights(frequencies, [Axis(np.arange(30.0), None, False)] * 2, 4000)
    weights = first @ second.T
    assert_allclose([weights.sum(axis=k) - frequencies.sum(axis=k) for k in (0, 1)], 0, atol=1e-12)
    spread = np.cov(np.indices(weights.shape).reshape(2, -1), aweights=weights.ravel())
    kept = spread[0, 1] / np.sqrt(spread[0, 0] * spread[1, 1])
    assert 0.8 * correlation - 1e-9 <= kept <= correlation + 1e-9
