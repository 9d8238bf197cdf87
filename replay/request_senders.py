"""Finds who sent the request behind an event, whether it was accepted or refused."""

from msgspec import Struct, json

from ..schemas.events import Event, Input, Refusal


class _Claim(Struct):
    actor: str | None = None


def senders_of(event: Event) -> tuple[str | None, str | None]:
    """Returns the proven signer and the claimed actor. A refusal has its actor only in the request that it quotes."""
    if isinstance(event, Input):
        return event.signer, event.actor
    if not isinstance(event, Refusal):
        return None, None
    try:
        return event.signer, json.decode(event.original, type=_Claim).actor
    except (ValueError, RecursionError):  # What was refused may be anything.
        return event.signer, None
