"""Decides which asks stand for a job that needs all its resources at once, under the policy of the moment.

Under backfill a gang starts whole, so its real asks are enough. Under YuniKorn's rules it must gather placeholders.
"""

import dataclasses
from bisect import bisect_right
from typing import Final

from msgspec.structs import replace

from ...scheduler.core import constraints_of
from ...schemas import events as ev
from ..model import APART_TAG, ASKS, RELEASES, Application, Change, RelativeDelay, ReleaseAll, ScriptedAsk, Step
from ..partitions import PARTITION, selector_for
from ..queue_config import is_open_config
from ..shares import shares_of
from .machine import machine_of

MAX_GANG_SIZE: Final = 250_000
# These tags let a what-if present the job in another way. The limit is a tag only where the policy has no use for it.
MEMBERS_TAG: Final = "trace/members"
TIME_LIMIT_TAG: Final = "trace/timelimit"

_GANG_TIMEOUT_S: Final = 100 * 365.25 * 86_400  # A batch job waits for as long as it takes.
_TOO_LARGE: Final = "larger than the machine"
_NEXT_TURN: Final = RelativeDelay.of(0, ASKS)


class Presenter:
    """Is told all the changes of a run beforehand, since a job that waits may get a node that joins later."""

    def __init__(self, changes: list[Change]) -> None:
        self._machine = machine_of(change.request for change in changes)
        self._policies = sorted(
            ((change.at_ms, change.turn, change.order), place, change.request.policy)
            for place, change in enumerate(changes)
            if isinstance(change.request, ev.PolicyChanged)
        )
        # With a queue for each account and no config, fair queues would each gather part of a gang, and deadlock.
        configs = [change.request.text for change in changes if isinstance(change.request, ev.ConfigLoaded)]
        self._oldest_first = bool(configs) and all(map(is_open_config, configs))
        self._jobs = 0

    def present(self, app: Application) -> Application:
        if not (app.members or app.started_whole):
            return app
        earlier = bisect_right(self._policies, (app.at_ms, app.turn, app.order), key=lambda entry: entry[0])
        backfill = earlier > 0 and self._policies[earlier - 1][2] == ev.BACKFILL
        if app.members:
            return self._batch_job(app, backfill)
        if backfill:
            return app
        members = [step for step in app.opening if isinstance(step, ScriptedAsk) and step.shape.node is None]
        return _with_placeholders(app, members, 0)

    def _batch_job(self, app: Application, backfill: bool) -> Application:
        """Presents a job whose first steps are its members, in any number, and whose other steps stay as they are."""
        members = [step for step in app.opening if isinstance(step, ScriptedAsk) and not step.delay.delay_ms]
        others = app.opening[len(members) :]
        total = app.request.gang_total or {}
        tags = app.request.tags or {}
        partition, apart = tags.get(PARTITION), APART_TAG in tags
        constraints = constraints_of(selector_for(partition, app.partitions) if partition else None, None)
        # A gang that can never be whole would keep every core that comes free. It is held, as one ask.
        fits = app.members <= MAX_GANG_SIZE and not self._machine.shortfall(total, app.members, constraints, apart)
        # On several nodes, larger asks would leave gaps that smaller ones fill, and so change the start times.
        pooled = backfill and len(self._machine) == 1 and (len(members) == 1 or _are_alike(members))
        if len(members) != (count := app.members if fits and not pooled else 1):
            members = _split(app.request.app, members, total, count)
        if not fits or members[0].shape.held:
            members = [replace(ask, shape=replace(ask.shape, held=None if fits else _TOO_LARGE)) for ask in members]
        if apart:
            separate = fits and self._machine.must_separate(total, app.members, constraints)
            ports = [_own_port(app.request.app)] if separate else None
            members = [_with_ports(ask, ports) for ask in members]
            others = [_with_ports(step, ports) if isinstance(step, ScriptedAsk) else step for step in others]
        request = _submission(app, members, backfill)
        # With no placeholders to wait for, the asks come with the application: all of one moment is taken together.
        gathers = fits and not backfill
        delay = _NEXT_TURN if gathers else RelativeDelay(0, 0, app.order)
        ending = ReleaseAll(ev.ReleaseReported(), max(RELEASES, delay.order))
        members = [_timed(ask, delay, ending, app.request.time_limit_s) for ask in members]
        app = dataclasses.replace(app, request=request, opening=[*members, *others])
        rank, self._jobs = app.rank or self._jobs, self._jobs + 1
        return _with_placeholders(app, members, -rank if self._oldest_first else 0) if gathers else app


