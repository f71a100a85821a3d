"""The booster's last round, in which each feature is `refit`, and the bands of what it leaves."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from skewlearn.multiscale.boosting.rounds import Booster
from skewlearn.multiscale.model import AdditiveModel, read_curve, split_pair
from skewlearn.multiscale.smoothing import bands
from skewlearn.multiscale.smoothing.dependence import averaging_variances
from skewlearn.multiscale.smoothing.noise import RowNoise, measure_rows
from skewlearn.multiscale.smoothing.refit import Curve, Setting
from skewlearn.multiscale.smoothing.scales import centred_squares

# A weak effect is dropped only where the rest of the table makes an idle feature believable. That
# is not so on few rows, or where many other features clearly matter.
MAX_DOUBT, FEW_ROWS = 0.7, 400
SOME_FEATURES, MANY_FEATURES = 6, 12
CLEAR_GAIN = 15  # In the noise's variances: an effect of about four standard errors.
PRICE_OF_SMOOTHNESS = 0.02  # The share of the held-out error that readable curves are worth.
LUCKY_ROWS = 4  # The best of many rounds wins about so many rows' error by luck.


def finish(
    booster: Booster, model: AdditiveModel, may_add_round: bool
) -> tuple[AdditiveModel, list[float]]:
    """The boosted model with its last round and its bands, and the held-out error by round.

    The round is left out if the inner folds find it clearly worse than the booster's own curves.
    """
    totals, n_features = model.totals(model.n_rounds), len(model.bases)
    booster.move_to(totals, model.columns_by_term())
    boosted = [term.table[..., 0].copy() for term in booster.terms[:n_features]]
    g, h = booster.slopes()
    noises = measure_rows(booster, g, h)
    refitted, by_output = [], []
    for output, noise in enumerate(noises):
        curves = _refit(booster, model, totals[[output]], output, (g, h), noise)
        refitted.append(sparse.csr_array([np.concatenate([c.amplitudes for c in curves])]))
        by_output.append(_variances(booster, model, curves, noise))
    variances = [np.stack(tables, axis=-1) for tables in zip(*by_output, strict=True)]

    errors, error = booster.history.errors, booster.held_out_error()
    allowed = errors[-1] * (1 + PRICE_OF_SMOOTHNESS + LUCKY_ROWS / booster.effective_rows())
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
    slopes: tuple[np.ndarray, np.ndarray],
    noise: RowNoise,
) -> list[Curve]:
    """Refit one output's features in the booster's tables, by a Newton step from these slopes."""
    n_features, columns = len(model.bases), model.columns_by_term()
    amplitudes = totals[:, : columns[n_features - 1].stop].toarray()[0]
    setting = Setting(
        output, booster.F, *slopes, noise, n_features, _doubt(booster, model, output, noise)
    )
    curves = {}
    for j in booster.order:
        curves[j] = Curve(booster.terms[j], model.bases[j], amplitudes[columns[j]], setting)
        curves[j].refit()
    for j in booster.order:  # Correlated features must share their effects out again.
        if curves[j].is_clear:
            curves[j].refit()
    return [curves[j] for j in range(n_features)]


def _doubt(booster: Booster, model: AdditiveModel, output: int, noise: RowNoise) -> float:
    """How much room to leave for weak effects, in every feature."""
    tables = (term.table[output, :, 0].astype(float) for term in booster.terms[: len(model.bases)])
    sizes = np.array(list(map(centred_squares, tables, model.weights)))
    n_clear = np.sum(sizes * noise.precision() > CLEAR_GAIN)
    for_features = (n_clear - SOME_FEATURES) / (MANY_FEATURES - SOME_FEATURES)
    for_rows = 1 - noise.n_observations / FEW_ROWS
    return MAX_DOUBT * float(np.clip(max(for_features, for_rows), 0, 1))


def _variances(
    booster: Booster, model: AdditiveModel, curves: list[Curve], noise: RowNoise
) -> list[np.ndarray]:
    """One output's variances, for each term."""
    n_features, output = len(curves), curves[0].setting.output
    alone = [curve.band(shares) for curve, shares in zip(curves, model.weights, strict=False)]
    variances = bands.bands_together(alone, [c.term.cells for c in curves], noise.curvatures)

    in_lanes = {j: booster.terms[j].table[output].astype(float) for j in model.pair_bases}
    of_averaging = {j: np.zeros(len(table)) for j, table in in_lanes.items()}
    precision, n_rows = noise.precision(), booster.effective_rows() if in_lanes else 0
    for t in range(n_features, len(model.terms)):
        shares, weights = model.weights[t], model.purifying_weights(t)
        table = booster.terms[t].table[output].reshape(*shares.shape, -1).astype(float)
        pure, _, *parts = split_pair(table, shares, weights)
        variances.append(bands.pair_variances(pure, shares, precision * model.shares_near(t)))
        for side, j in enumerate(model.terms[t]):
            positions = model.pair_bases[j].positions
            in_lanes[j] += read_curve(parts[side], positions)
            luck = averaging_variances(pure[..., 0], weights, side) / n_rows
            of_averaging[j] += read_curve(luck[:, None], positions)[:, 0]
    # What its pairs hand a feature is not in its posterior, but the lanes do show it.
    for j, table in in_lanes.items():
        spread = bands.jackknife(table - model.weights[j] @ table)
        variances[j] = np.maximum(variances[j], spread) + of_averaging[j]
    return variances


def _end_at(
    model: AdditiveModel, wanted: sparse.csr_array, errors: list[float], error: float
) -> tuple[AdditiveModel, list[float]]:
    """The model with a last round that takes it to the wanted amplitudes.

    Rounds whose error was as low by luck are merged into that one, so the last is still the best.
    """
    as_good = np.flatnonzero(np.array(errors) <= error)
    n_stages = as_good[0] if len(as_good) else len(errors)
    if not n_stages:  # Not even a constant does worse.
        return replace(model, amplitudes=model.amplitudes[:0]), errors[:1]
    kept = model.amplitudes[: (n_stages - 1) * len(model.start)]
    amplitudes = sparse.vstack([kept, wanted - model.totals(n_stages - 1)], "csr")
    return replace(model, amplitudes=amplitudes), [*errors[:n_stages], error]
