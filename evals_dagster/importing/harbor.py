"""The directory of a Harbor job: a folder for each trial, with its result and its ATIF trajectory."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

from evals_dagster.errors import UsageError
from evals_dagster.importing.answers import gathering
from evals_dagster.importing.draft import Draft
from evals_dagster.importing.streams import open_json, read_as
from evals_dagster.importing.turns import LeftOut, Turn, after, as_text, read_turns
from evals_dagster.spec.files import shown

_RESULT = "result.json"


def convert(paths: Sequence[Path], draft: Draft) -> None:
    jobs = list(dict.fromkeys(job for path in paths for job in _jobs_in(path)))
    trials = [(job, folder, result) for job in jobs for folder, result in _trials(job, draft)]
    rewards = _reward_names(trials)
    jobs_by_task = defaultdict[str, set[Path]](set)
    for job, _, result in trials:
        jobs_by_task[str(result.get("task_name"))].add(job)
    # A task takes its prompt from its first trial, which needs a trajectory for that.
    trials.sort(key=lambda trial: not (trial[1] / "agent/trajectory.json").is_file())
    with gathering(draft) as answers:
        variants: dict[tuple[str, int], str] = {}
        jobs_of: defaultdict[tuple[str, str], list[Path]] = defaultdict(list)
        made: Counter[tuple[str, str]] = Counter()
        for job, folder, result in trials:
            place = shown(folder / _RESULT)
            left_out = partial(draft.left_out, place)
            with read_as(place, "the result of a Harbor trial"):
                name, source = str(result["task_name"]), str(result.get("source") or "adhoc")
                # An agent's jobs are one variant, unless they ran the same task.
                if job not in (earlier := jobs_of[setup := _setup(result), name]):
                    earlier.append(job)
                if (key := (setup, earlier.index(job))) not in variants:
                    variants[key] = answers.new_variant(_name(result))
                turns = _turns(folder, result, draft)
                prompt = _instruction(turns) or [{"role": "user", "content": f"[the Harbor task {name}]"}]
                row = {"messages": prompt, "dataset": source}
                row_id = answers.add_row(
                    draft.id, name, name, row, ("dataset",), frozenset(jobs_by_task[name])
                )
                made[variants[key], row_id] += 1
                attempt = _attempt(result, rewards) | {"messages": after(prompt, turns, left_out)}
                attempt["calls"] = sum(turn["role"] == "assistant" for turn in turns)
                answers.add_attempt(draft.id, row_id, variants[key], made[variants[key], row_id], attempt)
        for job in jobs:
            _describe(job, draft)


def _load(path: Path) -> Any:
    with open_json(path) as stream:
        return stream.value()


def _jobs_in(path: Path) -> list[Path]:
    """`path` is a job's directory, its result.json, or a directory of jobs."""
    path = (path.parent if path.is_file() else path).absolute()
    for pattern in (f"*/{_RESULT}", f"*/*/{_RESULT}"):
        found = {each.parent.parent for each in path.glob(pattern) if _is_a_trial(each.parent)}
        if found:
            return sorted(found)
    raise UsageError(f"{shown(path)} has no Harbor trials; give a job's directory, as in jobs/2026-01-05")


def _is_a_trial(folder: Path) -> bool:
    if any((folder / name).exists() for name in ("agent", "verifier", "steps", "trial.log")):
        return True
    result = _load(folder / _RESULT) if (folder / _RESULT).is_file() else None
    return isinstance(result, dict) and "trial_name" in result


def _trials(job: Path, draft: Draft) -> Iterator[tuple[Path, dict[str, Any]]]:
    for folder in sorted(each for each in job.iterdir() if each.is_dir() and _is_a_trial(each)):
        if not (folder / _RESULT).is_file():
            draft.left_out(shown(folder), "a trial that has not ended")
            continue
        with read_as(shown(folder / _RESULT), "the result of a Harbor trial"):
            result = _load(folder / _RESULT)
            for context in filter(None, _contexts(result)):
                context["rollout_details"] = context["metadata"] = None  # Large, and not imported.
        yield folder, result


def _describe(job: Path, draft: Draft) -> None:
    draft.left_out(
        shown(job), "the trials' settings, artifacts, logs and costs, and any subagent's trajectory"
    )
    if (job / _RESULT).is_file():
        with read_as(shown(job / _RESULT), "the result of a Harbor job"):
            whole = _load(job / _RESULT)
            so_far = "" if whole.get("finished_at") else ", in a job that has not finished"
            for name, stats in whole["stats"].get("evals", {}).items():
                for metric in stats.get("metrics") or ():
                    figures = ", ".join(f"{key} {value:.4g}" for key, value in metric.items())
                    draft.summary.append(f"Harbor gave {name} in {job.name}: {figures}{so_far}")


def _name(result: dict[str, Any]) -> str:
    agent = result["agent_info"]
    return "/".join(filter(None, [agent["name"], (agent.get("model_info") or {}).get("name")]))


