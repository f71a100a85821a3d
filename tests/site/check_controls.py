"""What a reader clicks, drags and scrolls, at each width and in each colour scheme."""

import io
import re

import numpy as np
import pytest
from matplotlib.image import imread
from playwright.sync_api import expect

from tests.site.pages import BOOK, DESKTOP, NOTEBOOKS, visit

WITH_SLIDERS = [
    name for name in NOTEBOOKS if '"slider"' in (BOOK / f"{name}.ipynb").read_text(encoding="utf-8")
]
SHOWN_FRAME = "slider => [...slider.querySelectorAll('img')].findIndex(frame => !frame.hidden)"
# How far each row's name moves when its table scrolls to the end, and how much of the box it takes.
NAMES_AFTER_SCROLLING = """boxes => boxes.map(box => {
    const name = box.querySelector("tbody tr").cells[0], before = name.getBoundingClientRect();
    box.scrollLeft = box.scrollWidth;
    return [before.left - name.getBoundingClientRect().left, before.width / box.clientWidth];
})"""


def test_the_words_in_a_solutions_bar_open_it(each_view):
    visit(each_view, "/book/04-single-scan.html")
    solution = each_view.locator(".solution").first
    solution.get_by_text("Exercise 4.1").click(position={"x": 170, "y": 15})  # On "Exercise".
    expect(solution).not_to_contain_class("toggle-hidden")
    expect(solution.locator("section p").first).to_be_in_viewport()
    expect(each_view.locator(".solution > .admonition-title a")).to_have_count(0)


@pytest.mark.parametrize("name", WITH_SLIDERS)
def test_a_slow_drag_shows_every_frame_in_order(each_view, name):
    visit(each_view, f"/book/{name}.html")
    sliders, mouse = each_view.locator(".tag_slider").all(), each_view.mouse
    assert sliders
    for slider in sliders:
        slider.locator("input").evaluate(
            "track => track.scrollIntoView({ block: 'center', behavior: 'instant' })"
        )
        track, shown = slider.locator("input").bounding_box(), []
        middle = track["y"] + track["height"] / 2
        mouse.move(track["x"] + 2, middle)
        mouse.down()
        for x in np.linspace(2, track["width"], 30):
            mouse.move(track["x"] + x, middle)
            shown.append(slider.evaluate(SHOWN_FRAME))
            assert slider.locator("input").bounding_box() == track
        mouse.up()
        assert shown == sorted(shown)
        assert set(shown) == set(range(slider.locator("img").count()))


@pytest.mark.parametrize("name", WITH_SLIDERS)
def test_a_slider_has_a_name_and_obeys_the_keyboard(page, name):
    visit(page, f"/book/{name}.html")
    for slider in page.locator(".tag_slider").all():
        label = slider.locator("label.slider span")
        expect(slider.get_by_role("slider", name=re.compile(r"^Set \w+ in"))).to_be_visible()
        expect(slider.locator("input")).to_have_accessible_description(re.compile("slider"))
        before = label.inner_text()
        slider.locator("input").press("Home")
        assert slider.evaluate(SHOWN_FRAME) == 0 and label.inner_text() != before


def test_after_going_back_a_sliders_thumb_and_figure_agree(each_view):
    visit(each_view, "/book/index.html")
    slider = each_view.locator(".tag_slider")
    slider.locator("input").press("End")
    each_view.get_by_role("link", name="the bias that it causes").click()
    each_view.wait_for_url("**/02-bias.html*")
    each_view.go_back()
    each_view.evaluate("window.pageIsSettled")
    assert slider.evaluate(SHOWN_FRAME) == int(slider.locator("input").input_value())


def test_a_figure_offers_to_be_enlarged_and_then_matches_the_page(each_view):
    visit(each_view, "/book/04-single-scan.html")
    figure, dialog = each_view.locator("figure").first, each_view.locator("dialog.enlarged")
    figure.get_by_role("button", name="Enlarge").press("Enter")
    expect(dialog.locator("img")).to_have_attribute(
        "alt", figure.locator("img").get_attribute("alt")
    )
    assert dialog.locator("img").bounding_box()["width"] >= 770
    grey = 255 * imread(io.BytesIO(dialog.screenshot()))[:, :, :3].mean(axis=2)
    paper, border = np.median(grey), grey[len(grey) // 2, 3]
    is_dark = each_view.evaluate("document.documentElement.dataset.theme") == "dark"
    assert max(paper, border) < 40 if is_dark else min(paper, border) > 250
    dialog.click()
    expect(dialog).to_have_count(0)
    figure.locator("img").click()
    expect(dialog).to_be_visible()


def test_a_benchmarks_rows_keep_their_names_and_on_a_desktop_none_scrolls(each_view):
    visit(each_view, "/book/benchmarks.html")
    moves = each_view.eval_on_selector_all(".scrolls:has(table)", NAMES_AFTER_SCROLLING)
    assert bool(moves) == (each_view.viewport_size != DESKTOP)
    assert all(abs(move) <= 1 and fraction < 0.6 for move, fraction in moves), moves


def test_the_verdicts_tables_show_every_column(each_view):
    visit(each_view, "/book/errata.html")
    tables = each_view.locator(".pst-scrollable-table-container:has(a[href*='#claim-'])")
    overflows = tables.evaluate_all("boxes => boxes.map(box => box.scrollWidth - box.clientWidth)")
    assert overflows and max(overflows) <= 1
