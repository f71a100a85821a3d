"""A feature's own scales: the variances of its amplitudes, learnt from the data.

Fit under the present variances. Then give each group of amplitudes the new variance

    v = (sum of squared amplitudes) / (sum of their degrees of freedom + a penalty),

and repeat. Without the penalty that is MacKay's update, whose fixed points are those of the
marginal likelihood. With it, a group that fits no better than noise falls to 0 and is dropped.

A bump's group is its neighbours on the same level, so that a curve can be sharp in one place and
smooth in another. Each trend is a group, and the single nodes together are one. A node that stands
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
LEAST_SIZE = 3  # In sampling variances. Even an effect that the booster left out starts so large.
CURVES_FIRST = 3  # For the same reason, so many updates pass before the nodes may share a variance.
# They do if their misfits are so many sds over those of noise. Labels have no other way to differ.
ROUGH_VALUES, ROUGH_LABELS = 2.5, 1.0

# Doubt extends to bumps of this level, and is never more than so many rows would leave.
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
    n_curves = len(atoms.curves)
    within_nodes = max(n_observations - precisions @ misfits**2, 0)  # Which no curve can change.
    size = (centred_squares(means - misfits, precisions) + LEAST_SIZE) / (precisions.sum() + TINY)
    curves = _CurveVariances(atoms, amplitudes[:n_curves], size, precisions)
    nodes = _NodeVariances(atoms.singles, amplitudes[n_curves:], precisions)
    if not n_curves:
        nodes.shared = _roughness(means, precisions, ROUGH_LABELS)

    noise = 1.0
    for update in range(1, N_UPDATES + 1):
        prior = Prior(curves.variances, nodes.variances())
        posterior = Posterior(curves.heights, prior, precisions / noise)
        fit, (curve_dof, node_dof) = posterior.fit(means), posterior.degrees_of_freedom()
        misfits = means - fit.values

        # One more observation, of the noise first assumed, keeps an exact fit from making it 0.
        free = max(n_observations - 1 - curve_dof.sum() - node_dof.sum(), 0)
        noise = (within_nodes + precisions @ misfits**2 + 1) / (free + 1)
        curves.update(fit.curves, curve_dof, noise)
        nodes.update(fit.nodes, node_dof, noise)
        if update == CURVES_FIRST:
            nodes.take_up(misfits, noise)
        if update >= CURVES_FIRST and not (curves.variances.any() or nodes.variances().any()):
            break
    return Prior(curves.final(noise), nodes.final(noise)), noise


class _CurveVariances:
    """Those of the curves that are worth trying, which are seldom more than a quarter of all."""

    def __init__(
        self, atoms: Atoms, boosted: np.ndarray, size: float, precisions: np.ndarray
    ) -> None:
        first = _first_variances(atoms.levels, boosted, size)
        information = centred_squares(atoms.curves, precisions)
        self.is_tried = first * information > NEGLIGIBLE
        tried = np.flatnonzero(self.is_tried)
        self.heights, self.variances = atoms.curves[tried], first[tried]
        self.information = information[tried]
        self.windows = _windows(tuple(atoms.levels))[np.ix_(tried, tried)]
        self.penalties = np.where(tried == 0, LINE_PENALTY, PENALTY)
        self.penalties += NARROW_PENALTY * np.maximum(atoms.levels[tried] - OPEN_LEVELS, 0)

    def update(self, amplitudes: np.ndarray, dof: np.ndarray, noise: float) -> None:
        self.variances = self.windows @ amplitudes**2 / (self.windows @ dof + self.penalties)
        self.variances[self.variances * self.information < NEGLIGIBLE * noise] = 0

    def final(self, noise: float) -> np.ndarray:
        of_all = np.zeros(len(self.is_tried))
        is_kept = self.variances * self.information > SLIGHT * noise
        of_all[self.is_tried] = self.variances * is_kept
        return of_all


class _NodeVariances:
    """A variance that the single nodes share, and for those that stand out, one of their own."""

    def __init__(self, singles: np.ndarray, boosted: np.ndarray, precisions: np.ndarray) -> None:
        self.precisions, self.shared = precisions, 0.0
        self.has_atom, self.own = np.zeros(len(precisions), bool), np.zeros(len(precisions))
        self.has_atom[singles], self.own[singles] = True, boosted[: len(singles)] ** 2

    def variances(self) -> np.ndarray:
        return (self.shared + self.own) * self.has_atom

    def update(self, amplitudes: np.ndarray, dof: np.ndarray, noise: float) -> None:
        # The two variances split a node's amplitude, and its degrees of freedom, in proportion.
        part = self.own / (self.shared + self.own + TINY)
        self.shared = np.sum((amplitudes * (1 - part)) ** 2) / (dof @ (1 - part) + LINE_PENALTY)
        self.own = (amplitudes * part) ** 2 / (dof * part + STANDOUT_PENALTY)
        self.own[self.own * self.precisions < NEGLIGIBLE * noise] = 0

    def take_up(self, misfits: np.ndarray, noise: float) -> None:
        """Start on what the curves have left, if that is more than noise."""
        stands_out = self.precisions * misfits**2 > STANDOUT**2 * noise
        self.own = np.where(stands_out, np.maximum(self.own, misfits**2), self.own)
        others = self.precisions * ~stands_out / noise
        self.shared = self.shared or _roughness(misfits, others, ROUGH_VALUES)

    def final(self, noise: float) -> np.ndarray:
        self.own *= self.own * self.precisions > SLIGHT * noise
        self.shared *= self.shared * self.precisions.max() > NEGLIGIBLE * noise
        return self.variances()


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
