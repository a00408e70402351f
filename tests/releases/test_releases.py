"""What each release stored still opens whole, and what was written against it still works. See make.py."""

import json
import os
import re
import runpy
import shutil
import sys
import tarfile
from itertools import product

import pytest
import yaml

from evals_dagster.extras import missing_from
from tests.releases import sample, wider, workflows
from tests.releases.make import CUT_SHORT, HERE, PLUGGED, UNFINISHED
from tests.releases.surface import breaks, surface
from tests.support.components import require
from tests.support.media import encoded
from tests.support.project import inside
from tests.support.rating import Rater, fetch, served
from tests.support.view import viewing

RELEASES = sorted(path.parent.name for path in HERE.glob("*/project.tar.xz"))
since_0_3 = pytest.mark.parametrize("release", RELEASES[2:])
CHANGED_BY_RULES = re.compile(r"/rules$|/need/more$|(differences/\d+/|gap/|compute_matched/\d+/|lift_)ci/")
"""What version 3 of the rules changes. The old bundles still verify with their own values."""
REMOVED = [
    "extend.Task.but",
    "extend.Task.on_forge",
    "extend.Task.terminal",
    "extend.Provider.built_in_runner",
]
"""Members of public classes that no manual showed."""
KEYS_OF_BUILT_IN_RUNNERS = ("shell", "use", "url", "method", "body", "output", "version")
"""A plugin's provider was always refused these."""


@pytest.fixture(params=RELEASES)
def release(request):
    return request.param


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    directory = tmp_path_factory.mktemp("releases")
    for release in RELEASES:
        with tarfile.open(HERE / release / "project.tar.xz") as archive:
            archive.extractall(directory / release, filter="data")
    return directory


@pytest.fixture
def kept(release, unpacked, project, monkeypatch):
    shutil.copytree(unpacked / release, project.directory, symlinks=True, dirs_exist_ok=True)
    models = yaml.safe_load((project.directory / "models.yaml").read_text())
    models["providers"]["p"]["base_url"] = project.server.base_url
    project.write("models.yaml", models)
    project.server.script = sample.script
    monkeypatch.syspath_prepend(project.directory / "site")
    yield project
    sys.modules.pop("kept_plugin", None)


def stored(run, pattern):
    return {str(path.relative_to(run)): json.loads(path.read_text()) for path in sorted(run.glob(pattern))}


def figures(value, path=""):
    """Every number and truth value, by its place."""
    if isinstance(value, list):
        return figures(dict(enumerate(value)), path)
    if isinstance(value, dict):
        return {
            place: x for key, item in value.items() for place, x in figures(item, f"{path}/{key}").items()
        }
    return {path: value} if isinstance(value, int | float) else {}


def assert_same_figures(run, before):
    now = figures(stored(run, "results.json"))
    if before.get("/results.json/rules", 1) < 3:
        before = {place: value for place, value in before.items() if not CHANGED_BY_RULES.search(place)}
    assert {place: now.get(place) for place in before} == pytest.approx(before, abs=1e-5)


def test_commands_public_names_and_definitions_only_gain(release, kept):
    with inside(kept.directory):
        old = json.loads((HERE / release / "surface.json").read_text())
        keys = old["signatures"].get("evals_dagster.extend.Provider", [])
        keys[:] = [key for key in keys if key.strip("*=") not in KEYS_OF_BUILT_IN_RUNNERS]
        found = breaks(old, surface())
    assert [each for each in found if each.removeprefix("gone: evals_dagster.") not in REMOVED] == []


def test_the_changelog_names_what_was_removed():
    changelog = (HERE.parents[1] / "CHANGELOG.md").read_text()
    assert [name for name in REMOVED if f"`{name.removeprefix('extend.')}`" not in changelog] == []


