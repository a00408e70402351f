"""Runs a workflow's own shell steps as a forge would: each job in a new directory, with only what it declares."""

import json
import os
import re
import shutil
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

import yaml

_EXPRESSION = re.compile(r"\$\{\{(.*?)\}\}")


def git(directory, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    command = ["git", *identity, *map(str, arguments)]
    return subprocess.run(command, cwd=directory, check=True, capture_output=True, text=True).stdout


def evaluate(expression, context):
    """The little of the expression language that the workflows use. Anything else fails the test."""
    expression = expression.strip()
    if "||" in expression:
        return any(evaluate(part, context) for part in expression.split("||"))
    if found := re.fullmatch(r"(\S+) ([!=])= '(.*)'", expression):
        return (evaluate(found[1], context) == found[3]) == (found[2] == "=")
    if found := re.fullmatch(r"fromJSON\((.*)\)", expression):
        return json.loads(evaluate(found[1], context))
    assert re.fullmatch(r"[\w.-]+", expression), expression
    first, *keys = expression.split(".")
    value = context[first]
    for key in keys:
        value = value.get(key, "")
    return value


def filled(value, context):
    def text(found):
        result = evaluate(found[1], context)
        return result if isinstance(result, str) else json.dumps(result)

    return _EXPRESSION.sub(text, value) if isinstance(value, str) else value


@dataclass
class Forge:
    directory: Path
    origin: Path
    """The bare repository that jobs check out."""
    env: dict
    secrets: dict
    ran: list = field(default_factory=list)
    log: str = ""
    attested: dict = field(default_factory=dict)

    def artifact(self, name):
        return self.directory / "artifacts" / name

    def dispatch(self, path, **inputs):
        workflow = yaml.safe_load(path.read_text())
        declared = workflow[True]["workflow_dispatch"]["inputs"]  # YAML 1.1 reads `on` as true.
        context = {
            "inputs": {name: spec.get("default") for name, spec in declared.items()} | inputs,
            "github": {"run_id": "7", "ref": "refs/heads/main"},
            "secrets": self.secrets,
        }
        context["env"] = {name: filled(value, context) for name, value in workflow["env"].items()}
        finished = {}
        for name, job in workflow["jobs"].items():
            needs = job.get("needs", [])
            needs = [needs] if isinstance(needs, str) else needs
            seen = context | {"needs": {need: finished.get(need) for need in needs}}
            if not all(seen["needs"].values()) or ("if" in job and not evaluate(job["if"], seen)):
                continue
            matrix = job.get("strategy", {}).get("matrix")
            entries = json.loads(filled(matrix, seen))["include"] if matrix else [{}]
            for index, entry in enumerate(entries):
                own = seen | {"matrix": entry, "steps": {}}
                self._job(self.directory / f"{name}-{index}", job, own)
                self.ran.append(name)
            finished[name] = {"outputs": {k: filled(v, own) for k, v in job.get("outputs", {}).items()}}

    def _job(self, home, job, context):
        (workspace := home / "workspace").mkdir(parents=True)
        files = {name: home / name for name in ("GITHUB_PATH", "GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY")}
        files["GITHUB_PATH"].touch()
        for step in job["steps"]:
            assert step.keys() <= {"id", "name", "uses", "with", "run", "env"}
            if "uses" in step:
                inputs = {name: filled(value, context) for name, value in step.get("with", {}).items()}
                self._action(re.search(r"/([\w-]+)@", step["uses"])[1], inputs, workspace)
                continue
            files["GITHUB_OUTPUT"].write_text("")
            env = {
                "HOME": str(home),
                "PATH": os.pathsep.join([*files["GITHUB_PATH"].read_text().splitlines(), os.defpath]),
                **self.env,
                **{name: str(path) for name, path in files.items()},
                **context["env"],
                **{name: filled(value, context) for name, value in step.get("env", {}).items()},
            }
            command = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]]
            done = subprocess.run(command, cwd=workspace, env=env, capture_output=True, text=True)
            self.log += done.stdout + done.stderr
            assert done.returncode == 0, f"{step['run']}\n{self.log[-5000:]}"
            outputs = dict(line.split("=", 1) for line in files["GITHUB_OUTPUT"].read_text().splitlines())
            context["steps"][step.get("id")] = {"outputs": outputs}
        shutil.rmtree(home)

    def _action(self, name, inputs, workspace):
        if name == "checkout":
            git(workspace, "clone", self.origin, ".")
        elif name == "upload-artifact":
            shutil.copytree(workspace / inputs["path"], self.artifact(inputs["name"]))
        elif name == "download-artifact":
            found = list(self.artifact("").glob(inputs.get("name") or inputs["pattern"]))
            assert found, inputs
            for artifact in found:
                # A lone artifact gets no directory of its own, even where a pattern found it.
                shutil.copytree(artifact, workspace / inputs["path"] / (artifact.name if found[1:] else ""))
        elif name == "attest":
            self.attested = {
                "subjects": {
                    Path(p).name: (workspace / p).read_bytes() for p in inputs["subject-path"].split()
                },
                "type": inputs["predicate-type"],
                "predicate": json.loads((workspace / inputs["predicate-path"]).read_text()),
            }
        else:
            assert name == "setup-python", name
