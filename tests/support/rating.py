"""The raters' pages in a thread or as the real command, and a rater who speaks to it without a browser."""

import asyncio
import json
import re
import signal
import threading
import urllib.error
import urllib.request
from contextlib import contextmanager

from yarl import URL

from evals_dagster.project import Project
from evals_dagster.viewer.app import serving
from evals_dagster.viewer.blind.invitations import Invitation
from tests.support.project import EXPERIMENT

_OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@contextmanager
def in_thread(context):
    """Holds an asynchronous context manager open on a loop of its own."""
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        yield asyncio.run_coroutine_threadsafe(context.__aenter__(), loop).result()
    finally:
        asyncio.run_coroutine_threadsafe(context.__aexit__(None, None, None), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


@contextmanager
def served(project, activity="rate", port=0):
    """A rater's address on the view, which saves starting Dagster's process. `port=None` is the view's own."""
    with in_thread(serving(Project(project.directory), port)) as view:
        yield URL(view.url(Invitation(activity, "exp", "default").path(view.token)))


@contextmanager
def command(project, *arguments, name="prefer", stop=signal.SIGINT):
    """Yields the printed address, and stops the command as Ctrl-C would."""
    with project.spawn(name, EXPERIMENT, "--no-open", *arguments) as process:
        try:
            yield re.search(r"http://\S+", line := process.stdout.readline())[0]
        finally:
            process.send_signal(stop)
            try:
                rest = process.communicate(timeout=120)[0]
            finally:
                process.kill()
        assert process.returncode == (-stop if stop == signal.SIGKILL else 0), line + rest


def fetch(url, data=None, method=None, **headers):
    """(status, text, headers)"""
    try:
        response = _OPENER.open(urllib.request.Request(str(url), data, headers, method=method))
    except urllib.error.HTTPError as refusal:
        response = refusal
    with response:
        return response.status, response.read().decode(), response.headers


def press(page, *keys, tally=None):
    from playwright.sync_api import expect

    for key in keys:
        page.keyboard.press(key)
    if tally:
        expect(page.locator("#tally")).to_have_text(tally, timeout=30_000)


class Rater:
    def __init__(self, address, name="one"):
        self.address, self.name = address, name
        self.move("show")

    def send(self, action, **details):
        body = json.dumps({"action": action, "rater": self.name} | details).encode()
        return fetch(self.address / "move", body, Origin=str(self.address.origin()))[:2]

    def move(self, action, **details):
        status, text = self.send(action, **details)
        assert status == 200, text
        self.html, self.message = (json.loads(text)[key] for key in ("html", "message"))

    def rate(self, *picks, note=""):
        self.move("rate", token=self.token, ballot={"picks": picks, "note": note})

    def prefer(self, word):
        pick = "A" if word in self.response("A") else "B"
        self.rate(pick, pick)

    def skip(self):
        self.move("skip", token=self.token)

    def response(self, letter):
        return re.search(rf'id="response-{letter}".*?</article>', self.html, re.DOTALL)[0]

    @property
    def token(self):
        return (found := re.search(r'data-token="(\w+)"', self.html)) and found[1]

    @property
    def task(self):
        return re.search(r"Say \d+", self.html)[0]

    @property
    def tally(self):
        return re.search(r'id="tally">(.*?)<', self.html)[1]
