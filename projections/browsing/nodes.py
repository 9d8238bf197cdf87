"""Says when nodes joined and left, which a state does not remember."""

from typing import Any, Final, NamedTuple

from ...schemas.quantities import json_amounts
from .session import LogPoint, Session

_TABLES: Final = ("node_stays",)


class NodeHistory(NamedTuple):
    """`left` is the node's last departure up to a moment. `seqs` are the events that tell its story, in order."""

    left: dict[str, Any] | None
    seqs: list[int]


def node_history(session: Session, at: LogPoint, name: str, offset: int) -> NodeHistory:
    """The story runs from the joining before the last departure to the first joining after the moment."""
    ((stay, joined_seq, next_seq),) = session.rows("node_stay", _TABLES, name=name, seq=at.seq)
    if stay is None:
        return NodeHistory(None, [seq for seq in (joined_seq or next_seq,) if seq])
    lost = session.page("node_losses", (), offset, name=name, first=stay["last_seq"], last=stay["left_seq"])
    for row in lost["rows"]:
        row["resources"] = json_amounts(row["resources"])
    left = {
        "seq": stay["left_seq"],
        "time_ms": stay["left_ms"],
        "reason": stay["left_reason"],
        "last_seq": stay["last_seq"] if stay["last_seq"] >= session.projection.only.start_seq else None,
        "resources": json_amounts(stay["resources"]),
        "labels": stay["labels"],
        "taints": stay["taints"],
        "lost": lost,
    }
    seqs = (stay["node_seq"], stay["request_seq"], stay["left_seq"], joined_seq or next_seq)
    return NodeHistory(left, [seq for seq in seqs if seq])


def nodes_gone(session: Session, at: LogPoint, search: str) -> dict[str, Any]:
    """Lists the first page of the nodes that have left, with `search` in their names."""
    return session.page("nodes_gone", _TABLES, 0, search=search.strip(), seq=at.seq)
