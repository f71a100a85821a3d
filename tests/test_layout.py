"""The shape of the package. pyproject.toml has the rules on imports, which `make lint` keeps."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
PACKAGE = ROOT / "skewlearn"
CORE = ["_shared", "walsh", "scan", "papers"]
FOLDERS = sorted(path.parent for path in PACKAGE.glob("*/**/__init__.py"))


def test_the_core_can_be_read_in_an_evening():
    files = [path for folder in CORE for path in (PACKAGE / folder).rglob("*.py")]
    assert 0 < sum(len(path.read_bytes().splitlines()) for path in files) <= 3800


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_a_folder_is_small_and_introduces_each_of_its_files(folder):
    modules = [path.stem for path in folder.glob("*.py") if path.stem != "__init__"]
    assert len(modules) <= 8
    introduction = (folder / "__init__.py").read_text(encoding="utf-8")
    assert [name for name in modules if name[0] != "_" and f"`{name}`" not in introduction] == []


def test_the_contributing_page_maps_the_folders():
    page = (ROOT / "book" / "contributing.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| (`.*?) \|", page, re.MULTILINE)
    mapped = set(re.findall(r"`(\w+)/`", " ".join(rows)))
    assert mapped == {folder.name for folder in FOLDERS if folder.parent == PACKAGE}


def test_what_readers_import_is_there_and_slow_imports_wait():
    program = """
import sys, skewlearn
assert not {"matplotlib", "dask", "tqdm", "sklearn.ensemble"} & set(sys.modules)
import skewlearn.theory, skewlearn.plot, skewlearn.datasets, skewlearn.distributed
from skewlearn.theory import dss_bias_bound, dss_mean, dss_variance
from skewlearn.theory import mdft_bias_bound, mdft_mean, mdft_variance
from skewlearn._book import COLOURS, data_file, frame, quote, use_style, verdict
assert [verdict(True, True), verdict(True, False), verdict(False)] == ["holds", "partly", "fails"]
"""
    subprocess.run([sys.executable, "-c", program], check=True)
