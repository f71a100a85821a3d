import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from skewlearn._shared.columns import as_table, check_names, column_names, read_columns


def read(cells, labelled=None):
    return read_columns(as_table(pd.DataFrame({"a": cells})), labelled)[0]


def test_only_chosen_labels_are_names():
    assert column_names(np.ones((2, 2))) is column_names(pd.DataFrame(np.ones((2, 2)))) is None
    assert column_names(pd.DataFrame(columns=[1, "b"])) == ("1", "b")


def test_a_model_without_names_refuses_only_a_shuffle():
    check_names(pd.DataFrame(columns=["a", "b"]), None)
    with pytest.raises(ValueError, match="column '1' where the model has '0'"):
        check_names(pd.DataFrame(columns=[1, 0]), None)


@pytest.mark.parametrize(
    "cells",
    [
        [1, None, 0],
        [True, None, False],
        pd.array([1, None, 0], "Int8"),
        np.array([np.True_, pd.NA, 0.0], object),
    ],
)
def test_numbers_are_floats_with_nan_for_missing(cells):
    assert read(cells).dtype == float
    assert_array_equal(read(cells), [1, np.nan, 0])


def test_labels_are_text_with_none_for_missing():
    assert read(["a", None, np.nan, b"b", "nan"]).tolist() == ["a", None, None, "b", "nan"]
    assert read(pd.Categorical([2, 3])).tolist() == ["2", "3"]
    assert read([2.0, 2.5, np.nan], [True]).tolist() == ["2", "2.5", None]
    assert read_columns(np.array([[2.0]]), [True])[0].tolist() == ["2"]


def test_numbers_beside_text_in_a_list_stay_numbers():
    numbers, text = read_columns(as_table([[1.5, "a"], [2, "b"]]))
    assert (numbers.tolist(), text.tolist()) == ([1.5, 2], ["a", "b"])


def test_text_is_refused_where_it_is_mostly_numbers_or_was_numbers_in_training():
    assert read([*"1234", "a"]).dtype == object
    for cells in ([*"12345", "a"], ["$1,200", "3e5", "12%"], ["1", "?", " N/A "]):
        with pytest.raises(ValueError, match="should hold numbers"):
            read(cells)
    with pytest.raises(ValueError, match="such as 'a'"):
        read(["b", "a"], [False])


def test_other_cells_are_refused():
    with pytest.raises(ValueError, match="Complex"):
        read([1j])
    with pytest.raises(TypeError, match="containers"):
        read([[1], [2]])
    with pytest.raises(ValueError, match="Column 1 contains infinity"):
        read_columns(np.array([[0, np.inf]]))
    with pytest.raises(ValueError, match="masked"):
        as_table(np.ma.array([[1]], mask=True))


def test_stored_duplicates_add_without_wrapping():
    X = sparse.coo_array((np.uint8([200, 100]), ([0, 0], [0, 0])), shape=(1, 1))
    assert as_table(X).tolist() == [[300]]
