"""The booster's rounds, and the cross-validation that ends them.

Atom k scores |c_k| sqrt(prior_k / (G_k + ridge)), where c_k is its sum against the gradient, G_k is
its sum of squares, and the prior falls with its level. Adding one atom a round would be slow, so:

1. Start with a threshold at the top score.
2. Each round, lower the threshold, visit each term, and add every atom that scores above it. The
   prior favours wide bumps, so they pass it first, and the detail follows as it falls.
3. A model for each inner fold is boosted in step with the one on all rows. Stop when their held-out
   error has stalled, and go back to the round where it was lowest. The mean of all those models
   is kept, since it is steadier than any one.
"""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from skewlearn.multiscale.basis import Basis
from skewlearn.multiscale.boosting.all_rows import AllRows, first_scores
from skewlearn.multiscale.boosting.history import History, Visits
from skewlearn.multiscale.boosting.losses import SquaredError
from skewlearn.multiscale.boosting.tables import LANES
from skewlearn.multiscale.boosting.terms import BoostedTerm, Side
from skewlearn.multiscale.rows.chunks import Rows

MAX_NEWTON_STEPS, SETTLED = 100, 1e-6  # For a constant, which takes a handful.
RIDGE = 10.0  # In rows: it holds back the atoms that rest on few.
ROUNDS_PER_SCAN = 8  # A scan of all rows costs many rounds, and its correction ages slowly.
MAX_UNITS = 1e7  # Of weight. With more, float32 would lose the ridge in the sums of squares.
NO_WEIGHT = 1e-30  # Turns 0 / 0 into 0.

# The error has stalled after a pace's patience with no gain; or SHORT_PATIENCE, if clearly up.
ROUNDING = 1e-6  # Of float32. A round that gains a smaller share has gained nothing.
MIN_GAIN = 5e-4  # A smaller share is not worth the wait.
SHORT_PATIENCE, CLEAR_RISE = 3, 1.01
# But narrow bumps, with their low priors, have had no turn until the threshold is under the noise.
IN_THE_NOISE = 0.6  # In sds of the residual.
MAX_WAIT = 30  # Without noise that never happens. By now the threshold has fallen nearly 200-fold.


class Pace(NamedTuple):
    """How a run trades care for time."""

    decay: float  # The factor on the threshold in each round.
    patience: int  # The rounds to wait for a gain.
    minor: float  # A term rests while a visit would gain under so many times the mean of all terms,
    max_rest: int  # but not for more rounds than this.


# The threshold halves every four rounds: fine steps for the folds to choose among.
CAREFUL = Pace(decay=0.84, patience=8, minor=0, max_rest=4)
# For pairs, whose visits cost far more. On many rows the error's minimum is broad and hard to miss.
BRISK = Pace(decay=0.8, patience=5, minor=0.1, max_rest=4)
HASTY = Pace(decay=0.72, patience=3, minor=3, max_rest=6)


