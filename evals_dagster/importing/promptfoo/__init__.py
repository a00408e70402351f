"""Imports a promptfoo configuration: its prompts become agents, its tests rows, and its assertions scorers."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from evals_dagster import limits
from evals_dagster.errors import UsageError
from evals_dagster.importing.draft import NOT_IMPORTED, Draft, json_line
from evals_dagster.importing.promptfoo.assertions import Assertions, Checks, Json, todo
from evals_dagster.importing.promptfoo.cases import PLACEHOLDER, Case, Cases
from evals_dagster.importing.promptfoo.code import Code
from evals_dagster.importing.promptfoo.nodes import Node
from evals_dagster.importing.promptfoo.prompts import Prompts
from evals_dagster.importing.promptfoo.providers import Providers
from evals_dagster.spec.files import shown

_CARRIED = {
    "description",
    "prompts",
    "providers",
    "targets",
    "tests",
    "defaultTest",
    "scenarios",
    "evaluateOptions",
}
_OF_NO_EFFECT = {
    "$schema",
    "outputPath",
    "sharing",
    "writeLatestResults",
    "assertionTemplates",
    "tags",
    "metadata",
}
_OPTIONS = {"repeat", "maxConcurrency", "showProgressBar", "cache"}
_MOST_YAML_BYTES = 500_000
_MOST_CATEGORIES = 30


def convert(paths: Sequence[Path], draft: Draft) -> None:
    config = _read_config(paths)
    for key, node in [*config.others(_CARRIED | _OF_NO_EFFECT), *config["evaluateOptions"].others(_OPTIONS)]:
        draft.left_out(node.place, f"the setting {key}")
    code = Code(draft, config.file.parent)
    providers = Providers(draft, config, code)
    models = providers.contestants()
    cases = list(islice(Cases(config, draft), limits.CELLS + 1))
    if len(cases) > limits.CELLS:
        raise config["tests"].error(f"there are over {limits.CELLS:,} tests; import fewer")
    prompts = Prompts(draft, config, code, cases)
    for what, found in (("provider", models), ("test", cases), ("prompt", prompts.agents)):
        if not found:
            reasons = "".join(f"\n{place}: {loss}" for loss, place in islice(draft.first_places.items(), 10))
            raise config.error(f"it has no {what} that can be imported; add one, and import again{reasons}")

    shared, own = _checks(cases, Assertions(draft, config.file.parent, code, providers))
    has_code = bool(shared.code or any(checks.code for checks in own))
    rows = _rows(cases, own, has_code)
    scorers: list[Json | str] = [*shared.scorers]
    if has_code:
        use = code.function("checks", "output, row", "all_pass", shared.code)
        scorers.append({"type": "python", "name": "code", "use": use})
    task = {"id": draft.id, "kind": "transform", "dataset": {"file": _write_rows(rows, draft), "id": "_id"}}
    task |= {"prompt": _task_prompt(prompts, cases), **_groups(rows), "scorers": [*scorers, "{{_checks}}"]}
    experiment = {"id": draft.id, "providers": "models.yaml", "task": "task.yaml"}
    experiment |= {"question": str(config["description"].value)} if config["description"] else {}
    matrix: Json = {"model": models, "agent": list(prompts.agents)}
    if repeat := config["evaluateOptions"]["repeat"].number():
        matrix["repetitions"] = repeat
    if concurrency := config["evaluateOptions"]["maxConcurrency"].number():
        for entry in providers.entries.values():
            entry["concurrency"] = concurrency
    heading = f"Imported from {config.file.name}. Each of its prompts is an agent."
    draft.write_yaml("experiment.yaml", experiment | {"matrix": matrix, "agents": prompts.agents}, heading)
    draft.write_yaml("task.yaml", task, "Every test has these scorers, and those in its own column _checks.")
    draft.write_yaml("models.yaml", {"providers": providers.entries})
    code.finish()
    draft.summary.insert(
        0, f"Tests: {len(rows):,}. Prompts: {len(prompts.agents)}. Providers: {len(models)}."
    )
    if stuck := sum('"type": "todo"' in json.dumps(shared.scorers + row["_checks"]) for row in rows):
        draft.summary.append(
            f"Tests that fail until you replace their scorer `todo`: {stuck:,}. See {NOT_IMPORTED}."
        )
    if (draft.directory / "functions.py").exists():
        with_node = ", and needs `node`" if code.needs_node else ""
        draft.summary.append(
            f"Read functions.py and code/ first: that code will run on this machine{with_node}."
        )


def _read_config(paths: Sequence[Path]) -> Node:
    if len(paths) > 1:
        raise UsageError("import one promptfoo configuration at a time")
    file = paths[0]
    if file.is_dir():
        names = [file / f"promptfooconfig.{end}" for end in ("yaml", "yml", "json")]
        file = next(filter(Path.exists, names), names[0])
    if file.suffix not in (".yaml", ".yml", ".json"):
        raise UsageError(
            f"{shown(file)}: only YAML and JSON are read, since no code is run; save it as one of those"
        )
    config = Node.read(file)
    if not (config["prompts"] or config["providers"] or config["targets"]):
        raise config.error("this is not a promptfoo configuration: it has neither prompts nor providers")
    return config


def _checks(cases: list[Case], assertions: Assertions) -> tuple[Checks, list[Checks]]:
    """Those that all tests share, and each test's own. A default is shared if it comes out the same for all."""
    shared, own = Checks(), [Checks([todo(obstacle) for obstacle in case.obstacles]) for case in cases]
    is_uniform = all(case.threshold is None and case.default_assertions for case in cases)
    for node in cases[0].default_assertions if is_uniform else ():
        each = [assertions.checks([node], case) for case in cases]
        common = each[0] if all(checks == each[0] for checks in each) else None
        if common is None or PLACEHOLDER.search(json.dumps(common.scorers)):
            common = _with_placeholders(node, cases, each, assertions)
        for checks, more in zip([shared], [common], strict=True) if common else zip(own, each, strict=True):
            checks.add(more)
    for case, checks in zip(cases, own, strict=True):
        nodes = case.assertions if is_uniform else case.default_assertions + case.assertions
        checks.add(assertions.checks(nodes, case, case.threshold))
    shared.scorers = _one_for_each_name(shared.scorers, set())
    for checks in own:
        checks.scorers = _one_for_each_name(checks.scorers, {each.get("name") for each in shared.scorers})
    return shared, own


