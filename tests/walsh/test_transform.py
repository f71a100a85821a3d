import numpy as np
import pytest
from scipy import linalg

from skewlearn import inverse_walsh_transform, walsh_transform


@pytest.mark.parametrize("n", range(12))
def test_transform_equals_the_hadamard_matrix(n):
    table = np.random.default_rng(n).normal(size=2**n)
    coefficients = walsh_transform(table)
    np.testing.assert_allclose(coefficients, linalg.hadamard(2**n) @ table / 2**n, atol=1e-12)
    np.testing.assert_allclose(inverse_walsh_transform(coefficients), table, atol=1e-12)


@pytest.mark.parametrize("n", [15, 16, 17])
def test_large_transform_of_a_product_is_the_product_of_transforms(n):
    a, b = (np.random.default_rng(k).normal(size=2**k) for k in (7, n - 7))
    expected = np.kron(walsh_transform(a), walsh_transform(b))
    np.testing.assert_allclose(walsh_transform(np.kron(a, b)), expected, atol=1e-12)


def test_transform_does_not_wrap_or_touch_its_input():
    assert walsh_transform(np.ones(256, np.int8))[0] == 1
    table = np.arange(64.0)
    table.flags.writeable = False
    assert walsh_transform(table)[0] == 31.5
    assert walsh_transform(table[::2])[0] == 31


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ([1, 2, 3], "power of two"),
        ([], "power of two"),
        ([[1, 2]], "flat"),
        ([1.0, np.nan], "NaN"),
        (np.ma.masked_equal([1, 2], 2), "masked"),
    ],
)
def test_bad_tables_are_refused(table, message):
    with pytest.raises(ValueError, match=message):
        walsh_transform(table)
