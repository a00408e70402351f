"""Refuses plans that cannot work, and warns of those that cannot answer their question."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from difflib import get_close_matches
from math import comb

from evals_dagster import limits
from evals_dagster.errors import UsageError
from evals_dagster.kinds.base import KINDS, kind_named, kinds_of
from evals_dagster.models.wire import file_wire_of
from evals_dagster.planning.attachments import check_attachments
from evals_dagster.planning.figures import check_figures
from evals_dagster.planning.output_schema import check_output_schemas, schema_warnings
from evals_dagster.planning.recorded import check_recorded
from evals_dagster.runners.registry import RUNNERS
from evals_dagster.scorers.loading import check_graders
from evals_dagster.spec.agents import Agent
from evals_dagster.spec.cells import SOLO, image_of
from evals_dagster.spec.copies import originals_of_copies
from evals_dagster.spec.document import Document
from evals_dagster.spec.experiment import AXES, JUDGES, PASS_RATE
from evals_dagster.spec.plan import Plan
from evals_dagster.spec.providers import Endpoint
from evals_dagster.spec.task import Task
from evals_dagster.spec.templates import BadValue, column_name, placeholders_in
from evals_dagster.spec.yaml_reader import KeyPath

_COMPAT = {
    "maxAudioSeconds",
    "maxTokensField",
    "maxUploadBytes",
    "supportsJsonSchema",
    "supportsPromptCaching",
    "supportsReasoningEffort",
    "supportsUsageInStreaming",
    "thinkingFormat",
}
_NEEDS: list[tuple[Callable[[Task], object], str, str]] = [
    (
        lambda task: task.environment,
        "has_tools",
        'has no tools for the task "{}"; use pi-container, claude-cli, command or shell',
    ),
    (
        lambda task: task.messages or (task.dialogue and task.dialogue.sends_messages),
        "takes_messages",
        'cannot send the earlier turns of "{}"; use api or local',
    ),
    (
        lambda task: task.tools or (task.dialogue and task.dialogue.runs_tools),
        "takes_tools",
        'cannot offer the tools of "{}"; use api or local',
    ),
    (
        lambda task: task.output_schema,
        "takes_schema",
        'cannot hold a reply to the output_schema of "{}"; use api or local',
    ),
    (
        lambda task: task.untrusted and task.environment,
        "in_container",
        'acts on the host, and "{}" is untrusted; use pi-container or command',
    ),
]


def check_plan(plan: Plan, document: Document) -> None:
    check_size(plan, document)
    check_recorded(plan, document)
    _check_runners(plan, document)
    check_attachments(plan, document)
    check_output_schemas(plan, document)
    check_figures(plan, document)
    check_graders(plan)
    _check_modes(plan, document)
    _check_stop(plan, document)
    _check_templates(plan, document)
    experiment = plan.experiment
    for image in plan.images:
        if experiment.provenance.require_image_digest and image.lacks_pin:
            remedy = (
                "map it to NAME@DIGEST under terminal.mirrors"
                if image.sources
                else "set container.digest, which `evals doctor` prints"
            )
            raise document.error(
                ("provenance", "require_image_digest"),
                f"the image {image.name} is not pinned; {remedy}",
            )
    for endpoint in plan.endpoints.values():
        if experiment.budget.usd and endpoint.model.price is None and not endpoint.provider.is_recorded:
            problem = f"{endpoint.name} has no price; give it one in models.yaml, or budget in tokens"
            raise document.error(("budget", "usd"), problem)


def check_size(plan: Plan, document: Document) -> None:
    matrix = plan.experiment.matrix
    cells = len(plan.tasks) * matrix.setups * sum(map(plan.repetitions_of, plan.modes))
    if cells > limits.CELLS:
        raise document.error(("matrix",), f"{cells:,} cells are over the limit of {limits.CELLS:,}; split it")
    levels = {axis: len(getattr(matrix, axis)) for axis in AXES} | {"mode": len(plan.modes)}
    axes = plan.experiment.independent_variables or AXES
    contrasts = sum(
        matrix.setups * len(plan.modes) // levels[axis] * comb(levels[axis], 2) for axis in set(axes)
    )
    if contrasts > limits.PAIRS:
        problem = f"{contrasts:,} pairs of variants are over the limit of {limits.PAIRS:,}; use fewer levels"
        raise document.error(("matrix",), problem)
    if plan.pair_count > limits.PAIRS:
        problem = (
            f"{plan.pair_count:,} pairs are over the limit of {limits.PAIRS:,}; set this to take a sample"
        )
        raise document.error(("judging", "max_pairs"), problem)


def _check_runners(plan: Plan, document: Document) -> None:
    needs = [
        (task, ability, problem)
        for kind, task in kinds_of(plan.tasks)
        for ability, problem in kind.runner_needs.items()
    ]
    needs += [
        (task, ability, problem)
        for asks, ability, problem in _NEEDS
        if (task := next(filter(asks, plan.tasks), None))
    ]
    models, checked = plan.experiment.matrix.model, set()
    for variant, (endpoint, agent, settings) in ((v, each) for v in plan.variants for each in v.players):
        name = endpoint.provider.runner
        at: KeyPath = ("matrix", "model", models.index(variant.endpoint.name))
        at = ("agents", agent, "runner") if settings.runner else at
        for task, ability, problem in needs:
            if not getattr(RUNNERS.load(name), ability):
                raise document.error(
                    at, f"{endpoint.name} has the runner {name}, which {problem.format(task.id)}"
                )
        if (endpoint.name, endpoint.program) not in checked:
            checked.add((endpoint.name, endpoint.program))
            for fault in filter(
                None, (endpoint.provider.task_fault(endpoint.model, task) for task in plan.tasks)
            ):
                raise document.error(at, f"{endpoint.name} {fault}")


def _check_templates(plan: Plan, document: Document) -> None:
    """Those of agents, which every task's row must be able to fill."""
    for name, agent in plan.agents.items():
        at = ("agents", name, "prompt")
        for task in plan.tasks if agent.prompt and name in plan.playing_agents else ():
            try:
                worded = agent.prompt_for(task)
            except BadValue as error:
                raise document.error(at, f'for the task "{task.id}" ({task.origin}): {error}') from error
            if task.choices and task.prompt.rstrip() not in worded:
                raise document.error(
                    at, f'it leaves out the lettered options of "{task.id}"; put {{{{prompt}}}} in it'
                )
    speakers = {name: task for task in plan.tasks for name in task.other_speakers}
    for name, task in speakers.items():
        if not RUNNERS.load(runner_name := plan.endpoints[name].provider.runner).takes_messages:
            problem = (
                f"{name} has the runner {runner_name}, which cannot hold a conversation; use api or local"
            )
            raise UsageError(f"{task.origin}: user.model: {problem}")


