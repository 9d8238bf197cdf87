"""Holds the command `schedlog audit`."""

import re
from collections.abc import Iterable, Iterator
from html import escape
from pathlib import Path
from typing import Annotated, Final

import typer

from .. import api
from ..common.wording import duration_s
from .options import ArchiveOption, JsonOption, LogArgument
from .output import (
    LOADING,
    Style,
    print_fields,
    print_json,
    print_line,
    print_paragraph,
    print_table,
    progress_bar,
    safe,
)

_CHECK_HELP: Final = "Run only this check. May be repeated."
_HTML_HELP: Final = "Also write the report as one self-contained page."
_NOT_SHOWN: Final = (
    "The audit checks no signature or seal, and does not decide the log again. A sender that it calls proven is so "
    "only if schedlog verify says OK of the log with this head."
)
_SECTIONS: Final = {"faults": "Faults", "overage": "Lawful overage", "open": "Still open", "gaps": "Missing history"}
_COLOURS: Final[dict[str, Style]] = {"good": "green", "warn": "yellow", "bad": "red"}
_MOST_PRINTED: Final = 10
# These find the names in a sentence as the page does. Its bidi.js gives the reasons.
_RIGHT_TO_LEFT: Final = "[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\U00010800-\U00010fff\U0001e800-\U0001efff]"
_LETTER: Final = r"""[^\s,;:()[\]"'=]"""
_WORD: Final = rf"{_LETTER}+(?<![.?!])"
_RIGHT_TO_LEFT_WORD: Final = f"(?={_LETTER}*{_RIGHT_TO_LEFT}){_WORD}"
_NAME: Final = re.compile(f"({_RIGHT_TO_LEFT_WORD}(?: {_RIGHT_TO_LEFT_WORD})*|{_WORD})")
PAGE_START: Final = "<!doctype html>"
_PAGE: Final = """{start}
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title}</title>
<style>
:root {{ color-scheme: light dark }}
body {{ font: 15px/1.45 system-ui, sans-serif; max-width: 72rem; margin: 2rem auto; padding: 0 1rem }}
table {{ border-collapse: collapse; width: 100% }}
th, td {{ text-align: left; vertical-align: top; padding: .3rem .8rem .3rem 0; border-bottom: 1px solid #8884 }}
h1, p, td:last-child {{ overflow-wrap: anywhere }}
td:not(:last-child) {{ white-space: nowrap }}
.passed, .good {{ color: light-dark(#176b2c, #6fdd8b) }}
.warn {{ color: light-dark(#8a5a00, #ffd166); font-weight: bold }}
.failed, .bad {{ color: light-dark(#b3261e, #ff8a80); font-weight: bold }}
</style>
{body}
</html>
"""


def audit(
    log: LogArgument,
    checks: Annotated[list[str] | None, typer.Option("--check", metavar="NAME", description=_CHECK_HELP)] = None,
    archive: ArchiveOption = None,
    as_json: JsonOption = False,
    html: Annotated[Path | None, typer.Option("--html", metavar="FILE", description=_HTML_HELP, dir_okay=False)] = None,
) -> None:
    """Check a log's accounting and decisions with SQL over its events alone.

    Exits 1 if a check finds a fault. Lawful overage, what is still open and what is worth a look are no faults.
    """
    if html:
        _require_replaceable(html, log)
    with api.open_log(log, archive) as opened, progress_bar(LOADING) as progress:
        report = opened.audit(checks, progress=progress)
    if html:
        _require_replaceable(html, log)  # The name may have been taken during a long audit.
        api.write_file(html, html_report(report, log).encode(), "report", replace=True)
    if as_json:
        print_json(report)
    else:
        print_report(report, log)
    if not report.ok:
        raise typer.Exit(1)


def _require_replaceable(file: Path, log: str) -> None:
    """A slip of the hand must not cost a seal, a key or a part of a log."""
    if not file.is_file() or file.resolve().suffix.lower() in (".html", ".htm"):
        return
    if file.resolve().is_relative_to(Path(log).resolve()):
        raise api.SchedlogError(f"{file} is one of the log's own files. Give --html another name.")
    with file.open("rb") as content:
        if not PAGE_START.encode().startswith(content.read(len(PAGE_START))):
            raise api.SchedlogError(f"{file} exists and is not a page, so it is kept. Give --html another name.")


def _gain_fields(gain: "api.Gain") -> list[tuple[str, str]]:
    words = gain.in_words()
    return [
        ("Gained", words["gained"]),
        ("Held", f"as much as {words['size']}, from {gain.start} to {gain.end or 'the end of the log'}"),
        ("Waited", words["waited"]),
        ("Sent by", words["sent_by"]),
        ("See", ", ".join(f"#{seq}" for seq in gain.evidence)),
    ]


