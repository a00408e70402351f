"""The manual's examples work: the guides run, and every other command, spec and link is checked."""

import importlib.util
import os
import re
import shlex
import subprocess
import sys
import threading
from pathlib import Path

import click
import pytest
import yaml
from markdown_it import MarkdownIt

from evals_dagster.cli import COMMANDS, main
from evals_dagster.errors import UsageError
from evals_dagster.kinds.formats import task_specs
from evals_dagster.planning.endpoints import read_providers
from evals_dagster.spec.document import Document
from evals_dagster.spec.experiment import Experiment
from evals_dagster.spec.providers import Providers
from evals_dagster.spec.rubric import Rubric
from evals_dagster.spec.yaml_reader import read_yaml
from scripts import reference
from tests.support.deployment import kill_tree
from tests.support.project import EXPERIMENT, REPOSITORY, clean_environment

MANUAL = REPOSITORY / "docs"
PAGES = [REPOSITORY / "README.md", *sorted(MANUAL.rglob("*.md"))]
GUIDES = [MANUAL / "tutorial.md", *sorted(MANUAL.glob("guides/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(REPOSITORY)))


def fences(text):
    """Each code block's language and content, and the path that the line above gives it, if any."""
    lines = ["", *text.splitlines()]
    for token in MarkdownIt().parse(text):
        if token.type == "fence":
            named = re.fullmatch(r"`([^` ]+)`:", lines[token.map[0]])
            yield token.info, token.content, named and named[1]


def companion(guide):
    """tests/guides/<guide>.py, if any. It may have `pytestmark`, `prepare(project, request)` and `check(project)`."""
    name = f"tests.guides.{guide.stem.replace('-', '_')}"
    return importlib.import_module(name) if importlib.util.find_spec(name) else None


def start_guide(project):
    """`evals init`, with every provider served by the scripted model."""
    (project.directory / "models.yaml").unlink()
    project.evals("init")
    providers = yaml.safe_load((project.directory / "models.yaml").read_text())["providers"]
    route = {"runner": "api", "base_url": project.server.base_url}
    served = {
        name: route | {"models": [{"id": model["id"]} for model in keys["models"]]}
        for name, keys in providers.items()
    }
    project.write("models.yaml", {"providers": served})


def run_line(project, line, request):
    expected = int(found[1]) if (found := re.search(r"# exits (\d+)", line)) else 0
    words, keys = shlex.split(line, comments=True), {"OPENAI_API_KEY": "made-up-key"}
    if words[:1] == ["evals"] and not {"|", ">", ">>", "&&"} & set(words):
        project.evals(*words[1:], code=expected, env=keys)
        return
    env = clean_environment() | keys | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    if words[-1:] == ["&"]:
        command = ["bash", "-c", line.removesuffix("&")]
        server = subprocess.Popen(command, cwd=project.directory, env=env, stdout=subprocess.PIPE)
        request.addfinalizer(lambda: kill_tree(server))
        assert server.stdout.readline(), line
        threading.Thread(target=server.stdout.read, daemon=True).start()
        return
    assert subprocess.run(["bash", "-c", line], cwd=project.directory, env=env).returncode == expected, line


@pytest.mark.parametrize(
    "guide",
    [pytest.param(each, id=each.stem, marks=getattr(companion(each), "pytestmark", ())) for each in GUIDES],
)
def test_a_guide_can_be_followed(guide, project, request):
    start_guide(project)
    text = guide.read_text()
    if prepare := getattr(companion(guide), "prepare", None):
        for shown, used in (prepare(project, request) or {}).items():
            assert shown in text
            text = text.replace(shown, used)
    blocks = list(fences(text))
    assert "sh" in [info for info, _, _ in blocks], "a guide has commands"
    for info, content, path in blocks:
        if path:
            project.write(path, re.sub(r"https://api\.\S+/v1", project.server.base_url, content))
        elif info == "sh":
            for line in content.replace("\\\n", " ").splitlines():
                run_line(project, line, request)
    if check := getattr(companion(guide), "check", None):
        check(project)


@each_page
def test_commands_and_their_options_exist(page):
    text = page.read_text().replace("\\\n", " ")
    lines = [line for _, content, _ in fences(text) for line in content.splitlines()]
    for line in lines + re.findall(r"`(evals [^`]+)`", text):
        if not (found := re.match(r"(?:\S*/)?evals ([a-z]+)([^#|&]*)", line.strip())):
            continue
        command = main.get_command(click.Context(main), found[1])
        assert command, line
        for word in found[2].split():
            command = getattr(command, "commands", {}).get(word, command)
        known = {"--help"} | {
            name for option in command.params for name in option.opts + option.secondary_opts
        }
        assert set(re.findall(r"(?<![\w-])--[a-z-]+", found[2])) <= known, line


@each_page
def test_yaml_examples_are_specs_or_parts_of_one(page):
    models = [
        Experiment,
        Providers,
        Rubric,
        *task_specs(),
    ]
    for info, content, _ in fences(page.read_text()):
        if info.split(" ")[0] != "yaml" or "not-a-spec" in info:
            continue
        # An item that is a placeholder means something only once a row has filled it.
        unfilled = re.sub(r'(?m)^ +- "\{\{\w+\}\}"$', "", content)
        document = Document(page, *read_yaml(unfilled, page.name))
        complaints = []
        for model in models:
            try:
                read_providers(document) if model is Providers else document.parse(model)
                complaints.append([])
            except UsageError as error:
                complaints.append([line for line in str(error).splitlines() if "missing; add" not in line])
        assert min(complaints, key=len) == [], content


def test_a_shell_agent_on_openai_is_shown_over_the_api_that_takes_tools_with_thinking():
    blocks = [
        content for page in PAGES for _, content, _ in fences(page.read_text()) if "runner: shell" in content
    ]
    providers = [each for block in blocks for each in yaml.safe_load(block).get("providers", {}).values()]
    apis = {each.get("api") for each in providers if "api.openai.com" in each.get("base_url", "")}
    assert apis == {"openai-responses"}


@pytest.mark.parametrize("page", [*PAGES, REPOSITORY / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text()):
        name, _, anchor = target.partition("#")
        linked = page.parent / name if name else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings}, target


def test_the_contents_and_the_site_list_every_page():
    contents, site = MANUAL / "README.md", (REPOSITORY / "zensical.toml").read_text()
    names = [page.relative_to(MANUAL) for page in PAGES[1:] if page != contents]
    assert not [name for name in names if f"({name})" not in contents.read_text() or f'"{name}"' not in site]


def test_the_generated_pages_are_those_that_the_code_gives():
    stale = [name for name, text in reference.pages().items() if (REPOSITORY / name).read_text() != text]
    assert not stale, "run: python -m scripts.reference"


def test_the_reference_has_every_command_and_says_what_each_option_does():
    commands = (MANUAL / "reference/commands.md").read_text()
    assert not [name for name in COMMANDS if f"### evals {name}" not in commands]
    assert not re.findall(r"(?m)^- `-.*`: ?(?:\[.*\])?$", commands)


def test_the_experiment_in_the_readme_is_valid_with_the_files_of_its_run(project):
    experiment = next(content for info, content, _ in fences(PAGES[0].read_text()) if info == "yaml")
    shipped = REPOSITORY / "experiments/lenient-grader"
    project.write("models.yaml", (shipped / "models.yaml").read_text())
    project.write("experiments/exp/problems.csv", (shipped / "problems.csv").read_text())
    project.write(EXPERIMENT, experiment)
    assert "30 tasks, 60 cells" in project("validate").out


def test_the_worked_plugin_is_shown_as_it_is():
    shown = [content for _, content, _ in fences((REPOSITORY / "docs/reference/extending.md").read_text())]
    example = REPOSITORY / "examples/word-limit-scorer"
    (module,) = example.glob("*.py")
    _docstring, code = module.read_text().split("\n\n", 1)
    assert code in shown
    assert (example / "pyproject.toml").read_text().rpartition("\n\n")[2] in shown
