"""Scorers `any_of`, `all_of` and `mean_of`, which make one verdict of several."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, JsonValue, model_serializer

from evals_dagster import extras
from evals_dagster.errors import UsageError
from evals_dagster.records import Check
from evals_dagster.scorers.base import SCORERS, Grading, ScorerType
from evals_dagster.scorers.excerpts import Extract
from evals_dagster.scorers.feedback import Unfinished, reaches, shortened
from evals_dagster.scorers.grade import check_by
from evals_dagster.scorers.match import Match
from evals_dagster.spec.fields import Spec, field_name
from evals_dagster.spec.files import NO_FILES, Tree
from evals_dagster.spec.providers import Endpoint
from evals_dagster.spec.task import Answer, Scorer, Task

_FIRST_APPLIED: dict[type[ScorerType], int] = {Match: 2}
"""The versions that any_of began with, where those were not 1."""


def _first_version(rule: ScorerType) -> int:
    return _FIRST_APPLIED.get(type(rule), 1)


class Member(Spec):
    """One of the scorers that are combined. In a file, its rule's keys stand beside the others."""

    rule: ScorerType
    negate: bool = False
    extract: Extract | None = None
    weight: float = Field(1, ge=0)

    @model_serializer
    def as_written(self) -> dict[str, Any]:
        keys = self.rule.model_dump(mode="json", exclude_defaults=True) | {"type": self.rule.type}
        if self.negate:
            keys["negate"] = True
        if self.extract:
            keys["extract"] = self.extract.model_dump(exclude_none=True)
        if self.weight != 1:
            keys["weight"] = self.weight
        return keys

    def describe(self) -> str:
        return f"{'not ' if self.negate else ''}{self.rule.type}: {self.rule.describe()}"


def _member(given: Any) -> dict[str, Any]:
    keys = {field_name(key): value for key, value in given.items()} if isinstance(given, dict) else {}
    if "type" not in keys:
        raise ValueError("write a scorer, as in {type: contains, expected: Oslo}")
    try:
        kind = SCORERS.load(str(keys["type"]).strip().lower())
    except UsageError as error:
        raise ValueError(str(error)) from None
    if kind.needs_sandbox or not kind.repeatable:
        raise ValueError(f"{keys['type']} runs code, so it cannot be combined; list it by itself")
    common = {"negate", "extract", "weight"} & keys.keys() - kind.__pydantic_fields__.keys()
    rule = kind.model_validate({key: value for key, value in keys.items() if key not in common})
    return {"rule": rule} | {key: keys[key] for key in common}


