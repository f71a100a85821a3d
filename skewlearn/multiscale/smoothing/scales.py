"""A feature's own scales: the variances of its amplitudes, learnt from the data.

Fit under the present variances. Then give each group of amplitudes the new variance

    v = (sum of squared amplitudes) / (sum of their degrees of freedom + a penalty),

and repeat. Without the penalty that is MacKay's update, whose fixed points are those of the
marginal likelihood. With it, a group that fits no better than noise falls to 0 and is dropped.

A bump's group is its neighbours on the same level, so that a curve can be sharp in one place and
smooth in another. Each line is a group, and the single nodes together are one. A node that stands
far out from the rest also gets a variance of its own.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from skewlearn.multiscale.atoms import count_curves
from skewlearn.multiscale.basis import Basis
from skewlearn.multiscale.smoothing.posterior import TINY, Posterior, Prior

N_UPDATES = 7  # By then the amplitudes of noise have gone, and the others hardly move.
WINDOW = 2.0  # The sd, in bumps, of the window over a bump's neighbours.
# One amplitude outlives a penalty c if it is sqrt(c) + sqrt(c + 1) standard errors from 0.
LINE_PENALTY = 0.2  # That is 1.5 for the line,
PENALTY = 0.7  # 2.1 for a bend,
STANDOUT_PENALTY, STANDOUT = 3, 3.7  # and 3.7 for a node, which has many rivals.
NARROW_PENALTY = 0.3  # More for each level past the open ones, which doubles a bump's rivals.
# A variance is dropped under this share of the amplitude's sampling variance; at the end, the next.
NEGLIGIBLE, SLIGHT = 0.03, 0.2

# The search starts wide, so that narrow bumps get only what wide ones cannot fit. Levels up to 3
# start from the effect's variance, an eighth of it for each level; and every bump from a tenth of
# its neighbours' squares in the booster.
OPEN_LEVELS, LEVEL_DECAY, BOOSTED_SHARE = 3, 8.0, 0.1
CURVES_FIRST = 3  # For the same reason, so many updates pass before the nodes may share a variance.
# They do if their misfits are so many sds over those of noise. Labels have no other way to differ.
ROUGH_VALUES, ROUGH_LABELS = 2.5, 1.0
DOUBTED_LEVELS, DOUBTED_ROWS = 4, 3


class Atoms(NamedTuple):
    """A feature's basis as its curves, which come first, and the nodes with atoms of their own."""

    curves: np.ndarray
    levels: np.ndarray
    singles: np.ndarray

    @classmethod
    def of(cls, basis: Basis) -> "Atoms":
        n_curves, n_atoms = count_curves(basis), np.isfinite(basis.levels).sum()
        singles = basis.heights.indices[basis.heights.indptr[n_curves:n_atoms]]
        return cls(basis.heights[:n_curves].toarray(), basis.levels[:n_curves], singles)