def _check_modes(plan: Plan, document: Document) -> None:
    def confinement(endpoint: Endpoint) -> object:
        has_tools = RUNNERS.load(endpoint.provider.runner).has_tools
        return has_tools, endpoint.provider.allow_shell, image_of(endpoint, plan.experiment.container)

    unscored = next((task for task in plan.tasks if not task.visible_scorers), None)
    for mode in plan.modes.values():
        if mode.consults_check and unscored:
            raise document.error(
                ("matrix", "mode"),
                f'{mode.name} consults the task\'s check, and "{unscored.id}" has none; '
                "give the task a match, an evaluator or a check",
            )
        if mode.runs_code and (other := next((task for task in plan.tasks if task.scenario), None)):
            problem = f'{mode.name} runs code in a sandbox, apart from the terminal of "{other.id}"'
            raise document.error(("matrix", "mode"), f"{problem}; leave the mode or the task out")
        if mode.has_reviewer and (
            other := next((t for k, t in kinds_of(plan.tasks) if not k.supports_reviews), None)
        ):
            able = " or ".join(name for name in KINDS.built_in if kind_named(name).supports_reviews)
            problem = f'{mode.name} has a reviewer, and "{other.id}" is not of the kind {able}'
            raise document.error(("matrix", "mode"), f"{problem}; leave the mode or the task out")
    for variant in plan.variants:
        if len(variant.endpoints) > 1 and len(set(map(confinement, variant.endpoints))) > 1:
            problem = "a cell's models must share one kind of runner and one image; split the experiment"
            key = ("models",) if variant.other_endpoints else ()
            raise document.error(("modes", variant.mode.name, *key), problem)


def _check_stop(plan: Plan, document: Document) -> None:
    if plan.experiment.stop is None:
        return
    if len(plan.modes) > 1:
        problem = "modes are compared at equal tokens, which needs every task; remove the rule, or the modes"
    elif not 1 < len(plan.variants) <= limits.STOPPING_VARIANTS:
        problem = (
            f"a rule compares 2 to {limits.STOPPING_VARIANTS} variants, and there are {len(plan.variants)}"
        )
    elif plan.deciding_metric == JUDGES and not (plan.judges and plan.pair_count):
        problem = "there is nothing to decide on; give the tasks a scorer, name a metric, or add a judge"
    elif plan.deciding_metric != JUDGES and not any(
        task.is_scored if plan.deciding_metric == PASS_RATE else task.all_scorers for task in plan.tasks
    ):
        problem = f"no task has a scorer that gives {plan.deciding_metric}; add one, or decide on judges"
    else:
        return
    raise document.error(("stop",), problem)


