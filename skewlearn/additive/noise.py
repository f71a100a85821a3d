"""The noise in the gradient: at each row, and in each atom's sum against it.

An atom's least-squares amplitude has variance d / G, where G is its sum of squares under the loss's
curvature. Its *dispersion* d is the variance of its sum against the gradient, over G. That is
estimated from the held-out gradient, summed within groups if there are any. So it serves survey
weights, precisions, uneven noise, overdispersion and correlated errors alike.
"""

import numpy as np
from scipy.special import stdtrit

from skewlearn.additive.boosting import Booster
from skewlearn.additive.dictionary import Dictionary
from skewlearn.additive.loops import LANES, TINY
from skewlearn.additive.model import BAND_QUANTILE, Z_95

PRIOR_ROWS = 10  # The weight, in rows, of the wider estimate towards which a dispersion is shrunk.
MAX_CLUSTERS = 128  # More groups are merged at random, which costs the bands little precision.
MIN_DISPERSION = 1e-24  # Rounding, for a y with no noise.


class GradientNoise:
    """That of one output, given the loss's slope and curvature at each row, in each lane."""

    def __init__(
        self, booster: Booster, output: int, slopes: np.ndarray, curvatures: np.ndarray
    ) -> None:
        sample, dictionary = booster.sample, booster.dictionary
        self.sample, self.dictionary = sample, dictionary
        self.h = h = curvatures[:, 0] * sample.train[:, 0]
        self.total = h.sum() + TINY
        held_out, is_held = np.einsum("rl,rl->r", slopes, sample.held), sample.held.any(axis=1)
        squares = held_out**2 if sample.loss.has_dispersion else h * sample.train[:, 0]
        squares *= booster.fraction / sample.n_effective
        self.dispersion = max(squares @ is_held / (h @ is_held + TINY), MIN_DISPERSION)
        # A row too heavy to hold out is taken at its weight.
        self.row_squares = np.where(is_held, squares, self.dispersion * h)
        # The variance of one observation's estimate of its own score.
        self.row_variance = (
            self.dispersion * sample.n_effective.sum() / booster.fraction / self.total
        )

        per_row = np.zeros(sample.train.shape, np.float32)  # Three lanes serve three sums.
        per_row[:, :3] = np.c_[h, h, self.row_squares / self.dispersion]
        tables = {term: term.tabulate(per_row) for term in dictionary.terms}
        for term, table in tables.items():
            table[:, 0] += 0 if term.outside is None else term.outside[output, 1, :, 0]
        squared = [term.sums(table, 2) for term, table in tables.items()]
        self.squares, G, J = (dictionary.gather(sums[:, i] for sums in squared) for i in range(3))
        sums = dictionary.gather(term.sums(table)[:, 0] for term, table in tables.items())
        totals = np.array([table[:, 0].sum(dtype=float) + TINY for table in tables.values()])
        self.means, self._tables = sums / totals[dictionary.term_of], tables
        self.information = np.maximum(self.squares - sums * self.means, 0)  # G, about the mean.
        self.information[dictionary.constant] = self.squares[dictionary.constant] = self.total

        self.dispersions, self.clusters = self._shrunk(J, G), None
        if sample.rows.groups is not None:
            self.clusters = _cluster_sums(dictionary, sample.rows.groups % MAX_CLUSTERS, held_out)
            J = np.zeros(len(J))
            for one in self.clusters:
                J += (one - self.means * one[dictionary.constant]) ** 2 / self.dispersion
            of_clusters = self._shrunk(J, self.information)
            self.dispersions = np.maximum(self.dispersions, of_clusters)

    def core_information(self) -> np.ndarray:
        """Each atom's information from the rows near its centre."""
        by_term = (term.sums(table, 8)[:, 0] for term, table in self._tables.items())
        return self.dictionary.gather(by_term)

    def row_variances(self, leverages: np.ndarray) -> np.ndarray:
        """What each row adds by itself to the covariance of the atoms' sums.

        Its squared gradient estimates that, but too roughly where few rows share an estimate or the
        tails are heavy. So it is shrunk towards the overall dispersion, by a credibility weight.
        """
        expected, squares = self.dispersion * self.h, self.row_squares
        kurtosis = np.sum((squares / self.dispersion) ** 2) / (self.h @ self.h + TINY)
        credibility = 1 / (1 + kurtosis * leverages / self.sample.n_effective)
        if self.clusters is not None:  # Their sums already hold the squared gradients.
            return (1 - credibility) * expected
        if not self.sample.loss.has_dispersion:
            return squares
        return expected + credibility * (squares - expected)

    def cluster_covariance(self, columns: np.ndarray) -> np.ndarray | int:
        """What the groups add to that covariance, with Student's t since they may be few."""
        if self.clusters is None:
            return 0
        sums = self.clusters[:, columns] * (stdtrit(len(self.clusters) - 1, BAND_QUANTILE) / Z_95)
        return sums.T.astype(float) @ sums

    def _shrunk(self, J: np.ndarray, G: np.ndarray) -> np.ndarray:
        """Each atom's neighbourhood is shrunk towards its layer, and that towards the whole."""
        dictionary = self.dictionary
        rows = PRIOR_ROWS * self.total / self.sample.n_effective.sum()
        layer = (dictionary.layer_sums(J) + rows) / (dictionary.layer_sums(G) + rows)
        nearby = (dictionary.nearby_sums(J) + rows * layer) / (dictionary.nearby_sums(G) + rows)
        return self.dispersion * np.where(dictionary.is_label, layer, nearby)


def _cluster_sums(dictionary: Dictionary, clusters: np.ndarray, g: np.ndarray) -> np.ndarray:
    """The sum against the gradient in each cluster (row) of each atom (column)."""
    n_clusters = clusters.max() + 1
    sums = np.zeros((n_clusters + LANES, len(dictionary.levels)), np.float32)
    for first in range(0, n_clusters, LANES):
        apart = (g[:, None] * (clusters[:, None] == first + np.arange(LANES))).astype(np.float32)
        by_term = [term.sums(term.tabulate(apart)) for term in dictionary.terms]
        sums[first : first + LANES, dictionary.is_selectable] = np.concatenate(by_term).T
    sums[:n_clusters, dictionary.constant] = np.bincount(clusters, g)
    return sums[:n_clusters]
