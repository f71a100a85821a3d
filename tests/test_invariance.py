"""What should not matter, in any estimator. Each seed draws another kind of table.

LandscapeRegressor takes no weights, so tests/gp/test_landscape_inputs.py has its own.
"""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import skewlearn as sl

MODELS = [
    sl.MDFTRegressor(),
    sl.DSSRegressor(debias=True),
    sl.ResamplingRegressor(random_state=0),
    sl.SparseFourierRegressor(),
    sl.FourierLassoCV(),
    sl.BayesianFourierRegressor(),
    sl.ScaleSpaceBooster(n_rounds=10),
    sl.MultiscaleBoostRegressor(),
    sl.MultiscaleBoostRegressor(loss="huber"),
    sl.MultiscaleBoostRegressor(loss="poisson"),
    sl.MultiscaleBoostClassifier(),
]
N_ROWS = 240
CLOSE = 5e-3  # Of the answers' spread. Iterative solvers stop at a tolerance, and some use float32.

pytestmark = pytest.mark.parametrize("seed", range(3))


@pytest.fixture(params=MODELS, ids=repr)
def model(request):
    return request.param


@pytest.fixture
def table(model, seed):
    """Bits or, for a booster, whole numbers or measurements; y measured, counted or 0/1."""
    rng = np.random.default_rng(seed)
    X = (rng.random((N_ROWS, 6)) < rng.uniform(0.2, 0.7, 6)).astype(float)
    mean = np.exp(X[:, 0] + X[:, 1] * X[:, 2] - X[:, 3])
    y = [rng.gamma(9, mean / 9), rng.poisson(3 * mean), rng.poisson(mean) > 1][seed] * 1.0
    if "Boost" in repr(model):
        X += [rng.normal(0, 0.2, X.shape), 2 * rng.integers(3, size=X.shape), 0][seed]
    if hasattr(model, "predict_proba"):
        y = np.digitize(y, [0.5, 3])
    return X, y, rng.lognormal(0, 0.5, N_ROWS)


def answers(model, X, y, weights=None):
    """The predictions at the distinct rows, and any standard errors in rising order."""
    fit = clone(model).fit(X, y, weights)
    stderr = getattr(getattr(fit, "spectrum_", None), "stderr", None) or {}
    return fit, np.sort(list(stderr.values()))


def predictions(fit, X):
    return getattr(fit, "predict_proba", fit.predict)(X)


def assert_alike(found, expected):
    assert np.ptp(expected) > 0, "A constant would pass whatever was done."
    assert_allclose(found, expected, atol=CLOSE * np.ptp(expected))


def assert_same_fit(one, other, X):
    assert_alike(predictions(one[0], X), predictions(other[0], X))
    assert_allclose(one[1], other[1], rtol=CLOSE)


def test_the_unit_of_relative_weights(model, table):
    X, y, weights = table
    expected = answers(model, X, y, weights)
    for unit in (1 / weights.sum(), 1e-100, 1e9):
        assert_same_fit(answers(model, X, y, unit * weights), expected, X)


def test_equal_relative_weights_against_none(model, table):
    X, y, _ = table
    assert_same_fit(answers(model, X, y, np.full(N_ROWS, 0.37)), answers(model, X, y), X)


def test_counts_against_rows_written_out(model, table, rng):
    X, y, _ = table
    counts = rng.integers(4, size=N_ROWS)
    if "weight_type" in model.get_params():
        model = clone(model).set_params(weight_type="counts")
    rows = rng.permutation(np.repeat(np.arange(N_ROWS), counts))
    assert_same_fit(answers(model, X, y, counts), answers(model, X[rows], y[rows]), X)


def test_the_order_of_the_rows(model, table):
    X, y, weights = table
    order = np.argsort(y)
    in_order = answers(model, X[order], y[order], weights[order])
    assert_same_fit(in_order, answers(model, X, y, weights), X)


def test_the_order_of_the_columns(model, table, rng):
    X, y, weights = table
    order = rng.permutation(X.shape[1])
    (fit, errors), (moved, moved_errors) = (answers(model, A, y, weights) for A in (X, X[:, order]))
    if isinstance(model, sl.ResamplingRegressor):  # Each term gets other draws.
        gaps = [
            (fit.spectrum_[tuple(sorted(order[list(term)]))] - value) / moved.spectrum_.stderr[term]
            for term, value in moved.spectrum_.items()
        ]
        assert np.abs(gaps).max() < 4
    else:
        assert_alike(predictions(moved, X[:, order]), predictions(fit, X))
        assert_allclose(moved_errors, errors, rtol=CLOSE)


@pytest.mark.parametrize(("scale", "offset"), [(1e-90, 0), (3e90, 0), (0.3, 1e6)])
def test_the_scale_and_offset_of_y(model, table, scale, offset):
    X, y, weights = table
    if hasattr(model, "predict_proba"):
        moved = clone(model).fit(X, 3 * y + int(offset), weights)
        return assert_alike(moved.predict_proba(X), answers(model, *table)[0].predict_proba(X))
    # An offset aliases into the plain estimate, adds noise to resampling, and changes a log rate.
    feels_offset = any(name in repr(model) for name in ("MDFT", "Resampling", "poisson"))
    offset *= not feels_offset
    (fit, errors), (moved, moved_errors) = (
        answers(model, X, target, weights) for target in (y, scale * y + offset)
    )
    assert_alike((moved.predict(X) - offset) / scale, fit.predict(X))
    assert_allclose(moved_errors / scale, errors, rtol=CLOSE)
