"""Waits for the runs of an `evals submit`, and says how each ended."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import httpx

from evals_dagster.errors import EvalsError
from evals_dagster.launch.shards import SHARD_TAG, SUBMISSION_TAG, Submission, authorization

_POLL_SECONDS = 2
_PATIENCE_SECONDS = 60
_ENDED = ("SUCCESS", "FAILURE", "CANCELED")
_RUNS = """query($tag: ExecutionTag!) { runsOrError(filter: {tags: [$tag]}) {
    ... on Runs { results { id status tags { key value } } } } }"""
_EVENTS = """query($id: ID!, $cursor: String) { logsForRun(runId: $id, afterCursor: $cursor, limit: 1000) {
    ... on EventConnection { cursor hasMore events {
        ... on ExecutionStepFailureEvent { error { message cause { message } } }
        ... on RunFailureEvent { message } } } } }"""


@dataclass(frozen=True)
class RunEnded:
    name: str
    problem: str | None


def follow(url: str, submission: Submission) -> Iterator[RunEnded]:
    """Each shard as it ends, and last the run that the sensor `finish_shards` launches."""
    address = url.partition("?")[0].rstrip("/")
    # `kubectl port-forward` ends if a request meets a kept connection just as the server closes it.
    headers = authorization(url) | {"Connection": "close"}
    with httpx.Client(base_url=address, headers=headers, timeout=_PATIENCE_SECONDS) as client:
        for run in _as_they_end(client, SUBMISSION_TAG, submission.id, len(submission.shards)):
            (number,) = (tag["value"] for tag in run["tags"] if tag["key"] == SHARD_TAG)
            yield RunEnded(f"shard {number}", _problem_of(client, run))
        for run in _as_they_end(client, "dagster/run_key", f"{submission.run_id}/{submission.id}", 1):
            yield RunEnded("verdicts, reports and bundles", _problem_of(client, run))


def _as_they_end(client: httpx.Client, key: str, value: str, count: int) -> Iterator[dict[str, Any]]:
    ended: set[str] = set()
    while len(ended) < count:
        time.sleep(_POLL_SECONDS)
        for run in _ask(client, _RUNS, tag={"key": key, "value": value})["results"]:
            if run["status"] in _ENDED and run["id"] not in ended:
                ended.add(run["id"])
                yield run


def _problem_of(client: httpx.Client, run: dict[str, Any]) -> str | None:
    if run["status"] != "FAILURE":
        return "terminated" if run["status"] == "CANCELED" else None
    page: dict[str, Any] = {"hasMore": True, "cursor": None}
    while page["hasMore"]:
        page = _ask(client, _EVENTS, id=run["id"], cursor=page["cursor"])
        for event in filter(None, page["events"]):
            if error := event.get("error"):
                # Dagster wraps the error, and puts the name of its class first.
                reason = (error["cause"] or error)["message"].partition(": ")[2].strip()
                return reason or "its worker was stopped, as by an eviction"
            if message := event.get("message"):
                return str(message)
    return "failed"


def _ask(client: httpx.Client, query: str, **variables: Any) -> dict[str, Any]:
    """Sits out a restart of Dagster."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        try:
            response = client.post("/graphql", json={"query": query, "variables": variables})
            (answer,) = response.raise_for_status().json()["data"].values()
            if answer:
                return dict(answer)
            reason = "it cannot read its runs"
        except httpx.HTTPError as error:
            reason = str(error).partition("\n")[0]
        if time.monotonic() > deadline:
            raise EvalsError(f"lost Dagster at {client.base_url} ({reason}); the queued runs go on")
        time.sleep(_POLL_SECONDS)
