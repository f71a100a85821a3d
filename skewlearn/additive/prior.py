"""The prior on the amplitudes: independent normals, whose variances are set by empirical Bayes.

An atom's variance has three components.

- A local one, which a bump shares with its neighbours on its own level. So a curve can be sharp in
  one place and smooth in another, and one label can be an outlier.
- One that its whole layer shares. For a category, that is the variance of a random effect.
- The lasso's: that under which the boosted amplitude a is the posterior mean. If the gradient there
  is c, it is |a| d / |c|. A pair has too many atoms to learn variances, and has only this one.

The first two start from what boosting selected. To learn them, fit, give each pool of amplitudes

    v = (sum of squared amplitudes) / (sum of their degrees of freedom + a penalty),

and repeat. Without the penalty that is MacKay's update, whose fixed points are those of the
marginal likelihood. With it, a pool that fits no better than noise falls to 0.
"""

import numpy as np

from skewlearn.additive.dictionary import Dictionary
from skewlearn.additive.loops import TINY
from skewlearn.additive.noise import GradientNoise

# One amplitude outlives a penalty c if it is sqrt(c) + sqrt(c + 1) standard errors from 0. A whole
# layer does if the z-score of its sum of squares is sqrt(2 c).
LINE_PENALTY, BUMP_PENALTY, NODE_PENALTY = 0.2, 0.5, 3.0
LABELS_PENALTY, BUMPS_PENALTY, NODES_PENALTY = 0.2, 1.0, 8.0
FIRST_PENALTY, FIRST_GAIN = 2.5, 10  # More, until a feature's bumps gain so many noise variances.
# The search starts wide, so that narrow bumps get only what wide ones cannot fit.
OPEN_LEVELS, OPEN_SIZE, LEVEL_DECAY = 3, 16.0, 8.0
UNSELECTED, UNSELECTED_POWER, INHERITED = 2.0, 1.4, 0.4  # See `AmplitudePrior.unselected`.
# Not finding an atom is weak evidence of its absence on few rows, and strong evidence on many.
FEW_ROWS, MANY_ROWS = 300, 2000


