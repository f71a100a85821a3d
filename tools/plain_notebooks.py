"""A Sphinx extension that writes the notebooks behind the download buttons, for stock Jupyter.

Jupyter knows none of MyST's roles and directives. The built page has resolved them all, so a copy
takes its prose from there, as plain Markdown, and its code and outputs from the source notebook.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urljoin, urlsplit

import nbformat
from bs4 import BeautifulSoup
from markdownify import MarkdownConverter

from tools.publishing import requirement

COPIES = "_sources/book"  # On the site.
PLACE_OF_A_CELL = "CODECELL"
FOLDED = {"hide-input", "remove-input", "remove-cell"}
GLUE = "application/papermill.record/text/plain"  # What `quote` stores for the prose.
FRAMES = "On the site, a slider steps through the pictures above."

HOW_TO_INSTALL = """\
**To run this notebook,** you need Python 3.11 or later and the `skewlearn` package. {how} \
Any data that the notebook reads are then fetched and cached.\
"""
FROM_THE_SITE = "If that is missing, the next cell installs it with `pip install` from {site}."
FROM_ANYWHERE = (
    "Run the `pip install` command on the book's front page, or "
    '`pip install ".[book]"` in its source.'
)
SETUP = """\
import os
from importlib.util import find_spec

os.environ.setdefault("BOOK_URL", "{site}")  # Where the data are.
if not all(map(find_spec, ["skewlearn", "dask", "pooch"])):
    %pip install --quiet "{requirement}"\
"""


class Converter(MarkdownConverter):
    """markdownify, with maths between dollars, and each theorem or exercise as a quotation."""

    def convert_span(self, element: Any, text: str, **options: Any) -> str:
        return f"${tex_in(element)}$" if "math" in element.get("class", []) else text

    def convert_div(self, element: Any, text: str, **options: Any) -> str:
        classes = element.get("class", [])
        if "math" in classes:
            number = element.select_one(".eqno")
            tag = rf" \tag{{{number.extract().text.strip('()')}}}" if number else ""
            return f"\n\n$${tex_in(element)}{tag}$$\n\n"
        inherited: Any = super()
        convert = inherited.convert_blockquote if "admonition" in classes else inherited.convert_div
        return convert(element, text, **options)


def tex_in(element: Any) -> str:
    """A formula without its brackets, on one line, so that it can stand in a quotation."""
    return " ".join(element.text.strip()[2:-2].split())


def address(link: str, page_url: str | None, notebooks: set[str]) -> str | None:
    """Where a link leads from a downloaded copy: to the site or, failing that, to another copy."""
    if page_url or urlsplit(link).scheme:
        return urljoin(page_url or "", link)
    name = urlsplit(link).path.removesuffix(".html")
    return f"{name}.ipynb" if name in notebooks else None


def prose_between_cells(html: str, page_url: str | None, notebooks: set[str]) -> list[str]:
    """A page's Markdown before each of its code cells, and after the last."""
    page = BeautifulSoup(html, "html.parser")
    article: Any = page.article
    for control in article.select(".headerlink, .launch"):
        control.decompose()
    for cell in article.select("div.cell:not(.tag_build-only)"):  # What those show stays as prose.
        lines = [PLACE_OF_A_CELL, FRAMES] if "tag_slider" in cell["class"] else [PLACE_OF_A_CELL]
        paragraphs = [page.new_tag("p", string=line) for line in lines]
        cell.replace_with(*paragraphs, *cell.select("figcaption p"))
    for title in article.select(".admonition-title"):
        title.name = "strong"
        title.wrap(page.new_tag("p"))
    cited = {link["title"] for link in article.select("a[title][href^='bibliography']")}
    for link in article.select("a[href]"):
        link.attrs = {"href": address(link["href"], page_url, notebooks)}
    text = Converter(heading_style="atx", bullets="-").convert_soup(article)
    if cited:
        text += "\n\n## Works cited\n\n" + "\n".join(f"- {work}" for work in sorted(cited))
    pieces = re.split(rf"(?m)(?:^>\n)?^(?:> )?{PLACE_OF_A_CELL}$(?:\n>$)?", text)
    return [piece.strip() for piece in pieces]


def setup_cells(site: str) -> Iterator[Any]:
    """What says how to install the package and, if the site's address is known, does it."""
    how = FROM_THE_SITE.format(site=f"[the book's site]({site})") if site else FROM_ANYWHERE
    yield nbformat.v4.new_markdown_cell(HOW_TO_INSTALL.format(how=how))
    if site:
        code = SETUP.format(site=site, requirement=requirement(site, "chapters"))
        yield nbformat.v4.new_code_cell(code)


def plain_cells(source: Any, prose: list[str]) -> Iterator[Any]:
    """The code cells in their order, with the prose before each one that the page shows."""
    for cell in source.cells:
        tags = set(cell.metadata.get("tags", []))
        if cell.cell_type != "code" or "build-only" in tags:
            continue
        if "remove-cell" not in tags:
            yield nbformat.v4.new_markdown_cell(prose.pop(0))
        cell.metadata = {"jupyter": {"source_hidden": True}} if tags & FOLDED else {}
        cell.outputs = [output for output in cell.outputs if GLUE not in output.get("data", {})]
        yield cell
    (last,) = prose  # Any other number means that the page and the notebook do not match.
    yield nbformat.v4.new_markdown_cell(last)


def write_copies(app: Any, error: Exception | None) -> None:
    if error is not None:
        return
    sources = sorted(Path(app.srcdir, "book").glob("*.ipynb"))
    site, names = app.config.html_baseurl, {path.stem for path in sources}
    for path in sources:
        page = f"book/{path.stem}.html"
        html = Path(app.outdir, page).read_text(encoding="utf-8")
        prose = prose_between_cells(html, urljoin(site, page) if site else None, names)
        notebook = nbformat.read(path, 4)
        cells = [*setup_cells(site), *plain_cells(notebook, prose)]
        notebook.cells = [cell for cell in cells if cell.source]
        for number, cell in enumerate(notebook.cells):
            cell.id = f"cell-{number}"
        nbformat.write(notebook, Path(app.outdir, COPIES, path.name))


def setup(app: Any) -> None:
    app.connect("build-finished", write_copies)
