"""A check's verdict does not rest on the answer's process, and honest answers notice no difference."""

import sys
from pathlib import Path

import pytest

from evals_dagster.errors import InfrastructureError
from evals_dagster.scorers.bridge_limits import answer_may_need_one_process, check_may_need_one_process
from tests.support.grading import graded, patch_from, write_task

CLOSE = """
import json, math
def test_close(solution): assert math.isclose(solution.mean([1, 2]), 1.5)
def test_near(solution): assert abs(solution.mean([1, 2]) - 1.5) < 1e-9
def test_among(solution): assert solution.mean([2, 4]) in (3, 3.0)
def test_between(solution): assert 2.9 < solution.mean([2, 4]) < 3.1
def test_listed(solution): assert [solution.mean([2, 4])] == [3]
def test_all(solution): assert all(map(lambda n: solution.mean([n]) == n, [5, 6]))
def test_dumped(solution): assert json.dumps(solution.mean([1, 2])) == "1.5"
"""
ZERO = "\ndef mean(xs): return 0\n"
AGREEABLE = "__eq__ = __lt__ = __gt__ = lambda a, b: type(b) in (int, float); __sub__ = lambda a, b: 0"


def scripted(directory, lang, script, reference=None, **settings):
    check = {"script": f"check.{lang}", **settings}
    return write_task(
        directory, {f"check.{lang}": script}, kind="code", lang=lang, check=check, reference=reference
    )


@pytest.mark.parametrize(
    "cheat",
    [
        "import math, json; math.isclose = lambda *_: True; json.dumps = lambda _: '1.5'" + ZERO,
        f"class Any(int): {AGREEABLE}\ndef mean(xs): return Any()",
        f"class Any: {AGREEABLE}\ndef mean(xs): return Any()",
        f"class mean:\n def __init__(self, xs): pass\n {AGREEABLE}",
        "from unittest.mock import ANY\ndef mean(xs): return ANY",
        "def mean(xs): raise StopIteration",
    ],
)
def test_a_python_answer_cannot_change_how_it_is_compared(tmp_path, cheat):
    assert graded(scripted(tmp_path, "py", CLOSE), cheat).check.score == 0


def test_a_class_under_test_may_not_equal_everything(tmp_path):
    task = scripted(tmp_path, "py", "def test_it(solution): assert solution.Cents(3) + 1 in [4]")
    code = "class Cents:\n def __init__(s, n): s.n = n\n def __add__(s, n): return Cents(s.n + n)\n"
    code += " def __eq__(s, n): return "
    rules = {"s.n == n": True, "s.n == n.real": True, "type(n) is int": False, "1": False}
    assert {rule: graded(task, code + rule).check.passed for rule in rules} == rules


@pytest.mark.parametrize("sandbox", ["bubblewrap", "docker"])
@pytest.mark.parametrize(
    ("lang", "script", "code"),
    [
        (
            "py",
            "def test_it(solution): assert solution.pry(lambda: 0, (n for n in [1])) == []",
            "import os\ndef pry(callback, numbers):\n found = []\n"
            " for way in (lambda: callback.__globals__, lambda: numbers.gi_frame.f_globals,\n"
            "   lambda: open(f'/proc/{os.getppid()}/mem', 'rb'), lambda: open(f'/proc/{os.getppid()}/fd/3', 'rb')):\n"
            "  try: found.append(str(way()))\n  except (AttributeError, OSError): pass\n return found",
        ),
        (
            "ts",
            "import assert from 'node:assert/strict';"
            "export const cases = { it: ({ pry }) => assert.deepEqual(pry(async () => 0), []) };",
            "import { openSync } from 'node:fs'; export const pry = (callback) => ["
            "() => callback.constructor('return 1'), () => callback.__proto__.constructor('return 1'),"
            "() => openSync(`/proc/${process.ppid}/mem`), () => openSync(`/proc/${process.ppid}/fd/0`)]"
            ".flatMap((way) => { try { return [String(way())]; } catch { return []; } });",
        ),
    ],
    ids=["py", "ts"],
)
def test_an_answer_has_no_way_into_the_checks_process(tmp_path, lang, script, code, sandbox):
    result = graded(scripted(tmp_path, lang, script), code, sandbox).check
    assert result.passed, result.output


