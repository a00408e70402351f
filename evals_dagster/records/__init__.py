"""The records of a run, as they are stored. Later versions must keep reading them."""

from evals_dagster.records.fields import optional
from evals_dagster.records.grades import Check, FailureClass, Grade, Measure, Outcome, Score, Scored, Status
from evals_dagster.records.labels import Label, LabelRater, LabelSource, LabelValue, RaterKind
from evals_dagster.records.replies import AgentStatus, Reply
from evals_dagster.records.results import (
    ContainerInfo,
    Execution,
    ExperimentInfo,
    Result,
    Session,
    VariantInfo,
)
from evals_dagster.records.runs import Address, Invocation, Reuse, RunInfo, UnfinishedWork
from evals_dagster.records.usage import Usage, total_cost
from evals_dagster.records.votes import (
    Choice,
    Comparison,
    JudgeInfo,
    Pick,
    Preference,
    Presentation,
    RaterInfo,
    Side,
    Verdict,
)
from evals_dagster.spec.fields import Record, Text
from evals_dagster.spec.messages import Message

__all__ = [
    "Address",
    "AgentStatus",
    "Check",
    "Choice",
    "Comparison",
    "ContainerInfo",
    "Execution",
    "ExperimentInfo",
    "FailureClass",
    "Grade",
    "Invocation",
    "JudgeInfo",
    "Label",
    "LabelRater",
    "LabelSource",
    "LabelValue",
    "Measure",
    "Message",
    "Outcome",
    "Pick",
    "Preference",
    "Presentation",
    "RaterInfo",
    "RaterKind",
    "Record",
    "Reply",
    "Result",
    "Reuse",
    "RunInfo",
    "Score",
    "Scored",
    "Session",
    "Side",
    "Status",
    "Text",
    "UnfinishedWork",
    "Usage",
    "VariantInfo",
    "Verdict",
    "optional",
    "total_cost",
]
