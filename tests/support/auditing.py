"""Good logs to edit into bad ones, and the audit's word on them."""

import copy
import tempfile
from pathlib import Path

from msgspec import structs
from schedlog import api
from support import golden
from support.forgery import write_forged
from support.journals import read_events

SCENARIOS = Path(__file__).parents[1] / "scheduler" / "scenarios"
_REFERENCES = ("ask_seq", "cause_seq", "partner_seq")


def play_scenario(name, folder):
    """`name` is such as `incidents/node-name-reused`. Returns the log."""
    folder = Path(tempfile.mkdtemp(dir=folder))
    inputs = (SCENARIOS / f"{name}.txt").read_text().partition("\n----")[0] + "\n"
    golden.play(inputs, folder / "log", folder / "scenario.jsonl")
    return folder / "log"


def audit(log, *checks):
    with api.open_log(log) as opened:
        return opened.audit(checks or None)


def faults(report):
    return [(check.name, fault.seq, fault.message) for check in report.checks for fault in check.faults.listed]


def like(event, kind=None, **changes):
    """A new event with the same fields, as far as `kind` has them."""
    kind = kind or type(event)
    fields = {name: value for name, value in structs.asdict(event).items() if name in kind.__struct_fields__}
    return kind(**{**fields, "seq": 0, **changes})


class Forgery:
    """A copy of a log's events to edit. Writing numbers them again in place, and references follow."""

    def __init__(self, log, folder):
        self.events = [copy.copy(event) for cycle in read_events(log) for event in cycle]
        self._folder = folder

    def all(self, kind, **fields):
        of_kind = (event for event in self.events if event.type == kind)
        return [event for event in of_kind if all(getattr(event, name) == value for name, value in fields.items())]

    def find(self, kind, nth=0, **fields):
        return self.all(kind, **fields)[nth]

    def index(self, event):
        return next(index for index, each in enumerate(self.events) if each is event)

    def next(self, event, kind="CycleCommitted", **fields):
        """The first such event after this one."""
        return next(each for each in self.all(kind, **fields) if self.index(each) > self.index(event))

    def drop(self, *events):
        for event in events:
            del self.events[self.index(event)]

    def insert(self, event, *, after=None, before=None):
        """The event takes its neighbour's time."""
        event.time = (after or before).time
        self.events.insert(self.index(after) + 1 if after else self.index(before), event)
        return event

    def move(self, event, **where):
        self.drop(event)
        return self.insert(event, **where)

    def cut(self, event):
        """Ends the log with this event's cycle."""
        del self.events[self.index(self.next(event)) + 1 :]

    def write(self):
        renumbered = {event.seq: seq for seq, event in enumerate(self.events, 1) if event.seq}
        cycles = [[]]
        for event in self.events:
            for name in _REFERENCES:
                if (seq := getattr(event, name, None)) in renumbered:
                    setattr(event, name, renumbered[seq])
            cycles[-1].append(event)
            if event.type == "CycleCommitted":
                cycles.append([])
        return write_forged(Path(tempfile.mkdtemp(dir=self._folder)) / "log", cycles[:-1])

    def assert_caught(self, check, event, words=""):
        """The check's first fault is at this event, and one of those there has these words."""
        found = faults(audit(self.write(), check))
        assert found and found[0][1] == event.seq, (event, found)
        assert any(words in message for _, seq, message in found if seq == event.seq), found