def learn_prior(
    atoms: Atoms,
    amplitudes: np.ndarray,
    misfits: np.ndarray,
    means: np.ndarray,
    precisions: np.ndarray,
    n_observations: float,
) -> tuple[Prior, float]:
    """The prior for the nodes' means, and the factor by which the noise was misjudged.

    The search starts from the booster's `amplitudes`, whose `misfits` to the means gave the noise
    that `precisions` assume.
    """
    n_curves, has_atom = len(atoms.curves), np.zeros(len(means), bool)
    has_atom[atoms.singles] = True
    within_nodes = max(n_observations - precisions @ misfits**2, 0)  # Which no curve can change.

    information = centred_squares(atoms.curves, precisions)
    size = centred_squares(means - misfits, precisions) + STANDOUT_PENALTY
    first = _first_variances(atoms.levels, amplitudes[:n_curves], size / (precisions.sum() + TINY))
    tried = np.flatnonzero(first * information > NEGLIGIBLE)
    curves, variances, information = atoms.curves[tried], first[tried], information[tried]
    windows = _windows(tuple(atoms.levels))[np.ix_(tried, tried)]
    penalties = np.where(tried == 0, LINE_PENALTY, PENALTY)
    penalties += NARROW_PENALTY * np.maximum(atoms.levels[tried] - OPEN_LEVELS, 0)

    own = np.zeros(len(means))
    own[atoms.singles] = amplitudes[n_curves:][: len(atoms.singles)] ** 2
    shared = 0.0 if n_curves else _roughness(means, precisions, ROUGH_LABELS)
    noise = 1.0
    for update in range(N_UPDATES):
        posterior = Posterior(
            curves, Prior(variances, (shared + own) * has_atom), precisions / noise
        )
        values, of_curves, of_nodes = posterior.fit(means)
        curve_dof, node_dof = posterior.degrees_of_freedom()
        misfits = means - values

        # One more observation, of the noise first assumed, keeps an exact fit from making it 0.
        free = max(n_observations - 1 - curve_dof.sum() - node_dof.sum(), 0)
        noise = (within_nodes + precisions @ misfits**2 + 1) / (free + 1)
        variances = windows @ of_curves**2 / (windows @ curve_dof + penalties)
        variances[variances * information < NEGLIGIBLE * noise] = 0
        if shared or own.any():
            part = own / (shared + own + TINY)
            shared = np.sum((of_nodes * (1 - part)) ** 2) / (node_dof @ (1 - part) + LINE_PENALTY)
            own = (of_nodes * part) ** 2 / (node_dof * part + STANDOUT_PENALTY)
            own[own * precisions < NEGLIGIBLE * noise] = 0

        if update == CURVES_FIRST - 1:
            stands_out = precisions * misfits**2 > STANDOUT**2 * noise
            own = np.where(stands_out, np.maximum(own, misfits**2), own)
            shared = shared or _roughness(misfits, precisions * ~stands_out / noise, ROUGH_VALUES)
        if update >= CURVES_FIRST - 1 and not (variances.any() or shared or own.any()):
            break

    of_all = np.zeros(n_curves)
    of_all[tried] = variances * (variances * information > SLIGHT * noise)
    own *= own * precisions > SLIGHT * noise
    shared *= shared * precisions.max() > NEGLIGIBLE * noise
    return Prior(of_all, (shared + own) * has_atom), noise


def with_doubt(
    atoms: Atoms,
    prior: Prior,
    precisions: np.ndarray,
    row_variance: float,
    doubt: float,
    decay: float = 0.5,
) -> Prior:
    """The prior, with room for an effect too weak to have been found.

    Each wide curve gains `doubt` times its sampling variance, times `decay` for each level.
    That is capped where the curve rests on few rows.
    """
    if not doubt:
        return prior
    wide = np.flatnonzero(atoms.levels <= DOUBTED_LEVELS)
    information = centred_squares(atoms.curves[wide], precisions) + DOUBTED_ROWS / row_variance
    variances = prior.curves.copy()
    variances[wide] += doubt * decay ** atoms.levels[wide] / information
    return prior._replace(curves=variances)


def centred_squares(curves: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each curve's weighted sum of squares about its mean."""
    return np.maximum(curves**2 @ weights - (curves @ weights) ** 2 / (weights.sum() + TINY), 0)


def _first_variances(levels: np.ndarray, boosted: np.ndarray, variance: float) -> np.ndarray:
    """From the booster's amplitudes, and the variance of the effect that they make."""
    windows = _windows(tuple(levels))
    wide = 4 * variance * LEVEL_DECAY**-levels * (levels <= OPEN_LEVELS)  # A curve's is about 1/4.
    wide = wide + boosted**2 * (levels == 0)
    return wide + BOOSTED_SHARE * (windows @ boosted**2) / windows.sum(axis=1)


def _roughness(misfits: np.ndarray, precisions: np.ndarray, n_sds: float) -> float:
    """The nodes' variance beyond their noise, or 0 unless that is so many sds from none."""
    dof = np.count_nonzero(precisions) - 1
    excess = centred_squares(misfits, precisions) - dof
    if dof < 1 or excess < n_sds * np.sqrt(2 * dof):
        return 0.0
    return float(excess / (precisions.sum() - precisions @ precisions / precisions.sum() + TINY))


@cache
def _windows(levels: tuple[float, ...]) -> np.ndarray:
    """How much each curve (column) counts in each curve's group (row)."""
    level, place = np.array(levels), np.arange(len(levels))
    nearness = np.exp(-0.5 * np.minimum(((place[:, None] - place) / WINDOW) ** 2, 100))
    return np.where(
        level > 0, np.maximum(nearness, level == 1) * (level[:, None] == level), np.eye(len(levels))
    )
