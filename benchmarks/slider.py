"""Times a move of the page's slider: in Chromium until the view is drawn, or with --http until the server has answered.

Each view is first loaded and left until it is warm. The jumps are to random places, so none finds its answer waiting.
The steps are of one event, forward and then back.
"""

import argparse
import json
import random
import shutil
import statistics
import subprocess
import sys
import time
from itertools import accumulate
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import urlopen

from playwright.sync_api import sync_playwright

JUMPS = 20
STEPS = (1, 1, 1, -1, -1, -1)
MOVE = """([notch, button]) => new Promise(done => {
    const [slider, main] = ["slider", "view"].map(id => document.getElementById(id));
    const started = performance.now();
    const watch = new MutationObserver(() => {
        if (main.hasAttribute("aria-busy")) return;
        watch.disconnect();
        requestAnimationFrame(() => setTimeout(() => done(performance.now() - started)));
    });
    watch.observe(main, {attributeFilter: ["aria-busy"]});
    if (button) return document.getElementById(button).click();
    slider.value = notch;
    slider.dispatchEvent(new Event("input"));
})"""
SENT = "performance.getEntries().reduce((sum, entry) => sum + (entry.transferSize ?? 0), 0)"


def rest(page):
    page.locator("#now .seq").first.wait_for(timeout=0)
    page.locator("[aria-busy]").first.wait_for(state="detached", timeout=0)


def in_browser(browser, link, place, rng):
    """Returns the cost of the first visit, and the milliseconds of each jump and of each step."""

    def move(notch, button=None):
        elapsed_ms = page.evaluate(MOVE, [notch, button])
        rest(page)
        assert not page.locator(".failure").count(), page.locator(".failure").first.inner_text()
        return elapsed_ms

    with browser.new_page(viewport={"width": 1440, "height": 900}) as page:
        started = time.perf_counter()
        page.goto(f"{link}?{urlencode(place)}")
        rest(page)
        first = f"{time.perf_counter() - started:.1f} s, {page.evaluate(SENT) / 1000:.0f} KB"
        jumps = [move(notch) for notch in rng.sample(range(1, 1000), JUMPS)]
        return first, jumps, [move(None, "forward" if step > 0 else "back") for step in STEPS]


def through_http(link, questions, rng):
    """Asks for the moment and then the view's own questions, as the page does. Returns what `in_browser` does."""

    def ask(route, **values):
        with urlopen(f"{link.rstrip('/')}/api/{route}?{urlencode(values)}") as answer:
            return json.load(answer)

    def move(seq):
        started = time.perf_counter()
        for route, values in {"moment": {}, **questions}.items():
            ask(route, at=f"#{seq}", **values)
        return 1000 * (time.perf_counter() - started)

    span = ask("span")
    first = f"{move(span['last_seq']) / 1000:.1f} s"
    seqs = rng.sample(range(span["first_seq"], span["last_seq"] - len(STEPS)), JUMPS)
    return first, [*map(move, seqs)], [move(seqs[-1] + by) for by in accumulate(STEPS)]


def views(application, node):
    """Yields each view's address, and the routes that a move in it asks."""
    for view in ("queues", "nodes", "applications", "placeholders", "events"):
        yield {"view": view}, {view: {}}
    yield {"view": "audit"}, {"head": {}}
    longest = {"applications": {"state": "waiting", "by_wait": "true"}}
    yield {"view": "applications", "state": "waiting", "sort": "wait"}, longest
    yield {"view": "events", "type": "Reserved"}, {"events": {"type": "Reserved"}}
    if node:
        yield {"view": "nodes", "node": node}, {"nodes": {}, "node": {"name": node}}
    if application:
        yield {"view": "applications", "app": application}, {"application": {"name": application}}
        yield {"view": "events", "name": application}, {"events": {"name": application}}


def peak_mb(process):
    status = dict(line.split(":", 1) for line in Path(f"/proc/{process.pid}/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) // 1024


def main(options):
    command = [sys.executable, "-m", "schedlog.cli", "ui", options.log, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server, sync_playwright() as playwright:
        try:
            link = server.stdout.readline().strip()
            browser = None if options.http else playwright.chromium.launch(executable_path=shutil.which("chromium"))
            print("| View | First | A jump, median ms | Slowest jump | Slowest step | Server's peak, MB |")
            print("|---|--:|--:|--:|--:|--:|")
            for place, questions in views(options.application, options.node):
                rng = random.Random(query := urlencode(place))
                timings = in_browser(browser, link, place, rng) if browser else through_http(link, questions, rng)
                first, jumps, steps = timings
                figures = (statistics.median(jumps), max(jumps), max(steps), peak_mb(server))
                print(f"| {query} | {first} |", *(f"{figure:.0f} |" for figure in figures), flush=True)
        finally:
            server.terminate()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", metavar="LOG")
    parser.add_argument("application", metavar="APPLICATION", nargs="?", help="adds the views of this application")
    parser.add_argument("--node", help="adds the view of this node")
    parser.add_argument("--http", action="store_true", help="leaves the browser out")
    main(parser.parse_args())
