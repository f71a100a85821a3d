"""The PDF against the pages that it is printed from."""

import re

from bs4 import BeautifulSoup
from pypdf import PdfReader

from tests.site.pages import PAGES, SITE, visit


def count_on_the_site(selector):
    pages = (
        BeautifulSoup((SITE / "book" / f"{name}.html").read_bytes(), "html.parser")
        for name in PAGES
    )
    return sum(len(page.article.select(selector)) for page in pages)


def test_the_front_page_links_to_it(page):
    visit(page, "/book/index.html")
    link = page.get_by_role("link", name="The book as a PDF").evaluate("link => link.href")
    assert page.request.get(link).body().startswith(b"%PDF")


def test_it_has_every_chapter_figure_and_solution_and_no_raw_formula():
    pdf = PdfReader(SITE / "skewlearn.pdf")
    texts = [" ".join(page.extract_text().split()) for page in pdf.pages]
    whole = " ".join(texts)
    assert whole.count("Solution to Exercise") == count_on_the_site(".solution")
    assert not re.search(r"\\[(\[]|\\frac", whole)
    n_images = count_on_the_site(".cell:not(.tag_slider) img") + 3 * count_on_the_site(
        ".tag_slider"
    )
    assert sum(len(page.images) for page in pdf.pages) == n_images

    contents = re.findall(r"(\d+\. \D+?) (\d+) ", texts[1])
    assert len(contents) == sum(name[0].isdigit() for name in PAGES)
    for title, number in contents:
        assert title in texts[int(number) - 1]
