"""The page's server, in a process or on a thread, and real Chromium to look at it."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager

import pytest
import uvicorn
from schedlog import api
from schedlog.web.guard import Guard
from schedlog.web.routes import create_app

LEFT_OUT = "left out: install chromium"
WIDE = {"width": 1440, "height": 900}
_VISIT = """async (href) => {
  document.activeElement.blur();
  scrollTo(0, 0);
  (await import("./route.js")).visit(href);
}"""
_BYTES_SINCE_LAST_ASKED = """() => {
  const entries = performance.getEntriesByType("resource");
  performance.clearResourceTimings();
  return entries.reduce((sum, entry) => sum + entry.transferSize, 0);
}"""


def chromium():
    if found := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome"):
        return found
    if os.environ.get("CI") == "true":
        pytest.fail("CI needs chromium", pytrace=False)
    return pytest.skip(LEFT_OUT)


@contextmanager
def ui_command(log, *arguments, env=None):
    """Gives the link that the command prints. It must stop on Ctrl-C, and never print a traceback."""
    command = [sys.executable, "-m", "schedlog.cli", "ui", str(log), "--port", "0", *arguments]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, env=os.environ | (env or {}), **pipes) as process:
        try:
            link = process.stdout.readline().strip()
            assert link, process.stderr.read()
            yield link
            process.send_signal(signal.SIGINT)
            assert "Traceback" not in (stderr := process.communicate(timeout=60)[1]), stderr
        finally:
            process.kill()


@contextmanager
def serving(log):
    """Gives the link to the same routes, served on a thread. That spares the seconds that a new process takes."""
    with api.TimeMachine(log) as machine, socket.create_server(("127.0.0.1", 0)) as listener:
        host, port = listener.getsockname()
        app = create_app(machine, Guard(host, port, None))
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, lifespan="off"))
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        try:
            yield f"http://{host}:{port}/"
        finally:
            server.should_exit = True
            thread.join()


class Page:
    """A browser tab that notes every console error. By the page's security policy, a request to elsewhere is one."""

    def __init__(self, browser):
        tab = self.tab = browser.new_page(viewport=WIDE, timezone_id="Asia/Tokyo", reduced_motion="reduce")
        tab.set_default_timeout(60_000)
        self.problems = []
        tab.on("console", lambda message: message.type in ("error", "warning") and self.problems.append(message.text))
        tab.on("pageerror", lambda error: self.problems.append(str(error)))
        tab.on("dialog", lambda dialog: self.problems.append(f"a dialog opened: {dialog.message}"))

    def __getattr__(self, name):
        return getattr(self.tab, name)

    @contextmanager
    def checked(self):
        """Fails on any problem that was noted meanwhile, and leaves the tab as it found it."""
        self.tab.evaluate("delete document.hidden")
        self.problems = []
        yield
        # A hidden page does not poll, so it costs nothing while other tests run.
        self.tab.evaluate("Object.defineProperty(document, 'hidden', { value: true, configurable: true }).hidden")
        self.tab.unroute_all()
        if self.tab.viewport_size != WIDE:
            self.tab.set_viewport_size(WIDE)
        assert not self.problems, self.problems

    @contextmanager
    def serving(self, log):
        """Leaves the page before its server stops, or its next poll would fail."""
        with serving(log) as link:
            try:
                yield link
            finally:
                self.tab.goto("about:blank")

    def open(self, link, query=""):
        """Goes there as a link within the page would, if the tab already shows this server's page."""
        if not self.tab.url.startswith(link) or "tz=" in self.tab.url + query:  # Another zone takes a fresh page.
            return self.load(link, query)
        self.tab.evaluate(_VISIT, f"?{query}")
        return self.rest()

    def load(self, link, query=""):
        self.tab.goto(f"{link}?{query}" if query else link)
        self.tab.locator("#now .seq, .failure").first.wait_for()
        return self.rest()

    def rest(self):
        self.tab.locator("[aria-busy]").first.wait_for(state="detached")
        assert self.tab.evaluate(_BYTES_SINCE_LAST_ASKED) < 1_000_000
        return self

    def resize(self, width, height):
        """Waits until the page has been painted at that size."""
        self.tab.set_viewport_size({"width": width, "height": height})
        self.tab.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")

    def rows(self, within="main"):
        lines = self.tab.locator(f"{within} tbody tr")
        return lines.evaluate_all("lines => lines.map(line => [...line.cells].map(cell => cell.innerText.trim()))")

    def forgive(self, text):
        """For a request that a test means to fail."""
        self.problems = [problem for problem in self.problems if text not in problem]
