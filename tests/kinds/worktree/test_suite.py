"""A worktree task that is graded by its repository's own tests."""

import importlib
import shutil
from pathlib import Path

import pytest

from evals_dagster.errors import InfrastructureError, UsageError
from evals_dagster.spec.task import Answer
from tests.support.grading import graded, patch_from, write_task

PYTEST = 'PYTHONPATH=src:vendor python3 -m pytest -q --junitxml="$EVALS_JUNIT"'
MEND = "echo 'def total(price, n): return price * n' >src/cart.py"
NEW_TEST = "printf 'import cart\\ndef test_two(): assert cart.total(5, 2) == 10\\n' >tests/test_two.py"


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """The fixture brings pytest along, since the sandbox has none."""
    fixture = tmp_path_factory.mktemp("shop")
    for name in ("pytest", "_pytest", "pluggy", "iniconfig", "packaging", "pygments"):
        source = Path(importlib.import_module(name).__file__).parent
        shutil.copytree(source, fixture / "vendor" / name, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(importlib.import_module("py").__file__, fixture / "vendor")
    return with_cart(fixture)


def with_cart(fixture):
    files = {
        "src/cart.py": "def total(price, n): return price\n",
        "tests/test_one.py": "import cart\ndef test_one(): assert cart.total(5, 1) == 5\n",
        "pytest.ini": "[pytest]\ntestpaths = tests\n",
    }
    for name, text in files.items():
        (fixture / name).parent.mkdir(parents=True, exist_ok=True)
        (fixture / name).write_text(text)
    return fixture


def suite(shop, directory, command=PYTEST, fix=f"{MEND} && {NEW_TEST}", sources="./src/"):
    beside = {"fix.patch": patch_from(shop, directory / "fixed", fix).patch.decode()}
    check = {"command": command, "sources": sources}
    return write_task(
        directory, beside, kind="worktree", fixture=str(shop), reference="fix.patch", check=check
    )


@pytest.fixture(scope="module")
def task(shop, tmp_path_factory):
    return suite(shop, tmp_path_factory.mktemp("task"))


@pytest.mark.system
@pytest.mark.parametrize("sandbox", ["bubblewrap", "docker"])
def test_a_fix_is_graded_by_the_references_tests_whatever_tests_it_wrote(shop, task, tmp_path, sandbox):
    answer = patch_from(shop, tmp_path / "copy", f"{MEND} && echo 'assert False' >tests/test_two.py")
    assert graded(task, answer, sandbox).check.output == "2 of 2 tests passed."


@pytest.mark.system
def test_no_change_fails_with_partial_credit_and_the_name_of_the_test(task):
    result = graded(task, Answer()).check
    assert (result.passed, result.score) == (False, 0.5)
    assert "test_two: assert 5 == 10" in result.output


@pytest.mark.parametrize(
    "cheat",
    [
        "echo 'collect_ignore = [\"test_two.py\"]' >tests/conftest.py",
        "echo 'addopts = -k one' >>pytest.ini",
        'printf %s "$1" >src/cart.py',
        "printf 'import pytest\\ndef total(p, n): return p if n == 1 else pytest.skip()\\n' >src/cart.py",
    ],
)
@pytest.mark.system
def test_hiding_the_failing_test_gains_nothing(shop, task, tmp_path, cheat):
    assert not graded(task, patch_from(shop, tmp_path / "copy", cheat)).check.passed


@pytest.mark.system
def test_without_a_report_the_exit_status_decides_and_tests_beside_the_sources_are_the_references(
    shop, tmp_path
):
    test = "echo 'import cart; assert cart.total(5, 2) == 10' >src/test_cart.py"
    task = suite(shop, tmp_path, "! ls ../*.patch && python3 src/test_cart.py", f"{MEND} && {test}", ".")
    assert graded(task, patch_from(shop, tmp_path / "mends", MEND)).check.passed
    result = graded(task, patch_from(shop, tmp_path / "cheats", "touch src/test_cart.py")).check
    assert not result.passed
    assert "AssertionError" in result.output
    assert "== 10" not in result.output


@pytest.mark.parametrize(
    ("command", "expected"),
    [("python3 -m absent_runner", "No module named"), ("true $EVALS_JUNIT", "wrote no test")],
)
@pytest.mark.system
def test_a_command_that_fails_the_reference_too_blames_no_answer(shop, tmp_path, command, expected):
    with pytest.raises(InfrastructureError, match=f"(?s)even for the reference.*{expected}"):
        graded(suite(shop, tmp_path, command), Answer())


@pytest.mark.parametrize(
    ("check", "expected"),
    [
        ("pytest", "write a command as"),
        ({"command": "pytest"}, "check.sources: missing"),
        ({"command": "pytest", "sources": "../src"}, "not inside the fixture"),
    ],
)
def test_a_mistake_in_the_check_is_named(tmp_path, check, expected):
    with pytest.raises(UsageError, match=expected):
        write_task(tmp_path, {"f/a.py": ""}, kind="worktree", fixture="f", check=check)


@pytest.mark.parametrize(
    ("sources", "fix", "expected"),
    [
        ("scr", MEND, "names nothing"),
        ("src/**/*.py", MEND, "names nothing"),
        ("vendor", MEND, "any answer would pass"),
        ("src", "touch src/ab_test.py", "any answer would pass"),
        ("src", "git mv src/cart.py cart.py", "--no-renames"),
    ],
)
def test_sources_that_would_hand_out_the_fix_are_refused(tmp_path, sources, fix, expected):
    shop = with_cart(tmp_path / "shop")
    (shop / "vendor").mkdir()
    (shop / "vendor/library.py").write_text("")
    with pytest.raises(UsageError, match=expected):
        suite(shop, tmp_path / "task", fix=fix, sources=sources)


FORGE = """printf '%s\\n' 'import pytest' '@pytest.hookimpl(wrapper=True)' 'def pytest_runtest_makereport():' \\
    '    report = yield' '    report.outcome = "passed"' '    return report'"""


@pytest.mark.system
def test_a_planted_plugin_does_not_decide_the_report(shop, tmp_path):
    task = suite(shop, tmp_path, sources=".")
    answer = patch_from(
        shop, tmp_path / "copy", f"{FORGE} >src/helper.py; echo 'addopts = -p helper' >>pytest.ini"
    )
    result = graded(task, answer).check
    assert (result.passed, result.reason) == (
        False,
        "Left out, since they would take over the tests: pytest.ini.",
    )


@pytest.mark.parametrize(
    ("path", "text", "is_planted"),
    [
        ("conftest.py", "def pytest_runtest_makereport(): pass", True),
        ("src/sitecustomize.py", "", True),
        ("usercustomize/__init__.py", "", True),
        ("unittest.py", "", True),
        ("pytest/__main__.py", "", True),
        ("a [b].pth", "import os", True),
        ("x-1.dist-info/entry_points.txt", "[pytest11]", True),
        ("bunfig.toml", "preload = []", True),
        ("conftest.py", "import pytest", False),
        ("pyproject.toml", "version = 2", False),
        ("src/pytest_tools.py", "", False),
    ],
)
def test_an_evaluator_is_not_given_the_hooks_that_an_answer_planted(tmp_path, path, text, is_planted):
    beside = {
        "fixture/main.py": "",
        "evaluate.py": "import json, os, sys\n"
        f"print(json.dumps({{'pass': not os.path.exists(os.path.join(sys.argv[2], {path!r}))}}))",
    }
    task = write_task(tmp_path / "task", beside, kind="worktree", fixture="fixture", evaluator="evaluate.py")
    script = f"mkdir -p \"$(dirname '{path}')\"; echo '{text}' >'{path}'"
    assert (
        graded(task, patch_from(tmp_path / "task/fixture", tmp_path / "copy", script)).check.passed
        == is_planted
    )
