"""Holds the command `schedlog whatif`."""

from typing import Annotated, Any

import typer

from .. import api
from . import NOT_PROVEN
from .options import WHEN_HELP, ArchiveOption, ConfigOption, JsonOption, LogArgument, named_option
from .output import print_json, progress_bar
from .views.whatif import print_sweep, print_whatif


def _quota_option(name: str) -> Any:
    return named_option(name, f"Set a queue's {name}: ml=64 for cores, or ml=memory:256Gi.", "QUEUE=AMOUNT")


def whatif(
    source: LogArgument,
    policy: Annotated[str | None, named_option("policy", "Use this policy: yunikorn or backfill.", "NAME")] = None,
    config: ConfigOption = None,
    maxes: Annotated[list[str] | None, _quota_option("max")] = None,
    guarantee: Annotated[list[str] | None, _quota_option("guarantee")] = None,
    scale_nodes: Annotated[
        list[str] | None,
        named_option("scale-nodes", "More or fewer nodes, in the same mix: +20%, -10% or 'gpu-*=+50%'.", "PERCENT"),
    ] = None,
    nodes: Annotated[
        str | None,
        named_option(
            "nodes", "Use these nodes in place of the log's: a file, such as the output of sinfo, or COUNTxRESOURCES."
        ),
    ] = None,
    add_nodes: Annotated[list[str] | None, named_option("add-nodes", "Add N copies of a node.", "N:like=NODE")] = None,
    remove_node: Annotated[list[str] | None, named_option("remove-node", "Take these nodes away.", "GLOB")] = None,
    resize_node: Annotated[
        list[str] | None, named_option("resize-node", "Set one resource of these nodes.", "GLOB=RESOURCE:AMOUNT")
    ] = None,
    only: Annotated[
        str | None, named_option("only", "Simulate only this window. -7d is the log's last week.", "FROM..TO")
    ] = None,
    start: Annotated[str | None, named_option("from", f"Make the changes only then: {WHEN_HELP}", "WHEN")] = None,
    log: Annotated[str | None, named_option("log", "Keep the derived log here.")] = None,
    archive: ArchiveOption = None,
    as_json: JsonOption = False,
) -> None:
    """Try another policy, other queues or other nodes on a log's own load.

    It simulates the load under the original set-up and under the changed one, and compares. Exits 3 if the answer
    cannot be trusted, because the unchanged simulation is far from the record, or there is no record.

    The options for quotas and for single nodes repeat. Several values with commas, as in --max ml=32,64,128, give one
    table with a row for each.
    """
    changes: api.WhatIfChanges = {
        "policy": policy,
        "config": config,
        "max": maxes or (),
        "guarantee": guarantee or (),
        "scale_nodes": scale_nodes or (),
        "nodes": nodes,
        "add_nodes": add_nodes or (),
        "remove_nodes": remove_node or (),
        "resize_nodes": resize_node or (),
        "only": only,
        "start": start,
    }
    with api.open_log(source, archive) as opened, progress_bar("Simulating") as progress:
        if log is None and api.is_sweep(changes):
            result = opened.sweep(progress=progress, **changes)
        else:
            result = opened.whatif(log=log, progress=progress, **changes)
    changed = any(value for name, value in changes.items() if name not in ("only", "start"))
    if as_json:
        print_json(result)
    elif isinstance(result, api.Sweep):
        print_sweep(result, changed)
    else:
        print_whatif(result, policy, changed)
    if not result.trusted:
        raise typer.Exit(NOT_PROVEN)
