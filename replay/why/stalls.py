"""Tells of a deadlock or of starvation under the `yunikorn` policy, and tries `backfill` as the cure."""

from collections.abc import Iterator
from copy import copy
from typing import Final

from ...common.times import any_time
from ...common.wording import MOST_NAMED, counted, some
from ...scheduler.core import App, Ask, Engine, Stalls, reasons
from ...schemas import events as ev
from ...schemas.quantities import format_resources, json_amounts
from ..inputs import amended, as_given
from .answer import Statement
from .ask_history import histories_in, last_of
from .past import Past
from .words import evidence, stamp

_FEWEST_OVERTAKERS: Final = 3  # One or two that slip into a gap are part of an ordinary wait.
_SWITCH: Final = "Tried on a copy of the cluster: with the policy changed to backfill"


def tell_deadlock(past: Past, app: App) -> Iterator[Statement]:
    if not (gangs := past.explainer.stalls.deadlock(app)):
        return
    unpack, names = past.state.layout.unpack, [gang.name for gang in gangs]
    figures = [
        (gang, unpack(gang.placeholders), unpack(sum(a.size.packed for a in gang.asks if a.placeholder and not a.node)))
        for gang in gangs
    ]
    text = (
        f"It is deadlocked with {some(names[1:])}. Each of these gangs holds what another needs, so none can become "
        "whole until one gives up its placeholders, even if all other work ends."
    )
    details = [
        f"{gang.name} in {gang.queue.path} holds {format_resources(held)} and lacks {format_resources(short)}"
        for gang, held, short in figures[:MOST_NAMED]
    ]
    facts = [
        {"app": gang.name, "held": json_amounts(held), "short": json_amounts(short)} for gang, held, short in figures
    ]
    yield Statement("deadlock", text, details, {"gangs": facts})
    if past.state.policy == ev.BACKFILL:  # The gangs were half gathered before the policy changed.
        return
    if outcome := _under_backfill(past, app.name, None, []):
        yield _offer(f"{_SWITCH}, {outcome[1]}.", outcome[0], [])
    elif outcome := _under_backfill(past, app.name, None, [each for gang in gangs for each in _again(past, gang)]):
        again = f"and {some(names)} removed and submitted again"
        yield _offer(f"{_SWITCH}, {again}, {outcome[1]}. That policy starts a gang whole.", outcome[0], names)


def _again(past: Past, app: App) -> list[ev.Event]:
    """Returns the inputs that remove an application and submit it again, with its live asks."""
    events = past.events_of(app.name)[0]
    if (submitted := last_of(events, ev.AppSubmitted)) is None:
        return []
    inputs: list[ev.Input] = [ev.AppRemoved(app.name), copy(submitted)]
    for history in histories_in(events).values():
        if not history.end:
            update = history.last(ev.AskUpdated)
            inputs.append(amended(history.submitted, update) if update else copy(history.submitted))
    for each in inputs:
        each.request_id = None
    return list(map(as_given, inputs))


def tell_starvation(past: Past, ask: Ask, obstacles: list[reasons.Obstacle]) -> Iterator[Statement]:
    """An ask starves if later, smaller asks have been placed again and again, and are now all that keeps it out."""
    state, stalls = past.state, past.explainer.stalls
    for_room = obstacles and all(isinstance(each, reasons.NoNode | reasons.OverQuota) for each in obstacles)
    being_served = ask.victims is not None or (ask.reservation and all(type(o) is reasons.NoNode for o in obstacles))
    if state.policy != ev.YUNIKORN or not for_room or being_served or not (running := stalls.kept_out_by_later(ask)):
        return
    overtakers = [
        event
        for event in past.events("Allocated", after=ask.seq)
        if isinstance(event, ev.Allocated) and event.ask_seq > ask.seq and event.reason == "scheduled"
        if stalls.overtakes(ask, event.app, event.queue, event.node, event.resources)
    ]
    if len(overtakers) < _FEWEST_OVERTAKERS or overtakers[0].time == overtakers[-1].time:
        return
    first, last, keys = overtakers[0], overtakers[-1], [other.key for other in running]
    complete = past.knows_all_after(ask.seq)
    count = ("" if complete else "at least ") + counted(len(overtakers), "smaller ask")
    text = (
        f"{ask.key} is starving: {count} that came later have overtaken it since {stamp(first)}. "
        "The yunikorn policy gives freed room to whatever fits, and saves none for it."
    )
    details = [f"the latest was {last.key}, at {stamp(last)}", f"it would fit now without {some(keys)}"]
    facts = {"key": ask.key, "overtaken": len(overtakers), "since": any_time(first.time), "in_the_way": keys}
    yield Statement("starvation", text, details, {**facts, "complete": complete, **evidence(first, last)})
    if outcome := _under_backfill(past, ask.app.name, ask.key, []):
        yield _offer(f"{_SWITCH}, {outcome[1]}.", outcome[0], [])


def _offer(text: str, outcome: dict[str, object], resubmitted: list[str]) -> Statement:
    how = "a PolicyChanged request, which `schedlog submit` can send, changes the policy of a live log"
    return Statement("policy", text, [how], {"policy": ev.BACKFILL, "resubmitted": resubmitted, **outcome})


def _under_backfill(
    past: Past, app: str, key: str | None, inputs: list[ev.Event]
) -> tuple[dict[str, object], str] | None:
    """Says, as data and in words, what becomes of an ask or a gang after the switch. None means that it is no help."""
    state = past.copy_between_cycles()
    engine = Engine(state)
    events = engine.cycle(past.now, [ev.PolicyChanged(ev.BACKFILL), *inputs])
    while not state.at_rest:
        events += engine.cycle(past.now, [])
    placed = any(isinstance(e, ev.Allocated) and e.app == app and key in (None, e.key) for e in events)
    if placed and (key or not any(ask.placeholder and not ask.node for ask in state.apps[app].asks)):
        return {"outcome": "starts"}, "it started at once"
    plan = next((p for p in state.plans.values() if p.app.name == app and (p.ask is None or p.ask.key == key)), None)
    if plan is None or Stalls(state).deadlock(plan.app):  # A plan is no help to a gang that is still deadlocked.
        return None
    if plan.start is not None:
        start = any_time(plan.start)
        return {"outcome": "planned", "start": start}, f"its start was planned for {start}"
    held = f"holds {some(plan.nodes)}" if plan.nodes else "holds its quota"
    return {"outcome": "planned", "start": None}, f"it got a plan that {held} against later asks as room is freed"
