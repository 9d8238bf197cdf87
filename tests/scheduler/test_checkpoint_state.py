"""A checkpoint holds the whole state: folding or deciding on from it equals doing so from event 1."""

import io
import random

import fastavro
import pytest
from msgspec import structs
from schedlog.journal import Checkpoint, open_store, read_cycles
from schedlog.scheduler.core import Engine, Entity, ResourceLayout, UsageTracker, Vector
from schedlog.scheduler.history.checkpoints import CheckpointMaker, checkpoint_schema, state_in
from schedlog.schemas.formats import checkpoint_schema_text
from support.cli import run_cli
from support.simulation.runner import logged_inputs, play_seed
from support.slices import commits, cut


def stored(checkpoint):
    return Checkpoint.read(io.BytesIO(checkpoint.file()), "memory", checkpoint.header.seq)


def contents(state):
    """Lists every field of everything that the state reaches, without using the checkpoint's own conversions."""
    numbers, found = {state: 0}, [state]

    def plain(value):
        if isinstance(value, Entity):
            if numbers.setdefault(value, len(found)) == len(found):
                found.append(value)
            return numbers[value]
        if isinstance(value, Vector | ResourceLayout):
            return structs.astuple(value) if isinstance(value, Vector) else (value.shifts, value.sort_by_name)
        if isinstance(value, dict):
            in_any_order = all(isinstance(each, str | UsageTracker) for each in value.values())
            return [plain(item) for item in (sorted(value.items()) if in_any_order else value.items())]
        return [plain(each) for each in value] if isinstance(value, list | tuple) else value

    return [{name: plain(getattr(entity, name)) for name in type(entity).__match_args__} for entity in found]


def test_the_published_schema_has_every_field_of_the_state():
    assert checkpoint_schema_text() == checkpoint_schema()


@pytest.mark.parametrize("seed", range(6))
def test_going_on_from_a_checkpoint_equals_going_on_from_the_first_event(seed, tmp_path):
    play_seed(seed, tmp_path / "log")
    cycles = list(read_cycles(open_store(tmp_path / "log")))
    cuts = set(random.Random(seed).sample(range(len(cycles) - 1), 4))
    whole, resumed, engine = CheckpointMaker(), CheckpointMaker(), Engine()
    for number, cycle in enumerate(cycles):
        *events, commit = cycle.events()
        assert engine.cycle(commit.time, logged_inputs(events), commit.budget)[:-1] == events
        whole.fold(cycle)
        resumed.fold(cycle)
        if number in cuts:
            checkpoint = stored(resumed.checkpoint(cycle.position))
            assert contents(state_in(checkpoint)) == contents(whole.state)
            resumed, engine = CheckpointMaker(checkpoint), Engine(state_in(checkpoint))
    assert resumed.checkpoint(cycles[-1].position).file() == whole.checkpoint(cycles[-1].position).file()


def test_plain_fastavro_reads_a_checkpoint(tmp_path):
    play_seed(3, log := tmp_path / "log")
    seq = commits(log)[40]
    (file,) = (cut(log, seq, tmp_path / "slice") / "checkpoints").iterdir()
    with file.open("rb") as stream:
        records = list(fastavro.reader(stream, return_record_name=True))
    assert records[0][1]["seq"] == seq and records[1][1]["type"] == "LogOpened"
    assert {"Header", "schedlog.Event", "State", "Node", "Queue"} <= {name for name, _ in records}
    assert run_cli("state", tmp_path / "slice", "--json").json == run_cli("state", log, "--json").json
