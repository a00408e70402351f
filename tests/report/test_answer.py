"""The answer names the variant to pick, and says nothing that the tables do not."""

import random
import re
from collections import defaultdict
from statistics import fmean

import pytest

from tests.report.imagined import figures, matrix, name_of, number_of
from tests.report.runs import judges

GRID = {("big", "old"): 39, ("big", "new"): 22, ("small", "old"): 2, ("small", "new"): 34}


def said(found):
    return " ".join(f"{finding['claim']} {finding['support']}" for finding in found["findings"])


@pytest.mark.parametrize("names", [("steady", "alpha", "gamma"), ("alpha", "steady", "gamma")])
def test_the_best_is_named_first_with_its_cost_and_the_cheaper_rival(project, names):
    passes, tokens = dict(zip(names, (32, 26, 4), strict=True)), dict(zip(names, (200, 40, 30), strict=True))

    def outcome(cell):
        name = name_of(cell)
        return {
            "status": (number_of(cell) + 15 * names.index(name)) % 40 < passes[name],
            "tokens": tokens[name],
        }

    found = figures(matrix(project, 40, sorted(names)), outcome)
    best, second, last = (f"p/{name}" for name in names)
    assert (
        found["answer"]
        == f"{best} leads: it passes more often than {last}, but is not shown to beat {second}."
    )
    assert f"{best} passes 80% and {second} 65%: +15.0 points (95% interval" in said(found)
    assert "A cell takes 200 tokens and $0.2000, against 40 tokens and $0.0400." in said(found)
    assert f"{second} costs 80% less and is not shown to be worse" in said(found)


def test_a_reversal_between_two_axes_is_told_for_scores_and_for_votes(project):
    def passes(cell):
        return GRID[name_of(cell), cell.variant.agent]

    found = figures(
        matrix(project, 40, ["small", "big"], ["new", "old"], judges=judges(j="arbiter")),
        lambda cell: number_of(cell) < passes(cell),
        lambda pair: "left" if passes(pair.left) > passes(pair.right) else "right",
    )
    assert found["answer"].startswith("p/big · old passes more often than p/small · new,")
    assert "Which agent is better depends on the model." in found["answer"]
    assert (
        "With p/small, new passes more often than old; with p/big, old passes more often than new."
        in said(found)
    )
    assert "Which agent is better for the judge depends on the model." in said(found)
    assert "Averaged" not in said(found)


def test_an_average_over_another_axis_is_called_one_and_names_its_exception(project):
    passes = {("a", "x"): 30, ("a", "y"): 10, ("b", "x"): 20, ("b", "y"): 21}
    found = figures(
        matrix(project, 40, "ab", "xy"), lambda c: number_of(c) < passes[name_of(c), c.variant.agent]
    )
    assert "Averaged over the models, x passes more often than y, though not always with p/b." in said(found)


def test_a_comparison_on_some_of_the_tasks_says_so_and_whose_cells_are_lacking(project):
    def outcome(cell):
        number = number_of(cell)
        return {"a": number >= 8, "b": number < 12 or None, "c": None}[name_of(cell)]

    found = figures(matrix(project, 40, "abc"), outcome)
    assert found["answer"] == (
        "On the 12 of 40 tasks that both finished, p/b passes more often than p/a. "
        "p/c has no result; p/b has no result on 28 tasks."
    )


def test_missing_the_hard_tasks_does_not_make_a_variant_the_leader(project):
    def outcome(cell):
        number = number_of(cell)
        return number < 25 if name_of(cell) == "whole" else number < 14 if number < 20 else None

    found = figures(matrix(project, 40, ["lucky", "whole"]), outcome)
    assert [each["pass_rate"] for each in found["variants"]] == [0.7, 0.625]
    assert "p/whole passes more often than p/lucky" in found["answer"]


def test_a_metric_that_the_leader_lacks_on_its_hard_tasks_picks_nothing(project):
    def outcome(cell):
        number, is_partial = number_of(cell), name_of(cell) == "partial"
        error = {"error": {"value": 3 + number / 10 - is_partial, "better": "lower"}}
        return {"status": "unscored", "metrics": {} if is_partial and number >= 20 else error}

    found = figures(matrix(project, 30, ["partial", "whole"]), outcome)
    assert "That leaves out 10 cells of p/partial with no error" in found["answer"] and "Pick" not in said(
        found
    )


def test_a_judge_leads_by_win_rate_and_not_by_name(project):
    def vote(pair):
        sides = name_of(pair.left), name_of(pair.right)
        winner = max(sides) if "a" in sides or number_of(pair.left) % 5 > 1 else min(sides)
        return "left" if winner == sides[0] else "right"

    found = figures(matrix(project, 20, "abc", judges=judges(j="arbiter")), lambda cell: "unscored", vote)
    assert found["answer"] == "The judge prefers p/c to p/a; it is not shown to be preferred to p/b."


def drawn(seed, project, models, agents):
    """The same results under any names, since they go by a variant's place in the matrix."""
    rng = random.Random(seed)
    shape = rng.choice([(2, 1), (3, 1), (6, 1), (2, 2), (3, 2), (2, 3)])
    tasks, repetitions = rng.choice([8, 30, 30]), rng.choice([1, 1, 2])
    plan = matrix(
        project,
        tasks,
        models[: shape[0]],
        agents[: shape[1]],
        repetitions=repetitions,
        judges=judges(j="arbiter"),
    )
    skill = {variant: rng.choice([0.05, 0.5, 0.5, 0.9, 1]) for variant in plan.variants}
    lost = {variant: rng.choice([0] * 6 + [0.1, 0.7, 1]) for variant in plan.variants}
    tokens = {variant: rng.choice([50, 50, 400]) for variant in plan.variants}
    results = {
        cell: rng.choice([None, "invalid"])
        if rng.random() < lost[cell.variant]
        else {"status": rng.random() < skill[cell.variant], "tokens": tokens[cell.variant]}
        for cell in plan.cells.values()
    }

    def vote(pair):
        left, right = (results[cell]["status"] for cell in (pair.left, pair.right))
        return "tie" if left == right else "left" if left else "right"

    return figures(plan, results.get, vote)


