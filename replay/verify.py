"""Checks a log: its hash chain, that its events fold, and that its decisions and checkpoints follow from its inputs."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ..common.errors import SchedlogError
from ..common.progress import Progress
from ..journal import DamagedLog, Store
from .retries import Mode, with_retries
from .survey import Evidence, Survey
from .timeline import Timeline
from .verdict import Finding, Tally, Verdict, damage_finding

if TYPE_CHECKING:
    from ..schemas.events import LogOpened
    from .stretches import Replayed


@dataclass(frozen=True, slots=True)
class Workers:
    """Says who decides the stretches again. `reopen` opens the log in a worker, so it must pickle."""

    reopen: Callable[[], Store]
    jobs: int | None = None
    executor: Executor | None = None


def _why_not_redecided(tally: Tally, opening: "LogOpened | None") -> Iterator[str]:
    from .redecide import ENGINE_VERSION, RELEASE_OF_ENGINE

    for engine, (count, first_seq, last_seq) in tally.only_folded.items():
        if engine is None and opening is not None and opening.origin == "derived":
            source = f"the {'imported log' if tally.imported else 'one'} with head {opening.parent_head}"
            cause = (
                f"the log says that it is a redacted copy of {source}, so there is nothing to re-decide. "
                "No seal of that log holds for the copy"
            )
        elif engine is None:
            cause = "the log is imported, and no schedlog engine decided them, so there is nothing to re-decide"
        else:
            release = f"schedlog {RELEASE_OF_ENGINE[engine]}" if engine in RELEASE_OF_ENGINE else None
            remedy = f"{release} decides them again" if release else "only a later release can decide them again"
            cause = f"they name engine version {engine} and this release has version {ENGINE_VERSION}; {remedy}"
        yield f"{count:,} events between #{first_seq} and #{last_seq} were folded but not decided again: {cause}."


def notes_on(tally: Tally, opening: "LogOpened | None") -> list[str]:
    return [*_why_not_redecided(tally, opening), *tally.remarks.sentences(), *map(str, tally.losses)]


def _report(verdict: Verdict, replayed: "Replayed") -> None:
    tally, finding = replayed.tally, replayed.finding
    if finding and finding.kind == "damage":
        verdict.add_damage(finding)
    elif finding:
        verdict.findings.insert(0, finding)
        if tally.unfoldable:
            verdict.fold = "failed"
        else:
            verdict.decisions = "failed"
    elif verdict.chain != "failed":
        verdict.fold = "passed"
        verdict.decisions = "not checkable" if tally.only_folded or tally.remarks.leave_doubt else "passed"
        verdict.nothing_to_decide = list(tally.only_folded) == [None] and not tally.redecided_events
    verdict.redecided_events = tally.redecided_events
    verdict.refusals_taken_as_given = tally.remarks.unchecked_refusals
    verdict.losses = tally.losses
    verdict.notes += notes_on(tally, replayed.opening)


def _check_in_one_reading(survey: Survey, progress: Progress | None, chain_only: bool, mode: Mode) -> None:
    with closing(survey.cycles(progress)) as cycles:
        if not chain_only:
            # Not at the top: the chain alone needs no scheduler.
            from ..scheduler.history.gc_tuning import infrequent_gc
            from .stretches import replay

            with infrequent_gc():
                _report(survey.verdict, replay(survey.start, cycles, mode))
        if survey.verdict.chain != "failed":
            for _ in cycles:
                pass


def _check_stretches(survey: Survey, timeline: Timeline, workers: Workers) -> None:
    """Joins the stretches in order, so that the verdict does not depend on which worker was first.

    A worker's result counts only if the stretch before ended in the very checkpoint that it started from. Otherwise
    the stretch is decided here, from the true state. So no stored state is trusted.
    """
    from .parallel import replay_all
    from .stretches import Replayed, replay_stretch

    verdict, store, whole, correction = survey.verdict, timeline.store, Replayed(), None
    most = len(survey.stored) + 1
    with closing(replay_all(store, workers.reopen, survey.stretches(), most, workers.jobs, workers.executor)) as work:
        for stretch, result in work:
            replayed = replay_stretch(store, stretch, correction) if correction else result()
            whole.extend(replayed)
            if replayed.finding:
                break
            if replayed.made_sha256:
                survey.compare_made(stretch.end.seq, replayed.made_sha256)
            correction = replayed.correction
            if timeline.progress:
                timeline.progress(stretch.end.seq - survey.start_seq, verdict.events)
    if whole.finding and whole.finding.kind == "damage":  # Its hashes hold, so only decoding could find it.
        verdict.cycles, verdict.head = whole.cycles, whole.last and whole.last.head
        verdict.events = whole.last.seq - survey.start_seq if whole.last else 0
    _report(verdict, whole)


def verify(
    timeline: Timeline,
    workers: Workers,
    chain_only: bool = False,
    strict: bool = True,
    evidence: Sequence[Evidence] = (),
) -> Verdict:
    """Damage is a finding. Only a log that is missing, empty or out of reach raises."""
    store = timeline.store

    def check(mode: Mode) -> Verdict:
        survey = Survey(store, evidence)
        try:
            survey.read_start()
            if survey.stored and not chain_only:
                _check_stretches(survey, timeline, workers)
            else:
                _check_in_one_reading(survey, timeline.progress, chain_only, mode)
        except DamagedLog as damage:
            survey.verdict.add_damage(damage_finding(damage))
        survey.conclude()
        if survey.verdict.findings and store.start_seq() != survey.start_seq:
            raise SchedlogError(f"{store.location} was trimmed while it was being verified. Verify it again.")
        return survey.verdict

    try:
        verdict = with_retries(check)
    except DamagedLog as damage:  # The store cannot even say where it begins.
        (verdict := Verdict()).add_damage(damage_finding(damage))
    verdict.strict = strict
    for each in evidence:
        each.conclude(verdict)
    if verdict.chain == "failed":
        return verdict
    if tail := store.uncommitted_tail():
        verdict.findings.append(Finding("uncommitted", tail, verdict.last_seq + 1))
    elif not verdict.last_seq and not verdict.findings:
        raise timeline.empty()
    return verdict
