import json
import os
import re
import shutil
import subprocess
import sys

import pytest
import yaml

from evals_dagster.provenance.statement import statement_about
from tests.support.bundles import Bundles
from tests.support.components import require_program
from tests.support.forge import Forge, git
from tests.support.model_server import Say
from tests.support.project import EXPERIMENT, REPOSITORY
from tests.support.terminal import BASE, mirrors, write_terminal

GITHUB = REPOSITORY / ".github/workflows/replay.yml"
FORGEJO = REPOSITORY / ".forgejo/workflows/replay.yml"
WORKFLOWS = [*sorted(GITHUB.parent.glob("*.yml")), *sorted(FORGEJO.parent.glob("*.yml"))]
KEY = "sk-planted-7c3d90e1f4b6"
MODEL_KEYS = {"ANTHROPIC_API_KEY", "MODEL_API_KEY", "OPENAI_API_KEY"}
READ = {"contents": "read"}
UPLOAD, DOWNLOAD = {"name", "path", "if-no-files-found", "overwrite"}, {"name", "pattern", "path"}
# Those of each action's documented inputs that we use. actionlint knows only older versions of some.
INPUTS = {
    "actions/checkout@v5": {"persist-credentials"},
    "actions/checkout@v7": {"persist-credentials", "ref"},
    "actions/setup-python@v7": {"python-version"},
    "actions/upload-artifact@v7": UPLOAD,
    "actions/download-artifact@v8": DOWNLOAD,
    "actions/attest@v4": {"subject-path", "predicate-type", "predicate-path"},
    "forgejo/upload-artifact@v4": UPLOAD,
    "forgejo/download-artifact@v4": DOWNLOAD,
}


def loaded(path):
    return yaml.safe_load(path.read_text())


def steps_of(path):
    return [step for job in loaded(path)["jobs"].values() for step in job["steps"]]


def secrets_by_job(path):
    """Those whose value a job is given. `secrets.NAME != ''` gives it only a yes or no."""
    workflow = loaded(path)
    assert "secrets" not in json.dumps(workflow["env"])
    found = {
        name: re.findall(r"secrets\.(\w+)\b(?! != '')", str(job)) for name, job in workflow["jobs"].items()
    }
    return {name: set(secrets) for name, secrets in found.items() if secrets}


