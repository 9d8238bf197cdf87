import pytest
from playwright.sync_api import expect, sync_playwright
from schedlog import api
from support.browser import Page, chromium, serving

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
    path = chromium()
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=quiet)


@pytest.fixture
def page(browser):
    """Any console error fails the test."""
    with browser.new_context(viewport={"width": 1440, "height": 900}, timezone_id="Asia/Tokyo") as context:
        context.set_default_timeout(60_000)
        opened = Page(context.new_page())
        yield opened
        assert opened.problems == []


@pytest.fixture(scope="module")
def demo_log(tmp_path_factory):
    return api.demo(tmp_path_factory.mktemp("web") / "demo-log").log


@pytest.fixture(scope="module")
def demo(demo_log):
    """The link to the page of the demo's log."""
    with serving(demo_log) as link:
        yield link
