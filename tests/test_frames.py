"""Tables and targets as people hold them: the library and the types must not matter."""

import itertools
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, clone

import skewlearn as sl

EXPORTED = [getattr(sl, name) for name in sl.__all__]
ESTIMATORS = [one for one in EXPORTED if isinstance(one, type) and issubclass(one, BaseEstimator)]
N_ROWS = 200


def in_chunks(values):
    return pa.chunked_array([values[:70], values[70:70], values[70:]])


def dictionary(values):
    return in_chunks(pa.array(values).dictionary_encode())


# For each kind of column, the ways in which each library can hold a list of its values.
def in_pandas(*types):
    return [lambda values, dtype=dtype: pd.Series(values, dtype=dtype) for dtype in types]


def in_polars(*types):
    return [lambda values, dtype=dtype: pl.Series(values).cast(dtype) for dtype in types]


def in_arrow(*types):
    return [lambda values, dtype=dtype: in_chunks(pa.array(values).cast(dtype)) for dtype in types]


def iso_text(days):
    return [day and day.isoformat() for day in days]


HOLDERS = {
    "bits": (
        in_pandas(bool, "boolean", "UInt8", "Sparse[bool]", "Sparse[int]", "int8[pyarrow]", object),
        in_polars(pl.Boolean, pl.UInt8, pl.Float32, pl.Decimal(3, 1)),
        in_arrow(pa.bool_(), pa.int8(), pa.float32()),
    ),
    "numbers": (
        in_pandas(float, "Float32", "Sparse[float]", "double[pyarrow]", object),
        in_polars(pl.Float32, pl.Float64, pl.Decimal(8, 2)),
        in_arrow(pa.float32(), pa.decimal128(8, 2)),
    ),
    "dates": (
        [
            *in_pandas(object, "datetime64[ns]", "period[D]", "date32[pyarrow]"),
            lambda days: [day and day.strftime("%d %b %Y") for day in days],
            iso_text,
        ],
        [*in_polars(pl.Date, pl.Datetime("ms"), pl.Datetime("ns")), iso_text],
        [*in_arrow(pa.date32(), pa.date64(), pa.timestamp("s")), iso_text],
    ),
    "moments": (
        [*in_pandas(object, "datetime64[s, America/Lima]"), iso_text],
        [*in_polars(pl.Datetime("ns", "UTC"), pl.Datetime("ms", "Europe/Oslo")), iso_text],
        [*in_arrow(pa.timestamp("s", "Asia/Tokyo")), iso_text],
    ),
    "clocks": (
        [*in_pandas(object), lambda clocks: [one.strftime("%I:%M %p") for one in clocks]],
        [*in_polars(pl.Time), iso_text],
        [*in_arrow(pa.time32("s"), pa.time64("us")), iso_text],
    ),
    "durations": (
        in_pandas(object, "timedelta64[ns]", "duration[s][pyarrow]"),
        in_polars(pl.Duration("ms"), pl.Duration("ns")),
        in_arrow(pa.duration("s"), pa.duration("ns")),
    ),
    "labels": (
        in_pandas(object, "string", "category", pd.CategoricalDtype(list("cba"), ordered=True)),
        in_polars(pl.String, pl.Categorical, pl.Enum(list("cba"))),
        [*in_arrow(pa.string(), pa.large_string()), dictionary],
    ),
}
FRAMES = (pd.DataFrame, pl.DataFrame, pa.table)
VECTORS = [
    tuple,
    pl.Series,
    pa.array,
    dictionary,
    lambda values: pd.Series(values).convert_dtypes(),
    *in_pandas("category", object),
]


