"""Requests to an object store, with retries, and errors that say what to mend."""

import os
import random
import re
import time
from collections.abc import Callable, Mapping
from datetime import timedelta
from functools import lru_cache
from typing import TypeVar
from urllib.parse import urlsplit

from obstore.exceptions import AlreadyExistsError, BaseError
from obstore.store import ObjectStore, from_url

from evals_dagster.errors import UsageError
from evals_dagster.store.base import StoreRefused, StoreUnavailable
from evals_dagster.store.locations import LEASE_VARIABLE, lease_seconds, longest_outage_seconds

_FIRST_PATIENCE_SECONDS = 5
_PART_BYTES = 2**24
_KEY_VARIABLES = (
    "AWS_ACCESS_KEY_ID",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    "AWS_SKIP_SIGNATURE",
)

T = TypeVar("T")
Settings = frozenset[tuple[str, str]]


def settings_here() -> Settings:
    """The variables that say how to reach a bucket."""
    prefixes = ("AWS_", "GOOGLE_", "AZURE_", LEASE_VARIABLE)
    return frozenset((name, value) for name, value in os.environ.items() if name.startswith(prefixes))


class Objects:
    """Those under one URL."""

    def __init__(self, url: str) -> None:
        parts, settings = urlsplit(url), settings_here()
        self.url, self._bucket, self._prefix = url, parts.netloc, parts.path.lstrip("/")
        self._client = _client(f"{parts.scheme}://{parts.netloc}", settings)
        self.lease_seconds, self._outage_seconds = lease_seconds(), longest_outage_seconds()
        self.troubled_at = 0.0
        """When a request last failed or dragged. Others may then have been unable to renew their leases."""
        self._has_answered = False

    def get(self, name: str, start: int | None = None, length: int | None = None) -> bytes | None:
        def read() -> bytes:
            if start is None:
                return bytes(self._client.get(self._path(name)).bytes())
            return bytes(self._client.get_range(self._path(name), start=start, length=length))

        try:
            return self._request(read)
        except FileNotFoundError:
            return None

    def put(self, name: str, data: bytes) -> None:
        self._request(lambda: self._client.put(self._path(name), data, chunk_size=_PART_BYTES))

    def create(self, name: str, data: bytes) -> bool:
        """False if it exists, which an earlier try of this very call may have brought about."""
        try:
            self._request(lambda: self._client.put(self._path(name), data, mode="create"))
        except AlreadyExistsError:
            return False
        return True

    def names(self, folder: str, after: str) -> list[str]:
        found = self._request(
            lambda: self._client.list(self._path(folder), offset=self._path(after)).collect()
        )
        return [f"{folder}/{each['path'].rpartition('/')[2]}" for each in found]

    def folders(self) -> list[str]:
        found = self._request(lambda: self._client.list_with_delimiter(self._prefix))
        return [prefix.rpartition("/")[2] for prefix in found["common_prefixes"]]

    def probe(self) -> float:
        """Raises unless conditional writes work. Returns by how many seconds the store's clock is ahead."""
        self.put("probe", b"")
        written_at = time.time()
        if self.create("probe", b""):
            raise self._no_conditions()
        return (
            self._request(lambda: self._client.head(self._path("probe")))["last_modified"].timestamp()
            - written_at
        )

    def _path(self, name: str) -> str:
        return f"{self._prefix}/{name}"

    def _request(self, send: Callable[[], T]) -> T:
        # A wrong address should be named soon, and a restart of the store sat out.
        patience = self._outage_seconds if self._has_answered else _FIRST_PATIENCE_SECONDS
        waited, pause = 0.0, 0.1
        while True:
            began = time.time()
            try:
                answer = send()
                self._has_answered = True
                return answer
            except NotImplementedError:
                raise self._no_conditions() from None
            except (BaseError, FileNotFoundError) as error:
                is_an_answer = isinstance(error, AlreadyExistsError | FileNotFoundError)
                if is_an_answer and "NoSuchBucket" not in str(error):
                    self._has_answered = True
                    raise
                reason = self._passing_fault(str(error))
            finally:
                if time.time() - began > self.lease_seconds / 4:
                    self.troubled_at = time.time()
            self.troubled_at = time.time()
            if (waited := waited + time.time() - began + pause) > patience:
                raise StoreUnavailable(
                    f"{self.url} cannot be reached ({reason}); check AWS_ENDPOINT_URL and the network, and run again"
                )
            time.sleep(pause)
            pause = min(pause * random.uniform(1.5, 2), 2)

    def _passing_fault(self, error: str) -> str:
        """Its reason. Raises if to try again cannot help."""
        text = error.partition("\n\nDebug source")[0]
        status = int(found[1]) if (found := re.search(r"status code: (\d{3})", text)) else None
        said = ": ".join(re.findall(r"<(?:Code|Message)>([^<]{0,300})<", text))
        reason = said or text.rpartition(" - ")[2][:300]
        if "NoSuchBucket" in text:
            raise StoreRefused(
                f'the bucket "{self._bucket}" does not exist; create it, or correct {self.url}'
            )
        if status == 501:
            raise self._no_conditions()
        if status == 507 or "quota" in said.lower():
            raise StoreRefused(
                f"{self.url} is full ({reason}); free some space or raise its quota, and run again"
            )
        if status in (401, 403) or "Token" in said:
            raise StoreRefused(
                f"{self.url} refused the key ({reason}); check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, "
                "and that the key may list, get and put objects there"
            )
        if "redirect" in text or (
            status and status < 500 and status not in (408, 429) and "Timeout" not in said
        ):
            raise StoreRefused(
                f"{self.url} refused a request ({reason}); check AWS_REGION and AWS_ENDPOINT_URL"
            )
        return reason

    def _no_conditions(self) -> StoreRefused:
        return StoreRefused(
            f"{self.url} lacks conditional writes (If-None-Match), so two workers could overwrite each other's "
            "results; use a store that has them, such as Amazon S3 or a recent MinIO"
        )


def s3_endpoint(variables: Mapping[str, str]) -> str:
    """Empty for Amazon's own. Raises if it is another's and no key is set, which only Amazon's machines can lack."""
    endpoint = next(
        filter(None, map(variables.get, ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"))), ""
    )
    if endpoint and not re.match(r"https?://[^\s/]+\S*$", endpoint):
        raise UsageError(f'AWS_ENDPOINT_URL is "{endpoint}"; write it as https://host or http://host:port')
    if endpoint and ".amazonaws.com" not in endpoint and not any(map(variables.get, _KEY_VARIABLES)):
        raise UsageError(f"there is no key for {endpoint}; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
    return endpoint


@lru_cache(maxsize=8)
def _client(bucket_url: str, settings: Settings) -> ObjectStore:
    is_plain = bucket_url.startswith("s3:") and s3_endpoint(dict(settings)).startswith("http:")
    try:
        return from_url(
            bucket_url,
            client_options={"allow_http": is_plain, "timeout": timedelta(minutes=2)},
            retry_config={"max_retries": 0},  # It would not try a conditional write again.
        )
    except (BaseError, ValueError) as error:
        raise UsageError(f"{bucket_url} cannot be opened: {str(error).splitlines()[0]}") from None
