"""The noise in a term's cells, for the standard errors of DSS.

A cell of one or two rows says little of its own variance, and the common cell says little of a rare
one's: if one bit makes rows noisy, it does so wherever it is set. So pool the cells on each side of
each bit, and pull a cell's variance to that of the noisiest side that it lies on. A side's own
variance is pulled to that of all the cells, which is also the least that a cell is pulled to.
"""

import numpy as np

from skewlearn._shared.compiled import compiled, subroutine
from skewlearn.scan.loops import COUNT, SQUARES, SUM, WEIGHT

POOLED_ROWS = 4.0  # Each pull is worth so many rows. A full cell hardly notices.
TINY = 1e-300  # Turns 0 / 0 into 0.


def variance_of_means(
    cells: np.ndarray, squared: np.ndarray, row_weight: float | None, fallback: float
) -> np.ndarray:
    """The sum over each term's cells of the variance of the cell's mean m.

    For counts that is var_u / N_u. For relative weights, whose mean is `row_weight`, it is
    sum w^2 (y - m)^2 / (sum w)^2: the variance by the squared weights, over Kish's number of rows.
    """
    if row_weight is None:
        return _sum_variances(cells, np.empty((0, 0)), fallback)
    counts = cells[COUNT]
    squared = np.where(squared[WEIGHT] > 0, squared, cells)  # Light rows' squares may be lost.
    plain, heavy = cells / row_weight, squared / row_weight
    mean = plain[SUM] / (plain[WEIGHT] + TINY)
    spread, heavy_spread = (
        one[SQUARES] - 2 * mean * one[SUM] + mean**2 * one[WEIGHT] for one in (plain, heavy)
    )
    lightness = plain[WEIGHT] / (heavy[WEIGHT] + TINY)  # One over a typical weight in the cell.
    n_rows = np.clip(plain[WEIGHT] * lightness, 1, counts)
    variance = heavy_spread / (heavy[WEIGHT] + TINY)

    # If the weights are precisions, as 1 / se^2 is, a cell of light rows is noisier than the pool.
    # Then the spreads by w and by w^2 are equal. If the noise ignores w, they go as the weights.
    ratio = heavy[WEIGHT].sum(axis=0) / plain[WEIGHT].sum(axis=0)
    spread, heavy_spread = spread.sum(axis=0), heavy_spread.sum(axis=0)
    share = (ratio * spread - heavy_spread) / np.maximum((ratio - 1) * heavy_spread, TINY)
    factors = 1 + np.clip(share, 0, 1) * np.maximum(ratio * lightness - 1, 0)
    as_equal_rows = np.array([counts, n_rows, 0 * n_rows, n_rows * variance])
    return _sum_variances(as_equal_rows, factors, fallback)


@compiled
def _sum_variances(cells: np.ndarray, factors: np.ndarray, fallback: float) -> np.ndarray:
    """`factors`, unless it is empty, multiplies what each cell's variance is pulled to."""
    counts, (n_cells, n_terms) = cells[WEIGHT], cells.shape[1:]
    squares, freedom = np.empty((n_cells, n_terms)), np.empty((n_cells, n_terms))
    all_squares, all_freedom = np.zeros(n_terms), np.zeros(n_terms)
    for u in range(n_cells):
        for j in range(n_terms):
            explained = cells[SUM, u, j] ** 2 / max(counts[u, j], 1.0)
            squares[u, j] = max(cells[SQUARES, u, j] - explained, 0.0)
            freedom[u, j] = max(counts[u, j] - 1, 0.0)
            all_squares[j] += squares[u, j]
            all_freedom[j] += freedom[u, j]
    pooled = np.empty(n_terms)
    for j in range(n_terms):  # If the freedom rounds to a spare row, there is a spread to go by.
        pooled[j] = all_squares[j] / all_freedom[j] if all_freedom[j] > 0.5 else fallback

    noisiest, bit = np.zeros((n_cells, n_terms)), 1
    while bit < n_cells:
        side_squares, side_freedom = np.zeros((2, n_terms)), np.zeros((2, n_terms))
        for u in range(n_cells):
            side = min(u & bit, 1)
            for j in range(n_terms):
                side_squares[side, j] += squares[u, j]
                side_freedom[side, j] += freedom[u, j]
        for u in range(n_cells):
            side = min(u & bit, 1)
            for j in range(n_terms):
                of_side = _pulled(side_squares[side, j], side_freedom[side, j], pooled[j])
                noisiest[u, j] = max(noisiest[u, j], of_side)
        bit *= 2

    total = np.zeros(n_terms)
    for u in range(n_cells):
        for j in range(n_terms):
            target = max(noisiest[u, j], pooled[j]) * (factors[u, j] if len(factors) else 1.0)
            total[j] += _pulled(squares[u, j], freedom[u, j], target) / max(counts[u, j], 1.0)
    return total


@subroutine(inline="always")
def _pulled(squares: float, freedom: float, target: float) -> float:
    return (squares + POOLED_ROWS * target) / (freedom + POOLED_ROWS)
