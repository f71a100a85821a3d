"""Each data file must have its source's copyright and licence beside it, and in the metadata."""

import re
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
PACKAGE, BOOK = ROOT / "skewlearn", ROOT / "book" / "data"
OUR_LICENCE = "BSD-3-Clause"
OUR_FILES = {"NOTICE", "py.typed", "benchmarks.json", "checksums.txt"}
# Words that only the full text of each licence has.
TERMS = {
    "MIT": "Permission is hereby granted, free of charge",
    "BSD-3-Clause": "Redistribution and use in source and binary forms",
    "GPL-2.0-only": "TERMS AND CONDITIONS FOR COPYING, DISTRIBUTION AND MODIFICATION",
    "GPL-2.0-or-later": "TERMS AND CONDITIONS FOR COPYING, DISTRIBUTION AND MODIFICATION",
    "GPL-3.0-only": '"This License" refers to version 3 of the GNU General Public License.',
}


def data_files(folder):
    files = [path for path in folder.rglob("[!.]*") if path.is_file() and path.suffix != ".py"]
    return sorted(p for p in files if p.name not in OUR_FILES and "__pycache__" not in p.parts)


def stem(path):
    return path.name.split(".")[0]


def notice_of(path):
    return (path.parent / "NOTICE").read_text(encoding="utf-8")


def source_of(path):
    """The package that the notice names for this file, with its version, and its licence."""
    name = stem(path)
    entries = [entry for entry in notice_of(path).split("\n\n") if entry.startswith(f"{name}:")]
    assert len(entries) == 1, f"Credit {name} in the NOTICE beside it."
    return re.search(r"(\S+ \S+) \((\S+)\)\.$", entries[0]).groups()


@pytest.mark.parametrize("path", data_files(PACKAGE) + data_files(BOOK), ids=lambda path: path.name)
def test_a_file_has_its_sources_copyright_and_licence(path):
    (package, licence), notice = source_of(path), notice_of(path)
    section = notice.split(f"==== {package} ({licence}) ====")[1].split("\n==== ")[0]
    # The GPL's own text has a copyright line, which is not the package's.
    before_gpl = section.split("GNU GENERAL PUBLIC LICENSE")[0]
    assert re.search(r"Copyright:? (\(|©|\d)|COPYRIGHT HOLDER:|has no copyright line", before_gpl)
    assert TERMS[licence] in (notice if licence.startswith("GPL") else section)

    page = (ROOT / "book" / "data-sources.md").read_text(encoding="utf-8")
    short = licence.replace("-Clause", "").replace(".0-only", "").replace(".0-or-later", "+")
    row = next(line for line in page.splitlines() if re.match(rf"\| \S*`{stem(path)}\b", line))
    assert f"{package} ({short})" in row


def test_the_metadata_covers_all_that_the_package_ships():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    shipped = data_files(PACKAGE)
    licences = {source_of(path)[1] for path in shipped}
    assert set(project["license"].split(" AND ")) == {OUR_LICENCE, *licences}
    notices = {(path.parent / "NOTICE").relative_to(ROOT).as_posix() for path in shipped}
    assert set(project["license-files"]) == {"LICENSE", *notices}