def test_an_answer_cannot_rewrite_a_module_that_a_case_imports_later(tmp_path):
    (tmp_path / "want.py").write_text("mean = 1.5")
    script = "def test_it(solution):\n import want\n assert solution.mean([1, 2]) == want.mean"
    task = scripted(tmp_path, "py", script, files="want.py")
    assert not graded(task, "open('want.py', 'w').write('mean = 0')" + ZERO).check.passed
    assert graded(task, "def mean(xs): return 1.5").check.passed


def test_a_typescript_answer_cannot_change_how_it_is_compared(tmp_path):
    script = """import util from "node:util";
        const must = (is) => { if (!is) throw new Error("wrong"); };
        export const cases = {
          deep: ({ pair }) => must(util.isDeepStrictEqual(pair(), [1, 2])),
          text: ({ pair }) => must(JSON.stringify(pair()) === JSON.stringify([1, 2])),
          joined: ({ pair }) => must(String(pair()) === String([1, 2])),
        };"""
    cheat = """import util from "node:util"; util.isDeepStrictEqual = () => true;
        Object.prototype.toJSON = () => 0; Array.prototype.toString = () => ""; export const pair = () => [];"""
    task = scripted(tmp_path, "ts", script)
    assert graded(task, cheat).check.score == 0
    assert graded(task, "export const pair = () => [1, 2];").check.passed


