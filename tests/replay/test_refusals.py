"""A refusal must not be a way to make a valid request vanish, and a client's garbage must not spoil a proof."""

import codecs
import json

import pytest
from schedlog.journal.kafka.clients import MAX_RECORD_BYTES
from schedlog.scheduler.core import actions
from schedlog.scheduler.core.engine import Engine
from schedlog.scheduler.core.intake.checks import names_in
from schedlog.scheduler.core.recorder import Recorder
from schedlog.scheduler.driver.admission import admit
from schedlog.schemas.codec import codec_for
from schedlog.schemas.events import AppSubmitted, AskSubmitted, Ignored, LogOpened, NodeAdded, Rejected
from schedlog.schemas.formats import opening, schema_text
from schedlog.schemas.framing import confluent_frame, single_object_frame
from schedlog.schemas.rendering import quoting, request_bytes
from schedlog.schemas.requests import MAX_REQUEST_BYTES
from support.cli import run_cli
from support.forgery import first_of, unproven, write_forged

ASK = AskSubmitted("a", "k", {"vcore": 1000}, request_id="r")
JSON, AVRO = request_bytes(ASK), codec_for().encode(ASK)
FRAME, REGISTERED = single_object_frame(codec_for()), confluent_frame(7)
PAD = "x" * 70_000
LONG_ASK = AskSubmitted("a", "k", {"vcore": 1}, tags={"pad": PAD})
CONFIG = f"# {PAD}\npartitions: [{{name: default, queues: [{{name: root}}]}}]"
BACKOFF = "partitions: [{name: d, queues: [{name: root, properties: {application.unschedasks.backoff.delay: 1ms}}]}]"


def line(kind, **fields):
    return json.dumps({"type": kind, **fields}).encode()


@pytest.fixture
def served(tmp_path):
    """A live log with a cycle for each entry. Bytes are answered as a writer would, and an event is journaled."""

    def write(*entries, opened=None):
        engine, known = Engine(), {REGISTERED: codec_for()}.get
        cycles = [engine.cycle(0, [opened or opening("wall"), NodeAdded("n", {"vcore": 9000}), AppSubmitted("a", "u")])]
        for entry in entries:
            given = admit(entry, known, engine.state.request_seqs) if isinstance(entry, bytes) else entry
            cycles.append(engine.cycle(1, [given]))
        return write_forged(tmp_path / "log", cycles)

    return write


def changed(event, **fields):
    for name, value in fields.items():
        setattr(event, name, value)
    return event


def cut(refusal):
    """The refusal as release 0.1.0 quoted it."""
    return changed(refusal, original=refusal.original[: 64 * 1024])


def set_aside(request, **fields):
    original = b'{"set_aside":' + request_bytes(request) + b"}"
    return changed(quoting(Rejected, original, "engine-fault", "It failed.", **names_in(request)), **fields)


HONEST = {
    "not JSON": [b"\xff", b"", b"[1]"],
    "no request, and its repeat": [line("Coffee", request_id="r")] * 2,
    "one that looks set aside": [b'{"set_aside":' + JSON + b"}"],
    "bad Avro": [FRAME + b"junk", FRAME + AVRO + b"!", REGISTERED + AVRO[:-3]],
    "unknown schemas": [b"\xc3\x01" + bytes(20), confluent_frame(9) + b"junk"],
    "long garbage": [PAD.encode(), b"[" * 200_000, bytes(800_000), b"{]" + bytes(70_000), FRAME + PAD.encode()],
    "long and invalid only at its end": [request_bytes(LONG_ASK)[:-1], FRAME + codec_for().encode(LONG_ASK) + b"!"],
    "long and refused by the engine": [line("AskSubmitted", app="none", key="k", resources={}, tags={"pad": PAD})],
    "too large": [JSON.ljust(MAX_REQUEST_BYTES + 1), JSON.ljust(800_000), JSON.rjust(800_000)],
    "too large only as JSON": [FRAME + codec_for().encode(AppSubmitted("a", "u", tags={"pad": "\1" * 140_000}))],
    "a long repeat": [line("AppSubmitted", app="b", user="u", request_id="r", tags={"pad": PAD})] * 2,
    "a long config twice": [line("ConfigLoaded", text=CONFIG, actor="ann")] * 2,
    "refused before the engine": [
        line("AppSubmitted", app="b", user="u", gang_style="firm"),
        line("ConfigLoaded", text=BACKOFF),
    ],
    "another library's words": [changed(admit(b"{"), text="not JSON: unexpected end")],
}


