"""Resolves `provider/model` names against a models.yaml."""

import hashlib
from collections.abc import Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import TypeVar

from evals_dagster.errors import UsageError, suggest
from evals_dagster.functions.source_files import code_digest
from evals_dagster.models.keys import routing_headers
from evals_dagster.models.known_secrets import secrets_in_environment, secrets_of
from evals_dagster.planning.well_known import WELL_KNOWN, well_known_provider
from evals_dagster.redaction import remember
from evals_dagster.runners.base import RunnerType
from evals_dagster.runners.registry import RUNNERS, settings_model, settings_model_for
from evals_dagster.spec.digest import digest_of, short
from evals_dagster.spec.document import Document
from evals_dagster.spec.fields import field_name
from evals_dagster.spec.prices import Price, Rates
from evals_dagster.spec.providers import Endpoint, Faults, Model, Provider, Providers

AnyRates = TypeVar("AnyRates", bound=Rates)


class Catalog:
    def __init__(
        self,
        source: Path | Document,
        functions: Mapping[str, Provider] | None = None,
        project_file: Path | None = None,
    ) -> None:
        """`functions` are those of the running program, by provider/model, each with a provider of its own.

        `project_file` is read only for a provider that `source` lacks.
        """
        self._project_file = project_file
        self._document = source if isinstance(source, Document) else Document.read(source)
        self._functions = functions or {}
        self._providers = read_providers(self._document)
        self._code: dict[str, str | None] = {}
        self.secrets = secrets_of(self._providers.values())
        remember([*self.secrets, *secrets_in_environment()])

    @cached_property
    def _of_project(self) -> "Catalog | None":
        if not (self._project_file and self._project_file.exists()):
            return None
        catalog = Catalog(self._project_file)
        self.secrets |= catalog.secrets
        return catalog

    def endpoint(self, name: str) -> Endpoint:
        provider_name, slash, model_id = name.partition("/")
        if not slash:
            every = (f"{key}/{model.id}" for key, entry in self._providers.items() for model in entry.models)
            raise UsageError(f'"{name}" is not of the form provider/model; {suggest(name, every)}')
        provider = self._functions.get(name) or self._providers.get(provider_name)
        inherited = self._of_project._providers if provider is None and self._of_project else {}
        if provider_name in inherited and self._of_project:
            return self._of_project.endpoint(name)
        if provider is None and (provider := well_known_provider(provider_name, model_id)):
            remember(secrets := secrets_of([provider]))
            self.secrets |= secrets
        if provider is None:
            hint = suggest(provider_name, self._providers | inherited or WELL_KNOWN)
            raise UsageError(f'no provider "{provider_name}"; {hint}')
        models = {model.id: model for model in provider.models}
        if (model := models.get(model_id)) is None:
            raise UsageError(
                f'no model "{model_id}" under provider "{provider_name}"; {suggest(model_id, models)} '
                f"(to use a new model, add {{id: {model_id}}} to that provider's `models`)"
            )
        with self._document.blame("providers", provider_name, "runner"):
            runner = RUNNERS.load(provider.runner)
        for keys, problem in faults_of(provider, model, runner):
            raise self._document.error(("providers", provider_name, *keys), problem)
        if {"image", "pdf"} & set(model.input) and not runner.takes_attachments:
            at = ("providers", provider_name, "models", provider.models.index(model), "input")
            raise self._document.error(
                at, f"the runner {provider.runner} cannot send pictures or PDFs; use api"
            )
        provider = provider.resolved(self._document, ("providers", provider_name))
        if model.price and "claude" in model.id.lower():
            model = model.model_copy(update={"price": _with_claudes_cache_rates(model.price)})
        weights = None
        if provider.is_local and (path := self._weights_path(model)):
            model, weights = model.model_copy(update={"source": str(path)}), _digest_of_weights(path)
        return Endpoint(
            provider_name=provider_name,
            provider=provider,
            model=model,
            in_container=runner.in_container,
            weights=weights,
            program=model_id if name in self._functions else "",
            fingerprint=self._fingerprint(provider_name, provider, runner),
        )

    def _fingerprint(self, name: str, provider: Provider, runner: RunnerType) -> str | None:
        """None if this machine cannot tell, as in a job that only grades and lacks the application."""
        parts = provider.fingerprint_parts(partial(self._code_digest, name, provider))
        if not runner.path.startswith("evals_dagster."):
            parts.append(self._code_digest(name, provider, runner.path))
        return short(digest_of(routing_headers(provider), *parts), 16) if all(parts) else None

    def _code_digest(self, name: str, provider: Provider, use: str) -> str | None:
        if use not in self._code:
            with self._document.blame("providers", name, "use" if provider.is_an_application else "runner"):
                self._code[use] = code_digest(provider.origin[0], use)
        return self._code[use]

    def _weights_path(self, model: Model) -> Path | None:
        path = self._document.path.parent / Path(model.source or model.id).expanduser()
        return path.resolve() if path.exists() else None


def read_providers(document: Document) -> dict[str, Provider]:
    """Each by the settings model of its runner."""
    providers = {}
    for name, entry in document.parse(Providers).providers.items():
        at, settings = ("providers", name), settings_model_for(entry)
        for key in (key for key in entry if field_name(key) not in settings.model_fields):
            if owners := [
                each for each in RUNNERS.built_in if field_name(key) in settings_model(each).own_keys()
            ]:
                raise document.error(
                    (*at, key), f"this runner has no such key; it is for {' or '.join(owners)}"
                )
        places = {field_name(key): document.place(*at, key) for key in entry}
        provider = document.parse_part(settings, entry, at)
        providers[name] = provider.defined_at(document.path.parent.absolute(), document.place(*at), places)
    return providers


def faults_of(provider: Provider, model: Model, runner: RunnerType) -> Faults:
    """What the runner lacks, and what it would ignore though the user believed that it had been sent."""
    subject = f"the runner {provider.runner}"
    for key in runner.required_keys:
        if not getattr(provider, key, None):
            yield (key,), f"missing; {subject} needs this key"
    yield from provider.faults(model)
    for variable, value in provider.env.items():
        if runner.in_container and not isinstance(value, str):
            yield (
                ("env", variable),
                "environment variables are not passed into containers; write the value itself",
            )
    speaks_chat = runner.in_container and provider.api == "openai-completions"
    if model.tools is False and runner.has_tools and not speaks_chat:
        problem = "an agent's tools can go in the prompt only from a container, over openai-completions"
        yield ("models", [each.id for each in provider.models].index(model.id), "tools"), problem


def _with_claudes_cache_rates(rates: AnyRates) -> AnyRates:
    """Where the entry gives none: a write costs a quarter more than fresh input, and a read a tenth of it."""
    usual: dict[str, object] = {"cache_read": 0.1 * rates.input, "cache_write": 1.25 * rates.input}
    filled = {key: rate for key, rate in usual.items() if getattr(rates, key) is None}
    if isinstance(rates, Price) and rates.long_prompt:
        filled["long_prompt"] = _with_claudes_cache_rates(rates.long_prompt)
    return rates.model_copy(update=filled)


def _digest_of_weights(path: Path) -> str:
    digests = []
    for file in sorted(path.iterdir()) if path.is_dir() else [path]:
        if file.is_file() and not file.name.startswith("."):
            with file.open("rb") as content:
                digests.append(hashlib.file_digest(content, "sha256").hexdigest())
    return digest_of(digests)
