"""Reads the JSON inputs of YARN's Scheduler Load Simulator (SLS): a trace of jobs, and racks of nodes."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Final, cast

from ...common.text import TextFile
from ...schemas.events import NodeAdded, Resources
from ...schemas.quantities import VCORE
from ..importing.options import ImportOptions, QueueTemplate
from ..jobs import Job, Task, Workload
from .json_objects import json_objects
from .trace_rows import MIB, NOT_A_JOB, Fields, TraceRow, workload_of

# The defaults are SLS's own.
_CONTAINER_SIZE: Final = (1, 1024)  # Cores and MiB.
_NODE_SIZE: Final = (10, 10_240)
_PRIORITY: Final = 20
_MAX_COPIES: Final = 1_000_000
_MAX_MS: Final = 10**14
_GPU: Final = "yarn.io/gpu"
_LABEL: Final = re.compile(r"([^\s(),=]+)\s*(?:\(\s*exclusive\s*=\s*(true|false)\s*\))?", re.IGNORECASE)


def _has_keys(head: str, *keys: str) -> bool:
    return all(re.search(rf'"(?:{key})"\s*:', head, re.IGNORECASE) for key in keys)


def looks_like_sls(head: str) -> bool:
    return _has_keys(head, r"job\.tasks|job\.start\.ms")


def looks_like_sls_nodes(head: str) -> bool:
    return bool(re.search(r'"nodes"\s*:\s*\[\s*(\{\s*\}\s*,\s*)*\{[^{}]*"node"\s*:', head, re.IGNORECASE))


def looks_like_sls_recipe(head: str) -> bool:
    return _has_keys(head, "workloads", "job_classes")


def looks_like_rumen(head: str) -> bool:
    return _has_keys(head, "jobID", "mapTasks|submitTime")


def looks_like_capacity_scheduler(head: str) -> bool:
    return "<configuration" in head and "yarn.scheduler.capacity." in head


def _fields(file: TextFile, line: int, what: str, value: object) -> Fields:
    if not isinstance(value, dict):
        raise Fields(file, line, {}).error(what, "expected JSON objects")
    return Fields(file, line, {name.lower(): item for name, item in cast(dict[str, object], value).items()})


def _members(parent: Fields, field: str) -> Iterator[Fields]:
    members = parent.values.get(field) or list[object]()
    if not isinstance(members, list):
        raise parent.error(field, "expected a list")
    return (_fields(parent.file, parent.line, field, member) for member in cast(list[object], members))


def _resources(fields: Fields, prefix: str, default: tuple[int, int]) -> Resources:
    amounts = {
        VCORE: fields.number_or(f"{prefix}vcores", default[0]) * 1000,
        "memory": fields.number_or(f"{prefix}memory-mb", default[1]) * MIB,
        _GPU: fields.number_or(prefix + _GPU, 0),
    }
    return {name: amount for name, amount in amounts.items() if amount}


def read_sls(file: Path, options: ImportOptions) -> Workload:
    return workload_of(file, partial(_jobs, options), options.limit)


def _jobs(options: ImportOptions, file: TextFile) -> Iterator[TraceRow]:
    template = QueueTemplate(options.queue, ("queue", "user", "type"))
    for place, (line, value) in enumerate(json_objects(file), 1):
        fields = _fields(file, line, "a trace", value)
        name = fields.text("job.id") or f"job_{place}"
        start_ms = fields.number("job.start.ms", most=_MAX_MS)
        read = [_task(task, fields) for task in _members(fields, "job.tasks")]
        tasks = tuple(filter(None, read))
        if start_ms is None or not read or len(tasks) < len(read):
            lack = "no start time" if start_ms is None else "a container has no run time" if read else "no containers"
            yield TraceRow(line, name, None, NOT_A_JOB if start_ms is None and not read else lack)
            continue
        queue = fields.text("job.queue.name") or "default"
        user = fields.text("job.user") or "default"
        if options.queue:
            queue = template.path(
                {"queue": queue.rpartition(".")[2].lower(), "user": user, "type": fields.text("am.type")}
            )
        elif not queue.lower().startswith("root."):
            queue = f"root.{queue}"
        copies = max(1, fields.number_or("job.count", 1, _MAX_COPIES))
        for copy in range(1, copies + 1):
            app = name if copies == 1 else f"{name}-{copy}"
            yield TraceRow(line, app, Job.of_tasks(start_ms, app, user, queue, tasks))


def _task(task: Fields, job: Fields) -> Task | None:
    start_ms, end_ms = (task.number(f"container.{edge}.ms", most=_MAX_MS) for edge in ("start", "end"))
    recorded_ms = -1 if start_ms is None or end_ms is None else end_ms - start_ms
    run_ms = task.number_or("container.duration.ms", task.number_or("duration.ms", recorded_ms))
    if run_ms < 0:
        return None
    label = job.text("job.label.expression")
    return Task(
        _resources(task, "container.", _CONTAINER_SIZE),
        run_ms,
        count=max(1, task.number_or("count", 1)),
        delay_ms=task.number_or("container.request.delay", 0),
        stage=int(task.text("container.type").lower() == "reduce"),
        priority=-task.number_or("container.priority", _PRIORITY, 2**31 - 1),  # In YARN the lower goes first.
        node_selector={label: ["true"]} if label else None,
        tolerations=[label] if label else None,
    )


def sls_nodes(file: TextFile) -> Iterator[tuple[int, NodeAdded | None]]:
    """Yields each node with its rack's line. None stands for an entry that names no node."""
    for line, value in json_objects(file):
        rack = _fields(file, line, "a node file", value)
        place = {"rack": rack.text("rack")} if rack.text("rack") else {}
        for node in _members(rack, "nodes"):
            if not (name := node.text("node")):
                yield line, None
                continue
            exclusive = _labels(node)
            labels = dict.fromkeys(exclusive, "true") | place
            taints = [label for label in exclusive if exclusive[label]]
            yield line, NodeAdded(name, _resources(node, "", _NODE_SIZE), labels or None, taints or None)


def _labels(node: Fields) -> dict[str, bool]:
    """Maps each label to whether it is exclusive, which keeps the node for the jobs that ask for the label."""
    exclusive: dict[str, bool] = {}
    for text in filter(None, map(str.strip, node.text("labels").split(","))):
        if not (match := _LABEL.fullmatch(text)):
            raise node.error("labels", f"{text[:40]!r} is neither NAME nor NAME(exclusive=false)")
        exclusive[match[1]] = (match[2] or "true").lower() == "true"
    return exclusive
