"""What each provider must be sent, and the entries that ship in models.yaml."""

import json
from urllib.parse import urlsplit

import pytest

from evals_dagster.errors import InfrastructureError
from evals_dagster.models.wire import wire_of
from evals_dagster.planning.endpoints import Catalog
from evals_dagster.records import Usage
from evals_dagster.spec.files import Tree
from evals_dagster.spec.messages import Message, from_openai
from evals_dagster.spec.providers import Provider
from tests.models.test_conversations import HISTORY, WEATHER
from tests.support.containers import KEY, Agent
from tests.support.model_server import Say
from tests.support.project import REPOSITORY
from tests.support.provider_behaviours import ANTHROPIC, http, signed_by_gemini

ADAPTIVE = {"thinking": {"type": "adaptive", "display": "summarized"}}
BEARER = {"Authorization": f"Bearer {KEY}"}


def agent(server, model=None, **provider):
    return Agent(None, server, runner="api", models=[{"id": "m"} | (model or {})], **provider)


@pytest.mark.parametrize(
    ("name", "path", "headers", "off", "medium"),
    [
        (
            "azure/gpt-6-luna",
            "/openai/v1/responses",
            {"api-key": KEY},
            {"reasoning": {"effort": "none"}},
            {"reasoning": {"effort": "medium"}},
        ),
        (
            "gemini/gemini-3.8-flash",
            "/v1beta/openai/chat/completions",
            BEARER,
            {"reasoning_effort": "low"},
            {"reasoning_effort": "medium"},
        ),
        (
            "openrouter/openai/gpt-6-luna",
            "/api/v1/chat/completions",
            BEARER,
            {"reasoning": {"effort": "none"}},
            {"reasoning": {"effort": "medium"}},
        ),
        (
            "deepseek/deepseek-flash",
            "/chat/completions",
            BEARER,
            {"thinking": {"type": "disabled"}},
            {"thinking": {"type": "enabled"}, "reasoning_effort": "high"},
        ),
        (
            "mistral/mistral-small-2603",
            "/v1/chat/completions",
            BEARER,
            {"reasoning_effort": "none"},
            {"reasoning_effort": "high"},
        ),
        (
            "bedrock/global.anthropic.claude-haiku-5-5",
            "/anthropic/v1/messages",
            {"x-api-key": KEY},
            {"thinking": {"type": "disabled"}},
            ADAPTIVE | {"output_config": {"effort": "medium"}},
        ),
        (
            "vllm/Qwen/Qwen3-8B",
            "/v1/chat/completions",
            BEARER,
            {"chat_template_kwargs": {"enable_thinking": False}},
            {"chat_template_kwargs": {"enable_thinking": True}},
        ),
    ],
)
def test_a_shipped_entry_sends_what_its_provider_documents(
    server, monkeypatch, name, path, headers, off, medium
):
    endpoint = Catalog(REPOSITORY / "models.yaml").endpoint(name)
    provider = endpoint.provider
    assert urlsplit(wire_of(provider).url(provider.base_url)).path == path
    monkeypatch.setenv(provider.api_key.env, KEY)
    keys = provider.model_dump(exclude={"base_url", "models"}) | {"models": [endpoint.model]}
    for level, fields in (("off", off), ("medium", medium)):
        assert Agent(None, server, **keys).attempt(thinking=level).text == "ok"
        assert server.calls[-1].body.items() >= fields.items()
        assert server.calls[-1].headers.items() >= headers.items()


@pytest.mark.parametrize(
    ("id", "kind"),
    [
        ("claude-opus-4-7", "adaptive"),
        ("claude-sonnet-5", "adaptive"),
        ("us.anthropic.claude-fable-5-1-v1:0", "adaptive"),
        ("anthropic/claude-opus-4.8", "adaptive"),
        ("claude-sonnet-4-6", "enabled"),
        ("claude-opus-4-20250514", "enabled"),
        ("claude-3-7-sonnet-20250219", "enabled"),
    ],
)
def test_claude_is_sent_a_budget_only_if_it_takes_one(server, id, kind):
    agent(server, {"id": id}, api=ANTHROPIC).attempt(thinking="high")
    assert (server.calls[0].body["thinking"]["type"], server.calls[0].body["max_tokens"]) == (kind, 128_000)


@pytest.mark.parametrize(
    ("provider", "message", "is_taken"),
    [
        (
            {"api": ANTHROPIC},
            '"thinking.type.enabled" is not supported for this model.',
            lambda body: (
                body.get("output_config") == {"effort": "high"} and body["thinking"] == ADAPTIVE["thinking"]
            ),
        ),
        (
            {},
            "'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.",
            lambda body: body.get("max_completion_tokens") == 9000 and "max_tokens" not in body,
        ),
        (
            {},
            "Function call is missing a thought_signature in functionCall parts.",
            lambda body: (
                "skip_thought_signature_validator" in json.dumps(body["messages"][2]["tool_calls"][0])
            ),
        ),
        (
            {},
            "The `reasoning_content` in the thinking mode must be passed back to the API.",
            lambda body: body["messages"][2].get("reasoning_content") == "",
        ),
    ],
)
def test_a_request_is_mended_as_the_providers_error_asks_but_only_once(server, provider, message, is_taken):
    server.script = lambda call: "ok" if is_taken(call.body) else http(400, message)(None)
    subject, asked = (
        agent(server, {"max_tokens": 9000}, retries=0, **provider),
        {"messages": from_openai(HISTORY)},
    )
    assert subject.attempt("", thinking="high", **asked).text == "ok"
    server.script = lambda call: http(400, message)(None)
    with pytest.raises(InfrastructureError, match="HTTP 400"):
        subject.attempt("", thinking="high", **asked)
    assert len(server.calls) == 4


