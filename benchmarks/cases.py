"""The additive model on inputs that a fixed grid, or a naive band, gets wrong."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.metrics import mean_poisson_deviance
from sklearn.model_selection import GroupKFold

from benchmarks.harness import Comparison, Figure
from skewlearn import MultiscaleBoostClassifier, MultiscaleBoostRegressor

N_SEEDS = 20
Measures = dict[str, float]


def coverage(misses: np.ndarray, stderr: np.ndarray) -> float:
    return float(np.mean(np.abs(misses) <= stats.norm.ppf(0.975) * stderr))


def hourly(rng: np.random.Generator) -> Measures:
    hours = np.arange(8760)[:, None]
    f = np.sin(2 * np.pi * hours[:, 0] / 24)
    mean, stderr = MultiscaleBoostRegressor().fit(hours, rng.normal(f, 0.3)).predict(hours, True)
    return {"R²": 1 - np.var(mean - f) / f.var(), "coverage": coverage(mean - f, stderr)}


def steep(rng: np.random.Generator) -> Measures:
    X, noise, found = rng.random((2000, 2)), rng.normal(0, 0.1, 2000), {}
    for size in (0, 1000, 100_000):
        f = size * X[:, 0] + np.sin(6 * X[:, 1])
        misses = MultiscaleBoostRegressor().fit(X, f + noise).predict(X) - f
        found[f"RMSE at a slope of {size:,}"] = np.sqrt(np.mean(misses**2))
    return found


def trial(rng: np.random.Generator) -> Measures:
    subject, time = np.divmod(np.arange(400), 10)
    X, arm = np.c_[time, subject % 2], subject % 2
    y = rng.normal(time * (1 + arm + rng.normal(size=40)[subject]), 0.5)
    slopes = np.polyfit(np.arange(10), y.reshape(40, 10).T, 1)[0]
    return {
        "pair found": (0, 1) in MultiscaleBoostRegressor().fit(X, y, groups=subject).terms_,
        "found by a t test": stats.ttest_ind(slopes[::2], slopes[1::2]).pvalue < 0.05,
    }


def rare_events(rng: np.random.Generator) -> Measures:
    level = rng.integers(200, size=10_000)
    X, f = pd.DataFrame({"site": [f"site {k}" for k in level]}), rng.normal(0, 0.8, 200)[level]
    model = MultiscaleBoostClassifier().fit(X, rng.logistic(f - 4.5) > 0)
    effects, stderr = (part[:, 0] for part in model.contributions(X, return_std=True))
    covered = coverage(effects - f + f.mean(), stderr)
    return {"half-width of the band": stats.norm.ppf(0.975) * stderr.mean(), "coverage": covered}


def gap(rng: np.random.Generator) -> Measures:
    x, grid = rng.uniform(0, 3, 2000) + 9 * rng.integers(2, size=2000), np.linspace(3, 9, 61)
    model = MultiscaleBoostRegressor().fit(x[:, None], rng.normal(np.sin(x), 0.2))
    mean, stderr = model.predict(grid[:, None], return_std=True)
    return {"standard error at 4.7": stderr[17], "coverage": coverage(mean - np.sin(grid), stderr)}


def precisions(rng: np.random.Generator) -> Measures:
    x, s = rng.random((2000, 1)), rng.lognormal(size=2000)
    f = np.sin(6 * x[:, 0])
    mean, stderr = MultiscaleBoostRegressor().fit(x, rng.normal(f, s), 1 / s**2).predict(x, True)
    return {"RMSE": np.sqrt(np.mean((mean - f) ** 2)), "mean standard error": stderr.mean()}


def visits() -> Measures:
    from statsmodels.datasets import randhie

    X = randhie.load_pandas().data
    y = X.pop("mdvis")
    groups, found = X.groupby(list(X)).ngroup(), []
    for train, test in GroupKFold(5).split(X, y, groups):
        fits = [MultiscaleBoostRegressor(loss="poisson", n_pairs=n) for n in ("auto", 0)]
        for model in fits:
            model.fit(X.iloc[train], y.iloc[train], groups=groups.iloc[train])
        slopes = np.sign(np.diff(fits[0].effect_table("lpi")["effect"]))
        deviances = [mean_poisson_deviance(y.iloc[test], fit.predict(X.iloc[test])) for fit in fits]
        found.append([*deviances, np.count_nonzero(np.diff(slopes))])
    names = "held-out deviance", "the same with no pairs", "turning points of lpi's curve"
    return dict(zip(names, np.mean(found, axis=0), strict=True))


SIMULATED: dict[str, Callable[[np.random.Generator], Measures]] = {
    "a year of hourly rows with a daily cycle": hourly,
    "a steep line beside a wave": steep,
    "a trial of 40 subjects at 10 times": trial,
    "200 sites and rare events": rare_events,
    "a gap from 3 to 9": gap,
    "precisions as weights": precisions,
}


def effects_cases(quick: bool) -> Comparison:
    found: dict[str, Any] = {
        name: pd.DataFrame(
            map(job, map(np.random.default_rng, range(1 if quick else N_SEEDS)))
        ).mean()
        for name, job in SIMULATED.items()
    }
    found["RAND's doctor visits"] = visits()
    rows = [
        {"input": name, "measure": measure, "mean": value}
        for name, measures in found.items()
        for measure, value in measures.items()
    ]
    method = (
        f"The default fit, on {N_SEEDS} seeds of each simulated input. The cycle "
        "has noise of standard deviation 0.3, and the wave 0.1. In the trial, each subject has a "
        "standard normal slope of its own, one arm adds 1 to it, and subjects are the groups. The "
        "sites have 50 rows each, effects of standard deviation 0.8, and events in about 1.5% of "
        "the rows. The gap is in a sine wave, and coverage is within it. The last input is "
        "statsmodels' RAND health insurance data: five folds, the Poisson loss, and a group for "
        "each distinct row of features."
    )
    with_pairs, without, _ = found["RAND's doctor visits"].values()
    figure = Figure("Deviance on RAND, with pairs / without", with_pairs / without, at_most=1.001)
    return Comparison("Awkward inputs", method, rows, [figure])


COMPARISONS = [effects_cases]
