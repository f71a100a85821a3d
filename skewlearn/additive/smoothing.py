"""The last round: each feature is refitted at its own scales, to its partial residuals.

Boosting has one threshold for all features, so one that needs narrow bumps lets the others fit
noise. The refit takes each effect's posterior mean, for which it needs the precision at each node.

A Newton step at a node is -G / H, for its sums of gradient and curvature. So its precision is
H^2 / var(G). That variance is estimated from the rows: it may change along the feature, and it
grows with unequal weights, and with correlated errors within a group.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from skewlearn.additive import bands
from skewlearn.additive.bands import Band, band_alone, small_sample_factor
from skewlearn.additive.basis import Basis
from skewlearn.additive.boosting import Booster
from skewlearn.additive.model import OTHER, AdditiveModel, read_curve
from skewlearn.additive.posterior import (
    TINY,
    Atoms,
    EffectPosterior,
    centred_squares,
    learn_prior,
    with_variance_floor,
)
from skewlearn.additive.purification import averaging_variances, split_pair
from skewlearn.additive.terms import BoostedTerm

LOCAL_LEVEL = 4  # The noise is averaged under these bumps, which are a sixteenth of the axis apart.
PRIOR_ROWS = 10  # The weight of the overall noise level, in rows, in each local estimate.
MAX_WEIGHT = 10  # Times the usual. A heavier row is fitted so closely that it hides its noise.
MIN_NOISE = 1e-12  # In squared units of the target: float32's rounding, for a y with no noise.
# A node is an outlier if its noise is over so many times this quantile of the nodes'.
OUTLIER_RATIO, USUAL_QUANTILE = 2.0, 0.9
GROUP_LEVEL = 1  # Groups are judged by what they do to the lines, and to the bumps this wide.

LANE_STEPS = 3  # A lane lacks a seventh of the rows, so each step leaves about a seventh to go.
# The groups' variance is estimated only roughly, so their critical value is higher.
GROUP_INFLATION = 1.6

# The variance floor rises with few rows, or with many significant features: a weak effect is then
# more plausible than a null one.
MAX_VARIANCE_FLOOR, FEW_ROWS = 0.7, 400
SOME_FEATURES, MANY_FEATURES = 6, 12
SIGNIFICANT_GAIN = 15  # In the noise's variances: an effect of about four standard errors.
ERROR_TOLERANCE = 0.02  # The relative rise in held-out error that smooth curves may cost.
SELECTION_PENALTY = 4  # The best of many rounds is optimistic by about so many rows' error.


class RowNoise(NamedTuple):
    """One output's rows. Each one's weighted gradient has variance `dispersion * exposure`."""

    squares: np.ndarray  # Of the gradient, and
    expected: np.ndarray  # their mean at dispersion 1: both with the heaviest weights cut.
    exposures: np.ndarray
    curvatures: np.ndarray
    dispersion: float
    min_dispersion: float
    n_observations: float
    damping: float  # The curvature that the booster steps by, over the true one.
    held_out: np.ndarray  # The gradient in the lane that did not see the row.
    optimism: float  # Its mean square over that in the lane that did.
    groups: np.ndarray | None
    sample_fraction: float  # The sample's, of all the weight.

    def precision(self) -> float:
        """That of a constant, were the rows independent."""
        variance = self.sample_fraction * self.dispersion * self.exposures.sum()
        return float(self.curvatures.sum() ** 2 / (variance + TINY))


def measure_rows(booster: Booster, g: np.ndarray, h: np.ndarray) -> list[RowNoise]:
    """The noise of each output, given the booster's weighted derivatives."""
    loss, n_effective = booster.loss, booster.n_effective
    weights = booster.train[:, 0].astype(float)
    # A row too heavy to hold out is taken at its weight, as so many usual observations.
    never_held = ~booster.held.any(axis=1)
    each = np.where(never_held, np.minimum(weights / n_effective, 1), weights / n_effective)
    cuts = np.minimum(MAX_WEIGHT / (each + TINY), 1) ** 2 * ~never_held
    true_curvatures = loss.curvature(booster.F[..., :1], booster.z[..., :1])[..., 0] * weights
    held_out = booster.held_out_gradients()
    held_out[:, never_held] = g[:, never_held, 0]

    outputs = []
    for k, true_curvature in enumerate(true_curvatures):
        damping = (h[k, :, 0].sum(dtype=float) + TINY) / (true_curvature.sum() + TINY)
        curvatures = h[k, :, 0].astype(float) / damping
        exposures = curvatures * each
        squares, expected = g[k, :, 0] ** 2 * (cuts / n_effective), exposures * cuts
        floor = max(loss.min_dispersion, MIN_NOISE)
        dispersion = max(squares.sum() / (expected.sum() + TINY), floor)
        optimism = held_out[k] ** 2 @ (cuts / n_effective) / (dispersion * expected.sum() + TINY)
        outputs.append(
            RowNoise(
                squares,
                expected,
                exposures,
                curvatures,
                dispersion,
                floor,
                n_effective.sum(),
                damping,
                held_out[k].astype(float),
                max(optimism, 1),
                booster.rows.groups,
                booster.sample_fraction,
            )
        )
    return outputs


