"""Says who is in the way of an ask's host ports on a node, and whether the ask may wait there for them to go.

Ports are held by allocations, by real asks from the start of their swap, and by foreign allocations. They are also
kept for an ask that waits for its victims, or those would have been evicted in vain.
"""

from collections.abc import Iterator

from ..host_ports import Port, bindings, first_clash, rivals
from ..state import ALLOCATED, PENDING, Ask, Node


def clashes(node: Node, wanted: tuple[Port, ...], but: object = None) -> Iterator[tuple[Port, Ask | str]]:
    """Yields a wanted port with each holder in its way, other than `but`. A foreign holder is given by its key."""
    for key, held in node.foreign_ports.items():
        if (port := first_clash(wanted, held)) is not None:
            yield port, key
    is_clear = rivals(wanted).isdisjoint  # A plan asks this of every node, and nearly all holders are in nobody's way.
    for holder in node.port_holders:
        held = holder.constraints.ports
        if not is_clear(bindings(held)) and holder is not but and (port := first_clash(wanted, held)) is not None:
            yield port, holder
    for ask in node.reservations:
        if ask.victims is not None and ask is not but and (port := first_clash(wanted, ask.constraints.ports)):
            yield port, ask


def are_free(node: Node, wanted: tuple[Port, ...], but: object = None) -> bool:
    return not wanted or not any(clashes(node, wanted, but))


def are_unheld(node: Node, wanted: tuple[Port, ...]) -> bool:
    """Says whether the ports are free, or only kept for a preemptor."""
    return not wanted or all(isinstance(holder, Ask) and holder.state == PENDING for _, holder in clashes(node, wanted))


def will_be_free(node: Node, wanted: tuple[Port, ...], evicts_up_to: int | None) -> bool:
    """Says whether the ports are worth a reservation, which would otherwise hold the node for ever.

    They are if each holder is leaving, or has yet to be placed. An ask that requires the node also counts on evicting
    holders, up to its own priority.
    """
    for _, holder in clashes(node, wanted):
        if isinstance(holder, str):
            return False
        if holder.state == PENDING or holder.release_requested is not None:
            continue
        is_movable = holder.state == ALLOCATED and holder.required_node is None
        if not is_movable or evicts_up_to is None or holder.priority > evicts_up_to:
            return False
    return True


def may_keep_reservation(node: Node, ask: Ask) -> bool:
    ports = ask.constraints.ports
    return not ports or will_be_free(node, ports, None if ask.required_node is None else ask.priority)
