"""The project must work on machines unlike its authors': an older Python, any locale, no /proc."""

import ast
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest

from benchmarks import harness

ROOT = Path(__file__).resolve().parent.parent


def lacks_encoding(call):
    name = getattr(call.func, "attr", getattr(call.func, "id", None))
    if name not in ("open", "read_text", "write_text"):
        return False
    arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
    constants = {one.value for one in arguments if isinstance(one, ast.Constant)}
    is_binary = name == "open" and constants & {"rb", "wb", "xb", "ab", "r+b"}
    if name == "read_text" and call.args:  # A path's encoding, or a distribution's file, in UTF-8.
        return False
    return not is_binary and "encoding" not in [keyword.arg for keyword in call.keywords]


def test_every_text_file_is_opened_with_an_encoding():
    """ruff's rule for this misses a path that is built with `/`."""
    folders = ["skewlearn", "tests", "tools", "benchmarks"]
    found = [
        f"{path.relative_to(ROOT)}:{node.lineno}"
        for folder in folders
        for path in (ROOT / folder).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.Call) and lacks_encoding(node)
    ]
    assert found == []


@pytest.mark.skipif(sys.platform == "win32", reason="It has no getrusage.")
def test_peak_memory_is_measured_without_proc(tmp_path):
    block = np.ones(10**7)
    # A wrong unit would be out by a factor of 1,024.
    assert block.nbytes / 1e9 < harness.own_peak_gigabytes(tmp_path / "missing") < 64


def write_script(path, line):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{line}\n", encoding="utf-8")
    path.chmod(0o755)


@pytest.mark.skipif(not shutil.which("make"), reason="There is no make.")
def test_make_names_the_python_it_needs_and_then_works_with_that(tmp_path):
    shutil.copy(ROOT / "Makefile", tmp_path)
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    (tmp_path / "requirements.txt").touch()
    write_script(tmp_path / "stubs/pip", "true")  # Nothing is downloaded.
    pretend = "import sys; sys.version_info = (3, 9, 0)"
    old = f'[ "$1" = -V ] && echo Python 3.9.0 || "{sys.executable}" -c "{pretend}; $2"'
    left_behind = tmp_path / ".venv/bin/python"
    write_script(left_behind, old)

    def make(python):
        command = ["make", ".venv/ready", f"PYTHON={python}", f"BIN={tmp_path / 'stubs'}"]
        settings = os.environ | {"MAKEFLAGS": ""}  # Those of any make that runs this test.
        return subprocess.run(command, cwd=tmp_path, env=settings, capture_output=True)

    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    needed = project["requires-python"].removeprefix(">=")
    refused = make(left_behind)
    assert refused.returncode and f"Python {needed} or later".encode() in refused.stderr
    assert make(sys.executable).returncode == 0
    versions = [subprocess.check_output([one, "-V"]) for one in (left_behind, sys.executable)]
    assert versions[0] == versions[1]
