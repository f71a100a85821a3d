"""Expectation propagation, with the link and the prior tuned along the way.

A sweep has three steps. The latent is conditioned on every row's message, which gives each row a
cavity distribution from the others alone. The link takes a step to raise each y's likelihood under
that cavity. Each row then matches moments to find its new message.
"""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np

from skewlearn.gp import calibration
from skewlearn.gp.function_space import AllOrders, AllOrdersPrior
from skewlearn.gp.likelihood import Link, Message, Normal, match
from skewlearn.gp.measurements import Observations
from skewlearn.gp.weight_space import LowOrders, LowOrdersPrior

LatentPrior = AllOrdersPrior | LowOrdersPrior

DAMPING = 0.75  # How far a message moves. All move at once, so a whole step can overshoot.
LEARNING_RATE, HALVING_SWEEPS = 0.4, 12  # The prior's first step, and the sweeps that halve it.
# The minimum precision of a message is this over the number of rows, taken as at least the second.
# Together they hardly constrain a latent of variance 1.
TOTAL_MIN_PRECISION, MIN_ROWS = 10.0, 1000
# The noise is kept above this fraction of the held-out error. Otherwise the fit would spend itself
# on tiny differences among rows at the floor, and learn less about the peaks.
MIN_NOISE_FRACTION, MIN_NOISE = 0.1, 1e-3
TOLERANCE = 1e-3  # The mean squared change in the held-out predictions, over their squared error.
REFIT_SWEEPS = 4  # After omitting an asymptote, which changes the fit little.


def propagate(
    prior: LatentPrior, data: Observations, is_nonlinear: bool, count_sweep: Callable[[], Any]
) -> tuple[AllOrders | LowOrders, Link, Normal]:
    """The latent's posterior, the link, and each measurement's cavity distribution."""
    first_stage, *later_stages = prior.stages
    links = calibration.first_links(data.targets.y[data.is_inlier], is_nonlinear)
    fits = [_Approximation(prior, data, link, count_sweep) for link in links]
    for fit in fits:
        fit.iterate(*first_stage)
    fit = min(fits, key=lambda fit: fit.error)
    for stage in later_stages:
        fit.iterate(*stage)

    sample = calibration.tuning_sample(len(data.row_of))
    simpler = calibration.without_unsupported_asymptotes(
        fit.link, data.targets.take(sample), fit.cavity.take(sample)
    )
    if simpler is not fit.link:
        fit.link = simpler
        fit.iterate(data.rows.shape[0], REFIT_SWEEPS)
    return fit.finish()


class _Approximation:
    """The link, the prior's variances, and each measurement's message and cavity."""

    def __init__(
        self, prior: LatentPrior, data: Observations, link: Link, count_sweep: Callable[[], Any]
    ) -> None:
        self.prior, self.data, self.link, self.count_sweep = prior, data, link, count_sweep
        self.variances, self.n_sweeps, self.error = deepcopy(prior.variances), 0, np.inf
        n_measured = len(data.row_of)
        self.min_precision = TOTAL_MIN_PRECISION / max(n_measured, MIN_ROWS)
        self.cavity = Normal(np.zeros(n_measured), np.ones(n_measured))
        self.messages = np.array(match(link, data.targets, self.cavity, self.min_precision))

    def iterate(self, n_rows: int, n_sweeps: int) -> None:
        """Sweep over the first rows, until their held-out predictions stand still."""
        measured = slice(int(np.searchsorted(self.data.row_of, n_rows)))
        # New rows start with uninformative messages, since their first were for another link.
        self.messages[:, len(self.cavity.mean) : measured.stop] = [[self.min_precision], [0]]
        before = np.array(np.inf)
        for _ in range(n_sweeps):
            self._update_cavities(measured)
            predicted = self._update_link(calibration.tuning_sample(measured.stop))
            new = match(
                self.link, self.data.targets.take(measured), self.cavity, self.min_precision
            )
            self.messages[:, measured] += DAMPING * (new - self.messages[:, measured])
            self.n_sweeps += 1
            self.count_sweep()
            if np.mean((predicted - before) ** 2) <= TOLERANCE * self.error:
                return
            before = predicted

    def finish(self) -> tuple[AllOrders | LowOrders, Link, Normal]:
        """What `propagate` returns."""
        pooled = self._pooled(slice(None))
        posterior, from_others = self.prior.condition(pooled, self.variances.values())
        return posterior, self.link, self._with_replicates(from_others, pooled, slice(None))

    def _update_cavities(self, measured: slice) -> None:
        pooled = self._pooled(measured)
        from_others, gradient = self.prior.sweep(pooled, self.variances.values())
        self.cavity = self._with_replicates(from_others, pooled, measured)
        # The first messages ignore the other rows, and are too rough to move the prior by.
        learning_rate = LEARNING_RATE / (1 + self.n_sweeps / HALVING_SWEEPS) if self.n_sweeps else 0
        self.variances.step(gradient, learning_rate)

    def _update_link(self, sample: np.ndarray) -> np.ndarray:
        """Take a step, and return the held-out predictions from before it."""
        targets, cavity = self.data.targets.take(sample), self.cavity.take(sample)
        counted = self.data.is_inlier[sample]
        predicted = self.link.moments(cavity).mean[counted]
        self.error = float(np.mean((targets.y[counted] - predicted) ** 2))
        link = replace(self.link, min_noise=max(MIN_NOISE_FRACTION * self.error**0.5, MIN_NOISE))
        self.link = calibration.improve(link, calibration.free_fields(link), targets, cavity)
        return predicted

    def _pooled(self, measured: slice) -> Message:
        """One message for each distinct row."""
        row_of = self.data.row_of[measured]
        return Message(*(np.bincount(row_of, part) for part in self.messages[:, measured]))

    def _with_replicates(self, from_others: Normal, pooled: Message, measured: slice) -> Normal:
        """Each measurement's cavity: from the other rows, and the other measurements of its own."""
        row_of = self.data.row_of[measured]
        mean, variance = from_others.take(row_of)
        precision, natural_mean = np.array(pooled)[:, row_of] - self.messages[:, measured]
        narrowing = 1 + variance * precision
        return Normal((mean + variance * natural_mean) / narrowing, variance / narrowing)
