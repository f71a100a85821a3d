"""What nbval cannot see. Each test is named after its notebook."""

import re
from pathlib import Path

import nbformat
import pytest
import yaml

ROOT = Path(__file__).resolve().parent.parent
each_notebook = pytest.mark.parametrize(
    "path", sorted((ROOT / "book").glob("*.ipynb")), ids=lambda path: path.name
)


def code_cells(path):
    return [cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]


@each_notebook
def test_it_is_in_the_table_of_contents(path):
    contents = yaml.safe_load((ROOT / "_toc.yml").read_text(encoding="utf-8"))
    pages = [page["file"] for part in contents["parts"] for page in part["chapters"]]
    assert f"book/{path.stem}" in [contents["root"], *pages], f"Add {path.name} to _toc.yml."


@each_notebook
def test_it_was_run_from_top_to_bottom_and_kept_its_outputs(path):
    cells, remedy = code_cells(path), f"Run: make chapters NAME={path.stem}"
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1)), remedy
    for cell in cells:
        if re.search(r"^(print|quote|plt\.show)\(", cell.source, re.MULTILINE):
            assert cell.outputs, remedy
    assert any(cell.outputs for cell in cells), remedy


def test_the_front_page_shows_every_verdict():
    decided = {
        f"{path.name}::{name}"
        for path in (ROOT / "book").glob("*.ipynb")
        for cell in code_cells(path)
        for output in cell.outputs
        if (name := output.get("metadata", {}).get("scrapbook", {}).get("name", "")).startswith(
            "verdict_"
        )
    }
    assert decided
    page = (ROOT / "book/index.ipynb").read_text(encoding="utf-8")
    assert decided == set(re.findall(r"`([\w.-]+::\w+):`", page))
