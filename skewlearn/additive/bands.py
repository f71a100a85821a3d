"""The variance of each centred effect at each of its nodes.

A feature's comes from its posterior, and so counts what smoothing has left out as well as the
noise. The prior is first widened, since a scale that was not found may yet be there.
And other features could take over a part of the effect, if correlated with this one.

A pair has too many atoms for a posterior. Its variance is the jackknife's over the inner folds'
models, plus its own mean square wherever too few rows are near.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from skewlearn._threads import blocks
from skewlearn.additive.model import BAND_QUANTILE, MISSING, OTHER, Z_95
from skewlearn.additive.posterior import (
    FLOOR_LEVELS,
    TINY,
    AmplitudePrior,
    Atoms,
    EffectPosterior,
    centred_squares,
    with_variance_floor,
)

# The variance floor for scales that were not selected, as a fraction of each wide atom's sampling
# variance. It is higher for an effect that is not linear. These fractions, and INHERITED, were
# tuned so that bands on simulated effects cover about 95% of the rows.
UNSELECTED_VARIANCE, UNSELECTED_IF_LINEAR = 0.45, 0.02
# A linear fit keeps the full floor until the rows' total precision, for log odds or a standardised
# y, passes this. Thirty rare events give about that much, and could miss a wave of height 1.
FAINT_PRECISION = 30
INHERITED = 0.5  # Of the variance of the bumps one level wider, at the same place.
FEW_FEATURES = 10  # With more, each is less likely to hide an effect, and that floor falls.

# The features are set against each other along the directions that the data fix best.
MIN_FIXED = 0.1  # The least fraction of a direction's precision that must come from the data.
MAX_LABELS = 64  # Of a feature. Its rarer nodes are too uncertain for other features to matter.
MAX_DIRECTIONS, MAX_PRODUCTS = 1000, 1e10  # Rows times directions squared: a tenth of a second.
ROWS_PER_DIRECTION = 3  # With fewer, features would be spuriously confounded.
BLOCK_ROWS = 2048  # With MAX_DIRECTIONS, 8 MB of float32 at a time.
ROUNDING = 1e-5  # Of float32 sums. It keeps the system of two equal features solvable.


class Band(NamedTuple):
    """A feature's variance were the others known, and the directions in which they could matter."""

    variances: np.ndarray
    directions: np.ndarray  # A column for each, scaled to a posterior variance of 1.
    fixed: np.ndarray  # The fraction of each one's precision that comes from the data.


def band_alone(
    atoms: Atoms,
    prior: AmplitudePrior,
    precisions: np.ndarray,
    frequencies: np.ndarray,
    row_variance: float,
    n_features: int,
) -> Band:
    """The band of the effect less its mean, under the `frequencies` of the rows at its nodes."""
    wider = _widened(atoms, prior, precisions, row_variance, min(FEW_FEATURES / n_features, 1))
    root, own = EffectPosterior(atoms.curves, wider, precisions).covariance()
    root -= (root @ frequencies)[:, None]
    variances = np.sum(root**2, axis=0) + own * (1 - 2 * frequencies) + own @ frequencies**2
    # An unseen value gets the prior variance of a typical one.
    typical = frequencies @ wider.nodes + wider.curves @ centred_squares(atoms.curves, frequencies)
    variances[OTHER] = typical
    if not frequencies[MISSING]:
        variances[MISSING] = typical

    common = np.argsort(-own * precisions, kind="stable")[:MAX_LABELS]
    common = common[own[common] * precisions[common] > MIN_FIXED]
    spikes = np.zeros((len(common), len(own)))
    spikes[np.arange(len(common)), common] = np.sqrt(own[common])
    root = np.vstack([root, spikes - (spikes @ frequencies)[:, None]])
    fixed, turns = np.linalg.eigh((root * precisions) @ root.T)
    kept = fixed > MIN_FIXED
    return Band(np.maximum(variances, 0), root.T @ turns[:, kept], np.minimum(fixed[kept], 1))


def _widened(
    atoms: Atoms,
    prior: AmplitudePrior,
    precisions: np.ndarray,
    row_variance: float,
    floor: float,
) -> AmplitudePrior:
    """The prior, with room for the scales, the line and the labels that the fit left out."""
    unseen, is_straight = UNSELECTED_VARIANCE, not prior.curves[1:].any()
    if is_straight:
        unseen *= FAINT_PRECISION / max(precisions.sum(), FAINT_PRECISION)
        unseen = max(unseen, UNSELECTED_IF_LINEAR)
    curves = with_variance_floor(atoms, prior, precisions, row_variance, floor * unseen, 1).curves
    curves = curves + _finer_detail(atoms, prior.curves, precisions)
    # The line, and a label, may be as large as one row's noise: the data alone then set the band.
    curves[:1] += floor * row_variance
    nodes = prior.nodes.copy()
    unordered = atoms.singles
    if len(curves):  # Among numbers, only "missing" is a label.
        unordered = unordered[unordered == len(nodes) + MISSING]
    nodes[unordered] += row_variance
    return AmplitudePrior(curves, nodes)


