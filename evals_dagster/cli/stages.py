"""The commands that run stages of the engine: run, grade, judge, reduce, bundle and all."""

from typing import Any

import click

from evals_dagster.blame import explain_invalid
from evals_dagster.cli.arguments import (
    Target,
    as_run_option,
    filter_option,
    rerun_option,
    reuse_option,
    sandbox_option,
    sign_option,
    stub_option,
    takes_experiment,
)
from evals_dagster.cli.progress import warn
from evals_dagster.cli.watch import watchable
from evals_dagster.errors import EvalsError, UsageError

keep_option = click.option(
    "--keep-workspaces", is_flag=True, help="Keep each attempt's files in workspaces/."
)


@click.command()
@takes_experiment
@rerun_option
@filter_option
@keep_option
@click.option(
    "--no-grade", is_flag=True, help="Get the answers without scoring them. `evals grade` scores them later."
)
@stub_option
@sandbox_option
@reuse_option
def run(target: Target, filters: tuple[str, ...], no_grade: bool, **settings: Any) -> None:
    """Run the cells of EXPERIMENT that are missing, stale or invalid."""
    with target.session(filters=list(filters), grade=not no_grade, **settings) as session:
        session.run("cell_outputs")


@click.command()
@takes_experiment
@rerun_option
@filter_option
@click.option(
    "--labelled",
    is_flag=True,
    help="Grade only the answers that have a label: a cheap test of an edited rubric.",
)
@sandbox_option
def grade(target: Target, filters: tuple[str, ...], labelled: bool, **settings: Any) -> None:
    """Score the stored answers of EXPERIMENT. No model is called, except a rubric's grader."""
    target.require_run()
    if labelled:
        if not (names := sorted({label.cell_id for label in target.evidence().labels})):
            raise UsageError("no answer has a label; `evals label` adds some")
        filters = (*filters, f"cell_id={','.join(names)}")
    with target.session(filters=list(filters), generate=False, **settings) as session:
        session.run("cell_outputs")
    found = session.cells
    if found.finished:
        click.echo(f"cells: {found.finished:,} already graded; --rerun grades them again")
    if lacking := found.absent - len(found.invalid_causes):
        warn(f"{lacking:,} of the cells have no up-to-date answer to grade; `evals run` runs them")
    if causes := found.invalid_causes:
        message = " ".join([f"{len(causes):,} of the cells are invalid.", *explain_invalid(causes)])
        if set(causes) != {"not_recorded"}:
            raise EvalsError(message)
        warn(message)


@click.command()
@takes_experiment
@rerun_option
@stub_option
@reuse_option
def judge(target: Target, **settings: Any) -> None:
    """Have every judge of EXPERIMENT compare each pair, blind and in both orders."""
    target.require_run()
    with target.session(**settings) as session:
        if target.plan.judges:
            session.run("verdicts")
        else:
            warn("the experiment has no judges; list them under `judges`")


@click.command()
@takes_experiment
@as_run_option
def reduce(target: Target) -> None:
    """Write report.md, report.html and results.json from what is stored, even of a partial run."""
    target.reading()
    with target.session() as session:
        session.run("preferences", "reduction")


@click.command()
@takes_experiment
@click.option("--validate", is_flag=True, help="Verify the bundles once they are written.")
@sign_option
@click.option(
    "--cells-only",
    is_flag=True,
    help="Bundle only the cells and the ledger of calls, for `evals merge` on another machine.",
)
@as_run_option
def bundle(target: Target, validate: bool, signing_key: str | None, cells_only: bool) -> None:
    """Pack the run into reproducible archives (bundles) for `evals verify`, with a manifest of their digests."""
    if cells_only and (validate or signing_key):
        raise UsageError("--cells-only writes no manifest to validate or sign; leave out one of the options")
    target.reading()
    with target.session(signing_key=signing_key) as session:
        if cells_only:
            from evals_dagster.provenance.freshness import Freshness
            from evals_dagster.provenance.manifest import bundle_ledger

            session.run("cell_bundles")
            bundle_ledger(Freshness(target.evidence()))
        else:
            session.run("preferences", "run_manifest")
    if validate:
        from evals_dagster.cli.verify import print_verification

        print_verification(target.store.published.bundles)


@click.command("all")
@watchable
@takes_experiment
@rerun_option
@keep_option
@stub_option
@sandbox_option
@sign_option
@reuse_option
def everything(target: Target, **settings: Any) -> None:
    """Run the cells and judges of EXPERIMENT, then write its report and bundles, even if some cells stay invalid."""
    with target.session(**settings) as session:
        session.run("cell_outputs", "run_manifest")
