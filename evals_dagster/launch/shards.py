"""Splits an experiment's cells into ranged runs, and queues them on a running Dagster deployment."""

import uuid
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from urllib.parse import urlsplit

from evals_dagster.assets.graph import PLAN_TAG, RUN_ID_TAG, Graph, range_tags
from evals_dagster.assets.stages import JOBS
from evals_dagster.errors import UsageError
from evals_dagster.execution.needs import need_of
from evals_dagster.execution.options import select_cells
from evals_dagster.resources import ProvidersResource, RunResource, run_config
from evals_dagster.spec.plan import Plan
from evals_dagster.web.tokens import TOKEN_VARIABLE, token_for

SUBMISSION_TAG = "evals/submission"
SHARD_TAG = "evals/shard"
SHARDS_TAG = "evals/shards"


@dataclass(frozen=True)
class Shard:
    dagster_run_id: str
    cells: int


@dataclass(frozen=True)
class Submission:
    id: str
    run_id: str
    shards: Sequence[Shard]


def split(cell_ids: Sequence[str], due: Collection[str], count: int) -> list[Sequence[str]]:
    """At most `count` ranges that cover all cells, each with an even share of those that are due."""
    positions = [index for index, cell_id in enumerate(cell_ids) if cell_id in due]
    count = min(count, len(positions))
    starts = [0, *(positions[len(positions) * shard // count] for shard in range(1, count))]
    return [cell_ids[start:end] for start, end in zip(starts, [*starts[1:], len(cell_ids)], strict=True)]


def submit(plan: Plan, run: RunResource, count: int, url: str) -> Submission:
    from dagster_graphql import DagsterGraphQLClient, DagsterGraphQLClientError

    if plan.experiment.stop and count > 1:
        raise UsageError("`stop` takes tasks in one order, so run it in one piece: pass --shards 1")
    store, graph = run.store(plan.id), Graph.of(plan)
    # This only balances the shards. Each one looks for itself at what its range needs.
    due = {
        cell.id
        for cell in select_cells(plan, run.filters)
        if need_of(cell, store.result(cell.id), run.options, {})
    }
    ranges = split(list(plan.cells), due, count)
    _check_concurrency(plan, len(ranges))
    address = urlsplit(url)
    if address.scheme not in ("http", "https") or not address.hostname:
        raise UsageError(f"--url {url}: write it as http://HOST:PORT")
    client = DagsterGraphQLClient(
        address.netloc + address.path.rstrip("/"),
        use_https=address.scheme == "https",
        headers=authorization(url),
    )
    job, config = (
        graph.name(JOBS["cell_outputs"][0]),
        run_config(run, ProvidersResource(shards=len(ranges))),
    )
    tags = {
        RUN_ID_TAG: run.run_id,
        SUBMISSION_TAG: uuid.uuid4().hex,
        SHARDS_TAG: str(len(ranges)),
        PLAN_TAG: graph.outline.version,
    }
    shards: list[Shard] = []
    for number, cell_ids in enumerate(ranges, start=1):
        try:
            queued = client.submit_job_execution(
                job, run_config=config, tags=tags | range_tags(cell_ids) | {SHARD_TAG: str(number)}
            )
        except DagsterGraphQLClientError as error:
            raise UsageError(_refusal(url.partition("?")[0], job, error, len(shards))) from None
        shards.append(Shard(queued, len(due.intersection(cell_ids))))
    return Submission(tags[SUBMISSION_TAG], run.run_id, shards)


def authorization(url: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {token}"} if (token := token_for(url)) else {}


def _check_concurrency(plan: Plan, count: int) -> None:
    for variant in plan.variants:
        for endpoint in variant.endpoints:
            if (most := endpoint.provider.concurrency) < count:
                raise UsageError(
                    f'{count} shards would pass the limit of provider "{endpoint.provider_name}", since each '
                    f"makes at least one call; use --shards {most}, or raise its concurrency in models.yaml"
                )


def _refusal(url: str, job: str, error: Exception, queued: int) -> str:
    detail = " ".join(str(error.__cause__ or error).split())[:400]
    if getattr(error.__cause__, "code", None) == 403:
        return f"Dagster at {url} wants its token; set {TOKEN_VARIABLE} to the one that `evals ui` printed"
    so_far = ""
    if queued:
        so_far = f"; {queued} of the shards were queued, and submitting again repeats no finished cell"
    return (
        f"Dagster at {url} did not queue {job} ({detail}); start it with `evals ui` or give --url, "
        f"keep the experiment under experiments/, and reload the definitions after changing it{so_far}"
    )