@pytest.mark.system
def test_the_workflows_pass_actionlint():
    done = subprocess.run([require_program("actionlint"), *WORKFLOWS], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_actions_get_documented_inputs_and_no_script_holds_an_expression():
    for step in (step for path in WORKFLOWS for step in steps_of(path)):
        assert "${{" not in step.get("run", "")
        assert step.get("with", {}).keys() <= (INPUTS[step["uses"]] if "uses" in step else set())


def test_each_job_has_just_its_permissions():
    workflows = {path.stem: loaded(path) for path in GITHUB.parent.glob("*.yml")}
    assert all(workflow["permissions"] == {} for workflow in workflows.values())
    assert {
        f"{name}/{job}": spec["permissions"]
        for name, w in workflows.items()
        for job, spec in w["jobs"].items()
    } == {
        **{f"replay/{job}": READ for job in ("plan", "agent", "score", "judge", "report")},
        "replay/attest": READ | {"id-token": "write", "attestations": "write"},
        "replay/publish": {"contents": "write"},
        "image/publish": READ | {"packages": "write"},
        "test/check": READ,
    }


def test_each_job_has_just_its_credentials():
    assert secrets_by_job(GITHUB) == {"agent": MODEL_KEYS, "judge": MODEL_KEYS}
    assert secrets_by_job(FORGEJO) == {
        "agent": {"MODEL_API_KEY"},
        "judge": {"MODEL_API_KEY"},
        "report": {"EVALS_SIGNING_KEY"},
    }
    keeping_the_token = [
        name
        for path in (GITHUB, FORGEJO)
        for name, job in loaded(path)["jobs"].items()
        for step in job["steps"]
        if "checkout" in step.get("uses", "") and step["with"].get("persist-credentials", True)
    ]
    assert keeping_the_token == ["publish"]
    assert "checkout" not in str(loaded(GITHUB)["jobs"]["attest"])


def script(call):
    if call.model == "arbiter":
        return '{"metrics": {"fidelity": "A"}, "overall": "A"}'
    return f"```python\ndef initials(name):\n    return {BODIES[call.model]}\n```"


BODIES = {"alpha": "''.join(word[0].upper() for word in name.split())", "beta": "name"}


def forge_for(project, tmp_path, env, secrets):
    """The project as a repository. Its set-up script links to this environment instead of installing one."""
    shutil.copytree(REPOSITORY / ".github", project.directory / ".github")
    project.write("scripts/setup.sh", f"#!/bin/sh\nln -s '{sys.prefix}' .venv\n").chmod(0o755)
    git(project.directory, "init", "--initial-branch=main")
    git(project.directory, "add", ".github", "scripts", "experiments", "tasks", "judges", "models.yaml")
    git(project.directory, "commit", "--message=Start")
    git(tmp_path, "clone", "--bare", project.directory, "origin.git")
    engine = {name: os.environ[name] for name in ("DOCKER_HOST",) if name in os.environ}
    return Forge(
        tmp_path / "forge", tmp_path / "origin.git", {"GITHUB_ACTIONS": "true", **engine, **env}, secrets
    )


def scores(reduction):
    variants = [(v["model"], v["pass_rate"], v["ci"], v["mean_tokens"]) for v in reduction["variants"]]
    return (
        variants,
        [(c["cell_id"], c["status"], c["scores"]) for c in reduction["cells"]],
        reduction["win_rates"],
    )


def origins(report):
    bundles = Bundles(report / "bundles")
    cells = [bundles.files(name) for name in bundles.contents() if name.endswith("-r1.tar.gz")]
    return {json.loads(files["result.json"])["run"]["origin"] for files in cells}


def test_the_github_replay_gives_the_scores_of_a_local_run(project, tmp_path, engine):
    require_program("jq")
    project.server.script = script
    project.models(api_key={"env": "MODEL_API_KEY"})
    shutil.rmtree(project.directory / "tasks")
    shutil.copytree(REPOSITORY / "tasks/python-basics/initials", project.directory / "tasks/initials")
    project.experiment(judged=True, container={"digest": engine.resolve("localhost/evals-agent")})
    project("lock")
    forge = forge_for(project, tmp_path, {}, {"MODEL_API_KEY": KEY})
    forge.dispatch(GITHUB, experiment=EXPERIMENT, publish=True)
    assert forge.ran == ["plan", "agent", "agent", "score", "score", "judge", "report", "attest", "publish"]
    assert len(project.server.calls) == 4

    git(tmp_path, "clone", forge.origin, "published")
    report = tmp_path / "published/reports/evals/github-7"
    hosted = json.loads((report / "results.json").read_text())
    project("all", "--sandbox", "docker", env={"MODEL_API_KEY": KEY})
    assert sorted(project.statuses()) == ["fail", "pass"]
    assert scores(hosted) == scores(project.reduction())
    assert hosted["win_rates"] and hosted["provenance"]["commands"]
    assert "names the lock" in project.evals("verify", report / "bundles").out
    assert origins(report) == {"github"}

    manifest = (report / "bundles/manifest.json").read_bytes()
    statement = statement_about(manifest, json.loads(manifest))
    assert (forge.attested["type"], forge.attested["predicate"]) == (
        statement["predicateType"],
        statement["predicate"],
    )
    assert forge.attested["subjects"]["manifest.json"] == manifest
    assert KEY not in forge.log


@pytest.mark.long
def test_the_forgejo_replay_signs_and_records_an_override(project, tmp_path):
    project.server.script = lambda call: "4"
    project.evals("keygen")
    project("lock")
    secrets = {"EVALS_SIGNING_KEY": (project.directory / "evals.key").read_text().strip()}
    forge = forge_for(project, tmp_path, {"FORGEJO_ACTIONS": "true"}, secrets)
    forge.dispatch(FORGEJO, experiment=EXPERIMENT, trials="2")
    report = forge.artifact("report")
    assert (
        "overrode the experiment" in project.evals("verify", report / "bundles", "--key", "evals.key.pub").out
    )
    assert origins(report) == {"forgejo"}
    project("all", "--trials", "2")
    assert scores(json.loads((report / "results.json").read_text())) == scores(project.reduction())


@pytest.mark.parametrize("workflow", [GITHUB, FORGEJO], ids=["github", "forgejo"])
@pytest.mark.system
def test_without_a_credential_the_replay_skips_itself_with_a_notice(project, tmp_path, workflow):
    forge = forge_for(project, tmp_path, {}, {})
    forge.dispatch(workflow, experiment=EXPERIMENT)
    assert (forge.ran, project.server.calls) == (["plan"], [])
    assert "::notice::Skipped" in forge.log


@pytest.mark.system
def test_an_unpinned_image_is_not_replayed(project, tmp_path):
    project.models(runner="pi-container")
    with pytest.raises(AssertionError, match="is not pinned"):
        forge_for(project, tmp_path, {}, {"MODEL_API_KEY": KEY}).dispatch(GITHUB, experiment=EXPERIMENT)


@pytest.mark.long
def test_a_terminal_task_is_built_and_played_in_the_agent_job(project, tmp_path, engine):
    dockerfile = f"FROM {BASE}\nWORKDIR /app\nLABEL for={tmp_path}\n"
    write_terminal(project.directory / "tasks/job", "", {"environment/Dockerfile": dockerfile})
    project.models(runner="shell")
    settings = {"mirrors": mirrors(), "build_network": "none", "network": "none"}
    project.experiment(task="../../tasks/job", terminal=settings)
    project.server.script = lambda call: "" if call.turn else Say(tools=[("shell", {"command": ">done"})])
    forge = forge_for(project, tmp_path, {}, {"MODEL_API_KEY": KEY})
    forge.dispatch(GITHUB, experiment=EXPERIMENT)
    (image,) = project.plan().images
    engine.api.remove_image(image.name)
    report = forge.artifact("report")
    assert [cell["status"] for cell in json.loads((report / "results.json").read_text())["cells"]] == ["pass"]
    project.evals("verify", report / "bundles")


@pytest.mark.system
def test_a_terminal_task_with_an_unpinned_image_is_refused_by_name(project, tmp_path):
    write_terminal(project.directory / "tasks/job")
    project.models(runner="shell")
    with pytest.raises(AssertionError, match=f"{BASE} of the terminal task job is not pinned"):
        forge_for(project, tmp_path, {}, {"MODEL_API_KEY": KEY}).dispatch(GITHUB, experiment=EXPERIMENT)
