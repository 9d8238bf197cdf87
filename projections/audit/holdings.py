"""Finds what was held, and when, that the rules would not have given."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Final, NamedTuple

from ..database import Connection
from .catalog import queries
from .report import GainKind

_IS_BRIEF: Final = "CREATE OR REPLACE TEMP MACRO is_brief(opened, closed) AS closed - opened <= INTERVAL 24 HOURS"


class Holding(NamedTuple):
    """An amount that was held for a time. `rule` is the max that it was over, and `seq` the input that allowed it.

    `nodes` are where the work ran, and `types` all that it took there, even if only `resource` was over a max.
    """

    kind: GainKind | None
    users: list[str]
    queue: str | None
    key: str
    rule: str
    seq: int
    actor: str | None
    signer: str | None
    nodes: list[str]
    types: list[str]
    resource: str
    amount: int
    start_ms: int
    end_ms: int | None = None


def define_brief(connection: Connection) -> None:
    """A quota or an ACL that stood for longer was the rule of its time, and no exception to it."""
    connection.execute(_IS_BRIEF)


def holdings(connection: Connection) -> Iterator[Holding]:
    yield from (Holding(*row) for row in connection.execute(queries("gains")["holdings"].sql).fetchall())
    yield from _excesses(connection)


def _excesses(connection: Connection) -> Iterator[Holding]:
    """Shares out the use above each max among the events that caused it.

    Each rise of the excess is a layer. A fall takes first from the layers of the ask that shrank or ended, and then
    from the newest. So a small resize in a queue whose max was lowered answers only for what it added.
    """
    meters: defaultdict[tuple[str, str], dict[int | None, list[Holding]]] = defaultdict(dict)
    for ask_seq, *row in connection.execute(queries("gains")["excesses"].sql).fetchall():
        step = Holding(*row)
        by_ask = meters[step.rule, step.resource]
        if step.amount > 0:
            by_ask[ask_seq] = by_ask.pop(ask_seq, [])  # This makes it the newest.
            by_ask[ask_seq].append(step)
        fall = -step.amount
        while fall > 0:
            owner = ask_seq if ask_seq is not None and ask_seq in by_ask else next(reversed(by_ask))
            layer = by_ask[owner].pop()
            taken = min(fall, layer.amount)
            fall -= taken
            yield layer._replace(amount=taken, end_ms=step.start_ms)
            if taken < layer.amount:
                by_ask[owner].append(layer._replace(amount=layer.amount - taken))
            elif not by_ask[owner]:
                del by_ask[owner]
    yield from (layer for by_ask in meters.values() for layers in by_ask.values() for layer in layers)
