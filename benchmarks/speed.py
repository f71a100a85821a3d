"""The scan, the transform, growth with the rows, Dask and start-up."""

import subprocess
import sys
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.metrics import root_mean_squared_error

from benchmarks.harness import Comparison, Figure, own_peak_gigabytes, timed
from skewlearn import (
    DSSRegressor,
    MultiscaleBoostRegressor,
    ScaleSpaceBooster,
    datasets,
    distributed,
    walsh_transform,
)


def bits(n_rows: int, n: int, p: float, seed: int = 0) -> tuple[Any, np.ndarray]:
    X = datasets.skewed_bits(n_rows, n, p, sparse=p < 0.5, random_state=seed)
    return X, X @ np.linspace(0, 1, n) + np.random.default_rng(seed).normal(size=n_rows)


def sums_by_products(X: Any, y: np.ndarray, order: int) -> list[Any]:
    """The counts, and the sums of y and y^2, for every set of `order` columns."""
    if order == 2:
        return [X.T @ X] + [X.T @ (X * v[:, None]) for v in (y, y * y)]
    columns, sums = sparse.csc_array(X), []
    for j, rows in enumerate(np.split(columns.indices, columns.indptr[1:-1])):
        sums += sums_by_products(X[rows][:, j + 1 :], y[rows], 2)
    return sums


def scan(quick: bool) -> Comparison:
    cases = [(2, 10**6, 100, 0.05, 15), (2, 200_000, 1000, 0.01, 5), (3, 200_000, 100, 0.05, 5)]
    rows, figures = [], []
    for order, n_rows, n, p, goal in [*cases, (2, 200_000, 100, 0.5, 1)]:
        X, y = bits(500 if quick else n_rows, n, p)
        ours = timed(DSSRegressor(max_order=order).fit, X, y, repeats=7)[0]
        forms = sparse.csr_array(X).astype(float), sparse.csr_array(X).astype(float).toarray()
        peers = [timed(sums_by_products, A, y, order, repeats=3)[0] for A in forms]
        name = f"Order {order}, {n_rows:,} × {n:,}, p = {p}"
        rows.append({"case": name, "our s": ours, "scipy.sparse s": peers[0], "BLAS s": peers[1]})
        figures.append(Figure(f"{name}: times faster", min(peers) / ours, at_least=goal))
    method = (
        "A whole `DSSRegressor.fit`, from checks to spectrum, against matrix products that build "
        "only the counts and the sums of y and y². The peers are handed floats; the faster counts."
    )
    return Comparison("The scan", method, rows, figures)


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
        "ours": walsh_transform,
        "NumPy": butterfly,
        "fht-cpu": partial(fht, inplace=False),
    }
    times = {name: timed(call, values, repeats=30)[0] for name, call in calls.items()}
    figures = [
        Figure("Times faster than a NumPy butterfly", times["NumPy"] / times["ours"], at_least=10),
        Figure("Time, ours / fht-cpu", times["ours"] / times["fht-cpu"], at_most=2),
    ]
    rows = [{"transform": name, "ms": 1000 * seconds} for name, seconds in times.items()]
    return Comparison("The transform", "2²⁰ doubles; none overwrites its input.", rows, figures)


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
    rows: list[dict[str, Any]] = []
    for name, model in {"ours": MultiscaleBoostRegressor(n_pairs=0), "trees": trees}.items():
        model.fit(X[:70_000], y[:70_000])
        seconds = timed(model.fit, X, y)[0]
        error = root_mean_squared_error(test[1], model.predict(test[0]))
        rows.append({"model": name, "s": seconds, "test RMSE": error})
    ours, theirs = rows
    figures = [
        Figure("Times faster", theirs["s"] / ours["s"], at_least=10),
        Figure("Error, ours / peer", ours["test RMSE"] / theirs["test RMSE"], at_most=1),
    ]
    method = (
        "1,000,000 × 20: sine waves, a step and noise of sd 1. `n_pairs=0` against "
        "HistGradientBoosting with no interactions, run to its early stop."
    )
    return Comparison("The additive booster on a million rows", method, rows, figures)


