"""The lasso's optimality check: one scan for the products that violate the KKT conditions.

A product may stay at 0 only if the residual's sum over its rows is within the penalty. The scan
extends each product by every later column, starting from the empty one. A longer product holds
some of its parent's rows, so it can at most collect the parent's residuals of one sign. Where even
that is within the penalty, the scan goes no deeper.

Copied or nested columns give many products the same rows. The lasso needs only one of them, and
the rest would crowd out the others. They are known by a key: the sum of a random number per row.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from skewlearn._numba import compiled, on_vectors
from skewlearn._threads import blocks, in_threads
from skewlearn.lasso.descent import LANES, in_lanes
from skewlearn.walsh.terms import orders, stack

MIN_WEIGHT = 2  # In observations. A product that is seen once cannot be told from that row's noise.
JOB_CHILDREN = 2**20  # The products that one call may return: 40 MB.
JOB_VISITS = 2**28  # The ones that it may read: about a second.
JOBS_AT_ONCE = 4  # Their results wait in memory while each is searched to its full depth.
EXCESS_DIGITS = 9  # Rounded, so that a tie is broken alike on every processor.


class Products(NamedTuple):
    """A list of terms, the factor by which each one's sum exceeds the threshold, and its key."""

    terms: np.ndarray
    excess: np.ndarray
    keys: np.ndarray

    def take(self, chosen: np.ndarray) -> "Products":
        """Those that an index or a mask picks."""
        return Products(self.terms[chosen], self.excess[chosen], self.keys[chosen])


def screen(
    X: sparse.csr_array,
    columns: sparse.csc_array,
    weights: np.ndarray,
    residuals: np.ndarray,
    threshold: float,
    max_order: int,
    limit: int,
    *,
    per_root: bool = False,
) -> Products:
    """The products over whose rows some column of `residuals` has a sum beyond the threshold.

    At most `limit` are returned, the highest first. `columns` is X again, by column.
    `per_root` divides each sum by the root of its rows' weight, as a z-score does.
    """
    signed = in_lanes(np.c_[weights, np.random.default_rng(0).random(len(weights)), residuals])
    per_row = signed, np.abs(signed)
    by_row, by_column = (X.indptr, X.indices), (columns.indptr, columns.indices)
    job_size = np.clip(JOB_CHILDREN / X.shape[1], 1, JOB_VISITS / (X.nnz + 1) + 1)

    def descendants(parents: np.ndarray) -> Iterator[Products]:
        to_go_deeper = threshold if parents.shape[1] + 1 < max_order else np.inf
        rules = threshold, to_go_deeper, per_root

        def children(part: slice) -> tuple[np.ndarray, ...]:
            found = _extend(parents[part], *by_row, *by_column, *per_row, *rules)
            parent, column = found[:, :2].T.astype(np.int32)
            return np.c_[parents[part][parent], column], *found[:, 2:].T

        jobs = blocks(len(parents), job_size)
        for turn in blocks(len(jobs), JOBS_AT_ONCE):
            for terms, sums, bounds, keys in in_threads(children, jobs[turn]):
                yield Products(terms, sums / threshold, keys).take(sums > threshold)
                yield from descendants(terms[bounds > to_go_deeper])

    best = Products(np.zeros((0, 0), np.int32), np.zeros(0), np.zeros(0))
    for more in descendants(np.zeros((1, 0), np.int32)):
        if len(more.terms):
            best = _highest(best, more, limit)
    return best


def _highest(some: Products, more: Products, limit: int) -> Products:
    """The highest of two lists. Of the products with the same rows, only the shortest stays."""
    terms = stack(some.terms, more.terms)
    excess, keys = np.append(some.excess, more.excess), np.append(some.keys, more.keys)
    n_bits = orders(terms)
    ranking = np.lexsort([n_bits, keys, -excess.round(EXCESS_DIGITS)])
    is_repeat = np.append(False, np.diff(keys[ranking]) == 0)
    is_single = n_bits[ranking] == 1  # These all stay, since a ridge shares an effect among copies.
    return Products(terms, excess, keys).take(ranking[is_single | ~is_repeat][:limit])


@on_vectors(LANES)
def _add_row(sums: Any, column: Any, per_row: Any, row: Any) -> None:
    sums[column] += per_row[row]


@compiled
def _extend(
    parents: np.ndarray,
    row_starts: np.ndarray,
    ones: np.ndarray,
    column_starts: np.ndarray,
    rows: np.ndarray,
    per_row: np.ndarray,
    sizes: np.ndarray,
    threshold: float,
    to_go_deeper: float,
    per_root: bool,
) -> np.ndarray:
    """Each parent times each later column: (parent, column, largest sum, supersets' bound, key).

    `per_row` has each row's weight, its key, then its residuals. `sizes` is its absolute value. A
    child is returned if its sum is beyond `threshold`, or its bound beyond `to_go_deeper`.
    """
    n_columns, width, order = len(column_starts) - 1, per_row.shape[1], parents.shape[1]
    found, n_found = np.empty((len(parents) * n_columns, 5)), 0
    sums, absolute_sums = np.zeros((n_columns, width)), np.zeros((n_columns, width))
    seen = np.empty(n_columns, np.int64)  # The children that occur, so that only they are read.
    for j, parent in enumerate(parents):
        # A parent's rows are among those of its last column. The empty parent has them all.
        last, n_seen = parent[-1] if order else -1, 0
        span = (column_starts[last], column_starts[last + 1]) if order else (0, len(per_row))
        for at in range(span[0], span[1]):
            row = rows[at] if order else at
            start, stop, n_shared = row_starts[row], row_starts[row + 1], 0
            while start < stop and ones[start] <= last:
                n_shared += ones[start] == parent[n_shared]
                start += 1
            if n_shared < order:
                continue
            for one in range(start, stop):
                column = np.uint64(ones[one])
                if sums[column, 0] == 0:
                    seen[n_seen] = column
                    n_seen += 1
                _add_row(sums, column, per_row, row)
                if to_go_deeper < np.inf:
                    _add_row(absolute_sums, column, sizes, row)

        for child in seen[:n_seen]:
            largest = bound = 0.0
            for i in range(2, width):
                largest = max(largest, abs(sums[child, i]))
                bound = max(bound, (absolute_sums[child, i] + abs(sums[child, i])) / 2)
                sums[child, i] = absolute_sums[child, i] = 0
            weight, key = sums[child, 0], sums[child, 1]
            sums[child, 0] = sums[child, 1] = 0
            if per_root:  # The bound holds as it is, since a superset weighs more than 1.
                largest /= np.sqrt(weight)
            is_common = order == 0 or weight >= MIN_WEIGHT
            if is_common and (largest > threshold or bound > to_go_deeper):
                found[n_found, 0], found[n_found, 1] = j, child
                found[n_found, 2], found[n_found, 3], found[n_found, 4] = largest, bound, key
                n_found += 1
    return found[:n_found].copy()
