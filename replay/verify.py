"""Checks a whole log: its hash chain, that its events fold, and that its decisions follow from its inputs."""

from collections.abc import Generator, Iterator, Sequence
from typing import TYPE_CHECKING, Protocol

from ..journal import Cycle, DamagedLog
from .timeline import Timeline
from .verdict import Finding, FindingError, Unconfirmed, Verdict

if TYPE_CHECKING:
    from .redecide import Replayer


class Evidence(Protocol):
    """Seals, heads or an export from an earlier time, which the log must still agree with."""

    def see(self, cycle: Cycle) -> None: ...

    def conclude(self, verdict: Verdict) -> None: ...


def _counting(timeline: Timeline, verdict: Verdict, evidence: Sequence[Evidence]) -> Generator[Cycle]:
    """Counts a cycle once its reader has come back for the next, and so has found no damage in it."""
    last: Cycle | None = None
    try:
        for cycle in timeline.cycles(up_to_damage=True):
            for each in evidence:
                each.see(cycle)
            yield cycle
            last = cycle
            verdict.cycles += 1
    finally:
        if last:
            verdict.events, verdict.head = last.position.seq, last.position.head


def _why_not_redecided(replayer: "Replayer") -> Iterator[str]:
    from .redecide import ENGINE_VERSION, RELEASE_OF_ENGINE

    opening = replayer.state.opening
    for engine, (count, first_seq, last_seq) in replayer.only_folded.items():
        if engine is None and opening is not None and opening.origin == "derived":
            cause = f"the log is derived from the one with head {opening.parent_head}, so there is nothing to re-decide"
        elif engine is None:
            cause = "the log is imported, and no schedlog engine decided them, so there is nothing to re-decide"
        else:
            release = f"schedlog {RELEASE_OF_ENGINE[engine]}" if engine in RELEASE_OF_ENGINE else None
            remedy = f"{release} decides them again" if release else "only a later release can decide them again"
            cause = f"they name engine version {engine} and this release has version {ENGINE_VERSION}; {remedy}"
        yield f"{count:,} events between #{first_seq} and #{last_seq} were folded but not decided again: {cause}."


def _replay(cycles: Iterator[Cycle], verdict: Verdict, by_bytes: bool) -> None:
    """Stops at the first finding, and leaves the remaining cycles unread."""
    # Not at the top: the chain alone needs no scheduler.
    from ..scheduler.history.folding import UnfoldableLog
    from ..scheduler.history.gc_tuning import infrequent_gc
    from .redecide import Replayer

    replayer = Replayer()
    try:
        with infrequent_gc():
            for cycle in cycles:
                if by_bytes:
                    replayer.take_by_bytes(cycle)
                else:
                    replayer.take(cycle.events())
        verdict.fold = "passed"
        verdict.decisions = "not checkable" if replayer.only_folded or replayer.remarks.leave_doubt else "passed"
        verdict.nothing_to_decide = list(replayer.only_folded) == [None] and not replayer.redecided_events
    except FindingError as found:
        verdict.findings.append(found.finding)
        verdict.decisions = "failed"
    except UnfoldableLog as error:
        verdict.findings.append(Finding("unfoldable", str(error), error.event.seq))
        verdict.fold = "failed"
    finally:
        verdict.redecided_events = replayer.redecided_events
        verdict.refusals_taken_as_given = replayer.remarks.unchecked_refusals
        verdict.losses = replayer.losses
        verdict.notes += [*_why_not_redecided(replayer), *replayer.remarks.sentences(), *map(str, replayer.losses)]


def _check(timeline: Timeline, chain_only: bool, evidence: Sequence[Evidence], by_bytes: bool = False) -> Verdict:
    verdict = Verdict()
    cycles = _counting(timeline, verdict, evidence)
    try:
        if not chain_only:
            _replay(cycles, verdict, by_bytes)
        for _ in cycles:
            pass
    except DamagedLog as damage:
        cycles.close()
        verdict.findings.append(Finding("damage", str(damage), damage.first_seq, place=damage.place))
        verdict.chain = "failed"
    return verdict


def verify(
    timeline: Timeline, chain_only: bool = False, strict: bool = True, evidence: Sequence[Evidence] = ()
) -> Verdict:
    """Damage is a finding. Only a log that is missing, empty or out of reach raises."""
    try:
        verdict = _check(timeline, chain_only, evidence, by_bytes=True)
    except Unconfirmed:
        verdict = _check(timeline, chain_only, evidence)
    verdict.strict = strict
    for each in evidence:
        each.conclude(verdict)
    if verdict.chain == "failed":
        return verdict
    if tail := timeline.store.uncommitted_tail():
        verdict.findings.append(Finding("uncommitted", tail, verdict.events + 1))
    elif not verdict.events and not verdict.findings:
        raise timeline.empty()
    return verdict
