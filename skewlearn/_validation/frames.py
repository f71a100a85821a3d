"""Users' tables, from any library: their shapes, their columns' names and their cells.

This alone knows what a frame is, be it of pandas, polars or Arrow. Its columns leave as pandas'.
"""

from collections.abc import Collection
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from narwhals.dependencies import is_pandas_dataframe as is_pandas
from narwhals.dependencies import is_pyarrow_table
from scipy import sparse
from sklearn.utils.validation import check_array, validate_data

from skewlearn._validation.checks import check_size, check_unmasked

MAX_SPARSE_CELLS = 2 * 10**8  # 1.6 GB once dense.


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
    is_arrow = is_pyarrow_table(frame := as_frame(X))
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
    header = X
    if names := column_names(X):  # scikit-learn surely reads only pandas' labels, and only text.
        header = pd.DataFrame(np.empty((0, len(names))), columns=names)
    validate_data(estimator, header, reset=reset, skip_check_array=True)
    if not reset:
        check_names(X, getattr(estimator, "feature_names_in_", None))


def check_has_rows(X: Any) -> None:
    """Refuse an empty table, however many dimensions it has."""
    shape = getattr(X, "shape", [len(X)] if isinstance(X, list | tuple) else [])
    if len(shape) and isinstance(shape[0], int) and not shape[0]:
        raise ValueError("X has no rows (0 samples). Check the file or the filter that made it.")


def as_table(X: Any) -> Any:
    """X as a frame or a two-dimensional array, with at least one row and one column."""
    check_unmasked(X, "X")
    check_has_rows(X)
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


def columns_of(table: Any) -> list[pd.Series]:
    """Each column of a frame or of a two-dimensional array, with its name."""
    if (frame := as_frame(table)) is None:
        columns = list(map(_from_numpy, table.T))
    elif is_pandas(frame):
        return [_from_pandas(column) for _, column in frame.items()]
    elif is_pyarrow_table(frame):
        columns = list(map(_from_arrow, frame.columns))
    else:
        columns = list(map(_from_narwhals, nw.from_native(frame).iter_columns()))
    names = zip(columns, column_names(table) or range(len(columns)), strict=True)
    return [_named(column, name) for column, name in names]


def _named(cells: Any, name: Any) -> pd.Series:
    return pd.Series(cells, name=name, dtype=cells.dtype, copy=False)


def _from_numpy(cells: np.ndarray) -> np.ndarray:
    if cells.dtype.kind in "mM" and np.datetime_data(cells.dtype)[0] != "ns":
        return cells.astype(f"{cells.dtype.kind}8[us]")  # pandas has few units.
    return cells.astype(object) if cells.dtype.kind in "UST" else cells


def _from_pandas(column: pd.Series) -> pd.Series:
    if isinstance(dtype := column.dtype, pd.ArrowDtype):
        return _named(_from_arrow(column.array.__arrow_array__()), column.name)
    return _named(np.asarray(column), column.name) if isinstance(dtype, pd.SparseDtype) else column


def _from_arrow(array: Any) -> Any:
    if not (hasattr(array.type, "ordered") and array.num_chunks):
        return array.to_pandas(integer_object_nulls=True)  # Floats would round a long code.
    # Arrow converts a dictionary only if its values are plain, which those of pandas.cut are not.
    values = pd.concat([chunk.dictionary.to_pandas() for chunk in array.chunks]).dropna().unique()
    cells = [
        chunk.dictionary_decode().to_pandas(integer_object_nulls=True) for chunk in array.chunks
    ]
    return pd.Categorical(pd.concat(cells), values, ordered=array.type.ordered)


def _from_narwhals(series: Any) -> Any:
    dtype = series.dtype
    if dtype in (nw.Categorical, nw.Enum):
        order = dtype.categories if dtype == nw.Enum else None
        return pd.Categorical(series.cast(nw.String).to_numpy(), order, ordered=order is not None)
    is_too_large = dtype in (nw.Int128, nw.UInt128) or dtype.is_nested()  # For one cell of NumPy's.
    if is_too_large or (dtype in (nw.Int64, nw.UInt64) and series.null_count()):
        return np.fromiter(series.to_list(), object)
    cells = _from_numpy(np.asarray(series.to_numpy()))
    return pd.DatetimeIndex(cells, tz="UTC") if getattr(dtype, "time_zone", None) else cells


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
