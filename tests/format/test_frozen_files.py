"""The frozen files never change, and between them they use all of the last released format."""

import hashlib
import json
import shutil
import subprocess

import fastavro
import pytest
from schedlog.schemas.events import EVENT_TYPES
from schedlog.schemas.formats import checkpoint_schema_text, schema_text
from support.data import REPOSITORY
from support.releases import FROZEN

DIGESTS = {
    "0.1.0": "acc7278cd8b180e73ca0cdaadc6748e9cbc17568b0e57624b1ae009bd6ce7f71",
    "0.2.0": "bc24f926b33979fa6d188ca8d780c1fc8b4872eb34def430c4dfa9b2998dbe96",
}
LAST_RELEASE, RELEASED_FORMAT = "0.2.0", 2


def files_in(folder):
    return sorted(file for file in folder.rglob("[!.]*") if file.is_file())


def test_no_frozen_byte_has_changed():
    def digest(folder):
        sums = [f"{hashlib.sha256(f.read_bytes()).hexdigest()} {f.relative_to(folder)}\n" for f in files_in(folder)]
        return hashlib.sha256("".join(sums).encode()).hexdigest()

    assert {folder.name: digest(folder) for folder in FROZEN.iterdir() if folder.is_dir()} == DIGESTS


def test_git_keeps_every_pinned_file_as_it_is(tmp_path):
    def git(*arguments):
        settings = ["-c", "core.autocrlf=true", "-c", f"core.excludesFile={tmp_path / 'personal'}"]
        subprocess.run(["git", *settings, *arguments], cwd=tmp_path / "work", check=True, capture_output=True)

    (tmp_path / "personal").write_text("*.lock\n*.sqlite\n*.key\n*.parquet\nlogs/\n")
    pinned = [file.relative_to(REPOSITORY) for file in [*files_in(FROZEN), *REPOSITORY.glob("schemas/*.avsc")]]
    for name in [*pinned, ".gitattributes", ".gitignore"]:
        (tmp_path / "work" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(REPOSITORY / name, tmp_path / "work" / name)
    git("init")
    git("add", ".")
    git("checkout-index", "--all", f"--prefix={tmp_path}/out/")
    assert [name for name in pinned if (tmp_path / "out" / name).read_bytes() != (REPOSITORY / name).read_bytes()] == []


def records_in(file):
    """By an Avro library alone. A checkpoint's records come with their names."""
    with file.open("rb") as stream:
        yield from fastavro.reader(stream, return_record_name="checkpoints" in file.parts)


@pytest.fixture(scope="module")
def events():
    files = (FROZEN / LAST_RELEASE / "logs").rglob("*.avro")
    return [record for file in files if "checkpoints" not in file.parts for record in records_in(file)]


def record_types(schema):
    """Yields every record that the schema defines, at any depth."""
    if isinstance(schema, list):
        for branch in schema:
            yield from record_types(branch)
    elif isinstance(schema, dict):
        if "fields" in schema:
            yield schema
        inner = [field["type"] for field in schema.get("fields", [])]
        yield from record_types([*inner, schema.get("items"), schema.get("values")])


def unset_fields(schema, named_records):
    """A field that cannot be null counts as set only if it is not zero, false or empty."""
    types = {record["name"]: record for record in record_types(schema)}
    unset = {(name, field["name"]) for name, record in types.items() for field in record["fields"]}

    def visit(avro, value):
        avro = avro[-1] if isinstance(avro, list) else avro
        avro = types.get(avro, {}) if isinstance(avro, str) else avro
        if "fields" in avro:
            for field in avro["fields"]:
                inner = value.get(field["name"])  # An event of an earlier format lacks some.
                if inner or (inner == 0 and isinstance(field["type"], list)):
                    unset.discard((avro["name"], field["name"]))
                    visit(field["type"], inner)
        elif "items" in avro:
            for item in value:
                visit(avro["items"], item)
        elif "values" in avro:
            for item in value.values():
                visit(avro["values"], item)

    for name, record in named_records:
        visit(name, record)
    return unset


def test_every_event_type_is_in_a_frozen_log(events):
    assert {event["type"] for event in events} == EVENT_TYPES.keys()


def test_every_field_is_set_in_a_frozen_log(events):
    assert unset_fields(json.loads(schema_text(RELEASED_FORMAT)), (("Event", event) for event in events)) == set()


def test_every_record_and_field_is_set_in_a_frozen_checkpoint():
    """The retained events have the log's own record, and many kinds of event are never retained."""
    header, event, *state = json.loads(checkpoint_schema_text(RELEASED_FORMAT))
    assert event == json.loads(schema_text(RELEASED_FORMAT))
    files = (FROZEN / LAST_RELEASE / "logs").glob("*/checkpoints/**/*.avro")
    records = [record for file in files for record in records_in(file)]
    assert "schedlog.Event" in dict(records)
    assert unset_fields([header, *state], records) == set()
