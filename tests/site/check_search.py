"""The search, from the theme's box to the section found."""

import pytest
from playwright.sync_api import expect

from tests.site.pages import SITE


def search(page, query):
    page.goto("/book/changelog.html")
    page.locator("button.search-button__button:visible").first.click()
    page.keyboard.type(query)
    page.keyboard.press("Enter")
    expect(page.locator(".pagefind-ui__message")).to_contain_text("result")
    return page.locator("#search li")


def test_the_right_section_comes_first(each_view):
    first_results = {
        "pip install": "index.html#install-and-run",
        "how do I install": "index.html#install-and-run",
        "center": "05-fourier-experiments.html#centring",
        "resampling": "03-resampling.html#resampling",
    }
    for query, place in first_results.items():
        assert place in search(each_view, query).first.locator("a").get_attribute("href"), query


@pytest.mark.parametrize("query", ["empty cell", "Shapley", "partial_fit", "mobius inversion"])
def test_search_lands_on_a_section_and_quotes_its_prose(page, query):
    results = search(page, query)
    expect(results.locator("mark").first).to_be_visible()
    for excerpt in results.locator("p").all_inner_texts():
        assert "code cell source" not in excerpt and "\\" not in excerpt
    title = results.first.locator("a").inner_text().split(" › ")[-1]
    results.first.locator("a").click()
    page.wait_for_url("**/book/*#*")
    page.evaluate("window.pageIsSettled")
    heading = page.locator("dt:target, :target > :is(h1, h2, h3)")
    expect(heading).to_contain_text(title.split(".")[-1].strip())
    expect(heading).to_be_in_viewport()


def test_a_search_that_finds_nothing_says_so_and_keeps_its_words_as_text(page):
    expect(search(page, "<b>qqqq</b>")).to_have_count(0)
    expect(page.locator(".pagefind-ui__message")).to_contain_text("No results for <b>qqqq</b>")


def test_a_book_opened_from_a_disk_says_how_to_search_it(browser):
    page = browser.new_page()
    page.goto((SITE / "search.html").as_uri())
    expect(page.get_by_text("make serve")).to_be_visible()
    page.close()
