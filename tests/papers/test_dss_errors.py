"""DSS's standard errors where the noise is not the same in every row."""

import numpy as np
import pytest

from skewlearn import DSSRegressor
from tests.oracles import cube, random_rows


def test_each_cell_is_shrunk_to_the_noisiest_side_that_it_lies_on(rng):
    X, _ = random_rows(120, 3, 0.45)
    y, cells = rng.normal(0, 1 + 2 * X[:, 0]), cube(3)
    inside = [y[(cell == X).all(axis=1)] for cell in cells]
    counts = np.array([len(values) for values in inside])
    squares = counts * [values.var() for values in inside]

    def shrunk(chosen, target):
        return (squares[chosen].sum() + 4 * target) / ((counts - 1)[chosen].sum() + 4)

    pooled, total = squares.sum() / (120 - 8), 0
    for u, cell in enumerate(cells):
        sides = [shrunk(cells[:, bit] == cell[bit], pooled) for bit in range(3)]
        total += shrunk([u], max(pooled, *sides)) / counts[u]
    found = DSSRegressor(max_order=3).fit(X, y).spectrum_.stderr[0, 1, 2]
    assert found == pytest.approx(np.sqrt(total) / 8)


@pytest.mark.parametrize("p", [0.02, 0.05])
def test_intervals_cover_both_the_terms_with_a_noisy_bit_and_the_others(p, rng):
    covered = {True: [], False: []}
    for _ in range(150):
        X = rng.random((2000, 12)) < p
        f = DSSRegressor().fit(X, rng.normal(0, 1 + 2 * X[:, 0])).spectrum_
        for term in list(f)[1:]:
            covered[0 in term].append(abs(f[term]) < 1.96 * f.stderr[term])
    assert 0.88 <= np.mean(covered[True]) < 0.98
    assert 0.93 <= np.mean(covered[False]) < 0.98
