"""Align y and the weights with the partitions of a Dask X, or refuse if that cannot be checked.

Dask promises no order of a frame's rows: a shuffle, as in most merges and sorts, "is not
deterministic if done in parallel", and `from_pandas` sorts by the index. So rows are matched in
three ways only. Values may be made, partition by partition, from the same partitions as X. A frame
and a Series may have an index that shows the same rows. And arrays, which keep their order, go by
position. Only Dask's documented interface is used.
"""

import itertools
from typing import Any, NoReturn

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask import compute, delayed
from dask.base import is_dask_collection
from dask.optimization import cull

from skewlearn._validation.checks import check_target

BY_NAME = (
    "Make them columns of one Dask DataFrame, and pass their names, as in "
    'fit(model, frame, "y", "w").'
)


def align(X: Any, values: Any, name: str) -> list[Any]:
    """One delayed piece of the values for each chunk of X's rows."""
    if is_dask_collection(values) and _share_partitions(X, values):
        pieces, by_index = _chunks(values), False
    elif _is_frame(X) and not isinstance(values, da.Array):
        pieces, by_index = _cut_like_frame(X, values, name), True
    elif _is_plain_array(X) and (_is_plain_array(values) or not is_dask_collection(values)):
        return _cut_like_array(X, values, name)
    else:
        _refuse(name)
    check = delayed(_check_chunk)
    return [
        check(table, piece, name, by_index, place)
        for place, (table, piece) in enumerate(zip(_chunks(X), pieces, strict=True))
    ]


def _refuse(name: str) -> NoReturn:
    raise ValueError(
        f"Dask may reorder a frame's rows, and nothing shows that X and {name} hold the same rows "
        f"in the same order. {BY_NAME}"
    )


def _chunks(collection: Any) -> list[Any]:
    """Unoptimised, since optimising each collection would give it a shuffle of its own."""
    chunks = collection.to_delayed(optimize_graph=False)
    return chunks if _is_frame(collection) else list(chunks.reshape(len(chunks), -1)[:, 0])


def _share_partitions(X: Any, values: Any) -> bool:
    """Whether each chunk of both comes from one task, by steps that have no other input."""
    if len(ours := _chunks(X)) != len(theirs := _chunks(values)) or _is_plain_array(X):
        return False
    return _origins(ours) == _origins(theirs)


def _origins(chunks: list[Any]) -> list[Any]:
    """For each chunk, the last task before it that has several inputs, or none."""
    keys = [chunk.key for chunk in chunks]
    _, inputs = cull(dict(chunks[0].__dask_graph__()), keys)
    for place, key in enumerate(keys):
        while len(earlier := set(inputs[key]) - {key}) == 1:  # A persisted task lists itself.
            (key,) = earlier
        keys[place] = key
    return keys


def _cut_like_frame(X: Any, values: Any, name: str) -> list[Any]:
    if not is_dask_collection(values):
        return _cut(values, compute(*map(delayed(len), _chunks(X))), name)
    if X.known_divisions and values.known_divisions:
        if X.divisions[0] != values.divisions[0] or X.divisions[-1] != values.divisions[-1]:
            _refuse(name)
        values = values.repartition(divisions=X.divisions)
    return _chunks(values) if X.npartitions == values.npartitions else _refuse(name)


def _cut_like_array(X: Any, values: Any, name: str) -> list[Any]:
    if not is_dask_collection(values):
        return _cut(values, X.chunks[0], name)
    if values.shape not in (X.shape[:1], (X.shape[0], 1)):
        raise ValueError(
            f"X has {X.shape[0]} rows but {name} has shape {values.shape}. Give one value a row."
        )
    return _chunks(values.rechunk({0: X.chunks[0]}))


def _cut(values: Any, lengths: tuple[int, ...], name: str) -> list[pd.Series]:
    """Values in memory, in pieces. Those without an index are numbered from 0."""
    index = values.index if _is_pandas(values) else None
    rows = pd.Series(check_target(values, sum(lengths), name), index)
    return [rows.iloc[a:b] for a, b in itertools.pairwise(np.cumsum([0, *lengths]))]


def _check_chunk(table: Any, values: Any, name: str, by_index: bool, place: int) -> Any:
    """Return the values for one chunk of X, unless their number or index shows other rows."""
    if table.shape[0] != len(values):
        raise ValueError(
            f"A chunk of X has {table.shape[0]} rows, but that of {name} has {len(values)}, as "
            f"when they are filtered differently. {BY_NAME}"
        )
    if not (len(values) and _is_pandas(table) and _is_pandas(values)):
        return values
    ours, theirs = table.index, values.index
    is_same = ours.equals(theirs) or ours.astype(object).equals(theirs.astype(object))
    if by_index:  # A count that starts again in each chunk, or on one side, names no row.
        is_same &= ours.is_unique and _is_count(ours) == _is_count(theirs)
        is_same &= not (place and _is_count(ours) and ours[0] == 0)
    return values if is_same else _refuse(name)


def _is_plain_array(values: Any) -> bool:
    """Whether it is a Dask array that no frame was turned into.

    A frame leaves the lengths unknown, or a first layer with all of its own steps' tasks.
    """
    if not isinstance(values, da.Array):
        return False
    graph = values.__dask_graph__()
    firsts = [graph.layers[layer] for layer, inputs in graph.dependencies.items() if not inputs]
    steps = [{key[0] for key in layer if isinstance(key, tuple)} for layer in firsts]
    return not np.isnan(values.shape[0]) and all(len(names) <= 1 for names in steps)


def _is_frame(values: Any) -> bool:
    return isinstance(values, dd.DataFrame | dd.Series)


def _is_pandas(values: Any) -> bool:
    return isinstance(values, pd.DataFrame | pd.Series)


def _is_count(index: pd.Index) -> bool:
    return isinstance(index, pd.RangeIndex)
