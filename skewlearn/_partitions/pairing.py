"""Cut y and the weights where X is cut, or refuse them."""

import functools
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
from skewlearn._partitions.history import History, is_frame, may_be_sorted, trace
from skewlearn._shared import checks

Pieces = dict[str, list[Any]]  # For y and any weights, one delayed piece for each chunk of X.


def pair_with_frame(X: Any, given: dict[str, Any]) -> tuple[list[Any], Pieces]:
    """The delayed partitions of X, and the pieces of the given values that go with them."""
    ours = trace(X)
    histories = {name: trace(values) for name, values in given.items()}
    riders = [name for name in given if _rides_with(X, ours, given[name], histories[name])]
    parts = _bundles(X, ours, {name: (given[name], histories[name].index) for name in riders})
    tables = [part["X"] for part in parts]
    pieces = {name: [part[name] for part in parts] for name in riders}

    @functools.cache  # This costs a pass over X.
    def summaries() -> tuple[order.Labels, ...]:
        return compute(*(delayed(order.summarise)(part["index"]) for part in parts))

    for name in (name for name in given if name not in riders):
        values, theirs = given[name], histories[name]
        refusal = order.find_moves(ours, theirs, name)
        if refusal and not order.labels_can_prove(ours, theirs):
            raise ValueError(refusal)
        lengths = tuple(summary.length for summary in summaries())
        if refusal:
            pieces[name] = _cut_with_proof(values, tables, lengths, name, refusal)
            continue
        pieces[name] = _cut(values, lengths, name)
        if theirs.index is not None:
            labels = functools.reduce(order.join, summaries())
            order.check_labels(ours, theirs, labels, _summarise(theirs.index), name)
    return tables, pieces


def pair_with_array(X: Any, tables: list[Any], given: dict[str, Any]) -> Pieces:
    """The pieces of the given values that go with `tables`, the delayed chunks of X's rows."""
    ours, pieces = trace(X), {}

    @functools.cache  # This can cost a pass over X.
    def lengths() -> tuple[int, ...]:
        if np.isnan(X.shape[0]):
            return compute(*(delayed(np.shape)(table)[0] for table in tables))
        return X.chunks[0]

    for name, values in given.items():
        theirs = trace(values)
        is_cut_alike = isinstance(values, da.Array) and values.chunks[0] == X.chunks[0]
        if is_cut_alike and values.shape[1:] in ((), (1,)) and ours.shuffles == theirs.shuffles:
            blocks = values.to_delayed(optimize_graph=False).flat
            check = delayed(_checked_block)
            pieces[name] = [check(*pair, name) for pair in zip(tables, blocks, strict=True)]
            continue
        if refusal := order.find_moves(ours, theirs, name):
            raise ValueError(refusal)
        is_unsorted = (
            isinstance(theirs.index, pd.Index) and not theirs.index.is_monotonic_increasing
        )
        if is_unsorted and may_be_sorted(X):
            raise ValueError(order.sorted_apart("from_pandas", "X", name))
        pieces[name] = _cut(values, lengths(), name)
    return pieces


def _rides_with(X: Any, ours: History, values: Any, theirs: History) -> bool:
    """Whether each partition of the values is made from the same partition as that of X."""
    if not is_frame(values) or values.npartitions != X.npartitions:
        return False
    return ours.moves == theirs.moves and are_co_aligned(X.expr, values.expr)


def _bundles(X: Any, ours: History, riders: dict[str, tuple[Any, Any]]) -> list[Any]:
    """Each partition of X with its riders, from one graph, so that a shuffle runs once for all."""
    inputs = [X, ours.index, *itertools.chain.from_iterable(riders.values())]
    options = {"meta": X._meta, "enforce_metadata": False, "clear_divisions": True}
    plain = dd.map_partitions(_bundle, *inputs, names=tuple(riders), **options).expr
    # Simplifying drops unused columns. A full optimisation would also merge the partitions of X
    # and of y in different ways.
    simple = plain.simplify()
    if ours.moves and len({trace(new_collection(one)).moves for one in simple.dependencies()}) > 1:
        simple = plain  # It gave each input a shuffle of its own.
    # As one task, X and y cannot come from different attempts when a worker dies.
    fused = optimize_blockwise_fusion(simple.lower_completely())
    return new_collection(fused).to_delayed(optimize_graph=False)


def _bundle(table: Any, index: pd.Index, *riders: Any, names: tuple[str, ...]) -> dict[str, Any]:
    bundle = {"X": table, "index": index}
    for name, values, labels in zip(names, riders[::2], riders[1::2], strict=True):
        order.check_partition(index, labels, name)
        bundle[name] = values
    return bundle


def _checked_block(table: Any, values: Any, name: str) -> Any:
    order.check_lengths(table.shape[0], len(values), name)
    return values


def _summarise(index: Any) -> order.Labels:
    parts = index.to_delayed() if is_dask_collection(index) else [index]
    summaries = [delayed(order.summarise)(part) for part in parts]
    return functools.reduce(order.join, compute(*summaries))


def _cut_with_proof(
    values: Any, tables: list[Any], lengths: tuple[int, ...], name: str, refusal: str
) -> list[Any]:
    """Pieces that compare their labels with X's whenever they are read, as each read can differ."""
    if is_frame(values):
        parts = values.simplify().to_delayed(optimize_graph=False)
    else:
        checks.check_target(values, sum(lengths), name)
        edges = itertools.pairwise(np.cumsum([0, *lengths]))
        parts = [values.iloc[start:stop] for start, stop in edges]
    if len(parts) != len(tables):
        raise ValueError(refusal)
    prove = delayed(order.prove_by_labels)
    return [prove(table, part, refusal) for table, part in zip(tables, parts, strict=True)]


def _cut(values: Any, lengths: tuple[int, ...], name: str) -> list[Any]:
    """One value a row, in delayed pieces of these lengths."""
    if not hasattr(values, "to_delayed"):
        values = da.from_array(checks.check_target(values, sum(lengths), name))
    elif is_frame(values):
        values = values.astype(float).to_dask_array()
    if np.isnan(values.shape[0]):
        values = values.copy().compute_chunk_sizes()
    if values.shape not in ((sum(lengths),), (sum(lengths), 1)):
        raise ValueError(
            f"X has {sum(lengths)} rows but {name} has shape {values.shape}. Give one value a row."
        )
    return list(values.rechunk({0: lengths}).to_delayed(optimize_graph=False).flat)
