"""Finds the application and the asks that an event is about, since names are used again."""

from typing import Any

from .session import Session


def subjects_of(session: Session, seq: int) -> dict[str, dict[str, Any]]:
    """Maps each of the event's fields `app`, `key` and `partner_key` to its `app`, `app_seq` and `ask_seq`."""
    return {
        field: {"app": app, "app_seq": app_seq, "ask_seq": ask_seq}
        for field, app, app_seq, ask_seq in session.rows("event_subjects", seq=seq)
    }
