import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import huber, log_softmax, softmax, xlogy

from skewlearn.additive import losses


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
    g, h = loss.weighted_derivatives(F, z, weights[:, None])
    assert_allclose([g.ravel(), h.ravel()], [weights * (F - z).ravel(), weights])


def test_huber_bends_where_four_fifths_of_the_weight_fits(rows, rng):
    _, weights, shape = rows
    y, F = rng.normal(size=60), rng.normal(size=shape)
    loss = losses.Huber(y, weights)

    def quantile(values, fraction):
        return np.quantile(values.repeat(weights.astype(int)), fraction, method="inverted_cdf")

    assert loss.start == quantile(y, 0.5)
    assert loss.scale == pytest.approx(quantile(np.abs(y - loss.start), 0.5), rel=0.1)
    z = loss.target(y)
    loss.adapt(F, z, weights)
    assert loss.delta == quantile(np.abs(F - z).ravel(), 0.8)
    g, h = loss.weighted_derivatives(F, z, np.full((60, 1), 2))
    assert_allclose(
        g / 2, (huber(loss.delta, F - z + 1e-6) - huber(loss.delta, F - z)) / 1e-6, 0, 1e-5
    )
    assert_allclose(h * (F - z), g)
    near, far = loss.error(np.array([1, 1]), np.array([-2, 1e9]))
    assert near == pytest.approx(3, rel=0.1) and near < far < 1e6
    loss.adapt(z, z, weights)
    assert loss.delta > 0  # Even for an exact fit.


def test_poisson_is_half_the_deviance_with_bounded_steps(rows, rng):
    y, weights, shape = rows
    loss, F = losses.Poisson(y, weights), rng.normal(0, 2, shape)
    z, rate = loss.target(y), np.exp(F)
    assert_allclose(np.exp(loss.start) * z.ravel(), y, rtol=1e-6)
    assert np.average(z.ravel(), weights=weights) == pytest.approx(1)
    assert_allclose(loss.error(F, z), xlogy(z, z / rate) - z + rate, atol=1e-6)
    g, h = loss.derivatives(F, z)
    assert_allclose(g, rate - z)
    assert_allclose(g / h, np.maximum(g / rate, -losses.MAX_STEP))
    assert (g / rate < -losses.MAX_STEP).any() and np.isfinite(
        loss.derivatives(np.float32([500]), z)
    ).all()
    with pytest.raises(ValueError, match="0 or more"):
        loss.target(y - 1)
    with pytest.raises(ValueError, match="not all 0"):
        losses.Poisson(0 * y, weights)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_log_loss_starts_from_the_frequencies_and_has_bounded_steps(n_classes, rows, rng):
    y, weights = rows[0] % n_classes, rows[1]
    loss = losses.LogLoss(y, weights, n_classes)
    F = rng.normal(0, 2, (len(loss.start), 60, 1))
    every_class = np.pad(F[..., 0], [(n_classes - len(F), 0), (0, 0)])
    scores = every_class + np.log(np.bincount(y.astype(int), weights))[:, None]
    z, probabilities = loss.target(y), softmax(scores, axis=0)[-len(F) :, :, None]
    expected = -log_softmax(scores, axis=0)[y.astype(int), range(60)]
    assert_allclose(loss.error(F, z).ravel(), expected, atol=1e-6)
    g, h = loss.derivatives(F, z)
    assert_allclose(
        g, probabilities - (y == np.arange(n_classes)[-len(F) :, None])[..., None], atol=1e-6
    )
    assert_allclose(loss.curvature(F, z), probabilities * (1 - probabilities), rtol=1e-4)
    assert_allclose(loss.given_others(F, 0).derivatives(F[:1], z[:1])[0], g[:1], atol=1e-12)
    assert (h >= loss.curvature(F, z)).all() and abs(g / h).max() <= losses.MAX_STEP + 1e-6
    assert np.isfinite(loss.error(np.float32(500 * F), z)).all()
