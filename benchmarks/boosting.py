"""The multiscale booster against EBM, pyGAM and HistGradientBoosting."""

from collections.abc import Callable
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import KFold

from benchmarks.harness import (
    DATA,
    Comparison,
    Figure,
    geometric_mean,
    on_two_threads,
    peak_gigabytes,
    shape,
    timed,
)
from skewlearn import MultiscaleBoostClassifier, MultiscaleBoostRegressor, datasets

Fit = Callable[[np.ndarray, np.ndarray], Any]
REGRESSION = [*datasets.NAMES[:5], "concrete", "ames", "auto_mpg", "wage", "bikeshare", "mcycle"]
N_FOLDS, LARGE = 5, 2500  # A table of more rows is large.


class Peer(NamedTuple):
    name: str
    fit: Fit
    folds_if_large: int = N_FOLDS  # Both sides then run only the first folds.

    def ratios(self, measure: str, rows: list[dict[str, Any]]) -> list[float]:
        """Our "error" or "s" over this peer's, in each row."""
        return [row[f"our {measure}"] / row[f"{self.name} {measure}"] for row in rows]


def load(name: str) -> tuple[np.ndarray, np.ndarray]:
    if name in datasets.NAMES:
        return datasets.load(name, return_X_y=True)
    if name in ("breast_cancer", "wine"):
        return (load_wine if name == "wine" else load_breast_cancer)(return_X_y=True)
    if name.startswith("map"):
        return make_map(name)
    table = np.loadtxt(DATA / f"{name}.csv.gz", delimiter=",", skiprows=1)
    return table[:, :-1], table[:, -1]


def make_map(name: str) -> tuple[np.ndarray, np.ndarray]:
    """Prices over two coordinates, with four other features."""
    if name == "map of Ames":
        X, y = load("ames")
        return X[:, -2:], np.log(y)
    rng, n_rows = np.random.default_rng(0), 20_000
    town = rng.integers(8, size=n_rows)
    place = rng.random((8, 2))[town] + rng.normal(size=(n_rows, 2)) * (0.02 + town[:, None] / 60)
    distances = ((place[:, None] - place[:150]) ** 2).sum(axis=2)
    heights = rng.normal(size=150)
    if name == "map, smooth":
        f = np.exp(-distances / 2 / 4 ** rng.uniform(-6, -3, 150)) @ heights
    elif name == "map, districts":
        f = heights[distances.argmin(axis=1)]
    else:
        f = np.sign(np.sin(12 * place).prod(axis=1))
    others = rng.normal(size=(n_rows, 4))
    return np.c_[place, others], f + others[:, 0] + 0.4 * rng.normal(size=n_rows)


def cross_validate(fit: Fit, X: np.ndarray, y: np.ndarray, n_folds: int) -> np.ndarray:
    """The mean error and the mean time of a fit."""
    found = []
    for train, test in islice(KFold(N_FOLDS, shuffle=True, random_state=0).split(X), n_folds):
        seconds, model = timed(fit, X[train], y[train])
        if hasattr(model, "classes_"):
            error = log_loss(y[test], model.predict_proba(X[test]), labels=np.unique(y))
        else:
            error = root_mean_squared_error(y[test], model.predict(X[test]))
        found.append((error, seconds))
    return np.mean(found, axis=0)


def compare(
    title: str, method: str, ours: Fit, peer: Peer, names: list[str], goals: tuple[float, ...]
) -> Comparison:
    """`goals` bound the ratios of error, of time, and perhaps of the worst set's error.

    Sets of one column are set aside: trees do so badly on a smooth curve that it decides any mean.
    """
    tables: list[dict[str, Any]] = []
    curves: list[dict[str, Any]] = []
    for name in names:
        X, y = load(name)
        ours(X, y)  # Loads whatever compiled code this set needs.
        if name == names[0]:
            peer.fit(X, y)
        n_folds = peer.folds_if_large if len(y) > LARGE else N_FOLDS
        (error, seconds), (their_error, their_seconds) = (
            cross_validate(fit, X, y, n_folds) for fit in (ours, peer.fit)
        )
        (tables if X.shape[1] > 1 else curves).append(
            {"set": name, "size": shape(X), "our error": error, f"{peer.name} error": their_error}
            | {"our s": seconds, f"{peer.name} s": their_seconds}
        )
    errors, times = (peer.ratios(measure, tables) for measure in ("error", "s"))
    measured = geometric_mean(errors), geometric_mean(times), max(errors)
    labels = "Error, ours / peer", "Fit time, ours / peer", "Error on the worst set, ours / peer"
    figures = [Figure(labels[i], measured[i], at_most=goal) for i, goal in enumerate(goals)]
    return Comparison(title, method, tables, figures, curves)


def additive(X: np.ndarray, y: np.ndarray) -> Any:
    return MultiscaleBoostRegressor(n_pairs=0).fit(X, y)


def default(X: np.ndarray, y: np.ndarray) -> Any:
    return MultiscaleBoostRegressor().fit(X, y)


def ebm(kind: str, quick: bool, **options: Any) -> Peer:
    from interpret import glassbox

    options |= {"outer_bags": 1, "max_rounds": 20} if quick else {}
    estimator = getattr(glassbox, f"ExplainableBoosting{kind}")
    return Peer("EBM", lambda X, y: estimator(n_jobs=1, **options).fit(X, y))


TREES = Peer("HistGB", lambda X, y: HistGradientBoostingRegressor(random_state=0).fit(X, y))


def sets(quick: bool) -> list[str]:
    return ["diabetes43"] if quick else REGRESSION


