"""Isotonic regression of a table, against a general solver."""

import numpy as np
import pytest
from scipy.optimize import LinearConstraint, minimize

from skewlearn.additive.monotone import nearest_monotone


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
