"""The project's definitions, loaded in the test's process, on the project's instance."""

from contextlib import contextmanager

import dagster as dg

from evals_dagster.assets.graph import range_tags
from evals_dagster.definitions import defs
from evals_dagster.launch.instance import open_instance
from evals_dagster.project import Project
from tests.support.project import inside


class CodeLocation:
    def __init__(self, instance):
        self.instance = instance
        self.repository = defs().get_repository_def()
        self.cursors = {}
        self._run_keys = set()

    def execute(self, job, config=None, tags=None):
        return self.repository.get_job(job).execute_in_process(
            instance=self.instance, run_config=config, tags=tags, raise_on_error=False
        )

    def backfill(self, asset, keys, **config):
        """The run that a backfill launches for a range: unlike a stage's own job, it plans every partition."""
        job = self.repository.get_job("__ASSET_JOB").get_subset(
            asset_selection={dg.AssetKey(["exp", asset])}, asset_check_selection=set()
        )
        config = {"resources": {"run": {"config": config}}}
        return job.execute_in_process(config, self.instance, tags=range_tags(keys), raise_on_error=False)

    def colours(self, asset="cell_outputs"):
        """A letter for each partition: green, red, or - for grey."""
        key = dg.AssetKey(["exp", asset])
        partitions = self.repository.asset_graph.get(key).partitions_def
        keys = partitions.get_partition_keys()
        statuses = self.instance.get_status_by_partition(key, keys, partitions) or dict.fromkeys(keys)
        return "".join({"MATERIALIZED": "g", "FAILED": "r"}.get(s and s.name, "-") for s in statuses.values())

    def observed(self, asset, entry):
        """By partition, one entry of its newest observation."""
        found = self.instance.fetch_observations(dg.AssetKey(["exp", asset]), limit=1000, ascending=True)
        entries = {
            record.partition_key: record.asset_observation.metadata.get(entry) for record in found.records
        }
        return {partition: entry.value for partition, entry in entries.items() if entry}

    def tick(self, name):
        """The runs that the daemon would launch: it keeps the cursor, and drops a run key that it has seen."""
        sensor, every = self.repository.get_sensor_def(name), self.repository.get_top_level_resources()
        resources = {key: every[key] for key in sensor.required_resource_keys}
        settings = {
            "cursor": self.cursors.get(name),
            "repository_def": self.repository,
            "resources": resources,
        }
        with dg.build_sensor_context(self.instance, **settings) as context:
            tick = sensor.evaluate_tick(context)
        self.cursors[name], self.skip_reason = tick.cursor, tick.skip_message
        for event in tick.asset_events:
            self.instance.report_runless_asset_event(event)
        requests = [request for request in tick.run_requests if request.run_key not in self._run_keys]
        self._run_keys.update(request.run_key for request in requests)
        return requests

    def tick_and_run(self, name, job="exp__all"):
        return [self.execute(job, request.run_config, request.tags).success for request in self.tick(name)]


@contextmanager
def code_location(project):
    with inside(project.directory), open_instance(Project.here()) as instance:
        yield CodeLocation(instance)


def checks(project, asset="reduction"):
    """The newest result of each check on the asset, as (passed, summary)."""
    with code_location(project) as location:
        keys = [
            key for key in location.repository.asset_graph.asset_check_keys if key.asset_key.path[1] == asset
        ]
        newest = location.instance.event_log_storage.get_latest_asset_check_execution_by_key(keys)
    evaluations = {key.name: run.evaluation for key, run in newest.items() if run.status.name != "PLANNED"}
    return {name: (found.passed, found.metadata["summary"].value) for name, found in evaluations.items()}
