"""The latest copy of each watched object, with the indexes that keep look-ups from scanning all pods."""

from collections.abc import Collection, Iterator
from typing import Any, Final, NamedTuple, TypeVar

import msgspec

from .objects import (
    Attachment,
    Budget,
    Claim,
    ConfigMap,
    CoschedulingGroup,
    CsiDriver,
    CsiNode,
    DaemonSet,
    Namespace,
    Node,
    Object,
    Pod,
    PodGroup,
    PriorityClass,
    StorageClass,
    VolcanoGroup,
    Volume,
)
from .objects.pods import PeerTerm

_T = TypeVar("_T", bound=Object)
_Index = dict[str, dict[str, _T]]  # From a key to the objects that have it, each under its `ref`.

OUR_NAMES: Final = ("schedlog", "yunikorn")
POD_GROUP_LABEL: Final = "scheduling.x-k8s.io/pod-group"
POD_GROUP_ANNOTATIONS: Final = ("scheduling.k8s.io/group-name", "scheduling.volcano.sh/group-name")
_BUILT_IN_TYPES: Final = ("vcore", "memory", "pods", "ephemeral-storage")
_MOST_UNOFFERED_TYPES: Final = 32
_LONGEST_NAME: Final = 254  # One more than any object's, so a name that is cut here finds none.
_EVERYWHERE: Final = "*"


def is_ours(pod: Pod) -> bool:
    return pod.spec.scheduler_name in OUR_NAMES


def has_ended(pod: Pod) -> bool:
    return pod.status.phase in ("Succeeded", "Failed")


def takes_room(pod: Pod) -> bool:
    """A terminating pod still takes room, since its containers may run until it is gone."""
    return bool(pod.spec.node_name) and not has_ended(pod)


def is_waiting(pod: Pod) -> bool:
    return not pod.spec.node_name and not has_ended(pod) and pod.metadata.deletion_timestamp is None


def claims_of(pod: Pod) -> Iterator[tuple[str, bool]]:
    """Yields the `ref` of each claim that a pod uses, and whether it is for an ephemeral volume."""
    meta = pod.metadata
    for volume in pod.spec.volumes:
        if volume.persistent_volume_claim is not None:
            yield f"{meta.namespace}/{volume.persistent_volume_claim.claim_name}", False
        elif volume.ephemeral is not None:
            yield f"{meta.namespace}/{meta.name}-{volume.name}", True


def anti_affinity_of(pod: Pod) -> tuple[PeerTerm, ...]:
    """The terms by which a pod keeps others away now."""
    affinity = pod.spec.affinity
    return affinity.pod_anti_affinity.required if affinity and affinity.pod_anti_affinity and takes_room(pod) else ()


def daemon_target(pod: Pod) -> str:
    """The node of a pod that names a DaemonSet as its owner, or the one that it is pinned to. Otherwise it is empty."""
    if not ((owner := pod.metadata.controller) and owner.kind == "DaemonSet"):
        return ""
    affinity = pod.spec.affinity and pod.spec.affinity.node_affinity
    terms = affinity.required.node_selector_terms if affinity and affinity.required else ()
    tests = [test for term in terms for test in term.match_fields if test.operator == "In"]
    names = {name for test in tests if test.key == "metadata.name" for name in test.values}
    return pod.spec.node_name or (names.pop() if len(names) == 1 else "")


class GroupName(NamedTuple):
    """Names a pod group, which may not exist. `source` is the label or annotation in which a pod names it."""

    kind: type[PodGroup]
    namespace: str
    name: str
    source: str = ""

    @property
    def app(self) -> str:
        """The id of the application that its pods make."""
        return f"{self.namespace}/{self.kind.NOUN}/{self.name}"


def group_name_of(pod: Pod) -> GroupName | None:
    meta = pod.metadata
    if name := meta.labels.get(POD_GROUP_LABEL):
        return GroupName(CoschedulingGroup, meta.namespace, name, POD_GROUP_LABEL)
    for source in POD_GROUP_ANNOTATIONS:
        if name := meta.annotations.get(source):
            return GroupName(VolcanoGroup, meta.namespace, name[:_LONGEST_NAME], source)
    return None


