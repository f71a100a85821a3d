"""A Sphinx extension that indexes the book with Pagefind, for `book/_templates/search.html`.

Pagefind ranks whole pages, and ours are long. So it gets each section and API entry as a page.
"""

import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from html import escape
from pathlib import Path
from typing import Any

from bs4 import BeautifulSoup
from pylatexenc.latex2text import LatexNodes2Text

NOT_PROSE = ".headerlink, .launch, .cell_input, .cell_output pre, summary, div.math, .dataframe"
BLOCKS = "section p, section pre, dl.py dd dt"


def words_in(element: Any) -> str:
    return " ".join(element.text.split())


def place_of(element: Any) -> tuple[str, str]:
    """The anchor and the title of the API entry, or else the section, that holds an element."""
    if entry := element.find_parent("dl", class_="py"):
        return entry.dt["id"], entry.dt["id"].removeprefix("skewlearn.")
    # Theorems and exercises are sections too, but have no heading.
    sections = element.find_parents("section")
    headings = (one.find(re.compile(r"h\d"), recursive=False) for one in sections)
    heading = next(filter(None, headings))
    return heading.parent["id"], words_in(heading)


def sections_of(html: str) -> Iterator[tuple[str, str]]:
    """Each section's anchor, and its prose as a page of its own."""
    article: Any = BeautifulSoup(html, "html.parser").article
    for element in article.select(NOT_PROSE):
        element.extract()
    for formula in article.select("span.math"):  # An excerpt is plain text.
        formula.string = LatexNodes2Text().latex_to_text(formula.text)
    paragraphs = defaultdict(list)
    for block in article.select(BLOCKS):
        paragraphs[place_of(block)].append(f"<p>{escape(words_in(block))}</p>")
    chapter = words_in(article.h1)
    page = f'<meta data-pagefind-meta="page[content]" content="{escape(chapter)}">'
    for (anchor, title), found in paragraphs.items():
        weight = 10 if title == chapter else 7  # Pagefind's highest, and its usual for a title.
        body = f'<h1 data-pagefind-weight="{weight}">{escape(title)}</h1>{"".join(found)}'
        yield anchor, f'<html lang="en"><head>{page}</head><body>{body}</body></html>'


def write_index(app: Any, error: Exception | None) -> None:
    if error is not None:
        return
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "book").mkdir()
        for name in app.env.found_docs:
            html = Path(app.outdir, f"{name}.html").read_text(encoding="utf-8")
            for anchor, section in sections_of(html):  # A file's name becomes its address.
                Path(folder, f"{name}.html#{anchor}").write_text(section, encoding="utf-8")
        options = ["--site", folder, "--glob", "book/*", "--output-path", f"{app.outdir}/pagefind"]
        subprocess.run([sys.executable, "-m", "pagefind", "--silent", *options], check=True)


def setup(app: Any) -> None:
    app.connect("build-finished", write_index)
