"""Counts things by cause, keeping a few examples of each, for the summaries of a run and a simulation."""

from dataclasses import dataclass, field
from typing import Final

from ..schemas.events import Refusal

_EXAMPLES: Final = 3


@dataclass(slots=True)
class CauseCount:
    """Holds how often one cause occurred, with its first few examples."""

    count: int = 0
    examples: list[str] = field(default_factory=list[str])


class CountsByCause(dict[str, CauseCount]):
    """Maps each cause, such as a reason for skipping a row, to its count."""

    def add(self, cause: str, example: str) -> None:
        counted = self.get(cause) or self.setdefault(cause, CauseCount())
        counted.count += 1
        if len(counted.examples) < _EXAMPLES and example not in counted.examples:
            counted.examples.append(example)

    def add_refusal(self, refusal: Refusal) -> None:
        self.add(refusal.reason, f"#{refusal.seq} {refusal.request_type or 'request'}: {refusal.text}")

    @property
    def total(self) -> int:
        return sum(cause.count for cause in self.values())
