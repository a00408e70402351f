"""The commands that manage Dagster itself: ui, submit and restore."""

import os
import signal
import socket
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from evals_dagster.cli.arguments import (
    Target,
    filter_option,
    plan_named,
    rerun_option,
    sandbox_option,
    stub_option,
    takes_experiment,
)
from evals_dagster.cli.progress import warn
from evals_dagster.errors import EvalsError, UsageError
from evals_dagster.planning.discovery import experiment_files, experiment_name
from evals_dagster.printable import printable, printable_lines
from evals_dagster.project import PROJECT_VARIABLE, REPORTS_VARIABLE, Project
from evals_dagster.provenance.as_run import plan_as_run
from evals_dagster.spec.files import shown
from evals_dagster.store.locations import configured_bucket
from evals_dagster.store.run_store import RunStore
from evals_dagster.web.guard import Guard
from evals_dagster.web.tokens import chosen_token, shared_token
from evals_dagster.web.view_address import announced_dagster

_LOOPBACK = "127.0.0.1"
_MOST_SHARDS = 1000


@click.command()
@click.option(
    "--port", type=click.IntRange(1, 65535), default=3000, show_default=True, help="The port to listen on."
)
@click.option(
    "--host",
    default=_LOOPBACK,
    show_default=True,
    help="The address to listen on. The UI is not encrypted, so prefer an SSH tunnel to a public address.",
)
@click.option(
    "--allow-host",
    "names",
    multiple=True,
    metavar="NAME",
    help="Also accept requests for this host name, such as a proxy's.",
)
@click.option("--no-daemon", is_flag=True, help="Do not start Dagster's daemon, because it runs elsewhere.")
def ui(host: str, port: int, names: tuple[str, ...], no_daemon: bool) -> None:
    """Start Dagster's UI and daemon for every experiment under experiments/, and the view. Ctrl-C stops them."""
    token, project = chosen_token(), Project.here()
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise UsageError(
            f"cannot listen on {host}:{port} ({error.strerror}); choose another --port"
        ) from None
    from anyio.from_thread import start_blocking_portal

    from evals_dagster.launch.instance import open_instance
    from evals_dagster.launch.ui import REPORTS_PATH, serve_ui
    from evals_dagster.viewer.app import name_of, serving

    name = "localhost" if host in ("0.0.0.0", "::") else host
    address = f"http://[{name}]:{port}" if ":" in name else f"http://{name}:{port}"
    guard = Guard(token, (name_of(host), *names))
    os.environ.setdefault(REPORTS_VARIABLE, address + REPORTS_PATH)
    # Creates the databases before the webserver and the daemon can race to.
    with open_instance(project):
        pass
    found = ", ".join(experiment_name(path) for path in experiment_files(project)) or "none"
    os.chdir(project.directory)
    os.environ.update({PROJECT_VARIABLE: str(project.directory), "DAGSTER_DISABLE_TELEMETRY": "1"})
    # A shell starts a background job with SIGINT ignored, and Dagster would then ignore SIGTERM too.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with (
        listener,
        shared_token(token, name, port),
        announced_dagster(project, address),
        start_blocking_portal() as view_thread,
        view_thread.wrap_async_context_manager(serving(project)) as view,
        suppress(KeyboardInterrupt),
    ):
        click.echo(f"Experiments under experiments/: {printable(found)}")
        click.echo(f"Dagster's UI: {address}/?token={token}")
        click.echo(f"view: {view.sign_in_url()}")
        serve_ui(project, listener, guard, view, with_daemon=not no_daemon)


@click.command()
@takes_experiment
@click.option(
    "--shards",
    type=click.IntRange(1, _MOST_SHARDS),
    default=1,
    show_default=True,
    help="Split the cells among this many Dagster runs.",
)
@click.option(
    "--url",
    default="http://127.0.0.1:3000",
    show_default=True,
    help="The address of the Dagster server that `evals ui` started.",
)
@click.option(
    "--wait",
    is_flag=True,
    help="Wait for the report, and say why any run failed. Ctrl-C stops the waiting, not the runs.",
)
@rerun_option
@filter_option
@stub_option
@sandbox_option
def submit(
    target: Target, shards: int, url: str, wait: bool, filters: tuple[str, ...], **settings: Any
) -> None:
    """Queue the cells of EXPERIMENT on Dagster's daemon, which then judges, reduces and bundles them."""
    if target.plan.overrides:
        raise UsageError(
            "the daemon takes no overrides; set the modes, repetitions and any sample in the experiment's file"
        )
    from evals_dagster.launch import shards as sharding
    from evals_dagster.launch.following import follow
    from evals_dagster.resources import RunResource

    run = RunResource(run_id=target.run_id, filters=list(filters), **settings)
    address = url.partition("?")[0].rstrip("/")
    submission = sharding.submit(target.plan, run, shards, url)
    for number, shard in enumerate(submission.shards, start=1):
        click.echo(f"shard {number}: {shard.cells:,} to run, {address}/runs/{shard.dagster_run_id}")
    click.echo("the verdicts, reports and bundles follow when all shards have ended")
    if not wait:
        return
    has_failed = False
    for ended in follow(url, submission):
        click.echo(f"{ended.name}: {printable_lines(ended.problem or 'done')}")
        has_failed = has_failed or ended.problem is not None
    if has_failed:
        raise EvalsError("not every run succeeded; submitting again repeats no finished cell")


@click.command()
@click.argument("experiments", nargs=-1, type=click.Path(path_type=Path))
@click.option("--run-id", help="Restore only this run. Default: every run, oldest first.")
def restore(experiments: tuple[Path, ...], run_id: str | None) -> None:
    """Rebuild Dagster's records from the stored results of EXPERIMENTS (default: all under experiments/).

    Changes no result, and needs no model, key or container engine.
    """
    project, found, problems = Project.here(), 0, []
    for path in experiments or experiment_files(project):
        try:
            plan = plan_named(path, project)
        except EvalsError as error:
            problems.append(str(error))
            continue
        for store in sorted(RunStore.all_of(project.runs, plan.id), key=RunStore.last_change):
            if run_id in (None, store.run_id) and store.has("cells"):
                found += 1
                try:
                    own = plan if plan.path else plan_as_run(store) or plan
                    _restore(Target(project, own, store.run_id))
                except EvalsError as error:
                    problems.append(f"{store}: {error}")
    if problems:
        raise UsageError("\n".join(["not everything was restored:", *problems]))
    if not found:
        raise UsageError(
            f"{configured_bucket() or shown(project.runs)} holds no such run; check the experiment and --run-id"
        )


def _restore(target: Target) -> None:
    with target.session(restore=True) as session:
        session.run("cell_outputs", "run_manifest")
    evidence, store = target.evidence(), target.store
    cells = sum(result.outcome.status != "invalid" for result in evidence.outputs.values())
    verdicts = sum(not verdict.infrastructure_error for verdict in evidence.verdicts)
    parts = [f"cells {cells:,}", f"verdicts {verdicts:,}", f"preferences {len(evidence.preferences):,}"]
    if evidence.labels:
        parts.append(f"labels {len(evidence.labels):,}")
    made = {"the reduction": store.published.report(), "the bundles": store.published.manifest()}
    parts += [name for name, content in made.items() if cells and content]
    click.echo(f"{store}: {', '.join(parts)}")
    past_the_stop = target.plan.cells.keys() - evidence.plan.cells.keys()
    if left_out := len(set(store.cell_ids()) - past_the_stop) - cells:
        warn(f"{left_out:,} of its cells are invalid or stale, and so have no record")