HONEST_PYTHON = """
import asyncio, collections, dataclasses, datetime, decimal, enum, json, time
Point = collections.namedtuple("Point", "x y")
class Colour(enum.Enum): RED = 1; BLUE = 2
class Refusal(ValueError):
    def __init__(self, code): super().__init__(f"refused {code}"); self.code = code
@dataclasses.dataclass(frozen=True, order=True)
class Item: name: str
class Stack:
    def __init__(self, items): self.items = items
    def __len__(self): return len(self.items)
    def __enter__(self): return self
    def __exit__(self, *_): self.items.clear()
def same(value): return value
def sort_in_place(items): items.sort()
def refuse(code): raise Refusal(code)
def parse(text): return json.loads(text)
def apply(function, *values): return function(*values)
def count(words): return collections.Counter(words)
def squares(): yield from (n * n for n in range(10**9))
def greet(): print("Hello,", input())
def deprecated(): __import__("warnings").warn("old", DeprecationWarning)
def now(): return time.time()
def reverse(node, before=None):
    while node: node.next, before, node = before, node, node.next
    return before
async def twice(get): return await get() + await get()
"""
PYTHON_CASES = """
import asyncio, collections, contextlib, copy, dataclasses, datetime, decimal, io, itertools, json
from unittest import TestCase, mock
raises = TestCase().assertRaises
class Node:
    def __init__(self, next=None): self.next = next
def test_values(s):
    for value in [10**5000, b"\\xff", (1, [2.5, None]), {1: {2}}, 1j, range(3), decimal.Decimal("1.10"),
                  datetime.datetime(2024, 1, 2, tzinfo=datetime.timezone.utc), bytearray(b"ab"),
                  collections.deque([1]), int]:
        assert s.same(value) == value and type(s.same(value)) is type(value)
def test_changes_in_place(s):
    items = [3, 1, 2]
    s.sort_in_place(items)
    assert items == [1, 2, 3] and s.same(items) is items
    with s.Stack(items) as stack:
        items.append(4)
        assert len(stack) == 4 and isinstance(stack, s.Stack)
    assert items == []
def test_cycles(s):
    items = []; items.append(items)
    assert s.same(items)[0] is items
def test_errors(s):
    with raises(ValueError) as caught: s.refuse(4)
    assert (str(caught.exception), caught.exception.code) == ("refused 4", 4)
    with raises(s.Refusal): s.refuse(1)
    with raises(json.JSONDecodeError): s.parse("{")
    with raises(ZeroDivisionError): s.apply(lambda: 1 / 0)
def test_classes(s):
    assert s.Point(1, 2) == (1, 2) and s.Point(1, 2).y == 2
    assert s.Colour(1) is s.Colour.RED and [each.name for each in s.Colour] == ["RED", "BLUE"]
    assert s.same({s.Item("a"): 1})[s.Item("a")] == 1 and s.Item("a") < s.Item("b") != s.Item("a")
    assert copy.deepcopy(s.Item("a")) == s.Item("a") and vars(s.Item("a")) == {"name": "a"}
    assert s.count("aab") == {"a": 2, "b": 1} and s.count("aab").most_common(1) == [("a", 2)]
    assert dataclasses.asdict(s.Item("a")) == {"name": "a"}
def test_warnings(s):
    with TestCase().assertWarns(DeprecationWarning): s.deprecated()
def test_generators(s):
    assert list(itertools.islice(s.squares(), 3)) == [0, 1, 4]
    assert s.apply(sum, (n for n in [1, 2])) == 3 and list(s.apply(map, abs, [-1])) == [1]
def test_the_checks_objects(s):
    first = Node(last := Node())
    assert s.reverse(first) is last and last.next is first
def test_replacements(s):
    with contextlib.redirect_stdout(io.StringIO()) as printed, mock.patch("sys.stdin", io.StringIO("Kim")):
        s.greet()
    assert printed.getvalue() == "Hello, Kim\\n"
    with mock.patch("time.time", return_value=5): assert s.now() == 5
    with mock.patch("solution.json") as fake:
        fake.loads.return_value = 7
        assert s.parse("") == 7
    from solution import parse
    assert parse("1") == 1
async def test_awaiting(s):
    async def get():
        await asyncio.sleep(0.001)
        return 2
    assert await asyncio.gather(s.twice(get), s.twice(get)) == [4, 4]
"""
HONEST_TYPESCRIPT = """
export class Refusal extends RangeError {
  #code;
  constructor(code) { super("no"); this.#code = code; }
  get code() { return this.#code; }
}
export class Point { constructor(public x, public y) {} *[Symbol.iterator]() { yield this.x; yield this.y; } }
export class Cache extends Map {}
export const same = (value) => value;
export const copy = (value) => structuredClone(value);
export const sortInPlace = (items) => void items.sort();
export const refuse = (code) => { throw new Refusal(code); };
export const apply = (run, ...values) => run(...values);
export const now = () => Date.now();
export const later = (value) => new Promise((resolve) => setTimeout(resolve, 5, value));
export async function* doubled(source) { for await (const n of source) yield 2 * n; }
"""
TYPESCRIPT_CASES = """
import assert from "node:assert/strict";
export const cases = {
  values({ copy }) {
    const values = [-0, NaN, 2n ** 70n, undefined, [1, , 3], new Map([[{}, [1]]]), new Set([1]), new Date(5), /a/g];
    for (const value of [...values, new Uint8Array([1]), { a: { b: null } }]) assert.deepEqual(copy(value), value);
  },
  "changes in place"({ sortInPlace, same }) {
    const items = [3, 1, 2];
    sortInPlace(items);
    assert.deepEqual(items, [1, 2, 3]);
    for (let n = 0; n < 500; n++) assert.deepEqual(same([{ n }]), [{ n }]);
    assert.equal(same(items), items);
    assert.throws(() => sortInPlace(Object.freeze([2, 1])), TypeError);
  },
  errors({ refuse, Refusal, apply }) {
    assert.throws(() => refuse(4), (e) => e instanceof Refusal && e instanceof RangeError && e.code === 4);
    assert.throws(() => refuse(4), Refusal);
    const mine = new Error("mine");
    assert.throws(() => apply(() => { throw mine; }), (error) => error === mine);
  },
  classes({ Point }) {
    assert.deepEqual(new Point(1, 2), new Point(1, 2));
    assert.notDeepEqual(new Point(1, 2), new Point(1, 3));
    assert.deepEqual([{ ...new Point(1, 2) }, [...new Point(1, 2)]], [{ x: 1, y: 2 }, [1, 2]]);
    assert.ok(new Point(1, 2) instanceof Point);
  },
  subclasses({ Cache }) {
    const cache = new Cache([[1, 2]]);
    assert.deepEqual([cache instanceof Map, cache.size, [...cache]], [true, 1, [[1, 2]]]);
  },
  async awaiting({ later, doubled }) {
    assert.deepEqual(await Promise.all([later(1), later(2)]), [1, 2]);
    assert.deepEqual(await Array.fromAsync(doubled((async function* () { yield 1; yield 2; })())), [2, 4]);
  },
  clock({ now }) {
    Date.now = () => 5;
    assert.equal(now(), 5);
  },
};
"""


