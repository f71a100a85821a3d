"""The search for rare values, against plain versions of its shortcuts."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from skewlearn._shared.threads import blocks
from skewlearn.multiscale.rows import rare, sample
from skewlearn.multiscale.rows.chunks import Chunks


@pytest.mark.parametrize("n_wanted", [0, 1, 5000])
def test_are_among_is_isin(n_wanted, rng):
    keys = rng.integers(2**64, size=20_000, dtype=np.uint64)
    wanted = rng.choice(keys, n_wanted)
    assert_array_equal(rare.are_among(wanted, keys), np.isin(keys, wanted))


@pytest.mark.parametrize("n_missing", [1, 20])
@pytest.mark.parametrize("n_leading_zeros", [0, 5000])
def test_a_range_is_found_wherever_its_values_lie(n_leading_zeros, n_missing):
    column = np.r_[np.zeros(n_leading_zeros), np.arange(1000.0), np.full(n_missing, np.nan)]
    rows, values = rare.Common.of(column).rare(np.array([-5, 0, 0.5, 999, 2000, np.nan]))
    n_rare = 3 if n_missing < rare.COMMON_ROWS else 2
    assert_array_equal(rows, [0, 4, 5][:n_rare])
    assert_array_equal(values, [0, 999, np.nan][:n_rare])


def test_the_extra_rows_do_not_depend_on_how_often_they_are_sorted(rng, monkeypatch):
    monkeypatch.setattr(sample, "SAMPLE_ROWS", 100)
    rows = sample.make_rows([rng.zipf(1.5, 5000).astype(float)], rng.normal(size=5000), None)
    chunks = Chunks([rows.take(block) for block in blocks(5000, 300)])
    drawn = []
    for max_unsorted in (0, rare.MAX_UNSORTED, 5000):
        monkeypatch.setattr(rare, "MAX_UNSORTED", max_unsorted)
        drawn.append(sample.draw_sample(chunks).rows)
    assert len(drawn[0].keys) > sample.SAMPLE_ROWS
    for other in drawn[1:]:
        assert_array_equal(other.keys, drawn[0].keys)
        assert_array_equal(other.weights, drawn[0].weights)
