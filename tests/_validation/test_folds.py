"""The effective sample size of copies, and their inner folds."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from skewlearn._validation.duplicates import effective_sizes, hash_rows, merge_copies
from skewlearn._validation.weights import stratified_folds

N_ROWS, N_FOLDS = 100, 5
ONES = np.ones(N_ROWS)


def assigned(weights, n_effective, order=None, seed=0):
    order = np.arange(N_ROWS) if order is None else order
    held = stratified_folds(order, weights, n_effective, N_FOLDS, np.random.default_rng(seed))
    assert not held[:, 0].any()
    return held[:, 1:]


def test_rows_of_bits_hash_alike_in_either_form_and_only_if_equal(rng):
    X = (rng.random((2000, 12)) < 0.2).astype(float)
    keys = hash_rows(sparse.csr_array(X))
    assert_array_equal(keys, hash_rows(list(X.T)))
    assert_array_equal(keys[:, None] == keys, (X[:, None] == X).all(axis=2))


@pytest.mark.parametrize("weight", [1, 2.5, 1000])
def test_one_observation_goes_whole_to_one_fold(weight):
    held = assigned(weight * ONES, ONES)
    assert_array_equal([held.max(axis=1), held.sum(axis=1)], weight)


def test_each_run_of_neighbours_gives_one_row_to_each_fold(rng):
    order = rng.permutation(N_ROWS)
    held = assigned(ONES, ONES, order)
    assert (held[order].reshape(-1, N_FOLDS, N_FOLDS).sum(axis=1) == 1).all()
    assert (held != assigned(ONES, ONES, order, seed=1)).any()


def test_a_rows_observations_are_shared_among_the_folds():
    n_effective = np.tile([1.0, 5002], N_ROWS // 2)
    held = assigned(n_effective / 2, n_effective)
    assert_allclose(held.sum(axis=1), n_effective / 2)
    assert_allclose(held[1::2], 500, atol=1)


def test_no_fold_holds_out_a_row_that_would_decide_it():
    held = assigned(np.r_[50, ONES[1:]], ONES)
    assert_array_equal(held.sum(axis=1), np.r_[0, ONES[1:]])


@pytest.mark.parametrize(
    ("x", "y", "copies", "x_match", "n_effective"),
    [
        # Two coins: each X occurs with either y.
        ([0, 0, 1, 1], [0, 1, 0, 1], [900, 100, 200, 800], 0.5, [900, 100, 200, 800]),
        # A measurement does not recur, though its X does.
        ([0, 0, 1, 1], [0.1, 0.2, 0.3, 0.4], [9, 1, 2, 8], 0.5, [1, 1, 1, 1]),
        # y is a function of X, which has few possible values or very many.
        ([0, 1, 2, 3], [0, 1, 1, 0], [9, 1, 2, 8], 0.25, [9, 1, 2, 8]),
        ([0, 1, 2, 3], [0, 1, 1, 0], [9, 1, 2, 8], 1e-6, [1, 1, 1, 1]),
    ],
)
def test_copies_count_where_independent_rows_would_give_them(x, y, copies, x_match, n_effective):
    assert_array_equal(effective_sizes(*map(np.array, (copies, x, y)), x_match), n_effective)


def test_a_table_written_three_times_holds_what_it_did(rng):
    copies, (x, y) = rng.integers(1, 9, 200), np.divmod(np.arange(200), 2)
    assert_array_equal(effective_sizes(3 * copies, x, y, 0.01), copies)


def test_merged_rows_are_worth_kishs_number_in_one_step_or_two(rng):
    weights, group = rng.lognormal(size=60), np.arange(60) // 5
    whole = merge_copies(group // 3, weights, np.ones(60))
    parts = weights.reshape(4, 15)
    assert_allclose(whole, [parts.sum(axis=1), parts.sum(axis=1) ** 2 / (parts**2).sum(axis=1)])
    in_steps = merge_copies(np.arange(12) // 3, *merge_copies(group, weights, np.ones(60)))
    assert_allclose(in_steps, whole)


def test_a_rounded_measurement_recurs_only_beside_its_neighbours(rng):
    def n_effective(n_rows, weight, **options):
        rows = np.c_[rng.integers(20, size=n_rows), rng.normal(size=n_rows).round(1)]
        distinct, counts = np.unique(rows, axis=0, return_counts=True)
        copies = counts * rng.choice([1, weight], len(counts))
        return effective_sizes(copies, *distinct.T, 1 / 20, **options).sum() / copies.sum()

    assert n_effective(5000, 1) > 0.99
    assert n_effective(100, 100) < 0.05
    assert n_effective(100, 100, y_is_class=True) > 0.8  # Classes have no neighbours.
