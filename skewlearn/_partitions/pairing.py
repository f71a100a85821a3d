"""Cut y and the weights where X is cut."""

import bisect
import itertools
from typing import Any

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask import compute, delayed
from dask.base import is_dask_collection
from dask.dataframe.dask_expr import new_collection
from dask.dataframe.dask_expr._expr import are_co_aligned, optimize_blockwise_fusion

from skewlearn._partitions import order
from skewlearn._shared import checks

Pieces = dict[str, list[Any]]  # For y and any weights, one delayed piece for each chunk of X.


def pair(X: Any, given: dict[str, Any], tables: list[Any] | None) -> tuple[list[Any], Pieces]:
    """The delayed chunks of X's rows, and the pieces of the given values that go with them.

    An array comes with those chunks, as `tables`. A frame's are made here.
    """
    columns = {name: values for name, values in given.items() if _is_one_frame(X, values)}
    apart = {name: values for name, values in given.items() if name not in columns}
    for name, values in apart.items():
        order.check_steps(X, values, name)
    checks.check_row_order(*map(order.in_memory, [X, apart.get("y"), apart.get("sample_weight")]))

    # Optimising a collection by itself gives it a shuffle of its own.
    may_optimise = not (apart and order.moves(X))
    pieces: Pieces = {}
    if tables is None:
        tables, *others = _partitions([X, *columns.values()], may_optimise)
        pieces = dict(zip(columns, others, strict=True))
    lengths = None
    for name, values in apart.items():
        if _is_cut_alike(X, values):
            pieces[name] = list(values.to_delayed(optimize_graph=False).flat)
        else:
            lengths = lengths or _lengths(X, tables)
            pieces[name] = _cut(values, lengths, name, may_optimise)
    check = delayed(order.check_chunk)
    return tables, {
        name: [check(table, piece, name) for table, piece in zip(tables, pieces[name], strict=True)]
        for name in given
    }


def _is_one_frame(X: Any, values: Any) -> bool:
    """Whether each partition of the values is made from the same partition as that of X."""
    if not (order.is_frame(X) and order.is_frame(values) and X.npartitions == values.npartitions):
        return False
    return are_co_aligned(X.expr, values.expr) and order.moves(X) == order.moves(values)


def _is_cut_alike(X: Any, values: Any) -> bool:
    are_arrays = isinstance(X, da.Array) and isinstance(values, da.Array)
    return are_arrays and values.chunks in (X.chunks[:1], (X.chunks[0], (1,)))


def _partitions(frames: list[Any], may_optimise: bool) -> list[list[Any]]:
    """The delayed partitions of each, from one graph, so that a shuffle runs once for them all."""
    options = {"meta": pd.DataFrame(), "enforce_metadata": False, "clear_divisions": True}
    joint = dd.map_partitions(_together, *frames, **options).expr
    if may_optimise:
        # This drops unused columns. A full optimisation would also merge small files, in one way
        # for X and in another for y.
        simple = joint.simplify()
        first, *rest = map(new_collection, simple.dependencies())
        if all(_is_one_frame(first, other) for other in rest):
            joint = simple
    # As one task, X and y cannot come from different attempts when a worker dies.
    fused = optimize_blockwise_fusion(joint.lower_completely())
    parts = new_collection(fused).to_delayed(optimize_graph=False)
    return [[part[which] for part in parts] for which in range(len(frames))]


def _together(*partitions: Any) -> tuple[Any, ...]:
    return partitions


def _lengths(collection: Any, parts: list[Any]) -> tuple[int, ...]:
    """The rows in each part. Unless an array knows them, this costs a pass."""
    if isinstance(collection, da.Array) and not np.isnan(collection.shape[0]):
        return collection.chunks[0]
    return compute(*(delayed(np.shape)(part)[0] for part in parts))


def _cut(values: Any, lengths: tuple[int, ...], name: str, may_optimise: bool) -> list[Any]:
    """One value a row, in pieces of these lengths, with any index that the values have."""
    spans = list(itertools.pairwise(np.cumsum([0, *lengths]).tolist()))
    if not is_dask_collection(values):
        numbers = checks.check_target(values, sum(lengths), name)
        rows = pd.Series(numbers, values.index).iloc if order.is_pandas(values) else numbers
        return [rows[start:stop] for start, stop in spans]

    if order.is_frame(values):
        parts = values.to_delayed(optimize_graph=may_optimise)
    else:
        parts = list(values.to_delayed(optimize_graph=False).flat)
    has_one_column = values.shape[1:] in ((), (1,))
    edges = np.cumsum([0, *_lengths(values, parts)]).tolist()
    if edges[-1] != sum(lengths) or not has_one_column:
        shape = (edges[-1], *values.shape[1:])
        raise ValueError(
            f"X has {sum(lengths)} rows but {name} has shape {shape}. Give one value a row."
        )
    pieces = []
    for start, stop in spans:
        first = min(bisect.bisect_right(edges, start), len(parts)) - 1
        last = max(bisect.bisect_left(edges, stop), first + 1)
        pieces.append(delayed(_slice)(parts[first:last], start - edges[first], stop - edges[first]))
    return pieces


def _slice(parts: list[Any], start: int, stop: int) -> Any:
    """These rows of the parts, laid end to end."""
    if not order.is_pandas(parts[0]):
        return (parts[0] if len(parts) == 1 else np.concatenate(parts))[start:stop]
    only_counts = all(order.is_count(part.index) for part in parts)
    return pd.concat(parts, ignore_index=only_counts).iloc[start:stop]
