"""The result of reading a config."""

from typing import Final

from msgspec import Struct

from ....schemas.settings import LimitSet, PartitionConfigured, PlacementRule, QueueConfigured, TemplateSet
from .problems import Problem

DEFAULT_NODE_WEIGHTS: Final = {"memory": 1, "vcore": 1}


class PartitionConfig(Struct):
    """One partition, as unstamped events. Parents come before their children; `partitions` names all in the file."""

    settings: PartitionConfigured
    queues: list[QueueConfigured]
    templates: list[TemplateSet] = []
    limits: list[LimitSet] = []
    warnings: list[Problem] = []
    partitions: list[str] = []


def plain_rule(name: str, value: str = "") -> PlacementRule:
    """Returns a rule that has no filter and creates nothing."""
    return PlacementRule(
        name=name,
        value=value,
        create=False,
        deny=False,
        filtered=False,
        filter_users=[],
        filter_groups=[],
        user_pattern=None,
        group_pattern=None,
    )
