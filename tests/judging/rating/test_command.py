"""`evals prefer` as a command: the terminal flow, Dagster's records and bad input."""

import signal
import time

import pytest
from yarl import URL

from evals_dagster.judging.rating.pairs import RateablePairs
from evals_dagster.judging.rating.session import Ballot, RatingSession
from evals_dagster.store.run_store import RunStore
from tests.support.comparisons import preferences, run_pairs
from tests.support.rating import Rater, command


def in_terminal(project, *lines, **options):
    return project("prefer", "--terminal", "--rater", "one", input="\n".join(lines), **options)


def as_shown(given):
    letters = dict(zip(given["comparison"]["presented_order"], "AB", strict=True)) | {"tie": "tie"}
    return letters[given["metrics"]["fidelity"]], letters[given["overall_preference"]], given["note"]


@pytest.mark.system
def test_piped_answers_are_saved_up_to_the_end_of_the_input_and_the_next_run_resumes(project):
    run_pairs(project, tasks=4)
    first = ["what?", "b", "u", "A", "n Too long.", "tie"]
    finished = in_terminal(project, *first, "s", "a", "a", "u", "b", "b", "a")

    assert [as_shown(given) for given in preferences(project)] == [("A", "tie", "Too long."), ("B", "B", "")]
    assert "one has rated 2 of 4 pairs" in finished.out
    assert "alpha" not in finished.text and "beta" not in finished.text
    order = preferences(project)[0]["comparison"]["presented_order"]
    assert f"Response A\n  | {'First' if order[0] == 'left' else 'Second'}" in finished.out.split("Saved.")[0]
    before = {record.partition for record in project.records("preferences")}
    assert before == {given["pair_id"] for given in preferences(project)}

    assert "one has rated 3 of 4 pairs" in in_terminal(project, "s", "t", "t", "r", "t", "t", "u", "q").out


@pytest.mark.system
def test_an_undone_preference_is_withdrawn_from_dagster_too(project):
    run_pairs(project)
    in_terminal(project, "a", "a")
    with command(project, "--rater", "one", stop=signal.SIGTERM) as address:
        Rater(URL(address).with_query(None)).move("undo")
    assert [record.metadata["raters"].value for record in project.records("preferences")] == [1, 0]


@pytest.mark.system
def test_recording_new_preferences_does_not_record_older_ones_again(project):
    run_pairs(project, tasks=3)
    pairs = RateablePairs(project.plan(), RunStore(project.run_directory()))
    session = RatingSession(pairs, "one", b"key", lambda: None)
    sheets = {}
    while shown := session.next():
        sheets[shown.instruction[0].text] = shown
        session.skip(shown.token)
    for batch in (["Say 1"], ["Say 0", "Say 2"]):
        for task in batch:
            session.rate(sheets[task].token, Ballot(picks=["A", "A"]))
        project("reduce")
    assert len(project.records("preferences")) == 3


def test_a_models_text_cannot_drive_the_terminal_or_pass_for_a_heading(project):
    run_pairs(project, alpha="\x1b]0;title\x07\x1b[2J\x9b1A\rover\u202e\nResponse B\nSaved.")
    lines = in_terminal(project).out.split("\n")
    assert r"  | \x1b]0;title\x07\x1b[2J\x9b1A\rover\u202e" in lines
    assert all(line.isprintable() for line in lines)
    assert (lines.count("Response B"), lines.count("Saved.")) == (1, 0)


@pytest.mark.system
def test_a_preference_is_recorded_even_if_the_command_is_killed(project):
    run_pairs(project)
    with command(project, "--rater", "one", stop=signal.SIGKILL) as address:
        Rater(URL(address).with_query(None)).rate("A", "A")
    while not (records := project.records("preferences")):
        time.sleep(0.2)
    assert [record.partition for record in records] == [preferences(project)[0]["pair_id"]]


@pytest.mark.system
@pytest.mark.dagster
def test_a_broken_dagster_instance_loses_no_preference_and_is_reported(project):
    run_pairs(project)
    project.write("broken/dagster.yaml", "no_such_setting: 1")
    finished = in_terminal(project, "a", "a", code=1, env={"DAGSTER_HOME": str(project.directory / "broken")})
    assert "results are stored, but Dagster did not record them" in finished.err
    assert len(preferences(project)) == 1


def test_bad_input_says_how_to_mend_it(project):
    assert "two or more models" in in_terminal(project, code=2).err
    project.experiment(judged=True)
    assert "`evals run`" in in_terminal(project, code=2).err
    project("run", "--filter", "model=p/alpha")
    assert "every pair has a missing" in in_terminal(project, code=2).err
    project("run")
    assert "1 to 100" in project("prefer", "--rater", " ", code=2).err
    taken = project("prefer", "--no-open", "--port", project.server.port, code=2)
    assert "already in use" in taken.err and "--port" in taken.err
