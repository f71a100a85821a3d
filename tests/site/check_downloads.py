"""What a reader takes away from the site: the package, the chapters and the examples."""

import re
import subprocess
import sys
import tarfile
import zipfile
from urllib.parse import urlsplit

import nbformat
import pytest
from bs4 import BeautifulSoup

from tests.site.pages import BOOK, NOTEBOOKS, ROOT, SITE, visit

MYST = r"\{[a-z:]+\}`|(?m:^(> )?(`{3,}|:{3,})\{|^\([\w-]+\)=$)|CODECELL"


def markdown_in(notebook):
    texts = [cell.source for cell in notebook.cells if cell.cell_type == "markdown"]
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    return "\n".join(texts + [one.get("data", {}).get("text/markdown", "") for one in outputs])


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_a_downloaded_chapter_has_the_same_code_and_the_pages_prose_in_plain_markdown(name):
    source = nbformat.read(BOOK / f"{name}.ipynb", 4)
    copy = nbformat.read(SITE / "_sources" / "book" / f"{name}.ipynb", 4)
    nbformat.validate(copy)
    code = [cell for cell in source.cells if cell.cell_type == "code"]
    wanted = [cell.source for cell in code if "build-only" not in cell.metadata.get("tags", [])]
    assert [cell.source for cell in copy.cells if cell.cell_type == "code"] == wanted
    assert "pip install" in copy.cells[0].source

    text = markdown_in(copy)
    assert not re.search(MYST, text)
    for link in re.findall(r"\]\(([^)#]+)\)", text):
        assert urlsplit(link).scheme or (BOOK / link).is_file(), link
    page = BeautifulSoup((SITE / "book" / f"{name}.html").read_bytes(), "html.parser").article
    assert text.replace("$$", "$").count("$") == 2 * len(page.select(".math"))
    for part in page.select(".pasted-text, .caption-number"):  # Numbers; "Theorem 4.1".
        assert part.text.strip() in text


def test_the_front_pages_command_names_a_wheel_that_runs_alone(page, address, tmp_path):
    visit(page, "/book/index.html")
    command, then = page.locator("div.install pre").inner_text().splitlines()
    assert then == "jupyter lab"
    path = re.fullmatch(rf'pip install "skewlearn\[book\] @ {address}/(\S+)"', command)[1]
    with zipfile.ZipFile(SITE / path) as wheel:
        wheel.extractall(tmp_path)
    program = "import skewlearn as sl; print(sl.__file__, len(sl.datasets.load('pard3').target))"
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert printed.split() == [str(tmp_path / "skewlearn" / "__init__.py"), "8000"]


def test_a_chapters_button_saves_its_notebook(each_view):
    visit(each_view, "/book/02-bias.html")
    with each_view.expect_download() as download:
        each_view.get_by_role("link", name="Download the notebook").click()
    assert download.value.suggested_filename == "02-bias.ipynb"
    nbformat.validate(nbformat.read(download.value.path(), 4))


def test_the_source_holds_every_file_of_the_project():
    (archive,) = (SITE / "dist").glob("*.tar.gz")
    with tarfile.open(archive, encoding="utf-8") as source:
        held = {name.partition("/")[2] for name in source.getnames()}
    folders = [ROOT / name for name in ("benchmarks", "book", "skewlearn", "tests", "tools")]
    files = {path for folder in folders for path in folder.rglob("[!.]*") if path.is_file()}
    kept = [path.relative_to(ROOT) for path in files]
    wanted = {path.as_posix() for path in kept if not re.search(r"/(\.|__pycache__)", str(path))}
    assert {"Makefile", "_config.yml", "_toc.yml", "requirements.txt", *wanted} - held == set()


def test_an_examples_button_copies_just_its_code(page):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    visit(page, "/book/api.html")
    page.locator("dl:has(> [id='skewlearn.walsh_transform']) button.copybtn").click(force=True)
    assert page.evaluate("navigator.clipboard.readText()").splitlines() == [
        "from skewlearn import walsh_transform",
        "walsh_transform([1, 2, 4, 9]).tolist()",
    ]
