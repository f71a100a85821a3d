"""The booster's compiled loops against plain NumPy."""

from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from skewlearn.additive import loops, pairs


@pytest.mark.parametrize("n_outside", [0, 50])
def test_a_visit_is_a_soft_threshold_and_a_line_search(n_outside, rng):
    A, B, threshold, ridge, lanes = rng.random((4, 9)), rng.random((2, 6)), 0.2, 3.0, loops.LANES
    A[0, :2] = A[1, 4] = A[2] = B[1, -1] = 0  # Runs that start late, have a gap, or are empty.
    runs, squared = (
        tuple(loops.as_runs(sparse.csr_array(M)) for M in sides) for sides in [(A, B), (A**2, B**2)]
    )
    cells, priors = rng.integers(54, size=200).astype(np.uint16), rng.random(8, np.float32)
    g, h = rng.standard_normal((200, lanes), np.float32), rng.random((200, lanes), np.float32)
    g[:, 1:-1] *= 0  # A lane that moves alone must not be passed over.
    g[cells % 2 == 0, 0] *= 0

    def tabulated(per_row, rows):
        loops.tabulate(cells[rows], per_row[rows], table := np.zeros((54, lanes), np.float32))
        return table

    inside, outside = slice(n_outside, None), slice(n_outside)
    H, table, added = tabulated(h, slice(None)), tabulated(h, slice(0)), np.zeros(9)
    G_outside, H_outside = (tabulated(x, outside)[: 54 if n_outside else 0] for x in (g, h))
    F, moved = np.zeros((200, lanes), np.float32), g.copy()
    rows = cells[inside], F[inside], moved[inside], h[inside]
    measures = loops.measure_atoms(H, runs, squared, priors, ridge)
    any_level = np.zeros(8, np.float32), np.zeros(8, np.float32), np.full(lanes, np.inf), 1.0
    given = table, G_outside, H_outside, H, *measures, runs, *any_level
    top, decrease, atoms, _ = loops.visit(*rows, *given, 1e30, ridge)
    assert not F.any() and not decrease and not len(atoms)
    same_top, decrease, atoms, amplitudes = loops.visit(*rows, *given, threshold, ridge)
    assert same_top == top and decrease > 0
    added[atoms] = amplitudes
    loops.look_up(cells[outside], table, F[outside])

    heights, scores = np.kron(A, B).T[cells], []
    for lane, (slope, curvature) in enumerate(zip(g.T, h.T, strict=True)):
        centred = heights - np.average(heights, axis=0, weights=curvature)
        c, squares = slope @ centred, curvature @ centred**2 + ridge
        scores += list(np.abs(c) * np.sqrt(priors / squares))
        c = np.sign(c) * np.maximum(np.abs(c) - threshold * np.sqrt(squares / priors), 0)
        step = c / squares
        step *= -(step @ c) / (curvature @ (centred @ step) ** 2 + ridge * step @ step + 1e-30)
        assert_allclose(F[:, lane], centred @ step - slope.sum() / curvature.sum(), atol=1e-4)
    assert top == pytest.approx(max(scores), rel=1e-4) and added[:-1].any()
    assert_allclose(heights @ added[:-1] + added[-1], F.mean(axis=1), atol=1e-5)
    assert_allclose(table[cells], F)
    assert_allclose(moved[inside], (g + h * F)[inside], atol=1e-5)
    assert_allclose(G_outside, tabulated(g + h * F, outside)[: len(G_outside)], atol=1e-5)


def test_pairs_are_ranked_by_their_best_grid(rng):
    nodes = np.array([rng.permutation(640) // 10 for _ in range(7)])
    g, h = rng.normal(size=(2, 640)), rng.random((2, 640))
    g[1] += np.sign(nodes[1] - 31.5) * np.sign(nodes[4] - 31.5) / 2
    g[0] += (-1) ** (nodes[0] // 4 + nodes[6] // 4)

    def gain(pair, g, h, size):
        cells = nodes[pair[0]] * size // 64 * size + nodes[pair[1]] * size // 64
        G, H = np.bincount(cells, g), np.bincount(cells, h)
        return np.sum((G**2 - pairs.COMPLEXITY_PENALTY * (g @ g) / h.sum() * H) / (H + h.mean()))

    def total(pair):
        return sum(max(gain(pair, g[k], h[k], size) for size in (2, 4, 8, 16)) for k in (0, 1))

    gains = pairs.rank_pairs(list(combinations(range(7), 2)), list(nodes), g, h, np.ones(640))
    assert_allclose(list(gains.values()), list(map(total, ranked := list(gains))))
    assert len(ranked) == 21 and ranked == sorted(ranked, key=total, reverse=True)
    assert set(ranked[:2]) == {(1, 4), (0, 6)}
