"""Align y and the weights with the partitions of a Dask X, or refuse if their orders may differ.

Rows are matched by position, and an index serves only to check that. Dask's documentation gives two
causes of misalignment. A shuffle, as in most merges and sorts, "is not deterministic if done in
parallel", and Dask may run one for X and another for y. And `from_pandas` sorts by the index. Where
neither shows, as after `persist`, only the index can reveal it.
"""

import bisect
import itertools
import re
from collections.abc import Iterator
from typing import Any

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask import compute, delayed
from dask._task_spec import DataNode, Task
from dask.base import is_dask_collection
from dask.dataframe.dask_expr import new_collection
from dask.dataframe.dask_expr._expr import are_co_aligned, optimize_blockwise_fusion
from dask.dataframe.dask_expr.io import FromPandas

from skewlearn._validation import checks

Pieces = dict[str, list[Any]]  # For y and any weights, one delayed piece for each chunk of X.

ONE_FRAME = (
    'Pass them as columns of one Dask DataFrame, as in fit(model, frame[columns], frame["y"]).'
)
# The tasks that move rows. An array keeps nothing but its tasks, so they are known by name.
MOVING_TASK = re.compile(
    r"((disk|task|simple|p2p)shuffle|hashjoinp2p|broadcastjoin|blockwisemerge|sort_index|sample"
    r"|stackpartitioninterleaved)-[0-9a-f]{32}"
)
SORTING_FUNCTION = "SortValuesBlockwise.operation"  # Its task's name does not tell.


def pair(X: Any, given: dict[str, Any], tables: list[Any] | None) -> tuple[list[Any], Pieces]:
    """The delayed chunks of X's rows, and the pieces of the given values that go with them.

    An array comes with those chunks, as `tables`. A frame's are made here.
    """
    columns = {name: values for name, values in given.items() if _is_one_frame(X, values)}
    apart = {name: values for name, values in given.items() if name not in columns}
    for name, values in apart.items():
        check_steps(X, values, name)
    checks.check_row_order(*map(in_memory, [X, apart.get("y"), apart.get("sample_weight")]))

    # Optimising a collection by itself gives it a shuffle of its own.
    may_optimise = not (apart and moves(X))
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
    check = delayed(check_chunk)
    return tables, {
        name: [check(table, piece, name) for table, piece in zip(tables, pieces[name], strict=True)]
        for name in given
    }


def _is_one_frame(X: Any, values: Any) -> bool:
    """Whether each partition of the values is made from the same partition as that of X."""
    if not (is_frame(X) and is_frame(values) and X.npartitions == values.npartitions):
        return False
    return are_co_aligned(X.expr, values.expr) and moves(X) == moves(values)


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
        rows = pd.Series(numbers, values.index).iloc if is_pandas(values) else numbers
        return [rows[start:stop] for start, stop in spans]

    if is_frame(values):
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
    if not is_pandas(parts[0]):
        return (parts[0] if len(parts) == 1 else np.concatenate(parts))[start:stop]
    only_counts = all(is_count(part.index) for part in parts)
    return pd.concat(parts, ignore_index=only_counts).iloc[start:stop]


def check_steps(X: Any, values: Any, name: str) -> None:
    """Refuse values if Dask moves their rows and those of X apart."""
    ours, theirs = _persisted_merges(X), _persisted_merges(values)
    if moves(X) != moves(values) or (ours and theirs and ours != theirs):
        raise ValueError(
            "Dask moves the rows (in a merge, shuffle, sort, set_index or sample), and promises "
            f"no order that X and {name} share. {ONE_FRAME} To persist them or to use arrays, "
            "first call frame = frame.persist(), and take them all from that."
        )
    for who, one, other in [("X", X, values), (name, values, X)]:
        if may_be_sorted(one) and not (may_be_sorted(other) or _looks_sorted(other)):
            raise ValueError(
                f"from_pandas sorts the rows of {who} by their index, so X and {name} may be in "
                f"different orders. {ONE_FRAME} Or call from_pandas with sort=False, and pass "
                "that frame, not its values."
            )


