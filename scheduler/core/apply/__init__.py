"""Folds one event into the state. Nothing else changes it, and nothing here parses, defaults or chooses.

A reducer trusts its event, and only asserts what would corrupt the state. Checking belongs to `intake`, so a log is
folded in the same way whichever release or importer wrote it.
"""

from collections.abc import Callable
from typing import Any, Final

from ....schemas import events as ev
from ..state import State
from . import apps, asks, keys, log, nodes, plans, queues

Reducer = Callable[[State, Any], Any]


def _no_change(state: State, event: ev.Event) -> None:
    """The event's meaning is in the decisions that follow it, or is a report."""


# Each reducer returns what it touched, for the scheduler's indexes.
REDUCERS: Final[dict[type[ev.Event], Reducer]] = {
    ev.LogOpened: log.opened,
    ev.FormatChanged: _no_change,
    ev.WriterStarted: _no_change,
    ev.LossAccepted: _no_change,
    ev.InboxChanged: _no_change,
    ev.ClockShifted: log.clock_shifted,
    ev.CheckpointRequested: _no_change,
    ev.CheckpointTaken: _no_change,
    ev.LogTrimmed: _no_change,
    ev.KeyTrusted: keys.trusted,
    ev.KeyRevoked: keys.revoked,
    ev.RequestsSigned: keys.signed,
    ev.Gap: _no_change,
    ev.Discrepancy: _no_change,
    ev.AppTagsChanged: _no_change,
    ev.CycleCommitted: log.committed,
    ev.TimePassed: _no_change,
    ev.Rejected: _no_change,
    ev.Ignored: queues.ignored,
    ev.UsageReported: _no_change,
    ev.TimerSet: log.timer_set,
    ev.TimerCancelled: log.timer_ended,
    ev.TimerFired: log.timer_ended,
    ev.ConfigLoaded: queues.config_loaded,
    ev.QueueConfigured: queues.configured,
    ev.TemplateSet: queues.template_set,
    ev.LimitSet: queues.limit_set,
    ev.LimitRemoved: queues.limit_removed,
    ev.QueueRemoved: queues.removed,
    ev.PartitionConfigured: queues.partition_configured,
    ev.QuotaEnforced: _no_change,
    ev.NodeAdded: nodes.added,
    ev.NodeUpdated: nodes.updated,
    ev.NodeCordoned: nodes.cordon_changed,
    ev.NodeUncordoned: nodes.cordon_changed,
    ev.NodeDecommissionRequested: nodes.decommission_requested,
    ev.NodeRecommissioned: nodes.recommissioned,
    ev.NodeRemoved: nodes.removal_started,
    ev.NodeLeft: nodes.left,
    ev.ForeignAllocationReported: nodes.foreign_reported,
    ev.ReleaseReported: nodes.release_reported,
    ev.AppSubmitted: _no_change,
    ev.AppAccepted: apps.accepted,
    ev.AppStateChanged: apps.state_changed,
    ev.GroupCharged: apps.group_charged,
    ev.AppRemoved: _no_change,
    ev.AppLeft: apps.left,
    ev.AskSubmitted: asks.submitted,
    ev.AskUpdated: asks.updated,
    ev.AskResized: _no_change,
    ev.ProtectionChanged: asks.protection_changed,
    ev.Resized: asks.resized,
    ev.AskWithdrawn: asks.withdrawn,
    ev.Allocated: asks.allocated,
    ev.ReleaseRequested: asks.release_requested,
    ev.Released: asks.released,
    ev.ReplacementStarted: asks.swap_started,
    ev.ReplacementConfirmed: asks.swap_confirmed,
    ev.ReplacementReversed: asks.swap_reversed,
    ev.Reserved: asks.reserved,
    ev.Unreserved: asks.unreserved,
    ev.PreemptionStarted: asks.preemption_started,
    ev.PreemptionLapsed: asks.preemption_lapsed,
    ev.DemandReported: asks.demand_reported,
    ev.PolicyChanged: plans.policy_changed,
    ev.StartPlanned: plans.planned,
    ev.PlanDropped: plans.dropped,
}

# The engine refuses to run without an observer for each of these.
OBSERVED: Final = frozenset(cls for cls, reducer in REDUCERS.items() if reducer.__annotations__["return"] is not None)


def _answering(reducer: Reducer) -> Reducer:
    """Makes a reducer remember the request's id too, so that a repeat is recognised even after a restart.

    Once a log has keys, the refusal of an unsigned request leaves no trace. It could otherwise take a signed request's
    id, or push the ids out that are remembered.
    """

    def fold(state: State, event: ev.Input | ev.Refusal) -> Any:
        if (signer := event.signer) is not None:
            keys.use_signature(state, signer, event)
            if event.request_id is not None:
                log.answered(state, keys.scoped_id(signer, event.request_id), event.seq)
        elif event.request_id is not None and not (state.keys and isinstance(event, ev.Refusal)):
            log.answered(state, event.request_id, event.seq)
        return reducer(state, event)

    return fold


# A batch that is sent again is known by its sequence number.
_ANSWERS: Final = [cls for cls in REDUCERS if issubclass(cls, ev.Input | ev.Refusal) and cls is not ev.RequestsSigned]
REDUCERS.update({cls: _answering(REDUCERS[cls]) for cls in _ANSWERS})


def apply(state: State, event: ev.Event) -> Any:
    """Returns the ask, application, node or queue that the event changed, if any."""
    assert event.seq == state.seq + 1, f"event {event.seq} follows event {state.seq}"
    state.seq = event.seq
    state.time = event.time
    return REDUCERS[type(event)](state, event)