class Booster:
    """A model for each lane, boosted in step on a sample whose columns hold nodes.

    `held` is the weight that each lane holds out of each row. Lane 0 holds out none.
    F holds the scores, with shape (outputs, rows, lanes).
    """

    def __init__(
        self,
        rows: Rows,
        evidence: np.ndarray,
        held: np.ndarray,
        loss: SquaredError,
        progress_bar: Any,
    ) -> None:
        self.rows, self.evidence, self.loss, self.progress_bar = rows, evidence, loss, progress_bar
        # Weights are counted in typical observations, which those too heavy to hold out are not.
        typical = held.sum() / evidence[held.any(axis=1)].sum()
        self.unit = max(typical, rows.weights.sum() / MAX_UNITS)
        self.held = (held / self.unit).astype(np.float32)
        self.train = ((rows.weights[:, None] - held) / self.unit).astype(np.float32)
        self.z = loss.target(rows.y)
        if len(self.z) == 1:  # NumPy is slow to spread it over so short an axis in every round.
            self.z = self.z.repeat(LANES, axis=2)
        self.constants = self._fit_constants()
        self.F = first_scores(rows, self.constants)
        self.terms: list[BoostedTerm] = []
        self.order: list[int] = []  # The order in which a round takes the first terms.
        self.history = History(self.held_out_error())
        self.share = 1.0  # The sample's, of the weight that the tables stand for.
        _, curvature = self.slopes()
        units_per_row = rows.weights.mean() / self.unit
        self.ridge = RIDGE * float(np.mean(curvature)) / units_per_row
        self._sides: dict[Basis, Side] = {}  # Pairs that share a feature share its side.

    def add_term(
        self, features: tuple[int, ...], bases: list[Basis], directions: list[int]
    ) -> None:
        """Let later rounds use one feature or a pair, with a basis for each feature."""
        for basis in bases:
            if basis not in self._sides:
                self._sides[basis] = Side.of(basis.heights)
        sides = [self._sides[basis] for basis in bases]
        self.terms.append(BoostedTerm(features, bases, sides, self.rows.columns, len(self.F)))
        self.terms[-1].directions, self.terms[-1].fellows = directions, self.terms

    @property
    def pairs(self) -> list[tuple[int, ...]]:
        return [term.grid.features for term in self.terms if len(term.grid.features) == 2]

    def drop_unused_pairs(self) -> None:
        features = {t for t, term in enumerate(self.terms) if len(term.grid.features) == 1}
        kept = sorted(features | self.history.used_terms())
        self.history.keep_terms(kept, len(self.terms[0].priors))
        self.terms[:] = [self.terms[t] for t in kept]

    def slopes(self, threshold: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
        """The weighted gradient and curvature at each row, of the loss as it is at a threshold."""
        self.loss.adapt(self.F, self.z, self.rows.weights, threshold)
        return self.loss.weighted_slopes(self.F, self.z, self.train)

    def effective_rows(self) -> float:
        """Kish's number of equal rows that would make the held-out error as steady."""
        weights = self.held.sum(axis=1, dtype=float)
        n_rows = max(weights.sum() ** 2 / (np.sum(weights**2 / self.evidence) + NO_WEIGHT), 1)
        return n_rows / self.design_effect()

    def error_to_beat(self, luck: float) -> float:
        """The present held-out error, less that of so many rows."""
        return self.history.errors[-1] * (1 - luck / self.effective_rows())

    def design_effect(self) -> float:
        """How many times the groups enlarge the variance of a sum over the rows."""
        if self.rows.groups is None:
            return 1.0
        pulls = self.held_out_gradients()
        together = sum(np.sum(np.bincount(self.rows.groups, one) ** 2) for one in pulls)
        return max(together / (np.sum(pulls**2 / self.evidence) + NO_WEIGHT), 1)

    def held_out_gradients(self) -> np.ndarray:
        """Each row's weighted gradient in the lane that holds it out, for each output."""
        return np.einsum("krl,rl->kr", self.loss.slopes(self.F, self.z)[0], self.held)

    def held_out_error(self) -> float:
        return float((self.loss.error(self.F, self.z) * self.held).sum()) / len(self.held)

    def scan(self, all_rows: AllRows) -> None:
        """Correct the sample's tables, so that they are those of all the rows."""
        self.loss.adapt(self.F, self.z, self.rows.weights)
        self.share = all_rows.correct(self.terms, self.constants, self.rows, self.loss, self.unit)

    def move_to(self, totals: sparse.csr_array, columns: list[slice]) -> None:
        """Give lane 0 these amplitudes, which have a row for each output."""
        g, h = self.slopes()
        totals.sort_indices()
        for output, (start, stop) in enumerate(pairwise(totals.indptr)):
            atoms, amplitudes = totals.indices[start:stop], totals.data[start:stop]
            for term, own in zip(self.terms, columns, strict=True):
                part = slice(*np.searchsorted(atoms, [own.start, own.stop]))
                change = np.zeros(term.table.shape[1:], np.float32)
                change[:, 0] = term.table_of(atoms[part] - own.start, amplitudes[part])
                change[:, 0] -= term.table[output, :, 0]
                term.move(output, change, self.F, g, h)

    def run(
        self,
        max_rounds: int,
        pace: Pace = CAREFUL,
        *,
        luck: float = 0,
        all_rows: AllRows | None = None,
    ) -> None:
        """Boost until the held-out error stops falling, and go back to its lowest point.

        The run is undone unless it gains more than the error of `luck` rows.
        With `all_rows`, every few rounds a scan of them corrects the sample's tables.
        """
        errors = self.history.errors
        first = best = last_gain = len(self.history)
        best_F, best_tables = self.F.copy(), [term.table.copy() for term in self.terms]
        to_beat = self.error_to_beat(luck)
        moved: set[int] = set()  # The terms that have, since the best round.
        for done in range(first, max_rounds):
            if all_rows is not None and (done - first) % ROUNDS_PER_SCAN == 0:
                self.scan(all_rows)
            if done == first:
                threshold = self._top_score()
            threshold *= pace.decay
            added, noise = self._round(*self.slopes(threshold), threshold, pace)
            error = self.held_out_error()
            self.history.append(added, error)
            moved.update(t for t, _ in added)
            self.progress_bar.update()

            if error < min(errors[best] * (1 - ROUNDING), to_beat):
                best, best_F[:] = done + 1, self.F
                while moved:
                    t = moved.pop()
                    best_tables[t][:] = self.terms[t].table
            if error < errors[last_gain] * (1 - MIN_GAIN):
                last_gain = done + 1
            waited = 0 if self.loss.is_loosened else done + 1 - last_gain
            if should_stop(waited, pace.patience, error, errors[best], threshold, noise):
                break

        self.history.go_back_to(best)
        self.F = best_F
        for term, table in zip(self.terms, best_tables, strict=True):
            term.table = table
            if all_rows is not None:
                term.set_outside(None)

    def _fit_constants(self) -> np.ndarray:
        """Each output's best constant in each lane, where the loss's own start is not that.

        Offsets move it. So do groups, since a fold of whole groups has a mean of its own.
        """
        rows, constants = self.rows, np.zeros((len(self.z), LANES))
        if rows.offsets is None and rows.groups is None:
            return constants
        if rows.offsets is not None:
            constants -= np.average(rows.offsets, weights=rows.weights)
        for _ in range(MAX_NEWTON_STEPS):
            self.F = first_scores(rows, constants)
            g, h = (slope.sum(axis=1, dtype=float) for slope in self.slopes())
            constants -= (step := g / (h + NO_WEIGHT))
            if np.abs(step).max() < SETTLED:
                break
        return constants

    def _top_score(self) -> float:
        """Where the threshold starts. If it moves the loss, halve it until some score is above."""
        threshold = self.loss.loosest_threshold(self.F, self.z)
        while True:
            self._round(*self.slopes(threshold), np.inf)  # Adds nothing, but scores all.
            top = max(term.top_score for term in self.terms)
            if top >= threshold or not self.loss.is_loosened:
                return top
            threshold /= 2

    def _round(
        self, g: np.ndarray, h: np.ndarray, threshold: float, pace: Pace = CAREFUL
    ) -> tuple[Visits, float]:
        """What each term visited has added, and the sd of a score on noise alone."""
        squares = (g[..., 0] ** 2 / self.evidence).sum()
        noise = float(np.sqrt(self.share * squares / (h[..., 0].sum() + NO_WEIGHT)))
        luck = noise * self.design_effect() ** 0.5  # What a pair must beat.
        mean_fall = sum(term.fall for term in self.terms) / max(len(self.terms), 1)
        ridge, added = self.ridge * self.share, []
        for t in [*self.order, *range(len(self.order), len(self.terms))]:
            term = self.terms[t]
            term.rounds_rested += 1
            if len(term.priors) and (
                threshold == np.inf or _is_due(term, threshold, mean_fall, pace)
            ):
                part = term.visit(self.F, g, h, luck, threshold, ridge, self.loss.is_quadratic)
                if part is not None:
                    added.append((t, part))
        return added, noise


def _is_due(term: BoostedTerm, threshold: float, mean_fall: float, pace: Pace) -> bool:
    """Whether a visit is worth its time.

    A term's step grows with its rest, and the fall in the loss with the square of the step.
    """
    if term.rounds_rested >= pace.max_rest:
        return True
    if term.fall:
        return term.fall * term.rounds_rested**2 > pace.minor * mean_fall
    return threshold <= term.top_score < term.last_threshold


def should_stop(
    waited: int, patience: int, error: float, lowest: float, threshold: float, noise: float
) -> bool:
    """Whether to give up, `waited` rounds after the last real gain in the held-out error."""
    is_rising = not error < CLEAR_RISE * lowest  # So is an error that is not a number.
    has_stalled = waited >= (SHORT_PATIENCE if is_rising else patience)
    return has_stalled and (threshold <= IN_THE_NOISE * noise or waited >= MAX_WAIT)
