"""Opens one log for reading.

A method imports the scheduler, DuckDB or cryptography only when it is called, because each is slow to load.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import islice
from os import PathLike
from os.path import expanduser, realpath
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from ..common.errors import SchedlogError
from ..common.moments import Span, When, is_now
from ..common.options import option
from ..common.progress import Progress
from ..common.times import iso_time
from ..journal import open_store, read_cycles
from ..replay.selection import Names, filters_for, select_events
from ..replay.timeline import Timeline
from ..scheduler.history.gc_tuning import infrequent_gc
from ..schemas.events import Event
from ._querying import Queryable

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from .. import api
    from ._whatif import WhatIfChanges


def _anywhere(location: str | Path) -> str:
    """Returns a location that names the same log from any working directory."""
    return str(location) if "://" in str(location) else realpath(expanduser(location))


class Log(Queryable):
    """One log. Every call reads it as it is then, and checks the hash chain as far as it reads."""

    def __init__(self, location: str | Path, archive: str | Path | None = None) -> None:
        super().__init__(location, archives=[archive])
        (self._store,) = self._stores
        self._location, self._archive = _anywhere(location), archive and _anywhere(archive)

    def events(
        self,
        *,
        type: Names = None,
        app: Names = None,
        key: Names = None,
        node: Names = None,
        queue: Names = None,
        sender: Names = None,
        start: When | None = None,
        end: When | None = None,
        limit: int | None = None,
        check_names: bool = False,
        progress: Progress | None = None,
    ) -> Iterator[Event]:
        """Yields the first `limit` typed events that pass every filter, from `start` to `end` inclusive.

        A filter is one name or several, of which any may match. A queue includes those below it. A sender is a
        request's proven signer or claimed actor. With `check_names`, a name that is nowhere in the log raises an error
        after the last event.
        """
        if limit is not None and limit < 0:
            raise SchedlogError(f"{option('limit')} cannot be negative.")
        timeline = Timeline(self._store, progress)
        found = select_events(timeline, filters_for(type, app, key, node, queue, sender), start, end)
        if check_names:
            from ..replay.suggestions import checking_names

            found = checking_names(timeline, found, app=app, key=key, node=node, queue=queue, sender=sender)
        return islice(found, limit)

    def story(
        self, name: str, *, start: When | None = None, end: When | None = None, progress: Progress | None = None
    ) -> "Iterator[api.StoryLine]":
        """Yields the events of an application, ask or node as sentences, with their causes and partners."""
        from ..replay.story import story

        return story(Timeline(self._store, progress), name, start, end)

    def diff(self, other: "Log", *, outcomes: bool = True, progress: Progress | None = None) -> "api.Diff":
        """Finds where this log, A, first differs from the other, B. With `outcomes`, it also compares the results."""
        from ..replay.diff import diff

        found = diff(Timeline(self._store, progress), Timeline(other._store))
        if outcomes and found.parting:
            return replace(found, outcomes=self.outcome_changes(other, progress=progress))
        return found

    def outcome_changes(self, other: "Log", *, progress: Progress | None = None) -> "api.OutcomeChanges":
        """Lists the applications and queues that fared differently in this log, A, and the other, B."""
        from ..replay.outcome_changes import outcome_changes

        return outcome_changes(Timeline(self._store, progress), Timeline(other._store, progress))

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
        """Returns the cluster at a moment, by default the log's end, as `schedlog state --json` prints it.

        The filters keep only what concerns those names. A queue includes those below it. The key `losses` is there
        only if the log has gone on without events that it lost.
        """
        from ..replay.accepted_losses import losses_up_to, with_losses
        from ..replay.folding import described, state_at
        from ..replay.narrowing import part_of

        timeline = Timeline(self._store, progress)
        with infrequent_gc():
            state = state_at(timeline, at)
            losses = losses_up_to(timeline, state.seq)
            try:
                part = part_of(state, queue, app, node, user)
            except SchedlogError as unknown_name:
                raise with_losses(unknown_name, losses) from None
            document = described(state, part)
        if timeline.is_import:  # Another scheduler decided it, under no policy of this one.
            document["policy"] = None
        return document | {"losses": losses} if losses else document

    def config(self, at: When | None = None, *, progress: Progress | None = None) -> str:
        """Returns the text of the queues.yaml in force at a moment, by default the log's end.

        For an import that loaded none, it is the recorded settings, which are the baseline of a what-if.
        """
        from ..replay.folding import state_at

        state = state_at(timeline := Timeline(self._store, progress), at)
        if state.config_text is None and timeline.opening.origin == "imported":
            from ..replay.whatif.baseline import baseline_text

            return baseline_text(timeline, state.seq)
        if state.config_text is None:
            raise SchedlogError(f"No queues.yaml had been loaded by #{state.seq}.")
        return state.config_text

    def why(self, name: str, at: When | None = None, *, progress: Progress | None = None) -> "api.Explanation":
        """Explains why the application or ask of this name is pending, where it is, or gone.

        By default the moment is now if a live writer serves the log, and otherwise the log's end.
        """
        from ..replay.why.accounts import why, why_now

        timeline = Timeline(self._store, progress)
        return why_now(timeline, name) if at is None or is_now(at) else why(timeline, name, at)

    def whatif(
        self, *, log: str | Path | None = None, progress: Progress | None = None, **changes: "Unpack[WhatIfChanges]"
    ) -> "api.WhatIf":
        """Simulates the log's load with and without the changes, which are written as on the command line.

        They are `policy`, `config`, `max`, `guarantee`, `nodes`, `scale_nodes`, `add_nodes`, `remove_nodes` and
        `resize_nodes`. `only` is the window, and they take effect at `start`. `log` names a new log to keep the changed
        run in. Look at the result's `trusted` first.
        """
        from ._whatif import try_changes

        return try_changes(self._store, changes, log, progress)

    def sweep(self, *, progress: Progress | None = None, **changes: "Unpack[WhatIfChanges]") -> "api.Sweep":
        """Works like `whatif` for each value that one change lists, as in `scale_nodes="+10%,+20%"`."""
        from ._whatif import sweep_changes

        return sweep_changes(self._store, changes, progress)

    def verify(
        self,
        *,
        chain_only: bool = False,
        strict: bool = True,
        seals: Sequence[str | Path] = (),
        public_keys: Sequence[str | Path] = (),
        heads: Sequence[str] = (),
        export: str | Path | None = None,
        jobs: int | None = None,
        executor: "Executor | None" = None,
        progress: Progress | None = None,
    ) -> "api.Verdict":
        """Checks the chain, decides everything again and compares. Damage is a finding, not an exception.

        The verdict is `ok` only if the log is proven or, without `strict`, if nothing was found. Each of the `seals`
        must be signed by one of the `public_keys`, and the log must only have grown since, as it must since each of
        the `heads`. A directory among the `seals` stands for its `*.seal` files. The directory `export` must hold the
        log's events and tables, and nothing else.

        The stretches between checkpoints are decided in `jobs` processes, by default one for each core. An `executor`
        takes their place. Its workers must be able to open the log at the same location.
        """
        from ..replay.evidence import ArchiveCheck, HeadCheck, SealCheck
        from ..replay.survey import Evidence
        from ..replay.verify import Workers, verify

        if jobs is not None and (jobs < 1 or executor):
            raise SchedlogError(f"{option('jobs')} must be 1 or more, and cannot be given with an executor.")
        workers = Workers(partial(open_store, self._location, archive=self._archive), jobs, executor)
        kept: list[Evidence] = [HeadCheck(heads)] if heads else []
        if seals or public_keys:
            kept.append(SealCheck(seals, public_keys))
        with ExitStack() as stack:
            if export is not None:
                from ..journal.staging import scratch_directory
                from ._exports import ExportCheck

                kept.append(ExportCheck(export, stack.enter_context(scratch_directory()), self._store))
            if self._archive:
                kept.append(ArchiveCheck(stack.enter_context(open_store(self._archive))))
            return verify(Timeline(self._store, progress), workers, chain_only, strict, kept)

    def seal(self, key: str | Path, out: str | Path, *, progress: Progress | None = None) -> "api.Seal":
        """Checks the chain, signs the head with the Ed25519 PEM file `key`, and writes the new file `out`."""
        from ..journal.seals import Seal, fingerprint, read_private_key, require_vacant, write_seal

        private_key = read_private_key(key)
        require_vacant(Path(out))
        verdict = self.verify(chain_only=True, progress=progress)
        if verdict.findings or verdict.head is None:
            raise SchedlogError(f"Nothing was sealed. {verdict.findings[0].message}")
        if verdict.start and verdict.start_taken_as_given:
            way_on = f"Seal the full log, or give it as {option('archive')}."
            raise SchedlogError(
                "Nothing was sealed. No event vouches for the checkpoint at which the log begins, so a seal would not "
                f"cover it. {'Seal the log that it was redacted from.' if verdict.start.starts_chain else way_on}"
            )
        first_head = (verdict.start and verdict.start.first_head) or next(read_cycles(self._store)).position.head
        now = iso_time(int(time.time()) * 1000)
        seal = Seal(verdict.last_seq, verdict.head, first_head, now, fingerprint(private_key.public_key()))
        write_seal(Path(out), seal, private_key)
        return seal

    def copy(
        self,
        target: str | Path,
        *,
        redact: bool = False,
        key: str | Path | None = None,
        registry: str | None = None,
        start: When | None = None,
        end: When | None = None,
        progress: Progress | None = None,
    ) -> "api.Copied":
        """Adds to `target` what it lacks. With `redact`, names become pseudonyms under the secret in the file `key`.

        With `start` or `end`, the target is a new log that begins at a checkpoint and covers that window.
        """
        from ._copying import copy_log, copy_slice, require_another

        if key is not None and not redact:
            raise SchedlogError(
                f"{option('key')} is the key of the pseudonyms, so it needs {option('redact', True)}. "
                "Nothing was copied."
            )
        with open_store(target, registry) as store:
            require_another(self._store, store)
            source = Timeline(self._store, progress)
            if start is None and end is None:
                return copy_log(source, store, redact, key)
            return copy_slice(source, store, start, end, redact, key)

    def keep_copying(
        self,
        target: str | Path,
        *,
        interval_s: float = 300,
        stopped: Callable[[], bool] = lambda: False,
        registry: str | None = None,
    ) -> "Iterator[api.Copied | api.StoreUnavailable]":
        """Copies at every interval and at each checkpoint, and a last time once `stopped` returns True.

        It yields each round's result, or the outage that it will wait out.
        """
        from ..journal.following import keep_copying
        from ._copying import require_another

        with open_store(target, registry) as store:
            require_another(self._store, store)
            yield from keep_copying(self._store, store, interval_s, stopped)

    def config_history(self, *, progress: Progress | None = None) -> "list[api.ConfigChange]":
        """Lists each change of the configuration, and each refused one, oldest first."""
        from ..replay.config_history import config_history

        return list(config_history(Timeline(self._store, progress)))

    def audit(self, checks: Names = None, *, progress: Progress | None = None) -> "api.AuditReport":
        """Runs every check, or those named, as SQL over the events. It uses none of the scheduler's code."""
        from ..projections.audit.whole_log import audit

        return audit(self._store, checks, progress)

    def as_scenario(self, *, progress: Progress | None = None) -> "api.ScenarioExport":
        """Iterates over the inputs as a scenario's lines, and then says whether `run` decides as the log did."""
        from ..replay.scenario_export import as_scenario

        return as_scenario(self._store, progress)

    def shrink(
        self,
        *,
        pending: str | None = None,
        evicted: str | None = None,
        check: str | None = None,
        crash: bool = False,
        at: When | None = None,
        anonymise: bool = False,
        time_limit_s: float = 300,
        progress: Progress | None = None,
    ) -> "api.Shrunk":
        """Finds a small scenario in which an ask is `pending` or `evicted`, a `check` fails or the engine crashes."""
        from ..replay.shrink.outcome import shrink
        from ._shrinking import find_symptom

        with infrequent_gc():
            found = find_symptom(self._store, pending, evicted, check, crash, at)
            return shrink(found, anonymise, time_limit_s, progress)

    def span(self) -> Span:
        """Returns the first and the last seq, and their times."""
        return Timeline(self._store).span

    def beginning(self) -> str | None:
        """Says at which checkpoint the log begins, or returns None if it begins at event 1."""
        return Timeline(self._store).beginning()

    def uncommitted_tail(self) -> str | None:
        """Describes any events after the last commit that the latest reading of the whole log found."""
        return self._store.uncommitted_tail()


def open_log(location: str | Path, archive: str | Path | None = None) -> Log:
    """Opens the log in a directory, at kafka://host:9092/name or at an archive's URL. It changes nothing.

    With `archive`, what has been trimmed from the log is read from there.
    """
    if not isinstance(location, str | PathLike):  # pyright: ignore[reportUnnecessaryIsInstance]
        raise SchedlogError(
            f"open_log takes one path or URL, not a {type(location).__name__}. For several, use open_logs."
        )
    return Log(location, archive)
