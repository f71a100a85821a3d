"""Each page in Chromium, on a phone and on a desktop."""

from urllib.parse import unquote, urlsplit

import pytest
from playwright.sync_api import expect

from tests.site.pages import DESKTOP, NOTEBOOKS, PAGES, PHONE, SITE, visit

PROSE = """() => {
    const article = document.querySelector("article").cloneNode(true);
    const notProse = "pre, code, mjx-container, .cell_output table";
    article.querySelectorAll(notProse).forEach(e => e.remove());
    return article.textContent;
}"""
# The formulas with a glyph that no scrolling can bring into view.
CLIPPED = """() => [...document.querySelectorAll("article mjx-math")].filter(formula => {
    const glyphs = [...formula.querySelectorAll(":not(mjx-ext) > mjx-c")]
        .map(glyph => glyph.getBoundingClientRect()).filter(glyph => glyph.width);
    for (let box = formula; box.tagName !== "MAIN"; box = box.parentElement) {
        const overflow = getComputedStyle(box).overflowX, edges = box.getBoundingClientRect();
        const scrolls = overflow === "auto", reach = scrolls ? box.scrollWidth : edges.width;
        if (overflow === "visible" && box.tagName !== "ARTICLE") continue;
        const isOut = glyph => glyph.top < edges.top - 0.5 || glyph.bottom > edges.bottom + 0.5
            || glyph.left < edges.left - 1 || glyph.right > edges.left + reach + 1;
        return glyphs.some(isOut);
    }
}).map(formula => formula.parentElement.textContent)"""
# What is wider than its box, with nothing to say so.
UNMARKED = """() => [...document.querySelectorAll("article *")].filter(box =>
    box.scrollWidth > box.clientWidth + 1 + parseFloat(getComputedStyle(box).paddingRight)
    && getComputedStyle(box).overflowX !== "visible"
    && !box.closest("mjx-assistive-mml, mjx-math")
    && !getComputedStyle(box, "::after").content.includes("Scroll")
).map(box => box.outerHTML.slice(0, 200))"""
# The code that says that it scrolls, although its last letter is in view.
FALSE_CUES = """() => [...document.querySelectorAll("article pre.scrolls")].filter(box => {
    const text = new Range();
    text.selectNodeContents(box);
    return text.getBoundingClientRect().right <= box.getBoundingClientRect().right - 1;
}).map(box => box.textContent)"""
UNFOLD = """async () => {
    document.querySelectorAll("article details").forEach(folded => folded.open = true);
    document.querySelectorAll("article .toggle-hidden .admonition-title").forEach(t => t.click());
    await Promise.all(document.getAnimations().map(animation => animation.finished));
    for (let frame = 0; frame < 3; frame++) await new Promise(requestAnimationFrame);
}"""
each_width = pytest.mark.parametrize("size", [PHONE, DESKTOP], ids=["phone", "desktop"])


@pytest.mark.parametrize("name", PAGES)
def test_page(page, address, name):
    visit(page, f"/book/{name}.html")
    expect(page.locator(".math:not(:has(mjx-container)), mjx-merror")).to_have_count(0)
    expect(page.locator("mjx-container [style*='color: red']")).to_have_count(0)
    prose = page.evaluate(PROSE)
    for raw in ("$", "\\", "{glue", "{ref}", "```"):
        assert raw not in prose

    for source, width, alt in page.eval_on_selector_all(
        "article img", "images => images.map(i => [i.src, i.naturalWidth, i.alt])"
    ):
        assert width > 0 and alt and not alt.endswith(".png"), source

    for link in page.eval_on_selector_all("a[href]", "links => links.map(a => a.href)"):
        if link.startswith(address):
            parts = urlsplit(link)
            target = SITE / unquote(parts.path)[1:]
            assert target.is_file(), link
            if parts.fragment:
                html = target.read_text(encoding="utf-8")
                assert f'id="{unquote(parts.fragment)}"' in html, link

    if name in NOTEBOOKS:
        assert page.locator(f"a[download][href$='_sources/book/{name}.ipynb']").count()
    if name[0].isdigit():
        assert page.locator("article a[href^='api.html#skewlearn.']").count()


