"""Each way in which a config is refused, with the nearest config that is accepted."""

import base64
import gzip
import pickle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from schedlog.scheduler.core.config import ConfigError, parse_config
from support.configs import below_root, partition, problems

WRONG_AND_RIGHT = [
    ("syntax", below_root("{name: a, @}"), "maxApplications: 1", "maxapplications: 1"),
    ("syntax", below_root("{name: a, @}"), "name: b", "parent: on"),
    ("syntax", below_root("{name: a, parent: @}"), "y", "Yes"),
    ("syntax", below_root("{name: a, parent: '@'}"), "true", "yes"),
    ("syntax", below_root("{name: a, maxapplications: @}"), "1.5", "0"),
    ("syntax", below_root("{name: a, maxapplications: @}"), "-1", "+1"),
    ("syntax", below_root("{name: a, maxapplications: @}"), str(2**63), str(2**63 - 1)),
    ("syntax", below_root("{name: a, resources: {max: @}}"), "{vcore: [1]}", "{vcore: 1}"),
    ("syntax", below_root("{name: @}"), "[a]", "a"),
    ("syntax", partition("queues: [], nodesortpolicy: @"), "fair", "{type: fair}"),
    ("syntax", partition("queues: []") + "\n---\n@", "a: b", ""),
    ("no-partition", "partitions: [@]", "", "{queues: []}"),
    ("dup-partition", "partitions: [{queues: []}, {name: @, queues: []}]", "DEFAULT", "gpu"),
    ("no-queues", partition("queues: @"), "null", "[]"),
    ("root-resources", below_root("", "resources: {max: @}"), "{}", "null"),
    ("queue-name", below_root("{name: @}"), "a.b", "a_b"),
    ("queue-name", below_root("{name: @}"), "a" * 65, "a" * 64),
    ("queue-name", below_root("{name: @}"), "\N{KELVIN SIGN}", "K"),
    ("queue-name", below_root("{name: @}"), "'@Recovery@'", "'@rescue@'"),
    ("queue-name", below_root("{name: @}"), "~", "'null'"),
    ("dup-queue", below_root("{name: a}, {name: @}"), "A", "b"),
    ("acl", below_root("{name: a, submitacl: '@'}"), "a b ", "a b"),
    ("acl", below_root("{name: a, adminacl: '@'}"), "a  b", " b"),
    ("quantity", below_root("{name: a, resources: {max: {memory: @}}}"), "8Ei", "7Ei"),
    ("quantity", below_root("{name: a, resources: {max: {memory: @}}}"), "500m", "500M"),
    ("quantity", below_root("{name: a, resources: {max: {memory: @}}}"), "null", "0"),
    ("quantity", below_root("{name: a, parent: @, childtemplate: {resources: {max: {x: 1.5}}}}"), "true", "false"),
    ("guaranteed-over-max", below_root("{name: a, resources: {max: {x: 1}, guaranteed: {@: 2}}}"), "x", "y"),
    (
        "max-over-parent",
        below_root(
            "{name: a, resources: {max: {x: 2}}, queues: [{name: b, queues: [{name: c, resources: {max: {x: @}}}]}]}"
        ),
        "3",
        "2",
    ),
    *(
        (
            "children-guaranteed",
            below_root(
                "{name: a, resources: {" + key + ": {x: @}}, queues: [{name: b, resources: {guaranteed: {x: 1}}},"
                " {name: c, resources: {guaranteed: {x: 0}}, queues: [{name: d, resources: {guaranteed: {x: 2}}}]}]}"
            ),
            "2",
            "3",
        )
        for key in ("max", "guaranteed")
    ),
    ("maxapps", below_root("{name: a, maxapplications: @}", "maxapplications: 2"), "3", "2"),
    ("maxapps", below_root("{name: a, maxapplications: @}", "maxapplications: 2"), "null", "1"),
    ("node-sort", partition("queues: [], nodesortpolicy: {type: @}"), "Fair", "''"),
    *(
        ("node-sort", partition("queues: [], nodesortpolicy: {resourceweights: {x: 1, y: @}}"), weight, "0")
        for weight in ("-1", ".nan", ".inf", "1e-30")
    ),
    (
        "limit-partition",
        partition(
            "limits: [{users: [a], maxapplications: 1}], queues: [{name: root, limits: [{users: [@], maxapplications: 1}]}]"  # noqa: E501
        ),
        "b",
        "a",
    ),
    ("limit-nobody", below_root("", "limits: [{users: [@], maxapplications: 1}]"), "", "a"),
    ("limit-name", below_root("", "limits: [{@: [a/b], maxapplications: 1}]"), "groups", "users"),
    ("limit-dup", below_root("", "limits: [{users: [a, @], maxapplications: 1}]"), "a", "A"),
    ("limit-order", below_root("", "limits: [{users: [@], maxapplications: 1}]"), "'*', a", "a, '*'"),
    ("limit-lone-wildcard", below_root("", "limits: [{groups: [@], maxapplications: 1}]"), "'*'", "a, '*'"),
    ("limit-empty", below_root("", "limits: [{users: [a], maxapplications: @}]"), "0", "1"),
    ("limit-empty", below_root("", "limits: [{users: [a], maxapplications: 1, maxresources: {@}}]"), "x: 0", ""),
    ("limit-over-queue", below_root("", "maxapplications: 1, limits: [{users: [a], maxapplications: @}]"), "2", "1"),
    (
        "limit-over-queue",
        below_root("{name: a, resources: {max: {x: 1}}, limits: [{users: [a], maxresources: {x: @}}]}"),
        "2",
        "1",
    ),
    *(
        (
            "limit-over-ancestor",
            below_root(
                "{name: a, limits: [{@}]}",
                "limits: [{users: [bo], maxresources: {x: 9}}, {users: ['*'], maxapplications: 5}]",
            ),
            wrong,
            right,
        )
        for wrong, right in [
            ("users: [ann], maxresources: {x: 1}", "users: [bo], maxresources: {x: 1}"),
            ("users: [ann], maxapplications: 6", "users: [ann], maxapplications: 5"),
            ("users: [bo], maxresources: {x: 10}", "groups: [bo], maxresources: {x: 10}"),
        ]
    ),
    *(
        (code, partition("queues: [{name: a}, {name: p, queues: [{name: q}]}], placementrules: [@]"), wrong, right)
        for code, wrong, right in [
            ("rule-name", "{name: user, parent: {name: test}}", "{name: user, parent: {name: USER}}"),
            ("rule-value", "{name: tag}", "{name: tag, value: t}"),
            ("rule-value", "{name: fixed, value: p..q}", "{name: fixed, value: P.q}"),
            ("rule-value", "{name: fixed, value: root.a, parent: {name: user}}", "{name: fixed, value: root.a}"),
            ("rule-filter", "{name: user, filter: {type: block}}", "{name: user, filter: {type: Deny}}"),
            ("rule-filter", "{name: user, filter: {users: ['*']}}", "{name: user, filter: {users: ['*', a]}}"),
            ("rule-filter", "{name: user, filter: {users: ['(?=a)']}}", "{name: user, filter: {users: ['(?i)a']}}"),
            ("rule-filter", "{name: user, filter: {groups: [a/b]}}", "{name: user, filter: {users: [a/b]}}"),
            ("rule-target", "{name: fixed, value: p}", "{name: user, parent: {name: fixed, value: p}}"),
            ("rule-target", "{name: user, parent: {name: fixed, value: a}}", "{name: fixed, value: a}"),
            ("rule-target", "{name: fixed, value: new}", "{name: fixed, value: rootless, create: true}"),
            ("rule-target", "{name: fixed, value: a.b, create: yes}", "{name: fixed, value: p.b, create: yes}"),
        ]
    ),
]