def _with_placeholders(
    node: Node, cases: list[Case], each: list[Checks], assertions: Assertions
) -> Checks | None:
    """The assertion with its placeholders kept, if filling those in gives every test's own."""
    names = set(PLACEHOLDER.findall(json.dumps(node.value)))
    if any(checks.code for checks in each) or not all(
        isinstance(case.variables.get(name), str) for case in cases for name in names
    ):
        return None
    marked = {name: f"{{{{{name}}}}}" for name in names}
    general = assertions.checks([node], replace(cases[0], variables=cases[0].variables | marked))
    text = json.dumps(general.scorers)

    def filled_for(case: Case) -> Any:
        return json.loads(
            PLACEHOLDER.sub(lambda found: json.dumps(case.variables.get(found[1], "?"))[1:-1], text)
        )

    is_same = all(filled_for(case) == checks.scorers for case, checks in zip(cases, each, strict=True))
    return general if is_same and set(PLACEHOLDER.findall(text)) <= names else None


def _one_for_each_name(scorers: list[Json], taken: set[Any]) -> list[Json]:
    """Assertions may share a metric, and scorers may not share a name."""
    result = [each for each in scorers if "name" not in each]
    named: dict[tuple[str, bool], list[Json]] = {}
    for each in scorers:
        if "name" in each:
            named.setdefault((each["name"], each.get("required", True)), []).append(each)
    taken = taken | {"code"}
    for (name, required), group in named.items():
        while name in taken:
            name += "+"
        taken.add(name)
        members = [
            {key: value for key, value in each.items() if key not in ("name", "required")} for each in group
        ]
        scorer = members[0] if len(members) == 1 else {"type": "all_of", "scorers": members}
        result.insert(0, {"name": name} | scorer | ({} if required else {"required": False}))
    return result


def _rows(cases: list[Case], own: list[Checks], has_code: bool) -> list[Json]:
    rows, seen = [], Counter[str]()
    for number, (case, checks) in enumerate(zip(cases, own, strict=True), 1):
        words = (
            re.sub(r"[\W_]+", "-", str(case.test["description"].value or "").lower())
            .strip("-")[:50]
            .strip("-")
        )
        name = words or str(number)
        while (count := seen[name]) > 0:
            seen[name] += 1
            name = f"{name}-{count + 1}"
        seen[name] += 1
        row = {"_id": name, **case.variables, "_checks": checks.scorers}
        row |= {
            f"_{key}": str(case.options[key].value) for key in ("prefix", "suffix") if key in case.options
        }
        rows.append(
            row
            | ({"_code": checks.code} if has_code else {})
            | ({"_metadata": case.metadata} if case.metadata else {})
        )
    return rows


def _write_rows(rows: list[Json], draft: Draft) -> str:
    lines = b"".join(map(json_line, rows))
    if len(lines) > _MOST_YAML_BYTES:
        draft.write("tests.jsonl", lines)
        return "tests.jsonl"
    draft.write_yaml("tests.yaml", rows)
    return "tests.yaml"


def _task_prompt(prompts: Prompts, cases: list[Case]) -> str:
    """What graders, judges and the report show as the task, whichever agent words it."""
    if len(prompts.agents) == 1 and "prompt" in (agent := next(iter(prompts.agents.values()))):
        return str(agent.pop("prompt"))
    if any("{{prompt}}" in agent.get("prompt", "") for agent in prompts.agents.values()):
        return "{{prompt}}"
    usable = [
        name for name in cases[0].variables if all(case.variables.get(name) is not None for case in cases)
    ]
    names = [name for name in usable if name in prompts.variables or not prompts.variables]
    return "\n".join(f"{name}: {{{{{name}}}}}" for name in names if name.isidentifier()) or "Test {{_id}}"


def _groups(rows: list[Json]) -> Json:
    """The keys of the metadata that sort the tests into a few categories."""
    groups = {}
    for key in dict.fromkeys(key for row in rows for key in row.get("_metadata", {})):
        values = [row.get("_metadata", {}).get(key) for row in rows]
        levels = [level for value in values for level in (value if isinstance(value, list) else [value])]
        are_names = all(type(level) in (str, int, type(None)) for level in levels)
        if key.isidentifier() and are_names and 1 < len(set(levels)) <= _MOST_CATEGORIES:
            groups[key] = f"{{{{_metadata.{key}}}}}"
            for row, value in zip(rows, values, strict=True):
                row["_metadata"] = row.get("_metadata", {}) | {key: "" if value is None else value}
    return {"groups": groups} if groups else {}