class Cluster:
    """Each table is keyed by its objects' `ref`. Read them freely, but change them only with `put` and `remove`."""

    def __init__(self) -> None:
        self.pods: dict[str, Pod] = {}
        self.nodes: dict[str, Node] = {}
        self.namespaces: dict[str, Namespace] = {}
        self.priority_classes: dict[str, PriorityClass] = {}
        self.claims: dict[str, Claim] = {}
        self.volumes: dict[str, Volume] = {}
        self.storage_classes: dict[str, StorageClass] = {}
        self.csi_nodes: dict[str, CsiNode] = {}
        self.csi_drivers: dict[str, CsiDriver] = {}
        self.attachments: dict[str, Attachment] = {}
        self.budgets: dict[str, Budget] = {}
        self.config_maps: dict[str, ConfigMap] = {}
        self.daemon_sets: dict[str, DaemonSet] = {}
        self._tables: dict[type[Object], dict[str, Any]] = {
            Pod: self.pods,
            Node: self.nodes,
            Namespace: self.namespaces,
            PriorityClass: self.priority_classes,
            Claim: self.claims,
            Volume: self.volumes,
            StorageClass: self.storage_classes,
            CsiNode: self.csi_nodes,
            CsiDriver: self.csi_drivers,
            Attachment: self.attachments,
            Budget: self.budgets,
            ConfigMap: self.config_maps,
            DaemonSet: self.daemon_sets,
            CoschedulingGroup: {},
            VolcanoGroup: {},
        }
        self._on_node: _Index[Pod] = {}
        self._in_namespace: _Index[Pod] = {}
        self._using: _Index[Pod] = {}
        self._budgets: _Index[Budget] = {}
        self._attached: _Index[Attachment] = {}
        self._on_volume: _Index[Claim] = {}
        self._waiting: _Index[Pod] = {}
        self._daemons: _Index[Pod] = {}
        self._grouped: _Index[Pod] = {}
        # Replicas share their terms, so these are kept once each: by the namespace that they reach, then by their JSON.
        self._repelling: dict[str, _Index[Pod]] = {}
        # Resource types and limited CSI drivers are never forgotten, as in the log. Each has its first node.
        self.limited_drivers: dict[str, str] = {}
        self._offered: dict[str, str] = dict.fromkeys(_BUILT_IN_TYPES, "")
        self._unoffered: set[str] = set()

    def table(self, kind: type[_T]) -> dict[str, _T]:
        return self._tables[kind]

    def put(self, new: _T) -> _T | None:
        """Stores an object, and returns the one that had its name. That one may have another UID."""
        table, ref = self._tables[type(new)], new.ref
        if (old := table.get(ref)) is not None:
            self._unindex(old, ref)
        table[ref] = new
        for index, key in self._entries(new):
            index.setdefault(key, {})[ref] = new
        if isinstance(new, Node | CsiNode):
            firsts, names = self._offers(new)
            for name in names:
                firsts.setdefault(name, ref)
        return old

    def remove(self, gone: _T) -> _T | None:
        """Forgets the object with this one's name, and returns it."""
        if (old := self._tables[type(gone)].pop(gone.ref, None)) is not None:
            self._unindex(old, gone.ref)
        return old

    def pods_on(self, node: str) -> Collection[Pod]:
        """The pods that take room on a node, whether or not the node exists."""
        return self._on_node.get(node, {}).values()

    def daemons_for(self, node: str) -> Collection[Pod]:
        """The pods that have this node as their `daemon_target` and have not ended."""
        return self._daemons.get(node, {}).values()

    def pods_in(self, namespace: str) -> Collection[Pod]:
        """The pods of a namespace that are ours and have not ended."""
        return self._in_namespace.get(namespace, {}).values()

    def pod_group(self, name: GroupName) -> PodGroup | None:
        return self._tables[name.kind].get(f"{name.namespace}/{name.name}")

    def grouped_pods(self, app: str) -> Collection[Pod]:
        """Our pods in the pod group that makes this application, even those that have ended."""
        return self._grouped.get(app, {}).values()

    def pods_using(self, claim: str) -> Collection[Pod]:
        return self._using.get(claim, {}).values()

    def budgets_in(self, namespace: str) -> Collection[Budget]:
        return self._budgets.get(namespace, {}).values()

    def claims_on(self, volume: str) -> Collection[Claim]:
        return self._on_volume.get(volume, {}).values()

    def attached_to(self, node: str) -> Collection[Attachment]:
        return self._attached.get(node, {}).values()

    def pods_with_claims(self) -> Iterator[Pod]:
        return (pod for pods in self._using.values() for pod in pods.values())

    def waiting_pods(self) -> Iterator[Pod]:
        """Our pods that are not bound."""
        return (pod for pods in self._waiting.values() for pod in pods.values())

    def anti_affinity_for(self, namespace: str) -> Iterator[tuple[PeerTerm, Pod]]:
        """Yields each term of bound pods that names this namespace or selects namespaces, with one pod that has it."""
        for scope in (namespace, _EVERYWHERE):
            for pods in self._repelling.get(scope, {}).values():
                pod = next(iter(pods.values()))
                yield from ((term, pod) for term in anti_affinity_of(pod) if scope in _scopes(term, pod))

    def yunikorn_maps(self, namespace: str) -> list[ConfigMap]:
        """The ConfigMaps with YuniKorn's settings. The first overrides the second."""
        if not self.config_maps:
            return []
        refs = (f"{namespace}/yunikorn-configs", f"{namespace}/yunikorn-defaults")
        return [self.config_maps[ref] for ref in refs if ref in self.config_maps]

    def admit_type(self, name: str) -> bool:
        """Says whether asks may name a resource type.

        A log has room for 512 types in its life, and authors can invent names. So only the first few that no node has
        offered are let in. That is enough for an autoscaler to be asked for the first node with a GPU.
        """
        if name in self._offered:
            return True
        if len(self._unoffered) < _MOST_UNOFFERED_TYPES:
            self._unoffered.add(name)
        return name in self._unoffered

    def is_first_to_offer(self, new: Node | CsiNode, old: Object | None) -> bool:
        """Says whether a change brought the cluster a new resource type, or the first attach limit for a driver."""
        firsts, names = self._offers(new)
        before = self._offers(old)[1] if isinstance(old, Node | CsiNode) else ()
        return any(firsts.get(name) == new.ref and name not in before for name in names)

    def _offers(self, each: Node | CsiNode) -> tuple[dict[str, str], Collection[str]]:
        if isinstance(each, Node):
            return self._offered, each.status.allocatable
        return self.limited_drivers, each.limits()

    def _unindex(self, old: Object, ref: str) -> None:
        for index, key in self._entries(old):
            if (found := index.get(key)) and found.pop(ref, None) and not found:
                del index[key]
        for term in anti_affinity_of(old) if isinstance(old, Pod) else ():
            for scope in _scopes(term, old):
                if not self._repelling.get(scope):  # Namespaces come and go.
                    self._repelling.pop(scope, None)

    def _entries(self, each: Object) -> Iterator[tuple[_Index[Any], str]]:
        if isinstance(each, Pod) and is_ours(each) and (group := group_name_of(each)):
            yield self._grouped, group.app
        if isinstance(each, Budget):
            yield self._budgets, each.metadata.namespace
        elif isinstance(each, Attachment):
            yield self._attached, each.spec.node_name
        elif isinstance(each, Claim):
            yield self._on_volume, each.spec.volume_name
        elif isinstance(each, Pod) and not has_ended(each):
            if each.spec.node_name:
                yield self._on_node, each.spec.node_name
            if target := daemon_target(each):
                yield self._daemons, target
            if is_ours(each):
                yield self._in_namespace, each.metadata.namespace
                if not each.spec.node_name:
                    yield self._waiting, each.metadata.namespace
            terms = anti_affinity_of(each)
            for scope in {scope for term in terms for scope in _scopes(term, each)}:
                yield self._repelling.setdefault(scope, {}), f"{each.metadata.namespace} {msgspec.json.encode(terms)}"
            for claim, _ in claims_of(each):
                yield self._using, claim


def _scopes(term: PeerTerm, pod: Object) -> tuple[str, ...]:
    return (_EVERYWHERE,) if term.namespace_selector is not None else term.namespaces or (pod.metadata.namespace,)
