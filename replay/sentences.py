"""Tells events in plain sentences."""

import re
from typing import Any, Final

from msgspec import structs

from ..common.senders import sender
from ..common.times import any_time
from ..common.wording import duration, duration_s, some
from ..schemas import events as ev
from ..schemas.constraint_words import constraints_in_words
from ..schemas.quantities import format_resources
from ..schemas.rendering import AMOUNT_FIELDS, TIME_FIELDS
from .request_senders import senders_of

# A part in brackets is left out unless all its fields are set. {field?} only tests the field.
_TIMER: Final = "The {reason} timer of [{app}][{node}][{queue}]"
_TEMPLATES: Final[dict[type[ev.Event], str]] = {
    ev.ConfigLoaded: "A new configuration was loaded",
    ev.PolicyChanged: "The scheduling policy was set to {policy}",
    ev.NodeAdded: "Node {node} joined with {resources}[{cordoned?}, cordoned]",
    ev.NodeUpdated: "Node {node} was updated[, to {resources}][, with labels {labels}][, with taints {taints}]",
    ev.NodeCordoned: "Node {node} was cordoned",
    ev.NodeUncordoned: "Node {node} was uncordoned",
    ev.NodeDecommissionRequested: "Node {node} began to drain{drain_timeout}",
    ev.NodeRecommissioned: "The drain of {node} was called off",
    ev.NodeRemoved: "Node {node} was reported gone",
    ev.NodeLeft: "Node {node} left the cluster ({reason})",
    ev.AppSubmitted: "{user} submitted {app}[ to {queue}][, a gang of {gang_total}]"
    "[{gang_barrier?} that starts only when whole][, with a time limit of {time_limit_s}]",
    ev.AppAccepted: "{app} was accepted into {queue}",
    ev.AppTagsChanged: "The tags of {app} changed",
    ev.AppStateChanged: "{app} became {state}",
    ev.AppRemoved: "{app} was removed",
    ev.AppLeft: "{app} left {queue}",
    ev.GroupCharged: "The group charged for {app} changed[ to {charged_group}]",
    ev.AskSubmitted: "{app} asked for {resources} as {ask}[ in task group {task_group}][, only on {required_node}]"
    "[, with priority {priority}][, already running on {node}][, held: {held}]"
    "[, with a time limit of {time_limit_s}]",
    ev.AskUpdated: "{key} of {app} was updated, and {demands}",
    ev.ProtectionChanged: "A disruption budget {protection} {key} of {app}",
    ev.AskResized: "{app} asked to resize {key} to {resources}",
    ev.Resized: "{ask} went from {old_resources} to {resources}[ on {node}]",
    ev.ForeignAllocationReported: "Another scheduler's {key} took {resources} on {node}",
    ev.ReleaseReported: "The cluster reported the end of {released}[ ({reason})]",
    ev.Allocated: "{ask} of {app} was placed on {node} with {resources}[, in place of placeholder {partner_key}]",
    ev.ReleaseRequested: "{ask} of {app} was asked to leave {node} {purpose}",
    ev.Released: "{ask} of {app} left {node}: {ending}[ by {partner_key}]",
    ev.AskWithdrawn: "{ask} of {app} ended without having run: {ending}",
    ev.ReplacementStarted: "{key}, bound for {node}, began to replace placeholder {partner_key} on {partner_node}",
    ev.ReplacementConfirmed: "Placeholder {partner_key} made way for {key}",
    ev.ReplacementReversed: "The swap of {key} for placeholder {partner_key} was undone ({reason})",
    ev.Reserved: "Node {node} was reserved for {key} of {app} ({reason})",
    ev.Unreserved: "Node {node} was no longer reserved for {key} ({reason})",
    ev.PreemptionStarted: "{key} of {app} in {queue} began to preempt on {node} ({reason})",
    ev.PreemptionLapsed: "The victims of {key} were gone, but it still could not run",
    ev.StartPlanned: "{job} {plan}",
    ev.PlanDropped: "{job} {plan_end}",
    ev.DemandReported: "{key} of {app} was within its quotas, but no node had room for {resources}",
    ev.TimerSet: _TIMER + " was set for {deadline}",
    ev.TimerCancelled: _TIMER + " was cancelled",
    ev.TimerFired: _TIMER + " ran out",
    ev.QuotaEnforced: "To bring {queue} under its max, the release of {resources} was requested, of {target} wanted",
    ev.QueueConfigured: "Queue {queue} was set up[, max {max}][, guaranteed {guaranteed}][{draining?}, draining]",
    ev.QueueRemoved: "Queue {queue} was removed",
    ev.TemplateSet: "The template for new queues under {queue} was set",
    ev.LimitSet: "The limit of [user {user}][group {charged_group}] in {queue} was set[ to {max}]",
    ev.LimitRemoved: "The limit of [user {user}][group {charged_group}] in {queue} was lifted",
    ev.PartitionConfigured: "The configuration of partition {partition} took effect",
    ev.UsageReported: "The writer counted {resources} in use in {queue}, and {pending} pending",
    ev.LogOpened: "The log was opened in format {format}, on the {clock} clock",
    ev.FormatChanged: "The log went on in format {format}",
    ev.WriterStarted: "A writer of release {release} started",
    ev.LossAccepted: "The store had lost {lost} synced events, and an operator chose to go on without them",
    ev.InboxChanged: "The writer went on with another inbox",
    ev.ClockShifted: "The log's time was set {clock_offset_ms} ahead of the wall clock",
    ev.CheckpointRequested: "A checkpoint was asked for",
    ev.CheckpointTaken: "The checkpoint after #{checkpoint_seq} was stored",
    ev.LogTrimmed: "The events up to #{checkpoint_seq} were trimmed[, and are kept in {archive}]",
    ev.KeyTrusted: "The key of {key_name} was trusted, with the role {role}",
    ev.KeyRevoked: "The key of {key_name} was revoked",
    ev.RequestsSigned: "{key_name} signed a batch of requests",
    ev.Gap: "The source has a gap here[: {text}]",
    ev.Discrepancy: "The source contradicts itself[: {text}]",
    ev.TimePassed: "Time passed",
    ev.CycleCommitted: "The cycle was committed",
    ev.Rejected: "A request[ ({request_type})][ for {app}] was rejected[: {text}]",
    ev.Ignored: "A request[ ({request_type})] was ignored[: {text}]",
}
# What a release's `detail` or `reason` means. `why` uses the same phrases.
_CAUSES: Final = {
    "swap": "for {partner_key} to replace it",
    "guarantee": "for {partner_key}, which preempted it to reach its queue's guarantee",
    "required-node": "for {partner_key}, which preempted it because it can run only there",
    "quota": "{partner_queue} was over its max",
    "incompatible": "[{partner_key}, ]a real ask of its task group[{partner_key?},] cannot use it",
    "leftover": "its application was completing and had not used it",
    "placeholder-timeout": "its gang's placeholder timeout ran out",
    "app-removed": "its application {app} was removed",
    "node-removed": "its node[ {node}] was removed",
    "drain-timeout": "the drain of its node[ {node}] timed out",
    ev.TIME_LIMIT: "it reached its time limit",
    ev.STOPPED_BY_RM: "the cluster ended it",
    ev.TIMEOUT: "it timed out",
    ev.PREEMPTED_BY_SCHEDULER: "it was preempted",
    ev.PLACEHOLDER_REPLACED: "it was replaced",
}
# By the reason of a `StartPlanned` or a `PlanDropped`.
_DELAYS: Final = {
    "job-ahead": "a job ahead of it came first",
    "node-lost": "it lost room on a node",
    "quota-lowered": "a quota was lowered",
    "overrun": "other work ran past its time limit",
}
_PLAN_ENDS: Final = {
    "started": "could start, which ended its plan",
    "withdrawn": "no longer waited, which ended its plan",
    "reserved": "went on to wait on a reservation, which ended its plan",
    "displaced": "lost its plan to a job ahead of it",
    "no-progress": "lost its plan, which had brought it no nearer to a start",
    "policy-changed": "lost its plan, because the policy changed",
    "cannot-run": "lost its plan, because waiting for room would no longer let it run",
}
_OPTIONAL: Final = re.compile(r"\[([^]]*)\]")
_FIELD: Final = re.compile(r"\{(\w+)(\??)\}")


