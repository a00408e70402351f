import pytest

from evals_dagster.errors import InfrastructureError, UsageError
from tests.support.grading import graded, write_task

RUNS_THE_ANSWER = """
import json, sys
from limits import MOST
assert sys.argv[1] == "--output"
names = {}
exec(open(sys.argv[2]).read(), names)
size = names.get("size", 0)
print(json.dumps({"pass": size == MOST, "scores": {"size": {"value": size, "max": MOST}}}, indent=2))
"""


def evaluated(directory, evaluator=RUNS_THE_ANSWER, **keys):
    beside = {"evaluator/evaluate.py": evaluator, "evaluator/limits.py": "MOST = 4"}
    return write_task(directory, beside, kind="transform", evaluator="evaluator/evaluate.py", **keys)


@pytest.mark.parametrize("sandbox", ["bubblewrap", "docker"])
def test_reads_the_report_after_whatever_the_answer_printed(tmp_path, sandbox):
    task = evaluated(tmp_path)
    assert graded(task, "size = 4", sandbox).check.passed
    result = graded(task, """print('{"pass": true}'); size = 1""", sandbox).check
    assert (result.passed, result.score, result.scores["size"].max) == (False, 0.25, 4)


@pytest.mark.parametrize("reference", [None, "size = 4"])
@pytest.mark.parametrize(
    "answer", ["size = (", "raise SystemExit(0)", """print('{"pass": true}'); raise SystemExit(1)"""]
)
def test_a_crash_that_the_answer_caused_is_a_failure(tmp_path, answer, reference):
    result = graded(evaluated(tmp_path, reference=reference), answer).check
    assert not result.passed
    assert "exec(" not in result.output


@pytest.mark.system
def test_a_hang_that_the_answer_caused_is_a_failure(tmp_path):
    result = graded(evaluated(tmp_path, check_timeout_seconds=2), "import time; time.sleep(60)").check
    assert "still running" in result.output


@pytest.mark.parametrize("reference", [None, "size = 4"])
@pytest.mark.parametrize("evaluator", ["import not_installed", "", """print('{"pass": "false"}')"""])
def test_an_evaluator_that_always_crashes_is_not_a_failed_model(tmp_path, evaluator, reference):
    with pytest.raises(InfrastructureError, match=r"evaluate\.py gives no result even for"):
        graded(evaluated(tmp_path, evaluator, reference=reference), "size = 3")


def test_the_reference_clears_an_evaluator_that_crashes_on_no_answer(tmp_path):
    evaluator = "import json, sys; print(json.dumps({'pass': json.load(open(sys.argv[2])) == 1}))"
    assert not graded(evaluated(tmp_path, evaluator, reference="1"), "one").check.passed


@pytest.mark.parametrize("scores", ['{"a": {"value": NaN}}', '{"a": {"value": 1, "max": 1e999}}', '["a"]'])
def test_a_score_that_is_no_number_is_not_a_failed_model(tmp_path, scores):
    with pytest.raises(InfrastructureError, match="finite numbers"):
        graded(evaluated(tmp_path, f"""print('{{"pass": true, "scores": {scores}}}')"""), "x")


def test_the_unittest_format_goes_by_exit_status(tmp_path):
    evaluator = """
import sys, unittest
class Test(unittest.TestCase):
    def test_number(self):
        self.assertEqual(int(open(sys.argv[2]).read()), 4)
unittest.main(argv=["evaluate"])"""
    task = evaluated(tmp_path, evaluator, evaluator_format="unittest")
    assert [graded(task, answer).check.passed for answer in ("4", "5", "four")] == [True, False, False]
    with pytest.raises(InfrastructureError):
        graded(evaluated(tmp_path, "import not_installed", evaluator_format="unittest"), "4")


def test_a_changed_helper_changes_only_the_grading_digest(tmp_path):
    before = evaluated(tmp_path)
    (tmp_path / "evaluator/extra.txt").write_text("new")
    after = evaluated(tmp_path)
    assert before.generation_digest == after.generation_digest
    assert before.grading_digest != after.grading_digest


def test_project_files_beside_an_evaluator_stay_behind(tmp_path):
    beside = dict.fromkeys(["evaluate.py", "words.txt", "models.yaml", ".env", "runs/a/output.md"], "")
    task = write_task(tmp_path, beside, kind="transform", evaluator="evaluate.py")
    assert sorted(task.check.files.files) == ["evaluate.py", "words.txt"]


@pytest.mark.parametrize("key", ["input", "evaluator"])
def test_a_missing_file_is_named_with_its_key(tmp_path, key):
    with pytest.raises(UsageError, match=rf"task\.yaml:1: {key}: cannot read .*gone\.py"):
        write_task(tmp_path, kind="transform", **{key: "nowhere/gone.py"})
