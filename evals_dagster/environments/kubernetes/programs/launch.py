"""Starts programs in a task's container as `docker start` and `docker exec` would: as any user, with any variables.

Usage: `first` as the container's entry point, which waits until `start` hands it the real one; `run`; `describe`.
`start` and `run` read a request as JSON. These programs keep MKNOD, and drop it for what they start. The kernel
then lets no process of the task or the agent trace them.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import ctypes
import json
import os
import select
import socket
import sys
import time
from typing import Any

_GATE = "/dev/.evals-start"
_PR_CAPBSET_DROP, _CAP_MKNOD = 24, 27
_USUAL_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_CANNOT_START = 126
_CHUNK = 1 << 16


def rows(path: str) -> list[list[str]]:
    """Of /etc/passwd or /etc/group. The C library would load modules from the container to read them."""
    if not os.path.isfile(path):
        return []
    with open(path, errors="replace") as file:
        return [[*line.strip().split(":"), *[""] * 6] for line in file]


def identity(given: str) -> tuple[int, int, list[int], str]:
    """The user, group, further groups and home that USER[:GROUP] stands for."""
    user, _, group = given.partition(":")
    groups = [row for row in rows("/etc/group") if row[2].isdecimal()]
    entry = next((row for row in rows("/etc/passwd") if user in (row[0], row[2])), None)
    if entry is None and not user.isdecimal():
        raise ValueError(f"there is no user {user}")
    name, _, uid, gid, _, home = (entry or ["", "", user, "0", "", "/"])[:6]
    if group:
        return int(uid), int(next((row[2] for row in groups if row[0] == group), group)), [], home
    return int(uid), int(gid), [int(row[2]) for row in groups if name and name in row[3].split(",")], home


def become(request: dict[str, Any]) -> None:
    uid, gid, groups, home = identity(request["user"])
    env = {"PATH": _USUAL_PATH, "HOME": home, "HOSTNAME": socket.gethostname(), **request["env"]}
    if not request["keeps_mknod"] and ctypes.CDLL(None).prctl(_PR_CAPBSET_DROP, _CAP_MKNOD, 0, 0, 0):
        raise OSError("the container lacks the capability SETPCAP")
    os.chdir(request["workdir"])
    for stream in (1, 2):  # So that the user can open /dev/stdout.
        os.fchown(stream, uid, gid)
    os.setgroups([gid, *groups])
    os.setgid(gid)
    os.setuid(uid)
    for ignored_by_python in (_signal.SIGPIPE, _signal.SIGXFSZ):
        _signal.signal(ignored_by_python, _signal.SIG_DFL)
    os.execvpe(request["command"][0], request["command"], env)


def complaint(request: dict[str, Any], error: Exception) -> bytes:
    return os.fsencode(f"cannot start {request['command'][0]}: {error}\n")


def first() -> None:
    with socket.socket(socket.AF_UNIX) as gate:
        gate.bind(_GATE)
        gate.listen(1)
        starter = gate.accept()[0]
    os.unlink(_GATE)
    request = json.loads(starter.makefile().readline())
    try:
        os.makedirs(request["workdir"], exist_ok=True)
        # Docker writes this file as it starts a container, and so it tells which files are newer.
        os.utime("/etc/hostname")
        become(request)
    except (OSError, ValueError) as error:
        os.write(2, complaint(request, error))
        starter.sendall(complaint(request, error))
        starter.shutdown(socket.SHUT_WR)
        starter.recv(1)  # This container's end would take the starter with it, before it has told why.
        sys.exit(_CANNOT_START)


def start() -> None:
    with socket.socket(socket.AF_UNIX) as gate:
        while gate.connect_ex(_GATE):
            time.sleep(0.02)
        gate.sendall(sys.stdin.buffer.readline())
        # The other end closes as the entry point starts.
        problem = gate.makefile().read()
        print(problem, end="", file=sys.stderr, flush=True)
    sys.exit(bool(problem))


def run() -> None:
    """Relays the output, since the cluster would wait for every process that still has the streams open."""
    request = json.loads(sys.stdin.buffer.readline())
    (output, childs_output), (woken, wake) = os.pipe(), os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    _signal.set_wakeup_fd(wake)
    _signal.signal(_signal.SIGCHLD, lambda *_: None)
    child = os.fork()
    if child == 0:
        try:
            for target, descriptor in enumerate(
                (os.open(os.devnull, os.O_RDONLY), childs_output, childs_output)
            ):
                os.dup2(descriptor, target)
            os.setsid()
            become(request)
        except (OSError, ValueError) as error:
            os.write(2, complaint(request, error))
        finally:
            os._exit(_CANNOT_START)
    os.set_blocking(output, False)
    ended = 0
    while not ended:
        if woken in select.select([output, woken], [], [])[0]:
            os.read(woken, _CHUNK)
            ended, status = os.waitpid(child, os.WNOHANG)
        try:
            # One read empties the pipe, so the last one gets all that the child wrote.
            sys.stdout.buffer.write(os.read(output, _CHUNK << 4))
            sys.stdout.buffer.flush()
        except OSError:
            continue
    os._exit(os.WEXITSTATUS(status) if os.WIFEXITED(status) else 128 + os.WTERMSIG(status))


def describe() -> None:
    """What the image's configuration would say, as far as a process can see."""
    with open("/proc/self/environ") as file:
        entries = file.read().split("\0")[:-1]
    env = [entry for entry in entries if not entry.startswith(("KUBERNETES_", "HOSTNAME=", "HOME="))]
    user = str(os.getuid())
    _, usual_group, _, usual_home = identity(user)
    if os.environ.get("HOME", usual_home) != usual_home:
        env.append(f"HOME={os.environ['HOME']}")
    user += "" if os.getgid() == usual_group else f":{os.getgid()}"
    print(json.dumps({"Env": env, "User": user, "WorkingDir": os.getcwd()}))


if __name__ == "__main__":
    {"first": first, "start": start, "run": run, "describe": describe}[sys.argv[1]]()
