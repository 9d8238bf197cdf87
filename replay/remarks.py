"""What a replay has to say about events that it found nothing wrong with."""

from collections import Counter
from collections.abc import Iterator
from enum import Enum
from typing import Final

LATE_MS: Final = 60_000
_MOST_NAMED: Final = 10


class Remark(Enum):
    FAULT_NOT_REPEATED = (
        "A request was set aside as an engine fault, but this release does not fail on it. "
        "Either the bug has been fixed since, or the request was censored"
    )
    CUT_SHORT = "A refusal quotes only the start of its request, which may have been valid"
    REGISTRY_ID = "A valid Avro request was refused for its schema id, and the log cannot show that the id was unknown"
    SMALL_BUDGET = "A smaller budget than usual put decisions off until a later time or a later request"
    OTHER_SCHEMA = "The log declares a schema that is not that of its format, and such a schema can drop fields"
    FAULT_REPEATED = "A request was set aside as an engine fault, and this release fails on it too"
    LATE_TIMER = f"A timer fired over {LATE_MS // 1000} s late, as one does when no writer is at work"


_UNCHECKED_REFUSALS: Final = (Remark.FAULT_NOT_REPEATED, Remark.CUT_SHORT, Remark.REGISTRY_ID)
_DOUBTS: Final = (*_UNCHECKED_REFUSALS, Remark.SMALL_BUDGET, Remark.OTHER_SCHEMA)


class Remarks:
    def __init__(self) -> None:
        self._counts = Counter[Remark]()
        self._seqs: dict[Remark, list[int]] = {}

    def add(self, remark: Remark, seq: int) -> None:
        self._counts[remark] += 1
        if self._counts[remark] <= _MOST_NAMED:
            self._seqs.setdefault(remark, []).append(seq)

    @property
    def leave_doubt(self) -> bool:
        return any(self._counts[remark] for remark in _DOUBTS)

    @property
    def unchecked_refusals(self) -> int:
        return sum(self._counts[remark] for remark in _UNCHECKED_REFUSALS)

    def sentences(self) -> Iterator[str]:
        for remark, seqs in self._seqs.items():
            more = self._counts[remark] - len(seqs)
            yield f"{remark.value}: {', '.join(f'#{seq}' for seq in seqs)}{f' and {more:,} more' if more else ''}."
