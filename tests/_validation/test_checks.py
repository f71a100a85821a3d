import numpy as np
import pandas as pd
import pytest

from skewlearn._validation import checks
from skewlearn._validation.weights import centre_and_scale, check_weights, power_of_two


@pytest.mark.parametrize("value", [True, "2", None, 1.5, 0, np.nan])
def test_a_number_must_be_of_the_right_kind_and_size(value):
    checks.check_number("k", 1, 1, whole=True)
    checks.check_number("k", 1.5, 1)
    with pytest.raises(ValueError, match="k=.*a whole number of at least 1"):
        checks.check_number("k", value, 1, whole=True)


@pytest.mark.parametrize("value", ["c", ["a"], np.array(["a", "b"])])
def test_an_option_must_be_one_of_those_listed(value):
    checks.check_option("mode", "a", ["a", "b"])
    with pytest.raises(ValueError, match=r"(?s)mode=.*\['a', 'b'\]"):
        checks.check_option("mode", value, ["a", "b"])


def test_a_size_may_equal_its_limit():
    checks.check_size(1000, 1000, "rows", "Use fewer.")
    with pytest.raises(ValueError, match="rows: 1,001, and the limit is 1,000. Use fewer"):
        checks.check_size(1001, 1000, "rows", "Use fewer.")
    with pytest.raises(ValueError, match=r"about 10\^400,"):
        checks.check_size(10**400, 1000, "rows", "Use fewer.")


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (None, "y is None"),
        (3.0, r"shape \(\)"),
        (np.ones((3, 2)), r"shape \(3, 2\)"),
        ([1, 2], "3 rows but y has 2"),
        ([1, np.nan, 2], "NaN in row 1"),
        ([1, 2, -np.inf], "infinity in row 2"),
        (["1", "2", "three"], "must hold numbers"),
        (np.arange(3).astype("datetime64[D]"), "dates"),
        (np.ma.array([1, 2, 3], mask=[0, 1, 0]), "masked"),
    ],
)
def test_a_bad_target_is_explained(y, message):
    with pytest.raises(ValueError, match=message):
        checks.check_target(y, 3)


def test_an_array_with_nothing_masked_is_accepted():
    assert checks.check_target(np.ma.array([1, 2, 3]), 3).tolist() == [1, 2, 3]


@pytest.mark.parametrize("labels", [[1, 1, 2], ["a", 1, None], [("a", 1), ("b", 1), ("a", 2)]])
def test_only_the_same_row_labels_in_another_order_are_refused(labels):
    rows = pd.Series(0, pd.Index(labels))
    for other in (rows.copy(), pd.Series(0, [7, 8, 9]), rows.iloc[[2, 2, 0]]):
        checks.check_row_order(rows, other, None)
    with pytest.raises(ValueError, match="different orders"):
        checks.check_row_order(rows, rows[::-1], None)


@pytest.mark.parametrize("p", [-0.1, 1.1, np.nan, [0.5] * 3])
def test_probabilities_are_from_0_to_1(p):
    assert checks.check_probabilities([0, 1], 2).tolist() == [0, 1]
    with pytest.raises(ValueError, match="0 to 1"):
        checks.check_probabilities(p, 2)


def test_every_kind_of_seed_repeats_itself():
    for make in (int, np.random.default_rng, np.random.RandomState):
        one, same, other = (checks.generator(make(seed)).random() for seed in (1, 1, 2))
        assert one == same != other


def test_a_random_state_keeps_giving_the_draws_that_it_gave():
    seed = np.random.RandomState(1).randint(2**31)
    assert checks.generator(np.random.RandomState(1)).random() == checks.generator(seed).random()


def test_weights_are_checked():
    assert check_weights(None, 2) is None
    assert check_weights(3, 2).tolist() == [3, 3]
    assert check_weights([0, 0], 2, all_zero=True).tolist() == [0, 0]
    with pytest.raises(ValueError, match="negative in row 1"):
        check_weights([0, -0.5], 2)
    with pytest.raises(ValueError, match="Every sample_weight is zero"):
        check_weights([0, 0], 2)


def test_the_scale_is_a_power_of_two_near_half_the_range():
    assert [power_of_two(value) for value in (1, 1.9, -8, 0.3)] == [1, 1, 8, 0.25]
    assert np.isfinite(1 / power_of_two(0))
    assert centre_and_scale(np.array([10.0, 30]), np.array([3.0, 1])) == (15, 8)
    assert centre_and_scale(np.array([0.1, 0.1]), np.ones(2)) == (0.1, 1)
    assert centre_and_scale(np.array([-1e308, 1e308]), np.ones(2)) == (0, 2.0**1023)
