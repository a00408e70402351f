"""What the cluster is asked to make, as its API takes it."""

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from evals_dagster.environments.kubernetes.programs import command_for, source_of
from evals_dagster.environments.specs import PROGRAM_DIRECTORY, ContainerSpec, ImageInfo

Json = dict[str, Any]

HELPER, PACKER = "helper", "pack-program"
TOOLS = "/.evals"
NOBODY = 65534
_TOOLS_MOUNT = {"name": "tools", "mountPath": TOOLS, "readOnly": True}
_HELPER_MB, _PACKER_MB = 128, 512
_HELPER_CPU, _LEAST_CPU = "20m", "100m"
_PASSWD = "root:x:0:0:root:/root:/bin/sh\nnobody:x:{}:65534:nobody:/nonexistent:/usr/sbin/nologin\n"


@dataclass(frozen=True)
class PodImage:
    name: str
    reference: str
    """By digest, unless it is one that the nodes hold."""
    info: ImageInfo
    architecture: str | None = None
    hides_entrypoint: bool = False
    """It has one, which only a registry could tell."""

    @property
    def is_on_nodes(self) -> bool:
        return self.reference.startswith("localhost/")


def tool(program: str, *arguments: str) -> list[str]:
    """The command for one of the programs that `install_tools` has put into a pod."""
    python = [f"{TOOLS}/bin/loader", "--library-path", f"{TOOLS}/lib", f"{TOOLS}/bin/interpreter"]
    return [*python, "-I", "-S", "-X", "utf8", f"{TOOLS}/{program}.py", *arguments]


def container(name: str, image: PodImage, command: Sequence[str] | None, **more: Any) -> Json:
    return {
        "name": name,
        "image": image.reference,
        "imagePullPolicy": "Never" if image.is_on_nodes else "IfNotPresent",
        # Kubernetes would expand $(NAME).
        "command": command and [word.replace("$", "$$") for word in command],
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "resources": resources(_HELPER_MB, least_cpu=_HELPER_CPU),
        **more,
    }


def resources(memory_mb: int | None, cpus: float | None = None, least_cpu: str = _LEAST_CPU) -> Json:
    """The cluster reserves as much as it allows. With no processor reserved, a busy node would starve it."""
    limits = {"memory": memory_mb and f"{memory_mb}Mi", "cpu": cpus and f"{max(1, round(cpus * 1000))}m"}
    given = {key: value for key, value in limits.items() if value}
    return {"limits": given, "requests": {"cpu": least_cpu} | given}


def unprivileged(user: int = NOBODY) -> Json:
    """As the Pod Security Standard `restricted` asks."""
    return {
        "runAsUser": user,
        "runAsGroup": NOBODY,
        "runAsNonRoot": True,
        "readOnlyRootFilesystem": True,
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
    }


def pod(name: str, containers: list[Json], architecture: str | None, **more: Any) -> Json:
    spec = {
        "containers": containers,
        "restartPolicy": "Never",
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "terminationGracePeriodSeconds": 1,
        "securityContext": {"seccompProfile": {"type": "RuntimeDefault"}},
        "nodeSelector": {"kubernetes.io/arch": architecture} if architecture else {},
        **more,
    }
    metadata = {
        "name": name,
        "labels": {"app.kubernetes.io/managed-by": "evals"},
        "annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"},
    }
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def helper(image: PodImage, capabilities: Sequence[str] = ()) -> Json:
    """Has processes and files of its own, out of the agent's reach, and shares only the network."""
    context = unprivileged()
    if capabilities:
        context |= {"runAsUser": 0, "runAsNonRoot": False}
        context["capabilities"]["add"] = list(capabilities)
    idle = "import signal, sys; signal.signal(signal.SIGTERM, lambda *_: sys.exit()); signal.pause()"
    return container(HELPER, image, ["python3", "-I", "-S", "-c", idle], securityContext=context)


def install_tools(image: PodImage) -> Json:
    sources = [word for program in ("launch", "files") for word in (program, source_of(program))]
    return container(
        "install-tools",
        image,
        command_for("install", TOOLS, *sources),
        securityContext=unprivileged(),
        volumeMounts=[{"name": "tools", "mountPath": TOOLS}],
    )


def with_tools(name: str, image: PodImage, command: Sequence[str], **more: Any) -> Json:
    return container(name, image, command, **{"volumeMounts": [_TOOLS_MOUNT], **more})


def task_container(name: str, image: PodImage, capabilities: Sequence[str] = ()) -> Json:
    """Its first process waits to become the real entry point, as the real user."""
    return with_tools(
        name,
        image,
        tool("launch", "first"),
        stdin=True,
        workingDir="/",
        # Only the tools see this. What they start gets the image's own variables.
        env=[{"name": "LD_PRELOAD", "value": ""}],
        securityContext={"runAsUser": 0, "runAsGroup": 0, "capabilities": {"add": ["MKNOD", *capabilities]}},
    )


