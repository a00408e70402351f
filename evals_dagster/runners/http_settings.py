"""The settings of the runner `http`."""

import json
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Annotated, Any, Literal
from urllib.parse import quote

from pydantic import BeforeValidator, Field, JsonValue

from evals_dagster.models.keys import OF_A_SECRET
from evals_dagster.models.request import Request
from evals_dagster.runners.application import offered
from evals_dagster.runners.application_settings import APPLICATION, ApplicationSettings
from evals_dagster.spec.api_keys import FromEnv, TextOrEnv
from evals_dagster.spec.fields import JsonText, Keyword, Unquoted, as_json
from evals_dagster.spec.files import NO_FILES
from evals_dagster.spec.media import is_one_recording
from evals_dagster.spec.providers import Faults, Model
from evals_dagster.spec.task import Task
from evals_dagster.spec.templates import BadValue, column_name, names_in, template_for

RUNNER = replace(APPLICATION, path="evals_dagster.runners.http:HttpRunner", required_keys=("url",))


class Settings(ApplicationSettings):
    used_keys = frozenset({"api_key", "headers", "request_timeout_seconds", "retries", "sampling"})

    url: TextOrEnv | None = Field(
        None, exclude=True, repr=False, description="Placeholders after the host are filled. Never recorded."
    )
    method: Annotated[Literal["post", "get", "put"], Keyword] = Field("post", description="The HTTP method.")
    body: Annotated[JsonValue, BeforeValidator(as_json)] = Field(
        None, description='Runner http: the JSON to send. Default: {prompt: "{{prompt}}"}.'
    )

    @property
    def body_template(self) -> Any:
        return {"prompt": "{{prompt}}"} if self.body is None and self.method != "get" else self.body

    def call(self, url: str, request: Request) -> tuple[str, Any]:
        """The URL and the body, filled in. Raises BadValue for a placeholder that names nothing."""
        own = {"prompt": request.prompt, "row": dict(request.row), **offered(request)}
        attached = request.encoded_attachments()
        if "audio_base64" in str(self.body):
            own["audio_base64"] = "".join(media.base64 for media in attached)
        if attached or "attachments" not in map(column_name, request.row):
            own["attachments"] = [
                {"name": media.name, "media_type": media.media_type, "base64": media.base64}
                for media in attached
            ]
        values = {key: value for key, value in request.row.items() if column_name(key) not in own} | own

        def filled(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: filled(item) for key, item in value.items()}
            if isinstance(value, list):
                return [filled(item) for item in value]
            text = template_for(value, values).fill(values) if isinstance(value, str) else value
            return json.loads(text) if isinstance(text, JsonText | Unquoted) else text

        address = re.sub(
            r"\{\{[^{}]+\}\}", lambda found: quote(template_for(found[0], values).fill(values), safe=""), url
        )
        return address, filled(self.body_template)

    def faults(self, model: Model) -> Faults:
        yield from super().faults(model)
        if self.method == "get" and self.body is not None:
            yield ("body",), "a GET has no body; put {{prompt}} in the url"

    def task_fault(self, model: Model, task: Task) -> str | None:
        if task.attachments.files and not {"attachments", "messages"} & names_in(str(self.body)):
            if not is_one_recording(task.attachments.files):
                return f'is never given the files of "{task.id}"; put {{{{attachments}}}} in its body'
            if not task.row and "audio_base64" not in str(self.body):
                return f'is never given the recording of "{task.id}"; put {{{{audio_base64}}}} in its body'
        attachments = task.attachments if "attachments" in names_in(str(self.body)) else NO_FILES
        try:
            request = Request(model, task.prompt, attachments=attachments, row=task.row)
            self.call(self.url if isinstance(self.url, str) else "", request)
        except BadValue as error:
            return f'cannot be called for the task "{task.id}" ({task.origin}): {error} (see {self.place_of("body")})'
        return None

    def doubts(self) -> Iterator[str]:
        has_several = len(self.models) > 1 and isinstance(self.url, str)
        if has_several and "model" not in names_in(f"{self.url} {self.body}"):
            yield "its models all get the same request; put {{model}} in its url or body"

    def urls(self) -> list[str]:
        return [*super().urls(), self._present_url() or ""]

    def fingerprint_parts(self, code_digest: Callable[[str], str | None]) -> list[object]:
        url = self._present_url()
        return [url and _route_of(url)]

    def _present_url(self) -> str | None:
        return os.environ.get(self.url.env) if isinstance(self.url, FromEnv) else self.url


def _route_of(url: str) -> list[str]:
    """What picks the service in its URL. Keys are left out, and so is a port, which a test server draws anew."""
    address, _, query = url.strip().partition("?")
    place = re.sub(r"^(\w+://)(?:[^/]*@)?([^/]*?)(?::\d+)?(/|$)", r"\1\2\3", address)
    return [place, *(pair for pair in query.split("&") if not OF_A_SECRET.search(pair.partition("=")[0]))]
