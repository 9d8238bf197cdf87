"""Holds the commands that prove a log: `verify` and `seal`."""

import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Final

import typer

from .. import api
from ..common.wording import counted
from . import NOT_PROVEN
from .options import ArchiveOption, JsonOption, LogArgument
from .output import print_fields, print_json, print_line, print_lines, print_note, progress_bar
from .views.event_lines import event_line

_MOST_SEALS: Final = 10


def verify(
    log: LogArgument,
    chain_only: Annotated[
        bool, typer.Option("--chain-only", description="Check the hashes, and decide nothing.")
    ] = False,
    strict: Annotated[
        bool,
        typer.Option("--strict/--no-strict", description="With --no-strict, a log that is not proven exits 0, not 3."),
    ] = True,
    seals: Annotated[
        list[str] | None,
        typer.Option(
            "--seal",
            metavar="PATH",
            description="Check that the log has only grown since this seal, or each one in this directory. Repeatable.",
        ),
    ] = None,
    public_keys: Annotated[
        list[str] | None,
        typer.Option("--public-key", metavar="FILE", description="A key that may sign seals. Repeatable."),
    ] = None,
    heads: Annotated[
        list[str] | None,
        typer.Option("--head", metavar="HASH", description="Check that the log once had it. Repeatable."),
    ] = None,
    export: Annotated[
        str | None,
        typer.Option("--export", metavar="DIR", description="Check every value of the log's Parquet export."),
    ] = None,
    jobs: Annotated[
        int | None,
        typer.Option(
            "--jobs", metavar="N", ge=1, description="Processes that decide again. By default, one for each core."
        ),
    ] = None,
    follow: Annotated[
        bool, typer.Option("--follow", description="Be a witness: go on verifying as the log grows, until stopped.")
    ] = False,
    key: Annotated[
        Path | None,
        typer.Option("--key", metavar="FILE", description="With --follow: the Ed25519 key that signs seals."),
    ] = None,
    seal_dir: Annotated[
        Path | None,
        typer.Option("--seal-dir", metavar="DIR", description="With --follow: where the witness keeps its seals."),
    ] = None,
    seal_seconds: Annotated[
        float | None,
        typer.Option("--seal-seconds", metavar="N", description="With --follow: seal every N seconds. By default 300."),
    ] = None,
    metrics: Annotated[
        str | None,
        typer.Option(
            "--metrics",
            metavar="[HOST:]PORT",
            description="With --follow: where to serve /metrics and /healthz. By default a free port on 127.0.0.1.",
        ),
    ] = None,
    archive: ArchiveOption = None,
    as_json: JsonOption = False,
) -> None:
    """Check the hash chain, decide everything again and compare.

    Exits 0 and says OK only if every cycle was decided again. Exits 1 and names the place if the log is damaged, holds
    a decision or a checkpoint that does not follow from its inputs, or disagrees with a seal, a head or an export.
    Exits 3 if nothing wrong was found but the log is not proven, as with an import, another engine version or
    --chain-only. A log that begins at a checkpoint is verified from there.

    With --follow it logs JSON lines on stderr. After an alarm it stays up, and exits 1 when it is stopped.
    """
    if follow:
        if chain_only or seals or public_keys or heads or export or jobs:
            raise api.SchedlogError(
                "--follow cannot be given with --chain-only, --seal, --public-key, --head, --export or --jobs."
            )
        seen = api.witness(
            log,
            key=key,
            seal_dir=seal_dir,
            seal_seconds=seal_seconds,
            metrics=metrics or 0,
            strict=strict,
            archive=archive,
        )
        if as_json:
            print_json(seen.to_json())
        raise typer.Exit(0 if seen.ok else 1 if seen.alarm else NOT_PROVEN)
    if key or seal_dir or seal_seconds is not None or metrics:
        raise api.SchedlogError("--key, --seal-dir, --seal-seconds and --metrics are for a witness: give --follow too.")
    with api.open_log(log, archive) as opened, progress_bar("Verifying") as progress:
        verdict = opened.verify(
            chain_only=chain_only,
            strict=strict,
            seals=seals or (),
            public_keys=public_keys or (),
            heads=heads or (),
            export=export,
            jobs=jobs,
            progress=progress,
        )
    if as_json:
        print_json(verdict.to_json())
        for note in verdict.notes:
            print_note(note)
    else:
        _print_verdict(verdict)
    if not verdict.ok:
        raise typer.Exit(exit_status(verdict))


def exit_status(verdict: "api.Verdict") -> int:
    return 0 if verdict.ok else 1 if verdict.findings else NOT_PROVEN


def _print_finding(finding: "api.Finding") -> None:
    print_line(f"FAILED: {finding.message}", "red")
    if finding.recorded is not None:
        replayed = "nothing" if finding.replayed is None else event_line(finding.replayed)
        print_lines([f"  recorded  {event_line(finding.recorded)}", f"  replayed  {replayed}"])
    for name, values in finding.differing_fields().items():
        recorded, replayed = (json.dumps(value, ensure_ascii=False) for value in values)
        print_line(f"  {name}: recorded {recorded}, replayed {replayed}")