@pytest.mark.parametrize(
    ("now", "allowed"),
    [
        (["a", "b=", "c=", "*d=", "*e="], True),
        (["a=", "b=", "d="], True),
        (["b=", "a", "*d="], False),
        (["a", "c=", "b=", "*d="], False),
        (["a", "*b=", "*d="], False),
        (["a", "b", "*d="], False),
        (["a", "b=", "*d=", "*e"], False),
        (["a", "b="], False),
    ],
)
def test_a_signature_may_gain_only_optional_parameters_at_its_end(now, allowed):
    old, new = ({"facts": [], "signatures": {"f": each}} for each in (["a", "b=", "*d="], now))
    assert (breaks(old, new) == []) is allowed


@pytest.mark.parametrize(
    ("release", "experiment"),
    [*product(RELEASES, ["exp", "plugged"]), *product(RELEASES[1:], wider.EXPERIMENTS)],
)
def test_its_bundles_verify(release, kept, experiment):
    said = kept.evals("verify", f"runs/{experiment}/default/bundles", "--key", "evals.key.pub").out
    assert "names the lock" in said and "signed the manifest" in said


@pytest.mark.parametrize(("release", "experiment"), list(product(RELEASES[1:], wider.EXPERIMENTS)))
def test_its_other_kinds_of_run_keep_their_locks_and_figures_with_no_model_call(kept, experiment):
    require(not missing_from("mesh"), 'the extra "mesh" is not installed')
    run, path = kept.directory / "runs" / experiment / "default", f"experiments/{experiment}"
    before = figures(stored(run, "results.json"))
    assert "locked: " in kept.evals("validate", path).out
    kept.evals("all" if experiment in wider.WITHOUT_ENGINE else "reduce", path)
    assert kept.server.calls == []
    assert_same_figures(run, before)


def test_its_run_can_be_read_as_it_was_made_with_its_tasks_gone(kept):
    before = figures(stored(kept.run_directory(), "results.json"))
    shutil.rmtree(kept.directory / "tasks")
    kept("reduce", "--as-run")
    assert_same_figures(kept.run_directory(), before)


def test_its_run_is_the_previous_version_after_an_edit(kept):
    rates = [each["pass_rate"] for each in kept.reduction()["variants"]]
    for lock in kept.directory.glob("experiments/exp/*lock*"):
        lock.unlink()
    models = yaml.safe_load((kept.directory / "models.yaml").read_text())
    for model in models["providers"]["p"]["models"]:
        model["max_tokens"] = 777
    kept.write("models.yaml", models)
    kept("run")
    found = json.loads(kept("compare", "--previous", "--format", "json").out)
    assert found["baseline"] == "version 1" and len(found["variants"]) == len(rates)
    assert sorted(each["baseline_rate"] for each in found["variants"]) == sorted(rates)


@pytest.mark.system
@pytest.mark.dagster
def test_its_run_and_its_dagster_home_open_whole_with_no_model_call(kept):
    run = kept.run_directory()
    before, cells = figures(stored(run, "results.json")), kept.results()
    opinions = stored(run, "judgments/*/*.json"), stored(run, "preferences/*/*.json")
    made_by = {id: result["run"]["dagster_run_id"] for id, result in cells.items()}
    assert len(before) > 100 and all(opinions)
    assert "already locked" in kept("lock").out
    assert made_by[CUT_SHORT] in kept("lineage", CUT_SHORT).out

    kept("all")

    assert kept.server.calls == []
    assert kept.results().keys() == cells.keys()
    for id, result in kept.results().items():
        assert result["outcome"]["status"] == cells[id]["outcome"]["status"]
        assert result["run"]["lock_digest"] == cells[id]["run"]["lock_digest"] is not None
    assert (stored(run, "judgments/*/*.json"), stored(run, "preferences/*/*.json")) == opinions
    assert_same_figures(run, before)
    assert "names the lock" in kept.evals("verify", run / "bundles").out
    with kept.instance() as instance:
        assert all(map(instance.has_run, made_by.values()))
        assert all(each.is_finished for each in instance.get_runs())


