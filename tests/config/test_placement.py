"""Where an application goes, and why."""

import json

import pytest
from msgspec import structs
from schedlog.scheduler.core.apply import apply
from schedlog.scheduler.core.config import builtin_config, parse_config
from schedlog.scheduler.core.placement import identify, place
from schedlog.scheduler.core.state import State
from schedlog.schemas.events import AppSubmitted, QueueConfigured
from support.configs import below_root

OPEN = "submitacl: '*'"
CREATE = "{name: provided, create: true}"
FORCED = {"application.create.force": "true"}


class Cluster:
    def __init__(self, children="", root=OPEN, rules="", config=None):
        self.state = State()
        config = config or parse_config(below_root(children, root, rules))
        self.fold(*config.queues, *config.templates, config.settings)

    def fold(self, *events):
        for event in events:
            apply(self.state, structs.replace(event, seq=self.state.seq + 1))

    def place(self, queue=None, user="ann", **fields):
        placement = place(self.state, AppSubmitted(app="app", user=user, queue=queue, **fields))
        self.fold(*placement.changes)
        return placement

    def outcome(self, *arguments, **fields):
        placement = self.place(*arguments, **fields)
        return placement.queue or placement.steps[-1].outcome


def quota(**amounts):
    return json.dumps({"resources": {name: {"value": value} for name, value in amounts.items()}})


@pytest.mark.parametrize("asked", [None, "root.default", "root.other", "a b"])
def test_without_a_config_one_leaf_takes_all(asked):
    assert Cluster(config=builtin_config()).outcome(asked) == "root.default"


@pytest.mark.parametrize(
    ("asked", "outcome"),
    [
        ("etl", "root.jo_dot_b.etl"),
        ("a.b", "root.jo_dot_b.a_dot_b"),
        ("root.X.y", "root.x.y"),
        ("Root.x", "root.jo_dot_b.root_dot_x"),
        ("root", "root.jo_dot_b.root"),
        ("a b", "bad-name"),
        ("root.", "bad-name"),
        ("\N{KELVIN SIGN}", "bad-name"),
        ("\ud800", "bad-name"),
        (None, "no-queue-asked"),
        ("root" + ".a" * 31, "root" + ".a" * 31),
        ("root" + ".a" * 32, "too-deep"),
        pytest.param("root" + ".a" * 5000, "too-deep", id="thousands of levels"),
        ("root.@Recovery@", "reserved"),
        ("root.@recovery@.a", "reserved"),
    ],
)
def test_provided_below_user(asked, outcome):
    cluster = Cluster(rules="{name: provided, create: true, parent: {name: user, create: true}}")
    assert cluster.outcome(asked, "Jo.B") == outcome


@pytest.mark.parametrize(
    ("rule", "outcome"),
    [
        ("{name: fixed, value: rootless, create: true}", "root.rootless"),
        ("{name: fixed, value: A.b, create: true, parent: {name: fixed, value: root}}", "root.a.b"),
        ("{name: user}", "missing"),
        ("{name: user, create: true, parent: {name: tag, value: team}}", "missing"),
        ("{name: user, create: true, parent: {name: tag, value: Team, create: true}}", "root.first.ann"),
        ("{name: user, create: true, parent: {name: provided}}", "leaf-as-parent"),
        ("{name: tag, value: other}", "no-tag"),
    ],
)
def test_rules(rule, outcome):
    assert Cluster("{name: leaf}", rules=rule).outcome("leaf", tags={"team": "second", "TEAM": "first"}) == outcome


@pytest.mark.parametrize(
    ("screen", "passes"),
    [
        ("{}", True),
        ("{type: Deny}", False),
        ("{users: [garden]}", True),
        ("{users: [gard]}", False),
        ("{users: ['dev*']}", True),
        ("{users: ['^dev']}", False),
        ("{users: ['dev*', '.*']}", False),
        ("{users: [bo], groups: [x, ops]}", True),
        ("{type: deny, groups: ['^o']}", False),
        ("{type: deny, groups: [garden]}", True),
    ],
)
def test_filters(screen, passes):
    cluster = Cluster(rules=f"{{name: user, create: true, filter: {screen}}}")
    assert cluster.outcome(user="garden", groups=["ml", "ops"]) == ("root.garden" if passes else "filtered")


def test_an_acl_of_any_ancestor_admits():
    cluster = Cluster("{name: p, submitacl: ' ops', queues: [{name: q, submitacl: bo}]}", "adminacl: boss", CREATE)
    assert [cluster.outcome("root.p.q", user) for user in ("bo", "boss", "ops", "ann")] == [*["root.p.q"] * 3, "denied"]
    assert cluster.outcome("root.p.q", "ops", groups=["ml"]) == "denied"
    assert [cluster.outcome("root.p.new", user) for user in ("bo", "ops")] == ["denied", "root.p.new"]


