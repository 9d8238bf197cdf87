"""Whatever bytes arrive, the writer gets an input or a rejection that it can journal."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from schedlog.schemas.codec import codec_for
from schedlog.schemas.events import AskSubmitted, NodeLeft, NodeRemoved, Rejected
from schedlog.schemas.framing import single_object_frame
from schedlog.schemas.inbound import admit
from schedlog.schemas.rendering import request_bytes

CODEC = codec_for()
FRAME = single_object_frame(CODEC)
ASK = AskSubmitted("a", "k", {"vcore": 1500}, node_selector={"zone": ["a"]}, request_id="r1", sent_at=5)


@pytest.mark.parametrize(
    "raw",
    [
        request_bytes(ASK),
        b"\xef\xbb\xbf" + request_bytes(ASK),
        FRAME + CODEC.encode(ASK),
        b"\0\0\0\0\7" + CODEC.encode(ASK),
    ],
)
def test_every_form_gives_the_same_input(raw):
    assert admit(raw, {b"\0\0\0\0\7": CODEC}.get) == ASK


@pytest.mark.parametrize(
    ("raw", "reason", "cause"),
    [
        (b"", "malformed", "not JSON"),
        (b"[" * 100_000, "malformed", "not JSON"),
        (b" " * 1_000_000, "too-large", "1,000,000 bytes"),
        (b'{"type": "Allocated"}', "malformed", "unknown input"),
        (b'{"type": "NodeRemoved", "node": "\\ud800"}', "malformed", "not JSON"),
        (b'{"type": "NodeAdded", "node": "n", "resources": {"vcore": 1e999}}', "malformed", "vcore"),
        (b'{"type": "NodeAdded", "node": "n", "resources": {"x": 1' + b"0" * 4000 + b"}}", "malformed", "too large"),
        (b"\0\0\0\0\7" + CODEC.encode(ASK), "unknown-schema", "schema"),
        (FRAME + CODEC.encode(NodeLeft("n", "removed")), "malformed", "no input"),
        (FRAME + CODEC.encode(NodeRemoved("n", sent_at=2**62)), "malformed", ""),
        (FRAME + CODEC.encode(NodeRemoved("")), "malformed", "node"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_anything_else_is_rejected_with_its_cause(raw, reason, cause):
    rejected = admit(raw)
    assert (type(rejected), rejected.reason, rejected.original_length) == (Rejected, reason, len(raw))
    assert cause in rejected.text and rejected.original == raw[: 769 * 1024]


def test_a_rejection_keeps_the_id_so_that_its_sender_learns_of_it():
    assert admit(b'{"type": "NodeRemoved", "request_id": "r9"}').request_id == "r9"


@given(st.sampled_from([request_bytes(ASK), FRAME + CODEC.encode(ASK)]), st.data())
def test_damaged_requests_still_give_an_event_that_round_trips(raw, data):
    at = data.draw(st.integers(0, len(raw)))
    event = admit(raw[:at] + data.draw(st.binary(max_size=12)) + raw[at + data.draw(st.integers(0, 3)) :])
    assert CODEC.decode(CODEC.encode(event))[0] == event


@pytest.mark.parametrize("amount", ["true", "[1]", '{"a": 1}', f'"1{" " * 300}"'])
def test_a_remembered_size_lets_no_bad_one_pass(amount):
    line = '{"type": "NodeAdded", "node": "n", "resources": {"memory": %s}}'
    assert admit((line % 1).encode()).resources == {"memory": 1}
    assert admit((line % amount).encode()).text.startswith("resources: memory: ")