def test_its_unfinished_cell_and_verdict_do_not_pay_for_their_first_call_again(kept):
    kept("judge", *UNFINISHED)
    assert [call.model for call in kept.server.calls] == ["arbiter"]
    assert len(stored(kept.run_directory("unfinished"), "judgments/j/*.json")) == 1

    kept("run", *UNFINISHED, "--filter", f"cell_id={CUT_SHORT}")
    # Of the cell's three attempts, the first is in its journal.
    assert [call.model for call in kept.server.calls] == ["arbiter", "beta", "beta"]
    resumed, whole = (kept.results(run_id)[CUT_SHORT] for run_id in ("unfinished", "default"))
    assert resumed["outcome"]["status"] == whole["outcome"]["status"]
    assert whole["execution"]["session"]["usage"]["total_tokens"] == 3 * 15
    for key in ("usage", "cost_usd"):
        assert resumed["execution"]["session"][key] == whole["execution"]["session"][key]


@pytest.mark.system
def test_its_runs_go_on_in_a_bucket(kept, bucket):
    for run_id in ("default", "unfinished"):
        kept.evals("copy", kept.run_directory(run_id), bucket)
    shutil.rmtree(kept.directory / "runs")
    said = kept.evals("verify", f"{bucket}/exp/default/bundles", "--key", "evals.key.pub").out
    assert "names the lock" in said and "signed the manifest" in said
    kept("all")
    kept("run", *UNFINISHED, "--filter", f"cell_id={CUT_SHORT}")
    assert [call.model for call in kept.server.calls] == ["beta", "beta"]


def test_its_plugins_run_unchanged_and_what_they_made_is_not_paid_for_again(kept):
    old, new = (kept.directory / "runs/plugged" / run_id for run_id in ("default", "again"))
    before = figures(stored(old, "results.json"))

    def essentials(run):
        return {
            result["cell_id"]: (
                result["outcome"]["status"],
                result["outcome"]["scores"],
                result["output_digest"],
                result["execution"]["session"]["usage"]["total_tokens"],
                result["run"]["lock_digest"],
            )
            for result in stored(run, "cells/*/result.json").values()
        }

    made = essentials(old)
    kept.evals("run", PLUGGED, "--sandbox", "bare")
    kept.evals("reduce", PLUGGED)
    assert not (kept.directory / "parrot.calls").exists()
    assert essentials(old) == made
    assert_same_figures(old, before)

    kept.evals("run", PLUGGED, "--sandbox", "bare", "--run-id", "again")
    assert (kept.directory / "parrot.calls").exists()
    assert essentials(new) == made
    assert (new / "cells/word-bird-polly-off-default-insist-r1/files/answer").read_text() == "cracker"


def test_the_rating_server_keeps_its_routes_and_moves_and_knows_who_rated_what(kept):
    with served(kept) as address:
        for route in (str(address).rstrip("/"), address, address / "rating.css", address / "rating.js"):
            assert fetch(route)[0] == 200, route
        rater = Rater(address, "scripted")
        assert rater.tally.startswith("2 of ")
        rater.skip()
        rater.move("revisit")
        rater.rate("A", "tie", note="A note.")
        assert rater.tally.startswith("3 of ")
        rater.move("undo")
        assert rater.tally.startswith("2 of ")


@pytest.mark.parametrize("run_id", ["default", "unfinished"])
def test_the_view_shows_every_page_of_a_kept_run(kept, run_id):
    run = f"/experiments/exp/runs/{run_id}"
    with viewing(kept) as view:
        cell = view.drawn(f"{run}/cells?status=pass", "list")[0]["cells"][0]["href"]
        for path in (
            run,
            cell,
            *(f"{run}/{tab}" for tab in ("tasks", "versions", "compare", "raters", "report")),
        ):
            assert view.fetch(path)[0] == 200, path


def rows(kept, experiment, sql):
    return json.loads(kept.evals("query", experiment, sql, "--format", "json").out)


