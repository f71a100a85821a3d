from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from skewlearn._validation.columns import (
    DATES,
    DURATIONS,
    LABELS,
    NUMBERS,
    Format,
    find_format,
    read_columns,
)
from skewlearn._validation.frames import as_table, check_names, column_names, columns_of


def table_of(cells):
    if isinstance(cells, pl.Series):
        return pl.DataFrame({"a": cells})
    if isinstance(cells, pa.Array | pa.ChunkedArray):
        return pa.table({"a": cells})
    is_time = isinstance(cells, np.ndarray) and cells.dtype.kind in "mM"  # pandas has few units.
    return cells[:, None] if is_time else pd.DataFrame({"a": cells})


def read(cells, kind=None):
    return read_columns(as_table(table_of(cells)), kind and [Format(kind)])[0][0]


def read_all(table):
    return read_columns(table)[0]


def format_of(cells):
    return find_format(*columns_of(table_of(cells)))


def dictionary(codes, values, ordered=False):
    return pa.DictionaryArray.from_arrays(pa.array(codes, pa.int8()), values, ordered=ordered)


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
        pd.array([True, None, False], "boolean"),
        pd.array([1, None, 0], "int8[pyarrow]"),
        pd.arrays.SparseArray([1, np.nan, 0]),
        [Decimal(1), Decimal("NaN"), 0],
        pl.Series([True, None, False]),
        pl.Series([1, None, 0], dtype=pl.Int128),
        pl.Series([Decimal("1.00"), None, Decimal(0)]),
        pa.chunked_array([[1, None], [], [0]]),
    ],
)
def test_numbers_are_floats_with_nan_for_missing(cells):
    assert read(cells).dtype == float
    assert_array_equal(read(cells), [1, np.nan, 0])


def test_labels_are_text_with_none_for_missing():
    assert read(["a", None, np.nan, b"b", "nan"]).tolist() == ["a", None, None, "b", "nan"]
    assert read(pd.Categorical([2, 3])).tolist() == ["2", "3"]
    assert read([2.0, 2.5, np.nan], LABELS).tolist() == ["2", "2.5", None]
    assert read_columns(np.array([[2.0]]), [Format(LABELS)])[0][0].tolist() == ["2"]


def test_numbers_beside_text_in_a_list_stay_numbers():
    numbers, text = read_all(as_table([[1.5, "a"], [2, "b"]]))
    assert (numbers.tolist(), text.tolist()) == ([1.5, 2], ["a", "b"])


def test_text_is_refused_where_it_holds_numbers_or_did_in_training():
    assert read([*"1234", "5+", "more"]).dtype == object
    for cells in ([*map(str, range(11)), "a"], ["$1,200", "3e5", "12%"], ["1", "?", " N/A "]):
        with pytest.raises(ValueError, match="should hold numbers"):
            read(cells)
    with pytest.raises(ValueError, match="such as 'b' in row 0"):
        read(["b", "a"], NUMBERS)


def test_other_cells_are_refused():
    with pytest.raises(ValueError, match="Complex"):
        read([1j])
    for cells in ([[1], [2]], pl.Series([{"x": 1}]), pl.Series([[1]], dtype=pl.Array(pl.Int8, 1))):
        with pytest.raises(TypeError, match="containers"):
            read(cells)
    with pytest.raises(ValueError, match="Column 1 contains infinity"):
        read_all(np.array([[0, np.inf]]))
    with pytest.raises(ValueError, match="masked"):
        as_table(np.ma.array([[1]], mask=True))


def test_stored_duplicates_add_without_wrapping():
    X = sparse.coo_array((np.uint8([200, 100]), ([0, 0], [0, 0])), shape=(1, 1))
    assert as_table(X).tolist() == [[300]]


@pytest.mark.parametrize(
    ("cells", "quoted"),
    [
        (["1", "2", "?"], r"'\?' in row 2"),
        (pl.Series(["1", None, "2,5"]), "'2,5' in row 2"),
        ([1.5, "n/a", 2], "'n/a' in row 1"),
        ([f"2024-02-{day}" for day in range(11, 31)], "'2024-02-30' in row 19"),
    ],
)
def test_a_refusal_quotes_the_cell_at_fault_and_its_row(cells, quoted):
    with pytest.raises(ValueError, match=f"Column 'a' .* {quoted}"):
        read(cells)


DAYS = [date(2020, 1, 1), None, date(1960, 1, 1)]
STAMPS = pd.to_datetime(DAYS)


