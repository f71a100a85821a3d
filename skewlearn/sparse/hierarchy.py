"""Hierarchical lists of terms, which hold every subset of each term, and their bases.

A basis is a matrix with a column for each term, which holds its coefficients on the products of
bits. Its first k columns span the same functions as the first k products.
"""

from collections.abc import Iterable
from functools import cached_property
from itertools import combinations
from typing import SupportsIndex

import numpy as np
from scipy import sparse

from skewlearn.walsh.terms import Term, by_order, find, pad, subset_masks, subsets, tidy

EMPTY = 1e-11  # A cell with less than this fraction of its bits' weight is rounding.


def closure(terms: Iterable[Term]) -> set[Term]:
    """The terms and all their subsets, the constant included."""
    found: set[Term] = {()}
    for term in terms:
        for k in range(len(term)):
            found.update(combinations(term, k + 1))
    return found


class Hierarchy:
    """The closure of some terms, sorted as a spectrum's are."""

    def __init__(self, terms: Iterable[Term], n_features: int) -> None:
        self.terms = sorted(closure(terms), key=lambda term: (len(term), term))
        self.array = pad(self.terms, n_features)
        self.orders = np.array([len(term) for term in self.terms])
        # For each order, a row for each term: where its subsets are, in binary order.
        self._subsets = []
        for k, run in enumerate(by_order(self.array)):
            parts = tidy(subsets(self.array[run, :k])).reshape(2**k * (run.stop - run.start), k)
            self._subsets.append(find(self.array, parts).reshape(-1, 2**k))

    def __len__(self) -> int:
        return len(self.terms)

    def mask(self, terms: Iterable[Term]) -> np.ndarray:
        """Which of its terms are among these."""
        wanted = set(terms)
        return np.array([term in wanted for term in self.terms])

    def select(self, mask: np.ndarray) -> list[Term]:
        """The terms that a mask marks."""
        return [self.terms[i] for i in np.flatnonzero(mask)]

    def subsets_of(self, place: SupportsIndex) -> np.ndarray:
        """Where a term's subsets are. Each comes after its own, so the term itself is last."""
        start, stop = self.contains.indptr[place:][:2]
        return self.contains.indices[start:stop]

    @cached_property
    def contains(self) -> sparse.csr_array:
        """1 where the row's term has the column's as a subset, itself included."""
        return self._matrix([np.ones(places.shape) for places in self._subsets]).T

    def expansion(self, offset: np.ndarray, factor: np.ndarray) -> sparse.csc_array:
        """The basis of the products of offset + factor x, with one of each for every bit."""
        columns = []
        for k, places in enumerate(self._subsets):
            bits = self.array[places[:, -1], None, :k]
            columns.append(np.where(subset_masks(k), factor[bits], offset[bits]).prod(axis=2))
        return self._matrix(columns)

    def contrasts(self, weights: np.ndarray) -> sparse.csc_array:
        """The basis of what each term's subsets cannot explain, given each product's total weight.

        In each of the term's cells that is +-1 over the cell's weight, scaled here to length 1. On
        independent bits it is the p-biased basis. A term with an empty cell gets a column of zeros.
        """
        columns = []
        for k, places in enumerate(self._subsets):
            cells = _cells(weights[places], k)
            is_full = (cells > EMPTY * weights[places]).all(axis=1, keepdims=True)
            inverses = np.divide(1, cells, out=np.zeros_like(cells), where=is_full)
            signs = (-1) ** (k - subset_masks(k).sum(axis=1))
            lengths = np.sqrt(inverses.sum(axis=1, keepdims=True) + ~is_full)
            values = (signs * inverses / lengths).reshape(-1, *[2] * k)
            for axis in range(1, k + 1):  # From values in the cells to coefficients of products.
                values = np.diff(values, axis=axis, prepend=0)
            columns.append(values.reshape(places.shape))
        return self._matrix(columns)

    def smallest_cells(self, counts: np.ndarray) -> np.ndarray:
        """The count in each term's smallest cell, given the count for each product."""
        cells = (_cells(counts[places], k) for k, places in enumerate(self._subsets))
        return np.concatenate([of_order.min(axis=1) for of_order in cells])

    def _matrix(self, columns: list[np.ndarray]) -> sparse.csc_array:
        values, rows = (np.concatenate(parts, axis=None) for parts in (columns, self._subsets))
        starts = np.append(0, np.cumsum(2**self.orders))
        return sparse.csc_array((values, rows, starts), shape=(len(self), len(self)))


def _cells(sums: np.ndarray, k: int) -> np.ndarray:
    """Sums over "these bits are 1" become sums over "these are 1 and the others 0"."""
    cells = sums.reshape(-1, *[2] * k)
    for axis in range(1, k + 1):
        cells = -np.diff(cells, axis=axis, append=0)
    return cells.reshape(sums.shape)
