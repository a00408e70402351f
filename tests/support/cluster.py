"""A real Kubernetes cluster, in which each test has a namespace of its own."""

import json
import os
import subprocess
import uuid
from contextlib import closing, contextmanager

import pytest

from evals_dagster.environments.base import connect_to_engine
from evals_dagster.spec.experiment import Container
from tests.support.components import require, require_program
from tests.support.deployment import kill_tree
from tests.support.waiting import eventually

IN_PODS = {"engine": "kubernetes"}
# This machine, to the pods of .ci/cluster.
MACHINE = "10.213.0.1"


def kubectl(*arguments, given=None):
    command = [require_program("kubectl"), *arguments]
    done = subprocess.run(
        command, input=given and json.dumps(given), capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def listed(namespace, kinds, *options):
    return json.loads(kubectl("get", kinds, "--namespace", namespace, "--output", "json", *options))["items"]


def pods_in(namespace, selector=""):
    return listed(namespace, "pods", "--selector", selector)


def evict(namespace, name):
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
    path = f"/api/v1/namespaces/{namespace}/pods/{name}/eviction"
    kubectl("create", "--raw", path, "--filename", "-", given=eviction)


def seen_from_pods(request, port):
    """HOST:PORT, at which pods reach a server on this machine's loopback until the test ends."""
    listen = f"TCP-LISTEN:{port},bind={MACHINE},fork,reuseaddr,backlog=128,nodelay"
    relay = subprocess.Popen([require_program("socat"), listen, f"TCP:127.0.0.1:{port},nodelay"])
    request.addfinalizer(lambda: kill_tree(relay))
    return f"{MACHINE}:{port}"


def use_test_cluster(monkeypatch):
    """Never the cluster of somebody's own KUBECONFIG."""
    path = require(os.environ.get("EVALS_TEST_KUBECONFIG"), "there is no test cluster; .ci/setup starts one")
    monkeypatch.setenv("KUBECONFIG", path)


@contextmanager
def new_namespace():
    name = f"evals-test-{uuid.uuid4().hex[:8]}"
    with pytest.MonkeyPatch.context() as patch:
        use_test_cluster(patch)
        kubectl("create", "namespace", name)
        try:
            eventually(lambda: listed(name, "serviceaccounts"))
            yield name
        finally:
            kubectl("delete", "namespace", name, "--wait=false")


@pytest.fixture
def namespace(monkeypatch):
    """Where the commands of this test make their pods."""
    with new_namespace() as name:
        monkeypatch.setenv("EVALS_NAMESPACE", name)
        yield name


@pytest.fixture(scope="session")
def kubernetes():
    with new_namespace() as name:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("EVALS_NAMESPACE", name)
            engine = connect_to_engine(settings=Container(**IN_PODS))
        with closing(engine):
            yield engine


def apply(namespace, kind, spec, api="v1", name="test"):
    manifest = {"apiVersion": api, "kind": kind, "metadata": {"name": name}, "spec": spec}
    kubectl("apply", "--namespace", namespace, "--filename", "-", given=manifest)


def enforce(namespace, level):
    """One of the Pod Security Standards."""
    kubectl("label", "namespace", namespace, f"pod-security.kubernetes.io/enforce={level}")
