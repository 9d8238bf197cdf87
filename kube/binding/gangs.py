"""Keeps a gang's placeholders asked for while it gathers, and shows each to the cluster as a pause pod."""

from functools import partial
from typing import Final, TypeGuard

from ... import api
from ..actions import Denied, Outcome
from ..cluster import group_name_of, has_ended, is_waiting
from ..objects import Pod
from ..translation import Gang, gang_of, pause_pod, placeholder_asks, pod_key, stands_for
from .agenda import Item, Kind
from .apps import Apps
from .binder import Binder
from .context import Context

_ENLARGED: Final = (
    "This pause pod requests more than its task group's minResource, perhaps because of a LimitRange or a webhook. "
    "Its placeholder holds its room without it."
)


def is_timeout(event: api.Event) -> TypeGuard[api.AskWithdrawn]:
    return isinstance(event, api.AskWithdrawn) and event.detail == "placeholder-timeout"


def _fails_with_gang(pod: Pod) -> bool:
    return is_waiting(pod) and not group_name_of(pod)


class Gangs:
    def __init__(self, context: Context, apps: Apps, binder: Binder) -> None:
        self._context, self._apps, self._binder = context, apps, binder
        self.timed_out: set[str] = set()  # The keys of pods whose asks were dropped with their Hard gang.

    async def recall_timeouts(self) -> None:
        """Finds in the journal the pods whose gang failed, and left the state, while no binding ran."""
        context = self._context
        in_gangs = (pod for pod in context.cluster.waiting_pods() if gang_of(pod, context.cluster, context.settings))
        if keys := [key for key in map(pod_key, in_gangs) if not context.mirror.ask(key)]:
            events = await context.link.earlier_events("AskWithdrawn", keys)
            self.timed_out.update(each.key for each in events if is_timeout(each))

    def reconcile_gang(self, app: api.AppView) -> None:
        context = self._context
        waiting = (pod_key(pod) for pod in self._apps.members(app) if is_waiting(pod))
        if app.state == "Failing":  # Its pods are failed first, and then its placeholders are given up.
            for key in list(waiting) or [ask.key for ask in context.mirror.asks(app=app.name)]:
                context.mark_key(key)
        elif app.gang_barrier and not self.timed_out.issuperset(waiting) and (found := self._definition(app)):
            self._ask_for_placeholders(app, *found)

    def _ask_for_placeholders(self, app: api.AppView, gang: Gang, originator: Pod) -> None:
        """Submits those that a gathering gang lacks: all at first, and later any that went with their node."""
        context, item = self._context, Item(Kind.APP, app.name)
        live = sum(group.asked - group.replaced - group.lost for group in app.task_groups.values())
        if live >= sum(group.written.min_member for group in gang.groups.values()):
            return
        for request in placeholder_asks(gang, app.name, originator):
            if context.mirror.ask(request.key):
                continue
            if problem := self._binder.hold(request.key, item) or context.outbox.send(request, item):
                context.reporter.warn(originator, "FailedPlaceholder", problem, once_for=app.name)

    def _definition(self, app: api.AppView) -> tuple[Gang, Pod] | None:
        """Returns the gang, from a pod that describes it as it was submitted. That pod owns new pause pods."""
        for pod in self._apps.members(app):
            gang = gang_of(pod, self._context.cluster, self._context.settings)
            if gang and gang.total == app.gang_total and pod.metadata.deletion_timestamp is None:
                return gang, pod
        return None

    def stands_for(self, pod: Pod, ask: api.AskView | None) -> bool:
        """Says whether a pod is this placeholder's pause pod. One from an earlier placement or gang is not."""
        context = self._context
        if ask is None or not ask.placeholder or context.settings.virtual_placeholders or has_ended(pod):
            return False
        if pod.spec.node_name not in ("", ask.node):
            return False
        if self._apps.namespace_of(ask.app) not in (None, pod.metadata.namespace):
            return False
        return not pod.spec.node_name or self._fits(pod, ask)

    def _fits(self, pod: Pod, ask: api.AskView) -> bool:
        return stands_for(pod, ask.resources, self._context.cluster)

    def reconcile_placeholder(self, ask: api.AskView) -> None:
        context = self._context
        pod = next((each for each in context.roster.claimants(ask.key) if self.stands_for(each, ask)), None)
        if ask.release_requested:
            self._give_up(ask, pod)
        elif pod is None:
            self._create(ask)
        elif is_waiting(pod):
            if ask.state != "allocated":
                context.reporter.waiting(pod, ask.key)
            elif self._fits(pod, ask):
                self._binder.bind(pod, ask)
            else:  # Admission would enlarge a new one in the same way, so this one stays.
                context.reporter.waiting(pod, ask.key, _ENLARGED)

    def _create(self, ask: api.AskView) -> None:
        context, app = self._context, self._context.mirror.app(ask.app)
        if context.settings.virtual_placeholders or not app or context.cluster.grouped_pods(app.name):
            return
        if not (found := self._definition(app)):
            return
        gang, originator = found
        namespace = originator.metadata.namespace
        name_is_taken = any(pod.metadata.namespace == namespace for pod in context.roster.claimants(ask.key))
        if name_is_taken or ask.task_group not in gang.groups:
            return

        async def create() -> Outcome:
            outcome = await context.actions.create_pause_pod(pause_pod(gang, ask.key, originator, context.settings))
            if isinstance(outcome, Denied):
                text = f"A placeholder holds its room without a pause pod, which was refused: {outcome.message}"
                context.reporter.warn(originator, "FailedPlaceholder", text)
            return outcome

        context.calls.start(ask.key, f"create a pause pod for #{ask.seq}", create)

    def _give_up(self, ask: api.AskView, pod: Pod | None) -> None:
        """Confirms a release only once the pause pod is gone, since the real pod is bound right afterwards."""
        context = self._context
        if pod is not None:
            self.delete(pod)
            return
        app = context.mirror.app(ask.app)
        # A failed gang leaves the state with its last placeholder. So its pods are failed first, even across a restart.
        if not (app and app.state == "Failing" and any(map(_fails_with_gang, self._apps.members(app)))):
            context.release(ask, "It has no pause pod any more.")
            self._binder.forget(ask.key)

    def delete(self, pod: Pod) -> None:
        if pod.metadata.deletion_timestamp is None:
            delete = partial(self._context.actions.delete, pod)
            self._context.calls.start(pod_key(pod), "delete a pause pod", delete)
