"""Finds the latest use of a name, and puts its account together."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterator
from dataclasses import replace
from typing import Final, Literal, TypeAlias

from ...common.moments import When
from ...common.names import is_pod_name
from ...common.times import any_time
from ...common.wording import counted, duration, some
from ...scheduler.core import COMPLETED, FAILED
from ...scheduler.history.gc_tuning import infrequent_gc
from ...schemas import events as ev
from ...schemas.quantities import format_resources
from ..accepted_losses import losses_up_to, with_losses
from ..suggestions import unknown_work
from ..timeline import Timeline
from .answer import Account, Explanation, Statement
from .ask_history import AskHistory, histories_in, last_of, last_refusal
from .ended import config_behind, tell_app_end, tell_end, tell_refusal, tell_request
from .past import Past
from .pending import tell_beginning, tell_gang, tell_misread_style, tell_pending, tell_remedy
from .placed import tell_placed, tell_wait
from .recorded import tell_recorded, tell_recorded_end, tell_source
from .reversals import tell_reversals
from .words import claimed, stamp

_STATUSES: Final = ("pending", "swapping", "placed", "ended")
_SIDES: Final = ("ask_seq", "partner_seq")  # Of a swap.
_SORTS_IN_FULL: Final = 8
_PLACEMENTS_IN_FULL: Final = 2  # Each needs the state at another moment.

_Pending: TypeAlias = list[tuple[Account, list[AskHistory]]]  # The accounts that need a remedy, and for which asks.


def why(timeline: Timeline, name: str, when: When | None) -> Explanation:
    with infrequent_gc():
        past = Past(timeline, when)
        losses = losses_up_to(timeline, past.seq)
        notes = [*losses, *_left_out(past, name)]
        pending: _Pending = []
        pods = past.pods_named(name) if is_pod_name(name) and name not in past.state.asks else []
        if pods:
            key, notes = pods[-1], [*notes, *_reused(name, pods)]
            of_app, of_key = past.events_of(name)[0] if name in past.state.apps else [], past.events_of(key)[1]
        else:
            key, (of_app, of_key) = name, past.events_of(name)
        found = _application(past, name, of_app, pending), _key(past, key, of_key, pending)
        accounts = [account for account in found if account]
        for account, histories in pending:  # Remedies come last, since the last one uses the state up.
            account.statements.append(tell_remedy(past, histories, is_last=account is pending[-1][0]))
    if not accounts:
        raise with_losses(unknown_work(timeline, name, past.seq, past.now), losses)
    if past.imported:
        accounts[0].statements.append(tell_source(past))
    return Explanation(name, past.seq, any_time(past.now), accounts, notes=notes)


def _reused(name: str, keys: list[str]) -> Iterator[str]:
    if others := keys[-2::-1]:
        yield f"The name {name} was reused. This is {keys[-1]}. Give a whole key to ask about another: {some(others)}."


def _left_out(past: Past, name: str) -> Iterator[str]:
    if beginning := past.timeline.beginning():
        yield f"{beginning} Asks that ended, room that was lost and changes to asks before then may be left out."
    if (app := past.state.apps.get(name)) and max(app.seq, past.timeline.start_seq) < past.horizon:
        yield f"Asks of {name} that had ended by #{past.horizon} are not counted. `schedlog events --for` has them."


def why_now(timeline: Timeline, name: str) -> Explanation:
    return replace(why(timeline, name, timeline.present), no_writer=timeline.is_served is False)


def _refused(kind: Literal["application", "ask"], name: str, refusal: ev.Refusal) -> Account:
    summary = f"{kind.capitalize()} {name} was {refusal.type.lower()} at {stamp(refusal)}."
    return Account(kind, name, "rejected", summary, [tell_refusal(refusal)])


def _key(past: Past, key: str, events: list[ev.Event], pending: _Pending) -> Account | None:
    """Explains the latest ask, foreign allocation or refusal with this key."""
    history = next(reversed(histories_in(events).values()), None)
    if history is None or history.end:
        ended = history.end.seq if history and history.end else 0
        refusal = last_refusal(events, "AskSubmitted", ended)
        foreign = last_of(events, ev.ForeignAllocationReported)
        if foreign and (key in past.state.foreign or foreign.seq > (refusal.seq if refusal else ended)):
            status = "placed" if key in past.state.foreign else "ended"
            report = f"last reported on {foreign.node} at {stamp(foreign)}{claimed(foreign)}"
            return Account("foreign", key, status, f"{key} is another scheduler's work ({status}), {report}.")
        if history is None or refusal:
            return refusal and _refused("ask", key, refusal)
    account = _ask(past, history, in_full=True, with_course=True)
    own = [each for each in events if history.submitted.seq in (getattr(each, name, 0) for name in _SIDES)]
    account.statements += list(tell_reversals(past, own, account.statements))
    if history.status == "pending" and not past.imported:
        account.statements += tell_gang(past, past.state.asks[key].app)
        pending.append((account, [history]))
    return account


def _ask(past: Past, history: AskHistory, in_full: bool, with_course: bool, told: Collection[str] = ()) -> Account:
    """Explains one ask. `with_course` adds how it was placed, and `told` has the keys explained elsewhere."""
    account = Account("ask", history.submitted.key, history.status, _summary(past, history))
    if not in_full:
        return account
    if past.imported:
        account.statements += tell_recorded(past, history)
        return account
    if with_course and history.placement:
        account.statements += tell_placed(past, history)
    elif with_course and history.end and history.waited_ms:
        account.statements += [tell_beginning(past, history), *tell_wait(past, history, history.end)]
    if end := history.end:
        account.statements += tell_end(past, history, end)
    elif account.status == "pending":
        account.statements += tell_pending(past, history, told)
    elif request := history.last(ev.ReleaseRequested):
        account.statements.append(leaving := tell_request(past, history, request))
        leaving.details.append(f"its release has not been confirmed for {duration(past.now - request.time)}")
    return account


def _summary(past: Past, history: AskHistory) -> str:
    asked, allocated, now = history.submitted, history.last(ev.Allocated), past.now
    size = format_resources((history.last(ev.Resized) or asked).resources)
    subject = f"{'Placeholder' if asked.placeholder else 'Ask'} {asked.key} of {asked.app} ({size})"
    if end := history.end:
        where = f"on {allocated.node}" if allocated else "unplaced"
        lasted = "at least " * history.was_found_running + duration(end.time - (allocated or asked).time)
        return f"{subject} ended at {stamp(end)}, after {lasted} {where}."
    if allocated:
        since = stamp(allocated) + " or earlier" * history.was_found_running
        return f"{subject} has been on {allocated.node} since {since}."
    if swap := history.swap:
        return f"{subject} has been swapping onto {swap.node} since {stamp(swap)}."
    held = ", and is held" if (history.last(ev.AskUpdated) or asked).held else ""
    return f"{subject} has been pending for {duration(now - history.pending_since_ms)}{held}."


def _application(past: Past, name: str, events: list[ev.Event], pending: _Pending) -> Account | None:
    """Explains the latest application of this name, with one ask for each group of similar ones."""
    submitted = last_of(events, ev.AppSubmitted)
    events = [event for event in events if submitted is None or event.seq >= submitted.seq]
    changed = last_of(events, ev.AppStateChanged)
    end = last_of(events, ev.AppLeft) or (changed if changed and changed.state in (COMPLETED, FAILED) else None)
    if (submitted is None or end) and (refusal := last_refusal(events, "AppSubmitted", end.seq if end else 0)):
        account = _refused("application", name, refusal)
        account.statements[0].details += config_behind(past, refusal)
        return account
    if submitted is None:
        return None
    histories = list(histories_in(events).values())
    counts = Counter(history.status for history in histories)
    tally = ", ".join(f"{counts[status]:,} {status}" for status in _STATUSES if counts[status])
    asks = f"{counted(len(histories), 'ask')}: {tally}" if histories else "no asks"
    accepted, app = last_of(events, ev.AppAccepted), past.state.apps.get(name)
    subject = f"Application {name} of {submitted.user}" + (f" in {accepted.queue}" if accepted else "")
    misread = list(tell_misread_style(submitted, accepted)) if accepted and not past.imported else []
    reversals = list(tell_reversals(past, events))
    if end:
        summary = f"{subject} ended at {stamp(end)}. It had {asks}."
        ending = tell_recorded_end(end) if past.imported else tell_app_end(past, events, end)
        return Account("application", name, "ended", summary, [*misread, *reversals, ending], _sorts(past, histories))
    status = next((status for status in _STATUSES[:-1] if counts[status]), "idle")
    statements: list[Statement] = [*(tell_gang(past, app) if app else ()), *misread, *reversals]
    summary = f"{subject} is {app.state if app else 'being submitted'}, with {asks}."
    account = Account("application", name, status, summary, statements, _sorts(past, histories))
    if counts["pending"] and not past.imported:
        pending.append((account, [history for history in histories if history.status == "pending"]))
    return account


def _sort_of(past: Past, history: AskHistory) -> Hashable:
    """Asks of one sort have the same explanation, but for names and times."""
    asked, request = history.submitted, history.last(ev.ReleaseRequested)
    common = (history.status, asked.placeholder, asked.task_group, request and request.detail)
    if end := history.end:
        preemptor = request and request.detail != "swap" and request.partner_seq
        return *common, end.type, end.reason, end.detail, preemptor, end.detail != "reported" and end.cause_seq
    ask, allocated = past.state.asks[asked.key], history.last(ev.Allocated)
    common = (*common, ask.size.packed, ask.constraints, ask.required_node, ask.held)
    if history.status != "pending":
        return *common, allocated and allocated.reason
    preemption = (ask.may_preempt, ask.reservation is None, ask.victims is None)
    return *common, ask.priority, preemption, history.pending_since.type


def _sorts(past: Past, histories: list[AskHistory]) -> list[Account]:
    by_sort: dict[Hashable, list[AskHistory]] = {}
    for history in histories:
        by_sort.setdefault(_sort_of(past, history), []).append(history)
    sorts = sorted(by_sort.values(), key=lambda alike: _STATUSES.index(alike[0].status))
    pending = (alike for alike in sorts[:_SORTS_IN_FULL] if alike[0].status == "pending")
    told = {history.submitted.key for alike in pending for history in alike}
    # Each sort is shown by the ask that waited longest, and placements only while nothing is pending.
    shown = [max(alike, key=lambda history: history.waited_ms) for alike in sorts]
    placements = [
        history for history in shown[:_SORTS_IN_FULL] if history.waited_ms or (history.placement and not history.end)
    ]
    placements = [] if told else sorted(placements, key=lambda history: -history.waited_ms)[:_PLACEMENTS_IN_FULL]
    accounts: list[Account] = []
    for at, (history, alike) in enumerate(zip(shown, sorts, strict=True)):
        accounts.append(account := _ask(past, history, at < _SORTS_IN_FULL, history in placements, told))
        account.alike = [other.submitted.key for other in alike if other is not history]
    return accounts
