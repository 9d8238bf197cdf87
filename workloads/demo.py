"""The demo: a morning on a small cluster. It answers the scheduler's own decisions, so it names no placement."""

from dataclasses import dataclass
from typing import Any, Final

from ..common.times import iso_time, parse_time
from ..schemas.events import Allocated, Released, ReleaseRequested
from ..schemas.requests import build_request
from .playing import Player

STUCK_GANG: Final = "train-speech"
DRAINED_NODE: Final = "gpu-3"
_DAY: Final = "2026-03-02"
_QUEUES: Final = """\
partitions:
  - name: default
    queues:
      - name: root
        submitacl: "*"
        queues:
          - name: web
            resources:
              guaranteed: {vcore: 8, memory: 16Gi}
          - name: analytics
            resources:
              max: {vcore: 32, memory: 128Gi}
          - name: ml
            resources:
              guaranteed: {vcore: 16, gpu: 8}
              max: {vcore: 48, gpu: 12}
"""
_CPU_POOL: Final = {"pool": "cpu"}
_REPLICA: Final = {"vcore": 2, "memory": "4Gi"}
_EXECUTOR: Final = {"vcore": 4, "memory": "16Gi"}


@dataclass(frozen=True, slots=True)
class Scene:
    """A sentence of the demo's story, with the log time at which it happens."""

    time: str
    text: str


class _Stage:
    """Collects inputs for the present time, and plays them as one cycle when the clock moves on."""

    def __init__(self, player: Player) -> None:
        self.scenes: list[Scene] = []
        self.node_of: dict[str, str] = {}
        self._player = player
        self._time_ms = 0
        self._requests: list[dict[str, Any]] = []
        self._unconfirmed: dict[str, ReleaseRequested] = {}

    def at(self, clock: str, text: str | None = None) -> None:
        self.play()
        self._time_ms = parse_time(f"{_DAY}T{clock}")
        if text:
            self.tell(text)

    def tell(self, text: str) -> None:
        self.scenes.append(Scene(iso_time(self._time_ms), text))

    def play(self) -> None:
        inputs, self._requests = [build_request(fields) for fields in self._requests], []
        for event in self._player.play(self._time_ms, inputs) if inputs else ():
            if isinstance(event, Allocated):
                self.node_of[event.key] = event.node
            elif isinstance(event, ReleaseRequested):
                self._unconfirmed[event.key] = event
            elif isinstance(event, Released):
                del self.node_of[event.key]
                self._unconfirmed.pop(event.key, None)

    def send(self, type: str, **fields: Any) -> None:
        self._requests.append({"type": type, **fields})

    def ask(self, app: str, name: str, count: int, resources: dict[str, Any], **fields: Any) -> None:
        for number in range(1, count + 1):
            self.send("AskSubmitted", app=app, key=f"{app}-{name}-{number}", resources=resources, **fields)

    def hold(self, app: str, group: str, count: int, resources: dict[str, Any], **fields: Any) -> None:
        self.ask(app, f"hold-{group}", count, resources, task_group=group, placeholder=True, **fields)

    def fill(self, app: str, group: str, count: int, resources: dict[str, Any], **fields: Any) -> None:
        self.ask(app, group, count, resources, task_group=group, **fields)

    def confirm(self) -> None:
        for wanted in self._unconfirmed.values():
            self.send("ReleaseReported", app=wanted.app, key=wanted.key, reason=wanted.reason)


def play_story(player: Player) -> list[Scene]:
    stage = _Stage(player)
    for act in (_open_cluster, _swap_in_place, _swap_elsewhere, _lose_node_in_mid_swap, _call_off_drain, _strand_gang):
        act(stage)
    stage.play()
    return stage.scenes


def _open_cluster(stage: _Stage) -> None:
    stage.at("09:00:00", "Three CPU nodes and three GPU nodes join. The storefront service starts in root.web.")
    stage.send("ConfigLoaded", text=_QUEUES)
    for number, disk in enumerate(("hdd", "hdd", "ssd"), 1):
        size = {"vcore": 16, "memory": "64Gi"}
        stage.send("NodeAdded", node=f"cpu-{number}", resources=size, labels={**_CPU_POOL, "disk": disk})
    for number in (1, 2, 3):
        size = {"vcore": 16, "memory": "128Gi", "gpu": 4}
        stage.send("NodeAdded", node=f"gpu-{number}", resources=size, labels={"pool": "gpu"})
    stage.send("AppSubmitted", app="storefront", user="web-deploy", queue="root.web")
    stage.ask("storefront", "replica", 3, _REPLICA, node_selector=_CPU_POOL)


