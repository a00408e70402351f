"""What the runners of a user's own application share in their settings."""

from typing import Self

from pydantic import Field

from evals_dagster.models.keys import value_of
from evals_dagster.runners.base import RunnerType
from evals_dagster.spec.api_keys import TextOrEnv
from evals_dagster.spec.document import Document
from evals_dagster.spec.fields import Name
from evals_dagster.spec.providers import Provider
from evals_dagster.spec.yaml_reader import KeyPath

APPLICATION = RunnerType(
    "", takes_attachments=True, takes_audio=True, takes_messages=True, takes_media_in_messages=True
)


class ApplicationSettings(Provider):
    is_an_application = True

    output: Name | None = Field(None, description="The answer's path in what comes back.")
    version: TextOrEnv | None = Field(
        None, description="Names what is deployed. Without it, no answer is reused."
    )

    @property
    def is_called_afresh(self) -> bool:
        return self.version is None

    def resolved(self, document: Document, at: KeyPath) -> Self:
        """With its version as it is now, which its cells' hashes cover."""
        if self.version is None:
            return self
        with document.blame(*at):
            return self.model_copy(update={"version": value_of(self.version, "the version")})
