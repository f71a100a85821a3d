"""A classifier's y: its labels, and whether they make classes that can be learnt."""

import numbers
from decimal import Decimal
from typing import Any

import numpy as np
from sklearn.utils.multiclass import check_classification_targets

from skewlearn._validation.checks import check_vector
from skewlearn._validation.columns import is_missing

MAX_CLASSES = 200  # Each has tables of its own. With more, y is most likely a quantity.


def read_labels(y: Any, n_rows: int) -> np.ndarray:
    """One label for each row. Numbers have a numeric type, however they were held."""
    labels = check_vector(y, n_rows, "y")
    if labels.dtype.kind == "U" and isinstance(y, list | tuple):  # NumPy has made NaN into "nan".
        given = np.array(y, object).ravel()
        return given if any(map(is_missing, set(given))) else labels
    if labels.dtype == object and len(labels):
        types = set(map(type, labels))
        if types == {Decimal}:
            return labels.astype(float)
        if all(issubclass(one, numbers.Real | np.bool_) for one in types):
            return np.array(labels.tolist())
    return labels


def find_classes(labels: np.ndarray, weights: np.ndarray | None, y: Any) -> np.ndarray:
    """The distinct labels of the rows that count, sorted. `y` is as the user passed it."""
    rows = np.arange(len(labels)) if weights is None else np.flatnonzero(weights)
    _check_none_missing(labels[rows], rows)
    try:
        classes = np.unique(labels[rows])
    except TypeError:
        raise ValueError(
            "y mixes labels of several types. Use one, as y.astype(str) does."
        ) from None
    is_declared = str(getattr(y, "dtype", "")) == "category"
    if classes.dtype.kind == "f" and not is_declared:  # Fractions are most likely a quantity.
        if np.isinf(classes).any():
            raise ValueError("y contains infinity. Drop those rows, or name their class.")
        check_classification_targets(np.repeat(classes, 3))  # Or it warns that all differ.
    if len(classes) < 2:
        raise ValueError(f"y has only one class, {classes[0]}. Give rows of at least two.")
    if len(classes) > MAX_CLASSES:
        raise ValueError(
            f"y has {len(classes):,} classes, and the limit is {MAX_CLASSES}. Merge the rare "
            "ones or, if y is a quantity, use MultiscaleBoostRegressor."
        )
    return classes


def are_plain(classes: np.ndarray) -> bool:
    """Whether they are text or whole numbers, the only labels that scikit-learn's metrics take."""
    if classes.dtype.kind == "f":
        return bool((classes % 1 == 0).all())
    return classes.dtype.kind in "biu" or isinstance(classes[0], str)


def _check_none_missing(labels: np.ndarray, rows: np.ndarray) -> None:
    if labels.dtype == object:
        missing = set(filter(is_missing, set(labels)))
        are_missing = np.array([label in missing for label in labels] if missing else [])
    else:
        are_missing = labels != labels  # As only NaN and NaT are.
    if are_missing.any():
        first = are_missing.argmax()
        label = str(labels[first]).replace("nan", "NaN")
        raise ValueError(
            f"y has missing labels: it contains {label} in row {rows[first]}. Drop those rows, or "
            "name their class."
        )
