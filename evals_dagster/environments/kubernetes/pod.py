"""One pod: waits for it, runs commands in it, and tells why it is gone. Every call here blocks."""

import logging
import re
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress

from evals_dagster.environments.container import STDOUT
from evals_dagster.environments.kubernetes.channel import Channel
from evals_dagster.environments.kubernetes.cluster import Cluster, Json, Refusal
from evals_dagster.environments.kubernetes.registry import ImageUnavailable
from evals_dagster.errors import InfrastructureError
from evals_dagster.printable import printable

START_SECONDS = 1800
"""Time for a new node, and for a large image."""
ANSWER_SECONDS = 120
_PULL_SECONDS = 60
_NOT_PULLED = ("ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName")
_PERMANENT_PULL_ERROR = re.compile(
    r"not found|not present|denied|unauthorized|forbidden|unknown|invalid", re.IGNORECASE
)
_STATUSES = ("initContainerStatuses", "containerStatuses", "ephemeralContainerStatuses")


class PodLost(InfrastructureError):
    """The cluster took the pod away, which is nothing that its agent did."""


class SetUpFailed(InfrastructureError):
    def __init__(self, container: str, output: str) -> None:
        super().__init__(f"the pod's container {container} failed: {output.strip()[-500:]}")
        self.container = container
        self.output = output


class Pod:
    def __init__(self, cluster: Cluster, name: str, abandoned: threading.Event) -> None:
        """Once `abandoned` is set, nothing here waits any longer."""
        self.name = name
        self.cluster = cluster
        self._abandoned = abandoned

    def create(self, manifest: Json) -> None:
        self.cluster.call("create a pod", self.cluster.core.create_namespaced_pod, body=manifest)

    def delete(self) -> None:
        # If the cluster is out of reach, the pod goes with its anchor. A finished attempt is still good.
        with suppress(InfrastructureError):
            delete = self.cluster.core.delete_namespaced_pod
            self.cluster.call("delete a pod", delete, name=self.name, grace_period_seconds=0)

    def read(self) -> Json:
        """Raises PodLost."""
        try:
            found = self.cluster.call("read a pod", self.cluster.core.read_namespaced_pod, name=self.name)
        except Refusal as refusal:
            if refusal.status == 404:
                raise PodLost(f"the pod {self.name} was evicted or deleted while it was in use") from None
            raise
        status = found["status"]
        disruption = _condition(found, "DisruptionTarget", "True")
        if disruption or (status.get("phase") == "Failed" and status.get("reason")):
            why = (disruption or status).get("message") or (disruption or status)["reason"]
            raise PodLost(f"the pod {self.name} was evicted ({why.strip()})")
        if found["metadata"].get("deletionTimestamp"):
            raise PodLost(f"the pod {self.name} was deleted while it was in use")
        return found

    def wait(self, is_ready: Callable[[Json], object]) -> Json:
        """Raises as soon as it is clear that the pod will not get there."""
        began, pause = time.monotonic(), 0.1
        failing_since, has_warned = None, False
        while not is_ready(found := self.read()):
            _raise_if_set_up_failed(found)
            problem = "it is still starting"
            if unscheduled := _condition(found, "PodScheduled", "False"):
                problem = f"no node has room for it: {unscheduled.get('message')}"
                if not has_warned:
                    logging.getLogger(__name__).warning("warning: a pod waits, since %s", printable(problem))
                    has_warned = True
            if unpulled := _pull_failure(found):
                failing_since = failing_since or time.monotonic()
                if _PERMANENT_PULL_ERROR.search(unpulled) or time.monotonic() - failing_since > _PULL_SECONDS:
                    raise ImageUnavailable(unpulled)
            if time.monotonic() - began > START_SECONDS or self._abandoned.wait(pause):
                raise InfrastructureError(f"the pod {self.name} did not start; {problem}")
            pause = min(1.2 * pause, 2)
        return found

    def wait_for(self, names: Sequence[str]) -> Json:
        """Until each of these containers runs or has ended."""
        return self.wait(lambda found: all(has_started(found, name) for name in names))

    def ending_of(self, container: str, seconds: float) -> Json | None:
        """How a container ended, or None if it still runs. The cluster learns of that only after a moment."""
        deadline = time.monotonic() + seconds
        while not (ended := state_of(self.read(), container).get("terminated")):
            if time.monotonic() >= deadline or self._abandoned.wait(0.25):
                return None
        return dict(ended)

    def log(self, container: str, lines: int) -> str:
        read = self.cluster.core.read_namespaced_pod_log
        return self.cluster.text("read a log", read, name=self.name, container=container, tail_lines=lines)

    def execute(
        self, container: str, command: Sequence[str], patience_seconds: float | None = None
    ) -> Channel:
        return Channel(self.cluster.execute(self.name, container, command), patience_seconds)

    def output_of(self, container: str, command: Sequence[str], stdin: bytes) -> bytes:
        """For a short command of the harness's own, which must succeed."""
        output = errors = b""
        try:
            with closing(self.execute(container, command, ANSWER_SECONDS)) as channel:
                with suppress(OSError):
                    channel.send(stdin)
                for stream, chunk in channel.chunks():
                    if stream == STDOUT:
                        output += chunk
                    else:
                        errors += chunk
        except Refusal:
            self.read()
            raise
        if channel.code != 0:
            self.read()
            said = errors.decode(errors="replace") or (channel.status or {}).get("message")
            raise SetUpFailed(container, said or "the connection was lost")
        return output


def status_of(pod: Json, container: str) -> Json:
    return next((status for status in _statuses(pod) if status["name"] == container), {})


def state_of(pod: Json, container: str) -> Json:
    return dict(status_of(pod, container).get("state", {}))


def has_started(pod: Json, container: str) -> bool:
    return bool(state_of(pod, container).keys() & {"running", "terminated"})


def image_id_of(pod: Json, container: str) -> str:
    return str(status_of(pod, container)["imageID"]).rpartition("@")[2]


def termination_message(ended: Json) -> str:
    return str(ended.get("message") or f"{ended.get('reason')}, exit code {ended['exitCode']}")


def _condition(pod: Json, kind: str, value: str) -> Json | None:
    conditions = pod["status"].get("conditions", ())
    return next((each for each in conditions if (each["type"], each["status"]) == (kind, value)), None)


def _raise_if_set_up_failed(pod: Json) -> None:
    for status in pod["status"].get("initContainerStatuses", ()):
        if (ended := status["state"].get("terminated")) and ended["exitCode"]:
            raise SetUpFailed(status["name"], termination_message(ended))
    for name, waiting in _waiting(pod):
        if waiting.get("reason") == "CreateContainerConfigError":
            raise SetUpFailed(name, waiting.get("message", ""))


def _pull_failure(pod: Json) -> str | None:
    for name, waiting in _waiting(pod):
        if waiting.get("reason") in _NOT_PULLED:
            image = status_of(pod, name)["image"]
            remedy = (
                "if its registry wants a login, add an imagePullSecret to the namespace's default account"
            )
            if waiting["reason"] == "ErrImageNeverPull":
                remedy = "no node can pull from localhost/, so name one in a registry, as docs/reference/pods.md shows"
            return f'the image "{image}" cannot be pulled ({waiting.get("message")}); {remedy}'
    return None


def _waiting(pod: Json) -> list[tuple[str, Json]]:
    return [(each["name"], each["state"]["waiting"]) for each in _statuses(pod) if "waiting" in each["state"]]


def _statuses(pod: Json) -> list[Json]:
    return [status for key in _STATUSES for status in pod["status"].get(key, ())]
