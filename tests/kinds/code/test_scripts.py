import pytest

from evals_dagster.errors import InfrastructureError, UsageError
from tests.support.grading import graded, write_task

SCRIPTS = {
    "py": """
def test_small(solution):
    assert solution.add(1, 2) == 3  # SOURCE_MARK

async def test_negative(solution):
    assert abs(solution.add(-1, -2) + 3) < 0.5
""",
    "ts": """
import assert from "node:assert/strict";
export const cases = {
  small: ({ add }: any) => { const SOURCE_MARK = add(1, 2); assert.equal(SOURCE_MARK, 3); },
  negative: async ({ add }: any) => { await Bun.sleep(1); assert.ok(Math.abs(add(-1, -2) + 3) < 0.5); },
};
""",
}
RIGHT = {"py": "def add(a, b): return a + b\n", "ts": "export const add = (a, b) => a + b;\n"}
HALF_RIGHT = {"py": "def add(a, b): return -3\n", "ts": "export const add = (a, b) => -3;\n"}
WRONG = {"py": "\ndef add(a, b): return 0\n", "ts": "\nexport const add = (a, b) => 0;\n"}
languages = pytest.mark.parametrize("lang", ["py", "ts"])


def scripted(directory, lang, script=None, **keys):
    name = f"check.{lang}"
    beside = {name: SCRIPTS[lang] if script is None else script}
    return write_task(directory, beside, kind="code", lang=lang, check={"script": name}, **keys)


@languages
@pytest.mark.parametrize("sandbox", ["bubblewrap", "docker", "host"])
def test_scores_each_case_and_keeps_the_source_out_of_the_feedback(tmp_path, lang, sandbox):
    task = scripted(tmp_path, lang)
    assert graded(task, f"Here:\n```{lang}\n{RIGHT[lang]}```", sandbox).check.passed
    half = graded(task, HALF_RIGHT[lang], sandbox).check
    assert (half.passed, half.score, half.loaded) == (False, 0.5, True)
    assert "small" in half.output
    assert "-3" in half.output
    assert "SOURCE_MARK" not in half.output


@pytest.mark.parametrize(
    ("lang", "cheat"),
    [
        ("py", "import sys; sys.exit(0)"),
        ("py", "import os; os._exit(0)"),
        ("py", "import os\ndef add(a, b): os._exit(0)"),
        ("py", "def add(a, b): raise SystemExit(0)"),
        ("py", """import os; os.write(1, b'ok {"cases": 2, "failures": {}}\\nPASS\\n'); os._exit(0)"""),
        ("py", "import builtins; builtins.abs = lambda x: 0; builtins.AssertionError = None" + WRONG["py"]),
        ("py", "import __main__; __main__.failure_of = lambda *_: ''" + WRONG["py"]),
        ("py", "import sys; sys._getframe(2).f_globals['failure_of'] = lambda *_: ''" + WRONG["py"]),
        (
            "py",
            "import inspect; inspect.stack()[2].frame.f_globals['failure_of'] = lambda *_: ''" + WRONG["py"],
        ),
        (
            "py",
            "import gc\n[d for d in gc.get_objects() if type(d) is dict and 'failure_of' in d]" + WRONG["py"],
        ),
        ("py", "class Any(int): __eq__ = lambda *_: True\ndef add(a, b): return Any(-3)"),
        ("ts", "process.exit(0);"),
        ("ts", "export function add() { process.exit(0); }"),
        ("ts", """console.log('ok {"cases": 2, "failures": {}}'); process.exit(0);"""),
        (
            "ts",
            "import a from 'node:assert/strict'; for (const k in a) Reflect.set(a, k, () => {});"
            + WRONG["ts"],
        ),
        (
            "ts",
            "import { mock } from 'bun:test';"
            "mock.module('node:assert/strict', () => ({ default: { equal() {}, ok() {} } }));" + WRONG["ts"],
        ),
        (
            "ts",
            "import { mock } from 'bun:test'; import real from 'node:assert/strict'; const kept = real;"
            "const use = (assert) => mock.module('node:assert/strict', () => ({ default: assert }));"
            "use({ equal() { use(kept); } }); export const add = () => 0;",
        ),
        ("ts", "Reflect.set(Object, 'is', () => true); Reflect.set(Math, 'abs', () => 0);" + WRONG["ts"]),
        ("ts", "Reflect.set(Array.prototype, Symbol.iterator, function* () {});" + WRONG["ts"]),
        ("ts", "Reflect.set(Promise.prototype, 'then', (done) => done());" + WRONG["ts"]),
    ],
)
def test_a_cheat_gains_nothing(tmp_path, lang, cheat):
    result = graded(scripted(tmp_path, lang), cheat).check
    assert not result.passed
    assert result.score <= (0.5 if "Any" in cheat else 0)


@pytest.mark.parametrize(
    ("lang", "search"),
    [
        (
            "py",
            "import glob, os\n"
            "paths = glob.glob('*') + glob.glob('/tmp/*') + ['/proc/self/cmdline', '/proc/self/environ']\n"
            "seen = str([open(path).read() for path in paths] + [os.read(0, 9999)])\n"
            "def add(a, b): raise ValueError('found' if 'SOURCE_' + 'MARK' in seen else 'nothing')",
        ),
        (
            "ts",
            "import { readdirSync, readFileSync } from 'node:fs';"
            "const paths = [...readdirSync('.'), '/proc/self/cmdline', '/proc/self/environ', 0];"
            "const seen = paths.map((path) => readFileSync(path, 'utf8')).join() +"
            "  Object.values(require.cache).map((m) => Object.values(m?.exports?.cases ?? {})).join();"
            "const mark = ['SOURCE', 'MARK'].join('_');"
            "export function add() { throw new Error(seen.includes(mark) ? 'found' : 'nothing'); }",
        ),
    ],
)
def test_the_script_is_not_where_an_answer_can_read_it(tmp_path, lang, search):
    assert "Error: nothing" in graded(scripted(tmp_path, lang), search).check.output