def _own_port(app: str) -> ev.HostPort:
    """A node has each port once, and ports at different addresses never clash. So this parts only one job's members."""
    return {"protocol": "TCP", "address": app, "port": 1}


def _with_ports(ask: ScriptedAsk, ports: list[ev.HostPort] | None) -> ScriptedAsk:
    return ask if ask.shape.ports == ports else replace(ask, shape=replace(ask.shape, ports=ports))


def _are_alike(members: list[ScriptedAsk]) -> bool:
    """Tells whether one ask can stand for them all. It cannot if they are resized, billed or ended one by one."""
    run_times = {ask.end and ask.end.delay_ms for ask in members if not ask.asked_back}
    return len(run_times) < 2 and not any(ask.updates or ask.shape.tags for ask in members)


def _split(app: str, members: list[ScriptedAsk], total: ev.Resources, count: int) -> list[ScriptedAsk]:
    """Returns `count` members in place of these. One that was evicted does not show how long the job runs."""
    model = next((ask for ask in members if not ask.asked_back), members[0])
    shares = [(total, 1)] if count == 1 else shares_of(tuple(total.items()), count)
    shapes = [shape for share, n in shares for shape in [replace(model.shape, resources=share)] * n]
    return [replace(model, key=f"{app}-r{n}", shape=shape, updates=()) for n, shape in enumerate(shapes, 1)]


def _submission(app: Application, members: list[ScriptedAsk], backfill: bool) -> ev.AppSubmitted:
    """A job that overran is given the time that it took, since the scheduler would otherwise end it early."""
    tags = (app.request.tags or {}) | {MEMBERS_TAG: str(app.members)}
    tags.pop(TIME_LIMIT_TAG, None)
    if limit_s := app.request.time_limit_s:
        limit_s = max([limit_s, *(ask.end.delay_ms / 1000 for ask in members if ask.end and _ran_out(ask))])
        if not backfill:
            tags[TIME_LIMIT_TAG], limit_s = f"{limit_s:.15g}", None
    return replace(app.request, tags=tags, time_limit_s=limit_s, placeholder_timeout_s=_GANG_TIMEOUT_S)


def _ran_out(ask: ScriptedAsk) -> bool:
    """Tells whether its run time is recorded, and no estimate."""
    return ask.ran and not ask.asked_back


def _timed(ask: ScriptedAsk, delay: RelativeDelay, ending: ReleaseAll, limit_s: float | None) -> ScriptedAsk:
    """Makes the members end with one input, before the arrivals of that moment. An estimate stays within the limit."""
    if ask.end is None:
        return replace(ask, delay=delay)
    run_ms = ask.end.delay_ms
    if limit_s and not _ran_out(ask):
        run_ms = min(run_ms, round(limit_s * 1000))
    how = ask.ending if ask.ending == ev.PREEMPTED_BY_SCHEDULER else ending
    return replace(ask, delay=delay, end=RelativeDelay.of(run_ms, RELEASES), ending=how)


def _with_placeholders(app: Application, members: list[ScriptedAsk], priority: int) -> Application:
    """Sends a placeholder in place of each member, and the members once it has them all. Each size is a task group."""
    held: dict[ScriptedAsk, ScriptedAsk] = {}
    real: list[Step] = []
    groups: dict[tuple[tuple[str, int], ...], str] = {}
    model = shape = placeholder = None
    for number, ask in enumerate(members, 1):
        if shape is None or placeholder is None or ask.shape is not model:
            model, name = ask.shape, f"members-{len(groups) + 1}" if groups else "members"
            shape = replace(model, task_group=groups.setdefault(tuple(model.resources.items()), name))
            placeholder = replace(shape, placeholder=True, priority=priority or shape.priority, time_limit_s=None)
        key = f"{app.request.app}-p{number}" if app.members else f"{ask.key}~placeholder"
        held[ask] = ScriptedAsk(key, placeholder, ask.delay)
        real.append(replace(ask, shape=shape, delay=RelativeDelay.of(0, ask.delay.order)))
    opening = [held.get(step, step) if isinstance(step, ScriptedAsk) else step for step in app.opening]
    return dataclasses.replace(app, opening=opening, once_whole=[*real, *app.once_whole])
