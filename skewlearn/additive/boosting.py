"""Selection by boosting, and the cross-validation that stops it.

Atom k scores |c_k| / (w_k sqrt(G_k + ridge)), where c_k is its sum against the gradient, G_k is its
sum of squares, and the complexity penalty w_k rises with its level. Each round lowers a threshold,
visits each term, and adds every atom that scores above it. So wide bumps come first, and the detail
follows. A model for each inner fold is boosted in step with the one on all the rows, and the rounds
end where their held-out error is least.

A round needs only each term's tables of gradient and curvature. For rows beyond the sample,
`AllRows` scans those tables, scales them to the sample's weight, and subtracts the sample's own.
With that difference added, one scan lets several rounds follow the gradient of all the rows.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from skewlearn._threads import Chunks, blocks
from skewlearn.additive import loops, monotone
from skewlearn.additive.basis import LEVELS
from skewlearn.additive.dictionary import Dictionary
from skewlearn.additive.loops import LANES, TINY
from skewlearn.additive.losses import SquaredError
from skewlearn.additive.sample import CHUNK_ROWS, HashedFolds, Rows
from skewlearn.additive.terms import Term, locate

DECAY = 0.65  # The factor on the threshold in each round.
# The complexity penalty doubles in 1 / slope levels. A pair's level is the sum of two.
LEVEL_SLOPE, PAIR_LEVEL_SLOPE = 0.6, 0.35
MAX_PENALTY = 20  # Or the finest bumps would get no turn before the wide ones had fitted the noise.
RIDGE = 10.0  # In rows: it shrinks the atoms that few rows inform.
ROUNDING = 1e-6  # Of single precision, in which the tables are summed.
PATIENCE, MIN_GAIN = 2, 5e-4  # The rounds to wait for so large a relative gain,
# once the threshold admits any atom with this z-score. On a refined axis a bump has so few rows
# that even a large effect has a small one. Below the last, nothing is left to select.
LAST_Z, REFINED_Z, MIN_Z = 4, 0.5, 0.03
ROUNDS_PER_SCAN = 8  # A scan of all rows costs many rounds, and its correction ages slowly.


def complexity(term: Term) -> np.ndarray:
    """The factor on the threshold for each of a term's selectable atoms."""
    slope = LEVEL_SLOPE if len(term.features) == 1 else PAIR_LEVEL_SLOPE
    return np.minimum(np.exp2(slope * term.levels[term.atoms]), MAX_PENALTY).astype(np.float32)


