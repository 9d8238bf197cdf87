"""Finds pods by the names that the log uses: keys, applications and placeholders."""

from collections.abc import Collection, Iterator

from ..cluster import Cluster, has_ended, is_ours
from ..objects import Pod
from ..settings import Settings
from ..translation import identity_of, placeholder_key, pod_key


def claimed_placeholder(pod: Pod) -> str | None:
    return placeholder_key(pod) if is_ours(pod) else None


class _Groups:
    """Puts each key in at most one group."""

    def __init__(self) -> None:
        self._group_of: dict[str, str] = {}
        self._keys: dict[str, dict[str, None]] = {}

    def keys_in(self, group: str) -> Collection[str]:
        return self._keys.get(group, ())

    def move(self, key: str, group: str | None) -> list[str]:
        """Returns the groups that have changed."""
        if (old := self._group_of.get(key)) == group:
            return []
        if old is not None:
            del self._group_of[key], self._keys[old][key]
            if not self._keys[old]:
                del self._keys[old]
        if group is not None:
            self._group_of[key] = group
            self._keys.setdefault(group, {})[key] = None
        return [each for each in (old, group) if each is not None]


class Roster:
    def __init__(self, cluster: Cluster, settings: Settings) -> None:
        self._cluster, self._settings = cluster, settings
        self._apps, self._placeholders = _Groups(), _Groups()

    def pod(self, key: str) -> Pod | None:
        ref, _, uid = key.rpartition("/")
        pod = self._cluster.pods.get(ref)
        return pod if pod and pod.metadata.uid == uid else None

    def members(self, app: str) -> Iterator[Pod]:
        """Yields the pods that name an application and have not ended. Not all of them may have a right to it."""
        return filter(None, map(self.pod, self._apps.keys_in(app)))

    def claimants(self, placeholder: str) -> list[Pod]:
        """Returns the pods that say that they are a placeholder's pause pod."""
        return [pod for key in self._placeholders.keys_in(placeholder) if (pod := self.pod(key))]

    def update(self, pod: Pod, exists: bool) -> tuple[list[str], list[str]]:
        """Takes in a pod's latest version. Returns the applications and the placeholders that gained or lost it."""
        placeholder = claimed_placeholder(pod) if exists else None
        is_member = exists and is_ours(pod) and not placeholder and not has_ended(pod)
        app = identity_of(pod, self._cluster, self._settings).app if is_member else None
        key = pod_key(pod)
        return self._apps.move(key, app), self._placeholders.move(key, placeholder)
