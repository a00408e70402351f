"""Inspect's logs, as .eval archives or as .json."""

import json
import math
import sys
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from evals_dagster import limits
from evals_dagster.errors import UsageError
from evals_dagster.importing.answers import Answers, gathering
from evals_dagster.importing.draft import Draft
from evals_dagster.importing.streams import files_in, open_json, read_as, too_large
from evals_dagster.importing.turns import LeftOut, after, as_prompt, as_text, read_turns
from evals_dagster.spec.digest import digest_of
from evals_dagster.spec.files import shown

if sys.version_info >= (3, 14):
    import zipfile

    from compression.zstd import ZstdError
else:
    from backports.zstd import ZstdError, zipfile

_WORDS = {"C": 1, "P": 0.5, "I": 0, "N": 0, "yes": 1, "true": 1, "no": 0, "false": 0}
_TOKENS = {
    "input_tokens": "input_tokens",
    "output_tokens": "output_tokens",
    "input_tokens_cache_read": "cache_read_input_tokens",
    "input_tokens_cache_write": "cache_creation_input_tokens",
}
_NOT_LOGS = ("logs.json", "listing.json", "eval-set.json")
_ATTACHMENT = "attachment://"


@dataclass
class _Log:
    path: Path
    task: str
    model: str
    run: str
    """Shared by a log and its retries."""
    created: str
    header: dict[str, Any]


def convert(paths: Sequence[Path], draft: Draft) -> None:
    files = [file for file in files_in(paths, (".eval", ".json")) if file.name not in _NOT_LOGS]
    logs = list(map(_read_header, files))
    latest = {log.run: log for log in sorted(logs, key=lambda log: log.created)}
    with gathering(draft) as answers:
        variants: dict[tuple[str, int], str] = {}
        seen: Counter[tuple[str, str]] = Counter()
        pairings: defaultdict[str, _Pairing] = defaultdict(_Pairing)
        for log in logs:
            if latest[log.run] is not log and log.header.get("status") != "success":
                draft.left_out(shown(log.path), "a log whose retry is imported in its place")
                continue
            # One model's logs of different tasks are one variant.
            seen[log.task, log.model] += 1
            if (key := (log.model, seen[log.task, log.model])) not in variants:
                variants[key] = answers.new_variant(log.model)
            with read_as(shown(log.path), "an Inspect log"):
                _describe(log, variants[key], draft)
            _add_samples(log, variants[key], pairings[log.task], answers, draft)


@contextmanager
def _archive(path: Path) -> Iterator[Any]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except (zipfile.BadZipFile, zlib.error, ZstdError, EOFError, RuntimeError) as error:
        raise UsageError(
            f"{shown(path)} is damaged, or is not an .eval log ({error}); copy it again"
        ) from None


def _member(archive: Any, name: str, place: str) -> Any:
    if archive.getinfo(name).file_size > limits.LOG_RECORD_BYTES:
        raise too_large(place)
    with read_as(place, "valid JSON"), archive.open(name) as file:
        return json.loads(file.read(limits.LOG_RECORD_BYTES))


def _read_header(path: Path) -> _Log:
    with read_as(shown(path), "an Inspect log"):
        if path.suffix.lower() == ".eval":
            with _archive(path) as archive:
                # A run that has not finished has only the latter.
                name = "header.json" if "header.json" in archive.namelist() else "_journal/start.json"
                header = _member(archive, name, f"{shown(path)}:{name}")
        else:
            header = {}
            with open_json(path) as stream:
                for key in stream.keys():  # noqa: SIM118
                    if key == "samples" and "eval" in header:
                        break
                    header[key] = stream.value()
        spec = header["eval"]
        run = f"{spec.get('task_id') or path} {spec['model']}"
        return _Log(path, str(spec["task"]), str(spec["model"]), run, str(spec.get("created")), header)


def _samples(path: Path) -> Iterator[tuple[str, Any]]:
    if path.suffix.lower() == ".eval":
        with _archive(path) as archive:
            # A sample that was written again is listed twice, and the later one is read.
            for name in dict.fromkeys(archive.namelist()):
                if name.startswith("samples/") and name.endswith(".json"):
                    yield (place := f"{shown(path)}:{name}"), _member(archive, name, place)
        return
    with open_json(path) as stream:
        for key in stream.keys():  # noqa: SIM118
            if stream.skip("["):
                items = ((stream.place, stream.value()) for _ in stream.until("]"))
                yield from (item for item in items if key == "samples")
            else:
                stream.value()


def _describe(log: _Log, variant: str, draft: Draft) -> None:
    left_out = partial(draft.left_out, shown(log.path))
    left_out("its events, store and settings; the messages, scores and usage are imported")
    if (status := log.header.get("status", "started")) != "success":
        left_out(f'the samples that had not ended, since its status is "{status}"')
    for reducer in (log.header["eval"].get("config") or {}).get("epochs_reducer") or ():
        if reducer != "mean":
            left_out(f'the reducer "{reducer}"; the report takes the mean of the epochs')
    for score in (log.header.get("results") or {}).get("scores") or ():
        for name, metric in score["metrics"].items():
            if name in ("accuracy", "mean") and isinstance(value := metric["value"], int | float):
                draft.summary.append(
                    f"Inspect gave {variant} on {log.task}: {score['name']} {name} {value:.4g}"
                )
            elif name not in ("stderr", "std", "var", "bootstrap_stderr", "bootstrap_std"):
                left_out(f'the metric "{name}"; the report takes the mean of the scores')


