"""A log, opened for reading. Each method loads only the code that it needs."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from ..common.errors import SchedlogError
from ..common.moments import Span, When
from ..common.progress import Progress
from ..replay.selection import Names, filters_for, select_events
from ..replay.timeline import Timeline
from ..schemas.events import Event
from ._logs import Logs

if TYPE_CHECKING:
    from ..journal.copying import Copied
    from ..journal.seals import Seal
    from ..projections.audit.report import AuditReport
    from ..replay.config_history import ConfigChange
    from ..replay.diff import Diff
    from ..replay.outcome_changes import OutcomeChanges
    from ..replay.scenario_export import ScenarioExport
    from ..replay.shrink.outcome import Shrunk
    from ..replay.story import StoryLine
    from ..replay.verdict import Verdict
    from ..replay.whatif.report import WhatIf
    from ..replay.why.answer import Explanation


class Log(Logs):
    """Every call reads the log as it is then, and checks the hash chain as far as it reads."""

    _named = False  # Its relations have no `log_name`, and so equal those of its copy.

    def __init__(self, location: str | Path) -> None:
        super().__init__([location])
        (self.store,) = self._stores

    def events(
        self,
        *,
        type: Names = None,
        app: Names = None,
        key: Names = None,
        node: Names = None,
        queue: Names = None,
        start: When | None = None,
        end: When | None = None,
        limit: int | None = None,
        progress: Progress | None = None,
    ) -> Iterator[Event]:
        """The first `limit` typed events that pass every filter, from `start` to `end` inclusive.

        A filter is one name or several, of which any may match. A queue includes those below it.
        """
        filters = filters_for(type, app, key, node, queue)
        return islice(select_events(Timeline(self.store, progress), filters, start, end), limit)

    def story(
        self, name: str, *, start: When | None = None, end: When | None = None, progress: Progress | None = None
    ) -> "Iterator[StoryLine]":
        """An application's, ask's or node's events as sentences, with their causes, swap partners and preemptors."""
        from ..replay.story import story

        return story(Timeline(self.store, progress), name, start, end)

    def diff(self, other: "Log", *, outcomes: bool = True, progress: Progress | None = None) -> "Diff":
        """Where this log, A, and the other, B, part. With `outcomes`, logs that differ are read to their ends."""
        from ..replay.diff import diff

        found = diff(Timeline(self.store, progress), Timeline(other.store))
        if outcomes and found.parting:
            return replace(found, outcomes=self.outcome_changes(other, progress=progress))
        return found

    def outcome_changes(self, other: "Log", *, progress: Progress | None = None) -> "OutcomeChanges":
        """The applications and queues that fared differently in this log, A, and the other, B."""
        from ..replay.outcome_changes import outcome_changes

        return outcome_changes(Timeline(self.store, progress), Timeline(other.store, progress))

    def state(
        self,
        at: When | None = None,
        *,
        queue: Names = None,
        app: Names = None,
        node: Names = None,
        user: Names = None,
        progress: Progress | None = None,
    ) -> dict[str, Any]:
        """The cluster at a moment, by default the log's end, as `schedlog state --json` prints it.

        The filters keep only what concerns those names. A queue includes those below it.
        """
        from ..replay.folding import described, state_at
        from ..replay.narrowing import narrowed

        return narrowed(described(state_at(Timeline(self.store, progress), at)), queue, app, node, user)

    def config(self, at: When | None = None, *, progress: Progress | None = None) -> str:
        """The text of the queues.yaml in force at a moment, by default the log's end."""
        from ..replay.folding import state_at

        state = state_at(Timeline(self.store, progress), at)
        if state.config_text is None:
            raise SchedlogError(f"No queues.yaml had been loaded by #{state.seq}.")
        return state.config_text

    def why(self, name: str, at: When | None = None, *, progress: Progress | None = None) -> "Explanation":
        """Why the application or ask of this name is pending, where it is, or gone.

        By default it is now if a live writer serves the log, and else the log's end.
        """
        from ..replay.why.accounts import why, why_now

        timeline = Timeline(self.store, progress)
        return why_now(timeline, name) if at is None else why(timeline, name, at)

    def whatif(
        self,
        *,
        config: str | Path | None = None,
        add_nodes: str | Sequence[str] = (),
        remove_nodes: str | Sequence[str] = (),
        resize_nodes: str | Sequence[str] = (),
        start: When | None = None,
        log: str | Path | None = None,
        progress: Progress | None = None,
    ) -> "WhatIf":
        """Simulates the log's load with and without the changes, which are written as on the command line.

        They take effect at `start`. `log` names a new log to keep the changed run in.
        """
        from ._whatif import try_changes

        return try_changes(self.store, config, (add_nodes, remove_nodes, resize_nodes), start, log, progress)

    def verify(
        self,
        *,
        chain_only: bool = False,
        strict: bool = True,
        seals: Sequence[str | Path] = (),
        public_keys: Sequence[str | Path] = (),
        heads: Sequence[str] = (),
        export: str | Path | None = None,
        progress: Progress | None = None,
    ) -> "Verdict":
        """Checks the chain, decides everything again and compares. Damage is a finding, not an exception.

        The verdict is `ok` only if the log is proven or, without `strict`, if nothing was found. Each of the `seals`
        must be signed by one of the `public_keys`, and the log must only have grown since, as it must since each of
        the `heads`. The directory `export` must hold the log's events and nothing else.
        """
        from ..replay.evidence import HeadCheck
        from ..replay.verify import Evidence, verify

        kept: list[Evidence] = [HeadCheck(heads)] if heads else []
        if seals or public_keys:
            from ..replay.evidence import SealCheck

            kept.append(SealCheck(seals, public_keys))
        with ExitStack() as stack:
            if export is not None:
                from ._exports import ExportCheck

                kept.append(ExportCheck(export, Path(stack.enter_context(TemporaryDirectory(prefix="schedlog-")))))
            return verify(Timeline(self.store, progress), chain_only, strict, kept)

    def seal(self, key: str | Path, out: str | Path, *, progress: Progress | None = None) -> "Seal":
        """Checks the chain, signs the head with the Ed25519 PEM file `key`, and writes the new file `out`."""
        from ._sealing import seal_log

        return seal_log(self.store, key, out, progress)

    def copy(
        self,
        target: str | Path,
        *,
        redact: bool = False,
        key: str | Path | None = None,
        registry: str | None = None,
        progress: Progress | None = None,
    ) -> "Copied":
        """Adds to `target` what it lacks. With `redact`, names become pseudonyms under the secret in the file `key`."""
        from ._copying import copy_log

        return copy_log(self.store, target, redact, key, registry, progress)

    def config_history(self, *, progress: Progress | None = None) -> "list[ConfigChange]":
        """Each change of the configuration, and each refused one, oldest first."""
        from ..replay.config_history import config_history

        return list(config_history(Timeline(self.store, progress).cycles()))

    def audit(self, checks: Names = None, *, progress: Progress | None = None) -> "AuditReport":
        """Runs every check, or those named, as SQL over the events. It uses none of the scheduler's code."""
        from ..projections.audit.whole_log import audit

        return audit(self.store, checks, progress)

    def as_scenario(self, *, progress: Progress | None = None) -> "ScenarioExport":
        """Iterates over the inputs as a scenario's lines, and then says whether `run` decides as the log did."""
        from ..replay.scenario_export import as_scenario

        return as_scenario(self.store, progress)

    def shrink(
        self,
        *,
        pending: str | None = None,
        check: str | None = None,
        crash: bool = False,
        at: When | None = None,
        anonymise: bool = False,
        time_limit_s: float = 300,
        progress: Progress | None = None,
    ) -> "Shrunk":
        """A small scenario in which an ask is still `pending`, an audit `check` fails or the engine has a `crash`."""
        from ._shrinking import shrink

        return shrink(self.store, pending, check, crash, at, anonymise, time_limit_s, progress)

    def span(self) -> Span:
        """The last seq, and the times of the first and the last event."""
        return Timeline(self.store).span


def open_log(location: str | Path) -> Log:
    """A directory or kafka://host:9092/name. Creates and changes nothing."""
    return Log(location)