@pytest.mark.parametrize(
    ("asked", "why"),
    [("p", "parent"), ("root.leaf.x", "below-leaf"), ("old", "draining"), ("root.old.x", "draining")],
)
def test_a_queue_that_cannot_take_it_is_passed_over(asked, why):
    cluster = Cluster("{name: p, parent: true}, {name: leaf}, {name: default}", rules=f"{CREATE}, {{name: user}}")
    cluster.fold(QueueConfigured("root.old", leaf=False, draining=True))
    placement = cluster.place(asked)
    assert [step.outcome for step in placement.steps] == [why, "missing", "placed"]
    assert (placement.queue, placement.changes) == ("root.default", [])


def test_a_failure_rejects_at_once_unless_the_application_is_forced():
    cluster = Cluster("{name: default}", f"{OPEN}, childtemplate: {{maxapplications: 1}}")
    assert cluster.place("a b").refusal[0] == "placement-failed"
    tags = {**FORCED, "namespace.resourcemaxapps": "3"}
    assert cluster.place("a b", tags=tags).changes == [QueueConfigured("root.@recovery@", dynamic=True)]
    again = cluster.place("gone", tags=tags)
    assert (again.queue, again.changes) == ("root.@recovery@", [])
    assert cluster.outcome("default", tags=tags) == "root.default"


def test_the_fallback_obeys_acls_and_a_refusal_says_why():
    assert Cluster("{name: default}", root="").place("x").refusal == (
        "no-queue",
        "no rule places the application: rule 1 (provided): 'root.x' does not exist, and the rule may not create it; "
        "fallback: no ACL on 'root.default' or above it admits this user",
    )


def test_who_an_application_counts_as():
    assert identify(AppSubmitted(app="a", user="ann")) == ("ann", ["ann"], None)
    assert identify(AppSubmitted(app="a", user="", tags=FORCED)) == ("nobody", ["nogroup"], None)
    for user, tags in [("", None), ("1x", FORCED), ("ann\n", None), ("", {"application.create.force": "yes"})]:
        assert identify(AppSubmitted(app="a", user=user, tags=tags)).refusal[0] == "bad-user"


def test_a_new_leaf_takes_the_nearest_template_whole():
    near = "{resources: {max: {x: 5}}, properties: {application.sort.policy: fair}}"
    root = f"{OPEN}, properties: {{preemption.delay: 1s}}, childtemplate: {{maxapplications: 7}}"
    cluster = Cluster(f"{{name: p, childtemplate: {near}, queues: [{{name: q, parent: true}}]}}", root, CREATE)
    properties = {"application.sort.policy": "fair"}
    assert cluster.place("root.p.q.r.s").changes == [
        QueueConfigured("root.p.q.r", leaf=False, dynamic=True),
        QueueConfigured("root.p.q.r.s", dynamic=True, max={"x": 5}, properties=properties, sort_policy="fair"),
    ]
    assert cluster.place("t").changes == [QueueConfigured("root.t", dynamic=True, max_apps=7)]


def test_tags_overwrite_a_dynamic_leaf_only():
    cluster = Cluster("{name: fixed}", f"{OPEN}, childtemplate: {{resources: {{max: {{x: 5}}}}}}", CREATE)
    tags = {"namespace.resourceguaranteed": quota(x=2), "Namespace.ResourceMaxApps": "4"}
    assert cluster.place("a", tags=tags).changes == [
        QueueConfigured("root.a", dynamic=True, guaranteed={"x": 2}, max_apps=4)
    ]
    assert cluster.place("a", tags=tags).changes == cluster.place("fixed", tags=tags).changes == []
    changes = cluster.place("a", tags={"namespace.resourcequota": quota(x=9, y=0)}).changes
    assert changes == [QueueConfigured("root.a", dynamic=True, max={"x": 9, "y": 0}, max_apps=4)]


@pytest.mark.parametrize(
    "text",
    [
        *("", "{", "null", "0", "-1", "\ud800", "9" * 9000, "[" * 100_000, '{"a":' * 100_000),
        *(quota(x=value) for value in (0, -1, 2**63, 1.5, "1", True)),
        quota(x=1).replace("1", "9" * 9000),
        quota(**{"x" * 300: 1}),
        quota(**{f"x{number}": 1 for number in range(101)}),
    ],
    ids=lambda text: ascii(text[:40]),
)
def test_a_malformed_tag_counts_as_absent(text):
    tags = {"namespace.resourcequota": text, "namespace.resourcemaxapps": text}
    assert Cluster(rules=CREATE).place("a", tags=tags).changes == [QueueConfigured("root.a", dynamic=True)]
