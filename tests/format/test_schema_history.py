"""The schema only grows, so that a reader of any format reads the records of any other (FULL_TRANSITIVE)."""

import hashlib
import io
import json
from itertools import combinations

import fastavro
import pytest
from schedlog.schemas.formats import FORMAT, schema_text
from support.data import REPOSITORY
from support.releases import FROZEN

RELEASED = {
    "event-1.avsc": "2fb49ea450b2fcd7f4fb64f4214fe5ecab80368dd44f1bc7757cb1fc7f1d20e3",
    "event-2.avsc": "fa3dfd4740547dfe97a2e414f58a74a249c6e0fd539e3c2fc9c541211685e77f",
    "checkpoint-2.avsc": "fc8278878c9b82b5b79b852c65497b06b39d5522a710f01ddea55ae51d521223",
}
HEADER = [
    ("seq", "long"),
    ("time", {"type": "long", "logicalType": "timestamp-millis"}),
    ("type", "string"),
    ("text", ["null", "string"]),
]


def history():
    return [json.loads(schema_text(version)) for version in range(1, FORMAT + 1)]


def optional(name, avro_type="string"):
    return {"name": name, "type": ["null", avro_type], "default": None}


def is_optional(field):
    return isinstance(field["type"], list) and field.get("default", "none") is None


def unreadable_types(schema, place):
    """Flink, Spark, DuckDB and ClickHouse each mishandle enums or wider unions."""
    if isinstance(schema, list):
        if len(schema) != 2 or schema[0] != "null":
            yield f"{place} is a union other than null and one type"
        yield from unreadable_types(schema[-1], place)
    elif isinstance(schema, dict):
        if schema["type"] == "enum":
            yield f"{place} is an enum"
        yield from unreadable_types(schema.get("items") or schema.get("values"), place)
        for field in schema.get("fields", []):
            yield from unreadable_types(field["type"], f"{place}.{field['name']}")


def breaking_changes(old, new, place):
    """Stricter than Avro, whose rules overlook a changed unit, default or order."""
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for branches in zip(old, new, strict=True):
            yield from breaking_changes(*branches, place)
    elif isinstance(old, dict) and isinstance(new, dict):
        for key in (old.keys() | new.keys()) - {"doc", "fields"}:
            yield from breaking_changes(old.get(key, "unset"), new.get(key, "unset"), place)
        before, after = old.get("fields", []), new.get("fields", [])
        yield from (f"{place}.{field['name']} is gone" for field in before[len(after) :])
        for fields in zip(before, after, strict=False):
            yield from breaking_changes(*fields, f"{place}.{fields[0]['name']}")
        yield from (f"{place}.{f['name']} is new and not optional" for f in after[len(before) :] if not is_optional(f))
    elif old != new:
        yield f"{place} is changed"


def faults(schemas):
    for schema in schemas:
        if [(field["name"], field["type"]) for field in schema["fields"][:4]] != HEADER:
            yield "the first four fields are changed"
        yield from unreadable_types(schema, "Event")
    for old, new in combinations(schemas, 2):
        yield from breaking_changes(old, new, "Event")
        if len(new["fields"]) <= len(old["fields"]):
            yield "no column is added, so a record would not tell its format"


def test_each_format_has_its_file_and_a_released_one_never_changes():
    files = {file.name: hashlib.sha256(file.read_bytes()).hexdigest() for file in REPOSITORY.glob("schemas/*.avsc")}
    events = {f"event-{version}.avsc" for version in range(1, FORMAT + 1)}
    assert files.keys() == events | {f"checkpoint-{version}.avsc" for version in range(2, FORMAT + 1)}
    assert files.items() >= RELEASED.items()


def test_the_history_is_compatible():
    assert list(faults(history())) == []


def field(schema, *path):
    found = next(each for each in schema["fields"] if each["name"] == path[0])
    return field(found["type"][1], *path[1:]) if path[1:] else found


def members(schema, name):
    return field(schema, name)["type"][1]["fields"]


def next_schema():
    schema = history()[-1]
    schema["fields"].append(optional("extra"))
    return schema


def test_optional_fields_may_be_appended_and_avro_then_reads_both_ways():
    old, new = history()[-1], next_schema()
    members(new, "ask").append(optional("gpu_share", "double"))
    field(new, "app")["doc"] = "A better explanation."
    assert list(faults([*history(), new])) == []
    segment = FROZEN / "0.1.0" / "logs" / "wall" / f"{1:020}.avro"
    as_old, as_new = (list(fastavro.reader(io.BytesIO(segment.read_bytes()), schema)) for schema in (old, new))
    fastavro.writer(written := io.BytesIO(), new, [record | {"extra": "x"} for record in as_new])
    assert list(fastavro.reader(io.BytesIO(written.getvalue()), old)) == as_old


MICROS = {"type": "long", "logicalType": "timestamp-micros"}
ENUM = {"type": "enum", "name": "Colour", "symbols": ["RED"]}


@pytest.mark.parametrize(
    "change, fault",
    [
        (lambda s: s["fields"].append({"name": "x", "type": "long"}), "Event.x is new and not optional"),
        (lambda s: s["fields"].append({"name": "x", "type": ["null", "long"]}), "Event.x is new and not optional"),
        (lambda s: members(s, "ask").append({"name": "x", "type": "long"}), "Event.ask.x is new and not optional"),
        (lambda s: members(s, "amounts").pop(2), "Event.amounts.target is"),
        (lambda s: s["fields"].insert(4, optional("x")), "Event.app is changed"),
        (lambda s: field(s, "user").update(name="owner"), "Event.user is changed"),
        (lambda s: field(s, "app").pop("default"), "Event.app is changed"),
        (lambda s: field(s, "ask", "priority").update(type=["null", "double"]), "Event.ask.priority is changed"),
        (lambda s: field(s, "resources")["type"][1].update(values="double"), "Event.resources is changed"),
        (lambda s: field(s, "deadline").update(type=["null", MICROS]), "Event.deadline is changed"),
        (lambda s: field(s, "ask")["type"][1].update(name="Wish"), "Event.ask is changed"),
        (lambda s: s.update(namespace="other"), "Event is changed"),
        (lambda s: field(s, "time").update(type=MICROS), "the first four fields"),
        (lambda s: field(s, "key")["type"].append("long"), "Event.key is a union"),
        (lambda s: s["fields"].append(optional("x", {"type": "array", "items": ENUM})), "Event.x is an enum"),
        (lambda s: s["fields"].pop(), "no column is added"),
    ],
)
def test_an_incompatible_change_is_found(change, fault):
    change(schema := next_schema())
    assert fault in "\n".join(faults([*history(), schema]))
