import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import huber, log_softmax, softmax, xlogy

from skewlearn.multiscale.boosting import losses


@pytest.fixture
def rows(rng):
    """Counts from 0 to 2, their weights, and the shape of one output's scores."""
    return rng.integers(3, size=60).astype(float), rng.integers(1, 4, 60).astype(float), (1, 60, 1)


def test_squared_error_starts_from_the_mean(rows, rng):
    y, weights, shape = rows
    loss, F = losses.SquaredError(100 * y, weights), rng.normal(size=shape)
    z = loss.target(100 * y)
    assert loss.start == pytest.approx(100 * np.average(y, weights=weights))
    assert_allclose(loss.start + loss.scale * z.ravel(), 100 * y, atol=1e-4)
    assert_allclose(loss.error(F, z), (F - z) ** 2)
    g, h = loss.weighted_slopes(F, z, weights[:, None])
    assert_allclose([g.ravel(), h.ravel()], [weights * (F - z).ravel(), weights])


def test_huber_bends_where_four_fifths_of_the_weight_fits(rows, rng):
    _, weights, shape = rows
    y, F = rng.normal(size=60), rng.normal(size=shape)
    loss = losses.Huber(y, weights)

    def quantile(values, share):
        return np.quantile(values.repeat(weights.astype(int)), share, method="inverted_cdf")

    assert loss.start == quantile(y, 0.5)
    assert loss.scale == pytest.approx(quantile(np.abs(y - loss.start), 0.5), rel=0.1)
    z = loss.target(y)
    loss.adapt(F, z, weights)
    assert loss.bend == quantile(np.abs(F - z).ravel(), 0.8)
    g, h = loss.weighted_slopes(F, z, np.full((60, 1), 2))
    assert_allclose(
        g / 2, (huber(loss.bend, F - z + 1e-6) - huber(loss.bend, F - z)) / 1e-6, 0, 1e-5
    )
    assert_allclose(h * (F - z), g)
    near, far = loss.error(np.array([1, 1]), np.array([-2, 1e9]))
    assert near == pytest.approx(3, rel=0.02) and 1000 < far < 2000
    loss.adapt(z, z, weights)
    assert loss.bend == losses.MIN_BEND and not loss.is_loosened
    loss.adapt(F, z, weights, threshold=1000)
    assert loss.bend == 500 and loss.is_loosened


def test_poisson_is_half_the_deviance_with_bounded_steps(rows, rng):
    y, weights, shape = rows
    loss, F = losses.Poisson(y, weights), rng.normal(0, 2, shape)
    z, rate = loss.target(y), np.exp(F)
    assert_allclose(np.exp(loss.start) * z.ravel(), y, rtol=1e-6)
    assert np.average(z.ravel(), weights=weights) == pytest.approx(1)
    assert_allclose(loss.error(F, z), xlogy(z, z / rate) - z + rate, atol=1e-6)
    g, h = loss.slopes(F, z)
    assert_allclose(g, rate - z)
    assert_allclose(g / h, np.maximum(g / rate, -3))
    assert (g / rate < -3).any() and np.isfinite(loss.slopes(np.float32([500]), z)).all()
    with pytest.raises(ValueError, match="0 or more"):
        loss.target(y - 1)
    with pytest.raises(ValueError, match="not all 0"):
        losses.Poisson(0 * y, weights)


@pytest.mark.parametrize(("n_classes", "caution"), [(2, 1), (3, 1.5)])
def test_log_loss_starts_from_the_shares_and_has_bounded_steps(n_classes, caution, rows, rng):
    y, weights = rows[0] % n_classes, rows[1]
    loss = losses.LogLoss(y, weights, n_classes)
    F = rng.normal(0, 2, (len(loss.start), 60, 1))
    every_class = np.pad(F[..., 0], [(n_classes - len(F), 0), (0, 0)])
    scores = every_class + np.log(np.bincount(y.astype(int), weights))[:, None]
    z, chances = loss.target(y), softmax(scores, axis=0)[-len(F) :, :, None]
    expected = -log_softmax(scores, axis=0)[y.astype(int), range(60)]
    assert_allclose(loss.error(F, z).ravel(), expected, atol=1e-6)
    g, h = loss.slopes(F, z)
    assert_allclose(g, chances - (y == np.arange(n_classes)[-len(F) :, None])[..., None], atol=1e-6)
    assert_allclose(g / h, np.clip(g / (caution * chances * (1 - chances)), -3, 3), rtol=1e-4)
    assert np.isfinite(loss.error(np.float32(500 * F), z)).all()
