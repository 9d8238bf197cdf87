"""Holds the phrases that several explanations use."""

from typing import Any, Final, TypeAlias

from msgspec import Struct, structs

from ...common.senders import sender
from ...common.times import any_time
from ...common.wording import duration
from ...scheduler.core import reasons
from ...schemas import events as ev
from ...schemas.quantities import json_amounts
from ..documents import event_document

Quota: TypeAlias = reasons.OverQuota | reasons.TooManyApps

_AMOUNTS: Final = frozenset({"max", "used", "kept", "short", "guaranteed", "wanted", "like"})
_TIMES: Final = frozenset({"until", "start", "ends_at"})


def stamp(event: ev.Event) -> str:
    return f"{any_time(event.time)} (#{event.seq})"


def claimed(event: ev.Event | None) -> str:
    """Returns words to follow a clause, which say who sent an input, whether that is proven, and why."""
    if not isinstance(event, ev.Input):
        return ""
    words = sender(event.signer, event.actor, event.comment)
    return words and f"{',' if event.signer or event.actor else ':'} {words}"


def after_wait(waited_ms: int) -> str:
    return f"after a wait of {duration(waited_ms)}" if waited_ms else "without a wait"


def deadline(time_ms: int, now: int) -> str:
    return f"{any_time(time_ms)}, " + (f"in {duration(time_ms - now)}" if time_ms > now else "which is due")


def job_name(app: str, key: str | None) -> str:
    return f"the gang {app}" if key is None else f"{key} of {app}"


def owner_of(quota: Quota) -> str:
    return quota.queue if quota.holder == "queue" else f"{quota.holder} {quota.name} in {quota.queue}"


def exact_limit(limit_ms: int) -> str:
    """Writes a time limit in the seconds that a request takes."""
    seconds = f"{limit_ms / 1000:.3f}".rstrip("0").removesuffix(".") + " s"
    return seconds if limit_ms < 60_000 else f"{seconds} ({duration(limit_ms)})"


def evidence(*events: ev.Event | None) -> dict[str, Any]:
    return {"events": [event_document(event) for event in events if event is not None]}


def facts_of(reason: Struct) -> dict[str, Any]:
    return {name: _fact(name, value) for name, value in structs.asdict(reason).items()}


def _fact(name: str, value: Any) -> Any:
    if value is None:
        return None
    if name in _AMOUNTS:
        return json_amounts(value)
    if name in ("failing", "faults", "in_the_way"):
        return [facts_of(item) for item in value]
    if name == "unmet_tests":
        return [test._asdict() for test in value]
    return facts_of(value) if isinstance(value, Struct) else any_time(value) if name in _TIMES else value
