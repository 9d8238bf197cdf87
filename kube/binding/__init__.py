"""Schedules a cluster's pods through a log.

The binding stores nothing. A change in the cluster or in the log only marks what it concerns. One function for each
kind then compares the two sides as they are now, and sends a request or changes the cluster. So a start, a restart and
normal running are all the same.
"""

from contextlib import closing

from ..objects import KINDS
from ..server import ApiServer
from ..settings import Settings
from ..tasks import together
from ..watching import Watcher
from .context import Context
from .identity import barrier, require_own
from .link import Link
from .reconciler import Reconciler


async def run_binding(log: str, server: ApiServer, settings: Settings) -> None:
    """Runs until it is cancelled. It waits out outages, and raises if the log is damaged or is not this cluster's."""
    cluster_id = await server.cluster_id()
    with closing(Link(log, server.monitor, server.may_write, settings.key)) as link:
        await link.open()
        await require_own(link, cluster_id)
        await link.catch_up_with(barrier(cluster_id))

        context = Context(link, server, settings)
        reconciler = Reconciler(context, cluster_id)
        watcher = Watcher(server, context.cluster, KINDS.values(), reconciler.on_change, namespace=settings.namespace)
        await watcher.list_all()
        await reconciler.start()
        await together(
            watcher.follow(),
            link.follow(reconciler.on_events, reconciler.mark_everything),
            reconciler.run(),
            reconciler.binder.run(),
            context.calls.run(),
            context.reporter.run(),
        )
