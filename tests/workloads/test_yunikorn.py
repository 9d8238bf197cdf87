"""Importing YuniKorn's records and dumps, on a made-up history."""

import gzip
import json
import random
import tracemalloc
from concurrent.futures import ThreadPoolExecutor, wait

import pytest
from schedlog import api
from schedlog.common.errors import SchedlogError
from schedlog.workloads.readers.yunikorn import documents, scratch
from support.data import shared_data
from support.live import logged_events
from support.yunikorn import START, Buffer, Steps, Story, gang_story, serving, usage_of

NODES = {"n1": {"vcore": 2800}, "n2": {"vcore": 2000}}
QUEUE = ({"vcore": 4800}, {"vcore": 700})
USAGE = ({"root": QUEUE, "root.a": QUEUE}, NODES)


@pytest.fixture
def load(tmp_path):
    """Imports documents or bytes, one to a file."""

    def load(*contents):
        folder = tmp_path / str(len(list(tmp_path.iterdir())))
        folder.mkdir()
        for number, document in enumerate(contents):
            (folder / str(number)).write_bytes(
                document if isinstance(document, bytes) else json.dumps(document).encode()
            )
        return api.import_history([folder / str(number) for number in range(len(contents))], folder / "log").written

    return load


def stream(records, instance="one"):
    return "\n".join(map(json.dumps, [{"InstanceUUID": instance}, *records])).encode()


def gaps(log):
    return [(gap.reason, gap.lost) for gap in logged_events(log, "Gap")]


def test_swaps_are_paired_and_marked_from_events_alone(load):
    log = load(gang_story().batch()).log
    assert usage_of(log) == USAGE
    swaps = [(e.key, e.partner_key, e.node, e.inferred) for e in logged_events(log, "ReplacementConfirmed")]
    assert swaps == [("real-1", "ph-1", "n1", True), ("real-2", "ph-2", "n2", True)]
    assert [ask.key for ask in logged_events(log, "AskSubmitted") if ask.placeholder and ask.inferred] == [
        "ph-1",
        "ph-2",
    ]
    assert {app.user for app in logged_events(log, "AppAccepted")} == {"ann"}


@pytest.mark.parametrize("missing", [0, 1])
def test_what_is_allocated_before_its_application_runs_is_a_placeholder(load, missing):
    story = Story()
    story.node("n1")
    story.app("gang")
    story.run("gang", "early", 1000, "n1")
    story.ask("gang", "real", 1000)
    story.charge_node("real", "n1")
    story.say(2, "gang", 1, 206)
    story.allocated("real", "n1")
    log = load(story.batch() | {"HighestID": len(story.records) - 1 + missing}).log
    held = [ask.key for ask in logged_events(log, "AskSubmitted") if ask.placeholder]
    assert held == ([] if missing else ["early"])  # The missing record may be the one that made it Running.


def test_a_reversed_swap_takes_the_placeholder_that_ends_first_unreplaced(load):
    story = Story()
    story.node("n1")
    story.node("n2")
    story.app("gang")
    for key in ("kept", "replaced", "dropped"):
        story.run("gang", key, 1000, "n1")
    story.say(2, "gang", 1, 206)
    story.ask("gang", "stays", 1000)
    story.ask("gang", "moves", 1000)
    story.charge_node("moves", "n2")
    story.confirm_swap("replaced", "stays", "n1")
    story.say(2, "gang", 3, 100, "moves", 1000)
    story.release("dropped")
    log = load(story.batch()).log
    reversals = [(each.key, each.partner_key, each.reason) for each in logged_events(log, "ReplacementReversed")]
    assert reversals == [("moves", "dropped", "ask-withdrawn")]
    assert usage_of(log)[1] == {"n1": {"vcore": 2000}, "n2": {}}