class PodPlan:
    """Collects the containers and volumes of an environment's pod."""

    def __init__(self, images: Mapping[str, PodImage], helper_image: PodImage) -> None:
        self._images = images
        self._helper_image = helper_image
        self._containers: list[Json] = []
        self._init_containers: dict[str, Json] = {}
        self._volumes: dict[str, Json] = {}
        self._shared: dict[str, str] = {}
        self._annotations: dict[str, str] = {}
        self._architecture = helper_image.architecture

    def add(self, name: str, spec: ContainerSpec) -> None:
        image = self._images[spec.image.digest]
        self._architecture = self._architecture or image.architecture
        made = (
            self._locked_down(name, image, spec) if spec.is_locked_down else self._for_task(name, image, spec)
        )
        made["resources"] = resources(spec.memory_mb, spec.cpus)
        if spec.program:
            made["volumeMounts"].append(self._mount("program", PROGRAM_DIRECTORY) | {"readOnly": True})
            script = (
                f'mkdir -p {PROGRAM_DIRECTORY}; sh -ec "$0"; cp -a {PROGRAM_DIRECTORY}/. /.evals-program/'
            )
            self._init_containers[PACKER] = container(
                PACKER,
                self._images[spec.program.digest],
                ["sh", "-ec", script, spec.program.packing],
                resources=resources(_PACKER_MB),
                securityContext={"runAsUser": 0, "runAsGroup": 0},
                volumeMounts=[self._mount("program", "/.evals-program")],
            )
        self._containers.append(made)

    def manifest(self, name: str, helper_capabilities: Sequence[str]) -> Json:
        made = pod(
            name,
            [*self._containers, helper(self._helper_image, helper_capabilities)],
            self._architecture,
            hostname="evals",
            initContainers=list(self._init_containers.values()),
            volumes=[{"name": key, **source} for key, source in self._volumes.items()],
        )
        made["metadata"]["annotations"] |= self._annotations
        return made

    def _locked_down(self, name: str, image: PodImage, spec: ContainerSpec) -> Json:
        # The kernel counts processes by user, over the whole node. So each pod has its own, which is called nobody.
        user = 100_000 + secrets.randbelow(2_000_000_000)
        self._annotations["evals/passwd"] = _PASSWD.format(user)
        field = {"fieldPath": "metadata.annotations['evals/passwd']"}
        self._volumes["passwd"] = {"downwardAPI": {"items": [{"path": "passwd", "fieldRef": field}]}}
        mounts = [{"name": "passwd", "mountPath": "/etc/passwd", "subPath": "passwd"}]
        for index, (path, megabytes) in enumerate(spec.scratch_mb.items()):
            mounts.append(self._mount(f"scratch-{index}", path, megabytes))
        return container(
            name,
            image,
            command_for("streams", "take", str(spec.processes or -1), *(spec.entrypoint or ())),
            workingDir=spec.workdir,
            env=[{"name": key, "value": value} for key, value in spec.env.items()],
            securityContext=unprivileged(user),
            volumeMounts=mounts,
        )

    def _for_task(self, name: str, image: PodImage, spec: ContainerSpec) -> Json:
        self._volumes["tools"] = {"emptyDir": {}}
        self._init_containers.setdefault("tools", install_tools(self._helper_image))
        made = task_container(name, image)
        volumes = {
            path: self._shared.setdefault(key, f"shared-{len(self._shared)}")
            for path, key in spec.volumes.items()
        }
        made["volumeMounts"] += [self._mount(volume, path) for path, volume in volumes.items()]
        if spec.shared_memory_mb:
            made["volumeMounts"].append(self._mount(f"shm-{name}", "/dev/shm", spec.shared_memory_mb))
        if volumes:
            pairs = [word for path, volume in volumes.items() for word in (path, f"/.evals-{volume}")]
            mounts = [self._mount(volume, f"/.evals-{volume}") for volume in set(volumes.values())]
            self._init_containers[f"seed-{name}"] = container(
                f"seed-{name}",
                image,
                tool("files", "seed", *pairs),
                resources=resources(_PACKER_MB),
                securityContext={"runAsUser": 0, "runAsGroup": 0},
                volumeMounts=[_TOOLS_MOUNT, *mounts],
            )
        return made

    def _mount(self, volume: str, path: str, in_memory_mb: int | None = None) -> Json:
        source = {"medium": "Memory", "sizeLimit": f"{in_memory_mb}Mi"} if in_memory_mb else {}
        self._volumes[volume] = {"emptyDir": source}
        return {"name": volume, "mountPath": path}
