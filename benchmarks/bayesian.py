"""The Bayesian fit's intervals, against a simulated truth."""

import warnings
from itertools import combinations, product
from typing import Any

import numpy as np
from scipy import linalg

from benchmarks.harness import Comparison, Figure
from benchmarks.spectra import covered
from skewlearn import BayesianFourierRegressor, Spectrum, datasets

ADDITIVE: dict[Any, float] = {(bit,): -0.5 for bit in range(6)}
PRODUCTS = {(0,): -0.75, (1,): -0.75, (2,): -0.75, (3,): -0.75, (0, 1): 0.25, (2, 3): 0.25}


def all_pairs(rng: np.random.Generator) -> Spectrum:
    singles = {(bit,): rng.normal(0, 0.5) for bit in range(15)}
    return Spectrum(singles | {pair: rng.normal(0, 0.1) for pair in combinations(range(15), 2)}, 15)


TRUTHS: dict[str, Any] = {
    "additive": lambda _: Spectrum(ADDITIVE, 30),
    "two products": lambda _: Spectrum(ADDITIVE | PRODUCTS, 30),
    "two Walsh pairs": lambda _: Spectrum({(0, 1): 1, (2, 3): -1, (4,): 0.5}, 30),
    "all pairs": all_pairs,
}


def bayes_skew(quick: bool) -> Comparison:
    rows: list[dict[str, Any]] = []
    for name, p in product(TRUTHS, (0.3,) if quick else (0.02, 0.05, 0.1, 0.5)):
        runs = []
        for rng in map(np.random.default_rng, range(1 if quick else 20)):
            f = TRUTHS[name](rng)
            X, y = datasets.make_skewed(f, 30 if quick else 500, p, noise=0.3, random_state=rng)
            with warnings.catch_warnings(action="ignore"):
                found = BayesianFourierRegressor().fit(X, y).spectrum_
            hits = covered(found, f)
            groups = ([j for j in hits if len(j) == 1], [j for j in hits if len(j) == 2], list(f))
            runs.append([np.mean([hits.get(j, False) for j in group]) for group in groups])
        keys = "cover of bits", "cover of pairs", "cover of true terms"
        rows.append({"truth": name, "p": p} | dict(zip(keys, np.mean(runs, axis=0), strict=True)))
    figures = [
        Figure(f"Lowest {key}", min(row[key] for row in rows), at_least=0.88) for key in keys
    ]
    method = (
        "500 rows, noise of standard deviation 0.3, and 20 seeds. The additive truth is the sum of "
        "six of 30 bits, and the next adds two products of those bits. The third has two Walsh "
        "pairs and a bit. The last has 15 bits, with a random coefficient for every bit and pair. "
        "True terms are those whose coefficient is not 0."
    )
    return Comparison("The Bayesian fit's intervals under skew", method, rows, figures)


def bayes_screening(quick: bool) -> Comparison:
    rows: list[dict[str, Any]] = []
    for n_runs in (16, 32):
        X, runs = linalg.hadamard(n_runs)[:, 1:] < 0, []
        for rng in map(np.random.default_rng, range(1000, 1001 if quick else 1150)):
            noise, active = rng.normal(size=n_runs), rng.choice(n_runs - 1, 3, replace=False)
            in_noise, noise_found = significant(X, noise)
            found, _ = significant(X, noise + X[:, active] @ rng.choice([-3, 3], 3))
            runs.append(
                {"false in noise": in_noise.mean(), "noise found": noise_found}
                | {"found": found[active].mean(), "all three found": found[active].all()}
                | {"false beside them": np.delete(found, active).mean()}
            )
        rows.append(
            {"runs": n_runs} | {key: np.mean([run[key] for run in runs]) for key in runs[0]}
        )
    figures = [
        Figure("False effects in noise", max(row["false in noise"] for row in rows), at_most=0.08),
        Figure("True effects found", min(row["found"] for row in rows), at_least=0.9),
        Figure("All three found", min(row["all three found"] for row in rows), at_least=0.9),
    ]
    method = (
        "Hadamard designs with one factor fewer than they have runs, and 150 seeds. y is standard "
        "normal noise, alone or with three factors that each change it by 3. An effect is declared "
        "if its coefficient exceeds 1.96 standard errors. "
        "The noise found is `noise_`, in noise alone."
    )
    return Comparison("The Bayesian fit in saturated designs", method, rows, figures)


def significant(X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, float]:
    with warnings.catch_warnings(action="ignore"):
        model = BayesianFourierRegressor(max_order=1).fit(X, y)
    found = model.spectrum_.to_frame().query("order == 1")
    return (found["coefficient"].abs() > 1.96 * found["stderr"]).to_numpy(), model.noise_


COMPARISONS = [bayes_skew, bayes_screening]
