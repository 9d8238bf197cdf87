"""Holds `schedlog state`, which prints the cluster at a moment as tables."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Annotated, Any, Final, TypeAlias

import typer

from .. import api
from ..common.wording import counted, duration_s, some
from .options import ArchiveOption, AtOption, JsonOption, LogArgument, named_option
from .output import print_filled_columns, print_json, print_line, print_paragraph, progress_bar

Entry: TypeAlias = tuple[str, dict[str, Any]]
Row: TypeAlias = Sequence[object]

_MOST_ROWS: Final = 30  # Of nodes, of asks, and of one queue's children.
_TREE_ROWS: Final = 200  # Shared between the parents; likewise between the queues that have applications.
_FEWEST_ROWS: Final = 3
_MOST_TIMERS: Final = 10
_WIDTH: Final = 12


def state(
    log: LogArgument,
    at: AtOption = None,
    queue: Annotated[list[str] | None, named_option("queue", "Only this queue and those below it.")] = None,
    app: Annotated[list[str] | None, named_option("app", "Only this application, with its asks and nodes.")] = None,
    node: Annotated[list[str] | None, named_option("node", "Only this node, with what runs or waits on it.")] = None,
    user: Annotated[list[str] | None, named_option("user", "Only this user's applications.")] = None,
    everything: Annotated[bool, typer.Option("--all", description="List every row, however many there are.")] = False,
    archive: ArchiveOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show the queues, applications, nodes, asks and plans at any moment.

    The state is rebuilt from the events, and nothing is decided. Without --at it is the log's end.
    """
    with api.open_log(log, archive) as opened, progress_bar("Folding") as progress:
        described = opened.state(at, queue=queue, app=app, node=node, user=user, progress=progress)
    if as_json:
        print_json(described)
    else:
        _print_state(described, everything)


def _amounts(*vectors: dict[str, Any]) -> str:
    """Writes the sum of vectors in JSON's units."""
    total = Counter[str]()
    for vector in vectors:
        total.update(_stored(vector))
    return api.format_resources(total) if total else ""


def _by_state(entries: Iterable[Entry]) -> str:
    states = Counter(entry["state"] for _, entry in entries)
    return ", ".join(f"{count:,} {state}" for state, count in states.most_common())


