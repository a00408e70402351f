"""A connection to one namespace of a cluster, through the official client. Every call here blocks."""

import json
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import yaml
from kubernetes import client, config
from kubernetes.config.incluster_config import SERVICE_TOKEN_FILENAME
from kubernetes.stream.ws_client import V4_CHANNEL_PROTOCOL, create_websocket, get_websocket_url
from urllib3.exceptions import HTTPError
from websocket import WebSocket, WebSocketException

from evals_dagster.errors import InfrastructureError, UsageError

Json = dict[str, Any]

_REQUEST_SECONDS = 60


class Refusal(InfrastructureError):
    """The cluster answered with an error."""

    def __init__(self, action: str, status: int, reason: str) -> None:
        super().__init__(f"the cluster refused to {action}: {reason}")
        self.status = status
        self.reason = reason


class Cluster:
    def __init__(self) -> None:
        """By KUBECONFIG or ~/.kube/config, or else by the account of the pod that this runs in."""
        self._configuration = client.Configuration()
        own = _load(self._configuration)
        self.namespace = os.environ.get("EVALS_NAMESPACE") or own
        self._configuration.connection_pool_maxsize = 64
        self._client = client.ApiClient(self._configuration)
        self.core = client.CoreV1Api(self._client)
        self.batch = client.BatchV1Api(self._client)
        self.networking = client.NetworkingV1Api(self._client)
        try:
            version = json.loads(self._request("tell its version", client.VersionApi(self._client).get_code))
        except InfrastructureError as error:
            raise UsageError(f"{error}; check KUBECONFIG, and that `kubectl get pods` works") from None
        self.runtime = f"kubernetes {re.split('[-+]', version['gitVersion'].removeprefix('v'))[0]}"

    def call(self, action: str, method: Callable[..., Any], **arguments: Any) -> Json:
        """Calls a method of the client in the namespace, and returns the answer as the API gave it."""
        return dict(json.loads(self.text(action, method, **arguments)))

    def text(self, action: str, method: Callable[..., Any], **arguments: Any) -> str:
        return self._request(action, method, namespace=self.namespace, **arguments)

    def execute(self, pod: str, container: str, command: Sequence[str]) -> WebSocket:
        query = [("container", container), *(("command", word) for word in command)]
        query += [(stream, "true") for stream in ("stdin", "stdout", "stderr")]
        path = f"/api/v1/namespaces/{self.namespace}/pods/{pod}/exec?{urlencode(query)}"
        # The client's `stream` patches the shared ApiClient for the call, which threads cannot do at once.
        headers = {auth["key"]: auth["value"] for auth in self._configuration.auth_settings().values()}
        headers["sec-websocket-protocol"] = V4_CHANNEL_PROTOCOL
        try:
            url = get_websocket_url(self._configuration.host + path)
            connection: WebSocket = create_websocket(self._configuration, url, headers)
        except (WebSocketException, OSError) as error:
            status, body = getattr(error, "status_code", 0), getattr(error, "resp_body", None)
            raise _error("run a command in a pod", status, body or str(error)) from None
        return connection

    def close(self) -> None:
        self._client.close()

    def _request(self, action: str, method: Callable[..., Any], **arguments: Any) -> str:
        try:
            response = method(_preload_content=False, _request_timeout=_REQUEST_SECONDS, **arguments)
            return str(response.data.decode(errors="replace"))
        except client.ApiException as error:
            raise _error(action, error.status, error.body or error.reason) from None
        except (HTTPError, OSError) as error:
            reason = re.sub(r"^.*Errno -?\d+\] ", "", str(getattr(error, "reason", error)))
            raise InfrastructureError(
                f"no cluster answers at {self._configuration.host} ({reason})"
            ) from None


def _load(configuration: client.Configuration) -> str:
    """Returns the namespace of the context or the account."""
    paths = os.environ.get("KUBECONFIG")
    usual = Path("~/.kube/config").expanduser()
    try:
        if not (paths or usual.exists()) and "KUBERNETES_SERVICE_HOST" in os.environ:
            config.load_incluster_config(configuration)
            return Path(SERVICE_TOKEN_FILENAME).with_name("namespace").read_text().strip()
        config.load_kube_config(paths or str(usual), client_configuration=configuration, persist_config=False)
        _, context = config.list_kube_config_contexts(paths or str(usual))
    except (config.ConfigException, OSError, yaml.YAMLError, TypeError, AttributeError) as error:
        # A parser's message would quote the file, which holds a key.
        reason = error if isinstance(error, config.ConfigException | OSError) else "it is not a kubeconfig"
        raise UsageError(
            f"container.engine is kubernetes, but {paths or usual} names no cluster ({reason}); set KUBECONFIG"
        ) from None
    return str(context["context"].get("namespace") or "default")


def _error(action: str, status: int, body: str | bytes) -> Exception:
    reason = body.decode(errors="replace") if isinstance(body, bytes) else body
    try:
        reason = json.loads(reason)["message"]
    except (ValueError, KeyError, TypeError):
        reason = reason.strip()[:500]
    if status == 401:
        return UsageError("the cluster does not accept this account's key; log in again, or check KUBECONFIG")
    if status == 403 and " cannot " in reason and " resource " in reason:
        return UsageError(
            f"the cluster refused to {action}: {reason}; docs/reference/pods.md lists the rights to grant"
        )
    return Refusal(action, status, reason)
