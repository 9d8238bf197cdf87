"""A made-up YuniKorn history, and a loopback server that pages records as YuniKorn's ring buffer does."""

import json
import threading
from collections import Counter
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit
from uuid import NAMESPACE_OID, uuid5

from schedlog.scheduler.core.apply import apply
from schedlog.scheduler.core.state import State
from support.live import logged_events

START = 1_760_000_000_000_000_000
TICK = 2_000_000_000


class Story:
    """Writes records in YuniKorn's own sequences, and keeps books of its own to dump."""

    def __init__(self, start=START):
        self.records, self.now = [], start
        self.nodes, self.apps, self.pods = {}, {}, {}
        self.say(4, "root", 2)
        self.say(4, "root.a", 2)

    def say(self, kind, name, change=0, detail=0, reference="", cores=None, message=""):
        self.now += TICK
        record = {"type": kind, "objectID": name, "timestampNano": self.now, "eventChangeType": change}
        record |= {"eventChangeDetail": detail, "referenceID": reference, "message": message}
        resource = {} if cores is None else {"resources": {"vcore": {"value": cores}}}
        self.records.append({key: value for key, value in record.items() if value} | {"resource": resource})

    def node(self, name):
        self.nodes[name] = 8000
        self.say(3, name, 1, 302, message="schedulable: true")
        self.say(4, "root", 1, 403)
        self.say(3, name, 2, cores=8000)

    def app(self, name):
        self.apps[name] = self.now
        self.say(2, name, 2, 203)
        self.say(4, "root.a", 2, 405, name)
        self.say(2, name, 1, 204)

    def ask(self, app, key, cores, placeholder=False):
        self.pods[key] = {"allocationKey": key, "applicationId": app, "resource": {"vcore": cores}}
        self.pods[key] |= {"placeholder": placeholder, "taskGroupName": "workers" if placeholder else ""}
        self.say(2, app, 2, 201, key, cores)

    def _pod(self, key):
        return self.pods[key]["applicationId"], self.pods[key]["resource"]["vcore"]

    def charge_node(self, key, node):
        self.say(3, node, 2, 303, key, self._pod(key)[1])

    def allocated(self, key, node):
        app, cores = self._pod(key)
        self.pods[key]["nodeId"] = node
        self.say(5, "ann", 2, 603, "root.a", cores)
        self.say(2, app, 2, 200, key, cores)

    def run(self, app, key, cores, node, placeholder=False):
        self.ask(app, key, cores, placeholder)
        self.charge_node(key, node)
        self.allocated(key, node)

    def release(self, key, detail=500):
        app, cores = self._pod(key)
        self.say(5, "ann", 3, 603, "root.a", cores)
        self.say(2, app, 3, detail, key, cores)
        node = self.pods.pop(key)["nodeId"]
        if detail != 503:
            self.say(3, node, 3, 303, key, cores)
            self.say(2, app, 3, 100, key, cores)

    def confirm_swap(self, placeholder, real, node):
        (app, cores), old = self._pod(placeholder), self.pods[placeholder]["nodeId"]
        self.release(placeholder, 503)
        self.allocated(real, node)
        if node != old:
            self.say(3, old, 3, 303, placeholder, cores)
        self.say(2, app, 3, 100, placeholder, cores)

    def batch(self, first=0, end=None, lowest=0, instance="one"):
        ids = {"InstanceUUID": instance, "LowestID": lowest, "HighestID": len(self.records) - 1}
        return ids | {"EventRecords": self.records[first:end]}

    def dump(self):
        def placed(field, name):
            return [dict(pod) for pod in self.pods.values() if "nodeId" in pod and (not field or pod[field] == name)]

        def total(pods):
            return {"vcore": sum(pod["resource"]["vcore"] for pod in pods)}

        used = {"allocatedResource": total(placed(None, None))}
        leaf = {"queuename": "root.a", "maxResource": {"vcore": 12000}, **used}
        nodes = [
            {"nodeID": name, "capacity": {"vcore": cores}, "allocations": (pods := placed("nodeId", name))}
            | {"allocated": total(pods)}
            for name, cores in self.nodes.items()
        ]
        apps = [
            {"applicationID": name, "queueName": "root.a", "user": "ann", "submissionTime": submitted}
            | {"applicationState": "Accepted", "allocations": placed("applicationId", name)}
            | {"requests": [p for p in self.pods.values() if "nodeId" not in p and p["applicationId"] == name]}
            for name, submitted in self.apps.items()
        ]
        root = {"queuename": "root", "partition": "default", "isLeaf": False, "children": [leaf], **used}
        dump = {
            "timestamp": self.now + 1,
            "queues": [root],
            "applications": apps,
            "clusterInfo": [{"clusterName": "k"}],
        }
        return json.loads(json.dumps(dump | {"nodes": [{"partitionName": "default", "nodesInfo": nodes}]}))


