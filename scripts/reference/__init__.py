"""Writes the manual's generated pages. `python -m scripts.reference` refreshes them, and a test compares them."""

from scripts.reference.commands import commands_page
from scripts.reference.keys import experiment_page, provider_page, scorer_page, task_page
from scripts.reference.python_api import python_page

_NOTICE = "<!-- Generated from the code by `python -m scripts.reference`. -->"


def pages() -> dict[str, str]:
    """By path in the repository."""
    written = {
        "commands": commands_page(),
        "experiment-keys": experiment_page(),
        "task-keys": task_page(),
        "scorer-keys": scorer_page(),
        "provider-keys": provider_page(),
        "python-api": python_page(),
    }
    return {
        f"docs/reference/{name}.md": "\n\n".join(filter(None, [*blocks, _NOTICE])) + "\n"
        for name, blocks in written.items()
    }
