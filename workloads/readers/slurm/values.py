"""Slurm's spellings of counts, memory, trackable resources and lists. Each function raises ValueError."""

import math
import re
from fractions import Fraction
from functools import lru_cache
from itertools import product
from typing import Final

from ....schemas.events import Resources
from ....schemas.quantities import VCORE

MEMORY: Final = "memory"
NODES: Final = "node"
MAX_EXPANSION: Final = 100_000
_MEBIBYTE: Final = 2**20
_MAX_AMOUNT: Final = 2**56  # Sums over a cluster have to fit 63 bits.
_MAX_COUNT: Final = 10**9
# Added to megabytes per CPU by some versions, which then print them as per node.
_PER_CPU_FLAGS: Final = (2**63, 2**31)
_NUMBER: Final = re.compile(r"(\d{1,20}(?:\.\d{1,20})?(?:e\+?\d\d?)?)([kmgtp]?)")
_DURATION: Final = re.compile(r"(?:(\d{1,6})-)?(?:(\d{1,6}):)?(\d\d?):(\d\d)(?:\.\d+)?")
_USAGE_ONLY: Final = ("gpumem", "gpuutil")
_RANGE: Final = re.compile(r"(\d{1,18})(?:-(\d{1,18})(?::([1-9]\d{0,8}))?)?")
_HOST: Final = re.compile(r"(?:[\w.-]|\[[\d,-]+\])++", re.ASCII)
_ONE_HOST: Final = re.compile(r"[\w.-]+", re.ASCII)
_DIGITS: Final = re.compile(r"\d+")
_BRACKETS: Final = re.compile(r"\[([^\]]*)\]")


def _scaled(text: str, bare_unit: int, most: int) -> int:
    match = _NUMBER.fullmatch(text.lower())
    if not match:
        raise ValueError(f"{text[:40]!r} is not a number, alone or with K, M, G, T or P")
    amount = round(Fraction(match[1]) * (1024 ** ("kmgtp".index(match[2]) + 1) if match[2] else bare_unit))
    if amount > most:
        raise ValueError(f"{text[:40]!r} is too large")
    return amount


@lru_cache(maxsize=4096)
def count(text: str) -> int:
    # A spreadsheet may write 1200 as 1200.0 or 1.2E+03, but 1.200 has two readings.
    if "." in text.removesuffix(".0") and text[-1].isdigit() and "e" not in text.lower():
        raise ValueError(f"{text[:40]!r} is not a whole number; write it without a point")
    return _scaled(text, 1, _MAX_COUNT) if text else 0


@lru_cache(maxsize=4096)
def memory(text: str, cpus: int, nodes: int) -> int:
    """Returns the bytes for the whole job. A final `n` means per node, and `c` per CPU."""
    text = text.lower().removesuffix("?")
    times = {"n": nodes, "c": cpus}.get(text[-1:], 1)
    amount = _scaled(text.rstrip("nc") or "0", _MEBIBYTE, 2**84)
    for flag in _PER_CPU_FLAGS:
        if amount >= flag * _MEBIBYTE:
            amount, times = amount - flag * _MEBIBYTE, cpus
    if amount * times > _MAX_AMOUNT:
        raise ValueError(f"{text[:40]!r} is too large")
    return amount * times


@lru_cache(maxsize=4096)
def seconds(text: str) -> int | None:
    if text.isdecimal() and len(text) < 11:
        return int(text)
    if _NUMBER.fullmatch(text.lower()):
        return count(text)
    if not (match := _DURATION.fullmatch(text)):
        return None
    days, hours, minutes, rest = (int(part or 0) for part in match.groups())
    return ((days * 24 + hours) * 60 + minutes) * 60 + rest


@lru_cache(maxsize=4096)
def trackable(text: str) -> Resources:
    """Returns the resources and the node count in a TRES list. The result is shared, so nothing may change it."""
    found: Resources = {}
    typed: Resources = {}
    for name, _, amount in (item.partition("=") for item in text.lower().split(",")):
        if name == "cpu":
            found[VCORE] = count(amount) * 1000
        elif name == "mem":
            found[MEMORY] = memory(amount, 1, 1)
        elif name == NODES:
            found[NODES] = count(amount)
        elif name.startswith("gres/"):
            kind, _, model = name.removeprefix("gres/").partition(":")
            if kind not in _USAGE_ONLY:
                into = typed if model else found
                into[kind] = into.get(kind, 0) + _scaled(amount, 1, _MAX_AMOUNT)
    return typed | found  # Where there is a plain count, it includes the typed ones.


def gpus_per_node(text: str) -> int:
    """Counts the GPUs in an older GRES column: `gpu`, `gpu:2` or `gpu:v100:2`."""
    items = [item.partition("(")[0].split(":") for item in text.lower().split(",")]
    return sum(count(item[-1]) if item[-1].isdigit() else 1 for item in items if item[0] == "gpu")


def ranges(text: str) -> list[range]:
    found: list[range] = []
    for part in text.split(","):
        if not (match := _RANGE.fullmatch(part)) or int(match[2] or match[1]) < int(match[1]):
            raise ValueError(f"{part[:40]!r} is not a range such as 1-8")
        found.append(range(int(match[1]), int(match[2] or match[1]) + 1, int(match[3] or 1)))
    return found


@lru_cache(maxsize=256)
def hosts(text: str) -> tuple[str, ...]:
    """Expands a Slurm hostlist such as rack[1-2]n[01-04,07] into its names, each once."""
    if _ONE_HOST.fullmatch(text):
        return (text,)
    patterns = _HOST.findall(text)
    if ",".join(patterns) != text:
        raise ValueError(f"{text[:60]!r} is not a list of nodes such as node[1-4,7]")
    if "[" not in text:
        return tuple(dict.fromkeys(patterns))
    size = sum(math.prod(sum(map(len, ranges(part))) for part in _BRACKETS.findall(each)) for each in patterns)
    if size > MAX_EXPANSION:
        raise ValueError(f"{text[:60]!r} names more than {MAX_EXPANSION:,} nodes")
    names: set[str] = set()
    for pattern in patterns:
        pieces = _BRACKETS.split(pattern)  # Plain text and the insides of brackets, in turns.
        names.update(map("".join, product(*(_indices(each) if at % 2 else [each] for at, each in enumerate(pieces)))))
    # The order decides which ask is logged on which node, so it must not depend on how the list was folded.
    return tuple(sorted(names, key=lambda name: (_DIGITS.sub("%", name), [(len(n), n) for n in _DIGITS.findall(name)])))


def _indices(text: str) -> list[str]:
    """Expands the inside of a bracket. Slurm pads each number with zeros to the width of its range's lower bound."""
    return [str(index).zfill(len(part.partition("-")[0])) for part in text.split(",") for index in ranges(part)[0]]
