"""Where the built pages are, and how to open one."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BOOK, SITE = ROOT / "book", ROOT / "_build" / "html"
PAGES = sorted(path.stem for path in BOOK.iterdir() if path.suffix in (".ipynb", ".md"))
NOTEBOOKS = sorted(path.stem for path in BOOK.glob("*.ipynb"))
PHONE, DESKTOP = {"width": 390, "height": 800}, {"width": 1280, "height": 800}


def visit(page, url):
    """Arrive at a page from outside the site, and wait until its formulas are in place."""
    page.goto("about:blank")
    page.goto(url)
    page.evaluate("window.pageIsSettled")