@pytest.mark.parametrize(("cores", "doubts"), [(1000, ["real of gang"]), (2000, [])])
def test_a_withdrawal_beside_a_placeholder_that_fits_may_have_reversed_a_swap(tmp_path, cores, doubts):
    story = Story()
    story.node("n1")
    story.app("gang")
    story.run("gang", "ph", 1000, "n1")
    story.say(2, "gang", 1, 206)
    story.ask("gang", "real", cores)
    story.say(2, "gang", 3, 100, "real", cores)
    story.release("ph")
    (tmp_path / "events").write_bytes(stream(story.records))
    adjusted = api.import_history(tmp_path / "events", tmp_path / "log").adjusted
    assert [example for cause in adjusted.values() for example in cause.examples] == doubts
    assert not logged_events(tmp_path / "log", "ReplacementReversed")


def test_any_mix_order_and_spelling_gives_one_log(load):
    story = gang_story()
    batch, dump = story.batch(), story.dump()
    pretty = b"\xef\xbb\xbf" + json.dumps(batch, indent=2).replace("\n", "\r\n").encode()
    pages = [story.batch(30), dump, story.batch(0, 20), stream(story.records[5:25]), story.batch(20, 35)]
    forms = [[batch, dump], [dump, gzip.compress(pretty)], [stream(story.records), dump, batch, dump], pages]
    forms.append([stream(story.records) + b'\n{"type":2,"obj', dump])
    retyped = [each | {"timestampNano": str(each["timestampNano"])} for each in story.records]
    forms.append([stream(retyped).replace(b'true"', b'true "'), dump])
    assert len({load(*form).head for form in forms}) == 1


@pytest.mark.parametrize("lowest", range(3, 50, 5))
def test_a_dump_seeds_a_history_that_starts_late(load, lowest):
    story = gang_story()
    log = load(story.batch(lowest, lowest=lowest), story.dump()).log
    assert (gaps(log), logged_events(log, "Discrepancy"), usage_of(log)) == ([("overflow", lowest)], [], USAGE)
    assert [queue.max for queue in logged_events(log, "QueueConfigured") if queue.queue == "root.a"] == [
        {"vcore": 12000}
    ]


def test_a_lost_release_is_a_discrepancy_and_is_reconciled(load):
    story = gang_story()
    del story.pods["db-1"]
    log = load(story.batch(), story.dump()).log
    assert [(each.key, each.node) for each in logged_events(log, "Discrepancy")] == [("db-1", "n1")]
    assert usage_of(log)[1]["n1"] == {"vcore": 1800}


@pytest.mark.parametrize("announced", [True, False])
def test_a_new_size_is_a_discrepancy_only_if_usage_did_not_move(load, announced):
    story = gang_story()
    story.pods["db-1"]["resource"]["vcore"] -= 250
    if announced:
        story.say(5, "ann", 2, 603, "root.a", -250)
    log = load(story.batch(), story.dump()).log
    assert len(logged_events(log, "Discrepancy")) == (0 if announced else 1)
    assert usage_of(log)[1]["n1"] == {"vcore": 2550}


def test_an_ask_in_mid_swap_is_no_discrepancy(load):
    story = gang_story()
    story.run("gang", "ph-3", 900, "n2", placeholder=True)
    del story.pods["waiting"]
    log = load(story.batch(), story.dump()).log
    assert not logged_events(log, "Discrepancy")
    assert logged_events(log, "ReplacementStarted")[-1].partner_key == "ph-3"


def test_a_dump_taken_after_the_events_stop_is_a_gap(load):
    story = gang_story()
    batch = story.batch()
    story.say(2, "db", 0, 213)
    story.app("late")
    story.run("late", "late-1", 100, "n2")
    log = load(batch, story.dump()).log
    assert (gaps(log), logged_events(log, "Discrepancy")) == ([("no-events", None)], [])
    assert usage_of(log)[1]["n2"] == {"vcore": 2100}


def test_unknown_codes_are_counted(tmp_path):
    story = gang_story()
    story.say(9, "x", 1, 999)
    (tmp_path / "events").write_bytes(stream(story.records))
    summary = api.import_history(tmp_path / "events", tmp_path / "log")
    assert {cause: each.count for cause, each in summary.skipped.items()} == {
        "unknown code: type 9, change 1, detail 999": 1
    }


