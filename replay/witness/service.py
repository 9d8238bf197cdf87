"""Runs a witness: when it checks and seals, and what it tells its log, its metrics and its health probe."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Final

from prometheus_client import CollectorRegistry, Gauge, ProcessCollector

from ...common.errors import SchedlogError
from ...journal import NoSuchLog
from ..verdict import Finding
from .sealing import SealDirectory
from .watch import Watch

_CHECK_S: Final = 2.0
_POLL_S: Final = 0.1
_STALE_S: Final = 30
_REMINDER_S: Final = 60


@dataclass(frozen=True, slots=True)
class Witnessed:
    """Says how a witness ended. It checked the log up to `seq`, and `doubts` says what it could not prove."""

    ok: bool
    seq: int
    alarm: Finding | None
    doubts: list[str]

    def to_json(self) -> dict[str, Any]:
        return {"ok": self.ok, "seq": self.seq, "alarm": self.alarm and self.alarm.to_json(), "doubts": self.doubts}


class Witness:
    def __init__(self, watch: Watch, seals: SealDirectory | None, seal_s: float, strict: bool, log: Any) -> None:
        self._watch, self._seals, self._seal_s, self._strict, self._log = watch, seals, seal_s, strict, log
        self._alarm: Finding | None = None
        self._outage: str | None = None
        self._doubts: list[str] = []
        self._has_caught_up = False
        self._checked_at_s, self._sealed_at_s = 0.0, seals.sealed_at_s if seals else 0.0
        self._next_check = self._next_seal = 0.0
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self._gauge("alarm", "1 once a forgery or a changed history was found.", lambda: self._alarm is not None)
        self._gauge("unproven", "1 if something had to be taken on trust.", lambda: bool(self._doubts))
        self._gauge("seq", "The last event that was checked.", lambda: watch.seq)
        self._gauge("lag_events", "Events known to be in the log and not yet checked.", self._lag)
        self._gauge("last_check_timestamp_seconds", "When the history last held.", lambda: self._checked_at_s)
        if seals:
            self._gauge(
                "last_seal_timestamp_seconds", "When the seals were last up to date.", lambda: self._sealed_at_s
            )

    def _gauge(self, name: str, meaning: str, value: Callable[[], float]) -> None:
        Gauge(f"schedlog_witness_{name}", meaning, registry=self.registry).set_function(value)

    def _lag(self) -> int:
        return max(0, self._watch.end_seq - self._watch.seq)

    def _status(self) -> tuple[str, str | None]:
        if self._alarm:
            return "alarm", self._alarm.message
        if self._outage or (self._checked_at_s and time.time() - self._checked_at_s > _STALE_S):
            return "outage", self._outage
        if self._strict and (doubts := self._doubts):
            return "not proven", " ".join(doubts)
        return "following" if self._checked_at_s else "starting", None

    def health(self) -> dict[str, Any]:
        status, problem = self._status()
        progress = {"seq": self._watch.seq, "lag_events": self._lag()}
        return {"ok": status == "following", "status": status, "problem": problem, **progress}

    def run(self, stopping: Callable[[], bool], pause: Callable[[float], None]) -> Witnessed:
        self._alarm = self._seals.finding if self._seals else None
        while not self._alarm and not stopping():
            self._step()
            if self._outage:
                pause(_CHECK_S)
            elif not self._alarm and time.monotonic() >= self._next_seal:
                self._seal()
        if not self._alarm and not self._outage:
            self._next_check = 0  # The exit status must cover the time since the last check too.
            self._step()
        self._watch.close()
        self._remind()
        # After an alarm, this seal keeps the head that was proven, so that a restart raises the alarm again.
        self._seal()
        while self._alarm and not stopping():
            pause(_REMINDER_S)
            self._remind()
        doubts = self._doubts
        if not self._alarm and (self._outage or not self._has_caught_up or not self._watch.is_anchored):
            doubts = [*doubts, self._outage or "The witness was stopped before it had reached the log's end."]
        return Witnessed(not self._alarm and not (self._strict and doubts), self._watch.seq, self._alarm, doubts)

    def _remind(self) -> None:
        if self._alarm:
            self._log.error("alarm", **self._alarm.to_json())

    def _step(self) -> None:
        watch, began_s = self._watch, time.time()
        checking = self._outage is not None or time.monotonic() >= self._next_check
        try:
            self._alarm = watch.step(checking, _POLL_S)
        except SchedlogError as error:
            if isinstance(error, NoSuchLog) and not self._checked_at_s:
                raise
            if str(error) != self._outage:
                self._outage = str(error)
                self._log.warning("outage", error=self._outage, seq=watch.seq)
            return
        if self._alarm or not watch.proof:
            return
        if checking:
            self._checked_at_s, self._next_check = began_s, time.monotonic() + _CHECK_S
        if self._outage or (not self._has_caught_up and not self._lag()):
            self._outage, self._has_caught_up = None, self._has_caught_up or not self._lag()
            self._log.info("following", seq=watch.seq)
        if watch.is_anchored:  # Until then, the event that vouches for the start may still lie ahead.
            had_doubts, self._doubts = bool(self._doubts), watch.proof.doubts()
            if self._doubts and not had_doubts:
                self._log.warning("not proven", seq=watch.seq, doubts=self._doubts)

    def _seal(self) -> None:
        seals, proof = self._seals, self._watch.proof
        if not (seals and proof and proof.position and self._watch.is_anchored) or (self._strict and proof.doubts()):
            return
        self._next_seal = time.monotonic() + self._seal_s
        try:
            if proof.seq > seals.seq:
                file = seals.write(proof.position, proof.first_head)
                self._log.info("sealed", seq=proof.seq, head=proof.position.head, file=str(file))
            self._sealed_at_s = time.time()
        except SchedlogError as error:
            self._log.error("not sealed", error=str(error), seq=proof.seq)