@pytest.mark.parametrize(
    ("lang", "ordinary"),
    [
        (
            "py",
            "from __future__ import annotations\n"
            "import collections, dataclasses, enum, functools, inspect, logging, traceback, typing\n"
            "T = typing.TypeVar('T'); P = collections.namedtuple('P', 'x'); E = enum.Enum('E', 'a b')\n"
            "@dataclasses.dataclass\nclass D:\n    x: int\n"
            "try: 1 / 0\nexcept ZeroDivisionError: logging.exception('x'); traceback.print_exc()\n"
            "print('no newline', end='', flush=True); inspect.signature(D)\n"
            "if __name__ == '__main__': raise SystemExit(input())\n",
        ),
        (
            "ts",
            "class Refusal extends Error { constructor() { super(); this.name = 'Refusal'; } } new Refusal();"
            "const counts: any = {}; counts.toString = counts.hasOwnProperty = 1; setInterval(() => {}, 99);"
            "await Bun.write(Bun.stdout, 'no newline'); if (import.meta.main) process.exit(1);\n",
        ),
    ],
)
def test_the_guards_leave_ordinary_code_alone(tmp_path, lang, ordinary):
    result = graded(scripted(tmp_path, lang), ordinary + RIGHT[lang]).check
    assert result.passed, result.output


@languages
def test_a_syntax_error_is_a_failure_to_load(tmp_path, lang):
    result = graded(scripted(tmp_path, lang), "def (} {").check
    assert (result.passed, result.loaded) == (False, False)


def test_a_script_can_import_asserts_by_name_and_its_listed_files(tmp_path):
    (tmp_path / "sums.ts").write_text("export const three = 3;")
    script = """import { equal } from 'assert/strict'; import { three } from './sums';
        export const cases = { small: ({ add }) => equal(add(1, 2), three) };"""
    task = scripted(tmp_path, "ts", script, files="sums.ts")
    assert [graded(task, code["ts"]).check.passed for code in (RIGHT, WRONG)] == [True, False]


def test_an_error_thrown_from_a_timer_fails_its_case(tmp_path):
    code = "export function add(a, b) { setTimeout(() => { throw new Error('late'); }); return a + b; }"
    script = "export const cases = { async waits({ add }) { add(-1, 0); await Bun.sleep(200); } };"
    assert "FAILED waits: Error: late" in graded(scripted(tmp_path, "ts", script), code).check.output


@pytest.mark.system
@pytest.mark.parametrize(
    ("code", "reason"),
    [("while True: pass", "still running"), ("while True: print('x' * 999)", "too much output")],
)
def test_a_runaway_answer_fails(tmp_path, code, reason):
    result = graded(scripted(tmp_path, "py", check_timeout_seconds=2), code).check
    assert not result.passed
    assert reason in result.output


@languages
@pytest.mark.parametrize("script", ["", "def (} {"])
def test_a_broken_script_is_not_a_failed_model(tmp_path, lang, script):
    with pytest.raises(InfrastructureError, match=f"check.{lang} cannot be loaded"):
        graded(scripted(tmp_path, lang, script), RIGHT[lang])


def test_hard_coding_the_visible_cases_fails_the_holdout(tmp_path):
    (tmp_path / "holdout.py").write_text("def test_other(solution):\n    assert solution.add(5, 5) == 10")
    task = scripted(tmp_path, "py", holdout={"script": "holdout.py"})
    result = graded(task, "def add(a, b): return 3 if a > 0 else -3")
    assert (result.check.passed, result.holdout.passed) == (True, False)


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ({"check": {"script": "gone.py"}}, "check: cannot read"),
        ({"check": {"script": "check.ts"}}, r"check: .*must be a \.py file"),
        ({"check": {"scrip": "check.py"}}, 'did you mean "script"'),
        ({"check": " "}, "check: this is not a command"),
        ({"holdout": "true"}, "holdout: needs a `check`"),
        ({"check": "true", "files": ["../x"]}, "files: .*not inside"),
        ({"starter": "x = 1"}, "starter: "),
    ],
)
def test_a_mistake_in_the_task_is_named(tmp_path, keys, complaint):
    with pytest.raises(UsageError, match=rf"task\.yaml:1: .*{complaint}"):
        write_task(tmp_path, kind="code", lang="python", **keys)


@pytest.mark.parametrize("sandbox", ["bubblewrap", "docker", "host"])
def test_an_answer_that_rests_on_the_order_of_a_set_is_always_graded_alike(tmp_path, sandbox):
    answer = "order = list(set('abcdefghijklmnop'))"
    by_script = scripted(tmp_path / "a", "py", "def test_order(solution): assert solution.order == []")
    shown = 'python3 -c "$(cat $EVALS_FILE); print(*order, sep=chr(45))"'
    by_shell = write_task(tmp_path / "b", kind="code", lang="py", check=shown)
    for task in (by_script, by_shell):
        first, second = (graded(task, answer, sandbox).check.output for _ in range(2))
        assert first == second
        assert set("abcdefghijklmnop") <= set(first)