@pytest.mark.parametrize("seed", range(8))
def test_a_dump_mends_any_loss_of_records(load, seed):
    story, chance = gang_story(), random.Random(seed)
    kept = [record for record in story.records if chance.random() < 0.75]
    assert usage_of(load(stream(kept), story.dump()).log) == USAGE


def test_a_bad_record_is_refused_by_line(load):
    with pytest.raises(SchedlogError, match=r"line 3: .*timestampNano"):
        load(stream([Story().records[0], {"objectID": "x", "timestampNano": "soon"}]))


def test_a_stream_of_many_blocks_with_a_long_message_and_a_cut_end(tmp_path):
    story = Story()
    for number in range(1500):
        story.node(f"n{number}")
    story.records[2000]["message"] = "x" * 600_000
    text = "".join(json.dumps(record) + "\n" for record in story.records)
    (tmp_path / "stream").write_text(f"HTTP/1.1 200 OK\n\n{text}{text[:30]}")
    summary = api.import_history(tmp_path / "stream", tmp_path / "log")
    assert (summary.nodes, summary.rows) == (1500, len(story.records) + 1)
    assert dict(summary.skipped.items())["cut off at the end of a stream"].count == 1
    (tmp_path / "stream").write_text(text[:-2] + ",}")
    with pytest.raises(SchedlogError, match=f"line {len(story.records)}: not JSON"):
        api.import_history(tmp_path / "stream", tmp_path / "other")


def test_resuming_after_every_record_loses_and_repeats_nothing(tmp_path):
    story, buffer, log = gang_story(), Buffer(capacity=7, cap=3), tmp_path / "log"
    with serving(buffer) as url:
        for record in story.records:
            buffer.records.append(record)
            api.import_history(url, log)
    assert (gaps(log), usage_of(log)) == ([], USAGE)
    assert [e.key for e in logged_events(log, "Allocated")] == ["db-1", "db-2", "ph-1", "ph-2", "real-1", "real-2"]
    assert [e.partner_key for e in logged_events(log, "Allocated") if e.inferred] == ["ph-1", "ph-2"]
    with api.open_log(log) as opened:
        assert opened.audit().ok


def test_a_placeholder_that_was_looked_up_is_swapped_in_a_later_poll(tmp_path):
    story, log = Story(), tmp_path / "log"
    buffer = Buffer()
    story.node("n1")
    story.app("gang")

    def steps():
        story.run("gang", "ph", 2000, "n1", placeholder=True)
        buffer.records, buffer.apps = story.records, story.dump()["applications"]
        yield
        story.ask("gang", "real", 2000)
        story.confirm_swap("ph", "real", "n1")
        yield

    with serving(buffer) as url:
        api.import_history(url, log, follow=True, stop=Steps(steps()))
    assert [(e.key, e.partner_key, e.task_group) for e in logged_events(log, "ReplacementConfirmed")] == [
        ("real", "ph", "workers")
    ]


def test_following_survives_an_outage_an_overflow_and_a_restart(tmp_path):
    story, log = gang_story(), tmp_path / "log"
    buffer = Buffer(story.records[:19], capacity=20, cap=4)
    again = Story(START + 10**12)
    again.node("n1")
    again.app("db")
    again.pods["db-1"] = story.pods["db-1"]
    again.charge_node("db-1", "n1")
    again.allocated("db-1", "n1")

    def steps():
        buffer.status = 503
        yield
        buffer.status, buffer.records, buffer.dump = 200, story.records, story.dump()
        yield
        assert usage_of(log) == USAGE
        buffer.instance, buffer.records, buffer.dump = "two", again.records, again.dump()
        yield
        yield

    with serving(buffer) as url:
        api.import_history(url, log, follow=True, stop=Steps(steps()))
    assert gaps(log) == [("overflow", len(story.records) - 39), ("restart", None)]
    assert (logged_events(log, "Discrepancy"), usage_of(log)[1]) == ([], {"n1": {"vcore": 1000}})
    assert [e.key for e in logged_events(log, "Allocated")].count("db-1") == 1