def _finer_detail(atoms: Atoms, variances: np.ndarray, precisions: np.ndarray) -> np.ndarray:
    """Variances for the bumps just finer than those found: a sharp curve may be sharper yet."""
    detail = np.zeros(len(variances))
    for level in range(FLOOR_LEVELS + 1, int(atoms.levels.max(initial=0)) + 1):
        own, wider = atoms.levels == level, variances[atoms.levels == level - 1]
        if wider.any():
            inherited = INHERITED * np.interp(
                np.arange(own.sum()) / 2, np.arange(len(wider)), wider
            )
            information = centred_squares(atoms.curves[own], precisions)
            detail[own] = inherited / (1 + inherited * information)  # More would have been seen.
    return detail


def bands_together(
    bands: list[Band], cells: list[np.ndarray], curvatures: np.ndarray
) -> list[np.ndarray]:
    """Each feature's variances when the other features are not known either.

    With each direction standardised, the joint precision is 1 on the diagonal. Off it stands the
    correlation of two directions over the rows, times the root of each one's fixed fraction.
    """
    n_rows, fixed = len(curvatures), np.concatenate([band.fixed for band in bands])
    most = int(min(MAX_DIRECTIONS, np.sqrt(MAX_PRODUCTS / n_rows), n_rows / ROWS_PER_DIRECTION))
    is_kept = np.zeros(len(fixed), bool)
    is_kept[np.argsort(-fixed, kind="stable")[:most]] = True
    by_feature = np.split(is_kept, np.cumsum([len(band.fixed) for band in bands])[:-1])
    directions = [band.directions[:, kept] for band, kept in zip(bands, by_feature, strict=True)]
    if sum(kept.any() for kept in by_feature) < 2:
        return [band.variances for band in bands]

    fixed = fixed[is_kept] * (1 - ROUNDING)
    joint = _correlations(directions, cells, curvatures) * np.sqrt(np.outer(fixed, fixed))
    joint += np.diag(1 - fixed)
    covariance, variances, start = np.linalg.inv(joint), [], 0
    for band, own in zip(bands, directions, strict=True):
        block = slice(start, start := start + own.shape[1])
        extra = covariance[block, block] - np.linalg.inv(joint[block, block])
        added = np.maximum(np.sum(own @ extra * own, axis=1), 0)
        variances.append(band.variances + added)
    return variances


def _correlations(
    directions: list[np.ndarray], cells: list[np.ndarray], curvatures: np.ndarray
) -> np.ndarray:
    """Between all the directions, over the rows."""
    frequencies, tables = curvatures / (curvatures.sum() + TINY), []
    for table, nodes in zip(directions, cells, strict=True):
        if table.size:
            at_nodes = np.bincount(nodes, frequencies, len(table))
            centred = table - at_nodes @ table
            unit = centred / (np.sqrt(at_nodes @ centred**2) + TINY)
            tables.append(((unit * (at_nodes > 0)[:, None]).astype(np.float32), nodes))
    n_directions = sum(table.shape[1] for table, _ in tables)
    roots = np.sqrt(frequencies).astype(np.float32)
    products = np.zeros((n_directions, n_directions))
    for rows in blocks(len(frequencies), BLOCK_ROWS):
        values = np.hstack([table.take(nodes[rows], axis=0) for table, nodes in tables])
        values *= roots[rows, None]
        products += (values.T @ values).astype(float)
    return products


def jackknife(tables: np.ndarray) -> np.ndarray:
    """The variance of lane 0, from the other lanes (last axis), which each lack one fold."""
    folds = tables[..., 1:]
    n_folds = folds.shape[-1]
    gaps = folds @ (np.eye(n_folds) - 1 / n_folds)  # Far quicker than `var` on so short an axis.
    return (n_folds - 1) / n_folds * np.einsum("...k,...k->...", gaps, gaps)


def small_sample_factor(n_groups: int) -> float:
    """What widens a variance that was measured on few groups, so that normal bands cover."""
    return float(stdtrit(n_groups - 1, BAND_QUANTILE) / Z_95) ** 2


def pair_variances(tables: np.ndarray, frequencies: np.ndarray, near: np.ndarray) -> np.ndarray:
    """For a purified pair in every lane, given the precision of the rows near each cell."""
    size = np.sum(frequencies * tables[..., 0] ** 2)
    unseen = size / (1 + size * near) ** 2
    return small_sample_factor(tables.shape[-1] - 1) * jackknife(tables) + unseen