def warnings(plan: Plan) -> Iterator[str]:
    """For whoever is about to run the plan on this machine."""
    for kind, _ in kinds_of(plan.tasks):
        yield from kind.plan_warnings()
    yield from design_warnings(plan)


def design_warnings(plan: Plan) -> Iterator[str]:
    """These go into the report, so they rest on the plan alone, and on nothing that is installed."""
    matrix = plan.experiment.matrix
    yield from schema_warnings(plan)
    driven = {(v.endpoint.name, v.endpoint.provider.runner): v.endpoint for v in plan.variants}
    for (model, _), endpoint in driven.items():
        yield from _about_the_entry(endpoint)
        if "thinking" not in matrix.model_fields_set:
            continue
        sent = {level: endpoint.provider.thinking_sent(endpoint.model, level) for level in matrix.thinking}
        for levels in _alike(sent, sent.get):
            yield f"thinking has no effect on {model}: {' and '.join(levels)} send identical requests"
        effort = endpoint.model.thinking_levels.get("off", "off")
        if "off" in sent and "thinking" in matrix.model_fields_set and effort not in ("off", "none"):
            yield f"{model} still thinks when off: its thinking_levels send that as {effort}"
        if len(sent) == 1 and "off" not in sent and "{}" in sent.values():
            yield f"thinking has no effect on {model}: no level is sent to it"
    for variant in plan.variants:
        endpoint = variant.endpoint
        wire = file_wire_of(endpoint.provider)
        if wire and variant.system_prompt and not wire.takes_instructions(endpoint.model):
            yield f'{endpoint.name} takes no prompt, so it is not sent the instructions of "{variant.agent}"'
    for agents in _alike(
        matrix.agent, lambda name: json.dumps(plan.agents.get(name, Agent()).settings, sort_keys=True)
    ):
        yield (
            f"agent has no effect: {' and '.join(agents)} send identical requests; "
            "give each its own instructions under `agents`"
        )
    for name in sorted(plan.agents.keys() - plan.playing_agents):
        yield f'the agent "{name}" is not in matrix.agent, so its instructions are never sent'
    has_rows = any(task.dataset_id for task in plan.tasks)
    for name, agent in plan.agents.items():
        text = agent.instructions or ""
        unfilled = sorted({*map(column_name, placeholders_in(text))} - {"prompt"})
        if columns := unfilled if has_rows else get_close_matches("prompt", unfilled):
            yield (
                f'the agent "{name}" is sent {{{{{columns[0]}}}}} as written: columns are filled in the '
                "task's prompt, which an agent's file can place with {{prompt}}"
            )
    for name in sorted(plan.experiment.modes.keys() - plan.modes.keys() if not plan.overrides else ()):
        yield f'the mode "{name}" is not in matrix.mode, so it never runs'
    if plan.judges and not plan.pair_count:
        yield "the judges have nothing to compare: no independent variable has two levels"
    if len(plan.modes) > 1 and plan.repetitions_of(SOLO) < 4:
        yield "a compute-matched verdict needs more Solo trials; raise matrix.baseline_repetitions"
    if originals := originals_of_copies(plan):
        yield f"{len(originals):,} of the tasks are copies of others, and count as their repetitions"
    repeated = Counter(
        (task.prompt, str(task.messages), task.dialogue and (task.dialogue.digest, str(task.tools)))
        for task in plan.tasks
        if task.environment is None and not task.attachments.files and task.id not in originals
    )
    if copies := sum(count - 1 for count in repeated.values()):
        yield f"{copies} of the tasks repeat another's prompt, which makes intervals look narrower than they are"


def _about_the_entry(endpoint: Endpoint) -> Iterator[str]:
    provider = endpoint.provider
    for key in sorted(provider.compat.keys() - _COMPAT):
        # Pi knows many more, so only a near miss is a sure mistake.
        if meant := get_close_matches(key.replace("_", ""), _COMPAT, n=1, cutoff=0.87):
            yield f'compat.{key} of provider "{endpoint.provider_name}" has no effect; did you mean "{meant[0]}"?'


def _alike(levels: Iterable[str], effect: Callable[..., str | None]) -> list[list[str]]:
    groups = defaultdict(list)
    for level in levels:
        groups[effect(level)].append(level)
    return [group for group in groups.values() if len(group) > 1]
