"""Decides when suspended jobs ran, and finds the most that each node held at once.

sacct says how long a job was suspended, but not when. The time is taken from where its nodes were fullest.
"""

import heapq
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import count, pairwise
from typing import NamedTuple, TypeAlias

from ....schemas.events import Resources
from .jobs import Part, SlurmJob

Shares: TypeAlias = tuple[tuple[str, Resources], ...]
Period: TypeAlias = tuple[int, int]

# The order within one moment. Room is freed before it is taken again.
_END, _CLOSE, _OPEN, _INSTANT, _START = range(5)


class Placed(NamedTuple):
    peaks: dict[str, Resources]
    running: dict[tuple[str, int], list[Period]]  # For each part with a suspension, by application and start.


class _Suspended(NamedTuple):
    app: str
    part: Part
    shares: Shares
    unfinished: bool


class _Load:
    """What one node holds over time. It is kept only for the periods in which a job on it may be suspended."""

    def __init__(self) -> None:
        self.times: list[int] = []
        self.levels: list[Resources] = []
        self.watchers = 0

    def note(self, time_ms: int, level: Resources) -> None:
        if self.times and self.times[-1] == time_ms:
            self.levels[-1] = dict(level)
        else:
            self.times.append(time_ms)
            self.levels.append(dict(level))

    def at(self, time_ms: int) -> Resources:
        return self.levels[bisect_right(self.times, time_ms) - 1]

    def changes(self, start_ms: int, end_ms: int) -> list[int]:
        return self.times[bisect_right(self.times, start_ms) : bisect_left(self.times, end_ms)]

    def add(self, start_ms: int, end_ms: int, share: Resources, peak: Resources) -> None:
        for time_ms in (start_ms, end_ms):
            index = bisect_right(self.times, time_ms)
            if self.times[index - 1] != time_ms:
                self.times.insert(index, time_ms)
                self.levels.insert(index, dict(self.levels[index - 1]))
        for level in self.levels[bisect_left(self.times, start_ms) : bisect_left(self.times, end_ms)]:
            _take(level, share, peak)


def _take(level: Resources, share: Resources, peak: Resources) -> None:
    for name, amount in share.items():
        level[name] = used = level.get(name, 0) + amount
        if used > peak.get(name, 0):
            peak[name] = used


def _steps(
    jobs: Iterable[SlurmJob], shares_of: Callable[[SlurmJob, Part], Shares], suspended: list[_Suspended]
) -> Iterator[tuple[int, int, int, Shares]]:
    """Yields the starts and ends in order of time, and collects the parts that have a suspension."""
    due: list[tuple[int, int, int, Shares]] = []
    order = count()
    for job in jobs:
        while due and due[0][0] < job.submit_ms:
            yield heapq.heappop(due)
        for part in job.parts:
            shares = shares_of(job, part)
            if not part.elapsed_ms:
                heapq.heappush(due, (part.start_ms, _INSTANT, next(order), shares))
                continue
            first, last = _START, _END
            if part.suspended_ms:
                first, last = _OPEN, _CLOSE
                suspended.append(_Suspended(job.app, part, shares, job.end_ms is None))
            heapq.heappush(due, (part.start_ms, first, next(order), shares))
            heapq.heappush(due, (part.end_ms, last, next(order), shares))
    yield from sorted(due)


def place_suspensions(
    jobs: Iterable[SlurmJob], shares_of: Callable[[SlurmJob, Part], Shares], capacities: Mapping[str, Resources]
) -> Placed:
    """Takes the jobs in order of submission. `capacities` are those that are known beforehand."""
    used = defaultdict[str, Resources](dict)
    peaks = defaultdict[str, Resources](dict)
    loads = defaultdict[str, _Load](_Load)
    suspended: list[_Suspended] = []
    for time_ms, step, _, shares in _steps(jobs, shares_of, suspended):
        for node, share in shares:
            level = used[node]
            if step in (_START, _INSTANT):
                _take(level, share, peaks[node])
            elif step == _OPEN:
                loads[node].watchers += 1
                _take({}, share, peaks[node])
            if step in (_END, _INSTANT):
                for name, amount in share.items():
                    level[name] -= amount
            if node in loads and (load := loads[node]).watchers:
                load.note(time_ms, level)
                load.watchers -= step == _CLOSE
    running: dict[tuple[str, int], list[Period]] = {}
    # A short part has the least choice, so it chooses first.
    for each in sorted(suspended, key=lambda each: each.part.end_ms - each.part.start_ms):
        room = {node: Counter(peaks[node]) | Counter(capacities.get(node, {})) for node, _ in each.shares}
        running[each.app, each.part.start_ms] = periods = _running_periods(each, loads, room)
        for node, share in each.shares:
            for start_ms, end_ms in periods:
                loads[node].add(start_ms, end_ms, share, peaks[node])
    return Placed({node: dict(sorted(peaks[node].items())) for node in sorted(peaks)}, running)


def _running_periods(job: _Suspended, loads: Mapping[str, _Load], room: Mapping[str, Resources]) -> list[Period]:
    """Spends a part's elapsed time where its nodes are least full. What is left of the part is its suspension."""
    part = job.part

    def fullness(period: Period) -> float:
        most = max(
            (loads[node].at(period[0]).get(name, 0) + amount) / room[node][name]
            for node, share in job.shares
            for name, amount in share.items()
        )
        # An unfinished job may only have been exported early, so it runs from its start wherever it fits.
        return max(most, 1) if job.unfinished else most

    changes = {time for node, _ in job.shares for time in loads[node].changes(part.start_ms, part.end_ms)}
    # A run begins at its Start. It takes its first second if there is room, and is otherwise suspended at once.
    first_ms = min(1000, part.elapsed_ms) if fullness((part.start_ms, part.end_ms)) <= 1 else 0
    chosen = [(part.start_ms, part.start_ms + first_ms)]
    left = part.elapsed_ms - first_ms
    for start_ms, end_ms in sorted(pairwise(sorted({chosen[0][1], *changes, part.end_ms})), key=fullness):
        if length := min(left, end_ms - start_ms):
            chosen.append((start_ms, start_ms + length))
            left -= length
    return sorted(chosen)
