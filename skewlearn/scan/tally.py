"""The sufficient statistics of one scan, and the cells that follow from them."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from skewlearn._numba import compiled
from skewlearn._threads import blocks, in_threads
from skewlearn._validation.checks import check_size
from skewlearn._validation.frames import column_names
from skewlearn._validation.weights import power_of_two
from skewlearn.scan import loops
from skewlearn.scan.loops import COUNT, N_SUMS, SQUARES, SUM, WEIGHT
from skewlearn.scan.rows import check_rows
from skewlearn.walsh import terms as lists
from skewlearn.walsh.bits import Bits
from skewlearn.walsh.spectrum import shared_features
from skewlearn.walsh.terms import Term

T = TypeVar("T")

MAX_CELLS = 10**9  # Seconds of work for each pass over the cells.
MAX_LISTED_ORDER = 20  # A million cells.
SHIFT_SAMPLE = 256  # The rows whose median is the shift, which need only be typical.
BLOCK_CELLS = 2**14  # Their sums stay in the processor's cache.
THREADED_TERMS = 2**15  # Fewer are read sooner than threads start.
ROUNDING = 1e-12  # The relative error that subtracting sums may leave.


class Cells(NamedTuple):
    """The 2^k cells of a term, in binary order with its first bit most significant."""

    count: np.ndarray  # type: ignore[assignment]
    mean: np.ndarray


@dataclass(frozen=True, eq=False)
class Tally:
    r"""The sufficient statistics from one scan of the rows. Those of different rows add with `+`.

    For each term it holds the number of rows where all the term's bits are 1, their weight, and
    their sums of y and :math:`y^2`. So a row with m ones touches :math:`\binom{m}{k}` terms of
    order k, and every cell follows by inclusion and exclusion. Make one with `Tally.scan`.

    Attributes
    ----------
    n_features : int
    feature_names : tuple of str, or None
    max_order : int

    Examples
    --------
    >>> from skewlearn import Tally
    >>> tally = Tally.scan([[0, 0], [0, 1]], [1, 2]) + Tally.scan([[0, 1], [1, 1]], [4, 9])
    >>> count, mean = tally.cells((0, 1))
    >>> count.tolist(), mean.tolist()
    ([1.0, 2.0, 0.0, 1.0], [1.0, 3.0, nan, 9.0])
    """

    n_features: int
    feature_names: tuple[str, ...] | None = field(repr=False)
    max_order: int
    # The rest is for the package's own modules. `listed` holds the terms asked for, or None for
    # all. The table, laid out as `loops` says, covers their subsets too.
    listed: np.ndarray | None = field(repr=False)
    table: np.ndarray = field(repr=False)
    # The sums are of (y - shift) / scale, whose squares neither cancel nor overflow.
    shift: float = field(repr=False)
    scale: float = field(repr=False)
    # Standard errors need these. Unless the weights count rows, they go by a second table, in which
    # each weight w is w^2 / mean(w). Where all rows weigh the same, that is the first, and is None.
    counts_rows: bool = field(default=True, repr=False)
    squared: np.ndarray | None = field(default=None, repr=False)

    @classmethod
    def scan(
        cls,
        X: Any,
        y: Any,
        *,
        max_order: int = 2,
        terms: Iterable[Term] | None = None,
        sample_weight: Any = None,
    ) -> "Tally":
        """Read each row once, for every term up to `max_order` or for those in `terms`."""
        bits, y, weights = check_rows(X, y, sample_weight, empty=True, report=None)
        return scan_bits(bits, y, weights, max_order, terms, column_names(X))

    @property
    def n_rows(self) -> int:
        """The number of rows scanned, leaving out those of weight 0."""
        return int(self.table[0, COUNT])

    def cells(self, term: Term) -> Cells:
        """The `count` (total weight) and `mean` of y in each of the term's :math:`2^k` cells.

        Cells are in binary order, the first bit most significant. An empty one's mean is NaN.
        """
        terms = lists.pad([term], self.n_features)
        if terms.shape[1] > self.max_order or (_subset_rows(self, terms) < 0).any():
            raise KeyError(f"{tuple(term)} was not scanned. Raise max_order, or add it to terms=.")
        sums = cell_sums(self, terms)[:, :, 0]
        mean = sums[SUM] / np.where(sums[COUNT] > 0, sums[WEIGHT], np.nan)
        return Cells(sums[WEIGHT], self.shift + self.scale * mean)

    def __add__(self, other: "Tally") -> "Tally":
        if not isinstance(other, Tally):
            return NotImplemented
        names = shared_features(self, other)
        same_list = np.array_equal(self.listed, other.listed)  # type: ignore[arg-type]
        if self.max_order != other.max_order or not same_list:
            raise ValueError("These scans cover different terms. Use the same max_order and terms.")
        small, large = sorted([self, other], key=lambda tally: tally.table[0, WEIGHT])
        if not small.n_rows:
            return replace(large, feature_names=names)
        gap = small.shift - large.shift
        scale = max(small.scale, large.scale, power_of_two(gap))
        to_large = _moved(large.scale / scale, 0.0)
        to_small = _moved(small.scale / scale, gap / scale)
        table, squared = large.table @ to_large + small.table @ to_small, None
        unit = _mean_weight(table)
        if any(one.squared is not None or _mean_weight(one.table) != unit for one in (self, other)):
            squared = _squared_table(large, unit) @ to_large
            squared += _squared_table(small, unit) @ to_small
        both_count = self.counts_rows and other.counts_rows
        sums: Any = {"table": table, "squared": squared, "scale": scale}
        return replace(large, feature_names=names, counts_rows=both_count, **sums)

    def __radd__(self, other: int) -> "Tally":
        return self if other == 0 else NotImplemented  # sum() starts from 0.

    @cached_property
    def _index(self) -> Any:
        """What finds a term's row in the table."""
        if self.listed is None:
            return loops.rank_tables(self.n_features, self.max_order)
        return _with_subsets(self.listed)