@pytest.mark.parametrize(
    "cells",
    [
        DAYS,
        STAMPS,
        STAMPS.tz_localize("UTC").tz_convert("Asia/Tokyo"),
        STAMPS.to_period("Q"),
        STAMPS.to_period("Y"),
        pd.array(DAYS, "date32[pyarrow]"),
        pa.array(STAMPS.to_period("M").array),
        pa.array(DAYS, pa.date64()),
        pl.Series(DAYS),
        pl.Series(DAYS).cast(pl.Datetime("ms", "UTC")).dt.convert_time_zone("Asia/Tokyo"),
        ["2020-01-01", None, "1960-01-01"],
        ["2020-01", "", "1960-01"],
        ["2020/1/1", " N/A", "1960/01/01 00:00"],
        ["Wed Jan 01 2020 02:00:00 GMT+0200", None, "31 Dec 1959 19:00 UTC-5"],
        ["2020-01-01T09:00+09:00", None, "1960-01-01 00:00:00 UTC"],
        *(np.array(DAYS, f"datetime64[{unit}]") for unit in ("Y", "M", "D", "h", "s", "ns")),
    ],
)
def test_dates_are_days_since_1970(cells):
    assert format_of(cells).kind == DATES
    assert_array_equal(read(cells), [18262, np.nan, -3653])


SPANS = [timedelta(hours=36), None, timedelta(days=-1)]


@pytest.mark.parametrize(
    "cells",
    [
        SPANS,
        pd.Series(SPANS, dtype=object),
        pl.Series(SPANS),
        pa.array(SPANS),
        np.array(SPANS, "timedelta64[h]"),
    ],
)
def test_durations_are_days(cells):
    assert format_of(cells) == Format(DURATIONS)
    assert_array_equal(read(cells), [1.5, np.nan, -1])


def test_the_coarsest_unit_of_time_is_read():
    assert read(np.array([12], "timedelta64[M]")) == pytest.approx(365.2425)


MOMENTS = pd.date_range("2024-01-25 09:05", periods=40, freq="1501min")


@pytest.mark.parametrize(
    "spelling",
    [
        "%d/%m/%Y",
        "%m/%d/%Y",
        "%d.%m.%Y %H:%M",
        "%m/%d/%y",
        "%d %b %Y",
        "%d-%b-%y",
        "%B %d, %Y",
        "%a, %d %b %Y %H:%M:%S GMT",
        "%Y/%-m/%-d %-H:%M",
        "%Y-%m-%d %I:%M:%S %p",
        "%Y-%m-%dT%H:%M:%S.%fZ",
        "%Y%m%d",
        "%Y%m%dT%H%M%S",
        "%d%b%Y",
        "%d%b%Y:%H:%M:%S",
        "%Y:%m:%d %H:%M:%S",
        "%a %d/%m/%Y",
        "%A, %dth of %B %Y at %I:%M %p",
        "%a %b %e %H:%M:%S UTC %Y",
        "%H:%M %b %d, %Y",
    ],
)
def test_dates_in_any_spelling_order_and_letter_case_are_those_of_iso(spelling, rng):
    moments = MOMENTS[rng.permutation(len(MOMENTS))]
    texts = moments.strftime(spelling)
    expected = read(moments if "%M" in spelling else moments.floor("D"))
    for cells in (texts, texts.str.upper(), texts.str.lower(), " " + texts):
        assert_array_equal(read(cells), expected)


@pytest.mark.parametrize("spelling", ["%Y-%m-%d %H", "%m/%d/%Y %I %p", "%d %b %Y %I%p"])
def test_a_whole_hour_needs_no_minutes(spelling):
    assert_array_equal(read(MOMENTS.strftime(spelling)), read(MOMENTS.floor("h")))


def test_a_long_column_is_judged_by_a_sample_and_read_whole():
    moments = pd.date_range("2024-01-01", periods=5000, freq="7h")
    texts = list(moments.strftime("%d/%m/%Y %H:%M"))
    assert_array_equal(read(texts), read(moments))
    with pytest.raises(ValueError, match="should hold dates.*'soon' in row 5000"):
        read([*texts, "soon"])


def test_dates_whose_clock_cannot_be_read_are_refused():
    with pytest.raises(ValueError, match="should hold dates.*in row 0"):
        read(MOMENTS.strftime("%Y-%m-%d %H:%M EST"))


