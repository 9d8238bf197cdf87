"""Starts the pods of a pod group together, as a Hard gang that gathers again whenever it times out.

The pods exist before the gang does, so each placeholder copies one of them and needs no pause pod.
"""

from collections import Counter
from typing import Final, NamedTuple

from msgspec.structs import replace

from ... import api
from ..cluster import GroupName, group_name_of, is_waiting, takes_room
from ..objects import Object, Pod, VolcanoGroup
from ..translation import app_request, ask_request, identity_of, pod_key
from ..translation.pod_groups import choose_members, group_fault, needs_more_than
from .agenda import Item, Kind
from .context import Context

GATHERING_S: Final = 900
# Under the backfill policy a waiting gang holds nothing, and a timeout would only cost it its plan.
_NEVER_S: Final = 10**9
_UNRESERVED: Final = "The PodGroup's minResources is more than its first pods request. Only their room is reserved"


class _Gang(NamedTuple):
    request: api.AppSubmitted
    placeholders: list[api.AskSubmitted]


class _Verdict(NamedTuple):
    """What a group's pods need now: a gang, or to wait for the reason `why`. With neither, they start one by one."""

    gang: _Gang | None = None
    why: str | None = None


class PodGroups:
    """A group is judged as a whole when its application is looked at, and its pods only read that verdict."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._verdicts: dict[str, _Verdict] = {}
        self._stale: set[str] = set()
        self._told: dict[str, str | None] = {}  # Why its waiting pods were last kept out of the application.

    def note(self, pod: Pod) -> None:
        """Call this for a pod that has come, has gone or may need something else."""
        if name := group_name_of(pod):
            self._stale.add(name.app)
            self._context.agenda.mark(Item(Kind.APP, name.app))

    def note_change(self, old: Object | None, new: Object | None) -> None:
        members = [each for each in (old, new) if isinstance(each, Pod) and group_name_of(each)]
        if len(members) < 2 or _standing(members[0]) != _standing(members[1]):
            for pod in members:
                self.note(pod)

    def app_request(self, pod: Pod, name: GroupName) -> api.AppSubmitted | str:
        """Returns the application that a waiting member would start, or else why it must wait."""
        context = self._context
        verdict = self._verdict(name.app)
        if verdict.why:
            return ask_request(pod, context.cluster, context.settings).held or verdict.why
        return verdict.gang.request if verdict.gang else app_request(pod, context.cluster, context.settings)

    def bar(self, app: api.AppView) -> str | None:
        """Says why waiting members must not join their live application."""
        if app.name in self._stale:
            self.reconcile(app.name)
        return self._told.get(app.name) if app.state != "Failing" else "Its gang timed out, and will gather again."

    def reconcile(self, name: str) -> bool:
        """Returns False if no pod group makes this application."""
        context = self._context
        if not context.cluster.grouped_pods(name):
            self._verdicts.pop(name, None)
            self._told.pop(name, None)
            self._stale.discard(name)
            return False
        verdict, app = self._verdict(name), context.mirror.app(name)
        why = verdict.why if app is None else self._reconcile_live(app, verdict)
        if why != self._told.get(name):
            for pod in filter(is_waiting, context.cluster.grouped_pods(name)):
                context.mark_pod(pod)
        self._told[name] = why
        return True

    def _reconcile_live(self, app: api.AppView, verdict: _Verdict) -> str | None:
        """Keeps a gathering gang's placeholders asked for, and ends an application that could start a part of one."""
        context, item = self._context, Item(Kind.APP, app.name)
        if app.state == "Failing":
            return None
        if app.gang_total and not app.gang_barrier:
            self._release_unwanted(app)
        if verdict == _Verdict() and not app.gang_barrier:
            return None
        asks = context.mirror.asks(app=app.name)
        if app.gang_barrier and verdict.gang and _describes(verdict.gang, app, asks):
            for request in verdict.gang.placeholders:
                if not context.mirror.ask(request.key):
                    context.outbox.send(request, item)
            return None
        placed = [ask for ask in asks if ask.state != "pending" and not ask.placeholder]
        pods = filter(None, (context.roster.pod(ask.key) for ask in placed))
        is_whole = any(ask.placeholder and not ask.release_requested for ask in asks)
        if not app.gang_barrier and (is_whole or any(is_waiting(pod) or _runs(pod) for pod in pods)):
            return None  # It has started, so a further pod replaces a member or adds to them.
        if placed:
            for ask in asks:
                if ask.state == "pending":
                    context.release(ask, "Its pod group must gather again")
        else:
            context.outbox.send(api.AppRemoved(app.name, comment="Its pod group must gather again."), item)
        return verdict.why or "Its PodGroup gathers again once its earlier pods have ended."

    def _release_unwanted(self, app: api.AppView) -> None:
        """Gives up the placeholders of members that went just as the gang became whole. No timeout may come."""
        context = self._context
        if all(group.asked == group.replaced + group.lost for group in app.task_groups.values()):
            return
        asks = context.mirror.asks(app=app.name)
        if free := [ask for ask in asks if ask.placeholder and not ask.release_requested]:
            placed = {ask.key for ask in asks if ask.state != "pending"}
            pods = (pod for pod in context.cluster.grouped_pods(app.name) if pod_key(pod) not in placed)
            wanted = {ask_request(pod, context.cluster, context.settings).task_group for pod in pods if is_waiting(pod)}
            for ask in free:
                if ask.task_group not in wanted:
                    context.release(ask, "Its pod has gone.")

    def _verdict(self, app: str) -> _Verdict:
        if app in self._stale or app not in self._verdicts:
            self._verdicts[app] = self._judge(app)
            self._stale.discard(app)
        return self._verdicts[app]

    def _judge(self, app: str) -> _Verdict:
        context = self._context
        cluster, settings = context.cluster, context.settings
        pods = cluster.grouped_pods(app)
        first = min(filter(is_waiting, pods), key=lambda pod: pod.age, default=None)
        if first is None or (name := group_name_of(first)) is None:
            return _Verdict()
        if (group := cluster.pod_group(name)) is None:
            return _Verdict(why=f"{name.source}: {group_fault(first, name, cluster)}")
        # An application has one user, so the pods of another cannot make its gang whole.
        request = app_request(first, cluster, settings)
        waiting = (pod for pod in pods if is_waiting(pod) and identity_of(pod, cluster, settings).user == request.user)
        asks = {pod_key(pod): (pod, ask_request(pod, cluster, settings)) for pod in waiting}
        # Volcano counts a member that has succeeded, and the coscheduling plugin does not.
        started = [pod for pod in pods if _runs(pod) or (name.kind is VolcanoGroup and pod.status.phase == "Succeeded")]
        members = choose_members(group, started, [pod for pod, ask in asks.values() if not ask.held])
        if isinstance(members, str):
            return _Verdict(why=f"{name.source}: {members}")
        placeholders = _placeholders([asks[pod_key(pod)][1] for pod in members])
        total = sum((Counter(each.resources) for each in placeholders), Counter[str]())
        if not started and needs_more_than(group, total):
            context.reporter.warn(first, "SchedulingWarning", _UNRESERVED, once_for=app)
        if len(members) < 2:
            return _Verdict()
        request.gang_total, request.gang_style, request.gang_barrier = api.Amounts(total), "Hard", True
        timeout_s = max(0, group.spec.schedule_timeout_seconds or 0) or GATHERING_S
        request.placeholder_timeout_s = _NEVER_S if context.mirror.policy == "backfill" else timeout_s
        return _Verdict(_Gang(request, placeholders))


def _standing(pod: Pod) -> object:
    """Returns all of a pod that matters to its pod group. A new condition must not have the group judged again."""
    meta = pod.metadata
    return pod.spec, pod.status.phase, meta.labels, meta.annotations, meta.deletion_timestamp


def _runs(pod: Pod) -> bool:
    return takes_room(pod) and pod.metadata.deletion_timestamp is None


def _placeholders(members: list[api.AskSubmitted]) -> list[api.AskSubmitted]:
    counts = Counter[str | None]()
    placeholders: list[api.AskSubmitted] = []
    for ask in members:
        key = f"{ask.app}/{ask.task_group}/{counts[ask.task_group]}"
        placeholders.append(replace(ask, key=key, placeholder=True, time_limit_s=None))
        counts[ask.task_group] += 1
    return placeholders


def _describes(gang: _Gang, app: api.AppView, asks: list[api.AskView]) -> bool:
    """Says whether a gathering application is still the gang that the group's pods make."""
    request, keys = gang.request, {each.key for each in gang.placeholders}
    is_same = (request.gang_total, request.placeholder_timeout_s) == (app.gang_total, app.placeholder_timeout_s)
    return is_same and all(ask.key in keys for ask in asks if ask.placeholder)
