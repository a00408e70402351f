"""What a run keeps of a version that an edit has ended."""

from typing import Literal

from pydantic import Field

from evals_dagster.spec.fields import Record


class EndedVersion(Record):
    """versions/N.json. Its cells stay where they are, or go to history/, and each names its version."""

    schema_version: Literal[1] = 1
    number: int = Field(ge=1)
    plan: str | None = Field(pattern=r"^[0-9a-f]+$", description="Its folder under plans/, if it has one.")
    tasks: list[str] = Field(description="Those that it has a result for.")
    results_digest: str = Field(description="Equal for two versions with the same answers and grades.")
    carried: list[str] = Field(
        description="The cells that the edit left alone. The next version has them too."
    )
