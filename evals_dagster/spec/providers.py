"""models.yaml: who serves which model, and which runner drives it."""

import re
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    Field,
    JsonValue,
    PrivateAttr,
    SerializeAsAny,
    field_validator,
)

from evals_dagster.spec.api_keys import ApiKey, Header, TextOrEnv
from evals_dagster.spec.fields import (
    Keyword,
    Name,
    OneOrMore,
    SchemaVersion,
    Settings,
    Spec,
    Thinking,
    repeated,
)
from evals_dagster.spec.prices import Price
from evals_dagster.spec.yaml_reader import KeyPath

if TYPE_CHECKING:
    from evals_dagster.spec.agents import Agent
    from evals_dagster.spec.document import Document
    from evals_dagster.spec.task import Task

Faults = Iterator[tuple[KeyPath, str]]
"""Each is a key and what is wrong with it."""
Api = Literal["openai-completions", "openai-responses", "anthropic-messages", "openai-transcriptions"]
_CHARACTERS_PER_TOKEN = 3
MODEL_KEYS = frozenset({"context_window", "max_tokens", "reasoning", "sampling", "thinking_levels"})
CALL_KEYS = MODEL_KEYS | {
    "api",
    "api_key",
    "base_url",
    "compat",
    "headers",
    "request_timeout_seconds",
    "retries",
}
"""What a runner uses if the harness makes its calls to a model."""
_ALWAYS_USED = {
    "runner",
    "concurrency",
    "models",
    "base_url_container",
    "id",
    "name",
    "price",
    "input",
    "tools",
}


