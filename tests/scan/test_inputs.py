"""Bits as people hold them, for every Fourier estimator."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

import skewlearn as sl
from skewlearn.scan.rows import prepare_rows
from skewlearn.walsh.bits import _is_canonical, check_bits, to_csr
from tests.oracles import assert_same, random_rows

X, y = random_rows(120, 4, 0.3)


@pytest.fixture(
    params=[
        sl.MDFTRegressor,
        sl.DSSRegressor,
        sl.ResamplingRegressor,
        sl.SparseFourierRegressor,
        sl.FourierLassoCV,
        sl.BayesianFourierRegressor,
    ]
)
def model(request):
    model = request.param()
    return model.set_params(random_state=0) if "random_state" in model.get_params() else model


def untidy():
    """X with its columns backwards in each row, each value in two halves, and the zeros stored."""
    halves = np.tile(X[:, ::-1] / 2, 2).ravel()
    return sparse.csr_matrix((halves, np.tile([3, 2, 1, 0], 240), np.arange(121) * 8), X.shape)


def test_every_form_gives_the_same_fit(model):
    expected, frame = model.fit(X, y).spectrum_, pd.DataFrame(X)
    forms = [X.tolist(), np.asfortranarray(X), untidy(), frame.astype(pd.SparseDtype(int, 0))]
    forms += [X.astype(dtype) for dtype in (bool, np.uint8, np.float16, ">i4", object)]
    forms += [sparse.coo_array(X).asformat(name) for name in ("coo", "csc", "lil", "dok", "bsr")]
    forms += [frame.astype({0: "boolean", 1: "Int8", 2: "category", 3: float})]
    for form in forms:
        assert_same(model.fit(form, pd.Series(y, index=range(120, 0, -1))).spectrum_, expected)
        np.testing.assert_array_equal(model.predict(form), model.predict(X))
    assert_same(model.set_params(binarize=0).fit(6 * X - 3, y).spectrum_, expected)


def test_order_and_weights_are_rows(model):
    w = np.random.default_rng(0).integers(4, size=120)
    rows = np.random.default_rng(1).permutation(np.repeat(np.arange(120), w))
    weighted = model.set_params(weight_type="counts").fit(X, np.where(w, y, 1e200), w).spectrum_
    assert_same(weighted, model.fit(X[rows], y[rows]).spectrum_, 1e-6)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_units_only_scale_the_result(model, unit):
    assert_same(model.fit(X, y * unit).spectrum_ / unit, model.fit(X, y).spectrum_, 1e-4)


@pytest.mark.parametrize(
    "rows",
    [
        ([[0, 0], [0, 1]], [1, 3]),
        ([[0, 1]], [2]),
        (X, np.full(120, 0.1)),
        (0 * X, y),
        (0 * X + 1, y),
        (X, X[:, 0]),
    ],
)
def test_degenerate_rows_give_finite_results(model, rows):
    model.fit(*rows)
    assert np.isfinite(model.predict(rows[0])).all()
    if isinstance(model, sl.FourierLassoCV):
        assert model.spectrum_.stderr is None
    else:
        assert (np.array(list(model.spectrum_.stderr.values())) >= 0).all()


def test_an_all_zero_column_has_no_dss_term():
    model = sl.DSSRegressor().fit([[0, 0], [0, 1]], [1, 3])
    assert dict(model.spectrum_) == {(): 2, (1,): -1}


@pytest.mark.parametrize(
    "model",
    [
        sl.MDFTRegressor(),
        sl.DSSRegressor(empty_cells="mean"),
        sl.DSSRegressor(empty_cells="zero", debias=True),
        sl.ResamplingRegressor(random_state=0),
        sl.SparseFourierRegressor(include=[(0, 1)]),
        sl.BayesianFourierRegressor(),
    ],
    ids=repr,
)
def test_a_pair_never_seen_is_listed_and_has_no_small_error_bar(model):
    rows = np.tile([[0, 0], [0, 1], [1, 0]], (20, 1))
    model.fit(rows, 5 - 4 * rows.sum(axis=1) + np.random.default_rng(0).normal(0, 0.01, 60))
    assert list(model.unidentified_) == [(0, 1)]
    if isinstance(model, sl.BayesianFourierRegressor):  # Its prior says something, but not much.
        assert 0.25 < model.spectrum_.stderr[0, 1] < np.inf
    else:
        assert model.spectrum_.stderr[0, 1] == np.inf


@pytest.mark.parametrize("kind", [sl.MDFTRegressor, sl.DSSRegressor])
def test_small_integers_do_not_wrap(kind):
    model = kind().fit(np.uint8([[0], [1]]), np.uint8([200, 250]))
    assert dict(model.spectrum_) == {(): 225, (0,): -25}


def test_stored_duplicates_do_not_wrap_to_a_bit(model):
    wrapped = sparse.coo_array((np.uint8([128, 129]), ([0, 0], [0, 0])), shape=(2, 1))
    with pytest.raises(ValueError, match="257"):
        model.fit(wrapped, [1, 2])


@pytest.mark.parametrize(
    ("value", "message"),
    [(-1, "-1.*binarize"), (2, "2.*binarize"), ("yes", "yes.*Map"), (np.nan, "NaN.*fill")],
)
def test_other_values_name_the_column_and_remedy(model, value, message):
    with pytest.raises(ValueError, match=f"'b'.*{message}"):
        model.fit(pd.DataFrame({"a": [0, 1], "b": [1, value]}), [1, 2])


def test_far_too_many_terms_are_refused_or_bounded(model):
    wide = random_rows(10, 1000, 0.05)
    model.set_params(max_order=3)
    if isinstance(model, sl.SparseFourierRegressor | sl.FourierLassoCV):
        assert np.isfinite(model.fit(*wide).predict(wide[0])).all()
    else:
        with pytest.raises(ValueError, match=r"Too many.*\d,\d{3}.*FourierLassoCV"):
            model.fit(*wide)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize("cut", [-1, 0, 2])
def test_binarize_reads_values_above_the_cut_as_1(form, cut):
    values = np.array([[0, 2], [3, -1], [2, 0]])
    assert (to_csr(check_bits(form(values), cut)).toarray() == (values > cut)).all()


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize(("value", "binarize"), [(7, None), (np.nan, 0.5)])
def test_a_refusal_names_the_row(form, value, binarize):
    values = np.zeros((300_000, 4))
    values[251_001] = [0, 0, value, 1]
    with pytest.raises(ValueError, match="Column 2 .* in row 251001,"):
        check_bits(form(values), binarize)


def test_repeated_and_stray_columns_in_a_sparse_row_are_not_trusted():
    twice = sparse.csr_array(([1, 1, 1], [1, 0, 0], [0, 1, 3]), shape=(2, 2))
    with pytest.raises(ValueError, match="value 2.0 in row 1"):
        check_bits(twice)
    for stray in (-1, 2):
        with pytest.raises(ValueError, match="indices"):
            check_bits(sparse.csr_array(([1, 1], [0, stray], [0, 1, 2]), shape=(2, 2)))


def test_sparse_rows_are_trusted_just_when_their_columns_rise(rng):
    verdicts = []
    for _ in range(300):
        rows = [rng.integers(4, size=rng.integers(3), dtype=np.int32) for _ in range(3)]
        starts = np.cumsum([0, *map(len, rows)], dtype=np.int32)
        verdicts.append(all((np.diff(row) > 0).all() for row in rows))
        assert _is_canonical(starts, np.concatenate(rows), 4) == verdicts[-1]
    assert 0 < sum(verdicts) < 300


def test_prepared_rows_are_merged_flipped_and_centred():
    bits, target = to_csr(np.array([[1, 0], [1, 1], [1, 0], [0, 1]], bool)), np.r_[5.0, 1, 5, 9]
    rows = prepare_rows(bits, target, None, "auto", flip=True)
    assert rows.flipped.tolist() == [True, False]  # An even column stays as it is.
    assert rows.X.toarray().tolist() == [[0, 1], [0, 0], [1, 1]]
    assert (rows.weights.tolist(), rows.mean) == ([1, 2, 1], 5)
    assert (rows.mean + rows.scale * rows.z).tolist() == rows.y.tolist() == [1, 5, 9]
    as_given = prepare_rows(bits, target, None, "auto", flip=False)
    assert as_given.X.toarray().tolist() == [[1, 1], [1, 0], [0, 1]]
    assert not as_given.flipped.any()


def test_a_frame_of_mixed_types_is_never_held_as_python_objects():
    bits = random_rows(50_000, 20, 0.3)[0]
    frame = pd.DataFrame(bits, dtype=float).astype({0: bool})
    tracemalloc.start()
    found = check_bits(frame)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    np.testing.assert_array_equal(found, bits)
    assert peak < 8 * bits.size  # Pointers to objects would take this much on their own.


def test_a_frame_of_several_sparse_types_stays_sparse():
    types = ["Sparse[bool]", "Sparse[int]", pd.SparseDtype(float, 0.0), "Sparse[uint8]"]
    bits = check_bits(pd.DataFrame(X).astype(dict(enumerate(types))))
    assert sparse.issparse(bits)
    np.testing.assert_array_equal(bits.toarray(), X)


def test_the_cells_that_a_sparse_frame_leaves_out_need_not_be_0():
    np.testing.assert_array_equal(check_bits(pd.DataFrame(X).astype(pd.SparseDtype(int, 1))), X)
    for fill in (np.nan, pd.NA):
        with pytest.raises(ValueError, match="missing value .* in row 1"):
            check_bits(pd.DataFrame({"a": pd.arrays.SparseArray([1, np.nan], fill_value=fill)}))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("binarize", [None, 0])
def test_nulls_and_dates_are_no_bits_in_any_library(frame, binarize):
    with pytest.raises(ValueError, match="'b' of X has a missing value .* in row 1"):
        check_bits(frame({"a": [True, False], "b": [True, None]}), binarize)
    with pytest.raises(ValueError, match="'b' of X has the value '1970-01-01"):
        check_bits(frame({"a": [0, 1], "b": np.array([0, 1], "datetime64[ns]")}), binarize)
