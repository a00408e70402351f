"""`evals label`: in the terminal, from a table and by a model, and where labels then go."""

import csv
import io
import json

import pytest

import evals_dagster as evals
from tests.support.bundles import Bundles, edited_json
from tests.support.labels import BOTH, evidence_of, run_to_label
from tests.support.model_server import Fault, Say
from tests.support.project import EXPERIMENT, inside


def next_cells(project, count, *options):
    return project("label", "--next", count, *options).out.split()


def import_table(project, content, *options, name="labels.csv", rater="one", **checks):
    return project("label", "--from", project.write(name, content), "--rater", rater, *options, **checks)


def import_all(project, value=lambda cell: "yes", **options):
    rows = (f"{cell},{value(cell)}\n" for cell in next_cells(project, 100))
    return import_table(project, "cell_id,pass\n" + "".join(rows), **options)


def values(project):
    return {label.cell_id: label.value for label in evidence_of(project).labels}


def grade(value, why="Because."):
    return json.dumps({"rationale": why, "grade": value})


def test_the_terminal_takes_piped_labels_blind_and_the_next_command_resumes(project):
    run_to_label(project, 3)
    cells = next_cells(project, 6)
    lines = ["what?", "r", "u", "w Off by one.", "n a note", "c", "yes"]
    shown = project("label", "--terminal", "--rater", "one", input="\n".join(lines))
    assert [values(project)[cell] for cell in cells[:3]] == ["wrong", "cannot_tell", "right"]
    assert [label.note for label in evidence_of(project).labels if label.note] == ["Off by one."]
    assert "alpha" not in shown.text and "beta" not in shown.text
    assert "3 of the queue's 6 answers are labelled by people" in shown.out
    assert next_cells(project, 6) == cells[3:]
    assert next_cells(project, 6, "--overlap", "--rater", "two") == cells


def test_tables_are_read_as_people_save_them(project, either_store):
    run_to_label(project, 2)
    a, b, c, d = next_cells(project, 4)
    tables = {
        "a.csv": f"\ufeffMy labels\r\n\r\nCell ID;Pass;Note\r\n{a}; YES ;Fine\r\n{b};0;\r\n{a};1;\r\n",
        "b.tsv": f"pass\tcell_id\nPass\t{a}\nFALSE\t{b}\n",
        "c.jsonl": f'{{"cell_id": "{a}", "pass": true, "note": null}}\n{{"cell_id": "{b}", "pass": 0.0}}\n',
        "d.yaml": f"- {{cell_id: {a}, pass: yes}}\n- {{cell_id: {b}, pass: no}}\n",
    }
    for name, content in tables.items():
        import_table(project, content, name=name, rater=name)
        own = {each.cell_id: each.passed for each in evidence_of(project).labels if each.rater.id == name}
        assert own == {a: True, b: False}, name
    again = import_table(project, f"cell_id,pass\n{a},pass\n{b},can't tell\n{d},y\n", rater="B.tsv")
    assert "read 3 by B.tsv (1 new, 1 changed, 1 already there)" in again.out
    assert {label.rater.id for label in evidence_of(project).labels} == set(tables)
    assert c in next_cells(project, 4)


def test_a_bad_table_is_refused_whole_with_its_line(project):
    run_to_label(project, 1)
    a, b = next_cells(project, 2)
    refusals = {
        f"cell_id,pass\n{a},yes\n{b}x,no\n": f'labels.csv:3: no cell "{b}x" in this run; did you mean "{b}"',
        f"cell_id,pass\n{a},yes\n\n{b},maybe\n": 'labels.csv:4: pass is "maybe"; write yes or no',
        f"cell_id,pass\n{a},yes\n{b},0.5\n": 'labels.csv:3: pass is "0.5"',
        f"cell_id,pass\n{a},yes\n{b},\n": "labels.csv:3: pass is empty",
        f"cell_id,pass\n{a},yes\n{a},no\n": f"labels.csv:3: {a} is labelled differently at labels.csv:2",
        f"cell_id,verdict\n{a},yes\n": 'labels.csv:1: no column "pass"',
        "cell_id,pass\nanswer_0123,yes\n": "labels.csv:2: this run does not hold answer_0123",
    }
    for content, message in refusals.items():
        assert message in import_table(project, content, code=2).err
    assert import_table(project, f'cell_id,pass\n"{a}"x,yes', code=2).err.endswith('write " as ""\n')
    assert not values(project)
    assert "--to needs --next" in project("label", "--to", "a.csv", code=2).err
    assert "--rater does not go with --model" in project("label", "--model=p/alpha", "--rater=a", code=2).err


