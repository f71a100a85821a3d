"""Lists of terms and packed rows, against Python's own tuples and NumPy's booleans."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from skewlearn.walsh import terms as lists
from skewlearn.walsh.bitsets import PackedColumns, as_columns
from skewlearn.walsh.terms import Terms, pad
from tests.oracles import random_rows, random_spectrum, terms_up_to, value


@pytest.mark.parametrize(("n", "order"), [(1, 0), (5, 2), (4, 4), (3, 9)])
def test_all_terms_are_listed_in_order(n, order):
    expected, terms = terms_up_to(n, order), lists.all_terms(n, order)
    assert list(Terms(terms)) == expected and lists.count_terms(n, order) == len(expected)
    assert lists.orders(terms).tolist() == list(map(len, expected))
    for k, run in enumerate(lists.by_order(terms)):
        assert expected[run] == [term for term in expected if len(term) == k]


def test_each_term_is_found_and_no_other():
    everything = terms_up_to(6, 4)
    listed = [term for term in everything[1::3] if len(term) < 4]
    expected = [listed.index(term) if term in listed else -1 for term in everything]
    assert lists.find(pad(listed, 6), pad(everything, 6)).tolist() == expected


def test_subsets_are_in_binary_order():
    terms = [(1, 4, 6), (0, 2, 3)]
    subsets = lists.tidy(lists.subsets(pad(terms, 7))).swapaxes(0, 1)
    for found, mask in zip(subsets, product((0, 1), repeat=3), strict=True):
        expected = [tuple(np.compress(mask, term)) for term in terms]
        assert found.tolist() == [[*term, *[-1] * (3 - len(term))] for term in expected]


def test_subsets_are_listed_once_each_and_too_many_are_refused():
    assert len(lists.substitute(pad([(0, 1), (2, 3), (4, 5)], 6), np.ones(3), 1, 1)[0]) == 10
    with pytest.raises(ValueError, match="Too many subsets"):
        lists.substitute(pad([range(25)], 25), np.ones(1), 1, 1)


def test_a_list_reads_as_tuples():
    terms = Terms(lists.all_terms(3, 2))
    assert (terms[4], terms[-1], terms[:2]) == ((0, 1), (1, 2), [(), (0,)])
    assert () in terms and (2, 0) in terms and (0, 1, 2) not in terms and "a" not in terms
    assert terms == terms_up_to(3, 2) and terms != terms_up_to(3, 2)[::-1] and terms != 7
    assert repr(terms) == "[(), (0,), (1,), (2,), (0, 1)] and 2 more"
    assert repr(Terms(terms.array[:5])) == repr(terms[:5])


@pytest.mark.parametrize("n_rows", [1, 63, 64, 130])
@pytest.mark.parametrize("odd", [False, True])
def test_bitsets_are_parities_or_products(n_rows, odd):
    X, terms = random_rows(200, 6, 0.5)[0], [(), (1,), (1, 5), (1, 2, 5)]
    columns = PackedColumns(sparse.csr_array(X), pad(terms, 6), slice(7, 7 + n_rows))
    bitsets = columns.bitsets(pad(terms, 6), odd=odd)
    bits = [X[7 : 7 + n_rows, list(term)] for term in terms]
    expected = np.transpose([x.sum(axis=1) % 2 if odd else x.all(axis=1) for x in bits])
    assert np.bitwise_count(bitsets).sum() == expected.sum()
    assert_array_equal(as_columns(bitsets, n_rows).toarray(), expected)


@pytest.mark.parametrize(("n_rows", "p"), [(1, 0.3), (40_000, 0.02), (40_000, 0.7)])
def test_a_spectrum_is_the_sum_of_its_terms_on_few_or_many_rows_of_any_density(n_rows, p):
    f, X = random_spectrum(12, 3, 250, 0), random_rows(n_rows, 12, p)[0]
    assert_allclose(f.predict(X), value(f, X), atol=1e-10)
