"""judges/<name>.yaml: what a judge weighs."""

from pydantic import Field, field_validator

from evals_dagster.spec.fields import Name, SchemaVersion, Spec, repeated


class Metric(Spec):
    id: Name = Field(description="Its name in the report.")
    description: str = Field("", description="What makes an answer better.")


class Rubric(Spec):
    schema_version: SchemaVersion = Field(2, description="The format of this file.")
    version: str = Field("1", description="Your name for this wording.")
    instructions: str = Field("", description="What to weigh.")
    metrics: list[Metric] = Field([], description="A judge also always gives an overall preference.")

    @field_validator("metrics")
    @classmethod
    def _names_are_distinct(cls, metrics: list[Metric]) -> list[Metric]:
        if name := repeated(["overall", *(metric.id.lower() for metric in metrics)]):
            raise ValueError(f'the id "{name}" is already taken; choose another')
        return metrics
