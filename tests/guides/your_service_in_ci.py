from tests.support.service import Service

ANSWERS = {
    "How long do refunds take?": {"answer": "About 5 days.", "sources": ["refunds"]},
    "Do you ship to Norway?": {"answer": "We ship there.", "sources": ["shipping", "tax"]},
    "Can I pay by invoice?": {"answer": "Yes, by invoice.", "sources": ["payment"]},
    "How do I close my account?": {"answer": "Under Settings.", "sources": ["account"]},
    "Is there a warranty?": {"answer": "For 2 years.", "sources": ["warranty"]},
}


def prepare(project, request):
    service = Service(lambda path, body: ANSWERS[body["query"]])
    request.addfinalizer(service.stop)
    request.getfixturevalue("monkeypatch").setenv("SERVICE_URL", service.url)


def check(project):
    assert 'failures="0"' in (project.directory / "gate.xml").read_text()
    assert not project.server.calls
