"""Growing past one writer: two partitions of one queues.yaml, as two logs and two writers on one broker."""

from schedlog import api
from support.cli import run_cli
from support.live import Writer, assert_verifies
from support.story import application, ask, node

CONFIG = """\
partitions:
  - name: cpu
    queues: [{name: root, submitacl: "*", queues: [{name: work, resources: {max: {vcore: 3}}}]}]
  - name: gpu
    queues: [{name: root, submitacl: "*", queues: [{name: work, resources: {max: {vcore: 5}}}]}]
"""
RUNNING = "SELECT log_name, count(*) AS running FROM allocations WHERE ended_at IS NULL GROUP BY ALL ORDER BY ALL"


def test_two_partitions_are_served_apart_and_reported_together(kafka_location, tmp_path):
    config, cpu, gpu = tmp_path / "queues.yaml", f"{kafka_location}-cpu", f"{kafka_location}-gpu"
    config.write_text(CONFIG)
    # Names and request ids belong to their log, so the same ones do for both.
    requests = [node("n1", 8), application("a", queue="root.work"), *(ask("a", f"k{n}", 1) for n in range(8))]
    requests = [request | {"request_id": str(number)} for number, request in enumerate(requests)]
    with (
        Writer(cpu, "--config", config, "--partition", "cpu") as cpu_writer,
        Writer(gpu, "--config", config, "--partition", "gpu"),
        api.connect(cpu) as to_cpu,
        api.connect(gpu) as to_gpu,
    ):
        sent = [(client, client.send_all(requests)) for client in (to_cpu, to_gpu)]
        assert all(answer.accepted for client, tickets in sent for answer in client.wait(tickets))
        assert cpu_writer.stop() == 0
        assert to_gpu.submit({"type": "ReleaseReported", "app": "a", "key": "k0"}).accepted

    name = kafka_location.rpartition("/")[2]
    assert run_cli("sql", cpu, gpu, RUNNING, "--json", expect=0).json == [
        {"log_name": f"{name}-cpu", "running": 3},
        {"log_name": f"{name}-gpu", "running": 5},
    ]
    assert run_cli("usage", cpu, gpu, "--json", expect=0).json["queues"]["root.work"]["vcore"]["now"] == 8
    assert_verifies(cpu)
    assert_verifies(gpu)
