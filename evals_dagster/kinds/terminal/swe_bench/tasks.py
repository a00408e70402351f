"""SWE-bench's instances as terminal tasks. Only the agent's patch reaches the container that runs the tests."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from evals_dagster.errors import UsageError, suggest
from evals_dagster.kinds.terminal.scorer import Reward
from evals_dagster.kinds.terminal.sources import Sources, Unsupported
from evals_dagster.kinds.terminal.spec import Hook, Step, Terminal, Verifier
from evals_dagster.kinds.terminal.swe_bench import grader, scripts
from evals_dagster.kinds.terminal.swe_bench.recipes import recipe_of, test_arguments
from evals_dagster.spec.datasets import AnyDataset
from evals_dagster.spec.environment import TaskEnvironment
from evals_dagster.spec.fields import Keyword, Name, SchemaVersion, Spec
from evals_dagster.spec.files import File, Tree
from evals_dagster.spec.services import MAIN, Health, Service, ServiceGroup
from evals_dagster.spec.task import Task
from evals_dagster.spec.templates import template_for

_PROMPT = (
    "Resolve this issue by changing the repository in the working directory. "
    "Hidden tests will check your change.\n\n<issue>\n{{problem_statement}}\n</issue>"
)
_ACTIVATE = "etc/evals/activate.sh"
_GRADER = File(Path(grader.__file__).read_bytes())
_CHANGED = re.compile(r'^diff --git "?a/(.*?)"? "?b/(.*?)"?\r?$', re.MULTILINE)
_HEADED = re.compile(r"^--- (?:a/)?(\S+).*\n\+\+\+ (?:b/)?(\S+)", re.MULTILINE)
_GIT_SECONDS = 600


class SweBenchSpec(Spec):
    """A task.yaml that says how to run a file of instances. Its texts can use an instance's columns."""

    schema_version: SchemaVersion = Field(2, description="The format of this file.")
    id: Name | None = Field(None, description="Names the set. Each task has its instance_id.")
    kind: Annotated[Literal["swe-bench"], Keyword] = Field(description="Always `swe-bench`.")
    dataset: AnyDataset = Field(description="The instances.")
    prompt: str = Field(_PROMPT, description="Default: one line, and {{problem_statement}}.")
    image: Name | None = Field(
        None,
        description="Default: the instance's. Yours needs bash, git, Python 3.7 and a clone with `base_commit`.",
    )
    workdir: Name = Field("/testbed", pattern="^/", description="Where the image has the repository.")
    install: str | None = Field(
        None, description="Runs before the tests. Default, in your own image: nothing."
    )
    test_command: Name | None = Field(None, description="Gets the test files. Default: the repository's.")
    log_parser: Name | None = Field(
        None,
        description="pytest, pytest_options, pytest_v2, django, sympy, matplotlib or seaborn. Default: the "
        "repository's.",
    )
    network: bool = Field(False, description="Give the agent the network, where the fix can be found.")
    timeout_seconds: float = Field(1800, gt=0, description="The agent's, unless the experiment sets a time.")
    check_timeout_seconds: float = Field(1800, gt=0, description="The tests' time.")
    memory_mb: int | None = Field(None, ge=64, description="For each container.")
    cpus: float | None = Field(None, gt=0, description="For each container.")


def _listed(value: Any) -> Any:
    """The first datasets hold each list as JSON text."""
    try:
        return json.loads(value.strip() or "[]") if isinstance(value, str) else value
    except (ValueError, RecursionError):
        raise ValueError('write a list of tests, as in ["tests/test_a.py::test_b"]') from None


_Tests = Annotated[list[str], BeforeValidator(_listed)]


class Instance(Spec, extra="ignore"):
    instance_id: Name | None = None
    repo: Name
    base_commit: Name = Field(pattern=r"^\w[\w./-]*$")
    problem_statement: str = Field(min_length=1)
    test_patch: str
    fail_to_pass: _Tests = Field(min_length=1)
    pass_to_pass: _Tests = []
    patch: str = ""
    version: str = ""
    difficulty: str = ""
    image: str = ""
    docker_image: str = ""
    image_name: str = ""
    eval_script: str = ""
    eval_type: str = "pass_and_fail"
    log_parser: str = ""

    @property
    def id(self) -> str:
        return self.instance_id or f"{self.repo.replace('/', '__')}-{self.base_commit[:12]}"