def _swap_in_place(stage: _Stage) -> None:
    app, worker = "train-ranker", {"vcore": 4, "memory": "32Gi", "gpu": 2}
    stage.at("09:02:00", f"The gang {app} holds four placeholders, then swaps each for a worker on the same node.")
    stage.send("AppSubmitted", app=app, user="ml-pipeline", queue="root.ml", gang_total={"vcore": 16, "gpu": 8})
    stage.hold(app, "worker", 4, worker)
    stage.at("09:02:40")
    stage.fill(app, "worker", 4, worker)
    stage.at("09:02:45")
    stage.confirm()


def _swap_elsewhere(stage: _Stage) -> None:
    app = "daily-etl"
    stage.at("09:05:00", f"The driver of {app} needs an SSD that its placeholder's node lacks: a swap on another node.")
    stage.send("AppSubmitted", app=app, user="etl-cron", queue="root.analytics", gang_total={"vcore": 12})
    stage.hold(app, "driver", 1, _EXECUTOR, node_selector={"disk": "hdd"})
    stage.hold(app, "executor", 2, _EXECUTOR, node_selector=_CPU_POOL)
    stage.at("09:05:20")
    stage.fill(app, "driver", 1, {"vcore": 2, "memory": "8Gi"}, node_selector={"disk": "ssd"})
    stage.fill(app, "executor", 2, _EXECUTOR, node_selector=_CPU_POOL)
    stage.at("09:05:28")
    stage.confirm()


def _lose_node_in_mid_swap(stage: _Stage) -> None:
    app = "sales-report"
    stage.at("09:12:00")
    stage.send("AppSubmitted", app=app, user="bi-cron", queue="root.analytics", gang_total={"vcore": 8})
    stage.hold(app, "executor", 2, _EXECUTOR, node_selector={"disk": "hdd"})
    stage.at("09:12:15")
    stage.fill(app, "executor", 2, _EXECUTOR, node_selector=_CPU_POOL)
    stage.at("09:12:18")
    lost = stage.node_of[f"{app}-hold-executor-1"]
    stage.tell(f"{lost} is lost while {app} swaps there. Its swaps are reversed, and it runs elsewhere.")
    stage.send("NodeRemoved", node=lost, actor="node-controller", comment="no heartbeat")
    stage.at("09:12:22")
    stage.confirm()
    stage.ask("storefront", "spare", 1, _REPLICA, node_selector=_CPU_POOL)


def _call_off_drain(stage: _Stage) -> None:
    stage.at("09:20:00", "cpu-3 is drained: it takes nothing new, and its capacity shrinks as its work ends.")
    stage.send("NodeDecommissionRequested", node="cpu-3", actor="ops", comment="kernel update")
    stage.at("09:23:00")
    stage.send("ReleaseReported", app="daily-etl")
    stage.at("09:26:00", "The drain is called off, and cpu-3 gets its whole capacity back.")
    stage.send("NodeRecommissioned", node="cpu-3", actor="ops", comment="update postponed")
    stage.at("09:31:00")
    stage.send("ReleaseReported", app="sales-report")


def _strand_gang(stage: _Stage) -> None:
    stage.at("09:35:00", f"{DRAINED_NODE} is drained for good. It leaves when train-ranker ends, three minutes later.")
    stage.send("NodeDecommissionRequested", node=DRAINED_NODE, actor="ops", comment="faulty fan")
    stage.at("09:38:00")
    stage.send("ReleaseReported", app="train-ranker")
    stage.at("09:40:00", f"The gang {STUCK_GANG} wants three whole GPU nodes. It holds two and waits for a third.")
    gang = {"gang_total": {"vcore": 24, "gpu": 12}, "gang_style": "Hard", "placeholder_timeout_s": 2 * 3600}
    stage.send("AppSubmitted", app=STUCK_GANG, user="ml-pipeline", queue="root.ml", **gang)
    stage.hold(STUCK_GANG, "worker", 3, {"vcore": 8, "memory": "96Gi", "gpu": 4})
    stage.at("10:20:00", f"Forty minutes on, {STUCK_GANG} is still pending and eight GPUs stand idle. The log ends.")
    stage.send("TimePassed")
