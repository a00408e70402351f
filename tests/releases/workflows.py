"""What releases from 0.3.0 keep too: versions, labels, explanations, content parts, imported answers, a run made
from Python, and a run in a bucket. Later releases must not change the script.
"""

import json

from tests.releases.sample import QUESTION
from tests.support.media import PDF, data_url, picture

CHECKED = "checked.yaml"
EXPERIMENTS = {"checked": CHECKED, "pictured": "pictured.yaml", "logged": "experiments/logged"}
"""Their paths, by id. The first two are one file each."""
IN_BUCKET = ["--run-id", "shared"]
FROM_PYTHON = """\
import evals_dagster as evals


def echo(prompt):
    with open("echo.calls", "a") as calls:
        print(prompt, file=calls)
    return prompt[-1]


def is_short(output):
    return len(output) < 5


evals.evaluate(
    [{"n": 1}, {"n": 2}],
    id="python",
    prompt="Say {{n}}",
    models=["p/beta", evals.Application(echo, version="1")],
    scorers=[{"type": "exact", "expected": "{{n}}"}, is_short],
)
"""


def script(call):
    """alpha says the number, and beta "Zero." or a guess. The grader passes "Zero.", and the labeller does not."""
    asked = call.prompt
    if call.model == "alpha":
        return asked[-1]
    if call.model == "beta":
        return "Zero." if asked[-1] in "123" else "I would guess."
    if "Grade an answer" in asked:
        passed = "I would guess" not in asked
        return json.dumps({"pass": passed, "score": int(passed), "rationale": "Scripted."})
    if "Decide whether an answer" in asked:
        is_wrong = "Zero." in asked or "I would guess" in asked
        return json.dumps({"rationale": "Scripted.", "grade": "wrong" if is_wrong else "right"})
    quoted = {"quote": "I would guess"}
    if "Propose up to" in asked:
        return json.dumps({"causes": [quoted | {"name": "guess", "description": "It guesses."}]})
    return json.dumps(quoted | {"finding": "guess"})


def checked(prompt):
    task = {
        "dataset": [{"n": n} for n in range(1, 7)],
        "prompt": prompt,
        "scorers": {"type": "rubric", "model": "p/arbiter", "criteria": "It gives a number."},
    }
    return {"id": "checked", "question": QUESTION, "matrix": {"model": ["p/alpha", "p/beta"]}, "task": task}


def files():
    turn = ["Compare", {"image": "red.png"}, "with the files, and say 1"]
    pictured = {
        "kind": "conversation",
        "messages": [{"role": "user", "content": turn}],
        "attachments": ["note.pdf"],
        "scorers": {"type": "exact", "expected": "1"},
    }
    inline = {"type": "image_url", "image_url": {"url": data_url(picture("blue"))}}
    questions = {"Yes.": "Is it open?", "No.": [{"type": "text", "text": "Is it red?"}, inline]}
    chats = [
        {"messages": [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]}
        for answer, question in questions.items()
    ]
    return {
        CHECKED: checked("Think of {{n}}"),
        "pictured.yaml": {
            "id": "pictured",
            "question": QUESTION,
            "matrix": {"model": "p/alpha"},
            "task": pictured,
        },
        "red.png": picture("red"),
        "note.pdf": PDF,
        "chats.jsonl": "".join(json.dumps(chat) + "\n" for chat in chats),
        "from_python.py": FROM_PYTHON,
    }


def download(variables, directory):
    """Saves a bucket's objects as they are, which `evals copy` does not."""
    bucket = _bucket(variables)
    for each in bucket.list().collect():
        path = directory / each["path"]
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(bytes(bucket.get(each["path"]).bytes()))


def upload(directory, variables):
    bucket = _bucket(variables)
    for path in directory.rglob("*"):
        if path.is_file():
            bucket.put(str(path.relative_to(directory)), path.read_bytes())


def _bucket(variables):
    from obstore.store import from_url  # Of the extra "cloud".

    return from_url(
        variables["EVALS_STORE"],
        endpoint=variables["AWS_ENDPOINT_URL"],
        access_key_id=variables["AWS_ACCESS_KEY_ID"],
        secret_access_key=variables["AWS_SECRET_ACCESS_KEY"],
        client_options={"allow_http": True},
    )
