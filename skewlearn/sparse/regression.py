"""Least squares from a Gram matrix: on a given set of terms, or one term at a time."""

from typing import NamedTuple

import numpy as np

from skewlearn.sparse.moments import PoolMoments

ALIASED = 1e-9  # A column with less than this fraction of its squares left is in the others' span.


class Regression(NamedTuple):
    """A fit on some terms of a pool. Arrays cover the whole pool, with zeros for the others."""

    chosen: np.ndarray
    values: np.ndarray
    inverse: np.ndarray  # Of the chosen terms' Gram matrix.
    scores: np.ndarray  # Each term's product with the residual.
    squares: float  # The residual's.

    @property
    def losses(self) -> np.ndarray:
        """What the residual's squares would rise by without each term."""
        return self.values**2 / np.where(self.chosen, self.inverse.diagonal(), np.inf)


def regress(moments: PoolMoments, start: np.ndarray, chosen: np.ndarray) -> Regression:
    """The fit on the chosen terms, from the moments of the residual that `start` leaves."""
    gram, among = moments.gram, np.ix_(chosen, chosen)
    inverse = np.zeros_like(gram)
    inverse[among] = np.linalg.inv(gram[among])
    step = np.where(chosen, 0, -start)
    step += inverse @ (moments.scores - gram @ step)
    scores = moments.scores - gram @ step
    squares = max(moments.squares - step @ (moments.scores + scores), 0)
    return Regression(chosen, start + step, inverse, scores, squares)


class Projection:
    """What is left of each term, and of the residual, as terms are projected out in turn.

    This is the Cholesky factorisation of the Gram matrix, pivoted by the caller.
    """

    def __init__(self, moments: PoolMoments) -> None:
        self.gram = moments.gram
        self.order: list[int] = []
        self.factor = np.empty_like(self.gram)
        self.coordinates = np.empty(len(self.gram))  # The residual's, along the factor's rows.
        self.chosen = np.zeros(len(self.gram), bool)
        self.left = self.gram.diagonal().copy()
        self.scores = moments.scores.copy()
        self.squares = moments.squares

    def add(self, terms: np.ndarray) -> bool:
        """Add those of some terms that are new, in order; or none of them, if one is aliased."""
        size = len(self.order)
        for j in terms[~self.chosen[terms]].tolist():
            if self.left[j] < ALIASED:
                self.truncate(size)
                return False
            k, length = len(self.order), np.sqrt(self.left[j])
            self.factor[k] = (self.gram[j] - self.factor[:k, j] @ self.factor[:k]) / length
            self.coordinates[k] = self.scores[j] / length
            self.order.append(j)
            self._project(k, +1)
        return True

    def truncate(self, size: int) -> None:
        """Keep only the first terms."""
        while len(self.order) > size:
            self._project(len(self.order) - 1, -1)
            self.order.pop()

    def _project(self, k: int, sign: int) -> None:
        row, coordinate = self.factor[k], self.coordinates[k]
        self.chosen[self.order[k]] = sign > 0
        self.left -= sign * row**2
        self.scores -= sign * coordinate * row
        self.squares -= sign * coordinate**2
