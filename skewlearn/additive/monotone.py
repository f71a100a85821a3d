"""Monotonic constraints, by isotonic regression of the terms' tables.

The sum of the terms increases with a feature, whatever the others are, if the terms' minimum
increments add up to 0 or more. So first make the feature's marginal effect monotone. Its increments
are then a slack that its pairs may use up, one after another.
"""

import numpy as np
from scipy.optimize import isotonic_regression

from skewlearn.additive.basis import Basis
from skewlearn.additive.dictionary import Dictionary
from skewlearn.additive.loops import LANES, TINY, look_up
from skewlearn.additive.model import read_curve

EMPTY_CELL = 1e-6  # Its weight, over the mean: it follows the cells with rows, and moves none.
N_TURNS = 3  # Sorting along one feature disturbs the other a little less each time.


def corrections(
    dictionary: Dictionary, amplitudes: np.ndarray, h: np.ndarray, directions: np.ndarray
) -> dict[int, np.ndarray]:
    """What to add to each constrained term's table, for rows with curvatures h."""
    terms = dictionary.terms
    bound = [t for t, term in enumerate(terms) if directions[list(term.features)].any()]
    shaped = {
        t: terms[t].table(amplitudes[dictionary.slices[t]]).reshape(*terms[t].shape, LANES)
        for t in bound
    }
    weights = {t: terms[t].tabulate(h).reshape(shaped[t].shape) for t in bound}
    sides = {
        t: [(axis, j) for axis, j in enumerate(terms[t].features) if directions[j]]
        for t in bound
        if len(terms[t].features) == 2
    }
    for t, own in sides.items():
        for axis, j in own:
            others = weights[t].sum(axis=axis, keepdims=True)
            mean = np.sum(shaped[t] * others, axis=1 - axis) / (others.sum(axis=(0, 1)) + TINY)
            shaped[t] -= np.expand_dims(mean, 1 - axis)
            shaped[j] += read_curve(mean, terms[t].bases[axis].positions)

    changes, slack = {}, {}
    for j in np.flatnonzero(directions).tolist():
        nearest = nearest_monotone(shaped[j], weights[j], [directions[j]])
        changes[j], slack[j] = nearest - shaped[j], directions[j] * np.diff(nearest[:-2], axis=0)
    for t, own in sides.items():
        bases, table = terms[t].bases, shaped[t]
        for axis, j in own:
            assured = directions[j] * _guaranteed_curve(slack[j], bases[axis])
            table = table + np.expand_dims(assured, 1 - axis)
        along = directions[list(terms[t].features)].tolist()
        change = nearest_monotone(table, weights[t], along) - table
        for axis, j in own:
            rising = directions[j] * np.moveaxis(shaped[t] + change, axis, 0)
            slack[j] += bases[axis].min_increments(rising)
        changes[t] = change.reshape(-1, LANES)
    return changes


def apply(
    dictionary: Dictionary, t: int, change: np.ndarray, amplitudes: np.ndarray, F: np.ndarray
) -> None:
    """Add a correction to the scores, and to the atoms that `with_corrections` put last."""
    term, cells = dictionary.terms[t], np.flatnonzero(change.any(axis=1))
    nodes = np.unravel_index(cells, term.shape)
    n_atoms = [len(basis.levels) for basis in term.bases]
    atoms = np.ravel_multi_index(tuple((np.transpose(nodes) + n_atoms - term.shape).T), n_atoms)
    amplitudes[dictionary.starts[t] + atoms] += change[cells]
    look_up(term.positions, change, F)


def _guaranteed_curve(increments: np.ndarray, basis: Basis) -> np.ndarray:
    """A curve on a pair's nodes that nowhere rises faster than these increments."""
    curve, n_known = np.zeros((basis.axis.n_nodes, LANES)), basis.axis.n_known
    if n_known > 1:
        places = basis.positions[:-2]
        slopes = increments / np.diff(places)[:, None]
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