class FoldedSample:
    """The rows in memory, whose columns hold positions, with the loss in each lane.

    `held` is the weight that each lane holds out of each row, and `train` what it keeps. Lane 0
    holds out none. Scores F have shape (outputs, rows, lanes).
    """

    def __init__(
        self, rows: Rows, n_effective: np.ndarray, held: np.ndarray, loss: SquaredError
    ) -> None:
        self.rows, self.n_effective, self.loss = rows, n_effective, loss
        # Weights are counted in typical observations, which those too heavy to hold out are not.
        self.unit = held.sum() / n_effective[held.any(axis=1)].sum()
        self.held, self.train = held / self.unit, (rows.weights[:, None] - held) / self.unit
        self.z = loss.target(rows.y)
        if len(self.z) == 1:  # NumPy is slow to spread it over so short an axis in every round.
            self.z = self.z.repeat(LANES, axis=2)
        self.constants = self._fit_constants()

    def derivatives(self, F: np.ndarray, threshold: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
        """The weighted gradient and curvature at each row, of the loss as it is at a threshold."""
        self.loss.adapt(F, self.z, self.rows.weights, threshold)
        return self.loss.weighted_derivatives(F, self.z, self.train)

    def held_out_error(self, F: np.ndarray) -> float:
        return float(np.vdot(self.loss.error(F, self.z), self.held))

    def frequencies(self, term: Term) -> np.ndarray:
        """The fraction of the weight at each of a term's cells."""
        table = np.zeros((math.prod(term.shape), LANES))
        loops.tabulate(term.positions, self.train, None, None, table)
        return table[:, 0].reshape(term.shape) / table[:, 0].sum()

    def effective_rows(self, F: np.ndarray) -> float:
        """The number of equal, independent rows that would make the held-out error as steady."""
        weights = self.held.sum(axis=1)
        n_rows = max(weights.sum() ** 2 / np.sum(weights**2 / self.n_effective), 1)
        if self.rows.groups is None:
            return n_rows
        g = np.einsum("krl,rl->kr", self.loss.derivatives(F, self.z)[0], self.held)
        together = sum(np.sum(np.bincount(self.rows.groups, one) ** 2) for one in g)
        return n_rows / max(together / (np.sum(g**2 / self.n_effective) + TINY), 1)

    def _fit_constants(self) -> np.ndarray:
        """Each output's best constant in each lane, where the loss's own start is not that.

        Offsets move it. So do groups, since a fold of whole groups has a mean of its own.
        """
        rows, constants = self.rows, np.zeros((len(self.z), LANES))
        if rows.offsets is not None:
            constants -= np.average(rows.offsets, weights=rows.weights)
        for _ in range(0 if rows.offsets is None and rows.groups is None else 100):
            g, h = (slope.sum(axis=1) for slope in self.derivatives(first_scores(rows, constants)))
            constants -= (step := g / (h + TINY))
            if np.abs(step).max() < ROUNDING:
                break
        return constants


class Stage(NamedTuple):
    """The model after a round, with a row of amplitudes for each output, and its held-out error."""

    amplitudes: sparse.csr_array
    error: float


class Booster:
    """A model for each lane, boosted in step. Rounds take the features in this `order`."""

    def __init__(
        self,
        sample: FoldedSample,
        terms: list[Term],
        order: list[int],
        directions: np.ndarray,
        count_step: Callable[[], Any],
    ) -> None:
        self.sample, self.dictionary = sample, Dictionary(terms)
        self.order, self.directions, self.count_step = order, directions, count_step
        self.F = first_scores(sample.rows, sample.constants)
        self.amplitudes = np.zeros((len(self.F), len(self.dictionary.levels), LANES))
        self.stages: list[Stage] = []
        self.add_stage(self.amplitudes[..., 0])
        self.threshold = 0.0  # That of the last round.
        self.fraction = 1.0  # The sample's, of the weight that the tables stand for.
        h, weight = sample.derivatives(self.F)[1][..., 0].mean(axis=0), sample.train[:, 0].sum()
        self.ridge = float(h.sum() * max(RIDGE / weight, ROUNDING))
        self.measures: dict[tuple[Term, int], tuple[np.ndarray, ...]] = {}

    @property
    def n_rounds(self) -> int:
        return len(self.stages) - 1

    @property
    def error(self) -> float:
        return self.stages[-1].error

    def add_stage(self, amplitudes: np.ndarray) -> None:
        places, width = np.flatnonzero(amplitudes != 0), amplitudes.shape[1]
        starts = np.searchsorted(places, width * np.arange(len(amplitudes) + 1))
        parts = amplitudes.take(places), places % width, starts
        stage = sparse.csr_array(parts, shape=amplitudes.shape)
        self.stages.append(Stage(stage, self.sample.held_out_error(self.F)))

    def resume(self, earlier: "Booster") -> None:
        """Take over the rounds of a booster whose terms are the first of these."""
        self.F[:], self.amplitudes[:, : earlier.amplitudes.shape[1]] = earlier.F, earlier.amplitudes
        self.stages = [Stage(stage.amplitudes.copy(), stage.error) for stage in earlier.stages]
        for stage in self.stages:
            stage.amplitudes.resize(self.amplitudes.shape[:2])

    def run(self, max_rounds: int, target: float = 0.0, all_rows: "AllRows | None" = None) -> None:
        """Boost until the held-out error stalls or is under a target, and go back to its lowest.

        With `all_rows`, every few rounds a scan of them corrects the sample's tables.
        """
        first = best = last_gain = self.n_rounds
        is_refined = self.dictionary.levels[self.dictionary.is_node].max(initial=0) > LEVELS + 1
        last_z = REFINED_Z if is_refined else LAST_Z
        stages, at_best = self.stages, (self.F.copy(), self.amplitudes.copy())
        for done in range(first, max_rounds):
            if all_rows is not None and (done - first) % ROUNDS_PER_SCAN == 0:
                all_rows.correct(self)
            if done == first:
                threshold = self.threshold = self._top_score()
            threshold *= DECAY
            noise = self._round(threshold)
            self.add_stage(self.amplitudes @ np.full(LANES, 1 / LANES))  # It varies less than one.
            self.count_step()
            if self.error < stages[best].error:
                best, self.threshold = done + 1, threshold
                at_best[0][:], at_best[1][:] = self.F, self.amplitudes
            if self.error < stages[last_gain].error * (1 - MIN_GAIN):
                last_gain = done + 1
            has_stalled = done + 1 - last_gain >= PATIENCE and not self.sample.loss.is_loosened
            admits = threshold * MAX_PENALTY <= (last_z if has_stalled else MIN_Z) * noise
            if admits or self.error < target:
                break
        del stages[best + 1 :]
        self.F, self.amplitudes = at_best

    def _measure(self, term: Term, output: int, h: np.ndarray) -> tuple[np.ndarray, ...]:
        """The table of curvature, and for each atom 1 / (G + ridge) and w sqrt(G + ridge)."""
        if (term, output) in self.measures:
            return self.measures[term, output]
        H = term.curvature(output, h)
        centred = term.sums(H, 2) - term.sums(H) ** 2 / (np.ones(len(H), H.dtype) @ H + TINY)
        squares = np.maximum(centred, 0) + self.ridge * self.fraction
        measures = H, 1 / squares, np.sqrt(squares) * complexity(term)[:, None]
        if self.sample.loss.is_quadratic:
            self.measures[term, output] = measures
        return measures

    def _top_score(self) -> float:
        """Where the threshold starts. If it moves the loss, halve it until some score is above."""
        threshold = self.sample.loss.loosest_threshold(self.F, self.sample.z)
        while True:
            top, (g, h) = 0.0, self.sample.derivatives(self.F, threshold)
            g -= h * (g.sum(axis=1) / (h.sum(axis=1) + TINY))[:, None]
            g, h = g.astype(np.float32), h.astype(np.float32)
            for term, own in zip(self.dictionary.terms, self.dictionary.slices, strict=True):
                for k, amplitudes in enumerate(self.amplitudes):
                    sums = term.sums(term.gradient(k, amplitudes[own], g[k]))
                    top = float(np.max(np.abs(sums) / self._measure(term, k, h[k])[2], initial=top))
            if top >= threshold or not self.sample.loss.is_loosened:
                return top
            threshold /= 2

    def _round(self, threshold: float) -> float:
        """Visit every term. Returns the standard deviation of a score on noise."""
        terms, slices = self.dictionary.terms, self.dictionary.slices
        g, h = self.sample.derivatives(self.F, threshold)
        squares = np.sum(g[..., 0] ** 2 / self.sample.n_effective)
        noise = np.sqrt(self.fraction * squares / (h[..., 0].sum() + TINY))
        g, h, ridge = g.astype(np.float32), h.astype(np.float32), self.ridge * self.fraction
        for k, amplitudes in enumerate(self.amplitudes):
            G = terms[0].gradient(k, amplitudes[slices[0]], g[k])
            constant = -G.sum(axis=0) / (self._measure(terms[0], k, h[k])[0].sum(axis=0) + TINY)
            amplitudes[self.dictionary.constant] += constant
            change = np.tile(constant, (g.shape[1], 1))  # In the scores, so far in this round.
            for t in [*self.order, *range(len(self.order), len(terms))]:
                term, own = terms[t], amplitudes[slices[t]]
                G, measures = (
                    term.gradient(k, own, g[k], h[k], change),
                    self._measure(term, k, h[k]),
                )
                table = loops.boost(G, *measures, term.atoms, term.sides(), own, threshold, ridge)
                if len(table):
                    loops.look_up(term.positions, table, change)
            self.F[k] += change
        if self.directions.any():
            changes = monotone.corrections(
                self.dictionary, self.amplitudes[0], h[0], self.directions
            )
            for t, table in changes.items():
                monotone.apply(self.dictionary, t, table, self.amplitudes[0], self.F[0])
        return noise


def first_scores(rows: Rows, constants: np.ndarray) -> np.ndarray:
    """The scores before any term: each output's constant in each lane, plus the rows' offsets."""
    F = np.empty((len(constants), len(rows.y), LANES))
    F[:] = constants[:, None] + (0 if rows.offsets is None else rows.offsets[:, None])
    return F


class AllRows:
    """Chunks of `Rows` whose columns hold positions, and their folds."""

    def __init__(self, chunks: Chunks, folds: HashedFolds) -> None:
        self.chunks, self.folds = chunks, folds

    def correct(self, booster: Booster) -> None:
        """Give each term the difference between the tables of all the rows and the sample's."""
        sample, terms = booster.sample, booster.dictionary.terms
        sample.loss.adapt(booster.F, sample.z, sample.rows.weights)
        fitted = [
            (term.features, term.bases, np.array(list(map(term.table, booster.amplitudes[:, own]))))
            for term, own in zip(terms, booster.dictionary.slices, strict=True)
        ]
        # A quadratic loss needs its curvature scanned only once.
        n_kinds = 1 if sample.loss.is_quadratic and terms[0].outside is not None else 2
        scan = partial(
            _scan, fitted, sample.constants, n_kinds, sample.loss, sample.unit, self.folds
        )
        *whole, weight = self.chunks.reduce(scan, lambda a, b: list(map(np.add, a, b)))
        *own, own_weight = scan(sample.rows)
        booster.fraction, booster.measures = float(own_weight / weight), {}
        for term, (*_, tables), of_all, of_sample in zip(terms, fitted, whole, own, strict=True):
            if term.outside is None:
                term.outside = np.zeros(of_all.shape, np.float32)
            term.outside[:, :n_kinds] = of_all * booster.fraction - of_sample
            # Curvature is only ever added, which keeps the corrected problem convex.
            term.outside[:, 1] = np.maximum(term.outside[:, 1], 0)
            for k, table in enumerate(tables):
                term.outside[k, 0] -= term.outside_change(k, table)


def _scan(
    fitted: list[tuple[Any, ...]],
    constants: np.ndarray,
    n_kinds: int,
    loss: SquaredError,
    unit: float,
    folds: HashedFolds,
    rows: Rows,
) -> list[Any]:
    """Each term's tables, of shape (outputs, kinds, cells, lanes), and then the rows' weight."""
    totals = [np.zeros((len(tables), n_kinds, *tables.shape[1:])) for *_, tables in fitted]
    for block in blocks(len(rows.y), CHUNK_ROWS):
        part = rows.take(block)
        positions = [locate(features, bases, part.columns) for features, bases, _ in fitted]
        F = first_scores(part, constants)
        for k, t in np.ndindex(len(F), len(fitted)):
            loops.look_up(positions[t], fitted[t][2][k], F[k])
        weights = folds.trains_on(folds.numbers(part)) * (part.weights / unit)[:, None]
        derivatives = loss.weighted_derivatives(F, loss.target(part.y), weights)
        for k, kind in np.ndindex(len(F), n_kinds):
            per_row = derivatives[kind][k].astype(np.float32)
            for place, total in zip(positions, totals, strict=True):
                loops.tabulate(
                    place, per_row, None, None, table := np.zeros_like(total[k, 0], "f4")
                )
                total[k, kind] += table
    return [*totals, rows.weights.sum()]
