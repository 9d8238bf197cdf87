"""A queue's use against its guarantee and its max, as a bar."""

from typing import Any, Final

from ... import api

_WIDTH: Final = 12


def _stored(vector: dict[str, Any]) -> dict[str, int]:
    return {name: api.parse_amount(name, amount) for name, amount in vector.items()}


def _ceiling(path: str, queues: dict[str, Any]) -> dict[str, int]:
    """The lowest max of the queue and those above it, of which root's is the cluster."""
    ceiling: dict[str, int] = {}
    while path in queues:
        for name, amount in _stored(queues[path]["max"]).items():
            ceiling[name] = min(amount, ceiling.get(name, amount))
        path = path.rpartition(".")[0]
    return ceiling


def _whose_max(path: str, queues: dict[str, Any], name: str, most: int) -> str:
    holder = path
    while _stored(queues[holder]["max"]).get(name) != most:
        holder = holder.rpartition(".")[0]
    return "the cluster" if holder == "root" else "max" if holder == path else f"the max of {holder}"


def usage_bar(path: str, queues: dict[str, Any]) -> str:
    """For the resource that is nearest its max. The bar ends at the max, and `|` stands at the guarantee."""
    used, guaranteed = _stored(queues[path]["allocated"]), _stored(queues[path]["guaranteed"])
    ceiling = _ceiling(path, queues)
    if not (resources := sorted(name for name in ceiling if name in used or name in guaranteed)):
        return ""
    name = max(resources, key=lambda each: used.get(each, 0) / ceiling[each])
    amount, most = used.get(name, 0), ceiling[name]
    filled = _WIDTH if amount >= most else min(_WIDTH - 1, max(amount > 0, round(_WIDTH * amount / most)))
    bar = "█" * filled + "░" * (_WIDTH - filled)
    text = f"{name} {amount / most:.0%} of {_whose_max(path, queues, name, most)}"
    if name not in guaranteed:
        return f"{bar}  {text}"
    at = min(_WIDTH, round(_WIDTH * guaranteed[name] / most))
    return f"{bar[:at]}|{bar[at:]} {text}, {amount / guaranteed[name]:.0%} of guaranteed"
