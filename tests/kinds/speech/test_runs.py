"""Each sort of contestant hears the recording, and the report and the rating page show what it said."""

import base64
import json

import pytest

from evals_dagster.kinds.speech.kind import KIND
from evals_dagster.spec.files import NO_FILES
from evals_dagster.spec.task import Answer
from evals_dagster.views.html import embed
from tests.kinds.speech.support import MEETING, SAID, audio_extra, reply, segments, wav, write_task  # noqa: F401
from tests.support.model_server import Fault
from tests.support.rating import served

API = "openai-transcriptions"
RIGHT = {"wer": 0, "cpwer": 0, "der": 0}
DIARIZED = {
    "text": "ignored",
    "segments": [each | {"id": "1", "type": "transcript.text.segment"} for each in segments(SAID)],
    "usage": {"type": "tokens", "input_tokens": 7, "output_tokens": 3, "total_tokens": 10},
}


def measured(result, names=RIGHT):
    return {name: result["outcome"]["metrics"][name]["value"] for name in names}


def provider(project, **keys):
    project.write("models.yaml", {"providers": {"p": {"models": [{"id": "alpha"}]} | keys}})


@pytest.mark.system
def test_rates_are_pooled_and_paired_and_the_bundle_verifies(project, server):
    project.models(api=API)
    project.write("tasks/sum/all.stm", MEETING + "b 1 cy 0 1 hi there\nc 1 cy 0 1 [silence]\n")
    for name, seconds in zip("abc", (10, 2, 1), strict=True):
        project.write(f"tasks/sum/{name}.wav", wav(seconds, 8000))
    keys = {"audio": "{{id}}.wav", "transcript": "all.stm", "prompt": None, "match": None}
    project.task(kind="transcription", dataset=[{"id": name} for name in "abc"], **keys)
    project.experiment({"model": ["p/alpha", "p/beta"]})
    said = {
        "alpha": {
            "a.wav": reply(SAID),
            "b.wav": reply([("A", 0, 1, "hi")]),
            "c.wav": '{"text": "thank you"}',
        },
        "beta": {"a.wav": '{"text": ""}', "b.wav": reply([("A", 0, 1, "hi there")]), "c.wav": '{"text": ""}'},
    }
    server.script = lambda call: said[call.model][call.body["file"][0]]
    project("all")
    found = project.reduction()
    alpha, beta = (each["metrics"] for each in found["variants"])
    # Words heard in silence count, and so does every word of a recording that got no answer.
    assert (alpha["wer"]["value"], beta["wer"]["value"]) == pytest.approx((3 / 12, 10 / 12), abs=1e-6)
    assert (alpha["der"]["value"], beta["der"]["value"]) == pytest.approx((1 / 12, 11 / 12), abs=1e-6)
    assert alpha["wer"]["ci"] and alpha["wer"]["n"] == 3 and alpha["rtf"]["better"] == "lower"
    assert [each["metric"] for each in found["rankings"]] == ["wer", "cpwer", "der", "rtf"]
    (gap,) = (each for each in found["metric_differences"] if each["metric"] == "wer")
    assert abs(gap["delta"]) == pytest.approx(7 / 12, abs=1e-6)
    for page in ("report.md", "report.html"):
        text = (project.run_directory() / page).read_text()
        assert "Normalization: basic" in text and "Collar: 0 s" in text
    assert "could not show" not in text and text.count("data:audio/wav;base64") == 3
    assert (
        "cannot be run" not in project.evals("verify", project.run_directory() / "bundles", "--regrade").text
    )


