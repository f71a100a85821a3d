"""The transform, growth with the rows, Dask and start-up."""

import subprocess
import sys
from functools import partial
from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.metrics import root_mean_squared_error

from benchmarks.harness import Comparison, Figure, on_two_threads, shape, timed
from benchmarks.scan import bits
from benchmarks.workers import fit_on_two_workers, lazy_rows
from skewlearn import (
    DSSRegressor,
    MultiscaleBoostRegressor,
    ScaleSpaceBooster,
    walsh_transform,
)


def butterfly(values: np.ndarray) -> np.ndarray:
    out = values / len(values)
    for level in range(len(values).bit_length() - 1):
        a, b = out.reshape(-1, 2, 2**level).transpose(1, 0, 2)
        a[:], b[:] = a + b, a - b
    return out


def transform(quick: bool) -> Comparison:
    from fht_cpu import fht

    values = np.random.default_rng(0).normal(size=2 ** (10 if quick else 20))
    calls: Any = {
        "our": walsh_transform,
        "NumPy": butterfly,
        "fht-cpu": partial(fht, inplace=False),
    }
    times = {name: timed(call, values, repeats=30)[0] for name, call in calls.items()}
    figures = [
        Figure("Times faster than a NumPy butterfly", times["NumPy"] / times["our"], at_least=10),
        Figure("Time, ours / fht-cpu", times["our"] / times["fht-cpu"], at_most=2),
    ]
    row = {"doubles": len(values)} | {f"{name} s": seconds for name, seconds in times.items()}
    method = (
        "`walsh_transform` against a butterfly in NumPy, and fht-cpu. None overwrites its input."
    )
    return Comparison("The Walsh transform", method, [row], figures)


def curves(n_rows: int, n: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n))
    f = np.sin(X[:, :-2] * np.linspace(0.5, 3, n - 2)).sum(axis=1) + (X[:, -2] > 0.5)
    return X, f + rng.normal(size=n_rows)


def large_booster(quick: bool) -> Comparison:
    (X, y), test = curves(2000 if quick else 10**6, 20), curves(2000 if quick else 200_000, 20, 1)
    trees = HistGradientBoostingRegressor(
        max_iter=5 if quick else 10_000,
        interaction_cst="no_interactions",
        early_stopping=True,
        random_state=0,
    )
    row: dict[str, Any] = {"size": shape(X)}
    for name, model in {"our": MultiscaleBoostRegressor(n_pairs=0), "HistGB": trees}.items():
        model.fit(X[:70_000], y[:70_000])
        seconds = timed(model.fit, X, y)[0]
        if name == "our":  # The bands are worked out when they are first asked for.
            seconds += timed(model.effect_table, 0)[0]
        error = root_mean_squared_error(test[1], model.predict(test[0]))
        row |= {f"{name} error": error, f"{name} s": seconds}
    figures = [
        Figure("Times faster", row["HistGB s"] / row["our s"], at_least=10),
        Figure("Error, ours / peer", row["our error"] / row["HistGB error"], at_most=1),
    ]
    method = (
        "Simulated sine waves, a step and noise of standard deviation 1. `n_pairs=0`, with its "
        "bands, against HistGB with no interactions, run to its early stop. The error is RMSE on "
        "new rows."
    )
    return Comparison("A million rows", method, [row], figures)


def large_booster_two_threads(quick: bool) -> Comparison:
    rows = on_two_threads(large_booster, quick).rows
    return Comparison("A million rows, on two threads", "The same, on two threads.", rows, [])


def growth_times(quick: bool) -> dict[tuple[str, int], float]:
    """The seconds for each model and number of rows."""
    jobs: dict[str, Any] = {
        "DSS": (DSSRegressor(), partial(bits, n=100, p=0.05), 10**4),
        "scale-space booster": (ScaleSpaceBooster(), partial(curves, n=5), 10**3),
        "multiscale booster": (MultiscaleBoostRegressor(), partial(curves, n=10), 10**4),
    }
    return {
        (name, size): timed(model.fit, *make(size), repeats=3)[0]
        for name, (model, make, smallest) in jobs.items()
        for size in ([100, 1000] if quick else [smallest, 10 * smallest, 100 * smallest])
    }


def growth(quick: bool) -> Comparison:
    one, two = growth_times(quick), on_two_threads(growth_times, quick)
    rows = [
        {"model": name, "rows": size, "seconds": one[name, size], "on two threads": two[name, size]}
        for name, size in one
    ]
    figures = [
        Figure(f"{name}, {size:,} rows: times as long as a tenth", seconds / shorter, at_most=12)
        for (name, size), seconds in one.items()
        if (shorter := one.get((name, size // 10)))
    ]
    method = (
        "DSS has 100 bits at p = 0.05. The boosters have their defaults, and 5 and 10 features."
    )
    return Comparison("Growth with the rows", method, rows, figures)


def chunk(n_rows: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    X, y = bits(n_rows, 100, 0.05, seed)
    return X.toarray(), y


def cluster(quick: bool) -> Comparison:
    n_chunks, size = (3, 1000) if quick else (50, 500_000)
    seconds, model, peak = fit_on_two_workers(DSSRegressor(), *lazy_rows(chunk, n_chunks, size))
    stream = DSSRegressor()
    for seed in range(n_chunks):
        stream.partial_fit(*chunk(size, seed))
    gap = max(map(abs, (model.spectrum_ - stream.spectrum_).values()))
    figures = [
        Figure("Peak GB of a worker", peak, at_most=1),
        Figure("Largest difference from one stream", gap, at_most=1e-9),
    ]
    method = "25,000,000 × 100 bits at p = 0.05, generated in 50 dense chunks on two workers."
    row = {
        "seconds in all": seconds,
        "peak GB of a worker": peak,
        "difference from one stream": gap,
    }
    return Comparison("DSS on Dask", method, [row], figures)


def start_up(quick: bool) -> Comparison:
    rows_of = "X = s.datasets.skewed_bits(200, 8, 0.3, random_state=0); y = X[:, 0] + X[:, 1]"
    programs = {"scikit-learn and numba alone": "import sklearn, numba"} | {
        name: f"import skewlearn as s; {rows_of}; s.{name}().fit(X, y)"
        for name in ["DSSRegressor", "SparseFourierRegressor", "MultiscaleBoostRegressor"]
    }
    times = dict.fromkeys(programs, np.inf)
    for _ in range(1 if quick else 5):  # In turns, so that a slow spell touches all alike.
        for name, code in programs.items():
            seconds, _ = timed(subprocess.check_call, [sys.executable, "-c", code])
            times[name] = min(times[name], seconds)
    alone, *ours = times.values()
    method = (
        "A new process imports the package and fits 200 rows, with the compiled code cached. "
        "The programs take turns, and each one's best time of five counts."
    )
    rows = [{"program": name, "seconds": seconds} for name, seconds in times.items()]
    return Comparison(
        "Start-up", method, rows, [Figure("Extra seconds", max(ours) - alone, at_most=1)]
    )


COMPARISONS = [transform, large_booster, large_booster_two_threads, growth, cluster, start_up]