def node_precisions(noise: RowNoise, cells: np.ndarray, atoms: Atoms, H: np.ndarray) -> np.ndarray:
    """Each node's precision, were the rows independent.

    H is the booster's table of curvature, which counts in any rows beyond the sample. A node whose
    own rows are outliers is downweighted, or one of them could select a narrow bump.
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

    if noise.sample_fraction < 1:  # The sample's weights differ from those of all the rows.
        weight = noise.sample_fraction * exposures.sum() / (curvatures.sum() + TINY)
    else:
        weight = exposures / (curvatures + TINY)
    precisions = H / noise.damping / (local * weight + TINY) * (curvatures > 0)

    ratios = squares / (local * expected + TINY)
    ranked = np.sort(ratios[expected > 0])
    usual = max(ranked[int(USUAL_QUANTILE * len(ranked))], 1) if len(ranked) else 1
    return precisions / np.maximum(ratios / (OUTLIER_RATIO * usual), 1)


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
    # A sample holds only its fraction of each group's other rows.
    excess = max(together / (alone + TINY) - 1, 0) / noise.sample_fraction
    return float(noise.optimism * excess)


def sums_by_group(noise: RowNoise, cells: np.ndarray, n_nodes: int) -> sparse.csr_array:
    """The held-out gradient, summed for each group (row) at each node."""
    assert noise.groups is not None
    shape = noise.groups.max() + 1, n_nodes
    return sparse.csr_array((noise.held_out, (noise.groups, cells)), shape=shape)


class Setting(NamedTuple):
    """What the features of one output share while they are refit."""

    output: int
    F: np.ndarray  # The booster's scores, gradients and curvatures, which each refit keeps in step.
    g: np.ndarray
    h: np.ndarray
    noise: RowNoise
    n_features: int
    variance_floor: float  # See `with_variance_floor`.


class Curve:
    """One feature in one output, with its empirical Bayes prior."""

    def __init__(
        self, term: BoostedTerm, basis: Basis, amplitudes: np.ndarray, setting: Setting
    ) -> None:
        self.term, self.amplitudes, self.setting = term, amplitudes, setting
        self.atoms, noise = Atoms.of(basis), setting.noise
        self.H = term.curvatures(setting.output, setting.h).astype(float)
        residuals = self._residuals()[:, 0]
        means = term.table[setting.output, :, 0] + residuals

        self.precisions = node_precisions(noise, term.cells, self.atoms, self.H[:, 0])
        self.group_variance = group_effect(noise, term.cells, self.atoms, len(means))
        assumed = self.precisions / (1 + self.group_variance)
        self.prior, self.noise_ratio = learn_prior(
            self.atoms, amplitudes, residuals, means, assumed, noise.n_observations
        )
        n_rows = noise.n_observations / noise.sample_fraction
        self.row_variance = self.noise_ratio * n_rows / (self.precisions.sum() + TINY)
        precisions = self.precisions / (self.noise_ratio + self.group_variance)
        self.prior = with_variance_floor(
            self.atoms, self.prior, precisions, self.row_variance, setting.variance_floor
        )
        self.posterior = EffectPosterior(self.atoms.curves, self.prior, precisions)

        # Among many features, some fit noise. The booster has shrunk those, and they are only
        # smoothed: a full refit is for an effect that is significant after that selection.
        gain = centred_squares(self.posterior.fit(means).values, precisions)
        dof = sum(part.sum() for part in self.posterior.degrees_of_freedom())
        critical_value = 2 * dof + 2 * np.log(setting.n_features)
        self.is_significant = gain > critical_value * (
            1 if noise.groups is None else GROUP_INFLATION
        )

    def refit(self) -> None:
        """Replace the term's table in every lane."""
        output, F, g, h, *_ = self.setting
        table = self.term.table[output].astype(float)
        means = table + self._residuals()
        wanted = means if self.is_significant else table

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

    def band(self, weights: np.ndarray) -> Band:
        """The band, were the other features known. The nodes have these relative frequencies."""
        noise = self.setting.noise
        # The residuals of a fit understate the noise about as much as held-out ones overstate it.
        inflation = max(self.noise_ratio, np.sqrt(noise.optimism))
        if noise.groups is not None:
            inflation += self.group_variance * small_sample_factor(noise.groups.max() + 1)
        precisions, n_features = self.precisions / inflation, self.setting.n_features
        return band_alone(
            self.atoms, self.prior, precisions, weights, self.row_variance, n_features
        )

    def _residuals(self) -> np.ndarray:
        """The Newton step at each node, in each lane."""
        G = self.term.gradients(self.setting.output, self.setting.g)
        return np.divide(-G, self.H, out=np.zeros(G.shape), where=self.H > 0)


