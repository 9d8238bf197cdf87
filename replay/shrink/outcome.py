"""Shrinks a reproduction of a symptom, and spells the result."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from ...common.progress import Progress
from ..rehearsal import InMemoryReplay, batches
from ..scenario_export import scenario_text
from .search import Search
from .symptoms import Case, Reproduction


@dataclass(frozen=True, slots=True)
class Shrunk:
    """`minimal` says that no single input can be left out; it is false if the time limit came first."""

    symptom: str
    inputs_before: int
    inputs: int
    tries: int
    minimal: bool
    anonymised: bool
    partition: str | None
    scenario: list[dict[str, Any]]

    def text(self) -> str:
        """The scenario file."""
        return "".join(f"{line}\n" for line in scenario_text(self.scenario, self.partition, [self.symptom]))


def _lines(case: Case) -> list[dict[str, Any]]:
    rehearsal = InMemoryReplay(case.partition)
    with suppress(Exception):  # A crash may be the symptom.
        rehearsal.play_all(case.steps)
    return [line for batch in batches(case.steps) for line in rehearsal.lines(*batch)]


def shrink(reproduction: Reproduction, anonymise: bool, time_limit_s: float, progress: Progress | None) -> Shrunk:
    symptom = reproduction.symptom
    search = Search(symptom, reproduction.case, time_limit_s, progress)
    minimal = search.run(reproduction.state)
    case = search.case
    if anonymise:
        from .anonymity import anonymised

        symptom, case = anonymised(symptom, case)
    lines = _lines(case)
    before = sum(step.request.seq > 0 for step in reproduction.case.steps)
    return Shrunk(symptom.describe(case), before, len(lines), search.tries, minimal, anonymise, case.partition, lines)
