"""The rows beyond the sample, brought in through tables that add.

A round needs only each term's tables of gradient and curvature. So scan all the rows for those,
scale them to the sample's weight, and subtract the sample's own. With that difference added, rounds
on the sample follow the gradient of all the rows, and one scan serves several rounds.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from skewlearn._shared.threads import blocks
from skewlearn.multiscale.boosting import tables
from skewlearn.multiscale.boosting.tables import LANES
from skewlearn.multiscale.boosting.terms import BoostedTerm, Grid
from skewlearn.multiscale.chunks import CHUNK_ROWS, Chunks, Rows
from skewlearn.multiscale.losses import SquaredError
from skewlearn.multiscale.sample import HashedFolds

GRADIENT, CURVATURE = range(2)


class AllRows(NamedTuple):
    """Chunks of `Rows` whose columns hold nodes, and their folds."""

    chunks: Chunks
    folds: HashedFolds

    def correct(
        self, terms: list[BoostedTerm], sample: Rows, loss: SquaredError, unit: float
    ) -> float:
        """Give each term its difference, and return the sample's share of all the weight."""
        fitted = [term.table for term in terms]
        scan = partial(_scan, [term.grid for term in terms], fitted, loss, unit, self.folds)
        whole, weight = self.chunks.reduce(scan, lambda a, b: (a[0] + b[0], a[1] + b[1]))
        own, own_weight = scan(sample)
        share = own_weight / weight
        difference = (whole * share - own).astype(np.float32)
        # Curvature is only ever added, which keeps the corrected problem convex.
        np.maximum(difference[:, CURVATURE], 0, out=difference[:, CURVATURE])
        for term, cells in zip(terms, _end_to_end(fitted), strict=True):
            term.set_outside(difference[:, :, cells])
        return share


def _end_to_end(fitted: list[np.ndarray]) -> list[slice]:
    """Where each term's cells lie among those of all terms."""
    starts = np.cumsum([0, *(table.shape[1] for table in fitted)])
    return [slice(start, stop) for start, stop in zip(starts, starts[1:], strict=False)]


def _scan(
    grids: list[Grid],
    fitted: list[np.ndarray],
    loss: SquaredError,
    unit: float,
    folds: HashedFolds,
    rows: Rows,
) -> tuple[np.ndarray, float]:
    """The tables, with shape (outputs, 2, cells of all terms, lanes), and the rows' weight."""
    n_outputs, places = len(fitted[0]), _end_to_end(fitted)
    total = np.zeros((n_outputs, 2, places[-1].stop, LANES))
    for block in blocks(len(rows.y), CHUNK_ROWS):
        part = rows.take(block)
        cells = [grid.cells(part.columns) for grid in grids]
        F = np.zeros((n_outputs, len(part.y), LANES), np.float32)
        for k, t in np.ndindex(n_outputs, len(grids)):
            tables.look_up(cells[t], fitted[t][k], F[k])

        weights = folds.trains_on(part) * (part.weights / unit).astype(np.float32)[:, None]
        slopes = loss.weighted_slopes(F, loss.target(part.y), weights)
        sums = np.zeros(total.shape, np.float32)
        for k, kind, t in np.ndindex(n_outputs, 2, len(grids)):
            tables.tabulate(cells[t], slopes[kind][k], sums[k, kind, places[t]])
        total += sums
    return total, float(rows.weights.sum())
