"""Sets of substitutions at different sites, as rows of column numbers: counted, listed or coded."""

from itertools import combinations
from math import comb

import numpy as np
from scipy import sparse


def count_all(sites: np.ndarray, max_order: int) -> np.ndarray:
    """The number of sets of each order from 0, among substitutions at these sites."""
    counts = np.zeros(max_order + 1)
    counts[0] = 1
    for size in np.bincount(sites):
        counts[1:] = counts[1:] + size * counts[:-1]
    return counts


def all_sets(columns: np.ndarray, site_of: np.ndarray, order: int) -> np.ndarray:
    """Every set of `order` of these columns."""
    sets = columns[:, None]
    for _ in range(order - 1):
        shorter, last = np.nonzero(site_of[sets[:, -1:]] < site_of[columns])
        sets = np.column_stack([sets[shorter], columns[last]])
    return sets


def count_held(rows: sparse.csr_array, order: int) -> int:
    """The length of `held_sets`."""
    n_rows_with = np.bincount(np.diff(rows.indptr)).tolist()
    return sum(n_rows * comb(size, order) for size, n_rows in enumerate(n_rows_with))


def held_sets(rows: sparse.csr_array, order: int) -> tuple[np.ndarray, np.ndarray]:
    """Every set of `order` columns that a row holds: that row, and the columns."""
    sizes = np.diff(rows.indptr)
    owners, terms = [np.empty(0, int)], [np.empty((0, order), rows.indices.dtype)]
    for size in np.unique(sizes[sizes >= order]):
        alike = np.flatnonzero(sizes == size)
        places = np.array(list(combinations(range(size), order)))
        owners.append(np.repeat(alike, len(places)))
        terms.append(rows.indices[rows.indptr[alike, None, None] + places].reshape(-1, order))
    return np.concatenate(owners), np.concatenate(terms)


def one_hot(places: np.ndarray, width: int) -> sparse.csr_array:
    """A row for each of `places`, with a 1 at its place, or at each of its several."""
    each = places.size // max(len(places), 1)
    starts = np.arange(len(places) + 1, dtype=np.int32) * each
    entries = np.ones(places.size), places.ravel().astype(np.int32), starts
    return sparse.csr_array(entries, (len(places), width))
