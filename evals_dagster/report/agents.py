"""What tells the agents of an experiment apart."""

import json
from collections.abc import Mapping
from os.path import commonprefix

from pydantic import JsonValue

from evals_dagster.analysis.wording import shortened
from evals_dagster.report.model import AgentSetting, Reduction
from evals_dagster.report.tables import MOST_ROWS, Section, section, table
from evals_dagster.spec.agents import Agent, differences
from evals_dagster.spec.plan import Plan

_MOST_CHARACTERS = 400
_CONTEXT = 30


def agent_settings(plan: Plan) -> list[AgentSetting]:
    agents = {name: plan.agents.get(name, Agent()) for name in plan.experiment.matrix.agent}
    return [
        AgentSetting(setting=key, values=_told_apart(values))
        for key, values in sorted(differences(agents).items())
    ]


def _told_apart(values: Mapping[str, JsonValue]) -> dict[str, str | None]:
    texts = {
        name: value.strip()
        if isinstance(value, str)
        else json.dumps(value, ensure_ascii=False, sort_keys=True)
        for name, value in values.items()
        if value is not None
    }
    if len(set(texts.values())) > 1 and max(map(len, texts.values())) > _MOST_CHARACTERS:
        common = set.intersection(*(set(text.splitlines()) for text in texts.values()))
        own = {
            name: " … ".join(x for x in text.splitlines() if x not in common) for name, text in texts.items()
        }
        texts = own if any(own.values()) else texts
        if (alike := len(commonprefix(list(texts.values()))) - _CONTEXT) > 0:  # noqa: RUF071
            texts = {name: f"…{text[alike:]}" for name, text in texts.items()}
    return {name: shortened(texts[name], _MOST_CHARACTERS) if name in texts else None for name in values}


def agent_sections(reduction: Reduction) -> list[Section]:
    rows = ((each.setting, name, value) for each in reduction.agents for name, value in each.values.items())
    found = table(
        rows,
        {
            "Setting": lambda row: row[0],
            "Agent": lambda row: row[1],
            "Value": lambda row: "not set" if row[2] is None else row[2] or "only the shared lines",
        },
        most=MOST_ROWS,
    )
    lead = "Each setting in which they differ. In a long text, the lines that all share are left out."
    return section("agents", "What differs between the agents", lead, found)
