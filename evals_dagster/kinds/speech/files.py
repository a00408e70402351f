"""Reads a task's recording and its reference, so that a broken one is named before any call."""

import io
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from evals_dagster import limits
from evals_dagster.errors import UsageError, suggest
from evals_dagster.kinds.speech.transcripts import (
    FORMATS,
    VERSION,
    Segment,
    Unreadable,
    checked,
    read,
    unscored_in_stm,
)
from evals_dagster.spec.earlier_reading import as_read
from evals_dagster.spec.file_reader import read_file, read_text
from evals_dagster.spec.files import File, shown
from evals_dagster.spec.media import AUDIO_CONTAINERS, is_recording
from evals_dagster.spec.shared_files import once


@once
def read_recording(path: Path) -> tuple[File, float]:
    """The file, and its length in seconds. That is counted, since a header can be wrong or absent."""
    import av

    file, remedy = read_file(path, limits.TREE_BYTES), "save it as WAV, FLAC, MP3, Ogg, M4A or WebM"
    if not is_recording(path.name):
        raise UsageError(f"{shown(path)} does not have an audio file's extension; {remedy}")
    try:
        with av.open(
            io.BytesIO(file.data), "r", options=AUDIO_CONTAINERS, metadata_errors="replace"
        ) as container:
            stream, length, is_heard = next(iter(container.streams.audio), None), 0, False
            for packet in container.demux(stream) if stream else ():
                length += packet.duration or 0
                is_heard = is_heard or bool(packet.decode())
            seconds = round(float(length * (stream.time_base or 0)), 3) if stream else 0
    except (av.FFmpegError, ValueError) as error:
        raise UsageError(f"{shown(path)} cannot be read as audio; {remedy}") from error
    if not (is_heard and seconds):
        raise UsageError(f"{shown(path)} holds no sound; {remedy}")
    return file, seconds


def read_reference(path: Path, recording: str) -> list[Segment]:
    """Of a file that holds several recordings, the segments of the one with this name."""
    segments = earlier = _reference(path, recording, VERSION)
    with suppress(UsageError):
        earlier = _reference(path, recording, 1)
    return as_read(segments, earlier, "missed some of the speakers' names in a transcript")


def _reference(path: Path, recording: str, version: int) -> list[Segment]:
    by_recording = _read_all(path, version)
    if len(by_recording) > 1 and recording not in by_recording:
        raise UsageError(
            f'{shown(path)} holds several recordings, and none named "{recording}" as the audio file is; '
            f"{suggest(recording, by_recording)}"
        )
    segments = by_recording.get(recording) or next(iter(by_recording.values()))
    for each in segments:
        if each.span and not 0 <= each.span[0] <= each.span[1]:
            raise UsageError(
                f"{shown(path)}: a segment runs from {each.start} to {each.end} s; mend its times"
            )
    if len({bool(each.speaker) for each in segments}) > 1:
        said = next(each.text for each in segments if not each.speaker)
        raise UsageError(f'{shown(path)}: "{said[:40]}" has no speaker, though other segments do; name it')
    try:
        return checked(segments)
    except Unreadable as error:
        raise UsageError(f"{shown(path)}: {error}; split the recording") from None


def read_unscored(path: Path, reference: list[Segment]) -> list[tuple[float, float]]:
    """The times that the reference's file excludes from scoring."""
    spans = [each.span for each in _unscored(path) if each.span and each.recording == reference[0].recording]
    return as_read(spans, [], "scored the times that a transcript excludes")


@once
def _unscored(path: Path) -> list[Segment]:
    return unscored_in_stm(read_text(path)) if path.suffix.lower() == ".stm" else []


@once
def _read_all(path: Path, version: int) -> dict[str, list[Segment]]:
    if (form := path.suffix.lower().removeprefix(".")) not in FORMATS:
        name = path.name if len(path.name) < 80 else f"{path.name[:60]}..."
        raise UsageError(f'"{name}" is not a transcript file; name one that ends in .{", .".join(FORMATS)}')
    by_recording = defaultdict(list)
    try:
        for segment in read(read_text(path), form, version):
            by_recording[segment.recording].append(segment)
    except Unreadable as error:
        raise UsageError(f"{shown(path)}{f':{error.line}' if error.line else ''}: {error}") from None
    if not any(each.text or each.speaker for segments in by_recording.values() for each in segments):
        raise UsageError(
            f"{shown(path)} has no words and no speakers; if nobody speaks, write [silence] in a .txt file"
        )
    return by_recording
