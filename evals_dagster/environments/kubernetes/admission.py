"""Creates pods as the namespace's quota allows, and says what the namespace forbids."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Collection

from evals_dagster.environments.kubernetes.cluster import Refusal
from evals_dagster.errors import InfrastructureError, UsageError

# The quota takes a moment to count a pod as gone.
_QUOTA_SECONDS = 10


class Admission:
    def __init__(self, namespace: str) -> None:
        self._namespace = namespace
        self._running: set[str] = set()
        self._blocked = Counter[str]()
        """The running pods whose attempts wait for a further one."""
        self._lock = threading.Lock()

    def admit(
        self, name: str, create: Callable[[], object], abandoned: threading.Event, held: Collection[str] = ()
    ) -> None:
        """Waits for the quota as long as another of this command's pods will end. `held` are the caller's own."""
        could_free_at = time.monotonic()  # When a pod was last seen that will end and free room.
        with self._lock:
            self._blocked.update(held)
        try:
            while refusal := self._try(create):
                with self._lock:
                    if any(not self._blocked[pod] for pod in self._running):
                        could_free_at = time.monotonic()
                if time.monotonic() - could_free_at > _QUOTA_SECONDS or abandoned.wait(1):
                    raise InfrastructureError(
                        f'the quota of the namespace "{self._namespace}" has no room for a pod ({refusal}); '
                        "raise it, or lower the provider's concurrency or container.memory_mb"
                    )
            with self._lock:
                self._running.add(name)
        finally:
            with self._lock:
                self._blocked -= Counter(held)

    def leave(self, name: str) -> None:
        with self._lock:
            self._running.discard(name)

    def _try(self, create: Callable[[], object]) -> str | None:
        """What the quota said, if it refused."""
        try:
            create()
        except Refusal as refusal:
            reason = refusal.reason.partition(" is forbidden: ")[2] or refusal.reason
            # Racing creations conflict in their update of the quota.
            if refusal.status == 409 or reason.startswith(("exceeded quota", "status unknown for quota")):
                return reason
            if refusal.status in (403, 404):
                raise UsageError(
                    f'the namespace "{self._namespace}" does not admit the pod ({reason}); '
                    "docs/reference/pods.md says what a namespace must allow"
                ) from None
            raise
        return None
