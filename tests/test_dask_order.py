"""Each row must meet its own y and weight on Dask, or the fit must be refused with the cause."""

import re
import warnings
from types import SimpleNamespace

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.distributed import Client, LocalCluster
from sklearn.exceptions import DataConversionWarning

import skewlearn as sl
from skewlearn import distributed

N_ROWS, A = 600, ["a"]


def make_table():
    """y is a function of the bit `a`, so one row with another's y shows in the coefficient.

    The rows of weight 0 have an outlying y, so a weight in the wrong place shows too.
    """
    rng = np.random.default_rng(0)
    a, rows = rng.integers(0, 2, N_ROWS), np.arange(N_ROWS)
    w = (rng.random(N_ROWS) < 0.8) * 1.0
    keys = {"id": rng.permutation(N_ROWS), "group": rng.integers(0, 20, N_ROWS) * 2 + a}
    columns = {"a": a, "y": 1.0 - 2 * a, "w": w, "time": rows * 10, "odd": rows % 2}
    return pd.DataFrame(columns | keys).assign(corrupted=lambda table: table.y + 100 * (1 - w))


TABLE = make_table()
MIXED = TABLE.sample(frac=1, random_state=0)
DATED = TABLE.set_axis(pd.date_range("2020", periods=N_ROWS))
NAMED = MIXED.set_axis(MIXED.index.map("row {}".format).astype(object))
EXTRA = pd.DataFrame({"id": np.arange(N_ROWS), "extra": 1.0})


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        yield cluster


@pytest.fixture(params=["threads", "cluster"])
def frames(request):
    """Dask frames of the table, under each scheduler, which has its own kind of shuffle."""
    if request.param == "threads":
        scheduler = dask.config.set(scheduler="threads", num_workers=4)
    else:
        scheduler = Client(request.getfixturevalue("cluster"))
    with scheduler:
        plain = dd.from_pandas(TABLE, 6)
        yield SimpleNamespace(
            plain=plain,
            merged=plain.merge(dd.from_pandas(EXTRA, 5), on="id"),
            sorted=dd.from_pandas(MIXED, 6),
            unsorted=dd.from_pandas(MIXED, 6, sort=False),
        )


def assert_right(X, y, sample_weight=None):
    found = distributed.fit(sl.DSSRegressor(), X, y, sample_weight).spectrum_
    assert found[(0,)] == pytest.approx(1, abs=1e-9)


def assert_refused(X, y, sample_weight=None):
    with pytest.raises(ValueError, match="columns of one Dask DataFrame, and pass their names"):
        distributed.fit(sl.DSSRegressor(), X, y, sample_weight)


def each(name, cases):
    return pytest.mark.parametrize(name, cases.values(), ids=cases.keys())


SHUFFLES = {
    "merge": lambda d: d.merge(dd.from_pandas(EXTRA, 5), on="id"),
    "merge by tasks": lambda d: d.merge(dd.from_pandas(EXTRA, 5), on="id", shuffle_method="tasks"),
    "broadcast merge": lambda d: d.merge(dd.from_pandas(EXTRA, 2), on="id", broadcast=True),
    "shuffle": lambda d: d.shuffle("group"),
    "set_index": lambda d: d.set_index("group"),
    "sort_values": lambda d: d.sort_values("group"),
    "drop_duplicates": lambda d: d.drop_duplicates(),
    "groupby": lambda d: d.groupby("id").mean(split_out=3),
    "assign by label": lambda d: d.clear_divisions().assign(z=d.time.repartition(npartitions=2)),
    "merge with pandas": lambda d: d.merge(EXTRA, on="id", how="outer"),
    "sample": lambda d: d.sample(frac=1),
    "interleaved concat": lambda d: dd.concat([d, d], interleave_partitions=True),
    "set_index in one partition": lambda d: d.repartition(npartitions=1).set_index("id"),
    "sort_values in one partition": lambda d: d.repartition(npartitions=1).sort_values("id"),
}


@each("move", SHUFFLES)
def test_columns_of_one_shuffled_frame_are_right(move, frames):
    moved = move(frames.plain)
    assert_right(moved[[*A, "corrupted", "w"]], "corrupted", "w")
    assert_right(moved[A], moved.corrupted, moved.w)
    assert_right(moved[[*A, "corrupted"]], "corrupted", moved.w)


