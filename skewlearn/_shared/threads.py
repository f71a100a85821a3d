"""Work in blocks: shared among threads, open to Ctrl-C, and counted on a progress bar."""

import functools
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from skewlearn._shared.compiled import n_threads

T = TypeVar("T")


def in_threads(function: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
    """`[function(item) for item in items]`, shared among threads.

    numba's own pools are unsafe after a fork or inside Dask's threads; Python's are safe in both.
    """
    items = list(items)
    if len(items) < 2 or n_threads() < 2:
        return [function(item) for item in items]
    with ThreadPoolExecutor(n_threads()) as pool:
        return list(pool.map(function, items))  # An interrupt cancels the items not yet begun.


def blocks(length: int, size: float) -> list[slice]:
    """Slices of about `size` that cover range(length)."""
    step = max(int(size), 1)
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]


def progress(items: Iterable[Any] | None, verbose: bool, label: str, **options: Any) -> Any:
    """A tqdm bar that shows only when `verbose`."""
    return _bar_class()(items, desc=label, disable=not verbose, miniters=1, **options)


@functools.cache
def _bar_class() -> Any:
    """tqdm, less the thread that it leaves running and the lock that fixes the start method."""
    from tqdm.std import TqdmDefaultWriteLock, tqdm

    return type("Bar", (tqdm,), {"monitor_interval": 0, "_lock": TqdmDefaultWriteLock.th_lock})
