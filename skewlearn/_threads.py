"""Work in blocks: shared among threads, open to Ctrl-C, and counted on a progress bar."""

import functools
import itertools
import operator
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

from skewlearn._numba import n_threads

T = TypeVar("T")

PIECES_AT_ONCE = 16  # Enough to keep threads busy. Their summaries wait in memory to be combined.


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


class Chunks:
    """A fit sees only the pieces' combined summaries, so the pieces can be anywhere."""

    def __init__(self, pieces: list[Any]) -> None:
        self.pieces = pieces

    def map(self, function: Callable[[Any], Any]) -> "Chunks":
        """The chunks with `function` applied to each piece."""
        return Chunks(in_threads(function, self.pieces))

    def reduce(self, scan: Callable[[Any], T], combine: Callable[[T, T], T] = operator.add) -> T:
        """Combine `scan(piece)` over the pieces, in order."""
        turns = blocks(len(self.pieces), PIECES_AT_ONCE)
        summaries = (in_threads(scan, self.pieces[turn]) for turn in turns)
        return functools.reduce(combine, itertools.chain.from_iterable(summaries))


def progress(items: Iterable[T] | None, verbose: bool, label: str, unit: str = "it") -> Any:
    """The items, counted on a progress bar if `verbose`."""
    if not verbose:  # Even a disabled bar starts a thread and fixes multiprocessing's start method.
        return items
    from tqdm import tqdm

    return tqdm(items, desc=label, unit=unit, miniters=1)


@contextmanager
def step_counter(verbose: bool, label: str, unit: str) -> Iterator[Callable[[], Any]]:
    """A function to call after each step of a loop whose length is not known."""
    if verbose:
        with progress(None, verbose, label, f" {unit}") as bar:
            yield bar.update
    else:
        yield lambda: None
