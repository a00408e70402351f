"""The `evals` command."""

import errno
import gc
import os
import signal
import sys
from typing import Any, NoReturn

import click

from evals_dagster import __version__
from evals_dagster.cli import collector
from evals_dagster.errors import EvalsError
from evals_dagster.plugins import load_object
from evals_dagster.printable import printable_lines
from evals_dagster.redaction import redact_output

# job: {name: (module, summary)}. A command's module is imported only when it runs, which keeps start-up short.
JOBS = {
    "Every day": {
        "init": ("init", "Write a small working project here."),
        "all": ("stages", "Run an experiment, and write its report and bundles."),
        "view": ("view", "Watch runs and read their cells, in the browser."),
        "compare": ("compare", "Compare two runs, or two versions of one."),
        "gate": ("gate", "Exit 0 only if a claim about the run holds."),
        "runs": ("runs", "List an experiment's runs, and plot their trend."),
    },
    "Check the scorer and the tasks": {
        "label": ("label", "Mark answers right or wrong, to check the scorers."),
        "explain": ("explain", "Have a model say why cells failed, and look for cheating."),
        "prefer": ("prefer", "Compare pairs of answers yourself, blind."),
        "tasks": ("tasks", "Verify or import tasks."),
    },
    "Before a run": {
        "import": ("importing", "Convert another tool's files or logs into an experiment."),
        "validate": ("inspect", "Check an experiment and every file that it refers to."),
        "matrix": ("inspect", "List an experiment's cells."),
        "estimate": ("estimate", "Forecast a run's tokens, cost and time."),
        "smoke": ("smoke", "Test a model's set-up with a few tiny real calls."),
        "doctor": ("doctor", "Show what is installed, and how to get the rest."),
        "image": ("image", "Build the container image that agents run in."),
    },
    "One stage at a time": {
        "run": ("stages", "Run the cells that are missing, stale or invalid."),
        "grade": ("stages", "Score stored answers, without running their agents again."),
        "judge": ("stages", "Have the judge models compare pairs of answers, blind."),
        "reduce": ("stages", "Write the reports."),
        "bundle": ("stages", "Pack a run into archives that anyone can verify."),
    },
    "Use the results elsewhere": {
        "query": ("query", "Run SQL over the cells, verdicts and preferences."),
        "export": ("export", "Write trajectories in Harbor's format, ATIF."),
        "copy": ("copy", "Copy a run between a directory and a bucket."),
        "merge": ("merge", "Build one run from bundles that were made elsewhere."),
    },
    "Publish": {
        "lock": ("lock", "Preregister an experiment: fix its design before it runs."),
        "keygen": ("keygen", "Make a key pair to sign bundles with."),
        "verify": ("verify", "Check a run's bundles, without its project."),
    },
    "Dagster": {
        "ui": ("deployment", "Start Dagster's UI and daemon."),
        "submit": ("deployment", "Queue an experiment on Dagster's daemon, in shards."),
        "lineage": ("lineage", "Show what produced a cell, a verdict or the report."),
        "restore": ("deployment", "Rebuild Dagster's records from the files."),
    },
}
COMMANDS = {name: command for commands in JOBS.values() for name, command in commands.items()}
_RUNNING_CELLS = ("all", "run")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> Any:
        if cmd_name not in COMMANDS:
            return None
        # `all` is a builtin and `import` a keyword, so their functions have other names.
        function = {"all": "everything", "import": "import_"}.get(cmd_name, cmd_name)
        return load_object(f"{__name__}.{COMMANDS[cmd_name][0]}:{function}")

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if ctx.obj is None and args and args[0] in _RUNNING_CELLS:
            from evals_dagster.cli.early_recorder import start_recorder_early

            start_recorder_early(ctx)
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, COMMANDS))
        for job, commands in JOBS.items():
            with formatter.section(job):
                formatter.write_dl([(name.ljust(width), summary) for name, (_, summary) in commands.items()])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except EvalsError as error:
            _exit(str(error), error.exit_code)
        except KeyboardInterrupt:
            _exit("interrupted; what had finished is stored, and the same command resumes", 130)
        except OSError as error:
            if error.errno == errno.EPIPE:
                raise
            full = error.errno in (errno.ENOSPC, errno.EDQUOT)
            _exit(f"{error}{'; free some space, and run again to resume' if full else ''}", 1)


def _exit(message: str, code: int) -> NoReturn:
    # The message may quote a provider or a model, so escape any terminal control codes.
    click.echo(f"error: {printable_lines(message)}", err=True)
    sys.exit(code)


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(__version__)
@click.option(
    "--project",
    type=click.Path(exists=True, file_okay=False),
    help="The directory that holds models.yaml, experiments/ and runs/. Default: the working directory.",
)
def main(project: str | None) -> None:
    """Evaluate agents: run an experiment's cells, score and compare them, and report how sure the result is."""
    redact_output()
    if project:
        os.environ["EVALS_PROJECT"] = project


def run_as_program() -> None:
    """Runs `main` as the whole process, so it may tune signals, threads and the garbage collector."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    collector.hold_back()
    # Keeps replies from waiting long behind the thread that imports the report's libraries.
    sys.setswitchinterval(0.001)
    try:
        main(prog_name="evals")
    finally:
        gc.freeze()  # Spares the interpreter a last walk over every object.
