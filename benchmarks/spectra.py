"""The lasso, the Bayesian fit, error bars and trees, against their peers and the truth."""

import warnings
from itertools import product
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LassoCV, RidgeCV
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import PolynomialFeatures

from benchmarks.harness import DATA, Comparison, Figure, geometric_mean, shape, timed
from skewlearn import (
    BayesianFourierRegressor,
    DSSRegressor,
    FourierLassoCV,
    Spectrum,
    datasets,
    theory,
)

FOR_FEW_ROWS: dict[str, Any] = {  # LightGBM's settings.
    "n_estimators": 300,
    "learning_rate": 0.05,
    "num_leaves": 8,
    "min_child_samples": 3,
    "n_jobs": 1,
    "verbose": -1,
}
MAX_TRAINING_ROWS = 13_000  # LassoCV takes over 20 minutes on all of sortseq_lac.


def split(name: str) -> list[Any]:
    path = DATA / f"{name}.npz"
    X, y = sparse.csr_array(sparse.load_npz(path)).astype(float), np.load(path)["y"].astype(float)
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.2, random_state=0)
    return [X[:MAX_TRAINING_ROWS], X_test, y[:MAX_TRAINING_ROWS], y_test]


def expand(train: Any, test: Any) -> tuple[Any, Any]:
    """The columns, and the commonest 50,000 of the pairs that occur."""
    train, test = map(PolynomialFeatures(interaction_only=True).fit(train).transform, (train, test))
    counts = np.bincount(train.indices, minlength=train.shape[1])
    n = int(np.sqrt(2 * train.shape[1]))
    pairs = 1 + n + np.argsort(-counts[1 + n :], kind="stable")[:50_000]
    kept = np.append(np.arange(1, n + 1), pairs[counts[pairs] > 0])
    return train[:, kept].tocsc(), test[:, kept]


def short_lasso(X: Any, y: np.ndarray) -> tuple[float, LassoCV]:
    """The time and fit of LassoCV on its default penalties, cut off soon after the best one.

    The smallest penalties take hours on these sets, and are not chosen.
    """
    for n in (40, 55, 70, 85, 100):
        with warnings.catch_warnings(action="ignore"):
            seconds, lasso = timed(LassoCV(alphas=n, eps=1e-3 ** ((n - 1) / 99)).fit, X, y)
        if lasso.alpha_ > lasso.alphas_[-3]:
            break
    return seconds, lasso


def lasso_real(quick: bool) -> Comparison:
    rows: list[dict[str, Any]] = []
    for name in ["groceries", "amyloid", "sortseq_lac", "fine_foods_words"][: 1 if quick else 4]:
        X, X_test, y, y_test = split(name)
        X, y = (X[:300, :20], y[:300]) if quick else (X, y)
        X_test = X_test[:, : X.shape[1]]
        FourierLassoCV().fit(X[:300, :20], y[:300])
        ours, model = timed(FourierLassoCV().fit, X, y)
        pairs, pairs_test = expand(X, X_test)
        theirs, lasso = short_lasso(pairs, y)
        ridges = []
        for A, B in [(X, X_test), (pairs, pairs_test)]:
            seconds, ridge = timed(RidgeCV(np.logspace(-1, 4, 11), cv=5).fit, A, y)
            ridges.append((1 - ridge.score(B, y_test), seconds))
        ridge_error, ridge_seconds = min(ridges)
        rows.append(
            {"set": name, "size": shape(X), "our error": 1 - model.score(X_test, y_test)}
            | {"LassoCV error": 1 - lasso.score(pairs_test, y_test), "ridge error": ridge_error}
            | {"our s": ours, "LassoCV s": theirs, "ridge s": ridge_seconds}
        )
    behind = max(row["our error"] - min(row["LassoCV error"], row["ridge error"]) for row in rows)
    slowest = max(row["our s"] / row["LassoCV s"] for row in rows)
    figures = [
        Figure("R² behind the better peer, worst set", behind, at_most=0.01),
        Figure("Time, ours / LassoCV, worst set", slowest, at_most=0.2),
    ]
    method = (
        f"A fifth of the rows are held out, and up to {MAX_TRAINING_ROWS:,} of the rest are "
        "fitted. `LassoCV` gets a sparse matrix of the columns and the "
        "pairs that occur (the commonest 50,000, if there are more), and is not charged for "
        "building it. To save it hours, its default path is cut off soon after its best penalty, "
        "found with hindsight. Ridge is the better of `RidgeCV` with and without the pairs."
    )
    return Comparison("The lasso on real bits", method, rows, figures)


def landscape(name: str) -> tuple[np.ndarray, np.ndarray]:
    if name == "ribozyme_f1u":
        return datasets.load(name, return_X_y=True)
    table = np.loadtxt(DATA / f"{name}.csv.gz", delimiter=",", skiprows=1)
    return table[:, :-1], table[:, -1]


def skewed_library(n_bits: int, p: float, seed: int) -> np.ndarray:
    """The rows of a complete table that 600 skewed draws hit, each once."""
    bits = datasets.skewed_bits(600, n_bits, p, random_state=seed)
    return np.unique(bits @ 2 ** np.arange(n_bits)[::-1])


