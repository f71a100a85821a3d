"""Fits on Dask against the same fits in memory. The clusters are real, and on loopback."""

import os
import signal
import warnings

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from sklearn.exceptions import DataConversionWarning

import skewlearn as sl
from skewlearn import distributed
from tests.oracles import assert_same, random_rows

X, y = random_rows(900, 7, 0.2)
X, y = X[np.argsort(y)], np.sort(y)
ROWS = (0, 13, 500, 0, 387)
MEMORY_LIMIT = 800e6


@pytest.fixture(scope="module")
def client():
    # The dashboard cannot be switched off, and warns if its usual port is in use. Port 0 is any
    # free one. Without a host of its own, it would listen on every interface.
    options = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "memory_limit": MEMORY_LIMIT,
    }
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.mark.parametrize("columns", [(7,), (3, 0, 1, 3)])
@pytest.mark.parametrize(
    "model",
    [
        sl.MDFTRegressor(),
        sl.DSSRegressor(max_order=3, debias=True),
        sl.DSSRegressor(terms=[(0, 6)]),
    ],
)
def test_any_partition_equals_one_fit(model, columns):
    weights = np.arange(900) % 3
    expected = model.fit(X, y, weights).spectrum_
    chunks = da.from_array(X, chunks=(ROWS, columns))
    found = distributed.fit(
        estimator=model, X=chunks, y=da.from_array(y, 100), sample_weight=weights
    )
    assert_same(found.spectrum_, expected)
    assert_same(found.spectrum_.stderr, expected.stderr)


def test_frames_keep_their_names_and_may_be_filtered():
    frame = pd.DataFrame(X, columns=list("abcdefg")).assign(y=y)
    parts, frame = dd.from_pandas(frame, 5).query("y > 3"), frame.query("y > 3")
    expected = sl.DSSRegressor().fit(frame.drop(columns="y"), frame.y)
    for target in (parts.y, frame.y, parts.y.repartition(npartitions=2)):
        found = distributed.fit(sl.DSSRegressor(), parts.drop(columns="y"), target)
        assert_same(found.spectrum_, expected.spectrum_)
        assert found.spectrum_.feature_names == tuple("abcdefg")


@pytest.mark.parametrize("model", [sl.DSSRegressor(), sl.MultiscaleBoostRegressor()])
def test_small_files_stay_aligned_however_dask_merges_them(model, tmp_path):
    frame = pd.DataFrame(X).add_prefix("x").assign(y=y, w=np.arange(900) % 3)
    dd.from_pandas(frame, 12).to_parquet(tmp_path)
    table, names = dd.read_parquet(tmp_path), ["x0", "x6"]
    expected = model.fit(frame[names], y, frame.w).predict(frame[names])
    for target in (table.y, table[["y"]], "y", dd.read_parquet(tmp_path, columns=["y"]).y):
        with warnings.catch_warnings(action="ignore", category=DataConversionWarning):
            columns = [*names, "y"] if isinstance(target, str) else names
            distributed.fit(model, table[columns], target, table.w)
        assert_allclose(model.predict(frame[names]), expected, atol=1e-6)


@pytest.mark.parametrize("model", [sl.DSSRegressor(), sl.MultiscaleBoostRegressor()])
def test_names_leave_the_other_columns_as_features(model):
    frame = pd.DataFrame(X).add_prefix("x").assign(y=y, w=np.arange(900) % 3 / 2)
    table, features = dd.from_pandas(frame, 4), frame.drop(columns=["y", "w"])
    expected = model.fit(features, y, frame.w).predict(features)
    assert_allclose(distributed.fit(model, table, "y", "w").predict(features), expected, atol=1e-6)
    for X_given in (table, da.from_array(X)):
        with pytest.raises(ValueError, match="y='Y' is not a column of X"):
            distributed.fit(model, X_given, "Y")


def test_columns_are_binarized_once():
    model = sl.DSSRegressor(binarize=2.5)
    found = distributed.fit(model, da.from_array(X + 2, chunks=(400, 3)), y)
    assert_same(found.spectrum_, sl.DSSRegressor().fit(X, y).spectrum_)


def test_refusals_name_the_remedy_and_lose_nothing():
    model, chunks = sl.DSSRegressor().fit(X[:, :2], y), da.from_array(X, chunks=(400, 3))
    before = model.predict(X[:, :2])
    for other in (sl.FourierLassoCV(), sl.MultiscaleBoostRegressor(loss="huber")):
        with pytest.raises(TypeError, match="MDFTRegressor, DSSRegressor"):
            distributed.fit(other, chunks, y)
    with pytest.raises(TypeError, match="own fit"):
        distributed.fit(model, X, y)
    with pytest.raises(ValueError, match="900 rows"):
        distributed.fit(model, chunks, y[1:])
    with pytest.raises(ValueError, match="binarize"):
        distributed.fit(model, chunks * 2, y)
    with pytest.raises(ValueError, match="starts at column 3"):
        distributed.fit(model, chunks * [1, 1, 1, 1, 2, 1, 1], y)
    for estimator in (model, sl.MultiscaleBoostRegressor()):
        with pytest.raises(ValueError, match="no rows to fit"):
            distributed.fit(estimator, chunks, y, da.zeros(900))
    with pytest.raises(ValueError, match=r"900 rows but y has shape \(899,\)"):
        distributed.fit(model, chunks, da.from_array(y[1:]))
    assert_allclose(model.predict(X[:, :2]), before)


