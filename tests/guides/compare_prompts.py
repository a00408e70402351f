def prepare(project, request):
    project.server.script = lambda call: "404 443 push DISTINCT 22 chmod"


def check(project):
    assert {call.body["messages"][0]["role"] for call in project.server.calls} == {"system", "user"}
    assert "<testsuite" in (project.directory / "gate.xml").read_text()
    assert len(project.server.calls) == 18  # The edit pays for one prompt's six questions.
