"""Scorer `tool_call`: the agent made the calls that were expected of it."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self

from pydantic import BeforeValidator, Field, JsonValue, model_validator

from evals_dagster.errors import UsageError, suggest
from evals_dagster.records import Check
from evals_dagster.scorers.arguments import ArgumentRule, are_possible
from evals_dagster.scorers.base import Grading, ScorerType
from evals_dagster.scorers.comparison import compared
from evals_dagster.scorers.feedback import WRONG, partial_credit, shortened
from evals_dagster.scorers.json_schema import misfit
from evals_dagster.spec.fields import as_json
from evals_dagster.spec.files import NO_FILES, Tree
from evals_dagster.spec.task import Answer, Task
from evals_dagster.spec.tools import Tool, arguments_of, call_from, names_of, schema_of

_NO_CALL = ("", "none")


class _Call(NamedTuple):
    name: str
    arguments: Any
    lists_values: bool = False
    """Each argument is a list of its right values, as in BFCL's `ground_truth`."""

    def __str__(self) -> str:
        return f"{self.name}({shortened(json.dumps(self.arguments, ensure_ascii=False), 400)})"


def fault_in_call(name: str, arguments: object, tools: Sequence[Tool], version: int = 2) -> str | None:
    """In words for the model that made it. With no tools declared, only the form is checked."""
    if (schema := schema_of(name, tools)) is None and tools:
        return f'there is no tool "{name[:100]}"; the tools are {", ".join(names_of(tools))}'
    if (given := arguments_of(arguments)) is None or (version == 1 and str(arguments).isspace()):
        return f"the arguments of {name} are not a JSON object: {shortened(str(arguments), 200)}"
    fault = misfit(given, json.dumps(schema or {}))
    return fault and f"the arguments of {name} do not fit its schema: {shortened(fault, 400)}"


def _arguments(value: Any) -> Any:
    if (value := as_json(value)) is None:
        return None
    if (given := arguments_of(value)) is None:
        raise ValueError("expected the arguments by name, or their JSON, as in {city: Paris}")
    return given


def _calls(value: Any) -> Any:
    if isinstance(value := as_json(value), str):
        if value.strip().lower() in _NO_CALL:
            return []
        if value.lstrip().startswith(("[", "{")):
            try:
                value = json.loads(value)
            except (ValueError, RecursionError) as error:
                raise ValueError(f"this is not JSON ({error}); mend it") from None
    if isinstance(value, dict):
        holder = next((key for key in ("tool_calls", "ground_truth") if key in value), None)
        value = (value[holder] or []) if holder else [value]
    return None if value is None else [*map(_call, value if isinstance(value, list) else [value])]


def _call(given: Any) -> dict[str, Any]:
    if _lists_values(given):
        return dict(given)
    name, arguments = call_from(given)
    return {"name": name, "arguments": _arguments(arguments)}


def _lists_values(call: Any) -> bool:
    """Whether it is {tool: {argument: [value, ...]}}."""
    (arguments, *more) = call.values() if isinstance(call, dict) and call else [None]
    return not more and isinstance(arguments, dict) and all(isinstance(v, list) for v in arguments.values())