class Combination(ScorerType):
    scorers: list[Annotated[Member, BeforeValidator(_member, json_schema_input_type=dict[str, Any])]] = Field(
        min_length=1, description="Any that run no code."
    )

    @classmethod
    def _rules_in(cls, settings: Mapping[str, Any]) -> list[ScorerType]:
        return [member.rule for member in cls.model_validate(settings).scorers]

    @classmethod
    def version_for(cls, settings: Mapping[str, Any]) -> int:
        """It rises whenever that of a member does."""
        return cls.version + sum(
            rule.version_for(rule.settings()) - _first_version(rule) for rule in cls._rules_in(settings)
        )

    @classmethod
    def can_apply(cls, version: int, settings: Mapping[str, Any]) -> bool:
        """A sum tells the versions of the members only where all are the first, or all are the latest."""
        if version != cls.version:
            return version == cls.version_for(settings)
        return all(rule.can_apply(_first_version(rule), rule.settings()) for rule in cls._rules_in(settings))

    @classmethod
    def extra_for(cls, scorer: Scorer) -> str | None:
        try:
            rules = cls._rules_in(scorer.settings)
        except ValueError:
            return None
        needed = (rule.extra_for(Scorer(rule.settings())) for rule in rules)
        return next(filter(extras.missing_from, needed), None)

    def settings(self) -> dict[str, JsonValue]:
        return {"scorers": [member.as_written() for member in self.scorers]}

    def read_files(self, task: Task, directory: Path) -> Tree:
        if not isinstance(self, MeanOf) and any(member.weight != 1 for member in self.scorers):
            raise UsageError("weight applies only under type mean_of; remove it")
        files = NO_FILES
        for index, member in enumerate(self.scorers):
            extras.require(member.rule.needs_extra)
            files |= member.rule.read_files(task, directory).under(str(index))
        return files

    def models(self) -> set[str]:
        return {name for member in self.scorers for name in member.rule.models()}

    def check_models(self, endpoints: Mapping[str, Endpoint]) -> None:
        for member in self.scorers:
            member.rule.check_models(endpoints)

    async def score(self, answer: Answer, grading: Grading) -> Check:
        checks = []
        for index, member in enumerate(self.scorers):
            paths = ((path.partition("/"), file) for path, file in grading.scorer.files.files.items())
            files = Tree({name: file for (own, _, name), file in paths if own == str(index)})
            scorer = replace(
                member.rule.bound(grading.task, files),
                negate=member.negate,
                extract=member.extract.model_dump(exclude_none=True) if member.extract else None,
            )
            if grading.scorer.version == self.version:
                scorer = replace(scorer, version=_first_version(member.rule))
            checks.append(await check_by(replace(grading, scorer=scorer), answer))
        return self._combined(checks)

    @abstractmethod
    def _combined(self, checks: list[Check]) -> Check: ...

    def _verdict(self, checks: list[Check], passed: bool, score: float, is_undecided: bool) -> Check:
        """It shows what the first member that failed had compared."""
        shown = next((check for check in checks if not check.passed), checks[0])
        reasons = (
            f"{member.rule.type}: {check.reason or check.output}"
            for member, check in zip(self.scorers, checks, strict=True)
        )
        return (Unfinished if is_undecided else Check)(
            passed=passed,
            score=score,
            output="Passed." if passed else shown.output,
            reason=shortened("\n".join(reasons)),
            read=shown.read,
            expected=shown.expected,
        )


class AnyOf(Combination):
    """One of its scorers passes."""

    def describe(self) -> str:
        return "\nor\n".join(member.describe() for member in self.scorers)

    def _combined(self, checks: list[Check]) -> Check:
        # Unless one passes, a member that could not finish leaves the whole undecided.
        return max(
            checks,
            key=lambda check: (check.passed, not check.loaded, isinstance(check, Unfinished), check.score),
        )


class AllOf(Combination):
    """All of its scorers pass."""

    def describe(self) -> str:
        return "\nand\n".join(member.describe() for member in self.scorers)

    def _combined(self, checks: list[Check]) -> Check:
        failed = [check for check in checks if not check.passed]
        is_undecided = bool(failed) and all(isinstance(check, Unfinished) for check in failed)
        return self._verdict(checks, not failed, fmean(check.score for check in checks), is_undecided)


class MeanOf(Combination):
    """The mean of its scorers, each with an optional `weight`, is high enough."""

    threshold: float = Field(ge=0, le=1, description="The least weighted mean of the scores that passes.")

    def settings(self) -> dict[str, JsonValue]:
        return super().settings() | {"threshold": self.threshold}

    def read_files(self, task: Task, directory: Path) -> Tree:
        if not any(member.weight for member in self.scorers):
            raise UsageError("every weight is 0; give one of the scorers a weight")
        return super().read_files(task, directory)

    def describe(self) -> str:
        members = (f"{member.describe()} (weight {member.weight:g})" for member in self.scorers)
        return "\n".join([f"A mean of at least {self.threshold:g} over", *members])

    def _combined(self, checks: list[Check]) -> Check:
        mean = min(fmean([check.score for check in checks], [each.weight for each in self.scorers]), 1)
        passed = reaches(mean, self.threshold)
        is_undecided = not passed and any(isinstance(check, Unfinished) for check in checks)
        return self._verdict(checks, passed, mean, is_undecided)