def test_azure_is_sent_the_newer_limit_from_the_start():
    provider = Provider(base_url="https://mine.openai.azure.com/openai/v1", models=[{"id": "m"}])
    assert wire_of(provider).length_fields(provider, 9) == {"max_completion_tokens": 9}


@pytest.mark.parametrize("stream", [False, True])
def test_geminis_signature_and_openrouters_details_go_back(server, stream):
    details = [{"type": "reasoning.text", "index": 0, "text": "Let me see.", "signature": "s"}]

    def dialect(whole, events):
        signed_by_gemini(whole, events)
        whole["choices"][0]["message"]["reasoning_details"] = details
        pieces = [{"text": "Let me "}, {"text": "see."}, {"signature": "s"}]
        events[0]["choices"][0]["delta"]["reasoning_details"] = [
            {"type": "reasoning.text", "index": 0} | piece for piece in pieces
        ]

    server.script = lambda call: Say(tools=[("weather", {})], dialect=dialect)
    subject = agent(server, stream=stream)
    [said] = subject.attempt(tools=(WEATHER,)).messages
    subject.attempt("", messages=(said, Message(role="tool", tool_call_id=said.tool_calls[0].id)))
    sent = server.calls[1].items[0]
    assert sent["reasoning_details"] == details
    assert sent["tool_calls"][0]["extra_content"] == {"google": {"thought_signature": "signed-call_0_0"}}


def test_an_attachments_type_does_not_depend_on_the_machine(server, monkeypatch):
    monkeypatch.setattr("mimetypes.guess_type", lambda name: (None, None))
    agent(server).attempt(attachments=Tree.of({"a.FLAC": b"1", "b.m4a": b"2", "c.ogg": b"3", "d.webp": b"4"}))
    *audio, image, _ = server.calls[0].items[0]["content"]
    assert [part["input_audio"]["format"] for part in audio] == ["flac", "m4a", "ogg"]
    assert image["image_url"]["url"].startswith("data:image/webp;")


def test_only_a_call_with_a_long_prompt_has_the_higher_price(server):
    price = Catalog(REPOSITORY / "models.yaml").endpoint("anthropic/claude-haiku-5-5").model.price
    server.script = lambda call: Say(
        "4", input=[60_000, 60_000, 90_000][call.number], cached=20_000, output=1000
    )
    usages = [agent(server, api=ANTHROPIC).attempt().usage for _ in range(3)]
    stored = Usage.model_validate_json(Usage.sum(usages).model_dump_json())
    assert stored.cost(price) == pytest.approx((2 * (6000 + 200 + 500) + (45_000 + 1000 + 2500)) / 1e6)


@pytest.mark.parametrize(
    ("provider", "words"),
    [
        ({"options": {"temperature": 0}}, "options.temperature: the runner api has no options"),
        ({"compat": {"thinkingFormat": "deepseak"}}, 'did you mean "deepseek"'),
        (
            {"headers": {"X-Team": {"evn": "A"}}},
            'providers.p.headers.X-Team.evn: unknown key; did you mean "env"',
        ),
        ({"headers": {"X Team": "a"}}, "the name of an HTTP header"),
        ({"api_key": {"env": "A", "command": "b"}}, "write one of"),
        (
            {"runner": "pi-container", "env": {"A": {"env": "B"}}},
            "environment variables are not passed into containers",
        ),
        ({"runner": "claude-cli", "models": [{"id": "alpha", "tools": False}]}, "only from a container"),
    ],
)
def test_a_key_that_would_not_take_effect_is_refused(project, provider, words):
    project.models(**provider)
    assert words in project("validate", code=2).err


@pytest.mark.parametrize(
    ("provider", "words"),
    [
        ({"compat": {"thinking_format": "deepseek"}}, 'did you mean "thinkingFormat"'),
        (
            {"image": "a", "allow_shell": True},
            "providers.p: image has no effect, since the runner api does not use it",
        ),
    ],
)
def test_a_misspelt_key_and_a_key_of_another_runner_are_warned_of(project, provider, words):
    project.models(**provider)
    assert words in project("validate").text


def test_smoke_tries_each_thinking_level_and_a_tools_result(project):
    project.models(models=[{"id": "alpha", "reasoning": True}])
    calling = Say(tools=[("read", {"path": "word.txt"})])
    project.server.script = lambda call: calling if call.body.get("tools") and not call.turn else "ready"
    assert "after a tool call" in project("smoke", "p/alpha", "--tools").out
    efforts = [call.body.get("reasoning_effort") for call in project.server.calls]
    assert efforts == ["none", "minimal", "low", "medium", "high", "high", "high"]
    assert project.server.calls[-1].items[-1]["role"] == "tool"
    project.server.script = lambda call: (
        http(400)(None) if call.body.get("reasoning_effort") == "low" else "ready"
    )
    assert "with thinking low: provider" in project("smoke", "p/alpha", code=1).err
