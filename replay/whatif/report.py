"""Compares the two simulations with each other, and the unchanged one with the log."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Final, Self

from ...common.times import iso_time
from ...schemas.inputs import YUNIKORN, PolicyChanged
from ...schemas.quantities import VCORE, format_resources
from ...workloads.distrust import Closeness
from ...workloads.playing import Written
from ...workloads.simulator.outcomes import Waits
from .casualties import Casualty, EndedAsk, OwnerLoss
from .estimates import Unknowns
from .ledger import Ledger, QueueTotals, SimulatedApp
from .record import RecordedLoad

_MOVERS: Final = 10


@dataclass(frozen=True, slots=True)
class Figures:
    """`waits` are of the applications that started, `ask_waits` of the real asks that were placed.

    `utilisation` is the share of the whole cluster that real asks used. `placeholder_waste` is what placeholders held,
    times seconds, with vcore in cores and memory in bytes. `asks_ended_early` were preempted, or lost their node.
    """

    applications: int
    never_started: int
    waits: Waits | None
    asks_never_placed: int
    ask_waits: Waits | None
    utilisation: dict[str, float]
    preemptions: int
    placeholder_waste: dict[str, float]
    asks_ended_early: int


@dataclass(frozen=True, slots=True)
class Comparison:
    before: Figures
    after: Figures


@dataclass(frozen=True, slots=True)
class WaitChange:
    """The wait of an application that never started runs to the end of the comparison.

    `work_ended` says that the change ends some of its work, which makes it a loser whatever its wait.
    """

    app: str
    queue: str | None
    wait_before_s: float
    wait_after_s: float
    started_before: bool
    started_after: bool
    work_ended: bool


@dataclass(frozen=True, slots=True)
class Unstarted:
    """`before` and `after` are the cause, or None where it did start."""

    app: str
    queue: str | None
    before: str | None
    after: str | None


@dataclass(frozen=True, slots=True)
class Fidelity:
    """Compares the baseline with the record. `cause` says why it is not trusted.

    If the distrust is `inherited`, the log is itself a simulation that is not trusted. The counts then compare with
    that simulation, and `identical` is false whatever they are. `applications` leaves out those whose start an import
    guessed, and the means are of those that start both in the record and in the baseline.
    """

    trusted: bool
    inherited: bool
    cause: str | None
    identical: bool
    recorded_allocations: int
    same_allocations: int
    applications: int
    close_applications: int
    recorded_mean_wait_s: float | None
    baseline_mean_wait_s: float | None


@dataclass(frozen=True, slots=True)
class WhatIf:
    """Before is the baseline: the same simulation under the original set-up. `written` is the derived log, if kept.

    `ended`, `ended_by_user` and `ended_foreign` are all the work that the change ends before it has finished.
    `warning` says why the answer is not `trusted`. `policies` are those that the baseline follows, and `scaled`
    says what came of each scaling of the nodes.
    """

    trusted: bool
    warning: str | None
    parent_head: str
    policies: list[str]
    scaled: list[str]
    start: str
    end: str
    total: Comparison
    queues: dict[str, Comparison]
    ended: list[Casualty]
    ended_by_user: dict[str, OwnerLoss]
    ended_foreign: list[EndedAsk]
    winners: list[WaitChange]
    losers: list[WaitChange]
    never_started: list[Unstarted]
    fidelity: Fidelity
    run_times: Unknowns
    written: Written | None


@dataclass(frozen=True, slots=True)
class Sweep:
    """Holds a what-if for each value of one option, by the value as it was written, and their first warning."""

    trusted: bool
    warning: str | None
    option: str
    results: dict[str, WhatIf]

    @classmethod
    def of(cls, option: str, results: dict[str, WhatIf]) -> Self:
        warning = next(filter(None, (result.warning for result in results.values())), None)
        return cls(warning is None, warning, option, results)


def _concerned(ledger: Ledger) -> dict[str, SimulatedApp]:
    """Returns the applications that had neither started nor ended when the changes began."""

    def settled(outcome: SimulatedApp) -> bool:
        return any(
            time_ms is not None and time_ms < ledger.from_ms for time_ms in (outcome.started_ms, outcome.ended_ms)
        )

    return {app: outcome for app, outcome in ledger.outcomes.items() if not settled(outcome)}


def _figures(outcomes: list[SimulatedApp], totals: list[QueueTotals], capacity: Counter[str], end_ms: int) -> Figures:
    used = sum((queue.used.until(end_ms) for queue in totals), Counter[str]())
    held = sum((queue.held.until(end_ms) for queue in totals), Counter[str]())
    return Figures(
        applications=len(outcomes),
        never_started=sum(outcome.started_ms is None for outcome in outcomes),
        waits=Waits.of(outcome.wait_ms for outcome in outcomes),
        asks_never_placed=sum(len(queue.unplaced) for queue in totals),
        ask_waits=Waits.of(wait for queue in totals for wait in queue.ask_waits_ms),
        utilisation={name: used[name] / capacity[name] for name in sorted(used) if capacity[name]},
        preemptions=sum(queue.preemptions for queue in totals),
        placeholder_waste={name: held[name] / (1_000_000 if name == VCORE else 1000) for name in sorted(held)},
        asks_ended_early=sum(queue.ended_early for queue in totals),
    )


def _by_queue(ledger: Ledger, queues: list[str], end_ms: int) -> list[Figures]:
    """Returns the figures of all queues together, and then those of each queue."""
    outcomes, capacity = list(_concerned(ledger).values()), ledger.capacity.until(end_ms)
    members: dict[str | None, list[SimulatedApp]] = defaultdict(list)
    for outcome in outcomes:
        members[outcome.queue].append(outcome)
    total = _figures(outcomes, list(ledger.queues.values()), capacity, end_ms)
    return [total, *(_figures(members[queue], [ledger.queues[queue]], capacity, end_ms) for queue in queues)]


def _cause(ledger: Ledger, app: str) -> str | None:
    outcome = ledger.outcomes[app]
    if outcome.started_ms is not None:
        return None
    if not outcome.asked:
        return outcome.setback or "the log has no ask of it"
    if not outcome.setback and outcome.ended_ms is None and (short := ledger.too_large(app)):
        needs, have = map(format_resources, short)
        return f"it needs {needs}, and all the nodes together have {have}"
    return outcome.setback or ("still waiting at the end" if outcome.ended_ms is None else "withdrawn while it waited")


def _mover(app: str, before: SimulatedApp, after: SimulatedApp, end_ms: int, work_ended: bool) -> WaitChange:
    waits = [
        ((end_ms if f.started_ms is None else f.started_ms) - f.submitted_ms - f.idle_ms) / 1000
        for f in (before, after)
    ]
    started = before.started_ms is not None, after.started_ms is not None
    return WaitChange(app, after.queue or before.queue, waits[0], waits[1], *started, work_ended)


def _gain(mover: WaitChange) -> tuple[int, int, float]:
    return -mover.work_ended, mover.started_after - mover.started_before, mover.wait_before_s - mover.wait_after_s


def fidelity_of(record: RecordedLoad, baseline: Ledger) -> Fidelity:
    """Leaves out what had started before the simulation did, since those waits are right by construction."""
    closeness = Closeness(unrecorded=len(record.guessed_starts))
    for app, known in zip(record.apps, record.outcomes, strict=True):
        is_new = known.started_ms is None or known.started_ms >= record.first_ms
        if is_new and app.request.app not in record.guessed_starts:
            closeness.add(app, known.wait_ms, baseline.outcomes[app.request.app].wait_ms)
    means = closeness.means_s() or (None, None)
    identical = record.allocations == baseline.allocations
    same = len(record.allocations) if identical else len(set(record.allocations).intersection(baseline.allocations))
    cause = record.distrust or closeness.distrust()
    is_record = record.distrust is None and not record.guessed_starts
    return Fidelity(
        trusted=cause is None,
        inherited=record.distrust is not None,
        cause=cause,
        identical=is_record and same == len(record.allocations) == len(baseline.allocations),
        recorded_allocations=len(record.allocations),
        same_allocations=same,
        applications=closeness.compared,
        close_applications=closeness.close,
        recorded_mean_wait_s=means[0],
        baseline_mean_wait_s=means[1],
    )


def _casualties(before: Ledger, after: Ledger) -> tuple[list[Casualty], list[EndedAsk]]:
    """Returns the applications and the foreign work that the change ends early.

    Work that met the same end without the change, and no later, is not blamed on it.
    """
    asks: dict[str | None, list[EndedAsk]] = defaultdict(list)
    for subject, ended in after.ended_early.items():
        anyway = before.ended_early.get(subject)
        if anyway is None or anyway.cause != ended.cause or ended.ran_s < anyway.ran_s:
            asks[subject[0]].append(ended)
    outcomes = after.outcomes
    refused = {
        app: new.turned_away
        for app, new in outcomes.items()
        if new.turned_away and not before.outcomes[app].turned_away
    }
    names = [app for app in asks | refused if app is not None]
    apps = [
        Casualty(app, outcomes[app].user or "", outcomes[app].queue or "", asks[app], refused.get(app)) for app in names
    ]
    return sorted(apps, key=lambda casualty: -sum(ask.ran_s for ask in casualty.asks)), asks[None]


def _by_user(casualties: list[Casualty]) -> dict[str, OwnerLoss]:
    owned: dict[str, list[int]] = defaultdict(list)
    for casualty in casualties:
        owned[casualty.user].append(len(casualty.asks))
    return {user: OwnerLoss(len(counts), sum(counts)) for user, counts in sorted(owned.items())}


def _policies(record: RecordedLoad, from_ms: int) -> list[str]:
    policies = [YUNIKORN]
    for change in record.changes:
        if isinstance(request := change.request, PolicyChanged):
            policies = [*(policies if change.at_ms > from_ms else ()), request.policy]
    return list(dict.fromkeys(policies))


def _warning(fidelity: Fidelity) -> str | None:
    source = "its log is not a record. " if fidelity.inherited else ""
    return fidelity.cause and f"Do not trust this comparison: {source}{fidelity.cause}"


def compare(
    record: RecordedLoad, fidelity: Fidelity, before: Ledger, after: Ledger, scaled: list[str], written: Written | None
) -> WhatIf:
    end_ms = max(record.last_ms, before.end_ms, after.end_ms)
    queues = sorted({outcome.queue for side in (before, after) for outcome in side.outcomes.values() if outcome.queue})
    total, *each = map(Comparison, _by_queue(before, queues, end_ms), _by_queue(after, queues, end_ms))
    pairs = [(app, outcome, after.outcomes[app]) for app, outcome in _concerned(before).items()]
    ended, ended_foreign = _casualties(before, after)
    hurt = dict.fromkeys(casualty.app for casualty in ended)  # These may have started before the changes.
    moved = hurt | dict.fromkeys(app for app, old, new in pairs if old.started_ms != new.started_ms)
    movers = [_mover(app, before.outcomes[app], after.outcomes[app], end_ms, app in hurt) for app in moved]
    unstarted = [
        Unstarted(app, new.queue or old.queue, _cause(before, app), _cause(after, app)) for app, old, new in pairs
    ]
    return WhatIf(
        trusted=fidelity.trusted,
        warning=_warning(fidelity),
        parent_head=record.head,
        policies=_policies(record, before.from_ms),
        scaled=scaled,
        start=iso_time(before.from_ms),
        end=iso_time(end_ms),
        total=total,
        queues=dict(zip(queues, each, strict=True)),
        ended=ended,
        ended_by_user=_by_user(ended),
        ended_foreign=ended_foreign,
        winners=sorted((mover for mover in movers if _gain(mover) > (0, 0, 0)), key=_gain, reverse=True)[:_MOVERS],
        losers=sorted((mover for mover in movers if _gain(mover) < (0, 0, 0)), key=_gain)[:_MOVERS],
        never_started=sorted((u for u in unstarted if u.before or u.after), key=lambda u: u.before is not None),
        fidelity=fidelity,
        run_times=record.unknowns,
        written=written,
    )