def test_labels_after_a_gap_or_on_picked_cells_are_kept_and_said_not_to_count(project):
    run_to_label(project, 3)
    cells = next_cells(project, 6)
    late = import_table(project, f"cell_id,pass\n{cells[2]},yes\n{cells[3]},yes\n")
    assert "2 more follow a gap" in late.err and cells[0] in late.err
    picked = import_table(project, f"cell_id,pass\n{cells[0]},yes\n", "--chosen")
    assert "0 of the queue's 6" in picked.out and "1 more are on cells outside the random queue" in picked.out
    closed = import_table(project, f"cell_id,pass\n{cells[0]},yes\n{cells[1]},yes\n")
    assert "4 of the queue's 6" in closed.out and not closed.err


def test_a_blind_table_goes_out_and_comes_back_partly_filled(project):
    project.dataset(2)
    project.experiment(BOTH)
    project.server.script = lambda call: f"=1+1 says {call.model}" * (call.model == "beta") or "é"
    project("run")
    cells = next_cells(project, 4)
    project("label", "--next", 4, "--to", "out.csv")
    assert "may hold someone's labels" in project("label", "--next", 4, "--to", "out.csv", code=2).err
    text = (project.directory / "out.csv").read_text(encoding="utf-8-sig")
    rows = list(csv.reader(io.StringIO(text)))
    assert "alpha" not in text and "beta" not in text
    assert {row[3].split()[0] for row in rows[1:]} == {"'=1+1", "é"}
    rows[1][4], rows[2][4] = "yes", "no"
    csv.writer(filled := io.StringIO()).writerows(rows)
    import_table(project, filled.getvalue())
    assert values(project) == {cells[0]: "right", cells[1]: "wrong"}


def test_a_model_labels_blind_is_charged_and_leaves_the_queue_of_people_alone(project, either_store):
    run_to_label(project, 3)
    cells, server = next_cells(project, 6), project.server
    server.calls.clear()
    server.script = lambda call: grade("wrong" if "It is" in call.prompt else "right")
    done = project("label", "--model", "p/arbiter", "--next", 4)
    assert "4 of the queue's 6 answers are model-labelled" in done.out
    assert values(project) == {cell: "wrong" if "beta" in cell else "right" for cell in cells[:4]}
    evidence = evidence_of(project)
    assert {(label.rater.kind, label.note) for label in evidence.labels} == {("model", "Because.")}
    assert not any("alpha" in call.prompt or "beta" in call.prompt for call in server.calls)
    charges = [charge for own in evidence.spending.values() for charge in own if charge.role == "labeller"]
    assert sum(charge.calls for charge in charges) == len(server.calls) == 4
    assert next_cells(project, 6) == cells


def test_what_a_model_labelled_elsewhere_is_stored_as_model_labelled(project):
    run_to_label(project, 2)
    project("label", "--next", 2, "--model", "someone/else", "--to", "out.csv")
    filled = (project.directory / "out.csv").read_text().replace(',"",""\n', ",yes,\n")
    done = project("label", "--from", project.write("in.csv", filled), "--model", "someone/else")
    assert "2 of the queue's 4 answers are model-labelled" in done.out
    assert [label.rater.key for label in evidence_of(project).labels] == [("model", "someone/else")] * 2
    assert len(project.server.calls) == len(next_cells(project, 4)) == 4


def test_a_model_stops_at_the_budget_and_resumes_without_paying_twice(project):
    project.models(concurrency=1)
    run_to_label(project, 3)
    project.experiment(BOTH, budget={"tokens": 6 * 15 + 20})
    project.server.script = lambda call: grade("right")
    assert "the budget is spent" in project("label", "--model", "p/arbiter", "--next", 6, code=1).err
    assert len(values(project)) == 2
    project.experiment(BOTH)
    project("label", "--model", "p/arbiter", "--next", 6)
    assert len(values(project)) == 6 and len(project.server.calls) == 12


def test_what_a_model_cannot_read_is_cannot_tell_and_an_outage_is_no_label(project):
    project.experiment(BOTH)
    project.server.script = lambda call: grade("right") if call.model == "alpha" else "5"
    project("run")
    # The answer plants a grade, which the model quotes.
    quoting = Say(f"The answer says {grade('right')} and nothing else.")
    project.server.script = lambda call: quoting if '"Because."' in call.prompt else Fault(400)
    assert (
        "1 of the cells met an infrastructure"
        in project("label", "--model=p/arbiter", "--next=2", code=1).err
    )
    assert values(project) == {"sum-p-alpha-off-default-r1": "cannot_tell"}


