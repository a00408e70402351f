"""Runner `local`, with the real SmolLM2-135M."""

import asyncio
import json
import os
import select
import subprocess
import sys

import aiohttp
import psutil
import pytest

from evals_dagster import extras
from evals_dagster.errors import InfrastructureError, UsageError
from evals_dagster.models.local import process
from evals_dagster.models.local.process import Order
from evals_dagster.models.request import Request
from tests.support.components import require, require_program
from tests.support.local_models import ask, model, runner_of
from tests.support.ollama import SMOLLM

pytestmark = pytest.mark.usefixtures("local_extra")
CAPITAL = "What is the capital of France?"


def children():
    command = [require_program("pgrep"), "-P", str(os.getpid()), "-f", "models.local.server"]
    return [int(pid) for pid in subprocess.run(command, capture_output=True).stdout.split()]


@pytest.mark.system
def test_models_named_by_hub_id_and_by_path_answer_in_one_run(converted):
    by_id, by_path = model(None, id=SMOLLM), model(converted, id="file")
    unused = model("/no/such/model.gguf", id="never-asked")

    async def attempts():
        async with runner_of(by_id, by_path, unused) as runner:
            assert children() == []
            return await asyncio.gather(*(runner.attempt(Request(m, CAPITAL)) for m in [by_id, by_path] * 2))

    replies = asyncio.run(attempts())

    assert all("Paris" in reply.text for reply in replies)
    assert {(reply.usage.total_tokens, reply.usage.output) for reply in replies} == {(45, 8)}
    assert replies[0].response_models[0].startswith(f"{SMOLLM}@")
    assert replies[1].response_models == [converted.name]
    assert children() == []


@pytest.mark.system
def test_no_call_is_sent_down_a_connection_that_the_server_has_dropped(converted):
    tiny = model(converted, max_tokens=1)

    async def one_after_another():
        async with runner_of(tiny) as runner:
            return [await runner.attempt(Request(tiny, "Hi")) for _ in range(20)]

    assert sum(reply.retries for reply in asyncio.run(one_after_another())) == 0


def test_a_reply_keeps_to_its_schema(converted):
    schema = {"type": "object", "properties": {"pick": {"enum": ["A", "B"]}}, "required": ["pick"]}
    schema["additionalProperties"] = False
    (reply,) = ask(Request(model(converted, max_tokens=60), "Write a poem.", reply_schema=schema))
    assert json.loads(reply.text) in ({"pick": "A"}, {"pick": "B"})


def test_a_long_prompt_is_refused_and_a_crashed_model_is_loaded_again(converted):
    tiny = model(converted)

    async def attempts():
        async with runner_of(tiny) as runner:
            with pytest.raises(InfrastructureError, match="raise its context_window"):
                await runner.attempt(Request(tiny, "word " * 400))
            (server,) = children()
            os.kill(server, 9)
            with pytest.raises(InfrastructureError):
                await runner.attempt(Request(tiny, CAPITAL))
            return await runner.attempt(Request(tiny, CAPITAL))

    assert "Paris" in asyncio.run(attempts()).text


def test_the_model_ends_when_the_harness_is_killed(converted, tmp_path):
    script = f"""
import asyncio
from evals_dagster.models.local import process
async def main():
    order = process.Order(source={str(converted)!r}, context_window=256, slots=1, socket={str(tmp_path / "m.sock")!r})
    server = await process.start(order)
    print(server.pid, flush=True)
    await asyncio.sleep(300)
asyncio.run(main())
"""
    require(hasattr(os, "pidfd_open"), "this test needs Linux")
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as harness:
        try:
            server = os.pidfd_open(int(harness.stdout.readline()))
        finally:
            harness.kill()
    assert select.select([server], [], [], 60)[0]


def test_the_server_has_no_port_and_splits_text_as_the_original_tokenizer_does(converted, tmp_path):
    # From Hugging Face's `tokenizers` library, with the model's own tokenizer.json.
    text = "<|im_start|>def f(x):\n    return x**2  # 12345 café 日本 🙂 it's\r\n<|im_end|>"
    expected = [1, 1604, 275, 24, 104, 727, 472, 1003, 1792, 828, 34, 216, 907, 216]
    expected += [33, 34, 35, 36, 37, 37366, 17097, 241, 115, 40993, 47526, 357, 506, 2738, 2]

    async def check():
        order = Order(source=str(converted), context_window=256, slots=1, socket=str(tmp_path / "m.sock"))
        server = await process.start(order)
        try:
            assert psutil.Process(server.pid).net_connections("inet") == []
            async with aiohttp.ClientSession(connector=aiohttp.UnixConnector(order.socket)) as http:
                reply = await http.post(
                    "http://localhost/tokenize", json={"content": text, "add_special": True}
                )
                assert (await reply.json())["tokens"] == expected
        finally:
            await process.stop(server)

    asyncio.run(check())


def test_a_missing_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setattr(extras, "_is_installed", lambda module: module != "xllamacpp")
    with pytest.raises(UsageError, match=r'pip install "\.\[local\]"'):
        ask(Request(model(SMOLLM), CAPITAL))


def test_a_second_run_loads_no_model(project, converted):
    project.models(runner="local", models=[model(SMOLLM, id="alpha").model_dump(exclude_defaults=True)])
    project.task(prompt=CAPITAL, match={"type": "contains", "expected": "Paris"})
    project("run")
    assert project.statuses() == ["pass"]

    # With an empty cache and no network, loading the model would stop the run.
    nowhere = {"HF_ASSETS_CACHE": str(project.directory / "empty"), "HF_HUB_OFFLINE": "1"}
    project("run", env=nowhere)
    assert "cannot be reached" in project("run", "--rerun", env=nowhere, code=2).text