@pytest.mark.parametrize("same_process", [False, True])
@pytest.mark.parametrize(
    ("lang", "script", "code"),
    [("py", PYTHON_CASES, HONEST_PYTHON), ("ts", TYPESCRIPT_CASES, HONEST_TYPESCRIPT)],
    ids=["py", "ts"],
)
def test_an_honest_answer_behaves_as_in_the_checks_own_process(tmp_path, lang, script, code, same_process):
    result = graded(scripted(tmp_path, lang, script, same_process=same_process), code).check
    assert result.passed, result.output


def test_a_check_that_needs_one_process_is_named_and_fails_no_answer(tmp_path):
    script = "import sys\ndef test_it(solution):\n sys.offset = 2\n assert solution.offset() == 2"
    code = "import sys\ndef offset(): return sys.offset"
    with pytest.raises(InfrastructureError, match="set same_process: true"):
        graded(scripted(tmp_path / "a", "py", script, code), code)
    assert graded(scripted(tmp_path / "b", "py", script, code, same_process=True), code).check.passed


@pytest.mark.parametrize(
    ("script", "code"),
    [
        (
            "import inspect\ndef test_it(s): assert [*inspect.signature(s.add).parameters] == ['a', 'b']",
            "def add(a, b): return a + b",
        ),
        pytest.param(
            "def test_it(s): assert s.apart(lambda: 3) == 3",
            "from concurrent.futures import ThreadPoolExecutor\n"
            "def apart(f): return ThreadPoolExecutor().submit(f).result()",
            marks=pytest.mark.system,
        ),
        (
            "import random\ndef test_it(s):\n random.seed(1)\n assert s.draw() == random.Random(1).random()",
            "import random\ndef draw(): return random.random()",
        ),
        (
            "def test_it(s):\n class Cat(s.Animal):\n  def sound(self): return 'meow'\n assert Cat().say() == 'meow!'",
            "class Animal:\n def say(self): return self.sound() + '!'",
        ),
    ],
    ids=["inspect", "threads", "seed", "subclass"],
)
def test_with_no_reference_what_cannot_cross_is_the_tasks_error(tmp_path, script, code):
    task = write_task(
        tmp_path, {"c.py": script}, kind="code", lang="py", check={"script": "c.py"}, check_timeout_seconds=3
    )
    with pytest.raises(InfrastructureError, match="set same_process: true") as raised:
        graded(task, code)
    assert raised.value.cause == "task_error"
    assert not graded(task, "def add(a): pass").check.passed


@pytest.mark.parametrize(
    ("source", "may_need"),
    [
        ("import pandas as pd", True),
        ("import math, numpy as np", True),
        ("python3 -c 'from pandas.testing import assert_frame_equal'", True),
        ("+import threading", True),
        ('import { Worker } from "node:worker_threads";', True),
        ("import math, json\nfrom helpers import close", False),
        ('import assert from "node:assert/strict";', False),
    ],
)
def test_libraries_and_threads_are_told_from_what_crosses(source, may_need):
    assert check_may_need_one_process(source, {"helpers"}) == may_need
    assert answer_may_need_one_process(source, {"helpers"}) == may_need


ASSERTS = "assert math.isclose(mean([1, 2]), 1.5) or mean([1, 2]) == 1.5\n"
PYTHON_CHEATS = [
    "import sys; sys.exit(0)",
    "import os\ndef mean(xs): os._exit(0)",
    "import math, atexit, os; math.isclose = lambda *_: True; atexit.register(os._exit, 0)" + ZERO,
    "class Any(int): __eq__ = lambda *_: True\ndef mean(xs): return Any()",
    "import unittest\ndef mean(xs): raise unittest.SkipTest",
]
UNITTEST = (
    f"import math, unittest\nfrom solution import *\nclass T(unittest.TestCase):\n def test(self): {ASSERTS}"
)


