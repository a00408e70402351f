"""tar.gz archives whose bytes depend on their files alone, and a reader that trusts nothing in one."""

import io
import tarfile
import zlib
from collections.abc import Collection, Mapping
from functools import lru_cache

from evals_dagster import limits
from evals_dagster.errors import EvalsError

# Written out, since Python versions differ in the byte that names the system: no time, name or system.
_GZIP_HEADER = b"\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\xff"
_GZIP = 16 + zlib.MAX_WBITS
_LONGEST_NAME = 255


class BundleError(EvalsError):
    """A bundle is damaged, or is not what it claims to be."""


def pack(name: str, files: Mapping[str, bytes], limit: int) -> bytes:
    blocks = []
    for path, data in sorted(files.items()):
        blocks += [_header(path, len(data)), data, bytes(-len(data) % tarfile.BLOCKSIZE)]
    blocks.append(bytes(2 * tarfile.BLOCKSIZE))
    if sum(map(len, blocks)) > limit or len(files) > limits.BUNDLE_FILES:
        raise EvalsError(f"{name} would be past the limit of {_limits(limit)}; split the experiment")
    stream = zlib.compressobj(6, wbits=_GZIP)
    return _GZIP_HEADER + b"".join([*map(stream.compress, blocks), stream.flush()])[len(_GZIP_HEADER) :]


@lru_cache(maxsize=4096)
def _header(path: str, size: int) -> bytes:
    member = tarfile.TarInfo(path)
    member.size = size
    return member.tobuf(tarfile.PAX_FORMAT, "utf-8")


def unpack(name: str, archive: bytes, limit: int) -> dict[str, bytes]:
    """The files by path, in memory. Nothing but plain files at safe paths is accepted."""
    tar = _expanded(name, archive, limit)
    files = _members(name, tar, limit)
    check_paths(name, files)
    return files


def _members(name: str, tar: bytes, limit: int) -> dict[str, bytes]:
    files: dict[str, bytes] = {}
    try:
        with tarfile.open(fileobj=io.BytesIO(tar), mode="r:", encoding="utf-8") as members:
            for member in members:
                if member.type != tarfile.REGTYPE or member.sparse is not None or member.size < 0:
                    raise BundleError(f"{name}: {member.name!r} is a link, or is otherwise not a plain file")
                if member.name in files:
                    raise BundleError(f"{name}: {member.name!r} is in the archive twice")
                if member.size > limit or len(files) == limits.BUNDLE_FILES:
                    raise _too_large(name, limit)
                files[member.name] = tar[member.offset_data : member.offset_data + member.size]
            # tarfile stops at a broken header, where other programs skip it and find more files.
            if tar.count(0, members.offset) != len(tar) - members.offset:
                raise tarfile.ReadError("there is more after its last file")
    except (tarfile.TarError, ValueError, OverflowError, RecursionError) as error:
        raise BundleError(f"{name} is not a whole tar archive ({error})") from None
    return files


def check_paths(owner: str, paths: Collection[str]) -> None:
    """Raises unless each path stays inside its directory, and none leads through another, as through a link."""
    for path in paths:
        parts = path.split("/")
        if ".." in parts or path.startswith("/"):
            raise BundleError(f"{owner}: the path {path!r} escapes its directory")
        sizes = [len(part.encode(errors="replace")) for part in parts]
        is_plain = "." not in parts and "\0" not in path and 0 < min(sizes) <= max(sizes) <= _LONGEST_NAME
        if not is_plain or len(parts) > limits.NESTING:
            raise BundleError(f"{owner}: {path[:200]!r} is not a plain path")
        if any("/".join(parts[:depth]) in paths for depth in range(1, len(parts))):
            raise BundleError(f"{owner}: the path {path!r} escapes through another file")


def _expanded(name: str, archive: bytes, limit: int) -> bytes:
    stream = zlib.decompressobj(_GZIP)
    try:
        tar = stream.decompress(archive, limit + 1)
    except zlib.error as error:
        raise BundleError(f"{name} is damaged ({error})") from None
    if len(tar) > limit:
        raise _too_large(name, limit)
    if not stream.eof or stream.unused_data:
        raise BundleError(f"{name} is damaged (it is cut short, or has more after its end)")
    return tar


def _too_large(name: str, limit: int) -> BundleError:
    return BundleError(f"{name} expands past the limit of {_limits(limit)}")


def _limits(limit: int) -> str:
    return f"{limit // limits.MIB:,} MiB or {limits.BUNDLE_FILES:,} files"
