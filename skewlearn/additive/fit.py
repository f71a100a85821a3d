"""The multiscale booster from end to end.

1. Choose each feature's nodes from a sample of the rows, and assign the sample to folds.
2. Boost the single features.
3. Rank pairs by what they would gain on the gradient that is left, and boost again with the best.
4. If there are more rows than the sample holds, boost once more with all of them.
5. Smooth each feature's effect at its own scales, and find the bands.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from skewlearn._threads import Chunks, step_counter
from skewlearn._validation.columns import Format
from skewlearn._validation.weights import centre_and_scale
from skewlearn.additive.basis import (
    Axis,
    Basis,
    choose_nodes,
    feature_basis,
    nearest_nodes,
    with_corrections,
)
from skewlearn.additive.boosting import AllRows, Booster
from skewlearn.additive.loops import LANES
from skewlearn.additive.losses import SquaredError
from skewlearn.additive.model import AdditiveModel
from skewlearn.additive.pairs import PairSearch
from skewlearn.additive.purification import independent_weights, smooth_weights
from skewlearn.additive.sample import HashedFolds, Rows, Sample, stratified_held_out
from skewlearn.additive.smoothing import finish


class Options(NamedTuple):
    """What the user has asked of a fit."""

    n_pairs: int
    max_rounds: int
    directions: np.ndarray  # For each feature: 1 if its effect must rise, -1 if fall, or else 0.
    seed: int
    verbose: bool


def fit_additive(
    chunks: Chunks, drawn: Sample, formats: list[Format], loss: SquaredError, options: Options
) -> tuple[AdditiveModel, np.ndarray]:
    """The model for chunks of `Rows`, and its held-out error by round relative to round 0."""
    sample, n_effective, is_whole = drawn
    described = zip(sample.columns, formats, strict=True)
    nodes = [choose_nodes(column, sample.weights, format) for column, format in described]
    bases = [
        with_corrections(basis) if direction else basis
        for basis, direction in zip(map(feature_basis, nodes), options.directions, strict=True)
    ]
    to_nodes = partial(_to_nodes, [basis.axis for basis in bases])
    sample = to_nodes(sample)
    order = _strongest_first(sample)  # In place of the user's order, which then cannot matter.
    folds = HashedFolds.of(sample, LANES - 1, options.seed)
    if is_whole and sample.groups is None:
        reordered = sample._replace(columns=[sample.columns[j] for j in order])
        held = stratified_held_out(reordered, n_effective, LANES - 1, options.seed)
    else:
        held = folds.held(sample)

    with step_counter(options.verbose, "Boosting", "rounds") as count_step:

        def start() -> Booster:
            booster = Booster(sample, n_effective, held, loss, count_step)
            booster.order = order
            for j, basis in enumerate(bases):
                booster.add_term((j,), [basis], [options.directions[j]])
            return booster

        search = PairSearch(nodes, options.n_pairs, options.max_rounds, options.directions)
        booster = start()
        booster.run(options.max_rounds)
        if options.n_pairs:
            booster = search.improve(booster, start)
        if not is_whole:
            all_rows = AllRows(chunks.map(to_nodes), folds)
            booster.run(options.max_rounds, all_rows=all_rows)
            booster.scan(all_rows)
        model = _model(booster, bases, search.bases, options.directions)
        model, errors = finish(booster, model, may_add_round=model.n_rounds < options.max_rounds)
    return model, np.array(errors) / (errors[0] or 1.0)


def _to_nodes(axes: list[Axis], rows: Rows) -> Rows:
    columns = zip(axes, rows.columns, strict=True)
    return rows._replace(columns=[nearest_nodes(axis.locate(x)) for axis, x in columns])


def _strongest_first(rows: Rows) -> list[int]:
    """The features by the squared correlation of their nodes with y."""
    weights = rows.weights / rows.weights.sum()
    centre, scale = centre_and_scale(rows.y, weights)
    z, strengths = rows.y / scale - centre / scale, []
    for nodes in rows.columns:
        gaps = nodes - weights @ nodes
        strengths.append(
            (weights @ (gaps * z)) ** 2 / (weights @ gaps**2) if np.ptp(nodes) else 0.0
        )
    rounded = np.array(strengths, np.float32)  # So that ties stay ties.
    return np.argsort(-rounded, kind="stable").tolist()


def _model(
    booster: Booster, bases: list[Basis], pair_bases: dict[int, Basis], directions: np.ndarray
) -> AdditiveModel:
    rows, grids = booster.rows, [term.grid for term in booster.terms]
    terms, n_rows = [grid.features for grid in grids], booster.effective_rows()
    normalised = rows.weights / rows.weights.sum()
    weights = [
        np.bincount(term.cells, normalised, math.prod(grid.shape)).reshape(grid.shape)
        for term, grid in zip(booster.terms, grids, strict=True)
    ]
    # Only under independent weights is a monotone pair sure to hand over monotone parts.
    dependence = [
        independent_weights(table)
        if directions[list(pair)].any()
        else smooth_weights(table, [pair_bases[j].axis for j in pair], n_rows)
        for pair, table in zip(terms[len(bases) :], weights[len(bases) :], strict=True)
    ]
    n_atoms = [len(term.priors) for term in booster.terms]
    return AdditiveModel(
        bases=bases,
        pair_bases={j: pair_bases[j] for j in sorted(set().union(*terms[len(bases) :]))},
        terms=terms,
        weights=weights,
        amplitudes=booster.history.amplitudes(n_atoms, len(booster.F), n_rows),
        start=booster.loss.start + booster.loss.scale * booster.constants[:, 0],
        scale=booster.loss.scale,
        dependence=dependence,
        directions=directions if directions.any() else None,
    )
