"""Tells of a job's plan under the `backfill` policy: its start, what it waits for and how it has moved."""

from collections.abc import Iterator
from typing import Final

from ...common.times import any_time
from ...common.wording import MOST_NAMED, counted, some
from ...scheduler.core import Ask, Explainer, State, reasons
from ...schemas import events as ev
from .answer import Statement
from .past import Past
from .words import deadline, evidence, facts_of, job_name, stamp

_MOVES: Final = {
    "earlier": "room came free sooner",
    "job-ahead": "a job ahead of it took the room",
    "node-lost": "a node was lost",
    "quota-lowered": "a quota was lowered",
    "overrun": "work ran past its time limit",
    "no-known-end": "work without a time limit is in its way",
}
_DROPS: Final = {
    "started": "it started",
    "withdrawn": "it was withdrawn",
    "displaced": "another job came first in its queue",
    "no-progress": "an hour brought it no nearer",
    "policy-changed": "the policy changed",
    "cannot-run": "it could no longer run",
    "reserved": "it reserved a node",
}
_NO_PLAN: Final = {
    "not-first": "only the first job of a queue that cannot start gets one, and that is {other}",
    "cannot-run": "it could not run even on an empty cluster",
    "own-limit": "a limit on its user, its group or running applications holds it back",
    "no-progress": "its last plan came no nearer in an hour, so it gets none until {until}",
    "too-many-plans": "as many queues have a plan as may have one",
    "reserved": "it waits on a node that it has reserved",
    "not-yet": "the scheduler has not come to it",
}


def tell_plan(past: Past, ask: Ask) -> Iterator[Statement]:
    """Says when a pending ask's job is planned to start, or why it has no plan."""
    if (outlook := past.explainer.outlook(ask)) is None:
        return
    if isinstance(outlook, reasons.NoPlan):
        why = _NO_PLAN[outlook.cause].format(other=outlook.other, until=deadline(outlook.until or 0, past.now))
        yield Statement("plan", f"It has no plan: {why}.", facts={"planned": False, **facts_of(outlook)})
    else:
        text, details = _planned(outlook, past.now)
        yield Statement("plan", text, details, {"planned": True, **facts_of(outlook)})
    if len(changes := _changes_of(past, ask.app.name, ask.seq, past.seq)) > 1:
        yield _tell_changes("Its plan has changed:", changes, past.knows_all_after(ask.seq))


def _planned(plan: reasons.Planned, now: int) -> tuple[str, list[str]]:
    details = [f"it waits for quota under the limit of {some(plan.quotas)}"] if plan.quotas else []
    details += [f"it honours the older plans for {some(plan.older)}"] if plan.older else []
    for each in plan.in_the_way[:MOST_NAMED]:
        end = "has no time limit" if each.ends_at is None else f"must end, by {deadline(each.ends_at, now)}"
        details.append(f"{each.key} on {each.node} {end}")
    if (more := len(plan.in_the_way) - MOST_NAMED) > 0:
        details.append(f"and {counted(more, 'more allocation')}")
    if plan.start is not None:
        return f"Its start is planned for {deadline(plan.start, now)}. No job behind it may delay that.", details
    held = f"It holds {some(plan.nodes)} and the quota that it needs" if plan.nodes else "It holds its quota"
    unknown = "Its plan has no start, because work without a time limit is in its way."
    return f"{unknown} {held}, but loses the plan if an hour brings it no nearer.", details


def _changes_of(past: Past, app: str, ask_seq: int, last_seq: int) -> list[ev.StartPlanned | ev.PlanDropped]:
    """Returns the events of the plans for the ask or for its gang, while it was pending."""
    return [
        event
        for event in past.plan_changes(app)
        if isinstance(event, ev.StartPlanned | ev.PlanDropped)
        if ask_seq < event.seq <= last_seq and event.ask_seq in (None, ask_seq)
    ]


def _tell_changes(text: str, changes: list[ev.StartPlanned | ev.PlanDropped], complete: bool) -> Statement:
    """Lists the first change and the latest ones."""
    shown = [changes[0], *changes[1:][-MOST_NAMED:]]
    lines = [f"at {stamp(event)}: {_change(event)}" for event in shown]
    if hidden := len(changes) - len(shown):
        lines.insert(1, f"{counted(hidden, 'more change')}, which `schedlog events --for` lists")
    if not complete:
        lines.insert(0, "earlier changes may be left out")
    return Statement("plan", text, lines, {"changes": len(changes), "complete": complete, **evidence(*shown)})


def _change(event: ev.StartPlanned | ev.PlanDropped) -> str:
    if isinstance(event, ev.PlanDropped):
        return f"dropped, because {_DROPS.get(event.reason, event.reason)}"
    start = "with no start" if event.start is None else f"for {any_time(event.start)}"
    because = "" if event.reason == "planned" else f", because {_MOVES.get(event.reason, event.reason)}"
    return f"planned {start}{because}"


def tell_start(past: Past, allocated: ev.Allocated) -> Iterator[Statement]:
    """Says whether a placed ask was backfilled, and what had been planned for it."""
    if allocated.reason != "scheduled" or past.policy_at(allocated) != ev.BACKFILL:
        return
    changes = _changes_of(past, allocated.app, allocated.ask_seq, allocated.seq)
    as_planned = changes and changes[-1].reason == "started"
    if not as_planned and (state := past.state_before(allocated)) and state.plans:
        yield from _tell_backfill(state, state.asks[allocated.key], allocated)
    if changes:
        yield _tell_changes("It had a plan while it waited:", changes, past.knows_all_after(allocated.ask_seq))


def _tell_backfill(state: State, ask: Ask, allocated: ev.Allocated) -> Iterator[Statement]:
    if not (passed := Explainer(state, allocated.time).plans_ahead(ask)):
        return
    lines: list[str] = []
    for plan in passed:
        job = job_name(plan.app.name, plan.ask and plan.ask.key)
        if plan.start is None:
            lines.append(f"it uses nothing that is held for {job}")
        elif ask.time_limit_ms is not None and allocated.time + ask.time_limit_ms <= plan.start:
            lines.append(f"its time limit ends by the planned start of {job}, {any_time(plan.start)}")
        else:
            lines.append(f"{job} would still fit beside it at its planned start, {any_time(plan.start)}")
    jobs = [{"app": p.app.name, "key": p.ask and p.ask.key, "start": p.start and any_time(p.start)} for p in passed]
    text = f"It was backfilled: it started before {counted(len(passed), 'planned job')}, and delayed none."
    yield Statement("plan", text, lines[:MOST_NAMED], {"backfilled": True, "passed": jobs})
