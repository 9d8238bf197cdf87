"""Today's release and a made-up later one, side by side in this process, and the files that releases have frozen."""

import json
import shutil
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib import import_module
from unittest.mock import patch

from schedlog.schemas.formats import FORMAT, schema_text
from support.cli import run_cli
from support.data import REPOSITORY
from support.live import wait_until

FROZEN = REPOSITORY / "tests" / "format" / "frozen"


class Release:
    def __init__(self, package):
        self._package = package
        self.api = self.module("api")

    def module(self, name):
        return import_module(f"{self._package}.{name}")

    def cli(self, *arguments, expect=0):
        with patch("support.cli.execute", self.module("cli").execute):
            return run_cli(*arguments, expect=expect)

    def events(self, log, *options):
        return self.cli("events", log, *options, "--json").json_lines

    def play(self, log, scratch, *requests, expect=0):
        (scratch / "more.jsonl").write_text("\n".join(map(json.dumps, requests)))
        return self.cli("run", scratch / "more.jsonl", "--log", log, expect=expect)

    @contextmanager
    def serving(self, log, **options):
        """A live writer, and a client of it."""
        control = self.api.Control()
        with ThreadPoolExecutor(1) as pool:
            writer = pool.submit(self.api.serve, log, control=control, **options)
            try:
                wait_until(lambda: control.wake or (writer.done() and writer.result()), what="the writer")
                with self.api.connect(log) as client:
                    yield client
            finally:
                control.stop()
            writer.result()


TODAY = Release("schedlog")


def later_release(folder):
    """A copy of the source, changed as docs/contributing.md says: the next format gives each input an `urgent`.

    Its checkpoints gain a field too.
    """
    package = folder / "schedlog_later"
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())
    for name in project["tool"]["setuptools"]["package-dir"].values():
        shutil.copytree(REPOSITORY / name, package / name)
    schema = json.loads(schema_text())
    schema["fields"].append({"name": "urgent", "type": ["null", "boolean"], "default": None})
    (package / "schemas" / f"event-{FORMAT + 1}.avsc").write_text(json.dumps(schema))
    _edit(package / "schemas" / "formats.py", f"FORMAT: Final = {FORMAT}\n", f"FORMAT: Final = {FORMAT + 1}\n")
    _edit(package / "schemas" / "base.py", "    sent_at:", "    urgent: bool = False\n    sent_at:")
    _edit(package / "scheduler/core/state.py", "    gang_started:", "    urgent: bool = False\n    gang_started:")
    with patch.object(sys, "path", [*sys.path, str(folder)]):
        (package / "__init__.py").touch()
        later = Release(package.name)
    schema = later.module("scheduler.history.checkpoints").checkpoint_schema()
    (package / "schemas" / f"checkpoint-{FORMAT + 1}.avsc").write_text(schema)
    return later


def _edit(file, old, new):
    text = file.read_text()
    assert text.count(old) == 1, f"{file.name} has changed"
    file.write_text(text.replace(old, new))
