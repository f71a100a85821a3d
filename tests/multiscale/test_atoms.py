"""Nodes, atoms, and the model that is made of them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, sparse
from scipy.interpolate import RegularGridInterpolator

from skewlearn.multiscale import atoms
from skewlearn.multiscale.basis import Axis
from skewlearn.multiscale.model import AdditiveModel, purify


def nodes_of(column, weights=None):
    column = np.asarray(column)
    return atoms.choose_nodes(column, np.ones(len(column)) if weights is None else weights)


@pytest.mark.parametrize("n_values", [1, 2, 7, 8, 9, 700])
def test_positions_are_linear_interpolation(n_values, rng):
    values = np.sort(rng.normal(size=n_values))
    x, axis = np.r_[rng.normal(0, 2, 3000), values, -1e308, 1e308], Axis(values, None, False)
    assert_allclose(axis.locate(x), np.interp(x, values, range(n_values)), atol=1e-9)
    assert axis.locate(np.array([np.nan])) == n_values


def test_labels_go_by_frequency_and_are_matched_loosely(monkeypatch):
    monkeypatch.setattr(atoms, "MAX_LABELS", 3)
    axis = nodes_of(np.array([*"bbbBBaaz", None], object)).axis
    assert axis.labels == ("b", "B", "a") and axis.has_missing
    assert axis.locate(np.array(["B", " B", "A ", None, "z"], object)).tolist() == [1, 0, 2, 3, 4]
    assert not nodes_of(np.array(["a"], object)).axis.has_missing


def test_the_warp_blends_asinh_with_the_rank_and_closes_long_gaps():
    x, weights = np.r_[np.linspace(0, 1, 29), 1e9], 1.0 + np.arange(30) % 3
    rank = (np.cumsum(weights) - weights / 2) / weights.sum()
    low, median, high = np.interp([0.25, 0.5, 0.75], rank, x)
    u = np.arcsinh((x - median) / (high - low))
    u[-1] = u[-2] + 0.25
    expected = 0.65 * (u - u[0]) / np.ptp(u) + 0.35 * (rank - rank[0]) / np.ptp(rank)
    assert_allclose(nodes_of(x, weights).places, expected)


def test_the_warp_is_smooth_for_a_smooth_density_and_parts_clumps(rng):
    axis, places = nodes_of(x := rng.random(1000))
    slopes = np.diff(places) / np.diff(axis.values)
    assert np.abs(np.diff(slopes)).max() < 0.05
    axis, places = nodes_of(np.r_[x, 0.3 + x[:300] / 1e4])
    assert np.diff(np.interp([0.299, 0.301], axis.values, places)) > 0.35 * 0.2


def test_nodes_are_spread_evenly_keep_both_ends_and_sit_on_heavy_values(rng):
    x, weights = rng.lognormal(size=20_000), np.r_[500, np.ones(19_999)]
    axis, places = nodes_of(x, weights)
    assert 200 < len(places) <= 256 and np.median(np.diff(places)) == pytest.approx(1 / 255, 0.05)
    assert {x.min(), x[0], x.max()} <= set(axis.values)
    assert len(nodes_of(x[:256]).places) == 256


def test_a_row_half_way_between_nodes_goes_up():
    assert atoms.nearest_nodes(np.array([0.49, 0.5 - 1e-12, 1.5])).tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("n_values", "n_levels", "n_pair_levels"), [(3, 2, 2), (16, 5, 5), (64, 7, 6), (256, 7, 6)]
)
def test_the_atoms_are_trends_a_ladder_of_bumps_and_single_nodes(n_values, n_levels, n_pair_levels):
    nodes = nodes_of(np.r_[np.arange(n_values), np.nan])
    u = nodes.places
    straight = np.linspace(-1, 1, n_values)
    expected = [(0, straight), (0, 2 * (u - np.median(u))), (0, 2 * straight**2)]
    for level in range(1, n_levels + 1):
        for centre in np.linspace(0, 1, 2**level + 1):
            bump = np.exp(-0.5 * ((u - centre) / (0.8 / 2**level)) ** 2)
            expected.append((level, np.maximum(bump - np.exp(-4.5), 0)))
    expected += [(min(np.log2(n_values + 1) + 2, 9), spike) for spike in np.eye(n_values)]
    levels, heights = zip(*expected, strict=True)

    basis = atoms.feature_basis(nodes)
    assert_allclose(basis.levels, [*levels, 0])  # Being missing comes last.
    assert_allclose(basis.heights.toarray(), linalg.block_diag(heights, [[1, 0]]), 0, 1e-12)
    assert atoms.count_curves(basis) == len(expected) - n_values
    in_pairs = [level for level in range(1, n_pair_levels + 1) for _ in range(2**level + 1)]
    assert atoms.pair_basis(nodes, 10**6).levels.tolist() == [0, 0, *in_pairs, 0]


def test_few_values_and_labels_have_few_atoms():
    assert atoms.feature_basis(nodes_of([5.0])).levels.tolist() == []
    assert atoms.feature_basis(nodes_of([5.0, 7])).heights.toarray().tolist() == [[-1, 1, 0, 0]]
    labelled = atoms.feature_basis(nodes_of(np.array([*"ab"], object)))
    assert labelled.levels.tolist() == [1, 1]
    assert_array_equal(labelled.heights.toarray(), np.eye(2, 4))


@pytest.mark.parametrize(("n_rows", "n_kept"), [(10, 12), (2500, 41), (10**6, 96)])
def test_a_pair_has_nodes_for_the_root_of_the_rows(n_rows, n_kept):
    numbers = nodes_of(np.arange(250.0))
    basis = atoms.pair_basis(numbers, n_rows)
    expected = np.interp(numbers.axis.values, basis.axis.values, range(n_kept))
    assert_allclose(basis.positions, [*expected, n_kept, n_kept + 1])
    labels = atoms.pair_basis(nodes_of(np.arange(250).astype(str).astype(object)), n_rows)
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
    bases, paired = [atoms.feature_basis(n) for n in nodes], [atoms.pair_basis(n, 9) for n in nodes]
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
    model = AdditiveModel(bases, dict(enumerate(paired)), terms, weights, rows, start, 0.5)
    effects = model.effects_after(n_rounds)
    found = effects.intercept + sum(model.read(list(x), effects.tables))
    assert model.n_rounds == 3
    assert_allclose(found, start + 0.5 * design @ amplitudes[:n_rounds].sum(axis=0).T)
