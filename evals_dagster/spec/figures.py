"""A task's `figures`: those that are taken over all of its cells, and are no mean of a number for each."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from evals_dagster.spec.fields import AlsoWritten, Name, Spec, field_name
from evals_dagster.spec.templates import typed

FigureType = Literal[
    "macro_f1",
    "macro_precision",
    "macro_recall",
    "weighted_f1",
    "weighted_precision",
    "f1",
    "precision",
    "recall",
]
Label = Annotated[Name, BeforeValidator(typed)]


class FigureSpec(Spec):
    type: Annotated[FigureType, BeforeValidator(field_name)] = Field(description="Which figure.")
    name: Name | None = Field(None, description="Default: the type.")
    positive: Label | None = Field(
        None, description="For f1, precision and recall: the label that they are about."
    )
    scorer: Name | None = Field(
        None, description="The one that reads the label. Default: the first that can."
    )
    expected: Label | None = Field(None, description="The right label, if that scorer is of type python.")

    @model_validator(mode="before")
    @classmethod
    def _reads_a_type_alone(cls, value: Any) -> Any:
        return {"type": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _names_a_label_if_it_is_about_one(self) -> Self:
        is_an_average = "_" in self.type
        if is_an_average and self.positive is not None:
            raise ValueError(f"{self.type} averages over all labels; remove `positive`")
        if not is_an_average and self.positive is None:
            raise ValueError(
                f"{self.type} is about one label; name it as `positive`, or use macro_{self.type}"
            )
        return self


AnyFigure = Annotated[FigureSpec, AlsoWritten({"type": "string"})]


@dataclass(frozen=True)
class Figure:
    """One task's part in a figure. No cell's hash covers it, so adding one repeats neither a call nor a grade."""

    name: str
    type: FigureType
    scorer: str
    expected: str
    positive: str | None = None

    @property
    def method(self) -> str:
        average, _, measure = self.type.rpartition("_")
        noun = "F1" if measure == "f1" else measure.capitalize()
        how = {
            "macro": "of each expected label, averaged evenly",
            "weighted": "of each expected label, averaged by its number of tasks",
            "": f'of the label "{self.positive}"',
        }[average]
        return f'{noun} {how}, over all cells, from what the scorer "{self.scorer}" read.'
