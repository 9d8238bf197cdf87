"""Applies a configuration, whole or not at all, as the events by which it differs from the one in force."""

from contextlib import suppress
from typing import TypeVar

from msgspec import structs

from ....schemas import events as ev
from .. import lifecycle
from ..config import ConfigError, PartitionConfig, builtin_config, parse_config, unwrap_config
from ..recorder import Recorder
from ..rules.quotas import choose_group
from ..state import ROOT, Limit, Queue, State
from . import quota
from .checks import Refused, ignored, rejected, too_many_types

Setting = TypeVar("Setting", bound=ev.Decision)


def load_builtin(recorder: Recorder) -> None:
    _configure(recorder, builtin_config())


def drop_wrapper(request: ev.ConfigLoaded) -> None:
    """The rest of a Helm file or a ConfigMap may hold secrets, and the journal is for ever."""
    with suppress(ConfigError):  # Loading it says why.
        request.text = unwrap_config(request.text)


def load_config(recorder: Recorder, request: ev.ConfigLoaded) -> Refused | None:
    state = recorder.state
    if request.text == state.config_text:
        return ignored("no-change", "This configuration is already in force.")
    chosen = state.opening.partition if state.opening else None
    try:
        config = parse_config(request.text, chosen, state.partition.partition if state.partition else None)
    except ConfigError as error:
        return rejected(error.code, str(error))
    if refused := _check(state, config):
        return refused
    recorder.accept(request)
    _configure(recorder, config)
    return None


def _check(state: State, config: PartitionConfig) -> Refused | None:
    """Refuses a config that is valid in itself but does not suit what is running."""
    for settings in config.queues:
        queue = state.queues.get(settings.queue)
        if queue and queue.settings.leaf != settings.leaf and any(member.apps for member in queue.subtree()):
            becomes = "a leaf" if settings.leaf else "a parent"
            return rejected("type-change-busy", f"{queue.path} cannot become {becomes} while it has applications.")
    vectors = [limit.max for limit in config.limits]
    vectors += [vector for settings in config.queues for vector in (settings.max, settings.guaranteed)]
    return None if state.layout.has_room_for({name for vector in vectors for name in vector}) else too_many_types()


def _unstamped(event: Setting) -> Setting:
    return structs.replace(event, seq=0, time=0, cause_seq=None)


def _configure(recorder: Recorder, config: PartitionConfig) -> None:
    """Records only what differs. The partition's settings come after the limits, since they put those in force."""
    state = recorder.state
    before = {path: queue.settings for path, queue in state.queues.items()}
    for settings in config.queues:
        if settings.queue not in before or _unstamped(before[settings.queue]) != settings:
            recorder.decide(settings)
    _set_templates(recorder, config.templates)
    _set_limits(recorder, config.limits)
    _drain_unlisted(recorder, {settings.queue for settings in config.queues})
    for app in state.apps.values():
        if (group := choose_group(app.queue, app.groups)) != app.charged_group:
            recorder.decide(ev.GroupCharged(app.name, app.queue.path, app.user, group))
    recorder.decide(config.settings)
    for path, queue in state.queues.items():
        if path in before:
            quota.after_reload(recorder, queue, before[path])


def _set_templates(recorder: Recorder, templates: list[ev.TemplateSet]) -> None:
    wanted = {template.queue: template for template in templates}
    for path, queue in recorder.state.queues.items():
        if (queue.template and _unstamped(queue.template)) != wanted.get(path):
            recorder.decide(wanted.get(path) or ev.TemplateSet(path))


def _set_limits(recorder: Recorder, limits: list[ev.LimitSet]) -> None:
    current: dict[tuple[str, str | None, str | None], Limit] = {}
    for path, queue in recorder.state.queues.items():
        current.update({(path, user, None): limit for user, limit in queue.user_limits.items()})
        current.update({(path, None, group): limit for group, limit in queue.group_limits.items()})
    for wanted in limits:
        old = current.pop((wanted.queue, wanted.user, wanted.charged_group), None)
        if old is None or (old.max.amounts, old.max_apps, old.rank) != (wanted.max, wanted.max_apps, wanted.rank):
            recorder.decide(wanted)
    for key in current:
        recorder.decide(ev.LimitRemoved(*key))


def _drain_unlisted(recorder: Recorder, listed: set[str]) -> None:
    """A queue left out of the file drains, with all below it; those already empty go at once."""
    unlisted: list[Queue] = [queue for queue in recorder.state.queues[ROOT].subtree() if queue.path not in listed]
    for queue in reversed(unlisted):
        if not queue.apps and not queue.children:
            lifecycle.remove_queue(recorder, queue)
    for queue in unlisted:
        assert queue.parent is not None
        draining = not queue.settings.dynamic or queue.parent.settings.draining
        if queue.path in queue.parent.children and draining != queue.settings.draining:
            recorder.decide(structs.replace(queue.settings, draining=draining))
