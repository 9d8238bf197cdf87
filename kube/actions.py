"""Single changes to the cluster. Each names its object's UID or version, so a late one cannot hit a namesake.

None raises for what the server answers. Each returns an `Outcome`, and is safe to repeat.
"""

import asyncio
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any, Final, TypeAlias

from msgspec import Struct

from .objects import Claim, Pod
from .objects.storage import SELECTED_NODE
from .server import STRATEGIC_MERGE_PATCH, ApiError, ApiServer, Conflict, NotFound, Refused

SEQ_ANNOTATION: Final = "schedlog/seq"
_INVALID: Final = 422


class Done(Struct, frozen=True):
    """The change is made, now or by an earlier attempt."""


class Gone(Struct, frozen=True):
    """The object no longer exists, though another may have its name."""


class Changed(Struct, frozen=True):
    """The pod is not as the caller thought. Decide again from `latest`, which the watch may not have shown yet."""

    latest: Pod


class Denied(Struct, frozen=True):
    """RBAC, a quota, a webhook or validation refused the change, and nothing was changed."""

    message: str


class Unknown(Struct, frozen=True):
    """The server stayed overloaded or out of reach through the retries. The change may have been made all the same."""

    message: str


Outcome: TypeAlias = Done | Gone | Changed | Denied | Unknown


def path_of(target: Pod | Claim) -> str:
    return f"{target.API}/namespaces/{target.metadata.namespace}/{target.PLURAL}/{target.metadata.name}"


class Actions:
    """`no_binds` is set while no bind is under way, so that less urgent writes can keep behind them."""

    def __init__(self, server: ApiServer) -> None:
        self.server = server
        self.no_binds = asyncio.Event()
        self.no_binds.set()
        self._binds = 0
        self._outcomes = server.monitor.counter("actions", "Changes to the cluster.", ["action", "outcome"])

    async def bind(self, pod: Pod, node: str, seq: int) -> Outcome:
        """The server checks nothing about the node, and copies the decision's seq to the pod's annotations.

        `Changed` means that the pod is bound elsewhere, terminating or gated.
        """
        meta = {"name": pod.metadata.name, "uid": pod.metadata.uid, "annotations": {SEQ_ANNOTATION: str(seq)}}
        binding = {"apiVersion": "v1", "kind": "Binding", "metadata": meta, "target": {"kind": "Node", "name": node}}
        self._binds += 1
        self.no_binds.clear()
        try:
            outcome = await self._change(pod, "POST", "/binding", binding)
        finally:
            self._binds -= 1
            if not self._binds:
                self.no_binds.set()
        if isinstance(outcome, Changed) and outcome.latest.spec.node_name == node:
            outcome = Done()  # Only the reply to an earlier attempt was lost.
        return self._counted("bind", outcome)

    async def evict(self, pod: Pod, message: str) -> Outcome:
        """Marks the pod as preempted, so that its Job can excuse the failure, and starts its own grace period.

        After `Done` the pod still takes room, until it ends or is gone.
        """
        mark = _condition(pod, "DisruptionTarget", "True", "PreemptionByScheduler", message)
        patch = {"metadata": {"uid": pod.metadata.uid}, "status": {"conditions": [mark]}}
        outcome = await self._change(pod, "PATCH", "/status", patch)
        if not isinstance(outcome, Gone | Unknown):  # A refused mark must not keep the room from its new owner.
            outcome = await self._delete(pod)
        return self._counted("evict", outcome)

    async def fail(self, pod: Pod, reason: str, message: str) -> Outcome:
        """Ends a pod that is not bound. `Changed` means that it is no longer the version that the caller saw."""
        return self._counted(
            "fail", await self._patch_status(pod, {"phase": "Failed", "reason": reason, "message": message})
        )

    async def mark_unscheduled(self, pod: Pod, reason: str, message: str) -> Outcome:
        """Sets `PodScheduled=False`, on this version of the pod only: it may have been bound since."""
        condition = _condition(pod, "PodScheduled", "False", reason, message)
        return self._counted("condition", await self._patch_status(pod, {"conditions": [condition]}))

    async def create_pause_pod(self, manifest: Mapping[str, Any]) -> Outcome:
        """`Changed` gives the pod that already has the name, which may be that of an earlier attempt."""
        meta = manifest["metadata"]
        pods = f"/api/v1/namespaces/{meta['namespace']}/pods"
        try:
            try:
                await self.server.request("POST", pods, manifest)
                outcome = Done()
            except Conflict as error:
                try:
                    outcome = Changed(await self.server.get(f"{pods}/{meta['name']}", Pod))
                except NotFound:  # Its namesake has just gone, or the conflict was over a ResourceQuota's count.
                    outcome = Unknown(error.message)
        except ApiError as error:
            outcome = _failure(error)
        return self._counted("create-pause-pod", outcome)

    async def delete(self, pod: Pod) -> Outcome:
        """Deletes a pod with its own grace period, and with no mark of preemption. A pause pod goes at once."""
        return self._counted("delete", await self._delete(pod))

    async def select_node(self, claim: Claim, node: str) -> Outcome:
        """Tells the claim's provisioner where to make the volume, unless the claim has changed since it was read.

        The outcome is then `Unknown`, and the watch shows what has become of the claim.
        """
        meta = {"resourceVersion": claim.metadata.resource_version, "annotations": {SELECTED_NODE: node}}
        try:
            await self.server.request("PATCH", path_of(claim), {"metadata": meta})
            outcome = Done()
        except NotFound:
            outcome = Gone()
        except ApiError as error:
            outcome = _failure(error)
        return self._counted("select-node", outcome)

    async def _delete(self, pod: Pod) -> Outcome:
        return await self._change(pod, "DELETE", "", {"preconditions": {"uid": pod.metadata.uid}})

    async def _patch_status(self, pod: Pod, status: Mapping[str, Any]) -> Outcome:
        patch = {"metadata": {"resourceVersion": pod.metadata.resource_version}, "status": status}
        return await self._change(pod, "PATCH", "/status", patch)

    async def _change(self, pod: Pod, method: str, part: str, body: object) -> Outcome:
        content_type = STRATEGIC_MERGE_PATCH if method == "PATCH" else None  # It merges conditions by type.
        try:
            await self.server.request(method, path_of(pod) + part, body, content_type=content_type)
        except ApiError as error:
            # A patch that names another UID is not a conflict to the server, but an attempt to change the UID.
            if isinstance(error, Conflict | NotFound) or error.status == _INVALID:
                return await self._look_again(pod, error)
            return _failure(error)
        return Done()

    async def _look_again(self, pod: Pod, refusal: ApiError) -> Outcome:
        """Finds the cause in the object, since one status stands for several and a webhook may answer with any."""
        try:
            latest = await self.server.get(path_of(pod), Pod)
        except NotFound:
            return Gone()
        except ApiError as error:
            return Unknown(error.message)
        if latest.metadata.uid != pod.metadata.uid:
            return Gone()
        return Changed(latest) if isinstance(refusal, Conflict) else Denied(refusal.message)

    def _counted(self, action: str, outcome: Outcome) -> Outcome:
        self._outcomes.labels(action, type(outcome).__name__.lower()).inc()
        return outcome


def _failure(error: ApiError) -> Denied | Unknown:
    return Denied(error.message) if isinstance(error, Refused | NotFound) else Unknown(error.message)


def _condition(pod: Pod, kind: str, status: str, reason: str, message: str) -> dict[str, str]:
    condition = {"type": kind, "status": status, "reason": reason, "message": message}
    if (old := pod.condition(kind)) is None or old.status != status:
        condition["lastTransitionTime"] = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
    return condition
