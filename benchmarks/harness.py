"""What every comparison returns, and how it is timed."""

import multiprocessing
import os
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from unittest import mock

DATA = Path(__file__).resolve().parent.parent / "book" / "data"
ENOUGH_SECONDS = 5


class Unavailable(Exception):
    """A comparison's peer is not installed. The text says what it needs."""


@dataclass
class Figure:
    """A measurement beside the project's goal for it. A run prints it; the page does not."""

    name: str
    measured: float
    at_least: float | None = None
    at_most: float | None = None

    def __str__(self) -> str:
        if self.at_least is not None:
            goal, is_met = f"at least {self.at_least:g}", self.measured >= self.at_least
        else:
            goal, is_met = f"at most {self.at_most:g}", self.measured <= (self.at_most or 0)
        return f"{self.name}: {self.measured:.4g} ({goal}{'' if is_met else ': MISSED'})"


@dataclass
class Comparison:
    """One table of the benchmarks page. `method` is Markdown, and the rows share their keys.

    The page finds wins and losses from those keys. It sets "our error" against each "<peer> error",
    and "our s" against each "<peer> s". A key with the word "cover" is of 95% intervals. The rows
    set `aside` are shown, but would flatter a summary, which leaves them out.
    """

    title: str
    method: str
    rows: list[dict[str, Any]]
    figures: list[Figure]
    aside: list[dict[str, Any]] = field(default_factory=list)


def timed(call: Callable[..., Any], *arguments: Any, repeats: int = 1) -> tuple[float, Any]:
    """The shortest wall time of `repeats` calls, and the last result. Warm the call up first.

    Repeats guard a brief call against a delay, so they stop once `ENOUGH_SECONDS` have passed.
    """
    times: list[float] = []
    while len(times) < repeats and sum(times) < ENOUGH_SECONDS:
        start = time.perf_counter()
        result = call(*arguments)
        times.append(time.perf_counter() - start)
    return min(times), result


def geometric_mean(values: list[Any]) -> float:
    return statistics.geometric_mean(values)


def shape(X: Any) -> str:
    return f"{X.shape[0]:,} × {X.shape[1]:,}"


def thread_settings(count: int) -> dict[str, str]:
    """What holds each library to so many threads, if it is set before they are imported."""
    return {f"{library}_NUM_THREADS": str(count) for library in ("OMP", "OPENBLAS", "MKL", "NUMBA")}


def n_threads() -> int:
    return int(os.environ.get("OMP_NUM_THREADS", "1"))


def on_two_threads(call: Callable[..., Any], *arguments: Any) -> Any:
    """The result of a module-level function, in a fresh process whose libraries get two threads."""
    fresh = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    with mock.patch.dict(os.environ, thread_settings(2)), fresh as pool:
        return pool.submit(call, *arguments).result()


def peak_gigabytes(call: Callable[[], Any]) -> float:
    """The peak resident memory of a fresh process that runs `call`, a module-level function."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        pool.submit(call).result()
        return pool.submit(own_peak_gigabytes).result()


def own_peak_gigabytes(status_file: Path = Path("/proc/self/status")) -> float:
    """This process's peak resident memory. Only Linux has the status file."""
    status = status_file.read_bytes() if status_file.exists() else b""
    if b"VmHWM:" in status:  # Linux's getrusage would include the parent's peak.
        return int(status.split(b"VmHWM:")[1].split()[0]) * 1024 / 1e9
    import resource  # Here, so that the timings still run on Windows, which lacks it.

    unit = 1 if sys.platform == "darwin" else 1024  # macOS counts bytes, and the others KiB.
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9