@pytest.mark.parametrize(
    "cells", [["01/02/2024", "03/02/2024"], ["1.2.2024 9:05", "1.1.2024"], ["31/01/24", "25/01/24"]]
)
def test_dates_that_can_be_read_in_two_ways_are_refused(cells):
    with pytest.raises(ValueError, match="ambiguous dates.*could be swapped.*pandas.to_datetime"):
        read(cells)


def test_one_column_has_one_order_of_day_and_month_and_a_zone_throughout_or_none():
    with pytest.raises(ValueError, match="should hold dates.*'01/31/2024' in row 40"):
        read([*MOMENTS.strftime("%d/%m/%Y"), "01/31/2024"])
    with pytest.raises(ValueError, match="without a time zone"):
        read(["2024-01-01 09:00+01:00", "2024-01-02 09:00"])


CLOCKS = [time(0, 0), None, time(14, 24)]


@pytest.mark.parametrize(
    "cells",
    [
        CLOCKS,
        pl.Series(CLOCKS),
        pa.array(CLOCKS),
        ["0:00", "", "14:24:00"],
        ["12:00 AM", "n/a", "2:24 pm"],
        ["0 days 00:00:00", None, "0 days 14:24:00"],
    ],
)
def test_times_of_day_are_the_days_since_midnight(cells):
    assert_array_equal(read(cells), [0, np.nan, 0.6])


def test_a_time_is_the_very_same_float_in_any_type(rng):
    moments = rng.integers(-(10**15), 2 * 10**15, 300).astype("datetime64[us]")
    east = timezone(timedelta(hours=5, minutes=30))
    zoned = [datetime.fromisoformat(f"{moment}Z").astimezone(east) for moment in moments]
    stamps = pd.Series(moments.astype("M8[ns]")).astype(object)
    for cells in (
        moments.astype("M8[ns]"),
        moments.astype(str),
        stamps,
        pd.Series(zoned, dtype="O"),
    ):
        assert_array_equal(read(cells), read(moments))


@pytest.mark.parametrize(
    "cells",
    [
        ["1001-01", "1001-02"],
        ["May", "June"],
        ["4:3", "16:9"],
        ["18-24", "25-34"],
        ["A 1 2", "B 3 4"],
        ["1_2_10", "1_3_11"],
        ["1-7 May 2023", "8-14 May 2023"],
        ["May 1-15", "May 16-31"],
        ["09:00-12:00", "10:00-11:00"],
        ["9:00 AM - 12:00 PM", "10:00 AM - 11:00 AM"],
        ["09:00:00-12:00:00", "10:00:00-11:00:00"],
    ],
)
def test_codes_and_words_are_not_dates(cells):
    assert read(cells).tolist() == cells


@pytest.mark.parametrize(
    ("cells", "kind"),
    [([18262], DATES), (STAMPS.as_unit("ns"), NUMBERS), (SPANS, DATES), (DAYS, DURATIONS)],
)
def test_numbers_dates_and_durations_never_stand_for_each_other(cells, kind):
    with pytest.raises(ValueError, match=f"should hold {kind} .* in row 0"):
        read(cells, kind)


def test_numbers_beside_durations_in_a_list_stay_numbers():
    table = as_table([[np.timedelta64(12, "h"), 3]])
    assert [column.tolist() for column in read_all(table)] == [[0.5], [3]]


@pytest.mark.parametrize(
    ("cells", "order"),
    [
        (pd.Categorical([10, None, 20]), ()),
        (pd.Categorical([10, None, 20], [20, 10], ordered=True), ("20", "10")),
        (pl.Series(["10", None, "20"], dtype=pl.Categorical), ()),
        (pl.Series(["10", None, "20"], dtype=pl.Enum(["20", "10"])), ("20", "10")),
        (dictionary([1, None, 0], [20, 10], ordered=True), ("20", "10")),
        (pa.chunked_array([dictionary([0, None], [10]), dictionary([0], [20])]), ()),
        (pd.arrays.ArrowExtensionArray(dictionary([1, None, 0], [20, 10], True)), ("20", "10")),
    ],
)
def test_categories_are_labels_and_keep_their_order(cells, order):
    assert format_of(cells) == Format(LABELS, order)
    assert read(cells).tolist() == ["10", None, "20"]


def test_a_missing_value_does_not_change_the_other_labels():
    assert read(pd.cut([1, np.nan], [0, 2])).tolist() == ["(0, 2]", None]
    code = 2**60 + 1
    for cells in (pd.array([code, None]), pl.Series([code, None]), pa.array([code, None])):
        assert read(cells, LABELS).tolist() == [str(code), None]