@each("move", SHUFFLES)
def test_values_from_elsewhere_are_right_or_refused_after_a_shuffle(move, frames):
    """They are right where the index shows that the rows have kept their places."""
    moved, plain = move(frames.plain), frames.plain
    others = [TABLE.y, TABLE.y.to_numpy(), da.from_array(TABLE.y.to_numpy()), plain.y]
    lengths = [one.to_dask_array(lengths=True) for one in pair(moved)]
    for given in [*((moved[A], y) for y in others), (plain[A], moved.y), arrays(moved), lengths]:
        try:
            assert_right(*given)
        except ValueError as error:
            assert re.search("pass their names|Give one value for each row", str(error))


def pair(frame):
    return frame[A], frame.y


def arrays(frame):
    return frame[A].values, frame.y.values


def columns_of(array):
    return array[:, :1], array[:, 1]


RIGHT = {
    "a filter after a merge": lambda f: pair(f.merged[f.merged.time > 500]),
    "functions after a merge": lambda f: (f.merged[A].map_partitions(abs), f.merged.y.clip(-5, 5)),
    "a persisted merge": lambda f: pair(f.merged.persist()),
    "persisted apart": lambda f: (f.plain[A].persist(), f.plain.y.persist()),
    "a random split": lambda f: pair(f.plain.random_split([0.5, 0.5], shuffle=True)[0]),
    "dates": lambda f: (dd.from_pandas(DATED, 6)[A], DATED.y),
    "text labels": lambda f: (dd.from_pandas(NAMED, 6, sort=False)[A], NAMED.y),
    "repartition": lambda f: (f.plain[A].repartition(npartitions=4), f.plain.y),
    "empty partitions": lambda f: pair(f.plain[f.plain.time.between(1500, 4500)]),
    "one array of a merge": lambda f: columns_of(f.merged[["a", "y"]].values),
    "two groupbys": lambda f: (
        f.plain.groupby("group")[A].max(),
        f.plain.groupby("group").y.mean(),
    ),
    "from_pandas": lambda f: pair(f.sorted),
    "from_pandas, and y an array": lambda f: (f.plain[A], TABLE.y.to_numpy()),
    "from_pandas, and y sorted too": lambda f: (f.sorted[A], MIXED.y.sort_index()),
    "from_pandas twice": lambda f: (f.sorted[A], dd.from_pandas(MIXED.y, 4)),
    "sort=False": lambda f: (f.unsorted[A], MIXED.y),
    "a filter that drops nothing": lambda f: (f.plain[A].dropna(), f.plain.y),
    "an array beside a Series": lambda f: (da.from_array(MIXED[A].to_numpy(), 70), MIXED.y),
    "arrays cut again": lambda f: (
        da.from_array(TABLE[A].to_numpy(), 70).rechunk(110) * 1,
        da.from_array(TABLE.y.to_numpy(), 50).rechunk(45).persist(),
    ),
}


@each("inputs", RIGHT)
def test_rows_that_are_known_to_match_are_fitted(inputs, frames):
    assert_right(*inputs(frames))


def halves(frame):
    return frame[frame.odd == 0][A], frame[frame.odd == 1].y


