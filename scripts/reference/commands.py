"""The page of commands, from their own help."""

import inspect
import re
from collections import defaultdict
from collections.abc import Iterator

import click

from evals_dagster.cli import JOBS, main

_RANGE = re.compile(r"  \[[\d<>=x.]+\]|; [\d<>=x.]+(?=\])")
_SHARED_FROM = 3
"""An option of this many commands is described once."""


def commands_page() -> Iterator[str]:
    context = click.Context(main)
    jobs = {
        job: dict(each for name in names for each in _leaves(name, main.get_command(context, name)))
        for job, names in JOBS.items()
    }
    users = defaultdict(list)
    for commands in jobs.values():
        for name, command in commands.items():
            for line in _options(command):
                users[line].append(name)
    shared = {line: names for line, names in users.items() if len(names) >= _SHARED_FROM}
    yield "# Commands"
    yield (
        "`EXPERIMENT` is an experiment's file, directory or id. "
        "[The command line](cli.md) has the variables and exit codes."
    )
    for job, commands in jobs.items():
        yield f"## {job}"
        for name, command in commands.items():
            arguments = [each for each in command.params if isinstance(each, click.Argument)]
            usage = ["evals", name, *(each.make_metavar(context) for each in arguments)]
            yield f"### evals {name}"
            yield f"`{' '.join(usage)}`: " + inspect.cleandoc(command.help or "").replace("\b\n", "")
            yield "\n".join(f"- {line}" for line in _options(command) if line not in shared)
    yield "## Options of several commands"
    by_commands = defaultdict(list)
    for line, names in shared.items():
        by_commands[", ".join(f"`{name}`" for name in names)].append(f"- {line}")
    for names, lines in by_commands.items():
        yield f"For {names}:"
        yield "\n".join(lines)


def _leaves(name: str, command: click.Command) -> Iterator[tuple[str, click.Command]]:
    if isinstance(command, click.Group):
        for child_name, child in command.commands.items():
            yield from _leaves(f"{name} {child_name}", child)
    else:
        yield name, command


def _options(command: click.Command) -> Iterator[str]:
    context = click.Context(command)
    for option in command.params:
        if isinstance(option, click.Option) and (record := option.get_help_record(context)):
            yield f"`{record[0].replace('INTEGER RANGE', 'N')}`: {_RANGE.sub('', record[1]).replace('  [', ' [')}"
