"""A command's anchor: a Job that owns all its pods, and that ends when the command does, however it does.

The cluster then removes the Job and what it owns, so nothing depends on this machine to clean up. Its pod is also
the listener that shows whether another pod has a network.
"""

import threading
import time
import uuid
from contextlib import suppress
from functools import partial

from evals_dagster.environments.kubernetes import manifests
from evals_dagster.environments.kubernetes.admission import Admission
from evals_dagster.environments.kubernetes.channel import Channel
from evals_dagster.environments.kubernetes.cluster import Cluster, Json, Refusal
from evals_dagster.environments.kubernetes.manifests import PodImage
from evals_dagster.environments.kubernetes.pod import (
    ANSWER_SECONDS,
    START_SECONDS,
    Pod,
    image_id_of,
    state_of,
    termination_message,
)
from evals_dagster.environments.kubernetes.programs import anchor as program
from evals_dagster.environments.kubernetes.programs import command_for
from evals_dagster.errors import InfrastructureError, UsageError

OWNER_LABEL = "evals/anchor"
_CONTAINER = "anchor"


class Anchor:
    def __init__(self, cluster: Cluster, image: PodImage) -> None:
        self.name = f"evals-{uuid.uuid4().hex[:12]}"
        self.image = image
        self.image_id = ""
        self.listener: tuple[str, int, str]
        """Its address, its port and its greeting."""
        self.ended = threading.Event()
        self._cluster = cluster
        self._uid = ""
        self._allowed: dict[str, bool] = {}
        self._channel: Channel | None = None

    def start(self, admission: Admission) -> None:
        cluster, template = self._cluster, self._template()
        # A Job would only keep trying, and tell why in an event.
        trial = partial(cluster.call, "create a pod", cluster.core.create_namespaced_pod, dry_run="All")
        admission.admit(self.name, partial(trial, body=template), self.ended)
        admission.leave(self.name)
        del template["metadata"]["name"]
        job = {
            "template": {key: template[key] for key in ("metadata", "spec")},
            "backoffLimit": 0,
            "ttlSecondsAfterFinished": 0,
            # In case this process is killed while the pod cannot start.
            "activeDeadlineSeconds": START_SECONDS,
        }
        body = {"metadata": {"name": self.name, "labels": template["metadata"]["labels"]}, "spec": job}
        self._uid = cluster.call("create a Job", cluster.batch.create_namespaced_job, body=body)["metadata"][
            "uid"
        ]
        pod = self._pod()
        found = pod.wait(
            lambda now: state_of(now, _CONTAINER).keys() - {"waiting"} and now["status"].get("podIP")
        )
        if ended := state_of(found, _CONTAINER).get("terminated"):
            raise self._lacks_python(termination_message(ended))
        self.image_id = image_id_of(found, _CONTAINER)
        self.listener = (found["status"]["podIP"], program.PORT, self.name)
        self._channel = pod.execute(_CONTAINER, command_for("anchor", "hold"))
        for work in (self._watch, self._ping):
            threading.Thread(target=work, args=[self._channel], daemon=True).start()
        forever = {"spec": {"activeDeadlineSeconds": None}}
        cluster.call("change a Job", cluster.batch.patch_namespaced_job, name=self.name, body=forever)

    def owning(self, manifest: Json) -> Json:
        owner = {"apiVersion": "batch/v1", "kind": "Job", "name": self.name, "uid": self._uid}
        metadata = manifest["metadata"]
        labels = metadata.get("labels", {}) | {OWNER_LABEL: self.name}
        return manifest | {"metadata": metadata | {"labels": labels, "ownerReferences": [owner]}}

    def allows(self, capability: str) -> bool:
        """Whether the namespace admits a container that has it."""
        if capability not in self._allowed:
            cluster, helper = self._cluster, manifests.helper(self.image, [capability])
            body = manifests.pod(f"{self.name}-trial", [helper], None)
            try:
                cluster.call("create a pod", cluster.core.create_namespaced_pod, body=body, dry_run="All")
            except Refusal as refusal:
                if refusal.status not in (400, 403, 409, 422):
                    raise
                # The quota is asked last, so all else has agreed.
                self._allowed[capability] = "quota" in refusal.reason
            else:
                self._allowed[capability] = True
        return self._allowed[capability]

    def close(self) -> None:
        self.ended.set()
        cluster = self._cluster
        # If the cluster is out of reach, the Job ends by itself.
        with suppress(InfrastructureError):
            if self._uid:
                delete = cluster.batch.delete_namespaced_job
                cluster.call("delete a Job", delete, name=self.name, propagation_policy="Background")
                for name in self._pod_names():
                    Pod(cluster, name, self.ended).delete()
        if self._channel:
            self._channel.interrupt()

    def _template(self) -> Json:
        listening = manifests.container(
            _CONTAINER,
            self.image,
            command_for("anchor", "listen", self.name),
            env=[{"name": "POD_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}],
            securityContext=manifests.unprivileged(),
        )
        template = manifests.pod(self.name, [listening], self.image.architecture)
        template["metadata"]["labels"][OWNER_LABEL] = self.name
        return template

    def _pod_names(self) -> list[str]:
        cluster, selector = self._cluster, f"{OWNER_LABEL}={self.name}"
        listed = cluster.call("list pods", cluster.core.list_namespaced_pod, label_selector=selector)
        return [each["metadata"]["name"] for each in listed["items"]]

    def _pod(self) -> Pod:
        deadline = time.monotonic() + ANSWER_SECONDS
        while not (names := self._pod_names()):
            if time.monotonic() > deadline or self.ended.wait(0.1):
                raise InfrastructureError(f"the Job {self.name} got no pod; see `kubectl get events`")
        return Pod(self._cluster, names[0], self.ended)

    def _lacks_python(self, reason: str) -> UsageError:
        return UsageError(
            f"in a cluster, container.image runs the harness's helpers, so {self.image.name} needs "
            f"Python 3.7 or newer as python3; add it ({reason.strip()[-300:]})"
        )

    def _watch(self, channel: Channel) -> None:
        for _ in channel.chunks():
            pass
        self.ended.set()

    def _ping(self, channel: Channel) -> None:
        with suppress(OSError):
            while not self.ended.wait(program.SILENCE_SECONDS / 12):
                channel.send(b".")
        channel.close()
