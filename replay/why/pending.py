"""Says why an ask is pending, how its gang stands, and what would unblock it."""

from collections import Counter
from collections.abc import Collection, Iterator
from typing import Any

from msgspec import structs

from ...common.times import any_time
from ...common.wording import MOST_NAMED, counted, some
from ...scheduler.core import (
    ACCEPTED,
    ALLOCATED,
    BACKOFF_TIMER,
    COMPLETING_TIMER,
    PENDING,
    PLACEHOLDER_TIMER,
    App,
    Ask,
    Explainer,
    State,
    reasons,
)
from ...schemas import events as ev
from ...schemas.constraint_words import constraints_in_words
from ...schemas.quantities import format_resources, json_amounts
from ..inputs import amended
from .answer import Statement
from .ask_history import AskHistory
from .holders import tell_holders
from .losses import lost_room
from .obstacles import tell_no_preemption, tell_obstacle
from .past import Past
from .plans import tell_plan
from .remedy import Remedy, blocker_of, find_remedy, needs_update
from .reversals import reversed_because
from .stalls import tell_deadlock, tell_starvation
from .words import claimed, deadline, evidence, stamp


def _absent_types(state: State, ask: Ask) -> list[str]:
    """Points out a type that no node has, such as `cpu` for `vcore`, which otherwise reads as a shortage."""
    offered = {name for node in state.nodes.values() for name, amount in node.declared.amounts.items() if amount}
    absent = sorted(name for name, amount in ask.size.amounts.items() if amount and name not in offered)
    return [f"no node has any {some(absent)}; their types are {some(sorted(offered))}"] if absent and offered else []


def tell_obstacles(explainer: Explainer, ask: Ask, told: Collection[str] = ()) -> Iterator[Statement]:
    """Tells an ask's own obstacles, then those of the ask that its swap waits for, unless that is `told` elsewhere."""
    obstacles = explainer.obstacles(ask)
    for obstacle in obstacles:
        statement = tell_obstacle(obstacle, ask, explainer.now)
        if isinstance(obstacle, reasons.NoNode):
            statement.details += _absent_types(explainer.state, ask)
        yield statement
    if (blocker := blocker_of(explainer.state, obstacles)) and blocker.key not in told:
        for statement in tell_obstacles(explainer, blocker, {*told, ask.key}):
            if statement.facts["key"] == blocker.key:
                statement.text = f"For {blocker.key}: {statement.text}"
            yield statement


def tell_pending(past: Past, history: AskHistory, told: Collection[str]) -> Iterator[Statement]:
    """Says since when an ask has waited, what stops it, why it evicts nobody, and what is ahead of it."""
    ask, explainer = past.state.asks[history.submitted.key], past.explainer
    if ask.held is not None:
        yield from [tell_beginning(past, history), *tell_obstacles(explainer, ask)]
        return
    wait = explainer.wait(ask)
    root, root_wait = ask, wait
    if (blocker := blocker_of(past.state, wait.obstacles)) and blocker.key not in told:
        root, root_wait = blocker, explainer.wait(blocker)
    yield tell_beginning(past, history)
    yield from lost_room(past, root, root_wait.obstacles)
    yield from tell_obstacles(explainer, ask, told)
    if not wait.obstacles:
        yield Statement("obstacle", "None: the scheduler has not finished deciding, and its turn has not come yet.")
    yield from tell_holders(past.state, root, root_wait.obstacles)
    yield from tell_plan(past, root)
    yield from tell_starvation(past, root, root_wait.obstacles)
    if wait.reserved_node:
        text = f"It has reserved {wait.reserved_node} since {any_time(ask.reserved_at)}."
        yield Statement("node", text, facts={"node": wait.reserved_node, "reason": "reservation"})
    if root_wait.obstacles and root.held is None:
        preemption = tell_no_preemption(root_wait.preemption, root, past.now)
        preemption.text = preemption.text if root is ask else f"For {root.key}: {preemption.text}"
        yield preemption
    asks_are = counted(wait.ahead, "pending ask is", "pending asks are")
    ahead = f"{asks_are} tried first: {some(wait.first_ahead, wait.ahead)}."
    facts = {"count": wait.ahead, "first": wait.first_ahead}
    yield Statement("ahead", ahead if wait.ahead else "No pending ask is ahead of it.", facts=facts)


def tell_beginning(past: Past, history: AskHistory) -> Statement:
    began = history.pending_since
    if isinstance(began, ev.AskSubmitted):
        return Statement("began", f"Submitted at {stamp(began)}{claimed(began)}.", _changes(history), evidence(began))
    cause = past.cause_of(began)
    text = f"Its swap with {began.partner_key} {reversed_because(began, cause)}."
    details = [f"first submitted at {stamp(history.submitted)}", *_changes(history)]
    return Statement("began", text, details, evidence(cause, began))


def _changes(history: AskHistory) -> list[str]:
    """Tells how the ask's hold, constraints and protection have changed since it was submitted."""
    ask, lines = history.submitted, list[str]()
    for event in history.events:
        if isinstance(event, ev.AskUpdated):
            lines.append(f"updated at {stamp(event)}{claimed(event)}: {'; '.join(_differences(ask, event))}")
            ask = amended(ask, event)
        elif isinstance(event, ev.ProtectionChanged):
            protects = "protects" if event.protected else "does not protect"
            lines.append(f"since {stamp(event)} a disruption budget {protects} it")
    if (earlier := len(lines) - MOST_NAMED) > 0:
        lines[:earlier] = [f"{counted(earlier, 'earlier change')}, which `schedlog events --for` lists"]
    held = history.submitted.held
    first = [f"it was held from the start: {held}"] if held and history.last(ev.AskUpdated) else []
    return [*first, *["a disruption budget protected it from the start"] * bool(history.submitted.protected), *lines]


