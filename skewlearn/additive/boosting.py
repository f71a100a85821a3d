"""The boosting rounds, and the cross-validation that stops them.

Atom k scores |c_k| sqrt(prior_k / (G_k + ridge)), where c_k is its sum against the gradient, G_k is
its sum of squares, and the prior falls with its level. Adding one atom a round would be slow, so:

1. Start with a threshold at the top score.
2. Each round, lower the threshold, visit each term, and add every atom that scores above it. The
   prior favours wide bumps, so they pass it first, and the detail follows as it falls.
3. A model for each inner fold is boosted in step with the one on all rows. Stop when their held-out
   error has stalled, and go back to the round where it was lowest. The mean of all those models
   is kept, since it has less variance than any one.

A round needs only each term's tables of gradient and curvature. For rows beyond the sample,
`AllRows` scans those tables, scales them to the sample's weight, and subtracts the sample's own.
With that difference added, one scan lets several rounds follow the gradient of all the rows.
"""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from skewlearn._threads import Chunks, blocks
from skewlearn.additive import loops
from skewlearn.additive.basis import Basis
from skewlearn.additive.loops import LANES
from skewlearn.additive.losses import SquaredError
from skewlearn.additive.sample import CHUNK_ROWS, HashedFolds, Rows
from skewlearn.additive.terms import BoostedTerm, Grid, Increment, PackedBasis

GRADIENT, CURVATURE = range(2)

FoldedRows = tuple[Rows, np.ndarray]  # With each row's fold.

# A stage's weight in the average is exp(-rows * excess / 4): the square root of its held-out
# likelihood under normal noise. The root allows for that error being noisy itself.
TEMPERATURE = 4
NO_ERROR = 1e-30  # Stands for an exact fit, which nothing may be divided by.

MAX_NEWTON_STEPS, TOLERANCE = 100, 1e-6  # For a constant, which takes a handful.
RIDGE = 10.0  # In rows: it shrinks the atoms that few rows inform.
ROUNDS_PER_SCAN = 8  # A scan of all rows costs many rounds, and its correction ages slowly.
MAX_UNITS = 1e7  # Of weight. With more, float32 would lose the ridge in the sums of squares.
NO_WEIGHT = 1e-30  # Turns 0 / 0 into 0.

# The error has stalled after the schedule's patience with no gain; or SHORT_PATIENCE, if it rises.
ROUNDING = 1e-6  # Of float32. A round that gains a smaller fraction has gained nothing.
MIN_GAIN = 5e-4  # A smaller relative gain does not reset the patience.
SHORT_PATIENCE, CLEAR_RISE = 3, 1.01
# But narrow bumps, with their low priors, have had no turn until the threshold is under the noise.
IN_THE_NOISE = 0.6  # In residual standard deviations.
MAX_WAIT = 30  # Without noise that never happens. By now the threshold has fallen nearly 200-fold.


class AllRows:
    """Chunks of `Rows` whose columns hold nodes, and their folds. It serves one run of rounds."""

    def __init__(self, chunks: Chunks, folds: HashedFolds) -> None:
        self.chunks, self.folds = chunks.map(partial(_with_folds, folds)), folds
        self._fixed_curvature: np.ndarray | None = None  # A quadratic loss needs it scanned once.

    def correct(
        self,
        terms: list[BoostedTerm],
        constants: np.ndarray,
        sample: Rows,
        loss: SquaredError,
        unit: float,
    ) -> float:
        """Give each term its difference, and return the sample's fraction of the weight."""
        grids, fitted = [term.grid for term in terms], [term.table for term in terms]
        n_kinds = 2 if self._fixed_curvature is None else 1  # Both, or the gradient alone.
        scan = partial(_scan, grids, fitted, constants, n_kinds, loss, unit, self.folds)
        whole, weight = self.chunks.reduce(scan, lambda a, b: (a[0] + b[0], a[1] + b[1]))
        own, own_weight = scan(_with_folds(self.folds, sample))
        sample_fraction = own_weight / weight
        difference = (whole * sample_fraction - own).astype(np.float32)

        curvature = self._fixed_curvature
        if curvature is None:  # It is only ever added, which keeps the corrected problem convex.
            curvature = np.maximum(difference[:, CURVATURE], 0)
        if loss.is_quadratic:
            self._fixed_curvature = curvature
        outside = np.stack([difference[:, GRADIENT], curvature], axis=1)
        for term, cells in zip(terms, _end_to_end(fitted), strict=True):
            term.set_outside(outside[:, :, cells])
        return sample_fraction


def first_scores(rows: Rows, constants: np.ndarray) -> np.ndarray:
    """The scores before any term: each output's constant in each lane, plus the rows' offsets."""
    F = np.zeros((len(constants), len(rows.y), LANES), np.float32)
    if rows.offsets is not None or constants.any():
        F[:] = constants[:, None] + (0 if rows.offsets is None else rows.offsets[:, None])
    return F


