"""The search for the best Gaussian bump at one scale: the boosting paper's ``bestkernelfit``.

A window slides along each feature and proposes a bump wherever it stops. Each bump is scored on
the values within its reach, so a search takes time in proportion to the rows, at any scale.
"""

from typing import NamedTuple

import numpy as np

from skewlearn._shared.compiled import compiled
from skewlearn._shared.threads import in_threads

_STEPS = 8  # A window moves by an eighth of its length, so neighbouring bumps overlap closely.
_REACH = 8.0  # This many widths from its centre a bump is below 2e-14, and the search skips it.
_BLOCK = 2**21  # Heights computed in one call: a few milliseconds, so Ctrl-C gets through.
_TIE = 1e-9  # Gains this close, in proportion, are equal.
_THREADED_VALUES = 20_000  # Fewer are searched sooner than threads start.
_SQUARINGS = 8  # Within reach, seven terms of exp's series are enough for an exponent over 2^8.
_SHRUNK_EXPONENT = -0.5 / 2**_SQUARINGS


def bump(x: np.ndarray, centre: float, width: float) -> np.ndarray:
    """exp(-((x - centre) / width)^2 / 2)."""
    with np.errstate(over="ignore"):  # An infinite distance rightly gives 0.
        return np.exp(-0.5 * ((x - centre) / width) ** 2)


class Candidates(NamedTuple):
    """The bumps of one window size. All but `width` are indices of distinct values."""

    centre: np.ndarray
    width: np.ndarray
    first: np.ndarray
    stop: np.ndarray


def slide(values: np.ndarray, counts: np.ndarray, window: int) -> Candidates:
    """Slide a window of so many rows along one feature's distinct values, seen `counts` times.

    Working on distinct values makes weights the same as repeated rows, at no cost for repeats.
    """
    ends = np.cumsum(counts).round(6)  # Value i takes the sorted places starts[i] to ends[i] - 1.
    starts = np.append(0, ends[:-1])
    step = max(window // _STEPS, 1)
    visited = np.ceil(starts / step) * step < ends
    visited[[0, -1]] = True
    centre = np.flatnonzero(visited)

    middle = (starts + ends - 1)[centre] // 2
    edges = np.searchsorted(ends[:-1], [middle - window // 2, middle + window // 2], side="right")
    halves = values / 2  # Their differences cannot overflow.
    gaps = np.diff(halves, prepend=-np.inf, append=np.inf)
    floor = np.minimum(gaps[:-1], gaps[1:]).clip(min=np.finfo(float).tiny)
    width = np.maximum(halves[edges[1]] - halves[edges[0]], floor[centre])

    with np.errstate(over="ignore"):
        first = np.searchsorted(values, values[centre] - _REACH * width)
        stop = np.searchsorted(values, values[centre] + _REACH * width, side="right")
    return Candidates(centre, width, first, stop)


@compiled(fastmath={"reassoc", "contract"})
def _gains(
    values: np.ndarray, counts: np.ndarray, sums: np.ndarray, bumps: Candidates
) -> np.ndarray:
    """The drop in squared error, (g . r)^2 / (g . g), that each bump g would bring."""
    gains = np.empty(len(bumps.centre))
    for k in range(len(gains)):
        near = slice(bumps.first[k], bumps.stop[k])
        x, n, r = values[near], counts[near], sums[near]
        centre, sharpness = values[bumps.centre[k]], 1 / bumps.width[k]
        dot = norm = 0.0
        for i in range(len(x)):
            z = min(abs(x[i] - centre) * sharpness, _REACH)
            # exp as a series, squared again and again. Unlike a call to exp, this is vectorised.
            u = z * z * _SHRUNK_EXPONENT
            tail = 1 / 6 + u * (1 / 24 + u * (1 / 120 + u * (1 / 720)))
            g = 1 + u * (1 + u * (1 / 2 + u * tail))
            for _ in range(_SQUARINGS):
                g *= g
            dot += g * r[i]
            norm += g * g * n[i]
        gains[k] = dot * dot / norm
    return gains


class BumpSearch:
    """The features sorted once, with ties pooled, and laid end to end for one compiled loop."""

    def __init__(self, X: np.ndarray, weights: np.ndarray) -> None:
        self.weights = weights
        self.features = np.flatnonzero((X[0] != X).any(axis=0))  # A constant has no scale.
        self.columns = [np.unique(X[:, j], return_inverse=True) for j in self.features]
        self.offsets = np.cumsum([0, *(len(values) for values, _ in self.columns)])
        self.values = np.concatenate([[], *(values for values, _ in self.columns)])
        self.counts = self._pool(weights)
        self.candidates: dict[int, list[Candidates]] = {}

    def _pool(self, per_row: np.ndarray) -> np.ndarray:
        return np.concatenate([[], *(np.bincount(codes, per_row) for _, codes in self.columns)])

    def _blocks(self, window: int) -> list[Candidates]:
        """Every feature's bumps for this window, in blocks of about equal work."""
        if window not in self.candidates:
            parts = []
            for start, end in zip(self.offsets[:-1], self.offsets[1:], strict=True):
                part = slide(self.values[start:end], self.counts[start:end], window)
                parts.append(
                    (part.centre + start, part.width, part.first + start, part.stop + start)
                )
            whole = Candidates(*map(np.concatenate, zip(*parts, strict=True)))
            cuts = np.flatnonzero(np.diff(np.cumsum(whole.stop - whole.first) // _BLOCK)) + 1
            pieces = zip(*(np.split(field, cuts) for field in whole), strict=True)
            self.candidates[window] = [Candidates(*piece) for piece in pieces]
        return self.candidates[window]

    def best(self, residual: np.ndarray, windows: list[int]) -> tuple[int, float, float, int]:
        """The feature, centre, width and window of the bump that most lowers the squared error.

        Ties go to the smaller window, as in the paper, then the first feature and lowest centre.
        """
        if not self.columns:
            return 0, 0.0, np.inf, min(windows)  # Only a flat bump is left.
        sums = self._pool(self.weights * residual)
        jobs = [(window, bumps) for window in sorted(windows) for bumps in self._blocks(window)]

        def score(job: tuple[int, Candidates]) -> np.ndarray:
            return _gains(self.values, self.counts, sums, job[1])

        worth_threads = len(self.values) > _THREADED_VALUES
        gains = in_threads(score, jobs) if worth_threads else [score(job) for job in jobs]
        enough = max(block.max() for block in gains) * (1 - _TIE)
        job = next(i for i, block in enumerate(gains) if block.max() >= enough)
        (window, bumps), k = jobs[job], np.argmax(gains[job] >= enough)
        feature = self.features[np.searchsorted(self.offsets, bumps.centre[k], side="right") - 1]
        return feature, self.values[bumps.centre[k]], bumps.width[k], window
