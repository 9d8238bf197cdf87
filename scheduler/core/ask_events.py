"""Builds the decisions about an ask. The engine and the importers share these, so that their logs have one shape.

Each event describes the ask as it is now, so it must be built before it is applied. Fields are passed by position, in
the order of `schemas/decisions.py`, because these run for every decision and keywords are slower.
"""

from collections.abc import Callable
from typing import TypeVar

from ...schemas import events as ev
from .state import ALLOCATED, Ask, Node

E = TypeVar("E", bound=ev.Decision)
WithPartner = TypeVar("WithPartner", ev.Allocated, ev.ReleaseRequested, ev.Released)


def about(kind: Callable[..., E], ask: Ask, *rest: object) -> E:
    """Fills in the four fields with which every decision about an ask begins."""
    return kind(ask.app.name, ask.key, ask.seq, ask.app.queue.path, *rest)


def allocation_step(
    kind: Callable[..., WithPartner], ask: Ask, node: str, partner: Ask | None, *why: str
) -> WithPartner:
    """Names all of an allocation. `why` is the event's reason, and then its detail if it has one."""
    app, size, group = ask.app, ask.size.amounts, ask.task_group and ask.task_group.name
    event = kind(app.name, ask.key, ask.seq, app.queue.path, app.user, node, size, ask.placeholder, group, *why)
    if partner is not None:
        event.partner_key, event.partner_seq = partner.key, partner.seq
    return event


def swap_step(kind: Callable[..., E], real: Ask, node: Node | None, placeholder: Ask | None, *why: str) -> E:
    """Names both sides of a swap. `node` is where the real ask is to run, and only a reversal has a `why`."""
    assert node is not None and placeholder is not None and placeholder.node is not None
    app, size, key, seq = real.app, real.size.amounts, placeholder.key, placeholder.seq
    group, old_node = real.group_name, placeholder.node.name
    return kind(app.name, real.key, real.seq, app.queue.path, node.name, size, group, key, seq, old_node, *why)


def resized(ask: Ask, resources: ev.Resources) -> ev.Resized:
    node = ask.node and ask.node.name
    return about(ev.Resized, ask, ask.app.user, node, resources, ask.placeholder, ask.group_name, ask.size.amounts)


def ended(ask: Ask, reason: str, detail: str) -> ev.Released | ev.AskWithdrawn:
    """Releases an allocation, or withdraws an ask that has not run."""
    if ask.state == ALLOCATED and ask.node is not None:
        return allocation_step(ev.Released, ask, ask.node.name, ask.partner, reason, detail)
    return about(ev.AskWithdrawn, ask, ask.app.user, ask.size.amounts, ask.placeholder, ask.group_name, reason, detail)
