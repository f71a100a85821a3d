"""How long a newcomer's first fits take, from an empty cache, here and at a git revision.

python -m benchmarks.compile_time main
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TURNS = 3  # The two take turns, so that a slow spell touches both alike.
FIRST_FITS = """
import time, numpy as np, skewlearn as sl
X = sl.datasets.skewed_bits(200, 8, 0.3, random_state=0)
y = X[:, 0] + X[:, 1] + np.random.default_rng(0).normal(0, 0.1, 200)
start = time.perf_counter()
for kind in (sl.DSSRegressor, sl.SparseFourierRegressor, sl.MultiscaleBoostRegressor):
    kind().fit(X, y)
print(time.perf_counter() - start)
"""


def first_fits(folder: Path) -> float:
    """The seconds that they take with the package in `folder`."""
    with tempfile.TemporaryDirectory() as cache:
        settings = os.environ | {"NUMBA_CACHE_DIR": cache, "PYTHONPATH": str(folder)}
        command = [sys.executable, "-c", FIRST_FITS]
        return float(subprocess.check_output(command, cwd=folder, env=settings))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("revision")
    revision = parser.parse_args().revision
    with tempfile.TemporaryDirectory() as scratch:
        archive = Path(scratch, "package.zip")
        subprocess.check_call(["git", "archive", "-o", archive, revision, "skewlearn"], cwd=ROOT)
        shutil.unpack_archive(archive, scratch)
        times = [(first_fits(ROOT), first_fits(Path(scratch))) for _ in range(TURNS)]
    here, there = map(min, zip(*times, strict=True))
    print(f"{here:.1f} s here, {there:.1f} s at {revision}: a ratio of {here / there:.2f}")


if __name__ == "__main__":
    main()
