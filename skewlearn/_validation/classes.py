"""Labels with one for each row: a classifier's y, and groups."""

import numbers
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.multiclass import check_classification_targets

from skewlearn._validation.checks import check_vector
from skewlearn._validation.labels import check_spellings, spell

MAX_CLASSES = 200  # Each has tables of its own. With more, y is most likely a quantity.


def read_labels(values: Any, n_rows: int, name: str, known: Sequence[Any] = ()) -> np.ndarray:
    """Text is spelt as the `known` labels are, and numbers have a numeric type however held."""
    labels = check_vector(values, n_rows, name)
    if labels.dtype.kind not in "OU":
        return labels
    if isinstance(values, list | tuple):  # NumPy has made its NaN into "nan".
        labels = np.array(values, object).ravel()
    codes, cells = pd.factorize(labels)
    if all(isinstance(cell, str) for cell in cells):
        cells = spell(cells, [label for label in known if isinstance(label, str)])
        if not (known or _is_categorical(values)):
            check_spellings(cells, name)
    elif all(isinstance(cell, numbers.Real | np.bool_ | Decimal) for cell in cells):
        cells = [float(cell) if isinstance(cell, Decimal) else cell for cell in cells]
    else:
        return labels
    return np.array(cells if codes.min() >= 0 else [*cells, None])[codes]


def encode_labels(
    labels: np.ndarray, weights: np.ndarray | None, name: str
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's place among the distinct labels, and those. Rows of weight 0 are not read."""
    rows = np.arange(len(labels)) if weights is None else np.flatnonzero(weights)
    codes = np.zeros(len(labels), int)
    codes[rows], distinct = pd.factorize(labels[rows])
    if codes.min() < 0:
        raise ValueError(
            f"{name} has missing labels: it contains NaN in row {codes.argmin()}. Drop such rows, "
            "or give them a label."
        )
    return codes, distinct.astype(labels.dtype)


def encode_classes(
    y: Any, n_rows: int, weights: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's place among the sorted classes, and those."""
    codes, distinct = encode_labels(read_labels(y, n_rows, "y"), weights, "y")
    try:
        classes, places = np.unique(distinct, return_inverse=True)
    except TypeError:
        raise ValueError("y mixes labels of several types. Use one, as y.astype(str).") from None
    if classes.dtype.kind == "f" and not _is_categorical(y):  # Fractions are a quantity.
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
    return places[codes], classes


def are_plain(classes: np.ndarray) -> bool:
    """Whether they are text or whole numbers, the only labels that scikit-learn's metrics take."""
    if classes.dtype.kind == "f":
        return bool((classes % 1 == 0).all())
    return classes.dtype.kind in "biu" or isinstance(classes[0], str)


def _is_categorical(values: Any) -> bool:
    """In pandas, polars or Arrow."""
    dtype = str(getattr(values, "dtype", getattr(values, "type", "")))
    return dtype.lower().startswith(("categor", "enum", "dictionary"))
