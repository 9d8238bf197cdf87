"""What can be shown of the Dockerfile and docker-compose.yml with no Docker engine."""

import json
import os
import re
import subprocess
import sys
import tomllib

import pytest
import yaml
from support.data import REPOSITORY
from support.kafka_broker import QUICK_START, tool
from support.live import Writer, answer_to, assert_verifies, send_raw

COMPOSE = yaml.safe_load((REPOSITORY / "docker-compose.yml").read_text())
DOCKERFILE = (REPOSITORY / "Dockerfile").read_text()
HEALTH_CHECK, DEFAULT_COMMAND = map(json.loads, re.findall(r"CMD (\[.*\])", DOCKERFILE))


def test_ports_are_on_loopback_and_data_is_in_volumes():
    for service in COMPOSE["services"].values():
        assert all(port.startswith("127.0.0.1:") for port in service["ports"])
        assert service["volumes"][0].partition(":")[0] in COMPOSE["volumes"]
    assert re.search(r"^USER [1-9]", DOCKERFILE, re.MULTILINE)


def test_a_reload_leaves_the_restart_policy_on():
    """Docker needs both to take `kill -s HUP` for no stop."""
    assert COMPOSE["services"]["writer"]["restart"] == "always"
    assert re.search(r"^STOPSIGNAL SIGTERM$", DOCKERFILE, re.MULTILINE)


def test_the_image_is_built_from_every_package():
    packages = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["tool"]["setuptools"]["package-dir"]
    allowed = re.findall(r"^!(.*)", (REPOSITORY / ".dockerignore").read_text(), re.MULTILINE)
    assert set(allowed) == {*packages.values(), "LICENSE", "README.md", "pyproject.toml"}


def run_writer(command, places):
    """The container's command and health check, with its paths and addresses replaced by local ones."""
    places = {"0.0.0.0": "127.0.0.1", "9464": str(tool.free_ports(1)[0]), **places}

    def local(words):
        return [re.sub("|".join(map(re.escape, places)), lambda found: places[found[0]], word) for word in words]

    def healthy():
        return subprocess.run([sys.executable, *local(HEALTH_CHECK[1:])], capture_output=True).returncode == 0

    verb, location, *arguments = local(command)
    assert verb == "serve"
    with Writer(location, *arguments) as writer:
        writer.wait_for("writing")
        send_raw(location, {"type": "NodeAdded", "node": "n1", "resources": {"vcore": 1}, "request_id": "r1"})
        assert answer_to(location, "r1").type == "NodeAdded" and healthy()
        assert writer.stop() == 0
    assert not healthy()
    assert_verifies(location)


def run_compose_writer(broker):
    places = {"kafka:19092": broker, "/etc/schedlog": str(REPOSITORY / "examples")}
    run_writer(COMPOSE["services"]["writer"]["command"], places)


def test_the_images_command_serves(tmp_path):
    run_writer(DEFAULT_COMMAND, {"/var/lib/schedlog": str(tmp_path)})


def test_the_compose_files_command_serves(kafka_broker):
    run_compose_writer(kafka_broker)


@pytest.mark.skipif("SCHEDLOG_TEST_COMPOSE" not in os.environ, reason="SCHEDLOG_TEST_COMPOSE=1 starts a second broker")
def test_the_compose_files_broker_settings_serve(java_classpath, tmp_path):
    ports = dict(zip(("9092", "19092", "9093"), tool.free_ports(3), strict=True))
    lines = []
    for variable, value in COMPOSE["services"]["kafka"]["environment"].items():
        value = re.sub(r"(?<=[/@])[\w.]*:(\d+)", lambda found: f"127.0.0.1:{ports[found[1]]}", str(value))
        lines.append(f"{variable.removeprefix('KAFKA_').lower().replace('_', '.')}={value}")
    broker = tool.Broker(tmp_path, java_options=QUICK_START)
    (tmp_path / "server.properties").write_text("\n".join(lines).replace("/var/lib/kafka/", ""))
    broker.start()
    try:
        run_compose_writer(f"127.0.0.1:{ports['19092']}")
        assert_verifies(f"kafka://127.0.0.1:{ports['9092']}/cluster")
    finally:
        broker.kill()
