"""The limits that "Use it on your data" states, from both sides."""

import numpy as np
import pytest
from scipy import sparse

import skewlearn as sl
from skewlearn.walsh import terms
from tools.limits import most_bits, table_of_limits


@pytest.mark.parametrize("order", [2, 3])
def test_terms_are_listed_for_just_as_many_bits_as_the_guide_says(order):
    assert f" of {most_bits(order):,}" in table_of_limits()
    assert terms.check_order(most_bits(order), order) == order
    with pytest.raises(ValueError, match="limit is 30,000,000"):
        terms.check_order(most_bits(order) + 1, order)


def test_the_sparse_fit_takes_its_largest_options():
    model = sl.SparseFourierRegressor(max_terms=500, max_order=12)
    assert list(model.fit(np.eye(14)[:, :13], np.ones(14)).spectrum_) == [()]


def test_tables_are_refused_one_bit_past_their_limits():
    with pytest.raises(ValueError, match=f"limit is {2**22:,}"):
        sl.Spectrum.from_table(np.broadcast_to(0.0, 2**23))
    with pytest.raises(ValueError, match=f"limit is {2**28:,}"):
        sl.Spectrum({}, 29).to_table()


def test_sparse_input_to_a_booster_is_refused_past_its_limit():
    with pytest.raises(ValueError, match="200,020,000, and the limit is 200,000,000. It is too"):
        sl.MultiscaleBoostRegressor().fit(sparse.csr_array((10_001, 20_000)), np.ones(10_001))
