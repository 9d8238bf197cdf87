"""Collects where a pod may run, in the terms of an ask, and the reasons why it may run nowhere yet."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Final, Protocol

import msgspec
from msgspec import Struct

from ...api import MAX_NAME_CHARS, MAX_PORTS, MAX_TERMS, HostPort, LabelTest
from ..objects.base import NodeSelector, NodeTerm, Requirement
from ..objects.pods import REQUIRED, Affinity, Spread, Toleration
from .selectors import NAME_LABEL, OPERATORS, as_integer, passes

Term = list[LabelTest]
CLOSING_EFFECTS: Final = ("NoSchedule", "NoExecute")

_MOST_BYTES: Final = 256 * 1024  # Well within the size of a request.
_MOST_REASONS: Final = 5


class Placed(Protocol):
    """What a pod's spec and a task group have in common."""

    @property
    def node_selector(self) -> dict[str, str] | None: ...
    @property
    def affinity(self) -> Affinity | None: ...
    @property
    def tolerations(self) -> tuple[Toleration, ...]: ...
    @property
    def topology_spread_constraints(self) -> tuple[Spread, ...]: ...


def label_test(label: str, operator: str, values: Iterable[str] = ()) -> LabelTest:
    return {"label": label, "operator": operator, "values": list(values)}


