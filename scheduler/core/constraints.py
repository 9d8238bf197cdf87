"""Where an ask may run, judged from logged data only: a node's labels and taints, and what the ask demands of them."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Final, NamedTuple, TypeAlias

from ...schemas.events import HostPort, LabelTest
from .host_ports import Port, ports_of


@lru_cache(maxsize=16_384)
def integer_in(text: str) -> int | None:
    """Reads a label's value as Kubernetes does for Gt and Lt: an optional sign and digits, within 64 bits."""
    return number if re.fullmatch(r"[+-]?[0-9]+", text) and -(2**63) <= (number := int(text)) < 2**63 else None


class Requirement(NamedTuple):
    """One test of a node's label."""

    label: str
    operator: str
    values: tuple[str, ...]

    def passes(self, labels: Mapping[str, str]) -> bool:
        value = labels.get(self.label)
        if self.operator in ("In", "NotIn"):
            return (value in self.values) == (self.operator == "In")
        if self.operator in ("Exists", "DoesNotExist"):
            return (value is not None) == (self.operator == "Exists")
        if value is None or (number := integer_in(value)) is None or (bound := integer_in(self.values[0])) is None:
            return False
        return number > bound if self.operator == "Gt" else number < bound


# A node meets a group if it passes every test of one of the group's terms.
TermGroup: TypeAlias = tuple[tuple[Requirement, ...], ...]


class Constraints(NamedTuple):
    """What an ask demands of a node's labels, taints and ports.

    The indexes use it as a key, so every field must be hashable and in a fixed order.
    """

    selector: tuple[tuple[str, tuple[str, ...]], ...] = ()  # Each label with its allowed values.
    tolerations: tuple[str, ...] = ()
    terms: tuple[TermGroup, ...] = ()  # A node must meet every group.
    effects: tuple[str, ...] = ()  # Every taint with one of these effects is tolerated.
    ports: tuple[Port, ...] = ()  # What runs on a node decides whether these are free; see `rules/ports.py`.

    def without_ports(self) -> "Constraints":
        """Many jobs may each have a port of their own. This lets them share what depends on labels and taints alone."""
        return Constraints(self.selector, self.tolerations, self.terms, self.effects) if self.ports else self

    def unmet_label(self, labels: Mapping[str, str]) -> str | None:
        for label, allowed in self.selector:
            if labels.get(label) not in allowed:
                return label
        return None

    def unmet_group(self, labels: Mapping[str, str]) -> int | None:
        """Returns the place in `terms` of the first group that the labels do not meet."""
        for at, group in enumerate(self.terms):
            if not any(all(test.passes(labels) for test in term) for term in group):
                return at
        return None

    def selects(self, labels: Mapping[str, str]) -> bool:
        return self.unmet_label(labels) is None and (not self.terms or self.unmet_group(labels) is None)

    def untolerated(self, taints: Sequence[str]) -> str | None:
        for taint in taints:
            if tolerations_for([taint]).isdisjoint(self.tolerations) and effect_of(taint) not in self.effects:
                return taint
        return None


def tolerations_for(taints: Sequence[str]) -> set[str]:
    """A taint is `key` or `key=value`. A toleration names a taint, or a key for any value, or is `*` for all."""
    return {name for taint in taints for name in (taint, taint.partition("=")[0], "*")}


def effect_of(taint: str) -> str | None:
    """A taint's key may begin with an effect, as in `NoSchedule:gpu=true`."""
    effect, colon, _ = taint.partition("=")[0].partition(":")
    return effect if colon else None


UNCONSTRAINED: Final = Constraints()


def constraints_of(
    selector: Mapping[str, Sequence[str]] | None,
    tolerations: Sequence[str] | None,
    terms: Sequence[Sequence[Sequence[LabelTest]]] | None = None,
    effects: Sequence[str] | None = None,
    ports: Sequence[HostPort] | None = None,
) -> Constraints:
    """Sorts every part, so that equal constraints compare equal."""
    if not (selector or tolerations or terms or effects or ports):
        return UNCONSTRAINED
    labels = sorted((label, tuple(sorted(allowed))) for label, allowed in (selector or {}).items())
    groups = tuple(sorted(map(_group_of, terms))) if terms else ()
    return Constraints(
        tuple(labels), tuple(sorted(tolerations or ())), groups, tuple(sorted(effects or ())), ports_of(ports)
    )


def _group_of(terms: Sequence[Sequence[LabelTest]]) -> TermGroup:
    """Leaves out a term with no tests, which in Kubernetes matches no node."""

    def requirement(test: LabelTest) -> Requirement:
        return Requirement(test["label"], test["operator"], tuple(sorted(test["values"])))

    return tuple(sorted(tuple(sorted(map(requirement, term))) for term in terms if term))
