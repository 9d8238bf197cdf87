import json
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import fastavro
import pytest
from schedlog import api
from schedlog.journal import DamagedLog, commit_at, open_store
from schedlog.journal.archive import sink
from schedlog.journal.archive.layout import NumberedFiles
from schedlog.journal.archive.objects import LocalObjects
from schedlog.journal.copying import copy_store
from schedlog.journal.vouching import vouched_checkpoint
from schedlog.schemas.events import FormatChanged
from support import journals
from support.cli import run_cli
from support.forgery import write_forged


def stored(log):
    return [cycle.data for cycle in journals.read(log)]


@pytest.fixture
def folder(history, tmp_path, small_files):
    run_cli("copy", history, f"file://{tmp_path}/archive", expect=0)
    return tmp_path / "archive"


def files_of(folder):
    return sorted(folder.glob("events/*/*/*.avro"))


def test_an_archive_is_the_same_log(history, archive, small_files):
    run_cli("copy", history, archive, expect=0)
    assert run_cli("copy", history, archive, "--json", expect=0).json["added"] == 0
    assert stored(archive) == stored(history)
    source, store = open_store(history), open_store(archive)
    assert store.checkpoint_seqs() == source.checkpoint_seqs()
    assert all(vouched_checkpoint(store, seq) for seq in store.checkpoint_seqs())
    for command in ("state", "verify"):
        assert run_cli(command, archive, expect=0).stdout == run_cli(command, history, expect=0).stdout


def test_reading_goes_on_from_any_commit(history, folder):
    store, cycles = open_store(folder), journals.read(history)
    for number, cycle in list(enumerate(cycles))[::7]:
        position = commit_at(store, cycle.last_seq)
        assert position.head == cycle.position.head and store.holds(position)
        assert [each.data for each in store.read(position)] == [each.data for each in cycles[number + 1 :]]


def test_files_end_at_checkpoints_and_open_in_other_readers(history, folder, java_classpath):
    files = files_of(folder)
    assert {seq + 1 for seq in open_store(history).checkpoint_seqs()} <= {int(file.stem) for file in files}
    expected = [(event.seq, event.type) for cycle in journals.read_events(history) for event in cycle]
    records = []
    for path in files:
        with path.open("rb") as file:
            records += fastavro.reader(file)
    assert [(record["seq"], record["type"]) for record in records] == expected
    program = Path(__file__).parents[1] / "journal" / "PrintRecords.java"
    command = ["java", "-XX:TieredStopAtLevel=1", "-cp", java_classpath, program, *files]
    records = map(json.loads, subprocess.check_output(command, text=True).splitlines())
    assert [(record["seq"], record["type"]) for record in records] == expected


def test_a_change_of_format_starts_a_file(tmp_path):
    journals.write(tmp_path / "log", [FormatChanged(journals.wider_schema(), 1)], journals.asks(2))
    run_cli("copy", tmp_path / "log", f"file://{tmp_path}/archive", expect=0)
    assert stored(tmp_path / "archive") == stored(tmp_path / "log") and len(files_of(tmp_path / "archive")) == 2


def swap(files):
    first, second = files[2].read_bytes(), files[3].read_bytes()
    files[2].write_bytes(second), files[3].write_bytes(first)
    return files[2]


def flip(files):
    content = bytearray(files[2].read_bytes())
    content[-200] ^= 4
    files[2].write_bytes(content)
    return files[2]


def remove(index):
    return lambda files: files[index].unlink() or files[index]


@pytest.mark.parametrize("harm", [swap, flip, remove(0), remove(2)], ids=["swap", "flip", "first", "middle"])
def test_damage_is_found_with_its_place_in_spite_of_a_cache(folder, harm):
    query = ("sql", folder, "SELECT count(*) FROM events")
    run_cli(*query, expect=0)
    name = harm(files_of(folder)).name
    assert name in run_cli(*query, expect=2).stderr
    assert name in run_cli("verify", folder, "--chain-only", expect=1).stdout


def test_a_later_layout_asks_for_an_upgrade_and_is_not_called_damage(folder):
    (folder / "schedlog-archive").write_text("schedlog archive 2\nanything\n")
    for command in ("state", "verify"):
        assert "has layout 2" in run_cli(command, folder, expect=2).stderr


def test_a_cache_notices_that_the_newest_file_is_gone(folder):
    query = ("sql", folder, "SELECT count(*) FROM events")
    run_cli(*query, expect=0)
    assert remove(-1)(files_of(folder)).name in run_cli(*query, expect=2).stderr


