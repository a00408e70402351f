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
# Longer than a sensor's tick, and than a restart of Dagster's daemon.
_MISSING_SECONDS = 300
_ENDED = ("SUCCESS", "FAILURE", "CANCELED")
_RUNS = """query($tag: ExecutionTag!) { runsOrError(filter: {tags: [$tag]}) {
    ... on Runs { results { id status tags { key value } } } } }"""
_EVENTS = """query($id: ID!, $cursor: String) { logsForRun(runId: $id, afterCursor: $cursor, limit: 1000) {
    ... on EventConnection { cursor hasMore events {
        ... on ExecutionStepFailureEvent { error { message cause { message } } }
        ... on RunFailureEvent { message } } } } }"""
_SHARD_DELETED = "a shard's run was deleted from Dagster; submitting again repeats no finished cell"
_NOTHING_FOLLOWED = (
    "the shards have ended, but Dagster has no run for the reports; "
    "check that its daemon runs and the sensor finish_shards is on, or run `evals all`"
)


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
        shards = {"key": SUBMISSION_TAG, "value": submission.id}
        for run in _as_they_end(client, shards, len(submission.shards), _SHARD_DELETED):
            (number,) = (tag["value"] for tag in run["tags"] if tag["key"] == SHARD_TAG)
            yield RunEnded(f"shard {number}", _problem_of(client, run))
        last = {"key": "dagster/run_key", "value": f"{submission.run_id}/{submission.id}"}
        for run in _as_they_end(client, last, 1, _NOTHING_FOLLOWED):
            yield RunEnded("verdicts, reports and bundles", _problem_of(client, run))


def _as_they_end(
    client: httpx.Client, tag: dict[str, str], count: int, if_missing: str
) -> Iterator[dict[str, Any]]:
    """The `count` runs with this tag. Waits as long as they take, but not for one that Dagster does not have."""
    ended: set[str] = set()
    all_seen_at = time.monotonic()
    while len(ended) < count:
        time.sleep(_POLL_SECONDS)
        runs = _ask(client, _RUNS, tag=tag)["results"]
        if len(ended | {run["id"] for run in runs}) >= count:
            all_seen_at = time.monotonic()
        for run in runs:
            if run["status"] in _ENDED and run["id"] not in ended:
                ended.add(run["id"])
                yield run
        if time.monotonic() - all_seen_at > _MISSING_SECONDS:
            raise EvalsError(if_missing)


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
