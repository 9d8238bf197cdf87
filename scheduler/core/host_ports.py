"""The ports of a node that work binds, and when two of them clash."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Final, NamedTuple, TypeAlias

from ...schemas.events import HostPort

# A protocol, a number and an address. None stands for "at some address".
Binding: TypeAlias = tuple[str, int, str | None]
_MAX_REMEMBERED: Final = 8_192  # Each running job of a simulated Slurm cluster may have a port of its own.


class Port(NamedTuple):
    """Two clash if their protocols and numbers are equal, and their addresses are equal or either is empty."""

    protocol: str
    number: int
    address: str  # It is empty for every address.

    def __str__(self) -> str:
        return f"{self.address}{':' if self.address else ''}{self.number}/{self.protocol}"

    def rivals(self) -> tuple[Binding, ...]:
        """Returns the `bindings` that clash with this port."""
        protocol, number, address = self
        return ((protocol, number, address), (protocol, number, "")) if address else ((protocol, number, None),)


def ports_of(logged: Iterable[HostPort] | None) -> tuple[Port, ...]:
    """Sorts ports and gives "every address" one spelling, so that equal lists compare equal."""
    if not logged:
        return ()
    ports = {Port(p["protocol"], p["port"], "" if p["address"] == "0.0.0.0" else p["address"]) for p in logged}
    return tuple(sorted(ports))


@lru_cache(maxsize=_MAX_REMEMBERED)
def bindings(ports: tuple[Port, ...]) -> frozenset[Binding]:
    """Returns what the holder of these ports takes, in a form that makes the test for a clash a look-up."""
    return frozenset((protocol, number, at) for protocol, number, address in ports for at in (address, None))


@lru_cache(maxsize=_MAX_REMEMBERED)
def rivals(ports: tuple[Port, ...]) -> frozenset[Binding]:
    """Returns the `bindings` that clash with any of these ports."""
    return frozenset(binding for port in ports for binding in port.rivals())


def first_clash(wanted: tuple[Port, ...], held: tuple[Port, ...]) -> Port | None:
    if rivals(wanted).isdisjoint(taken := bindings(held)):
        return None
    return next(port for port in wanted if not taken.isdisjoint(port.rivals()))
