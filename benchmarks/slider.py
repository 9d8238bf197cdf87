"""Times the page in Chromium, from moving the slider to the view being drawn: slider.py LOG [APPLICATION]

Each view is first loaded and left until it is warm. The moves are to random places, so none finds its answer waiting.
"""

import random
import shutil
import statistics
import subprocess
import sys
import time
from urllib.parse import quote

from playwright.sync_api import sync_playwright

MOVES = 20
MOVE = """notch => new Promise(done => {
    const [slider, main] = ["slider", "view"].map(id => document.getElementById(id));
    const started = performance.now();
    const watch = new MutationObserver(() => {
        if (main.hasAttribute("aria-busy")) return;
        watch.disconnect();
        requestAnimationFrame(() => setTimeout(() => done(performance.now() - started)));
    });
    watch.observe(main, {attributeFilter: ["aria-busy"]});
    slider.value = notch;
    slider.dispatchEvent(new Event("input"));
})"""
SENT = "performance.getEntries().reduce((sum, entry) => sum + (entry.transferSize ?? 0), 0)"


def rest(page):
    page.locator("#now .seq").first.wait_for(timeout=0)
    page.locator("[aria-busy]").first.wait_for(state="detached", timeout=0)


def time_view(browser, link, query):
    page, rng = browser.new_page(viewport={"width": 1440, "height": 900}), random.Random(query)
    started = time.perf_counter()
    page.goto(f"{link}?{query}")
    rest(page)
    first_s, first_kb = time.perf_counter() - started, page.evaluate(SENT) / 1000
    times = []
    for notch in rng.sample(range(1, 1000), MOVES):
        times.append(page.evaluate(MOVE, notch))
        rest(page)
        assert not page.locator(".failure").count(), page.locator(".failure").first.inner_text()
    page.close()
    return f"| {query} | {first_s:.1f} | {first_kb:.0f} | {statistics.median(times):.0f} | {max(times):.0f} |"


def main(log, application=None):
    queries = [f"view={view}" for view in ("queues", "nodes", "applications", "placeholders", "events", "audit")]
    queries += ["view=applications&state=waiting&sort=wait", "view=events&type=Reserved"]
    if application:
        queries += [f"view=applications&app={quote(application)}", f"view=events&name={quote(application)}"]
    command = [sys.executable, "-m", "schedlog.cli", "ui", log, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server, sync_playwright() as playwright:
        try:
            link = server.stdout.readline().strip()
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            print("| View | First, s | Sent at first, KB | A move, median ms | Slowest, ms |\n|---|--:|--:|--:|--:|")
            for query in queries:
                print(time_view(browser, link, query), flush=True)
        finally:
            server.terminate()


if __name__ == "__main__":
    main(*sys.argv[1:])
