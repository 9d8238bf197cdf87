import pytest
from playwright.sync_api import expect, sync_playwright
from schedlog import api
from schedlog.projections.audit import whole_log
from support.browser import Page, chromium, ui_command

expect.set_options(timeout=30_000)

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
# Chromium would otherwise emulate a GPU, and start processes for an address bar and for pages that never come.
LEAN = [
    "--disable-gpu",
    "--in-process-gpu",
    "--disable-smooth-scrolling",
    "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup,SpareRendererForSitePerProcess,BackForwardCache,"
    "RenderDocument",
]


@pytest.fixture(scope="package")
def browser():
    """It cannot last longer, since Playwright's event loop would be in the way of other tests' loops."""
    path = chromium()
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET + LEAN)


@pytest.fixture(scope="package")
def shared_tab(browser):
    return Page(browser)


@pytest.fixture
def page(shared_tab):
    """A tab that the tests take turns at, since a new one costs more than most of them."""
    with shared_tab.checked():
        yield shared_tab


@pytest.fixture
def hurried_page(browser):
    """A tab whose clock the test can move on. That cannot be undone, so it is not shared."""
    page = Page(browser)
    page.clock.install()
    with page.context, page.checked():
        yield page


@pytest.fixture
def one_check(monkeypatch):
    """For a test that does not depend on the checks, which take most of an audit's time."""
    checks = whole_log.select_checks(["source-is-consistent"])
    monkeypatch.setattr(whole_log, "select_checks", lambda _: checks)
    monkeypatch.setattr(whole_log, "queries", lambda _: {})


@pytest.fixture(scope="package")
def demo_log(tmp_path_factory):
    return api.demo(tmp_path_factory.mktemp("web") / "demo-log").log


@pytest.fixture(scope="package")
def demo(demo_log):
    """The link to the page of the demo's log."""
    with ui_command(demo_log) as link:
        yield link
