"""Parses what a what-if is asked to change. Nothing here looks at a log."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Final

from ...common.errors import SchedlogError
from ...common.moments import When, parse_moment
from ...common.names import queue_path, unknown
from ...common.options import option
from ...schemas.inputs import POLICIES
from ...schemas.quantities import VCORE, parse_amount
from ...workloads.simulator.machine import MAX_NODES, Machine

_ADDITION: Final = re.compile(r"\s*([0-9]{1,20})\s*:\s*like\s*=\s*(.+?)\s*", re.IGNORECASE)
_RESIZE: Final = re.compile(r"\s*(.+?)\s*=\s*([^=]+?)\s*:\s*([^:=]+?)\s*")
_SCALING: Final = re.compile(r"\s*(?:(.+?)\s*=\s*)?([+-][0-9]{1,9}(?:\.[0-9]{1,9})?)\s*%\s*")
_QUOTA: Final = re.compile(r"\s*([^=]+?)\s*=\s*(?:([^=:]+?)\s*:\s*)?([^:=]+?)\s*")
_FLAGS: Final = {"remove_nodes": "remove-node", "resize_nodes": "resize-node", "start": "from"}
# The options that a sweep can vary, each with the marks after the last of which its list of values begins.
_SWEPT: Final = {"scale_nodes": "=", "resize_nodes": ":", "max": "=:", "guarantee": "=:", "policy": "", "only": ""}


@dataclass(frozen=True, slots=True)
class Quota:
    """One resource of a queue's `max` or `guarantee`, as `keyword` says."""

    keyword: str
    queue: str
    resource: str
    amount: int


@dataclass(frozen=True, slots=True)
class Window:
    start: When | None = None
    end: When | None = None


@dataclass(frozen=True, slots=True)
class Setup:
    """A scaling is a glob, and the share by which its nodes become more or fewer."""

    config_text: str | None
    machine: Machine | None
    additions: list[tuple[int, str]]
    removals: list[str]
    resizes: list[tuple[str, str, int]]
    scalings: list[tuple[str, Fraction]]
    quotas: list[Quota]
    policy: str | None
    window: Window

    @property
    def changes_nothing(self) -> bool:
        return self == Setup(None, None, [], [], [], [], [], None, self.window)


def named(keyword: str) -> str:
    return option(keyword, flag=_FLAGS.get(keyword))


def parse_setup(config_text: str | None, machine: Machine | None, texts: dict[str, list[str]]) -> Setup:
    """`texts` has what was given for each option, by its keyword."""
    policy = next(iter(texts["policy"]), None)
    if policy is not None and policy not in POLICIES:
        raise unknown(f"{named('policy')} is {' or '.join(POLICIES)}, not", policy, POLICIES)
    return Setup(
        config_text,
        machine,
        [*map(_parse_addition, texts["add_nodes"])],
        texts["remove_nodes"],
        [*map(_parse_resize, texts["resize_nodes"])],
        [*map(_parse_scaling, texts["scale_nodes"])],
        [_parse_quota(keyword, text) for keyword in ("max", "guarantee") for text in texts[keyword]],
        policy,
        next(map(_parse_window, texts["only"]), Window()),
    )


def swept(texts: dict[str, list[str]]) -> tuple[str, dict[str, dict[str, list[str]]]] | None:
    """Finds the option that lists several values. Returns its keyword, and the options with each value in its place."""
    lists: list[tuple[str, int, str, Sequence[str]]] = []
    for keyword, marks in _SWEPT.items():
        for number, text in enumerate(texts[keyword]):
            before_comma = text.rpartition(",")[0]
            at = max((text.rfind(mark) for mark in marks), default=-1) + 1
            if at <= len(before_comma) and "," in text:
                lists.append((keyword, number, text[:at], [value.strip() for value in text[at:].split(",")]))
    if not lists:
        return None
    if len(lists) > 1:
        first, second = (named(keyword) for keyword, *_ in lists[:2])
        raise SchedlogError(f"A sweep varies one thing, but both {first} and {second} list several values.")
    keyword, number, prefix, values = lists[0]
    if not all(values) or any(re.fullmatch("0[0-9]{2}", value) for value in values):
        raise SchedlogError(f"{named(keyword)}: put a value on each side of a comma, and write 1000, not 1,000.")
    given = texts[keyword]
    return keyword, {
        prefix + value: texts | {keyword: [*given[:number], prefix + value, *given[number + 1 :]]} for value in values
    }


def _mistake(keyword: str, form: str, text: str) -> SchedlogError:
    return SchedlogError(f"{named(keyword)}: write {form}, not {text[:100]!r}.")


def _parse_addition(text: str) -> tuple[int, str]:
    if not (match := _ADDITION.fullmatch(text)):
        raise _mistake("add_nodes", "N:like=NODE, such as 2:like=gpu-1", text)
    if not 0 < int(match[1]) <= MAX_NODES:
        raise SchedlogError(f"{named('add_nodes')}: the count must be between 1 and {MAX_NODES:,}, not {match[1]}.")
    return int(match[1]), match[2]


def _amount(keyword: str, text: str, resource: str, written: str) -> int:
    try:
        amount = parse_amount(resource, written)
    except ValueError as error:
        raise SchedlogError(f"{named(keyword)} {text[:100]}: {error}") from None
    if amount < 0:
        raise SchedlogError(f"{named(keyword)} {text[:100]}: the amount is negative.")
    return amount


def _parse_resize(text: str) -> tuple[str, str, int]:
    if not (match := _RESIZE.fullmatch(text)):
        raise _mistake("resize_nodes", "GLOB=RESOURCE:AMOUNT, such as 'cpu-*=vcore:32'", text)
    return match[1], match[2], _amount("resize_nodes", text, match[2], match[3])


def _parse_scaling(text: str) -> tuple[str, Fraction]:
    if not (match := _SCALING.fullmatch(text)):
        raise _mistake("scale_nodes", "a percentage with its sign, such as +20%, -10% or 'gpu-*=+50%'", text)
    if (share := Fraction(match[2]) / 100) <= -1:
        raise SchedlogError(f"{named('scale_nodes')} {text[:100]} leaves none of them. Use {named('remove_nodes')}.")
    return match[1] or "*", share


def _parse_quota(keyword: str, text: str) -> Quota:
    if not (match := _QUOTA.fullmatch(text)):
        raise _mistake(keyword, "QUEUE=CORES or QUEUE=RESOURCE:AMOUNT, such as ml=64 or ml=memory:256Gi", text)
    if match[2] is None and not re.fullmatch("-?[0-9.]+m?", match[3]):  # Gi would otherwise be so many cores.
        raise _mistake(keyword, "the resource before an amount that is not cores, as in ml=memory:256Gi", text)
    resource = match[2] or VCORE
    return Quota(keyword, queue_path(match[1]), resource, _amount(keyword, text, resource, match[3]))


def _parse_window(text: str) -> Window:
    start, _, end = (part.strip() or None for part in text.partition(".."))
    if not (start or end):
        raise _mistake("only", "FROM..TO, such as 2026-03-01..2026-03-08, or -7d for the log's last week", text)
    for when in filter(None, (start, end)):
        try:
            parse_moment(when)
        except SchedlogError as error:
            raise SchedlogError(f"{named('only')} takes FROM..TO, and {error}") from None
    return Window(start, end)
