"""What programs call. Each name is imported on first use, so that a command loads only what it needs."""

import ast
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..common.errors import BadRequest as BadRequest
    from ..common.errors import SchedlogError as SchedlogError
    from ..common.progress import Progress as Progress
    from ..common.times import any_time as any_time
    from ..common.times import iso_time as iso_time
    from ..journal.accepting import AcceptedLoss as AcceptedLoss
    from ..journal.copying import Copied as Copied
    from ..journal.seals import Seal as Seal
    from ..journal.staging import write_file as write_file
    from ..projections.audit.report import AuditFinding as AuditFinding
    from ..projections.audit.report import AuditReport as AuditReport
    from ..projections.audit.report import CheckResult as CheckResult
    from ..projections.audit.report import Findings as Findings
    from ..projections.breakdown import Breakdown as Breakdown
    from ..projections.breakdown import Charge as Charge
    from ..projections.breakdown import UsageRow as UsageRow
    from ..projections.export import Exported as Exported
    from ..projections.placeholders import GroupTally as GroupTally
    from ..projections.placeholders import Placeholders as Placeholders
    from ..projections.placeholders import PlaceholderTally as PlaceholderTally
    from ..projections.query import QueryResult as QueryResult
    from ..projections.usage import ResourceUsage as ResourceUsage
    from ..projections.usage import Usage as Usage
    from ..projections.waits import WaitReport as WaitReport
    from ..projections.waits import WaitRow as WaitRow
    from ..projections.window import Sources as Sources
    from ..replay.config_history import ConfigChange as ConfigChange
    from ..replay.config_history import Difference as Difference
    from ..replay.diff import Diff as Diff
    from ..replay.diff import Parting as Parting
    from ..replay.documents import event_document as event_document
    from ..replay.outcome_changes import Change as Change
    from ..replay.outcome_changes import OutcomeChanges as OutcomeChanges
    from ..replay.scenario_export import Divergence as Divergence
    from ..replay.scenario_export import ScenarioExport as ScenarioExport
    from ..replay.shrink.outcome import Shrunk as Shrunk
    from ..replay.story import StoryLine as StoryLine
    from ..replay.verdict import Finding as Finding
    from ..replay.verdict import Verdict as Verdict
    from ..replay.whatif.casualties import Casualty as Casualty
    from ..replay.whatif.casualties import EndedAsk as EndedAsk
    from ..replay.whatif.casualties import OwnerLoss as OwnerLoss
    from ..replay.whatif.report import Comparison as Comparison
    from ..replay.whatif.report import Figures as Figures
    from ..replay.whatif.report import Mover as Mover
    from ..replay.whatif.report import WhatIf as WhatIf
    from ..replay.why.answer import Account as Account
    from ..replay.why.answer import Explanation as Explanation
    from ..replay.why.answer import Statement as Statement
    from ..scheduler.core.config import ConfigError as ConfigError
    from ..scheduler.writer.control import Control as Control
    from ..schemas.events import Allocated as Allocated
    from ..schemas.events import AppRemoved as AppRemoved
    from ..schemas.events import AppSubmitted as AppSubmitted
    from ..schemas.events import AskResized as AskResized
    from ..schemas.events import AskSubmitted as AskSubmitted
    from ..schemas.events import ConfigLoaded as ConfigLoaded
    from ..schemas.events import Event as Event
    from ..schemas.events import ForeignAllocationReported as ForeignAllocationReported
    from ..schemas.events import Ignored as Ignored
    from ..schemas.events import NodeAdded as NodeAdded
    from ..schemas.events import NodeCordoned as NodeCordoned
    from ..schemas.events import NodeDecommissionRequested as NodeDecommissionRequested
    from ..schemas.events import NodeRecommissioned as NodeRecommissioned
    from ..schemas.events import NodeRemoved as NodeRemoved
    from ..schemas.events import NodeUncordoned as NodeUncordoned
    from ..schemas.events import NodeUpdated as NodeUpdated
    from ..schemas.events import Rejected as Rejected
    from ..schemas.events import Released as Released
    from ..schemas.events import ReleaseReported as ReleaseReported
    from ..schemas.events import ReleaseRequested as ReleaseRequested
    from ..schemas.events import ReplacementConfirmed as ReplacementConfirmed
    from ..schemas.events import ReplacementStarted as ReplacementStarted
    from ..schemas.events import TimePassed as TimePassed
    from ..schemas.quantities import format_amount as format_amount
    from ..schemas.quantities import format_resources as format_resources
    from ..schemas.quantities import parse_amount as parse_amount
    from ..schemas.rendering import AMOUNT_FIELDS as AMOUNT_FIELDS
    from ..schemas.rendering import TIME_FIELDS as TIME_FIELDS
    from ..web.backend.time_machine import TimeMachine as TimeMachine
    from ..workloads.playing import Written as Written
    from ..workloads.simulator.outcomes import Waits as Waits
    from ..workloads.simulator.simulation import Simulation as Simulation
    from ..workloads.tally import CountsByCause as CountsByCause
    from ._answers import Answer as Answer
    from ._answers import Ticket as Ticket
    from ._client import Client as Client
    from ._client import Unanswered as Unanswered
    from ._client import connect as connect
    from ._config import ConfigReport as ConfigReport
    from ._config import check_config as check_config
    from ._config import read_config as read_config
    from ._demo_log import Demo as Demo
    from ._demo_log import demo as demo
    from ._importing import ImportSummary as ImportSummary
    from ._importing import import_history as import_history
    from ._log import Log as Log
    from ._log import open_log as open_log
    from ._logs import Logs as Logs
    from ._logs import open_logs as open_logs
    from ._losses import accept_loss as accept_loss
    from ._requests import Amounts as Amounts
    from ._requests import RequestFile as RequestFile
    from ._requests import read_requests as read_requests
    from ._requests import resources as resources
    from ._scenarios import run_scenario as run_scenario
    from ._serving import WriterStopped as WriterStopped
    from ._serving import serve as serve
    from ._simulating import simulate as simulate
    from ._status import Status as Status
    from ._status import read_status as read_status


@cache
def _module_of() -> dict[str, str]:
    """Read from the imports above, which never run. lazy_loader does the same, but refuses those from `..`."""
    tree = ast.parse(Path(__file__).read_bytes())
    imports = (node for block in tree.body if isinstance(block, ast.If) for node in block.body)
    return {
        alias.name: f"{'.' * node.level}{node.module}"
        for node in imports
        if isinstance(node, ast.ImportFrom)
        for alias in node.names
    }


def __dir__() -> list[str]:
    return sorted(_module_of())


if not TYPE_CHECKING:  # Hidden, so that a type checker still catches a misspelt name.

    def __getattr__(name: str) -> object:
        if name not in _module_of():
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = value = getattr(import_module(_module_of()[name], __name__), name)
        return value
