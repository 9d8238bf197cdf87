"""Makes the log's nodes equal to the cluster's."""

from ... import api
from ..translation import node_request
from ..translation.nodes import UID_LABEL
from .agenda import Item, Kind
from .context import Context
from .identity import CLUSTER_LABEL


def reconcile_node(context: Context, name: str, cluster_id: str) -> None:
    item, send = Item(Kind.NODE, name), context.outbox.send
    node, logged = context.cluster.nodes.get(name), context.mirror.node(name)
    if logged and (node is None or logged.labels.get(UID_LABEL) != node.metadata.uid):
        send(api.NodeRemoved(name), item)
        return
    if node is None:
        return
    wanted = node_request(node, context.cluster)
    labels = (wanted.labels or {}) | {UID_LABEL: node.metadata.uid, CLUSTER_LABEL: cluster_id}
    if logged is None:
        # It stays closed until the next round, in which the pods that already run on it are reported first.
        send(api.NodeAdded(name, wanted.resources, labels, wanted.taints, cordoned=True), item)
        context.agenda.end_round_with(Kind.NODE)
        return
    resized = logged.state == "active" and _nonzero(logged.resources) != _nonzero(wanted.resources)
    if resized or (logged.labels, sorted(logged.taints)) != (labels, wanted.taints):
        send(api.NodeUpdated(name, wanted.resources, labels, wanted.taints), item)
    if logged.cordoned != bool(wanted.cordoned):
        send(api.NodeCordoned(name) if wanted.cordoned else api.NodeUncordoned(name), item)


def _nonzero(amounts: dict[str, int]) -> dict[str, int]:
    return {name: amount for name, amount in amounts.items() if amount}
