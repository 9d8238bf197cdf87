"""What suites share: the description of a case, and timing a process.

This process imports nothing of schedlog. Linux counts a parent's memory into the peak of each child that it starts.
"""

import os
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Measurement:
    wall_s: float
    cpu_s: float
    peak_mb: float
    output: str
    """The end of what the process printed."""
    note: str = ""

    def with_rate(self, count, unit):
        self.note = f"{count:,} {unit}, {count / self.wall_s:,.0f} a second"
        return self


@dataclass(frozen=True)
class Case:
    """`measure` does any set-up that it needs, untimed, so that each case can run alone and more than once."""

    name: str
    measure: Callable[[], Measurement]


@dataclass(frozen=True)
class Bench:
    scratch: Path
    sizes: list[str]
    trace: Path | None
    kafka: str | None

    @property
    def stores(self):
        return ["dir", "kafka"] if self.kafka else ["dir"]

    def new_path(self, suffix=""):
        return self.scratch / f"bench-{uuid.uuid4().hex[:12]}{suffix}"

    def new_log(self, store):
        path = self.new_path()
        return f"{self.kafka}/{path.name}" if store == "kafka" else str(path)

    def schedlog(self, *arguments, cache=None):
        """Times one command. It finds an empty cache unless `cache` names one from before."""
        return self.python("-m", "schedlog.cli", *arguments, cache=cache)

    def python(self, *arguments, cache=None):
        command = [sys.executable, *map(str, arguments)]
        environment = os.environ | {"XDG_CACHE_HOME": str(cache or self.new_path())}
        with tempfile.TemporaryFile(dir=self.scratch) as stdout, tempfile.TemporaryFile(dir=self.scratch) as stderr:
            started = time.perf_counter()
            process = subprocess.Popen(command, stdout=stdout, stderr=stderr, env=environment, cwd=self.scratch)
            _, status, usage = os.wait4(process.pid, 0)
            wall_s = time.perf_counter() - started
            process.returncode = os.waitstatus_to_exitcode(status)
            if process.returncode:
                raise CaseFailed(f"{' '.join(command)} exited with {process.returncode}: {_end_of(stderr)}")
            peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
            return Measurement(wall_s, usage.ru_utime + usage.ru_stime, peak_bytes / 1e6, _end_of(stdout))


class CaseFailed(Exception):
    pass


def _end_of(file):
    file.seek(max(0, file.seek(0, os.SEEK_END) - 64 * 1024))
    return file.read().decode(errors="replace")
