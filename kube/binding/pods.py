"""Compares one pod with what the log has under its key, and takes the next step towards making them equal."""

from datetime import UTC, datetime
from functools import partial
from typing import Final

from ... import api
from ..actions import Done, Outcome
from ..cluster import is_ours, is_waiting, takes_room
from ..objects import Pod
from ..translation import (
    ask_request,
    ending_of,
    foreign_request,
    gang_of,
    identity_of,
    size_of,
    time_left_s,
    warnings_of,
)
from .agenda import Item, Kind
from .apps import Apps, Barred
from .binder import Binder
from .budgets import Budgets
from .context import Context, must_leave
from .gangs import Gangs
from .roster import claimed_placeholder

_GANG_TIMEOUT: Final = "ResourceReservationTimeout", "Its gang found no room in time, and its style is Hard."
_PREEMPTED: Final = "The scheduler needs its room, for a queue's guarantee or quota, or for a DaemonSet."


class Pods:
    """Neither side keeps what is in `deleted` and `cancelled`, so whoever sees such a change notes it there."""

    def __init__(self, context: Context, apps: Apps, gangs: Gangs, binder: Binder, budgets: Budgets) -> None:
        self._context, self._apps, self._gangs, self._binder, self._budgets = context, apps, gangs, binder, budgets
        self.deleted: dict[str, Pod] = {}  # A pod's last version says how it ended.
        self.cancelled: set[str] = set()  # Another client of the log, such as an operator, released these keys.

    def reconcile(self, key: str) -> None:
        context = self._context
        pod, ask, last = context.roster.pod(key), context.mirror.ask(key), self.deleted.pop(key, None)
        if ask and ask.placeholder:
            self._gangs.reconcile_placeholder(ask)
            return
        placeholder = pod and claimed_placeholder(pod)
        if pod and placeholder:
            if self._gangs.stands_for(pod, context.mirror.ask(placeholder)):
                self._release(key, ask, "It is a placeholder's pause pod.")
                context.mark_key(placeholder)
                return
            self._gangs.delete(pod)
        if pod and takes_room(pod):
            self._bound(key, pod, ask, is_ours(pod) and not placeholder)
        elif pod and is_waiting(pod) and is_ours(pod) and not placeholder:
            self._unbound(key, pod, ask)
        else:
            self.cancelled.discard(key)
            self._gangs.timed_out.discard(key)
            known = pod or last
            if ask and known and known.status.reason == "DeadlineExceeded":
                context.release(ask, ending_of(known), past_deadline=True)
            else:
                self._release(key, ask, ending_of(known) if known else "Gone from the cluster")

    def unbar(self, app: str) -> None:
        """Looks again at the pods that could not join an application, since it has left."""
        for pod in self._context.roster.members(app):
            if is_waiting(pod):
                self._context.mark_pod(pod)

    def _release(self, key: str, ask: api.AskView | None, comment: str) -> None:
        if ask:
            self._context.release(ask, comment)
        elif self._context.mirror.foreign(key):
            self._context.outbox.send(api.ReleaseReported(key=key, comment=comment), Item(Kind.PLACED, key))

    def _bound(self, key: str, pod: Pod, ask: api.AskView | None, ours: bool) -> None:
        context, node = self._context, pod.spec.node_name
        if key in self.cancelled:
            self._cancel(key, pod)
            ours = False
        if ask and ask.state == "allocated" and ask.node == node:
            self._running(pod, ask)
        elif not context.mirror.node(node):  # Its pods are looked at again if the node appears.
            self._release(key, ask, f"Bound to {node}, which is not a node")
        elif ask and ask.state != "pending":
            context.release(ask, f"Bound to {node} by someone else")
        elif (foreign := context.mirror.foreign(key)) or not ours or not self._restore(key, pod, ask):
            request = foreign_request(pod, context.cluster)
            if ask:
                context.release(ask, f"Bound to {node} by someone else")
            elif not (foreign and foreign.resources == request.resources):  # A pod's node and ports are fixed.
                context.outbox.send(request, Item(Kind.PLACED, key))

    def _restore(self, key: str, pod: Pod, ask: api.AskView | None) -> bool:
        """Reports a pod of ours that arrives bound. Returns False if the log will not have it as an ask."""
        context, item = self._context, Item(Kind.PLACED, key)
        app = context.mirror.app(ask.app) if ask else self._apps.join(pod, item)
        if app is None:
            context.agenda.end_round_with(Kind.PLACED)  # Its node must not open before the ask is in.
            return True
        if isinstance(app, Barred) or app.state == "Failing":
            return False
        request = ask_request(pod, context.cluster, context.settings, originator=self._apps.take_originator(app.name))
        request.app, request.protected = app.name, self._budgets.protects(pod) or None
        request.time_limit_s = time_left_s(pod, datetime.now(UTC))
        return context.outbox.send(request, item) is None

    def _running(self, pod: Pod, ask: api.AskView) -> None:
        self._resize(ask, size_of(pod, self._context.cluster)[0])
        if must_leave(ask):
            self._evict(pod, ask)
        elif ask.protected != (protected := self._budgets.protects(pod)):
            self._context.outbox.send(api.ProtectionChanged(ask.app, ask.key, protected), Item(Kind.PLACED, ask.key))

    def _resize(self, ask: api.AskView, size: dict[str, int]) -> None:
        if size != ask.resources and not ask.partner:  # The end of a swap marks the key.
            self._context.outbox.send(api.AskResized(ask.app, ask.key, size), Item(Kind.PLACED, ask.key))

    def _unbound(self, key: str, pod: Pod, ask: api.AskView | None) -> None:
        if key in self.cancelled:
            self._cancel(key, pod)
        elif key in self._gangs.timed_out:
            self._fail(key, pod)
        elif ask is None or ask.state == "pending":
            self._binder.give_up(key)
            self._pending(key, pod, ask)
        elif must_leave(ask) and self._binder.may_be_bound(pod):
            self._evict(pod, ask)
        elif must_leave(ask):
            self._context.release(ask, "Preempted before it was bound, so it waits again")
        elif ask.state == "allocated":
            self._binder.bind(pod, ask)

    def _pending(self, key: str, pod: Pod, ask: api.AskView | None) -> None:
        context, item = self._context, Item(Kind.WAITING, key)
        app = self._apps.join(pod, item) if ask is None else context.mirror.app(ask.app)
        if app is None:
            return
        if isinstance(app, Barred):
            context.reporter.waiting(pod, key, app.why, has_ask=False)
            return
        if app.state == "Failing":
            self._fail(key, pod)
            return
        request = ask_request(pod, context.cluster, context.settings)
        request.held = request.held or self._binder.hold(key, item)
        problem = None
        if ask is None:
            request.originator = self._apps.take_originator(app.name)
            problem = context.outbox.send(request, item)
            self._warn(pod, app)
        elif (ask.app, ask.task_group) != (request.app, request.task_group):
            context.release(ask, "It names another application or task group now")
        else:
            self._resize(ask, request.resources)
            if not ask.has_constraints_of(request):
                problem = context.outbox.send(_update_to(request), item)
        context.reporter.waiting(pod, key, problem or request.held)

    def _warn(self, pod: Pod, app: api.AppView) -> None:
        context = self._context
        warnings = warnings_of(pod, context.cluster, context.settings)
        if (gang := gang_of(pod, context.cluster, context.settings)) and gang.total != app.gang_total:
            warnings.append(
                f"The pod's task groups make no gang, since the application {app.name} had started without them. "
                "Give each gang an application id of its own"
            )
        queue = identity_of(pod, context.cluster, context.settings).queue
        if queue and not f".{app.queue}".lower().endswith(f".{queue}".lower()):
            warnings.append(
                f"The pod names the queue {queue}, but its application {app.name} is in {app.queue}. "
                "An application's first pod and the placement rules decide the queue"
            )
        for warning in warnings:
            context.reporter.warn(pod, "SchedulingWarning", warning, once_for=app.name)

    def _evict(self, pod: Pod, ask: api.AskView) -> None:
        """The release is confirmed later, when the pod has ended or is gone."""
        context = self._context

        async def evict() -> Outcome:
            if isinstance(outcome := await context.actions.evict(pod, _PREEMPTED), Done):
                context.reporter.preempted(pod, _PREEMPTED)
            return outcome

        if pod.metadata.deletion_timestamp is None:
            context.calls.start(ask.key, "evict", evict)

    def _cancel(self, key: str, pod: Pod) -> None:
        if pod.metadata.deletion_timestamp is None:
            self._context.calls.start(key, "delete", partial(self._context.actions.delete, pod))

    def _fail(self, key: str, pod: Pod) -> None:
        self._context.calls.start(key, "fail", partial(self._context.actions.fail, pod, *_GANG_TIMEOUT))


def _update_to(ask: api.AskSubmitted) -> api.AskUpdated:
    return api.AskUpdated(
        ask.app,
        ask.key,
        required_node=ask.required_node,
        node_selector=ask.node_selector,
        node_terms=ask.node_terms,
        tolerations=ask.tolerations,
        tolerated_effects=ask.tolerated_effects,
        ports=ask.ports,
        held=ask.held,
    )