def test_no_flipped_bit_or_cut_changes_what_is_read(history, folder):
    last, store = files_of(folder)[-1], open_store(folder)
    whole, after = last.read_bytes(), commit_at(store, int(last.stem) - 1)
    expected = [cycle.data for cycle in store.read(after)]
    for at in [*range(60), *range(60, len(whole) - 300, 97), *range(len(whole) - 300, len(whole), 3)]:
        last.write_bytes(whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :])
        try:
            assert [cycle.data for cycle in store.read(after)] == expected  # Deflate has a few unused bits.
        except DamagedLog as damage:
            assert last.name in damage.place
        last.write_bytes(whole[:at])
        with pytest.raises(DamagedLog):
            store.end_position()


def test_a_late_question_fetches_no_early_file(folder, monkeypatch):
    fetched, get = [], LocalObjects.get
    monkeypatch.setattr(LocalObjects, "get", lambda self, name: fetched.append(name) or get(self, name))
    run_cli("state", folder, expect=0)
    early = {str(file.relative_to(folder)) for file in files_of(folder)[1:-4]}
    assert len(early) > 3 and not early & set(fetched)


def test_any_file_is_found_with_a_few_short_listings(tmp_path, monkeypatch):
    objects, seqs = LocalObjects(tmp_path), range(1, 30_000_000, 99_991)
    files = NumberedFiles(objects, "events")
    for seq in seqs:
        (tmp_path / files.name(seq)).parent.mkdir(parents=True)
        (tmp_path / files.name(seq)).touch()
    listed, children = [], objects.children
    monkeypatch.setattr(objects, "children", lambda folder: listed.append(folder) or children(folder))
    for sought in (1, seqs[7] - 1, seqs[7], 10_000_000, 10**30):
        listed.clear()
        assert files.at_or_before(sought) == max(seq for seq in seqs if seq <= sought) and len(listed) <= 6
    assert list(files.starting_at(9_999_999)) == [seq for seq in seqs if seq >= 9_999_999]


class Killed(BaseException):
    """Nothing handles it, so like SIGKILL it lets no further file be written."""


def test_a_copy_that_dies_at_any_step_is_finished_by_the_next(history, tmp_path, monkeypatch):
    create, source, expected = LocalObjects.create, open_store(history), stored(history)
    for steps in range(100):
        url, left = f"file://{tmp_path}/{steps}", iter(range(steps))

        def dying(*arguments, left=left):
            if next(left, None) is None:
                raise Killed
            return create(*arguments)

        with monkeypatch.context() as patch:
            patch.setattr(LocalObjects, "create", dying)
            try:
                copy_store(source, open_store(url))
                break
            except Killed:
                kept = stored(url) if steps else []
        assert kept == expected[: len(kept)]
        copy_store(source, open_store(url))
        assert stored(url) == expected and open_store(url).checkpoint_seqs() == source.checkpoint_seqs()
    assert 6 < steps < 99


def test_a_copier_that_is_overtaken_goes_on(history, archive, tmp_path, monkeypatch):
    early, sync = write_forged(tmp_path / "early", journals.read_events(history)[:5]), sink.ArchiveSink.sync

    def overtaken(self):
        monkeypatch.setattr(sink.ArchiveSink, "sync", sync)
        copy_store(open_store(early), open_store(archive))
        sync(self)

    monkeypatch.setattr(sink.ArchiveSink, "sync", overtaken)
    copy_store(open_store(history), open_store(archive))
    assert stored(archive) == stored(history)


def test_racing_copiers(history, tmp_path, small_files):
    url = f"file://{tmp_path}/archive"
    with ThreadPoolExecutor() as pool:
        heads = {*pool.map(lambda _: copy_store(open_store(history), open_store(url)).head, range(3))}
    assert len(heads) == 1 and stored(url) == stored(history)


def test_a_lost_checkpoint_is_put_back_and_a_changed_one_is_not_copied(history, folder, tmp_path):
    first, second, *_ = sorted(folder.glob("checkpoints/*/*/*.avro"))
    content = first.read_bytes()
    first.unlink()
    run_cli("copy", history, folder, expect=0)
    assert first.read_bytes() == content
    shutil.copy(first, second)
    assert second.name in run_cli("copy", folder, tmp_path / "restored", expect=2).stderr


def test_no_writer_serves_an_archive(folder):
    before = sorted(folder.rglob("*"))
    for location in (folder, f"file://{folder}"):
        assert "is an archive" in run_cli("serve", location, expect=2).stderr
    with pytest.raises(api.SchedlogError, match="is an archive"):
        api.checkpoint(folder)
    assert sorted(folder.rglob("*")) == before


@pytest.mark.parametrize("stored_first", [False, True])
def test_a_restore_that_dies_at_a_checkpoint_is_finished(history, folder, tmp_path, monkeypatch, stored_first):
    source, target = open_store(folder), open_store(tmp_path / "restored")
    put = target.put_checkpoint

    def dying(*arguments):
        if stored_first:
            put(*arguments)
        raise Killed

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(target, "put_checkpoint", dying)
        copy_store(source, target)
    copy_store(source, target)
    assert stored(target.location) == stored(history) and target.checkpoint_seqs() == source.checkpoint_seqs()
