"""Programs that follow a release's README and guide keep working. Never rewrite these copies."""

import doctest
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

RELEASED = Path(__file__).with_name("released")


def each(pattern):
    return pytest.mark.parametrize("path", sorted(RELEASED.glob(pattern)), ids=lambda p: p.stem)


class AsGoodOrBetter(doctest.OutputChecker):
    """A README's only lone decimal is a held-out R², which a later release may raise."""

    def check_output(self, want, got, optionflags):
        if all(re.fullmatch(r"0\.\d+\n", text) for text in (want, got)):
            return float(got) >= float(want)
        return super().check_output(want, got, optionflags)


@each("readme-*.txt")
def test_a_released_readme_gives_its_results(path):
    examples = doctest.DocTestParser().get_doctest(
        path.read_text(encoding="utf-8"), {}, path.stem, None, 0
    )
    failed, attempted = doctest.DocTestRunner(AsGoodOrBetter()).run(examples)
    assert attempted and not failed


@each("guide-*.txt")
def test_a_released_guide_runs_without_a_warning(path, tmp_path):
    options = ["-W", "error::UserWarning", "-W", "ignore:FigureCanvasAgg"]
    settings = os.environ | {"MPLBACKEND": "agg"}
    subprocess.run([sys.executable, *options, path], cwd=tmp_path, env=settings, check=True)
    assert (tmp_path / "booster.skl").exists()