def _plan(event: ev.StartPlanned) -> str:
    because = f", because {_DELAYS[event.reason]}" if event.reason in _DELAYS else ""
    if event.start is None:
        held = (
            f", so {some(event.nodes)} {'was' if len(event.nodes) == 1 else 'were'} held for it" if event.nodes else ""
        )
        return f"waited for work with no time limit{held}" + (f" ({_DELAYS[event.reason]})" if because else "")
    verb = "put off to" if because else "brought forward to" if event.reason == "earlier" else "planned to start at"
    return f"was {verb} {any_time(event.start)}{because}"


def _drain_timeout(seconds: float | None) -> str:
    if seconds is None:
        return ""
    return ", with no timeout" if seconds < 0 else f", with a timeout of {duration_s(seconds)}"


def _word(event: Any, field: str) -> str:
    match field:
        case "ask":
            return f"placeholder {event.key}" if event.placeholder else event.key
        case "job":
            return f"{event.key} of {event.app}" if event.key else f"The gang of {event.app}"
        case "plan":
            return _plan(event)
        case "plan_end":
            return _PLAN_ENDS.get(event.reason) or f"lost its plan ({event.reason})"
        case "time_limit_s":
            return duration_s(event.time_limit_s)
        case "clock_offset_ms":
            return duration(event.clock_offset_ms)
        case "drain_timeout":
            return _drain_timeout(event.timeout_s)
        case "released":
            return event.key or f"all that {event.app} held"
        case "demands":
            demands = constraints_in_words(structs.asdict(event))
            hold = f"is held ({event.held})" if event.held else "is not held"
            return f"{hold}; its constraints are: {'; '.join(demands)}" if demands else f"{hold}; it has no constraints"
        case "protection":
            return "now protects" if event.protected else "no longer protects"
        case "purpose":
            return purpose(event)
        case "ending":
            return cause_phrase(event)
        case _:
            value = getattr(event, field)
    if field in AMOUNT_FIELDS:
        return format_resources(value)
    if field == "labels":
        return ", ".join(map("=".join, value.items()))
    if field == "taints":
        return ", ".join(value)
    return any_time(value) if field in TIME_FIELDS else str(value)


