"""Lists of mutations as people write them."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from skewlearn import apply_mutations


@pytest.mark.parametrize(
    "written",
    [
        "M1V:L3*",
        "m1v,l3*",
        " L3* ; M1V; ",
        "M1V L3*",
        "M1V\tL3*:K2K",
        "M1V:M1V:L3*",
        b"M1V:L3*",
        ["M1V", "L3*"],
    ],
)
def test_any_separator_and_either_case(written):
    assert apply_mutations([written], "mklq") == ["VK*Q"]


@pytest.mark.parametrize("holder", [list, tuple, iter, pd.Series, pl.Series, pa.array, np.array])
def test_none_is_written_in_many_ways(holder):
    assert apply_mutations(holder(["wt", "WT", "", " ", None, "K2-"]), "MK") == ["MK"] * 5 + ["M-"]


def test_an_empty_cell_of_a_file_is_the_reference():
    table = pd.read_csv(io.StringIO('mutations,y\n,1\n"M1A, K2C",2\n'))
    assert apply_mutations(table["mutations"], "MK") == ["MK", "AC"]


def test_sites_may_be_numbered_from_anywhere():
    assert apply_mutations(["A-2G:C0T"], "ATC", start=-2) == ["GTT"]


@pytest.mark.parametrize(
    ("lists", "message"),
    [
        (["wt", "K3A", "L4A:Q5A"], "K3A in row 1 .* has L at site 3. Every .* with start=2."),
        (["M101A"], "M101A in row 0 .* from site 1 to 4. Every .* with start=101."),
        (["M0A"], "with start=0."),
        (["M1A", "L2A"], "L2A in row 1 .* has K at site 2. Check that row"),
        (["M1A", "Lys2Alanine"], "Cannot read 'LYS2ALANINE' in row 1"),
        (["M1A:M1C"], "row 0 changes site 1 twice"),
        (["M1A", 12], "row 1 is 12"),
        ("M1A", "a list or a single column"),
        (pd.DataFrame({"mutations": ["M1A"]}), "a list or a single column"),
    ],
)
def test_errors_name_the_row_and_the_remedy(lists, message):
    with pytest.raises(ValueError, match=message):
        apply_mutations(lists, "MKLQ")


@pytest.mark.parametrize("cells", [[np.nan] * 3, ["", " ", None]])
def test_a_column_that_is_all_empty_is_refused(cells):
    with pytest.raises(ValueError, match="Every cell of mutations is empty.*write 'wt'"):
        apply_mutations(cells, "MKL")


@pytest.mark.parametrize(
    ("names", "sequence"),
    [
        (
            ["p.Ala1Gly", "Ala1Gly", "p.A1G", "p.(Ala1Gly)", "NP_000001.2:p.Ala1Gly", "ALA1GLY"],
            "GKL",
        ),
        (["p.[Ala1Gly;Lys2Arg]", "p.[(A1G);(K2R)]", "A1G/K2R", "A1G+K2R", "p.A1G, p.K2R"], "GRL"),
        (["p.Lys2Ter", "p.Lys2*", "p.K2*"], "A*L"),
        (["p.Lys2del", "K2del", "K2-"], "A-L"),
        (["p.Ala1_Leu3del", "p.A1_L3del"], "---"),
        (["p.=", "p.(=)", "p.Lys2=", "K2=", "K2K", "_wt", "_sy"], "AKL"),
    ],
)
def test_the_names_that_databases_use(names, sequence):
    assert apply_mutations(names, "AKL") == [sequence] * len(names)


@pytest.mark.parametrize(
    "name",
    ["p.Lys2fs", "p.Ala1_Lys2insGly", "p.Lys2delinsArg", "p.[Ala1Gly];[Lys2Arg]", "c.4A>G", "p.?"],
)
def test_names_that_are_no_aligned_sequence_are_refused(name):
    with pytest.raises(ValueError, match="Cannot read .* in row 1"):
        apply_mutations(["wt", name], "AKL")


@pytest.mark.parametrize("name", ["p.Arg2=", "p.Ala1_Val3del"])
def test_the_old_letters_of_such_names_are_checked(name):
    with pytest.raises(ValueError, match="does not fit the reference"):
        apply_mutations([name], "AKL")
