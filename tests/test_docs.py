"""The docs are true: examples run, references are current and links lead somewhere. `--rewrite` updates the pages."""

import re
import shutil
from pathlib import Path

import pytest
from schedlog import api
from support import reference, yunikorn
from support.data import REPOSITORY
from support.manual import BLOCK, Reader

DOCS = REPOSITORY / "docs"
README = REPOSITORY / "README.md"
PAGES = [*sorted(REPOSITORY.glob("*.md")), *sorted(DOCS.glob("*.md")), REPOSITORY / "benchmarks" / "README.md"]
BROKER = "kafka://localhost:9092"
YUNIKORN = "http://yunikorn:9080"
# Their other examples are for SQLite or wait for a browser.
PYTHON_ONLY = ("log-format.md", "ui.md")


def text_of(page):
    return page.read_text(encoding="utf-8")


def prose_of(page):
    return BLOCK.sub("", text_of(page))


def assert_current(page, text, rewrite):
    if rewrite:
        page.write_text(text, encoding="utf-8")
    assert text_of(page) == text, "run: pytest tests/test_docs.py --rewrite"


@pytest.fixture(scope="module")
def demo_log(tmp_path_factory):
    log = tmp_path_factory.mktemp("docs") / "demo-log"
    api.demo(log)
    return log


def with_examples():
    for page in PAGES:
        if examples := [block["body"] for block in BLOCK.finditer(text_of(page)) if not block["excuse"]]:
            on_kafka = BROKER in "".join(examples) and page.name not in PYTHON_ONLY
            yield pytest.param(page, id=page.name, marks=[pytest.mark.kafka] * on_kafka)


@pytest.mark.parametrize("page", list(with_examples()))
def test_examples_run_and_print_what_the_page_shows(page, demo_log, tmp_path, monkeypatch, rewrite, request):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(demo_log, "demo-log")
    Path("examples").symlink_to(REPOSITORY / "examples")
    stand_ins = {}
    if request.node.get_closest_marker("kafka"):
        stand_ins[BROKER] = f"kafka://{request.getfixturevalue('kafka_broker')}"
    story = yunikorn.gang_story()
    buffer = yunikorn.Buffer(story.records)
    buffer.dump = story.dump()
    with yunikorn.serving(buffer) as url, Reader(stand_ins | {YUNIKORN: url}) as reader:
        shown = reader.follow(text_of(page), ["python"] if page.name in PYTHON_ONLY else None)
    assert_current(page, shown, rewrite)


@pytest.mark.parametrize(
    ("kind", "body"),
    [
        ("sh", "schedlog verify no-such-log | cat"),
        ("sh", "false"),
        ("python", "assert False"),
        ("yaml", "# queues.yaml\npartitions: 1"),
        ("jsonl", '# day.jsonl\n{"type": "AppRemoved", "app": "unknown"}'),
        ("scala", "1"),
    ],
)
def test_a_wrong_example_fails(kind, body, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(AssertionError):
        Reader({}).follow(f"```{kind}\n{body}\n```\n")


def test_the_reference_of_commands_is_current(rewrite):
    assert_current(DOCS / "commands.md", reference.commands_page(), rewrite)


def test_the_reference_of_events_is_current(rewrite):
    assert_current(DOCS / "events.md", reference.events_page(), rewrite)


def test_the_reference_of_views_is_current(demo_log, rewrite):
    assert_current(DOCS / "views.md", reference.views_page(demo_log), rewrite)


def test_every_command_and_option_has_help():
    unexplained = [
        (path, each.name)
        for path, command in reference.commands()
        for each in (command, *command.params)
        if not each.help
    ]
    assert unexplained == []


def links_of(page):
    """Each link within the repository, as a file and an anchor."""
    for target in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose_of(page)):
        path, _, anchor = target.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


def anchors_of(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(REPOSITORY)))
def test_links_lead_to_files_and_headings(page):
    broken = [
        f"{file}#{anchor}"
        for file, anchor in links_of(page)
        if not file.exists() or (anchor and anchor not in anchors_of(file))
    ]
    assert broken == []


def test_the_readme_links_every_page():
    assert set(PAGES) - {file for file, _ in links_of(README)} == {README}


def test_the_readmes_figures_are_those_of_the_performance_page():
    def figures(text):
        return set(re.findall(r"\d+(?:[,.]\d+)*", text))

    headline = figures(re.search(r"## Speed\n(.*?)\n## ", text_of(README), re.DOTALL)[1])
    assert headline
    assert headline <= figures(text_of(DOCS / "performance.md"))
