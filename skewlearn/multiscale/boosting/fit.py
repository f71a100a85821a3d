"""The multiscale booster from end to end.

1. Choose each feature's nodes from a sample of the rows, and deal the sample into folds.
2. Boost the single features.
3. Rank pairs by what they would gain on the gradient that is left, and boost again with the best.
4. If there are more rows than the sample holds, boost once more with all of them.
"""

import math
from functools import partial

import numpy as np

from skewlearn._shared.columns import Format
from skewlearn._shared.threads import progress
from skewlearn._shared.weights import centre_and_scale
from skewlearn.multiscale.atoms import choose_nodes, feature_basis, nearest_nodes, pair_basis
from skewlearn.multiscale.basis import Axis, Basis
from skewlearn.multiscale.boosting.all_rows import AllRows
from skewlearn.multiscale.boosting.pairs import rank_pairs
from skewlearn.multiscale.boosting.rounds import Booster
from skewlearn.multiscale.boosting.tables import LANES
from skewlearn.multiscale.chunks import Chunks, Rows
from skewlearn.multiscale.losses import SquaredError
from skewlearn.multiscale.model import AdditiveModel
from skewlearn.multiscale.sample import HashedFolds, Sample, dealt_folds

IMPORTANCE_ROWS = 4096  # Enough to rank the features. The sample's order is random.


def fit_additive(
    chunks: Chunks,
    drawn: Sample,
    formats: list[Format],
    loss: SquaredError,
    n_pairs: int,
    max_rounds: int,
    seed: int,
    verbose: bool,
) -> tuple[AdditiveModel, np.ndarray]:
    """The model for chunks of `Rows`, and its held-out error by round relative to round 0."""
    sample, evidence, is_whole = drawn
    described = zip(sample.columns, formats, strict=True)
    nodes = [choose_nodes(column, sample.weights, format) for column, format in described]
    bases = [feature_basis(one) for one in nodes]
    to_nodes = partial(_to_nodes, [basis.axis for basis in bases])
    sample = to_nodes(sample)
    order = _strongest_first(sample)  # In place of the user's order, which then cannot matter.
    folds = HashedFolds.of(sample, LANES - 1, seed)
    reordered = sample._replace(columns=[sample.columns[j] for j in order])
    held = dealt_folds(reordered, evidence, LANES - 1, seed) if is_whole else folds.held(sample)

    with progress(None, verbose, "Boosting", unit=" rounds") as progress_bar:
        booster = Booster(sample, evidence, held, loss, progress_bar)
        booster.order = order
        for j, basis in enumerate(bases):
            booster.add_term((j,), [basis])
        booster.run(max_rounds)

        pairs = _best_pairs(booster)[:n_pairs] if n_pairs else []
        pair_bases = {j: pair_basis(nodes[j], len(sample.y)) for j in set().union(*pairs)}
        for pair in pairs:
            booster.add_term(pair, [pair_bases[j] for j in pair])
        if pairs:
            booster.run(max_rounds)
            booster.drop_unused_pairs()

        if not is_whole:
            booster.run(max_rounds, AllRows(chunks.map(to_nodes), folds))

    errors = booster.history.errors
    return _model(booster, bases, pair_bases), np.array(errors) / (errors[0] or 1.0)


def _to_nodes(axes: list[Axis], rows: Rows) -> Rows:
    columns = zip(axes, rows.columns, strict=True)
    return rows._replace(columns=[nearest_nodes(axis.locate(x)) for axis, x in columns])


def _strongest_first(rows: Rows) -> list[int]:
    """The features by the squared correlation of their nodes with y."""
    shares = rows.weights / rows.weights.sum()
    centre, scale = centre_and_scale(rows.y, shares)
    z, strengths = rows.y / scale - centre / scale, []
    for nodes in rows.columns:
        gaps = nodes - shares @ nodes
        strengths.append((shares @ (gaps * z)) ** 2 / (shares @ gaps**2) if np.ptp(nodes) else 0.0)
    rounded = np.array(strengths, np.float32)  # So that ties stay ties.
    return np.argsort(-rounded, kind="stable").tolist()


def _best_pairs(booster: Booster) -> list[tuple[int, ...]]:
    """The ranking by lane 0, once the single features have been boosted."""
    g, h = booster.slopes()
    effects = (term.table[:, term.cells[:IMPORTANCE_ROWS], 0] for term in booster.terms)
    importance = np.array([effect.var(axis=1).sum() for effect in effects])
    return rank_pairs(booster.rows.columns, g[:, :, 0], h[:, :, 0], booster.evidence, importance)


def _model(booster: Booster, bases: list[Basis], pair_bases: dict[int, Basis]) -> AdditiveModel:
    rows, grids = booster.rows, [term.grid for term in booster.terms]
    paired = {j for grid in grids[len(bases) :] for j in grid.features}
    shares = rows.weights / rows.weights.sum()
    n_atoms = [len(term.priors) for term in booster.terms]
    return AdditiveModel(
        bases=bases,
        pair_bases={j: pair_bases[j] for j in sorted(paired)},
        terms=[grid.features for grid in grids],
        weights=[
            np.bincount(term.cells, shares, math.prod(grid.shape)).reshape(grid.shape)
            for term, grid in zip(booster.terms, grids, strict=True)
        ],
        amplitudes=booster.history.amplitudes(n_atoms, len(booster.F), booster.effective_rows()),
        start=booster.loss.start,
        scale=booster.loss.scale,
    )
