"""Who or what ended an ask or an application, or refused it."""

from collections.abc import Iterator
from typing import Any, Final

from ...common.senders import sender
from ...common.wording import duration
from ...scheduler.core import FAILED, FAILING, PLACEHOLDER_TIMER
from ...schemas import events as ev
from ..request_senders import senders_of
from ..sentences import cause_phrase, purpose
from .answer import Statement
from .ask_history import AskHistory, last_of
from .past import Past
from .words import claimed, evidence, stamp

_RULES: Final = {"guarantee": "whose queue was within its guarantee", "required-node": "which requires that node"}
_VICTIM_ORDERS: Final = {
    ev.YUNIKORN: "under the yunikorn policy the youngest go first, and priority plays no part in the victims' order; "
    "under backfill the lowest priority goes first",
    ev.BACKFILL: "under the backfill policy the victims of the lowest priority go first, and then the youngest",
}


def tell_request(past: Past, history: AskHistory, request: ev.ReleaseRequested) -> Statement:
    """Says why the scheduler requested the release of an allocation."""
    facts: dict[str, Any] = {"rule": request.detail, **evidence(request)}
    if request.detail == "quota":
        text = f"It was preempted at {stamp(request)} under the quota rule: {cause_phrase(request)}."
    elif request.detail in _RULES and request.partner_seq is not None:
        preemptor = past.history_of(request.partner_key, request.partner_seq, request)
        started = preemptor and preemptor.last(ev.PreemptionStarted)
        whose = f" of {started.app} in {started.queue}" if started else ""
        facts["preemptor"] = {"key": request.partner_key, "app": started and started.app}
        rule = f"under the {request.detail} rule by {request.partner_key}{whose}, {_RULES[request.detail]}"
        text = f"It was preempted at {stamp(request)} {rule}."
    elif request.reason == ev.TIME_LIMIT and (allocated := history.last(ev.Allocated)):
        text = f"It was asked back at {stamp(request)}, having reached its time limit after "
        text += f"{duration(request.time - allocated.time)}."
    else:
        text = f"Its release was requested at {stamp(request)}, {purpose(request)}."
    details: list[str] = []
    if request.reason == ev.PREEMPTED_BY_SCHEDULER and history.was_protected_at(request):
        details.append("a disruption budget protected it, which puts it last among the victims but does not spare it")
        facts["protected"] = True
    if request.detail == "guarantee":
        facts["policy"] = policy = past.policy_at(request)
        details.append(_VICTIM_ORDERS[policy])
    return Statement("leaving", text, details, facts)


def tell_end(past: Past, history: AskHistory, end: ev.Released | ev.AskWithdrawn) -> Iterator[Statement]:
    """Says who or what ended an ask."""
    if request := history.last(ev.ReleaseRequested):
        yield tell_request(past, history, request)
    cause, node = past.cause_of(end), getattr(end, "node", None)
    details: list[str] = []
    text = cause_phrase(end)
    if end.detail == "reported":
        confirms = request is not None and request.reason == end.reason
        act = "confirmed the release" if confirms else "reported its end" if node else "withdrew it"
        text = f"the resource manager {act} ({end.reason})"
    elif end.detail == "drain-timeout":
        drains = past.in_force_before(end, "NodeDecommissionRequested")
        drains = [drain for drain in drains if getattr(drain, "node", None) == node]
        details = [f"the drain was requested at {stamp(drain)}{claimed(drain)}" for drain in drains[-1:]]
    if isinstance(end, ev.Released) and end.partner_key:
        details.append(f"{end.partner_key} replaced it")
    facts = {"reason": end.reason, "detail": end.detail, **evidence(cause, end)}
    yield Statement("end", f"{text[:1].upper()}{text[1:]} at {stamp(cause or end)}{claimed(cause)}.", details, facts)


def tell_app_end(past: Past, events: list[ev.Event], end: ev.AppLeft | ev.AppStateChanged) -> Statement:
    """Says how an application ended, given its events since it was last submitted."""
    changes = [event for event in events if isinstance(event, ev.AppStateChanged) and event is not end]
    cause: ev.Event | None = changes[-1] if changes else None
    if isinstance(end, ev.AppLeft):
        cause = last_of(events, ev.AppRemoved) or past.cause_of(end)
        text = f"It was removed at {stamp(cause or end)}{claimed(cause)}."
    elif end.state == FAILED:
        accepted = last_of(events, ev.AppAccepted)
        fired = [each for each in events if isinstance(each, ev.TimerFired) and each.reason == PLACEHOLDER_TIMER]
        cause = fired[-1] if fired else next((each for each in changes if each.state == FAILING), None)
        timeout = f" of {duration(round(accepted.placeholder_timeout_s * 1000))}" if accepted else ""
        text = f"This Hard gang had not started when its placeholder timeout{timeout} ran out at {stamp(cause or end)}."
    else:
        text = f"It completed: it had no work from {stamp(cause or end)} on, and no ask arrived."
    return Statement("end", text, facts=evidence(cause, end))


def config_behind(past: Past, refusal: ev.Refusal) -> list[str]:
    """Returns the reload whose queues and rules turned an application away, if they did."""
    loads = past.in_force_before(refusal, "ConfigLoaded") if refusal.reason in ("no-queue", "placement-failed") else []
    return [f"the config then in force was loaded at {stamp(load)}{claimed(load)}" for load in loads[-1:]]


def tell_refusal(refusal: ev.Refusal) -> Statement:
    sent = sender(*senders_of(refusal))
    details = [sent] if sent else []
    return Statement(
        "end", f"{refusal.text} ({refusal.reason})", details, {"reason": refusal.reason, **evidence(refusal)}
    )