def covered(estimate: Spectrum, truth: Spectrum) -> dict[tuple[int, ...], bool]:
    """For each term but the constant, whether its 95% interval holds the truth."""
    errors = (estimate.stderr or {}).items()
    return {j: abs(estimate[j] - truth.get(j, 0.0)) <= 1.96 * error for j, error in errors if j}


def coverage(shares: list[Any]) -> list[Figure]:
    return [
        Figure("Lowest coverage of 95% intervals", min(shares), at_least=0.88),
        Figure("Highest coverage of 95% intervals", max(shares), at_most=0.99),
    ]


def landscapes(quick: bool) -> Comparison:
    from lightgbm import LGBMRegressor

    rows: list[dict[str, Any]] = []
    for name in ["cr6261_h1", "ribozyme_f1u"][: 1 if quick else 2]:
        X, y = landscape(name)
        truth, n = Spectrum.from_table(y), X.shape[1]
        BayesianFourierRegressor().fit(X[:16], y[:16])  # Loads the compiled code.
        libraries = [("reference", 0, 0.15), ("reference", 0, 0.3)]
        libraries += [("far corner", len(y) - 1 - int(y.argmax()), 0.3)] * (name == "ribozyme_f1u")
        for around, centre, p in libraries:
            runs: list[Any] = []
            for seed in range(1 if quick else 20):
                seen = skewed_library(n, p, seed) ^ centre
                with warnings.catch_warnings(record=True, action="always") as caught:
                    seconds, ours = timed(BayesianFourierRegressor().fit, X[seen], y[seen])
                theirs, peer = timed(LGBMRegressor(**FOR_FEW_ROWS).fit, X[seen], y[seen])
                errors = [1 - model.score(X, y) for model in (ours, peer)]
                hits = list(covered(ours.spectrum_, truth).values())
                runs.append([*errors, np.mean(hits), bool(caught), seconds, theirs])
            keys = "our error", "LightGBM error", "cover", "warned", "our s", "LightGBM s"
            means = dict(zip(keys, np.mean(runs, axis=0), strict=True))
            rows.append({"set": name, "bits": n, "around": around, "p": p} | means)
    ratio = geometric_mean([row["our error"] / row["LightGBM error"] for row in rows])
    method = (
        "600 skewed draws from a complete table, less repeats; 20 seeds. The far corner is the row "
        "opposite the highest. The error is the MSE over "
        "the whole cube, over the variance. Coverage is of terms of orders 1 and 2. LightGBM has "
        "300 trees of 8 leaves, a learning rate of 0.05, and at least 3 rows a leaf."
    )
    figures = [Figure("Error, ours / LightGBM", ratio, at_most=0.85)]
    figures += coverage([row["cover"] for row in rows if row["around"] == "reference"])
    figures += [Figure("Coverage in the last row", rows[-1]["cover"], at_least=0.85)]
    return Comparison("The Bayesian fit on landscapes of bits", method, rows, figures)


def dss_intervals(quick: bool) -> Comparison:
    f, rows = Spectrum({(0, 1): 1, (2, 3): -1, (4,): 0.5}, 20), []
    shares: list[Any] = []
    groups: dict[str, Any] = {
        "single bits": lambda term: len(term) == 1,
        "pairs": lambda term: len(term) == 2,
        "true terms": lambda term: term in f,
        "terms with that bit": lambda term: 5 in term,
    }
    for p, noise in product((0.02, 0.05, 0.1, 0.3, 0.5), ("equal", "unequal")):
        hits: list[Any] = []
        for seed in range(2 if quick else 200):
            rng = np.random.default_rng(seed)
            X, y = datasets.make_skewed(f, 750, p, random_state=rng)
            y += rng.normal(0, 0.5 + X[:, 5] * (noise == "unequal"))
            hits += covered(DSSRegressor().fit(X, y).spectrum_, theory.dss_mean(f, p)).items()
        by_group = {
            f"cover of {name}": np.mean([hit for term, hit in hits if belongs(term)])
            for name, belongs in groups.items()
        }
        rows.append({"p": p, "noise": noise} | by_group)
        shares += by_group.values()
    method = (
        "750 × 20 bits, three true terms, 200 seeds. An interval covers if it holds the exact mean "
        "of DSS. The noise has standard deviation 0.5; where unequal, it is three times that when "
        "one irrelevant bit is set. Each group of terms is judged alone."
    )
    return Comparison("DSS intervals", method, rows, coverage(shares))


def forest(quick: bool) -> Comparison:
    f = Spectrum({(j, j + 1): 1 / (1 + j) for j in range(49)}, 50)
    X, y = datasets.make_skewed(f, 5000, 0.2, noise=1, random_state=0)
    model = RandomForestRegressor(3 if quick else 100, max_depth=6, random_state=0).fit(X, y)
    seconds, spectrum = timed(Spectrum.from_trees, model, repeats=3)
    new = datasets.skewed_bits(10_000, 50, 0.5, random_state=1)
    gap = np.abs(spectrum.predict(new) - model.predict(new)).max()
    method = "100 trees of depth 6, fitted to 50 skewed bits and compared on 10,000 uniform rows."
    figures = [Figure("Largest difference in prediction", gap, at_most=1e-9)]
    row = {"terms": len(spectrum), "seconds": seconds, "largest difference in prediction": gap}
    return Comparison("A forest's spectrum", method, [row], figures)


COMPARISONS = [lasso_real, landscapes, dss_intervals, forest]
