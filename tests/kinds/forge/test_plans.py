import pytest

from evals_dagster.kinds.base import kind_named
from evals_dagster.kinds.forge.records import CYCLE, Cycle, Event
from evals_dagster.spec.files import NO_FILES
from evals_dagster.spec.task import Answer
from evals_dagster.views.blocks import blind
from evals_dagster.views.text import text_of
from tests.kinds.forge import teams


def planned(project, runner="shell", keys=None, **options):
    teams.write_task(project)
    project.models(runner=runner)
    project.experiment({"mode": ["forge-cycle"]}, modes={"forge-cycle": options}, **keys or {})


@pytest.mark.parametrize(
    ("runner", "options", "message"),
    [
        ("api", {}, 'has the runner api, which cannot reach the forge of "sum"'),
        ("claude-cli", {}, "cannot reach the forge"),
        ("shell", {"reviewer": "p/betta"}, 'modes.forge-cycle.reviewer: no model "betta"'),
        ("shell", {"reviewer_agent": "picky"}, 'modes.forge-cycle.reviewer_agent: no agent "picky"'),
        ("shell", {"rounds": 0}, "rounds"),
    ],
)
def test_a_cycle_that_cannot_be_played_is_refused(project, runner, options, message):
    planned(project, runner, **options)
    assert message in project("validate", code=2).err


def test_the_reviewers_agent_is_held_to_its_runner_and_to_the_cells_image(project):
    planned(project, keys={"agents": {"picky": {"tools": ["read"]}}}, reviewer_agent="picky")
    assert "agents.picky.tools: the runner shell" in project("validate", code=2).err
    planned(project, keys={"agents": {"picky": {"image": "other"}}}, reviewer_agent="picky")
    assert "must share one kind of runner and one image" in project("validate", code=2).err


def test_a_cycle_needs_forge_tasks_and_those_have_no_other_network(project):
    project.experiment({"mode": ["forge-cycle"]})
    assert '"sum" is not of the kind forge' in project("validate", code=2).err
    teams.write_task(project, network=True)
    assert "network: a forge task's agents" in project("validate", code=2).err


def test_validate_names_a_missing_forge(project, tmp_path):
    planned(project)
    assert "need gitea or forgejo on PATH" in project("validate", env={"PATH": str(tmp_path)}).err


def test_the_reviewer_decides_the_cycles_cells_and_not_solos(project):
    def hashes(instructions, **options):
        project.write("experiments/exp/picky.md", instructions)
        planned(project, keys={"agents": {"picky": "picky.md"}}, reviewer_agent="picky", **options)
        return {cell.variant.mode.name: cell.generation_hash(None) for cell in project.plan().cells.values()}

    found = [hashes("Be picky."), hashes("Be kind."), hashes("Be picky.", reviewer="p/beta")]
    assert [len({each[mode] for each in found}) for mode in ("solo", "forge-cycle")] == [1, 3]
    assert "picky" not in project("validate").err


def test_a_users_option_called_reviewer_is_its_own_affair(project):
    project.write("experiments/exp/own.py", "async def own(cell, reviewer='strict'):\n    return reviewer\n")
    project.experiment({"mode": ["own"]}, modes={"own": {"use": "own.py:own"}})
    assert [variant.reviewer for variant in project.plan().variants] == [None, None]


@pytest.mark.system
def test_a_stub_goes_to_verified_bundles_with_no_forge_and_no_engine(project):
    planned(project)
    project("all", "--stub")
    assert set(project.statuses()) == {"fail"}
    project.evals("verify", project.run_directory() / "bundles")


def test_raters_see_the_work_and_neither_the_check_nor_the_review(project):
    planned(project)
    kinds = ("commit", "pull", "check_failed", "rejection", "comment", "no_merge")
    cycle = Cycle(events=[Event(type=kind, actor="someone", text=f"said-{kind}") for kind in kinds])
    answer = Answer(data={CYCLE: cycle.model_dump(mode="json")})
    view = kind_named("forge").view(project.plan().tasks[0], answer, NO_FILES)
    assert [kind for kind in kinds if f"said-{kind}" in text_of(view)] == list(kinds)
    assert [kind for kind in kinds if f"said-{kind}" in text_of(blind(view))] == ["commit", "pull"]
    assert "merged nothing" in text_of(blind(view))
