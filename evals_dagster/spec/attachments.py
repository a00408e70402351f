"""Reads the pictures, PDFs and recordings that a task sends with its prompt."""

import base64
import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

from pydantic import Field

from evals_dagster import limits
from evals_dagster.errors import UsageError
from evals_dagster.spec.fields import as_json
from evals_dagster.spec.file_reader import read_file
from evals_dagster.spec.files import File, Tree
from evals_dagster.spec.media import PICTURE_TYPES, named_as, type_of_content
from evals_dagster.spec.parts import Media, as_tree, from_data_url
from evals_dagster.spec.shared_files import present_shared_files
from evals_dagster.spec.task import TaskSpec

BYTES_IN_A_ROW = "bytes:sha256:"
"""A row holds this and the rest of a digest, in place of a Parquet file's bytes."""
_BASE64 = re.compile(r"[A-Za-z0-9+/\s]{64,}={0,2}")
_LONGEST_PATH = 1000


class AttachingSpec(TaskSpec):
    """For a kind that takes the key `attachments`."""

    attachments: Any = Field(
        None, description="Pictures, PDFs or recordings to send with the prompt: files, or a column of bytes."
    )


def read_attachments(given: Any, directory: Path) -> Tree:
    return as_tree([read_media(source, directory) for source in _sources(given)])


def _sources(given: Any) -> Iterator[Any]:
    """A list may be JSON text, as in a table's cell. A blank stands for none."""
    if isinstance(given, str) and given.lstrip().startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            given = json.loads(given)
    if isinstance(given, list):
        for item in given:
            yield from _sources(item)
    elif any(given.values()) if isinstance(given, dict) else given is not None and str(given).strip():
        yield given


def read_media(source: Any, directory: Path) -> Media:
    """From a path, a data URL, base64, a column's bytes, or Hugging Face's {bytes, path}.

    Its content decides its type, since an API refuses a JPEG that is called a PNG.
    """
    name, file = _read(source, directory)
    found = type_of_content(file.data)
    if found is None:
        is_a_pointer = file.data.startswith(b"version https://git-lfs")
        remedy = "run `git lfs pull`" if is_a_pointer else "save it as one, or put its text in the prompt"
        raise UsageError(
            f"{name} is {'not a picture, a PDF or a recording' if file.size else 'empty'}; {remedy}"
        )
    if found.startswith("image/") and found not in PICTURE_TYPES:
        raise UsageError(
            f"{name} is of the type {found}, which the APIs refuse; save it as PNG, JPEG, GIF or WebP"
        )
    if file.size > limits.ATTACHMENT_BYTES:
        raise UsageError(
            f"{name} is over the limit of {limits.ATTACHMENT_BYTES // limits.MIB} MiB; make it smaller"
        )
    # MP4 and WebM hold sound or video alike, and only the sound is used.
    return Media.of(named_as(name, found.replace("video/", "audio/")), file)


def _read(source: Any, directory: Path) -> tuple[str, File]:
    if isinstance(source, dict) and source.keys() & {"bytes", "path"}:
        source = as_json(source)
        name, file = _read(source.get("bytes") or source.get("path"), directory)
        return _name_in(str(source.get("path") or "")) or name, file
    if not isinstance(source, str):
        raise UsageError(
            f"{json.dumps(source)[:60]} is no file; give a path, a data URL or a column of bytes"
        )
    text, shared = source.strip(), present_shared_files()
    if shared and text in shared.bytes_in_rows:
        return "attachment", shared.bytes_in_rows[text]
    if re.match(r"(?i)(https?|s3|gs)://", text):
        problem = "is not fetched, since a result must rest on content that cannot change"
        raise UsageError(f"{text.partition('?')[0][:100]} {problem}; download it, and give its path")
    if text[:5].lower() == "data:":
        try:
            return "attachment", from_data_url(text).file
        except ValueError:
            raise UsageError(f"{text[:40]}... is not a data URL in base64; encode it again") from None
    with suppress(ValueError):
        if _BASE64.fullmatch(text) and type_of_content(data := base64.b64decode(text)):
            return "attachment", File(data)
    if len(text) > _LONGEST_PATH or "\0" in text:
        raise UsageError(f"{text[:40]!r}... is no path, and no picture, PDF or recording in base64")
    path = _path(text, directory)
    return _name_in(text), read_file(path, limits.ATTACHMENT_BYTES)


def _path(text: str, directory: Path) -> Path:
    """With a dataset, it is beside the task or the dataset, and never elsewhere: a row is not trusted."""
    shared = present_shared_files()
    tried = [
        base / each for base in (directory, *(shared.roots if shared else ())) for each in _spellings(text)
    ]
    path = next((path for path in tried if os.path.isfile(path)), tried[0])  # noqa: PTH113
    if shared:
        shared.require_inside(path)
    return path


def _spellings(path: str) -> tuple[str, str]:
    return path, path.replace("\\", "/")


def _name_in(path: str) -> str:
    return PurePosixPath(path.replace("\\", "/")).name[-200:]
