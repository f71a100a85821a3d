"""The same fits on Dask: workers scan their chunks into tables, and the tables add in a tree."""

import contextlib
import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone

from skewlearn._threads import Chunks, blocks
from skewlearn._validation import checks
from skewlearn._validation.columns import LABELS, NUMBERS, Format, find_format, read_columns
from skewlearn._validation.diagnostics import describe_outliers
from skewlearn._validation.frames import as_table, check_columns, columns_of
from skewlearn._validation.labels import factorize
from skewlearn._validation.weights import check_weights
from skewlearn.additive.base import fit_chunks, read_options
from skewlearn.additive.estimators import MultiscaleBoostRegressor
from skewlearn.additive.losses import SquaredError
from skewlearn.additive.sample import Rows, make_rows
from skewlearn.papers.termwise import SingleScanRegressor, fit_tally, scan_chunk
from skewlearn.scan.rows import check_rows
from skewlearn.sparse import data
from skewlearn.sparse.estimator import SparseFourierRegressor, fit_sparse
from skewlearn.walsh.bits import check_bits, to_csr

__all__ = ["fit"]

T = TypeVar("T")
BRANCHES = 4  # The tables that one task adds. Its worker holds them all, and they can be large.
JUDGED_CELLS = 10_000  # Distinct cells of a column: plenty to tell what it holds.
WITHIN_CHUNK = "(The row is counted from the start of its chunk.)"


