"""The search: grow a hierarchical model by scans of its residual, and then prune it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from skewlearn.sparse.candidates import Plan, plan_scan, propose
from skewlearn.sparse.hierarchy import Hierarchy
from skewlearn.sparse.moments import Fit, measure
from skewlearn.sparse.stepwise import Pool, Problem, grow, prune
from skewlearn.walsh.terms import Term

MAX_STEPS = 30  # Of reweighted least squares. It takes one if no residual is clipped.
TOLERANCE = 0.1  # On a step's squared length, in standard errors.
SKEWED = 3  # The z-score of a sign test on the clipped residuals.


class Round(NamedTuple):
    """What one scan and one forward selection lead to."""

    pool: Pool
    fit: Fit
    proposals: list[Term]
    aliases: list[Term]  # No later scan would propose these, since they add nothing to the fit.
    is_growing: bool


def search(problem: Problem) -> tuple[Pool, bool]:
    """The pool whose model is the result, and whether the last scan scored every term."""
    data, max_order = problem.data, problem.max_order
    plan_scan(data, max_order, [], thorough=True)  # So that a refusal comes before the work.
    constant = Fit([()], np.zeros(1), np.full((1, 1), 1 / data.n_effective))

    # Single bits go first: until they are fitted, they are noise to the scan of interactions.
    last = _round(problem, constant, [], plan_scan(data, min(max_order, 1), [], thorough=False))
    for thorough in (False, True):
        while True:
            leads = [*last.fit.terms, *last.proposals]
            plan = plan_scan(data, max_order, leads, thorough=thorough)
            last = _round(problem, last.fit, last.aliases, plan)
            if not last.is_growing:
                break
        if is_exhaustive := all(len(columns) == len(plan[0]) for columns in plan):
            break

    pool = last.pool
    if pool.terms.select(pool.model) != last.fit.terms or not _has_converged(pool):
        pool = _converge(problem, last.fit, last.aliases)
    while ((model := prune(pool)) != pool.model).any():
        pool = _converge(problem, _step(pool, model), last.aliases)
    return pool, is_exhaustive


def _round(problem: Problem, fit: Fit, aliases: list[Term], plan: Plan) -> Round:
    proposals = propose(problem.data, fit, plan)
    pool = _pool(problem, fit, [*aliases, *proposals])
    model, aliased = grow(pool)
    fit, has_grown = _step(pool, model), model.sum() > pool.model.sum()
    if has_grown and pool.products.n_above + pool.products.n_below:
        converged = _converge(problem, fit, [])
        fit = _step(converged, converged.model)
    has_room = pool.can_leave(model).sum() <= problem.max_terms
    return Round(pool, fit, proposals, pool.terms.select(aliased), has_grown and has_room)


def for_the_mean(pool: Pool) -> Pool:
    """The pool under least squares, if clipping cuts off one tail and so would bias the mean."""
    above, below = pool.products.n_above, pool.products.n_below
    if abs(above - below) <= SKEWED * np.sqrt(above + below):
        return pool
    problem = pool.problem._replace(data=replace(pool.problem.data, threshold=np.inf))
    return _converge(problem, _step(pool, pool.model), pool.terms.terms)


def _pool(problem: Problem, fit: Fit, others: list[Term]) -> Pool:
    terms = Hierarchy([*problem.include, *fit.terms, *others], len(problem.data.frequencies))
    return Pool(problem, terms, fit, measure(problem.data, terms, fit))


def _step(pool: Pool, model: np.ndarray) -> Fit:
    """One step of reweighted least squares, from the pool's fit to a fit of this model."""
    moments, among = pool.products, np.ix_(model, model)
    scores = moments.scores + moments.reweighted @ np.where(model, 0, pool.fitted)
    values = pool.fitted[model] + np.linalg.solve(moments.reweighted[among], scores[model])
    return Fit(pool.terms.select(model), values, np.linalg.inv(moments.gram[among]))


def _has_converged(pool: Pool) -> bool:
    step = _step(pool, pool.model).values - pool.fitted[pool.model]
    noise = pool.noise(pool.products.squares, len(step))
    return bool(step @ pool.products.scores[pool.model] <= TOLERANCE * noise)


def _converge(problem: Problem, fit: Fit, others: list[Term]) -> Pool:
    """The pool of a fit that minimises the loss, and of some other terms."""
    for _ in range(MAX_STEPS):
        pool = _pool(problem, fit, others)
        if _has_converged(pool):
            break
        fit = _step(pool, pool.model)
    return pool