class Constraints(Struct, gc=False):
    """Each of `holds` starts with the field at fault. `ignored` has the fields and operators that hold nothing."""

    ignored: frozenset[str] = frozenset()
    required_node: str | None = None
    selector: dict[str, list[str]] = {}
    groups: list[list[Term]] = []
    tolerations: list[str] = []
    effects: list[str] = []
    ports: list[HostPort] = []
    holds: list[str] = []

    @property
    def held(self) -> str | None:
        return "; ".join(reason[:MAX_NAME_CHARS] for reason in self.holds[:_MOST_REASONS]) or None

    def fields(self) -> dict[str, Any]:
        """The fields that `AskSubmitted` and `AskUpdated` share."""
        return {
            "required_node": self.required_node,
            "node_selector": self.selector or None,
            "node_terms": self.groups or None,
            "tolerations": self.tolerations or None,
            "tolerated_effects": self.effects or None,
            "ports": self.ports or None,
            "held": self.held if self.holds else None,
        }

    def unmet_by(self, labels: Mapping[str, str], taints: Iterable[str]) -> str | None:
        """Says why a node with these labels and taints will not do."""

        def meets(term: Term) -> bool:
            return all(passes(labels.get(each["label"]), each["operator"], each["values"]) for each in term)

        selected = all(labels.get(label) in values for label, values in self.selector.items())
        if not (selected and all(any(map(meets, group)) for group in self.groups)):
            return "the node's labels do not suit the pod or its volumes"
        for taint in taints:
            named = {"*", taint, taint.partition("=")[0]}
            if named.isdisjoint(self.tolerations) and taint.partition(":")[0] not in self.effects:
                return f"the pod does not tolerate the taint {taint}"
        return None

    def hold(self, field: str, reason: str) -> None:
        if (text := f"{field}: {reason}") not in self.holds[:_MOST_REASONS]:
            self.holds.append(text)

    def unknown(self, field: str, name: str, what: str) -> None:
        if self.ignored.isdisjoint((name, field, field.removeprefix("spec."))):
            self.hold(field, f"schedlog does not know {what}")

    def require(self, terms: list[Term]) -> None:
        """Adds alternatives, of which a node must meet one. With none, no node will do."""
        if len(terms) == 1 and all(test["operator"] == "In" for test in terms[0]):
            for test in terms[0]:
                self._allow_only(test["label"], test["values"])
        elif not terms:
            self.groups.append([[label_test(NAME_LABEL, "DoesNotExist")]])
        elif terms not in self.groups:
            self.groups.append(terms)

    def require_selector(self, field: str, selector: NodeSelector) -> None:
        self.require([tests for term in selector.node_selector_terms if (tests := self._tests(field, term))])

    def add_placement(self, prefix: str, spec: Placed) -> None:
        if spec.node_selector:
            for label, value in spec.node_selector.items():
                self._allow_only(label, [value])
        if spec.tolerations:
            self._tolerate(f"{prefix}.tolerations", spec.tolerations)
        if affinity := spec.affinity:
            if affinity.node_affinity and affinity.node_affinity.required:
                self.require_selector(f"{prefix}.affinity.nodeAffinity", affinity.node_affinity.required)
            for name, peers in (
                ("podAffinity", affinity.pod_affinity),
                ("podAntiAffinity", affinity.pod_anti_affinity),
            ):
                if peers and peers.required:
                    self.hold(f"{prefix}.affinity.{name}.{REQUIRED}", "affinity between pods is not supported")
        for spread in spec.topology_spread_constraints:
            if spread.when_unsatisfiable != "ScheduleAnyway":
                self.hold(f"{prefix}.topologySpreadConstraints", "only ScheduleAnyway is supported, not DoNotSchedule")

    def keep_within_limits(self, prefix: str) -> None:
        """Replaces constraints that no request could carry with a hold."""
        if len(self.ports) > MAX_PORTS:
            self.ports = self.ports[:MAX_PORTS]
            self.hold("spec.containers.ports", f"there are over {MAX_PORTS:,} host ports")
        if not _fit([self.tolerations], self.tolerations):
            self.tolerations = []
            self.hold(f"{prefix}.tolerations", "they are too many or too long")
        if self.selector or self.groups:
            terms = [term for group in self.groups for term in group]
            tests = [(test["label"], test["values"]) for term in terms for test in term] + [*self.selector.items()]
            texts = [text for label, values in tests for text in (label, *values)]
            few = max(map(len, (self.groups, *self.groups, *terms))) <= MAX_TERMS
            if not (few and all(label for label, _ in tests) and _fit([self.selector, self.groups], texts)):
                self.selector, self.groups = {}, []
                self.hold(f"{prefix}.nodeSelector or {prefix}.affinity", "the tests are too many, too long or unnamed")

    def _allow_only(self, label: str, values: Sequence[str]) -> None:
        if common := sorted(set(values).intersection(self.selector.get(label, values))):
            self.selector[label] = common
        else:
            self.require([])

    def _tests(self, field: str, term: NodeTerm) -> Term:
        """Returns no tests for a term that no node meets: an empty one, or one that Kubernetes cannot parse."""
        tests = [self._test(field, each.key, each) for each in term.match_expressions]
        for each in term.match_fields:
            if each.key == "metadata.name":
                tests.append(self._test(field, NAME_LABEL, each))
            else:
                self.unknown(field, each.key, f"the node field {each.key[:80]!r}")
                tests.append(None)
        return [] if None in tests else [test for test in tests if test]

    def _test(self, field: str, label: str, test: Requirement) -> LabelTest | None:
        operator, values = test.operator, test.values
        if operator not in OPERATORS:
            self.unknown(field, operator, f"the operator {operator[:80]!r}")
            return None
        if operator in ("Gt", "Lt"):
            # The bound must also be a valid label value, which has no sign.
            valid = len(values) == 1 and values[0].isdigit() and as_integer(values[0]) is not None
        else:
            valid = bool(values) == (operator in ("In", "NotIn"))
        return label_test(label, operator, values) if valid else None

    def _tolerate(self, field: str, tolerations: Iterable[Toleration]) -> None:
        names: set[str] = set()
        for each in tolerations:
            if each.operator not in ("", "Equal", "Exists"):
                self.unknown(field, each.operator, f"the operator {each.operator[:80]!r}")
            elif each.operator == "Exists" and not each.key and not each.effect:
                names.add("*")
            else:
                for effect in CLOSING_EFFECTS:
                    if each.effect not in ("", effect):
                        continue
                    if each.operator != "Exists":
                        names.add(f"{effect}:{each.key}={each.value}")
                    elif each.key:
                        names.add(f"{effect}:{each.key}")
                    elif effect not in self.effects:
                        self.effects.append(effect)
        self.tolerations = sorted(names)


def _fit(whole: Sequence[Mapping[str, object] | Sequence[object]], texts: Sequence[str]) -> bool:
    return max(map(len, texts), default=0) <= MAX_NAME_CHARS and len(msgspec.json.encode(whole)) <= _MOST_BYTES
