"""The same fits on Dask: workers scan their chunks into tables, and the tables add in a tree."""

import contextlib
import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np
from scipy import sparse
from sklearn.base import clone

from skewlearn._threads import blocks
from skewlearn._validation import checks
from skewlearn._validation.columns import (
    LABELS,
    NUMBERS,
    Format,
    as_objects,
    find_format,
    read_columns,
)
from skewlearn._validation.duplicates import hash_rows
from skewlearn._validation.frames import Column, as_table, check_columns, columns_of
from skewlearn._validation.weights import check_weights
from skewlearn.additive.base import fit_chunks, read_options
from skewlearn.additive.estimators import MultiscaleBoostRegressor
from skewlearn.additive.losses import SquaredError
from skewlearn.additive.sample import Chunks, Rows, make_rows
from skewlearn.papers.termwise import SingleScanRegressor, fit_tally, scan_chunk
from skewlearn.walsh.bits import check_bits

__all__ = ["fit"]

T = TypeVar("T")
BRANCHES = 4  # The tables that one task adds. Its worker holds them all, and they can be large.
JUDGED_CELLS = 10_000  # Distinct cells of a column: plenty to tell what it holds.


def fit(estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> Any:
    """Fit an estimator to a Dask array or DataFrame, and return it.

    Dask's current scheduler does the work, and any retries. Rows may be sorted, and chunks uneven
    or empty. If an array's columns are in several chunks, MDFT and DSS check and pack each where
    it lies, and send one bit for each value. They read X once; the booster reads it several times.

    Parameters
    ----------
    estimator : MDFTRegressor, DSSRegressor or MultiscaleBoostRegressor
        The booster must have `loss="squared_error"`. Its `groups` and `offset` need the rows in
        memory.
    X : Dask array or DataFrame
    y, sample_weight : Dask array or Series, or values in memory
        One value for each row of X, by position. Columns of the frame that X comes from are right
        after any merge, sort or filter.

    Raises
    ------
    ValueError
        If X and the values may be in different orders: Dask merges, shuffles, sorts or samples
        them apart, `from_pandas` sorts only one, or their indexes show different rows.

    Notes
    -----
    `persist` hides the steps before it. So persist the whole frame, and then take X and y from it.

    Examples
    --------
    >>> import dask.array as da
    >>> from skewlearn import DSSRegressor, distributed
    >>> X = da.from_array([[0], [0], [1]], chunks=2)
    >>> distributed.fit(DSSRegressor(), X, [1, 1, 5]).spectrum_[(0,)]
    -2.0
    """
    is_scan = isinstance(estimator, SingleScanRegressor)
    is_booster = isinstance(estimator, MultiscaleBoostRegressor)
    if not is_scan and not (is_booster and estimator.loss == "squared_error"):
        raise TypeError(
            f"distributed.fit cannot fit {estimator!r}. It supports MDFTRegressor, DSSRegressor "
            "and MultiscaleBoostRegressor with loss='squared_error'."
        )
    if not hasattr(X, "to_delayed") or X.ndim != 2:
        raise TypeError(
            "X must be a two-dimensional Dask array or a Dask DataFrame (install skewlearn[dask]). "
            "For data in memory, call the estimator's own fit."
        )
    return _fit(estimator, X, y, sample_weight)


@checks.atomic
def _fit(estimator: Any, X: Any, y: Any, sample_weight: Any) -> Any:
    no_rows = X._meta if hasattr(X, "columns") else np.empty((0, X.shape[1]))  # noqa: SLF001
    check_columns(estimator, no_rows, reset=True)
    fit_this_kind = _fit_booster if isinstance(estimator, MultiscaleBoostRegressor) else _fit_scan
    fit_this_kind(estimator, X, y, sample_weight)
    return estimator


def _fit_booster(estimator: Any, X: Any, y: Any, sample_weight: Any) -> None:
    is_frame = hasattr(X, "columns")
    chunks = _with_targets(X if is_frame else X.rechunk({1: -1}), y, sample_weight)
    formats = [Format(NUMBERS)] * X.shape[1]  # Every chunk must read a column in the same way.
    if any(dtype.kind not in "biuf" for dtype in (X.dtypes if is_frame else [X.dtype])):
        formats = [*map(find_format, chunks.reduce(_distinct_cells, _join_cells))] or formats
    estimator.link_, estimator.has_offset_ = "identity", False
    rows = chunks.map(functools.partial(_rows, formats))
    fit_chunks(estimator, rows, formats, SquaredError, read_options(estimator, formats))


def _fit_scan(estimator: Any, X: Any, y: Any, sample_weight: Any) -> None:
    chunks = _with_targets(X, y, sample_weight, estimator.binarize)
    scanner = clone(estimator)
    if not hasattr(X, "columns") and X.numblocks[1] > 1:
        scanner.binarize = None  # Each site has done that.
    tally = chunks.reduce(functools.partial(_scan, scanner))
    if not tally.n_rows:
        raise ValueError("There are no rows to fit. Give at least one a non-zero weight.")
    fit_tally(estimator, tally)


def _scan(scanner: Any, piece: tuple[Any, ...]) -> Any:
    with _in_one_chunk():
        return scan_chunk(scanner, *piece)


class _DaskChunks(Chunks):
    """Chunks whose pieces are Dask's delayed values."""

    def map(self, function: Callable[[Any], Any]) -> "_DaskChunks":
        from dask import delayed

        shared = delayed([function], traverse=False)  # Sent once, however many pieces there are.
        call = delayed(lambda boxed, piece: boxed[0](piece), name="scan")
        return _DaskChunks([call(shared, piece) for piece in self.pieces])

    def reduce(self, scan: Callable[[Any], T], combine: Callable[[T, T], T] = operator.add) -> T:
        from dask import delayed

        level, add = self.map(scan).pieces, delayed(functools.reduce)
        while len(level) > 1:
            level = [add(combine, level[group]) for group in blocks(len(level), BRANCHES)]
        return level[0].compute()


def _with_targets(X: Any, y: Any, weights: Any, binarize: float | None = None) -> _DaskChunks:
    """Each chunk of whole rows as (X, y, weights)."""
    from skewlearn._partitions import pair

    given = {"y": y} if weights is None else {"y": y, "sample_weight": weights}
    tables, pieces = pair(X, given, None if hasattr(X, "columns") else _whole_rows(X, binarize))
    ws = pieces.get("sample_weight", [None] * len(tables))
    return _DaskChunks(list(zip(tables, pieces["y"], ws, strict=True)))


def _whole_rows(X: Any, binarize: float | None) -> list[Any]:
    """An array's delayed chunks of rows. Chunks of columns are packed and joined."""
    from dask import delayed

    grid = X.to_delayed(optimize_graph=False)  # Fusing would make y compute X a second time.
    if grid.shape[1] == 1:
        return list(grid[:, 0])
    starts, pack, join = np.cumsum([0, *X.chunks[1]]).tolist(), delayed(_pack), delayed(_join)
    return [
        join([pack(*part, binarize) for part in zip(row, starts, strict=False)]) for row in grid
    ]


def _pack(block: Any, start: int, binarize: float | None) -> tuple[np.ndarray, int]:
    """What a site sends of its columns: their bits, eight rows to a byte."""
    if not block.shape[1]:
        return np.packbits(np.zeros(block.shape, bool), axis=0), block.shape[0]
    try:
        bits = check_bits(block, binarize, min_rows=0)
    except ValueError as error:
        raise ValueError(f"In the chunk that starts at column {start}: {error}") from None
    dense = bits.toarray() != 0 if sparse.issparse(bits) else bits
    return np.packbits(dense, axis=0), len(dense)


def _join(parts: list[tuple[np.ndarray, int]]) -> np.ndarray:
    packed = np.hstack([bits for bits, _ in parts])
    return np.unpackbits(packed, axis=0, count=parts[0][1]).view(bool)


def _distinct_cells(piece: tuple[Any, ...]) -> list[Column]:
    """Enough of each column of a chunk to judge its format, once joined with the other chunks'."""
    return list(map(_distinct, columns_of(as_table(piece[0])))) if piece[0].shape[0] else []


def _distinct(column: Column) -> Column:
    if column.cells.dtype.kind in "biufcmM":
        return column._replace(cells=column.cells[:1])
    cells = np.fromiter(set(column.cells.tolist()), object)
    return column._replace(cells=cells[np.argsort(hash_rows([cells]))[:JUDGED_CELLS]])


def _join_cells(first: list[Column], second: list[Column]) -> list[Column]:
    return [*map(_join_column, first, second)] or first or second


def _join_column(first: Column, second: Column) -> Column:
    parts = [first.cells, second.cells]
    if first.cells.dtype != second.cells.dtype:  # As when one chunk has only missing values.
        parts = [np.fromiter(as_objects(cells), object) for cells in parts]
    return _distinct(first._replace(cells=np.concatenate(parts)))


def _rows(formats: list[Format], piece: tuple[Any, ...]) -> Rows:
    X, y, weights = piece
    columns = [np.zeros(0, object if kind == LABELS else float) for kind, _ in formats]
    with _in_one_chunk():
        if n_rows := X.shape[0]:
            columns = read_columns(as_table(X), formats)
        weights = check_weights(weights, n_rows, all_zero=True)
        return make_rows(columns, checks.check_target(y, n_rows), weights)


@contextlib.contextmanager
def _in_one_chunk() -> Iterator[None]:
    """A worker does not know where its chunk starts, so say how an error's row is counted."""
    try:
        yield
    except ValueError as error:
        if " in row " not in str(error):
            raise
        raise ValueError(f"{error} (The row is counted from the start of its chunk.)") from None