class OldStory(Story):
    """As 1.5 or 1.4 tells it: an allocation has an id of its own, which only its application's records hold."""

    def __init__(self, release="1.5"):
        self.version, self.recovered = release, set()
        super().__init__()

    def _id(self, key):
        if key in self.recovered:
            return key
        return f"{key}-0" if self.version == "1.5" else str(uuid5(NAMESPACE_OID, key))

    def say(self, kind, name, change=0, detail=0, reference="", cores=None, message=""):
        if kind == 2 and (detail == 200 or detail >= 500):
            reference = self._id(reference)
        if kind != 5 or self.version == "1.5":
            super().say(kind, name, change, 0 if detail == 203 else detail, reference, cores, message)

    def dump(self):
        dump = super().dump()
        for pod in (pod for app in dump["applications"] for pod in app["allocations"]):
            fields = ["uuid", "allocationID"] if self.version == "1.5" else ["uuid"]
            pod |= dict.fromkeys(fields, self._id(pod["allocationKey"]))
        return dump


def gang_story(story=None):
    story = story or Story()
    story.node("n1")
    story.node("n2")
    story.app("db")
    story.run("db", "db-1", 1000, "n1")
    story.run("db", "db-2", 1500, "n2")
    story.app("gang")
    story.run("gang", "ph-1", 2000, "n1", placeholder=True)
    story.run("gang", "ph-2", 2000, "n1", placeholder=True)
    story.ask("gang", "real-1", 1800)
    story.ask("gang", "real-2", 2000)
    story.charge_node("real-2", "n2")
    story.confirm_swap("ph-1", "real-1", "n1")
    story.confirm_swap("ph-2", "real-2", "n2")
    story.release("db-2")
    story.ask("gang", "waiting", 700)
    return story


def usage_of(log):
    state = State()
    for event in logged_events(log):
        apply(state, event)
    unpack = state.layout.unpack
    queues = {path: (unpack(queue.allocated), unpack(queue.pending)) for path, queue in state.queues.items()}
    return queues, {name: unpack(node.allocated + node.occupied) for name, node in state.nodes.items()}


def usage_in(dump):
    queues, level = {}, list(dump["queues"])
    for queue in level:
        level += queue.get("children", [])
        queues[queue["queuename"]] = tuple(
            dict(+Counter(queue.get(f"{part}Resource"))) for part in ("allocated", "pending")
        )
    nodes = dump["nodes"][0]["nodesInfo"]
    return queues, {n["nodeID"]: dict(Counter(n.get("allocated")) + Counter(n.get("occupied"))) for n in nodes}


class Buffer:
    """`records` is all that the instance has sent; only the last `capacity` can be had."""

    def __init__(self, records=(), capacity=100_000, cap=10_000):
        self.records, self.capacity, self.cap = list(records), capacity, cap
        self.apps = []
        self.instance, self.dump, self.status, self.logins = "one", None, 200, set()

    def batch(self, start, count):
        records, count = self.records, min(count, self.cap)
        lowest = max(0, len(records) - self.capacity)
        page = records[start : start + count] if lowest <= start < len(records) else None
        head = len(records) - len(records) % self.capacity  # The id in the array's first slot.
        if page and lowest and start + count < head:
            page += records[head:]
        ids = {"InstanceUUID": self.instance, "LowestID": lowest, "HighestID": max(0, len(records) - 1)}
        return ids | {"EventRecords": page}

    def answer(self, path, query):
        if path == "/ws/v1/events/batch":
            return self.batch(int(query.get("start", 0)), int(query.get("count", self.cap)))
        replies = {f"/ws/v1/partition/default/application/{app['applicationID']}": app for app in self.apps}
        return self.dump if path == "/debug/fullstatedump" else replies.get(path)


class Steps:
    """Stands in for the stop event: each wait between polls runs the next step."""

    def __init__(self, steps):
        self._steps = iter(steps)

    def wait(self, _):
        return next(self._steps, "done") == "done"


@contextmanager
def serving(buffer):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            url = urlsplit(self.path)
            buffer.logins.add(self.headers["Authorization"])
            reply = buffer.answer(url.path, dict(parse_qsl(url.query)))
            self.send_response(404 if reply is None else buffer.status)
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        thread = threading.Thread(target=server.serve_forever, args=[0.005])
        thread.start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
            thread.join()
