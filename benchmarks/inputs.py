"""The cost of reading a table, and intervals under survey weights."""

import tracemalloc
from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

import skewlearn as sl
from benchmarks.harness import Comparison, Figure, timed
from skewlearn._validation.columns import read_columns
from skewlearn._validation.frames import as_table

# Each gives the weights of rows, from a bit that marks a stratum.
SURVEY_WEIGHTS: dict[str, Callable[[np.ndarray, np.random.Generator], np.ndarray]] = {
    "whole, 50 to 3,000": lambda bit, rng: rng.integers(50, 3000, len(bit)),
    "lognormal": lambda bit, rng: rng.lognormal(size=len(bit)),
    "two strata, 1 and 10": lambda bit, rng: 1 + 9 * bit,
}
TRUE_TERMS = {(0,): 1, (1,): -1, (2, 3): 1}
SIZES = [(1000, 6), (400, 10)]


def tables(n_rows: int) -> dict[str, Any]:
    import polars
    import pyarrow

    rng = np.random.default_rng(0)
    shops = rng.choice([f"shop {number}" for number in range(30)], n_rows)
    times = pd.date_range("2020", periods=n_rows, freq="61s")
    numbers = pd.DataFrame(rng.random((n_rows, 10))).add_prefix("x")
    mixed = numbers.assign(text=shops, category=pd.Categorical(shops), time=times)
    return {
        "pandas": mixed,
        "polars": polars.from_pandas(mixed),
        "Arrow": pyarrow.table(mixed),
        "times as text": pd.DataFrame({"time": times.astype(str)}),
    }


def reading_cost(table: Any) -> dict[str, float]:
    seconds = timed(lambda: read_columns(as_table(table)), repeats=5)[0]
    tracemalloc.start()
    read_columns(as_table(table))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return {"seconds": seconds, "peak MB": peak / 1e6}


def reading(quick: bool) -> Comparison:
    n_rows = 100 if quick else 100_000
    short, long = tables(n_rows), tables(10 * n_rows)
    rows, figures = [], []
    for name in short:
        costs = [reading_cost(size[name]) for size in (short, long)]
        rows += [{"table": name, "rows": n_rows * 10**at} | cost for at, cost in enumerate(costs)]
        figures += [
            Figure(f"{name}, {key}: times that of a tenth", value / costs[0][key], at_most=12)
            for key, value in costs[1].items()
        ]
    method = (
        "Ten columns of numbers and one each of text, categories and times, in three libraries; "
        "and one column of distinct times, written as text. Memory is what Python and NumPy "
        "allocate, beside the table itself."
    )
    return Comparison("Reading a table", method, rows, figures)


def spectrum_cover(model: Any, weigh: Any, size: tuple[int, int], seeds: range) -> float:
    """The coverage of the true term that is covered least often."""
    truth, hits = sl.Spectrum(TRUE_TERMS, size[1]), []
    for rng in map(np.random.default_rng, seeds):
        X, y = sl.datasets.make_skewed(truth, size[0], 0.3, noise=1, random_state=rng)
        found = model.fit(X, y, weigh(X[:, 0], rng)).spectrum_
        # DSS averages over the other bits as they occur, which moves none of these three terms.
        hits.append([abs(found[j] - truth[j]) <= 1.96 * found.stderr[j] for j in truth])
    return float(np.mean(hits, axis=0).min())


def band_cover(weigh: Any, n_rows: int, seeds: range) -> float:
    model, hits = sl.MultiscaleBoostRegressor(weight_type="relative"), []
    for rng in map(np.random.default_rng, seeds):
        X = rng.random((n_rows, 1))
        truth, weights = np.sin(6 * X[:, 0]), weigh(X[:, 0] > 0.7, rng)
        model.fit(X, rng.normal(truth, 0.5), weights)
        effect, stderr = model.contributions(X, return_std=True)
        error = effect[:, 0] - truth + np.average(truth, weights=weights)
        hits.append(abs(error) <= 1.96 * stderr[:, 0])
    return float(np.mean(hits))


def survey_intervals(quick: bool) -> Comparison:
    models = {
        "DSS": sl.DSSRegressor(weight_type="relative"),
        "the sparse fit": sl.SparseFourierRegressor(weight_type="relative"),
        "the Bayesian fit": sl.BayesianFourierRegressor(weight_type="relative"),
    }
    seeds, rows = range(2 if quick else 300), []
    limits = {"the Bayesian fit": 100}  # Each of its fits takes up to a second.
    covers: list[float] = []
    for size, (name, weigh) in product(SIZES, SURVEY_WEIGHTS.items()):
        row = {
            f"cover of {label}": spectrum_cover(model, weigh, size, seeds[: limits.get(label)])
            for label, model in models.items()
        }
        row["cover of the booster"] = band_cover(weigh, size[0], seeds)
        rows.append({"size": f"{size[0]:,} × {size[1]}", "weights": name} | row)
        covers += row.values()
    figures = [
        Figure("Lowest coverage of 95% intervals", min(covers), at_least=0.9),
        Figure("Highest coverage of 95% intervals", max(covers), at_most=0.98),
    ]
    method = (
        'With `weight_type="relative"`, over 300 seeds, or 100 for the Bayesian fit. '
        "The spectra have two single bits and a "
        "pair among bits of p = 0.3, and the table gives the worst of the three. The booster's "
        "band is for a sine wave of one feature. The heavy stratum is 30% of the rows."
    )
    return Comparison("Intervals under survey weights", method, rows, figures)


COMPARISONS = [reading, survey_intervals]