def task_of(instance: Instance, row: Mapping[str, Any], spec: SweBenchSpec, sources: Sources) -> Task:
    """Raises Unsupported."""

    def filled(text: str) -> str:
        return template_for(text, row).fill(row)

    settings, published = sources.settings, f"swebench/sweb.eval.x86_64.{instance.id}:latest"
    own = (
        (spec.image and filled(spec.image)) or instance.image or instance.docker_image or instance.image_name
    )
    service = Service(
        MAIN,
        replace(sources.pulled(own or published.lower().replace("__", "_1776_")), task=instance.id),
        env={"BASE_COMMIT": instance.base_commit, "BASH_ENV": f"/{_ACTIVATE}"},
        workdir=filled(spec.workdir),
        memory_mb=spec.memory_mb,
        cpus=spec.cpus,
        files=Tree.of({_ACTIVATE: scripts.ACTIVATE.encode()}),
    )

    def group(network: str, script: str) -> ServiceGroup:
        command = ("sh", "-c", script, "the repository is at its commit")
        return ServiceGroup((service,), network, health=Health(command, 1, 0, _GIT_SECONDS))

    is_published = not own or "sweb.eval." in own
    network = settings.network or ("bridge" if spec.network else "none")
    checking = settings.verifier_network or settings.network or ("bridge" if is_published else network)
    commands = {"install": spec.install, "test": spec.test_command}
    given = {key: filled(text) for key, text in commands.items() if text is not None}
    verifier = Verifier(
        _tests(instance, spec.log_parser, given, is_published),
        spec.check_timeout_seconds,
        checking,
        group=group(checking, scripts.CHECK_OUT),
        hooks=(Hook(MAIN, scripts.COLLECT, None, _GIT_SECONDS),),
    )
    gold = Tree.of({"solve.sh": scripts.SOLVE.encode(), "gold.patch": _patch(instance.patch)})
    step = Step(
        MAIN,
        filled(spec.prompt),
        verifier,
        network,
        seconds=spec.timeout_seconds,
        solution=gold if instance.patch.strip() else None,
    )
    terminal = Terminal(group(network, scripts.CHECK_OUT + scripts.HIDE_THE_FUTURE), (step,))
    task = Task(
        id=instance.id,
        kind="terminal",
        instruction=step.instruction,
        environment=TaskEnvironment(answer="state", scenario=terminal),
        network=network != "none",
        untrusted=True,
        groups={key: value for key in ("repo", "difficulty") if (value := getattr(instance, key))},
    )
    return replace(task, check=Reward(type="reward").bound(task))


def _tests(instance: Instance, parser: str | None, commands: dict[str, str], is_published: bool) -> Tree:
    recipe = recipe_of(instance.repo, instance.version)
    recipe = (recipe if is_published else recipe._replace(install="", before=""))._replace(**commands)
    if parser and parser not in grader.PARSERS:
        raise UsageError(f'log_parser: no parser "{parser}"; {suggest(parser, grader.PARSERS)}')
    parser = parser or instance.log_parser.removeprefix("parse_log_") or recipe.parser
    if parser not in grader.PARSERS or instance.eval_type != "pass_and_fail":
        raise Unsupported(
            f"the log parser {parser}, and only those of SWE-bench's Python repositories exist here"
        )
    changed = _CHANGED.findall(instance.test_patch) or _HEADED.findall(instance.test_patch)
    if instance.test_patch.strip() and not changed:
        raise UsageError("test_patch: it changes no file; give what `git diff` prints")
    touched = sorted({path for pair in changed for path in pair} - {"/dev/null"})
    listed = [*instance.fail_to_pass, *instance.pass_to_pass]
    files = [new for _, new in changed if f"--- a/{new}\n+++ /dev/null" not in instance.test_patch]
    files += [test.partition("::")[0] for test in listed if re.match(r"\S+\.py::", test) and not is_published]
    arguments = test_arguments(instance.repo, (name for name in dict.fromkeys(files) if name != "/dev/null"))
    script = instance.eval_script if is_published and not commands else ""
    expected = instance.model_dump(include={"fail_to_pass", "pass_to_pass"})
    expected |= {"parser": parser, "has_patch": bool(instance.patch.strip())}
    texts = {
        "test.sh": scripts.VERIFY,
        "eval.sh": scripts.with_exit_code(script or scripts.evaluation(recipe, touched, arguments)),
        "expected.json": json.dumps(expected),
    }
    encoded = {name: text.encode(errors="replace") for name, text in texts.items()}
    return Tree.of(encoded | {"test.patch": _patch(instance.test_patch)}) | Tree({"grader.py": _GRADER})


def _patch(text: str) -> bytes:
    """Git calls a patch corrupt if its last line has lost its end."""
    return (text.removesuffix("\n") + "\n" if text.strip() else "").encode(errors="replace")