def random_columns(estimator, rng):
    """Lists of plain values, by name, of each kind that the estimator takes; and a y."""
    bits, levels = rng.random((3, N_ROWS)) < 0.4, rng.integers(40, size=(5, N_ROWS)).tolist()
    columns = {f"bits {j}": column.astype(int).tolist() for j, column in enumerate(bits)}
    y = 2 * bits[0] * bits[1] - bits[2] + rng.normal(0, 0.2, N_ROWS)
    if "Boost" in estimator.__name__:
        columns["numbers"] = [level / 4 for level in levels[0]]
        columns["dates"] = [date(2020, 1, 1) + timedelta(9 * level) for level in levels[1]]
        columns["durations"] = [timedelta(hours=5 * level) for level in levels[2]]
        start = datetime(2020, 1, 1, tzinfo=UTC)
        columns["moments"] = [start + timedelta(hours=7 * level) for level in levels[3]]
        columns["clocks"] = [time(level // 2, level % 2 * 30) for level in levels[4]]
        y += np.sum(levels, axis=0) / 10
    if "Multiscale" in estimator.__name__:
        columns["labels"] = rng.choice(list("abc"), N_ROWS).tolist()
        y += [2 * (label == "b") for label in columns["labels"]]
        for name in ("numbers", "dates", "durations", "labels"):
            columns[name] = [None if rng.random() < 0.1 else cell for cell in columns[name]]
    return columns, (y > np.median(y) if "Classifier" in estimator.__name__ else y).tolist()


def random_frame(columns, library, rng):
    held = {
        name: rng.choice(HOLDERS[name.split()[0]][library])(cells)
        for name, cells in columns.items()
    }
    return FRAMES[library](held)


def scores(model, X):
    return getattr(model, "decision_function", model.predict)(X)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_the_kind_of_frame_does_not_matter(estimator, rng):
    columns, y = random_columns(estimator, rng)
    weights, model = rng.integers(1, 3, N_ROWS).tolist(), estimator()
    quick = {"random_state": 0, "max_rounds": 40, "n_pairs": 2}
    model.set_params(**{name: quick[name] for name in quick if name in model.get_params()})
    rows = list(zip(*columns.values(), strict=True))
    by_row = "y_err" if estimator is sl.LandscapeRegressor else "sample_weight"
    expected = scores(clone(model).fit(rows, y, **{by_row: weights}), rows)
    assert expected.std() > 0.3
    for library in (0, 1, 2, 0, 1, 2):
        frame = random_frame(columns, library, rng)
        model.fit(frame, rng.choice(VECTORS)(y), **{by_row: rng.choice(VECTORS)(weights)})
        assert list(model.feature_names_in_) == list(columns)
        for other in range(len(FRAMES)):
            assert_allclose(scores(model, random_frame(columns, other, rng)), expected, atol=1e-9)


def booster(cells, y):
    return sl.MultiscaleBoostRegressor().fit(pd.DataFrame({"a": cells}), y)


def predict(model, cells):
    return model.predict(pd.DataFrame({"a": cells}))


DAYS = pd.date_range("2020-01-01", periods=N_ROWS)
TREND = np.arange(N_ROWS) / 10


@pytest.mark.parametrize("days", [DAYS, DAYS.date, DAYS.to_period("D"), DAYS.astype(str)])
def test_a_trend_in_dates_is_learnt_and_holds_between_them(days):
    model = booster(days[::2], TREND[::2])
    assert_allclose(predict(model, DAYS[1:-1:2]), TREND[1:-1:2], atol=0.1)


def test_text_that_can_teach_nothing_is_pointed_out():
    with pytest.warns(UserWarning, match="'a' is text in which nearly every value differs"):
        booster([f"id{row}" for row in range(N_ROWS)], TREND)
    booster([f"shop{row // 4}" for row in range(N_ROWS)], TREND)


@pytest.mark.parametrize(
    ("trained", "given"),
    [
        (["01", "02"], [1, 2]),
        ([1, 2], ["1.0", "02"]),
        ([False, True], [0, 1]),
        ([0, 1], [False, True]),
        (["no", "yes"], ["No", " YES"]),
        ([0.1, 0.2], np.float32([0.1, 0.2])),
        ([0.1, 0.2], np.float32([0.1, 0.2]).astype(float)),
        (np.float32([0.1, 0.2]), [0.1, 0.2]),
        (DAYS[:2], DAYS[:2].as_unit("ns")),
        (DAYS[:2], DAYS[:2].date),
        (["2020-01-01", "2020-01-02"], DAYS[:2]),
    ],
)
@pytest.mark.parametrize("kind", [sl.MultiscaleBoostRegressor, sl.LandscapeRegressor])
def test_labels_that_are_written_another_way_predict_the_same(kind, trained, given):
    model = kind().fit(pd.DataFrame({"a": pd.Categorical(list(trained) * 50)}), [0, 5] * 50)
    assert_allclose(predict(model, given), [0, 5], atol=0.1)


@pytest.mark.parametrize("kind", [sl.MultiscaleBoostRegressor, sl.LandscapeRegressor])
def test_spaces_never_matter_and_letter_case_is_refused(kind):
    def fit(labels):
        return kind().fit(pd.DataFrame({"a": labels * 30}), [0, 1, 5] * 30)

    clean = predict(fit(["red", "red", "green"]), ["red", "green"])
    assert_array_equal(predict(fit(["red", "red ", " green"]), ["red", "green"]), clean)
    with pytest.raises(ValueError, match="'red' and 'Red'.*letter case.*astype..category"):
        fit(["red", "Red", "green"])


def test_classes_and_groups_follow_the_rules_for_labels():
    model, y = sl.MultiscaleBoostClassifier(), ["no", "yes", " no", "yes "] * 10
    assert model.fit(X, y).classes_.tolist() == ["no", "yes"]
    assert model.score(X, y) == model.score(X, ["NO", "Yes"] * 20) == 1
    with pytest.raises(ValueError, match="y has the labels 'yes' and 'Yes'"):
        model.fit(X, ["no", "yes", "no", "Yes"] * 10)
    for declared in (pd.Categorical(["a", "A"] * 20), dictionary(["a", "A"] * 20)):
        assert model.fit(X, declared).classes_.tolist() == ["A", "a"]
    with pytest.raises(ValueError, match="too few groups: 4"):
        model.fit(X, SIDES, groups=[*"abcd", "a ", "b ", "c ", "d "] * 5)


TIMES = pd.date_range("2024-01-01", periods=N_ROWS, freq="1037min")


@pytest.mark.parametrize("kind", [sl.MultiscaleBoostRegressor, sl.ScaleSpaceBooster])
def test_times_with_and_without_a_zone_are_never_compared(kind, tmp_path):
    zoned = TIMES.tz_localize("Asia/Tokyo")
    for trained, other in [(zoned, TIMES), (TIMES, zoned)]:
        sl.save(kind().fit(pd.DataFrame({"a": trained}), TREND), tmp_path / "model")
        model = sl.load(tmp_path / "model")
        assert_array_equal(predict(model, trained.astype(str)), predict(model, trained))
        for cells in (other, other.astype(str), other.to_pydatetime()):
            with pytest.raises(ValueError, match="'a' has times with.* a time zone.*tz_localize"):
                predict(model, cells)


def test_an_effect_table_gives_times_that_the_model_can_read():
    model = booster(TIMES.tz_localize("Asia/Tokyo"), TREND)
    table = model.effect_table("a")
    assert_allclose(model.predict(table[["a"]]), model.intercept_ + table["effect"], atol=1e-4)


@pytest.mark.parametrize("spelling", ["%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M %p"])
def test_training_settles_the_order_of_day_and_month(spelling, tmp_path):
    sl.save(booster(TIMES.strftime(spelling), TREND), tmp_path / "model")
    early = TIMES[TIMES.day <= 12]
    expected = predict(booster(TIMES, TREND), early)
    assert_array_equal(predict(sl.load(tmp_path / "model"), early.strftime(spelling)), expected)
    with pytest.raises(ValueError, match="ambiguous dates.*dayfirst"):
        predict(booster(TIMES, TREND), early.strftime(spelling))


@pytest.mark.parametrize("kind", [sl.MultiscaleBoostRegressor, sl.LandscapeRegressor])
def test_bins_from_pandas_are_read_from_an_arrow_table(kind):
    frame = pd.DataFrame({"a": pd.cut(TREND, 4)})
    table = pa.Table.from_pandas(frame)
    expected = kind().fit(frame, TREND).predict(frame)
    for chunked in (table, pa.concat_tables([table[:70], table[70:]])):
        assert_allclose(kind().fit(chunked, TREND).predict(chunked), expected)


def test_labels_that_training_told_apart_stay_apart():
    model = booster(pd.Categorical(["1", "01", "a", "A"] * 50), [0, 5, 10, 15] * 50)
    assert_allclose(predict(model, ["1", "01", "a", "A"]), [0, 5, 10, 15], atol=0.2)


def test_a_warning_comes_when_most_labels_were_never_seen():
    model = booster(["north", "south"] * 50, [0, 5] * 50)
    predict(model, ["north", "south", "east"])
    with pytest.warns(UserWarning, match="'a', most rows .* such as 'N'.* such as 'north'"):
        predict(model, ["N", "S", "south"])


def test_arrow_batches_keep_their_names_and_a_stored_index_is_no_feature(rng):
    frame = pd.DataFrame(rng.random((40, 2)) < 0.5, columns=["a", "b"]).sample(
        frac=1, random_state=0
    )
    table, expected = pa.Table.from_pandas(frame), sl.DSSRegressor().fit(frame, frame.a)
    assert table.num_columns == 3
    for X in (table, *table.to_batches()):
        for model in (sl.DSSRegressor(), sl.MultiscaleBoostRegressor()):
            assert list(model.fit(X, frame.a).feature_names_in_) == ["a", "b"]
        assert_array_equal(expected.spectrum_.predict(X), expected.predict(frame))
        with pytest.raises(ValueError, match="feature names should match"):
            expected.predict(X.select(["b", "a"]))


@pytest.mark.parametrize("estimator", [sl.DSSRegressor, sl.MultiscaleBoostRegressor])
def test_a_lazy_frame_is_refused_with_the_remedy(estimator):
    for X in (pl.LazyFrame({"a": [0, 1]}), dd.from_pandas(pd.DataFrame({"a": [0, 1]}))):
        with pytest.raises(TypeError, match="collect.. or compute"):
            estimator().fit(X, [1, 2])


X = np.tile([[0], [1]], (20, 1))
SIDES = X[:, 0]


@pytest.mark.parametrize(
    "y",
    [
        pd.cut(SIDES, 2),
        pd.cut(pd.Series(SIDES), 2, labels=[0.25, 0.75]),
        pd.Series(DAYS[SIDES].to_period("D")),
        pd.Series(SIDES, dtype=object),
        pd.Series(SIDES, dtype="boolean"),
        list(DAYS[SIDES].date),
        [Decimal(int(side)) for side in SIDES],
    ],
)
def test_classes_may_be_of_any_type_and_are_predicted_as_given(y):
    model = sl.MultiscaleBoostClassifier().fit(X, y)
    assert list(model.predict(X)) == list(y)
    assert (model.score(X, y), model.score(1 - X, y)) == (1, 0)


def test_fractions_that_are_not_categories_are_no_classes():
    for y in (SIDES + 0.5, pd.Series(SIDES + 0.5, dtype=object)):
        with pytest.raises(ValueError, match="continuous"):
            sl.MultiscaleBoostClassifier().fit(X, y)


@pytest.mark.parametrize(
    "y",
    [
        pd.Series(DAYS[SIDES]).where(np.arange(40) < 39),
        pd.cut([*SIDES[:39], 9], [-1, 0, 1]),
        pd.array([*SIDES[:39], None], "boolean"),
        ["a", "b"] * 19 + ["a", np.nan],
        pl.Series(["a", "b"] * 19 + ["a", None], dtype=pl.Categorical),
        dictionary(["a", "b"] * 19 + ["a", None]),
    ],
)
def test_a_missing_label_is_no_class_unless_its_row_has_no_weight(y):
    with pytest.raises(ValueError, match="missing labels.* in row 39"):
        sl.MultiscaleBoostClassifier().fit(X, y)
    model = sl.MultiscaleBoostClassifier().fit(X, y, np.arange(40) < 39)
    assert_array_equal(model.predict([[0], [1]]), model.classes_)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (dictionary([1] * 39 + [None]), "NaN in row 39"),
        (pa.table({"y": dictionary([1] * 39 + [None])}), "NaN in row 39"),
        (pl.Series([1] * 39 + [None]), "NaN in row 39"),
        (pd.array([True] * 39 + [None]), "NaN in row 39"),
        (["1"] * 39 + ["?"], r"'\?' in row 39"),
        (pl.Series(SIDES).cast(pl.Duration), "dates or durations"),
        (np.array(list(DAYS[SIDES].to_numpy()), object), "dates or durations"),
    ],
)
def test_a_y_or_a_weight_that_is_no_number_is_refused(values, message):
    with pytest.raises(ValueError, match=f"y .*{message}"):
        sl.DSSRegressor().fit(X, values)
    with pytest.raises(ValueError, match=f"sample_weight .*{message}"):
        sl.MultiscaleBoostRegressor().fit(X, SIDES, values)


@pytest.mark.parametrize("estimator", [one for one in ESTIMATORS if "terms" in one().get_params()])
def test_terms_from_an_iterator_serve_every_fit(estimator, rng):
    bits, y = rng.random((80, 3)) < 0.5, rng.normal(size=80)
    model = estimator(terms=(terms := itertools.combinations(range(3), 2)))
    for _ in range(2):
        assert {(0, 1), (0, 2), (1, 2)} <= set(model.fit(bits, y).spectrum_)
    with pytest.raises(ValueError, match="terms is an iterator.* Pass a list"):
        estimator(terms=terms).fit(bits, y)
