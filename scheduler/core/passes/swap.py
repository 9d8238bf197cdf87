"""The swap pass trades a gang's placeholder for a real ask, on the same node if it can."""

from itertools import islice

from ..constraints import Constraints
from ..decisions import Choice, Swap
from ..index.indexes import Indexes
from ..index.scheduling_queue import AppBranch
from ..rules.nodes import TO_SWAP_IN_PLACE, check_node
from ..state import RESUMING, Ask, Node, TaskGroup
from ..vectors import Vector


class SwapPass:
    """Goes through the applications that have both a free placeholder and a real ask for it."""

    def __init__(self, indexes: Indexes) -> None:
        self._indexes, self._pending_index = indexes, indexes.pending_index

    def decide(self) -> Choice | None:
        return self._pending_index.swappable.first(self._visit)

    def _visit(self, branch: AppBranch) -> Choice | None:
        """Pairs the first real ask with the oldest placeholder whose node suits it.

        If there is no such pair, the application's first pair may move to another node.
        """
        app = branch.owner
        if app.state == RESUMING:
            return None
        incompatible: dict[Ask, None] = {}
        tried: dict[tuple[TaskGroup, Vector, Constraints, str | None], Ask] = {}  # The first ask of each sort.
        for real, group in self._pending_index.swappable.real_asks(
            app, self._pending_index.pending.branches[app].members
        ):
            if tried.setdefault((group, real.size, real.constraints, real.required_node), real) is not real:
                continue
            for placeholder in group.free:
                assert placeholder.node is not None
                if not real.size.fits(placeholder.size.packed):
                    incompatible[placeholder] = None
                elif placeholder not in incompatible and not check_node(placeholder.node, real, TO_SWAP_IN_PLACE):
                    return Swap(list(incompatible), placeholder, placeholder.node), real
        # Every placeholder left is compatible with every ask tried.
        pairs = ((real, free) for (group, *_), real in tried.items() for free in group.free if free not in incompatible)
        for real, placeholder in islice(pairs, 1):
            if (node := self._other_node(real)) is not None:
                return Swap(list(incompatible), placeholder, node), real
        return (Swap(list(incompatible)), next(iter(tried.values()))) if incompatible else None

    def _other_node(self, real: Ask) -> Node | None:
        """Finds a node as for an ordinary allocation. It is never the placeholder's, which failed a weaker check."""
        if real.required_node is None:
            return self._indexes.nodes.pool(real.constraints).first_fit(real.size)
        node = self._indexes.state.nodes.get(real.required_node)
        return node if node and not check_node(node, real) else None
