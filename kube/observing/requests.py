"""Says what a node or a pod is in the log, whoever schedules it."""

from collections.abc import Iterable
from typing import Final, NamedTuple

from ... import api
from ..cluster import Cluster, group_name_of, is_ours
from ..objects import Node, Pod
from ..settings import Settings
from ..translation import app_request, ask_request, constraints_of, node_request, size_of
from ..translation.gangs import PLACEHOLDER
from ..translation.naming import MAX_NAME_CHARS, TASK_GROUP, Y, explicit_app
from ..translation.nodes import UID_LABEL

_VOLCANO_QUEUE: Final = "scheduling.volcano.sh/queue-name"
_PLACEHOLDER_MARKS: Final = (PLACEHOLDER, f"{Y}placeholder")  # YuniKorn wrote the second before 1.6.


class Submission(NamedTuple):
    """`overlooked` names the fields whose constraints the ask cannot express."""

    app: api.AppSubmitted
    ask: api.AskSubmitted
    overlooked: list[str]


def task_group(pod: Pod) -> str | None:
    return pod.metadata.annotations.get(TASK_GROUP, "")[:MAX_NAME_CHARS] or None


def is_placeholder(pod: Pod) -> bool:
    annotations = pod.metadata.annotations
    return bool(task_group(pod)) and any(annotations.get(mark) == "true" for mark in _PLACEHOLDER_MARKS)


def _app_name(pod: Pod) -> str:
    meta = pod.metadata
    if (named := explicit_app(pod)) and len(named) <= MAX_NAME_CHARS:
        return named
    if group := group_name_of(pod):
        kind, name = "podgroup", group.name
    elif owner := meta.controller:
        kind, name = owner.kind.lower(), owner.name
    else:
        kind, name = "pod", meta.name
    return f"{meta.namespace}/{kind[:MAX_NAME_CHARS]}/{name[:MAX_NAME_CHARS]}"


class Requests:
    """The watched cluster changes on another thread, so only its namespaces are read, each by one look-up."""

    def __init__(self, watched: Cluster, settings: Settings) -> None:
        self._cluster, self._settings = Cluster(), settings
        self._cluster.namespaces = watched.namespaces

    def note(self, nodes: Iterable[Node]) -> None:
        """Learns the resource types that nodes offer. Only a few others are let into a pod's size."""
        for node in nodes:
            self._cluster.put(node)
            self._cluster.remove(node)

    def node(self, node: Node) -> api.NodeAdded:
        self.note([node])
        request = node_request(node, self._cluster)
        request.labels = (request.labels or {}) | {UID_LABEL: node.metadata.uid}
        return request

    def size(self, pod: Pod) -> dict[str, int]:
        return size_of(pod, self._cluster)[0]

    def update(self, pod: Pod, app: str, key: str) -> api.AskUpdated:
        request = api.AskUpdated(app, key, **constraints_of(pod, self._cluster, self._settings).fields())
        request.held = None
        return request

    def submission(self, pod: Pod, recorder: api.Recorder, running: bool) -> Submission:
        """A bound pod gets its constraints too, for a what-if may place it elsewhere."""
        cluster, settings = self._cluster, self._settings
        app, ask = self._app(pod, recorder), ask_request(pod, cluster, settings)
        constraints = constraints_of(pod, cluster, settings)
        for name, value in constraints.fields().items():
            setattr(ask, name, value)
        ask.app, ask.held, ask.node = app.app, None, pod.spec.node_name if running else None
        ask.placeholder = is_placeholder(pod)
        ask.originator = not ask.placeholder and recorder.app(app.app) is None
        return Submission(app, ask, sorted({hold.partition(": ")[0] for hold in constraints.holds}))

    def _app(self, pod: Pod, recorder: api.Recorder) -> api.AppSubmitted:
        """A pod never joins an application of another namespace, which would then pay for it."""
        namespace, app = pod.metadata.namespace, app_request(pod, self._cluster, self._settings)
        if not is_ours(pod):  # Only YuniKorn makes the placeholders that task groups ask for.
            app = api.AppSubmitted(app.app, app.user, app.queue, app.groups, app.tags)
        names = (app.queue, pod.metadata.annotations.get(_VOLCANO_QUEUE))
        if queue := next(filter(None, map(api.queue_path, filter(None, names))), None):
            app.queue = queue
        else:
            app.queue, app.inferred = f"root.{namespace}", True
        app.app = _app_name(pod)
        if recorder.app(f"{namespace}/{app.app}"):
            app.app = f"{namespace}/{app.app}"
        while live := recorder.app(app.app):
            if live.oldest_key is None and (live.user, live.queue) != (app.user, app.queue):
                recorder.end_app(app.app)
            elif live.oldest_key and not live.oldest_key.startswith(f"{namespace}/"):
                app.app = f"{namespace}/{app.app}"
            else:
                break
        return app
