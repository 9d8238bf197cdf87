"""The swap pass: trades a gang's placeholder for a real ask, on the same node if it can."""

from ....schemas.events import TIMEOUT
from .. import actions
from ..constraints import Constraints
from ..index.agenda import Decision
from ..index.indexes import Indexes
from ..index.lines import Line
from ..recorder import Recorder
from ..state import ACTIVE, RESUMING, App, Ask, Node, TaskGroup
from ..vectors import Vector

Swap = tuple[Ask, Ask, Node]  # The real ask, its placeholder, and where it will run.


def _carry_out(recorder: Recorder, incompatible: list[Ask], swap: Swap | None) -> None:
    for placeholder in incompatible:
        actions.request_release(recorder, placeholder, TIMEOUT, "incompatible")
    if swap is not None:
        actions.start_swap(recorder, *swap)


def _may_run_on(real: Ask, node: Node) -> bool:
    return node.state == ACTIVE and real.required_node in (None, node.name) and node.meets(real.constraints)


class SwapPass:
    def __init__(self, indexes: Indexes) -> None:
        self._indexes, self._waiting = indexes, indexes.waiting

    def decide(self) -> Decision | None:
        return self._waiting.swappable.first(self._visit)

    def _visit(self, line: Line) -> Decision | None:
        app: App = line.owner
        if app.state == RESUMING:
            return None
        incompatible: dict[Ask, None] = {}
        tried: dict[tuple[TaskGroup, Vector, Constraints, str | None], Ask] = {}  # The first ask of each sort.
        for real, group in self._waiting.swappable.real_asks(app, self._waiting.pending.lines[app].ranks):
            if tried.setdefault((group, real.size, real.constraints, real.required_node), real) is not real:
                continue
            for placeholder in group.free:
                assert placeholder.node is not None
                if not real.size.fits(placeholder.size.packed):
                    incompatible[placeholder] = None
                elif placeholder not in incompatible and _may_run_on(real, placeholder.node):
                    return _carry_out, list(incompatible), (real, placeholder, placeholder.node)
        # Every placeholder left is compatible with every ask tried.
        pairs = ((real, free) for (group, *_), real in tried.items() for free in group.free if free not in incompatible)
        swap = None
        if (pair := next(pairs, None)) is not None and (node := self._other_node(pair[0])) is not None:
            swap = (*pair, node)
        return (_carry_out, list(incompatible), swap) if swap or incompatible else None

    def _other_node(self, real: Ask) -> Node | None:
        """Never the placeholder's own, which has failed a weaker test."""
        if real.required_node is None:
            return self._indexes.nodes.pool(real.constraints).first_fit(real.size)
        node = self._indexes.state.nodes.get(real.required_node)
        usable = node and node.schedulable and not node.reservations and _may_run_on(real, node)
        return node if node and usable and real.size.fits(node.free) else None
