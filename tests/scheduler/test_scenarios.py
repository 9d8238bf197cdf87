"""The scenarios beside this file (see support/golden.py). They are also the golden logs of the engine version."""

from pathlib import Path

import pytest
from schedlog import api
from schedlog.scheduler.core.engine import ENGINE_VERSION
from support import golden
from support.simulation.runner import Referee

FOLDER = Path(__file__).with_name("scenarios")


@pytest.mark.parametrize("path", sorted(FOLDER.rglob("*.txt")), ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_scenario(path, tmp_path, rewrite):
    inputs, _, rest = path.read_text().partition("\n----")
    recorded_under, _, recorded = rest.partition("\n")
    golden.play(inputs + "\n", tmp_path / "log", tmp_path / "lines.jsonl")
    with api.open_log(tmp_path / "log") as log:
        events = list(log.events())
        assert log.verify(strict=True).ok
    Referee().follow(events)
    actual = golden.transcript(events)
    played_under = f" engine {ENGINE_VERSION}, inputs {golden.digest(inputs)}"
    if rewrite and recorded_under != played_under:
        path.write_text(f"{inputs}\n----{played_under}\n{actual}")
    else:
        assert actual == recorded, "Same inputs, other events: if that is meant, raise ENGINE_VERSION and --rewrite."
        assert recorded_under == played_under, "The inputs or the engine version changed: run pytest --rewrite."
