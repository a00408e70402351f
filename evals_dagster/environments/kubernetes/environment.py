"""An environment as one pod: its containers, and a helper that holds the network and relays the gateway."""

import threading
import uuid
from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import asynccontextmanager, closing, suppress
from dataclasses import replace
from functools import partial

from evals_dagster import limits
from evals_dagster.environments.base import Server
from evals_dagster.environments.errors import EngineRefused, FilesUnavailable
from evals_dagster.environments.kubernetes import manifests
from evals_dagster.environments.kubernetes.admission import Admission
from evals_dagster.environments.kubernetes.anchor import Anchor
from evals_dagster.environments.kubernetes.cluster import Cluster, Json
from evals_dagster.environments.kubernetes.container import PodContainer
from evals_dagster.environments.kubernetes.isolation import Isolation
from evals_dagster.environments.kubernetes.manifests import HELPER, PACKER, PodImage, PodPlan
from evals_dagster.environments.kubernetes.pod import (
    Pod,
    PodLost,
    SetUpFailed,
    has_started,
    image_id_of,
    state_of,
    termination_message,
)
from evals_dagster.environments.specs import IDLE, ROOT, ContainerSpec, EnvironmentSpec
from evals_dagster.environments.supervised import SUPERVISOR_COMMAND, supervise
from evals_dagster.environments.worker import Worker
from evals_dagster.errors import InfrastructureError, UsageError
from evals_dagster.spec.files import Tree
from evals_dagster.spec.services import MAIN

_NETWORKS = ("none", "bridge")
_HOSTS = "etc/hosts"


