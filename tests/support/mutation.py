"""Random damage to one decision, and a plain bookkeeper's word on whether it breaks the books."""

from collections import Counter

from schedlog.schemas.events import Decision, Refusal
from support.auditing import like

# What each event does to the accounts of its ask.
_ENTRIES = {
    "AskSubmitted": {"pending": 1},
    "AskWithdrawn": {"pending": -1},
    "Allocated": {"pending": -1, "used": 1},
    "Released": {"used": -1},
    "ReplacementStarted": {"pending": -1, "swapping": 1},
    "ReplacementReversed": {"pending": 1, "swapping": -1},
    "ReplacementConfirmed": {"pending": 1, "swapping": -1},
    "ReleaseRequested": {"claimed": 1},
}
_OWNERS = {
    "pending": ("app", "key"),
    "claimed": ("app", "key"),
    "used": ("app", "key", "queue", "user", "node", "placeholder"),
    "swapping": ("app", "key", "node", "partner_seq"),
}


def mutate(log, rng):
    """Drops, repeats, moves or alters one decision of a Forgery. Refusals are left out: replay takes them as given."""
    event = rng.choice([each for each in log.events if isinstance(each, Decision) and not isinstance(each, Refusal)])
    how = rng.choice(["drop", "repeat", "move", "alter"])
    if how == "drop":
        log.drop(event)
    elif how == "repeat":
        log.insert(like(event), after=event)
    elif how == "move":
        at = log.index(event)
        near = [*log.events[max(1, at - 20) : at], *log.events[at + 2 : at + 20]]
        log.move(event, before=rng.choice(near))
    else:
        names = [name for name in event.__struct_fields__ if isinstance(getattr(event, name), int | str | dict)]
        how += " " + (name := rng.choice([name for name in names if name not in ("seq", "time", "properties")]))
        setattr(event, name, _other_value(log, name, getattr(event, name), rng))
    return how, event


def _other_value(log, name, value, rng):
    if isinstance(value, bool):
        return not value
    if isinstance(value, dict):
        resource = rng.choice(sorted(value) or ["vcore"])
        return {**value, resource: value.get(resource, 0) + 1}
    # One that the log uses elsewhere is harder to spot than an invented one.
    seen = {other for event in log.events if type(other := getattr(event, name, None)) is type(value)}
    return rng.choice(sorted(seen - {value}) or [value + type(value)(1)])


def books(events):
    """Every balance and reported total at each commit, and each moment at which a balance is negative."""
    balances, pages, reported = Counter(), [], []
    for event in events:
        for account, amount in _entries(event):
            balances[account] += amount
            if balances[account] < 0:
                pages.append(("negative", account))
        if event.type == "UsageReported":
            reported.append((event.queue, sorted(event.resources.items()), sorted(event.pending.items())))
        elif event.type == "CycleCommitted":
            pages.append((+balances, sorted(reported)))
            reported = []
    return pages


def _entries(event):
    if event.type == "Resized":
        sides = [
            ("used" if event.node else "pending", *side) for side in ((event.resources, 1), (event.old_resources, -1))
        ]
    elif event.type == "AskSubmitted" and event.ask_seq != event.seq:
        return
    else:
        sides = [(book, event.resources, sign) for book, sign in _ENTRIES.get(event.type, {}).items()]
    for book, resources, sign in sides:
        owner = (book, event.ask_seq, *(getattr(event, name) for name in _OWNERS[book]))
        yield from (((*owner, resource), sign * amount) for resource, amount in resources.items())
