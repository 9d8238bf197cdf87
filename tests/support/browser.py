"""A real `schedlog ui` process, and real Chromium to look at it."""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

LEFT_OUT = "left out: install chromium"


def chromium():
    if found := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome"):
        return found
    if os.environ.get("CI") == "true":
        pytest.fail("CI needs chromium", pytrace=False)
    return pytest.skip(LEFT_OUT)


@contextmanager
def serving(log, *arguments, env=None):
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


class Page:
    """A browser tab that notes every console error, and every request that is large or goes elsewhere."""

    def __init__(self, tab):
        self.tab = tab
        self.problems = []
        self.sent_bytes = 0
        tab.on("console", lambda message: message.type in ("error", "warning") and self.problems.append(message.text))
        tab.on("pageerror", lambda error: self.problems.append(str(error)))
        tab.on("dialog", lambda dialog: self.problems.append(f"a dialog opened: {dialog.message}"))
        tab.on("request", lambda request: request.url.startswith(self._origin) or self.problems.append(request.url))

    def __getattr__(self, name):
        return getattr(self.tab, name)

    def open(self, link, query=""):
        self._origin = "/".join(link.split("/")[:3])
        self.tab.goto(f"{link}?{query}" if query else link)
        self.tab.locator("#now .seq, .failure").first.wait_for()
        return self.rest()

    def rest(self):
        self.tab.locator("[aria-busy]").first.wait_for(state="detached")
        sent = self.tab.evaluate("performance.getEntries().reduce((sum, entry) => sum + (entry.transferSize ?? 0), 0)")
        assert sent - self.sent_bytes < 1_000_000
        self.sent_bytes = sent
        return self

    def rows(self, within="main"):
        lines = self.tab.locator(f"{within} tbody tr")
        return lines.evaluate_all("lines => lines.map(line => [...line.cells].map(cell => cell.innerText.trim()))")

    def forgive(self, text):
        """For a request that a test means to fail."""
        self.problems = [problem for problem in self.problems if text not in problem]
