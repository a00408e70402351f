"""The examples of docs/reference/python.md run, in order, as one program."""

import pytest

from tests.support.project import REPOSITORY
from tests.test_docs import fences, run_line


@pytest.mark.system
def test_the_examples_run(here, server, monkeypatch, capsys, request):
    (here.directory / "models.yaml").unlink()
    monkeypatch.setenv("OPENAI_BASE_URL", server.base_url)
    monkeypatch.setenv("OPENAI_API_KEY", "made-up-key")
    names = {"__name__": "example"}
    for language, content, path in fences((REPOSITORY / "docs/reference/python.md").read_text()):
        if path:
            here.write(path, content)
        elif language == "python":
            exec(content, names)
        elif language == "sh":
            for line in content.splitlines():
                run_line(here, line, request)
    names["test_answers_are_polite"]()
    assert "FAIL  python/answer passes at least 90%" in capsys.readouterr().out
    assert len(server.calls) == 3 * 2 + 1
