"""The booster's rounds, and the cross-validation that ends them.

Atom k scores |c_k| sqrt(prior_k / (G_k + ridge)), where c_k is its sum against the gradient, G_k is
its sum of squares, and the prior falls with its level. Adding one atom a round would be slow, so:

1. Start with a threshold at the top score.
2. Each round, lower the threshold, visit each term, and add every atom that scores above it. Early
   rounds add a few wide bumps, and later ones many narrow ones.
3. A model for each inner fold is boosted in step with the one on all rows. Stop when their held-out
   error has stalled, and go back to the round where it was lowest.
"""

from typing import Any

import numpy as np

from skewlearn.multiscale.basis import Basis
from skewlearn.multiscale.boosting.all_rows import AllRows
from skewlearn.multiscale.boosting.history import Added, History, Visits
from skewlearn.multiscale.boosting.tables import LANES
from skewlearn.multiscale.boosting.terms import BoostedTerm, Side
from skewlearn.multiscale.chunks import Rows
from skewlearn.multiscale.losses import SquaredError

DECAY = 0.84  # The threshold halves every four rounds: fine steps for the folds to choose among.
RIDGE = 10.0  # In rows: it holds back the atoms that rest on few. A pair gets half.
MAX_REST = 4  # A term under the threshold is passed over, until that has halved since its visit.
ROUNDS_PER_SCAN = 8  # A scan of all rows costs many rounds, and its correction ages slowly.
MAX_UNITS = 1e7  # Of weight. With more, float32 would lose the ridge in the sums of squares.
NO_WEIGHT = 1e-30  # Turns 0 / 0 into 0.

# The error has stalled after PATIENCE rounds with no gain, or SHORT_PATIENCE if it is clearly up.
MIN_GAIN = 5e-4  # A smaller share is not worth the wait.
PATIENCE, SHORT_PATIENCE, CLEAR_RISE = 8, 3, 1.01
# But narrow bumps, with their low priors, have had no turn until the threshold is under the noise.
IN_THE_NOISE = 0.6  # In sds of the residual.
MAX_WAIT = 30  # Without noise that never happens. By now the threshold has fallen nearly 200-fold.


class Booster:
    """A model for each lane, boosted in step on a sample whose columns hold nodes.

    `held` is the weight that each lane holds out of each row. Lane 0 holds out none, and becomes
    the fitted model. F holds the scores, with shape (outputs, rows, lanes).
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
        self.F = np.zeros((len(self.z), len(rows.y), LANES), np.float32)
        self.terms: list[BoostedTerm] = []
        self.order: list[int] = []  # The order in which a round takes the first terms.
        self.history = History(self._held_out_error())
        _, curvature = self.slopes()
        units_per_row = rows.weights.mean() / self.unit
        self.ridge = RIDGE * float(np.mean(curvature)) / units_per_row
        self._sides: dict[Basis, Side] = {}  # Pairs that share a feature share its side.

    def add_term(self, features: tuple[int, ...], bases: list[Basis]) -> None:
        """Let later rounds use one feature or a pair, with a basis for each feature."""
        for basis in bases:
            if basis not in self._sides:
                self._sides[basis] = Side.of(basis.heights)
        sides = [self._sides[basis] for basis in bases]
        self.terms.append(BoostedTerm(features, bases, sides, self.rows.columns, len(self.F)))

    def drop_unused_pairs(self) -> None:
        features = {t for t, term in enumerate(self.terms) if len(term.grid.features) == 1}
        kept = sorted(features | self.history.used_terms())
        self.history.keep_terms(kept, len(self.terms[0].priors))
        self.terms = [self.terms[t] for t in kept]

    def slopes(self, threshold: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
        """The weighted gradient and curvature at each row, of the loss as it is at a threshold."""
        self.loss.adapt(self.F, self.z, self.rows.weights, threshold)
        return self.loss.weighted_slopes(self.F, self.z, self.train)

    def effective_rows(self) -> float:
        """Kish's number of equal rows that would make the held-out error as steady."""
        weights = self.held.sum(axis=1, dtype=float)
        return weights.sum() ** 2 / np.sum(weights**2 / self.evidence)

    def run(self, max_rounds: int, all_rows: AllRows | None = None) -> None:
        """Boost until the held-out error stops falling, and go back to its lowest point.

        With `all_rows`, every few rounds a scan of them corrects the sample's tables.
        """
        errors = self.history.errors
        first = best = last_gain = len(self.history)
        best_state = self._copy_state()
        share = 1.0  # The sample's, of the weight that the tables stand for.
        for done in range(first, max_rounds):
            if all_rows is not None and (done - first) % ROUNDS_PER_SCAN == 0:
                self.loss.adapt(self.F, self.z, self.rows.weights)
                share = all_rows.correct(self.terms, self.rows, self.loss, self.unit)
            if done == first:
                threshold = self._top_score(share)
            threshold *= DECAY
            added, noise = self._round(*self.slopes(threshold), threshold, share)
            error = self._held_out_error()
            self.history.append(added, error)
            self.progress_bar.update()

            if error < errors[best]:
                best, best_state = done + 1, self._copy_state()
                if error < errors[last_gain] * (1 - MIN_GAIN):
                    last_gain = best
            waited = 0 if self.loss.is_loosened else done + 1 - last_gain
            if should_stop(waited, error, errors[best], threshold, noise):
                break

        self.history.go_back_to(best)
        self.F, tables = best_state
        for term, table in zip(self.terms, tables, strict=True):
            term.table = table
            term.set_outside(None)

    def _top_score(self, share: float) -> float:
        """Where the threshold starts. If it moves the loss, halve it until some score is above."""
        threshold = self.loss.loosest_threshold(self.F, self.z)
        while True:
            self._round(*self.slopes(threshold), np.inf, share)  # Adds nothing, but scores all.
            top = max(term.top_score for term in self.terms)
            if top >= threshold or not self.loss.is_loosened:
                return top
            threshold /= 2

    def _round(
        self, g: np.ndarray, h: np.ndarray, threshold: float, share: float
    ) -> tuple[Visits, float]:
        """What each term visited has added, and the sd of a score on noise alone."""
        squares = (g[..., 0] ** 2 / self.evidence).sum()
        noise = np.sqrt(share * squares / (h[..., 0].sum() + NO_WEIGHT))
        added = []
        for t in [*self.order, *range(len(self.order), len(self.terms))]:
            term = self.terms[t]
            term.rounds_rested += 1
            may_rest = term.top_score < threshold < np.inf and term.rounds_rested < MAX_REST
            if len(term.priors) and not may_rest:
                ridge = self.ridge * share / len(term.grid.features)
                part = term.visit(self.F, g, h, threshold, ridge, self.loss.is_quadratic)
                if term.top_score > threshold:
                    added.append((t, Added.of(part)))
        return added, noise

    def _held_out_error(self) -> float:
        return float((self.loss.error(self.F, self.z) * self.held).sum()) / len(self.held)

    def _copy_state(self) -> tuple[np.ndarray, list[np.ndarray]]:
        return self.F.copy(), [term.table.copy() for term in self.terms]


def should_stop(waited: int, error: float, lowest: float, threshold: float, noise: float) -> bool:
    """Whether to give up, `waited` rounds after the last real gain in the held-out error."""
    is_rising = not error < CLEAR_RISE * lowest  # So is an error that is not a number.
    has_stalled = waited >= (SHORT_PATIENCE if is_rising else PATIENCE)
    return has_stalled and (threshold <= IN_THE_NOISE * noise or waited >= MAX_WAIT)
