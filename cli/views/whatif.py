"""Prints a what-if or a sweep so that it fits a screen. The JSON has all that is left out."""

import textwrap
from collections.abc import Callable, Iterator, Sequence
from typing import Final, TypeAlias

from ... import api
from ...common.wording import counted, hours_and_minutes
from ..output import Style, print_line, print_table, safe

Line: TypeAlias = tuple[str, Style | None]

_HEIGHT: Final = 30
_WIDTH: Final = 100
_MOST_RESOURCES: Final = 3
_LEAST_ROWS: Final = 2
_BYTES: Final = ("memory", "ephemeral-storage")


def _cut(text: str | None, width: int) -> str:
    """Keeps both ends of a long name, since either may be what tells it from the others."""
    text = safe(text or "")
    return text if len(text) <= width else f"{text[: width // 2 - 1]}..{text[1 - (width + 1) // 2 :]}"


def _wrapped(lines: Iterator[Line]) -> list[Line]:
    return [(part, style) for text, style in lines for part in textwrap.wrap(safe(text), _WIDTH, max_lines=3)]


def _print_lines(lines: list[Line]) -> None:
    for text, style in lines:
        print_line(text, style)


def _started(figures: "api.Figures") -> int:
    return figures.applications - figures.never_started


def _time(seconds: float | None) -> str:
    return "-" if seconds is None else hours_and_minutes(seconds)


def _mean(figures: "api.Figures") -> float | None:
    return figures.waits and figures.waits.mean_s


def _p95(figures: "api.Figures") -> float | None:
    return figures.waits and figures.waits.p95_s


def _resources(amounts: Sequence[dict[str, float]]) -> list[str]:
    """Returns cores first and bytes last, with what is scarcer, such as GPUs, in between."""
    names = {name for each in amounts for name in each}
    return sorted(names, key=lambda name: (name != "vcore", name == "pods", name in _BYTES, name))


def _idle_hours(figures: "api.Figures", resource: str) -> float:
    return figures.placeholder_waste.get(resource, 0) / 3600 / (2**30 if resource in _BYTES else 1)


def _unit(resource: str) -> str:
    return "core" if resource == "vcore" else "GiB" if resource in _BYTES else _cut(resource, 24)


def _hours(hours: float) -> str:
    return f"{hours:,.2f}" if hours < 100 else f"{hours:,.0f}"


def _row(name: str, values: Sequence[float | None], write: Callable[[float], str]) -> list[str]:
    before, after = values
    cells = ["-" if value is None else write(value) for value in values]
    if before is None or after is None or cells[0] == cells[1]:
        return [name, *cells, ""]
    return [name, *cells, ("+" if after > before else "-") + write(abs(after - before))]


def _total_rows(total: "api.Comparison") -> Iterator[list[str]]:
    sides = (total.before, total.after)
    yield _row("mean wait", [*map(_mean, sides)], _time)
    yield _row("95% wait", [*map(_p95, sides)], _time)
    # A real ask that follows a placeholder hardly waits, so placeholders on one side alone would look like a gain.
    if bool(total.before.placeholder_waste) == bool(total.after.placeholder_waste):
        yield _row("mean wait of an ask", [side.ask_waits and side.ask_waits.mean_s for side in sides], _time)
    for name in _resources([side.utilisation for side in sides])[:_MOST_RESOURCES]:
        yield _row(f"utilisation, {_cut(name, 24)}", [side.utilisation.get(name, 0) for side in sides], "{:.1%}".format)
    held = _resources([side.placeholder_waste for side in sides])
    for name in held[:1] + [name for name in held[1:2] if name not in (*_BYTES, "pods")]:
        yield _row(f"idle placeholders, {_unit(name)}-hours", [_idle_hours(side, name) for side in sides], _hours)
    for field in ("preemptions", "asks_ended_early", "asks_never_placed"):
        if any(counts := [getattr(side, field) for side in sides]):
            yield _row(field.replace("_", " "), counts, "{:,}".format)