def test_a_diarized_reply_is_asked_for_read_and_counted_after_a_retry(project, server):
    provider(project, runner="api", api=API, base_url=server.base_url, models=[{"id": "x-diarize"}])
    project.experiment({"model": ["p/x-diarize"]})
    write_task(project, max_error={"cpwer": 0.1})
    server.script = lambda call: (
        json.dumps(DIARIZED) if call.number else Fault(503, headers={"Retry-After": "0"})
    )
    project("run")
    fields = {"model": "x-diarize", "response_format": "diarized_json", "chunking_strategy": "auto"}
    assert [call.body for call in server.calls] == [
        fields | {"file": ("a.wav", "audio/wav", wav(rate=8000))}
    ] * 2
    result = project.result()
    assert (measured(result), result["outcome"]["status"]) == (RIGHT, "pass")
    session = result["execution"]["session"]
    assert session["usage"]["total_tokens"] == 10
    assert result["outcome"]["metrics"]["rtf"]["value"] == session["wall_clock_seconds"] / 10


EVENTS = [
    *DIARIZED["segments"],
    {"type": "transcript.text.delta", "delta": "x"},
    {"type": "transcript.text.done"},
]


@pytest.mark.parametrize(
    ("sampling", "body"),
    [
        ({"response_format": "text"}, "shall we begin then yes let us begin now good\n"),
        ({"stream": True}, "".join(f"data: {json.dumps(event)}\n\n" for event in EVENTS)),
    ],
    ids=["text", "stream"],
)
def test_other_forms_of_reply(project, server, sampling, body):
    project.models(api=API, models=[{"id": "alpha", "sampling": sampling}])
    write_task(project)
    server.script = lambda call: body
    project("run")
    assert measured(project.result(), ["wer"]) == {"wer": 0}


@pytest.mark.system
def test_the_form_is_the_one_that_openais_client_sends(project, server):
    import openai

    sampling = {
        "response_format": "verbose_json",
        "temperature": 0.2,
        "timestamp_granularities": ["word", "segment"],
        "chunking_strategy": {"type": "server_vad", "threshold": 0.5},
    }
    project.models(api=API, models=[{"id": "alpha", "sampling": sampling}])
    write_task(project)
    server.script = lambda call: '{"text": "hi"}'
    assert "answered 'hi'" in project("smoke", "p/alpha").out
    client = openai.OpenAI(base_url=server.base_url, api_key="made-up")
    client.audio.transcriptions.create(model="alpha", file=("a.wav", wav(rate=8000), "audio/wav"), **sampling)
    ours, theirs = server.calls
    assert ours.body == theirs.body


def test_a_chat_model_is_sent_the_audio_and_asked_for_speakers(project, server):
    write_task(project)
    server.script = lambda call: f"```json\n{reply(SAID)}\n```"
    project("run")
    sound, asked = server.calls[0].items[0]["content"]
    assert sound["input_audio"] == {"data": base64.b64encode(wav(rate=8000)).decode(), "format": "wav"}
    assert '"segments"' in asked["text"] and measured(project.result()) == RIGHT


@pytest.mark.system
@pytest.mark.parametrize(
    "signature", ["audio", "prompt, row, audio", "prompt, row, *, audio='tasks/sum/none.wav'"]
)
def test_a_function_is_handed_the_recordings_path(project, signature):
    write_task(project)
    returned = {"text": "", "segments": segments(SAID)}
    source = f"import wave\ndef hear({signature}):\n    assert wave.open(audio).getnframes() == 80000\n"
    project.write("app.py", f"{source}    return {returned}\n")
    provider(project, runner="python", use="app.py:hear")
    project("run")
    assert measured(project.result()) == RIGHT


def test_a_service_is_sent_the_recording_in_base64(project, server):
    write_task(project)
    body = {"messages": [{"role": "user", "content": "{{audio_base64}}"}]}
    url = f"{server.base_url}/chat/completions"
    provider(project, runner="http", url=url, body=body, output="choices.0.message.content")
    server.script = lambda call: reply(SAID)
    project("run")
    assert (base64.b64decode(server.calls[0].prompt), measured(project.result())) == (wav(rate=8000), RIGHT)


