"""The jobs that chain stages. Dagster cannot put cells and pairs in one run, so each stage gets its own."""

from dataclasses import replace
from functools import partial

import dagster as dg

from evals_dagster.assets.graph import EXPERIMENT_TAG, Graph
from evals_dagster.assets.inputs import known
from evals_dagster.assets.metadata import report_link
from evals_dagster.assets.own_engine import OwnEngine
from evals_dagster.assets.progress import progress_details
from evals_dagster.automation.watch import Watch
from evals_dagster.engine.core import Engine
from evals_dagster.engine.events import Stage
from evals_dagster.errors import EvalsError
from evals_dagster.launch.runs import CHAIN_TAG, Chained
from evals_dagster.launch.stages import launch_stage
from evals_dagster.project import CODE_LOCATION
from evals_dagster.resources import DockerResource, RunResource

_CHAINS: dict[str, tuple[Stage, str]] = {
    "all": (
        "cell_outputs",
        "Runs, judges, reduces and bundles, like `evals all`. If cells or verdicts fail, it still writes "
        "the reports and bundles, and then fails.",
    ),
    "report": ("preferences", "Reduces and bundles what is stored. Calls no model."),
}


def build_chain(watch: Watch, name: str) -> dg.JobDefinition:
    graph = watch.graph
    first, description = _CHAINS[name]

    @dg.op(name=graph.name(f"{name}_stages"), description=description)
    def stages(context: dg.OpExecutionContext, run: RunResource, docker: DockerResource) -> None:
        details = partial(progress_details, experiment_id=graph.outline.id, run_id=run.run_id)
        runs = Chained(context.instance, run.where, CODE_LOCATION, context.run, context.op_def.name, details)
        plan = watch.readings.plan_for(run.run_id)
        store, options = run.store(plan.id), replace(run.options, container_url=docker.base_url)
        if keeps_bundles := store.published.is_signed and not run.signing_key:
            context.log.warning(
                "The bundles are signed, and so stay as they are; set signing_key to renew them."
            )
        has_report = False
        try:
            with Engine(plan, store, options) as engine:
                order = engine.order(first, "reduction" if keeps_bundles else "run_manifest")
                for stage in order:
                    with order.running(stage) as request:
                        launch_stage(
                            runs,
                            graph,
                            run,
                            docker,
                            engine.preview(stage, request),
                            OwnEngine(lambda _: plan),
                        )
                        has_report = has_report or stage == "reduction"
        except EvalsError as problem:
            raise dg.Failure(str(problem), allow_retries=False) from None
        except KeyboardInterrupt:  # Someone cancelled a stage, or this run.
            context.instance.report_run_canceling(context.run)
            raise dg.DagsterExecutionInterruptedError from None
        finally:
            if has_report:
                _show_answer(graph, runs, run.run_id)

    @dg.job(
        name=graph.name(name), description=description, tags={EXPERIMENT_TAG: graph.prefix, CHAIN_TAG: "true"}
    )
    def chain() -> None:
        stages()

    return chain


def _show_answer(graph: Graph, runs: Chained, run_id: str) -> None:
    newest = runs.instance.get_latest_materialization_event(graph.key("reduction"))
    if newest and newest.asset_materialization:
        found = newest.asset_materialization.metadata
        shown = {
            "open_report": report_link(graph.outline.id, run_id),
            "report": found["report"],
            "file": found["report_html"],
        }
        runs.tell(str(found["answer"].value), **known(shown))