@each_width
@pytest.mark.parametrize("name", PAGES)
def test_nothing_is_cut_off_and_what_scrolls_says_so(page, name, size):
    page.set_viewport_size(size)
    visit(page, f"/book/{name}.html")
    page.evaluate(UNFOLD)
    assert page.evaluate("document.documentElement.scrollWidth") <= size["width"]
    assert page.evaluate(CLIPPED) == []
    assert page.evaluate(UNMARKED) == []


@pytest.mark.parametrize(
    ("fault", "check"),
    [
        ("span.math { max-width: 3em !important; overflow: hidden !important }", CLIPPED),
        ("div.math mjx-container { margin-top: -1em !important }", CLIPPED),
        (".scrolls::after { content: none !important }", UNMARKED),
    ],
    ids=["an end", "a top", "a cue"],
)
def test_that_check_notices_a_fault(page, fault, check):
    visit(page, "/book/04-single-scan.html")
    page.add_style_tag(content=fault)
    assert page.evaluate(check)


@pytest.mark.parametrize(
    "name", ["05-fourier-experiments", "06-scale-space", "08-windows-and-scales"]
)
def test_code_that_fits_does_not_say_that_it_scrolls(each_view, name):
    visit(each_view, f"/book/{name}.html")
    each_view.evaluate(UNFOLD)
    assert each_view.evaluate(FALSE_CUES) == []


def test_the_tab_has_the_books_title_and_an_icon(page):
    visit(page, "/book/index.html")
    assert page.title().startswith("Walsh Analysis")
    assert page.request.get(page.locator("link[rel=icon]").evaluate("link => link.href")).ok


def test_a_name_links_to_its_api_entry_and_a_mere_namesake_does_not(page):
    visit(page, "/book/changelog.html")
    assert page.locator("article a[href='api.html#skewlearn.datasets.NAMES']").count()
    visit(page, "/book/data-sources.html")
    expect(page.locator("article code", has_text="feature_names")).to_have_count(1)
    expect(page.locator("article a", has_text="feature_names")).to_have_count(0)


def test_the_phones_list_of_sections_closes_on_the_one_chosen(page):
    visit(page, "/book/04-single-scan.html")
    page.locator(".secondary-toggle:visible").first.click()
    page.locator("dialog a:visible", has_text="Where it breaks").click()
    expect(page.locator("dialog[open]")).to_have_count(0)
    expect(page.locator("#where-it-breaks h2")).to_be_in_viewport()


def test_the_phone_menu_leads_to_a_chapter(page):
    page.goto("/book/index.html")
    page.locator(".primary-toggle:visible").first.click()
    page.locator(".bd-docs-nav a:visible", has_text="Resampling").click()
    expect(page.locator("article h1")).to_contain_text("Resampling")


@each_width
def test_each_claim_leads_to_a_box_with_its_verdict_and_its_cell(page, size):
    page.set_viewport_size(size)
    page.goto("/book/errata.html")
    claims = page.eval_on_selector_all(
        "article tr:has(td:first-child a[href*='#claim-'])",
        """rows => rows.map(row => [
            row.querySelector("a").href, ...row.cells[1].innerText.split("\\n")
        ])""",
    )
    assert claims
    for link, verdict, count in claims:
        visit(page, link)
        box = page.locator(".admonition.verdict:target")
        line = box.get_by_text(f"Verdict: {verdict} ({count})")
        expect(line).to_be_in_viewport(ratio=1)
        bar = page.locator(".bd-header-article").bounding_box()
        assert line.bounding_box()["y"] >= bar["y"] + bar["height"], link
        expect(box.locator(".cell_input")).to_contain_text("decide(")
        expect(box.locator(".cell_output")).to_contain_text(f"{verdict}: {count}")
