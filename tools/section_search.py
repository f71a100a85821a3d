"""A Sphinx extension that lets the search page find sections, and quote their prose.

Sphinx's own index knows only whole pages. This one lists each section and API entry with its
sentences, and `search.js` reads it.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bs4 import BeautifulSoup

INDEX = "sections.js"  # A script, since a page opened from a disk may not fetch JSON.
NOT_PROSE = ".headerlink, .eqno, .cell_input, summary, pre, div.math, table.dataframe"
SENTENCE_END = re.compile(r"(?<=[.?])\s+(?=[A-Z])(?![^(]*\\\))")  # Never inside a formula.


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


def sections_of(html: str, url: str) -> Iterator[dict[str, Any]]:
    article: Any = BeautifulSoup(html, "html.parser").article
    for element in article.select(NOT_PROSE):
        element.extract()
    sentences = defaultdict(list)
    for block in article.select("section p, section tbody tr, dl.py dd dt"):
        if block.name == "tr":
            text = " · ".join(filter(None, map(words_in, block.select("td"))))
            if sum(map(str.isalpha, text)) > len(text) / 2:  # A row of numbers reads as nothing.
                sentences[place_of(block)].append(text)
        elif not block.find_parent("table") and "rubric" not in block.get("class", []):
            sentences[place_of(block)] += SENTENCE_END.split(words_in(block))
    page = words_in(article.h1)
    for (anchor, title), found in sentences.items():
        yield {"url": f"{url}#{anchor}", "page": page, "title": title, "sentences": found}


def write_index(app: Any, error: Exception | None) -> None:
    if error is None:
        sections: list[dict[str, Any]] = []
        for url in sorted(f"{name}.html" for name in app.env.found_docs):
            sections += sections_of(Path(app.outdir, url).read_text(encoding="utf-8"), url)
        script = f"const SECTIONS = {json.dumps(sections)};"
        Path(app.outdir, "_static", INDEX).write_text(script, encoding="utf-8")


def add_scripts(app: Any, page: str, *_: Any) -> None:
    if page == "search":
        for script in (app.config.mathjax_path, INDEX, "search.js"):
            app.add_js_file(script, loading_method="defer")


def setup(app: Any) -> None:
    app.connect("html-page-context", add_scripts)
    app.connect("build-finished", write_index)
