"""Turns changes on either side into marks, and works the marks off in rounds."""

import asyncio
from collections.abc import Iterable
from typing import Final, NoReturn

from ... import api
from ..cluster import group_name_of, is_waiting
from ..objects import ConfigMap, Node, Object, Pod
from ..translation import affected_by, config_text, pod_key
from .agenda import Item, Kind
from .apps import Apps
from .back_off import BackOff
from .binder import Binder
from .budgets import Budgets
from .context import Context
from .gangs import Gangs, is_timeout
from .identity import ACTOR
from .nodes import reconcile_node
from .pod_groups import PodGroups
from .pods import Pods
from .roster import claimed_placeholder

ROUND: Final = 1000  # The most items in a round. Watches and binds wait while one runs.


class Reconciler:
    def __init__(self, context: Context, cluster_id: str) -> None:
        self._context, self._cluster_id, self._mark = context, cluster_id, context.agenda.mark
        self._pod_groups = PodGroups(context)
        self.binder, self._apps, self._budgets = Binder(context), Apps(context, self._pod_groups), Budgets(context)
        self._gangs = Gangs(context, self._apps, self.binder)
        self._pods = Pods(context, self._apps, self._gangs, self.binder, self._budgets)
        self._errors = BackOff(first_s=1, longest_s=300)
        self._last_actor: str | None = None
        backlog = context.monitor.gauge("backlog", "Pods, nodes and applications that are still to be looked at.")
        backlog.set_function(context.agenda.__len__)

    async def start(self) -> None:
        """Call this with the cluster listed, before either side moves on."""
        await self._gangs.recall_timeouts()
        self.mark_everything()

    def mark_everything(self) -> None:
        cluster, mirror = self._context.cluster, self._context.mirror
        self._apps.forget_all()
        self._mark(Item(Kind.CONFIG))
        for budget in cluster.budgets.values():
            self._mark(Item(Kind.BUDGETS, budget.metadata.namespace))
        for pod in cluster.pods.values():
            self._note_pod(pod, exists=True)
            self._pod_groups.note(pod)
        logged = mirror.keys()
        for key in logged:
            if not ((pod := self._context.roster.pod(key)) and is_waiting(pod)):
                self._context.mark_key(key)
        for name in (*cluster.nodes, *(node.name for node in mirror.nodes())):
            self._mark(Item(Kind.NODE, name))
        for app in mirror.apps():
            self._mark(Item(Kind.APP, app.name))

    def on_change(self, old: Object | None, new: Object | None) -> None:
        cluster, changed = self._context.cluster, new or old
        assert changed is not None
        try:
            if isinstance(changed, Pod):
                self._note_pod(changed, exists=new is not None)
                self._pod_groups.note_change(old, new)
            elif isinstance(changed, Node):
                self._mark(Item(Kind.NODE, changed.ref))
            elif isinstance(changed, ConfigMap):
                self._mark(Item(Kind.CONFIG))
            affected = affected_by(old, new, cluster)
            for ref in affected.pods:
                self._note_pod(cluster.pods[ref], exists=True)
                self._pod_groups.note(cluster.pods[ref])
            for name in affected.nodes:
                self._mark(Item(Kind.NODE, name))
            for namespace in affected.namespaces:
                self._budgets.count_soon(namespace)
        except Exception as error:  # One bad object must not stop the watch.
            self._context.monitor.log.error("change failed", name=changed.ref, problem=repr(error))

    def _note_pod(self, pod: Pod, exists: bool) -> None:
        context, key = self._context, pod_key(pod)
        if not (exists and is_waiting(pod)):
            self.binder.forget(key)
        if exists:
            context.mark_pod(pod)
        else:
            self._pods.deleted[key] = pod
            context.mark_key(key)
        apps, placeholders = context.roster.update(pod, exists)
        for app in apps:
            self._mark(Item(Kind.APP, app))
        for placeholder in filter(None, (*placeholders, claimed_placeholder(pod))):
            context.mark_key(placeholder)

    def on_events(self, events: Iterable[api.Event]) -> None:
        context = self._context
        for event in events:
            if isinstance(event, api.Input):
                self._last_actor = event.actor  # An input's consequences follow it directly.
            match event:
                case api.Allocated():
                    context.reporter.placed(event.key)
                    context.mark_key(event.key)
                case api.ReleaseRequested() | api.ReplacementReversed():
                    context.mark_key(event.key)
                case api.Released() | api.AskWithdrawn():
                    self._note_end(event)
                case api.AskSubmitted() if event.placeholder or event.actor != ACTOR:
                    context.mark_key(event.key)
                case api.ForeignAllocationReported() | api.AskResized() | api.AskUpdated() | api.ProtectionChanged():
                    if event.actor != ACTOR:
                        context.mark_key(event.key)
                case api.ReleaseReported() if event.key and event.app is None:
                    context.mark_key(event.key)
                case api.NodeAdded() | api.NodeLeft():
                    self._mark(Item(Kind.NODE, event.node))
                    for pod in context.cluster.pods_on(event.node):
                        context.mark_pod(pod)
                case api.NodeUpdated() | api.NodeCordoned() | api.NodeUncordoned() | api.NodeRecommissioned():
                    if event.actor != ACTOR:
                        self._mark(Item(Kind.NODE, event.node))
                case api.AppSubmitted():
                    self._apps.note_submitted(event)
                    self._mark(Item(Kind.APP, event.app))
                case api.AppStateChanged() if event.state not in ("Completed", "Failed"):
                    self._mark(Item(Kind.APP, event.app))
                case api.AppStateChanged() | api.AppLeft():
                    self._apps.forget(event.app)
                    self._pods.unbar(event.app)
                    self._mark(Item(Kind.APP, event.app))
                case api.ConfigLoaded():
                    # Nothing checks a ConfigMap as it is applied, and a max of `cpu` would silently limit nothing.
                    warnings = context.mirror.config_warnings()
                    say = context.monitor.log.warning if warnings else context.monitor.log.info
                    say("config loaded", seq=event.seq, warnings=warnings)
                    context.outbox.retry_applications()
                case api.PolicyChanged():
                    context.outbox.retry_applications()
                    for pod in context.cluster.waiting_pods():
                        self._pod_groups.note(pod)
                case _:
                    pass

    def _note_end(self, event: api.Released | api.AskWithdrawn) -> None:
        context = self._context
        self._mark(Item(Kind.APP, event.app))
        for pause_pod in context.roster.claimants(event.key):
            context.mark_pod(pause_pod)
        if pod := context.roster.pod(event.key):
            context.mark_pod(pod)
            by_another = event.detail != "node-removed" and self._last_actor != ACTOR
            if is_timeout(event) and not group_name_of(pod):
                self._gangs.timed_out.add(event.key)
            elif isinstance(event, api.Released) and (by_another or event.detail == "drain-timeout"):
                self._pods.cancelled.add(event.key)

    async def run(self) -> NoReturn:
        context = self._context
        while True:
            if not context.agenda:
                context.monitor.become("scheduling")
                context.agenda.has_news.clear()
                await context.agenda.has_news.wait()
            for item in context.agenda.take(ROUND):
                try:
                    self._reconcile(item)
                except Exception as error:  # One bad object must not stop the rest.
                    context.monitor.log.error("reconcile failed", name=item.name, problem=repr(error))
                    context.agenda.mark_later(item, self._errors.start(item))
            await context.outbox.flush()
            await asyncio.sleep(0)

    def _reconcile_app(self, name: str) -> None:
        app = self._context.mirror.app(name)
        is_going = app is not None and self._apps.remove_if_deserted(app)
        if not self._pod_groups.reconcile(name) and app and app.gang_total and not is_going:
            self._gangs.reconcile_gang(app)

    def _reconcile(self, item: Item) -> None:
        context = self._context
        match item.kind:
            case Kind.PLACED | Kind.WAITING:
                self._pods.reconcile(item.name)
            case Kind.NODE:
                reconcile_node(context, item.name, self._cluster_id)
            case Kind.APP:
                self._reconcile_app(item.name)
            case Kind.BUDGETS:
                self._budgets.count(item.name)
            case Kind.CONFIG:
                if (text := config_text(context.cluster, context.settings)) and text != context.mirror.config_text:
                    context.outbox.send(api.ConfigLoaded(text), item)
