"""One real broker for a whole test run, shared by the processes of pytest-xdist."""

import fcntl
import json
import os
import signal
from contextlib import suppress

from support.certificates import secured_listeners
from support.tools import load_tool

tool = load_tool("kafka_broker")

QUICK_START = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC")


def shared_broker(directory):
    """The address of the run's broker, which the first caller starts."""
    address = directory / "address"
    with (directory / "lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not address.exists():
            broker = tool.Broker(directory, java_options=QUICK_START, **secured_listeners(directory))
            broker.start()
            (directory / "listeners.json").write_text(json.dumps(broker.addresses))
            (directory / "pid").write_text(str(broker.process.pid))
            address.write_text(broker.address)
            _started.append(broker)
    return address.read_text()


_started = []


def stop_shared_broker(directory):
    """Called by the process that leads the run, whichever one started the broker."""
    if _started:
        _started.pop().kill()
    elif (directory / "pid").exists():
        with suppress(ProcessLookupError):
            os.kill(int((directory / "pid").read_text()), signal.SIGKILL)
