"""The sample that boosting holds in memory, and its inner folds."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skewlearn._threads import Chunks, blocks
from skewlearn.additive import sample

N_FOLDS = 7


def in_chunks(rows, size):
    return Chunks([rows.take(block) for block in blocks(len(rows.y), size)])


def hashed_folds(rows, seed=0):
    return sample.HashedFolds.of(rows, N_FOLDS, seed).held(rows)


@pytest.mark.parametrize("size", [7, 200])
def test_a_short_table_is_kept_whole_with_its_copies_merged(size, rng):
    ids = rng.permutation(np.arange(50.0).repeat(4))
    rows = sample.make_rows([ids, ids.astype(str).astype(object)], 2 * ids, 1 + ids)
    drawn, _, is_whole = sample.draw_sample(in_chunks(rows, size), "auto")
    assert is_whole and sorted(drawn.columns[0]) == list(range(50))
    assert_array_equal([drawn.y, drawn.weights], [2 * drawn.columns[0], 4 + 4 * drawn.columns[0]])


def test_a_long_tables_sample_holds_every_rare_value_in_any_order_and_chunks(rng):
    x = np.minimum(rng.zipf(2.5, 300_000), 200).astype(float)
    rows = sample.make_rows([x], rng.normal(size=len(x)), None)
    drawn, _, is_whole = sample.draw_sample(in_chunks(rows, 100_000), "auto")
    assert not is_whole and len(drawn.y) < len(x) / 2
    assert set(drawn.columns[0]) == set(x)
    assert np.average(drawn.columns[0], weights=drawn.weights) == pytest.approx(x.mean(), rel=0.03)
    again = sample.draw_sample(in_chunks(rows.take(rng.permutation(len(x))), 3000), "auto").rows
    assert_array_equal([again.y, again.weights], [drawn.y, drawn.weights])


@pytest.mark.parametrize("n_wanted", [0, 1, 5000])
def test_are_among_is_isin(n_wanted, rng):
    keys = rng.integers(2**64, size=20_000, dtype=np.uint64)
    wanted = rng.choice(keys, n_wanted)
    assert_array_equal(sample.are_among(wanted, keys), np.isin(keys, wanted))


@pytest.mark.parametrize(("n_missing", "n_rare"), [(1, 3), (200, 2)])
@pytest.mark.parametrize("n_leading_zeros", [0, 5000])
def test_a_range_is_found_wherever_its_values_lie(n_leading_zeros, n_missing, n_rare):
    column = np.r_[np.zeros(n_leading_zeros), np.arange(1000.0), np.full(n_missing, np.nan)]
    rows, values = sample.Common.of(column).rare(np.array([-5, 0, 0.5, 999, 2000, np.nan]))
    assert_array_equal(rows, [0, 4, 5][:n_rare])
    assert_array_equal(values, [0, 999, np.nan][:n_rare])


def test_a_hash_depends_on_each_value_and_its_column_but_not_on_its_bits():
    def n_distinct(*rows):
        *columns, y = np.transpose(rows)
        return len(set(sample.make_rows(columns, y, None).keys))

    assert n_distinct([0.0, np.nan, 1], [-0.0, -np.nan, 1]) == 1
    assert n_distinct([0.0, 1, 2], [1, 0, 2], [0, 2, 1], [0, 1, 3], [np.nan, 1, 2]) == 5


def test_hashed_folds_are_even_and_follow_the_seed_and_the_row_alone():
    rows = sample.make_rows([np.arange(7000.0)], np.zeros(7000), None)
    held = hashed_folds(rows)
    assert_allclose(held.sum(axis=0), [0, *[7000 / N_FOLDS] * N_FOLDS], rtol=0.12)
    assert_array_equal(hashed_folds(rows.take(slice(5, 9))), held[5:9])
    assert np.mean(held.argmax(axis=1) == hashed_folds(rows, 1).argmax(axis=1)) < 0.2


def test_stratified_folds_separate_neighbours_in_y(rng):
    rows = sample.make_rows([np.arange(20 * N_FOLDS)], rng.random(20 * N_FOLDS), None)
    held = sample.stratified_held_out(rows, rows.copies, N_FOLDS, 0)[np.argsort(rows.y), 1:]
    assert (held.reshape(20, N_FOLDS, N_FOLDS).sum(axis=1) == 1).all()
