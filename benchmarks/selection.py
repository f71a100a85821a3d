"""The sparse search against abess, and on its own at scale."""

import warnings
from itertools import combinations
from typing import Any

import numpy as np
from sklearn.preprocessing import PolynomialFeatures

from benchmarks.harness import Comparison, Figure, peak_gigabytes, timed
from skewlearn import SparseFourierRegressor, Spectrum, datasets


def planted(orders: list[int], shape: tuple[int, int], p: float, seed: int) -> tuple[Any, ...]:
    """Terms of size 1, with random signs, on distinct shuffled columns; noise of sd 0.3."""
    rng = np.random.default_rng(seed)
    columns = np.split(rng.permutation(shape[1]), np.cumsum(orders))[:-1]
    f = Spectrum({tuple(sorted(term)): rng.choice([-1, 1]) for term in columns}, shape[1])
    X, y = datasets.make_skewed(f, shape[0], p, noise=0.3, sparse=shape[1] > 100, random_state=rng)
    return X, y, set(f)


def found(model: SparseFourierRegressor) -> set[tuple[int, ...]]:
    return set(model.spectrum_) - {()}


def sparse_abess(quick: bool) -> Comparison:
    from abess import LinearRegression

    terms = [term for k in (1, 2) for term in combinations(range(100), k)]
    expand = PolynomialFeatures(interaction_only=True, include_bias=False).fit_transform
    rows: list[dict[str, Any]] = []
    for p in (0.02, 0.05, 0.1, 0.5):
        runs: list[Any] = []
        for seed in range(-1, 2 if quick else 100):  # The first warms up.
            X, y, truth = planted([2] * 4, (750, 100), p, abs(seed))
            ours, model = timed(SparseFourierRegressor().fit, X, y)
            theirs, peer = timed(LinearRegression(ic_type="ebic").fit, expand(1 - 2.0 * X), y)
            exact = found(model) == truth
            their_exact = {terms[j] for j in np.flatnonzero(peer.coef_)} == truth
            is_listed = exact or truth in model.equivalents_
            runs.append((not exact, not their_exact, not is_listed, ours, theirs))
        keys = "our error", "abess error", "not listed", "our s", "abess s"
        rows.append({"p": p} | dict(zip(keys, np.mean(runs[1:], axis=0), strict=True)))
    figures = [
        Figure("Not exact, worst p from 0.05", max(r["our error"] for r in rows[1:]), at_most=0.05),
        Figure(
            "Time, ours / abess, worst p from 0.05",
            max(row["our s"] / row["abess s"] for row in rows[1:]),
            at_most=0.25,
        ),
        Figure("Not listed at p = 0.02", rows[0]["not listed"], at_most=0.3),
    ]
    method = (
        "750 × 100 bits, four pairs of size 1 on shuffled columns, noise of sd 0.3, 100 seeds. "
        "The error is the share of seeds on which the terms found are not exactly the true ones. "
        '"Not listed" is the share on which the truth is not in `equivalents_` either. abess uses '
        '`ic_type="ebic"` on the expanded Walsh columns, and is not charged for expanding them.'
    )
    return Comparison("Four true pairs", method, rows, figures)


NOISES: dict[str, Any] = {
    "normal": lambda X, rng: rng.normal(size=len(X)),
    "lognormal": lambda X, rng: rng.lognormal(size=len(X)),
    "t, 3 degrees of freedom": lambda X, rng: rng.standard_t(3, len(X)),
    "0/1, chance 0.02": lambda X, rng: rng.random(len(X)) < 0.02,
    "one bit triples the sd": lambda X, rng: rng.normal(0, 1 + 2 * X[:, 0]),
}


def sparse_noise(quick: bool) -> Comparison:
    def has_a_term(noise: str, p: float, seed: int) -> bool:
        rng = np.random.default_rng(seed)
        X = rng.random((1500, 50)) < p
        with warnings.catch_warnings(action="ignore"):  # Heavy tails have outliers.
            return bool(found(SparseFourierRegressor().fit(X, NOISES[noise](X, rng))))

    seeds, chances = range(2 if quick else 200), (0.03, 0.1, 0.5)
    rows: list[dict[str, Any]] = [
        {"noise": noise}
        | {f"p = {p}": np.mean([has_a_term(noise, p, seed) for seed in seeds]) for p in chances}
        for noise in NOISES
    ]
    worst = max(row[f"p = {p}"] for row in rows for p in chances)
    figures = [Figure("Fits that report a term, worst noise and p", worst, at_most=0.05)]
    method = "1,500 × 50 bits and a y of pure noise. The table has the share of 200 seeds."
    return Comparison("Sparse search on noise", method, rows, figures)


WIDE = [1, 1, 2, 2, 2, 2, 3, 3, 3, 3]


def fit_wide() -> None:
    SparseFourierRegressor(max_order=3).fit(*planted(WIDE, (200_000, 5000), 0.01, 0)[:2])


def sparse_wide(quick: bool) -> Comparison:
    rows: list[dict[str, Any]] = []
    for seed in range(1 if quick else 3):
        X, y, truth = planted(WIDE, (5000, 200) if quick else (200_000, 5000), 0.01, seed)
        SparseFourierRegressor(max_order=3).fit(X[:2000, :200], y[:2000])
        ours, model = timed(SparseFourierRegressor(max_order=3).fit, X, y)
        theirs = timed(lambda A: A.T @ A, X.astype(np.float32))[0]
        wrong = len(found(model) ^ truth)
        rows.append(
            {"seed": seed, "wrong terms": wrong, "our s": ours, "seconds for X.T @ X": theirs}
        )
    slowest = max(row["our s"] / row["seconds for X.T @ X"] for row in rows)
    figures = [
        Figure("Terms missed or invented", sum(row["wrong terms"] for row in rows), at_most=0),
        Figure("Time, ours / one sparse X.T @ X, worst seed", slowest, at_most=3),
    ]
    method = "200,000 × 5,000 at p = 0.01: two single bits, four pairs and four triples."
    if not quick:
        peak = peak_gigabytes(fit_wide)
        figures.append(Figure("Peak GB, data included", peak, at_most=2))
        method += f" Memory peaks at {peak:.1f} GB, with the data."
    return Comparison("Sparse search on 5,000 features", method, rows, figures)


COMPARISONS = [sparse_abess, sparse_noise, sparse_wide]