def test_checkpoint_and_trim_work_beside_a_follower(log_location):
    story = gang_story()
    buffer = Buffer(story.records[:19])

    def upkeep():
        return api.trim(log_location, api.checkpoint(log_location).seq, discard=True)

    def steps():
        with ThreadPoolExecutor() as pool:
            trimming = pool.submit(upkeep)
            while not wait([trimming], 0.05).done:
                yield
        assert trimming.result().dropped
        buffer.records = story.records
        yield

    with serving(buffer) as url:
        api.import_history(url, log_location, follow=True, stop=Steps(steps()))
        assert api.import_history(url, log_location).rows == 0
    with api.open_log(log_location) as log:
        assert log.audit().ok and any(log.events(type="ReplacementConfirmed"))


def test_following_takes_over_from_files(load):
    story = gang_story()
    log = load(story.batch(0, 19) | {"HighestID": 18}).log
    with serving(Buffer(story.records)) as url:
        assert api.import_history(url, log).rows == len(story.records) - 19
    assert usage_of(log) == USAGE


def test_secrets_in_the_url_are_sent_but_never_shown(tmp_path):
    buffer = Buffer(gang_story().records, capacity=20)
    with serving(buffer) as url:
        url = url.replace("//", "//ann:hunter2@") + "/?token=hunter2"
        summary = api.import_history(url, tmp_path / "log")
        buffer.status = 500
        with pytest.raises(SchedlogError, match="switched off") as error:
            api.import_history(url, tmp_path / "other")
    assert buffer.logins == {"Basic YW5uOmh1bnRlcjI="}
    assert "hunter2" not in f"{summary} {error.value} {logged_events(tmp_path / 'log')}"
    assert not (tmp_path / "other").exists()


def test_a_gang_whose_start_was_lost_runs_from_its_first_swap(tmp_path):
    folder = shared_data("yunikorn", "recorded", "overflow")
    api.import_history([folder / "events-batch.json", folder / "dump-end.json"], tmp_path / "log")
    with api.open_log(tmp_path / "log") as log:
        swapped = next(log.events(type="ReplacementConfirmed", app="train"))
        assert log.state(at=api.iso_time(swapped.time))["apps"]["train"]["state"] == "Running"


@pytest.mark.parametrize("seed", range(6))
def test_the_log_is_the_same_however_little_is_held_in_memory(load, monkeypatch, seed):
    story, draw = gang_story(), random.Random(seed)
    lowest = seed * 7
    story.records[lowest:] = [record for record in story.records[lowest:] if not seed or draw.random() < 0.9]
    late = story.batch(lowest) | {"LowestID": lowest}
    files = [late, stream(story.records[lowest + 5 : lowest + 25]), *([story.dump()] if seed % 2 else [])]
    expected = load(*files).head
    monkeypatch.setattr(scratch, "IN_MEMORY", 1 + seed)
    monkeypatch.setattr(scratch, "RECORDS_PER_BLOCK", 3)
    assert load(*files).head == expected


def many_records(count):
    story = Story()
    for number in range(count // 2):
        story.node(f"n{number % 5}")
    return story


@pytest.mark.parametrize("layout", [{}, {"indent": 2}, {"indent": 1, "sort_keys": True}])
def test_a_batch_of_many_blocks_is_read_record_by_record(load, monkeypatch, layout):
    story = many_records(3000)
    text = json.dumps(story.batch(), **layout).encode()
    monkeypatch.setattr(documents, "MAX_TEXT", 10_000)
    assert load(gzip.compress(text + text)).head == load(stream(story.records), story.batch(0, 10)).head
    for cut in (text[: text.rindex(b"]")], text[: text.rindex(b"timestampNano")]):
        with pytest.raises(SchedlogError, match="not JSON"):
            load(cut)
    with pytest.raises(SchedlogError, match=f"line {len(text.splitlines())}: not JSON"):
        load(text[:-1] + b"?")


def test_memory_does_not_grow_with_the_file(load, monkeypatch):
    def peak(count):
        text = json.dumps(many_records(count).batch()).encode()
        tracemalloc.start()
        try:
            load(text)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    monkeypatch.setattr(scratch, "IN_MEMORY", 256)
    peak(2)  # The first import loads modules.
    assert peak(8000) < 1.3 * peak(2000)
