"""The single scan against matrix products that build the same sums."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from scipy import sparse

from benchmarks.harness import Comparison, Figure, n_threads, on_two_threads, shape, timed
from skewlearn import DSSRegressor, datasets

BLOCK_ROWS = 20_000  # The fastest of sizes from 5,000 to 50,000: a block stays in the cache.
# The order, the rows, the bits, p, and how many times faster than the peer we aim to be.
CASES = [
    (2, 10**6, 100, 0.05, 15),
    (2, 10_000, 100, 0.05, 1),
    (2, 200_000, 1000, 0.01, 5),
    (3, 200_000, 100, 0.05, 5),
    (2, 200_000, 100, 0.2, 1),
    (2, 200_000, 100, 0.5, 1),
]


def bits(n_rows: int, n: int, p: float, seed: int = 0) -> tuple[Any, np.ndarray]:
    X = datasets.skewed_bits(n_rows, n, p, sparse=p < 0.5, random_state=seed)
    return X, X @ np.linspace(0, 1, n) + np.random.default_rng(seed).normal(size=n_rows)


def pair_sums(X: Any, y: np.ndarray) -> list[np.ndarray]:
    """The counts, and the sums of y and y^2, for every pair of columns."""
    if not sparse.issparse(X):
        return [X.T @ X, X.T @ (X * y[:, None]), X.T @ (X * (y * y)[:, None])]
    # A sparse product's time goes on indices. So transpose once, and let one complex product
    # carry both y and y^2.
    ones = X.T.tocsr()
    values = y[ones.indices]
    weighted = sparse.csr_array((values + 1j * values**2, ones.indices, ones.indptr), ones.shape)
    both = (weighted @ X).toarray()
    return [(ones @ X).toarray(), both.real, both.imag]


def triple_sums(X: Any, y: np.ndarray) -> list[np.ndarray]:
    """For each column, the `pair_sums` of the later ones, over the rows that have it."""
    columns, sums = sparse.csc_array(X), []
    for j, rows in enumerate(np.split(columns.indices, columns.indptr[1:-1])):
        sums += pair_sums(X[rows][:, j + 1 :], y[rows])
    return sums


def sums_in_blocks(X: Any, y: np.ndarray, order: int, block_rows: int) -> list[np.ndarray]:
    def of_block(start: int) -> list[np.ndarray]:
        rows = slice(start, start + block_rows)
        block = X if block_rows >= len(y) else X[rows]  # A sparse slice is a copy.
        return {2: pair_sums, 3: triple_sums}[order](block, y[rows])

    # BLAS has threads of its own, and scipy.sparse has none.
    with ThreadPoolExecutor(n_threads() if sparse.issparse(X) else 1) as pool:
        parts = pool.map(of_block, range(0, len(y), block_rows))
        return [sum(same[1:], same[0]) for same in zip(*parts, strict=True)]


def race(order: int, X: Any, y: np.ndarray) -> dict[str, float]:
    times = {"our s": timed(DSSRegressor(max_order=order).fit, X, y, repeats=7)[0]}
    floats = sparse.csr_array(X).astype(float)
    sizes = {BLOCK_ROWS, -(-len(y) // n_threads())}
    for peer, A in {"scipy.sparse": floats, "BLAS": floats.toarray()}.items():
        times[f"{peer} s"] = min(
            timed(sums_in_blocks, A, y, order, size, repeats=3)[0] for size in sizes
        )
    return times


def scan(quick: bool) -> Comparison:
    rows, figures = [], []
    for order, n_rows, n, p, goal in CASES:
        X, y = bits(500 if quick else n_rows, n, p)
        times = race(order, X, y)
        rows.append({"size": shape(X), "order": order, "p": p} | times)
        speed = min(times["scipy.sparse s"], times["BLAS s"]) / times["our s"]
        name = f"Order {order}, {shape(X)}, p = {p}: times faster"
        figures.append(Figure(name, speed, at_least=goal))
    method = (
        "A whole `DSSRegressor.fit`, from checks to spectrum, against matrix products that build "
        "only the counts and the sums of y and y². The peers are handed floats. Each takes the "
        f"rows whole or in blocks of {BLOCK_ROWS:,}, whichever is faster. The sparse one "
        "transposes a block once, and gets both sums from one complex product."
    )
    return Comparison("The scan", method, rows, figures)


def scan_two_threads(quick: bool) -> Comparison:
    method = "The same cases, with two threads for each side. The sparse peer's take a block each."
    return Comparison("The scan, on two threads", method, on_two_threads(scan, quick).rows, [])


COMPARISONS = [scan, scan_two_threads]
