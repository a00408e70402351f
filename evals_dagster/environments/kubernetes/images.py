"""Finds images for pods: in their registries, by digest, or under localhost/ on the nodes. Every call blocks."""

import json
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, suppress
from dataclasses import replace

from evals_dagster.environments.docker.engine import DockerEngine
from evals_dagster.environments.kubernetes import manifests
from evals_dagster.environments.kubernetes.cluster import Json
from evals_dagster.environments.kubernetes.manifests import PodImage
from evals_dagster.environments.kubernetes.pod import (
    Pod,
    has_started,
    image_id_of,
    state_of,
    termination_message,
)
from evals_dagster.environments.kubernetes.registry import ImageUnavailable, look_up
from evals_dagster.environments.specs import ImageInfo
from evals_dagster.errors import InfrastructureError, UsageError
from evals_dagster.spec.services import Source

_ON_NODES = "localhost/"
_ABSENT_PROGRAM = "/evals-absent-program"

StartPod = Callable[[list[Json], bool], AbstractContextManager[Pod]]
"""Takes the containers, and whether they need the tools."""


def locate(name: str, pinned: str | None = None) -> tuple[PodImage, tuple[str, ...]]:
    """The image, and the digests that it is known by. Of one on the nodes, only a pod can tell those."""
    if name.startswith(_ON_NODES):
        return PodImage(name, name, ImageInfo("")), ()
    found = look_up(name)
    if pinned and pinned not in found.digests:
        # Its tag may have moved on.
        with suppress(ImageUnavailable):
            found = look_up(name, pinned)
    info = ImageInfo.of(found.digests[0], found.config)
    return PodImage(name, found.reference, info, found.architecture), found.digests


class Images:
    """Looks each image up once, so that a tag which moves during a command changes nothing."""

    def __init__(self, start_pod: StartPod, id_of_helper: Callable[[str], str | None]) -> None:
        self.by_digest: dict[str, PodImage] = {}
        self._start_pod = start_pod
        self._id_of_helper = id_of_helper
        self._resolved: dict[tuple[str, str | None], str] = {}
        self._of_tasks: dict[str, PodImage] = {}
        self._failures: dict[str, InfrastructureError] = {}
        self._lock = threading.Lock()

    def resolve(self, name: str, pinned: str | None) -> str:
        with self._lock:
            if (name, pinned) not in self._resolved:
                try:
                    image, digests = locate(name, pinned)
                    digests = digests or (self._id_of_helper(name) or self._id_on_nodes(image),)
                except ImageUnavailable as error:
                    raise UsageError(str(error)) from None
                if pinned and pinned not in digests:
                    raise UsageError(
                        f'the image "{name}" is {digests[0]}, but container.digest pins {pinned}; '
                        "push the pinned one, or change the pin"
                    )
                digest = self._resolved[name, pinned] = pinned or digests[0]
                self.by_digest.setdefault(digest, replace(image, info=replace(image.info, digest=digests[0])))
            return self._resolved[name, pinned]

    def inspect(self, source: Source) -> ImageInfo | None:
        with self._lock:
            if source.tag not in self._of_tasks and source.tag not in self._failures:
                try:
                    image, _ = locate(_published_name(source) if source.context else source.tag)
                    image = self._of_tasks[source.tag] = (
                        self._described(image) if image.is_on_nodes else image
                    )
                    self.by_digest[image.info.digest] = image
                except InfrastructureError as error:
                    self._failures[source.tag] = error
            return self._of_tasks[source.tag].info if source.tag in self._of_tasks else None

    def fetch(self, source: Source) -> Iterator[str]:
        """The nodes do the pulling, so this only builds, or looks once more."""
        if source.context:
            yield from self._build_and_push(source)
        with self._lock:
            self._failures.pop(source.tag, None)
        if self.inspect(source) is None:
            failure = self._failures[source.tag]
            if isinstance(failure, ImageUnavailable) and not source.context:
                raise InfrastructureError(f"{failure}; map it to another under terminal.mirrors")
            raise failure

    def _build_and_push(self, source: Source) -> Iterator[str]:
        name = _published_name(source)
        try:
            builder = DockerEngine.connect()
        except UsageError as error:
            raise InfrastructureError(f"a cluster cannot build {name}, and {error}") from None
        with closing(builder):
            if builder.inspect(source) is None:
                yield from builder.fetch(source)
            yield f"pushing {name}"
            builder.push(source.tag, name)

    def _id_on_nodes(self, image: PodImage) -> str:
        identify = manifests.container("identify", image, ["true"], securityContext=manifests.unprivileged())
        with self._start_pod([identify], False) as pod:
            return image_id_of(pod.wait_for(["identify"]), "identify")

    def _described(self, image: PodImage) -> PodImage:
        describe = manifests.with_tools("describe", image, manifests.tool("launch", "describe"))
        # Without an entry point, its arguments are its command, and the runtime says that it cannot find that.
        arguments = {"args": [_ABSENT_PROGRAM], "securityContext": manifests.unprivileged()}
        with self._start_pod([describe, manifests.container("enter", image, None, **arguments)], True) as pod:
            found = pod.wait(
                lambda now: "terminated" in state_of(now, "describe") and has_started(now, "enter")
            )
            if (ended := state_of(found, "describe")["terminated"])["exitCode"]:
                raise ImageUnavailable(
                    f'the image "{image.name}" does not run here: {termination_message(ended)}'
                )
            config = json.loads(pod.log("describe", 1))
        entered = state_of(found, "enter").get("terminated", {})
        has_none = entered.get("reason") == "StartError" and _ABSENT_PROGRAM in termination_message(entered)
        info = ImageInfo.of(image_id_of(found, "describe"), config)
        return replace(image, info=info, hides_entrypoint=not has_none)


def _published_name(source: Source) -> str:
    if not (registry := os.environ.get("EVALS_REGISTRY", "").strip().rstrip("/")):
        raise ImageUnavailable(
            "an image that is built reaches a cluster only through a registry; "
            "set EVALS_REGISTRY to one that you can push to, such as registry.example.org/team"
        )
    return f"{registry.removeprefix('https://').removeprefix('http://')}/{source.tag.removeprefix(_ON_NODES)}"
