"""The kind `conversation`: its keys, and the task that they resolve to."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from evals_dagster.errors import UsageError
from evals_dagster.functions.loading import refuse_untrusted
from evals_dagster.kinds.base import TaskKind, reading
from evals_dagster.kinds.conversation.keys import ConversationSpec, messages_from, script_from, structure
from evals_dagster.kinds.conversation.loop import converse, user_of
from evals_dagster.kinds.conversation.opening import are_attachments, opening_turn, places_of
from evals_dagster.kinds.conversation.scorer import VERDICT, FinalState
from evals_dagster.kinds.conversation.speakers import Models, Script
from evals_dagster.kinds.conversation.toolbox import checked_tools, load_toolbox
from evals_dagster.kinds.turns import Turns
from evals_dagster.records import Reply
from evals_dagster.spec.dialogue import Dialogue
from evals_dagster.spec.digest import digest_of
from evals_dagster.spec.fields import as_json
from evals_dagster.spec.file_reader import read_bytes, read_text
from evals_dagster.spec.files import Tree
from evals_dagster.spec.messages import Message, from_openai
from evals_dagster.spec.parts import Media, as_tree, media_in_tree
from evals_dagster.spec.task import Answer, Task
from evals_dagster.views import blocks
from evals_dagster.views.text import text_of

_ENDINGS = {
    "max_turns": "The limit user.max_turns cut the conversation short, before the user had ended it.",
    "stop": "The simulated user ended it.",
    "done": "The toolbox said that the work was done.",
}


class Conversation(TaskKind):
    spec = ConversationSpec
    data_in_view = frozenset({"messages", "tool_calls", "tools", "ended", VERDICT})

    def resolve(self, spec: ConversationSpec, task: Task, directory: Path) -> Task:
        user = spec.user
        later = 0 if user is None else user.max_turns if user.model else len(user.says)
        task, media = _with_history(spec, task, directory, has_user=bool(later))
        opens = not (task.prompt or media) and not (task.messages and task.messages[-1].role == "tool")
        dialogue = Dialogue(
            places_of(media)
            | ({"user": user.model_dump(mode="json", exclude_defaults=True)} if user and later else {}),
            models={user.model: ""} if user and user.model else {},
            most_calls=later + (not opens),
            most_other_calls=later if user and user.model else 0,
            sends_messages=later > opens or not are_attachments(media),
        )
        with reading("tools"):
            tools = checked_tools(as_json(structure(spec.tools, task.row, directory)) or [])
        with reading("reference"):
            reference = None if spec.reference is None else _proof(spec.reference)
        with reading("wrong"):
            wrong = tuple(map(_proof, spec.wrong))
        task = replace(task, tools=tools, dialogue=dialogue, reference=reference, wrong=wrong)
        if spec.toolbox is None and spec.toolbox_files:
            raise UsageError("toolbox_files: there is no toolbox to read them; add one, or remove this key")
        return _with_toolbox(spec, spec.toolbox, task, dialogue, directory) if spec.toolbox else task

    async def play_turns(self, task: Task, turns: Turns) -> Reply:
        return await converse(task, Models(task, turns))

    async def play_proof(self, task: Task, proof: Answer) -> Answer:
        return (await converse(task, Script(_turns_in(proof)))).answer

    def outputs(self, task: Task, answer: Answer) -> Mapping[str, bytes]:
        shown = _shown(task, answer)
        return {} if isinstance(shown, blocks.Text) else {"conversation.txt": text_of([shown]).encode()}

    def view(self, task: Task, answer: Answer, check_files: Tree) -> blocks.View:
        system = "\n\n".join(turn.text for turn in task.messages if turn.role == "system")
        earlier = [turn for turn in task.messages if turn.role != "system"]
        brief = user.instructions if (user := user_of(task)) else ""
        ending = _ENDINGS.get(str(answer.data.get("ended")))
        given = [
            ending and blocks.Text(ending, title="How it ended", graded=True),
            system and blocks.Text(system, title="The assistant's rules", of_task=True),
            brief and blocks.Text(brief, title="What the simulated user was told", of_task=True),
            earlier and blocks.Conversation.of(earlier, title="Earlier turns", of_task=True),
        ]
        return [*(block for block in given if isinstance(block, blocks.Block)), _shown(task, answer)]


def _with_history(
    spec: ConversationSpec, task: Task, directory: Path, *, has_user: bool
) -> tuple[Task, list[Media]]:
    """A last turn of the user's becomes the prompt, which an agent's wording and a mode's additions apply to.

    Also returns the prompt's media, with their places in it.
    """
    with reading("system_file"):
        system = (
            [Message(role="system", text=read_text(directory / spec.system_file))] if spec.system_file else []
        )
    with reading("messages"):
        turns = [*system, *messages_from(spec.messages, task.row, directory)]
        answered = {turn.tool_call_id for turn in turns}
        if call := next(
            (call for turn in turns for call in turn.tool_calls if call.id not in answered), None
        ):
            raise UsageError(
                f"the call of {call.name} has no result; add a message of the role tool after it"
            )
        prompt = task.instruction if task.instruction.strip() else ""
        media, attachments = media_in_tree(task.attachments), task.attachments
        if not prompt and turns and turns[-1].role == "user":
            last = turns.pop()
            prompt, media = last.text, [*media, *last.media]
            attachments = as_tree(media) if last.media else attachments
            if not (prompt.strip() or media):
                raise UsageError("the user's last turn is empty; give it text")
        if not (prompt or media or has_user or (turns and turns[-1].role == "tool")):
            raise UsageError(
                "the agent has nothing to answer; end with a user's turn, or add a prompt or a user"
            )
    return replace(task, instruction=prompt, messages=tuple(turns), attachments=attachments), media


def _with_toolbox(spec: ConversationSpec, use: str, task: Task, dialogue: Dialogue, directory: Path) -> Task:
    with reading("toolbox"):
        if task.tools:
            raise UsageError("a toolbox lists its own tools; remove `tools`")
        refuse_untrusted(task, "remove the toolbox, or read it and then remove `untrusted`")
        toolbox, source, tools = load_toolbox(directory, use)
    with reading("toolbox_files"):
        read = {f"reads/{at}": read_bytes(directory / name) for at, name in enumerate(spec.toolbox_files)}
    dialogue = replace(
        dialogue,
        settings={**dialogue.settings, "toolbox": use, "row": digest_of(task.row)},
        files=Tree.of({"toolbox.py": source, **read}),
        most_calls=None,
        sends_messages=True,
        runs_tools=True,
        toolbox=toolbox,
    )
    scores = toolbox.description["scores"]
    scorers = (replace(FinalState(type=VERDICT).bound(task), name=VERDICT),) if scores else ()
    return replace(task, tools=tools, dialogue=dialogue, scorers=scorers)


def _proof(given: Any) -> Answer:
    turns = script_from(given)
    text = next((turn.text for turn in reversed(turns) if turn.role == "assistant"), "")
    return Answer(text, data={"messages": [turn.as_openai() for turn in turns]})


def _turns_in(answer: Answer) -> tuple[Message, ...]:
    given: Any = answer.data.get("messages") or []
    return from_openai(given)


def _shown(task: Task, answer: Answer) -> blocks.Block:
    """What followed the history, or only the text if that is all that the agent added to the prompt."""
    turns = list(_turns_in(answer)[len(task.messages) :])
    own = [at for at, turn in enumerate(turns) if turn.role == "assistant" and turn.text.strip()]
    if len(turns) <= 1 + bool(opening_turn(task)) and not answer.data.get("tool_calls"):
        return blocks.Text(answer.text)
    # A mode may have handed in only a part of the last message.
    if own and not answer.text.endswith(turns[own[-1]].text):
        turns[own[-1]] = turns[own[-1]].model_copy(update={"text": answer.text})
    return blocks.Conversation.of(turns, title="Conversation")


KIND = Conversation()