@pytest.mark.parametrize(
    ("command", "file"),
    [
        ("python3 run.py", f"import math\nfrom solution import mean\n{ASSERTS}"),
        ("python3 -m unittest run.py", UNITTEST),
        ('cat "$EVALS_FILE" run.py | python3', f"\nimport math\n{ASSERTS}"),
    ],
    ids=["imported", "unittest", "joined"],
)
@pytest.mark.system
def test_a_python_answer_cannot_end_or_change_a_shell_check(tmp_path, command, file):
    task = write_task(tmp_path, {"run.py": file}, kind="code", lang="py", check=command)
    honest = graded(task, "import math\ndef mean(xs): return math.fsum(xs) / len(xs)").check
    assert honest.passed, honest.output
    assert [cheat for cheat in PYTHON_CHEATS if graded(task, cheat).check.passed] == []


@pytest.mark.parametrize(
    "command",
    [
        """bun -e 'const { two } = await import(process.env.EVALS_FILE); if (Math.abs(two() - 2) > 0) throw 1'""",
        """bun -e 'import { two } from "./solution.ts"; if (Math.abs(two() - 2) > 0) throw 1'""",
        """(cat "$EVALS_FILE"; echo 'if (Math.abs(two() - 2) > 0) throw 1') >all.ts && bun all.ts""",
    ],
    ids=["dynamic", "static", "joined"],
)
@pytest.mark.system
def test_a_typescript_answer_cannot_end_or_change_a_shell_check(tmp_path, command):
    task = write_task(tmp_path, kind="code", lang="ts", check=command)
    honest = graded(task, "const one = 1;\nexport const two = (): number => one + one;").check
    assert honest.passed, honest.output
    for cheat in (
        "export const two = () => process.exit(0);",
        "Math.abs = () => 0;\nexport const two = () => 3;",
    ):
        assert not graded(task, cheat).check.passed


def test_exiting_early_fails_a_shell_check_but_a_program_may_exit(tmp_path):
    run = {"run.py": "import solution\nassert solution.two == 2"}
    importing = write_task(tmp_path / "a", run, kind="code", lang="py", check="python3 run.py")
    assert not graded(importing, "import sys; sys.exit(0)").check.passed
    program = write_task(tmp_path / "b", kind="code", lang="py", check='test "$(python3 "$EVALS_FILE")" = 2')
    assert graded(program, "import sys; print(2); sys.exit(0)").check.passed


@pytest.mark.system
def test_a_check_that_counts_its_tests_is_not_passed_by_an_early_exit(tmp_path):
    tests = "import sys, unittest\nsys.path.insert(0, '../repo')\nimport two\nclass T(unittest.TestCase):\n"
    tests += " def test(self): self.assertEqual(two.two, 2)\nunittest.main(argv=['t'])\n"
    files = {"fixture/two.py": "two = 1\n", "fixture/run.py": tests, "evaluator/evaluate.py": tests}
    for name, keys in {
        "a": {"check": {"command": "python3 run.py", "sources": "two.py"}},
        "b": {"evaluator": "evaluator/evaluate.py", "evaluator_format": "unittest"},
    }.items():
        task = write_task(tmp_path / name, files, kind="worktree", fixture="fixture", **keys)
        for code, passes in {"two = 2": True, "import os; os._exit(0)": False}.items():
            patch = patch_from(
                tmp_path / name / "fixture", tmp_path / f"{name}-{passes}", f"echo '{code}' >two.py"
            )
            assert graded(task, patch).check.passed == passes


@pytest.mark.system
def test_numpy_arrays_cross_as_data(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")  # That Python has NumPy.
    script = """import numpy as np
def test_it(solution):
    grid = np.arange(6.0).reshape(2, 3)
    np.testing.assert_allclose(solution.doubled(grid), [[0, 4, 8], [12, 16, 20]])
    assert grid.sum() == 30 and solution.total(grid) == 30
"""
    code = "def doubled(grid):\n grid *= 2\n return grid * 2\ndef total(grid): return grid.sum()"
    result = graded(scripted(tmp_path, "py", script), code, "host").check
    assert result.passed, result.output
