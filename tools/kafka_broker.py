"""Run a one-node Kafka broker on loopback, with no Docker. Needs Java 17 or later, and Maven the first time."""

import argparse
import base64
import fcntl
import hashlib
import shutil
import signal
import socket
import subprocess
import sys
import time
import uuid
from pathlib import Path

from platformdirs import user_cache_path, user_data_path

POM = Path(__file__).with_name("pom.xml")
JARS = user_cache_path("schedlog-tools") / f"jars-{hashlib.sha256(POM.read_bytes()).hexdigest()[:12]}"
HOST = "127.0.0.1"
START_TIMEOUT_S = 120

SETTINGS = """\
process.roles=broker,controller
node.id=1
controller.quorum.voters=1@{host}:{controller_port}
listeners=PLAINTEXT://{host}:{port},CONTROLLER://{host}:{controller_port}
controller.listener.names=CONTROLLER
listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT
log.dirs=data
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
log.cleaner.dedupe.buffer.size=8388608
log.flush.interval.messages=1
"""


def missing_program() -> str | None:
    """What must be installed before a broker can run, if anything."""
    if not shutil.which("java"):
        return "Java 17 or later"
    return None if JARS.is_dir() or shutil.which("mvn") else "Maven"


def classpath() -> str:
    """Fetches the jars from Maven Central, once."""
    JARS.parent.mkdir(parents=True, exist_ok=True)
    with (JARS.parent / "lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not JARS.is_dir():
            partial = JARS.with_suffix(".partial")
            goal = ["dependency:copy-dependencies", f"-DoutputDirectory={partial}"]
            subprocess.run(["mvn", "--batch-mode", "--quiet", "--file", str(POM), *goal], check=True, cwd=JARS.parent)
            partial.rename(JARS)
    return str(JARS / "*")


def free_ports(count: int) -> list[int]:
    sockets = [socket.create_server((HOST, 0)) for _ in range(count)]
    ports = [each.getsockname()[1] for each in sockets]
    for each in sockets:
        each.close()
    return ports


class Broker:
    """A broker whose settings, data and output are in `directory`. It can be stopped and started again."""

    def __init__(self, directory: Path, port: int | None = None, java_options: tuple[str, ...] = ()) -> None:
        free_port, controller_port = free_ports(2)
        self.address = f"{HOST}:{port or free_port}"
        self._directory = directory
        self._java = ["java", "-Xmx1g", *java_options, "-cp", classpath()]
        directory.mkdir(parents=True, exist_ok=True)
        settings = SETTINGS.format(host=HOST, port=port or free_port, controller_port=controller_port)
        (directory / "server.properties").write_text(settings)

    def start(self) -> None:
        output = self._directory / "broker.log"
        with output.open("w") as log:
            if not (self._directory / "data" / "meta.properties").exists():
                cluster_id = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
                command = ["kafka.tools.StorageTool", "format", f"--cluster-id={cluster_id}", "-c", "server.properties"]
                subprocess.run([*self._java, *command], cwd=self._directory, stdout=log, stderr=log, check=False)
            command = [*self._java, "kafka.Kafka", "server.properties"]
            self.process = subprocess.Popen(command, cwd=self._directory, stdout=log, stderr=log)
        deadline = time.monotonic() + START_TIMEOUT_S
        while "Kafka Server started" not in output.read_text():
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                raise RuntimeError(f"Kafka did not start. The end of {output}:\n{output.read_text()[-2000:]}")
            time.sleep(0.1)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=9092)
    parser.add_argument("--directory", type=Path, default=user_data_path("schedlog") / "kafka", help="for its data")
    arguments = parser.parse_args()
    if missing := missing_program():
        sys.exit(f"Install {missing} first, or use docker-compose.yml.")
    broker = Broker(arguments.directory, arguments.port)
    try:
        broker.start()
    except RuntimeError as error:
        sys.exit(str(error))
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda *_: broker.process.terminate())
    print(f"Kafka keeps its data in {arguments.directory}. Ctrl-C stops it.")
    print(f"A log on it is kafka://{broker.address}/NAME", flush=True)
    broker.process.wait()


if __name__ == "__main__":
    main()
