"""Whatever state the cache is in, the answer is the log's."""

import errno
import os
import shutil
import subprocess
import sys
from hashlib import sha256

import pytest
from schedlog.api import open_log
from schedlog.journal import open_store
from schedlog.journal.directory import sink
from schedlog.journal.directory.fingerprint import check_segments
from schedlog.journal.directory.store import DirectoryStore
from schedlog.projections import loading, manifest
from schedlog.projections.cache import open_cache
from schedlog.schemas.codec import Codec
from schedlog.schemas.events import FormatChanged
from schedlog.schemas.formats import schema_text
from support.cli import run_cli
from support.ledger import allocated, append

COMMAND = [sys.executable, "-c", "from schedlog.cli import main; main()"]


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "it's a=cache [1] 100%#"))
    return tmp_path / "it's a=cache [1] 100%#"


@pytest.fixture
def log(tmp_path):
    return append(tmp_path / "log", cores(1, 2), cores(2, 3))


def cores(time_s, count):
    return time_s, allocated({"vcore": count * 1000})


def cores_now(log):
    result = run_cli("usage", log, "--json", expect=0)
    assert result.stderr == ""
    return result.json["queues"]["root"]["vcore"]["now"]


def contents(folder):
    return {file: sha256(file.read_bytes()).digest() for file in folder.rglob("*") if file.is_file()}


def test_it_follows_a_growing_log_without_gaining_files(log_location, cache):
    for second in range(1, 4):
        append(log_location, cores(second, 1))
        assert cores_now(log_location) == second
    assert len(list(cache.rglob("*.parquet"))) == 2


def test_catching_up_leaves_full_parts_alone(log, cache, monkeypatch):
    monkeypatch.setattr(loading, "SMALL_PART_EVENTS", 1)
    cores_now(log)
    parts = {file: digest for file, digest in contents(cache).items() if file.suffix == ".parquet"}
    assert cores_now(append(log, cores(3, 4))) == 9
    assert parts.items() < contents(cache).items()


def test_a_warm_command_does_not_import_arrow(log):
    cores_now(log)
    script = "import sys; from schedlog import cli; cli.execute(sys.argv[1:]); assert 'datafusion' not in sys.modules"
    subprocess.run([sys.executable, "-c", script, "usage", log], check=True, capture_output=True)


@pytest.mark.parametrize("cycles", [[(1, 7)], [(1, 4), (2, 3)], [(1, 1), (2, 3), (3, 3)]])
def test_another_log_at_the_same_place(log, cycles):
    assert cores_now(log) == 5
    shutil.rmtree(log)
    assert cores_now(append(log, *(cores(*cycle) for cycle in cycles))) == 7


