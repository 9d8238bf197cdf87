"""`schedlog audit`."""

from pathlib import Path
from typing import Annotated, Final

import typer

from .. import api
from .options import JsonOption, LogArgument
from .output import LOADING, print_json, progress_bar
from .views.audit import PAGE_START, html_report, print_report

_CHECK_HELP: Final = "Run only this check. May be repeated."
_HTML_HELP: Final = "Also write the report as one self-contained page."


def audit(
    log: LogArgument,
    checks: Annotated[list[str] | None, typer.Option("--check", metavar="NAME", help=_CHECK_HELP)] = None,
    as_json: JsonOption = False,
    html: Annotated[Path | None, typer.Option("--html", metavar="FILE", help=_HTML_HELP, dir_okay=False)] = None,
) -> None:
    """Check a log's books and decisions with SQL over its events alone.

    Exits 1 if a check finds a fault. Lawful overage and what is still open are listed apart, and are no faults.
    """
    if html:
        _require_replaceable(html, log)
    with api.open_log(log) as opened, progress_bar(LOADING) as progress:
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
