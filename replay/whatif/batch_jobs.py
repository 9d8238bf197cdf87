"""Recognises the jobs of a batch system in a log, and takes off the form that a policy or an import gave them."""

from collections import Counter

from msgspec.structs import replace

from ...schemas import events as ev
from ...schemas.fields import MAX_TIMEOUT_S
from ...schemas.quantities import VCORE
from ...workloads.model import APART_TAG, Application, Change, ReleaseAll, ScriptedAsk
from ...workloads.readers.slurm.jobs import time_limit_in
from ...workloads.readers.trace_rows import parse_number
from ...workloads.simulator.presentation import MEMBERS_TAG, TIME_LIMIT_TAG
from .record import RecordedLoad


def is_first_member(app: str, tags: dict[str, str] | None, key: str, from_sacct: bool) -> bool:
    """Tells whether an imported ask is the first of an SWF or a Slurm job."""
    from_sacct = from_sacct or any(tag.startswith("slurm/") for tag in tags or ())
    return key == f"{app}-1" if from_sacct else app.startswith("job-") and key == f"{app}-cores"


def _total_of(asks: list[ScriptedAsk]) -> ev.Resources:
    total = Counter[str]()
    for ask in asks:
        total.update(ask.shape.resources)
    return dict(total)


def placeholder_total(script: Application) -> ev.Resources | None:
    """Makes up for a total that the source did not record. Without one a gang is never whole, and sends no real ask."""
    return _total_of([ask for ask in script.asks() if ask.shape.placeholder]) or None


def restore_batch_jobs(record: RecordedLoad, imported: dict[str, int]) -> None:
    """`imported` has each imported job, with how long it had run before the log began."""
    for app in record.apps:
        if (earlier_ms := imported.get(app.request.app)) is not None:
            _restore_imported(app, earlier_ms)
        elif app.at_ms >= record.first_ms:  # The engine has the earlier ones as they were.
            _restore_simulated(app)
            app.started_whole &= not any(ask.shape.placeholder for ask in app.asks())
    if imported:
        record.changes.insert(1, Change(record.changes[0].at_ms, ev.PolicyChanged(ev.BACKFILL)))
        in_order = sorted(zip(record.apps, record.outcomes, strict=True), key=lambda pair: pair[0].at_ms)
        record.apps, record.outcomes = [app for app, _ in in_order], [outcome for _, outcome in in_order]


def _restore_imported(app: Application, earlier_ms: int) -> None:
    """Makes the first asks one job. One that had run for `earlier_ms` before the log only keeps the time left."""
    members, request = [ask for ask in app.asks() if not ask.delay.delay_ms], app.request
    # An older import has the limit only as a tag.
    request.time_limit_s = request.time_limit_s or time_limit_in(request.tags or {})
    if members[0].shape.node is None:
        request.gang_total, app.turn = _total_of(members), 0
        names_only_cores = members[0].key.endswith("-cores")
        app.members = request.gang_total[VCORE] // 1000 if names_only_cores else len(members)
        if len(members) > 1 and not names_only_cores:
            request.tags = (request.tags or {}) | {APART_TAG: "true"}
        _keep(app, members)
    elif request.time_limit_s:
        for ask in members:  # Its own limit counts from the checkpoint, a moment later, and would end it early.
            ask.shape = replace(ask.shape, time_limit_s=None)
        left_ms = request.time_limit_s * 1000 - earlier_ms
        request.time_limit_s = max(left_ms, 1, *(ask.end.delay_ms + 1 for ask in members if ask.end)) / 1000


def _restore_simulated(app: Application) -> None:
    """Leaves a job that a simulation presented with only its real asks. Any other application stays as it is."""
    tags, asks = app.request.tags or {}, app.asks()
    count, limit_s = (
        parse_number(tags.get(tag, ""), whole=tag == MEMBERS_TAG) for tag in (MEMBERS_TAG, TIME_LIMIT_TAG)
    )
    vcore = (app.request.gang_total or {}).get(VCORE, 0)
    if not (count >= 1 and vcore and vcore % 1000 == 0):  # Anyone may set the tag.
        return
    if members := [ask for ask in asks if not (ask.shape.placeholder or ask.delay.delay_ms)]:
        app.members, app.rank = int(count), max(0, -asks[0].shape.priority)
        if 0 < limit_s <= MAX_TIMEOUT_S:
            app.request.time_limit_s = limit_s
        for ask in members:
            ask.shape = replace(ask.shape, task_group=None, priority=0)
        _keep(app, members)


def _keep(app: Application, members: list[ScriptedAsk]) -> None:
    """Keeps the members, the asks by which the job grew, and its cancellation if it never ran."""
    grown = [ask for ask in app.asks() if ask.delay.delay_ms and not ask.shape.placeholder]
    cancelled = [] if members[0].ran else [step for step in app.opening if isinstance(step, ReleaseAll)]
    app.opening, app.once_whole, app.if_started = [*members, *grown, *cancelled], (), ()
