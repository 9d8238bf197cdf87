"""Has a pod's volumes made where it was placed, before it is bound."""

import time
from dataclasses import dataclass, field
from functools import partial
from typing import Final

from ... import api
from ..actions import Done, Outcome
from ..objects import Claim, Pod
from ..objects.storage import SELECTED_NODE
from ..translation import unbound_claims
from .agenda import Item, Kind
from .context import Context

PATIENCE_S: Final = 600


class NoVolume(Exception):
    """The pod must be placed again."""


@dataclass(slots=True)
class _Wait:
    placed_seq: int
    deadline: float
    # The claims that were given the node, each with a version that may still lack the annotation.
    selected: dict[str, str] = field(default_factory=dict[str, str])


class Volumes:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._waits: dict[str, _Wait] = {}

    def forget(self, key: str) -> None:
        self._waits.pop(key, None)

    def are_ready(self, pod: Pod, ask: api.AskView, node: str) -> bool:
        """Selects the node for each unbound claim. Raises NoVolume if a provisioner gives up, or takes too long."""
        context = self._context
        if not (claims := unbound_claims(pod, context.cluster)):
            return True
        wait = self._waits.get(ask.key)
        if wait is None or wait.placed_seq != ask.placed_seq:
            wait = self._waits[ask.key] = _Wait(ask.placed_seq, time.monotonic() + PATIENCE_S)
        if (left_s := wait.deadline - time.monotonic()) <= 0:
            raise NoVolume(f"the claim {claims[0].ref} was not bound in {PATIENCE_S} s")
        for claim in claims:
            if SELECTED_NODE in claim.metadata.annotations:
                wait.selected.setdefault(claim.ref, "")
            elif claim.ref not in wait.selected:
                context.calls.start(ask.key, f"select a node for {claim.ref}", partial(self._select, claim, node, wait))
            elif wait.selected[claim.ref] != claim.metadata.resource_version:
                raise NoVolume(f"the provisioner of the claim {claim.ref} cannot make its volume there")
        context.reporter.waiting(pod, ask.key, f"It has a node, and waits for the volume of {claims[0].ref}.")
        context.agenda.mark_later(Item(Kind.PLACED, ask.key), left_s)
        return False

    async def _select(self, claim: Claim, node: str, wait: _Wait) -> Outcome:
        if isinstance(outcome := await self._context.actions.select_node(claim, node), Done):
            wait.selected[claim.ref] = claim.metadata.resource_version
        return outcome