@pytest.mark.parametrize(("code", "text", "wrong", "right"), WRONG_AND_RIGHT)
def test_one_mistake_gives_one_error(code, text, wrong, right):
    assert [problem.code for problem in problems(text.replace("@", wrong))] == [code]
    assert parse_config(text.replace("@", right)).queues[0].queue == "root"


def test_every_error_comes_at_once_in_document_order():
    text = """\
partitions:
  - placementrules: [{name: nope}]
    queues:
      - name: a.b
        resources: {max: {vcore: 1.5}}
        maxApplications: 3
  - name: other
"""
    with pytest.raises(ConfigError) as caught:
        parse_config(text)
    error = caught.value
    assert [problem[:3] for problem in error.problems] == [
        ("rule-name", 2, 29),
        ("queue-name", 4, 15),
        ("quantity", 5, 34),
        ("syntax", 6, 9),
        ("no-queues", 7, 5),
    ]
    assert error.code == "rule-name"
    assert "line 6, column 9: a queue has no key 'maxApplications'; did you mean maxapplications?" in str(error)
    assert pickle.loads(pickle.dumps(error)).problems == error.problems


def test_an_unquoted_star_is_explained():
    assert 'put * in quotes: "*"' in problems(below_root("", "submitacl: *"))[0].message


def test_the_message_stays_short_however_many_errors_there_are():
    error = ConfigError(problems(below_root(", ".join(f"{{name: q.{n}{'x' * 200}}}" for n in range(2000)))))
    assert len(error.problems) == 2000
    assert len(str(error)) < 50_000


