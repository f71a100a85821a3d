"""Users' tables, from any library: their shapes, their columns' names and their cells.

This alone knows what a frame is, be it of pandas, polars or Arrow. narwhals reads the last two.
"""

from collections.abc import Collection
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import is_pandas_dataframe as is_pandas
from scipy import sparse
from sklearn.utils.validation import check_array, validate_data

from skewlearn._validation.checks import check_size, check_unmasked

MAX_SPARSE_CELLS = 2 * 10**8  # 1.6 GB once dense.
MAX_EXACT = 2**53  # From here on a float cannot tell neighbouring whole numbers apart.


class Column(NamedTuple):
    """One column. `order` is None unless it holds categories, and empty unless they are ordered."""

    name: Any
    cells: np.ndarray
    order: tuple[Any, ...] | None = None


def as_frame(X: Any) -> Any:
    """X as a frame of its own library, or None if it is not a frame."""
    if is_pandas(X) or isinstance(X, np.ndarray):
        return X if is_pandas(X) else None
    if (arrow := nw.dependencies.get_pyarrow()) and isinstance(X, arrow.Table | arrow.RecordBatch):
        # pandas stores a filtered frame's index among the columns, under such a name.
        indexes = [name for name in X.column_names if name.startswith("__index_level_")]
        return arrow.table(X.drop_columns(indexes))
    is_dask = hasattr(X, "__dask_graph__") and hasattr(X, "columns")
    if is_dask or isinstance(frame := nw.from_native(X, pass_through=True), nw.LazyFrame):
        raise TypeError(
            "X is a lazy frame. Call its collect() or compute() first or, for one of Dask's, use "
            "skewlearn.distributed.fit."
        )
    return frame.to_native() if isinstance(frame, nw.DataFrame) else None


def column_names(X: Any) -> tuple[str, ...] | None:
    """A frame's column labels as text. The default labels 0, 1, 2, ... are not names."""
    is_arrow = nw.dependencies.is_pyarrow_table(frame := as_frame(X))
    labels = list(getattr(frame, "column_names" if is_arrow else "columns", ()))
    return None if labels == list(range(len(labels))) else tuple(map(str, labels))


def check_names(X: Any, expected: Collection[str] | None) -> None:
    """Refuse a DataFrame whose labels say that its columns are not the model's, in order."""
    if (names := column_names(X)) is None:
        return
    if expected is None:  # A model without names can still tell that 1, 0, 2 is a shuffle.
        expected = [str(column) for column in range(len(names))]
        if set(names) != set(expected):
            return
    for name, wanted in zip(names, expected, strict=False):
        if name != wanted:
            raise ValueError(
                f"X has column {name!r} where the model has {wanted!r}. The feature names should "
                "match: select the same columns, in the same order."
            )


def check_columns(estimator: Any, X: Any, *, reset: bool) -> None:
    """Record the number and names of X's columns on `reset`, and otherwise insist on them."""
    names = column_names(X)
    if names is not None and is_pandas(X):
        X = X.iloc[:0].set_axis(names, axis=1)  # scikit-learn ignores labels that are not text.
    validate_data(estimator, as_frame(X) if names else X, reset=reset, skip_check_array=True)
    if not reset:
        check_names(X, getattr(estimator, "feature_names_in_", None))


def as_table(X: Any) -> Any:
    """X as a frame or a two-dimensional array, with at least one row and one column."""
    check_unmasked(X, "X")
    if sparse.issparse(X):
        remedy = "It is too large to make dense. Use fewer or, for 0/1 data, FourierLassoCV."
        check_size(X.shape[0] * X.shape[-1], MAX_SPARSE_CELLS, "cells in a sparse X", remedy)
        X = (X if X.dtype == bool else X.astype(float)).toarray()  # Small duplicates would wrap.
    if (frame := as_frame(X)) is not None:
        return frame if all(frame.shape) else check_array(np.empty(frame.shape))
    table = np.asarray(X)
    # NumPy would turn the numbers in a list into the text, or the times, that are beside them.
    if table.dtype.kind in "USmM" and isinstance(X, list | tuple):
        table = np.array(list(map(list, X)) if table.ndim == 2 else X, dtype=object)
    return check_array(table, dtype=None, ensure_all_finite=False)


