"""Takes the plans out of an outlook, and so works out when another job can start.

Each plan claims room from its start until its own limit, the oldest plan first.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from itertools import accumulate
from operator import attrgetter
from typing import Final, TypeAlias

from msgspec import Struct

from ..host_ports import Port, first_clash
from ..state import Ask, Holder, Node, Queue
from ..vectors import only
from .backfill_jobs import Job
from .backfill_outlook import NEVER, Outlook, end_of
from .backfill_packing import Packing, Placement, Rooms, one_by_one, pack, times_in, when_empty
from .nodes import ReservationOrder
from .ports import clashes

_MAX_MISSES: Final = 2  # After other plans have failed this often to make way, a search tries only unclaimed room.
_Usage: TypeAlias = tuple[list[int], list[int], list[tuple[int, int]]]
_UNUSED: Final[_Usage] = [], [0], []
_START: Final = attrgetter("start")


class Claim(Struct, eq=False):
    """The room that a job takes from `start` until `end`."""

    job: Job
    start: int
    end: int
    taken: Rooms
    placement: Placement
    is_hold: bool = False  # It has no start, and keeps these very nodes from now on.

    def binds(self, node: Node, ports: tuple[Port, ...]) -> bool:
        """Says whether a member on the node takes one of the ports."""
        if not self.job.wants(ports):
            return False
        return any(host is node and first_clash(ports, ask.constraints.ports) for ask, host, _ in self.placement)


class Window:
    """Gives the least room that each node has from `start` until `end`. Room falls only where a claim begins."""

    __slots__ = ("_cluster", "_end", "_on", "_start")

    def __init__(self, forecast: "Forecast", start: int, end: int) -> None:
        self._cluster, self._on, self._start, self._end = forecast.outlook.cluster, forecast.on, start, end

    def get(self, node: Node, default: int = 0, /) -> int:
        start = self._start
        times, rooms = self._cluster.timeline(node)
        room, claims = rooms[bisect_right(times, start)], self._on.get(node)
        if claims is None:
            return room
        least = None
        for claim in claims:
            if claim.start <= start < claim.end:
                room -= claim.taken[node]
            elif start < claim.start < self._end:
                then = rooms[bisect_right(times, claim.start)]
                for other in claims:
                    if other.start <= claim.start < other.end:
                        then -= other.taken[node]
                least = then if least is None else self._cluster.state.layout.smaller(least, then)
        return room if least is None else self._cluster.state.layout.smaller(least, room)


class Forecast:
    """An outlook less the claims of some plans, which are in order of age."""

    def __init__(self, outlook: Outlook, claims: Iterable[Claim] = ()) -> None:
        self.outlook = outlook
        self.claims: list[Claim] = []
        self.on: dict[Node, tuple[Claim, ...]] = {}
        self._total = 0  # Of all the claims.
        self._usages: dict[Holder, _Usage] = {}
        for claim in claims:
            self._add(claim)

    def _add(self, claim: Claim) -> None:
        self.claims.append(claim)
        self._total += claim.job.size.packed
        for node in claim.taken:
            self.on[node] = (*self.on.get(node, ()), claim)

    def _remove(self, claim: Claim) -> None:
        self.claims.remove(claim)
        self._total -= claim.job.size.packed
        for node in claim.taken:
            self.on[node] = tuple([other for other in self.on[node] if other is not claim])

    def with_claim(self, claim: Claim) -> "Forecast":
        """Adds a claim without any check."""
        forecast = Forecast(self.outlook)
        forecast.claims, forecast.on, forecast._total = self.claims.copy(), self.on.copy(), self._total
        forecast._add(claim)
        return forecast

    def without_holds(self) -> "Forecast":
        """Leaves out the plans that have no start."""
        timed = [claim for claim in self.claims if not claim.is_hold]
        return self if len(timed) == len(self.claims) else Forecast(self.outlook, timed)

    def rooms_at(self, time: int) -> Window:
        return Window(self, time, time + 1)

    def has_ports(self, node: Node, ports: tuple[Port, ...], start: int, end: int) -> bool:
        for _, holder in clashes(node, ports):
            if isinstance(holder, str) or holder.ends_at is None or holder.ends_at > start:
                return False
        for claim in self.on.get(node, ()):
            if claim.start < end and start < claim.end and claim.binds(node, ports):
                return False
        return True

    def claims_on(self, holder: Holder) -> list[Claim]:
        """A hold takes nothing from root's max, since that would keep room on the nodes that it does not hold."""
        if holder is self.outlook.root:
            return [claim for claim in self.claims if not claim.is_hold]
        if isinstance(holder, Queue):
            return [claim for claim in self.claims if holder in claim.job.app.queue.lineage]
        return [claim for claim in self.claims if holder in claim.job.app.trackers]

    def _usage(self, holder: Holder) -> _Usage:
        """Returns when claims on a quota begin or end, and what they take before the first time and after each.

        Last comes each time at which one begins, with how much more room than now the quota has then.
        """
        if (usage := self._usages.get(holder)) is None:
            changes: dict[int, int] = {}
            for claim in (claims := self.claims_on(holder)):
                changes[claim.start] = changes.get(claim.start, 0) + claim.job.size.packed
                changes[claim.end] = changes.get(claim.end, 0) - claim.job.size.packed
            times, starts, freed = sorted(changes), {claim.start for claim in claims}, self.outlook.freed
            taken = [0, *accumulate(map(changes.__getitem__, times))]
            peaks = [(time, freed(holder, time) - taken[at]) for at, time in enumerate(times, 1) if time in starts]
            usage = self._usages[holder] = times, taken, peaks[::-1]
        return usage

    def over_quota(self, job: Job, start: int) -> list[tuple[Holder, int, int]]:
        """Returns each quota that the job would exceed if it started then, when, and a time before which it must."""
        outlook, end = self.outlook, end_of(job, start)
        over: list[tuple[Holder, int, int]] = []
        for holder, room, mask in outlook.quotas(job):
            short = room + job.size.need
            if (short - self._total) & mask == mask:  # It would fit now, even beside all the claims.
                continue
            if (short - self._total + outlook.freed(holder, start)) & mask == mask:  # It would by its start.
                continue
            times, taken, peaks = self._usage(holder) if self.claims else _UNUSED
            for time, more in peaks:
                if start < time < end and (short + more) & mask != mask:
                    break
            else:
                time = start
            at = bisect_right(times, time)
            if (short - taken[at] + outlook.freed(holder, time)) & mask != mask:
                relief = times[at] if at < len(times) else NEVER
                over.append((holder, time, min(relief, outlook.time_to_free(holder, short - taken[at], mask))))
        return over

    def _claim(self, job: Job, start: int, until: int) -> Claim | None:
        """Packs the job in the room that stays free until then."""
        outlook = self.outlook
        if len(job.kinds) == 1:
            return self._claim_for_equals(job, start, until)
        packing = pack(
            job,
            Window(self, start, until),
            lambda ask: outlook.nodes_with_room(ask, start),
            lambda node, ports: self.has_ports(node, ports, start, until),
        )
        return packing and Claim(job, start, end_of(job, start), packing.taken, packing.placement)

    def _claim_for_equals(self, job: Job, start: int, until: int) -> Claim | None:
        """Gives what `pack` does for equal members. Most tries fail, so it builds nothing until then."""
        ask, left = job.kinds[0][0], len(job.members)
        size, room_on = ask.size, Window(self, start, until).get
        need, mask, ports = size.need, size.mask, ask.constraints.ports
        placement: Placement = []
        for node in self.outlook.nodes_with_room(ask, start):
            if ((room := room_on(node)) + need) & mask == mask:
                if ports and not self.has_ports(node, ports, start, until):
                    continue
                placement.append((ask, node, count := 1 if ports or left == 1 else times_in(size, room, left)))
                if not (left := left - count):
                    taken = {node: size.packed * count for _, node, count in placement}
                    return Claim(job, start, end_of(job, start), taken, placement)
        return None

    def plus(self, job: Job, start: int) -> "Forecast | None":
        """Returns the forecast with the job starting then, if it fits and the other plans still do.

        It takes room that no plan claims. Failing that, the plans that start later look for other nodes.
        """
        if self.over_quota(job, start):
            return None
        if claim := self._claim(job, start, end_of(job, start)):
            return self.with_claim(claim)
        claim = self._claim(job, start, start + 1)
        return found if claim and isinstance(found := self.making_way(claim, start + 1), Forecast) else None

    def making_way(self, taker: Claim, movable_from: int) -> "Forecast | Claim":
        """Adds a claim, and finds other nodes for the plans that it displaces. Returns the first that has none.

        A plan is promised a time and no nodes. So many small nodes give the same starts as one large one.
        """
        forecast = self.with_claim(taker)
        order = forecast.claims.copy()
        later = sorted([old for old in self.claims if old.start >= movable_from and not old.is_hold], key=_START)
        touched, unchecked = set(taker.taken), set(later)
        for old in later:
            unchecked.remove(old)
            if touched.isdisjoint(old.taken):
                continue
            forecast._remove(old)
            # Plans that start at the same time and have yet to be checked count as well, and may then stay.
            if (
                new := old if forecast._still_fits(old) else forecast._claim(old.job, old.start, old.start + 1)
            ) is None:
                rivals = [other for other in later if other in unchecked and other.start == old.start]
                for rival in rivals:
                    forecast._remove(rival)
                if not rivals or (new := forecast._claim(old.job, old.start, old.start + 1)) is None:
                    return old
                for rival in rivals:
                    forecast._add(rival)
            if new is not old:
                touched.update(new.taken)
                order[order.index(old)] = new
            forecast._add(new)
        forecast.claims = order
        return forecast

    def _still_fits(self, claim: Claim) -> bool:
        start = claim.start
        packing = Packing(self.rooms_at(start), lambda node, ports: self.has_ports(node, ports, start, start + 1))
        for ask, node, count in claim.placement:
            if packing.takes(ask, node, count) < count:
                return False
            packing.put(ask, node, count)
        return True

    def plus_earliest(self, job: Job, promised: int | None = None) -> "Forecast | None":
        """Returns the forecast with the job at its earliest start, or None if it has none.

        Once other plans have failed to make way a few times, only unclaimed room is looked for. A start that was
        `promised` is tried in full all the same.
        """
        time, misses = self.outlook.now, 0
        while time < NEVER:
            if over := self.over_quota(job, time):
                time = max([until for _, _, until in over])
                continue
            end = end_of(job, time)
            if claim := self._claim(job, time, end):
                return self.with_claim(claim)
            may_displace = (misses < _MAX_MISSES or time == promised) and any(time < c.start < end for c in self.claims)
            if may_displace and (claim := self._claim(job, time, time + 1)):
                if isinstance(forecast := self.making_way(claim, time + 1), Forecast):
                    return forecast
                misses += 1
            enough = self._next_with_room(job, time, misses >= _MAX_MISSES)
            time = promised if promised is not None and time < promised < enough else enough
        return None

    def _next_with_room(self, job: Job, time: int, is_unclaimed: bool) -> int:
        """Returns a later time before which some kind of member lacks room, at its start or for its whole limit."""
        outlook, latest = self.outlook, time
        until = min([claim.end for claim in self.claims if claim.end > time], default=NEVER)
        soonest = until

        def window(start: int) -> Window:
            return Window(self, start, end_of(job, start) if is_unclaimed else start + 1)

        for kind in job.kinds:
            ask, rooms = kind[0], window(time)
            most = 1 if ask.constraints.ports else len(kind)  # Equal members with ports cannot share a node.
            size, suitable, openings = ask.size, outlook.cluster.suitable(ask), outlook.cluster.openings(ask.size)
            counts = {node: times_in(size, rooms.get(node), most) for node in outlook.nodes_with_room(ask, time)}
            lacking = len(kind) - sum(counts.values())
            for at in range(bisect_left(openings, (time + 1,)), len(openings)):
                opens_at, _, node = openings[at]
                if opens_at >= until:
                    break
                if node in suitable:
                    soonest = min(soonest, opens_at)
                    if lacking <= 0:
                        break
                    count = times_in(size, window(opens_at).get(node), most)
                    lacking, counts[node] = lacking - count + counts.get(node, 0), count
                    latest = max(latest, opens_at)
            if lacking > 0:
                return until
        return max(latest, soonest)

    def plus_hold(self, job: Job, held: tuple[str, ...] = ()) -> "Forecast | None":
        """Returns the forecast with a job that has no start holding the nodes that lack least, if it could ever run.

        A node is judged by what it lacks once all work with a limit has ended, and then by what it lacks now. Among
        equals, the job keeps the nodes that it has `held`.
        """
        outlook = self.outlook
        cluster, at_least_zero = outlook.cluster, outlook.state.layout.at_least_zero
        finally_, now, kept = self.rooms_at(NEVER - 1), self.rooms_at(outlook.now), set(held)
        orders = {kind[0]: ReservationOrder(kind[0].size) for kind in job.kinds}
        ranks: dict[tuple[Ask, int], int] = {}

        def lack(ask: Ask, room: int) -> int:
            if (rank := ranks.get((ask, room))) is None:
                rank = ranks[ask, room] = orders[ask].rank(at_least_zero(room))
            return rank

        def rank(ask: Ask, node: Node, taken: int) -> tuple[bool, int, int, bool]:
            ports = ask.constraints.ports
            is_taken = bool(ports) and not self.has_ports(node, ports, NEVER - 1, NEVER)
            last, first = finally_.get(node, 0) - taken, now.get(node, 0) - taken
            return is_taken, lack(ask, last), lack(ask, first), node.name not in kept

        empty = {node: room for kind in job.kinds for node, room in cluster.suitable(kind[0]).items()}
        packing = one_by_one(job, Packing(empty, lambda node, ports: True), cluster.suitable, rank)
        if (packing := packing or when_empty(cluster, job)) is None:
            return None
        return self.with_claim(Claim(job, outlook.now, NEVER, packing.taken, packing.placement, True))

    def lacking(self, hold: Claim) -> int:
        """Returns what a job still lacks: on the nodes that it holds, or under a max if that is more."""
        layout, size = self.outlook.state.layout, hold.job.size
        rooms = ((layout.of_packed(taken), node.free) for node, taken in hold.taken.items())
        lacking = sum(layout.shortfall(wanted, free) for wanted, free in rooms)
        for _, room, mask in self.outlook.quotas(hold.job):
            lacking = layout.larger(lacking, only(layout.shortfall(size, room), mask))
        return lacking
