"""Selects events from a log. A cycle whose bytes cannot hold a match is never decoded."""

from bisect import bisect_right
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Final, TypeAlias

from ..common.errors import SchedlogError
from ..common.moments import AtSeq, AtTime, Moment, When
from ..common.names import did_you_mean, is_pod_name, queue_path
from ..journal import Cycle, Position, Store
from ..scheduler.history.skip_index import NAME_FIELDS, IndexedRange, SkipIndex
from ..schemas.events import EVENT_TYPES, Event
from .request_senders import senders_of
from .timeline import Timeline

Names: TypeAlias = str | Iterable[str] | None
_Bound: TypeAlias = tuple[int, int]  # A seq and a time.

_NO_END: Final = 2**63


@dataclass(frozen=True, slots=True)
class Filter:
    may_match: Callable[[Cycle], bool]  # It decodes nothing. A yes may be wrong, but a no never is.
    matches: Callable[[Event], bool]
    names: Collection[str] = ()  # If given, a match has one of them as its type or in one of NAME_FIELDS.
    whole_cycles: bool = False  # If true, the other events of such a cycle may match too.
    prefix: str | None = None  # If given, a name that begins with it counts as one of `names`.


def listed(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())


def type_named(name: str) -> str:
    types = {known.lower(): known for known in EVENT_TYPES}
    wanted = name.strip().lower().replace("_", "").replace("-", "")
    if wanted in types:
        return types[wanted]
    hint = did_you_mean(wanted, EVENT_TYPES) or f" The types are {', '.join(sorted(EVENT_TYPES))}."
    raise SchedlogError(f"There is no event type {name[:60]!r}.{hint}")


def types_named(names: Names) -> list[str]:
    """Each name may be several, with commas between."""
    return [type_named(name) for several in listed(names) for name in several.split(",")]


def _may_contain(names: Collection[str]) -> Callable[[Cycle], bool]:
    try:
        for name in names:
            name.encode()
    except UnicodeEncodeError as error:
        raise SchedlogError(f"The name {error.object!r} is not UTF-8 text, as every name in a log is.") from None
    return lambda cycle: cycle.may_contain(names)


def _field_filter(field: str, names: list[str]) -> Filter:
    wanted = frozenset(names)
    return Filter(_may_contain(wanted), lambda event: getattr(event, field, None) in wanted, wanted)


def naming(names: Names) -> Filter:
    """Returns a filter for events that name any of these as application, key or node, their own or their partner's."""
    wanted = frozenset(listed(names))
    return Filter(
        _may_contain(wanted), lambda event: any(getattr(event, field, None) in wanted for field in NAME_FIELDS), wanted
    )


def is_key_of_pod(key: str | None, name: str) -> bool:
    return key is not None and is_pod_name(name) and key.rpartition("/")[0] == name


def naming_or_pod(name: str) -> Filter:
    """Works like `naming`, and also passes the events of every pod that has had this name."""
    exact, prefix = naming(name), f"{name}/"
    if not is_pod_name(name):
        return exact

    def matches(event: Event) -> bool:
        keys = (getattr(event, field, None) for field in ("key", "partner_key"))
        return exact.matches(event) or any(is_key_of_pod(key, name) for key in keys)

    return Filter(
        lambda cycle: exact.may_match(cycle) or cycle.may_contain_part(prefix), matches, exact.names, prefix=prefix
    )


def _queue_filter(names: list[str]) -> Filter:
    """Passes events that name one of the queues or one below it. An `AppSubmitted` has the name as it was typed."""
    prefixes = tuple(f"{queue_path(name)}." for name in names)
    parts = [queue_path(name).removeprefix("root.") for name in names]

    def matches(event: Event) -> bool:
        queue: str | None = getattr(event, "queue", None)
        return queue is not None and f"{queue_path(queue)}.".startswith(prefixes)

    return Filter(lambda cycle: any(part == "root" or cycle.may_contain_part(part, True) for part in parts), matches)


def _sender_filter(names: list[str]) -> Filter:
    """Passes the requests that one of these signed, or is the claimed actor of."""
    wanted = frozenset(names)
    may_match = _may_contain([*wanted, "Rejected", "Ignored"])  # Their actor is only a part of a field.
    return Filter(may_match, lambda event: not wanted.isdisjoint(senders_of(event)))


def filters_for(
    types: Names = None,
    app: Names = None,
    key: Names = None,
    node: Names = None,
    queue: Names = None,
    sender: Names = None,
) -> list[Filter]:
    exact = {"type": types_named(types), "app": listed(app), "key": listed(key), "node": listed(node)}
    filters = [_field_filter(field, names) for field, names in exact.items() if names]
    others = ((_queue_filter, listed(queue)), (_sender_filter, listed(sender)))
    return [*filters, *(make(names) for make, names in others if names)]


