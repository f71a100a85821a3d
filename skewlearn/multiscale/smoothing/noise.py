"""How precisely the rows fix a feature's effect at each of its nodes.

A Newton step at a node is -G / H, for its sums of gradient and curvature. So its precision is
H^2 / var(G). That variance is measured, not assumed: it may change along the feature, and it grows
with uneven weights, and where the rows of a group err together.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from skewlearn.multiscale.boosting.rounds import Booster
from skewlearn.multiscale.smoothing.posterior import TINY
from skewlearn.multiscale.smoothing.scales import Atoms

LOCAL_LEVEL = 4  # The noise is averaged under these bumps, which are a sixteenth of the axis apart.
PRIOR_ROWS = 10  # With so many more rows of the usual noise, lest a few quiet ones be trusted.
MAX_WEIGHT = 10  # Times the usual. A heavier row is fitted so closely that it hides its noise.
MIN_NOISE = 1e-12  # In squared units of the target: float32's rounding, for a y with no noise.
# A node's noise is wild if it is over so many times what nine in ten of the nodes stay under.
WILD, USUAL_SHARE = 2.0, 0.9
GROUP_LEVEL = 1  # Groups are judged by what they do to the lines, and to the bumps this wide.


class RowNoise(NamedTuple):
    """One output's rows. Each one's weighted gradient has variance `dispersion * exposure`."""

    squares: np.ndarray  # Of the gradient, and
    expected: np.ndarray  # their mean at dispersion 1: both with the heaviest weights cut.
    exposures: np.ndarray
    curvatures: np.ndarray
    dispersion: float
    min_dispersion: float
    n_observations: float
    safety: float  # The curvature that the booster steps by, over the true one.
    held_out: np.ndarray  # The gradient in the lane that did not see the row.
    optimism: float  # Its mean square over that in the lane that did.
    groups: np.ndarray | None
    share: float  # The sample's, of all the weight.

    def precision(self) -> float:
        """That of a constant, were the rows independent."""
        variance = self.share * self.dispersion * self.exposures.sum()
        return float(self.curvatures.sum() ** 2 / (variance + TINY))


def measure_rows(booster: Booster, g: np.ndarray, h: np.ndarray) -> list[RowNoise]:
    """The noise of each output, given the booster's weighted slopes."""
    loss, evidence = booster.loss, booster.evidence
    weights = booster.train[:, 0].astype(float)
    # A row too heavy to hold out is taken at its weight, as so many usual observations.
    never_held = ~booster.held.any(axis=1)
    each = np.where(never_held, np.minimum(weights / evidence, 1), weights / evidence)
    cuts = np.minimum(MAX_WEIGHT / (each + TINY), 1) ** 2 * ~never_held
    true_curvatures = loss.curvature(booster.F[..., :1], booster.z[..., :1])[..., 0] * weights
    held_out = booster.held_out_gradients()
    held_out[:, never_held] = g[:, never_held, 0]

    outputs = []
    for k, true_curvature in enumerate(true_curvatures):
        safety = (h[k, :, 0].sum(dtype=float) + TINY) / (true_curvature.sum() + TINY)
        curvatures = h[k, :, 0].astype(float) / safety
        exposures = curvatures * each
        squares, expected = g[k, :, 0] ** 2 * (cuts / evidence), exposures * cuts
        floor = max(loss.min_dispersion, MIN_NOISE)
        dispersion = max(squares.sum() / (expected.sum() + TINY), floor)
        optimism = held_out[k] ** 2 @ (cuts / evidence) / (dispersion * expected.sum() + TINY)
        outputs.append(
            RowNoise(
                squares,
                expected,
                exposures,
                curvatures,
                dispersion,
                floor,
                evidence.sum(),
                safety,
                held_out[k].astype(float),
                max(optimism, 1),
                booster.rows.groups,
                booster.share,
            )
        )
    return outputs


def node_precisions(noise: RowNoise, cells: np.ndarray, atoms: Atoms, H: np.ndarray) -> np.ndarray:
    """Each node's precision, were the rows independent.

    H is the booster's table of curvature, which counts in any rows beyond the sample. A node whose
    own rows are wild is discounted, or one outlier would vouch for a narrow bump.
    """
    cells, n_nodes = cells.astype(np.intp), len(H)
    per_row = noise.squares, noise.expected, noise.exposures, noise.curvatures
    squares, expected, exposures, curvatures = (np.bincount(cells, x, n_nodes) for x in per_row)

    bumps, sums = atoms.curves[atoms.levels == LOCAL_LEVEL], np.c_[squares, expected]
    near_squares, near_expected = np.maximum(bumps.T @ (bumps @ sums), sums).T
    one_row = expected.sum() / noise.n_observations + TINY
    local = (near_squares + PRIOR_ROWS * one_row * noise.dispersion) / (
        near_expected + PRIOR_ROWS * one_row
    )
    local = np.maximum(local, noise.min_dispersion)

    if noise.share < 1:  # The sample's weights are not those of the rows that it stands for.
        weight = noise.share * exposures.sum() / (curvatures.sum() + TINY)
    else:
        weight = exposures / (curvatures + TINY)
    precisions = H / noise.safety / (local * weight + TINY) * (curvatures > 0)

    surprises = squares / (local * expected + TINY)
    ranked = np.sort(surprises[expected > 0])
    usual = max(ranked[int(USUAL_SHARE * len(ranked))], 1) if len(ranked) else 1
    return precisions / np.maximum(surprises / (WILD * usual), 1)


def group_effect(noise: RowNoise, cells: np.ndarray, atoms: Atoms, n_nodes: int) -> float:
    """What groups add to the variance of a wide atom's sum, over that of independent rows."""
    if noise.groups is None:
        return 0.0
    cells = cells.astype(np.intp)
    wide = atoms.curves[atoms.levels <= GROUP_LEVEL]
    curvatures, squares = (
        np.bincount(cells, x, n_nodes) for x in (noise.curvatures, noise.held_out**2)
    )
    by_group = sums_by_group(noise, cells, n_nodes)
    if len(wide):
        wide = wide - (wide @ curvatures / (curvatures.sum() + TINY))[:, None]
        together, alone = np.sum((by_group @ wide.T) ** 2), np.sum(wide**2 @ squares)
    else:
        together, alone = np.sum(by_group.data**2), squares.sum()
    # A sample holds only its share of each row's fellows.
    excess = max(together / (alone + TINY) - 1, 0) / noise.share
    return float(noise.optimism * excess)


def sums_by_group(noise: RowNoise, cells: np.ndarray, n_nodes: int) -> sparse.csr_array:
    """The held-out gradient, summed for each group (row) at each node."""
    assert noise.groups is not None
    shape = noise.groups.max() + 1, n_nodes
    return sparse.csr_array((noise.held_out, (noise.groups, cells)), shape=shape)
