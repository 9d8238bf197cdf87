"""Reads Alibaba's 2023 GPU cluster trace (openb): a table of pods, and a table of nodes."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Final

from ...common.errors import SchedlogError
from ...common.tables import read_table, require_distinct
from ...common.text import BadLine, TextFile
from ...schemas.events import NodeAdded, Resources
from ...schemas.quantities import VCORE
from ..importing.options import ImportOptions, QueueTemplate
from ..jobs import Job, Task, Workload
from .trace_rows import MIB, Fields, TraceRow, workload_of

GPU_MILLI: Final = "gpu_milli"
GPU_MODEL: Final = "gpu_model"
_POD_COLUMNS: Final = {"name", "cpu_milli", "memory_mib"}
_NODE_COLUMNS: Final = {"sn", "cpu_milli", "memory_mib"}
_TIME_COLUMNS: Final = ("creation_time", "deletion_time")
_BATCH_COLUMNS: Final = {"submit_time", "duration", "task_id", "instances_num"}
_QUEUE_FIELDS: Final = ("qos", "pod_phase", "num_gpu", "gpu_spec")
_MAX_SECONDS: Final = 10**11
_MAX_CARDS: Final = 10**6


def _has_columns(head: str, wanted: set[str]) -> bool:
    return read_table("", enumerate(filter(str.strip, head.splitlines())), wanted) is not None


def looks_like_openb(head: str) -> bool:
    return _has_columns(head, _POD_COLUMNS)


def looks_like_openb_nodes(head: str) -> bool:
    return _has_columns(head, _NODE_COLUMNS)


def looks_like_alibaba_batch(head: str) -> bool:
    return _has_columns(head, _BATCH_COLUMNS)


def _table(file: TextFile, what: str, wanted: set[str]) -> Iterator[Fields]:
    table = read_table(file.name, file.lines(keep_ends=True), wanted)
    if table is None:
        raise SchedlogError(f"{file.name} has no header with {', '.join(sorted(wanted))}, as an openb {what} has.")
    columns = table.columns
    require_distinct(file.name, columns)
    width = max(place for place, name in enumerate(columns, 1) if name)
    for number, cells in table.rows:
        if len(cells) < width or any(cells[len(columns) :]):
            raise BadLine(file.name, number, f"the header has {width} columns, and this line has {len(cells)}")
        yield Fields(file, number, dict(zip(columns, cells, strict=False)))


def _resources(row: Fields, gpu_milli: int) -> Resources:
    amounts = {
        VCORE: row.number_or("cpu_milli", 0),
        "memory": row.number_or("memory_mib", 0) * MIB,
        GPU_MILLI: gpu_milli,
    }
    return {name: amount for name, amount in amounts.items() if amount}


def read_openb(file: Path, options: ImportOptions) -> Workload:
    return workload_of(file, partial(_pods, options), options.limit)


def _pods(options: ImportOptions, file: TextFile) -> Iterator[TraceRow]:
    template = QueueTemplate(options.queue, _QUEUE_FIELDS)
    for row in _table(file, "pod list", _POD_COLUMNS):
        if missing := [name for name in _TIME_COLUMNS if name not in row.values]:
            raise SchedlogError(
                f"{file.name} looks like an openb pod list without times: it has no {' or '.join(missing)}. "
                "A simulation takes a list that says when each pod comes and goes, such as openb_pod_list_default.csv."
            )
        yield _pod(row, template.path({name: row.text(name).lower() for name in template.fields}))


def _pod(row: Fields, queue: str) -> TraceRow:
    name = row.text("name")
    created_ms, scheduled_ms, deleted_ms = (
        row.number(f"{field}_time", scale=1000, most=_MAX_SECONDS) for field in ("creation", "scheduled", "deletion")
    )
    resources = _resources(row, row.number_or("num_gpu", 0, _MAX_CARDS) * row.number_or("gpu_milli", 1000, 1000))
    if not name:
        return TraceRow(row.line, "a pod", None, "no name")
    if created_ms is None or deleted_ms is None:
        return TraceRow(row.line, name, None, f"no {'creation' if created_ms is None else 'deletion'} time")
    started_ms = created_ms if scheduled_ms is None else scheduled_ms
    if not created_ms <= started_ms <= deleted_ms:
        return TraceRow(row.line, name, None, "its times run backwards")
    if not row.text("cpu_milli") or not row.text("memory_mib"):
        return TraceRow(row.line, name, None, "no cpu_milli or memory_mib")
    if not resources:
        return TraceRow(row.line, name, None, "asks for nothing")
    models = sorted({model.strip().upper() for model in row.text("gpu_spec").split("|")} - {""})
    task = Task(resources, deleted_ms - started_ms, node_selector={GPU_MODEL: models} if models else None)
    job = Job.of_tasks(created_ms, name, "user-unknown", queue, (task,))
    if scheduled_ms is None:
        return TraceRow(row.line, name, job, "never scheduled in the record, so it runs for its whole lifetime")
    job.recorded_wait_ms = scheduled_ms - created_ms
    return TraceRow(row.line, name, job)


def openb_nodes(file: TextFile) -> Iterator[tuple[int, NodeAdded]]:
    """Yields each node with its line."""
    for row in _table(file, "node list", _NODE_COLUMNS):
        if empty := [name for name in sorted(_NODE_COLUMNS) if not row.text(name)]:
            raise row.error(empty[0], "a node needs a value here")
        model = row.text("model").upper()
        resources = _resources(row, row.number_or("gpu", 0, _MAX_CARDS) * 1000)
        yield row.line, NodeAdded(row.text("sn"), resources, {GPU_MODEL: model} if model else None)
