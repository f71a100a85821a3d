"""Programs that follow a release's README and guide keep working. Never rewrite these copies."""

import doctest
import os
import subprocess
import sys
from pathlib import Path

import pytest

RELEASED = Path(__file__).with_name("released")


def each(pattern):
    return pytest.mark.parametrize("path", sorted(RELEASED.glob(pattern)), ids=lambda p: p.stem)


@each("readme-*.txt")
def test_a_released_readme_gives_its_results(path):
    failed, attempted = doctest.testfile(str(path), module_relative=False, encoding="utf-8")
    assert attempted and not failed


@each("guide-*.txt")
def test_a_released_guide_runs_without_a_warning(path, tmp_path):
    options = ["-W", "error::UserWarning", "-W", "ignore:FigureCanvasAgg"]
    settings = os.environ | {"MPLBACKEND": "agg"}
    subprocess.run([sys.executable, *options, path], cwd=tmp_path, env=settings, check=True)
    assert (tmp_path / "booster.skl").exists()
