"""Edit and re-execute the book's notebooks.

    python -m tools.chapters draft 02   writes drafts/02-bias.md, to edit as text
    python -m tools.chapters run 02     takes in that draft, if any, and executes the notebook

With no name, `run` executes every notebook. An unchanged one comes out byte for byte the same.
"""

import argparse
import base64
import os
import re
import time
from pathlib import Path

import jupytext
import nbformat
import pooch
from nbclient import NotebookClient

from skewlearn._book.data import CHECKSUMS
from tools.figure_records import KERNEL_SETTINGS

ROOT = Path(__file__).resolve().parent.parent
BOOK, DRAFTS = ROOT / "book", ROOT / "drafts"
README_FIGURE = "fig-three-fits"
README_RESULTS = re.compile(r"(?s)(?<=<!-- results -->\n).*(?=<!-- end of results -->)")
KERNEL = {"display_name": "Python 3", "language": "python", "name": "python3"}


def draft(name: str) -> None:
    path = DRAFTS / f"{name}.md"
    if not path.exists():  # An existing draft may hold edits.
        DRAFTS.mkdir(exist_ok=True)
        jupytext.write(jupytext.read(BOOK / f"{name}.ipynb"), path, fmt="md:myst")
    print(path)


def update_readme(notebook: nbformat.NotebookNode) -> None:
    """Renew what the README repeats: one figure, and the text of the cell tagged `readme`."""
    path = ROOT / "README.md"
    readme = before = path.read_text(encoding="utf-8")
    for cell in notebook.cells:
        if cell.metadata.get("mystnb", {}).get("figure", {}).get("name") == README_FIGURE:
            (BOOK / "readme.png").write_bytes(base64.b64decode(cell.outputs[0].data["image/png"]))
        if "readme" in cell.metadata.get("tags", []):
            start, end = README_RESULTS.split(readme)
            readme = start + cell.outputs[0].data["text/markdown"] + end
    if readme != before:
        path.write_text(readme, encoding="utf-8")


def run(name: str) -> None:
    path, text = BOOK / f"{name}.ipynb", DRAFTS / f"{name}.md"
    notebook = jupytext.read(text, fmt="md:myst") if text.exists() else nbformat.read(path, 4)
    start = time.perf_counter()
    NotebookClient(
        notebook,
        kernel_name="python3",
        record_timing=False,
        coalesce_streams=True,
        resources={"metadata": {"path": BOOK}},
    ).execute(env=os.environ | KERNEL_SETTINGS)
    notebook.metadata = {
        "kernelspec": KERNEL,
        "language_info": {"name": "python", "pygments_lexer": "ipython3"},
    }
    for number, cell in enumerate(notebook.cells):
        cell.id = f"cell-{number}"
    nbformat.write(notebook, path)
    update_readme(notebook)
    text.unlink(missing_ok=True)  # The notebook is the only source.
    print(f"{path.relative_to(ROOT)}: {time.perf_counter() - start:.0f} s")


def main() -> None:
    actions = {"draft": draft, "run": run}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("action", choices=actions)
    parser.add_argument("chapter", nargs="?", default="", help="the start of a notebook's name")
    arguments = parser.parse_args()
    names = sorted({path.stem for path in [*BOOK.glob("*.ipynb"), *DRAFTS.glob("*.md")]})
    start = arguments.chapter.zfill(2) if arguments.chapter.isdigit() else arguments.chapter
    chosen = [name for name in names if name.startswith(Path(start).stem)]
    if not chosen:
        parser.error(f"no notebook starts with {arguments.chapter!r}; there are {names}")
    if arguments.action == "run":
        pooch.make_registry(BOOK / "data", CHECKSUMS, recursive=False)
    for name in chosen:
        actions[arguments.action](name)


if __name__ == "__main__":
    main()
