"""What a job holds, and how that is spread over its nodes."""

from functools import lru_cache

from msgspec import Struct

from ....schemas.events import Resources
from ...model import POOL
from ...shares import portion, shares_of
from .values import hosts


class Size(Struct, array_like=True, frozen=True, gc=False):
    total: tuple[tuple[str, int], ...]
    nodes: int
    billing: int | None
    node_list: str


@lru_cache(maxsize=1024)
def _shares(total: tuple[tuple[str, int], ...], nodes: int) -> tuple[Resources, ...]:
    return tuple(share for share, count in shares_of(total, nodes) for _ in range(count))


def placements(size: Size) -> tuple[tuple[str, Resources], ...]:
    """Splits a job over its nodes in whole cores and units. The first nodes take what is left over.

    The shares are cached, so nothing may change them.
    """
    nodes = hosts(size.node_list) if size.node_list else [POOL] * size.nodes
    shares = _shares(size.total, size.nodes)
    if len(shares) == 1:  # Most jobs have one node, and this is several times as quick.
        return ((nodes[0], shares[0]),)
    return tuple(zip(nodes, shares, strict=False))


def billing_tags(size: Size, asks: int, index: int) -> dict[str, str]:
    return {} if size.billing is None else {"slurm/billing": str(portion(size.billing, asks, index))}