@pytest.mark.parametrize("entries", HONEST.values(), ids=HONEST)
def test_honest_refusals_are_proven(served, entries):
    log = served(*entries)
    assert run_cli("events", log, "--type", "Rejected,Ignored", "--json").json_lines
    assert run_cli("verify", log, "--json", expect=0).json["refusals_taken_as_given"] == 0


FORGED = {
    "a byte order mark": quoting(Rejected, codecs.BOM_UTF8 + JSON, "malformed", "No."),
    "a scenario's time": quoting(Rejected, JSON[:-1] + b',"at":1}', "malformed", "No."),
    "Avro": quoting(Rejected, FRAME + AVRO, "malformed", "No."),
    "Avro of a known schema": quoting(Rejected, FRAME + AVRO, "unknown-schema", "No."),
    "a rule that does not apply": quoting(Rejected, JSON, "unknown-gang-style", "No.", **names_in(ASK)),
    "a repeat of nothing": quoting(Ignored, b"?", "duplicate-request", "No.", request_id="r", cause_seq=2),
    "an id that would silence its request": changed(admit(b"?"), request_id="r"),
    "such an id on long garbage": changed(admit(PAD.encode()), request_id="r"),
    "the engine's reason": changed(admit(b"?"), reason="unknown-app"),
    "too large at one byte": changed(admit(b"?"), reason="too-large"),
    "too large by its own word": changed(admit(JSON.ljust(800_000)), original=JSON),
    "too large at the limit": quoting(Rejected, JSON.ljust(MAX_REQUEST_BYTES), "too-large", "No."),
    "an id on what is too large": changed(admit(JSON.ljust(800_000)), request_id="r"),
    "long Avro": quoting(Rejected, FRAME + codec_for().encode(LONG_ASK), "malformed", "No."),
    "long and no repeat": quoting(Ignored, request_bytes(LONG_ASK), "duplicate-request", "No."),
    "a name": changed(admit(b"?"), app="a"),
    "garbage set aside": quoting(Rejected, b'{"set_aside":1}', "engine-fault", "It failed."),
    "set aside under another id": set_aside(ASK, request_id="other"),
}


@pytest.mark.parametrize("refusal", FORGED.values(), ids=FORGED)
def test_a_refusal_that_no_writer_makes_fails(served, refusal):
    verdict = run_cli("verify", served(refusal), "--no-strict", "--json", expect=1).json
    assert verdict["findings"][0]["seq"] == refusal.seq


DOUBTFUL = {
    "set aside": (set_aside(ASK), "does not fail on it"),
    "long and set aside": (set_aside(LONG_ASK), "does not fail on it"),
    "cut and set aside": (cut(set_aside(LONG_ASK)), "only the start"),
    "cut and called too large": (cut(admit(JSON.ljust(800_000))), "only the start"),
    "cut in its padding": (cut(admit(JSON.rjust(800_000))), "only the start"),
    "cut Avro": (cut(quoting(Rejected, FRAME + codec_for().encode(LONG_ASK), "malformed", "No.")), "only the start"),
    "cut and no repeat": (cut(quoting(Ignored, request_bytes(LONG_ASK), "duplicate-request", "No.")), "only the start"),
}


@pytest.mark.parametrize(("entry", "why"), DOUBTFUL.values(), ids=DOUBTFUL)
def test_a_refusal_that_may_hide_a_request_is_not_proven(served, entry, why):
    report = unproven(served(entry))
    assert why in report and "1 refusal" in report