def finish(
    booster: Booster, model: AdditiveModel, may_add_round: bool
) -> tuple[AdditiveModel, list[float]]:
    """The boosted model with its last round and its bands, and the held-out error by round.

    The round is left out if the inner folds find it clearly worse than the booster's own curves.
    """
    totals, n_features = model.totals(model.n_rounds), len(model.bases)
    booster.move_to(totals, model.columns_by_term())
    boosted = [term.table[..., 0].copy() for term in booster.terms[:n_features]]
    g, h = booster.derivatives()
    noises = measure_rows(booster, g, h)
    refitted, by_output = [], []
    for output, noise in enumerate(noises):
        curves = _refit(booster, model, totals[[output]], output, (g, h), noise)
        refitted.append(sparse.csr_array([np.concatenate([c.amplitudes for c in curves])]))
        by_output.append(_variances(booster, model, curves, noise))
    variances = [np.stack(tables, axis=-1) for tables in zip(*by_output, strict=True)]

    errors, error = booster.history.errors, booster.held_out_error()
    allowed = errors[-1] * (1 + ERROR_TOLERANCE + SELECTION_PENALTY / booster.effective_rows())
    if may_add_round and error <= allowed:
        features = sparse.vstack(refitted)
        wanted = sparse.hstack([features, totals[:, features.shape[1] :]], "csr")
        model, errors = _end_at(model, wanted, errors, error)
    else:  # The bands are the refit's, so they must reach as far as it does.
        for j, term in enumerate(booster.terms[:n_features]):
            gaps = (term.table[..., 0] - boosted[j]).T
            variances[j] += (gaps - model.weights[j] @ gaps) ** 2
    stderr = [np.sqrt(table).astype(np.float32) for table in variances]
    return replace(model, stderr=stderr), errors


