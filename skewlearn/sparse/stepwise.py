"""Stepwise selection within a pool of terms, under the marginality principle.

A model holds every subset of each of its terms. So a term enters with its subsets, only a term that
is a subset of no other can leave, and each is judged by what its subsets cannot explain.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from skewlearn.sparse import criterion
from skewlearn.sparse.criterion import MIN_ROWS, Errors, moderated_errors, z_squared
from skewlearn.sparse.data import Data
from skewlearn.sparse.hierarchy import Hierarchy
from skewlearn.sparse.moments import Fit, PoolMoments
from skewlearn.sparse.regression import ALIASED, Projection, Regression, regress
from skewlearn.walsh.terms import Term

RESOLVED = 1e-12  # A smaller fraction of the residual's squares is lost in the moments' rounding.
MAX_MASKING = 100  # The most effects that are taken to hide one another.
DIGITS = 6  # Margins are rounded, so that a tie goes to the first term on every processor.


class Problem(NamedTuple):
    """The data, and the user's options."""

    data: Data
    max_order: int
    max_terms: int
    include: list[Term]


class Pool:
    """Some terms and their moments, in the basis of what each term's subsets cannot explain.

    A model is a mask over the terms.
    """

    def __init__(self, problem: Problem, terms: Hierarchy, fit: Fit, products: PoolMoments) -> None:
        self.problem, self.terms, self.products = problem, terms, products
        self.model = terms.mask(fit.terms)
        self.forced = terms.mask(problem.include) @ terms.contains > 0
        self.forced[0] = True
        self.fitted = np.zeros(len(terms))
        self.fitted[self.model] = fit.values

        basis = terms.contrasts(products.gram[0])
        self.moments = products.in_basis(basis)
        has_rows = (terms.orders < 2) | (terms.smallest_cells(products.n_effective) >= MIN_ROWS)
        self.is_testable = has_rows & (self.moments.gram.diagonal() > 0)
        self.start = np.zeros(len(terms))
        among = basis[self.model][:, self.model].toarray()
        self.start[self.model] = linalg.solve_triangular(among, fit.values)

        data = problem.data
        self._n_features = np.count_nonzero(data.frequencies)
        self._rounding = max(data.rounding**2 * data.n_effective, RESOLVED * products.squares)
        # Unequal weights make a weighted mean less precise, unless they are precisions.
        self._design_effect = products.meat[0, 0] / products.squares if products.squares else 1

    def regress(self, model: np.ndarray) -> Regression:
        """The least-squares fit of a model."""
        return regress(self.moments, self.start, model)

    def dof(self, n_terms: float) -> float:
        """The residual degrees of freedom, which are always positive."""
        return max(self.problem.data.n_effective - n_terms, RESOLVED)

    def noise(self, squares: Any, n_terms: float) -> Any:
        """The pooled variance, given a model's residual squares.

        Rounding errors are no noise, since they may all line up with one term.
        """
        variance = np.where(squares > self._rounding, squares / self.dof(n_terms), self._rounding)
        return self._design_effect * variance

    def plain_z_squares(self, gains: Any, squares: Any, n_terms: int) -> Any:
        """Squared z-scores by the pooled variance, for terms whose gains leave such squares."""
        return z_squared(gains / self.noise(squares, n_terms), self.dof(n_terms))

    def max_z_square(self, n_terms: int) -> float:
        """The most that a model's last term can show, since a discrete y may fit by accident.

        One model fits exactly with a probability of about exp(-dof entropy), and the search had
        many ways to choose the terms before the last.
        """
        n_models = math.comb(self._n_features + n_terms - 2, n_terms - 2)
        return 2 * (self.dof(n_terms) * self.problem.data.entropy - math.log(n_models))

    def errors(self, fit: Regression, moments: PoolMoments, contrasts: np.ndarray) -> Errors:
        """The moderated errors of some estimates from a fit."""
        size = fit.chosen.sum()
        return moderated_errors(moments, contrasts, self.noise(fit.squares, size), self.dof(size))

    def active(self, z_squares: np.ndarray) -> np.ndarray:
        """The single bits whose own test passes, whatever else does."""
        return (self.terms.orders == 1) & (
            z_squares > criterion.penalty(np.log1p(self._n_features))
        )

    def penalties(self, active: np.ndarray) -> np.ndarray:
        """Each term's penalty, given the bits that have main effects."""
        max_order = self.problem.max_order
        table = criterion.penalties(self._n_features, int(active.sum()), max_order)
        orders = np.minimum(self.terms.orders, max_order)  # Only an included term is longer.
        return table[orders, np.maximum(orders - (self.terms.contains @ active).astype(int), 0)]

    def can_leave(self, model: np.ndarray) -> np.ndarray:
        """The terms that are subsets of no other, unless they must stay."""
        return model & (model @ self.terms.contains == 1) & ~self.forced

    def project(self, model: np.ndarray) -> Projection | None:
        """A model projected out, or None if its terms are aliased."""
        projection = Projection(self.moments)
        return projection if projection.add(np.flatnonzero(model)) else None


