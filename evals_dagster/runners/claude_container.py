"""Runner `claude-container`: Claude Code in a container, where the gateway holds the key."""

import json
from collections.abc import Iterable

from evals_dagster import limits
from evals_dagster.models.gateway.server import PLACEHOLDER_KEY
from evals_dagster.models.request import Request
from evals_dagster.runners.claude_container_settings import CLAUDE_TOOLS
from evals_dagster.runners.claude_output import read_report
from evals_dagster.runners.contained import ContainedRunner
from evals_dagster.runners.launch import AgentFailed, AgentPaths, Launch

_FLAGS = (
    *("-p", "--output-format", "json", "--no-session-persistence", "--strict-mcp-config"),
    # The container confines it, and nobody is there to be asked.
    *("--permission-mode", "bypassPermissions"),
)
_ENV = {
    "ANTHROPIC_API_KEY": PLACEHOLDER_KEY,
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
    "ENABLE_TOOL_SEARCH": "false",
    # It refuses to bypass its permissions as root, unless it is told of its sandbox.
    "IS_SANDBOX": "1",
    # Retries and timeouts are the gateway's work.
    "CLAUDE_CODE_MAX_RETRIES": "0",
    "API_TIMEOUT_MS": str(2**31 - 1),
}
# It would call other models for small jobs and for subagents, which the gateway refuses.
_MODELS = (
    *(f"ANTHROPIC_DEFAULT_{family}_MODEL" for family in ("HAIKU", "SONNET", "OPUS")),
    "CLAUDE_CODE_SUBAGENT_MODEL",
)
_PACKING = """
claude=$(command -v claude) || { echo "it has no claude on PATH; see docs/reference/runners.md"; exit 1; }
mkdir -p /opt/agent/bin
[ "$claude" = /opt/agent/bin/claude ] || cp -L "$claude" /opt/agent/bin/claude
"""


class ClaudeContainerRunner(ContainedRunner):
    packing = _PACKING

    def servers(self, request: Request) -> Iterable[str]:
        return request.equipment.mcp

    def launch(self, request: Request, paths: AgentPaths) -> Launch:
        model, equipment = request.model, request.equipment
        command = [f"{paths.programs}claude", *_FLAGS, f"--model={model.id}", *_tools(request)]
        files = {"mcp.json": json.dumps({"mcpServers": equipment.mcp})}
        command += [f"--mcp-config={paths.directory}/mcp.json"]
        if request.instructions:
            files["instructions.md"] = request.instructions
            command += ["--append-system-prompt-file", f"{paths.directory}/instructions.md"]
        env = _ENV | dict.fromkeys(_MODELS, model.id) | {"ANTHROPIC_BASE_URL": paths.origin}
        env |= dict.fromkeys(("CLAUDE_CONFIG_DIR", "CLAUDE_CODE_TMPDIR"), paths.directory)
        if model.max_tokens:
            env["CLAUDE_CODE_MAX_OUTPUT_TOKENS"] = str(model.max_tokens)
        env |= {name: value for name, value in self._provider.env.items() if isinstance(value, str)}
        # Claude Code takes a leading slash for one of its own commands.
        guard = " " if request.prompt.startswith("/") else ""
        return Launch(command, env, guard + request.prompt, files, _Result())


def _tools(request: Request) -> list[str]:
    equipment = request.equipment
    if equipment.tools is None and request.environment:
        # WebSearch runs at the provider, which the gateway refuses.
        return [f"--disallowedTools=WebSearch{'' if request.network else ',WebFetch'}"]
    named = {*(equipment.tools or ()), *(["skill"] if equipment.skills.files else [])}
    return [f"--tools={','.join(tool for tool in CLAUDE_TOOLS if tool.lower() in named)}"]


class _Result:
    def __init__(self) -> None:
        self._printed = bytearray()

    def feed(self, chunk: bytes) -> None:
        if len(self._printed) <= 2 * limits.REPLY_BYTES:
            self._printed += chunk

    def answer(self, last_from_model: str) -> str:
        if (report := read_report(bytes(self._printed))) is None:
            raise AgentFailed("Claude Code printed no result")
        if report.reply.error:
            raise AgentFailed(f"Claude Code failed: {report.reply.error}")
        return report.reply.text
