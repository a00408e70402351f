"""Takes a pod off the network, and shows that it is off by trying the anchor's listener. Every call here blocks.

Many clusters accept a NetworkPolicy and enforce none. So where the namespace allows NET_ADMIN, the pod's helper
switches its links off, which works under any network plugin. Elsewhere a policy must do it.
"""

import json
import time
from typing import Any

from evals_dagster.environments.kubernetes.anchor import OWNER_LABEL, Anchor
from evals_dagster.environments.kubernetes.cluster import Json, Refusal
from evals_dagster.environments.kubernetes.manifests import HELPER
from evals_dagster.environments.kubernetes.pod import Pod
from evals_dagster.environments.kubernetes.programs import command_for
from evals_dagster.errors import InfrastructureError, UsageError

_LABEL = "evals/network"
# A network plugin applies a change within moments, but not at once.
_SETTLING_SECONDS = 10
_REMEDY = "let it allow the capability NET_ADMIN, as docs/reference/pods.md shows"


class Isolation:
    def __init__(self, pod: Pod, anchor: Anchor) -> None:
        self._pod = pod
        self._anchor = anchor
        self._saved: Json | None = None

    def cut(self, *, for_good: bool) -> None:
        """Raises UsageError unless the pod is then shown to have no network."""
        if self._anchor.allows("NET_ADMIN"):
            answer = self._ask(cut=True, for_good=for_good)
            self._saved = answer["saved"]
            if answer["reaches"] or answer["has_link"]:
                raise self._refusal(
                    "its links stay on when they are switched off", "use another node runtime"
                )
            return
        if not self._wait_for_listener(reachable=True):
            # A listener that nobody reaches would pass any pod.
            raise self._refusal("it cannot reach the listener that would show that", _REMEDY)
        self._apply_policy()
        if not self._wait_for_listener(reachable=False):
            raise self._refusal(
                "it still reaches our listener, so the cluster enforces no NetworkPolicy", _REMEDY
            )

    def restore(self) -> None:
        if self._saved:
            self._ask(restore=self._saved)
            return
        self._label(None)
        if not self._wait_for_listener(reachable=True):
            raise InfrastructureError(f"the pod {self._pod.name} did not get its network back")

    def _ask(self, **request: Any) -> Json:
        line = json.dumps(request | {"listener": self._anchor.listener}).encode() + b"\n"
        return dict(json.loads(self._pod.output_of(HELPER, command_for("network"), line)))

    def _wait_for_listener(self, *, reachable: bool) -> bool:
        """Whether the listener becomes reachable, or unreachable, in time."""
        deadline = time.monotonic() + _SETTLING_SECONDS
        while self._ask()["reaches"] != reachable:
            if time.monotonic() > deadline:
                return False
            time.sleep(0.5)
        if self._anchor.ended.is_set():
            raise InfrastructureError(f"the Job {self._anchor.name}, which holds the listener, has ended")
        return True

    def _apply_policy(self) -> None:
        cluster, name = self._pod.cluster, self._anchor.name
        selector = {"matchLabels": {OWNER_LABEL: name, _LABEL: "none"}}
        policy = {
            "metadata": {"name": name},
            "spec": {"podSelector": selector, "policyTypes": ["Ingress", "Egress"]},
        }
        try:
            create = cluster.networking.create_namespaced_network_policy
            cluster.call("create a NetworkPolicy", create, body=self._anchor.owning(policy))
        except Refusal as refusal:
            if refusal.status != 409:  # An earlier pod has made it.
                raise
        labels = self._label("none")["metadata"]["labels"]
        # Policies add up, so another could open a way that the listener does not lie on.
        for other in cluster.call("list policies", cluster.networking.list_namespaced_network_policy)[
            "items"
        ]:
            may_select = other["spec"].get("podSelector", {}).get("matchLabels", {}).items() <= labels.items()
            if may_select and other["spec"].get("egress"):
                raise self._refusal(f'the NetworkPolicy "{other["metadata"]["name"]}" lets it out', _REMEDY)

    def _label(self, value: str | None) -> Json:
        cluster, change = self._pod.cluster, {"metadata": {"labels": {_LABEL: value}}}
        return cluster.call(
            "label a pod", cluster.core.patch_namespaced_pod, name=self._pod.name, body=change
        )

    def _refusal(self, reason: str, remedy: str) -> UsageError:
        namespace = self._pod.cluster.namespace
        return UsageError(
            f'a pod in the namespace "{namespace}" must have no network, but {reason}; {remedy}'
        )
