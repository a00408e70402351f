"""The port and token of a project's view. They outlive the server, so that tabs and links go on working.

They are kept outside the project, where no commit, bundle or sandbox can pick them up.
"""

import fcntl
import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from evals_dagster.project import Project
from evals_dagster.web.guard import new_token

HOST = "127.0.0.1"
# Below the ports that the system hands to outgoing connections.
_FIRST_PORT, _PORTS = 20_000, 10_000


@dataclass(frozen=True)
class ViewAddress:
    port: int
    token: str

    def url(self, path: str = "/") -> str:
        """With no token, so it may be stored. It opens in a browser that has signed in."""
        return f"http://{HOST}:{self.port}{path}"

    def sign_in_url(self, path: str = "/") -> str:
        return f"{self.url(path)}{'&' if '?' in path else '?'}token={self.token}"


def view_address(project: Project) -> ViewAddress:
    """Where the view last ran. For a project that has had none, where it will run and a new token."""
    with suppress(OSError, ValueError, TypeError):
        return ViewAddress(**json.loads(_file(project).read_bytes()))
    return ViewAddress(_FIRST_PORT + int(_key(project), 16) % _PORTS, new_token())


def running_view(project: Project) -> ViewAddress | None:
    with suppress(FileNotFoundError), _file(project).open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return view_address(project)
    return None


@contextmanager
def announced(project: Project, address: ViewAddress) -> Iterator[None]:
    """Saves the address for this user alone. Meanwhile `running_view` finds it."""
    path = _file(project)
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = path.with_suffix(f".{os.getpid()}")
    draft.touch(mode=0o600)
    with draft.open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        json.dump(asdict(address), file)
        file.flush()
        draft.replace(path)
        yield


@contextmanager
def announced_dagster(project: Project, url: str) -> Iterator[None]:
    """Meanwhile `dagster_url` finds it."""
    path = _file(project).with_suffix(".dagster")
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.write_text(url)
    try:
        yield
    finally:
        path.unlink(missing_ok=True)


def dagster_url(project: Project) -> str | None:
    """Of the project's `evals ui`, with no token."""
    with suppress(FileNotFoundError):
        return _file(project).with_suffix(".dagster").read_text()
    return None


def _key(project: Project) -> str:
    return hashlib.sha256(os.fsencode(project.directory.resolve())).hexdigest()[:16]


def _file(project: Project) -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "evals/views", _key(project))