def columns_of(table: Any) -> list[Column]:
    """Each column of a frame or of a two-dimensional array, as NumPy holds it."""
    if (frame := as_frame(table)) is None:
        return [Column(place, cells) for place, cells in enumerate(table.T)]
    names = column_names(table) or range(frame.shape[1])
    if is_pandas(frame):
        return list(map(_pandas_column, names, (series for _, series in frame.items())))
    return list(map(_column, names, nw.from_native(frame).iter_columns()))


def _pandas_column(name: Any, series: Any) -> Column:
    """The usual types go without narwhals, which would take seconds over a very wide frame."""
    dtype = series.dtype
    if isinstance(dtype, np.dtype):
        return Column(name, series.to_numpy())
    if dtype.kind in "biuf" and not hasattr(dtype, "fill_value"):  # They may hold pandas.NA.
        return _exact(name, series.to_numpy(float, na_value=np.nan), series)
    if dtype.name == "category":
        order = dtype.categories if dtype.ordered else ()
        return Column(name, series.astype(object).to_numpy(), tuple(order))
    native = series.array.__arrow_array__() if hasattr(dtype, "pyarrow_dtype") else series
    return _column(name, nw.from_native(native, series_only=True))


def _column(name: Any, series: Any) -> Column:
    dtype, native = series.dtype, series.to_native()
    if str(getattr(native, "type", "")).startswith("extension<pandas."):
        return _pandas_column(name, native.to_pandas())  # Periods or intervals, held in Arrow.
    if dtype in (nw.Categorical, nw.Enum):
        order = series.cat.get_categories() if nw.is_ordered_categorical(series) else ()
        return Column(name, np.fromiter(series.to_list(), object), tuple(order))
    is_too_large = dtype in (nw.Int128, nw.UInt128) or dtype.is_nested()  # For one cell of NumPy's.
    cells = np.fromiter(series.to_list(), object) if is_too_large else np.asarray(series.to_numpy())
    return _exact(name, cells, series) if dtype.is_integer() else Column(name, cells)


def _exact(name: Any, cells: np.ndarray, series: Any) -> Column:
    """Whole numbers may be labels, such as long codes, which floats would round."""
    is_rounded = cells.dtype.kind == "f" and (abs(cells) >= MAX_EXACT).any()
    return Column(name, np.fromiter(series.to_list(), object) if is_rounded else cells)


def as_matrix(frame: Any) -> Any:
    """A frame's cells as one array or sparse matrix, or None if it must be read by columns."""
    if not all(frame.shape):
        return np.empty(frame.shape)
    if not is_pandas(frame):
        first, *others = set(nw.from_native(frame).schema.dtypes())
        is_plain = not others and first in (nw.Boolean, nw.Int8, nw.UInt8, nw.Int64, nw.Float64)
        return nw.from_native(frame).to_numpy() if is_plain else None
    types = set(frame.dtypes)
    if all(str(getattr(dtype, "fill_value", "")) in ("0", "0.0", "False") for dtype in types):
        stored = [column.array for _, column in frame.items()]  # to_coo() needs a single type.
        rows = [array.sp_index.indices for array in stored]
        values = np.concatenate([array.sp_values for array in stored])
        starts = np.cumsum([0, *map(len, rows)])
        return sparse.csc_array((values, np.concatenate(rows), starts), frame.shape)
    is_plain = len(types) == 1 and isinstance(only := types.pop(), np.dtype)
    return frame.to_numpy() if is_plain and only.kind in "biuf" else None
