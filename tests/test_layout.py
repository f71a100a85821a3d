"""The shape of the package. pyproject.toml has the rules on imports, which `make lint` keeps."""

import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
PACKAGE = ROOT / "skewlearn"
FOLDERS = sorted(path.parent for path in PACKAGE.glob("*/**/__init__.py"))


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_a_folder_introduces_each_of_its_files(folder):
    modules = [path.stem for path in folder.glob("*.py") if path.stem != "__init__"]
    introduction = (folder / "__init__.py").read_text(encoding="utf-8")
    assert [name for name in modules if name[0] != "_" and f"`{name}`" not in introduction] == []


def test_the_contributing_page_maps_the_folders():
    page = (ROOT / "book" / "contributing.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| (`.*?) \|", page, re.MULTILINE)
    mapped = set(re.findall(r"`(\w+)/`", " ".join(rows)))
    assert mapped == {folder.name for folder in FOLDERS if folder.parent == PACKAGE}


def test_each_class_has_a_name_of_its_own():
    sources = (path.read_text(encoding="utf-8") for path in PACKAGE.rglob("*.py"))
    names = Counter(re.findall(r"^class _?(\w+)", "\n".join(sources), re.MULTILINE))
    assert names and [name for name, count in names.items() if count > 1] == []


def test_what_readers_import_is_there_and_slow_imports_wait():
    program = """
import sys, skewlearn
assert not {"matplotlib", "dask", "tqdm", "sklearn.ensemble"} & set(sys.modules)
import skewlearn.theory, skewlearn.plot, skewlearn.datasets, skewlearn.distributed
from skewlearn.theory import dss_bias_bound, dss_mean, dss_variance
from skewlearn.theory import mdft_bias_bound, mdft_mean, mdft_variance
"""
    subprocess.run([sys.executable, "-c", program], check=True)
