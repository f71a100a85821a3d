"""The fit from end to end.

1. Choose each feature's nodes from a sample of the rows, and assign the sample to folds.
2. Boost the single features. If the residuals show finer detail, add nodes and boost again.
3. Rank pairs by what they would gain on the residuals, boost with the best, and keep them if they
   lower the held-out error.
4. If there are more rows than the sample holds, boost on with all of them.
5. As the last round, estimate what boosting has selected by its posterior mode.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from skewlearn._threads import Chunks, step_counter
from skewlearn._validation.columns import Format
from skewlearn._validation.weights import centre_and_scale
from skewlearn.additive import loops, screening
from skewlearn.additive.basis import (
    HALF,
    Basis,
    WarpedAxis,
    choose_nodes,
    feature_basis,
    pair_basis,
    with_corrections,
)
from skewlearn.additive.boosting import AllRows, Booster, FoldedSample
from skewlearn.additive.loops import LANES
from skewlearn.additive.losses import SquaredError
from skewlearn.additive.model import AdditiveModel
from skewlearn.additive.posterior import AmplitudePosterior, Covariance
from skewlearn.additive.purification import independent_weights, smooth_weights, split_pair
from skewlearn.additive.sample import HashedFolds, Rows, Sample, stratified_held_out
from skewlearn.additive.screening import Pair
from skewlearn.additive.terms import Term

# Boosting converges slowly among overlapping atoms, and what it leaves of a steep effect would hide
# the others. So once the error has fallen by the first factor, and then each time that it falls by
# the second or stalls, a round takes the posterior mode: for as long as that makes progress.
STEEP, STILL_STEEP, PROGRESS = 0.01, 0.25, 0.8
# A pair's bumps go as fine as leaves so many rows for each, within these levels. Only the features
# of a pair with a large gain go past the usual one, since a level quadruples the atoms.
ROWS_PER_BUMP, MIN_PAIR_LEVEL, USUAL_PAIR_LEVEL, MAX_PAIR_LEVEL = 3, 3, 4, 6
# All the rows rank the pairs, so the folds favour the best m of n. One must gain the error of so
# many rows times log(n), and each of m that only help jointly about so many times log(n / m).
STRONG_PENALTY, WEAK_PENALTY = 2.5, 3.0
IMPORTANCE_ROWS = 4096  # Enough to rank the features. The sample's order is random.


class Options(NamedTuple):
    """What the user has asked of a fit."""

    n_pairs: int
    pairs: list[Pair]
    max_rounds: int
    directions: np.ndarray  # For each feature: 1 if its effect must rise, -1 if fall, or else 0.
    seed: int
    verbose: bool


def fit_additive(
    chunks: Chunks, drawn: Sample, formats: list[Format], loss: SquaredError, options: Options
) -> tuple[AdditiveModel, np.ndarray]:
    """The model for chunks of `Rows`, and its held-out error by round relative to round 0."""
    with step_counter(options.verbose, "Boosting", "rounds") as count_step:
        search = TermSearch(drawn, formats, loss, options, count_step)
        booster = search.boost(options.pairs)
        while search.refine(booster):
            booster = search.boost(options.pairs)
        booster = search.add_pairs(booster)
        if not drawn.is_whole:
            all_rows = AllRows(chunks.map(partial(_to_positions, search.nodes)), search.folds)
            booster.run(options.max_rounds, all_rows=all_rows)
            all_rows.correct(booster)
        covariances = _estimate(booster, options)
    # Rounds whose error happened to be as low merge into the last, so that it stays the best.
    *earlier, last = booster.stages
    is_worse = [stage.error > last.error for stage in earlier[1:]]
    booster.stages = [*earlier[: 1 + [*is_worse, False].index(False)], last]
    errors = np.array([stage.error for stage in booster.stages])
    return _model(booster, covariances), errors / (errors[0] or 1.0)


class TermSearch:
    """Chooses each feature's resolution, and the pairs, by boosting the sample."""

    def __init__(
        self,
        drawn: Sample,
        formats: list[Format],
        loss: SquaredError,
        options: Options,
        count_step: Callable[[], Any],
    ) -> None:
        self.rows, n_effective, is_whole = drawn
        self.formats, self.options, self.count_step = formats, options, count_step
        described = zip(self.rows.columns, formats, strict=True)
        self.nodes = [choose_nodes(x, self.rows.weights, format) for x, format in described]
        rows = _to_positions(self.nodes, self.rows)
        self.order = _strongest_first(rows)  # In place of the user's, which then cannot matter.
        self.folds = HashedFolds.of(rows, LANES - 1, options.seed)
        if is_whole and rows.groups is None:
            nearest = rows._replace(columns=[(rows.columns[j] + HALF) // 1 for j in self.order])
            held = stratified_held_out(nearest, n_effective, LANES - 1, options.seed)
        else:
            held = self.folds.held(rows)
        self.sample = FoldedSample(rows, n_effective, held, loss)
        self.features = list(map(self._feature, range(len(formats))))
        self.interacting: set[int] = set().union(*options.pairs)

    def boost(self, pairs: list[Pair], earlier: Booster | None = None) -> Booster:
        """From the start, since the features alone have fitted a pair's work as they do noise.

        But go on from an `earlier` fit that was steep, or the pairs would take a part of its trend.
        """
        finest = int(np.log2(len(self.rows.y) / ROWS_PER_BUMP) / 2)
        options, bases = self.options, {}
        for j in set().union(*pairs):
            level = min(finest, MAX_PAIR_LEVEL if j in self.interacting else USUAL_PAIR_LEVEL)
            basis = pair_basis(self.nodes[j], max(level, MIN_PAIR_LEVEL))
            bases[j] = with_corrections(basis) if options.directions.any() else basis
        terms = [Term(pair, [bases[j] for j in pair], self.sample.rows.columns) for pair in pairs]
        booster = Booster(
            self.sample, self.features + terms, self.order, options.directions, self.count_step
        )
        if earlier and earlier.error < STEEP * earlier.stages[0].error:
            booster.resume(earlier)
        booster.run(options.max_rounds, target := STEEP * booster.error)
        while booster.error < target and booster.n_rounds < options.max_rounds:
            target = PROGRESS * booster.error
            _estimate(booster, options)
            booster.run(options.max_rounds, STILL_STEEP * booster.error)
        return booster

    def refine(self, booster: Booster) -> bool:
        """Give more nodes and levels to each feature that needs them, and say whether any did."""
        g, columns = self.sample.derivatives(booster.F)[0][..., 0], self.sample.rows.columns
        is_refined = False
        for j, nodes in enumerate(self.nodes):
            level = screening.needed_level(nodes, columns[j], g, self.sample.n_effective)
            if level > nodes.level:
                x = self.rows.columns[j]
                self.nodes[j] = choose_nodes(x, self.rows.weights, self.formats[j], level)
                columns[j] = self.nodes[j].axis.locate(x)
                self.features[j] = self._feature(j)
                is_refined = True
        return is_refined

    def add_pairs(self, booster: Booster) -> Booster:
        """The booster with the pairs that lower its held-out error.

        The best candidates are boosted together. If most are weak, and do not even help jointly,
        the strong ones are boosted again, with any others that they had hidden.
        """
        options, one_row = self.options, 1 / self.sample.effective_rows(booster.F)
        gains = self._pair_gains(booster, options.pairs) if options.n_pairs else {}
        if not (tried := list(gains)[: options.n_pairs]):
            return booster
        self.interacting.update(*(pair for pair in tried if gains[pair] > screening.GROUPS**2))
        trial = self.boost(options.pairs + tried, booster)
        of_one = STRONG_PENALTY * np.log(len(gains) + 1) * one_row
        of_each = WEAK_PENALTY * np.log(len(gains) / len(tried) + 0.1) * one_row

        strong, weak_part = [], np.zeros_like(trial.F)
        for pair in tried:
            part = self._interaction(trial, pair)
            if self.sample.held_out_error(trial.F - part) > trial.error * (1 + of_one):
                strong.append(pair)
            else:
                weak_part += part
        n_weak = len(tried) - len(strong)
        to_beat = trial.error * (1 + of_one + n_weak * of_each)
        if n_weak >= len(strong) and self.sample.held_out_error(trial.F - weak_part) <= to_beat:
            if not strong:
                return booster
            hidden = self._pair_gains(trial, options.pairs + tried)
            pairs = strong + [pair for pair, gain in hidden.items() if gain > 0]
            trial = self.boost(options.pairs + pairs[: options.n_pairs], booster)
        return trial if trial.error < booster.error * (1 - of_one) else booster

    def _interaction(self, booster: Booster, pair: Pair) -> np.ndarray:
        """A pair's part in the scores, without the work that it does for its features."""
        t = [term.features for term in booster.dictionary.terms].index(pair)
        term, part = booster.dictionary.terms[t], np.zeros_like(booster.F)
        frequencies = self.sample.frequencies(term)
        first, second = independent_weights(frequencies)
        own = booster.dictionary.slices[t]
        for scores, amplitudes in zip(part, booster.amplitudes[:, own], strict=True):
            table = term.table(amplitudes).reshape(*term.shape, LANES)
            pure = split_pair(table, frequencies, first @ second.T)[0]
            loops.look_up(term.positions, pure.reshape(-1, LANES), scores)
        return part

    def _feature(self, j: int) -> Term:
        basis = feature_basis(self.nodes[j])
        basis = with_corrections(basis) if self.options.directions[j] else basis
        return Term((j,), [basis], self.sample.rows.columns)

    def _pair_gains(self, booster: Booster, tried: list[Pair]) -> dict[Pair, float]:
        columns, (g, h) = self.sample.rows.columns, self.sample.derivatives(booster.F)
        importance = []
        for term, own in zip(self.features, booster.dictionary.slices, strict=False):
            nodes = term.positions[1][:IMPORTANCE_ROWS].astype(int)
            importance.append(
                sum(term.table(a)[nodes, 0].var() for a in booster.amplitudes[:, own])
            )
        candidates = screening.candidate_pairs(columns, np.array(importance), g[..., 0].size)
        untried = [pair for pair in candidates if pair not in tried]
        return screening.rank_pairs(untried, columns, g[..., 0], h[..., 0], self.sample.n_effective)


def _estimate(booster: Booster, options: Options) -> list[Covariance]:
    """Add the posterior mode as a round, if there is room for one, and return its covariances."""
    n_features, has_room = len(options.directions), booster.n_rounds < options.max_rounds
    forced = [*set().union(*options.pairs), *range(n_features, n_features + len(options.pairs))]
    covariances = {}
    # Each class is fitted given the others: the commonest first, so that their names do not matter.
    for k in np.argsort(-booster.sample.loss.start, kind="stable").tolist():
        posterior = AmplitudePosterior(booster, k, forced)
        if has_room:
            covariances[k] = posterior.fit()
            booster.F[k], booster.amplitudes[k] = posterior.F, posterior.amplitudes
        else:
            covariances[k] = posterior.fit(booster.stages[-1].amplitudes[[k]].toarray()[0])
    if has_room:
        booster.add_stage(booster.amplitudes[..., 0])
    return [covariances[k] for k in sorted(covariances)]


def _to_positions(nodes: list[WarpedAxis], rows: Rows) -> Rows:
    columns = zip(nodes, rows.columns, strict=True)
    return rows._replace(columns=[warped.axis.locate(x) for warped, x in columns])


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


def _model(booster: Booster, covariances: list[Covariance]) -> AdditiveModel:
    sample, terms, directions = booster.sample, booster.dictionary.terms, booster.directions
    n_features, n_rows = len(directions), sample.effective_rows(booster.F)
    weights = list(map(sample.frequencies, terms))
    pair_bases: dict[int, Basis] = {}
    dependence = []
    for term, frequencies in zip(terms[n_features:], weights[n_features:], strict=True):
        pair_bases.update(zip(term.features, term.bases, strict=True))
        # Only under independent weights is a monotone pair sure to hand over monotone parts.
        if directions[list(term.features)].any():
            dependence.append(independent_weights(frequencies))
        else:
            dependence.append(smooth_weights(frequencies, [b.axis for b in term.bases], n_rows))
    totals, n_outputs = (
        sparse.vstack([stage.amplitudes for stage in booster.stages], "csr"),
        len(booster.F),
    )
    variances = zip(*(covariance.variances for covariance in covariances), strict=True)
    return AdditiveModel(
        bases=[term.bases[0] for term in terms[:n_features]],
        pair_bases=dict(sorted(pair_bases.items())),
        terms=[term.features for term in terms],
        weights=weights,
        amplitudes=totals[n_outputs:] - totals[:-n_outputs],
        start=sample.loss.start + sample.loss.scale * sample.constants[:, 0],
        scale=sample.loss.scale,
        dependence=dependence,
        stderr=[np.sqrt(np.stack(own, axis=-1)).astype(np.float32) for own in variances],
        directions=directions if directions.any() else None,
        roots=[covariance.root for covariance in covariances],
        n_rows=n_rows,
    )
