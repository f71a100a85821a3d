"""Using the package changes nothing in the user's process."""

import os
import subprocess
import sys
from pathlib import Path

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

def use(name):
    model = getattr(sl, name)()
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
    sl.save(use(name), sys.argv[1])
    sl.load(sys.argv[1]).predict(X)
for draw in (sl.plot.spectrum, sl.plot.pairs, sl.plot.orders):
    draw(use("DSSRegressor"))
for draw in (sl.plot.effect, sl.plot.scales, sl.plot.importances):
    draw(use("MultiscaleBoostRegressor"))
sl.plot.booster(sl.ScaleSpaceBooster().fit(X[:, :1], y), X[:, :1], y)
"""
    run(START + program + END, str(tmp_path / "model"))


def test_fits_in_four_threads_give_what_they_give_alone():
    program = """
def predictions(name):
    model = getattr(sl, name)()
    if "random_state" in model.get_params():
        model.set_params(random_state=0)
    return model.fit(X, y).predict(X)

with ThreadPoolExecutor(4) as pool:
    for name in NAMES:
        np.testing.assert_allclose(list(pool.map(predictions, [name] * 4)), [predictions(name)] * 4)
"""
    run(START + program)


def test_the_number_of_threads_can_be_set_after_a_fit():
    program = """
from skewlearn._numba import n_threads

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
