"""Resolves a directory with a task.toml to a task."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from evals_dagster.errors import UsageError
from evals_dagster.kinds.terminal.compose import COMPOSE_FILE, read_services
from evals_dagster.kinds.terminal.config import EnvironmentKeys, Healthcheck, StepKeys, TaskKeys
from evals_dagster.kinds.terminal.directories import read_as_it_is
from evals_dagster.kinds.terminal.scorer import Reward
from evals_dagster.kinds.terminal.sources import Sources, Unsupported
from evals_dagster.kinds.terminal.spec import Hook, Step, Terminal, Verifier
from evals_dagster.kinds.terminal.trajectory import read_history
from evals_dagster.spec.digest import digest_of
from evals_dagster.spec.document import Document
from evals_dagster.spec.environment import TaskEnvironment
from evals_dagster.spec.file_reader import read_file, read_text
from evals_dagster.spec.files import NO_FILES, Layout, Tree, shown
from evals_dagster.spec.services import MAIN, Health, Service, ServiceGroup, Source, TerminalSettings
from evals_dagster.spec.task import Task

# Benchmarks open an instruction with a marker for those who filter training data. It is not for the agent.
_CANARIES = re.compile(r"\A(?:[ \t]*(?:<!--.*canary.*-->|#.*canary.*)[ \t]*\n)*", re.IGNORECASE)
_NETWORKS = {"public": "bridge", "no-network": "none"}


def read_task(document: Document, settings: TerminalSettings) -> Task:
    """Raises Unsupported."""
    directory = document.path.parent.resolve()
    keys = document.parse(TaskKeys)
    with document.blame():
        terminal = _Reader(keys, Sources(directory, settings, keys.environment.build_timeout_sec)).terminal()
    tags = keys.metadata.get("tags")
    task = Task(
        id=directory.name,
        kind="terminal",
        instruction=terminal.instruction,
        environment=TaskEnvironment(answer="state", scenario=terminal),
        network=any(step.network != "none" for step in terminal.steps),
        untrusted=True,
        tags=tuple(map(str, tags)) if isinstance(tags, list) else (),
        groups={key: str(keys.metadata[key]) for key in ("category", "difficulty") if keys.metadata.get(key)},
        origin=f"{shown(document.path)}:1",
    )
    return replace(task, check=Reward(type="reward", pass_at=settings.pass_at).bound(task))


class _Reader:
    def __init__(self, keys: TaskKeys, sources: Sources) -> None:
        self._keys = keys
        self._sources = sources
        self._directory = sources.directory

    def terminal(self) -> Terminal:
        keys, sources = self._keys, self._sources
        group = self._group(keys.environment, self._directory / "environment", sources.settings.network)
        servers: list[dict[str, Any]] = [
            server.model_dump(exclude_defaults=True)
            | {"transport": "streamable-http" if server.transport == "http" else server.transport}
            | (
                {"headers": {k: sources.filled(v) for k, v in server.headers.items()}}
                if server.headers
                else {}
            )
            for server in keys.environment.mcp_servers
        ]
        only = StepKeys(name=MAIN, verifier=keys.verifier.model_copy(update={"collect": []}))
        terminal = Terminal(
            group=group,
            steps=tuple(self._step(step, group) for step in keys.steps or [only]),
            rewards_from=keys.multi_step_reward_strategy,
            skills_directory=keys.environment.skills_dir,
            mcp_servers=tuple(servers),
            pass_at=sources.settings.pass_at,
            solution_env=sources.variables(keys.solution.env),
            wrong=tuple(Tree({"solve.sh": read_file(p)}) for p in sorted(self._directory.glob("wrong/*.sh"))),
        )
        return replace(terminal, fingerprint=_fingerprint(terminal))

    def _group(self, keys: EnvironmentKeys, directory: Path, network: str | None) -> ServiceGroup:
        if need := (keys.os == "windows" and "Windows") or (keys.gpus and "a GPU") or (keys.tpu and "a TPU"):
            raise Unsupported(need)
        sources, compose = self._sources, directory / COMPOSE_FILE
        has_dockerfile = (directory / "Dockerfile").is_file()
        image, files = Source(""), NO_FILES
        if keys.docker_image and not (has_dockerfile and sources.settings.build):
            image = sources.pulled(keys.docker_image)
            files = NO_FILES if has_dockerfile or compose.exists() else read_as_it_is(directory)
        elif has_dockerfile:
            image = sources.built(directory)
        main = Service(
            MAIN,
            image,
            env=sources.variables(keys.env),
            workdir=keys.workdir,
            memory_mb=keys.memory_mb or keys.memory,
            cpus=keys.cpus,
        )
        services = read_services(compose, main, sources) if compose.is_file() else (main,)
        if not all(service.image.name for service in services):
            raise UsageError(f"environment: has no image; add {directory.name}/Dockerfile, or docker_image")
        return ServiceGroup(services, network or _network(keys.network), files, _health(keys.healthcheck))

    def _step(self, step: StepKeys, group: ServiceGroup) -> Step:
        keys, settings = self._keys, self._sources.settings
        own = self._directory / "steps" / step.name if keys.steps else self._directory
        if not (instruction := _CANARIES.sub("", read_text(own / "instruction.md")).strip()):
            raise UsageError(f"{shown(own / 'instruction.md')} is empty; say there what the agent is to do")
        solutions = (_selected(directory / "solution") for directory in (own, self._directory))
        mode = step.agent.network_mode or keys.agent.network_mode
        return Step(
            name=step.name,
            instruction=instruction,
            verifier=self._verifier(step, own, group),
            network=_network(mode) if mode and not settings.network else group.network,
            user=step.agent.user or keys.agent.user,
            seconds=step.agent.timeout_sec or keys.agent.timeout_sec,
            files=read_as_it_is(own / "workdir") if keys.steps else NO_FILES,
            health=_health(step.healthcheck),
            least_rewards=step.min_reward,
            history=read_history(own / "trajectory.json") if not keys.steps or step is keys.steps[0] else (),
            solution=next((files for files in solutions if "solve.sh" in files.files), None),
        )

    def _verifier(self, step: StepKeys, own: Path, agents: ServiceGroup) -> Verifier:
        keys, mine, settings = self._keys, step.verifier, self._sources.settings
        tests, group = _selected(self._directory / "tests") | _selected(own / "tests"), None
        if (mine.mode or keys.verifier.mode) == "separate":
            asked = mine.environment or keys.verifier.environment or keys.environment
            image, directory = keys.environment.docker_image, self._directory / "environment"
            for given, there in ((keys.verifier, self._directory / "tests"), (mine, own / "tests")):
                named = given.environment and given.environment.docker_image
                if named or (there / "Dockerfile").exists() or (there / COMPOSE_FILE).exists():
                    # Such an image holds its tests itself.
                    image, directory, tests = named or None, there, NO_FILES
            asked = asked.model_copy(update={"docker_image": image})
            group = self._group(asked, directory, settings.verifier_network or settings.network)
        if "test.sh" not in tests.files and (tests.files or not group):
            raise UsageError(
                f"{shown(own / 'tests/test.sh')} is missing; add the script that writes the reward"
            )
        mode = None if settings.network else mine.network_mode or keys.verifier.network_mode
        hooks = (*keys.verifier.collect, *mine.collect)
        verifier = Verifier(
            tests=tests,
            seconds=float((mine if "timeout_sec" in mine.model_fields_set else keys.verifier).timeout_sec),
            network=settings.verifier_network or (_network(mode) if mode else (group or agents).network),
            env=self._sources.variables(keys.verifier.env | mine.env),
            user=mine.user or keys.verifier.user,
            group=group,
            hooks=tuple(
                Hook(hook.service, hook.command, hook.user, float(hook.timeout_sec)) for hook in hooks
            ),
            artifacts={each.source: each.service or MAIN for each in (*keys.artifacts, *step.artifacts)},
        )
        named_services = {*verifier.artifacts.values(), *(hook.service for hook in verifier.hooks)}
        if unknown := named_services - {service.name for service in agents.services}:
            raise UsageError(f'there is no service "{min(unknown)}"; add it to {COMPOSE_FILE}')
        return verifier


def _network(mode: str) -> str:
    if mode not in _NETWORKS:
        raise Unsupported("a list of allowed hosts (terminal.network gives it no network, or all of one)")
    return _NETWORKS[mode]


def _health(check: Healthcheck | None) -> Health | None:
    if check is None:
        return None
    patience = check.start_period_sec + (check.retries - 1) * check.interval_sec
    return Health.of(["CMD-SHELL", check.command], check.retries, patience, check.timeout_sec)


def _fingerprint(terminal: Terminal) -> str:
    groups = [terminal.group, *(step.verifier.group for step in terminal.steps if step.verifier.group)]
    trees = [
        *(source.context for source in terminal.images if source.context),
        *(tree for group in groups for tree in (group.files, *(each.files for each in group.services))),
        *(tree for step in terminal.steps for tree in (step.files, step.verifier.tests)),
    ]
    layouts = [tree.layout.digest for tree in trees]
    history = [turn.as_openai() for turn in terminal.steps[0].history]
    return digest_of(layouts, history)


def _selected(directory: Path) -> Tree:
    """Without what a .harborignore names, and readable by whichever user runs it."""
    tree = read_as_it_is(directory)
    directories = dict.fromkeys(tree.layout.directories, 0o755)
    tree = Tree(tree.files, Layout(tree.layout.files, {}, directories))
    for name in [path for path in tree.files if Path(path).name == ".harborignore"]:
        tree = _without_ignored(tree, name) if name in tree.files else tree
    return tree


def _without_ignored(tree: Tree, name: str) -> Tree:
    from pathspec import GitIgnoreSpec

    rules = GitIgnoreSpec.from_lines(tree.files[name].data.decode(errors="replace").splitlines())
    top = name.removesuffix(".harborignore")
    return tree.without(
        lambda path: path == name or (path.startswith(top) and rules.match_file(path.removeprefix(top)))
    )