def _refit(
    booster: Booster,
    model: AdditiveModel,
    totals: sparse.csr_array,
    output: int,
    derivatives: tuple[np.ndarray, np.ndarray],
    noise: RowNoise,
) -> list[Curve]:
    """Refit one output's features in the booster's tables, by one Newton step."""
    n_features, columns = len(model.bases), model.columns_by_term()
    amplitudes = totals[:, : columns[n_features - 1].stop].toarray()[0]
    floor = _variance_floor(booster, model, output, noise)
    setting = Setting(output, booster.F, *derivatives, noise, n_features, floor)
    curves = {}
    for j in booster.order:
        curves[j] = Curve(booster.terms[j], model.bases[j], amplitudes[columns[j]], setting)
        curves[j].refit()
    for j in booster.order:  # Correlated features need a second backfitting pass.
        if curves[j].is_significant:
            curves[j].refit()
    return [curves[j] for j in range(n_features)]


def _variance_floor(booster: Booster, model: AdditiveModel, output: int, noise: RowNoise) -> float:
    """How much room to leave for weak effects, in every feature."""
    tables = (term.table[output, :, 0].astype(float) for term in booster.terms[: len(model.bases)])
    sizes = np.array(list(map(centred_squares, tables, model.weights)))
    n_significant = np.sum(sizes * noise.precision() > SIGNIFICANT_GAIN)
    for_features = (n_significant - SOME_FEATURES) / (MANY_FEATURES - SOME_FEATURES)
    for_rows = 1 - noise.n_observations / FEW_ROWS
    return MAX_VARIANCE_FLOOR * float(np.clip(max(for_features, for_rows), 0, 1))


def _variances(
    booster: Booster, model: AdditiveModel, curves: list[Curve], noise: RowNoise
) -> list[np.ndarray]:
    """One output's variances, for each term."""
    n_features, output = len(curves), curves[0].setting.output
    alone = [curve.band(weights) for curve, weights in zip(curves, model.weights, strict=False)]
    variances = bands.bands_together(alone, [c.term.cells for c in curves], noise.curvatures)

    in_lanes = {j: booster.terms[j].table[output].astype(float) for j in model.pair_bases}
    of_averaging = {j: np.zeros(len(table)) for j, table in in_lanes.items()}
    precision, n_rows = noise.precision(), booster.effective_rows() if in_lanes else 0
    for t in range(n_features, len(model.terms)):
        frequencies, weights = model.weights[t], model.purifying_weights(t)
        table = booster.terms[t].table[output].reshape(*frequencies.shape, -1).astype(float)
        pure, _, *parts = split_pair(table, frequencies, weights)
        variances.append(
            bands.pair_variances(pure, frequencies, precision * model.local_frequencies(t))
        )
        for side, j in enumerate(model.terms[t]):
            positions = model.pair_bases[j].positions
            in_lanes[j] += read_curve(parts[side], positions)
            sampling_variance = averaging_variances(pure[..., 0], weights, side) / n_rows
            of_averaging[j] += read_curve(sampling_variance[:, None], positions)[:, 0]
    # What its pairs hand a feature is not in its posterior, but the lanes do show it.
    for j, table in in_lanes.items():
        spread = bands.jackknife(table - model.weights[j] @ table)
        variances[j] = np.maximum(variances[j], spread) + of_averaging[j]
    return variances


def _end_at(
    model: AdditiveModel, wanted: sparse.csr_array, errors: list[float], error: float
) -> tuple[AdditiveModel, list[float]]:
    """The model with a last round that takes it to the wanted amplitudes.

    Rounds whose error happened to be as low are merged into that one, so the last stays the best.
    """
    as_good = np.flatnonzero(np.array(errors) <= error)
    n_stages = as_good[0] if len(as_good) else len(errors)
    if not n_stages:  # Not even a constant does worse.
        return replace(model, amplitudes=model.amplitudes[:0]), errors[:1]
    kept = model.amplitudes[: (n_stages - 1) * len(model.start)]
    amplitudes = sparse.vstack([kept, wanted - model.totals(n_stages - 1)], "csr")
    return replace(model, amplitudes=amplitudes), [*errors[:n_stages], error]
