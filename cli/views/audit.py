"""An audit's report, for a terminal and as a page."""

from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import timedelta
from html import escape
from typing import Final

from ... import api
from ..output import counted, print_fields, print_line, print_table, safe

_SECTIONS: Final = {"faults": "Faults", "overage": "Lawful overage", "open": "Still open", "gaps": "Missing history"}
_MOST_PRINTED: Final = 10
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
.passed {{ color: light-dark(#176b2c, #6fdd8b) }}
.failed {{ color: light-dark(#b3261e, #ff8a80); font-weight: bold }}
</style>
<h1>{title}</h1>
{body}
</html>
"""


def _verdict(report: "api.AuditReport") -> str:
    statuses = Counter(check.status for check in report.checks)
    tally = ", ".join(f"{count} {status}" for status, count in sorted(statuses.items()))
    faults = sum(check.faults.count for check in report.checks)
    where = f" up to #{report.seq}, but the log is NOT whole" if report.not_covered else ""
    if report.losses:
        where += f"{', and it' if where else ', but the log'} has LOST events"
    return f"{counted(faults, 'fault') if faults else 'No fault'} found{where}. Checks: {tally}."


def _is_clean(report: "api.AuditReport") -> bool:
    return report.ok and not _caveats(report)


def _caveats(report: "api.AuditReport") -> list[str]:
    return [*report.losses, *filter(None, [report.not_covered])]


def _scope(report: "api.AuditReport") -> list[tuple[str, str]]:
    return [("Events", f"#1 to #{report.seq}"), ("From", report.start), ("To", report.end), ("Head", report.head)]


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
    age = "" if finding.age_s is None else f" Open for {timedelta(seconds=round(finding.age_s))}."
    evidence = f" See {', '.join(f'#{seq}' for seq in finding.evidence)}." if finding.evidence else ""
    return finding.message + age + evidence


def print_report(report: "api.AuditReport", log: str) -> None:
    print_fields(_scope(report), title=f"Audit of {log}")
    print_line()
    print_table(["check", "result", "what must hold"], _check_rows(report))
    for heading, listed in _sections(report, _MOST_PRINTED):
        print_line()
        print_line(heading, "bold")
        for finding in listed:
            print_line(f"  #{finding.seq}  {finding.time}  {_sentence(finding)}")
    print_line()
    for caveat in _caveats(report):
        print_line(caveat, "yellow")
    print_line(_verdict(report), "green" if _is_clean(report) else "red")


def _element(tag: str, text: str, style: str = "") -> str:
    """The only way by which text gets into the page."""
    return f"<{tag}{f' class={style}' if style else ''}>{escape(safe(text))}</{tag}>"


def _table(headers: list[str], rows: Iterable[Iterable[str]]) -> str:
    head = "".join(_element("th", header) for header in headers)
    body = ("".join(_element("td", cell, cell if cell in ("passed", "failed") else "") for cell in row) for row in rows)
    return "\n".join(["<table>", *(f"<tr>{cells}</tr>" for cells in (head, *body) if cells), "</table>"])


def html_report(report: "api.AuditReport", log: str) -> str:
    parts = [
        _element("p", _verdict(report), "passed" if _is_clean(report) else "failed"),
        *(_element("p", caveat) for caveat in _caveats(report)),
        _table([], _scope(report)),
        _element("h2", "Checks"),
        _table(["Check", "Result", "What must hold"], _check_rows(report)),
    ]
    for heading, listed in _sections(report):
        rows = ((f"#{finding.seq}", finding.time, _sentence(finding)) for finding in listed)
        parts += [_element("h2", heading), _table(["Event", "Time", "Finding"], rows)]
    return _PAGE.format(start=PAGE_START, title=escape(safe(f"Audit of {log}")), body="\n".join(parts))
