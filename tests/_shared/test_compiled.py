"""Compiling, its cache, vector instructions and threads."""

import importlib.util
import io
import shutil
import sys
import threading

import numpy as np
import pytest
from numba.core import caching, config
from numba.core.errors import TypingError
from numpy.testing import assert_allclose

from skewlearn._shared import compiled, threads

SOURCE = """
from skewlearn._shared.compiled import compiled

@compiled
def double(x):
    return 2 * x
"""


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Imports a loop afresh, as a new process would. Its cache is in tmp_path / "cache"."""
    (tmp_path / "loop.py").write_text(SOURCE, encoding="utf-8")
    monkeypatch.setattr(config, "CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))

    def start():
        compiled._say_compiling.cache_clear()
        spec = importlib.util.spec_from_file_location("loop", tmp_path / "loop.py")
        monkeypatch.setitem(sys.modules, "loop", module := importlib.util.module_from_spec(spec))
        spec.loader.exec_module(module)
        return module.double

    return start


def was_cached(loop):
    assert loop(4) == 8
    return bool(loop._cache_hits)


def test_code_is_cached_until_the_instructions_change(start, monkeypatch):
    assert [was_cached(start()), was_cached(start())] == [False, True]
    monkeypatch.setattr(compiled, "_THIS_SOURCE", 0)
    assert not was_cached(start())


@pytest.mark.parametrize("is_terminal", [True, False])
def test_only_a_terminal_is_told_of_compiling_and_only_once(start, is_terminal, monkeypatch):
    stderr = io.StringIO()
    stderr.isatty = lambda: is_terminal
    monkeypatch.setattr("sys.stderr", stderr)
    loop = start()
    assert (loop(1), loop(1.5), start()(1)) == (2, 3, 2)
    assert stderr.getvalue().count("compiling") == is_terminal


def test_a_process_with_no_stderr_can_compile(start, monkeypatch):
    monkeypatch.setattr("sys.stderr", None)
    assert not was_cached(start())


def test_no_writable_folder_only_costs_time(start, monkeypatch):
    monkeypatch.setattr(caching.CacheImpl, "_locator_classes", [])
    assert [was_cached(start()), was_cached(start())] == [False, False]


def test_a_folder_that_is_lost_after_the_import_only_costs_time(start, tmp_path):
    loop = start()
    shutil.rmtree(tmp_path / "cache")
    (tmp_path / "cache").touch()  # Not even root can write below a file.
    assert not was_cached(loop)


def test_a_disk_that_fills_up_never_leaves_stale_code_in_use(start, tmp_path, monkeypatch):
    assert start()(4) == 8
    (tmp_path / "loop.py").write_text(SOURCE.replace("2 * x", "x + x + x"), encoding="utf-8")

    def fail(*arguments):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(caching.IndexDataCacheFile, "_save_data", fail)
        assert start()(4) == 12
    assert start()(4) == 12


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_damaged_cache_is_replaced(start, suffix, tmp_path):
    start()(4)
    (path,) = tmp_path.rglob(f"*.{suffix}")
    path.write_bytes(path.read_bytes()[:40])
    assert [was_cached(start()), was_cached(start())] == [False, True]


@pytest.mark.parametrize(("width", "dtype"), [(4, np.float64), (3, np.float32)])
def test_vector_instructions_do_what_their_lines_say(width, dtype):
    @compiled.on_vectors(width)
    def step(out, i, a, numbers, factor):
        reversed_row = a[i * 2 + 1].take(list(range(width))[::-1])
        out[i] += (reversed_row - numbers[i]) * factor

    @compiled.on_vectors(width, is_test=True)
    def is_nonzero(a, i):
        return a[i].any()

    @compiled.numba.njit
    def loop(out, a, numbers, factor):
        for i in range(len(out)):
            if is_nonzero(out, i):
                step(out, i, a, numbers, factor)

    rng = np.random.default_rng(0)
    a, numbers = rng.random((2 * width + 2, width), dtype), rng.random(width + 1, dtype)
    out = np.eye(width + 1, width, dtype=dtype)  # Each lane alone, and then none.
    expected = out + out.any(axis=1)[:, None] * (a[1::2, ::-1] - numbers[:, None]) * 3
    loop(out, a, numbers, dtype(3))
    assert_allclose(out, expected, atol=1e-6)
    for unfit in (np.asfortranarray(a), a.astype(int)):
        with pytest.raises(TypingError):
            loop(out, unfit, numbers, dtype(3))


def test_blocks_cover_the_range_once():
    assert threads.blocks(5, 2.7) == [slice(0, 2), slice(2, 4), slice(4, 5)]
    assert threads.blocks(2, 0.1) == [slice(0, 1), slice(1, 2)]
    assert threads.blocks(0, 3) == []


@pytest.mark.parametrize("n_threads", [1, 2])
def test_work_keeps_its_order_and_uses_the_threads_allowed(n_threads, monkeypatch):
    monkeypatch.setattr(threads, "n_threads", lambda: n_threads)
    together = threading.Barrier(n_threads, timeout=60)

    def work(item):
        together.wait()
        return item, threading.get_ident()

    items, workers = zip(*threads.in_threads(work, iter("ab")), strict=True)
    assert items == ("a", "b") and len(set(workers)) == n_threads