def _setup(result: dict[str, Any]) -> str:
    """One job may run an agent and a model under several settings."""
    agent = (result.get("config") or {}).get("agent") or {}
    return as_text([_name(result), agent.get("model_name"), agent.get("kwargs")])


def _rewards(result: dict[str, Any]) -> dict[str, float]:
    is_valid = result.get("reward_valid", True)
    return dict((is_valid and (result.get("verifier_result") or {}).get("rewards")) or {})


def _reward_names(trials: Sequence[tuple[Path, Path, dict[str, Any]]]) -> list[str]:
    """The one that decides comes first."""
    names: dict[str, None] = {}
    for _, folder, result in trials:
        with read_as(shown(folder / _RESULT), "the result of a Harbor trial"):
            names |= dict.fromkeys(_rewards(result))
    return sorted(names, key=lambda name: name != "reward") or ["reward"]


def _contexts(result: dict[str, Any]) -> list[Any]:
    return [step.get("agent_result") for step in result.get("step_results") or [result]]


def _counts(result: dict[str, Any], key: str) -> list[Any]:
    return [(context or {}).get(key) for context in _contexts(result)]


def _attempt(result: dict[str, Any], reward_names: list[str]) -> dict[str, Any]:
    """As in Harbor's mean: it leaves out a trial that it marks as not valid. Before it had that mark, it took 0."""
    rewards, steps = _rewards(result), result.get("step_results") or [result]
    fault = next(filter(None, (each.get("exception_info") for each in (result, *steps))), None)
    error = f"{fault['exception_type']}: {as_text(fault.get('exception_message'))[:1000]}" if fault else ""
    sent, cached, written = (
        _counts(result, key) for key in ("n_input_tokens", "n_cache_tokens", "n_output_tokens")
    )
    usage: dict[str, Any] | None = None
    if None not in (*sent, *written):
        details = {"cached_tokens": min(sum(filter(None, cached)), sum(sent))}
        usage = {
            "prompt_tokens": sum(sent),
            "completion_tokens": sum(written),
            "prompt_tokens_details": details,
        }
    return {
        "scores": {name: {"score": rewards.get(name, 0), "reason": error} for name in reward_names},
        "error" if result.get("reward_valid", True) else "invalid": None if rewards else error or "no reward",
        "stop_reason": "timeout" if error.startswith("AgentTimeoutError") else None,
        "usage": usage,
        "seconds": sum(_seconds(step.get("agent_execution") or {}) for step in steps),
        "model": (result["agent_info"].get("model_info") or {}).get("name"),
    }


def _seconds(timing: dict[str, Any]) -> float:
    if not (timing.get("started_at") and timing.get("finished_at")):
        return 0
    taken = datetime.fromisoformat(timing["finished_at"]) - datetime.fromisoformat(timing["started_at"])
    return round(max(taken.total_seconds(), 0), 3)


def _turns(folder: Path, result: dict[str, Any], draft: Draft) -> list[Turn]:
    order = [step["step_name"] for step in result.get("step_results") or ()]
    steps = sorted(
        (each for each in folder.glob("steps/*") if each.name in order),
        key=lambda each: order.index(each.name),
    )
    messages: list[Any] = []
    for agent in (each / "agent" for each in steps or [folder]):
        # A trajectory goes on in trajectory.cont-1.json once its context has been summarized.
        parts = sorted(agent.glob("trajectory.cont-*.json"), key=lambda part: (len(part.name), part.name))
        for path in filter(Path.is_file, [agent / "trajectory.json", *parts]):
            with read_as(shown(path), "an ATIF trajectory"):
                left_out = partial(draft.left_out, shown(path))
                messages += [
                    message for step in _load(path)["steps"] for message in _messages(step, left_out)
                ]
    if not messages:
        draft.left_out(
            shown(folder), "the prompt and the transcript, since there is no agent/trajectory.json"
        )
    return read_turns(messages, partial(draft.left_out, shown(folder)))


def _messages(step: dict[str, Any], left_out: LeftOut) -> Iterator[dict[str, Any]]:
    if step.get("is_copied_context"):
        return
    if (step.get("extra") or {}).get("is_sidechain"):
        left_out("a step of a subagent")
        return
    calls = [
        {"id": call.get("tool_call_id"), "name": call["function_name"], "arguments": call.get("arguments")}
        for call in step.get("tool_calls") or ()
    ]
    yield {
        "role": step["source"],
        "content": step.get("message"),
        "reasoning": step.get("reasoning_content"),
        "tool_calls": calls,
    }
    for result in (step.get("observation") or {}).get("results") or ():
        # One observation of the terminal may answer all the calls of a step.
        answered = result.get("source_call_id") or (calls and calls[-1]["id"])
        role = "tool" if calls else "user"
        yield {"role": role, "content": result.get("content"), "tool_call_id": answered or None}


def _instruction(turns: list[Turn]) -> list[Turn]:
    """The user's last turn before the agent first spoke."""
    first = next((index for index, turn in enumerate(turns) if turn["role"] == "assistant"), len(turns))
    return [turn for turn in turns[:first] if turn["role"] == "user" and as_text(turn["content"]).strip()][
        -1:
    ]
