"""Finds the few applications whose pending asks decide whether an ask counts as demand.

A quota with room for all the asks below it refuses none, in whatever order they come. So only scarce quotas tie
applications together, and thousands of users with a limit each can be looked at one by one.
"""

from collections.abc import Iterable
from itertools import islice
from typing import Final

from msgspec import Struct

from ..rules.quotas import QuotaContext
from ..state import App, Holder, Queue
from ..vectors import ResourceLayout
from .pending import PendingIndex

_MAX_RIVALS: Final = 64  # With more, a walk in scheduling order is cheaper, since it can stop early.


class Rivalry(Struct, eq=False):
    """Applications that scarce quotas tie together, directly or through each other.

    `depends_on` has the quotas under which a change may alter their demand, each with whether it matters only once it
    is scarce. It is empty if they are in several leaves, since any event may then change their order.
    """

    apps: list[App]
    depends_on: list[tuple[Holder, bool]]


class Rivals:
    """Remembers its answers, so it holds only until the next event."""

    def __init__(self, pending_index: PendingIndex, layout: ResourceLayout) -> None:
        self._pending_index, self._layout = pending_index, layout
        self._has_room: dict[Holder, bool] = {}
        self._rivalries: dict[Holder, Rivalry | None] = {}

    def has_room_for_all(self, holder: Holder) -> bool:
        if holder not in self._has_room:
            if isinstance(holder, Queue):
                most, used, pending = holder.max, holder.allocated + holder.waiting, holder.pending
            else:
                apps = self._pending_index.apps_under.get(holder, {})
                most, used = holder.limit.max, holder.allocated
                # The sum over many applications is slow. That of the whole queue is at hand, and is no smaller.
                pending = holder.queue.pending if len(apps) > _MAX_RIVALS else sum(app.pending for app in apps)
            self._has_room[holder] = most is None or self._layout.of_packed(pending).fits_under(most, used)
        return self._has_room[holder]

    def scarce(self, context: QuotaContext) -> Holder | None:
        """Returns the widest of the quotas that lack room for all."""
        holders = (*reversed(context.queue.capped), *context.trackers)
        return next((holder for holder in holders if not self.has_room_for_all(holder)), None)

    def around(self, scarce: Holder) -> Rivalry | None:
        """Returns the applications that are tied to a scarce quota, or None if they are many."""
        if scarce not in self._rivalries:
            holders = [scarce]
            rivalry = self._gather(holders)
            self._rivalries.update(dict.fromkeys(holders, rivalry))
        return self._rivalries[scarce]

    def _gather(self, holders: list[Holder]) -> Rivalry | None:
        """Adds each further scarce quota that it comes upon to `holders`."""
        apps: dict[App, None] = {}
        depends_on: dict[tuple[Holder, bool], None] = {}
        for holder in holders:
            if holder in self._rivalries:  # Its applications were too many, or this quota would have been among theirs.
                return None
            met = [app for app in islice(self._apps_under(holder), _MAX_RIVALS + 1) if app not in apps]
            apps.update(dict.fromkeys(met))
            if len(apps) > _MAX_RIVALS:
                return None
            for app in met:
                for other in (*app.queue.capped, *app.trackers):
                    has_room = self.has_room_for_all(other)
                    depends_on[other, has_room] = None
                    if not has_room and other not in holders:
                        holders.append(other)
                # A rival that may not start takes no quota, so each count of running applications matters too.
                for counter in (*app.queue.app_limited, *(each for each in app.trackers if each.limit.max_apps)):
                    depends_on[counter, False] = None
        return Rivalry(list(apps), list(depends_on) if len({app.queue for app in apps}) == 1 else [])

    def _apps_under(self, holder: Holder) -> Iterable[App]:
        pending_index = self._pending_index
        return pending_index.apps_in_order(holder) if isinstance(holder, Queue) else pending_index.apps_under[holder]