def _gains(report: "api.AuditReport", most: int | None = None) -> "tuple[str, list[api.Gain]]":
    gains = report.worth_a_look or api.Gains(0, [])
    listed = gains.listed[:most]
    part = f"the largest {len(listed)} of " if len(listed) < gains.count else ""
    return f"Worth a look ({part}{gains.count:,})", listed


def _scope(report: "api.AuditReport") -> list[tuple[str, str]]:
    events = f"#{report.first_seq} to #{report.seq}" if report.first_seq <= report.seq else "none"
    start = [("Start", f"the checkpoint after #{report.first_seq - 1}, taken as given")] if report.first_seq > 1 else []
    return [*start, ("Events", events), ("From", report.start), ("To", report.end), ("Head", report.head)]


def _check_rows(report: "api.AuditReport") -> Iterator[tuple[str, str, str]]:
    return ((check.name, check.status, check.reason or check.title) for check in report.checks)


def _sections(report: "api.AuditReport", most: int | None = None) -> Iterator[tuple[str, "list[api.AuditFinding]"]]:
    for field, heading in _SECTIONS.items():
        for check in report.checks:
            findings: api.Findings = getattr(check, field)
            if listed := findings.listed[:most]:
                part = f"the first {len(listed)} of " if len(listed) < findings.count else ""
                yield f"{heading}: {check.name} ({part}{findings.count:,})", listed


def _sentence(finding: "api.AuditFinding") -> str:
    age = "" if finding.age_s is None else f" Open for {duration_s(finding.age_s)}."
    evidence = f" See {', '.join(f'#{seq}' for seq in finding.evidence)}." if finding.evidence else ""
    return finding.message + age + evidence


def print_report(report: "api.AuditReport", log: str) -> None:
    print_fields(_scope(report), title=f"Audit of {log}")
    print_line()
    print_table(["check", "result", "what must hold"], _check_rows(report))
    for heading, listed in _sections(report, _MOST_PRINTED):
        print_paragraph(heading, "bold")
        for finding in listed:
            print_line(f"  #{finding.seq}  {finding.time}  {_sentence(finding)}")
    heading, gains = _gains(report, _MOST_PRINTED)
    if gains:
        print_paragraph(heading, "bold")
    for place, gain in enumerate(gains, 1):
        print_line(f"  {place}. {gain.message}")
        for name, text in _gain_fields(gain):
            print_line(f"     {name:<8} {text}")
    print_line()
    verdict = report.verdict()
    for caveat in verdict.caveats:
        print_line(caveat, "yellow")
    print_line(f"{verdict.headline} {verdict.summary}", _COLOURS[verdict.tone])


def _isolated(name: str) -> str:
    """A name in a right-to-left script would otherwise change places with the names and numbers beside it."""
    return f"<bdi>{escape(name)}</bdi>" if re.search(_RIGHT_TO_LEFT, name) else escape(name)


def _element(tag: str, text: str, style: str = "") -> str:
    """This is the only way by which text gets into the page."""
    content = "".join(map(_isolated, _NAME.split(safe(text))))
    return f"<{tag}{f' class={style}' if style else ''}>{content}</{tag}>"


def _table(headers: list[str], rows: Iterable[Iterable[str]]) -> str:
    head = "".join(_element("th", header) for header in headers)
    body = ("".join(_element("td", cell, cell if cell in ("passed", "failed") else "") for cell in row) for row in rows)
    return "\n".join(["<table>", *(f"<tr>{cells}</tr>" for cells in (head, *body) if cells), "</table>"])


def _gains_html(report: "api.AuditReport") -> Iterator[str]:
    heading, gains = _gains(report)
    if gains:
        yield _element("h2", heading)
    for place, gain in enumerate(gains, 1):
        yield _element("p", f"{place}. {gain.message}")
        yield _table([], _gain_fields(gain))


def html_report(report: "api.AuditReport", log: str) -> str:
    title, verdict = f"Audit of {log}", report.verdict()
    parts = [
        _element("h1", title),
        _element("p", f"{verdict.headline} {verdict.summary}", verdict.tone),
        *(_element("p", caveat) for caveat in verdict.caveats),
        _table([], _scope(report)),
        _element("p", _NOT_SHOWN),
        *_gains_html(report),
        _element("h2", "Checks"),
        _table(["Check", "Result", "What must hold"], _check_rows(report)),
    ]
    for heading, listed in _sections(report):
        rows = ((f"#{finding.seq}", finding.time, _sentence(finding)) for finding in listed)
        parts += [_element("h2", heading), _table(["Event", "Time", "Finding"], rows)]
    return _PAGE.format(start=PAGE_START, title=escape(safe(title)), body="\n".join(parts))
