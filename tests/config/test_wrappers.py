"""A config inside a ConfigMap, Helm values or another file."""

import base64
import gzip
import json
from textwrap import indent

import pytest
from schedlog.scheduler.core.config import ConfigError, parse_config, unwrap_config
from support.configs import problems

A = "partitions:\n  - queues:\n      - name: a\n"
B = A.replace("name: a", "name: b")


def block(key, text, depth=0):
    return indent(f"{key}: |\n{indent(text, '  ')}", " " * depth)


def zipped(text):
    return f"binaryData:\n  queues.yaml.gz: {base64.b64encode(gzip.compress(text.encode())).decode()}\n"


def config_map(name, text=None, key="queues.yaml", more=""):
    return f"---\nkind: ConfigMap\nmetadata: {{name: {name}}}\ndata:\n{more}" + (block(key, text, 2) if text else "")


GROUP_X = "  service.policyGroup: x\n"
HOLDING_A = {
    "bare": A,
    "fragment": block("queues.yaml", A),
    "config map": config_map("any", A) + "---\nkind: Secret\ndata: {password: hunter2}\n",
    "helm": "image: {{ .tag }}\nconfiguration: null\nyunikornDefaults:\n" + block("queues.yaml", A, 2),
    "umbrella chart": "a:\n- b:\n    yunikornDefaults:\n" + block("queues.yaml", A, 6),
    "old chart": block("configuration", A),
    "json": json.dumps({"kind": "List", "items": [{"kind": "ConfigMap", "data": {"queues.yaml": A}}]}),
    "gzip wins": config_map("any", B) + zipped(A),
    "override": config_map("yunikorn-configs", A) + config_map("yunikorn-defaults", B) + zipped(B),
    "override without the key": config_map("yunikorn-defaults", A) + config_map("yunikorn-configs"),
    "policy group": config_map("any", A, "x.yaml", GROUP_X) + block("queues.yaml", B, 2),
    "overridden group": config_map("yunikorn-defaults", A, "x.yaml") + config_map("yunikorn-configs", more=GROUP_X),
    "equal copies": config_map("one", A) + config_map("two", A),
    "wrapped twice": config_map("any", block("queues.yaml", A)),
}  # fmt: skip


@pytest.mark.parametrize("name", HOLDING_A)
def test_the_config_is_found_and_nothing_else_kept(name):
    assert unwrap_config(HOLDING_A[name]) == A
    assert parse_config(HOLDING_A[name]) == parse_config(A)


def test_a_config_map_without_the_key_means_the_default():
    text = config_map("yunikorn-configs", more="  log.level: INFO\n")
    assert unwrap_config(text) == ""
    assert [warning.code for warning in parse_config(text).warnings] == ["default-config"]


@pytest.mark.parametrize("text", ["replicas: 1", "yunikornDefaults: {}", "just words", "queues.yaml: {partitions: []}"])
def test_any_other_file_without_a_config_is_refused(text):
    with pytest.raises(ConfigError):
        unwrap_config(text)


def test_configs_that_differ_are_each_pointed_at():
    assert [each[:2] for each in problems(config_map("one", A) + config_map("two", B))] == [
        ("wrapper", 5),
        ("wrapper", 13),
    ]
    assert problems(block("queues.yaml", A) + block("queues.yaml", B))[0][:2] == ("wrapper", 5)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("wrong", ["a.b", "@b"])
@pytest.mark.parametrize("name", ["bare", "config map", "umbrella chart", "wrapped twice"])
def test_errors_have_the_place_in_the_users_file(name, wrong, newline):
    lines = HOLDING_A[name].replace("- name: a", f"- name: {wrong}").replace("|\n", "|\n\n").split("\n")
    [problem] = problems("\ufeff" + newline.join(lines))
    assert lines[problem.line - 1][problem.column - 1 :] == wrong


def test_an_error_in_packed_text_names_both_lines():
    [problem] = problems(zipped(A.replace("name: a", "name: a.b")))
    assert problem.line == 2
    assert "line 3 of the text" in problem.message


def test_a_broken_config_still_leaves_its_wrapper():
    assert unwrap_config("password: hunter2\n" + block("queues.yaml", "partitions: [\n")) == "partitions: [\n"
