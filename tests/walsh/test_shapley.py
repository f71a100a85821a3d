"""Shapley values, against the definition: every order of revealing the bits, on the whole cube."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from skewlearn import Spectrum, theory
from tests.oracles import cube, random_rows, random_spectrum, value


def by_enumeration(f, x, p):
    rows = cube(len(x))
    probabilities, values = np.where(rows == 1, p, 1 - p), value(f, rows)

    def mean_given(known):
        return np.where(known, rows == x, probabilities).prod(axis=1) @ values

    gains = []
    for order in permutations(range(len(x))):
        known, gain = np.zeros(len(x), bool), np.zeros(len(x))
        for bit in order:
            before, known[bit] = mean_given(known), True
            gain[bit] = mean_given(known) - before
        gains.append(gain)
    return np.mean(gains, axis=0)


@pytest.mark.parametrize("order", range(6))
@pytest.mark.parametrize("p", [0.5, 0.03, [0.1, 0.0, 0.7, 1.0, 0.5]], ids=str)
def test_they_are_the_mean_gain_over_every_order(order, p):
    f, X = random_spectrum(5, order, 32, seed=order), cube(5)[::5]
    expected = [by_enumeration(f, x, np.array(p)) for x in X]
    assert_allclose(f.shapley_values(X, p=p), expected, atol=1e-12)
    many = 3000, 1  # Enough rows for several threads' jobs.
    assert_allclose(f.shapley_values(np.tile(X, many), p=p), np.tile(expected, many), atol=1e-12)


@pytest.mark.parametrize("p", [0.5, 0.02, 0.9])
def test_a_term_with_far_too_many_subsets_to_list(p):
    f = Spectrum({tuple(range(61)): 2, (70,): 1}, 80)
    X = np.vstack([np.zeros(80), random_rows(20, 80, 0.2)[0]])
    values, mean = f.shapley_values(X, p=p), 2 * (1 - 2 * p) ** 61 + 1 - 2 * p
    assert_allclose(values.sum(axis=1), f.predict(X) - mean, atol=1e-12)
    assert_allclose(values[0, :61], 2 * (1 - (1 - 2 * p) ** 61) / 61)
    assert not values[:, 61:70].any()


def test_rows_and_probabilities_as_people_hold_them():
    names, X = list("abcd"), random_rows(30, 4, 0.3)[0]
    f = Spectrum(random_spectrum(4, 3, 12, seed=0), 4, feature_names=names)
    frame, matrix = pd.DataFrame(X, columns=names), sparse.csr_matrix(X)
    expected = f.shapley_values(X, p=X.mean(axis=0))
    for rows in (X.tolist(), X.astype(bool), X.astype(np.uint8), frame, matrix, matrix.tocoo()):
        for p in (frame.mean(), frame.mean()[::-1], frame.mean().to_dict(), matrix.mean(axis=0)):
            assert_allclose(f.shapley_values(rows, p=p), expected, atol=1e-12)
    assert f.shapley_values(X[:0], p=0.5).shape == (0, 4)
    assert Spectrum({}, 4).shapley_values(X, p=0.5).tolist() == np.zeros((30, 4)).tolist()


def test_a_labelled_series_is_read_by_label_wherever_a_spectrum_takes_one():
    f = Spectrum(random_spectrum(3, 3, 8, seed=0), 3, feature_names="abc")
    p, row = pd.Series([0.1, 0.2, 0.4], list("abc")), pd.Series([1, 0, 0], list("abc"))
    biased = f.to_basis("p-biased", p=p.tolist())
    assert f.to_basis("p-biased", p=p[::-1]) == biased
    back = Spectrum.from_basis(biased, 3, "p-biased", p=p[::-1], feature_names=iter("abc"))
    assert_allclose(back.to_table(), f.to_table())
    assert f.to_basis("products", reference=row[::-1]) == f.to_basis("products", reference=row)
    assert theory.dss_mean(f, p[::-1]) == theory.dss_mean(f, p.tolist())


def test_probabilities_follow_the_frames_names_if_the_spectrum_has_none():
    f, frame = random_spectrum(3, 3, 8, seed=0), pd.DataFrame(cube(3), columns=list("abc"))
    p = pd.Series([0.1, 0.2, 0.4], list("abc"))
    assert_allclose(f.shapley_values(frame, p=p[::-1]), f.shapley_values(cube(3), p=p.tolist()))


def test_bit_numbers_are_labels_too():
    f, p = random_spectrum(3, 3, 8, seed=0), pd.Series([0.4, 0.1, 0.2])
    expected = f.shapley_values(cube(3), p=p.tolist())
    for labelled in (p.sort_values(), p.sort_values().to_dict()):
        assert_allclose(f.shapley_values(cube(3), p=labelled), expected)
        assert theory.dss_mean(f, labelled) == theory.dss_mean(f, p.tolist())
    row = pd.Series([1, 0, 0])
    assert f.to_basis("products", reference=row[::-1]) == f.to_basis("products", reference=row)


def test_labels_that_do_not_match_are_refused():
    f = Spectrum({(0, 1): 1}, 2, feature_names="ab")
    with pytest.raises(ValueError, match="names differ in 'A'.*by its name"):
        f.shapley_values([[0, 1]], p=pd.Series([0.1, 0.2], ["b", "A"]))
    assert f.shapley_values([[0, 1]], p=pd.Series([0.5, 0.5])).tolist() == [[-0.5, -0.5]]


@pytest.mark.parametrize(
    ("X", "p", "cause"),
    [
        ([[0, 1]], 1.5, "probability"),
        ([[0, 1]], np.nan, "probability"),
        ([[0, 1]], [0.1] * 3, "or 2 of them"),
        ([[0, 2]], 0.5, "not 0 or 1"),
        ([[0, 1, 0]], 0.5, "expecting 2"),
        (pd.DataFrame({"b": [0], "a": [1]}), 0.5, "order"),
    ],
)
def test_bad_input_is_refused(X, p, cause):
    with pytest.raises(ValueError, match=cause):
        Spectrum({(0, 1): 1}, 2, feature_names="ab").shapley_values(X, p=p)


def test_a_result_too_large_for_memory_is_refused():
    with pytest.raises(ValueError, match="fewer rows"):
        Spectrum({(0,): 1}, 10**5).shapley_values(sparse.csr_array((10**5, 10**5)), p=0.5)


def test_the_population_must_be_given():
    with pytest.raises(TypeError, match="keyword-only argument: 'p'"):
        Spectrum({(0,): 1}, 1).shapley_values([[1]])
