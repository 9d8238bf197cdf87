"""Run Apicurio's schema registry on loopback, in memory. Needs Java 17 or later, and Maven the first time."""

import argparse
import fcntl
import signal
import subprocess
import tarfile
import tempfile
import time
from pathlib import Path

from platformdirs import user_cache_path

VERSION = "2.3.1.Final"
HOME = user_cache_path("schedlog-tools") / f"apicurio-{VERSION}"
HOST = "127.0.0.1"
START_TIMEOUT_S = 120


def runner() -> Path:
    """Fetches the registry from Maven Central, once."""
    HOME.parent.mkdir(parents=True, exist_ok=True)
    with (HOME.parent / "apicurio-lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not HOME.is_dir():
            with tempfile.TemporaryDirectory(dir=HOME.parent) as scratch:
                artifact = f"io.apicurio:apicurio-registry-app:{VERSION}:tar.gz:all"
                goal = ["dependency:copy", f"-Dartifact={artifact}", f"-DoutputDirectory={scratch}"]
                subprocess.run(["mvn", "--batch-mode", "--quiet", *goal], check=True, cwd=scratch)
                with tarfile.open(next(Path(scratch).glob("*.tar.gz"))) as archive:
                    archive.extraction_filter = getattr(tarfile, "data_filter", None)  # From Python 3.11.4.
                    archive.extractall(Path(scratch, "app"))
                Path(scratch, "app").rename(HOME)
    return next(HOME.glob("*-runner.jar"))


class Registry:
    """Running once it is made. Its output is in `directory`."""

    def __init__(self, directory: Path, port: int, java_options: tuple[str, ...] = ()) -> None:
        self.url = f"http://{HOST}:{port}/apis/ccompat/v6"
        options = [f"-Dquarkus.http.host={HOST}", f"-Dquarkus.http.port={port}", "-Xmx512m", *java_options]
        output = directory / "registry.log"
        with output.open("w") as log:
            command = ["java", *options, "-jar", str(runner())]
            self.process = subprocess.Popen(command, cwd=directory, stdout=log, stderr=log)
        deadline = time.monotonic() + START_TIMEOUT_S
        while "Listening on" not in output.read_text():
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                raise RuntimeError(f"The registry did not start:\n{output.read_text()[-2000:]}")
            time.sleep(0.1)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=8081)
    port = parser.parse_args().port
    with tempfile.TemporaryDirectory() as directory:
        try:
            registry = Registry(Path(directory), port)
        except (OSError, RuntimeError) as error:
            raise SystemExit(str(error)) from None
        for stop in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop, lambda *_: registry.process.terminate())
        print(f"Pass --registry {registry.url}. Ctrl-C stops it, and it forgets everything.", flush=True)
        registry.process.wait()


if __name__ == "__main__":
    main()
