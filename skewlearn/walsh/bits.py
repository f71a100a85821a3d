"""Users' rows, checked and turned into bits."""

from typing import Any, NoReturn

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils.validation import check_array

from skewlearn._numba import compiled
from skewlearn._threads import blocks, in_threads
from skewlearn._validation.checks import check_number, check_unmasked
from skewlearn._validation.frames import (
    as_frame,
    as_matrix,
    check_has_rows,
    check_names,
    column_names,
    columns_of,
)

# A boolean array, or a CSR array whose stored entries are exactly the ones, in rising order.
Bits = Any

BLOCK_CELLS = 2**18  # Values checked at a time: they stay in the processor's cache.
MIN_RUN = 256  # Rows. Shorter pieces of a column-major array are slow to gather.


def check_bits(X: Any, binarize: float | None = None, *, min_rows: int = 1) -> Bits:
    """X as bits. Other values than 0 and 1 are refused, unless `binarize` says where to cut."""
    if binarize is not None:
        check_number("binarize", binarize, -np.inf)
    check_unmasked(X, "X")
    if min_rows:
        check_has_rows(X)
    names = column_names(X)
    if (frame := as_frame(X)) is not None:
        if (matrix := as_matrix(frame)) is None:
            return np.vstack([_column_of_bits(column, binarize) for column in columns_of(X)]).T
        X = matrix
    if sparse.issparse(X) and X.format == "coo" and X.dtype.kind in "iu":
        X = X.astype(float)  # Converting adds up duplicates, and small integers would wrap.
    X = check_array(
        np.asarray(X) if isinstance(X, np.ndarray) else X,
        accept_sparse="csr",
        dtype=None,
        ensure_all_finite=False,
        ensure_min_samples=min_rows,
    )
    read = _sparse_bits if sparse.issparse(X) else _dense_bits
    return read(X, binarize, names or range(X.shape[1]))


def _column_of_bits(column: pd.Series, binarize: float | None) -> np.ndarray:
    return _dense_bits(column.to_numpy()[:, None], binarize, [column.name])[:, 0]


def _ones(values: np.ndarray, binarize: float | None) -> tuple[np.ndarray, np.ndarray]:
    """Which values count as 1, and which are allowed at all."""
    if values.dtype.kind not in "biuf":
        values = np.frompyfunc(_number, 1, 1)(np.asarray(values, object)).astype(float)
    if binarize is not None:
        return values > binarize, np.isfinite(values)
    ones = values == 1
    return ones, ones | (values == 0)


def _number(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        if isinstance(value, dict):  # scikit-learn's convention for a cell that holds a container.
            raise
        return np.nan


def _refuse(value: Any, row: int, column: Any) -> NoReturn:
    if pd.isna(value) is True:
        found, remedy = "a missing value (NaN)", "Drop those rows, or fill them with 0 or 1."
    elif np.isfinite(_number(value)):
        found = f"the value {value}"
        remedy = "Pass X > t, or give an estimator binarize=t (binarize=0 suits -1/+1 and counts)."
    else:
        found = f"the value {str(value)!r}"
        remedy = "Map the values to 0 and 1, as in X == 'yes', or use pandas.get_dummies."
    raise ValueError(f"Column {column!r} of X has {found} in row {row}, not 0 or 1. {remedy}")


def _dense_bits(X: np.ndarray, binarize: float | None, labels: Any) -> np.ndarray:
    if X.dtype == bool and binarize is None:
        return X
    if X.dtype.kind in "mMc":
        _refuse(str(X[0, 0]), 0, labels[0])
    bits = np.empty_like(X, dtype=bool)

    def read(rows: slice) -> None:
        bits[rows], allowed = _ones(X[rows], binarize)
        if not allowed.all():
            row, column = np.argwhere(~allowed)[0]
            _refuse(X[rows][row, column], rows.start + row, labels[column])

    in_threads(read, blocks(len(X), max(BLOCK_CELLS / X.shape[1], MIN_RUN * X.flags.f_contiguous)))
    return bits


def _sparse_bits(X: Any, binarize: float | None, labels: Any) -> Bits:
    if binarize is not None and binarize < 0:  # Then the zeros are ones.
        return _dense_bits(X.toarray(), binarize, labels)
    X = sparse.csr_array((X.data, X.indices, X.indptr), shape=X.shape)
    if not _is_canonical(X.indptr, X.indices, X.shape[1]):
        X = X.astype(bool if X.dtype == bool else float, copy=True)  # Small integers would wrap.
        X.check_format()
        X.sum_duplicates()
    if binarize is None and (X.data == 1).all():
        return X
    ones, allowed = _ones(X.data, binarize)
    if not allowed.all():
        at = np.argmin(allowed)
        _refuse(X.data[at], int(np.searchsorted(X.indptr, at, "right")) - 1, labels[X.indices[at]])
    X = sparse.csr_array((ones, X.indices, X.indptr), shape=X.shape, copy=True)
    X.eliminate_zeros()
    return X


@compiled
def _is_canonical(indptr: np.ndarray, indices: np.ndarray, n_columns: int) -> bool:
    """Whether each row's columns rise and are in range: they may fall only where a row starts."""
    low = high = indices[0] if len(indices) else np.int32(0)
    falls = 0
    later = indices[1:]
    for i in range(len(later)):
        falls += later[i] <= indices[i]
        low, high = min(low, later[i]), max(high, later[i])
    for row in range(len(indptr) - 1):
        start, stop = indptr[row], indptr[row + 1]
        if not 0 <= start <= stop <= len(indices):
            return False
        if 0 < start < stop:
            falls -= indices[start] <= indices[start - 1]
    return bool(falls == 0 and low >= 0 and high < n_columns)


def to_csr(bits: Bits) -> sparse.csr_array:
    """Bits as a CSR array. Its `data` are ones of any dtype, so cast before products."""
    if sparse.issparse(bits):
        return bits
    n_rows, n_features = bits.shape
    places = np.flatnonzero(bits)
    index: Any = np.int32 if bits.size < 2**31 else np.int64
    indptr = np.zeros(n_rows + 1, index)
    np.cumsum(np.count_nonzero(bits, axis=1), out=indptr[1:])
    columns = places.astype(index) % index(n_features)
    return sparse.csr_array((np.ones(len(places), np.int8), columns, indptr), shape=bits.shape)


def check_like(X: Any, n_features: int, names: tuple[str, ...] | None) -> sparse.csr_array:
    """Rows for a model of these features to predict."""
    bits = check_bits(X, min_rows=0)
    if bits.shape[1] != n_features:
        raise ValueError(
            f"X has {bits.shape[1]} features, but the model is expecting {n_features}."
        )
    check_names(X, names)
    return to_csr(bits)
