"""One container of a pod. The harness's tools, on a read-only volume, do inside it what Docker does from outside."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from itertools import chain
from typing import Any

from evals_dagster.environments.container import STDOUT, Connection, ContainerHandle, Execution, Stat, State
from evals_dagster.environments.errors import EngineRefused, FilesUnavailable, Stopped
from evals_dagster.environments.kubernetes.channel import Channel
from evals_dagster.environments.kubernetes.cluster import Refusal
from evals_dagster.environments.kubernetes.manifests import HELPER, tool
from evals_dagster.environments.kubernetes.pod import ANSWER_SECONDS, Pod
from evals_dagster.environments.kubernetes.programs import command_for
from evals_dagster.environments.kubernetes.programs.files import DATA, ERROR, HEADER
from evals_dagster.environments.specs import IDLE, ContainerSpec
from evals_dagster.environments.worker import Worker
from evals_dagster.errors import InfrastructureError

_STATUS_SECONDS = 10
_KILLED_BY_A_SIGNAL = 128


class _ToolFailed(EngineRefused):
    """The tools ran, and could not do it."""


class PodContainer(ContainerHandle):
    def __init__(
        self, pod: Pod, worker: Worker, name: str, spec: ContainerSpec, *, keeps_mknod: bool = False
    ) -> None:
        super().__init__(spec, worker)
        self.name = name
        self._pod = pod
        self._keeps_mknod = keeps_mknod
        self._attached: Channel | None = None
        self._files: Channel | None = None

    @property
    def command(self) -> tuple[str, ...]:
        """By Docker's rule: a new entry point drops the image's command."""
        spec, image = self.spec, self.image
        if spec.entrypoint is not None:
            return (*spec.entrypoint, *(spec.command or ()))
        return (*image.entrypoint, *(image.command if spec.command is None else spec.command))

    async def start(self) -> None:
        def work() -> None:
            self.close()
            with closing(self._open(tool("launch", "start"), ANSWER_SECONDS)) as channel:
                with suppress(OSError):  # Its ending says why.
                    channel.send(self._request(self.command, None, {}))
                complaint = b"".join(chunk for _, chunk in channel.chunks()).decode(errors="replace")
            # An entry point that ends at once takes this command with it, and has started all the same.
            if channel.code == 0 or (not complaint and self._pod.ending_of(self.name, _STATUS_SECONDS)):
                return
            if channel.code is None:
                raise self._failure("start a container", channel)
            raise EngineRefused(f"kubernetes could not start a container: {complaint.strip()[-500:]}")

        await self._worker.call(work)

    async def attach(self) -> Connection:
        def work() -> Channel:
            self._attached = self._pod.execute(HELPER, command_for("streams", "give"))
            return self._attached

        return await self._worker.call(work)

    async def state(self) -> State:
        ended = await self._worker.call(lambda: self._pod.ending_of(self.name, 0))
        return State(not ended, ended["exitCode"] if ended else 0)

    async def log(self) -> str:
        return (await self._worker.call(lambda: self._pod.log(self.name, 20))).strip()[-1000:]

    async def ran_out_of_memory(self) -> bool:
        ended = await self._worker.call(lambda: self._pod.ending_of(self.name, _STATUS_SECONDS))
        return ended is not None and ended.get("reason") == "OOMKilled"

    async def idle_processes(self) -> list[bool]:
        with suppress(EngineRefused):
            return [tuple(line) == IDLE for line in await self._ask("list processes", "processes")]
        return []

    async def stat(self, path: str) -> Stat | None:
        with suppress(EngineRefused):
            found = await self._ask("look at a file", "stat", path)
            return found and Stat(*found)
        return None

    async def unpack(self, archive: bytes) -> None:
        await self._ask("copy files in", "unpack", data=archive)

    async def end(self) -> None:
        """For one that shares another's processes."""
        with suppress(EngineRefused):
            await self._ask("end a container", "end")
        await self._worker.call(self.close)

    def close(self) -> None:
        for channel in (self._attached, self._files):
            if channel:
                channel.close()
        self._files = None

    async def _pack(self, path: str, consume: Callable[[Iterable[bytes]], None]) -> None:
        try:
            await self._ask("copy files out", "pack", path, consume=consume)
        except _ToolFailed as error:
            raise FilesUnavailable(str(error)) from None

    async def _execute(self, command: Sequence[str], user: str | None, env: Mapping[str, str]) -> Execution:
        def work() -> Execution:
            # So that the agent finds no process of the harness's to stop.
            self.close()
            channel = self._open(tool("launch", "run"))
            with suppress(OSError):  # Its ending says why.
                channel.send(self._request(command, user, env))
            return _Command(channel, self._exit_code)

        return await self._worker.call(work)

    def _request(self, command: Sequence[str], user: str | None, env: Mapping[str, str]) -> bytes:
        request = {
            "command": command,
            "user": user or self.user,
            "env": self.env | dict(env),
            "workdir": self.workdir,
            "keeps_mknod": self._keeps_mknod,
        }
        return json.dumps(request).encode() + b"\n"

    def _open(self, command: Sequence[str], patience_seconds: float | None = None) -> Channel:
        try:
            return self._pod.execute(self.name, command, patience_seconds)
        except Refusal:
            self._raise_if_stopped(_STATUS_SECONDS)
            raise

    def _exit_code(self, channel: Channel) -> int | None:
        if channel.status is None and channel.is_interrupted:
            return None
        if channel.code is None:
            raise self._failure("run a command", channel)
        if channel.code > _KILLED_BY_A_SIGNAL:
            self._pod.read()  # Raises if it was the cluster's signal.
        return channel.code

    def _raise_if_stopped(self, seconds: float) -> None:
        if self._pod.ending_of(self.name, seconds):
            raise Stopped("the container has stopped")

    def _failure(self, action: str, channel: Channel) -> InfrastructureError:
        """A lost connection is the cluster's doing. What the container's runtime says may be the agent's."""
        self._raise_if_stopped(_STATUS_SECONDS)
        if channel.status is None and not channel.has_stalled:
            return InfrastructureError(f"the connection to the pod {self._pod.name} was lost")
        return EngineRefused(
            f"kubernetes could not {action}: {(channel.status or {}).get('message', 'no answer')}"
        )

    async def _ask(
        self,
        description: str,
        action: str,
        path: str = "",
        *,
        data: bytes = b"",
        consume: Callable[[Iterable[bytes]], None] = lambda chunks: None,
    ) -> Any:
        """One request to programs/files.py, which stays for the next one."""
        result = None

        def answer(channel: Channel) -> Iterator[bytes]:
            nonlocal result
            for kind, payload in _frames(channel):
                if kind == DATA:
                    yield payload
                elif kind == ERROR:
                    raise _ToolFailed(f"kubernetes could not {description}: {json.loads(payload)}")
                else:
                    result = json.loads(payload)
                    return
            raise self._failure(description, channel)

        def work() -> None:
            try:
                channel = self._files = self._files or self._open(tool("files", "serve"), ANSWER_SECONDS)
                with suppress(OSError):  # Its ending says why.
                    channel.send(
                        json.dumps({"action": action, "path": path, "size": len(data)}).encode() + b"\n"
                    )
                    channel.send(data)
                chunks = answer(channel)
                if first := next(chunks, None):
                    consume(chain([first], chunks))
                for _ in chunks:
                    pass
            except BaseException as error:
                self.close()
                if isinstance(error, Stopped):
                    raise EngineRefused(f"kubernetes could not {description}: {error}") from None
                raise

        await self._worker.call(work)
        return result


class _Command:
    def __init__(self, channel: Channel, exit_code: Callable[[Channel], int | None]) -> None:
        self._channel = channel
        self._exit_code = exit_code
        self.send, self.chunks = channel.send, channel.chunks
        self.interrupt, self.close = channel.interrupt, channel.close

    def exit_code(self) -> int | None:
        return self._exit_code(self._channel)


def _frames(channel: Channel) -> Iterator[tuple[bytes, bytes]]:
    received = bytearray()
    for stream, chunk in channel.chunks():
        if stream == STDOUT:
            received += chunk
        while len(received) >= HEADER.size:
            kind, size = HEADER.unpack_from(received)
            if len(received) < (end := HEADER.size + size):
                break
            yield kind, bytes(received[HEADER.size : end])
            del received[:end]
