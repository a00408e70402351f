"""`evals query`"""

import gzip
import sys
from collections.abc import Iterator
from pathlib import Path

import click

from evals_dagster.cli.arguments import Target, as_run_option, takes_experiment
from evals_dagster.cli.runs import chosen_runs, warn
from evals_dagster.errors import UsageError
from evals_dagster.printable import printable_lines
from evals_dagster.store.atomic import write_atomically
from evals_dagster.store.evidence import Evidence

_FORMS = {
    **{f".{name}": name for name in ("csv", "tsv", "json", "jsonl", "parquet")},
    **{".ndjson": "jsonl", ".md": "markdown", ".txt": "table", "": "table"},
}


def _form_of(output: Path) -> str:
    ending = Path(output.name.lower().removesuffix(".gz")).suffix
    if ending not in _FORMS:
        known = ", ".join(filter(None, _FORMS))
        raise UsageError(
            f"--output {output}: no format has the ending {ending}; use one of {known}, or give --format"
        )
    return _FORMS[ending]


@click.command()
@takes_experiment
@click.argument("sql")
@click.option(
    "--format",
    "form",
    type=click.Choice(["table", "csv", "parquet", "tsv", "json", "jsonl", "markdown"]),
    help="The output format. Default: from the extension of --output, or else table.",
)
@click.option("-o", "--output", type=click.Path(dir_okay=False, path_type=Path), help="Write to this file.")
@as_run_option
@click.option(
    "--runs",
    "patterns",
    metavar="A,B",
    help="Query these run ids together, each with the experiment as it was when it ran. * matches anything.",
)
@click.option(
    "--all-runs",
    is_flag=True,
    help="Query all runs together. Each table then has the columns run_id and run_at.",
)
def query(
    target: Target, sql: str, form: str | None, output: Path | None, patterns: str | None, all_runs: bool
) -> None:
    """Run one DuckDB SELECT over a run.

    The tables are cells, metrics, verdicts, preferences, labels, figures, suspects and explanations.

    \b
    evals query EXP "SELECT model, value, low, high FROM figures WHERE metric = 'pass_rate'"
    evals query EXP "DESCRIBE verdicts"
    """
    form = form or (_form_of(output) if output else "table")
    if form == "parquet" and output is None:
        raise UsageError("Parquet is not text; name a file with --output")
    patterns = patterns or ("*" if all_runs else None)
    evidence = None if patterns else target.reading()

    from evals_dagster.report.frames import frames_of, frames_of_runs  # Slow to import.
    from evals_dagster.report.querying import rows_as

    frames = frames_of(evidence) if evidence else frames_of_runs(_spanned(target, patterns or "*"))
    if stubs := sum(
        int(frame["stub"].sum()) for frame in (frames.cells, frames.verdicts, frames.preferences)
    ):
        click.echo(f"warning: {stubs:,} of the records are STUBS; `WHERE NOT stub` leaves them out", err=True)
    data = rows_as(form, frames, sql)
    if output:
        write_atomically(output, gzip.compress(data, mtime=0) if output.suffix.lower() == ".gz" else data)
    elif sys.stdout.isatty():
        # A model's escape sequences are data in a pipe, and commands to a terminal.
        click.echo(printable_lines(data.decode()), nl=False)
    else:
        click.echo(data, nl=False)


def _spanned(target: Target, patterns: str) -> Iterator[Evidence]:
    if not (stores := chosen_runs(target.project, target.plan, patterns)):
        raise UsageError(f"{target.plan.id} has no runs yet; `evals all` makes one")
    from evals_dagster.provenance.stored_runs import evidence_as_run

    for store in stores:
        if (evidence := evidence_as_run(store, target.plan, warn)) is None:
            warn(f"{store} keeps no plan, so only its cells that match the current experiment count")
        yield evidence or Evidence(target.plan, store)
