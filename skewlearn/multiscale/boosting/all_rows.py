"""The rows beyond the sample, brought in through tables that add.

A round needs only each term's tables of gradient and curvature. So scan all the rows for those,
scale them to the sample's weight, and subtract the sample's own. With that difference added, rounds
on the sample follow the gradient of all the rows, and one scan serves several rounds.
"""

from functools import partial

import numpy as np

from skewlearn._shared.threads import blocks
from skewlearn.multiscale.boosting import tables
from skewlearn.multiscale.boosting.losses import SquaredError
from skewlearn.multiscale.boosting.tables import LANES
from skewlearn.multiscale.boosting.terms import BoostedTerm, Grid
from skewlearn.multiscale.rows.chunks import CHUNK_ROWS, Chunks, Rows
from skewlearn.multiscale.rows.sample import HashedFolds

GRADIENT, CURVATURE = range(2)

DealtRows = tuple[Rows, np.ndarray]  # With each row's fold.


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
        """Give each term its difference, and return the sample's share of all the weight."""
        grids, fitted = [term.grid for term in terms], [term.table for term in terms]
        n_kinds = 2 if self._fixed_curvature is None else 1  # Both, or the gradient alone.
        scan = partial(_scan, grids, fitted, constants, n_kinds, loss, unit, self.folds)
        whole, weight = self.chunks.reduce(scan, lambda a, b: (a[0] + b[0], a[1] + b[1]))
        own, own_weight = scan(_with_folds(self.folds, sample))
        share = own_weight / weight
        difference = (whole * share - own).astype(np.float32)

        curvature = self._fixed_curvature
        if curvature is None:  # It is only ever added, which keeps the corrected problem convex.
            curvature = np.maximum(difference[:, CURVATURE], 0)
        if loss.is_quadratic:
            self._fixed_curvature = curvature
        outside = np.stack([difference[:, GRADIENT], curvature], axis=1)
        for term, cells in zip(terms, _end_to_end(fitted), strict=True):
            term.set_outside(outside[:, :, cells])
        return share


def first_scores(rows: Rows, constants: np.ndarray) -> np.ndarray:
    """The scores before any term: each output's constant in each lane, plus the rows' offsets."""
    F = np.zeros((len(constants), len(rows.y), LANES), np.float32)
    if rows.offsets is not None or constants.any():
        F[:] = constants[:, None] + (0 if rows.offsets is None else rows.offsets[:, None])
    return F


def _with_folds(folds: HashedFolds, rows: Rows) -> DealtRows:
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
    dealt: DealtRows,
) -> tuple[np.ndarray, float]:
    """The tables, with shape (outputs, kinds, cells of all terms, lanes), and the rows' weight."""
    rows, fold_of_row = dealt
    n_outputs, places = len(fitted[0]), _end_to_end(fitted)
    total = np.zeros((n_outputs, n_kinds, places[-1].stop, LANES))
    for block in blocks(len(rows.y), CHUNK_ROWS):
        part = rows.take(block)
        cells = [grid.cells(part.columns) for grid in grids]
        F = first_scores(part, constants)
        for k, t in np.ndindex(n_outputs, len(grids)):
            tables.look_up(cells[t], fitted[t][k], F[k])

        units = (part.weights / unit).astype(np.float32)
        weights = folds.trains_on(fold_of_row[block]) * units[:, None]
        slopes = loss.weighted_slopes(F, loss.target(part.y), weights)
        sums = np.zeros(total.shape, np.float32)
        for k, kind, t in np.ndindex(n_outputs, n_kinds, len(grids)):
            tables.tabulate(cells[t], slopes[kind][k], sums[k, kind, places[t]])
        total += sums
    return total, float(rows.weights.sum())
