"""What every part of the binding reads and writes through."""

from typing import Final

from ... import api
from ..actions import Actions
from ..cluster import Cluster, is_waiting
from ..objects import Pod
from ..reporting import Reporter
from ..server import ApiServer
from ..settings import Settings
from ..translation import pod_key
from .agenda import Agenda, Item, Kind
from .calls import Calls
from .link import Link
from .outbox import Outbox
from .roster import Roster

TIME_LIMIT: Final = "TIME_LIMIT"


def must_leave(ask: api.AskView) -> str | None:
    """Returns the reason of a requested release that the binding has to carry out.

    A time limit is not one. The kubelet fails the pod itself, a little later, since it counts from the pod's start.
    """
    return None if ask.release_requested == TIME_LIMIT else ask.release_requested


class Context:
    def __init__(self, link: Link, server: ApiServer, settings: Settings) -> None:
        self.link, self.settings, self.monitor = link, settings, server.monitor
        self.cluster = Cluster()
        self.roster = Roster(self.cluster, settings)
        self.agenda = Agenda()
        self.outbox = Outbox(link, self.mark, self.monitor)
        self.actions = Actions(server)
        self.calls = Calls(self.agenda, self.monitor)
        self.reporter = Reporter(self.actions, self.cluster, link.location, settings.virtual_placeholders)

    @property
    def mirror(self) -> api.Mirror:
        return self.link.mirror

    def mark(self, item: Item) -> None:
        if item.kind is Kind.WAITING and (pod := self.roster.pod(item.name)):
            self.mark_pod(pod)
        else:
            self.agenda.mark(item)

    def mark_key(self, key: str) -> None:
        self.agenda.mark(Item(Kind.PLACED, key))

    def mark_pod(self, pod: Pod) -> None:
        if is_waiting(pod):
            self.agenda.mark(Item(Kind.WAITING, pod_key(pod)), (-pod.spec.priority, pod.created_ms))
        else:
            self.mark_key(pod_key(pod))

    def release(self, ask: api.AskView, comment: str, past_deadline: bool = False) -> None:
        """Ends an ask. If the scheduler had asked for that, this confirms it."""
        reason = must_leave(ask) or (TIME_LIMIT if past_deadline else None)
        request = api.ReleaseReported(ask.app, ask.key, reason, ask_seq=ask.seq, comment=comment)
        self.outbox.send(request, Item(Kind.PLACED, ask.key))
