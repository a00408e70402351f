"""Whole runs in a real cluster, through the `evals` command."""

import json
import re
import signal

import pytest

from evals_dagster.spec.experiment import DEFAULT_IMAGE
from tests.support.cluster import IN_PODS, apply, evict, kubectl, listed, pods_in
from tests.support.containers import CART, CART_TASK, KEY, steps
from tests.support.model_server import Say
from tests.support.project import EXPERIMENT, REPOSITORY
from tests.support.terminal import PREBUILT
from tests.support.waiting import eventually

AGENTS = "!job-name"


def runs(command, tool="shell"):
    return Say(tools=[(tool, {"command": command})])


def is_empty(namespace):
    return not listed(namespace, "pods,jobs,networkpolicies")


def test_pi_solves_a_terminal_task_in_a_pod_that_holds_no_key(project, in_pods, namespace, server):
    in_pods("pi-container")
    seen = []
    looks = "env; cat /proc/[0-9]*/environ; ls /var/run/secrets; echo links: $(ls /sys/class/net | grep eth)."

    def script(call):
        seen[:] = pods_in(namespace)
        return steps(runs(f"touch done; {looks}", "bash"), "Done.")(call)

    server.script = script
    project("all")
    result, told = project.result(), json.dumps(server.calls[-1].body)
    assert result["outcome"]["status"] == "pass"
    assert (result["container"]["network"], result["container"]["runtime"][:11]) == ("none", "kubernetes ")
    (id_on_the_node,) = {each["imageID"] for pod in seen for each in pod["status"]["containerStatuses"]}
    assert result["container"]["digest"] == id_on_the_node
    assert "links: ." in told and "'/var/run/secrets': No such file" in told
    assert KEY in str(server.calls[0].headers)
    assert KEY not in told + json.dumps(seen) and "serviceaccount" not in json.dumps(seen)
    assert is_empty(namespace)
    project.evals("verify", project.run_directory() / "bundles")


@pytest.mark.long
def test_pi_and_its_check_run_in_locked_down_pods_that_log_nothing(project, namespace, server, engine):
    seen, logs = [], []

    def script(call):
        (pod,) = seen[:] = pods_in(namespace, AGENTS)
        logs.append(kubectl("logs", "--namespace", namespace, "--all-containers", pod["metadata"]["name"]))
        content = CART.format("price * quantity")
        return steps(Say(tools=[("write", {"path": "cart.py", "content": content})]), "Done.")(call)

    server.script = script
    project.models(runner="pi-container")
    project.experiment(task=str(CART_TASK), container=IN_PODS | {"memory_mb": 700, "cpus": 1.5})
    project("run")
    result, digest = project.result(), engine.resolve(DEFAULT_IMAGE)
    assert (
        result["outcome"].items()
        >= {"status": "pass", "sandbox": "kubernetes", "sandbox_image": digest}.items()
    )
    assert (result["container"]["digest"], logs) == (digest, ["", ""])
    assert seen[0]["spec"]["containers"][0]["resources"]["limits"] == {"cpu": "1500m", "memory": "700Mi"}
    # The same image on Docker needs neither a new answer nor a new grade.
    project.experiment(task=str(CART_TASK), container={"memory_mb": 700, "cpus": 1.5})
    project("run", "--sandbox", "docker")
    assert project.result() == result


@pytest.mark.parametrize("how", [signal.SIGKILL, pytest.param(signal.SIGINT, marks=pytest.mark.long)])
def test_nothing_stays_in_the_cluster_after_a_kill(project, namespace, server, how):
    project.models(runner="command", command="sleep 600")
    project.experiment(container=IN_PODS)
    with project.spawn("run", EXPERIMENT) as harness:
        try:
            eventually(
                lambda: any(pod["status"]["phase"] == "Running" for pod in pods_in(namespace, AGENTS)),
                every=0.5,
            )
        finally:
            harness.send_signal(how)
    eventually(lambda: is_empty(namespace), seconds=45, every=0.5)


@pytest.mark.parametrize(
    ("runner", "tool"), [("shell", "shell"), pytest.param("pi-container", "bash", marks=pytest.mark.long)]
)
def test_an_evicted_pod_is_no_failure_of_the_model_and_no_call_is_paid_twice(
    project, in_pods, namespace, server, runner, tool
):
    in_pods(runner)

    def script(call):
        if len(server.calls) == 2:
            (name,) = (pod["metadata"]["name"] for pod in pods_in(namespace, AGENTS))
            evict(namespace, name)
        return steps(runs("touch done", tool), runs("sleep 3", tool), "Done.")(call)

    server.script = script
    said = project("run", code=None).text
    assert project.statuses() == ["invalid"] and "was evicted" in said
    project("run")
    assert (project.statuses(), len(server.calls)) == (["pass"], 3)


def test_a_full_quota_is_named_and_costs_no_call(project, in_pods, namespace, server):
    in_pods()
    apply(namespace, "ResourceQuota", {"hard": {"pods": "0"}})
    said = project("run", code=None).text
    assert f'the quota of the namespace "{namespace}" has no room for a pod (exceeded quota: test' in said
    assert (server.calls, set(project.statuses()) - {"invalid"}) == ([], set())


@pytest.mark.long
def test_cells_take_turns_under_a_quota(project, in_pods, namespace, server):
    in_pods(matrix={"repetitions": 2})
    apply(namespace, "ResourceQuota", {"hard": {"pods": "2"}})
    server.script = steps(runs("sleep 12; touch done"), "Done.")
    project("run")
    assert project.statuses() == ["pass", "pass"]


@pytest.mark.long
def test_a_quota_with_no_room_for_the_verifier_loses_no_call(project, in_pods, namespace, server):
    in_pods("shell", f'artifacts = ["/app/done"]\n{PREBUILT}[verifier]\nenvironment_mode = "separate"\n')
    apply(namespace, "ResourceQuota", {"hard": {"pods": "2"}})
    server.script = steps(runs("touch done"), "Done.")
    assert "has no room for a pod" in project("run", code=None).text
    assert project.statuses() == ["invalid"]
    apply(namespace, "ResourceQuota", {"hard": {"pods": "3"}})
    project("run")
    assert (project.statuses(), len(server.calls)) == (["pass"], 2)


@pytest.mark.long
def test_an_account_with_the_rights_that_the_manual_lists_can_do_it_all(project, in_pods, namespace, server):
    in_pods()
    server.script = steps(runs("touch done /opt/new; sleep 60 &"), "Done.")
    kubectl("create", "serviceaccount", "evals", "--namespace", namespace)
    config = json.loads(kubectl("config", "view", "--flatten", "--output", "json"))
    config["users"][0]["user"] = {"token": kubectl("create", "token", "evals", "--namespace", namespace)}
    env = {"KUBECONFIG": str(project.write("kubeconfig", config))}
    assert "docs/reference/pods.md lists the rights" in project("run", env=env, code=2).err
    (role,) = re.findall(
        r"```yaml not-a-spec\n(apiVersion: rbac.*?)```",
        (REPOSITORY / "docs/reference/pods.md").read_text(),
        re.DOTALL,
    )
    kubectl("apply", "--namespace", namespace, "--filename", project.write("role.yaml", role))
    binding = ("--role", "evals-pods", "--serviceaccount", f"{namespace}:evals", "--namespace", namespace)
    kubectl("create", "rolebinding", "evals", *binding)
    project("run", env=env)
    assert project.statuses() == ["pass"] and is_empty(namespace)