def check_against_tables(found):
    labels = {each["label"]: each for each in found["variants"]}
    by_levels = {(each["model"], each["agent"]): label for label, each in labels.items()}
    passes = defaultdict(lambda: defaultdict(list))
    for cell in found["cells"]:
        if cell["status"] in ("pass", "fail"):
            passes[by_levels[cell["model"], cell["agent"]]][cell["task"]].append(cell["status"] == "pass")
    if not passes:
        assert found["answer"].startswith("No finding")
        return

    def named(pattern, text):
        part = re.search(pattern, text)
        return [name for name in re.split(", | and ", part[1]) if name in labels] if part else []

    def shared(*names):
        return set.intersection(*(set(passes[name]) for name in names))

    def rate(name, tasks):
        return fmean(fmean(passes[name][task]) for task in tasks)

    decided = {}
    for row in found["variant_differences"] or found["differences"]:
        sides = [
            {"agent": found["variants"][0]["agent"]} | row["held"] | {row["axis"]: row[s]}
            for s in ("baseline", "candidate")
        ]
        decided[frozenset(by_levels[side["model"], side["agent"]] for side in sides)] = row["significant"]
    claim, support = found["findings"][0]["claim"], found["findings"][0]["support"]
    leader, *others = (each["label"] for each in found["rankings"][0]["standings"])
    beaten = named(r"passes more often than (.*?)(?:, but|\.$)", claim)
    for name in beaten:
        assert rate(leader, shared(leader, name)) > rate(name, shared(leader, name))
        assert decided.get(frozenset((leader, name)), True)
    for name in named(r"not shown to beat (.*)\.$", claim) + named(r"between .* and (.*)\.$", claim):
        assert not decided.get(frozenset((leader, name)))
    if re.search("leads|the lead", claim) or "Pick" in support:
        assert all(rate(leader, shared(leader, n)) >= rate(n, shared(leader, n)) - 1e-9 for n in others)
    if "Pick" in support:
        assert support.startswith(f"Pick {leader}.") and (beaten == others or "each of the other" in claim)
    total, sizes = (
        found["counts"]["tasks"],
        [n for name in others or [leader] if (n := len(shared(leader, name)))],
    )
    if claim.startswith("Undecided"):
        assert found["counts"]["invalid"] and not re.search("Pick|best guess", support)
    elif sizes and min(sizes) < total:
        assert claim.startswith("On the") and re.search(
            rf"\b{min(sizes)}( to {max(sizes)})? of {total}", claim
        )
    elif sizes:
        assert not claim.startswith("On the")
    if all(len(passes[name]) == total for name in labels):
        assert labels[leader]["pass_rate"] == max(each["pass_rate"] for each in labels.values())
        assert "no result" not in found["answer"]
    else:
        lacking = min(labels, key=lambda name: len(passes[name]))
        assert lacking in found["answer"].partition(claim)[2] or "more" in found["answer"]
    if quoted := re.search(r"passes (\d+)% and (.*?) (\d+)%", support):
        tasks = shared(leader, quoted[2])
        assert [100 * rate(name, tasks) for name in (leader, quoted[2])] == pytest.approx(
            [int(quoted[1]), int(quoted[3])], abs=0.501
        )
    for axis in ("model", "agent"):
        signs = defaultdict(set)
        for row in found["differences"] + found["variant_differences"]:
            if row["axis"] == axis and row["significant"]:
                signs[row["baseline"], row["candidate"]].add(row["delta"] > 0)
        assert (f"Which {axis} is better depends" in found["answer"]) == ({True, False} in signs.values())


@pytest.mark.parametrize(
    "seeds",
    [range(3), *(pytest.param(range(n, n + 30), marks=pytest.mark.long) for n in (3, 33, 63, 93))],
    ids=str,
)
def test_no_sentence_contradicts_the_tables_or_depends_on_names(project, seeds):
    first = [f"mm{n}" for n in range(6)], [f"aa{n}" for n in range(3)]
    for seed in seeds:
        other = [random.Random(seed).sample([name.upper() for name in names], len(names)) for names in first]
        found, renamed = drawn(seed, project, *first), drawn(seed, project, *other)
        check_against_tables(found)
        back = dict(zip([*other[0], *other[1]], [*first[0], *first[1]], strict=True))
        assert re.sub(r"(MM|AA)\d", lambda name, back=back: back[name[0]], said(renamed)) == said(found), seed


@pytest.mark.parametrize(("top_score", "picks"), [(1, False), (0.9, True)])
def test_a_score_that_only_repeats_passing_on_some_tasks_picks_nothing(project, top_score, picks):
    def outcome(cell):
        is_checked = number_of(cell) < 16
        passed = is_checked == (name_of(cell) == "first")
        return {"status": passed, "scores": {"check": {"value": top_score * passed}} if is_checked else {}}

    found = figures(matrix(project, 32, ["first", "second"]), outcome)
    assert found["answer"].startswith("There is no detectable difference in pass rate")
    assert "p/first has higher check" in said(found)
    assert ("Pick p/first" in said(found), "check" in found["answer"]) == (picks, picks)