@since_0_3
@pytest.mark.parametrize("experiment", workflows.EXPERIMENTS)
def test_its_labelled_pictured_and_imported_runs_verify_and_keep_their_figures(kept, experiment):
    run = kept.directory / "runs" / experiment / "default"
    before = figures(stored(run, "results.json"))
    assert "signed the manifest" in kept.evals("verify", run / "bundles", "--key", "evals.key.pub").out
    (run / "results.json").unlink()
    kept.evals("all", workflows.EXPERIMENTS[experiment])
    assert kept.server.calls == []
    assert_same_figures(run, before)


@since_0_3
def test_its_labels_and_explanations_still_count_and_are_not_paid_for_again(kept):
    kept.server.script = workflows.script
    kept.evals("explain", workflows.CHECKED, "--model", "p/arbiter")
    assert kept.server.calls == []
    assert rows(kept, workflows.CHECKED, "select finding from explanations") == [{"finding": "guess"}] * 3

    # Ten of the twelve answers have a label.
    kept.evals("label", workflows.CHECKED, "--model", "p/arbiter", "--next", "12")
    assert len(kept.server.calls) == 2
    kept.evals("reduce", workflows.CHECKED)
    beta = stored(kept.directory / "runs/checked/default", "results.json")["results.json"]["variants"][1]
    assert (beta["pass_rate"], beta["corrected"]["pass_rate"]) == (0.5, 0)


@since_0_3
def test_its_first_version_can_be_compared_and_returned_to_with_no_model_call(kept):
    said = kept.evals("compare", workflows.CHECKED, "--previous").out
    assert "version 1" in said and "-Think of 1" in said and "+Say 1" in said
    kept.write(workflows.CHECKED, workflows.checked("Think of {{n}}"))
    assert "version 3" in kept.evals("all", workflows.CHECKED).out.lower()
    assert kept.server.calls == []


@since_0_3
def test_its_content_parts_keep_their_lock_and_are_sent_again(kept):
    path = workflows.EXPERIMENTS["pictured"]
    kept.server.script = workflows.script
    assert "locked: " in kept.evals("validate", path).out
    kept.evals("run", path, "--run-id", "again")
    (call,) = kept.server.calls
    for name in ("red.png", "note.pdf"):
        assert encoded((kept.directory / name).read_bytes()) in json.dumps(call.body)


@since_0_3
@pytest.mark.system
def test_its_script_asks_neither_the_model_nor_the_versioned_function_again(kept):
    run = kept.directory / "runs/python/default"
    before = figures(stored(run, "results.json"))
    (run / "results.json").unlink()
    with inside(kept.directory):
        runpy.run_path("from_python.py", run_name="__main__")
    assert kept.server.calls == [] and not (kept.directory / "echo.calls").exists()
    assert_same_figures(run, before)
    assert "verified: python" in kept.evals("bundle", "python", "--validate").out


@since_0_3
def test_the_view_shows_its_versions_labels_explanations_and_pictures(kept):
    with viewing(kept) as view:
        for experiment in (*workflows.EXPERIMENTS, "python"):
            run = f"/experiments/{experiment}/runs/default"
            for cell in view.drawn(f"{run}/cells", "list")[0]["cells"]:
                assert view.fetch(cell["href"])[0] == 200, cell
        for tab in ("", "/versions", "/compare", "/raters", "/report"):
            assert view.fetch(f"/experiments/checked/runs/default{tab}")[0] == 200, tab


@since_0_3
@pytest.mark.system
def test_the_log_that_it_wrote_to_a_bucket_is_read_and_added_to(kept, bucket):
    workflows.upload(kept.directory / "bucket", os.environ)
    shutil.rmtree(kept.directory / "runs")
    kept.server.script = workflows.script
    said = kept.evals("verify", f"{bucket}/checked/shared/bundles", "--key", "evals.key.pub").out
    assert "signed the manifest" in said
    kept.evals("all", workflows.CHECKED, *workflows.IN_BUCKET, "--trials", "2")
    # Only the second repetitions are made.
    assert (
        sorted(call.model for call in kept.server.calls if call.model != "arbiter")
        == ["alpha"] * 6 + ["beta"] * 6
    )
