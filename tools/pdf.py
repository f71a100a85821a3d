"""A Sphinx extension that prints the whole book to one PDF, if `BOOK_PDF` is set.

It joins the built pages into one, and Chromium prints that with `book/_static/print.css`.
"""

import io
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote, urljoin, urlsplit

import yaml
from bs4 import BeautifulSoup
from jinja2 import Template
from playwright.sync_api import sync_playwright
from pypdf import PdfReader

PDF = "skewlearn.pdf"
NOT_PRINTED = ".headerlink, .launch, details.hide, .citation > .label"
FILL_CONTENTS = """pages => document.querySelectorAll("nav a").forEach(link => {
    link.dataset.page = pages[link.hash.slice(1)];
})"""


class Chapter(NamedTuple):
    part: str  # The caption of the part that it starts, if any.
    name: str
    title: str
    html: str


def wants_pdf() -> bool:
    return bool(os.environ.get("BOOK_PDF"))


def pages_in_order(contents: dict[str, Any]) -> Iterator[tuple[str, str]]:
    yield "", Path(contents["root"]).name
    for part in contents["parts"]:
        for place, chapter in enumerate(part["chapters"]):
            yield "" if place else part["caption"], Path(chapter["file"]).name


def address(link: str, name: str, site: str) -> str | None:
    """Where a link on the page `name` leads: within the PDF, to the site, or nowhere."""
    parts = urlsplit(link)
    if parts.scheme:
        return link
    if "/" in parts.path:  # A download.
        return urljoin(f"{site}book/", link) if site else None
    target = parts.path.removesuffix(".html") or name
    return f"#{target}--{unquote(parts.fragment)}" if parts.fragment else f"#{target}"


def keep_three_frames(slider: Any) -> None:
    """Paper has no slider, so it gets the first, middle and last frames."""
    frames = list(zip(slider.select(".text_html"), slider.select("img"), strict=True))
    for place, frame in enumerate(frames):
        if place not in (0, len(frames) // 2, len(frames) - 1):
            for element in frame:
                element.extract()


def chapter(part: str, path: Path, site: str) -> Chapter:
    article: Any = BeautifulSoup(path.read_text(encoding="utf-8"), "html.parser").article
    for element in article.select(NOT_PRINTED):
        element.extract()
    for slider in article.select(".tag_slider"):
        keep_three_frames(slider)
    for element in article.select("[id]"):
        element["id"] = f"{path.stem}--{element['id']}"
    for link in article.select("a[href]"):
        if target := address(link["href"], path.stem, site):
            link["href"] = target
        else:
            link.unwrap()
    return Chapter(part, path.stem, article.h1.text, article.decode_contents())


def print_with_page_numbers(html: Path) -> bytes:
    """Print once to find where each chapter starts, and again with that in the contents."""
    with sync_playwright() as playwright:
        # With no Chromium on the path, Playwright uses its own, or says how to install that.
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page()
        page.emulate_media(media="print")
        page.goto(html.as_uri(), timeout=0)
        page.evaluate("window.pageIsSettled")
        options: dict[str, Any] = {"prefer_css_page_size": True, "print_background": True}
        draft = PdfReader(io.BytesIO(page.pdf(**options)))
        numbers = {
            name.lstrip("/"): (draft.get_destination_page_number(place) or 0) + 1
            for name, place in draft.named_destinations.items()
        }
        page.evaluate(FILL_CONTENTS, numbers)
        return page.pdf(**options, outline=True, tagged=True)


def write_pdf(app: Any, error: Exception | None) -> None:
    if error is not None or not wants_pdf():
        return
    source, folder = Path(app.srcdir), Path(app.outdir, "book")
    contents = yaml.safe_load((source / "_toc.yml").read_text(encoding="utf-8"))
    site = app.config.html_baseurl
    chapters = [
        chapter(part, folder / f"{name}.html", site) for part, name in pages_in_order(contents)
    ]
    layout = (source / "book" / "_templates" / "print.html").read_text(encoding="utf-8")
    text = Template(layout, autoescape=True).render(chapters=chapters, config=app.config, site=site)
    joined = folder / "print.html"  # Beside the pages, so that their images' paths hold.
    joined.write_text(text, encoding="utf-8")
    Path(app.outdir, PDF).write_bytes(print_with_page_numbers(joined))
    joined.unlink()


def setup(app: Any) -> None:
    app.connect("build-finished", write_pdf)
