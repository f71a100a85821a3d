"""What every comparison returns, and how it is timed."""

import multiprocessing
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

DATA = Path(__file__).resolve().parent.parent / "book" / "data"
STATUS = Path("/proc/self/status")  # Only Linux has it.


class Unavailable(Exception):
    """A comparison's peer is not installed. The text says what it needs."""


@dataclass
class Figure:
    """A headline measurement beside the project's goal for it."""

    name: str
    measured: float
    at_least: float | None = None
    at_most: float | None = None


@dataclass
class Comparison:
    """One section of the benchmarks page. `method` is Markdown; `rows` share their keys."""

    title: str
    method: str
    rows: list[dict[str, Any]]
    figures: list[Figure]


def timed(call: Callable[..., Any], *arguments: Any, repeats: int = 1) -> tuple[float, Any]:
    """The shortest wall time of `repeats` calls, and the last result. Warm the call up first."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = call(*arguments)
        times.append(time.perf_counter() - start)
    return min(times), result


def geometric_mean(values: list[Any]) -> float:
    return statistics.geometric_mean(values)


def peak_gigabytes(call: Callable[[], Any]) -> float:
    """The peak resident memory of a fresh process that runs `call`, a module-level function."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        pool.submit(call).result()
        return pool.submit(own_peak_gigabytes).result()


def own_peak_gigabytes() -> float:
    """This process's peak resident memory."""
    status = STATUS.read_bytes() if STATUS.exists() else b""
    if b"VmHWM:" in status:  # Linux's getrusage would include the parent's peak.
        return int(status.split(b"VmHWM:")[1].split()[0]) * 1024 / 1e9
    import resource  # Here, so that the timings still run on Windows, which lacks it.

    unit = 1 if sys.platform == "darwin" else 1024  # macOS counts bytes, and the others KiB.
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9
