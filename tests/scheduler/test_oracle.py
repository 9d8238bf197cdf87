"""Outcomes recorded from Apache YuniKorn: the same scenario must reach the same state."""

import json

import pytest
from support.cli import run_cli
from support.data import shared_data

FILES = sorted(shared_data("oracle").glob("*.jsonl"))
CASES = [json.loads(line) for path in FILES for line in path.read_text().splitlines()]
UNSTATED = {"asks": {"node": None, "reserved_node": None, "release_requested": None}}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_reaches_the_recorded_state(case, tmp_path):
    for checkpoint in case["expect"]:
        lines = case["scenario"][: checkpoint["after_line"]]
        scenario, log = tmp_path / f"{len(lines)}.jsonl", tmp_path / str(len(lines))
        scenario.write_text("\n".join(map(json.dumps, lines)))
        run_cli("run", scenario, "--log", log, "--json", expect=0)
        actual = run_cli("state", log, "--json", expect=0).json
        for section, recorded in checkpoint["state"].items():
            if section != "queues":
                assert set(actual[section]) == set(recorded), (len(lines), section)
            for name, fields in recorded.items():
                for field, value in {**UNSTATED.get(section, {}), **fields}.items():
                    assert actual[section][name][field] == value, (len(lines), name, field)
    run_cli("verify", log, "--json", expect=0)
