"""The files of one commit of a git repository, here or elsewhere."""

import io
import os
import re
import subprocess
from pathlib import Path

from evals_dagster import limits
from evals_dagster.errors import UsageError
from evals_dagster.spec.digest import digest_of, short
from evals_dagster.spec.files import File, Tree, shown
from evals_dagster.spec.shared_files import once

_REMOTE = re.compile(r"(https?|ssh|git|file)://|\w[\w.-]*@[\w.-]+:")
_FETCH_SECONDS = 1800


def read_commit(directory: Path, repository: str, commit: str) -> Tree:
    """`repository` is a path from `directory`, or a URL, which is fetched once. A submodule is left out."""
    if not _REMOTE.match(repository):
        if not (path := directory / Path(repository).expanduser()).is_dir():
            raise UsageError(f"{shown(path)} is not a directory; give a path, or a URL such as https://...")
        return _files(path, commit)
    if re.match(r"https?://[^/]*@", repository):
        raise UsageError(
            "the URL contains credentials, which would be copied into bundles; use git's credential settings instead"
        )
    if not re.fullmatch(r"[0-9a-fA-F]{40}", commit):
        raise UsageError(f'"{commit}" can point to another commit later; give its full 40-digit id')
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "evals-dagster/repositories")
    # One for each commit, since git allows one shallow fetch at a time.
    kept = cache / short(digest_of(repository, commit.lower()), 24)
    if not (kept / "refs/heads/kept").exists():
        kept.mkdir(parents=True, exist_ok=True)
        _git(kept, "init", "--bare", "--quiet", ".")
        _git(kept, "fetch", "--quiet", "--depth=1", "--", repository, f"{commit}:refs/heads/kept")
    return _files(kept, commit)


@once
def _files(repository: Path, commit: str) -> Tree:
    """Not by `git archive`, which leaves out and rewrites files as the repository's attributes ask."""
    listing = _git(repository, "ls-tree", "-rlz", "--end-of-options", f"{commit}^{{commit}}").split(b"\0")
    entries = [(*about.split(), path) for about, _, path in (e.partition(b"\t") for e in listing if e)]
    blobs = [(int(m, 8), id, int(size), path) for m, kind, id, size, path in entries if kind == b"blob"]
    if not blobs:
        raise UsageError(f"the commit {commit} has no file in {shown(repository)}; check both")
    if len(blobs) > limits.TREE_FILES or sum(size for _, _, size, _ in blobs) > limits.TREE_BYTES:
        raise UsageError(
            f"the commit is over the limit of {limits.TREE_BYTES // limits.MIB} MiB or {limits.TREE_FILES:,} "
            "files; put the repository in an image, as a terminal task"
        )
    contents = io.BytesIO(_git(repository, "cat-file", "--batch", stdin=b"\n".join(b[1] for b in blobs)))
    files = {}
    for mode, _, size, path in blobs:
        if {b"..", b".git"} & set(path.lower().split(b"/")):
            raise UsageError(f"the commit holds the path {path!r}, which git does not allow")
        contents.readline()
        files[os.fsdecode(path)] = File.with_mode(mode, contents.read(size + 1)[:-1])
    return Tree(dict(sorted(files.items())))


def _git(directory: Path, *arguments: str, stdin: bytes = b"") -> bytes:
    env = {name: value for name, value in os.environ.items() if name not in ("GIT_DIR", "GIT_WORK_TREE")}
    try:
        done = subprocess.run(
            ["git", *arguments],
            cwd=directory,
            input=stdin,
            env=env | {"GIT_TERMINAL_PROMPT": "0"},
            capture_output=True,
            timeout=_FETCH_SECONDS,
        )
    except (OSError, ValueError, subprocess.TimeoutExpired) as error:
        raise UsageError(f"git could not be run ({error})") from None
    if done.returncode:
        said = " ".join(os.fsdecode(done.stderr).split())[:300]
        raise UsageError(f"git {arguments[0]} failed ({said}); check the repository and the commit")
    return done.stdout
