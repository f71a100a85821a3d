"""Warnings about valid input that may be a mistake: outliers in y, and uninformative labels."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from skewlearn._validation.checks import warn
from skewlearn._validation.columns import FEW_LEVELS

ENOUGH_ROWS = 20  # In a shorter table, any row can seem to be an outlier or an identifier.
SAMPLE_ROWS = 2000  # Enough for a median, and to see whether X predicts the outliers.
MIN_GAP, MIN_SINGLE_GAP = 3, 10  # How many times as far out as all the other rows outliers are.
N_FOLDS = 3
MAX_NAMED = 10
NEARLY_ALL = 0.9  # Text with labels for this fraction of its rows is an identifier.


def describe_outliers(X: Any, y: np.ndarray, weights: np.ndarray | None, *given: Any) -> str:
    """The warning about outliers that X does not explain, or nothing.

    X is bits, or a list of columns. `given` are the user's y and X, which may have an index.
    """
    rows = _beyond_a_gap(y, weights) if len(y) >= ENOUGH_ROWS else np.zeros(0, int)
    if not len(rows) or _are_explained(X, y, rows):
        return ""
    places = [f"{y[row]:g} in row {row}" for row in rows[:MAX_NAMED]]
    index = next((one.index for one in given if isinstance(one, pd.Series | pd.DataFrame)), None)
    if index is not None and not index.equals(pd.RangeIndex(len(y))):
        places = [f"{at} (label {label!r})" for at, label in zip(places, index[rows], strict=False)]
    more = f", and as far out in {len(rows) - MAX_NAMED:,} more" * (len(rows) > MAX_NAMED)
    return (
        f"y is {', '.join(places)}{more}. Such outliers can dominate a fit. If one is a total, a "
        "code for missing or a mistake, drop its row. If it is a rare effect, keep it. For a long "
        "tail, fit log(y), or use MultiscaleBoostRegressor(loss='huber')."
    )


def _beyond_a_gap(y: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """The k rows farthest from the median, up to a quarter, if a gap parts them from the rest.

    In a Pareto tail, the ratio of the kth distance to the next, to the power k, has the same law
    for every k. So a block of rows needs a smaller ratio than one row does.
    """
    counted = np.flatnonzero(weights) if weights is not None and weights.any() else range(len(y))
    sample = np.array(counted[:: len(counted) // SAMPLE_ROWS + 1])
    distances = np.abs(y / 2 - np.median(y[sample] / 2))  # Halves cannot overflow.
    if weights is not None:  # A light row matters less, and may be known to be noisy.
        usual = np.quantile(weights[sample], 0.5, method="lower")
        distances *= np.sqrt(np.minimum(weights, usual) / (usual or 1))
    far = np.flatnonzero(distances / MIN_GAP > np.quantile(distances[sample], 0.75))
    far = far[np.argsort(-distances[far])][: len(counted) // 4]
    ordered = distances[far]
    distances[far] = 0
    inner = np.append(ordered[1:], distances.max())[: len(far)]
    needed = np.maximum(MIN_SINGLE_GAP ** (1 / np.arange(1, len(far) + 1)), MIN_GAP)
    # If the other rows are equal but for rounding, these are a rare event, and all there is to fit.
    is_gap = (ordered / needed > inner) & (inner > 1e-12 * np.abs(y[sample] / 2).max())
    return np.sort(far[: np.flatnonzero(is_gap).max(initial=-1) + 1])


def _are_explained(X: Any, y: np.ndarray, rows: np.ndarray) -> bool:
    """Whether a tree finds most of them when they are held out, as it does for a rare effect."""
    from sklearn.model_selection import cross_val_predict  # Slow to import, and seldom needed.
    from sklearn.tree import DecisionTreeClassifier

    others = np.delete(np.arange(len(y)), rows)[:: len(y) // SAMPLE_ROWS + 1]
    is_code = (y[rows] == y[rows[0]]).all() and len(np.unique(y[others])) > FEW_LEVELS
    if is_code or len(rows) < N_FOLDS:
        return False
    rows = rows[:: len(rows) // SAMPLE_ROWS + 1]
    sample = np.append(rows, others)
    if isinstance(X, list):
        X = np.column_stack([pd.factorize(column[sample], sort=True)[0] for column in X])
    else:
        X = X[sample]
    is_outlier, tree = np.arange(len(sample)) < len(rows), DecisionTreeClassifier(random_state=0)
    return bool(cross_val_predict(tree, X, is_outlier, cv=N_FOLDS)[is_outlier].mean() > 0.5)


def warn_of_identifiers(name: str, column: np.ndarray, n_effective: np.ndarray) -> None:
    """Warn of text in which nearly every value differs."""
    labels, n_rows = set(column) - {None}, n_effective[pd.notna(column)].sum()
    if n_rows >= ENOUGH_ROWS and len(labels) > NEARLY_ALL * n_rows:
        warn(
            f"Column {name!r} is text in which nearly every value differs, such as "
            f"{min(labels)!r}, so nothing can be learnt from it. If it holds dates, convert "
            "it with pandas.to_datetime. If it names the rows, drop it."
        )


def warn_of_unseen_labels(name: str, column: np.ndarray, known: tuple[str, ...]) -> None:
    """Warn if most rows have a label that the fit never saw."""
    counts = Counter(column)
    unseen = sorted(counts.keys() - {*known, None})
    if known and 2 * sum(counts[label] for label in unseen) > len(column):
        warn(
            f"In column {name!r}, most rows have a label that the fit never saw, such as "
            f"{unseen[0]!r}, so it has no effect there. Write the labels as they were in training, "
            f"such as {known[0]!r}."
        )