def _with_folds(folds: HashedFolds, rows: Rows) -> FoldedRows:
    return rows, folds.numbers(rows)


def _end_to_end(fitted: list[np.ndarray]) -> list[slice]:
    """Where each term's cells lie among those of all terms."""
    starts = np.cumsum([0, *(table.shape[1] for table in fitted)])
    return [slice(start, stop) for start, stop in zip(starts, starts[1:], strict=False)]


def _scan(
    grids: list[Grid],
    fitted: list[np.ndarray],
    constants: np.ndarray,
    n_kinds: int,
    loss: SquaredError,
    unit: float,
    folds: HashedFolds,
    assigned: FoldedRows,
) -> tuple[np.ndarray, float]:
    """The tables, with shape (outputs, kinds, cells of all terms, lanes), and the rows' weight."""
    rows, fold_of_row = assigned
    n_outputs, places = len(fitted[0]), _end_to_end(fitted)
    total = np.zeros((n_outputs, n_kinds, places[-1].stop, LANES))
    for block in blocks(len(rows.y), CHUNK_ROWS):
        part = rows.take(block)
        cells = [grid.cells(part.columns) for grid in grids]
        F = first_scores(part, constants)
        for k, t in np.ndindex(n_outputs, len(grids)):
            loops.look_up(cells[t], fitted[t][k], F[k])

        units = (part.weights / unit).astype(np.float32)
        weights = folds.trains_on(fold_of_row[block]) * units[:, None]
        derivatives = loss.weighted_derivatives(F, loss.target(part.y), weights)
        sums = np.zeros(total.shape, np.float32)
        for k, kind, t in np.ndindex(n_outputs, n_kinds, len(grids)):
            loops.tabulate(cells[t], derivatives[kind][k], sums[k, kind, places[t]])
        total += sums
    return total, float(rows.weights.sum())


Visits = list[tuple[int, Increment]]  # One round's, each with the place of its term.


class History:
    """The rounds, each averaged over the lanes, and the folds' error before and after each."""

    def __init__(self, first_error: float) -> None:
        self.rounds: list[Visits] = []
        self.errors = [first_error]

    def __len__(self) -> int:
        return len(self.rounds)

    def append(self, added: Visits, error: float) -> None:
        self.rounds.append(added)
        self.errors.append(error)

    def go_back_to(self, n_rounds: int) -> None:
        del self.rounds[n_rounds:], self.errors[n_rounds + 1 :]

    def used_terms(self) -> set[int]:
        """The terms to which some atom was added."""
        used: set[int] = set()
        for added in self.rounds:
            used.update(t for t, part in added if t not in used and part.has_atoms())
        return used

    def keep_terms(self, kept: list[int], n_first_atoms: int) -> None:
        """Forget the others, which must be unused. Term 0, with so many atoms, must be kept."""
        new_places, width = {t: new for new, t in enumerate(kept)}, n_first_atoms + 1

        def moved(t: int, part: Increment) -> tuple[int, Increment]:
            if t in new_places:
                return new_places[t], part
            # Another lane may have moved such a term, and taken this lane's constant along.
            outputs = part.places // part.width  # Its other values are 0.
            return 0, Increment(outputs * width + n_first_atoms, part.values, width)

        self.rounds = [[moved(*visit) for visit in added] for added in self.rounds]

    def amplitudes(self, n_atoms: list[int], n_outputs: int, n_rows: float) -> sparse.csr_array:
        """The rounds, each scaled by its weight, in the layout of `AdditiveModel.amplitudes`."""
        widths = np.add(n_atoms, 1)
        shape = len(self) * n_outputs, widths.sum()
        visits = [
            (number, *visit)
            for number, added in enumerate(self.rounds)
            for visit in sorted(added, key=itemgetter(0))
        ]
        if not visits:
            return sparse.csr_array(shape)
        numbers, terms, parts = zip(*visits, strict=True)
        number, term = np.repeat([numbers, terms], [len(part.places) for part in parts], axis=1)
        output, atom = np.divmod(np.concatenate([part.places for part in parts]), widths[term])
        values = np.concatenate([part.values for part in parts]) * self._weights(n_rows)[number]
        rows, columns = number * n_outputs + output, (np.cumsum(widths) - widths)[term] + atom
        amplitudes = sparse.csr_array((values, (rows, columns)), shape=shape)
        amplitudes.eliminate_zeros()
        return amplitudes

    def _weights(self, n_rows: float) -> np.ndarray:
        """The weight of each round in the model.

        On few rows the lowest held-out error is optimistically biased, so the model is the average
        of the stages, with weights that fall exponentially in their excess error. On many it is the
        last. A round is in every stage from its own on, so its weight is that of them all.
        """
        excess = np.array(self.errors) / max(self.errors[-1], NO_ERROR) - 1
        weights = np.exp(-excess * n_rows / TEMPERATURE)
        from_each_stage_on = np.cumsum(weights[::-1])[::-1]
        return from_each_stage_on[1:] / weights.sum()