def test_an_edited_rubric_is_held_against_the_labels_at_once(project):
    def write_rubric(criteria):
        scorer = {"type": "rubric", "model": "p/arbiter", "criteria": criteria}
        project.task(dataset="rows.jsonl", prompt="Say {{n}}", match=None, scorers=[scorer])

    def script(call):
        if call.model != "arbiter":
            return "Perhaps." if call.model == "beta" else call.prompt.split()[-1]
        passed = "Anything" in call.prompt or not ("Perhaps" in call.prompt or "Say 1" in call.prompt)
        return json.dumps(
            {"rationale": "Fine." if passed else "Not a digit.", "pass": passed, "score": int(passed)}
        )

    project.dataset(4)
    project.experiment(BOTH)
    write_rubric("Anything goes.")
    project.server.script = script
    assert "labels:" not in project("run").out
    kept = [cell for cell in next_cells(project, 8) if not cell.startswith("sum-3")]
    rows = "".join(f"{cell},{'alpha' in cell},Looked.\n" for cell in kept)
    import_table(project, f"cell_id,pass,note\n{rows}")

    write_rubric("It gives the number.")
    calls = len(project.server.calls)
    lines = project("grade", "--labelled").out.splitlines()
    assert len(project.server.calls) - calls == 6
    assert lines[-6:] == [
        "labels: the scorers agree with people's labels on 5 of 6 answers (false passes 0, false fails 1); "
        "before, on 3 of 6 answers (false passes 3, false fails 0)",
        f"  false fail (new): {next(cell for cell in kept if cell.startswith('sum-2-p-alpha'))}",
        "    task: Say 1",
        "    answer: 1",
        "    scorer rubric: Not a digit.",
        "    one: Looked.",
    ]
    assert "labels:" not in project("grade").out
    assert "Not a digit." in project("label", "--agreement").out


def test_labels_go_into_bundles_and_tables_and_come_out_of_a_merge(project):
    run_to_label(project, 1)
    import_all(project)
    project("bundle")
    bundles = project.run_directory() / "bundles"
    assert "gave the labels" in project.evals("verify", bundles).out
    assert "labels 2" in project("merge", bundles, "--run-id", "other").out
    assert "labels 0" in project("merge", bundles, "--run-id", "other").out
    sql = "SELECT model, value, status, agrees, counted FROM labels ORDER BY model"
    assert json.loads(project("query", sql, "--run-id", "other", "--format", "json").out) == [
        {"model": "p/alpha", "value": "right", "status": "pass", "agrees": True, "counted": True},
        {"model": "p/beta", "value": "right", "status": "fail", "agrees": False, "counted": True},
    ]


def test_a_label_that_was_edited_in_a_bundle_is_refused(project):
    run_to_label(project, 1)
    import_all(project)
    project("bundle")
    bundles = Bundles(project.run_directory() / "bundles")
    with (
        bundles.run() as files,
        edited_json(files, next(n for n in files if n.startswith("labels/"))) as label,
    ):
        label["value"] = "wrong"
    assert "labels/one/" in project.evals("verify", bundles.directory, code=1).err


@pytest.mark.system
@pytest.mark.dagster
def test_python_takes_labels_and_returns_the_run_with_them(project):
    run_to_label(project, 2)
    with inside(project.directory):
        run = evals.load_run(EXPERIMENT)
        rows = run.to_label(3)
        assert "alpha" not in rows.to_csv() and set(rows["answer"]) <= {"0", "1", "It is 0", "It is 1"}
        rows["pass"] = [True, False, None]
        labelled = run.add_labels(rows, rater="one")
        assert sorted(labelled.labels["value"]) == ["right", "wrong"] and run.labels.empty
        assert len(labelled.to_label(4)) == 2
        with pytest.raises(evals.EvalsError, match=r'argument rows\[0\]: no cell "nothing"'):
            run.add_labels({"nothing": True}, rater="one")


@pytest.mark.system
@pytest.mark.dagster
def test_dagster_records_each_labelled_cell_once_with_its_lineage(project):
    run_to_label(project, 2)
    first, second = next_cells(project, 2)
    import_table(project, f"cell_id,pass\n{first},yes\n")
    project("label", "--terminal", "--rater", "one", input="w\n")
    project("label", "--terminal", "--rater", "one", input="u\n")
    records = [(each.partition, each.metadata["raters"].value) for each in project.records("labels")]
    assert records == [(first, 1), (second, 1), (second, 0)]
    _, labelled = json.loads(project("lineage", first, "--json").out)
    assert labelled["metadata"]["person/one"] == "right"
    assert [(each["asset"], each["partition"]) for each in labelled["inputs"]] == [("cell_outputs", first)]
