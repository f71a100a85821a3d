"""Nodes, atoms, and the model that is made of them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.interpolate import RegularGridInterpolator

from skewlearn.additive.basis import Axis, choose_nodes, feature_basis, pair_basis
from skewlearn.additive.model import AdditiveModel
from skewlearn.additive.purification import independent_weights, purify, smooth_weights


def nodes_of(column, weights=None):
    column = np.asarray(column)
    return choose_nodes(column, np.ones(len(column)) if weights is None else weights)


@pytest.mark.parametrize("n_values", [1, 2, 7, 8, 9, 700])
def test_positions_are_linear_interpolation(n_values, rng):
    values = np.sort(rng.normal(size=n_values))
    x, axis = np.r_[rng.normal(0, 2, 3000), values, -1e308, 1e308], Axis(values, None, False)
    assert_allclose(axis.locate(x), np.interp(x, values, range(n_values)), atol=1e-9)
    assert axis.locate(np.array([np.nan])) == n_values


def test_labels_go_by_frequency():
    axis = nodes_of(np.array([*"bbbBBaa", None], object)).axis
    assert axis.labels == ("b", "B", "a") and axis.has_missing
    assert axis.locate(np.array(["B", "b", "a", None, "z"], object)).tolist() == [1, 0, 2, 3, 4]
    assert not nodes_of(np.array(["a"], object)).axis.has_missing


def test_of_too_many_labels_the_commonest_are_kept():
    labels = np.r_[np.arange(70_000), 69_999].astype(str).astype(object)
    axis = nodes_of(labels).axis
    assert axis.labels[0] == "69999" and axis.n_nodes <= 2**16
    assert np.sum(axis.locate(labels) == axis.n_nodes - 1) == 70_000 - len(axis.labels)


def test_the_warp_rises_ignores_units_and_gives_an_outlier_little_room():
    x, weights = np.r_[np.linspace(0, 1, 29), 1e9], 1.0 + np.arange(30) % 3
    axis, places, _ = nodes_of(x, weights)
    assert_allclose(places[[0, -1]], [0, 1])
    assert (np.diff(places) > 0).all() and places[np.searchsorted(axis.values, 1)] > 0.5
    assert_allclose(nodes_of(1000 * x - 7, weights / 9).places, places)


def test_the_warp_is_smooth_and_a_gap_gets_nodes(rng):
    axis, places, _ = nodes_of(x := rng.random(1000))
    slopes = np.diff(places) / np.diff(axis.values)
    assert np.abs(np.diff(slopes)).max() < 0.05
    assert np.diff(nodes_of(np.r_[x, 3 + x]).axis.values).max() < 0.2
    assert nodes_of(np.arange(40.0)).axis.values.tolist() == list(range(40))


def test_nodes_are_spread_evenly_keep_both_ends_and_sit_on_heavy_values(rng):
    x, weights = rng.lognormal(size=20_000), np.r_[500, np.ones(19_999)]
    axis, places, _ = nodes_of(x, weights)
    assert np.median(np.diff(places)) == pytest.approx(1 / len(places), rel=0.25)
    assert {x.min(), x[0], x.max()} <= set(axis.values)
    assert set(x[:100]) <= set(nodes_of(x[:100]).axis.values)


@pytest.mark.parametrize("column", [[5.0], [5.0, 7], [*range(16), np.nan], range(999), [*"abc"]])
def test_with_a_constant_the_atoms_span_every_function_of_the_values_seen(column):
    basis = feature_basis(nodes_of(np.array(column, object if "a" in column else float)))
    n_seen = basis.axis.n_known + basis.axis.has_missing
    heights = basis.heights.toarray()
    assert np.linalg.matrix_rank(np.vstack([heights[:, :n_seen], np.ones(n_seen)])) == n_seen
    assert not heights[:, n_seen:].any()


@pytest.mark.parametrize("level", [3, 6])
def test_a_pairs_nodes_are_some_of_the_features_own(level):
    numbers = nodes_of(np.arange(250.0))
    basis = pair_basis(numbers, level)
    n_kept = basis.axis.n_known
    assert {0, 249} <= set(basis.axis.values) < set(numbers.axis.values)
    expected = np.interp(numbers.axis.values, basis.axis.values, range(n_kept))
    assert_allclose(basis.positions, [*expected, n_kept, n_kept + 1])
    labels = pair_basis(nodes_of(np.arange(250).astype(str).astype(object)), level)
    n_kept = labels.axis.n_known
    other = [n_kept + 1] * (250 - n_kept)
    assert labels.positions.tolist() == [*range(n_kept), *other, n_kept, n_kept + 1]


def test_purifying_is_weighted_least_squares(rng):
    table, weights = rng.normal(size=(4, 3, 1)), rng.random((4, 3))
    a, b = purify(table, weights)
    design = np.c_[np.eye(4).repeat(3, axis=0), np.tile(np.eye(3), (4, 1))]
    root = np.sqrt(weights).reshape(-1, 1)
    best = np.linalg.lstsq(design * root, table.reshape(-1, 1) * root)[0]
    assert_allclose((a[:, None] + b).reshape(-1, 1), design @ best, atol=1e-6)


@pytest.mark.parametrize("n_rounds", [1, 3])
def test_a_model_is_the_sum_of_its_atoms_read_between_nodes(n_rounds, rng):
    nodes = [nodes_of(rng.random(n)) for n in (20, 5)]
    bases, paired = [feature_basis(n) for n in nodes], [pair_basis(n, 3) for n in nodes]
    terms, sides = [(0,), (1,), (0, 1)], [bases[:1], bases[1:], paired]
    weights = [np.pad(rng.random([b.axis.n_known for b in side]), (0, 2)) for side in sides]
    x = rng.uniform(0.35, 0.6, (2, 50)).clip(*nodes[1].axis.values[[0, -1]])

    def heights(basis, x):
        table = basis.heights.toarray().T[:-2]
        return RegularGridInterpolator([basis.axis.values], table)(x[:, None])

    pair = np.einsum("ia,ib->iab", *map(heights, paired, x)).reshape(50, -1)
    design = np.c_[
        heights(bases[0], x[0]), [1] * 50, heights(bases[1], x[1]), [1] * 50, pair, [1] * 50
    ]
    amplitudes, start = rng.normal(size=(3, 2, design.shape[1])), np.array([10.0, 20])
    rows = sparse.csr_array(amplitudes.reshape(6, -1))
    dependence = [independent_weights(weights[2])]
    model = AdditiveModel(
        bases, dict(enumerate(paired)), terms, weights, rows, start, 0.5, dependence
    )
    effects = model.effects_after(n_rounds)
    positions = model.locate(list(x))
    found = effects.intercept + sum(model.read(t, effects.tables[t], positions) for t in range(3))
    assert model.n_rounds == 3
    assert_allclose(found, start + 0.5 * design @ amplitudes[:n_rounds].sum(axis=0).T)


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