class ToolCalls(ScorerType):
    """The agent made the expected calls."""

    version = 2
    oldest_version = 1

    name: str | None = Field(None, description="The one tool to be called. Empty or `none`: no call.")
    arguments: Annotated[JsonValue, BeforeValidator(_arguments)] = Field(
        None, description="Those that the call of `name` must have."
    )
    expected: Annotated[JsonValue, BeforeValidator(_calls)] = Field(
        None, description="Several calls: {name, arguments}, or in OpenAI's or BFCL's shape. [] for no call."
    )
    ordered: bool = Field(False, description="The calls must come in this order.")
    extra_calls: bool | None = Field(None, description="Default: allowed only where a toolbox runs them.")
    extra_arguments: bool = Field(True, description="Allow arguments that are not listed.")
    ignore_case: bool = Field(False, description="For text in arguments.")

    @model_validator(mode="after")
    def _expects_one_way(self) -> Self:
        if self.expected is not None and (self.name, self.arguments) != (None, None):
            raise ValueError("give one call as name and arguments, or several as expected, but not both")
        if self.name is None and self.arguments is not None:
            raise ValueError("arguments need the name of their tool; add name")
        return self

    def read_files(self, task: Task, directory: Path) -> Tree:
        names = names_of(task.tools)
        for call in self._wanted(task.tools) or ():
            if names and call.name not in names:
                raise UsageError(f'the task declares no tool "{call.name}"; {suggest(call.name, names)}')
        return NO_FILES

    def describe(self) -> str:
        if (wanted := self._wanted(())) is None:
            return "every call is to a declared tool, and fits its schema"
        return (", then " if self.ordered else " and ").join(map(_shown, wanted)) or "no call"

    async def score(self, answer: Answer, grading: Grading) -> Check:
        data: Mapping[str, Any] = answer.data
        made = [_Call(name, given or {}) for name, given in map(call_from, data.get("tool_calls") or [])]
        check = (
            WRONG if answer.is_empty else self._check(made, data.get("tools") or grading.task.tools, grading)
        )
        return compared(check, " and ".join(map(_as_read, made)), [self.describe()])

    def _check(self, made: list[_Call], tools: Sequence[Tool], grading: Grading) -> Check:
        dialogue, version = grading.task.dialogue, grading.scorer.version
        are_run = bool(dialogue and dialogue.runs_tools)
        faults = [fault_in_call(call.name, call.arguments, tools, version) for call in made]
        told = [f"In call {number}, {fault}." for number, fault in enumerate(faults, 1) if fault]
        if (wanted := self._wanted(tools)) is None:
            told += [] if made or are_run else ["No tool was called."]
            return Check(passed=not told, score=not told, output=shortened("\n".join(told)) or "Passed.")
        fitting = [
            [at for at, call in enumerate(made) if self._fits(each, call, tools, version)] for each in wanted
        ]
        found = _in_order(fitting) if self.ordered else _in_any_order(fitting)
        may_add = bool(wanted) and (are_run if self.extra_calls is None else self.extra_calls)
        extra = [] if may_add else [call for at, call in enumerate(made) if at not in found]
        missing = [each for at, each in enumerate(wanted) if at not in found.values()]
        passed = not (missing or extra)
        fault = "Missing or out of order" if self.ordered else "Missing"
        reason = [f"{fault}: {_shown(call)}" for call in missing]
        return Check(
            passed=passed,
            score=partial_credit(passed, len(found) / max(len(wanted), len(found) + len(extra), 1)),
            output="Passed."
            if passed
            else shortened("\n".join(["The calls are not the right ones.", *told])),
            reason=shortened("\n".join([*reason, *(f"Not expected: {call}" for call in extra)])),
        )

    def _wanted(self, tools: Sequence[Tool]) -> list[_Call] | None:
        if self.name is None:
            listed: Any = self.expected
            return None if listed is None else [*map(_expected_call, listed)]
        name = self.name.strip()
        is_no_call = name.lower() in _NO_CALL and schema_of(name, tools) is None
        return [] if is_no_call else [_Call(name, self.arguments)]

    def _fits(self, wanted: _Call, made: _Call, tools: Sequence[Tool], version: int) -> bool:
        given, schema = arguments_of(made.arguments), schema_of(made.name, tools) or {}
        if wanted.name != made.name or given is None:
            return False
        if wanted.lists_values:
            # BFCL's right values decide, even where they break its schemas' types.
            return given.keys() >= set(schema.get("required", ())) and are_possible(wanted.arguments, given)
        if fault_in_call(made.name, made.arguments, tools, version):
            return False
        rule = ArgumentRule(self.extra_arguments, self.ignore_case, literal=version == 1)
        return wanted.arguments is None or rule.same(wanted.arguments, given, schema)


def _expected_call(call: dict[str, Any]) -> _Call:
    if not _lists_values(call):
        return _Call(**call)
    ((name, arguments),) = call.items()
    return _Call(name, arguments, lists_values=True)


def _shown(wanted: _Call) -> str:
    return wanted.name if wanted.arguments is None else str(wanted)


def _as_read(made: _Call) -> str:
    """In one layout, so that equal calls read the same."""
    given = arguments_of(made.arguments)
    return str(made if given is None else _Call(made.name, dict(sorted(given.items()))))


def _in_order(fitting: list[list[int]]) -> dict[int, int]:
    """For each call that is used, the expected one that it stands for."""
    found: dict[int, int] = {}
    for wanted, calls in enumerate(fitting):
        if (call := next((at for at in calls if at > max(found, default=-1)), None)) is not None:
            found[call] = wanted
    return found


def _in_any_order(fitting: list[list[int]]) -> dict[int, int]:
    """A largest matching, since a loose expectation must not take the only call that fits a strict one."""
    found: dict[int, int] = {}

    def place(wanted: int, tried: set[int]) -> bool:
        for call in fitting[wanted]:
            if call not in tried:
                tried.add(call)
                if call not in found or place(found[call], tried):
                    found[call] = wanted
                    return True
        return False

    for wanted in range(len(fitting)):
        place(wanted, set())
    return found