def _aliases(first, next_one, count):
    return f"a0: &a0 {first}\n" + "".join(
        f"a{n + 1}: &a{n + 1} {next_one.replace('@', f'*a{n}')}\n" for n in range(count)
    )


def _nested_queues(levels):
    return below_root("{name: a, queues: [" * (levels - 1) + "]}" * (levels - 1))


def _many(form, count):
    return ", ".join(form.replace("@", str(number)) for number in range(count))


HOSTILE = {
    "alias bomb": ("too-large", _aliases("[x]", "[@, @, @, @]", 40)),
    "merge bomb": ("too-large", _aliases("{x: y}", "{<<: [@, @, @]}", 40)),
    "long text bomb": ("too-large", _aliases("x" * 100_000, "[@, @]", 10)),
    "depth by aliases": ("too-large", _aliases("[x]", "[@]", 200)),
    "flow depth": ("too-large", "[" * 1_000_000),
    "block depth": ("too-large", "- " * 1_000_000),
    "recursive alias": ("syntax", "partitions: &a [*a]"),
    "gzip bomb": ("too-large", "queues.yaml.gz: " + base64.b64encode(gzip.compress(b" " * 20_000_000)).decode()),
    "cut gzip": ("wrapper", "queues.yaml.gz: " + base64.b64encode(gzip.compress(b"partitions: []")[:-9]).decode()),
    "huge file": ("too-large", "#" * 5_000_000),
    "huge config": ("too-large", partition("queues: []") + "\n" + "#" * 800_000),
    "huge quantity": ("too-large", below_root("{name: a, resources: {max: {x: " + "9" * 9000 + "}}}")),
    "huge count": ("syntax", below_root("{name: a, maxapplications: " + "9" * 9000 + "}")),
    "huge weight": ("syntax", partition("queues: [], nodesortpolicy: {resourceweights: {x: 1e999999999}}")),
    "huge pattern": ("rule-filter", below_root("", rules=r"{name: user, filter: {users: ['\pL{999}']}}")),
    "surrogate": ("syntax", below_root("{name: \ud800}")),
    "escaped surrogate": ("syntax", below_root('{name: "\\ud800"}')),
    "nul": ("syntax", "partitions: \0"),
    "tag that is no UTF-8": ("syntax", "partitions: !%ED%A0%80 a"),
    "tag directives": ("syntax", "%TAG !a! b\n---\npartitions: []"),
    "deep tree": ("too-large", _nested_queues(33)),
    "many rules": ("too-large", partition(f"queues: [], placementrules: [{_many('{name: user}', 501)}]")),
    "many types": ("too-large", below_root(f"{{name: a, resources: {{max: {{{_many('x@: 1', 101)}}}}}}}")),
    "inherited bulk": ("too-large", below_root(_many("{name: q@}", 1000), f"properties: {{a: {'x' * 30_000}}}")),
    "many wrappers": ("too-large", "".join(f"{' ' * n}queues.yaml: |\n" for n in range(9))),
}  # fmt: skip


@pytest.mark.parametrize("name", HOSTILE)
def test_hostile_text_is_refused(name):
    code, text = HOSTILE[name]
    assert problems(text)[0].code == code


def test_the_deepest_tree_loads():
    assert parse_config(_nested_queues(32)).queues[-1].queue.count(".") == 31


PIECES = [
    *"[]{},:-#&*!|>?'\"\n\t\r ",
    "",
    "null",
    "<<: ",
    "&a ",
    "*a",
    "é",
    "\x85",
    "9" * 30,
    "name",
    "queues",
    "---\n",
]


@settings(derandomize=True, max_examples=400, deadline=None, database=None)
@given(st.sampled_from(WRONG_AND_RIGHT), st.lists(st.tuples(st.integers(0, 300), st.sampled_from(PIECES)), max_size=3))
def test_damaged_text_loads_or_is_refused_with_a_place(case, edits):
    text = case[1].replace("@", case[3])
    for offset, piece in edits:
        text = text[: offset % len(text)] + piece + text[offset % len(text) + 1 :]
    try:
        assert parse_config(text).queues[0].queue == "root"
    except ConfigError as error:
        assert all(problem.line > 0 and problem.column > 0 for problem in error.problems)
