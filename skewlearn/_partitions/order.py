"""Whether X and y, or X and the weights, hold the same rows in the same order."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skewlearn._partitions.history import History, is_default, is_idle, sort_name
from skewlearn._shared.checks import warn

ONE_FRAME = (
    'Pass them as columns of one Dask DataFrame, as in fit(model, frame[columns], frame["y"]).'
)
HASH_RANGE = 2**64  # The sums of hashes wrap around, as uint64 does.


def find_moves(X: History, other: History, name: str) -> str | None:
    """The refusal that is due if Dask moves the rows of one and not the other, or else None."""
    for who, one, rest in [("X", X, other), (name, other, X)]:
        unshared = [sort for token, sort in one.sorts.items() if token not in rest.sorts]
        if one.shuffles:
            return (
                f"Dask shuffles the rows of {who} (in a merge, set_index, sort_values, groupby or "
                f"the like), and promises no order that X and {name} share. {ONE_FRAME} To use "
                "arrays, first call frame = frame.persist(), and take them all from that."
            )
        # An array made from the same frame has the same sorts, though it cannot show them.
        if not rest.hides_sorts and (sorts := [sort for sort in unshared if not is_idle(sort)]):
            return sorted_apart(str(sort_name(sorts[0])), who, name)
    return None


def sorted_apart(step: str, who: str, name: str) -> str:
    """The refusal for a step that moves the rows of `who` alone."""
    keep_order = "Or call from_pandas with sort=False." if step == "from_pandas" else ""
    return (
        f"Dask's {step} changes the order of the rows of {who}, and nothing shows that X and "
        f"{name} still have the same order. {ONE_FRAME} {keep_order}"
    ).strip()


def labels_can_prove(X: History, other: History) -> bool:
    """Whether equal labels would show that rows which Dask has moved are the same rows."""
    if any(one.index is None or one.is_renumbered for one in (X, other)):
        return False
    # Sorting by label turns shuffled labels back into 0, 1, 2, ..., which any default index equals.
    sorts = [*X.sorts.values(), *other.sorts.values()]
    is_sorted_by_label = "from_pandas" in map(sort_name, sorts)
    return not (is_sorted_by_label and (X.is_numbered or other.is_numbered))


def prove_by_labels(table: Any, values: Any, refusal: str) -> Any:
    """Return one partition's values, if each has the label of its row and no other row has."""
    one, other = table.index, values.index
    if not (one.names == other.names and one.equals(other) and one.is_unique):
        raise ValueError(refusal)
    return values


def check_partition(one: pd.Index, other: pd.Index, name: str) -> None:
    """Refuse one partition of X and of its values, cut from one frame, if their rows differ."""
    check_lengths(len(one), len(other), name)
    comparable = one.names == other.names and not (is_default(one) or is_default(other))
    is_rearranged = len(one) and one.is_unique and one.isin(other).all()
    if not one.equals(other) and (comparable or is_rearranged):
        raise ValueError(_other_rows(name))


def check_lengths(n_rows: int, n_values: int, name: str) -> None:
    """Refuse a chunk of X and one of its values that differ in length."""
    if n_rows != n_values:
        raise ValueError(
            f"A chunk of X has {n_rows} rows, but that of {name} has {n_values}, as when they are "
            f"filtered differently. Filter one frame, and take both from it. {ONE_FRAME}"
        )


class Labels(NamedTuple):
    """A summary of row labels, small enough to send. Those of successive partitions add."""

    length: int
    unordered: int  # The sum of the labels' hashes,
    ordered: int  # and of each hash times its position.
    is_range: bool


def summarise(index: pd.Index) -> Labels:
    """The summary of one partition's labels."""
    hashes = pd.util.hash_pandas_object(index).to_numpy()
    ordered = hashes * np.arange(len(index), dtype=np.uint64)
    is_range = isinstance(index, pd.RangeIndex) and index.step == 1
    return Labels(len(index), int(hashes.sum()), int(ordered.sum()), is_range or index.empty)


def join(first: Labels, second: Labels) -> Labels:
    """The summary of the first's labels followed by the second's."""
    shift = first.length * second.unordered
    return Labels(
        first.length + second.length,
        (first.unordered + second.unordered) % HASH_RANGE,
        (first.ordered + second.ordered + shift) % HASH_RANGE,
        first.is_range and second.is_range,
    )


def check_labels(X: History, other: History, ours: Labels, theirs: Labels, name: str) -> None:
    """Refuse two inputs whose order is fixed, if their labels show that their rows differ."""
    if (ours.unordered, ours.ordered) == (theirs.unordered, theirs.ordered):
        return
    if ours.unordered == theirs.unordered:
        problem = (
            f"X and {name} have the same index in different orders (from_pandas sorts by it), and "
            f"rows are matched by position. {ONE_FRAME} If the positions are right, pass {name} "
            "as an array."
        )
        if not (ours.is_range or theirs.is_range):
            raise ValueError(problem)
        warn(problem)  # As in memory: a reset index does the same to rows that still match.
    elif _filtered_from_the_same_labels(X, other) and not (ours.is_range or theirs.is_range):
        raise ValueError(
            f"{_other_rows(name)} If the positions are right, pass {name} as an array."
        )


def _filtered_from_the_same_labels(X: History, other: History) -> bool:
    if not (X.is_filtered or other.is_filtered) or X.index.name != other.index.name:
        return False
    is_global = all(one.has_global_labels and not one.is_renumbered for one in (X, other))
    return is_global or X.sources == other.sources


def _other_rows(name: str) -> str:
    return (
        f"The index shows that X and {name} hold different rows, or the same rows in another "
        f"order, as when they are filtered or sampled apart. {ONE_FRAME}"
    )
