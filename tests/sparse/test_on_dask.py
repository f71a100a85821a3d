"""The sparse fit on Dask against the same fit in memory."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from skewlearn import SparseFourierRegressor, Spectrum, datasets, distributed

TRUTH = Spectrum.from_basis({(): 2, (0,): 1, (2,): -0.5, (0, 1): 1}, 8, "products")
FEW, MANY = 1500, 90_000  # On either side of the rows that the first pass can keep.


def rows(n_rows):
    """Sorted by y, so that no chunk is like the whole. One column is mostly 1."""
    X, y = datasets.make_skewed(TRUTH, n_rows, [0.2, 0.9] + 6 * [0.2], noise=0.5, random_state=0)
    return X[np.argsort(y)], np.sort(y)


def in_chunks(X):
    return da.from_array(X, ((0, 13, len(X) // 2, 0, len(X) - len(X) // 2 - 13), (3, 5)))


@pytest.mark.parametrize("n_rows", [FEW, MANY])
@pytest.mark.parametrize("weight_type", [None, "counts", "relative"])
def test_any_partition_gives_the_effects_in_memory(n_rows, weight_type):
    X, y = rows(n_rows)
    weights = weight_type and np.arange(n_rows) % 3
    model = SparseFourierRegressor(weight_type=weight_type or "auto", include=[7])
    expected = model.fit(X, y, weights).effects()
    assert list(expected["name"]) == ["constant", "x0", "x1", "x2", "x7", "x0 × x1"]
    found = distributed.fit(model, in_chunks(X), y, weights).effects()
    pd.testing.assert_frame_equal(found, expected, rtol=1e-6)


@pytest.mark.parametrize("n_rows", [FEW, MANY])
def test_a_table_written_out_twice_is_no_more_precise(n_rows):
    X, y = rows(n_rows)
    expected = SparseFourierRegressor().fit(X, y).effects()[["effect", "stderr"]]
    model = distributed.fit(SparseFourierRegressor(), in_chunks(np.r_[X, X]), np.r_[y, y])
    pd.testing.assert_frame_equal(model.effects()[["effect", "stderr"]], expected, rtol=1e-3)


def test_a_frame_is_read_in_a_few_passes_that_the_progress_bar_counts(capsys):
    X, y = rows(MANY)
    frame = dd.from_pandas(pd.DataFrame(X, columns=list("abcdefgh")).assign(y=y), npartitions=3)
    reads = []

    def read(part):
        reads.append(len(part))
        return part

    model = SparseFourierRegressor(verbose=True, include=["h"])
    distributed.fit(model, frame.map_partitions(read, meta=frame._meta), "y")
    assert list(model.effects()["name"]) == ["constant", "a", "b", "c", "h", "a × b"]
    assert (n_passes := sum(reads) // MANY) <= 6
    assert f"{n_passes} passes" in capsys.readouterr().err


def test_a_refusal_leaves_the_earlier_fit():
    X, y = rows(FEW)
    model = SparseFourierRegressor().fit(X, y)
    before = model.effects()
    with pytest.raises(ValueError, match="no rows"):
        distributed.fit(model, in_chunks(X), y, np.zeros(FEW))
    pd.testing.assert_frame_equal(model.effects(), before)
