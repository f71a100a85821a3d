"""Fitting one feature again, at its own scales, to what the other terms leave."""

from typing import NamedTuple

import numpy as np

from skewlearn.multiscale.basis import Basis
from skewlearn.multiscale.boosting.terms import BoostedTerm
from skewlearn.multiscale.model import OTHER
from skewlearn.multiscale.smoothing.bands import Band, band_alone, for_few
from skewlearn.multiscale.smoothing.noise import RowNoise, group_effect, node_precisions
from skewlearn.multiscale.smoothing.posterior import TINY, Posterior
from skewlearn.multiscale.smoothing.scales import Atoms, centred_squares, learn_prior, with_doubt

LANE_STEPS = 3  # A lane lacks a seventh of the rows, so each step leaves about a seventh to go.
# The groups' share of the noise is measured only roughly, so luck goes further.
GROUP_CAUTION = 1.6


class Setting(NamedTuple):
    """What the features of one output share while they are refit."""

    output: int
    F: np.ndarray  # The booster's scores, gradients and curvatures, which each refit keeps in step.
    g: np.ndarray
    h: np.ndarray
    noise: RowNoise
    n_features: int
    doubt: float  # See `with_doubt`.


class Curve:
    """One feature in one output, with the prior that its rows call for."""

    def __init__(
        self, term: BoostedTerm, basis: Basis, amplitudes: np.ndarray, setting: Setting
    ) -> None:
        self.term, self.amplitudes, self.setting = term, amplitudes, setting
        self.atoms, noise = Atoms.of(basis), setting.noise
        self.H = term.curvatures(setting.output, setting.h).astype(float)
        misfits = self._misfits()[:, 0]
        means = term.table[setting.output, :, 0] + misfits

        self.precisions = node_precisions(noise, term.cells, self.atoms, self.H[:, 0])
        self.grouping = group_effect(noise, term.cells, self.atoms, len(means))
        assumed = self.precisions / (1 + self.grouping)
        self.prior, self.misjudged = learn_prior(
            self.atoms, amplitudes, misfits, means, assumed, noise.n_observations
        )
        n_rows = noise.n_observations / noise.share
        self.row_variance = self.misjudged * n_rows / (self.precisions.sum() + TINY)
        precisions = self.precisions / (self.misjudged + self.grouping)
        self.prior = with_doubt(
            self.atoms, self.prior, precisions, self.row_variance, setting.doubt
        )
        self.posterior = Posterior(self.atoms.curves, self.prior, precisions)

        # Among many features, some fit well by luck. The booster has shrunk those, and they are
        # only smoothed: a full refit is for an effect that no luck among so many would explain.
        gain = centred_squares(self.posterior.fit(means).values, precisions)
        dof = sum(part.sum() for part in self.posterior.degrees_of_freedom())
        by_luck = 2 * dof + 2 * np.log(setting.n_features)
        self.is_clear = gain > by_luck * (1 if noise.groups is None else GROUP_CAUTION)

    def refit(self) -> None:
        """Replace the term's table in every lane."""
        output, F, g, h, *_ = self.setting
        table = self.term.table[output].astype(float)
        means = table + self._misfits()
        wanted = means if self.is_clear else table

        # All lanes use lane 0's posterior. Each fills in its held-out rows from its own fit.
        seen, values = self.H / (self.H[:, :1] + TINY), table
        for _ in range(LANE_STEPS):
            fit = self.posterior.fit((values + seen * (wanted - values)).T)
            values = fit.values.T
        # The posterior weighs nodes by their precision, but the level is that of least loss.
        values = values + np.sum(self.H * (means - values), axis=0) / (self.H.sum(axis=0) + TINY)

        constant = values[OTHER, :1]  # That node has no atom.
        parts = [fit.curves[0], fit.nodes[0, self.atoms.singles]]
        if any(self.term.directions):
            corrections = self.term.corrections(output, values, self.H)
            values = values + corrections
            parts.append(corrections[:, 0])
        self.amplitudes = np.concatenate([*parts, constant])
        self.term.move(output, values - table, F, g, h)

    def band(self, shares: np.ndarray) -> Band:
        """The band, were the other features known. The nodes have these shares of the rows."""
        noise = self.setting.noise
        # The residuals of a fit understate the noise about as much as held-out ones overstate it.
        inflation = max(self.misjudged, np.sqrt(noise.optimism))
        if noise.groups is not None:
            inflation += self.grouping * for_few(noise.groups.max() + 1)
        precisions, n_features = self.precisions / inflation, self.setting.n_features
        return band_alone(self.atoms, self.prior, precisions, shares, self.row_variance, n_features)

    def _misfits(self) -> np.ndarray:
        """The Newton step at each node, in each lane."""
        G = self.term.gradients(self.setting.output, self.setting.g)
        return np.divide(-G, self.H, out=np.zeros(G.shape), where=self.H > 0)
