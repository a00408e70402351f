"""The guide on a real cluster and MinIO, with the manifests as they are. Then faults, on the same deployment."""

import json
import os
import secrets
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from evals_dagster.spec.experiment import DEFAULT_IMAGE
from tests.support.cluster import evict, kubectl, listed, pods_in, seen_from_pods, use_test_cluster
from tests.support.containers import setting, steps
from tests.support.deployment import Deployment
from tests.support.model_server import Say
from tests.support.postgres import postgres_server
from tests.support.project import REPOSITORY, clean_environment
from tests.support.waiting import patiently

pytestmark = [pytest.mark.long, pytest.mark.timeout(2400)]

SUBMIT = ("submit", "experiments/greet", "--url", "http://127.0.0.1:3300", "--wait")
SOLVES = steps(Say(tools=[("bash", {"command": "echo hello >/app/greeting"})]), "Done.")
NAMESPACES = ("evals", "evals-pods")


def prepare(project, request):
    """Returns what to put in place of the guide's public images and addresses."""
    monkeypatch, minio, bucket, _ = map(request.getfixturevalue, ("monkeypatch", "minio", "bucket", "engine"))
    use_test_cluster(monkeypatch)
    kubectl("delete", "namespace", *NAMESPACES, "--ignore-not-found")
    request.addfinalizer(lambda: kubectl("delete", "namespace", *NAMESPACES, "--wait=false"))
    postgres = postgres_server(request)
    database, store, model = (
        seen_from_pods(request, each.port) for each in (postgres, minio, project.server)
    )
    monkeypatch.setenv("EVALS_SOURCE", str(REPOSITORY))
    monkeypatch.setenv("EVALS_POSTGRES_URL", f"postgresql+psycopg2://dagster@{database}/postgres")
    monkeypatch.setenv("EVALS_UI_TOKEN", secrets.token_hex(16))
    project.server.script = SOLVES
    project.write("provider.env", "KEY=left-in-the-project\n")
    base = setting("EVALS_TEST_BASE_IMAGE")
    return {
        # The node has this image already, and a pod cannot reach the test's registry.
        "evals image build --tag registry.example.org/team/evals-agent --push\n": "",
        "registry.example.org/team/evals-agent": DEFAULT_IMAGE,
        "debian:12-slim": base,
        "--tag localhost/evals-dagster": f"--tag localhost/evals-dagster --network host --build-arg BASE={base}",
        "env | grep -E": f"env AWS_ENDPOINT_URL=http://{store} | grep -E",
        "https://api.openai.com": f"http://{model}",
        "s3://my-bucket/evals": bucket,
    }


def check(project):
    check_shards_ran_as_jobs_and_pi_in_pods(project)
    check_rights_and_keys()
    check_an_evicted_worker_costs_only_its_call_in_flight(project)
    check_terminating_a_chain_stops_its_stage(project)


def results_from_elsewhere(project, run_id="default"):
    """Read in a new directory that has only the project's files, with no cluster."""
    elsewhere = project.directory.with_name(f"elsewhere-{secrets.token_hex(2)}")
    shutil.copytree(project.directory, elsewhere, ignore=shutil.ignore_patterns("runs", ".dagster"))
    command = [sys.executable, "-m", "evals_dagster", "reduce", "experiments/greet", "--run-id", run_id]
    subprocess.run(command, cwd=elsewhere, env=clean_environment() | {"KUBECONFIG": os.devnull}, check=True)
    (results,) = elsewhere.glob("runs/.buckets/**/results.json")
    return json.loads(results.read_text())


def check_shards_ran_as_jobs_and_pi_in_pods(project):
    jobs = [job["metadata"]["labels"]["dagster/job"] for job in listed("evals", "jobs")]
    assert jobs.count("greet__run_cells") >= 2 and "greet__all" in jobs
    assert [cell["status"] for cell in results_from_elsewhere(project)["cells"]] == ["pass", "pass"]
    assert [call.headers["Authorization"] for call in project.server.calls] == ["Bearer made-up-key"] * 4
    project.evals("copy", f"{os.environ['EVALS_STORE']}/greet/default", "runs")
    results = [
        json.loads(path.read_text()) for path in project.directory.glob("runs/greet/*/cells/*/result.json")
    ]
    assert [result["container"]["runtime"].split()[0] for result in results] == ["kubernetes"] * 2
    assert not listed("evals-pods", "pods,jobs")


def check_rights_and_keys():
    def may(account, *action):
        command = ["kubectl", "auth", "can-i", *action, "--as", f"system:serviceaccount:evals:{account}"]
        return subprocess.run(command, capture_output=True, text=True).stdout.strip()

    assert may("worker", "create", "pods", "-n", "evals-pods") == "yes"
    assert may("worker", "create", "jobs", "-n", "evals") == "no"
    assert may("dagster", "create", "pods", "-n", "evals-pods") == "no"
    assert {may(account, "get", "secrets", "-n", "evals") for account in ("worker", "dagster")} == {"no"}
    assert "made-up" not in json.dumps(listed("evals", "jobs,pods,configmaps"))
    seen = kubectl("exec", "-n", "evals", "deployment/dagster", "--", "sh", "-c", "env; ls")
    assert "harbor" in seen and "OPENAI_API_KEY" not in seen and "provider.env" not in seen


def held_calls(project):
    return [call for call in project.server.calls if call.turn]


def hold_each_second_call(project):
    project.server.calls.clear()
    project.server.script = lambda call: Say(delay=900) if call.turn else SOLVES(call)


def check_an_evicted_worker_costs_only_its_call_in_flight(project):
    hold_each_second_call(project)
    with ThreadPoolExecutor() as threads, project.spawn(*SUBMIT, "--run-id", "evicted") as submit:
        output = threads.submit(submit.communicate)
        try:
            patiently(lambda: len(held_calls(project)) == 2)
            (worker,) = (pod for pod in pods_in("evals", "job-name") if pod["status"]["phase"] == "Running")
            evict("evals", worker["metadata"]["name"])
            said, _ = output.result(900)
        finally:
            submit.kill()
    assert submit.returncode == 1 and "shard 1: its worker was stopped, as by an eviction" in said
    assert not listed("evals-pods", "pods,jobs")

    project.server.script = SOLVES
    project.evals(*SUBMIT, "--run-id", "evicted")
    assert [cell["status"] for cell in results_from_elsewhere(project, "evicted")["cells"]] == [
        "pass",
        "pass",
    ]
    assert sorted(call.turn for call in project.server.calls) == [0, 0, 1, 1, 1, 1]


def check_terminating_a_chain_stops_its_stage(project):
    hold_each_second_call(project)
    dagster = Deployment(3300)
    chain = dagster.launch("greet__all", {"run_id": "terminated"})
    patiently(lambda: held_calls(project))
    dagster.terminate(chain)
    (stage,) = dagster.runs(tags=[{"key": "evals/launched_by", "value": chain}])
    assert [dagster.outcome(run) for run in (chain, stage["id"])] == ["CANCELED"] * 2
    patiently(lambda: not listed("evals-pods", "pods,jobs"))