def growth(quick: bool) -> Comparison:
    jobs: dict[str, Any] = {
        "DSS": (DSSRegressor(), partial(bits, n=100, p=0.05), 10**4),
        "scale-space booster": (ScaleSpaceBooster(), partial(curves, n=5), 10**3),
        "multiscale booster": (MultiscaleBoostRegressor(), partial(curves, n=10), 10**4),
    }
    rows, figures = [], []
    for name, (model, make, smallest) in jobs.items():
        sizes = [100, 1000] if quick else [smallest, 10 * smallest, 100 * smallest]
        times = [timed(model.fit, *make(size), repeats=3)[0] for size in sizes]
        rows += [{"model": name, "rows": n, "s": t} for n, t in zip(sizes, times, strict=True)]
        steepest = np.divide(times[1:], times[:-1]).max()
        figures.append(Figure(f"Ten times the rows, {name}: times as long", steepest, at_most=12))
    method = (
        "DSS has 100 bits at p = 0.05. The boosters have their defaults, and 5 and 10 features."
    )
    return Comparison("Growth with the rows", method, rows, figures)


def chunk(n_rows: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    X, y = bits(n_rows, 100, 0.05, seed)
    return X.toarray(), y


def cluster(quick: bool) -> Comparison:
    import dask
    import dask.array as da
    from dask.distributed import Client

    n_chunks, size = (3, 1000) if quick else (200, 500_000)
    made = [dask.delayed(chunk)(size, seed) for seed in range(n_chunks)]
    X = da.concatenate([da.from_delayed(one[0], (size, 100), np.int8) for one in made])
    y = da.concatenate([da.from_delayed(one[1], (size,), float) for one in made])
    with Client(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as pool:
        seconds, model = timed(distributed.fit, DSSRegressor(), X, y)
        peak = max(pool.run(own_peak_gigabytes).values())
    stream = DSSRegressor()
    for seed in range(n_chunks):
        stream.partial_fit(*chunk(size, seed))
    gap = max(map(abs, (model.spectrum_ - stream.spectrum_).values()))
    figures = [
        Figure("Peak GB of a worker", peak, at_most=1),
        Figure("Largest difference from one stream", gap, at_most=1e-9),
    ]
    method = "100,000,000 × 100 bits at p = 0.05, generated in 200 dense chunks on two workers."
    return Comparison("DSS on Dask", method, [{"s, with generation": seconds}], figures)


def start_up(quick: bool) -> Comparison:
    rows_of = "X = s.datasets.skewed_bits(200, 8, 0.3, random_state=0); y = X[:, 0] + X[:, 1]"
    programs = {"scikit-learn and numba alone": "import sklearn, numba"} | {
        name: f"import skewlearn as s; {rows_of}; s.{name}().fit(X, y)"
        for name in ["DSSRegressor", "SparseFourierRegressor", "MultiscaleBoostRegressor"]
    }
    times = dict.fromkeys(programs, np.inf)
    for _ in range(1 if quick else 10):  # In turns, so that a slow spell touches all alike.
        for name, code in programs.items():
            seconds, _ = timed(subprocess.check_call, [sys.executable, "-c", code])
            times[name] = min(times[name], seconds)
    alone, *ours = times.values()
    method = (
        "A new process imports the package and fits 200 rows, with the compiled code cached. "
        "The programs take turns, and each one's best time of ten counts."
    )
    rows = [{"program": name, "s": seconds} for name, seconds in times.items()]
    return Comparison(
        "Start-up", method, rows, [Figure("Extra seconds", max(ours) - alone, at_most=1)]
    )


COMPARISONS = [scan, transform, large_booster, growth, cluster, start_up]
