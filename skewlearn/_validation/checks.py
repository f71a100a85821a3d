"""Checks on the options, sizes and targets that users pass in."""

import functools
import inspect
import itertools
import math
import numbers
import warnings
from collections.abc import Callable, Collection, Iterator
from datetime import date, timedelta
from typing import Any, TypeVar, cast

import numpy as np
import pandas as pd
from narwhals.dependencies import is_pyarrow_chunked_array, is_pyarrow_table
from sklearn.base import RegressorMixin
from sklearn.utils.validation import column_or_1d

Method = TypeVar("Method", bound=Callable[..., Any])


def atomic(method: Method) -> Method:
    """Put an estimator's attributes back if its fit fails or is interrupted.

    The fit must replace attributes, never change their contents in place.
    """

    @functools.wraps(method)
    def guarded(self: Any, *args: Any, **kwargs: Any) -> Any:
        for name, option in vars(self).items():
            if isinstance(option, Iterator):  # It could be read by only one fit, or half of one.
                if not (items := list(option)):
                    raise ValueError(f"{name} is an iterator, and empty or used up. Pass a list.")
                setattr(self, name, items)
        before = dict(vars(self))
        try:
            return method(self, *args, **kwargs)
        except BaseException:
            self.__dict__ = before
            raise

    return cast(Method, guarded)


def warn(message: str) -> None:
    """Warn, if there is a message, at the user's own line, however deep the cause was found."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("skewlearn."):
        frame, level = frame.f_back, level + 1
    if message:
        warnings.warn(message, stacklevel=level)


def check_option(name: str, value: Any, allowed: Collection[Any]) -> None:
    """Refuse a value that is not one of `allowed`."""
    if not isinstance(value, str | int | np.generic | None) or value not in allowed:
        raise ValueError(f"{name}={value!r} is unknown. Use one of {list(allowed)}.")


def check_number(name: str, value: Any, minimum: float = 0, *, whole: bool = False) -> None:
    """Refuse anything but a number, or a whole number, of at least `minimum`."""
    kind = numbers.Integral if whole else numbers.Real
    if isinstance(value, bool) or not isinstance(value, kind) or not float(value) >= minimum:
        noun = "a whole number" if whole else "a number"
        raise ValueError(f"{name}={value!r} is not allowed. Use {noun} of at least {minimum}.")


def check_size(size: int, limit: int, what: str, remedy: str) -> None:
    """Refuse a job of more than `limit` things, before any memory is spent on it."""
    if size > limit:
        amount = f"{size:,}" if size < 10**18 else f"about 10^{math.log10(size):.0f}"
        raise ValueError(f"Too many {what}: {amount}, and the limit is {limit:,}. {remedy}")


def check_unmasked(values: Any, name: str) -> None:
    """Refuse masked entries, which NumPy's conversions would read as the values under the mask."""
    if np.ma.isMaskedArray(values) and np.ma.is_masked(values):
        raise ValueError(f"{name} has masked entries. Drop those rows, or fill them in.")


def check_vector(values: Any, n_rows: int, name: str) -> np.ndarray:
    """One value for each row, of any type, as a flat array."""
    if values is None:
        raise ValueError(f"This fit requires {name} to be passed, but the target {name} is None.")
    check_unmasked(values, name)
    if is_pyarrow_table(values) and values.num_columns == 1:
        values = values.column(0)
    # In chunks, an Arrow dictionary gives NumPy a value for each null.
    array = np.asarray(values.combine_chunks() if is_pyarrow_chunked_array(values) else values)
    if array.ndim == 0 or array.shape[1:] not in ((), (1,)):
        shape = getattr(values, "shape", array.shape)  # To NumPy, a sparse matrix is one object.
        raise ValueError(f"{name} should be a 1d array, one value a row, but has shape {shape}.")
    if len(array) != n_rows:
        raise ValueError(
            f"X has {n_rows} rows but {name} has {len(array)} values (inconsistent numbers of "
            "samples). Give one value for each row."
        )
    return column_or_1d(array, warn=name == "y")


