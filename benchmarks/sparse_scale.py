"""The sparse fit on real data, on thousands of features, and on a cluster."""

import warnings
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.model_selection import train_test_split

from benchmarks.harness import (
    DATA,
    Comparison,
    Figure,
    peak_gigabytes,
    shape,
    timed,
)
from benchmarks.selection import found, interactions, n_avoidable_errors
from benchmarks.sparse_truths import Sample, walsh_terms
from benchmarks.workers import fit_on_two_workers, lazy_rows
from skewlearn import FourierLassoCV, SparseFourierRegressor, Spectrum, datasets
from skewlearn.walsh.terms import Term


def pair_t_values(X: Any, y: np.ndarray, terms: set[Term]) -> dict[Term, float]:
    """Each pair's t in least squares on these terms and their bits, with sandwich errors."""
    pairs, X = sorted(interactions(terms)), sparse.csc_array(X)
    bits = sorted({bit for term in terms for bit in term})
    products = [X[:, list(pair)].toarray().prod(axis=1) for pair in pairs]
    design = np.column_stack([*products, X[:, bits].toarray(), np.ones(len(y))])
    estimator = np.linalg.pinv(design.T @ design, hermitian=True) @ design.T
    values = estimator @ y
    variances = estimator**2 @ (y - design @ values) ** 2
    # A pair that never occurs in these rows has no variance, and does not replicate.
    return {
        pair: values[j] / np.sqrt(variances[j]) if products[j].any() else 0.0
        for j, pair in enumerate(pairs)
    }


def one_split(X: Any, y: np.ndarray, seed: int) -> dict[str, float]:
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.5, random_state=seed)
    with warnings.catch_warnings(action="ignore"):  # A rare item may be constant in one half.
        ours, model = timed(SparseFourierRegressor().fit, X, y)
        theirs, lasso = timed(FourierLassoCV().fit, X, y)
    t_values = pair_t_values(X_test, y_test, found(model))
    return {
        "pairs": len(t_values),
        "replicated": sum(t * np.sign(model.spectrum_[pair]) > 2 for pair, t in t_values.items()),
        "sparse R²": model.score(X_test, y_test),
        "lasso R²": lasso.score(X_test, y_test),
        "sparse s": ours,
        "lasso s": theirs,
    }


def sparse_real(quick: bool) -> Comparison:
    rows: list[dict[str, Any]] = []
    figures = []
    for name in ["groceries", "sortseq_lac"][: 1 if quick else 2]:
        path = DATA / f"{name}.npz"
        X, y = sparse.csr_array(sparse.load_npz(path)), np.load(path)["y"].astype(float)
        one_split(X[:1000, :20], y[:1000], 0)  # To warm up.
        splits = [one_split(X, y, seed) for seed in range(1 if quick else 50)]
        row = {key: float(np.mean([split[key] for split in splits])) for key in splits[0]}
        rows.append({"set": name, "size": shape(X)} | row)
        if row["pairs"]:
            replicated = row["replicated"] / row["pairs"]
            figures.append(Figure(f"Pairs that replicate, {name}", replicated, at_least=0.8))
        slower = row["sparse s"] / row["lasso s"]
        figures.append(Figure(f"Time, sparse fit / lasso, {name}", slower, at_most=10))
    method = (
        "Means over 50 random splits into halves. The sparse fit finds its pairs in one half. A "
        "pair replicates if it has the same sign and a t over 2 in the other half, in least "
        "squares beside the other terms found and its own two bits, with sandwich standard errors. "
        "R² is on that other half, and the lasso is `FourierLassoCV`."
    )
    return Comparison("Pairs in real data", method, rows, figures)


def wide_sample(size: tuple[int, int], seed: int) -> Sample:
    return walsh_terms([1, 1, 2, 2, 2, 2, 3, 3, 3, 3], size, 0.01, np.random.default_rng(seed))


def fit_wide() -> None:
    SparseFourierRegressor(max_order=3).fit(*wide_sample((200_000, 5000), 0)[:2])


def sparse_wide(quick: bool) -> Comparison:
    rows: list[dict[str, Any]] = []
    for seed in range(1 if quick else 3):
        X, y, *_ = sample = wide_sample((5000, 200) if quick else (200_000, 5000), seed)
        SparseFourierRegressor(max_order=3).fit(X[:2000, :200], y[:2000])
        ours, model = timed(SparseFourierRegressor(max_order=3).fit, X, y)
        theirs = timed(lambda A: A.T @ A, X.astype(np.float32))[0]
        wrong = n_avoidable_errors(sample, found(model))
        rows.append(
            {"seed": seed, "wrong terms": wrong, "our s": ours, "seconds for X.T @ X": theirs}
        )
    slowest = max(row["our s"] / row["seconds for X.T @ X"] for row in rows)
    figures = [
        Figure("Terms missed or invented", sum(row["wrong terms"] for row in rows), at_most=0),
        Figure("Time, ours / one sparse X.T @ X, worst seed", slowest, at_most=1.5),
    ]
    method = (
        "200,000 × 5,000 at p = 0.01, with `max_order=3`: two single bits, four pairs and four "
        "triples, each a Walsh term. A triple's bits seldom occur together here, and then the fit "
        "reports its subsets. A wrong term is an interaction that is part of no true term, or a "
        "missed term whose bits occur together in two rows or more."
    )
    if not quick:
        peak = peak_gigabytes(fit_wide)
        figures.append(Figure("Peak GB, data included", peak, at_most=1.5))
        method += f" Memory peaks at {peak:.1f} GB, with the data."
    return Comparison("Sparse search on 5,000 features", method, rows, figures)


EFFECTS = {(3,): 1, (5,): -1, (20,): 0.1, (3, 5): 0.5, (41, 70): -0.3}


def chunk(n_rows: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    truth = Spectrum.from_basis(EFFECTS, 100, "products")
    return datasets.make_skewed(truth, n_rows, 0.05, noise=1, random_state=seed)


def on_dask(n_chunks: int, size: int) -> dict[str, Any]:
    import dask

    X, y = lazy_rows(chunk, n_chunks, size)
    seconds, model, peak = fit_on_two_workers(SparseFourierRegressor(), X, y)
    SparseFourierRegressor().fit(*chunk(1000, 0))  # Loads the compiled code.
    in_memory, whole = timed(SparseFourierRegressor().fit, *dask.compute(X, y))
    return {
        "rows": n_chunks * size,
        "seconds on Dask": seconds,
        "seconds in memory": in_memory,
        "peak GB of a worker": peak,
        "terms that differ": len(found(model) ^ found(whole)),
        "wrong pairs": len(interactions(found(model) ^ set(EFFECTS))),
    }


def sparse_dask(quick: bool) -> Comparison:
    rows = [on_dask(2, 1000)] if quick else [on_dask(n, 250_000) for n in (10, 40)]
    growth = rows[-1]["peak GB of a worker"] / rows[0]["peak GB of a worker"]
    figures = [
        Figure("Terms that differ", sum(row["terms that differ"] for row in rows), at_most=0),
        Figure("A worker's memory, four times the rows / the fewer", growth, at_most=1.2),
    ]
    method = (
        "100 bits at p = 0.05, with three main effects, two products and standard normal noise. "
        "Two workers generate dense chunks of 250,000 rows afresh for each pass, which counts in "
        "their time. The terms are compared with those of a fit in memory, and the pairs with the "
        "truth."
    )
    return Comparison("The sparse fit on Dask", method, rows, figures)


COMPARISONS = [sparse_real, sparse_wide, sparse_dask]