def _headline(verdict: "api.Verdict") -> str:
    if verdict.proven and verdict.losses:
        return "OK, but events were lost: the chain holds, and every decision left follows from the logged inputs."
    if verdict.proven and verdict.start:
        return (
            f"OK from #{verdict.start_seq + 1} on: the chain holds, and every decision follows from the checkpoint "
            "there and the logged inputs."
        )
    if verdict.proven:
        return "OK: the chain holds, and every decision follows from the logged inputs."
    if verdict.decisions == "passed" and verdict.start_taken_as_given:
        return "NOT PROVEN: every decision follows from the logged inputs, but the start is taken as given."
    if verdict.decisions == "passed" and verdict.export and verdict.export.outcome != "passed":
        return "NOT PROVEN: every decision follows from the logged inputs, but the export is not whole."
    if verdict.decisions == "not checked":
        return "NOT PROVEN: the chain holds, but the decisions were not checked."
    if verdict.nothing_to_decide:
        return "NOT PROVEN: the chain holds and the events add up, but no decision can be checked."
    return "NOT PROVEN: nothing wrong was found, but not everything could be checked."


def _print_verdict(verdict: "api.Verdict") -> None:
    for finding in verdict.findings:
        _print_finding(finding)
    if not verdict.findings:
        print_line(_headline(verdict), "green" if verdict.proven and not verdict.losses else "yellow")
    for note in verdict.notes:
        print_line(note, "yellow")
    intact = " before the damage" if verdict.chain == "failed" else ""
    so_far = intact if verdict.decisions == "not checked" else ""
    decided = f"{verdict.decisions} ({counted(verdict.redecided_events, 'event')} decided again{so_far})"
    fields: list[tuple[str, object]] = [
        *_start_fields(verdict),
        ("events", f"{verdict.events:,} in {counted(verdict.cycles, 'cycle')}{intact}"),
        ("head", f"{verdict.head or 'none'}{intact}"),
        ("chain", verdict.chain),
        ("fold", verdict.fold),
        ("decisions", decided if verdict.redecided_events else verdict.decisions),
    ]
    if verdict.checkpoints:
        fields.append(("checkpoints", f"{verdict.checkpoints:,} made again and found equal"))
    if given := verdict.refusals_taken_as_given:
        fields.append(("taken as given", counted(given, "refusal")))
    print_line()
    print_fields([*fields, *_kept_fields(verdict)])


def _start_fields(verdict: "api.Verdict") -> Iterator[tuple[str, str]]:
    if start := verdict.start:
        vouched = f"vouched for by #{start.vouched_at}" if start.vouched_at else "not vouched for"
        yield "start", f"the checkpoint after #{start.seq}, {vouched}"
        if start.cause == "slice":
            yield "earlier events", "left out of this slice"
        elif start.cause == "trimmed":
            kept = f"said to be in {start.archive} (not checked)" if start.archive else "discarded"
            yield "earlier events", f"trimmed at #{start.trimmed_at}, and {kept}"


def _checked(verdict: "api.Verdict", seq: int) -> str:
    """A seal, a head or an export says nothing here of events before the log's start, since those were not read."""
    return f"#{verdict.start_seq + 1} to #{seq}" if seq > verdict.start_seq else f"ends at #{seq}"


def _kept_fields(verdict: "api.Verdict") -> Iterator[tuple[str, str]]:
    by_seq = sorted(verdict.seals, key=lambda seal: seal.seq or 0)
    # A witness writes hundreds a day, so only the latest are listed. Each one that failed has a finding.
    for outcome, count in Counter(seal.outcome for seal in by_seq[:-_MOST_SEALS]).items():
        yield "earlier seals", f"{count:,} {outcome}"
    for seal in by_seq[-_MOST_SEALS:]:
        covers = f", {_checked(verdict, seal.seq)}, sealed at {seal.sealed_at}" if seal.seq else ""
        yield "seal", f"{seal.outcome} ({seal.file}{covers})"
    for head in verdict.heads:
        yield "kept head", f"{head.outcome} ({head.head[:12]}{f', {_checked(verdict, head.seq)}' if head.seq else ''})"
    if export := verdict.export:
        covers = f", {_checked(verdict, export.seq)}" if export.seq else ""
        yield "export", f"{export.outcome} ({export.directory}{covers})"
    covered = max((each.seq or 0 for each in (*verdict.seals, *verdict.heads) if each.outcome == "passed"), default=0)
    if 0 < covered < verdict.last_seq:
        yield "not covered", f"#{covered + 1} to #{verdict.last_seq}, which came later"
    if covered and verdict.start and not 0 < (verdict.start.vouched_at or 0) <= covered:
        yield "not covered", "the state at the start, since no covered event vouches for it"


def seal(
    log: LogArgument,
    key: Annotated[
        Path, typer.Option("--key", metavar="FILE", description="An Ed25519 private key, as openssl writes it.")
    ],
    out: Annotated[
        Path, typer.Option("--out", metavar="FILE", description="The seal to write. It must not exist yet.")
    ],
    archive: ArchiveOption = None,
    as_json: JsonOption = False,
) -> None:
    """Check the hash chain and sign the log's head.

    Give the seal to someone who cannot write the log. `verify --seal` then shows that the log has only grown.
    A seal says nothing about the decisions; `verify` checks those.
    """
    with api.open_log(log, archive) as opened, progress_bar("Checking") as progress:
        sealed = opened.seal(key, out, progress=progress)
    if as_json:
        print_json(sealed)
    else:
        print_fields([("seal", out), ("covers", f"#1 to #{sealed.seq}"), ("head", sealed.head), ("key", sealed.key)])
