"""What a rater is shown of an answer that is more than a text."""

import json

from evals_dagster.labelling.material import material_of
from evals_dagster.views.text import text_of
from tests.support.labels import evidence_of
from tests.support.model_server import Say
from tests.support.terminal import mirrors, write_terminal


def shown(project):
    evidence = evidence_of(project)
    (cell,) = evidence.plan.cells.values()
    material = material_of(evidence, cell)
    return material, {name: text_of(view) for name, view in material.answer.items()}


def test_a_terminal_task_shows_its_commands_and_not_its_reward_tool_or_reasoning(project, engine):
    write_terminal(project.directory / "terminal/job")
    project.models(runner="shell")
    project.experiment({"thinking": "low"}, task="../../terminal", terminal={"mirrors": mirrors()})
    acting = Say(reasoning="I think.", tools=[("shell", {"command": "touch /app/done; echo $((6 * 7))"})])
    project.server.script = lambda call: "Done." if call.turn else acting
    project("run")
    material, parts = shown(project)
    assert project.statuses() == ["pass"] and parts.keys() == {"steps", "output", "diff"}
    assert "touch /app/done" in parts["steps"] and "42" in parts["steps"]
    assert not any(word in repr(material) for word in ("reward", "shell", "I think"))


def test_a_rater_gets_the_criteria_and_the_sources_that_the_grader_got(project):
    project.write("app.py", 'def answer(prompt):\n    return {"output": "Four.", "sources": ["2 + 2 = 4"]}\n')
    provider = {"runner": "python", "use": "app.py:answer", "models": [{"id": "app"}]}
    grader = {"runner": "api", "base_url": project.server.base_url, "models": [{"id": "arbiter"}]}
    project.write("models.yaml", {"providers": {"own": provider, "p": grader}})
    project.task(
        match=None, scorers=[{"type": "rubric", "model": "p/arbiter", "criteria": "It keeps to its sources."}]
    )
    project.experiment({"model": ["own/app"]})
    project.server.script = lambda call: json.dumps(
        {"rationale": "A secret reason.", "pass": True, "score": 1}
    )
    project("run")
    material, parts = shown(project)
    assert parts["output"] == "Four." and "2 + 2 = 4" in parts["data"]
    assert text_of(material.guidance) == "Criteria:\nIt keeps to its sources."
    assert "secret reason" not in repr(material)
