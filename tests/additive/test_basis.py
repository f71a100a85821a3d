"""Nodes, atoms, and the model that is made of them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.interpolate import RegularGridInterpolator

from skewlearn.additive.basis import Axis, choose_nodes, feature_basis, nearest_nodes, pair_basis
from skewlearn.additive.model import AdditiveModel
from skewlearn.additive.purification import independent_weights, purify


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
    places = nodes_of(x, weights).places
    assert_allclose(places[[0, -1]], [0, 1])
    assert (np.diff(places) > 0).all() and places[-2] > 0.8
    assert_allclose(nodes_of(1000 * x - 7, weights / 9).places, places)


def test_the_warp_is_smooth_for_a_smooth_density_and_parts_clumps(rng):
    axis, places = nodes_of(x := rng.random(1000))
    slopes = np.diff(places) / np.diff(axis.values)
    assert np.abs(np.diff(slopes)).max() < 0.05
    axis, places = nodes_of(np.r_[x, 0.3 + x[:300] / 1e4])
    assert np.diff(np.interp([0.299, 0.301], axis.values, places)) > 0.05


def test_nodes_are_spread_evenly_keep_both_ends_and_sit_on_heavy_values(rng):
    x, weights = rng.lognormal(size=20_000), np.r_[500, np.ones(19_999)]
    axis, places = nodes_of(x, weights)
    assert np.median(np.diff(places)) == pytest.approx(1 / len(places), rel=0.25)
    assert {x.min(), x[0], x.max()} <= set(axis.values)
    assert len(nodes_of(x[:100]).places) == 100


def test_a_row_half_way_between_nodes_goes_up():
    assert nearest_nodes(np.array([0.49, 0.5 - 1e-12, 1.5])).tolist() == [0, 1, 2]


@pytest.mark.parametrize("column", [[5.0], [5.0, 7], [*range(16), np.nan], range(999), [*"abc"]])
def test_with_a_constant_the_atoms_span_every_function_of_the_values_seen(column):
    basis = feature_basis(nodes_of(np.array(column, object if "a" in column else float)))
    n_seen = basis.axis.n_known + basis.axis.has_missing
    heights = basis.heights.toarray()
    assert np.linalg.matrix_rank(np.vstack([heights[:, :n_seen], np.ones(n_seen)])) == n_seen
    assert not heights[:, n_seen:].any()


@pytest.mark.parametrize("n_rows", [10, 2500, 10**6])
def test_a_pairs_nodes_are_some_of_the_features_own(n_rows):
    numbers = nodes_of(np.arange(250.0))
    basis = pair_basis(numbers, n_rows)
    n_kept = basis.axis.n_known
    assert {0, 249} <= set(basis.axis.values) < set(numbers.axis.values)
    expected = np.interp(numbers.axis.values, basis.axis.values, range(n_kept))
    assert_allclose(basis.positions, [*expected, n_kept, n_kept + 1])
    labels = pair_basis(nodes_of(np.arange(250).astype(str).astype(object)), n_rows)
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
    bases, paired = [feature_basis(n) for n in nodes], [pair_basis(n, 9) for n in nodes]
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
    found = effects.intercept + sum(model.read(list(x), effects.tables))
    assert model.n_rounds == 3
    assert_allclose(found, start + 0.5 * design @ amplitudes[:n_rounds].sum(axis=0).T)
