"""One feature's posterior, under a normal prior whose variances are set by empirical Bayes.

    f = constant + sum_k a_k curve_k + s,    a_k ~ N(0, v_k),    s_i ~ N(0, d_i) at each node i.

The data are a mean m_i at each node, of precision p_i. A node's own amplitude s_i acts as more
noise on that mean, which leaves it the precision p_i / (1 + p_i d_i). So the linear system is only
as large as the number of curves with v_k > 0, even for 20,000 labels.

To learn the variances, fit under the present ones, give each group of amplitudes the new variance

    v = (sum of squared amplitudes) / (sum of their degrees of freedom + a penalty),

and repeat. Without the penalty that is MacKay's update, whose fixed points are those of the
marginal likelihood. With it, a group that fits no better than noise falls to 0 and is dropped.

A bump's group is its neighbours on the same level, so that a curve can be sharp in one place and
smooth in another. Each trend is a group, and the single nodes together are one. An outlying node
also gets a variance of its own.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from skewlearn.additive.basis import Basis, count_curves

# A prior may be this many times wider than the data's own variance. More would not change the fit,
# and the factorisation would lose its pivots to rounding.
MAX_PRIOR_RATIO = 1e11
TINY = 1e-300  # Turns 0 / 0 into 0.

N_UPDATES = 7  # By then the amplitudes of noise have gone, and the others hardly move.
WINDOW = 2.0  # The standard deviation, in bumps, of the window over a bump's neighbours.
# One amplitude outlives a penalty c if it is sqrt(c) + sqrt(c + 1) standard errors from 0.
LINE_PENALTY = 0.2  # That is 1.5 for the line,
PENALTY = 0.7  # 2.1 for a bump,
OUTLYING_PENALTY, OUTLYING_Z = 3, 3.7  # and 3.7 for a node, which is one of many.
NARROW_PENALTY = 0.3  # More for each level past the open ones, which doubles the candidates.
# A variance is dropped under this fraction of the sampling variance; at the end, under the next.
NEGLIGIBLE, SLIGHT = 0.03, 0.2

# The search starts wide, so that narrow bumps get only what wide ones cannot fit. Levels up to 3
# start from the effect's variance, an eighth of it for each level; and every bump from a tenth of
# its neighbours' squares in the booster.
OPEN_LEVELS, LEVEL_DECAY, BOOSTED_FRACTION = 3, 8.0, 0.1
LEAST_SIZE = 3  # In sampling variances. Even an effect that the booster left out starts so large.
CURVES_FIRST = 3  # For the same reason, so many updates pass before the nodes may share a variance.
# They do if their residuals' chi-squared has so high a z-score. Labels have no other way to differ.
ROUGH_VALUES, ROUGH_LABELS = 2.5, 1.0

# The variance floor extends to bumps of this level, and is at most what so many rows would leave.
FLOOR_LEVELS, FLOOR_ROWS = 4, 3


class AmplitudePrior(NamedTuple):
    """The variance of each curve's amplitude, and of each node's own."""

    curves: np.ndarray
    nodes: np.ndarray


class PosteriorMean(NamedTuple):
    """The posterior mean: the whole effect at the nodes, and its parts."""

    values: np.ndarray
    curves: np.ndarray
    nodes: np.ndarray


class EffectPosterior:
    """Given each curve's heights (a row for each), the prior and each node's precision."""

    def __init__(self, curves: np.ndarray, prior: AmplitudePrior, precisions: np.ndarray) -> None:
        self.prior, self.precisions = prior, precisions
        self.used = np.flatnonzero(prior.curves)
        # The fraction of a node's residual that its own amplitude does not absorb.
        self._left = 1 / (1 + precisions * prior.nodes)
        self._weights = precisions * self._left
        self._total = self._weights.sum() + TINY

        # A flat prior on the constant is the same as centring the curves.
        heights = curves[self.used]
        heights -= (heights @ self._weights / self._total)[:, None]
        self._stds = np.sqrt(np.minimum(prior.curves[self.used], MAX_PRIOR_RATIO / self._total))
        heights *= self._stds[:, None]
        weighted = heights * np.sqrt(self._weights)
        self._whitener = _inverse_root(weighted @ weighted.T + np.eye(len(heights)))
        self._root = self._whitener @ heights  # The curves' sum has covariance root' root.

    def fit(self, means: np.ndarray) -> PosteriorMean:
        """The fit to the nodes' means, or to each row of several such."""
        weighted = means * self._weights
        whitened = weighted @ self._root.T
        smooth = weighted.sum(axis=-1, keepdims=True) / self._total + whitened @ self._root
        amplitudes = np.zeros((*means.shape[:-1], len(self.prior.curves)))
        amplitudes[..., self.used] = self._stds * (whitened @ self._whitener)
        own = (1 - self._left) * (means - smooth)
        return PosteriorMean(smooth + own, amplitudes, own)

    def degrees_of_freedom(self) -> tuple[np.ndarray, np.ndarray]:
        """For each curve and each node, the fraction of its prior variance that the data remove."""
        of_curves = np.zeros(len(self.prior.curves))
        of_curves[self.used] = 1 - np.einsum("ij,ij->j", self._whitener, self._whitener)
        smooth_variances = np.einsum("ij,ij->j", self._root, self._root) + 1 / self._total
        of_nodes = (1 - self._left) * (1 - self._weights * smooth_variances)
        return np.maximum(of_curves, 0), np.maximum(of_nodes, 0)

    def covariance(self) -> tuple[np.ndarray, np.ndarray]:
        """R and t, where the effect's covariance between nodes is R' R + diag(t)."""
        constant = np.full(len(self._left), self._total**-0.5)
        return np.vstack([self._root, constant]) * self._left, self.prior.nodes * self._left


