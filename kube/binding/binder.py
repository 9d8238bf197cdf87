"""Binds allocated pods, many at once, each after a last check against the latest objects."""

import asyncio
from typing import Final, NamedTuple

from ... import api
from ..actions import Denied, Done, Unknown
from ..cluster import is_waiting
from ..objects import Pod
from ..translation import misfit, pod_key
from .agenda import Item, Kind
from .back_off import BackOff
from .context import Context, must_leave
from .volumes import NoVolume, Volumes

AT_ONCE: Final = 32


class _Failure(NamedTuple):
    placed_seq: int
    text: str


class Binder:
    """A key is that of an ask, which for a pause pod is not the pod's own.

    A pod is *arriving* at its node from the moment its bind is sent until the watch shows how that ended. The last
    check counts those, or two binds could each find the same room free.
    """

    def __init__(self, context: Context) -> None:
        self._context = context
        self._volumes = Volumes(context)
        self._queue = asyncio.Queue[tuple[str, str]]()
        self._busy: set[str] = set()  # The keys of pods that are queued, being sent, or bound unseen by the watch.
        self._destinations: dict[str, str] = {}
        self._arriving: dict[str, dict[str, Pod]] = {}
        self._failures: dict[str, _Failure] = {}
        self._retries = BackOff(first_s=0.25, longest_s=10)
        self._requeues = BackOff(first_s=0.5, longest_s=120)
        self._holds: dict[str, str] = {}
        queued = context.monitor.gauge("binds_queued", "Allocated pods whose bind has not been sent yet.")
        queued.set_function(self._queue.qsize)
        self._requeued = context.monitor.counter("requeues", "Placements that could not be carried out.")

    def bind(self, pod: Pod, ask: api.AskView) -> None:
        """Has the pod bound to its ask's node. If that has failed, releases the ask, to be submitted again."""
        own_key = pod_key(pod)
        if (failure := self._failures.get(ask.key)) and failure.placed_seq == ask.placed_seq:
            self._context.release(ask, failure.text)
        elif pause_s := self._retries.remaining_s(own_key):
            self._context.agenda.mark_later(Item(Kind.PLACED, ask.key), pause_s)
        elif own_key not in self._busy:
            self._busy.add(own_key)
            self._queue.put_nowait((ask.key, own_key))

    def may_be_bound(self, pod: Pod) -> bool:
        return bool(pod.spec.node_name) or pod_key(pod) in self._destinations

    def hold(self, key: str, item: Item) -> str | None:
        """Says why an ask whose bind failed must not be placed again yet. `item` is looked at when it may."""
        self._failures.pop(key, None)
        if key in self._holds and (pause_s := self._requeues.remaining_s(key)):
            self._context.agenda.mark_later(item, pause_s)
            return self._holds[key]
        self._holds.pop(key, None)
        return None

    def give_up(self, key: str) -> None:
        """Stops counting a pod that has lost its allocation, and whose bind got no reply."""
        if key not in self._busy:
            self._stop_arriving(key)

    def forget(self, key: str) -> None:
        """Call this once the watch shows that a pod no longer waits, or when a placeholder is no longer needed."""
        self._busy.discard(key)
        self._stop_arriving(key)
        self._failures.pop(key, None)
        self._holds.pop(key, None)
        self._volumes.forget(key)

    async def run(self) -> None:
        await asyncio.gather(*(self._work() for _ in range(AT_ONCE)))

    async def _work(self) -> None:
        while True:
            key, own_key = await self._queue.get()
            try:
                if await self._attempt(key, own_key):
                    continue
            except Exception as error:  # One bad pod must not stop the rest.
                self._context.monitor.log.error("bind failed", key=key, problem=repr(error))
                self._retry_later(key, own_key)
            self._busy.discard(own_key)

    async def _attempt(self, key: str, own_key: str) -> bool:
        """Returns whether the pod is bound now."""
        context = self._context
        pod, ask = context.roster.pod(own_key), context.mirror.ask(key)
        if not (pod and is_waiting(pod) and ask and ask.state == "allocated" and ask.node) or must_leave(ask):
            return False  # Whatever changed has marked the key.
        name = ask.node
        node, arriving = context.cluster.nodes.get(name), self._arriving.get(name, {}).values()
        try:
            problem = misfit(pod, node, context.cluster, context.settings, arriving) if node else "the node is gone"
            if not problem and pod.spec.volumes and not self._volumes.are_ready(pod, ask, name):
                return False
        except NoVolume as error:
            problem = str(error)
        if problem:
            self._fail(pod, ask, problem, hold=key in self._requeues)  # Once is the log lagging behind the cluster.
            return False

        self._stop_arriving(own_key)
        self._destinations[own_key] = name
        self._arriving.setdefault(name, {})[own_key] = pod
        outcome = await context.actions.bind(pod, name, ask.placed_seq)
        if isinstance(outcome, Done):
            context.reporter.scheduled(pod, name, ask.placed_seq)
            return True
        if isinstance(outcome, Denied):
            self._fail(pod, ask, outcome.message, hold=True)
            return False
        if not isinstance(outcome, Unknown):  # The pod has changed or gone, and the watch is about to say so.
            self._stop_arriving(own_key)
        self._retry_later(key, own_key)
        return False

    def _retry_later(self, key: str, own_key: str) -> None:
        self._context.agenda.mark_later(Item(Kind.PLACED, key), self._retries.start(own_key))

    def _fail(self, pod: Pod, ask: api.AskView, problem: str, hold: bool) -> None:
        self._stop_arriving(pod_key(pod))
        self._context.mark_key(ask.key)
        if not ((latest := self._context.roster.pod(pod_key(pod))) and is_waiting(latest)):
            return
        text = f"It could not be bound to {ask.node}: {problem[:700].rstrip('.')}."
        self._failures[ask.key] = _Failure(ask.placed_seq, text)
        self._requeues.start(ask.key)
        if hold:
            self._holds[ask.key] = text
        self._requeued.inc()
        self._context.monitor.log.info("requeued", key=ask.key, node=ask.node, problem=problem)

    def _stop_arriving(self, own_key: str) -> None:
        if (node := self._destinations.pop(own_key, None)) is not None:
            del self._arriving[node][own_key]
            if not self._arriving[node]:
                del self._arriving[node]