def booster_ebm_default(quick: bool) -> Comparison:
    peer = ebm("Regressor", quick)._replace(folds_if_large=2)
    method = (
        f"Both at their defaults. On tables of more than {LARGE:,} rows, where a fit of EBM can "
        "take minutes, both run only the first two folds."
    )
    result = compare("Tables, beside EBM", method, default, peer, sets(quick), (1, 1 / 20))
    slowest = max(peer.ratios("s", result.rows))
    result.figures.append(Figure("Fit time on the slowest, ours / peer", slowest, at_most=0.02))
    return result


def booster_ebm_additive(quick: bool) -> Comparison:
    method = "`n_pairs=0` against EBM with `interactions=0`."
    peer = ebm("Regressor", quick, interactions=0)
    title = "Tables without pairs, beside EBM"
    return compare(title, method, additive, peer, sets(quick), (1.0, 1 / 50, 1.07))


def booster_pygam(quick: bool) -> Comparison:
    from pygam import LinearGAM

    peer = Peer("pyGAM", lambda X, y: LinearGAM().gridsearch(X, y, progress=False))
    method = "`n_pairs=0` against `LinearGAM().gridsearch`."
    title = "Tables without pairs, beside pyGAM"
    return compare(title, method, additive, peer, sets(quick), (0.98, 0.1))


def slowest_on_large_sets(result: Comparison) -> list[Figure]:
    ratios = TREES.ratios("s", [row for row in result.rows if len(load(row["set"])[1]) > 5000])
    name = "Fit time on the slowest set of over 5,000 rows, ours / peer"
    return [Figure(name, max(ratios), at_most=1.5)] if ratios else []


def booster_trees(quick: bool) -> Comparison:
    method = (
        "Both at their defaults. The trees' default of 20 rows a leaf is too "
        "many for the smallest sets."
    )
    result = compare("Tables, beside trees", method, default, TREES, sets(quick), (1.02, 1.2))
    result.figures += slowest_on_large_sets(result)
    return result


def times_of_one_fit(quick: bool) -> list[dict[str, Any]]:
    fits = {"our": default, TREES.name: TREES.fit}
    rows = []
    for name in sets(quick):
        X, y = load(name)
        if X.shape[1] > 1:
            times = {f"{side} s": timed(fit, X, y, repeats=4)[0] for side, fit in fits.items()}
            rows.append({"set": name, "size": shape(X)} | times)
    return rows


def booster_two_threads(quick: bool) -> Comparison:
    method = "The best time of four fits to all the rows, with each side's defaults."
    return Comparison("Tables, on two threads", method, on_two_threads(times_of_one_fit, quick), [])


def booster_maps(quick: bool) -> Comparison:
    names = ["map of Ames", "map, smooth", "map, districts", "map, chequered"][: 1 if quick else 4]
    method = (
        "Both at their defaults. The first set is log price on Ames's two coordinates. The others "
        "are simulated rows in eight towns: smooth hills, 150 districts with sharp borders, "
        "and a chequerboard along the axes, which suits trees best."
    )
    result = compare("Maps", method, default, TREES, names, (1.02,))
    result.figures += slowest_on_large_sets(result)
    return result


def booster_classifier(quick: bool) -> Comparison:
    def ours(X: np.ndarray, y: np.ndarray) -> Any:
        return MultiscaleBoostClassifier(n_pairs=0).fit(X, y)

    names = ["pima", "spambase", "breast_cancer", "wine"][: 1 if quick else 4]
    method = (
        "`n_pairs=0` against EBM with `interactions=0`. The last two sets "
        "ship with scikit-learn, and wine has three classes."
    )
    peer = ebm("Classifier", quick, interactions=0)
    return compare("Classes, without pairs", method, ours, peer, names, (1.0, 0.1))


def fit_wide() -> None:
    X = np.random.default_rng(0).normal(size=(10_000, 501))
    default(X[:, :500], np.sin(2 * X[:, :20]).sum(axis=1) + X[:, 0] * X[:, 1] + X[:, 500])


def booster_limits(quick: bool) -> Comparison:
    rows: list[dict[str, Any]] = []
    for n_rows, n_features in [(100, 5), (1000, 10), (10_000, 50)][: 1 if quick else 3]:
        ratios = []
        for seed in range(2 if quick else 20):
            data = np.random.default_rng(seed).normal(size=(n_rows + 5000, n_features + 1))
            (X, y), test = (data[:n_rows, 1:], data[:n_rows, 0]), data[n_rows:]
            error = root_mean_squared_error(test[:, 0], default(X, y).predict(test[:, 1:]))
            ratios.append(error / root_mean_squared_error(test[:, 0], np.full(5000, y.mean())))
        shape = f"{n_rows:,} × {n_features}"
        rows.append({"noise": shape, "mean ratio": np.mean(ratios), "worst ratio": max(ratios)})
    worst = max(row["mean ratio"] for row in rows)
    figures = [Figure("Error on pure noise, over that of the mean", worst, at_most=1.02)]
    method = (
        "Test RMSE of the default booster on pure noise over that of the mean; 20 seeds a size."
    )
    if not quick:
        peak = peak_gigabytes(fit_wide)
        figures.append(Figure("Peak GB for 10,000 × 500", peak, at_most=2))
        method += f" On a table of 10,000 × 500, memory peaks at {peak:.1f} GB."
    return Comparison("Booster on noise and on wide tables", method, rows, figures)


COMPARISONS = [
    booster_ebm_default,
    booster_ebm_additive,
    booster_pygam,
    booster_trees,
    booster_two_threads,
    booster_maps,
    booster_classifier,
    booster_limits,
]
