"""The code that a reader sees on "Use it on your data" runs as copied, in an empty folder."""

import re
import subprocess
import sys

import nbformat

from tests.test_book import FOLDED, ROOT, prose

GUIDE = ROOT / "book" / "your-data.ipynb"


def visible_code_by_section():
    sections = [[]]
    for cell in nbformat.read(GUIDE, 4).cells:
        if cell.cell_type == "markdown" and re.search(r"^## ", cell.source, re.MULTILINE):
            sections.append([])
        elif cell.cell_type == "code" and not FOLDED & set(cell.metadata.get("tags", [])):
            sections[-1].append(cell.source)
    return ["\n".join(cells) for cells in sections if cells]


def test_each_recipe_runs_after_the_first_cell_alone(tmp_path):
    first, *recipes = visible_code_by_section()
    # Each recipe gets its own copy of the first cell's names, so none can lean on another.
    program = f"""
import matplotlib
matplotlib.use("agg")
exec({first!r}, names := {{}})
for recipe in {recipes!r}:
    exec(recipe, dict(names))
"""
    options = ["-W", "error::UserWarning", "-W", "ignore:FigureCanvasAgg", "-c"]
    subprocess.run([sys.executable, *options, program], cwd=tmp_path, check=True)
    written = {path.name for path in tmp_path.iterdir()}
    assert written == {"abalone.csv", "pard3.csv", "ribozyme.csv", "runs.csv", "booster.skl"}


def test_it_uses_nothing_private_and_has_a_recipe_for_all_that_it_recommends():
    code = "\n".join(visible_code_by_section())
    assert not re.search(r"\._|import _", code)
    recommended = re.findall(r"<use-\w+>` \| `([\w.]+)` \|", prose(GUIDE))
    assert len(recommended) >= 8
    assert [name for name in recommended if f"sl.{name}(" not in code] == []
