"""Lists the applications at a moment, and the asks of one of them."""

from typing import Any, Final

from ...schemas.constraint_words import constraints_in_words
from ..database import sql_text
from ..names import check_app
from ..units import amount
from ..waits import wait_starts
from .session import LogPoint, Session
from .uses import Use, described, last_seq_of, use_at

_LIST_TABLES: Final = ("ask_lives", "ask_demands", "ask_holds", "plan_steps")
_NEVER_MS: Final = 2**62


def list_applications(
    session: Session, at: LogPoint, search: str | None, state: str, queue: str | None, by_wait: bool, offset: int
) -> dict[str, Any]:
    """`state` is `all`, `live`, the name of a state, or `waiting`, `held` or `planned` for those with such an ask.

    A wait that the log does not know is None. With `ran_longer`, it may have run for more than the log has seen.
    """
    search = search and search.strip()
    filters = {"search": search or None, "app_seq": None, "state": state.lower(), "queue": session.queue(queue)}
    return _applications(session, at, offset, by_wait=by_wait, **filters)


def application(
    session: Session, at: LogPoint, name: str, offset: int, app_seq: int | None, key: str | None, ask_seq: int | None
) -> dict[str, Any]:
    """Returns the application of that name that the event `app_seq` or `ask_seq` belongs to, by default the latest.

    `use` says which that is, and `ask` which of its asks with `key`. `app` is None unless it had been accepted by the
    moment. `rejected` has the asks that it was refused.
    """
    _keep_steps(session)
    uses = [Use(*row) for row in session.rows("app_uses", ["name_uses"], name=name)]
    use = use_at(uses, app_seq or ask_seq or at.seq, is_chosen=bool(app_seq))
    # Asks that came before any application had the name, and were rejected for that, go with the first.
    first = use.first_seq if use and use is not uses[0] else 0
    last = last_seq_of(use, uses, at) if use else at.seq
    answer: dict[str, Any] = {"use": use and described(use, uses, at), "app": None}
    answer["ask"] = _chosen_ask(session, at, name, key, ask_seq, first, last) if key else None
    answer["rejected"] = session.page("rejected_asks", (), 0, name=name, first=first, last=last)
    if not (use or answer["ask"] or answer["rejected"]["total"]):
        check_app(session.projection.connection, name)
    if use and use.outcome == "accepted" and use.seq <= at.seq:
        filters = {"search": None, "app_seq": use.seq, "state": "all", "queue": None, "by_wait": False}
        answer["app"] = _applications(session, at, 0, **filters)["rows"][0]
        answer["before_start"] = use.seq <= session.projection.only.start_seq
        answer |= _asks(session, at, use.seq, offset)
    return answer


def _chosen_ask(
    session: Session, at: LogPoint, app: str, key: str, ask_seq: int | None, first: int, last: int
) -> dict[str, Any] | None:
    """Chooses among the asks that one application made with a key, which others may have had before or since."""
    uses = [Use(*row) for row in session.rows("key_uses", ["ask_lives"], key=key)]
    own = [use for use in uses if use.app == app and first <= use.seq and (use.seq <= last or last == at.seq)]
    use = use_at(own, ask_seq or at.seq, is_chosen=bool(ask_seq))
    return use and described(use, uses, at)


def _applications(session: Session, at: LogPoint, offset: int, **filters: object) -> dict[str, Any]:
    _keep_steps(session)
    return session.page("applications", _LIST_TABLES, offset, **vars(at), **filters)


def _asks(session: Session, at: LogPoint, app_seq: int, offset: int) -> dict[str, Any]:
    _keep_waits(session, "ask_waits", "asks")
    asks = session.page("timeline", ("swaps", "inferred_steps"), offset, app_seq=app_seq, **vars(at))
    for ask in asks["rows"]:
        ask["resources"] = {resource: amount(resource, stored) for resource, stored in ask["resources"].items()}
        demands: dict[str, Any] = ask.pop("demands") or {}
        ask["held"], ask["constraints"] = demands.get("held"), constraints_in_words(demands)
    return asks


def _keep_steps(session: Session) -> None:
    _keep_waits(session, "job_waits", "jobs")
    session.keep("app_steps", start_seq=session.projection.only.start_seq)


def _keep_waits(session: Session, table: str, count: str) -> None:
    query = sql_text("browsing/tables/wait_starts").replace("{wait_starts}", wait_starts(count, "FROM events"))
    session.keep(table, query, before_ms=_NEVER_MS)
