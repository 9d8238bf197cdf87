"""Tells of swaps that were reversed, for the real ask, for the placeholder and for their application."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Final

from ...common.wording import counted
from ...schemas import events as ev
from .answer import Statement
from .past import Past
from .words import claimed, evidence, stamp

_CAUSES: Final = {
    "node-removed": "a node of the swap was removed",
    "drain-timeout": "the drain of a node of the swap timed out",
    "ask-withdrawn": "the ask was withdrawn",
    "placeholder-released": "the placeholder ended",
    "app-removed": "the application was removed",
    "placeholder-timeout": "the gang timed out",
}
_MOST_LISTED: Final = 200
_MOST_TRACED: Final = 10  # Finding the input behind a reversal takes a search of the log.


def reversed_because(reversal: ev.ReplacementReversed, cause: ev.Event | None) -> str:
    """Returns the words that follow the name of a swap. `cause` is the input or timer behind the reversal, if known."""
    node = f" ({cause.node})" if isinstance(cause, ev.NodeRemoved | ev.TimerFired) and cause.node else ""
    why = f"{_CAUSES.get(reversal.reason, reversal.reason)}{node}{claimed(cause)}"
    return f"was reversed at {stamp(reversal)}, because {why}" + " (inferred)" * bool(reversal.inferred)


def tell_reversals(past: Past, events: Iterable[ev.Event], said: Iterable[Statement] = ()) -> Iterator[Statement]:
    """Lists the reversals among the events, but for those that a statement in `said` already gives as evidence."""
    told = {event["seq"] for statement in said for event in statement.facts.get("events", ())}
    reversals = [event for event in events if isinstance(event, ev.ReplacementReversed)]
    if not (untold := [event for event in reversals if event.seq not in told]):
        return
    earlier, listed = untold[:-_MOST_LISTED], untold[-_MOST_LISTED:]
    traced = list(dict.fromkeys(event.cause_seq for event in listed))[-_MOST_TRACED:]
    details = [
        f"{counted(count, 'earlier swap')}, because {_CAUSES.get(reason, reason)}: "
        "`schedlog placeholders --list reversed` has them"
        for reason, count in Counter(event.reason for event in earlier).items()
    ]
    details += [
        f"the swap of {event.key} on {event.node} for the placeholder {event.partner_key} on {event.partner_node} "
        + reversed_because(event, past.cause_of(event) if event.cause_seq in traced else None)
        for event in listed
    ]
    other = "other " * (len(untold) < len(reversals))
    text = f"{counted(len(untold), f'{other}swap was', f'{other}swaps were')} reversed:"
    yield Statement("reversed", text, details, {"count": len(untold), **evidence(*listed)})
