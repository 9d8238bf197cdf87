"""Works out why pods wait, on a mirror of its own, so that the binding never waits for an explanation."""

import re
import time
from collections.abc import Hashable, Iterator, Sequence
from typing import Final, NamedTuple

from .. import api
from .translation.pod_groups import TASK_GROUP_PREFIX

UNSCHEDULABLE: Final = "Unschedulable"  # Autoscalers buy nodes for pods with this reason, and for no others.
SKIPPED: Final = "SchedulingSkipped"
ASK_AGAIN_S: Final = 15
RECOUNT_S: Final = 300
_SLICE_S: Final = 0.05
_SLICES_A_ROUND: Final = 40
_NUMBERS: Final = re.compile(r"\d[\d,.]*( nodes?)?")


class Reason(NamedTuple):
    """The reason and the message of a pod's `PodScheduled` condition."""

    code: str
    text: str


class _Group(NamedTuple):
    """Asks that wait for the same reason."""

    shape: Hashable
    wants_node: bool
    planned_start: int | None  # So that a new start is told at once, and only to the pods that it is for.


class _Answer(NamedTuple):
    reason: Reason
    seq: int
    asked_at: float
    worded_at: float


class Reasons:
    """Asks once for all the asks of an application that are alike, and again only after the log has moved on."""

    def __init__(self, location: str, virtual_placeholders: bool) -> None:
        self._location, self._virtual = location, virtual_placeholders
        self._mirror: api.Mirror | None = None
        self._answers: dict[_Group, _Answer] = {}

    def close(self) -> None:
        if self._mirror:
            self._mirror.close()
        self._mirror = None

    def find(self, keys: Sequence[str]) -> Iterator[dict[str, Reason]]:
        """Yields reasons by key, a short slice of work at a time. Each step blocks, so take it in a thread.

        A round is cut short before its state grows stale. The next one starts with those that it did not reach.
        """
        mirror = self._mirror = self._mirror or api.Mirror(self._location)
        while mirror.poll() and not mirror.caught_up:
            yield {}
        groups = self._grouped(mirror, keys)
        self._answers = {group: answer for group, answer in self._answers.items() if group in groups}
        yield {key: answer.reason for group, answer in self._answers.items() for key in groups[group]}

        due = [group for group in groups if self._is_due(group, mirror.seq)]
        due.sort(key=lambda group: self._answers[group].asked_at if group in self._answers else 0)
        group_of = {groups[group][0]: group for group in due}
        found: dict[str, Reason] = {}
        slices, slice_ends = 0, time.monotonic() + _SLICE_S
        for brief in mirror.why_pending(group_of) if due else ():
            group = group_of[brief.key]
            code = UNSCHEDULABLE if group.wants_node and not brief.over_quota else SKIPPED
            found |= dict.fromkeys(groups[group], self._remember(group, Reason(code, brief.text), mirror.seq))
            if time.monotonic() > slice_ends:
                if (slices := slices + 1) == _SLICES_A_ROUND:
                    break
                yield found
                found, slice_ends = {}, time.monotonic() + _SLICE_S
        yield found

    def _grouped(self, mirror: api.Mirror, keys: Sequence[str]) -> dict[_Group, list[str]]:
        groups: dict[_Group, list[str]] = {}
        gangs: dict[str, bool] = {}
        for key in keys:
            if (ask := mirror.ask(key)) is None or ask.state != "pending":
                continue
            wants_node = ask.demand_reported
            # No autoscaler sees a placeholder that has no pause pod, so the gang's own pods speak for it.
            if ask.task_group and (self._virtual or ask.task_group.startswith(TASK_GROUP_PREFIX)):
                if ask.app not in gangs:
                    members = mirror.asks(app=ask.app)
                    gangs[ask.app] = any(m.placeholder and m.state == "pending" and m.demand_reported for m in members)
                wants_node = wants_node or gangs[ask.app]
            group = _Group(ask.shape, wants_node and not ask.held, mirror.planned_start(key))
            groups.setdefault(group, []).append(key)
        return groups

    def _is_due(self, group: _Group, seq: int) -> bool:
        old = self._answers.get(group)
        return old is None or (old.seq != seq and time.monotonic() - old.asked_at > ASK_AGAIN_S)

    def _remember(self, group: _Group, reason: Reason, seq: int) -> Reason:
        """Keeps the old words for a while if only their numbers changed, since new ones cost a write for every pod."""
        now = worded_at = time.monotonic()
        old = self._answers.get(group)
        if old and now - old.worded_at < RECOUNT_S and _gist(old.reason) == _gist(reason):
            reason, worded_at = old.reason, old.worded_at
        self._answers[group] = _Answer(reason, seq, now, worded_at)
        return reason


def _gist(reason: Reason) -> tuple[str, str]:
    return reason.code, _NUMBERS.sub("", reason.text)
