import numpy as np
import pytest
from numpy.testing import assert_allclose

from skewlearn._shared.folds import deal

N_ROWS, N_FOLDS = 100, 5
ALL_DIFFERENT = [np.ones(N_ROWS)] * 2  # Two columns, which make a copy a 1 in 100 chance.
FEW_VALUES = [np.full(10, N_ROWS / 10)] * 2


def dealt(weights, counts, order=None, seed=0):
    order = np.arange(N_ROWS) if order is None else order
    held = deal(order, weights, counts, N_FOLDS, np.random.default_rng(seed))
    assert not held[:, 0].any()
    assert_allclose(held.sum(axis=1), weights)
    return held[:, 1:]


@pytest.mark.parametrize("weight", [1, 2, 1000])
def test_copies_that_chance_does_not_explain_share_one_fold(weight):
    held = dealt(np.full(N_ROWS, float(weight)), ALL_DIFFERENT)
    assert (np.count_nonzero(held, axis=1) == 1).all()


@pytest.mark.parametrize("counts", [ALL_DIFFERENT, FEW_VALUES])
def test_each_run_of_neighbours_gives_one_row_to_each_fold(counts):
    order = np.random.default_rng(1).permutation(N_ROWS)
    held = dealt(np.ones(N_ROWS), counts, order)
    assert (held[order].reshape(-1, N_FOLDS, N_FOLDS).sum(axis=1) == 1).all()
    assert (held != dealt(np.ones(N_ROWS), counts, order, seed=1)).any()


def test_copies_that_arise_by_chance_are_dealt_one_by_one():
    weights = np.tile([1, 5000.4], N_ROWS // 2)
    held = dealt(weights, FEW_VALUES, np.arange(N_ROWS)[::-1])
    assert (np.count_nonzero(held[::2], axis=1) == 1).all()
    assert_allclose(held[1::2], 1000, atol=150)  # Five sds.


def test_three_chances_in_a_hundred_explain_a_copy():
    counts = [np.ones(N_ROWS), np.array([3] * 33 + [1])]
    assert np.count_nonzero(dealt(np.full(N_ROWS, 2.0), counts), axis=1).max() == 2
