"""The public Python API. Each name is imported on first use, so that a program loads only what it needs.

To export a name, add it to `_EXPORTS` and to the imports for type checkers. A test checks that the two agree.
"""

# ruff: noqa: F403, I001
from importlib import import_module
from typing import TYPE_CHECKING

_EXPORTS = {
    "..common.endpoint": "serving_metrics",
    "..common.errors": "BadRequest SchedlogError BadRecord",
    "..common.json_log": "json_logger",
    "..common.moments": "Span",
    "..common.options": "option",
    "..common.progress": "Progress",
    "..common.text": "BadLine",
    "..common.times": "iso_time",
    "..journal.accepting": "AcceptedLoss",
    "..journal.copying": "Copied",
    "..journal.errors": """
        BeforeStart DamagedLog LostEvents NewerFormat NoSuchLog OtherWriter StoreFailure StoreUnavailable
    """,
    "..journal.seals": "Seal",
    "..projections.audit.report": "AuditFinding AuditReport AuditVerdict CheckResult Findings Gain Gains Sender Waiter",
    "..projections.breakdown": "Breakdown Charge UsageRow",
    "..projections.export": "Exported",
    "..projections.placeholders": "GroupTally PlaceholderOutcome Placeholders PlaceholderTally",
    "..projections.query": "QueryResult BadQuery",
    "..projections.usage": "ResourceUsage Usage",
    "..projections.waits": "WaitReport WaitRow",
    "..projections.window": "Sources",
    "..replay.config_history": "ConfigChange Difference",
    "..replay.diff": "Diff FirstDifference",
    "..replay.documents": "event_document",
    "..replay.outcome_changes": "OutcomeChange OutcomeChanges",
    "..replay.scenario_export": "Divergence ScenarioExport",
    "..replay.shrink.outcome": "Shrunk",
    "..replay.story": "StoryLine",
    "..replay.verdict": "Finding Verdict",
    "..replay.whatif.casualties": "Casualty EndedAsk OwnerLoss",
    "..replay.whatif.report": "Comparison Figures Sweep WaitChange WhatIf",
    "..replay.why.answer": "Account Explanation Statement",
    "..replay.why.brief": "Brief",
    "..scheduler.core.config": "ConfigError MAX_RESOURCE_NAME_CHARS",
    "..scheduler.driver.livelock": "Livelock",
    "..scheduler.history.folding": "UnfoldableLog",
    "..scheduler.writer.control": "Control",
    "..schemas.events": """
        Event Input Decision Refusal WriterEvent Allocated AppAccepted AppLeft AppRemoved AppStateChanged AppSubmitted
        AskResized AskSubmitted AskWithdrawn ClockShifted ConfigLoaded CycleCommitted DemandReported Discrepancy
        ForeignAllocationReported FormatChanged Gap GroupCharged Ignored InboxChanged LimitRemoved LimitSet LogOpened
        LossAccepted NodeAdded NodeCordoned NodeDecommissionRequested NodeLeft NodeRecommissioned NodeRemoved
        NodeUncordoned NodeUpdated PartitionConfigured PreemptionLapsed PreemptionStarted QueueConfigured QueueRemoved
        QuotaEnforced Rejected ReleaseReported ReleaseRequested Released ReplacementConfirmed ReplacementReversed
        ReplacementStarted Reserved Resized TemplateSet TimePassed TimerCancelled TimerFired TimerSet Unreserved
        UsageReported WriterStarted CheckpointRequested CheckpointTaken LogTrimmed AskUpdated ProtectionChanged
        HostPort LabelTest PolicyChanged StartPlanned PlanDropped KeyTrusted KeyRevoked RequestsSigned AppTagsChanged
    """,
    "..schemas.fields": "MAX_NAME_CHARS MAX_RESOURCE_TYPES",
    "..schemas.placing": "MAX_PORTS MAX_TERMS",
    "..web.backend.time_machine": "TimeMachine",
    "..workloads.playing": "Written",
    "..workloads.readers.yunikorn.rest": "NoAnswer",
    "..workloads.simulator.outcomes": "Waits",
    "..workloads.simulator.simulation": "Simulation",
    "..workloads.tally": "CountsByCause",
    "._analytics": "Analytics",
    "._answers": "Answer Ticket",
    "._checkpointing": "Checkpointed checkpoint",
    "._client": "Client Unanswered connect",
    "._config": "ConfigReport check_config read_config",
    "._demo_log": "Demo demo",
    "._importing": "ImportSummary import_history",
    "._keys": "TrustedKey read_keys revoke_key trust_key",
    "._log": "Log open_log",
    "._losses": "accept_loss",
    "._mirror": "Mirror",
    "._nodes": "NodeChange NodeWork plan_node_changes",
    "._querying": "Logs open_logs",
    "._recording": "RecordedApp RecordedAsk Recorder open_recorder queue_path",
    "._requests": "Amounts resources",
    "._roles": "role_refusals",
    "._scenarios": "run_scenario",
    "._serving": "WriterStopped serve",
    "._simulating": "simulate",
    "._status": "Status read_status",
    "._trimming": "Trimmed trim",
    "._views": "AppView AskView ForeignView NodeView TaskGroupView",
    "._whatif": "WhatIfChanges is_sweep",
    "._witnessing": "Witnessed witness",
}
_MODULE_OF = {name: module for module, names in _EXPORTS.items() for name in names.split()}
# The command line reaches these in the same way, so that `--help` does not load them. They are not public.
_FOR_CLI = (
    "AMOUNT_FIELDS TIME_FIELDS any_time constraints_in_words format_amount format_resources parse_amount write_file"
)

