"""A client's own copy of a log's live state, which it moves on as the log grows."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path

from ..journal import Cycle, open_store, opening_of
from ..journal.live import Closing
from ..replay.why.brief import Brief, briefs
from ..scheduler.core.config import parse_config
from ..scheduler.history.cursor import StateCursor
from ..schemas.events import Event
from ._views import AppView, AskView, ForeignView, NodeView, app_view, ask_view, foreign_view, node_view


class Mirror(Closing):
    """The live state as of `seq`. It starts at the log's end, from a snapshot or checkpoint if there is one.

    Only `poll` and `advance` move it. The views are copies, so they may be kept. One thread at a time may use a
    mirror, except that `wait` may run while another thread reads views.
    """

    def __init__(self, location: str | Path, archive: str | Path | None = None) -> None:
        with ExitStack() as stack:
            store = stack.enter_context(open_store(location, archive=archive))
            opening_of(store)  # Raises if there is no log.
            self._cursor = StateCursor(store, leave_snapshots=False)
            self._cursor.catch_up()
            self._follower = stack.enter_context(store.follow(self._cursor.position))
            self._resources = stack.pop_all()
        self._read: list[Cycle] = []

    def close(self) -> None:
        self._resources.close()

    def poll(self, timeout_s: float = 0) -> list[Event]:
        """Moves past the next whole cycles and returns their events, or [] after the timeout or during an outage.

        Raises BeforeStart if a trim has overtaken the mirror. Open a new one then.
        """
        self.wait(timeout_s)
        return self.advance()

    def wait(self, timeout_s: float) -> bool:
        """The half of `poll` that blocks. It reads ahead, leaves the state alone, and says whether there is news."""
        self._read = self._read or self._follower.poll(timeout_s)
        return bool(self._read)

    def advance(self) -> list[Event]:
        """The half of `poll` that moves the state, by what `wait` has read."""
        events: list[Event] = []
        cycles, self._read = self._read, []
        self._cursor.take(cycles, folded=events)
        return events

    @property
    def seq(self) -> int:
        return self._cursor.state.seq

    @property
    def caught_up(self) -> bool:
        """Whether the last poll reached the end of the log."""
        return self._follower.caught_up and not self._read

    @property
    def is_live(self) -> bool:
        """Whether a writer can serve the log. It cannot serve one that was imported, observed or simulated."""
        opening = self._cursor.state.opening
        return opening is None or (opening.clock, opening.origin) == ("wall", "decided")

    @property
    def config_text(self) -> str | None:
        return self._cursor.state.config_text

    def config_warnings(self) -> list[str]:
        """Returns what `config check` warns of in the configuration in force."""
        state = self._cursor.state
        if not (state.config_text and state.partition):
            return []
        return [each.describe() for each in parse_config(state.config_text, current=state.partition.partition).warnings]

    @property
    def policy(self) -> str:
        return self._cursor.state.policy

    def planned_start(self, key: str) -> int | None:
        """Returns when a pending ask, or the gang whose task group it is in, is planned to start, if it is."""
        state = self._cursor.state
        if (ask := state.asks.get(key)) is None or (plan := state.plans.get(ask.app.queue)) is None:
            return None
        in_gang = plan.ask is None and plan.app is ask.app and ask.task_group is not None
        return plan.start if plan.ask is ask or in_gang else None

    def ask(self, key: str) -> AskView | None:
        ask = self._cursor.state.asks.get(key)
        return ask and ask_view(ask)

    def asks(self, *, app: str | None = None, node: str | None = None) -> list[AskView]:
        """Returns the live asks: all, those of an application, or those that hold room on a node."""
        state = self._cursor.state
        if app is not None:
            asks = state.apps[app].asks if app in state.apps else ()
            return [ask_view(ask) for ask in asks if node is None or (ask.node and ask.node.name == node)]
        if node is not None:
            return [ask_view(ask) for ask in state.nodes[node].asks] if node in state.nodes else []
        return [ask_view(ask) for ask in state.asks.values()]

    def keys(self) -> list[str]:
        """Returns the keys of all live asks and foreign allocations, which is far cheaper than their views."""
        return [*self._cursor.state.asks, *self._cursor.state.foreign]

    def app(self, name: str) -> AppView | None:
        app = self._cursor.state.apps.get(name)
        return app and app_view(app)

    def apps(self) -> list[AppView]:
        return [app_view(app) for app in self._cursor.state.apps.values()]

    def node(self, name: str) -> NodeView | None:
        node = self._cursor.state.nodes.get(name)
        return node and node_view(node)

    def nodes(self) -> list[NodeView]:
        return [node_view(node) for node in self._cursor.state.nodes.values()]

    def foreign(self, key: str) -> ForeignView | None:
        node = self._cursor.state.foreign.get(key)
        return node and foreign_view(node, key)

    def foreign_allocations(self, *, node: str | None = None) -> list[ForeignView]:
        state = self._cursor.state
        if node is None:
            return [foreign_view(host, key) for key, host in state.foreign.items()]
        return [foreign_view(host, key) for key in host.foreign] if (host := state.nodes.get(node)) else []

    def why_pending(self, keys: Iterable[str]) -> Iterator[Brief]:
        """Says what stops each of these asks that is pending, in words that name nobody else's work.

        A call first indexes the whole state, so ask about many at once. Do not move the mirror until the last answer.
        """
        return briefs(self._cursor.state, keys)
