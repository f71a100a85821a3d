"""The compiled loops against plain NumPy."""

from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skewlearn.additive import loops, screening
from skewlearn.additive.basis import choose_nodes, feature_basis, pair_basis
from skewlearn.additive.dictionary import Atoms, Dictionary
from skewlearn.additive.loops import LANES
from skewlearn.additive.terms import Term

N_ROWS = 600


@pytest.fixture
def terms(rng):
    """A feature and a pair, each with its design matrix by `np.interp`."""
    X, ones = [rng.lognormal(size=N_ROWS), rng.random(N_ROWS)], np.ones(N_ROWS)
    nodes = [choose_nodes(x, ones) for x in X]
    positions = [warped.axis.locate(x) for warped, x in zip(nodes, X, strict=True)]

    def design(basis, x):
        return np.array(
            [np.interp(x, basis.axis.values, h[:-2]) for h in basis.heights.toarray()]
        ).T

    own, paired = feature_basis(nodes[0]), [pair_basis(warped, 3) for warped in nodes]
    products = np.einsum("ia,ib->iab", *map(design, paired, X)).reshape(N_ROWS, -1)
    return {
        Term((0,), [own], positions): design(own, X[0]),
        Term((0, 1), paired, positions): products,
    }


def test_atoms_map_to_and_from_the_rows_as_their_design_matrix_does(terms, rng):
    dictionary = Dictionary(list(terms))
    is_chosen = dictionary.is_selectable & (rng.random(len(dictionary.levels)) < 0.3)
    is_chosen[dictionary.constant] = True
    atoms = Atoms(dictionary, is_chosen)
    design = np.hstack([np.c_[own, np.ones(N_ROWS)] for own in terms.values()])[:, is_chosen]
    assert_allclose(np.vstack([block for _, block in atoms.design(N_ROWS)]), design, atol=1e-12)

    amplitudes, F = rng.normal(size=(is_chosen.sum(), LANES)), np.zeros((N_ROWS, LANES))
    tables = atoms.add_to(F, amplitudes)
    assert_allclose(F, design @ amplitudes, atol=1e-12)
    g = rng.standard_normal((N_ROWS, LANES), np.float32)
    assert_allclose(atoms.sums(0, g, tables, is_change=True), design.T @ g, atol=1e-3)


@pytest.mark.parametrize("t", [0, 1])
def test_a_step_is_a_soft_threshold_and_a_line_search(t, terms, rng):
    term, threshold, ridge = list(terms)[t], 0.5, 3.0
    heights = term.bases[0].heights.toarray()
    heights = np.kron(heights, term.bases[1].heights.toarray()) if t else heights
    g, h = rng.standard_normal((N_ROWS, LANES), np.float32), rng.random((N_ROWS, LANES), np.float32)
    g[:, 1:-1] = 0  # A lane that moves alone must not be passed over.
    G, H = term.tabulate(g), term.tabulate(h)
    to_step, cutoffs = rng.random((2, len(heights), LANES), np.float32)
    amplitudes = np.zeros((len(heights) + 1, LANES))

    def step(threshold):
        atoms = term.atoms, term.sides(), amplitudes
        return loops.boost(G.copy(), H, to_step, cutoffs, *atoms, threshold, ridge)

    assert not len(step(1e20)) and not amplitudes.any()
    change = step(threshold)
    assert_allclose(change, term.table(amplitudes), atol=1e-5)
    for lane in range(LANES):
        centred = heights - (heights @ H[:, lane] / H[:, lane].sum())[:, None]
        c = centred @ G[:, lane]
        c = np.sign(c) * np.maximum(np.abs(c) - threshold * cutoffs[:, lane], 0)
        a = c * to_step[:, lane]
        a *= -(a @ c) / (H[:, lane] @ (a @ centred) ** 2 + ridge * a @ a + 1e-30)
        assert_allclose(change[:, lane], a @ centred, atol=1e-4)
    assert change[:, [0, -1]].any(axis=0).all()


def test_pairs_are_ranked_by_their_best_grid(rng):
    nodes = np.array([rng.permutation(640) // 10 for _ in range(7)])
    g, h = rng.normal(size=(2, 640)), rng.random((2, 640))
    g[1] += np.sign(nodes[1] - 31.5) * np.sign(nodes[4] - 31.5) / 2
    g[0] += (-1) ** (nodes[0] // 4 + nodes[6] // 4)

    def gain(pair, g, h, size):
        cells = nodes[pair[0]] * size // 64 * size + nodes[pair[1]] * size // 64
        G, H, noise = np.bincount(cells, g), np.bincount(cells, h), g @ g / h.sum()
        return np.sum((G**2 / noise - screening.COMPLEXITY_PENALTY * H) / (H + h.mean()))

    def total(pair):
        return sum(max(gain(pair, g[k], h[k], size) for size in (2, 4, 8, 16)) for k in (0, 1))

    gains = screening.rank_pairs(list(combinations(range(7), 2)), list(nodes), g, h, np.ones(640))
    assert_allclose(list(gains.values()), list(map(total, ranked := list(gains))))
    assert len(ranked) == 21 and ranked == sorted(ranked, key=total, reverse=True)
    assert set(ranked[:2]) == {(1, 4), (0, 6)}