REFUSED = {
    "from_pandas": lambda f: (f.sorted[A], MIXED.y),
    "from_pandas, y an array": lambda f: (f.sorted[A], MIXED.y.to_numpy()),
    "from_pandas, y renumbered": lambda f: (f.sorted[A], MIXED.y.reset_index(drop=True)),
    "from_pandas, X renumbered": lambda f: (f.sorted[A].reset_index(drop=True), MIXED.y),
    "from_pandas, X an array": lambda f: (f.sorted[A].values, MIXED.y),
    "from_pandas of y": lambda f: (da.from_array(MIXED[A].to_numpy()), f.sorted.y),
    "from_pandas, weights": lambda f: (*pair(f.sorted), MIXED.w),
    "from_pandas, persisted": lambda f: (f.sorted.persist()[A], MIXED.y),
    "y computed from a merge": lambda f: (f.merged[A], f.merged.y.compute()),
    "y an array of a merge": lambda f: (f.merged[A], f.merged.y.values),
    "X an array of a merge": lambda f: (f.merged[A].to_dask_array(True), f.merged.y),
    "a merge, through arrays and back": lambda f: (*map(dd.from_dask_array, arrays(f.merged)),),
    "ties in two sorts": lambda f: (
        f.plain[["a", "odd"]].set_index("odd"),
        f.plain[["y", "odd"]].set_index("odd").y,
    ),
    "a groupby in pandas": lambda f: (
        f.plain.groupby("group", sort=False)[A].max(),
        TABLE.groupby("group").y.mean(),
    ),
    "from_pandas, X and y arrays": lambda f: (f.sorted[A].values, MIXED.y.to_numpy()),
    "from_pandas, weights for arrays": lambda f: (*arrays(f.sorted), MIXED.w),
    "a merge, persisted apart": lambda f: (
        *(one.persist() for one in pair(SHUFFLES["merge by tasks"](f.plain))),
    ),
    "from_pandas, X an array of known lengths": lambda f: (
        f.sorted[A].to_dask_array(True),
        MIXED.y.to_numpy(),
    ),
    "an index that was reset in pandas": lambda f: (
        dd.from_pandas(MIXED[A].reset_index(drop=True), 6),
        MIXED.y,
    ),
    "arrays of a merge": lambda f: arrays(f.merged),
    "an array of a lookup": lambda f: (f.plain.merge(EXTRA, on="id")[A].values, TABLE.y),
    "a sort, persisted": lambda f: (f.plain.set_index("id")[A].persist(), MIXED.y),
    "each partition reversed": lambda f: (
        f.plain[A].map_partitions(lambda part: part[::-1]),
        f.plain.y,
    ),
    "a filter on the weights": lambda f: (
        *pair(f.plain),
        f.plain.w[f.plain.odd == 1],
    ),
    "a filter on X": lambda f: (f.plain[f.plain.odd == 1][A], f.plain.y),
    "a filter on y": lambda f: (f.plain[A], f.plain.y[f.plain.odd == 1]),
    "a filter on an array": lambda f: (
        f.plain.query("odd == 1")[A].values,
        f.plain.y.values,
    ),
    "two filters": lambda f: halves(f.plain),
    "two filters, y in memory": lambda f: (halves(f.plain)[0], halves(TABLE)[1]),
    "two filters, y cut elsewhere": lambda f: (
        halves(f.plain)[0],
        halves(f.plain)[1].repartition(npartitions=2),
    ),
}


@each("inputs", REFUSED)
def test_rows_that_may_not_match_are_refused(inputs, frames):
    assert_refused(*inputs(frames))


def test_the_booster_pairs_its_rows_on_every_pass(frames):
    merged, model = frames.merged, sl.MultiscaleBoostRegressor()
    for given in [
        (merged[A], merged.corrupted, merged.w),
        (merged[[*A, "corrupted", "w"]], "corrupted", "w"),
    ]:
        assert distributed.fit(model, *given).score(TABLE[A], TABLE.y) > 0.99


def test_y_may_be_a_frame_of_one_column(frames):
    with warnings.catch_warnings(action="ignore", category=DataConversionWarning):
        assert_right(frames.merged[A], frames.merged[["y"]])


def test_files_that_each_number_their_own_rows_need_one_frame(tmp_path):
    dd.from_pandas(TABLE, 6).to_csv(tmp_path / "*.csv", index=False)
    table = dd.read_csv(tmp_path / "*.csv")
    assert_right(*pair(table.query("id > 100")))
    assert_refused(table[A], TABLE.y)  # A merge would leave the same index.


@pytest.mark.parametrize("y_chunks", [(600,), (0, 1, 299, 0, 300, 0), (100,) * 6])
def test_y_is_cut_where_x_is_whatever_its_own_chunks(y_chunks):
    X = da.from_array(TABLE[A].to_numpy(), ((0, 100, 0, 200, 299, 1, 0), 1))
    assert_right(X, da.from_array(TABLE.y.to_numpy(), (y_chunks,)))


def test_files_keep_the_order_in_which_from_pandas_left_them(tmp_path):
    dd.from_pandas(MIXED, 6).to_parquet(tmp_path)
    table = dd.read_parquet(tmp_path)
    assert_right(table[A], MIXED.y.sort_index())
    assert_refused(table[A], MIXED.y)
    assert_refused(*halves(table))


@pytest.mark.parametrize("move", [lambda frame: frame, SHUFFLES["merge"]])
def test_one_frame_is_read_once_and_only_in_the_columns_used(move):
    reads = []

    def read(start, columns=None):
        reads.append(set(columns or TABLE))
        return TABLE.iloc[start : start + 100][columns or list(TABLE)]

    assert_right(move(dd.from_map(read, range(0, N_ROWS, 100), meta=TABLE[:0]))[[*A, "y"]], "y")
    assert len(reads) == 6
    assert set.union(*reads) <= {"a", "y", "id"}