def _differences(ask: ev.AskSubmitted, update: ev.AskUpdated) -> Iterator[str]:
    if update.held != ask.held:
        yield f"held: {update.held}" if update.held else "no longer held"
    old, new = (constraints_in_words(structs.asdict(each)) for each in (ask, update))
    if old != new:
        yield f"its constraints became: {'; '.join(new)}" if new else "its constraints were dropped"


def tell_gang(past: Past, app: App) -> Iterator[Statement]:
    """Says what an application's placeholders hold, and which of its timers run."""
    counts = Counter((ask.group_name, ask.state) for ask in app.asks if ask.placeholder)
    groups = [
        {
            "task_group": group.name,
            "asked": group.asked,
            "held": counts[group.name, ALLOCATED],
            "pending": counts[group.name, PENDING],
            "replaced": group.replaced,
            "lost": group.lost,
        }
        for group in app.task_groups.values()
        if group.asked
    ]
    if groups or app.gang_total:
        held, total = past.state.layout.unpack(app.placeholders), app.gang_total.amounts if app.gang_total else None
        wanted = f"; the gang needs {format_resources(total)}" if total and not app.has_run else ""
        line = "{task_group}: {asked:,} asked, {held:,} held, {pending:,} pending, {replaced:,} replaced, {lost:,} lost"
        facts = {"held": json_amounts(held), "gang_total": total and json_amounts(total), "task_groups": groups}
        text = f"Its placeholders hold {format_resources(held)}{wanted}."
        if total and not groups and not held:
            text = f"It is a gang that needs {format_resources(total)}, and has sent no placeholders."
        yield Statement("gang", text, [line.format(**group) for group in groups], facts)
    if not past.imported:
        yield from tell_deadlock(past, app)
    fate = "the gang fails (Hard)" if app.gang_style == "Hard" else "it goes on without them (Soft)"
    for kind, text in (
        (PLACEHOLDER_TIMER, "The placeholders time out at {}" + (f"; then {fate}." if app.state == ACCEPTED else ".")),
        (COMPLETING_TIMER, "Unless an ask arrives, the application completes at {}."),
        (BACKOFF_TIMER, "The back-off ends at {}."),
    ):
        if timer := past.state.timers.get((kind, app.name)):
            facts = {"timer": kind, "deadline": any_time(timer.deadline)}
            yield Statement("timer", text.format(deadline(timer.deadline, past.now)), facts=facts)


def tell_misread_style(submitted: ev.AppSubmitted, accepted: ev.AppAccepted) -> Iterator[Statement]:
    if submitted.gang_style and submitted.gang_style != accepted.gang_style:
        asked = f"It asked for the gang_style {submitted.gang_style!r}, which is not exactly Hard or Soft"
        yield Statement("gang", f"{asked}, so it got {accepted.gang_style}.", facts=evidence(accepted))


def tell_remedy(past: Past, histories: list[AskHistory], *, is_last: bool) -> Statement:
    """Says what got these asks placed on a copy of the cluster.

    If this `is_last` to read the past's state, it may change that state, which spares a copy.
    """
    state = past.state
    if past.rest_of_cycle:
        state = past.copy_between_cycles()
    seqs = {history.submitted.seq for history in histories}
    asks = [ask for ask in state.asks.values() if ask.seq in seqs and ask.state == PENDING]
    if not asks:
        text = f"Nothing is needed: the wait ends within this cycle, by #{state.seq}."
        return Statement("remedy", text, facts={"works": True, "steps": []})
    explainer = Explainer(state, past.now) if past.rest_of_cycle else past.explainer
    stuck, asks = [ask for ask in asks if needs_update(ask)], [ask for ask in asks if not needs_update(ask)]
    remedy = find_remedy(explainer, asks, may_change_state=is_last) if asks else Remedy([], works=False)
    placed = "the ask" if len(asks) == 1 else f"all {len(asks):,} pending asks"
    placed += " whose sender need not act" * bool(stuck)
    stuck += [remedy.stuck] if remedy.stuck else []
    sentences = list(_tell_stuck(stuck))
    if remedy.works and remedy.steps:
        sentences.append(f"Tried on a copy of the cluster, this placed {placed}:")
    elif remedy.works:
        sentences.append(f"Nothing is needed: on a copy of the cluster, the next cycle placed {placed}.")
    elif remedy.steps or not stuck:
        sentences.append(f"No sure remedy was found. On a copy of the cluster, these steps did not place {placed}:")
    steps = [{"action": step.action, "subject": step.subject, "text": step.sentence} for step in remedy.steps]
    facts: dict[str, Any] = {"works": remedy.works, "steps": steps}
    if stuck:
        facts["needs_update"] = list(dict.fromkeys(ask.key for ask in stuck))
    return Statement("remedy", " ".join(sentences), [step.sentence for step in remedy.steps], facts)


def _tell_stuck(asks: list[Ask]) -> Iterator[str]:
    if held := list(dict.fromkeys(ask.key for ask in asks if ask.held is not None)):
        yield f"Only the sender can lift the hold on {some(held)}, with an update. More room or quota would not help."
    if unfit := list(dict.fromkeys(ask.key for ask in asks if ask.held is None)):
        yield f"No node could ever meet the constraints of {some(unfit)}, so the sender must change them."
