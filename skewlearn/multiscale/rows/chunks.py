"""Rows held in pieces, so that one fit serves both memory and a cluster."""

import functools
import itertools
import operator
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from skewlearn._shared.threads import blocks, in_threads

T = TypeVar("T")

CHUNK_ROWS = 2**14  # A block's columns stay in the processor's cache, and its sums suit float32.
PIECES_AT_ONCE = 16  # Enough to keep threads busy. Their summaries wait in memory to be combined.


class Rows(NamedTuple):
    """Checked rows, each with a hash of its contents. `columns` hold values, or nodes."""

    columns: list[np.ndarray]
    y: np.ndarray
    weights: np.ndarray
    keys: np.ndarray
    copies: np.ndarray  # The number of equal rows that each one is worth.
    groups: np.ndarray | None = None  # Numbered from 0, in a random order.
    offsets: np.ndarray | None = None

    def take(self, rows: np.ndarray | slice) -> "Rows":
        others: list[Any] = [None if array is None else array[rows] for array in self[1:]]
        return Rows([column[rows] for column in self.columns], *others)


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