def grow(pool: Pool) -> tuple[np.ndarray, np.ndarray]:
    """A larger model, by forward selection and then replacement; and the terms aliased with it."""
    path = Projection(pool.moments)
    path.add(np.flatnonzero(pool.model))
    for j in np.flatnonzero(pool.forced & ~pool.model):
        path.add(pool.terms.subsets_of(j))
    size = len(path.order)
    _forward(pool, path)
    used = path.chosen.copy()  # No term comes back, since the penalties change and could cycle.
    while len(path.order) > size and (better := _replace(pool, path, used)):
        path = better
        used |= path.chosen
    return path.chosen, (path.left < ALIASED) & pool.is_testable & ~path.chosen


def _forward(pool: Pool, path: Projection) -> None:
    """Add the best term again and again, and keep the path up to the last term that passes.

    Effects not yet found count as noise, so a test that fails does not end the search. The g-th try
    since the last success is held to 1 / g of the level. A term's own noise is known only once it
    is fitted, so these tests use the pooled variance, and `prune` has the last word.
    """
    fit = pool.regress(path.chosen)
    active = pool.active(pool.plain_z_squares(fit.losses, fit.squares, len(path.order)))
    penalties, is_open = pool.penalties(active), pool.is_testable.copy()
    kept, n_tries = len(path.order), 0
    while len(untried := np.flatnonzero(is_open & (path.left >= ALIASED))):
        size = len(path.order) + 1
        gains = path.scores[untried] ** 2 / path.left[untried]
        margins = pool.plain_z_squares(gains, path.squares - gains, size) - penalties[untried]
        # The next of k equal effects would explain 1 / k of the residual, and of noise 1 / dof.
        is_worthy = (margins > 0) | (gains * min(MAX_MASKING, pool.dof(size)) > path.squares)
        if not is_worthy.any():
            break
        best = untried[is_worthy][np.argmax(margins[is_worthy].round(DIGITS))]
        is_open[best] = False
        subsets = pool.terms.subsets_of(best)
        if pool.dof(size - 1 + np.sum(~path.chosen[subsets])) < 1 or not path.add(subsets):
            continue
        size, n_tries = len(path.order), n_tries + 1
        z_square = pool.plain_z_squares(path.coordinates[size - 1] ** 2, path.squares, size)
        if min(z_square, pool.max_z_square(size)) - penalties[best] > 2 * np.log(n_tries):
            kept, n_tries = size, 0
        if pool.terms.orders[best] == 1:
            active[best] = True
            penalties = pool.penalties(active)
    path.truncate(kept)


def _replace(pool: Pool, path: Projection, used: np.ndarray) -> Projection | None:
    """The model with one term replaced by another of a higher margin, if there is one.

    On correlated bits, a proxy can enter before the terms that it stands for.
    """
    fit, size = pool.regress(path.chosen), len(path.order)
    z_squares = pool.plain_z_squares(fit.losses, fit.squares, size)
    penalties = pool.penalties(pool.active(z_squares))
    old = np.flatnonzero(pool.can_leave(path.chosen))
    # Each term's coefficient on the old one, beside the rest of the model.
    overlaps, lengths = fit.inverse[old] @ pool.moments.gram, fit.inverse[old, old, None]
    left = path.left + overlaps**2 / lengths
    gains = (fit.scores + overlaps * fit.values[old, None] / lengths) ** 2 / np.maximum(
        left, ALIASED
    )
    squares = fit.squares + fit.losses[old, None] - gains
    margins = pool.plain_z_squares(gains, squares, size) - penalties
    rises = margins - np.maximum(z_squares - penalties, 0)[old, None]
    needs_old = pool.terms.contains[:, old].toarray().T > 0
    rises[(left < ALIASED) | used | ~pool.is_testable | needs_old] = 0
    if rises.max(initial=0) < 1e-3:
        return None
    i, new = np.unravel_index(np.argmax(rises.round(DIGITS)), rises.shape)
    model = path.chosen.copy()
    model[old[i]], model[pool.terms.subsets_of(new)] = False, True
    return pool.project(model) if pool.dof(model.sum()) >= 1 else None


def margins(pool: Pool, model: np.ndarray) -> np.ndarray:
    """The criterion, for each term of a model."""
    fit = pool.regress(model)
    errors = pool.errors(fit, pool.moments, fit.inverse[:, model])
    z_squares = np.zeros(len(model))
    z_squares[model] = z_squared(fit.values[model] ** 2 / errors.for_tests, errors.dof)
    # Other terms can fit all but one of a cell's rows.
    z_squares[model] *= (errors.n_rows >= MIN_ROWS) | (pool.terms.orders[model] < 2)
    return (z_squares - pool.penalties(pool.active(z_squares))).round(DIGITS)


def prune(pool: Pool) -> np.ndarray:
    """Backward elimination. A term that passed at first waits for fresh residuals."""
    model = pool.model.copy()
    now = margins(pool, model)
    failed = now < 0
    while (can_go := pool.can_leave(model) & failed & (now < 0)).any():
        model[_weakest(now, can_go)] = False
        now = margins(pool, model)
    return model


def _weakest(margins: np.ndarray, among: np.ndarray) -> int:
    """Of equals, the last."""
    return len(among) - 1 - int(np.argmin(np.where(among, margins, np.inf)[::-1]))
