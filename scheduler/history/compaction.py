"""Chooses the events that a checkpoint retains: those that still concern something live.

The state alone would do for deciding on. The views, the audit and `why` also need to know how each live thing came
to be. `verify` makes each checkpoint again, so this choice is part of the format.

It works like a garbage collector. Each event is filed in the story of one thing, such as an ask or a node, which is
known by the seq of its first event. A story has a few slots, and a later event takes the slot of an earlier one, so it
stays short however long the thing lives. The stories of live things are retained, and so are those that they refer to.
A story is retained with its end, so whatever a dead thing held adds up to nothing.

Compacting in steps must give what compacting at once gives. So a rule may refer only to what is live at its event,
and may remember only what retained events would tell it again.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, Final

from ...schemas import events as ev
from ..core import State

# A gang's ended placeholders are its history, but an application may go through them for years.
ENDED_PLACEHOLDERS: Final = 1_000

_LOG: Final = 0  # The story of the log itself.


def compact(events: Iterable[ev.Event], state: State) -> list[ev.Event]:
    """Returns the events to retain, in order. `state` stands at the commit that follows them."""
    stories = _Stories()
    for event in events:
        if rule := _RULES.get(event.__class__):
            rule(stories, event)
    return stories.reachable(stories.live(state))


class _Stories:
    """Files events in stories. The rules take any event that has the fields which they read."""

    def __init__(self) -> None:
        self._slots: defaultdict[Hashable, dict[Hashable, Any]] = defaultdict(dict)
        # By an event's seq, the stories that it refers to.
        self._needs: defaultdict[int, list[Hashable]] = defaultdict(list)
        # The latest story of each name. One that is missing gives the log's, which only a forged log can need.
        self._apps: defaultdict[str, int] = defaultdict(int)
        self._named: defaultdict[Hashable, int] = defaultdict(int)
        self._first_asks: dict[int, int] = {}
        self._ended_placeholders: defaultdict[int, list[int]] = defaultdict(list)
        self._victims: defaultdict[int, list[int]] = defaultdict(list)
        self._draining: set[int] = set()

    def live(self, state: State) -> Iterator[Hashable]:
        """Yields the stories that are retained for their own sake."""
        named = self._named
        yield _LOG
        yield "gaps", state.time  # The next cycle may have the same time, and find an application.
        yield from (named["node", name] for name in state.nodes)
        yield from (named["foreign", key] for key in state.foreign)
        yield from (key.seq for key in state.keys.values())
        yield from (timer.seq for timer in state.timers.values())
        yield from (plan.seq for plan in state.plans.values())
        for path, queue in state.queues.items():
            yield named["queue", path]
            yield from (named["limit", path, user, None] for user in queue.user_limits)
            yield from (named["limit", path, None, group] for group in queue.group_limits)
        for app in state.apps.values():
            yield app.seq
            yield self._first_asks.get(app.seq, _LOG)  # A Slurm job's wait counts from it.
            yield from self._ended_placeholders.get(app.seq, [])[-ENDED_PLACEHOLDERS:]
        for ask in state.asks.values():
            yield ask.seq
            if ask.victims is not None:
                yield from self._victims[named["preemption", ask.seq]]

    def reachable(self, roots: Iterable[Hashable]) -> list[ev.Event]:
        retained: dict[int, ev.Event] = {}
        stack = list(roots)
        while stack:
            for event in self._slots.pop(stack.pop(), {}).values():
                retained[event.seq] = event
                stack += self._needs.get(event.seq, ())
                if partner := getattr(event, "partner_seq", None):
                    stack.append(partner)
        return [retained[seq] for seq in sorted(retained)]

    def _file(self, story: Hashable, event: ev.Event, detail: Hashable = None) -> None:
        """An event takes the slot of the story's last one of its type, unless they differ in `detail`."""
        self._slots[story][event.__class__ if detail is None else (event.__class__, detail)] = event

    def _open(self, event: ev.Event, *name: Hashable) -> None:
        self._named[name] = event.seq
        self._file(event.seq, event)

    def of_log(self, event: ev.Event) -> None:
        self._file(_LOG, event)

    def loss(self, event: ev.LossAccepted) -> None:
        self._file(_LOG, event, event.seq)

    def gap(self, event: ev.Gap) -> None:
        """The log also keeps its last gap, so that `why` can say that history is missing."""
        self.discrepancy(event)
        self.of_log(event)

    def discrepancy(self, event: ev.Gap | ev.Discrepancy) -> None:
        """The gaps and discrepancies of one time are a story, which is known by that time."""
        self._file(("gaps", event.time), event)

    def config(self, event: ev.ConfigLoaded) -> None:
        self._file(_LOG, event)
        self._open(event, "config")

    def queue(self, event: ev.QueueConfigured) -> None:
        self._setting(event, ("queue", event.queue), ("max", "guaranteed", "max_apps"))

    def limit(self, event: ev.LimitSet) -> None:
        self._setting(event, ("limit", event.queue, event.user, event.charged_group), ("max", "max_apps"))

    def _setting(self, event: ev.QueueConfigured | ev.LimitSet, name: Hashable, quota: tuple[str, ...]) -> None:
        """Keeps the latest settings, and the event since which the quota has held, with the config behind each."""
        story = self._named.setdefault(name, event.seq)
        before = self._slots[story].get(event.__class__)
        if before is None or any(getattr(before, field) != getattr(event, field) for field in quota):
            self._file(story, event, "quota")
        self._file(story, event)
        if event.cause_seq == self._named["config",]:
            self._needs[event.seq].append(self._named["config",])

    def queue_removed(self, event: ev.QueueRemoved) -> None:
        self._named.pop(("queue", event.queue), None)

    def limit_removed(self, event: ev.LimitRemoved) -> None:
        self._named.pop(("limit", event.queue, event.user, event.charged_group), None)

    def of_queue(self, event: ev.TemplateSet | ev.QuotaEnforced) -> None:
        self._file(self._named["queue", event.queue], event)

    def node_added(self, event: ev.NodeAdded) -> None:
        self._open(event, "node", event.node)

    def of_node(self, event: Any) -> None:
        self._file(self._named["node", event.node], event)

    def node_updated(self, event: ev.NodeUpdated) -> None:
        for field in ("resources", "labels", "taints"):
            if getattr(event, field) is not None:
                self._file(self._named["node", event.node], event, field)

    def drain(self, event: ev.NodeDecommissionRequested) -> None:
        """A repeated request has its own timeout, which counts from the first."""
        if (story := self._named["node", event.node]) not in self._draining:
            self._draining.add(story)
            self._file(story, event, "start")
        self._file(story, event)

    def drain_cancelled(self, event: ev.NodeRecommissioned) -> None:
        self._draining.discard(self._named["node", event.node])
        self.of_node(event)

    def foreign(self, event: ev.ForeignAllocationReported) -> None:
        self._open(event, "foreign", event.key)

    def on_its_own(self, event: ev.TimerSet | ev.KeyTrusted) -> None:
        self._file(event.seq, event)

    def timer_fired(self, event: ev.TimerFired) -> None:
        if event.app is not None:
            self._file(self._apps[event.app], event, event.reason)

    def app_submitted(self, event: ev.AppSubmitted) -> None:
        self._open(event, "submission", event.app)

    def app_accepted(self, event: ev.AppAccepted) -> None:
        self._apps[event.app] = event.seq
        self._file(event.seq, event)
        self._needs[event.seq].append(self._named.pop(("submission", event.app), _LOG))
        if event.inferred:  # If an import found it at a gap, it may have run before, and its wait is unknown.
            self._needs[event.seq].append(("gaps", event.time))

    def of_app(self, event: Any) -> None:
        self._file(self._apps[event.app], event)

    def app_state(self, event: ev.AppStateChanged) -> None:
        story = self._apps[event.app]
        self._slots[story].setdefault(("first", event.state), event)
        self._file(story, event, event.state)

    def group(self, event: ev.GroupCharged) -> None:
        self.of_app(event)
        self._open(event, "group", self._apps[event.app])

    def ask_submitted(self, event: ev.AskSubmitted) -> None:
        if event.ask_seq != event.seq:
            self._file(event.ask_seq or event.seq, event, "repeat")
            return
        app = self._apps[event.app]
        self._first_asks.setdefault(app, event.seq)
        self._open(event, "ask", event.key)
        self._needs[event.seq] += app, self._named.get(("group", app), _LOG)  # Its wait counts for the group of then.

    def ask_updated(self, event: ev.AskUpdated) -> None:
        """Each update is also a story of its own, so that a reservation can refer to the one in force."""
        ask = self._named["ask", event.key]
        self._file(ask, event)
        self._open(event, "update", ask)

    def protection(self, event: ev.ProtectionChanged) -> None:
        """Keeps the protection with which the ask was asked back, and the last."""
        ask = self._named["ask", event.key]
        self._file(ask, event, ev.ReleaseRequested in self._slots[ask])

    def of_ask(self, event: Any) -> None:
        self._slots[event.ask_seq][event.__class__] = event

    def ask_ended(self, event: ev.Released | ev.AskWithdrawn) -> None:
        self.of_ask(event)
        if event.placeholder:
            self._ended_placeholders[self._apps[event.app]].append(event.ask_seq)

    def resized(self, event: ev.Resized) -> None:
        """Keeps the size with which the ask was placed, that with which it was asked back, and the last."""
        self._file(event.ask_seq, event, (event.node is None, ev.ReleaseRequested in self._slots[event.ask_seq]))

    def swap(self, event: Any) -> None:
        """A placeholder has one swap at most, so its story has that swap whole."""
        self.of_ask(event)
        self._file(event.partner_seq, event)
        self._needs[event.seq].append(event.ask_seq)

    def release_requested(self, event: ev.ReleaseRequested) -> None:
        self.of_ask(event)
        if event.reason == ev.PREEMPTED_BY_SCHEDULER and event.partner_seq:
            preemption = self._named["preemption", event.partner_seq]
            self._needs[event.seq].append(preemption)
            self._victims[preemption].append(event.ask_seq)

    def reserved(self, event: ev.Reserved) -> None:
        """Each reservation and each preemption is a story of its own, so that none is retained without its end."""
        self.of_ask(event)
        self._open(event, "reservation", event.ask_seq)
        self._needs[event.seq] += event.seq, self._named.get(("update", event.ask_seq), _LOG)

    def unreserved(self, event: ev.Unreserved) -> None:
        self._file(self._named["reservation", event.ask_seq], event)

    def preemption(self, event: ev.PreemptionStarted) -> None:
        self.of_ask(event)
        self._open(event, "preemption", event.ask_seq)
        self._needs[event.seq] += event.seq, self._named["reservation", event.ask_seq]

    def preemption_lapsed(self, event: ev.PreemptionLapsed) -> None:
        self._file(self._named["preemption", event.ask_seq], event)

    def planned(self, event: ev.StartPlanned) -> None:
        """Keeps the event that made a leaf's plan, which gives its age, and the last change."""
        story = self._named.setdefault(("plan", event.queue), event.seq)
        self._file(story, event, story == event.seq)

    def plan_dropped(self, event: ev.PlanDropped) -> None:
        """A job whose plan made no progress gets none for a while, so its own story keeps that event."""
        self._named.pop(("plan", event.queue), None)
        if event.reason == "no-progress":
            self._file(event.ask_seq or self._apps[event.app], event)


