"""Says why an ask runs where it does, and what it waited for."""

from collections.abc import Iterator
from typing import Final

from ...common.times import any_time
from ...common.wording import MOST_NAMED, counted, duration
from ...scheduler.core import Explainer, usable_nodes
from ...schemas import events as ev
from .answer import Statement
from .ask_history import AskHistory
from .past import Past
from .pending import tell_beginning, tell_obstacles
from .plans import tell_start
from .words import after_wait, claimed, evidence, stamp

_RESERVED_FOR: Final = {"no-room": "when no node had room", "preemption": "to preempt there"}


def tell_placed(past: Past, history: AskHistory) -> Iterator[Statement]:
    decision = history.placement
    assert decision is not None
    wait = tell_wait(past, history, decision)  # First, so that its state is folded on to the decision.
    yield tell_beginning(past, history)
    if isinstance(decision, ev.ReplacementStarted):
        yield from [*_tell_swap(past, history, decision), *wait, *_tell_swap_times(past, history, decision)]
    else:
        yield from [_tell_node(past, history, decision), *tell_start(past, decision), *wait]


def tell_wait(past: Past, history: AskHistory, decision: ev.Decision) -> list[Statement]:
    """Says how long the ask waited for this decision, and what was in its way just before."""
    if history.was_found_running:
        return [Statement("wait", "It was already running, so its wait is unknown.", facts={"seconds": None})]
    waited = history.waited_ms
    facts = {"seconds": waited / 1000, "since": any_time(history.pending_since.time)}
    if waited <= 0:
        return [Statement("wait", "It did not wait for its node.", facts=facts)]
    state = past.state_until(decision)
    key = history.submitted.key
    obstacles = list(tell_obstacles(Explainer(state, decision.time - 1), state.asks[key])) if state else []
    details = [line for each in obstacles for line in (each.text, *(f"  {detail}" for detail in each.details))]
    lead_in = " This is how things stood just before the wait ended:" if details else ""
    lead_in = lead_in if state else " What it waited for was before the log's start."
    text = f"It waited {duration(waited)}.{lead_in}"
    told = [Statement("wait", text, details, {**facts, "obstacles": [each.facts for each in obstacles]})]
    if preempted := history.last(ev.PreemptionStarted):
        text = f"It preempted on {preempted.node} at {stamp(preempted)}, under the {preempted.reason} rule."
        told.append(Statement("preemption", text, facts=evidence(preempted)))
    return told


def _tell_swap(past: Past, history: AskHistory, swap: ev.ReplacementStarted) -> Iterator[Statement]:
    facts = {"node": swap.node, "reason": "swap", "placeholder": swap.partner_key, **evidence(swap)}
    allocated = history.last(ev.Allocated)
    text = f"It {'replaced' if allocated else 'replaces'} the placeholder {swap.partner_key} on {swap.partner_node}"
    if swap.node == swap.partner_node:
        yield Statement("node", f"{text}, the oldest free one whose node suited it.", facts=facts)
    else:
        yield Statement("node", f"{text}. No free placeholder's node suited it, so it moved.", facts=facts)
        yield _tell_node(past, history, swap)


def _tell_swap_times(past: Past, history: AskHistory, swap: ev.ReplacementStarted) -> Iterator[Statement]:
    allocated = history.last(ev.Allocated)
    held = past.history_of(swap.partner_key, swap.partner_seq, swap)
    if held and (placed := held.last(ev.Allocated)):
        waited = placed.time - held.submitted.time
        text = f"The placeholder was placed at {stamp(placed)}, {after_wait(waited)}."
        yield Statement("wait", text, facts={"placeholder_seconds": waited / 1000, **evidence(placed)})
    took = (allocated.time if allocated else past.now) - swap.time
    text = "The swap took {}." if allocated else "The placeholder's release has not been confirmed for {}."
    yield Statement("wait", text.format(duration(took)), facts={"swap_seconds": took / 1000})


def _tell_node(past: Past, history: AskHistory, decision: ev.Allocated | ev.ReplacementStarted) -> Statement:
    def because(reason: str, text: str) -> Statement:
        return Statement("node", text, facts={"node": decision.node, "reason": reason, **evidence(decision)})

    if isinstance(decision, ev.Allocated) and decision.reason != "scheduled":
        reporter = claimed(past.cause_of(decision))
        text = f"The scheduler did not choose: it was reported as already running on {decision.node}{reporter}."
        return because(decision.reason, text)
    if (history.last(ev.AskUpdated) or history.submitted).required_node is not None:
        return because("required-node", f"It requires {decision.node}.")
    reserved, freed = history.last(ev.Reserved), history.last(ev.Unreserved)
    if reserved and freed and freed.reason == "placed" and reserved.node == decision.node:
        purpose = _RESERVED_FOR.get(reserved.reason, reserved.reason)
        return because("reservation", f"It had reserved {decision.node} at {stamp(reserved)}, {purpose}.")
    return _tell_order(past, decision)


def _tell_order(past: Past, decision: ev.Allocated | ev.ReplacementStarted) -> Statement:
    if (state := past.state_before(decision)) is None:
        text = f"The node order chose {decision.node}. The other nodes' loads then are from before the log's start."
        return Statement("node", text, facts={"node": decision.node, "reason": "node-order", **evidence(decision)})
    assert state.partition is not None
    ask, policy = state.asks[decision.key], state.partition.node_sort
    best = "highest" if policy == "binpacking" else "lowest"
    fitting = usable_nodes(state, ask)
    loads = {name: abs(load) for load, name in fitting[:MOST_NAMED]}
    differs = not fitting or fitting[0][1] != decision.node
    if differs and state.policy == ev.BACKFILL and (state.plans or ask.app.gang_total):
        text = f"It got {decision.node} so that the planned jobs, and the rest of its gang if it has one, would fit."
    elif differs:
        text = f"The log puts it on {decision.node}, which is not the node that this version would choose."
    elif len(fitting) == 1:
        text = f"{decision.node} was the only open node with room for it, of {counted(len(state.nodes), 'node')}."
    else:
        order = f"The {policy} order takes the {best} load, then the first name."
        text = f"{decision.node} came first of {len(fitting):,} open nodes with room for it. {order}"
    details = [f"{name}: load {load:.1%}" for name, load in loads.items()]
    facts = {"node": decision.node, "reason": "node-order", "policy": policy, "fitting": len(fitting), "loads": loads}
    return Statement("node", text, details, {**facts, **evidence(decision)})
