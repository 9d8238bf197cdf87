"""Where an ask may run, judged from logged data only: a node's labels and taints, an ask's selector and tolerations."""

from collections.abc import Mapping, Sequence
from typing import Final, NamedTuple


class Constraints(NamedTuple):
    """What an ask demands of a node's labels and taints.

    The indexes use it as a key, so every field must be hashable and in a fixed order.
    """

    selector: tuple[tuple[str, tuple[str, ...]], ...] = ()  # Each label with its allowed values.
    tolerations: tuple[str, ...] = ()

    def unmet_label(self, labels: Mapping[str, str]) -> str | None:
        for label, allowed in self.selector:
            if labels.get(label) not in allowed:
                return label
        return None

    def untolerated(self, taints: Sequence[str]) -> str | None:
        for taint in taints:
            if tolerations_for([taint]).isdisjoint(self.tolerations):
                return taint
        return None


def tolerations_for(taints: Sequence[str]) -> set[str]:
    """A taint is `key` or `key=value`. A toleration names a taint, or a key for any value, or is `*` for all."""
    return {name for taint in taints for name in (taint, taint.partition("=")[0], "*")}


UNCONSTRAINED: Final = Constraints()


def constraints_of(selector: Mapping[str, Sequence[str]] | None, tolerations: Sequence[str] | None) -> Constraints:
    """Sorts a selector and tolerations, so that equal constraints compare equal."""
    if not selector and not tolerations:
        return UNCONSTRAINED
    labels = sorted((label, tuple(sorted(allowed))) for label, allowed in (selector or {}).items())
    return Constraints(tuple(labels), tuple(sorted(tolerations or ())))
