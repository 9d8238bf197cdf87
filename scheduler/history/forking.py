"""Work on a copy of this process's memory, while the process itself goes on."""

import gc
import os
import signal
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NoReturn


class Fork:
    """The work gets no other thread, file or connection, and nobody learns how it went. Raises OSError."""

    def __init__(self, work: Callable[[], object]) -> None:
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # Of locks that threads hold.
            self._pid: int | None = os.fork()
        if self._pid == 0:
            _run(work)

    def running(self) -> bool:
        try:
            if self._pid and os.waitpid(self._pid, os.WNOHANG)[0]:
                self._pid = None
        except ChildProcessError:  # A program that embeds the writer may collect every child.
            self._pid = None
        return self._pid is not None

    def kill(self) -> None:
        if self.running() and self._pid:
            with suppress(ProcessLookupError, ChildProcessError):
                os.kill(self._pid, signal.SIGKILL)
                os.waitpid(self._pid, 0)
            self._pid = None


def _run(work: Callable[[], object]) -> NoReturn:
    try:
        gc.disable()
        os.closerange(3, os.sysconf("SC_OPEN_MAX"))  # Or the log's lock and the metrics port would outlive a crash.
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, signal.SIG_DFL)
        with suppress(OSError):  # Short of memory, Linux then ends this process and not the writer.
            Path("/proc/self/oom_score_adj").write_text("1000")
        work()
    finally:
        os._exit(0)
