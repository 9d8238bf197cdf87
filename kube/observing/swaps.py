"""Tells which of YuniKorn's placeholder pods a real pod replaces.

No object says so. YuniKorn deletes the placeholder and then binds the real pod. So the end of a placeholder that a real
pod waits for is held back for a moment, and a bind in that time is taken for its replacement.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Final, NamedTuple

from ... import api

HOLD_MS: Final = 3000


class Ending(NamedTuple):
    key: str
    time_ms: int
    comment: str | None


@dataclass(slots=True)
class _Gang:
    pending_placeholders: set[str] = field(default_factory=set[str])
    pending_real: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))  # By task group.
    given_up: defaultdict[str, dict[str, None]] = field(default_factory=lambda: defaultdict(dict))
    # A gang that was never whole has timed out. Its real pods may run then, but they replace nothing.
    timed_out: bool = False

    @property
    def can_swap(self) -> bool:
        return not self.pending_placeholders and not self.timed_out


class Swaps:
    def __init__(self, recorder: api.Recorder) -> None:
        self._recorder = recorder
        self._gangs: defaultdict[str, _Gang] = defaultdict(_Gang)
        self._held: dict[str, Ending] = {}  # The oldest comes first.

    def submitted(self, key: str, ask: api.RecordedAsk) -> None:
        if ask.task_group and ask.node is None:
            gang = self._gangs[ask.app]
            (gang.pending_placeholders if ask.placeholder else gang.pending_real[ask.task_group]).add(key)

    def terminating(self, key: str, ask: api.RecordedAsk) -> None:
        if ask.placeholder and ask.task_group and ask.node:
            self._gangs[ask.app].given_up[ask.task_group][key] = None

    def holds_back(self, ending: Ending, ask: api.RecordedAsk) -> bool:
        """Takes note of an end. Returns whether it should wait for a bind, in which case `overdue` may give it back."""
        if not ask.task_group:
            return False
        gang = self._gangs[ask.app]
        if ask.node is None:
            gang.timed_out |= ask.placeholder
            self._no_longer_pending(ending.key, ask)
        elif ask.placeholder and not ask.preempted and gang.can_swap and gang.pending_real[ask.task_group]:
            self.terminating(ending.key, ask)
            self._held.setdefault(ending.key, ending)
            return True
        return False

    def allocate(self, key: str, ask: api.RecordedAsk, node: str) -> None:
        """Places an ask, as a swap if it can be one. A placeholder on the same node is the likeliest."""
        replacing: list[str] = []
        if ask.task_group:
            gang = self._gangs[ask.app]
            self._no_longer_pending(key, ask)
            if gang.can_swap and not ask.placeholder:
                live = {each: held for each in gang.given_up[ask.task_group] if (held := self._recorder.ask(each))}
                gang.given_up[ask.task_group] = dict.fromkeys(live)
                replacing = sorted(live, key=lambda each: live[each].node != node)
        self._held.pop(self._recorder.allocate(key, node, replacing=replacing) or "", None)

    def _no_longer_pending(self, key: str, ask: api.RecordedAsk) -> None:
        gang = self._gangs[ask.app]
        gang.pending_placeholders.discard(key)
        gang.pending_real[ask.task_group or ""].discard(key)

    @property
    def holding(self) -> bool:
        return bool(self._held)

    def overdue(self, before_ms: float) -> list[Ending]:
        """Gives back the ends from before this time that no bind has followed, and forgets the gangs that are over."""
        for name in [name for name in self._gangs if self._recorder.app(name) is None]:
            del self._gangs[name]
        due = list(takewhile(lambda ending: ending.time_ms < before_ms, self._held.values()))
        return [self._held.pop(ending.key) for ending in due]
