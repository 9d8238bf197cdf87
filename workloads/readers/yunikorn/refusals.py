"""Says what an older YuniKorn recorded that no log can be made from."""

from ....common.errors import SchedlogError


def events_of_1_4(evidence: str) -> SchedlogError:
    return SchedlogError(
        f"The events of YuniKorn 1.4 cannot be imported ({evidence}). That release names each allocation by a random "
        "UUID, which no event links to its ask or its node. Import a file with a state dump alone, or the events of "
        "YuniKorn 1.5 or later."
    )


def repeated_ask(app: str, key: str) -> SchedlogError:
    return SchedlogError(
        f"The ask {key} of {app} is for several allocations, which YuniKorn allowed up to 1.5. It cannot be imported, "
        "because a log has one allocation for each ask, and YuniKorn's events do not say how many were asked for."
    )
