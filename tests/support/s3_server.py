"""One real S3 server, SeaweedFS, on loopback for a whole test run, shared by the processes of pytest-xdist."""

import fcntl
import json
import os
import signal
import subprocess
import time
from contextlib import suppress
from urllib.request import ProxyHandler, Request, build_opener

from obstore.exceptions import BaseError
from obstore.store import S3Store
from support.kafka_broker import tool
from support.tools import load_tool

programs = load_tool("programs")

BUCKET, KEY, SECRET, REGION = "audit", "test-key", "a-secret-for-tests", "us-east-1"
_PORTS = [f"{part}.port{kind}" for part in ("s3", "filer", "master", "volume") for kind in ("", ".grpc")]


def environment(endpoint):
    keys = {"AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET}
    return {"AWS_ENDPOINT_URL": endpoint, "AWS_REGION": REGION, **keys}


def client(endpoint, prefix=None):
    settings = {"endpoint": endpoint, "region": REGION, "access_key_id": KEY, "secret_access_key": SECRET}
    options = {"client_options": {"allow_http": True}, "retry_config": {"max_retries": 0}}
    return S3Store(BUCKET, prefix=prefix, config=settings, **options)


def shared_server(directory):
    """The URL of the run's server, which the first caller starts."""
    directory = directory / "s3"
    directory.mkdir(exist_ok=True)
    with (directory / "lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (directory / "endpoint").exists():
            (directory / "endpoint").write_text(_start(directory))
    return (directory / "endpoint").read_text()


def _start(directory):
    ports = dict(zip(_PORTS, tool.free_ports(len(_PORTS)), strict=True))
    identity = {"name": "tests", "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
    (directory / "keys.json").write_text(json.dumps({"identities": [identity]}))
    command = [programs.find("weed"), "server", "-s3", "-s3.config=keys.json", "-dir=.", "-s3.port.iceberg=0"]
    command += ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-master.volumeSizeLimitMB=64"]
    command += ["-volume.max=100", *(f"-{name}={port}" for name, port in ports.items())]
    with (directory / "output").open("w") as output:
        process = subprocess.Popen(command, cwd=directory, stdout=output, stderr=output)
    (directory / "pid").write_text(str(process.pid))
    _started.append(process)
    endpoint, deadline = f"http://127.0.0.1:{ports['s3.port']}", time.monotonic() + 120
    make_bucket = Request(f"http://127.0.0.1:{ports['filer.port']}/buckets/{BUCKET}/", method="POST")
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(OSError):  # It is refused once the bucket is there.
            build_opener(ProxyHandler({})).open(make_bucket, timeout=10).close()
        with suppress(OSError, BaseError):
            client(endpoint).put("ready", b"yes")
            return endpoint
        time.sleep(0.2)
    process.kill()
    raise RuntimeError(f"SeaweedFS did not start:\n{(directory / 'output').read_text()[-2000:]}")


_started = []


def stop_shared_server(directory):
    """Called by the process that leads the run, whichever one started the server."""
    if _started:
        _started[0].kill()
        _started.pop().wait()
    elif (directory / "s3" / "pid").exists():
        with suppress(ProcessLookupError):
            os.kill(int((directory / "s3" / "pid").read_text()), signal.SIGKILL)
