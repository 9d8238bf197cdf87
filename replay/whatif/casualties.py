"""Work that is ended before it has finished, and the part of it that a change is to blame for."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from ...common.times import iso_time
from ...schemas import events as ev
from ...schemas.quantities import json_amounts
from ..lifetimes import ended_with_node

_Subject: TypeAlias = tuple[str | None, str | None]  # An application and a key.


@dataclass(frozen=True, slots=True)
class EndedAsk:
    """`cause` is node-removed, drain-timeout, preempted or, for foreign work, drained. It had run for `ran_s`."""

    key: str
    node: str | None
    resources: dict[str, Any]
    cause: str
    at: str
    ran_s: float


@dataclass(frozen=True, slots=True)
class Casualty:
    """`turned_away` is why the application was rejected when it came back, after a pause, with more asks."""

    app: str
    user: str
    queue: str
    asks: list[EndedAsk]
    turned_away: str | None


@dataclass(frozen=True, slots=True)
class OwnerLoss:
    applications: int
    asks: int


class Blame(NamedTuple):
    apps: list[Casualty]
    by_user: dict[str, OwnerLoss]
    foreign: list[EndedAsk]


class Endings:
    """Follows one simulation. Placeholders do no work, so their ends are left out."""

    def __init__(self) -> None:
        self.early: dict[_Subject, EndedAsk] = {}
        self.turned_away: dict[str, str] = {}
        self.owners: dict[str, tuple[str, str]] = {}  # The user and the queue of each application.
        self._placed_ms: dict[str, int] = {}
        self._preempted: set[str] = set()
        self._foreign: dict[str, tuple[int, ev.ForeignAllocationReported]] = {}  # Since when, and the last report.

    def on_accepted(self, event: ev.AppAccepted) -> None:
        self.owners[event.app] = event.user, event.queue

    def on_app_rejected(self, app: str, text: str) -> None:
        if app in self.owners:
            self.turned_away[app] = text

    def on_allocated(self, event: ev.Allocated) -> None:
        if not event.placeholder:
            self._placed_ms[event.key] = event.time

    def on_preempted(self, event: ev.ReleaseRequested) -> None:
        """The cluster's confirmation need not repeat the reason."""
        if not event.placeholder:
            self._preempted.add(event.key)

    def on_released(self, event: ev.Released) -> bool:
        """True if it ends a real ask early."""
        if event.placeholder:
            return False
        placed_ms = self._placed_ms.pop(event.key)
        if ended_with_node(event):
            cause = event.detail
        elif event.key in self._preempted:
            cause = "preempted"
        else:
            return False
        self._preempted.discard(event.key)
        self.early[event.app, event.key] = _ended(event, cause, placed_ms, event.time)
        return True

    def on_foreign(self, event: ev.ForeignAllocationReported) -> None:
        since_ms, _ = self._foreign.get(event.key, (event.time, event))
        self._foreign[event.key] = since_ms, event

    def on_reported(self, event: ev.ReleaseReported) -> None:
        if event.app is None:
            self._foreign.pop(event.key or "", None)

    def on_node_left(self, event: ev.NodeLeft) -> None:
        cause = "node-removed" if event.reason == "removed" else "drained"
        for since_ms, work in list(self._foreign.values()):
            if work.node == event.node:
                del self._foreign[work.key]
                self.early[None, work.key] = _ended(work, cause, since_ms, event.time)


def _ended(work: ev.Released | ev.ForeignAllocationReported, cause: str, start_ms: int, end_ms: int) -> EndedAsk:
    ran_s = (end_ms - start_ms) / 1000
    return EndedAsk(work.key, work.node, json_amounts(work.resources), cause, iso_time(end_ms), ran_s)


def blame(before: Endings, after: Endings) -> Blame:
    """What the change ends: all that ends early with it, unless it met the same end, and no later, without it."""
    asks: dict[str | None, list[EndedAsk]] = defaultdict(list)
    for subject, ended in after.early.items():
        anyway = before.early.get(subject)
        if anyway is None or anyway.cause != ended.cause or ended.ran_s < anyway.ran_s:
            asks[subject[0]].append(ended)
    turned_away = {app: text for app, text in after.turned_away.items() if app not in before.turned_away}
    names = [app for app in asks | turned_away if app is not None]
    apps = [Casualty(app, *after.owners[app], asks[app], turned_away.get(app)) for app in names]
    apps.sort(key=lambda casualty: -sum(ask.ran_s for ask in casualty.asks))
    owned: dict[str, list[Casualty]] = defaultdict(list)
    for casualty in apps:
        owned[casualty.user].append(casualty)
    by_user = {user: OwnerLoss(len(own), sum(len(each.asks) for each in own)) for user, own in sorted(owned.items())}
    return Blame(apps, by_user, asks[None])
