"""A row that drowns the rest is named."""

import numpy as np
import pytest

import skewlearn as sl

KINDS = [sl.MultiscaleBoostRegressor, sl.SparseFourierRegressor, sl.FourierLassoCV]


def prices(rng):
    X = rng.integers(2, size=(120, 6))
    return X, 100 + 40 * X[:, 0] + 20 * X[:, 1] + rng.normal(0, 5, 120)


@pytest.mark.parametrize("kind", KINDS)
def test_a_total_among_its_rows_is_named(kind, rng):
    X, y = prices(rng)
    y[-1] = y[:-1].sum()
    with pytest.warns(UserWarning, match=f"y is {y[-1]:g} in row 119.*a total"):
        kind().fit(X, y)


@pytest.mark.parametrize("kind", KINDS)
def test_a_rare_effect_that_the_fit_explains_is_no_mistake(kind, rng):
    X, y = prices(rng)
    X[:, 5] = np.arange(120) < 5
    assert kind().fit(X, y + 1e4 * X[:, 5]).score(X, y + 1e4 * X[:, 5]) > 0.9
