"""What Dask does to the rows of a collection, read from its expression and from its tasks."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import dask.dataframe as dd
import pandas as pd
from dask.base import is_dask_collection, tokenize
from dask.dataframe.dask_expr import _expr, _groupby, _reductions, _shuffle, new_collection
from dask.dataframe.dask_expr._concat import Concat
from dask.dataframe.dask_expr._indexing import LocBase, LocUnknown
from dask.dataframe.dask_expr._merge import Merge
from dask.dataframe.dask_expr.io.io import FromPandas
from dask.task_spec import DataNode, Task

# An array keeps no expression, so shuffles are known by the names of the tasks that end them.
SHUFFLE_TASK = re.compile(r"(disk|task|simple|p2p)shuffle|hashjoinp2p|broadcastjoin")
VALUES_TASK = re.compile(r"(^|-)values-")  # Of `values` and `to_dask_array`.

# The steps that can change the order without a shuffle, by the names that a user knows.
SORTS = {
    _shuffle.SetIndex: "set_index",
    _shuffle.SortValues: "sort_values",
    _groupby.GroupByApplyConcatApply: "groupby",
    _groupby.GroupByReduction: "groupby",
    _groupby.GroupByApply: "groupby",
    _reductions.ApplyConcatApply: "drop_duplicates or another reduction",
}
FILTERS = (
    _expr.Filter,
    _expr.FilterAlign,
    _expr.Query,
    _expr.DropnaFrame,
    _expr.DropnaSeries,
    _expr.Sample,
    LocBase,
    LocUnknown,
)
ROW_BY_ROW = (_expr.Elemwise, _shuffle.SetIndexBlockwise)


@dataclass
class History:
    """What is known of the rows of one input. An array in memory has the defaults."""

    shuffles: frozenset[str] = frozenset()  # Their order can change from one run to the next.
    sorts: dict[str, Any] = field(default_factory=dict)  # The other steps that move rows, by token.
    index: Any = None  # The rows' labels, as they were before any last reset_index.
    sources: frozenset[str] = frozenset()
    is_filtered: bool = False
    is_numbered: bool = False  # It began with pandas' default labels, which are only positions.
    is_renumbered: bool = False  # Some step numbered the rows of each partition afresh.
    has_global_labels: bool = False  # Unlike those of CSV files, which each start again from 0.
    hides_sorts: bool = False  # It is an array made from a frame, whose steps are lost.

    @property
    def moves(self) -> frozenset[str]:
        """Every step that can change the order."""
        return self.shuffles.union(self.sorts)


def trace(values: Any) -> History:
    """The history of a Dask collection, or of values in memory."""
    if isinstance(values, pd.Series | pd.DataFrame):
        is_numbered = is_default(values.index)
        return History(index=values.index, is_numbered=is_numbered, has_global_labels=True)
    if not is_dask_collection(values):
        return History()
    tasks = _running_tasks(values)
    shuffles = frozenset(filter(SHUFFLE_TASK.search, tasks))
    if not is_frame(values):
        return History(shuffles, hides_sorts=any(map(VALUES_TASK.search, tasks)))
    steps = list(_steps(values.expr))
    given = [step.operand("frame").index for step in steps if isinstance(step, FromPandas)]
    return History(
        shuffles,
        sorts={_token(step): step for step in steps if sort_name(step)},
        index=getattr(new_collection(_last_change_of_rows(values.expr)), "index", None),
        sources=frozenset(step._name for step in steps if not step.dependencies()),
        is_filtered=any(isinstance(step, FILTERS) for step in steps),
        is_numbered=any(map(is_default, given)),
        is_renumbered=any(map(_renumbers, steps)),
        has_global_labels=values.known_divisions or bool(given),
    )


def is_frame(values: Any) -> bool:
    """Whether it is a Dask DataFrame or Series."""
    return isinstance(values, dd.DataFrame | dd.Series)


def is_default(index: pd.Index) -> bool:
    """Whether it is 0, 1, 2, ... as pandas makes it, and so says nothing of which row is which."""
    is_range = isinstance(index, pd.RangeIndex) and (index.start, index.step) == (0, 1)
    return is_range and index.name is None


def sort_name(step: Any) -> str | None:
    """What a user calls this step, if it can change the order of the rows."""
    if isinstance(step, FromPandas):
        sorts = step.sort and not step.operand("frame").index.is_monotonic_increasing
        return "from_pandas" if sorts else None
    if isinstance(step, Merge):
        is_lookup = step.left.npartitions >= step.right.npartitions
        keeps_left_order = is_lookup and step.how not in ("right", "outer")
        return None if keeps_left_order or step.known_divisions else "merge"
    return next((name for kind, name in SORTS.items() if isinstance(step, kind)), None)


def is_idle(sort: Any) -> bool:
    """Whether it is a set_index on a column that is in order already. This reads that column."""
    if not isinstance(sort, _shuffle.SetIndex):
        return False
    return bool(new_collection(sort.other).is_monotonic_increasing.compute())


def may_be_sorted(array: Any) -> bool:
    """Whether an array is made from partitions that look as if from_pandas had sorted them."""
    stored = [task.value for task in array.dask.values() if isinstance(task, DataNode)]
    indexes = [part.index for part in stored if isinstance(part, pd.Series | pd.DataFrame)]
    is_in_order = all(index.is_monotonic_increasing for index in indexes)
    return is_in_order and not all(isinstance(index, pd.RangeIndex) for index in indexes)


def _running_tasks(collection: Any) -> set[str]:
    """The names of its tasks. What was persisted is data, and keeps the order that it has."""
    graph = collection.__dask_graph__()
    keys = [key for key, task in graph.items() if isinstance(task, Task | tuple)]
    return {str(key[0] if isinstance(key, tuple) else key) for key in keys}


def _steps(step: Any) -> Iterator[Any]:
    """The steps that the rows pass through, from the last to the first."""
    waiting = [step]
    while waiting:
        yield (step := waiting.pop())
        if isinstance(step, Concat):
            waiting += step.dependencies()
        elif step.dependencies():
            waiting.append(_main_input(step))


def _main_input(step: Any) -> Any:
    """The input whose rows a step follows. Any others are means, masks or tables to look up."""
    return max(step.dependencies(), key=lambda source: (source.ndim > 0, source.npartitions))


def _last_change_of_rows(step: Any) -> Any:
    while isinstance(step, ROW_BY_ROW):
        step = _main_input(step)
    return step


def _token(sort: Any) -> str:
    if isinstance(sort, FromPandas):  # It sorts two frames with one index in the same way.
        return tokenize(sort.operand("frame").index)
    return sort._name


def _renumbers(step: Any) -> bool:
    if isinstance(step, Merge):
        return not step.known_divisions
    ignores_index = "ignore_index" in step._parameters and step.operand("ignore_index")
    return ignores_index or isinstance(step, _expr.ResetIndex)
