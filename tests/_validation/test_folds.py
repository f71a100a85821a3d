"""The effective sample size of copies, and their inner folds."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from skewlearn._validation.duplicates import DistinctRows, hash_rows, merge_copies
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


def test_a_fractional_count_is_held_out_whole():
    assert_allclose(assigned(2.4 * ONES, 2.4 * ONES).sum(axis=1), 2.4)


def fraction_counted(X, y, times=1):
    """Of the rows, each written out so many times, the fraction that are separate observations."""
    distinct, counts = np.unique(np.c_[X, y], axis=0, return_counts=True)
    rows = DistinctRows(list(distinct.T[:-1]), distinct[:, -1], counts, counts)
    return rows.observations(times * counts).sum() / (times * len(y))


TARGETS = {
    "rare events": lambda x, r: r.random(len(x)) < 0.02 + 0.1 * x,
    "no noise": lambda x, r: 2.5 * x,
    "counts that do not overlap": lambda x, r: r.poisson(5 + 200 * x),
    "logs of counts": lambda x, r: np.log1p(r.poisson(20 + 30 * x)),
    "a rounded measurement": lambda x, r: r.normal(x).round(2),
    "an amount that is often 0": lambda x, r: r.lognormal(x) * (r.random(len(x)) < 0.5),
}


@pytest.mark.parametrize(("n_bits", "p"), [(1, 0.5), (4, 0.5), (20, 0.05)])
@pytest.mark.parametrize("target", TARGETS)
def test_independent_rows_count_however_often_they_coincide(target, n_bits, p, rng):
    X = rng.random((5000, n_bits)) < p
    assert fraction_counted(X, TARGETS[target](X[:, 0], rng)) > 0.9


@pytest.mark.parametrize("decimals", [2, 3, 15])
def test_copies_of_a_measurement_are_one_observation(decimals, rng):
    X = rng.random((500, 6)) < 0.4
    assert fraction_counted(X, rng.normal(X[:, 0]).round(decimals), times=10) < 0.11


def test_so_are_copies_of_a_class_where_x_cannot_recur(rng):
    for X in (rng.random((500, 1)), rng.random((500, 40)) < 0.5):
        assert fraction_counted(X, rng.random(500) < 0.5, times=10) == 0.1


def test_merged_rows_are_worth_kishs_number_in_one_step_or_two(rng):
    weights, group = rng.lognormal(size=60), np.arange(60) // 5
    whole = merge_copies(group // 3, weights, np.ones(60))
    parts = weights.reshape(4, 15)
    assert_allclose(
        whole, [parts.sum(axis=1), parts.sum(axis=1) ** 2 / (parts**2).sum(axis=1)], 1e-6
    )
    in_steps = merge_copies(np.arange(12) // 3, *merge_copies(group, weights, np.ones(60)))
    assert_allclose(in_steps, whole, 1e-6)
