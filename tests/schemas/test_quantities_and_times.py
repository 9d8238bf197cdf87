import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from schedlog.common.times import MAX_TIME_MS, iso_time, parse_time
from schedlog.schemas.quantities import MAX_AMOUNT, format_resources, json_amount, parse_amount, parse_quantity


@pytest.mark.parametrize(
    ("resource", "text", "stored"),
    [
        ("vcore", "2", 2000),
        ("vcore", "1500m", 1500),
        ("vcore", "1k", 1_000_000),
        ("memory", "8Gi", 8 * 2**30),
        ("memory", " 8 G ", 8 * 10**9),
        ("memory", "7Ei", 7 * 2**60),
        ("gpu", "0", 0),
    ],
)
def test_a_quantity_means_the_same_in_yaml_and_json(resource, text, stored):
    assert parse_quantity(resource, text) == parse_amount(resource, text) == stored


@pytest.mark.parametrize(
    ("resource", "value", "stored"), [("vcore", 0.1, 100), ("vcore", "2.5", 2500), ("memory", "1.5Ki", 1536)]
)
def test_only_json_takes_decimals(resource, value, stored):
    assert parse_amount(resource, value) == stored
    with pytest.raises(ValueError, match="whole number"):
        parse_quantity(resource, str(value))


@pytest.mark.parametrize(
    ("resource", "value", "cause"),
    [
        ("memory", "500m", "not a quantity"),
        ("memory", "8GB", "not a quantity"),
        ("memory", "", "not a quantity"),
        ("memory", "8Ei", "too large"),
        ("memory", 0.5, "not a whole number"),
        ("vcore", 0.0001, "thousandths"),
        ("vcore", MAX_AMOUNT, "too large"),
        ("vcore", True, "is a number"),
        ("vcore", float("nan"), "is a number"),
    ],
)
def test_bad_amounts_say_why(resource, value, cause):
    with pytest.raises(ValueError, match=cause):
        parse_amount(resource, value)


@given(st.sampled_from(["vcore", "memory"]), st.integers(-MAX_AMOUNT, MAX_AMOUNT) | st.integers(10**14, 10**16))
def test_amounts_survive_json(resource, stored):
    assert parse_amount(resource, json.loads(json.dumps(json_amount(resource, stored)))) == stored


def test_amounts_for_people():
    assert format_resources({"vcore": 1500, "memory": 8 * 2**30, "gpu": 1000}) == "gpu 1,000, memory 8Gi, vcore 1.5"
    assert format_resources({"vcore": 10_000, "memory": 0}) == "memory 0, vcore 10"


@pytest.mark.parametrize(
    "written", [86400.5, "1970-01-02T00:00:00.5Z", "1970-01-02 00:00:00.500", "1970-01-02t01:00:00.5+01:00"]
)
def test_spellings_of_one_time(written):
    assert parse_time(written) == 86_400_500


@pytest.mark.parametrize("value", [-1, 1.7e12, float("nan"), True, None, "noon", "1969-12-31", "9999-01-01"])
def test_bad_times_are_refused(value):
    with pytest.raises(ValueError, match=r"time|between"):
        parse_time(value)


@given(st.integers(0, MAX_TIME_MS))
def test_times_survive_iso_text(time_ms):
    assert parse_time(iso_time(time_ms)) == time_ms