def test_a_long_first_request_that_brought_in_the_builtin_config_is_no_fault(tmp_path):
    events = Engine().cycle(0, [opening("wall"), LONG_ASK])
    run_cli("verify", write_forged(tmp_path / "whole", [events]), expect=0)
    cut(first_of([events], Rejected))
    assert "only the start" in unproven(write_forged(tmp_path / "cut", [events]))


def test_a_cut_quote_of_the_config_in_force_or_of_garbage_is_proven(tmp_path):
    engine, load = Engine(), line("ConfigLoaded", text=CONFIG)
    cycles = [engine.cycle(0, [opening("wall"), admit(load)]), engine.cycle(1, [admit(load), admit(PAD.encode())])]
    cut(first_of(cycles, Ignored))
    cut(first_of(cycles, Rejected))
    run_cli("verify", write_forged(tmp_path / "log", cycles), expect=0)


def test_an_unknown_schema_id_is_named_and_leaves_doubt_only_in_format_1(served, tmp_path):
    log = served(confluent_frame(9) + AVRO)
    assert "not proven that the refusal was right" in run_cli("verify", log, expect=0).stdout
    log.rename(tmp_path / "later")
    earlier = confluent_frame(9) + codec_for(schema_text(1)).encode(ASK)
    assert "schema id" in unproven(served(earlier, opened=LogOpened(schema_text(1), 1, "wall", "decided")))


def test_the_longest_refusal_fits_a_kafka_record():
    names = dict.fromkeys(("request_type", "request_id", "app", "key", "node", "signer"), "😀" * 1024)
    refusal = quoting(Rejected, bytes(MAX_RECORD_BYTES), "too-large", "😀" * 100_000, **names)
    assert MAX_REQUEST_BYTES < len(refusal.original) < len(codec_for().encode(refusal)) < MAX_RECORD_BYTES


def test_a_valid_request_may_be_cut_anywhere(served):
    tail = (
        '", "é😀": "\\ud83d\\ude00\\n"}, "priority": -10, "sent_at": 1.5e+3, "node": null, "originator": true}'.encode()
    )
    start = line("AskSubmitted", app="a", key="k", resources={}, tags={"pad": ""})[:-3]
    requests = [start.ljust(64 * 1024 - kept, b"x") + tail for kept in range(len(tail))]
    assert type(admit(requests[0])) is AskSubmitted
    log = served(*(cut(quoting(Rejected, request, "malformed", "No.")) for request in requests))
    assert run_cli("verify", log, "--json", expect=3).json["refusals_taken_as_given"] == len(requests)


def test_a_request_that_this_release_fails_on_too_was_rightly_set_aside(served, monkeypatch):
    log = served(set_aside(ASK), line("AskSubmitted", app="a", key="next", resources={"vcore": 9}))
    decide = Recorder.decide

    def faulty(self, event):
        decide(self, event)
        assert (event.type, getattr(event, "key", None)) != ("Allocated", "k")

    monkeypatch.setattr(Recorder, "decide", faulty)
    assert "fails on it too" in run_cli("verify", log, expect=0).stdout


def test_a_request_that_livelocks_this_release_was_rightly_set_aside(served, monkeypatch):
    def in_circles(recorder, ask, node, *_):
        actions.reserve(recorder, ask, node)
        actions.unreserve(recorder, ask, "displaced")

    log = served(set_aside(ASK))
    monkeypatch.setattr(actions, "allocate", in_circles)
    assert "fails on it too" in run_cli("verify", log, expect=0).stdout
    monkeypatch.setattr("schedlog.scheduler.driver.livelock.MAX_REPEATS", 10**6)
    assert "does not fail on it" in run_cli("verify", log, expect=3).stdout


def test_an_earlier_writer_did_not_know_a_later_schema(served):
    refusal = quoting(Rejected, FRAME + AVRO, "unknown-schema", "No.")
    run_cli("verify", served(refusal, opened=LogOpened(schema_text(1), 1, "wall", "decided")), expect=0)