def _bounds(moment: Moment | None, otherwise: int) -> _Bound:
    seq = moment.seq if isinstance(moment, AtSeq) else otherwise
    return seq, moment.time_ms if isinstance(moment, AtTime) else otherwise


def select_events(timeline: Timeline, filters: list[Filter], start: When | None, end: When | None) -> Iterator[Event]:
    """Yields the events that pass every filter, from `start` to `end` inclusive."""
    first, last = _range(timeline, start, end)
    yield from _select(cycles_for(timeline, filters, first, last), filters, first, last)


def cycles_for(
    timeline: Timeline, filters: list[Filter], first: _Bound = (-_NO_END, -_NO_END), last: _Bound = (_NO_END, _NO_END)
) -> Iterator[Cycle]:
    """Yields the log's cycles, without the ranges that the skip index rules out."""
    wanted = [each for each in filters if each.names]
    if not wanted and max(first) == -_NO_END:
        return timeline.cycles()
    index = SkipIndex(timeline.store)

    def can_skip(indexed: IndexedRange) -> bool:
        if indexed.seq >= last[0] or indexed.latest_ms > last[1]:  # Reading stops in this one.
            return False
        early = indexed.seq < first[0] or indexed.latest_ms < first[1]
        return early or not all(index.may_contain(indexed, each.names, each.prefix) for each in wanted)

    return index.cycles(timeline.cycles, can_skip, _shortly_before(timeline.store, first[0], index.complete_up_to))


def cycles_holding(timeline: Timeline, seqs: Sequence[int]) -> Iterator[Cycle]:
    """Yields the cycles that hold these events, which must be in order."""

    def any_in(after_seq: int, last_seq: int) -> bool:
        return bisect_right(seqs, after_seq) < bisect_right(seqs, last_seq)

    if seqs:
        index = SkipIndex(timeline.store)
        after = _shortly_before(timeline.store, seqs[0], index.complete_up_to)
        for cycle in index.cycles(timeline.cycles, lambda indexed: not any_in(indexed.after_seq, indexed.seq), after):
            if any_in(cycle.first_seq - 1, cycle.last_seq):
                yield cycle
            if cycle.last_seq >= seqs[-1]:
                return


def follow_events(timeline: Timeline, filters: list[Filter], start: When | None, end: When | None) -> Generator[Event]:
    """Works like `select_events`, but waits for more. Without a `start` it begins where the log ends at this call."""
    first, last = _range(timeline, start, end)
    after = timeline.store.end_position() if start is None else _shortly_before(timeline.store, first[0])
    return _select(_followed(timeline.store, after, timeline.resolve(start) or AtSeq(1)), filters, first, last)


def _shortly_before(store: Store, seq: int, indexed_seq: int = 0) -> Position | None:
    """The store is searched only past the skip index, which already leads to any event that it covers."""
    return store.position_before(seq) if seq > max(indexed_seq, 1) else None


def _followed(store: Store, after: Position | None, since: Moment) -> Iterator[Cycle]:
    with store.follow(after) as follower:
        if after is None and (start_seq := store.start_seq()):  # A trim may have moved the start since the call.
            Timeline(store).require_kept(since, start_seq + 1)
        while True:
            yield from follower.poll(1.0)


def _range(timeline: Timeline, start: When | None, end: When | None) -> tuple[_Bound, _Bound]:
    since, until = timeline.resolve(start), timeline.resolve(end)
    timeline.require_kept(since, timeline.start_seq + 1)
    timeline.require_kept(until)
    first, last = _bounds(since, -_NO_END), _bounds(until, _NO_END)
    if first[0] > last[0] or first[1] > last[1]:
        raise SchedlogError(f"The range is empty: its start, {start}, comes after its end, {end}.")
    return first, last


def _select(cycles: Iterable[Cycle], filters: list[Filter], first: _Bound, last: _Bound) -> Generator[Event]:
    (first_seq, first_ms), (last_seq, last_ms) = first, last
    timed = (first_ms, last_ms) != (-_NO_END, _NO_END)  # Reading a cycle's time costs, so it is done only if needed.
    exact = (each.names for each in filters if each.names and not each.whole_cycles and each.prefix is None)
    names = min(exact, key=len, default=None)
    for cycle in cycles:
        if timed and not first_ms <= (time_ms := cycle.time) <= last_ms:
            if time_ms > last_ms:
                return
            continue
        commit_seq = cycle.last_seq
        if commit_seq >= first_seq and all(each.may_match(cycle) for each in filters):
            events: Iterable[Event] = cycle.events_mentioning(names) if names else cycle.events()
            if cycle.first_seq < first_seq or commit_seq > last_seq:
                events = [event for event in events if first_seq <= event.seq <= last_seq]
            for each in filters:
                events = filter(each.matches, events)
            yield from events
        if commit_seq >= last_seq:
            return
