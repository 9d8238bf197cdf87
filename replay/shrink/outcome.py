"""Shrinks a reproduction of a symptom, and writes the result as a scenario."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from ...common.progress import Progress
from ...schemas.events import TimePassed
from ..rehearsal import InMemoryReplay, batches
from ..scenario_export import scenario_text
from .search import Search
from .symptoms import Case, Reproduction


@dataclass(frozen=True, slots=True)
class Shrunk:
    """`minimal` says that no single input can be left out; it is false if the time limit came first.

    Both counts are of the log's inputs. The scenario may also have `TimePassed` lines that only keep its timing.
    """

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


def _inputs(case: Case) -> int:
    return sum(request.seq > 0 or type(request) is not TimePassed for _, request in case.steps)


def shrink(reproduction: Reproduction, anonymise: bool, time_limit_s: float, progress: Progress | None) -> Shrunk:
    symptom = reproduction.symptom
    search = Search(symptom, reproduction.case, time_limit_s, progress)
    minimal = search.run(reproduction.state)
    case = search.case
    if anonymise:
        from .anonymity import anonymised

        symptom, case = anonymised(symptom, case)
    before, after, lines = _inputs(reproduction.case), _inputs(search.case), _lines(case)
    return Shrunk(symptom.describe(case), before, after, search.tries, minimal, anonymise, case.partition, lines)