class Schedule(NamedTuple):
    """How a run trades care for time."""

    decay: float  # The factor on the threshold in each round.
    patience: int  # The rounds to wait for a gain.
    minor: float  # A term rests while a visit would gain under so many times the mean of all terms,
    max_skipped: int  # but not for more rounds than this.


# The threshold halves every four rounds: fine steps for the folds to choose among.
SLOW = Schedule(decay=0.84, patience=8, minor=0, max_skipped=4)
# For pairs, whose visits cost far more. On many rows the error's minimum is broad and hard to miss.
MEDIUM = Schedule(decay=0.8, patience=5, minor=0.1, max_skipped=4)
FAST = Schedule(decay=0.72, patience=3, minor=3, max_skipped=6)


class Booster:
    """A model for each lane, boosted in step on a sample whose columns hold nodes.

    `held` is the weight that each lane holds out of each row. Lane 0 holds out none.
    F holds the scores, with shape (outputs, rows, lanes).
    """

    def __init__(
        self,
        rows: Rows,
        n_effective: np.ndarray,
        held: np.ndarray,
        loss: SquaredError,
        count_step: Callable[[], Any],
    ) -> None:
        self.rows, self.n_effective, self.loss = rows, n_effective, loss
        self.count_step = count_step
        # Weights are counted in typical observations, which those too heavy to hold out are not.
        typical = held.sum() / n_effective[held.any(axis=1)].sum()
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
        self.sample_fraction = 1.0  # The sample's, of the weight that the tables stand for.
        _, curvature = self.derivatives()
        units_per_row = rows.weights.mean() / self.unit
        self.ridge = RIDGE * float(np.mean(curvature)) / units_per_row
        self._sides: dict[Basis, PackedBasis] = {}  # Pairs that share a feature share its side.

    def add_term(
        self, features: tuple[int, ...], bases: list[Basis], directions: list[int]
    ) -> None:
        """Let later rounds use one feature or a pair, with a basis for each feature."""
        for basis in bases:
            if basis not in self._sides:
                self._sides[basis] = PackedBasis.of(basis.heights)
        sides = [self._sides[basis] for basis in bases]
        self.terms.append(BoostedTerm(features, bases, sides, self.rows.columns, len(self.F)))
        self.terms[-1].directions, self.terms[-1].all_terms = directions, self.terms

    @property
    def pairs(self) -> list[tuple[int, ...]]:
        return [term.grid.features for term in self.terms if len(term.grid.features) == 2]

    def drop_unused_pairs(self) -> None:
        features = {t for t, term in enumerate(self.terms) if len(term.grid.features) == 1}
        kept = sorted(features | self.history.used_terms())
        self.history.keep_terms(kept, len(self.terms[0].priors))
        self.terms[:] = [self.terms[t] for t in kept]

    def derivatives(self, threshold: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
        """The weighted gradient and curvature at each row, of the loss as it is at a threshold."""
        self.loss.adapt(self.F, self.z, self.rows.weights, threshold)
        return self.loss.weighted_derivatives(self.F, self.z, self.train)

    def effective_rows(self) -> float:
        """Kish's number of equal rows that would make the held-out error as steady."""
        weights = self.held.sum(axis=1, dtype=float)
        n_rows = max(weights.sum() ** 2 / (np.sum(weights**2 / self.n_effective) + NO_WEIGHT), 1)
        return n_rows / self.design_effect()

    def error_to_beat(self, selection_penalty: float) -> float:
        """The present held-out error, less that of so many rows."""
        return self.history.errors[-1] * (1 - selection_penalty / self.effective_rows())

    def design_effect(self) -> float:
        """How many times the groups enlarge the variance of a sum over the rows."""
        if self.rows.groups is None:
            return 1.0
        gradients = self.held_out_gradients()
        together = sum(np.sum(np.bincount(self.rows.groups, one) ** 2) for one in gradients)
        return max(together / (np.sum(gradients**2 / self.n_effective) + NO_WEIGHT), 1)

    def held_out_gradients(self) -> np.ndarray:
        """Each row's weighted gradient in the lane that holds it out, for each output."""
        return np.einsum("krl,rl->kr", self.loss.derivatives(self.F, self.z)[0], self.held)

    def held_out_error(self) -> float:
        return float((self.loss.error(self.F, self.z) * self.held).sum()) / len(self.held)

    def scan(self, all_rows: AllRows) -> None:
        """Correct the sample's tables, so that they are those of all the rows."""
        self.loss.adapt(self.F, self.z, self.rows.weights)
        self.sample_fraction = all_rows.correct(
            self.terms, self.constants, self.rows, self.loss, self.unit
        )

    def move_to(self, totals: sparse.csr_array, columns: list[slice]) -> None:
        """Give lane 0 these amplitudes, which have a row for each output."""
        g, h = self.derivatives()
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
        schedule: Schedule = SLOW,
        *,
        selection_penalty: float = 0,
        all_rows: AllRows | None = None,
    ) -> None:
        """Boost until the held-out error stops falling, and go back to its lowest point.

        The run is undone unless it gains more than the error of `selection_penalty` rows.
        With `all_rows`, every few rounds a scan of them corrects the sample's tables.
        """
        errors = self.history.errors
        first = best = last_gain = len(self.history)
        best_F, best_tables = self.F.copy(), [term.table.copy() for term in self.terms]
        to_beat = self.error_to_beat(selection_penalty)
        moved: set[int] = set()  # The terms that have, since the best round.
        for done in range(first, max_rounds):
            if all_rows is not None and (done - first) % ROUNDS_PER_SCAN == 0:
                self.scan(all_rows)
            if done == first:
                threshold = self._top_score()
            threshold *= schedule.decay
            added, noise = self._round(*self.derivatives(threshold), threshold, schedule)
            error = self.held_out_error()
            self.history.append(added, error)
            moved.update(t for t, _ in added)
            self.count_step()

            if error < min(errors[best] * (1 - ROUNDING), to_beat):
                best, best_F[:] = done + 1, self.F
                while moved:
                    t = moved.pop()
                    best_tables[t][:] = self.terms[t].table
            if error < errors[last_gain] * (1 - MIN_GAIN):
                last_gain = done + 1
            waited = 0 if self.loss.is_loosened else done + 1 - last_gain
            if should_stop(waited, schedule.patience, error, errors[best], threshold, noise):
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
            g, h = (slope.sum(axis=1, dtype=float) for slope in self.derivatives())
            constants -= (step := g / (h + NO_WEIGHT))
            if np.abs(step).max() < TOLERANCE:
                break
        return constants

    def _top_score(self) -> float:
        """Where the threshold starts. If it moves the loss, halve it until some score is above."""
        threshold = self.loss.loosest_threshold(self.F, self.z)
        while True:
            self._round(*self.derivatives(threshold), np.inf)  # Adds nothing, but scores all.
            top = max(term.top_score for term in self.terms)
            if top >= threshold or not self.loss.is_loosened:
                return top
            threshold /= 2

    def _round(
        self, g: np.ndarray, h: np.ndarray, threshold: float, schedule: Schedule = SLOW
    ) -> tuple[Visits, float]:
        """What each term visited has added, and the standard deviation of a score on noise."""
        squares = (g[..., 0] ** 2 / self.n_effective).sum()
        noise = float(np.sqrt(self.sample_fraction * squares / (h[..., 0].sum() + NO_WEIGHT)))
        null_std = noise * self.design_effect() ** 0.5  # What a pair must beat.
        mean_decrease = sum(term.decrease for term in self.terms) / max(len(self.terms), 1)
        ridge, added = self.ridge * self.sample_fraction, []
        for t in [*self.order, *range(len(self.order), len(self.terms))]:
            term = self.terms[t]
            term.rounds_skipped += 1
            if len(term.priors) and (
                threshold == np.inf or _is_due(term, threshold, mean_decrease, schedule)
            ):
                part = term.visit(self.F, g, h, null_std, threshold, ridge, self.loss.is_quadratic)
                if part is not None:
                    added.append((t, part))
        return added, noise


def _is_due(term: BoostedTerm, threshold: float, mean_decrease: float, schedule: Schedule) -> bool:
    """Whether a visit is expected to gain enough.

    A term's step grows with the rounds skipped, and the loss decreases with the square of the step.
    """
    if term.rounds_skipped >= schedule.max_skipped:
        return True
    if term.decrease:
        return term.decrease * term.rounds_skipped**2 > schedule.minor * mean_decrease
    return threshold <= term.top_score < term.last_threshold


def should_stop(
    waited: int, patience: int, error: float, lowest: float, threshold: float, noise: float
) -> bool:
    """Whether to give up, `waited` rounds after the last real gain in the held-out error."""
    is_rising = not error < CLEAR_RISE * lowest  # So is an error that is not a number.
    has_stalled = waited >= (SHORT_PATIENCE if is_rising else patience)
    return has_stalled and (threshold <= IN_THE_NOISE * noise or waited >= MAX_WAIT)