def _inverse_root(matrix: np.ndarray) -> np.ndarray:
    """The inverse of the Cholesky factor. SciPy's checks would cost more than the arithmetic."""
    if not len(matrix):
        return matrix
    return lapack.dtrtri(lapack.dpotrf(matrix, lower=True)[0], lower=True)[0]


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
    residuals: np.ndarray,
    means: np.ndarray,
    precisions: np.ndarray,
    n_observations: float,
) -> tuple[AmplitudePrior, float]:
    """The prior for the nodes' means, and the factor by which the noise was misjudged.

    The search starts from the booster's `amplitudes`, whose `residuals` to the means gave the noise
    that `precisions` assume.
    """
    n_curves = len(atoms.curves)
    within_nodes = max(n_observations - precisions @ residuals**2, 0)  # Which no curve can change.
    size = (centred_squares(means - residuals, precisions) + LEAST_SIZE) / (precisions.sum() + TINY)
    curves = _CurveVariances(atoms, amplitudes[:n_curves], size, precisions)
    nodes = _NodeVariances(atoms.singles, amplitudes[n_curves:], precisions)
    if not n_curves:
        nodes.shared = _roughness(means, precisions, ROUGH_LABELS)

    noise = 1.0
    for update in range(1, N_UPDATES + 1):
        prior = AmplitudePrior(curves.variances, nodes.variances())
        posterior = EffectPosterior(curves.heights, prior, precisions / noise)
        fit, (curve_dof, node_dof) = posterior.fit(means), posterior.degrees_of_freedom()
        residuals = means - fit.values

        # One more observation, of the noise first assumed, keeps an exact fit from making it 0.
        free = max(n_observations - 1 - curve_dof.sum() - node_dof.sum(), 0)
        noise = (within_nodes + precisions @ residuals**2 + 1) / (free + 1)
        curves.update(fit.curves, curve_dof, noise)
        nodes.update(fit.nodes, node_dof, noise)
        if update == CURVES_FIRST:
            nodes.take_up(residuals, noise)
        if update >= CURVES_FIRST and not (curves.variances.any() or nodes.variances().any()):
            break
    return AmplitudePrior(curves.final(noise), nodes.final(noise)), noise


class _CurveVariances:
    """Those of the candidate curves, which are seldom more than a quarter of all."""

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
    """A variance that the single nodes share, and for outlying nodes, one of their own."""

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
        self.own = (amplitudes * part) ** 2 / (dof * part + OUTLYING_PENALTY)
        self.own[self.own * self.precisions < NEGLIGIBLE * noise] = 0

    def take_up(self, residuals: np.ndarray, noise: float) -> None:
        """Start on what the curves have left, if that is more than noise."""
        is_outlying = self.precisions * residuals**2 > OUTLYING_Z**2 * noise
        self.own = np.where(is_outlying, np.maximum(self.own, residuals**2), self.own)
        others = self.precisions * ~is_outlying / noise
        self.shared = self.shared or _roughness(residuals, others, ROUGH_VALUES)

    def final(self, noise: float) -> np.ndarray:
        self.own *= self.own * self.precisions > SLIGHT * noise
        self.shared *= self.shared * self.precisions.max() > NEGLIGIBLE * noise
        return self.variances()


def with_variance_floor(
    atoms: Atoms,
    prior: AmplitudePrior,
    precisions: np.ndarray,
    row_variance: float,
    variance_floor: float,
    decay: float = 0.5,
) -> AmplitudePrior:
    """The prior, with room for an effect too weak to have been found.

    Each wide curve gains `variance_floor` times its sampling variance, times `decay` for each
    level. That is capped where few rows inform the curve.
    """
    if not variance_floor:
        return prior
    wide = np.flatnonzero(atoms.levels <= FLOOR_LEVELS)
    information = centred_squares(atoms.curves[wide], precisions) + FLOOR_ROWS / row_variance
    variances = prior.curves.copy()
    variances[wide] += variance_floor * decay ** atoms.levels[wide] / information
    return prior._replace(curves=variances)


def centred_squares(curves: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each curve's weighted sum of squares about its mean."""
    return np.maximum(curves**2 @ weights - (curves @ weights) ** 2 / (weights.sum() + TINY), 0)


def _first_variances(levels: np.ndarray, boosted: np.ndarray, variance: float) -> np.ndarray:
    """From the booster's amplitudes, and the variance of the effect that they make."""
    windows = _windows(tuple(levels))
    wide = 4 * variance * LEVEL_DECAY**-levels * (levels <= OPEN_LEVELS)  # A curve's is about 1/4.
    wide = wide + boosted**2 * (levels == 0)
    return wide + BOOSTED_FRACTION * (windows @ boosted**2) / windows.sum(axis=1)


def _roughness(residuals: np.ndarray, precisions: np.ndarray, n_stds: float) -> float:
    """The nodes' variance beyond their noise, or 0 unless its z-score reaches `n_stds`."""
    dof = np.count_nonzero(precisions) - 1
    excess = centred_squares(residuals, precisions) - dof
    if dof < 1 or excess < n_stds * np.sqrt(2 * dof):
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