class AmplitudePrior:
    """The prior for one output, given its boosted amplitudes and the gradient that they leave.

    The coarsest atoms of the `forced` terms get a wide prior, whatever the data say.
    """

    def __init__(
        self,
        dictionary: Dictionary,
        noise: GradientNoise,
        boosted: np.ndarray,
        gradient: np.ndarray,
        threshold: float,
        forced: list[int],
    ) -> None:
        self.dictionary, squares = dictionary, boosted**2
        self.lasso = np.abs(boosted) * noise.dispersions / (gradient + TINY)
        self.fixed = self.lasso * ~dictionary.is_own
        is_forced = np.isin(dictionary.term_of, forced) & dictionary.is_coarsest
        self.fixed[is_forced] += noise.row_variance + OPEN_SIZE * squares[is_forced]
        self.sizes = dictionary.term_sums(squares * noise.information)

        self.own = own = slice(dictionary.starts[dictionary.n_features])
        levels, squares = dictionary.levels[own], squares[own]
        is_node, is_label = dictionary.is_node[own], dictionary.is_label[own]
        wide = OPEN_SIZE * self.sizes[dictionary.term_of[own]] / noise.total * LEVEL_DECAY**-levels
        self.local = dictionary.nearby_sums(squares / 2) / dictionary.nearby_sums(1 + 0 * squares)
        self.local += wide * (levels <= OPEN_LEVELS) * ~is_node
        self.shared = dictionary.layer_sums(squares) / dictionary.n_peers[own] * (levels > 1)
        self.shared[is_label] = wide[is_label] + noise.row_variance

        # Among many idle features, cross-validation stops at a high threshold. So must the prior.
        self._penalties = threshold**2 / noise.dispersion + np.array(
            [
                np.select([is_node, levels == 0], [NODE_PENALTY, LINE_PENALTY], BUMP_PENALTY),
                np.select([is_label, is_node], [LABELS_PENALTY, NODES_PENALTY], BUMPS_PENALTY),
            ]
        )

    def variances(self) -> np.ndarray:
        variances = self.fixed.copy()
        variances[self.own] += self.local + self.shared
        return variances

    def update(self, amplitudes: np.ndarray, dof: np.ndarray, noise: GradientNoise) -> None:
        """The components split each amplitude, and its degrees of freedom, in proportion."""
        dictionary, own = self.dictionary, self.own
        amplitudes, dof, is_fine = amplitudes[own], dof[own], ~dictionary.is_coarsest[own]
        # Among a feature's many pools some are false positives, so it must first show any bend.
        gains = amplitudes**2 * noise.information[own] / noise.dispersions[own]
        gains = np.bincount(
            dictionary.term_of[own], gains * (is_fine & dictionary.is_selectable[own])
        )
        n_rows = noise.sample.n_effective.sum()
        first = FIRST_PENALTY / (1 + MANY_ROWS / n_rows) ** 2 / (1 + gains / FIRST_GAIN)
        penalties = self._penalties + is_fine * first[dictionary.term_of[own]]
        parts = np.array([self.local, self.shared]) / (self.variances()[self.own] + TINY)
        pools = self.dictionary.nearby_sums, self.dictionary.layer_sums
        local, self.shared = (
            sums((part * amplitudes) ** 2) / (sums(part * dof) + penalty)
            for part, sums, penalty in zip(parts, pools, penalties, strict=True)
        )
        self.local = local * (dof > 0)

    def complete(self, lasso_weight: float, unselected: np.ndarray, noise: GradientNoise) -> None:
        """Give the features' atoms room for weak effects, which selection alone would lose.

        They get so much of the lasso's variance. On few rows even a large amplitude goes unnoticed,
        so they also get a part of the `unselected` variance, the more if most features matter.
        """
        dictionary, n_rows = self.dictionary, noise.sample.n_effective.sum()
        has_effect = self.sizes[: dictionary.n_features] > noise.dispersion / 3
        weights = (
            has_effect.mean() * (self.sizes[dictionary.term_of] > 0) * np.exp(-n_rows / FEW_ROWS)
        )
        self.fixed += (lasso_weight * self.lasso + weights * unselected) * dictionary.is_own

    def widened(self, unselected: np.ndarray, noise: GradientNoise) -> np.ndarray:
        """The variances for the bands. The fewer the rows, the more may have gone unnoticed."""
        factor = np.clip((MANY_ROWS / noise.sample.n_effective.sum()) ** 0.3, 0.5, 2)
        return self.variances() + factor * unselected

    def unselected(self, amplitudes: np.ndarray, noise: GradientNoise) -> np.ndarray:
        """The variance to add to each atom for the bands, since a small amplitude goes unnoticed.

        Where it has rows, an atom gets a fraction of its sampling variance that falls with its
        level, and is smaller if many rows have left the effect straight. Where it has none, it may
        be as large as its layer's fitted amplitudes are elsewhere, or a fraction of those of the
        level above. The data alone bound a line, or a few labels.
        """
        dictionary, n_peers = self.dictionary, self.dictionary.n_peers
        squares = amplitudes**2 * np.minimum(noise.information / noise.total, 1 / n_peers)
        energies: np.ndarray = np.bincount(dictionary.layers, squares)
        energies = energies.reshape(-1, dictionary.n_levels)
        energies[:, 0] = noise.row_variance
        for level in range(1, dictionary.n_levels):
            energies[:, level] += INHERITED * energies[:, level - 1]
        fractions = UNSELECTED / np.maximum(n_peers, 2) ** UNSELECTED_POWER
        is_bent = dictionary.term_sums(amplitudes != 0)[dictionary.term_of] > 1
        fractions *= np.where(
            is_bent, 1, min(np.sqrt(FEW_ROWS / 3 / noise.sample.n_effective.sum()), 1)
        )
        precisions = noise.core_information() / (fractions * noise.dispersions)
        variances = 1 / (precisions + 1 / energies.ravel()[dictionary.layers])
        variances += (
            dictionary.is_coarsest * noise.row_variance / dictionary.n_features / n_peers**2
        )
        return variances * dictionary.is_selectable
