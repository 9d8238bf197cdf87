"""Turns a node into a request."""

from contextlib import suppress
from typing import Final

from ...api import NodeAdded
from ..cluster import Cluster
from ..objects import Node
from .constraints import CLOSING_EFFECTS
from .quantities import Exact, parse_quantity, rounded, within_limits
from .selectors import NAME_LABEL
from .volumes import attach_limits

UID_LABEL: Final = ":uid"  # It tells a node from an earlier one of its name, also after a restart.
UNSCHEDULABLE: Final = "NoSchedule:node.kubernetes.io/unschedulable="


def node_request(node: Node, cluster: Cluster) -> NodeAdded:
    """Labels and taints are never None, so that a `NodeUpdated` with the same fields clears them."""
    name = node.metadata.name
    offered: Exact = {}
    for kind, text in node.status.allocatable.items():
        with suppress(ValueError):  # A node offers none of what it cannot count.
            offered[kind] = parse_quantity(text)
    amounts = rounded(offered) | attach_limits(name, cluster)
    taints = {f"{each.effect}:{each.key}={each.value}" for each in node.spec.taints if each.effect in CLOSING_EFFECTS}
    if node.spec.unschedulable:  # A cordon alone would let in any ask that requires this node.
        taints.add(UNSCHEDULABLE)
    labels = node.metadata.labels | {NAME_LABEL: name}
    return NodeAdded(name, within_limits(amounts), labels, sorted(taints), node.spec.unschedulable)