def check_chunk(table: Any, values: Any, name: str) -> Any:
    """Return the values for one chunk of X, unless their number or index shows other rows."""
    if table.shape[0] != len(values):
        raise ValueError(
            f"A chunk of X has {table.shape[0]} rows, but that of {name} has {len(values)}, as "
            f"when they are filtered differently. {ONE_FRAME}"
        )
    if not (is_pandas(table) and is_pandas(values)):
        return values
    if table.index.dtype == "string" and values.index.dtype == object:  # Dask converts text.
        values = values.set_axis(values.index.astype(table.index.dtype))
    if _differ(table.index, values.index):
        raise ValueError(
            f"The index shows that X and {name} hold different rows, or the same rows in another "
            f"order. {ONE_FRAME} If the positions are right, reset the index of {name}."
        )
    return values


def moves(values: Any) -> set[str]:
    """The names of the tasks that will move the rows. One name is one order, within one pass."""
    return {name for name, task in _tasks(values) if _is_move(name, task)}


def may_be_sorted(values: Any) -> bool:
    """Whether from_pandas changes their order. An array no longer tells, so it may only seem so."""
    if isinstance(values, da.Array):
        return _looks_sorted(values)
    return any(
        step.sort and not step.operand("frame").index.is_monotonic_increasing
        for step in _from_pandas(values)
    )


def in_memory(values: Any) -> Any:
    """The one pandas object that the values are, or were cut from without a sort, or else None."""
    if is_pandas(values):
        return values
    steps = _from_pandas(values)
    is_plain = len(steps) == 1 and steps[0].npartitions == values.npartitions
    return steps[0].operand("frame") if is_plain and not may_be_sorted(values) else None


def is_frame(values: Any) -> bool:
    """Whether it is a Dask DataFrame or Series."""
    return isinstance(values, dd.DataFrame | dd.Series)


def is_pandas(values: Any) -> bool:
    """Whether it is a pandas DataFrame or Series."""
    return isinstance(values, pd.DataFrame | pd.Series)


def is_count(index: pd.Index) -> bool:
    """Whether it only counts the rows, as after read_csv or reset_index, and so names none."""
    return isinstance(index, pd.RangeIndex) and index.step == 1


def _differ(one: pd.Index, other: pd.Index) -> bool:
    if one.empty or one.equals(other):
        return False
    counts = [index for index in (one, other) if is_count(index)]
    # A count from 0 may be a reset. Any other, found again in a new order, was the rows' labels.
    return not counts or (counts[0].start != 0 and set(one) == set(other))


def _looks_sorted(values: Any) -> bool:
    """Whether the pandas objects that they are made from have an index such as a sort leaves."""
    stored = [task.value for _, task in _tasks(values) if isinstance(task, DataNode)]
    indexes = [part.index for part in [values, *stored] if is_pandas(part) and len(part)]
    if all(map(is_count, indexes)):
        return False
    has_one_label = len({label for index in indexes for label in index[[0, -1]]}) == 1
    return all(index.is_monotonic_increasing for index in indexes) and not has_one_label


def _from_pandas(values: Any) -> list[Any]:
    return list(values.expr.find_operations(FromPandas)) if is_frame(values) else []


def _persisted_merges(values: Any) -> set[str]:
    """Persisted data is named after its last steps, so a merge among them may still show."""
    stored = {name for name, task in _tasks(values) if not isinstance(task, Task | tuple)}
    return {name for name in stored if "blockwisemerge" in name}


def _is_move(name: str, task: Any) -> bool:
    if not isinstance(task, Task | tuple):
        return False  # It was persisted, and keeps the order that it has.
    function = getattr(getattr(task, "func", None), "__qualname__", None)
    return bool(MOVING_TASK.fullmatch(name)) or function == SORTING_FUNCTION


def _tasks(values: Any) -> Iterator[tuple[str, Any]]:
    """Each task with its name, and those that Dask has fused inside it. Data in memory has none."""
    graphs = [values.__dask_graph__()] if is_dask_collection(values) else []
    while graphs:
        for key, task in graphs.pop().items():
            yield str(key[0] if isinstance(key, tuple) else key), task
            if isinstance(task, Task) and task.args and isinstance(task.args[0], dict):
                graphs.append(task.args[0])