class _View:
    def __init__(self, state: dict[str, Any], everything: bool) -> None:
        self._state = state
        self._everything = everything
        self.left_out = False
        self._children: dict[str, list[Entry]] = defaultdict(list)
        self._apps: dict[str, list[Entry]] = defaultdict(list)
        for path, queue in sorted(state["queues"].items()):
            parent = path.rpartition(".")[0]
            self._children[parent if parent in state["queues"] else ""].append((path, queue))
        for name, app in state["apps"].items():
            self._apps[app["queue"]].append((name, app))
        self._most_children = min(_MOST_ROWS, max(_FEWEST_ROWS, _TREE_ROWS // max(1, len(self._children))))
        self._most_apps = min(_MOST_ROWS, max(_FEWEST_ROWS, _TREE_ROWS // max(1, len(self._apps))))

    def _split(self, entries: list[Entry], most: int) -> tuple[list[Entry], list[Entry]]:
        """Returns the entries to show, and those only to count."""
        if self._everything or len(entries) <= most + 1:
            return entries, []
        self.left_out = True
        return entries[:most], entries[most:]

    def _queue_rows(self, path: str, queue: dict[str, Any], lead: str, indent: str) -> Iterator[Row]:
        held = f" ({_amounts(queue['held'])} held)" if "held" in queue else ""
        used = (_amounts(queue["allocated"]), None, _amounts(queue["pending"]) + held)
        most = dict.fromkeys(queue["forbidden"], 0) | queue["max"]
        limits = map(_amounts, (queue["preempting"], queue["guaranteed"], most))
        bar = _usage_bar(path, self._state["queues"])
        yield lead + path, "draining" if queue["draining"] else None, None, *used, *limits, bar
        idle_last = sorted(self._children[path], key=lambda child: not (child[1]["allocated"] or child[1]["pending"]))
        children, more_children = self._split(idle_last, self._most_children)
        leaves = list(self._app_rows(path))
        if more_children:
            sums = [_amounts(*(child[name] for _, child in more_children)) for name in ("allocated", "pending")]
            leaves.append((f"… {len(more_children):,} more queues", None, None, sums[0], None, sums[1]))
        for index, (child_path, child) in enumerate(sorted(children), 1):
            branch, stem = ("└─ ", "   ") if index == len(children) and not leaves else ("├─ ", "│  ")
            yield from self._queue_rows(child_path, child, indent + branch, indent + stem)
        for index, (name, *cells) in enumerate(leaves, 1):
            yield (f"{indent}{'└─' if index == len(leaves) else '├─'} {name}", *cells)

    def _app_rows(self, path: str) -> Iterator[Row]:
        waiting_last = sorted(self._apps[path], key=lambda app: not (app[1]["allocated"] or app[1]["placeholders"]))
        apps, more = self._split(waiting_last, self._most_apps)
        columns = ("allocated", "placeholders", "pending")
        for name, app in apps:
            yield (name, app["state"], app["user"], *(_amounts(app[column]) for column in columns))
        if more:
            sums = (_amounts(*(app[column] for _, app in more)) for column in columns)
            yield (f"… {len(more):,} more applications", None, None, *sums)

    def print_queues(self) -> None:
        rows = [row for path, queue in self._children[""] for row in self._queue_rows(path, queue, "", "")]
        headers = ("name", "state", "user", "allocated", "placeholders", "pending", "preempting", "guaranteed", "max")
        headers += ("use",)
        apps = self._state["apps"]
        print_filled_columns(
            f"Queues and applications ({_by_state(apps.items())})" if apps else "Queues", headers, rows, right=()
        )

    def print_nodes(self) -> None:
        nodes: list[Entry] = [
            (name, node | {"state": "cordoned"} if node["cordoned"] and node["state"] == "active" else node)
            for name, node in self._state["nodes"].items()
        ]
        nodes.sort(key=lambda node: node[1]["state"] == "active")
        shown, more = self._split(nodes, _MOST_ROWS)
        columns = ("capacity", "original_capacity", "allocated", "occupied", "available")

        def sums(entries: list[Entry]) -> Iterator[str]:
            return (_amounts(*(node[column] for _, node in entries if node[column])) for column in columns)

        rows: list[Row] = [(name, node["state"], *sums([(name, node)])) for name, node in shown]
        if more:
            rows.append((f"… {len(more):,} more", None, *sums(more)))
        headers = ("node", "state", *(column.replace("_", " ") for column in columns))
        print_filled_columns(f"Nodes ({_by_state(nodes)})", headers, rows, right=())

    def print_asks(self) -> None:
        asks: list[Entry] = sorted(self._state["asks"].items(), key=lambda ask: _settledness(ask[1]))
        shown, more = self._split(asks, _MOST_ROWS)
        columns = ("app", "state", "node", "task_group", "reserved_node", "release_requested")
        rows: list[Row] = [
            (
                key,
                *map(ask.get, columns),
                "yes" if ask["placeholder"] else None,
                _amounts(ask["resources"]),
                duration_s(ask["time_limit_s"]) if "time_limit_s" in ask else None,
                ask.get("ends_at"),
                ask.get("held"),
                "; ".join(api.constraints_in_words(ask.get("constraints", {}))) or None,
            )
            for key, ask in shown
        ]
        if more:
            rows.append((f"… {len(more):,} more",))
        headers = (
            "key",
            *(column.replace("_", " ") for column in columns),
            "placeholder",
            "resources",
            "time limit",
            "ends by",
            "held",
            "constraints",
        )
        print_filled_columns(f"Asks ({_by_state(asks)})", headers, rows, right=())

    def print_plans(self) -> None:
        rows: list[Row] = [
            (
                plan["queue"],
                plan["app"],
                plan["key"] or "(its gang)",
                _amounts(plan["resources"]),
                plan["start"] or "no known end",
                some(plan["nodes"]) or None,
                plan["reason"],
            )
            for plan in self._state["plans"]
        ]
        headers = ("queue", "app", "job", "resources", "start", "holds", "last change")
        print_filled_columns("Plans, oldest first", headers, rows, right=())

    def print_timers(self) -> None:
        shown, more = self._split([(timer["of"], timer) for timer in self._state["timers"]], _MOST_TIMERS)
        rows: list[Row] = [(timer["deadline"], timer["timer"], name) for name, timer in shown]
        if more:
            rows.append((f"… {len(more):,} more",))
        print_filled_columns("Timers", ("deadline", "timer", "of"), rows, right=())


def _settledness(ask: dict[str, Any]) -> int:
    """Ranks asks so that a long list is cut among those that are simply running."""
    if ask["state"] == "replacing" or ask["release_requested"] or ask["reserved_node"]:
        return 0
    return 1 if ask["state"] == "pending" else 2


def _print_state(state: dict[str, Any], everything: bool) -> None:
    kinds = {"nodes": "node", "queues": "queue", "apps": "application", "asks": "ask"}
    totals = ", ".join(counted(len(state[section]), noun) for section, noun in kinds.items())
    policy = f"policy {state['policy']}" if state["policy"] else "imported"
    print_line(f"At #{state['seq']}, {state['time']}: {totals}; {policy}; vcore is in cores", "bold")
    for loss in state.get("losses", ()):
        print_line(loss, "yellow")
    view = _View(state, everything)
    shows = (view.print_queues, view.print_nodes, view.print_asks, view.print_plans, view.print_timers)
    for section, show in zip(("queues", "nodes", "asks", "plans", "timers"), shows, strict=True):
        if state[section]:
            show()
    if view.left_out:
        print_paragraph("--all or --json lists everything.", "dim")


def _stored(vector: dict[str, Any]) -> dict[str, int]:
    try:
        return {name: api.parse_amount(name, amount) for name, amount in vector.items()}
    except ValueError as error:
        raise api.SchedlogError(f"The log holds amounts that no writer accepts: {error}. Run verify on it.") from None


def _ceiling(path: str, queues: dict[str, Any]) -> dict[str, int]:
    """Returns the lowest max of the queue and those above it, of which root's is the cluster."""
    ceiling: dict[str, int] = {}
    while path in queues:
        for name, amount in _stored(queues[path]["max"]).items():
            ceiling[name] = min(amount, ceiling.get(name, amount))
        path = path.rpartition(".")[0]
    return ceiling


def _whose_max(path: str, queues: dict[str, Any], name: str, most: int) -> str:
    holder = path
    while _stored(queues[holder]["max"]).get(name) != most:
        holder = holder.rpartition(".")[0]
    return "the cluster" if holder == "root" else "max" if holder == path else f"the max of {holder}"


def _usage_bar(path: str, queues: dict[str, Any]) -> str:
    """Draws the resource that is nearest its max. The bar ends at the max, and `|` stands at the guarantee."""
    used, guaranteed = _stored(queues[path]["allocated"]), _stored(queues[path]["guaranteed"])
    ceiling = _ceiling(path, queues)
    if not (resources := sorted(name for name in ceiling if name in used or name in guaranteed)):
        return ""
    name = max(resources, key=lambda each: used.get(each, 0) / ceiling[each])
    amount, most = used.get(name, 0), ceiling[name]
    filled = _WIDTH if amount >= most else min(_WIDTH - 1, max(amount > 0, round(_WIDTH * amount / most)))
    bar = "█" * filled + "░" * (_WIDTH - filled)
    text = f"{name} {amount / most:.0%} of {_whose_max(path, queues, name, most)}"
    if name not in guaranteed:
        return f"{bar}  {text}"
    at = min(_WIDTH, round(_WIDTH * guaranteed[name] / most))
    return f"{bar[:at]}|{bar[at:]} {text}, {amount / guaranteed[name]:.0%} of guaranteed"
