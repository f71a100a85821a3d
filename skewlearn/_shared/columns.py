"""Users' tables: their columns' names, and their columns as floats or as labels.

A missing float is NaN, and a missing label is None.
"""

import numbers
import re
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_array, validate_data

from skewlearn._shared.checks import check_unmasked
from skewlearn._shared.compiled import filters_lock

MAX_SPARSE_CELLS = 2 * 10**8  # 1.6 GB once dense.
MOSTLY_NUMBERS = 0.8  # With a larger share of numbers among its labels, a column was misread.
# Such as "1,5", "($1 200)", "<0.01" or "12%".
_LOOKS_NUMERIC = re.compile(r"\s*[-+(<>]?[$€£]?\s*-?[.,]?\d[\d.,' ]*([eE][-+]?\d+)?\s*[%)$€£]?\s*")
_STANDS_FOR_MISSING = {"", "?", "-", ".", "na", "n/a", "nan", "null", "none", "missing", "unknown"}


def column_names(X: Any) -> tuple[str, ...] | None:
    """A DataFrame's column labels as text. The default labels 0, 1, 2, ... are not names."""
    labels = list(getattr(X, "columns", ()))
    return None if labels == list(range(len(labels))) else tuple(map(str, labels))


def check_names(X: Any, expected: Collection[str] | None) -> None:
    """Refuse a DataFrame whose labels say that its columns are not the model's, in order."""
    names = column_names(X)
    if names is None:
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
    if names is not None and hasattr(X, "iloc"):
        X = X.iloc[:0].set_axis(names, axis=1)  # scikit-learn ignores labels that are not text.
    validate_data(estimator, X, reset=reset, skip_check_array=True)
    if not reset:
        check_names(X, getattr(estimator, "feature_names_in_", None))


def as_table(X: Any) -> Any:
    """X as a DataFrame or a two-dimensional array, with at least one row and one column."""
    check_unmasked(X, "X")
    if sparse.issparse(X):
        if X.shape[0] * X.shape[-1] > MAX_SPARSE_CELLS:
            raise ValueError(
                f"X is sparse, with shape {X.shape}: too large to make dense. Use fewer rows or "
                "columns or, for 0/1 data, FourierLassoCV."
            )
        X = (X if X.dtype == bool else X.astype(float)).toarray()  # Small duplicates would wrap.
    if hasattr(X, "columns") and all(X.shape):
        return X
    table = np.asarray(X)
    if table.dtype.kind == "U" and not isinstance(X, np.ndarray):  # Numbers beside text in a list.
        table = np.asarray(X, dtype=object)
    with filters_lock(table):
        return check_array(table, dtype=None, ensure_all_finite=False)


def read_columns(table: Any, labelled: Sequence[bool] | None = None) -> list[np.ndarray]:
    """The columns of a table. `labelled` says which hold labels; by default their contents do."""
    if hasattr(table, "iloc"):
        named = list(table.items())
    elif hasattr(table, "columns"):
        named = [(name, np.asarray(table[name])) for name in table.columns]
    else:
        named = list(enumerate(table.T))
        if table.dtype == float and not any(labelled or ()) and not np.isinf(table).any():
            return list(table.T)  # One look at a block of rows is faster than one at each column.
    return [_read(name, x, labelled[j] if labelled else None) for j, (name, x) in enumerate(named)]


def _read(name: Any, column: Any, labelled: bool | None) -> np.ndarray:
    """One column. `labelled` is True for labels, False for numbers, or None to go by its cells."""
    kind = column.dtype.kind
    if kind == "c":
        raise ValueError(f"Complex data not supported, in column {name!r}. Take the real part.")
    if kind in "mM":
        raise ValueError(f"Column {name!r} holds dates or durations. Convert them to numbers.")
    if labelled is None and column.dtype.name == "category":
        labelled = True
    is_numeric = kind in "biuf" and not labelled
    if hasattr(column, "iloc"):
        dtype, missing = (float, np.nan) if is_numeric else (object, None)
        with filters_lock(column):
            column = column if is_numeric else column.astype(object)
            column = column.to_numpy(dtype, na_value=missing)
    if not is_numeric:
        cells = column.tolist()
        try:
            labels = {cell: _label(cell) for cell in set(cells)}
        except TypeError:
            raise TypeError(
                f"Column {name!r} holds containers: each argument must be a string or a number."
            ) from None
        text = [label for cell, label in labels.items() if _is_text(cell) and label is not None]
        if text and not labelled:
            _check_text(name, text, labels, labelled)
        if text or labelled:
            return np.array([labels.get(cell) for cell in cells], dtype=object)
        column = [np.nan if labels.get(cell) is None else cell for cell in cells]
    values = np.asarray(column, dtype=float)
    if np.isinf(values).any():
        raise ValueError(f"Column {name!r} contains infinity. Drop those rows, or clip them.")
    return values


def _is_text(cell: Any) -> bool:
    return not isinstance(cell, numbers.Number | np.bool_)


def _label(cell: Any) -> str | None:
    """A cell as text, the same for 2 and 2.0; None if it is missing."""
    if not isinstance(cell, str) and str(cell).lower() in ("none", "nan", "<na>", "nat"):
        return None
    if isinstance(cell, float | np.floating) and float(cell).is_integer():
        return str(int(cell))
    return cell.decode() if isinstance(cell, bytes) else str(cell)


def _check_text(name: Any, text: list[str], labels: dict, labelled: bool | None) -> None:
    """Refuse text in a column of numbers, and text that is mostly numbers."""
    known = [x for x in labels.values() if x and x.strip().lower() not in _STANDS_FOR_MISSING]
    numeric = sum(bool(_LOOKS_NUMERIC.fullmatch(label)) for label in known)
    if labelled is not None or numeric > MOSTLY_NUMBERS * len(known):
        raise ValueError(
            f"Column {name!r} should hold numbers but has text, such as {min(text)!r}. Convert it "
            "(pandas.to_numeric, or read_csv with decimal=, thousands= or na_values=). If the "
            "values are labels, fit with the column as .astype('category')."
        )