def fill(template: str, event: ev.Event) -> str:
    """Puts an event's fields into a template, and leaves out each bracketed part whose fields are not all set."""

    def if_set(part: re.Match[str]) -> str:
        return part[1] if all(getattr(event, field, None) for field, _ in _FIELD.findall(part[1])) else ""

    return _FIELD.sub(lambda field: "" if field[2] else _word(event, field[1]), _OPTIONAL.sub(if_set, template))


def cause_phrase(event: ev.ReleaseRequested | ev.Released | ev.AskWithdrawn) -> str:
    """Says what ended an ask, or why its release was requested. A cause with no phrase is shown as its code."""
    return fill(_CAUSES.get(event.detail) or _CAUSES.get(event.reason) or "{reason}", event)


def purpose(request: ev.ReleaseRequested) -> str:
    """Returns a clause that starts with `for` or `because`, to follow the words that tell of the request."""
    phrase = cause_phrase(request)
    return phrase if phrase.startswith("for ") else f"because {phrase}"


def sentence(event: ev.Event, *, names_sender: bool = True) -> str:
    """Tells an event in one sentence, with the sender and the comment of a request."""
    text = fill(_TEMPLATES.get(type(event), "{type}"), event).removesuffix(".")
    signer, actor = senders_of(event) if names_sender else (None, None)
    if sent := sender(signer, actor, getattr(event, "comment", None)):
        text += f" ({sent})"
    if getattr(event, "inferred", False):
        text += " (inferred)"
    return f"{'P' + text[1:] if text.startswith('placeholder ') else text}."
