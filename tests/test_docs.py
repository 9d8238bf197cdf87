import re
from pathlib import Path

import pytest
from support import reference

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]


@pytest.mark.parametrize(
    ("name", "generate"), [("commands.md", reference.commands_page), ("events.md", reference.events_page)]
)
def test_generated_pages_are_current(name, generate, request):
    page = DOCS / name
    if request.config.getoption("--rewrite"):
        page.write_text(generate(), encoding="utf-8")
    assert page.read_text(encoding="utf-8") == generate(), "run: pytest tests/test_docs.py --rewrite"


def test_every_command_and_option_has_help():
    unexplained = [
        (path, each.name)
        for path, command in reference.commands()
        for each in (command, *command.params)
        if not each.help
    ]
    assert unexplained == []


def test_the_python_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    examples = re.findall(r"```python\n(.*?)```", (DOCS / "python-api.md").read_text(encoding="utf-8"), re.DOTALL)
    assert examples
    exec(compile("\n".join(examples), "python-api.md", "exec"), {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\(([^)#:]+)(?:#[^)]*)?\)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
