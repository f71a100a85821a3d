"""Fits on a local Dask cluster."""

from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.harness import own_peak_gigabytes, timed
from skewlearn import distributed


def lazy_rows(chunk: Callable[[int, int], Any], n_chunks: int, size: int) -> tuple[Any, Any]:
    """Dask arrays of 100 bits and of y, whose chunks are made by `chunk(size, seed)`."""
    import dask
    import dask.array as da

    made = [dask.delayed(chunk)(size, seed) for seed in range(n_chunks)]
    X = da.concatenate([da.from_delayed(one[0], (size, 100), np.int8) for one in made])
    y = da.concatenate([da.from_delayed(one[1], (size,), float) for one in made])
    return X, y


def fit_on_two_workers(model: Any, X: Any, y: Any) -> tuple[float, Any, float]:
    """The seconds, the fitted model, and the higher of the workers' peaks in gigabytes."""
    from dask.distributed import Client

    with Client(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as pool:
        seconds, model = timed(distributed.fit, model, X, y)
        return seconds, model, max(pool.run(own_peak_gigabytes).values())
