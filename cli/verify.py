"""`schedlog verify`."""

import json
from typing import Annotated

import typer

from .. import api
from .options import JsonOption, LogArgument
from .output import counted, print_fields, print_json, print_line, print_lines, print_note, progress_bar
from .views.event_lines import event_line


def verify(
    log: LogArgument,
    chain_only: Annotated[bool, typer.Option("--chain-only", help="Check the hashes, and decide nothing.")] = False,
    strict: Annotated[bool, typer.Option("--strict", help="Exit 1 unless every cycle was decided again.")] = False,
    seals: Annotated[
        list[str] | None,
        typer.Option("--seal", metavar="FILE", help="Check that the log has only grown since. Repeatable."),
    ] = None,
    public_keys: Annotated[
        list[str] | None, typer.Option("--public-key", metavar="FILE", help="A key that may sign seals. Repeatable.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Check the hash chain, decide everything again and compare.

    Exits 1 and names the place if the log is damaged, has bytes after its last commit, or holds a decision that does
    not follow from its inputs. Cycles of another engine version are folded, and the report says so. It also exits
    1 if a seal's signature is bad, or the log was cut short or rewritten since it was sealed.
    """
    with api.open_log(log) as opened, progress_bar("Verifying") as progress:
        verdict = opened.verify(
            chain_only=chain_only, strict=strict, seals=seals or (), public_keys=public_keys or (), progress=progress
        )
    if as_json:
        print_json(verdict.to_json())
        for note in verdict.notes:
            print_note(note)
    else:
        _print_verdict(verdict)
    if not verdict.ok:
        raise typer.Exit(1)


def _print_finding(finding: "api.Finding") -> None:
    print_line(f"FAILED: {finding.message}", "red")
    if finding.recorded is not None:
        replayed = "nothing" if finding.replayed is None else event_line(finding.replayed)
        print_lines([f"  recorded  {event_line(finding.recorded)}", f"  replayed  {replayed}"])
    for name, values in finding.differing_fields().items():
        recorded, replayed = (json.dumps(value, ensure_ascii=False) for value in values)
        print_line(f"  {name}: recorded {recorded}, replayed {replayed}")


def _print_verdict(verdict: "api.Verdict") -> None:
    for finding in verdict.findings:
        _print_finding(finding)
    if verdict.ok and verdict.decisions == "passed":
        print_line("OK: the chain holds, and every decision follows from the logged inputs.", "green")
    elif verdict.ok and verdict.nothing_to_decide:
        print_line("OK: the chain holds and the events add up. This kind of log has no decisions to check.", "green")
    elif verdict.ok:
        print_line("The chain holds, but the decisions are NOT verified.", "yellow")
    for note in verdict.notes:
        print_line(note, "dim" if verdict.nothing_to_decide else "yellow")
    intact = " before the damage" if verdict.chain == "failed" else ""
    decided = f"{verdict.decisions} ({counted(verdict.redecided_events, 'event')} decided again)"
    fields: list[tuple[str, object]] = [
        ("events", f"{verdict.events:,} in {counted(verdict.cycles, 'cycle')}{intact}"),
        ("head", f"{verdict.head or 'none'}{intact}"),
        ("chain", verdict.chain),
        ("fold", verdict.fold),
        ("decisions", decided if verdict.redecided_events else verdict.decisions),
    ]
    if given := verdict.refusals_taken_as_given:
        fields.append(
            ("taken as given", f"{counted(given, 'refusal')} of bytes that are no request, over 64 KiB or set aside")
        )
    for seal in verdict.seals:
        covers = f", #1 to #{seal.seq}, sealed at {seal.sealed_at}" if seal.seq else ""
        fields.append(("seal", f"{seal.outcome} ({seal.file}{covers})"))
    print_line()
    print_fields(fields)
