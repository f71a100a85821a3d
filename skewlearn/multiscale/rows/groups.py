"""Groups of rows, such as one subject's, which err together and so must be held out together."""

from typing import Any

import numpy as np

from skewlearn._evidence.folds import reshuffled
from skewlearn._shared.checks import check_vector
from skewlearn._shared.columns import is_missing

MIN_GROUPS = 7  # One for each inner fold.


def read_groups(groups: Any, weights: np.ndarray | None, n_rows: int) -> np.ndarray:
    """A whole number for each row's group, from labels of any kind."""
    if isinstance(groups, list | tuple) and not any(isinstance(one, list) for one in groups):
        groups = np.fromiter(groups, object)  # NumPy would split a tuple, and make NaN into "nan".
    labels = check_vector(groups, n_rows, "groups")
    counted = np.arange(n_rows) if weights is None else np.flatnonzero(weights)
    if labels.dtype == object:
        numbers = {label: number for number, label in enumerate(dict.fromkeys(labels[counted]))}
        codes = np.fromiter(map(numbers.get, labels[counted]), int)
        are_missing = np.array([is_missing(label) for label in numbers])
    else:
        distinct, codes = np.unique(labels[counted], return_inverse=True)
        are_missing = np.not_equal(distinct, distinct)  # As only NaN and NaT are.
    n_groups = len(are_missing)
    if are_missing.any():
        raise ValueError(
            f"groups is missing in row {counted[are_missing[codes].argmax()]}. Drop such rows, or "
            "give each a group of its own."
        )
    if n_groups < MIN_GROUPS:
        raise ValueError(
            f"groups has too few groups: {n_groups}, and the inner folds need at least "
            f"{MIN_GROUPS}. Use finer groups, or leave groups out and put them in X as a column."
        )
    numbered = np.zeros(n_rows, int)
    numbered[counted] = codes
    return numbered


def shuffle_groups(
    codes: np.ndarray, keys: np.ndarray, weights: np.ndarray | None, seed: int
) -> np.ndarray:
    """New numbers for the groups, in a random order that depends only on what their rows hold.

    So neither a group's name nor the order of the rows decides its fold.
    """
    weights = np.ones(len(codes)) if weights is None else weights / weights.max()
    randoms = reshuffled(keys, seed) / 2.0**64
    means = np.bincount(codes, weights * randoms) / np.bincount(codes, weights)
    order = np.argsort(means.astype(np.float32), kind="stable")  # Rounded, so that ties stay ties.
    return np.argsort(order)[codes]