def check_target(y: Any, n_rows: int, name: str = "y") -> np.ndarray:
    """One finite number for each row, as contiguous float64."""
    values = check_vector(y, n_rows, name)
    types = set(map(type, values)) if values.dtype == object else {values.dtype.type}
    if any(issubclass(one, np.datetime64 | np.timedelta64 | date | timedelta) for one in types):
        raise ValueError(f"{name} holds dates or durations. Convert them to numbers in one unit.")
    try:
        values = np.ascontiguousarray(values, dtype=np.float64)
    except (TypeError, ValueError):
        values = np.array([_as_float(cell, row, name) for row, cell in enumerate(values)])
    if not np.isfinite(values).all():
        row = int(np.argmin(np.isfinite(values)))
        found = "NaN" if np.isnan(values[row]) else "infinity"
        raise ValueError(f"{name} contains {found} in row {row}. Drop that row, or fill it in.")
    return values


def _as_float(cell: Any, row: int, name: str) -> float:
    try:
        return np.nan if pd.isna(cell) else float(cell)
    except (TypeError, ValueError):
        raise ValueError(
            f"{name} must hold numbers, but has {str(cell)!r} in row {row}. Convert or drop it."
        ) from None


def check_row_order(X: Any, y: Any, sample_weight: Any, **others: Any) -> None:
    """Refuse pandas objects with the same row labels in different orders, as after one's sort."""
    given = {"X": X, "y": y, "sample_weight": sample_weight, **others}
    labels = [(name, rows.index) for name, rows in given.items() if hasattr(rows, "iloc")]
    for (name, one), (other_name, other) in itertools.combinations(labels, 2):
        if len(one) == len(other) and not one.equals(other):
            codes = one.to_flat_index().append(other.to_flat_index()).factorize()[0].reshape(2, -1)
            if not np.array_equal(*codes) and np.array_equal(*np.sort(codes)):
                raise ValueError(
                    f"{name} and {other_name} have the same index in different orders, but rows "
                    f"are matched by position. Pass {other_name}.loc[{name}.index] if the labels "
                    f"are right and distinct, or {other_name}.to_numpy() if the positions are."
                )


class Regressor(RegressorMixin):
    """scikit-learn's mixin, with a score that checks the order of the rows."""

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """:math:`R^2`: the fraction of y's variance that the predictions explain."""
        check_row_order(X, y, sample_weight)
        return super().score(X, y, sample_weight)


def by_label(values: Any, names: tuple[str, ...] | None) -> Any:
    """A Series or dict labelled by the bits' `names` or numbers, in their order. Else as it is."""
    if not hasattr(values, "keys") or (names and len(set(names)) < len(names)):
        return values
    labelled = {str(label): value for label, value in values.items()}
    for wanted in (names or (), [str(bit) for bit in range(len(values))]):
        if sorted(labelled) == sorted(wanted):
            return [labelled[name] for name in wanted]
    if names:
        raise ValueError(
            f"The labels and the features' names differ in {min(set(labelled) ^ set(names))!r}. "
            "Give one value for each feature by its name, or an array in the features' order."
        )
    return values


def check_probabilities(p: Any, n_features: int) -> np.ndarray:
    """The probability that each bit is 1, from one number or one for each bit."""
    values = np.asarray(p, dtype=float)
    if values.shape == (1, n_features):  # As from the mean of a sparse matrix.
        values = values[0]
    if values.shape not in ((), (n_features,)) or not ((values >= 0) & (values <= 1)).all():
        raise ValueError(f"p must be one probability (0 to 1) or {n_features} of them; got {p!r}.")
    return np.broadcast_to(values, n_features)


def generator(random_state: Any) -> np.random.Generator:
    """A Generator from None, a seed, a Generator or scikit-learn's usual RandomState."""
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31)
    return np.random.default_rng(random_state)
