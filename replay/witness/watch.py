"""Follows a log, and checks again and again that what was proven is still its history."""

from collections.abc import Sequence
from contextlib import suppress

from ...journal import BeforeStart, DamagedLog, Fingerprint, Follower, NoSuchLog, Store, commit_at
from ...journal.joined import first_head_of
from ...journal.live import Closing
from ...scheduler.history.folding import UnfoldableLog
from ...scheduler.history.gc_tuning import infrequent_gc
from ..retries import WokeLate
from ..verdict import Finding, FindingError, damage_finding, missing_beginning
from .proof import KnownHead, Proof


class Watch(Closing):
    """Cycles are read from `source`, which is the log itself or the log joined with its archive."""

    def __init__(self, log: Store, source: Store, known: Sequence[KnownHead]) -> None:
        self._log, self._source, self._known = log, source, list(known)
        self.proof: Proof | None = None
        self.end_seq = 0  # Where the log ended at the last check.
        self._follower: Follower | None = None
        self._fingerprint = Fingerprint()
        self._topic_id: str | None = None
        self._slice_seq: int | None = None  # A log may be a slice from the first, but may not become one.
        self._start_seq = 0
        self._late_at: int | None = None
        # A start that is yet to be checked, and the seq by which the log must have accounted for it.
        self._new_start: tuple[int, int] | None = None

    @property
    def seq(self) -> int:
        return self.proof.seq if self.proof else 0

    @property
    def is_anchored(self) -> bool:
        """Tells whether the log has passed through every known head, and has accounted for its start."""
        return self.proof is not None and self.proof.has_passed_known and self._new_start is None

    def step(self, check_history: bool, timeout_s: float) -> Finding | None:
        """Takes the next cycles. An outage raises SchedlogError, and the next step goes on from the same place."""
        try:
            try:
                proof = self.proof = self.proof or self._begin()
                if check_history:
                    self._check_history(proof)
                self._read(proof, timeout_s)
                self._check_start(proof)
            except BaseException:
                self.close()  # The follower may have handed out more than was taken.
                raise
        except (BeforeStart, WokeLate) as error:  # The replay must begin again, after a trim at the new start.
            if isinstance(error, WokeLate):
                self._late_at = error.seq
            if (proof := self.proof) and proof.position:
                self._known.append(KnownHead(proof.seq, proof.position.head, proof.first_head, "The witness"))
            self.proof = None
        except FindingError as found:
            return found.finding
        except UnfoldableLog as error:
            return Finding("unfoldable", str(error), error.event.seq)
        except DamagedLog as damage:
            return damage_finding(damage)
        except NoSuchLog as error:
            if not (seq := max([self.seq, *(each.seq for each in self._known)])):
                raise
            return Finding("head", f"The log had reached #{seq}, and is gone. {error}", seq)
        return None

    def _begin(self) -> Proof:
        """Looks at the latest known head first, since a replay may take long to get there."""
        log = self._log
        first_head = first_head_of(log)
        if latest := max(self._known, default=None):
            if first_head not in (None, latest.first_head):
                raise latest.broken("this is another log, or one rewritten from its first cycle on")
            if latest.seq >= log.start_seq():
                latest.require(commit_at(log, latest.seq))
        if self._slice_seq is None:
            self._slice_seq = log.start_seq() if log.is_slice() else 0
        self._start_seq, self._new_start = 0, None
        proof = Proof(self._source, self._known, self._late_at)
        self._check_history(proof)
        return proof

    def _check_history(self, proof: Proof) -> None:
        log, position = self._log, proof.position
        log.require_whole()
        topic_id = log.topic_id()
        if self._topic_id and topic_id != self._topic_id:
            message = f"The log had reached #{proof.seq}, and its topic has been deleted since."
            raise FindingError(Finding("head", message, proof.seq))
        self._topic_id = topic_id
        if position and not log.holds(position):
            # A commit that came from the archive has another place in the log, and may be before its start.
            found = commit_at(log, position.seq)
            if found and found.head == position.head:
                position = found
            elif position.seq < log.start_seq():
                position = None
            else:
                raise log.lost(position)
        self._fingerprint = log.check_bytes(before := self._fingerprint, position)
        start_seq, end = log.start_seq(), log.end_position()
        self.end_seq = end.seq if end else 0
        if start_seq != self._start_seq or self._fingerprint.start_was_rewritten(before):
            self._start_seq, self._new_start = start_seq, (start_seq, self.end_seq)

    def _read(self, proof: Proof, timeout_s: float) -> None:
        self._follower = self._follower or self._source.follow(proof.position)
        if cycles := self._follower.poll(timeout_s):
            with infrequent_gc():
                for cycle in cycles:
                    proof.take(cycle)

    def _check_start(self, proof: Proof) -> None:
        """A trim is logged before it deletes anything, so its event lies before the end that was seen with it."""
        if self._new_start is None or proof.seq < self._new_start[1]:
            return
        seq = self._new_start[0]
        if seq > proof.trimmed_to and seq != self._slice_seq:
            raise missing_beginning(self._log.location, seq)
        if seq and (seq <= proof.trimmed_to or seq == proof.start_seq):  # An archive stands in for a slice's start.
            with suppress(BeforeStart):  # The next check of the history finds the later trim.
                proof.checkpoints.require_unchanged(self._log.checkpoint(seq))
        self._new_start = None

    def close(self) -> None:
        follower, self._follower = self._follower, None
        if follower:
            follower.close()