@pytest.mark.parametrize(
    ("pattern", "harm"),
    [("manifest", "flip"), ("*.events.parquet", "flip"), ("*.usage.parquet", "cut"), ("*.usage.parquet", "delete")],
)
def test_a_damaged_cache_is_rebuilt(log, cache, pattern, harm):
    cores_now(log)
    (file,) = cache.rglob(pattern)
    data = bytearray(file.read_bytes())
    data[len(data) // 2] ^= 1
    file.unlink() if harm == "delete" else file.write_bytes(data if harm == "flip" else data[:20])
    assert cores_now(log) == 5
    assert not file.exists() or file.read_bytes() not in (data, data[:20])


def test_another_release_starts_afresh(log, cache, monkeypatch):
    cores_now(log)
    parts = set(cache.rglob("*.parquet"))
    monkeypatch.setattr(manifest, "digest", lambda: b"another")
    assert cores_now(log) == 5
    assert parts.isdisjoint(cache.rglob("*.parquet"))


def test_no_place_for_a_cache(log, cache):
    cache.write_text("a file, not a folder")
    assert cores_now(log) == 5


def test_a_read_only_log_is_left_as_it_is(log):
    before = contents(log)
    for path in [*log.iterdir(), log]:
        path.chmod(0o555)
    assert cores_now(log) == 5
    assert contents(log) == before
    log.chmod(0o755)


def test_the_cache_is_private(log, cache):
    cores_now(log)
    assert next(cache.rglob("manifest")).parent.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("warm", [False, True])
def test_a_damaged_log_is_an_error(log, warm):
    if warm:
        cores_now(log)
    (segment,) = log.glob("*.avro")
    sound = segment.read_bytes()
    segment.write_bytes(sound.replace(b"\x06ann", b"\x06bob", 1))
    for command in (["usage"], ["placeholders"], ["sql", "SELECT 1"]):
        result = run_cli(command[0], log, *command[1:], expect=2)
        assert (result.stdout, "damaged" in result.stderr) == ("", True)
    segment.write_bytes(sound)
    assert cores_now(log) == 5


@pytest.mark.parametrize("command", [["usage"], ["sql", "SELECT 1"]])
@pytest.mark.parametrize("new_segment", [False, True])
def test_an_edit_to_a_log_that_also_grew_is_an_error(log, monkeypatch, command, new_segment):
    cores_now(log)
    (segment,) = log.glob("*.avro")
    append(log, cores(3, 1))
    if new_segment:
        monkeypatch.setattr(sink, "SEGMENT_BYTES", 1)
        append(log, cores(4, 1))
    sound = segment.read_bytes()
    segment.write_bytes(sound.replace(b"\x06ann", b"\x06bob", 1))
    assert "damaged" in run_cli(command[0], log, *command[1:], expect=2).stderr
    segment.write_bytes(sound)
    assert cores_now(log) == 6 + new_segment


def test_an_edit_to_what_was_written_during_a_load_is_an_error(log, monkeypatch):
    def check_and_grow(*arguments):
        segments = check_segments(*arguments)
        append(log, cores(3, 1), cores(4, 1))
        return segments

    with monkeypatch.context() as patch:
        patch.setattr("schedlog.journal.directory.store.check_segments", check_and_grow)
        assert cores_now(log) == 7
    (segment,) = log.glob("*.avro")
    segment.write_bytes(b"\x06bob".join(segment.read_bytes().rsplit(b"\x06ann", 1)))
    assert "damaged" in run_cli("usage", log, expect=2).stderr


def test_growth_alone_checks_no_old_cycle_again(log, monkeypatch):
    cores_now(log)
    append(log, cores(3, 1))
    starts, read = [], DirectoryStore.read
    monkeypatch.setattr(DirectoryStore, "read", lambda store, after: starts.append(after) or read(store, after))
    with open_store(log) as store, open_cache(store, None):
        assert [start.seq for start in starts] == [8]


def test_a_full_disk_under_the_cache(log, cache, monkeypatch):
    def write_events(table, path):
        if path.is_relative_to(full):
            path.write_bytes(b"PAR1")
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        real(table, path)

    real, full = loading._write_events, cache
    monkeypatch.setattr(loading, "_write_events", write_events)
    assert cores_now(log) == 5
    assert not list(cache.rglob("*.parquet"))
    full = "/"
    error = run_cli("usage", log, expect=2).stderr
    assert str(cache) in error and "No space left" in error


def test_a_valid_chain_around_seqs_out_of_order_is_an_error(log, monkeypatch):
    encode_joined = Codec.encode_joined

    def misnumbered(codec, events):
        for event in events:
            event.seq += event.type == "Allocated"
        return encode_joined(codec, events)

    cores_now(log)
    with monkeypatch.context() as patch:
        patch.setattr(Codec, "encode_joined", misnumbered)
        append(log, cores(3, 1))
    assert "damaged" in run_cli("usage", log, expect=2).stderr


def test_a_missing_log_gets_no_cache(tmp_path, cache):
    assert "no log" in run_cli("usage", tmp_path / "absent", expect=2).stderr
    assert not cache.exists()


def test_a_change_of_format(log):
    append(log, (3, FormatChanged(schema_text() + "\n", 1)), cores(4, 1))
    assert cores_now(log) == 6


def test_a_running_query_neither_blocks_nor_sees_a_later_load(log):
    with open_log(log) as opened, opened.analytics.stream("SELECT seq FROM events, range(50000)") as answer:
        assert cores_now(append(log, cores(3, 1))) == 6
        assert sum(1 for _ in answer.rows) == 8 * 50_000


def test_commands_at_once(log):
    arguments = [*COMMAND, "sql", log, "SELECT count(*) AS n FROM allocations"]
    commands = [subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) for _ in range(2)]
    assert [command.communicate()[0].split() for command in commands] == [[b"n", b"2"]] * 2


def test_times_are_utc_in_any_zone(log):
    query = "SELECT time, time::TIMESTAMPTZ AS zoned, [time] AS nested FROM events WHERE seq = 5"
    zone = {**os.environ, "TZ": "Asia/Kolkata"}
    printed = subprocess.run([*COMMAND, "sql", log, query, "--json"], env=zone, capture_output=True, text=True).stdout
    assert printed.count('"1970-01-01T00:00:01Z"') == 3