def test_the_booster_keeps_a_constraint_and_forgets_an_earlier_offset():
    model = sl.MultiscaleBoostRegressor(monotonic_cst={0: 1}).fit(X, -X[:, 0], offset=y)
    distributed.fit(model, da.from_array(X, (ROWS, 7)), X[:, 1] - 1.0 * X[:, 0])
    assert np.diff(model.predict(np.eye(2, 7, -1))) >= 0


def test_the_booster_takes_an_array_in_any_chunks():
    found = distributed.fit(sl.MultiscaleBoostRegressor(), da.from_array(X, (ROWS, (3, 4))), y)
    assert_allclose(found.predict(X), sl.MultiscaleBoostRegressor().fit(X, y).predict(X))


@pytest.mark.parametrize(
    "cells",
    [
        ["1", "2"] * 25 + ["a", "b"] * 25,
        ["2020-01-01", "2020-01-02"] * 25 + ["a", "b"] * 25,
        [None] * 50 + ["2020-01-01", "2021-01-01"] * 25,
        pd.date_range("2020", periods=100, tz="Asia/Tokyo"),
        pd.Categorical(["20", "10"] * 50, ["20", "10"], ordered=True),
    ],
)
def test_a_column_is_judged_whole_and_not_by_partition(cells):
    frame, target = pd.DataFrame({"a": cells}), np.arange(100) / 10 + np.arange(100) % 2
    found = distributed.fit(sl.MultiscaleBoostRegressor(), dd.from_pandas(frame, 4), target)
    expected = sl.MultiscaleBoostRegressor().fit(frame, target)
    (axis,), (expected_axis,) = found.model_.axes, expected.model_.axes
    assert (axis.format, axis.order) == (expected_axis.format, expected_axis.order)
    assert_allclose(found.predict(frame), expected.predict(frame), atol=1e-6)


def test_a_partition_of_nothing_but_none_may_stand_beside_dates():
    days = pd.DataFrame({"a": pd.date_range("2020", periods=50, unit="ns")})
    parts = [pd.DataFrame({"a": [None] * 50, "y": 0}), days.assign(y=range(50))]
    table = dd.from_delayed(list(map(dask.delayed, parts)), meta=parts[1][:0], verify_meta=False)
    model = distributed.fit(sl.MultiscaleBoostRegressor(), table, "y")
    assert_allclose(model.predict(days), np.arange(50), atol=1)


@pytest.mark.parametrize("model", [sl.DSSRegressor(), sl.MultiscaleBoostRegressor()])
def test_a_refusal_says_how_its_row_is_counted(model):
    table = dd.from_pandas(pd.DataFrame({"a": ["0", "1"] * 4 + ["1", "?"]}), 1)
    with pytest.raises(ValueError, match=r"'\?' in row 9.*start of its chunk"):
        distributed.fit(model, table, np.arange(10))


@pytest.mark.parametrize("n_rows", [900, 80_000])
def test_the_booster_equals_its_fit_in_memory(n_rows, client):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": np.sort(rng.normal(size=n_rows)), "z": rng.random(n_rows)})
    frame["kind"] = np.where(frame.x < 0, None, rng.choice(["a", "b"], n_rows))
    target = np.sin(3 * frame.x) * frame.z + (frame.kind == "a") + rng.normal(size=n_rows)
    parts = dd.from_pandas(frame.assign(y=target), 5)
    with client.as_current():
        found = distributed.fit(sl.MultiscaleBoostRegressor(), parts.drop(columns="y"), parts.y)
    expected = sl.MultiscaleBoostRegressor().fit(frame, target)
    assert_allclose(found.predict(frame), expected.predict(frame), atol=1e-4)
    stderr = [model.contributions(frame[::50], return_std=True)[1] for model in (found, expected)]
    assert_allclose(*stderr, rtol=0.01, atol=1e-4)


def test_a_worker_that_dies_changes_nothing(client, tmp_path):
    marker, tester = tmp_path / "died", os.getpid()

    def die_once(block, block_id=None):
        if block_id == (5, 0) and os.getpid() != tester and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return block

    chunks = da.from_array(X, chunks=(100, 7)).map_blocks(die_once, dtype=X.dtype)
    with client.as_current():
        found = distributed.fit(sl.DSSRegressor(), chunks, y)
    assert marker.exists()
    assert_same(found.spectrum_, sl.DSSRegressor().fit(X, y).spectrum_)


def test_parquet_files_larger_than_the_workers_memory(client, tmp_path):
    stream, size = sl.DSSRegressor(), 0
    for part in range(60):
        bits = sl.datasets.skewed_bits(100_000, 40, 0.05, random_state=part)
        frame = pd.DataFrame(bits.astype(float)).add_prefix("x")
        target = bits[:, 0] * bits[:, 1] + part
        stream.partial_fit(frame, target)
        frame.assign(y=target).to_parquet(tmp_path / f"{part}.parquet")
        size += frame.memory_usage().sum()
    assert size > 2 * MEMORY_LIMIT
    with client.as_current():
        table = dd.read_parquet(tmp_path)
        found = distributed.fit(sl.DSSRegressor(), table.drop(columns="y"), table.y)
    assert_same(found.spectrum_, stream.spectrum_, 1e-9)
