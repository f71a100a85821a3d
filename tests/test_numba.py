"""Compiling, its cache, vector instructions and threads."""

import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import numba
import numpy as np
import pytest
from numba.core.errors import TypingError
from numpy.testing import assert_allclose

from skewlearn import _numba, _threads

FIT = """
import skewlearn as sl
print(sl.__file__, sl.DSSRegressor().fit([[0], [0], [1]], [1, 1, 5]).spectrum_[0,])
"""


def test_a_read_only_installation_fits(tmp_path):
    package = tmp_path / "skewlearn"
    shutil.copytree(Path(_numba.__file__).parent, package, ignore=lambda *_: ["__pycache__"])
    # Permissions would not stop root, but nobody can make a folder where a file is.
    for folder in [path.parent for path in package.rglob("__init__.py")]:
        (folder / "__pycache__").touch()
    blocked = str(package / "__pycache__" / "cache")
    settings = os.environ | dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], blocked)
    printed = subprocess.check_output([sys.executable, "-c", FIT], cwd=tmp_path, env=settings)
    assert printed.decode().split() == [str(package / "__init__.py"), "-2.0"]
    assert not list(tmp_path.rglob("*.nbi"))


def test_a_second_process_loads_what_the_first_compiled(tmp_path):
    program = "import skewlearn as sl; sl.walsh_transform([1, 2])"
    settings = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_DEBUG_CACHE": "1"}
    first, second = (
        subprocess.check_output([sys.executable, "-c", program], env=settings) for _ in range(2)
    )
    assert b"data saved" in first and b"data loaded" in second and b"data saved" not in second


def test_bits_are_counted_as_python_counts_them(rng):
    count = numba.njit(lambda word: _numba.trailing_zeros(word))
    for word in [1, 2**63, 2**64 - 1, *rng.integers(1, 2**40, 20).tolist()]:
        assert count(np.uint64(word)) == (word & -word).bit_length() - 1


@pytest.mark.parametrize(("width", "dtype"), [(4, np.float64), (3, np.float32)])
def test_vector_instructions_do_what_their_lines_say(width, dtype):
    @_numba.on_vectors(width)
    def step(out, i, a, numbers, factor):
        reversed_row = a[i * 2 + 1].take(list(range(width))[::-1])
        out[i] += (reversed_row - numbers[i]) * factor

    @numba.njit
    def loop(out, a, numbers, factor):
        for i in range(len(out)):
            step(out, i, a, numbers, factor)

    rng = np.random.default_rng(0)
    a, numbers = rng.random((2 * width + 2, width), dtype), rng.random(width + 1, dtype)
    out = np.eye(width + 1, width, dtype=dtype)
    expected = out + (a[1::2, ::-1] - numbers[:, None]) * 3
    loop(out, a, numbers, dtype(3))
    assert_allclose(out, expected, atol=1e-6)
    for unfit in (np.asfortranarray(a), a.astype(int)):
        with pytest.raises(TypingError):
            loop(out, unfit, numbers, dtype(3))


def test_blocks_cover_the_range_once():
    assert _threads.blocks(5, 2.7) == [slice(0, 2), slice(2, 4), slice(4, 5)]
    assert _threads.blocks(2, 0.1) == [slice(0, 1), slice(1, 2)]
    assert _threads.blocks(0, 3) == []


@pytest.mark.parametrize("n_threads", [1, 2])
def test_work_keeps_its_order_and_uses_the_threads_allowed(n_threads, monkeypatch):
    monkeypatch.setattr(_threads, "n_threads", lambda: n_threads)
    together = threading.Barrier(n_threads, timeout=60)

    def work(item):
        together.wait()
        return item, threading.get_ident()

    items, workers = zip(*_threads.in_threads(work, iter("ab")), strict=True)
    assert items == ("a", "b") and len(set(workers)) == n_threads
