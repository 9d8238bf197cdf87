"""Brings the log in line with pods and nodes, one change at a time or after a gap. It does no network I/O."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection
from enum import IntEnum
from functools import partial
from typing import Final, NamedTuple

from ... import api
from ..cluster import has_ended, is_waiting, takes_room
from ..objects import Node, Object, Pod
from ..translation import ending_of, pod_key
from ..translation.nodes import UID_LABEL
from . import times
from .requests import Requests, is_placeholder, task_group
from .summary import Summary
from .swaps import HOLD_MS, Ending, Swaps

# How far reports on a quiet log may lag, and so the most usage that a crash loses of a pod that is gone afterwards.
HEARTBEAT_MS: Final = 5000
_STEPS_PER_SYNC: Final = 2000
_UNSEEN_END: Final = "It was deleted while nothing was recorded."


class _Turn(IntEnum):
    """The order of what happened in the same second. Room is freed before it is taken."""

    END = 0
    NODE_REMOVAL = 1
    NODE = 2
    SUBMISSION = 3
    REPLACED = 4
    BIND = 5
    UPDATE = 6
    END_OF_NEWCOMER = 7


class _Step(NamedTuple):
    time_ms: int
    turn: _Turn
    take: Callable[[], None]


def _is_over(pod: Pod) -> bool:
    return not takes_room(pod) and not is_waiting(pod)


class History:
    """Each step compares an object with the log first, so that seeing the same thing twice records nothing."""

    def __init__(self, recorder: api.Recorder, requests: Requests, summary: Summary) -> None:
        self._recorder, self._requests, self._summary = recorder, requests, summary
        self._swaps = Swaps(recorder)
        self._bound: dict[str, Pod] = {}  # By key, the pods that take room.
        self._awaiting = defaultdict[str, set[str]](set)  # By the name of a node that the log lacks, its pods' keys.
        self._refused: set[str] = set()

    def changed(self, old: Object | None, new: Object | None, now_ms: int, timely: bool = True) -> None:
        """Records a change from a watch, at the time of its receipt, which is more exact than the object's own.

        After an outage a watch brings what it has missed. The object's times are then the better ones.
        """
        late = not timely or now_ms - self._recorder.time_ms > 2 * HEARTBEAT_MS

        def at(own_ms: int) -> None:
            self._at(min(own_ms, now_ms) if late else now_ms, inferred=late)

        if isinstance(new, Node):
            if not (isinstance(old, Node) and _same_node(old, new)):
                at(now_ms if old else new.created_ms)
                self._put_node(new)
        elif isinstance(old, Node):
            at(now_ms)
            self._remove_node(old.metadata.name)
        elif isinstance(pod := new or old, Pod):
            key, over = pod_key(pod), new is None or _is_over(pod)
            logged = self._recorder.ask(key)
            if not logged and not over:
                at(pod.created_ms)
                self._submit(pod, running=bool(pod.spec.node_name))
            elif logged and logged.node is None and pod.spec.node_name:
                at(times.bound_ms(pod))
                self._bind(pod)
            if not over:
                self._update(pod, old if isinstance(old, Pod) else pod, partial(at, now_ms))
            else:
                if logged:
                    at(times.ended_ms(pod))
                self._end(key, pod)

    def keep_up(self, now_ms: int) -> None:
        """Says that nothing else has happened until now."""
        self._release_held(now_ms - HOLD_MS)
        if now_ms - self._recorder.time_ms >= HEARTBEAT_MS and not self._swaps.holding:
            self._at(now_ms)

    def finish(self, now_ms: int | None) -> None:
        """Records what was held back. With a time, the log is known to be true until then."""
        self._release_held(math.inf)
        if now_ms:
            self._at(now_ms)

    def reconcile(self, nodes: Collection[Node], pods: Collection[Pod], now_ms: int, gap: tuple[str, str]) -> None:
        """Records how a list differs from the log, each difference at the time that its object gives.

        What is gone gives no time. It ends where the gap begins, so that nobody is billed for a guess. After other
        changes, call `finish` first.
        """
        recorder = self._recorder
        if is_new := not recorder.seq:
            recorder.at(now_ms)
        else:
            recorder.gap(gap[0], f"{gap[1]} Nothing was seen until {api.iso_time(now_ms)}.")
        since_ms = recorder.time_ms
        self._swaps = Swaps(recorder)
        for each in (self._bound, self._awaiting):
            each.clear()
        listed = {pod_key(pod): pod for pod in pods}
        self._refused &= listed.keys()
        steps = self._node_steps(nodes, pods, since_ms, now_ms) + self._steps_of_gone(listed, since_ms)
        for key, pod in listed.items():
            if not (is_new and _is_over(pod)):
                steps += self._pod_steps(key, pod, math.inf if is_new else since_ms, now_ms)
        steps.sort(key=lambda step: (min(max(step.time_ms, since_ms), now_ms), step.turn, step.time_ms))
        self._requests.note(nodes)
        for number, step in enumerate(steps, 1):
            self._at(min(step.time_ms, now_ms), inferred=True)
            step.take()
            if number % _STEPS_PER_SYNC == 0:
                recorder.sync()
        self._at(now_ms)

    def _node_steps(self, nodes: Collection[Node], pods: Collection[Pod], since_ms: int, now_ms: int) -> list[_Step]:
        recorder, listed = self._recorder, {node.metadata.name: node for node in nodes}
        last_ends = defaultdict[str, int](lambda: since_ms)
        for pod in filter(has_ended, pods):
            last_ends[pod.spec.node_name] = max(last_ends[pod.spec.node_name], times.ended_ms(pod))
        steps: list[_Step] = []
        kept = {name for name in recorder.nodes if name in listed and self._is_logged(listed[name])}
        for name in recorder.nodes:
            if name not in kept:
                # It lasted as long as its last pod, but no longer than until another took its name.
                limit_ms = listed[name].created_ms if name in listed else now_ms
                steps.append(
                    _Step(min(last_ends[name], limit_ms), _Turn.NODE_REMOVAL, partial(self._remove_node, name))
                )
        for name, node in listed.items():
            time_ms = now_ms if name in kept else node.created_ms
            steps.append(_Step(time_ms, _Turn.NODE, partial(self._put_node, node)))
        return steps

    def _is_logged(self, node: Node) -> bool:
        return self._recorder.labels(node.metadata.name).get(UID_LABEL) == node.metadata.uid

    def _steps_of_gone(self, listed: dict[str, Pod], since_ms: int) -> list[_Step]:
        """A placeholder that is gone lasted until a real pod of its task group was bound to its node."""
        recorder, steps = self._recorder, list[_Step]()
        binds = defaultdict[tuple[str | None, str | None, str | None], list[int]](list)
        for key, pod in listed.items():
            if (group := task_group(pod)) and not is_placeholder(pod) and not ((ask := recorder.ask(key)) and ask.node):
                binds[pod.metadata.namespace, group, pod.spec.node_name].append(times.bound_ms(pod))
        for key in recorder.keys:
            if key not in listed and (ask := recorder.ask(key)):
                end = partial(self._end, key, None)
                bound = binds[key.partition("/")[0], ask.task_group, ask.node] if ask.placeholder else None
                steps.append(_Step(bound.pop(), _Turn.REPLACED, end) if bound else _Step(since_ms, _Turn.END, end))
        return steps

    def _pod_steps(self, key: str, pod: Pod, since_ms: float, now_ms: int) -> list[_Step]:
        logged, over = self._recorder.ask(key), _is_over(pod)
        created_ms, bound_ms = pod.created_ms, times.bound_ms(pod)
        ended_ms = times.ended_ms(pod) if over else now_ms
        if over and not logged and (created_ms + times.ROUNDING_MS <= since_ms or ended_ms <= since_ms):
            return []  # It was recorded to its end, or ended before the log began.
        steps: list[_Step] = []
        running = bool(pod.spec.node_name) and not logged and bound_ms + times.ROUNDING_MS <= since_ms
        if logged:
            self._swaps.submitted(key, logged)
        else:
            steps.append(_Step(created_ms, _Turn.SUBMISSION, partial(self._submit, pod, running=running)))
        if pod.spec.node_name and not running and not (logged and logged.node):
            steps.append(_Step(max(created_ms, bound_ms), _Turn.BIND, partial(self._bind, pod)))
        elif logged and takes_room(pod):
            self._bound[key] = pod
        if over:
            turn = _Turn.END_OF_NEWCOMER if steps else _Turn.END
            steps.append(_Step(max(created_ms, bound_ms, ended_ms), turn, partial(self._end, key, pod)))
        elif logged or pod.metadata.deletion_timestamp:
            steps.append(_Step(now_ms, _Turn.UPDATE, partial(self._update, pod)))
        return steps

    def _at(self, time_ms: int, inferred: bool = False) -> None:
        if self._swaps.holding:
            self._release_held(time_ms - HOLD_MS)
        self._recorder.at(time_ms, inferred=inferred)

    def _release_held(self, before_ms: float) -> None:
        for ending in self._swaps.overdue(before_ms):
            if self._recorder.ask(ending.key):
                self._recorder.at(ending.time_ms)
                self._recorder.end(ending.key, ending.comment)

    def _put_node(self, node: Node) -> None:
        name = node.metadata.name
        try:
            self._recorder.put_node(self._requests.node(node))
        except api.BadRequest as error:
            return self._summary.skip("node", name, error)
        for key in sorted(self._awaiting.pop(name, ())):
            if (pod := self._bound.get(key)) and self._recorder.ask(key):
                self._bind(pod)
            elif pod:
                self._submit(pod, running=True)
        return None

    def _remove_node(self, name: str) -> None:
        """Its pods outlive it for a while. If a node takes its name in that time, they are on that one."""
        if name in self._recorder.nodes:
            self._awaiting[name].update(key for key in self._recorder.remove_node(name) if key in self._bound)

    def _has_node(self, key: str, pod: Pod) -> bool:
        """A pod whose node is unknown is kept until the node appears, since each kind has a watch of its own."""
        self._bound[key] = pod
        if (node := pod.spec.node_name) not in self._recorder.nodes:
            self._awaiting[node].add(key)
        return node in self._recorder.nodes

    def _submit(self, pod: Pod, running: bool) -> None:
        key = pod_key(pod)
        if key in self._refused or (running and not self._has_node(key, pod)):
            return
        if pod.metadata.deletion_timestamp and is_placeholder(pod):
            return  # It may have been replaced already.
        submission = self._requests.submission(pod, self._recorder, running)
        try:
            self._recorder.submit(submission.app, submission.ask)
        except api.BadRequest as error:
            self._refused.add(key)
            self._summary.skip("pod", pod.ref, error)
        else:
            self._summary.pod(pod.ref, submission.overlooked)
            if not running and (ask := self._recorder.ask(key)):
                self._swaps.submitted(key, ask)

    def _bind(self, pod: Pod) -> None:
        key = pod_key(pod)
        if (ask := self._recorder.ask(key)) and ask.node is None and self._has_node(key, pod):
            self._swaps.allocate(key, ask, pod.spec.node_name)

    def _update(self, pod: Pod, old: Pod | None = None, at: Callable[[], None] = lambda: None) -> None:
        """Records a new size, new constraints or a preemption. `at` dates them."""
        recorder, key = self._recorder, pod_key(pod)
        if key in self._bound:
            self._bound[key] = pod
        if (ask := recorder.ask(key)) is None:
            return
        try:
            if (size := self._requests.size(pod)) != ask.resources:
                at()
                recorder.resize(key, size)
            if not pod.spec.node_name and (old is None or old.spec != pod.spec):
                at()
                recorder.update(self._requests.update(pod, ask.app, key))
        except api.BadRequest as error:
            self._summary.skip("change", pod.ref, error)
        if ask.node and not ask.preempted and times.preempted_ms(pod) is not None:
            at()
            recorder.preempt(key)
        elif pod.metadata.deletion_timestamp:
            self._swaps.terminating(key, ask)

    def _end(self, key: str, pod: Pod | None) -> None:
        recorder = self._recorder
        self._refused.discard(key)
        if (bound := self._bound.pop(key, None)) and (waiting := self._awaiting.get(node := bound.spec.node_name)):
            waiting.discard(key)
            if not waiting:
                del self._awaiting[node]
        if (ask := recorder.ask(key)) is None:
            return
        ending = Ending(key, recorder.time_ms, ending_of(pod) if pod else _UNSEEN_END)
        if pod and ask.node and times.preempted_ms(pod) is not None:
            recorder.preempt(key)
        elif self._swaps.holds_back(ending, ask):
            return
        recorder.end(key, ending.comment)


def _same_node(old: Node, new: Node) -> bool:
    """Most changes to a node are heartbeats in fields that are not read."""
    return (old.spec, old.status, old.metadata.labels) == (new.spec, new.status, new.metadata.labels)
