"""The built book, served to Chromium. `make site-test` builds it, and runs the checks here."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.servers import serve
from tests.site.pages import DESKTOP, PHONE, SITE


@pytest.fixture(scope="module")
def address():
    with serve(SITE) as site:
        yield site


@pytest.fixture(scope="module")
def browser():
    assert shutil.which("chromium"), "Install Chromium: apt-get install chromium"
    with sync_playwright() as playwright:
        options = ["--disable-background-networking", "--disable-component-update"]
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=options)


@pytest.fixture
def page(browser, address):
    """A phone's window. An error in its console, or a request to outside, fails the test."""
    page, faults = browser.new_page(base_url=address, viewport=PHONE, has_touch=True), []

    def refuse(route):
        faults.append(f"outside request: {route.request.url}")
        route.abort()

    page.route(lambda url: not url.startswith(address), refuse)
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("response", lambda reply: reply.status >= 400 and faults.append(reply.url))
    yield page
    page.close()
    assert faults == []


@pytest.fixture(params=["phone-light", "phone-dark", "desktop-light", "desktop-dark"])
def each_view(page, request):
    """`page`, at each width and in each colour scheme."""
    width, scheme = request.param.split("-")
    page.set_viewport_size({"phone": PHONE, "desktop": DESKTOP}[width])
    page.emulate_media(color_scheme=scheme)
    return page