def scan_bits(
    bits: Bits,
    y: np.ndarray,
    weights: np.ndarray | None,
    max_order: int,
    terms: Iterable[Term] | None,
    names: tuple[str, ...] | None = None,
    verbose: bool = False,
) -> Tally:
    """The sufficient statistics of rows that have been checked, with the weights as counts."""
    n = bits.shape[1]
    listed = None if terms is None else lists.pad(terms, n)
    # A typical value of y itself, so that whole numbers stay whole and their sums exact.
    sample = np.sort(y[:: len(y) // SHIFT_SAMPLE + 1])
    shift = float(sample[len(sample) // 2]) if len(y) else 0.0
    scale = power_of_two(max(y.max(initial=shift) - shift, shift - y.min(initial=shift)))
    z = y - shift
    z *= 1 / scale
    if listed is None:
        order = lists.check_order(n, max_order)
        n_cells = sum(math.comb(n, k) * 2**k for k in range(order + 1))
        check_size(n_cells, MAX_CELLS, f"cells in the terms up to order {order}", lists.FEWER_TERMS)
        scan = partial(loops.scan_all, bits, z, order=order, verbose=verbose)
    else:
        listed = lists.collect(listed, np.zeros(len(listed)))[0]
        order = int(lists.orders(listed).max(initial=0))
        check_size(order, MAX_LISTED_ORDER, "bits in one term", "Each bit doubles its cells.")
        scan = partial(loops.scan_listed, bits, z, terms=_with_subsets(listed), verbose=verbose)
    # Counts need the second table too, since a later batch may show that they were relative.
    squared = None
    if weights is not None and (weights != weights[:1]).any():
        squared = scan(weights * (weights / weights.mean()))
    return Tally(n, names, order, listed, scan(weights), shift, scale, squared=squared)


def scanned_terms(tally: Tally) -> np.ndarray:
    """The sorted list of the terms asked for."""
    if tally.listed is None:
        return lists.all_terms(tally.n_features, tally.max_order)
    return tally.listed


def moments(tally: Tally) -> tuple[float, float, float]:
    """The total weight, and the mean and variance of (y - shift) / scale."""
    _, weight, total, squares = tally.table[0]
    return weight, total / weight, max(squares / weight - (total / weight) ** 2, 0.0)


def for_errors(tally: Tally) -> Tally:
    """The statistics under squared weights, if weights are relative. Counts serve as they are."""
    if tally.counts_rows or tally.squared is None:
        return tally
    return replace(tally, table=tally.squared, squared=None)


def effective_rows(tally: Tally) -> float:
    """The sum of counts or, for relative weights, Kish's (sum of w)^2 / (sum of w^2)."""
    weight = tally.table[0, WEIGHT]
    if tally.counts_rows:
        return weight
    return tally.n_rows * (weight / for_errors(tally).table[0, WEIGHT])


def cell_signs(n_cells: int) -> np.ndarray:
    """psi_j in each cell of j: -1 where the cell has an odd number of ones."""
    return 1.0 - 2.0 * (np.bitwise_count(np.arange(n_cells)) & 1)


def cell_sums(tally: Tally, terms: np.ndarray, *, strict: bool = True) -> np.ndarray:
    """The four sums (first axis) in each cell (second axis) of each term of one order.

    If a cell's weight is lost in rounding, that is an error or, unless `strict`, a weight of 0.
    """
    rows = _subset_rows(tally, np.ascontiguousarray(terms))
    cells = np.empty((N_SUMS, *rows.shape))
    if _include_and_exclude(tally.table, rows, cells) and strict:
        raise ValueError(
            "sample_weight spans so many orders of magnitude that a cell's rows are lost in "
            "rounding. Set weights below 1e-9 of the total to 0."
        )
    return cells


def map_cells(tally: Tally, terms: np.ndarray, read: Callable[[slice, np.ndarray], T]) -> list[T]:
    """`read(block, its cell_sums)` for each block of one order in a sorted list of terms."""
    jobs = [
        (slice(run.start + block.start, run.start + block.stop), k)
        for k, run in enumerate(lists.by_order(terms))
        for block in blocks(run.stop - run.start, BLOCK_CELLS >> k)
    ]

    def do(job: tuple[slice, int]) -> T:
        block, k = job
        return read(block, cell_sums(tally, terms[block, :k]))

    return in_threads(do, jobs) if len(terms) > THREADED_TERMS else list(map(do, jobs))


def _with_subsets(terms: np.ndarray) -> np.ndarray:
    """Every subset of the terms, sorted. The constant is there even if there are no terms."""
    terms = np.vstack([terms, np.full((1, terms.shape[1]), -1, np.int32)])
    return lists.substitute(terms, np.zeros(len(terms)), 1, 1)[0]


def _mean_weight(table: np.ndarray) -> float:
    return table[0, WEIGHT] / table[0, COUNT]


def _squared_table(tally: Tally, unit: float) -> np.ndarray:
    """The table in which each weight w is w^2 / unit."""
    ratio = _mean_weight(tally.table) / unit
    return (tally.table if tally.squared is None else tally.squared) * [1, ratio, ratio, ratio]


def _moved(factor: float, offset: float) -> np.ndarray:
    """The matrix that turns sums of z into sums of factor * z + offset."""
    matrix = np.diag([1.0, 1.0, factor, factor**2])
    matrix[WEIGHT, SUM], matrix[WEIGHT, SQUARES] = offset, offset**2
    matrix[SUM, SQUARES] = 2 * factor * offset
    return matrix


def _subset_rows(tally: Tally, terms: np.ndarray) -> np.ndarray:
    """The table's row, or -1, for each subset (first axis) of each term of one order."""
    n_terms, k = terms.shape
    if tally.listed is not None:
        subsets = lists.tidy(lists.subsets(terms)).swapaxes(0, 1).reshape(2**k * n_terms, k)
        return lists.find(tally._index, subsets).reshape(2**k, n_terms)
    rows = np.zeros((2**k, n_terms), np.int64)
    _rank_subsets(terms, *tally._index, rows)
    return rows


@compiled
def _rank_subsets(terms: np.ndarray, last: np.ndarray, after: np.ndarray, rows: np.ndarray) -> None:
    """The formula of `rank_tables`, from each subset's last column to its first."""
    k = terms.shape[1]
    for subset in range(len(rows)):
        size, found = 0, rows[subset]
        for place in range(k - 1, -1, -1):
            if subset >> (k - 1 - place) & 1:
                size += 1
                for j in range(len(terms)):
                    found[j] -= after[size, np.uint64(terms[j, place])]
        for j in range(len(terms)):
            found[j] += last[size]


@compiled
def _include_and_exclude(table: np.ndarray, rows: np.ndarray, cells: np.ndarray) -> int:
    """Sums over "these bits are 1" become sums over "these are 1 and the others 0".

    Returns the number of occupied cells whose weight is lost in the subtractions' rounding.
    """
    n_cells, n_terms = rows.shape
    for u in range(n_cells):
        for j in range(n_terms):
            for s in range(N_SUMS):
                cells[s, u, j] = table[np.uint64(rows[u, j]), s]
    bit = 1
    while bit < n_cells:
        for u in range(n_cells):
            if not u & bit:
                for s in range(N_SUMS):
                    without, within = cells[s, u], cells[s, u | bit]
                    for j in range(n_terms):
                        without[j] -= within[j]
        bit *= 2
    n_lost = 0
    for u in range(n_cells):
        for j in range(n_terms):
            # Counts are exact, so they decide what is empty; subtracted weights are never quite 0.
            is_empty = cells[COUNT, u, j] == 0
            if is_empty or cells[WEIGHT, u, j] <= ROUNDING * table[np.uint64(rows[u, j]), WEIGHT]:
                n_lost += not is_empty
                cells[WEIGHT, u, j] = cells[SUM, u, j] = cells[SQUARES, u, j] = 0.0
    return n_lost


def are_identified(tally: Tally) -> np.ndarray:
    """Whether each term scanned has rows in every one of its cells."""
    parts = map_cells(tally, scanned_terms(tally), lambda _, cells: cells[COUNT].all(axis=0))
    return np.concatenate(parts)
