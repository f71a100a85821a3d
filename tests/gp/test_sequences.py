import numpy as np
import pandas as pd
import pytest

from skewlearn import encode_sequences
from tests.oracles import cube


def test_sequences():
    for sequences in (["AC", "AT", "GC", "GT"], np.array(["ac", "At", "gc ", "gt"])):
        X, names = encode_sequences(sequences, "AC")
        assert (names, X.toarray().tolist()) == (["A1G", "C2T"], cube(2).tolist())
    assert encode_sequences(["AT"], "ac", feature_names=names)[0].toarray().tolist() == [[0, 1]]
    with pytest.raises(ValueError, match="such as A1T.*handle_unknown='ignore'"):
        encode_sequences(["TT"], "AC", feature_names=names)
    with pytest.raises(ValueError, match="row 1"):
        encode_sequences(["AC", "ACC"], "AC")


def test_given_names_set_the_columns_and_others_are_left_out():
    X, names = encode_sequences(
        [b"TG", "AT", "GC"], "AC", feature_names=["C2T", "a1g", "C2G"], handle_unknown="ignore"
    )
    assert names == ["C2T", "a1g", "C2G"]
    assert X.toarray().tolist() == [[0, 0, 1], [1, 0, 0], [0, 1, 0]]


@pytest.mark.parametrize("names", [["A1G", "a1g"], ["C1G"], ["C0G"], ["C3G"], ["AxG"]])
def test_names_that_do_not_fit_the_reference_are_refused(names):
    with pytest.raises(ValueError, match="does not fit this reference"):
        encode_sequences(["AC"], "AC", feature_names=names)


@pytest.mark.parametrize(
    ("sequences", "message"),
    [("AC", "a list"), (pd.DataFrame({"s": ["AC"]}), "single column"), (["AC", None], "row 1 is")],
)
def test_other_things_than_a_list_of_strings_are_refused(sequences, message):
    with pytest.raises(ValueError, match=message):
        encode_sequences(sequences, "AC")
