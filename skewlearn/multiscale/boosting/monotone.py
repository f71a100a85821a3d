"""Keeping the sum of the terms monotone in some features.

The sum rises with a feature, whatever the others are, if the terms' least rises add up to 0 or
more. So after each step, add to the term what its fellows are sure to rise, make that monotone by
least squares, and take their part away again. A pair may fall wherever its feature's own effect
makes up for it.
"""

import numpy as np
from scipy.optimize import isotonic_regression

from skewlearn.multiscale.basis import Basis

EMPTY_CELL = 1e-6  # Its weight, over the mean: it follows the cells with rows, and moves none.
N_TURNS = 3  # Sorting along one feature disturbs the other a little less each time.


def assured_curve(rises: list[np.ndarray], basis: Basis, n_lanes: int) -> np.ndarray:
    """A curve on the basis's nodes that nowhere rises faster than these least rises together."""
    curve, n_known = np.zeros((basis.axis.n_nodes, n_lanes)), basis.axis.n_known
    if rises and n_known > 1:
        places = basis.positions[:-2]
        slopes = sum(rises) / np.diff(places)[:, None]
        first_steps = np.searchsorted(places, np.arange(n_known - 1))
        curve[1:n_known] = np.cumsum(np.minimum.reduceat(slopes, first_steps), axis=0)
    return curve


def nearest_monotone(table: np.ndarray, H: np.ndarray, directions: list[int]) -> np.ndarray:
    """The table nearest in least squares, with weights H, that goes in each axis's direction.

    The last axis holds the lanes. With two directions the result is monotone, and nearly nearest.
    """
    table = table.astype(float)
    weights = H + (EMPTY_CELL * H.mean(dtype=float) or 1.0)
    # Views with the axis last and rising. Its last two nodes, missing and other, have no order.
    views = [
        [np.moveaxis(array, axis, -1)[..., :-2][..., ::direction] for array in (table, weights)]
        for axis, direction in enumerate(directions)
        if direction and table.shape[axis] > 3
    ]
    for values, along in views * (N_TURNS if len(views) > 1 else 1):
        values[...] = _isotonic_rows(values, along)
    if len(views) > 1:
        # Half way between the least rising table above and the greatest below. Unlike least
        # squares, this keeps the order along the other axis.
        values = views[0][0]
        above = np.maximum.accumulate(values, axis=-1)
        below = np.minimum.accumulate(values[..., ::-1], axis=-1)[..., ::-1]
        values[...] = (above + below) / 2
    return table


def _isotonic_rows(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Isotonic regression of all rows in one call, each lifted above the one before."""
    lifts = 2 * np.ptp(values) * np.arange(values[..., 0].size).reshape(*values.shape[:-1], 1)
    fitted = isotonic_regression((values + lifts).ravel(), weights=weights.ravel()).x
    return fitted.reshape(values.shape) - lifts