def fit(estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> Any:
    """Fit an estimator to a Dask array or DataFrame, and return it.

    Dask's current scheduler does the work, and any retries. Rows may be sorted, and chunks uneven
    or empty. If an array's columns are in several chunks, the estimators of bits check and pack
    each where it lies, and send one bit for each value. MDFT and DSS read X once. The sparse fit
    and the booster read it several times, and show their progress if `verbose`.

    Parameters
    ----------
    estimator : SparseFourierRegressor, MDFTRegressor, DSSRegressor or MultiscaleBoostRegressor
        The booster must have `loss="squared_error"`. Its `groups` and `offset` need the rows in
        memory.
    X : Dask array or DataFrame
    y, sample_weight : column name, Dask array or Series, or values in memory
        Names are of columns of the frame X, whose other columns are the features. They are right
        after any merge, sort or filter, and let Dask skip the columns that are not used. With an
        array X, arrays and values in memory go by position.

    Raises
    ------
    ValueError
        If nothing shows that X and the values are in one order. A frame needs names, columns taken
        straight from the same frame, or a Series with the same index. So does an array made from a
        frame.

    Notes
    -----
    Past 65,536 distinct rows, the sparse fit cannot merge copies of a row. It sees if most rows are
    repeated, as in a table written out twice, but copies of a few rows count as observations.

    `persist` hides the steps before it. So persist the whole frame, and not arrays made from it.

    Examples
    --------
    >>> import dask.array as da
    >>> from skewlearn import DSSRegressor, distributed
    >>> X = da.from_array([[0], [0], [1]], chunks=2)
    >>> distributed.fit(DSSRegressor(), X, [1, 1, 5]).spectrum_[(0,)]
    -2.0
    """
    takes_bits = isinstance(estimator, SingleScanRegressor | SparseFourierRegressor)
    is_booster = isinstance(estimator, MultiscaleBoostRegressor)
    if not takes_bits and not (is_booster and estimator.loss == "squared_error"):
        raise TypeError(
            f"distributed.fit cannot fit {estimator!r}. It supports SparseFourierRegressor, "
            "MDFTRegressor, DSSRegressor and MultiscaleBoostRegressor with loss='squared_error'."
        )
    if not hasattr(X, "to_delayed") or X.ndim != 2:
        raise TypeError(
            "X must be a two-dimensional Dask array or a Dask DataFrame (install skewlearn[dask]). "
            "For data in memory, call the estimator's own fit."
        )
    return _fit(estimator, X, y, sample_weight)


@checks.atomic
def _fit(estimator: Any, X: Any, y: Any, sample_weight: Any) -> Any:
    given = {"y": y} if sample_weight is None else {"y": y, "sample_weight": sample_weight}
    names = {role: value for role, value in given.items() if np.isscalar(value)}
    for role, name in names.items():
        if name not in getattr(X, "columns", ()):
            raise ValueError(f"{role}={name!r} is not a column of X. Give a name, or the values.")
    if is_frame := hasattr(X, "columns"):
        dtypes = X.dtypes.drop(list(names.values()))
        check_columns(estimator, pd.DataFrame(columns=dtypes.index), reset=True)
    else:
        dtypes = [X.dtype]
        check_columns(estimator, np.empty((0, X.shape[1])), reset=True)

    if isinstance(estimator, MultiscaleBoostRegressor):
        chunks = _with_targets(X if is_frame else X.rechunk({1: -1}), given, names)
        outliers = _fit_booster(estimator, chunks, all(one.kind in "biuf" for one in dtypes))
    else:
        chunks = _with_targets(X, given, names, estimator.binarize)
        is_packed = not is_frame and X.numblocks[1] > 1  # Then each site has binarized its part.
        fit_bits = _fit_scan if isinstance(estimator, SingleScanRegressor) else _fit_sparse
        outliers = fit_bits(estimator, chunks, None if is_packed else estimator.binarize)
    checks.warn(outliers and f"{outliers} {WITHIN_CHUNK}")
    return estimator


def _fit_booster(estimator: Any, chunks: Chunks, is_numeric: bool) -> str:
    formats = [Format(NUMBERS)] * estimator.n_features_in_
    if not is_numeric:  # Every chunk must read a column in the same way.
        formats = [*map(find_format, chunks.reduce(_distinct_cells, _join_cells))] or formats
    estimator.link_, estimator.has_offset_ = "identity", False
    rows = chunks.map(functools.partial(_rows, formats))
    fit_chunks(estimator, rows, formats, SquaredError, read_options(estimator, formats))
    return chunks.reduce(functools.partial(_outliers, formats), _first)


def _fit_sparse(estimator: Any, chunks: Chunks, binarize: float | None) -> str:
    outliers = ""

    def first_pass() -> data.Summary:
        nonlocal outliers
        summary, outliers = chunks.reduce(
            functools.partial(_summarise, binarize),
            lambda a, b: (data.combine(a[0], b[0]), _first(a[1], b[1])),
        )
        return summary

    fit_sparse(estimator, chunks.map(functools.partial(_bits, binarize, None)), first_pass)
    return outliers


def _summarise(binarize: float | None, piece: tuple[Any, ...]) -> tuple[data.Summary, str]:
    outliers: list[str] = []
    return data.summarise(_bits(binarize, outliers.append, piece)), outliers[0]


def _bits(binarize: float | None, report: Any, piece: tuple[Any, ...]) -> data.Checked:
    with _in_one_chunk():
        X, y, weights = piece
        bits, y, weights = check_rows(X, y, weights, binarize, empty=True, report=report)
    return to_csr(bits), y, weights


def _fit_scan(estimator: Any, chunks: Chunks, binarize: float | None) -> str:
    scanner = clone(estimator).set_params(binarize=binarize)
    tally, outliers = chunks.reduce(
        functools.partial(_scan, scanner), lambda a, b: (a[0] + b[0], _first(a[1], b[1]))
    )
    if not tally.n_rows:
        raise ValueError("There are no rows to fit. Give at least one a non-zero weight.")
    fit_tally(estimator, tally)
    return outliers


def _scan(scanner: Any, piece: tuple[Any, ...]) -> tuple[Any, str]:
    outliers: list[str] = []
    with _in_one_chunk():
        return scan_chunk(scanner, *piece, report=outliers.append), outliers[0]


def _first(one: str, other: str) -> str:
    return one or other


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


def _with_targets(
    X: Any, given: dict[str, Any], names: dict[str, Any], binarize: float | None = None
) -> _DaskChunks:
    """Each chunk of whole rows as (X, y, weights)."""
    from dask import delayed

    from skewlearn._partitions import align

    apart = {role: align(X, given[role], role) for role in given if role not in names}
    is_frame = hasattr(X, "columns")
    tables = X.to_delayed(optimize_graph=not apart) if is_frame else _whole_rows(X, binarize)
    split = delayed(functools.partial(_split, names), name="split")
    return _DaskChunks(
        [
            split(table, **{role: pieces[place] for role, pieces in apart.items()})
            for place, table in enumerate(tables)
        ]
    )


def _split(names: dict[str, Any], table: Any, **values: Any) -> tuple[Any, ...]:
    values |= {role: table[name] for role, name in names.items()}
    features = table.drop(columns=list(names.values())) if names else table
    return features, values["y"], values.get("sample_weight")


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


def _distinct_cells(piece: tuple[Any, ...]) -> list[pd.Series]:
    """Enough of each column of a chunk to judge its format, once joined with the other chunks'."""
    return list(map(_distinct, columns_of(as_table(piece[0])))) if piece[0].shape[0] else []


def _distinct(column: pd.Series) -> pd.Series:
    if column.dtype.kind in "biufcmM" or isinstance(column.dtype, pd.CategoricalDtype):
        return column.dropna().iloc[:1]
    cells = pd.Series(factorize(column)[1], name=column.name, dtype=object)
    hashes = pd.util.hash_array(cells.map(ascii).to_numpy(object))  # The same in any chunks.
    return cells.iloc[np.argsort(hashes)[:JUDGED_CELLS]]


def _join_cells(first: list[pd.Series], second: list[pd.Series]) -> list[pd.Series]:
    return [*map(_join_column, first, second)] or first or second


def _join_column(first: pd.Series, second: pd.Series) -> pd.Series:
    if first.empty:  # As when a chunk has only missing values, which have no type.
        return second
    if second.empty or isinstance(first.dtype, pd.CategoricalDtype):
        return first
    return _distinct(pd.concat([first, second]))


def _read(formats: list[Format], piece: tuple[Any, ...]) -> tuple[Any, ...]:
    X, y, weights = piece
    columns = [np.zeros(0, object if one.kind == LABELS else float) for one in formats]
    with _in_one_chunk():
        if n_rows := X.shape[0]:
            columns, _ = read_columns(as_table(X), formats)
        weights = check_weights(weights, n_rows, all_zero=True)
        return columns, checks.check_target(y, n_rows), weights


def _rows(formats: list[Format], piece: tuple[Any, ...]) -> Rows:
    return make_rows(*_read(formats, piece))


def _outliers(formats: list[Format], piece: tuple[Any, ...]) -> str:
    columns, y, weights = _read(formats, piece)
    return describe_outliers(columns, y, weights, piece[1], piece[0])


@contextlib.contextmanager
def _in_one_chunk() -> Iterator[None]:
    """A worker does not know where its chunk starts, so say how an error's row is counted."""
    try:
        yield
    except ValueError as error:
        if " in row " not in str(error):
            raise
        raise ValueError(f"{error} {WITHIN_CHUNK}") from None
