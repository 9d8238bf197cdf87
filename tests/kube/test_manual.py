"""Follows docs/kubernetes.md, with each container of deploy/ as a local process under its service account."""

import json
import re
import shlex
from contextlib import ExitStack, contextmanager

import yaml
from support.cli import run_cli
from support.data import REPOSITORY
from support.live import Writer, wait_until

PAGE = (REPOSITORY / "docs" / "kubernetes.md").read_text()
BINDING_METRICS = {"requests_total", "backlog", "binds_queued", "requeues_total", "actions_total", "events_total"}
OBSERVER_METRICS = {"skipped_total", "observed_pods_total", "overlooked_pods_total"}


class Container(Writer):
    def __init__(self, spec, log, kubeconfig):
        self.command, _, *options = spec["args"]
        self._spec = spec
        options = [re.sub(r"0\.0\.0\.0:\d+", "0", option) for option in options]
        super().__init__(log, *options, env={"KUBECONFIG": str(kubeconfig)})

    def passes(self, probe):
        request = self._spec[probe]["httpGet"]
        assert f"--metrics=0.0.0.0:{request['port']}" in self._spec["args"]
        return self.get(request["path"])[0] == 200


@contextmanager
def running(plane, manifest, account, log):
    """Starts all containers at once, as a kubelet does. In the end each must stop cleanly, having logged only JSON."""
    *_, workload = yaml.safe_load_all((REPOSITORY / "deploy" / manifest).read_text())
    with ExitStack() as started:
        containers = []
        for spec in workload["spec"]["template"]["spec"]["containers"]:
            containers.append(Container(spec, log, plane.kubeconfig_for(account)))
            started.callback(containers[-1].kill)
        for each in containers:
            wait_until(lambda each=each: each.passes("readinessProbe"), what=lambda each=each: each.stderr)
            assert each.passes("startupProbe") and each.passes("livenessProbe")
        yield containers[-1]
        for each in containers:
            assert each.stop() == 0, each.stderr
            assert all(json.loads(line)["level"] != "error" for line in each.lines), each.stderr


def commands_in(pod):
    return [shlex.split(words) for words in re.findall(rf"exec {pod} .*-- schedlog (.*)", PAGE)]


def documented_metrics(container):
    named = re.findall(r"`(\w+)`", "".join(re.findall(r"^\|.*?\|", PAGE.partition("| Metric |")[2], re.MULTILINE)))
    served = container.get("/metrics")[1]
    return {name: f"# TYPE schedlog_kube_{name} " in served for name in named}


def test_from_the_observers_manifest_to_a_first_why(plane, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plane.add_node("n1")
    plane.start_scheduler()
    with running(plane, "observe.yaml", "observer", tmp_path / "log") as observer:
        plane.kubectl(*shlex.split(re.search(r"^kubectl (run .*)", PAGE, re.MULTILINE)[1]))
        why, *reports = commands_in("schedlog-observer-0")
        wait_until(lambda: "n1" in run_cli(*why).stdout, what=lambda: run_cli(*why))
        for report in reports:
            run_cli(*report, expect=0)
        absent = {name for name, served in documented_metrics(observer).items() if not served}
        assert absent == BINDING_METRICS


def test_from_the_schedulers_manifest_to_a_first_why(plane, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plane.add_node("n1")
    example = re.search(r"<<'END'\n(.*?)^END", PAGE, re.DOTALL | re.MULTILINE)[1]
    path = "/api/v1/namespaces/default/pods/train"
    with running(plane, "schedule.yaml", "scheduler", tmp_path / "log") as binding:
        plane.kubectl("apply", "-f", "-", stdin=example)
        wait_until(lambda: "max" in str(plane.must("GET", path)["status"]), what=lambda: plane.must("GET", path))
        why, *_ = commands_in("schedlog-scheduler-0")
        wait_until(lambda: "root.research" in plane.kubectl("describe", "pod", "train").partition("Events:")[2])
        assert re.search(r"root\.research.*max|max.*root\.research", run_cli(*why, expect=0).stdout)
        plane.kubectl("apply", "-f", "-", stdin=example.replace("vcore: 2", "vcore: 3").partition("---")[0])
        wait_until(lambda: plane.must("GET", path)["spec"].get("nodeName") == "n1")
        absent = {name for name, served in documented_metrics(binding).items() if not served}
        assert absent == OBSERVER_METRICS
    assert (
        plane.must("GET", "/apis/coordination.k8s.io/v1/namespaces/schedlog/leases/schedlog")["spec"]["holderIdentity"]
        == ""
    )
