"""Using the package changes nothing in the user's process."""

import os
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numba.core.compiler_lock import global_compiler_lock

import skewlearn as sl

NAMES = [name for name in sl.__all__ if name.endswith(("Regressor", "Classifier", "CV", "Booster"))]
START = f"""
import multiprocessing, os, pickle, random, sys, threading, warnings
from concurrent.futures import ThreadPoolExecutor
import matplotlib, numba, numpy as np, sklearn, threadpoolctl
import skewlearn as sl

rng = np.random.default_rng(0)
X = (rng.random((150, 4)) < 0.3).astype(int)
y = (X[:, 0] + rng.random(150) > 0.7).astype(int)

def use(name, verbose=False):
    model = getattr(sl, name)(verbose=verbose)
    if "random_state" in model.get_params():
        model.set_params(random_state=None)  # Which could mean NumPy's global generator.
    model.fit(X, y).predict(X)
    return model

def state():
    return dict(
        start_method=multiprocessing.get_start_method(allow_none=True),
        filters=list(warnings.filters),
        show_warning=warnings.showwarning,
        numpy_errors=np.geterr(),
        numpy_printing=np.get_printoptions(),
        random=pickle.dumps([np.random.get_state(), random.getstate()]),
        blas=threadpoolctl.threadpool_info(),
        threads=threading.enumerate(),
        environment=dict(os.environ),
        matplotlib=dict(matplotlib.rcParams),
        sklearn=sklearn.get_config(),
    )

NAMES, before = {NAMES}, state()
"""
END = """
changes = {key: (before[key], now) for key, now in state().items() if now != before[key]}
assert not changes, changes
multiprocessing.set_start_method("spawn")
assert numba.get_num_threads() == 2
"""


def run(program, *arguments):
    threads = {f"{library}_NUM_THREADS": "2" for library in ("NUMBA", "OPENBLAS", "OMP")}
    done = subprocess.run(
        [sys.executable, "-c", program, *arguments],
        cwd=Path(sl.__file__).parent.parent,
        env=os.environ | threads | {"MPLBACKEND": "agg"},
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    assert done.returncode == 0, done.stderr[-3000:]


def test_fitting_predicting_saving_and_plotting_change_nothing(tmp_path):
    program = """
for name in NAMES:
    for verbose in (False, True):
        sl.save(use(name, verbose), sys.argv[1])
        sl.load(sys.argv[1]).predict(X)
for draw in (sl.plot.spectrum, sl.plot.pairs, sl.plot.orders):
    draw(use("DSSRegressor"))
for draw in (sl.plot.effect, sl.plot.scales, sl.plot.importances):
    draw(use("MultiscaleBoostRegressor"))
sl.plot.booster(sl.ScaleSpaceBooster().fit(X[:, :1], y), X[:, :1], y)
"""
    run(START + program + END, str(tmp_path / "model"))


def test_fits_in_four_threads_change_nothing():
    program = """
import time

# Give the other threads time to overlap with each swap of the filters.
leave = warnings.catch_warnings.__exit__

def linger(self, *error):
    if "numba" not in sys._getframe(1).f_code.co_filename:  # Its compiler swaps thousands of times.
        time.sleep(0.02)
    leave(self, *error)

warnings.catch_warnings.__exit__ = linger
with ThreadPoolExecutor(4) as pool:
    for name in NAMES:
        list(pool.map(use, [name] * 4, [False, True] * 2))
"""
    run(START + program + END)


def test_the_number_of_threads_can_be_set_after_a_fit():
    program = """
from skewlearn._shared.compiled import n_threads

use("DSSRegressor")
assert n_threads() == 2
numba.set_num_threads(1)
use("DSSRegressor")
assert n_threads() == numba.get_num_threads() == 1
"""
    run(START + program)


def test_data_that_a_model_computes_in_dasks_threads_do_not_deadlock():
    program = """
import dask.array, faulthandler

faulthandler.dump_traceback_later(300, exit=True)
model = use("DSSRegressor")
lazy = dask.array.from_array(X, (50, 4)).map_blocks(model.predict, drop_axis=1, meta=np.zeros(0))
sl.DSSRegressor().fit(X, lazy)
"""
    run(START + program)


@pytest.mark.parametrize("dtypes", [int, "Int64", {0: bool, 1: "Int64"}, "Sparse[int]"], ids=str)
@pytest.mark.parametrize("name", ["DSSRegressor", "MultiscaleBoostClassifier"])
def test_reading_a_frame_swaps_the_filters_only_under_the_lock(name, dtypes, rng, monkeypatch):
    X = pd.DataFrame(rng.integers(0, 2, (60, 3))).astype(dtypes)
    y, weights = pd.Series(rng.integers(0, 2, 60)), pd.Series(np.ones(60))
    enter, unlocked = warnings.catch_warnings.__enter__, []

    def watch(self):
        if not global_compiler_lock.is_locked():
            unlocked.append(sys._getframe(1).f_code)
        return enter(self)

    with monkeypatch.context() as patch:
        patch.setattr(warnings.catch_warnings, "__enter__", watch)
        getattr(sl, name)().fit(X, y, weights).predict(X)
    assert unlocked == []