def test_a_command_needs_no_model_and_its_crash_is_an_empty_answer(project, engine):
    write_task(project)
    heard = f'[ "$EVALS_MODEL $(wc -c <"$EVALS_AUDIO_FILE")" = "alpha 160044" ] && echo \'{reply(SAID)}\''
    provider(project, runner="command", command=heard, models=[{"id": "alpha"}, {"id": "beta"}])
    project.experiment({"model": ["p/alpha", "p/beta"]})
    project("run")
    assert list(map(measured, project.results().values())) == [RIGHT, dict.fromkeys(RIGHT, 1)]


@pytest.mark.parametrize(
    ("keys", "is_speech", "said"),
    [
        ({"api": API}, False, 'only transcribes, and "sum" has no recording'),
        ({"api": API, "runner": "pi-container"}, True, "use runner: api"),
        ({"api": "anthropic-messages"}, True, "takes no audio"),
        ({"runner": "pi-container"}, True, "use api, command, python or http"),
        ({"runner": "command", "command": "x", "base_url": None}, False, "give its provider a base_url"),
        ({"runner": "http", "url": "http://localhost/x"}, True, "put {{audio_base64}} in its body"),
    ],
)
def test_validate_refuses_a_model_that_would_not_hear_its_task(project, keys, is_speech, said):
    project.models(**keys)
    if is_speech:
        write_task(project)
    assert said in project("validate", code=2).err


def test_validate_refuses_an_agent_whose_own_runner_takes_no_audio(project):
    write_task(project)
    project.experiment({"agent": ["pi"]}, agents={"pi": {"runner": "pi-container"}})
    assert "agents.pi.runner: p/alpha has the runner pi-container" in project("validate", code=2).err


def test_a_recording_that_a_page_has_no_room_for_is_not_even_read(project):
    write_task(project)
    path = project.write("tasks/sum/a.wav", wav(30, 8000))
    task = project.plan().tasks[0]
    path.unlink()
    shown = embed([KIND.view(task, Answer("hi"), NO_FILES)], 100_000)
    assert (shown.media, "recordings left out: 1" in shown.left_out) == ([], True)


@pytest.mark.parametrize(("end", "width"), [(3.3, "33.00%"), (10, "100.00%"), (20, "200.00%")])
def test_a_timeline_is_as_long_as_the_recording_wherever_the_transcript_stops(project, end, width):
    write_task(project)
    view = KIND.view(project.plan().tasks[0], Answer(reply([("X", 0, end, "hi")])), NO_FILES)
    (html,) = embed([view], 100_000).html
    assert f'width="{width}"' in html and "<span>0:05.0</span><span>0:10.0</span>" in html


@pytest.mark.system
def test_readers_and_raters_can_listen_and_only_readers_see_the_reference(project, server, request):
    from playwright.sync_api import expect

    write_task(project)
    project.experiment({"model": ["p/alpha", "p/beta"]})
    server.script = lambda call: reply([*SAID[:2], (call.model, 8, 10, f"wood {call.number}")])
    project("all")
    page = request.getfixturevalue("page")
    page.goto(f"{(project.run_directory() / 'report.html').as_uri()}#cell={next(iter(project.results()))}")
    expect(page.locator("audio")).to_have_js_property("duration", 10, timeout=30_000)
    page.locator('rect[data-start="3.00"]').first.click()
    assert page.evaluate("document.querySelector('audio').currentTime") == 3
    assert page.locator(".words del").all_inner_texts() == ["good"]
    with served(project) as address:
        page.goto(str(address))
        page.locator("#rater").fill("Rater")
        page.keyboard.press("Enter")
        expect(page.locator("audio")).to_have_js_property("duration", 10, timeout=30_000)
        text = page.locator("body").inner_text()
    assert (page.locator("audio").count(), page.locator(".lanes").count(), page.errors) == (1, 2, [])
    assert "Speaker 3" in text and not any(word in text for word in ("alpha", "beta", "bob", "Good"))
