"""A small change to the input changes the fit only slightly, or asks for `weight_type`."""

import numpy as np
import pytest
from sklearn.base import clone

import skewlearn as sl

MODELS = [
    sl.MDFTRegressor(),
    sl.DSSRegressor(),
    sl.ResamplingRegressor(random_state=0),
    sl.SparseFourierRegressor(),
    sl.FourierLassoCV(),
    sl.BayesianFourierRegressor(),
    sl.ScaleSpaceBooster(),
    sl.MultiscaleBoostRegressor(),
    sl.MultiscaleBoostClassifier(),
]


def survey(rng, is_measured):
    X = rng.integers(2, size=(600, 3))
    latent = rng.normal(2 * X[:, 0] + X[:, 1] - 1.5)
    return X, latent if is_measured else 1.0 * (latent > 0)


def counts(rng):
    rows, n = np.unique(
        np.vstack([np.c_[survey(rng, False)] for _ in range(9)]), axis=0, return_counts=True
    )
    return rows[:, :-1], rows[:, -1], n


TABLES = {
    "counts": counts,
    "counts in hundreds": lambda r: (*(table := counts(r))[:2], 100 * table[2]),
    "whole weights on classes": lambda r: (*survey(r, False), r.integers(50, 3000, 600)),
    "small whole weights on classes": lambda r: (*survey(r, False), r.integers(1, 4, 600)),
    "fractional weights on classes": lambda r: (*survey(r, False), r.uniform(1, 9, 600)),
    "whole weights on measurements": lambda r: (*survey(r, True), r.integers(50, 3000, 600)),
    "equal weights on classes": lambda r: (*survey(r, False), np.ones(600)),
    "measurements written twice": lambda r: (
        *(one.repeat(2, 0) for one in survey(r, True)),
        np.ones(1200),
    ),
}


def changes(X, y, w, rng):
    yield X, y, w * 1.001
    yield X, y, w * rng.uniform(0.999, 1.001, len(w))
    yield X, y, w * np.r_[1.001, np.ones(len(w) - 1)]
    for weight in (1, 0.7):
        yield np.vstack([X, X[:1]]), np.append(y, y[0]), np.append(w, weight)


def fit(model, X, y, w):
    """The predictions and a typical standard error, or None if the weights are ambiguous."""
    try:
        model = clone(model).fit(X, y, w)
    except ValueError as error:
        assert "weight_type" in str(error)
        return None
    corners = np.array(list(np.ndindex(2, 2, 2)))
    stderr = 1.0
    if hasattr(model, "contributions"):
        stderr = model.contributions(corners, return_std=True)[1][:, 0].mean()
    elif getattr(getattr(model, "spectrum_", None), "stderr", None):
        stderr = model.spectrum_.stderr[0,]
    return getattr(model, "predict_proba", model.predict)(corners), stderr


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_a_small_change_in_the_weights_or_one_more_row(model, table, seed):
    rng = np.random.default_rng(seed)
    X, y, w = TABLES[table](rng)
    if hasattr(model, "predict_proba"):
        y = y > 0
    fits = [fit(model, X, y, w), *(fit(model, *changed) for changed in changes(X, y, w, rng))]
    if "whole weights" not in table:  # So that refusing everything would not pass.
        assert fits[0] is not None
    fits = [one for one in fits if one is not None]
    # Resampling draws again, and the others draw their folds again.
    tolerance = 0.35 if isinstance(model, sl.ResamplingRegressor) else 0.1
    for predictions, stderr in fits[1:]:
        assert np.abs(predictions - fits[0][0]).max() < tolerance * np.ptp(fits[0][0])
        assert stderr == pytest.approx(fits[0][1], rel=0.15)


@pytest.mark.parametrize("times", [1, 2])
def test_one_more_row_barely_moves_a_landscape(times, rng):
    X, y = (one.repeat(times, 0) for one in survey(rng, True))
    before, after = (
        sl.LandscapeRegressor().fit(X[:n_rows], y[:n_rows]).latent(X[:20], return_std=True)
        for n_rows in (len(y) - 1, len(y))
    )
    np.testing.assert_allclose(after[0], before[0], atol=0.1)
    np.testing.assert_allclose(after[1], before[1], rtol=0.15)
