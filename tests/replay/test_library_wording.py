"""A log must still verify after an upgrade changes the words of a library's errors."""

import pytest
import re2
import yaml
from schedlog.api import open_log
from schedlog.scheduler.core import Engine
from schedlog.scheduler.driver.admission import admit
from schedlog.schemas import requests
from schedlog.schemas.events import ConfigLoaded, NodeAdded, Rejected
from schedlog.schemas.formats import opening
from schedlog.schemas.rendering import request_bytes
from support.forgery import first_of, write_forged

RULE = "{name: provided, filter: {users: ['(a']}}"
BAD_YAML = request_bytes(ConfigLoaded("partitions: [a: b: c"))
BAD_PATTERN = request_bytes(
    ConfigLoaded(f"partitions: [{{name: d, placementrules: [{RULE}], queues: [{{name: root}}]}}]")
)


def answering(raw):
    engine = Engine()
    return [engine.cycle(0, [opening("wall"), NodeAdded("n", {"vcore": 1000})]), engine.cycle(1, [admit(raw)])]


def verifies(log):
    with open_log(log) as opened:
        return opened.verify().ok


def reword_yaml(patch, words="other words"):
    class Loader(yaml.CBaseLoader):
        def get_event(self):
            try:
                return super().get_event()
            except yaml.MarkedYAMLError as error:
                error.problem = words
                raise

    patch.setattr(yaml, "CBaseLoader", Loader)


def reword_re2(patch):
    def fail(*_):
        raise re2.error(b"other words")

    patch.setattr(re2, "compile", fail)


def reword_json(patch):
    def fail(*_, **__):
        raise ValueError("other words")

    patch.setattr(requests, "from_json", fail)


def reword_validation(patch):
    explain = requests._explain
    patch.setattr(requests, "_explain", lambda kind, problem: explain(kind, problem | {"msg": "other words"}))


@pytest.mark.parametrize(
    ("raw", "reword"),
    [
        (BAD_YAML, reword_yaml),
        (BAD_YAML, lambda patch: reword_yaml(patch, "exceeded the nesting depth")),
        (BAD_PATTERN, reword_re2),
        (b"{", reword_json),
        (b'{"type": "NodeRemoved", "node": 1}', reword_validation),
    ],
)
def test_a_log_verifies_when_a_library_changes_its_words(raw, reword, tmp_path, monkeypatch):
    logged = answering(raw)
    log = write_forged(tmp_path / "log", logged)
    reword(monkeypatch)
    assert first_of(answering(raw), Rejected).text != first_of(logged, Rejected).text
    assert verifies(log)


@pytest.mark.parametrize("raw", [BAD_YAML, BAD_PATTERN])
@pytest.mark.parametrize("field", ["text", "reason"])
def test_the_engines_own_words_are_still_compared(raw, field, tmp_path):
    cycles = answering(raw)
    refusal = first_of(cycles, Rejected)
    setattr(refusal, field, "x" + getattr(refusal, field))
    assert not verifies(write_forged(tmp_path / "log", cycles))
