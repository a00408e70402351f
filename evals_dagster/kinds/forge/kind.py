"""The kind `forge`: its keys, and the task that they resolve to."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from evals_dagster.errors import UsageError
from evals_dagster.extras import HostProgram
from evals_dagster.kinds.forge.program import forge_program
from evals_dagster.kinds.forge.records import CYCLE, Cycle, Event
from evals_dagster.kinds.forge.scorer import Merged
from evals_dagster.kinds.turns import Turns
from evals_dagster.kinds.worktree.kind import Worktree, WorktreeSpec
from evals_dagster.records import Reply
from evals_dagster.spec.dialogue import Dialogue
from evals_dagster.spec.files import Tree
from evals_dagster.spec.task import Answer, Task
from evals_dagster.views import blocks

# What each event is called, how it looks, and whether it would tell a rater the score or that there was a review.
_SHOWN = {
    "commit": blocks.Event("", "pushed {about:.10}"),
    "refused_push": blocks.Event("", "tried to push to {about}, and was refused", kind="bad"),
    "pull": blocks.Event("", "opened pull request {about}"),
    "check_passed": blocks.Event("", "ran the check on {about:.10}: it passes", kind="good", graded=True),
    "check_failed": blocks.Event("", "ran the check on {about:.10}: it fails", kind="bad", graded=True),
    "comment": blocks.Event("", "commented", graded=True),
    "approval": blocks.Event("", "approved {about}", kind="good", graded=True),
    "rejection": blocks.Event("", "asked for changes to {about}", kind="bad", graded=True),
    "merge": blocks.Event("", "merged {about} into main", kind="good"),
    "no_merge": blocks.Event("", "merged nothing", kind="bad"),
}


class Forge(Worktree):
    host_programs = (HostProgram("gitea or forgejo", "tasks of kind forge", forge_program),)
    runner_needs = {
        "in_terminal": 'cannot reach the forge of "{}"; use shell, pi-container, claude-container or command'
    }
    supports_reviews = True
    data_in_view = frozenset({CYCLE})

    def resolve(self, spec: WorktreeSpec, task: Task, directory: Path) -> Task:
        if spec.network:
            raise UsageError(
                "network: a forge task's agents can reach only the forge and their model; remove this key"
            )
        task = super().resolve(spec, task, directory)
        merged = replace(Merged(type="merged").bound(task), name="merged", required=False)
        return replace(task, dialogue=Dialogue(), scorers=(merged,))

    def plan_warnings(self) -> Iterator[str]:
        try:
            forge_program()
        except UsageError as error:  # Its cells can be graded and reported without it.
            yield str(error)

    async def play_turns(self, task: Task, turns: Turns) -> Reply:
        from evals_dagster.kinds.forge.cycle import play  # Imports aiohttp, which is slow.

        return await play(task, turns)

    def view(self, task: Task, answer: Answer, check_files: Tree) -> blocks.View:
        if (cycle := Cycle.of(answer)) is None:
            return []
        issue = blocks.Event("maintainer", "opened issue #1", task.prompt.strip().partition("\n")[0])
        events = [issue, *(shown for event in cycle.events for shown in _shown(event))]
        return [blocks.Events(events, title="On the forge")]


def _shown(event: Event) -> list[blocks.Event]:
    form = _SHOWN[event.type]
    shown = form._replace(actor=event.actor, action=form.action.format(about=event.about), text=event.text)
    if event.type == "no_merge":  # The reason may speak of a review.
        return [
            shown._replace(action=f"stopped, since {event.text}", text="", graded=True),
            shown._replace(text=""),
        ]
    return [shown]


KIND = Forge()
