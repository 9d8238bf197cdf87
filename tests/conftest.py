"""What every test can use: a log on either store, a private cache folder and `--rewrite`."""

import gc
import os
import shutil
import tempfile
import uuid
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from support import control_plane, s3_server
from support import kafka_broker as brokers
from support.tools import load_tool

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")

BROKER_DIRECTORY = pytest.StashKey[Path]()
S3_DIRECTORY = pytest.StashKey[Path]()
KUBE_DIRECTORY = pytest.StashKey[Path]()
LEFT_OUT = "left out: install "
APICURIO = load_tool("schema_registry")


def pytest_addoption(parser):
    parser.addoption("--rewrite", action="store_true", help="write golden files instead of comparing with them")


def pytest_configure(config):
    config.addinivalue_line("markers", "kafka: uses a real broker")
    worker = getattr(config, "workerinput", None)
    directory = Path(worker["broker_directory"] if worker else tempfile.mkdtemp(prefix="schedlog-kafka-"))
    config.stash[BROKER_DIRECTORY] = config.stash[S3_DIRECTORY] = directory
    config.stash[KUBE_DIRECTORY] = directory / "kube"
    if not worker:
        config.add_cleanup(lambda: shutil.rmtree(directory, ignore_errors=True))
        config.add_cleanup(lambda: brokers.stop_shared_broker(directory))
        config.add_cleanup(lambda: s3_server.stop_shared_server(directory))
        config.add_cleanup(control_plane.tool.ControlPlane(config.stash[KUBE_DIRECTORY]).stop)


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node):
    node.workerinput["broker_directory"] = str(node.config.stash[BROKER_DIRECTORY])


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "kafka_broker" in item.fixturenames:
            item.add_marker("kafka")


def pytest_collection_finish():
    gc.freeze()  # Or every full collection would walk all the modules and test items.
    gc.set_threshold(20_000)


def pytest_terminal_summary(terminalreporter):
    reports = [report for report in terminalreporter.stats.get("skipped", []) if LEFT_OUT in str(report.longrepr)]
    if reports:
        needs = sorted({report.longrepr[2].partition(LEFT_OUT)[2] for report in reports})
        terminalreporter.section(f"{len(reports)} tests were left out; they need {' and '.join(needs)}")
        for name in sorted({report.nodeid.partition("[")[0] for report in reports}):
            terminalreporter.line(name)


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def rewrite(request):
    return request.config.getoption("--rewrite")


def _require(missing):
    if missing:
        if os.environ.get("CI") == "true":
            pytest.fail(f"CI needs {missing}", pytrace=False)
        pytest.skip(LEFT_OUT + missing)


@pytest.fixture(scope="session")
def java_classpath():
    """Kafka's and Avro's jars."""
    _require(brokers.tool.missing_program())
    return brokers.tool.classpath()


@pytest.fixture(scope="session", autouse=True)
def _no_cloud_settings():
    """No test may reach the user's own cloud account or cluster."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [
            name for name in os.environ if name.startswith(("AWS_", "GOOGLE_", "AZURE_", "SCHEDLOG_CLOUD", "KUBE"))
        ]:
            patch.delenv(name)
        yield


@pytest.fixture(scope="session")
def s3_endpoint(request):
    """The URL of a real S3 server."""
    _require(s3_server.programs.missing_program("weed"))
    return s3_server.shared_server(request.config.stash[S3_DIRECTORY])


@pytest.fixture
def s3(s3_endpoint, monkeypatch):
    """Where a new archive can go on S3. The environment names the server, its region and its keys."""
    for name, value in s3_server.environment(s3_endpoint).items():
        monkeypatch.setenv(name, value)
    return f"s3://{s3_server.BUCKET}/{uuid.uuid4().hex}"


@pytest.fixture(scope="session")
def find_program():
    """Gives the path of a program that tools/programs.py knows."""

    def find(program):
        _require(s3_server.programs.missing_program(program))
        return s3_server.programs.find(program)

    return find


@pytest.fixture
def plane(request):
    """A real, empty Kubernetes cluster with the roles of deploy/, which this test has to itself."""
    for program in control_plane.tool.PROGRAMS:
        _require(s3_server.programs.missing_program(program))
    with control_plane.turn(request.config.stash[KUBE_DIRECTORY]) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def kafka_broker(request, java_classpath):
    """The host:port of a real broker."""
    return brokers.shared_broker(request.config.stash[BROKER_DIRECTORY])


@pytest.fixture(scope="session")
def broker_directory(request, kafka_broker):
    """Holds the broker's certificates, and listeners.json with the addresses of its secured listeners."""
    return request.config.stash[BROKER_DIRECTORY]


@pytest.fixture(scope="session")
def registry(java_classpath, tmp_path_factory):
    """The URL of a real schema registry."""
    if not APICURIO.HOME.is_dir() and not shutil.which("mvn") and os.environ.get("CI") != "true":
        pytest.skip("the registry is fetched with Maven")
    running = APICURIO.Registry(tmp_path_factory.mktemp("registry"), *brokers.tool.free_ports(1), brokers.QUICK_START)
    yield running.url
    running.kill()


@pytest.fixture
def kafka_location(kafka_broker):
    """Where a new log can go on Kafka."""
    return f"kafka://{kafka_broker}/test-{uuid.uuid4().hex}"


@pytest.fixture(params=["directory", pytest.param("kafka", marks=pytest.mark.kafka)])
def log_location(request, tmp_path):
    """Where a new log can go, as text. The test runs once for each store."""
    return request.getfixturevalue("kafka_location") if request.param == "kafka" else str(tmp_path / "log")