if TYPE_CHECKING:
    from ..common.endpoint import serving_metrics as serving_metrics
    from ..common.errors import BadRecord as BadRecord, BadRequest as BadRequest, SchedlogError as SchedlogError
    from ..common.json_log import json_logger as json_logger
    from ..common.moments import Span as Span
    from ..common.options import option as option
    from ..common.progress import Progress as Progress
    from ..common.text import BadLine as BadLine
    from ..common.times import iso_time as iso_time
    from ..journal.accepting import AcceptedLoss as AcceptedLoss
    from ..journal.copying import Copied as Copied
    from ..journal.errors import (
        BeforeStart as BeforeStart,
        DamagedLog as DamagedLog,
        LostEvents as LostEvents,
        NewerFormat as NewerFormat,
        NoSuchLog as NoSuchLog,
        OtherWriter as OtherWriter,
        StoreFailure as StoreFailure,
        StoreUnavailable as StoreUnavailable,
    )
    from ..journal.seals import Seal as Seal
    from ..projections.audit.report import (
        AuditFinding as AuditFinding,
        AuditReport as AuditReport,
        AuditVerdict as AuditVerdict,
        CheckResult as CheckResult,
        Findings as Findings,
        Gain as Gain,
        Gains as Gains,
        Sender as Sender,
        Waiter as Waiter,
    )
    from ..projections.breakdown import Breakdown as Breakdown, Charge as Charge, UsageRow as UsageRow
    from ..projections.export import Exported as Exported
    from ..projections.placeholders import (
        GroupTally as GroupTally,
        PlaceholderOutcome as PlaceholderOutcome,
        PlaceholderTally as PlaceholderTally,
        Placeholders as Placeholders,
    )
    from ..projections.query import BadQuery as BadQuery, QueryResult as QueryResult
    from ..projections.usage import ResourceUsage as ResourceUsage, Usage as Usage
    from ..projections.waits import WaitReport as WaitReport, WaitRow as WaitRow
    from ..projections.window import Sources as Sources
    from ..replay.config_history import ConfigChange as ConfigChange, Difference as Difference
    from ..replay.diff import Diff as Diff, FirstDifference as FirstDifference
    from ..replay.documents import event_document as event_document
    from ..replay.outcome_changes import OutcomeChange as OutcomeChange, OutcomeChanges as OutcomeChanges
    from ..replay.scenario_export import Divergence as Divergence, ScenarioExport as ScenarioExport
    from ..replay.shrink.outcome import Shrunk as Shrunk
    from ..replay.story import StoryLine as StoryLine
    from ..replay.verdict import Finding as Finding, Verdict as Verdict
    from ..replay.whatif.casualties import Casualty as Casualty, EndedAsk as EndedAsk, OwnerLoss as OwnerLoss
    from ..replay.whatif.report import (
        Comparison as Comparison,
        Figures as Figures,
        Sweep as Sweep,
        WaitChange as WaitChange,
        WhatIf as WhatIf,
    )
    from ..replay.why.answer import Account as Account, Explanation as Explanation, Statement as Statement
    from ..replay.why.brief import Brief as Brief
    from ..scheduler.core.config import ConfigError as ConfigError, MAX_RESOURCE_NAME_CHARS as MAX_RESOURCE_NAME_CHARS
    from ..scheduler.driver.livelock import Livelock as Livelock
    from ..scheduler.history.folding import UnfoldableLog as UnfoldableLog
    from ..scheduler.writer.control import Control as Control
    from ..schemas.events import *
    from ..schemas.fields import MAX_NAME_CHARS as MAX_NAME_CHARS, MAX_RESOURCE_TYPES as MAX_RESOURCE_TYPES
    from ..schemas.placing import MAX_PORTS as MAX_PORTS, MAX_TERMS as MAX_TERMS
    from ..web.backend.time_machine import TimeMachine as TimeMachine
    from ..workloads.playing import Written as Written
    from ..workloads.readers.yunikorn.rest import NoAnswer as NoAnswer
    from ..workloads.simulator.outcomes import Waits as Waits
    from ..workloads.simulator.simulation import Simulation as Simulation
    from ..workloads.tally import CountsByCause as CountsByCause
    from ._analytics import Analytics as Analytics
    from ._answers import Answer as Answer, Ticket as Ticket
    from ._checkpointing import Checkpointed as Checkpointed, checkpoint as checkpoint
    from ._client import Client as Client, Unanswered as Unanswered, connect as connect
    from ._config import ConfigReport as ConfigReport, check_config as check_config, read_config as read_config
    from ._demo_log import Demo as Demo, demo as demo
    from ._importing import ImportSummary as ImportSummary, import_history as import_history
    from ._keys import (
        TrustedKey as TrustedKey,
        read_keys as read_keys,
        revoke_key as revoke_key,
        trust_key as trust_key,
    )
    from ._log import Log as Log, open_log as open_log
    from ._losses import accept_loss as accept_loss
    from ._mirror import Mirror as Mirror
    from ._nodes import NodeChange as NodeChange, NodeWork as NodeWork, plan_node_changes as plan_node_changes
    from ._present import *
    from ._querying import Logs as Logs, open_logs as open_logs
    from ._recording import (
        RecordedApp as RecordedApp,
        RecordedAsk as RecordedAsk,
        Recorder as Recorder,
        open_recorder as open_recorder,
        queue_path as queue_path,
    )
    from ._requests import Amounts as Amounts, resources as resources
    from ._roles import role_refusals as role_refusals
    from ._scenarios import run_scenario as run_scenario
    from ._serving import WriterStopped as WriterStopped, serve as serve
    from ._simulating import simulate as simulate
    from ._status import Status as Status, read_status as read_status
    from ._trimming import Trimmed as Trimmed, trim as trim
    from ._views import (
        AppView as AppView,
        AskView as AskView,
        ForeignView as ForeignView,
        NodeView as NodeView,
        TaskGroupView as TaskGroupView,
    )
    from ._whatif import WhatIfChanges as WhatIfChanges, is_sweep as is_sweep
    from ._witnessing import Witnessed as Witnessed, witness as witness
else:  # Type checkers must not see `__getattr__`, or they would accept a misspelt name.
    __all__ = sorted(_MODULE_OF)
    _MODULE_OF |= dict.fromkeys(_FOR_CLI.split(), "._present")

    def __dir__() -> list[str]:
        return __all__

    def __getattr__(name: str) -> object:
        if name not in _MODULE_OF:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = value = getattr(import_module(_MODULE_OF[name], __name__), name)
        return value
