"""The alert rules and the dashboard of deploy/monitoring/, on the real promtool and Prometheus."""

import json
import math
import re
import subprocess
from contextlib import contextmanager, suppress
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import yaml
from prometheus_client import generate_latest
from schedlog.kube.monitor import Monitor
from support.data import REPOSITORY
from support.kafka_broker import tool
from support.live import Writer, send_raw, wait_until

MONITORING = REPOSITORY / "deploy" / "monitoring"
GROUPS = yaml.safe_load((MONITORING / "alerts.yml").read_text())["groups"]
RULES = [rule for group in GROUPS for rule in group["rules"]]
CONFIG = """
partitions:
  - name: default
    queues:
      - name: root
        submitacl: '*'
        queues: [{name: a, resources: {guaranteed: {vcore: 2}, max: {vcore: 8, memory: 2Gi}}}]
"""


def ask(key, cores, **fields):
    return {"type": "AskSubmitted", "app": "gang", "key": key, "resources": {"vcore": cores}, **fields}


# One placeholder is being replaced, one is idle, and an ask is too large for the node.
REQUESTS = [
    {"type": "ConfigLoaded", "text": CONFIG},
    {"type": "NodeAdded", "node": "n", "resources": {"vcore": 4, "memory": "16Gi"}},
    {"type": "AppSubmitted", "app": "gang", "user": "u", "queue": "root.a", "gang_total": {"vcore": 3}},
    *(ask(key, "1500m", task_group="g", placeholder=True) for key in ("hold-1", "hold-2")),
    ask("large", 5),
    ask("real", 1, task_group="g"),
]


def test_promtool_accepts_the_rules_and_each_alert_is_seen_quiet_and_firing(find_program):
    for arguments in (["check", "rules", "alerts.yml"], ["test", "rules", "alerts.test.yml"]):
        subprocess.run([find_program("promtool"), *arguments], cwd=MONITORING, check=True)
    cases = yaml.safe_load((MONITORING / "alerts.test.yml").read_text())["tests"]
    seen = {(check["alertname"], bool(check["exp_alerts"])) for case in cases for check in case["alert_rule_test"]}
    assert seen == {(rule["alert"], firing) for rule in RULES for firing in (False, True)}


@contextmanager
def prometheus(program, folder, port, target):
    """Yields a function that gives the series of a query, which are none until the server is up."""
    job = {"job_name": "schedlog", "scrape_interval": "200ms", "static_configs": [{"targets": [target]}]}
    (folder / "prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))

    def query(expression):
        url = f"http://127.0.0.1:{port}/api/v1/query?{urlencode({'query': expression})}"
        with suppress(OSError), build_opener(ProxyHandler({})).open(url, timeout=30) as reply:
            return [each for each in json.load(reply)["data"]["result"] if math.isfinite(float(each["value"][1]))]
        return []

    with subprocess.Popen([program, f"--web.listen-address=127.0.0.1:{port}"], cwd=folder) as server:
        try:
            yield query
        finally:
            server.kill()


def dashboard_queries():
    """Every query, with the variables filled in as Grafana would."""
    dashboard = json.loads((MONITORING / "dashboard.json").read_text())
    queries = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    for variable in dashboard["templating"]["list"]:
        if variable["type"] == "query":
            series, label = re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"]).groups()
            queries.append(f'{series} and on ({label}) {{{label}=~".+"}}')
    values = {"job": "schedlog", "resource": "vcore", "__rate_interval": "1m"}
    return [re.sub(r"\$(\w+)", lambda match: values[match[1]], query) for query in queries]


def test_a_real_writer_feeds_every_panel_and_every_alert(find_program, tmp_path):
    log, (port, writer_port) = tmp_path / "log", tool.free_ports(2)
    with (
        prometheus(find_program("prometheus"), tmp_path, port, f"127.0.0.1:{writer_port}") as query,
        Writer(log, "--metrics", writer_port) as writer,
    ):
        send_raw(log, *REQUESTS)
        wait_until(lambda: 'releases{leaf="true",queue="root.a"} 1.0' in writer.get("/metrics")[1])
        queue, cores = '{leaf="true",queue="root.a"}', '{leaf="true",queue="root.a",resource="vcore"}'
        expected = {
            'capacity{resource="memory"}': 16 * 2**30,
            f"queue_used{cores}": 3,
            f"queue_pending{cores}": 5,
            f"queue_guaranteed{cores}": 2,
            f"queue_max{cores}": 8,
            f"queue_idle_placeholder_resources{cores}": 1.5,
            f"queue_idle_placeholders{queue}": 1,
            f"queue_waiting_asks{queue}": 1,
        }
        assert {name: writer.metric(f"schedlog_{name}") for name in expected} == expected

        for age in (f"schedlog_queue_oldest_{what}_seconds{queue}" for what in ("wait", "unconfirmed_release")):
            first = writer.metric(age)  # No request comes meanwhile.
            wait_until(lambda age=age, first=first: writer.metric(age) > first + 0.6)

        wait_until(lambda: query("schedlog_sample_seq"))
        send_raw(log, b"junk")  # Rates need a batch and a refusal between two scrapes.
        names = {name for rule in RULES for name in re.findall(r"schedlog_(?!witness|kube|role=)\w+", rule["expr"])}
        empty = [*dashboard_queries(), *names]

        def all_have_data():
            empty[:] = [each for each in empty if not query(each)]
            return not empty

        wait_until(all_have_data, what=lambda: f"data for {empty}")


def test_the_binding_has_the_series_that_its_alert_reads():
    (monitor := Monitor()).become("scheduling")
    assert b'schedlog_kube_role{schedlog_kube_role="scheduling"} 1.0' in generate_latest(monitor.registry)
