"""What all kinds of object share: metadata and selectors."""

import sys
from datetime import datetime
from typing import ClassVar, Final

from msgspec import Struct, field

Quantities = dict[str, str]

# Other annotations may be large or secret, so they are dropped as soon as they are decoded.
_KEPT_ANNOTATIONS: Final = (
    "yunikorn.apache.org/",
    "internal.yunikorn.apache.org/",
    "schedlog",
    "scheduling.",
    "volume.",
    "pv.kubernetes.io/",
    "kubernetes.io/config.mirror",
    "volcano.sh/task-spec",
)


def epoch_ms(moment: datetime | None) -> int:
    """An absent time gives 0, which is before any log."""
    return int(moment.timestamp() * 1000) if moment else 0


class Part(Struct, rename="camel", kw_only=True, omit_defaults=True, gc=False):
    """A piece of an object. Objects form no cycles, so the garbage collector need not walk them."""


class Owner(Part):
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool = False


class Metadata(Part):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    owner_references: tuple[Owner, ...] = ()

    def __post_init__(self) -> None:
        self.namespace = sys.intern(self.namespace)
        if self.annotations:
            self.annotations = {k: v for k, v in self.annotations.items() if k.startswith(_KEPT_ANNOTATIONS)}

    @property
    def controller(self) -> Owner | None:
        return next((owner for owner in self.owner_references if owner.controller), None)


class Object(Struct, rename="camel", gc=False):
    """An object of the API server. `PLURAL` is its resource's name, and `API` the path of its group and version."""

    API: ClassVar[str] = "/api/v1"
    PLURAL: ClassVar[str] = ""

    metadata: Metadata = field(default_factory=Metadata)

    @property
    def ref(self) -> str:
        """`NAMESPACE/NAME`, or the name alone for a kind that has no namespace."""
        meta = self.metadata
        return f"{meta.namespace}/{meta.name}" if meta.namespace else meta.name

    @property
    def created_ms(self) -> int:
        return epoch_ms(self.metadata.creation_timestamp)


class Requirement(Part):
    key: str = ""
    operator: str = ""
    values: tuple[str, ...] = ()


class LabelSelector(Part):
    match_labels: dict[str, str] = {}
    match_expressions: tuple[Requirement, ...] = ()


class NodeTerm(Part):
    match_expressions: tuple[Requirement, ...] = ()
    match_fields: tuple[Requirement, ...] = ()


class NodeSelector(Part):
    node_selector_terms: tuple[NodeTerm, ...] = ()


class Present(Part):
    """A value of which only the presence matters."""