def _queue_rows(result: "api.WhatIf") -> list[list[str]]:
    """Returns the queues that change, those that change most first. A lone queue would only repeat the total."""

    def change(item: "tuple[str, api.Comparison]") -> tuple[int, float]:
        before, after = item[1].before, item[1].after
        return abs(_started(after) - _started(before)), abs((_mean(after) or 0) - (_mean(before) or 0))

    moved = [item for item in result.queues.items() if any(change(item))] if len(result.queues) > 1 else []
    return [
        [
            *_row(_cut(queue, 30), [_mean(each.before), _mean(each.after)], _time),
            f"{_started(each.before):,} -> {_started(each.after):,}",
        ]
        for queue, each in sorted(moved, key=change, reverse=True)
    ]


def _application_rows(result: "api.WhatIf", room: int) -> list[list[str]]:
    """Shares the room between the biggest losers and the biggest winners."""
    causes = {each.app: each.asks[0].cause if each.asks else "later asks rejected" for each in result.ended}
    losers = result.losers[: max(room - len(result.winners), (room + 1) // 2)]
    return [
        [
            _cut(mover.app, 24),
            _cut(mover.queue, 20),
            _time(mover.wait_before_s) if mover.started_before else "no start",
            _time(mover.wait_after_s) if mover.started_after else "no start",
            causes.get(mover.app, ""),
        ]
        for mover in [*losers, *result.winners[: room - len(losers)]]
    ]


def _headline(result: "api.WhatIf", policy: str | None, changed: bool) -> Iterator[Line]:
    if result.warning:
        yield result.warning, "red"
    harm: list[str] = []
    if result.ended:
        owners = counted(len(result.ended_by_user), "user")
        harm.append(f"unfinished work of {counted(len(result.ended), 'application')} ({owners})")
    if result.ended_foreign:
        harm.append(counted(len(result.ended_foreign), "foreign allocation"))
    if harm:
        yield f"The change ends {' and '.join(harm)}.", "red"
    before, after = result.total.before, result.total.after
    total = counted(after.applications, "application")
    ending = f" with the change, {_started(before):,} without." if changed else ". Nothing is changed."
    verb = "starts" if 1 in (_started(after), after.applications) else "start"
    yield f"{_started(after):,} of {total} {verb}{ending}", "bold"
    switch = f"{policy} in place of " if policy and [policy] != result.policies else ""
    yield f"From {result.start} to {result.end}, under {switch}{' and '.join(result.policies)}.", None
    if result.scaled:
        yield f"With the change, {'; '.join(result.scaled)}.", None


def _closeness(result: "api.WhatIf") -> Iterator[Line]:
    fit, times = result.fidelity, result.run_times
    if fit.identical:
        allocations = counted(fit.recorded_allocations, "allocation")
        yield f"With nothing changed, the simulation repeats the record's {allocations} exactly.", None
    elif fit.applications and not fit.inherited:
        close = f"{fit.close_applications:,} of {counted(fit.applications, 'wait')} are close to the record"
        means = f"{_time(fit.baseline_mean_wait_s)}, recorded {_time(fit.recorded_mean_wait_s)}"
        yield f"Unchanged, {close}: mean {means}.", None
    if unknown := times.still_running + times.evicted + times.never_placed + times.assumed:
        yield f"The log does not tell the run time of {unknown:,} of {counted(unknown + times.known, 'ask')}.", None


def _footnotes(result: "api.WhatIf") -> Iterator[Line]:
    if unstarted := [app for app in result.never_started if app.after]:
        example = f"{_cut(unstarted[0].app, 24)}: {_cut(unstarted[0].after, 110).removesuffix('.')}"
        yield f"The waits leave out {len(unstarted):,} that never started, such as {example}.", None
    yield from _closeness(result)


def _print_block(header: list[str], rows: Sequence[Sequence[str]], left: int = 1) -> None:
    """Prints a table without its empty columns. The first `left` are aligned left."""
    kept = [at for at in range(len(header)) if any(row[at] for row in rows)]
    print_line()
    print_table([header[at] for at in kept], [[row[at] for at in kept] for row in rows], right=header[left:])


def print_whatif(result: "api.WhatIf", policy: str | None, changed: bool) -> None:
    """The queues and the applications share the lines that the rest leaves. `policy` is the one that was tried."""
    top, bottom = _wrapped(_headline(result, policy, changed)), _wrapped(_footnotes(result))
    if kept := result.written:  # It is not wrapped, so that the path can be copied.
        bottom.append((f"The derived log is {kept.log}, with {counted(kept.events, 'event')}.", None))
    totals, queues = list(_total_rows(result.total)), _queue_rows(result)
    # Each table also takes an empty line and a heading, and the footnotes an empty line.
    room = _HEIGHT - len(top) - len(totals) - len(bottom) - (7 if queues else 5)
    shown = queues[: max(_LEAST_ROWS, room // 2, room - len(result.winners) - len(result.losers))]
    _print_lines(top)
    _print_block(["all queues", "before", "after", "change"], totals)
    if shown:
        title = "queue" if shown == queues else f"{len(shown)} of {len(queues):,} changed queues"
        _print_block([title, "mean wait before", "after", "change", "started"], shown)
    if rows := _application_rows(result, max(_LEAST_ROWS, room - len(shown))):
        _print_block(["biggest losers, winners", "queue", "wait before", "after", "work ended"], rows, left=2)
    if bottom:
        print_line()
        _print_lines(bottom)


def print_sweep(sweep: "api.Sweep", changed: bool) -> None:
    """Prints a row for each value, under one for the baseline. Windows each have a baseline of their own."""
    results = sweep.results
    first = next(iter(results.values()))
    used = _resources([each.total.after.utilisation for each in results.values()])[:1]

    def row(label: str, figures: "api.Figures", ended: int) -> list[str]:
        shares = [f"{figures.utilisation.get(name, 0):.1%}" for name in used]
        idle = _idle_hours(figures, "vcore")
        counts = [f"{figures.never_started:,}", _time(_mean(figures)), _time(_p95(figures))]
        return [_cut(label, 26), *counts, *shares, _hours(idle) if any_idle else "", f"{ended:,}" if ended else ""]

    any_idle = any(_idle_hours(side, "vcore") for r in results.values() for side in (r.total.before, r.total.after))
    rows: list[list[str]] = []
    for value, result in results.items():
        if sweep.option == "only":
            rows.append(row(value, result.total.before, 0))
            rows += [row("  changed", result.total.after, len(result.ended))] if changed else []
        else:
            rows += [] if rows else [row("unchanged", result.total.before, 0)]
            rows.append(row(value, result.total.after, len(result.ended)))

    def headline() -> Iterator[Line]:
        if sweep.warning:
            yield sweep.warning, "red"
        if sweep.option == "only":
            yield (
                "Each window without the change, and with it." if changed else "Each window, with nothing changed.",
                "bold",
            )
        else:
            total = counted(first.total.before.applications, "application")
            yield f"{total} from {first.start}. Unchanged, the policy is {' and '.join(first.policies)}.", "bold"

    def footnotes() -> Iterator[Line]:
        if scaled := dict.fromkeys(", ".join(each.scaled) for each in results.values() if each.scaled):
            yield f"With the change, {'; '.join(scaled)}.", None
        if sweep.option != "only":
            yield from _closeness(first)

    _print_lines(_wrapped(headline()))
    measures = ["no start", "mean wait", "95% wait", *(f"{_cut(name, 8)} used" for name in used)]
    _print_block([sweep.option.replace("_", " "), *measures, "idle core-h", "ended"], rows)
    if bottom := _wrapped(footnotes()):
        print_line()
        _print_lines(bottom)
