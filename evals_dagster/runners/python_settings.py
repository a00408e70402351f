"""The settings of the runner `python`."""

from collections.abc import Callable
from dataclasses import replace
from typing import Self

from pydantic import Field

from evals_dagster.functions.live import is_live
from evals_dagster.runners.application_settings import APPLICATION, ApplicationSettings
from evals_dagster.spec.document import Document
from evals_dagster.spec.fields import Name
from evals_dagster.spec.file_reader import read_bytes
from evals_dagster.spec.yaml_reader import KeyPath

RUNNER = replace(APPLICATION, path="evals_dagster.runners.python:PythonRunner", required_keys=("use",))


class Settings(ApplicationSettings):
    used_keys = frozenset({"sampling"})

    use: Name | None = Field(None, description="The function, as in app.py:answer.")

    def resolved(self, document: Document, at: KeyPath) -> Self:
        if self.use and (file := self.use.rpartition(":")[0] or self.use).endswith(".py"):
            with document.blame(*at, "use"):
                read_bytes(document.path.parent / file)
        return super().resolved(document, at)

    def fingerprint_parts(self, code_digest: Callable[[str], str | None]) -> list[object]:
        return [code_digest(self.use)] if self.use and not is_live(self.use) else []

    def check_loads(self, name: str) -> None:
        from evals_dagster.runners.python import load_application

        load_application(name, self).close()
