"""Turns HumanEval's problems into `code` tasks."""

import gzip
import io
import re
import zlib
from pathlib import Path

import yaml
from pydantic import BaseModel, Field, ValidationError

from evals_dagster import limits
from evals_dagster.errors import UsageError
from evals_dagster.scorers.solution import unfinished_function
from evals_dagster.spec.file_reader import read_bytes
from evals_dagster.spec.files import shown

_CREDIT = """\
# HumanEval

These tasks were converted by `evals tasks import humaneval`. The problems, tests and reference solutions are
HumanEval's: Chen et al., "Evaluating Large Language Models Trained on Code" (2021),
https://github.com/openai/human-eval. Copyright (c) OpenAI, under the MIT licence.

The importer added a wrong answer to each, `return None`, and a fixed seed for tests that draw random inputs.
There is no holdout: a mode that consults the check sees the tests that it is graded by.
"""
# The starter comes first because some tests call the helpers that it defines.
_CASE = """

def test_{entry_point}(solution):
{seed}    globals()["{entry_point}"] = solution.{entry_point}
    check(solution.{entry_point})
"""
_SEED = "    import random\n\n    random.seed(0)\n"


class _Problem(BaseModel):
    task_id: str = Field(pattern=r"[A-Za-z0-9]", max_length=200)
    prompt: str
    entry_point: str = Field(pattern=r"^[A-Za-z_]\w*$")
    canonical_solution: str
    test: str


class _Dumper(yaml.SafeDumper):
    def represent_scalar(self, tag: str, value: str, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)


def import_humaneval(source: Path, out: Path) -> int:
    """Writes a directory for each problem, and returns how many. Never overwrites a file that differs."""
    files = {"README.md": _CREDIT}
    for line, problem in _problems(source):
        name = re.sub(r"[^a-z0-9]+", "-", problem.task_id.lower()).strip("-")
        if f"{name}/task.yaml" in files:
            raise UsageError(f'{shown(source)}:{line}: task_id: "{problem.task_id}" is given twice; keep one')
        files[f"{name}/task.yaml"] = _task_yaml(name, problem)
        case = _CASE.format(entry_point=problem.entry_point, seed=_SEED if "random" in problem.test else "")
        files[f"{name}/check.py"] = f"{problem.prompt.rstrip()}\n    pass\n\n{problem.test}{case}"
    contents = {out / name: text.encode(errors="replace") for name, text in files.items()}
    try:
        for path, data in contents.items():
            if path.exists() and path.read_bytes() != data:
                raise UsageError(f"{shown(path)} exists and differs; choose another --out, or remove it")
        for path, data in contents.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
    except OSError as error:
        raise UsageError(f"cannot write to {shown(out)} ({error.strerror}); choose another --out") from error
    return len(files) // 2


def _task_yaml(name: str, problem: _Problem) -> str:
    task = {
        "schema_version": 2,
        "id": name,
        "kind": "code",
        "lang": "py",
        "prompt": "Complete this Python function.",
        "starter": problem.prompt,
        "check": {"script": "check.py"},
        "reference": problem.canonical_solution,
        "wrong": ["return None"],
    }
    return yaml.dump(task, Dumper=_Dumper, sort_keys=False, allow_unicode=True)


def _problems(source: Path) -> list[tuple[int, _Problem]]:
    problems = []
    for number, line in enumerate(_unpacked(source).splitlines(), start=1):
        if not line.strip():
            continue
        try:
            problem = _Problem.model_validate_json(line)
        except ValidationError as error:
            first = error.errors()[0]
            where = "".join(f" {key}:" for key in first["loc"])
            raise UsageError(
                f"{shown(source)}:{number}:{where} {first['msg']}; each line must be a JSON object with "
                f"{', '.join(_Problem.model_fields)}"
            ) from error
        if unfinished_function(problem.prompt) != problem.entry_point:
            raise UsageError(f"{shown(source)}:{number}: prompt: it must end in `def {problem.entry_point}`")
        problems.append((number, problem))
    if not problems:
        raise UsageError(f"{shown(source)} holds no problems; give HumanEval.jsonl or HumanEval.jsonl.gz")
    return problems


def _unpacked(source: Path) -> bytes:
    data = read_bytes(source)
    if source.suffix.lower() != ".gz":
        return data
    try:
        data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(limits.INPUT_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise UsageError(f"{shown(source)} is not a whole gzip file ({error}); fetch it again") from error
    if len(data) > limits.INPUT_BYTES:
        raise UsageError(f"{shown(source)} unpacks to over {limits.INPUT_BYTES // limits.MIB} MiB; split it")
    return data