class _Pairing:
    """Finds a sample's row among those of earlier logs. Where a shuffle numbered them, ids alone would mislead."""

    def __init__(self) -> None:
        self._asked: defaultdict[str, dict[str, str]] = defaultdict(dict)
        self._targets: dict[str, tuple[str, str]] = {}

    def key_of(self, sample: dict[str, Any], question: str, taken: set[object]) -> tuple[str, str]:
        """`taken` are the keys of this log's other samples."""
        name, target = str(sample["id"]), ascii(sample.get("target"))
        alike = self._asked[question]
        others = [name] if name in alike else alike
        if found := next(((each, question) for each in others if (each, question) not in taken), None):
            return found
        first_question, first_target = self._targets.get(name, ("", None))
        # A reworded prompt. Without a name of its own and the same target, it may be another question.
        if first_target == target and not name.isdecimal() and (name, first_question) not in taken:
            return name, first_question
        alike[name] = question
        self._targets.setdefault(name, (question, target))
        return name, question


def _add_samples(log: _Log, variant: str, pairing: _Pairing, answers: Answers, draft: Draft) -> None:
    keys: dict[str, tuple[str, str]] = {}
    taken: set[object] = set()
    for place, sample in _samples(log.path):
        left_out = partial(draft.left_out, place)
        with read_as(place, "a sample of an Inspect log"):
            attachments = sample.get("attachments") or {}
            given = _resolved(sample["input"], attachments)
            prompt = read_turns(
                [{"role": "user", "content": given}] if isinstance(given, str) else given, left_out
            )
            question = digest_of(ascii([turn["content"] for turn in prompt]))
            if (name := str(sample["id"])) not in keys:
                keys[name] = pairing.key_of(sample, question, taken)
                taken.add(keys[name])
                if keys[name][1] != question:
                    left_out("its wording of the input; the task has that of an earlier log")
            row = {"messages": as_prompt(prompt, left_out)}
            row |= {key: sample[key] for key in ("target", "choices", "metadata") if sample.get(key)}
            turns = read_turns(_resolved(sample.get("messages") or [], attachments), left_out)
            attempt = _attempt(sample, log, left_out) | {"messages": after(prompt, turns, left_out)}
            row_id = answers.add_row(log.task, keys[name], name, row)
            answers.add_attempt(log.task, row_id, variant, int(sample.get("epoch", 1)), attempt)
    if not keys:
        draft.left_out(shown(log.path), "a log with no samples")


def _resolved(value: Any, attachments: dict[str, str]) -> Any:
    if isinstance(value, dict):
        return {key: _resolved(item, attachments) for key, item in value.items()}
    if isinstance(value, list):
        return [_resolved(item, attachments) for item in value]
    if isinstance(value, str) and value.startswith((_ATTACHMENT, "tc://")):
        return attachments.get(value.partition("://")[2], value)
    return value


def _attempt(sample: dict[str, Any], log: _Log, left_out: LeftOut) -> dict[str, Any]:
    output = _resolved(sample.get("output") or {}, sample.get("attachments") or {})
    choice = (output.get("choices") or [{}])[0]
    said = read_turns([choice["message"]], lambda _: None)[0]["content"] if "message" in choice else None
    scores = dict(_scores(sample, left_out))
    calls = _calls(sample, log.model)
    counted = calls or [(sample.get("model_usage") or {}).get(log.model)]
    usage = {ours: sum((each or {}).get(its) or 0 for each in counted) for its, ours in _TOKENS.items()}
    attempt = {
        "answer": output.get("completion") or said,
        "scores": scores,
        "usage": usage if all(counted) else None,
        "calls": len(counted),
        "seconds": sample.get("working_time") or sample.get("total_time"),
        "model": output.get("model") or None,
        "stop_reason": choice.get("stop_reason"),
    }
    # Inspect leaves such a sample out of its metrics.
    if (error := sample.get("error")) and not scores:
        attempt["invalid"] = f"the sample ended in an error: {as_text(error.get('message'))[:1000]}"
    return attempt


def _calls(sample: dict[str, Any], model: str) -> list[Any]:
    """The usage of each call before scoring began. The sample's own total includes a grader's calls."""
    usages = []
    for event in sample.get("events") or ():
        if event.get("event") in ("step", "span_begin") and event.get("type") in ("scorer", "scorers"):
            break
        if event.get("event") == "model" and event.get("model") == model and not event.get("error"):
            usages.append((event.get("output") or {}).get("usage"))
    return usages


def _scores(sample: dict[str, Any], left_out: LeftOut) -> Iterator[tuple[str, dict[str, Any]]]:
    for scorer, score in (sample.get("scores") or {}).items():
        value, target = score["value"], sample.get("target")
        about = {
            "reason": as_text(score.get("explanation"))[:2000],
            "read": as_text(score.get("answer"))[:500],
            "expected": as_text(target)[:500] if target else "",
        }
        named = (
            {f"{scorer}.{key}": each for key, each in value.items()}
            if isinstance(value, dict)
            else {scorer: value}
        )
        for name, each in named.items():
            if (number := _number(each)) is None:
                left_out(f'a value of the score "{name}" that is not a number; as in Inspect, it counts as 0')
            if math.isfinite(number := number or 0):
                yield name, {"score": number} | {key: text for key, text in about.items() if text}


def _number(value: Any) -> float | None:
    """By Inspect's `value_to_float`. NaN stands for a sample that was not scored."""
    if isinstance(value, str) and (word := _WORDS.get(value, _WORDS.get(value.lower()))) is not None:
        return word
    with suppress(TypeError, ValueError):
        return math.nan if value is None else float(value)
    return None
