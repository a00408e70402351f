import asyncio
from types import SimpleNamespace

import pytest

from evals_dagster.models.completion import Completion
from evals_dagster.models.replay import Replay, messages_in
from evals_dagster.records import Message, Usage
from evals_dagster.store.run_store import RunStore


def test_a_tool_result_is_shown_once_even_if_its_first_call_was_rejected(tmp_path):
    journal = RunStore(tmp_path).claim_cell("cell")

    async def rejected():
        raise ValueError

    async def answered():
        message = Message(role="assistant", text="Next.")
        completion = Completion(message=message, usage=Usage.of(), stop_reason="end", model="m")
        received = SimpleNamespace(events=[], is_stream=False)
        return SimpleNamespace(completion=completion, received=received, seconds=1, retries=0)

    def ask(send, *results):
        body = {"messages": [{"role": "tool", "content": text} for text in results]}
        asyncio.run(replay.answer(body, None, send))

    with Replay(lambda: journal, "scope") as replay:
        ask(answered, "one")
        with pytest.raises(ValueError):
            ask(rejected, "one", "two")
        ask(answered, "one", "two")
    assert [each.text for each in messages_in(journal.steps.values())] == ["one", "Next.", "two", "Next."]