# An event of any other type is never retained.
_RULES: Final[dict[type[ev.Event], Callable[[_Stories, Any], None]]] = {
    ev.LogOpened: _Stories.of_log,
    ev.FormatChanged: _Stories.of_log,
    ev.ClockShifted: _Stories.of_log,
    ev.LossAccepted: _Stories.loss,
    ev.Gap: _Stories.gap,
    ev.Discrepancy: _Stories.discrepancy,
    ev.ConfigLoaded: _Stories.config,
    ev.PartitionConfigured: _Stories.of_log,
    ev.PolicyChanged: _Stories.of_log,
    ev.QueueConfigured: _Stories.queue,
    ev.QueueRemoved: _Stories.queue_removed,
    ev.TemplateSet: _Stories.of_queue,
    ev.QuotaEnforced: _Stories.of_queue,
    ev.LimitSet: _Stories.limit,
    ev.LimitRemoved: _Stories.limit_removed,
    ev.NodeAdded: _Stories.node_added,
    ev.NodeUpdated: _Stories.node_updated,
    ev.NodeCordoned: _Stories.of_node,
    ev.NodeUncordoned: _Stories.of_node,
    ev.NodeDecommissionRequested: _Stories.drain,
    ev.NodeRecommissioned: _Stories.drain_cancelled,
    ev.NodeRemoved: _Stories.of_node,
    ev.ForeignAllocationReported: _Stories.foreign,
    ev.KeyTrusted: _Stories.on_its_own,
    ev.TimerSet: _Stories.on_its_own,
    ev.TimerFired: _Stories.timer_fired,
    ev.AppSubmitted: _Stories.app_submitted,
    ev.AppAccepted: _Stories.app_accepted,
    ev.AppStateChanged: _Stories.app_state,
    ev.GroupCharged: _Stories.group,
    ev.AppTagsChanged: _Stories.of_app,
    ev.AppRemoved: _Stories.of_app,
    ev.AppLeft: _Stories.of_app,
    ev.AskSubmitted: _Stories.ask_submitted,
    ev.AskUpdated: _Stories.ask_updated,
    ev.ProtectionChanged: _Stories.protection,
    ev.DemandReported: _Stories.of_ask,
    ev.Resized: _Stories.resized,
    ev.Reserved: _Stories.reserved,
    ev.Unreserved: _Stories.unreserved,
    ev.PreemptionStarted: _Stories.preemption,
    ev.PreemptionLapsed: _Stories.preemption_lapsed,
    ev.StartPlanned: _Stories.planned,
    ev.PlanDropped: _Stories.plan_dropped,
    ev.ReplacementStarted: _Stories.swap,
    ev.ReplacementConfirmed: _Stories.swap,
    ev.ReplacementReversed: _Stories.swap,
    ev.Allocated: _Stories.of_ask,
    ev.ReleaseRequested: _Stories.release_requested,
    ev.Released: _Stories.ask_ended,
    ev.AskWithdrawn: _Stories.ask_ended,
}
