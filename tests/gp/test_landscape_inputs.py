"""Rows as people hold them, and what must not matter."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.model_selection import cross_val_score

import skewlearn as sl
from tests.gp.samples import SIZES, measured

X, y = measured(120)
CELLS = [list(row) for row in X]
TABLE = pd.DataFrame(CELLS, columns=list("vwxyz"))
MODEL = sl.LandscapeRegressor().fit(X, y)
HELD = {
    "tuple": tuple(X),
    "array": np.array(X),
    "bytes": np.array(X, "S"),
    "lower case and spaces": [f" {row.lower()}\n" for row in X],
    "Series": pd.Series(X),
    "categories": pd.Series(X, dtype="category"),
    "polars Series": pl.Series(X),
    "Arrow array": pa.chunked_array([X[:50], X[50:]]),
    "one column": pd.DataFrame({"sequence": X}),
    "lists of letters": CELLS,
    "DataFrame": TABLE,
    "DataFrame of categories": TABLE.astype("category"),
    "polars": pl.from_pandas(TABLE),
    "Arrow table": pa.table(TABLE),
}


@pytest.mark.parametrize("name", HELD)
def test_however_the_rows_are_held(name):
    model = sl.LandscapeRegressor().fit(HELD[name], y)
    assert model.n_features_in_ == 5
    assert_allclose(model.predict(HELD[name][:3]), MODEL.predict(X[:3]))


def test_one_column_holds_sequences_or_labels():
    few = pd.DataFrame({"genotype": ["AA", "AC", "CA", "CC"]})
    assert sl.LandscapeRegressor().fit(few, [1, 2, 3, 4]).reference_ == "AA"
    options = pd.DataFrame({"limit": ["None", "some", "None", "some"]})
    effects = sl.LandscapeRegressor().fit(options, [1, 2, 1.1, 2.1]).effects()
    assert effects["name"].tolist() == ["limit=some"]


def test_bits_of_any_type_are_the_same_labels():
    bits = np.array(CELLS) == "A"
    model = sl.LandscapeRegressor(reference=[False] * 5).fit(bits, y)
    assert model.effects()["name"].tolist() == [f"x{site}=1" for site in range(5)]
    others = [bits * 1, bits * np.float32(1), (bits * 1).astype(str), sparse.csr_array(bits)]
    for other in [*others, bits.astype(object), pd.DataFrame(bits).astype("boolean")]:
        assert_allclose(model.predict(other), model.predict(bits))


def test_a_table_names_its_effects_by_column_and_takes_a_reference_by_name():
    table = pd.DataFrame({"$cache$": TABLE["v"] == "A", "step": TABLE["w"].map({"A": 0.1})})
    table = table.fillna(8).astype({"step": "float32"})
    model = sl.LandscapeRegressor(reference={"$cache$": False, "step": 8}).fit(table, y)
    assert model.effects(2)["name"].tolist() == ["$cache$=1 × step=0.1"]
    assert model.reference_ == ["0", "8"]
    for draw in (sl.plot.letters, sl.plot.pairs):
        ax = draw(model, ax=Figure().subplots())
        assert ax.get_xticklabels()[0].get_text() == r"\$cache\$"


def test_labels_in_another_case_are_matched_to_predict_and_refused_to_fit():
    model = sl.LandscapeRegressor().fit(TABLE, y)
    assert_allclose(model.predict(TABLE.map(str.lower)), model.predict(TABLE))
    with pytest.raises(ValueError, match="'v' has the labels .* differ only in letter case"):
        model.fit(TABLE.assign(v=["a", *TABLE["v"][1:]]), y)


@pytest.mark.parametrize("values", [np.linspace(0, 1, 120), np.arange(120) % 40])
def test_continuous_numbers_are_sent_to_the_booster(values):
    with pytest.raises(ValueError, match="'dose' has.*MultiscaleBoostRegressor"):
        sl.LandscapeRegressor().fit(TABLE.assign(dose=values), y)
    sl.LandscapeRegressor().fit(TABLE.assign(dose=pd.Categorical(values)), y)


def test_letters_that_seem_to_be_written_otherwise_are_pointed_out():
    with pytest.warns(UserWarning, match="most rows have a letter that the fit never saw"):
        MODEL.predict([row.replace("A", "U") for row in X[:60] if row[0] == "A"])
    with pytest.warns(UserWarning, match="No row has the reference's 'U' at site 1"):
        model = sl.LandscapeRegressor(reference="UAAAA").fit(X, y)
    singles = model.effects().set_index("name")
    assert singles.loc["U1A", "stderr"] > 3 * singles.loc["A2C", "stderr"]


@pytest.mark.parametrize("size", SIZES)
def test_what_should_not_matter(size):
    X, y = measured(*SIZES[size])
    errors, new = np.linspace(0.01, 0.03, len(y)), X[:100]

    def answers(rows, target, errors, new, **options):
        model = sl.LandscapeRegressor(**options).fit(rows, target, y_err=errors)
        return np.column_stack([model.predict(new), model.latent(new), model.predict_interval(new)])

    expected, order = answers(X, y, errors, new), np.argsort(y)
    options = {"reference": "T" * len(X[0]), "start": -3}
    reordered = answers(np.array(X)[order], y[order], errors[order], new, **options)
    assert_allclose(reordered, expected, atol=1e-9)
    # Rounding can swap which known errors an interval draws, and so move its bounds a little.
    backwards = [row[::-1] for row in X]
    assert_allclose(answers(backwards, y, errors, backwards[:100]), expected, atol=2e-3)
    for scale, offset in [(1e-150, 0), (3e150, 1e156)]:
        moved = answers(X, scale * y + offset, scale * errors, new)
        assert_allclose((moved - offset) / scale, expected, atol=2e-3)


def test_sequences_pass_through_cross_validation():
    assert cross_val_score(sl.LandscapeRegressor(), X, y, cv=2).min() > 0.9


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ("ACGT", {}, "list of sequences"),
        (["ACG", "AC", "ACG"], {}, "row 1 has length 2.*apply_mutations"),
        (["A12G", "K40R", "k41r"], {}, "whole sequences.*apply_mutations"),
        (["p.Ala10Gly", "p.Lys11Arg", "p.Leu12Ter"], {}, "whole sequences.*apply_mutations"),
        (["A10G", "K11R", "L12="], {}, "whole sequences.*apply_mutations"),
        (pd.DataFrame({"m": ["wt", "A1G", "A1G:K2R"]}), {}, "whole sequences.*apply_mutations"),
        (pd.DataFrame({"s": ["ACG", "AC", "TCG"]}), {}, "row 1 has length 2.*Align"),
        (pd.Series([101, 11, 110]), {}, "dtype=str"),
        (pd.DataFrame({"s": [101, 11, 110]}), {}, "dtype=str"),
        (["ACG", None, "ACG"], {}, "row 1 is None"),
        (["ACG", "AÇG", "ACG"], {}, "row 1.*not ASCII"),
        (pd.DataFrame({"a": ["on", None, "off"], "b": 1}), {}, "'a' has a missing value.*row 1"),
        (["AC", "AG", "TG"], {"reference": "ACG"}, "each of 2 sites"),
        (["AC", "AG", "TG"], {"reference": {"site": "A"}}, "'site', which is not one of"),
        (["AC", "AG", "TG"], {"link": "sigmoid"}, "link='sigmoid' is unknown"),
        (["AC", "AG", "TG"], {"start": 1.5}, "start=1.5"),
    ],
)
def test_bad_rows_and_options_are_refused(rows, options, message):
    with pytest.raises(ValueError, match=message):
        sl.LandscapeRegressor(**options).fit(rows, [1, 2, 3])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sl.LandscapeRegressor().fit(X, y, y_err=-np.ones(120)), "negative in row 0"),
        (lambda: sl.LandscapeRegressor().fit(X, y, y_err=np.nan * y), "y_err contains NaN"),
        (lambda: sl.LandscapeRegressor().fit(X, y, y_err=[1, 2]), "y_err has 2 values"),
        (lambda: MODEL.predict(["AC"]), "length 2, but the fit had 5"),
        (lambda: MODEL.predict_interval(X, 95), "level=95"),
        (lambda: MODEL.effects(0), "order=0"),
    ],
)
def test_bad_arguments_are_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_too_many_rows_are_refused_before_any_is_read():
    with pytest.raises(ValueError, match="600,001, and the limit is 600,000. Average"):
        sl.LandscapeRegressor().fit([None] * 600_001, None)


def test_too_many_substitutions_or_labels_are_refused():
    rows = [letter * 5001 for letter in "ACDEFGHIKLMNPQRSTVWY*"]
    with pytest.raises(ValueError, match="limit is 100,000. Fit a part of the sequence"):
        sl.LandscapeRegressor().fit(rows, np.arange(21))
    with pytest.raises(ValueError, match="limit is 6,000.*MultiscaleBoostRegressor"):
        sl.LandscapeRegressor().fit(
            pd.DataFrame({"a": pd.Categorical(range(7000))}), np.arange(7000)
        )


@pytest.mark.parametrize(
    ("n_rows", "n_sites", "message"),
    [(6000, 2000, "steps a sweep.*Draw fewer rows"), (41_000, 3000, "60,000,000. Draw fewer rows")],
)
def test_too_many_mutations_are_refused(n_rows, n_sites, message, rng):
    rows = rng.integers(2, size=(n_sites, n_rows), dtype=bool).T
    with pytest.raises(ValueError, match=message):
        sl.LandscapeRegressor().fit(rows, rng.normal(size=n_rows))


def test_the_plots_hold_the_models_own_numbers():
    def drawn(plot):
        return plot(MODEL, ax=Figure().subplots())

    table = drawn(sl.plot.letters).collections[0].get_array()
    assert not table[0].any()
    assert_allclose(table[1:].T.ravel(), MODEL.effects()["effect"])
    pairs = MODEL.effects(2)
    at_1_and_3 = pairs.loc[pairs["name"].str.fullmatch("A1. × A3."), "effect"]
    table = drawn(sl.plot.pairs).collections[0].get_array()
    assert_allclose([table[0, 2], table[2, 0]], np.sqrt(np.mean(at_1_and_3**2)))
    bars = [bar.get_height() for bar in drawn(sl.plot.orders).patches]
    assert_allclose(bars, MODEL.variance_by_order_)
    rows, curve = drawn(sl.plot.link).lines
    assert_allclose(np.sort(rows.get_ydata()), np.sort(y))
    assert_allclose(np.interp(MODEL.latent(X), *curve.get_data()), MODEL.predict(X), atol=0.02)
    with pytest.raises(TypeError, match="Give a LandscapeRegressor"):
        sl.plot.link(sl.DSSRegressor())