class PodEnvironment:
    def __init__(self, cluster: Cluster, admission: Admission, spec: EnvironmentSpec) -> None:
        for network in (spec.network, *spec.later_networks):
            if network not in _NETWORKS:
                raise UsageError(
                    f'a pod cannot join the network "{network}"; under terminal, choose none or bridge, '
                    "which is the cluster's own"
                )
        self.network = "bridge"
        self._spec = spec
        self._admission = admission
        self._worker = Worker()
        self._abandoned = threading.Event()
        self.pod = Pod(cluster, f"evals-{uuid.uuid4().hex}", self._abandoned)
        self.containers = {
            each.name: PodContainer(
                self.pod, self._worker, MAIN if each.name == MAIN else f"service-{n}", each
            )
            for n, each in enumerate(spec.containers)
        }
        self._added: list[PodContainer] = []
        self._anchor: Anchor
        self._images: Mapping[str, PodImage]
        self._isolation: Isolation

    async def create(self, anchor: Anchor, images: Mapping[str, PodImage], held: Collection[str]) -> None:
        """`held` are the pods that stay until this one has done its work."""
        self._anchor, self._images, self._isolation = anchor, images, Isolation(self.pod, anchor)
        await self._worker.call(partial(self._create, held))
        if names := self._spec.host_names:
            # The API's hostAliases refuses names that Compose allows.
            hosts = await self._hosts()
            await self._put_hosts(hosts + f"127.0.0.1\t{' '.join(names)}\n".encode())
        if "none" in self._spec.later_networks and not anchor.allows("NET_ADMIN"):
            await self.join("none")  # Shows that it can be done, before anything is paid for.
        await self.join(self._spec.network)

    async def raise_if_lost(self) -> None:
        """A result from a pod that was being evicted, with some of its services gone, must not count."""
        try:
            await self._worker.call(self.pod.read)
        except PodLost:
            raise
        except InfrastructureError:
            return

    async def remove(self) -> None:
        def work() -> None:
            for container in (*self.containers.values(), *self._added):
                container.close()
            self.pod.delete()
            self._admission.leave(self.pod.name)

        self._abandoned.set()
        await self._worker.finish(work)

    async def join(self, network: str) -> bool:
        if network == self.network:
            return True
        if network == "none":
            for_good = {self._spec.network, *self._spec.later_networks} == {"none"}
            await self._worker.call(partial(self._isolation.cut, for_good=for_good))
        else:
            await self._worker.call(self._isolation.restore)
        self.network = network
        return True

    @asynccontextmanager
    async def tunnel(self, server: Server, python_image: str) -> AsyncIterator[str]:
        channel = await self._worker.call(partial(self.pod.execute, HELPER, [*SUPERVISOR_COMMAND, "relay"]))
        helper = PodContainer(self.pod, self._worker, HELPER, ContainerSpec(self._anchor.image.info))
        with closing(channel):
            async with supervise(helper, channel) as supervised, supervised.relaying(server) as origin:
                yield origin

    @asynccontextmanager
    async def beside(self, name: str, network: str | None = None) -> AsyncIterator[PodContainer]:
        target = self.containers[name]
        spec = replace(target.spec, entrypoint=IDLE, command=(), user=ROOT, workdir=None)
        capabilities = ["SYS_CHROOT", "SYS_PTRACE"] if self._anchor.allows("SYS_PTRACE") else ["SYS_CHROOT"]
        container = await self._add(spec, capabilities, {"targetContainerName": target.name})
        await container.start()
        yield container
        await container.end()

    async def untouched(self, name: str) -> PodContainer:
        return await self._add(ContainerSpec(self.containers[name].image), [], {})

    def _create(self, held: Collection[str]) -> None:
        plan = PodPlan(self._images, self._anchor.image)
        for container in self.containers.values():
            self._refuse_what_a_pod_cannot_do(container)
            plan.add(container.name, container.spec)
        will_be_cut = "none" in (self._spec.network, *self._spec.later_networks)
        capabilities = ["NET_ADMIN"] if will_be_cut and self._anchor.allows("NET_ADMIN") else []
        manifest = self._anchor.owning(plan.manifest(self.pod.name, capabilities))
        self._admission.admit(self.pod.name, partial(self.pod.create, manifest), self._abandoned, held)
        program = self.containers[MAIN].spec.program
        try:
            found = self.pod.wait_for([HELPER, *(each.name for each in self.containers.values())])
        except SetUpFailed as error:
            if program and error.container == PACKER:
                raise UsageError(program.packing_failed(error.output)) from None
            raise
        for container in self.containers.values():
            self._check_started(found, container)
        if program:
            self._check_image(found, PACKER, program.digest)

    def _refuse_what_a_pod_cannot_do(self, container: PodContainer) -> None:
        spec, image = container.spec, self._images[container.image.digest]
        if spec.is_locked_down:
            return
        if (
            image.is_on_nodes
            and spec.entrypoint is None
            and (image.hides_entrypoint or not container.command)
        ):
            raise InfrastructureError(
                f"a pod cannot tell the entry point and command of {image.name}, which only the nodes hold; "
                "push it to a registry, and map it to that name under terminal.mirrors"
            )
        if not container.command:
            raise InfrastructureError(f'the service "{spec.name}" has no command')
        is_root = container.user.partition(":")[0] in (ROOT, "root")
        if spec.name == MAIN and not is_root and not self._anchor.allows("SYS_PTRACE"):
            raise InfrastructureError(
                f"the task runs as {container.user}, so its verifier needs the capability SYS_PTRACE, which the "
                f'namespace "{self.pod.cluster.namespace}" forbids; docs/reference/pods.md shows how to allow it'
            )

    def _check_started(self, found: Json, container: PodContainer) -> None:
        if ended := state_of(found, container.name).get("terminated"):
            raise InfrastructureError(
                f"the container could not start ({termination_message(ended).strip()[-500:]})"
            )
        self._check_image(found, container.name, container.image.digest)

    def _check_image(self, found: Json, container: str, digest: str) -> None:
        """One from a registry was pulled by its digest, but each node has its own idea of a name under localhost/."""
        image = self._images[digest]
        if image.is_on_nodes and (there := image_id_of(found, container)) != image.info.digest:
            raise InfrastructureError(
                f"on the node {found['spec']['nodeName']}, the image {image.name} is {there} and not "
                f"{image.info.digest}; name an image in a registry"
            )

    async def _add(self, spec: ContainerSpec, capabilities: list[str], more: Json) -> PodContainer:
        """An ephemeral container, which needs no room in the quota or on the node."""
        name, cluster = f"added-{len(self._added)}", self.pod.cluster
        container = PodContainer(self.pod, self._worker, name, spec, keeps_mknod=True)
        self._added.append(container)
        manifest = manifests.task_container(name, self._images[spec.image.digest], capabilities) | more
        del manifest["resources"]

        def work() -> None:
            patch = cluster.core.patch_namespaced_pod_ephemeralcontainers
            self.pod.read()
            cluster.call(
                "add a container",
                patch,
                name=self.pod.name,
                body={"spec": {"ephemeralContainers": [manifest]}},
            )
            found = self.pod.wait(lambda now: has_started(now, name) or "terminated" in state_of(now, MAIN))
            if ended := state_of(found, name).get("terminated") or state_of(found, MAIN).get("terminated"):
                raise EngineRefused(f"kubernetes could not add a container: {termination_message(ended)}")

        # The kubelet writes the pod's /etc/hosts anew for each container, and an agent may have edited it.
        hosts = await self._hosts()
        await self._worker.call(work)
        await self._put_hosts(hosts)
        return container

    async def _hosts(self) -> bytes:
        with suppress(FilesUnavailable, KeyError):
            found = await self.containers[MAIN].read(f"/{_HOSTS}", limits.INPUT_BYTES)
            return found.files[_HOSTS].data
        return b""

    async def _put_hosts(self, content: bytes) -> None:
        if content:
            await self.containers[MAIN].put(Tree.of({_HOSTS: content}))