class Model(Spec):
    id: Name = Field(description="Sent to the provider.")
    name: str | None = Field(None, description="Its full name.")
    reasoning: bool | None = Field(None, description="False if the model cannot think: no level is sent.")
    context_window: int | None = Field(None, gt=0, description="The tokens that it can hold.")
    max_tokens: int | None = Field(None, gt=0, description="The longest reply to one call.")
    sampling: Settings = Field({}, description="Sent with every call, such as temperature and top_p.")
    thinking_levels: dict[Thinking, str] = Field({}, description="The provider's own name for a level.")
    price: Price | None = Field(
        None, description="US dollars for a million tokens. Without it, cost is unknown."
    )
    source: str | None = Field(None, description="Runner local: a Hugging Face id or path. Default: the id.")
    tools: bool | None = Field(
        None, description="False puts tools in the prompt. Default: false for runner local, else true."
    )
    input: OneOrMore[Annotated[Literal["text", "image", "pdf", "audio"], Keyword]] = Field(
        ["text"], description="What it takes. If given, a task with anything else is refused."
    )
    _listed_window: int | None = PrivateAttr(None)

    @property
    def window(self) -> int | None:
        """Its `context_window`, or else what a library lists, which no hash covers."""
        return self.context_window or self._listed_window

    def room_for_text(self, reserved_tokens: int) -> int:
        """About how many characters its window holds beside these tokens and its reply. At least 200."""
        if self.window is None:
            return sys.maxsize
        tokens = self.window - min(self.max_tokens or 0, self.window // 2) - reserved_tokens
        return max(200, tokens * _CHARACTERS_PER_TOKEN)

    def with_listed(self, price: Price | None, window: int | None) -> Self:
        model = self.model_copy(update={"price": price})
        model._listed_window = window
        return model

    @property
    def most_repetitions(self) -> int | None:
        """For one whose answers are recorded."""
        return None

    def refuses(self, needed: str) -> bool:
        """A model whose `input` is not given is taken to accept anything."""
        return "input" in self.model_fields_set and needed not in self.input


class ShellOptions(Spec):
    commands: Literal["tools", "text"] | None = Field(
        None,
        description="As tool calls, or as code blocks until DONE. Default: tools, or text for a local model.",
    )
    command_seconds: float = Field(300, gt=0, description="A command is then killed.")
    output_characters: int = Field(10_000, ge=100, description="How much the model sees of each output.")


class Provider(Spec):
    """The keys that any runner accepts. A built-in runner's subclass adds its own, and the rules for them."""

    used_keys: ClassVar[frozenset[str] | None] = None
    """Which of these and of a model's it acts on. None if that is unknown, as for a plugin."""
    is_an_application: ClassVar[bool] = False
    is_recorded: ClassVar[bool] = False
    """Whether its attempts were made elsewhere, each as a whole."""
    lends_its_program: ClassVar[bool] = False
    """Whether its agent is a program in an image, which can run in a task's own image."""
    always_uses_tools: ClassVar[bool] = False
    guesses_reply_limit: ClassVar[bool] = False
    """Whether its program asks for a reply length of its own choosing, for a model that states none."""

    runner: Annotated[str, Keyword] = Field("pi-container", description="What makes an attempt.")
    api: Annotated[Api, Keyword] = Field("openai-completions", description="The protocol that it speaks.")
    base_url: str | None = Field(None, description="As the harness reaches it.")
    base_url_container: str | None = Field(None, description="Accepted and unused: the gateway needs none.")
    api_key: ApiKey | None = Field(None, description="One of its first four keys.")
    compat: Settings = Field(
        {},
        description="Set to false what it lacks: supportsReasoningEffort, supportsUsageInStreaming, "
        "supportsPromptCaching. supportsJsonSchema: true holds judges to a schema, and false refuses "
        "output_schema. Also thinkingFormat and maxTokensField. Pi gets all of it.",
    )
    concurrency: int = Field(4, ge=1, le=2000, description="Calls in flight, for each process.")
    retries: int = Field(8, ge=0, le=50, description="How often a failed call is tried again.")
    request_timeout_seconds: float = Field(600, gt=0, description="A call silent for this long is retried.")
    stream: bool = Field(False, description="Ask for streamed replies, which tell a stall from a slow model.")
    command: OneOrMore[str] = Field([], description="Runners command and claude-cli: the program to start.")
    image: str | None = Field(None, description="Holds the agent. Default: the experiment's image.")
    env: dict[str, TextOrEnv] = Field(
        {}, description="Variables for the agent. Runner claude-cli also takes {env: NAME}."
    )
    allow_shell: bool = Field(False, description="Runner claude-cli: let the agent use the host's shell.")
    options: Settings = Field({}, description="Settings of a runner from another package.")
    models: list[Model] = Field(min_length=1, description="Those that it serves.")
    headers: dict[Header, TextOrEnv] = Field(
        {}, exclude=True, repr=False, description="Sent with every call. Never recorded."
    )
    _origin: tuple[Path, str] = PrivateAttr((Path(), "models.yaml"))
    _places: Mapping[str, str] = PrivateAttr({})
    _socket: str | None = PrivateAttr(None)

    @property
    def socket(self) -> str | None:
        """The Unix socket of a server that the harness has started for it."""
        return self._socket

    def served_at(self, socket: str) -> Self:
        provider = self.model_copy(update={"base_url": "http://localhost/v1"})
        provider._socket = socket
        return provider

    @property
    def origin(self) -> tuple[Path, str]:
        """The directory of the file that defines it, and the line there."""
        return self._origin

    def defined_at(self, directory: Path, place: str, places: Mapping[str, str] | None = None) -> Self:
        """`places` are those of its keys."""
        provider = self.model_copy()
        provider._origin, provider._places = (directory, place), places or {}
        return provider

    def place_of(self, key: str) -> str:
        return self._places.get(key, self._origin[1])

    @classmethod
    def own_keys(cls) -> set[str]:
        return cls.model_fields.keys() - Provider.model_fields.keys()

    def uses(self, key: str) -> bool:
        return self.used_keys is None or key in {*self.used_keys, *self.own_keys(), *_ALWAYS_USED}

    def for_runner(self, runner: str, settings: "type[Provider]") -> "Provider":
        """The same models at the same address, without the keys that describe its own runner's program."""
        shared = Provider.model_fields.keys() - {"image", "command", "env", "allow_shell", "options"}
        values: dict[str, Any] = {key: getattr(self, key) for key in shared & self.model_fields_set}
        values["runner"] = runner
        return settings.model_construct(**values).defined_at(*self._origin, self._places)

    def with_program(self, program: Mapping[str, Any]) -> Self:
        """With an agent's keys over its own."""
        return self.model_copy(update={**program, "env": self.env | program.get("env", {})})

    # What shared code asks of a runner. The defaults are for one that has no rule of its own.

    @property
    def is_local(self) -> bool:
        """Whether the harness loads its models itself."""
        return False

    @property
    def is_called_afresh(self) -> bool:
        """Whether nothing says that yesterday's answer would still be given."""
        return False

    def resolved(self, document: "Document", at: KeyPath) -> Self:
        """With what its keys refer to looked up. Raises UsageError."""
        return self

    def faults(self, model: Model) -> Faults:
        """What it would ignore, though the user believed that it had been sent."""
        if self.api_key and self.api_key.aws and not CALL_KEYS.issubset(self.used_keys or ()):
            yield (
                ("api_key", "aws"),
                f"the runner {self.runner} cannot sign its calls; use api, or give a key",
            )
        if self.options and not self.uses("options"):
            remedy = "put what each call should carry under the model's `sampling`"
            yield ("options", next(iter(self.options))), f"the runner {self.runner} has no options; {remedy}"

    def agent_faults(self, agent: "Agent") -> Faults:
        yield from ()

    def task_fault(self, model: Model, task: "Task") -> str | None:
        return None

    def doubts(self) -> Iterator[str]:
        yield from ()

    def thinking_sent(self, model: Model, level: Thinking) -> str:
        """Equal for levels that send the same request, and `{}` if nothing is sent."""
        return "{}" if self.is_local else level

    def urls(self) -> list[str]:
        """Any of them may hold a key."""
        return [self.base_url or ""]

    def fingerprint_parts(self, code_digest: Callable[[str], str | None]) -> list[object]:
        """What can change a reply and is in no hash. A part is None if this machine cannot tell it."""
        return []

    def check_loads(self, name: str) -> None:
        """For `evals validate`: imports the user's code that it runs."""

    def host_program(self) -> tuple[str, str] | None:
        """For `evals doctor`: what it starts on this machine, and the command that installs that."""
        return None

    @field_validator("base_url")
    @classmethod
    def _is_a_plain_url(cls, url: str | None) -> str | None:
        if url is not None and not re.fullmatch(
            r"https?://[^\s/@?#]+(/[^\s#]*)?", url.strip(), re.IGNORECASE
        ):
            raise ValueError("write a URL such as http://localhost:11434/v1, and any key under api_key")
        return url and url.strip()

    @field_validator("compat")
    @classmethod
    def _has_real_booleans(cls, compat: dict[str, JsonValue]) -> dict[str, JsonValue]:
        for key, value in compat.items():
            if key.startswith("supports") and not isinstance(value, bool):
                raise ValueError(f"{key} takes true or false")
            least = {"maxUploadBytes": 50_000, "maxAudioSeconds": 10}.get(key)
            if least and not (type(value) is int and value >= least):
                raise ValueError(f"{key} takes a whole number, of {least} or more")
        return compat

    @field_validator("models")
    @classmethod
    def _lists_each_model_once(cls, models: list[Model]) -> list[Model]:
        if name := repeated(model.id for model in models):
            raise ValueError(f'"{name}" is listed twice; keep one')
        return models


class Providers(Spec):
    schema_version: SchemaVersion = 2
    providers: dict[Name, dict[str, Any]] = Field(description="Each is read by its runner's settings model.")


class Endpoint(Spec):
    """One model of one provider: what `provider/model` resolves to."""

    provider_name: str
    provider: SerializeAsAny[Provider]
    model: SerializeAsAny[Model]
    in_container: bool = False
    weights: str | None = Field(None, description="The digest of a model that is read from a path.")
    program: str = Field("", description="Tells apart the programs that agents put in its provider's place.")
    fingerprint: str | None = Field(
        None,
        description="Covers what can change a reply and is in no hash, such as a header that picks the model.",
    )

    @property
    def name(self) -> str:
        return f"{self.provider_name}/{self.model.id}"

    @property
    def fingerprints(self) -> dict[str, str]:
        return {} if self.fingerprint is None else {self.name: self.fingerprint}

    @property
    def address(self) -> str | None:
        """The base URL without its query, which can hold a key."""
        return self.provider.base_url and self.provider.base_url.partition("?")[0]

    @property
    def is_an_application(self) -> bool:
        return self.provider.is_an_application

    @property
    def is_called_afresh(self) -> bool:
        return self.provider.is_called_afresh

    def behaviour(self) -> dict[str, object]:
        """The settings that can change a reply. Defaults are left out, so that new keys change no hash."""
        provider_keys = {"runner", "api", "compat", "image", "env", "allow_shell", "options"}
        provider_keys |= self.provider.own_keys()
        model_keys = {
            "id",
            "reasoning",
            "context_window",
            "max_tokens",
            "sampling",
            "thinking_levels",
            "tools",
        }
        model_keys |= type(self.model).model_fields.keys() - {*Model.model_fields, "repetitions"}
        # A program on the host and weights on disk are named by paths, which differ between machines.
        provider_keys |= {"command"} if self.in_container else set()
        model_keys |= set() if self.weights else {"source"}
        return {
            "provider": self.provider.model_dump(mode="json", include=provider_keys, exclude_defaults=True),
            "model": self.model.model_dump(mode="json", include=model_keys, exclude_defaults=True),
            "weights": self.weights,
        }
