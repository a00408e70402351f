"""`evals verify`: check a run's bundles with nothing else at hand."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from evals_dagster.analysis.wording import count
from evals_dagster.errors import EvalsError, UsageError
from evals_dagster.printable import printable
from evals_dagster.provenance.archive import BundleError
from evals_dagster.provenance.report_checks import TOLERANCE
from evals_dagster.provenance.signing import read_public_key
from evals_dagster.provenance.verification import Verification, verify_bundles
from evals_dagster.stats.rules import RULES
from evals_dagster.store.atomic import write_atomically
from evals_dagster.store.locations import is_url, open_address
from evals_dagster.store.published import BUNDLES


@click.command()
@click.argument("bundles_dir", type=click.Path())
@click.option(
    "--key",
    metavar="PUBLIC_KEY",
    type=click.Path(path_type=Path),
    help="Require a signature by this public key.",
)
@click.option("--regrade", is_flag=True, help="Also rerun the checks that need a sandbox.")
@click.option(
    "--sandbox",
    default="auto",
    show_default=True,
    help="With --regrade: where checks run. bubblewrap, docker, or auto for whichever of those works.",
)
@click.option(
    "--figures-only", is_flag=True, help="Check the figures in results.json, but not the text of the reports."
)
@click.option(
    "--report",
    metavar="DIRECTORY",
    type=click.Path(file_okay=False, path_type=Path),
    help="Write fresh reports from the verified records to this directory.",
)
def verify(
    bundles_dir: str, key: Path | None, regrade: bool, sandbox: str, figures_only: bool, report: Path | None
) -> None:
    """Check the bundles in BUNDLES_DIR, and say what that proves. Needs no project, network or Dagster.

    BUNDLES_DIR may also be s3://bucket/prefix/EXPERIMENT/RUN_ID/bundles.
    """
    if sandbox == "host":
        raise UsageError("a bundle's checks are a stranger's code; use --sandbox bubblewrap or docker")
    with _on_disk(bundles_dir) as directory:
        print_verification(
            directory, key, sandbox if regrade else None, figures_only=figures_only, report=report
        )


@contextmanager
def _on_disk(address: str) -> Iterator[Path]:
    if not is_url(address):
        yield Path(address)
        return
    with tempfile.TemporaryDirectory(prefix="evals-bundles-") as downloads:
        run = open_address(address.rstrip("/").removesuffix(f"/{BUNDLES}"), Path(downloads))
        if not run.exists(BUNDLES):
            raise UsageError(f"{run.where()} holds no bundles; name a run, and `evals bundle` it first")
        yield run.download(BUNDLES)


def print_verification(
    bundles_dir: Path,
    key: Path | None = None,
    sandbox: str | None = None,
    *,
    figures_only: bool = False,
    report: Path | None = None,
) -> None:
    signer = read_public_key(key) if key else None
    try:
        found = verify_bundles(bundles_dir, signer, sandbox=sandbox, figures_only=figures_only)
    except BundleError as error:
        raise EvalsError(f"verification failed: {error}") from None
    if report:
        report.mkdir(parents=True, exist_ok=True)
        for name, data in found.reports.items():
            write_atomically(report / name, data)
    manifest = found.manifest
    lines = [f"verified: {manifest.experiment}, run {manifest.run_id} (manifest {found.manifest_digest})"]
    for heading, items in (
        ("proved", _proved(found)),
        ("note", _notes(found)),
        ("not proved", _unproved(found)),
    ):
        lines += [f"{heading}: {item}" for item in items]
    if report:
        lines.append(f"wrote {', '.join(found.reports)} in {report}")
    for line in lines:
        # Names come from the bundles, and must neither drive the terminal nor forge a line.
        click.echo(printable(line))


def _proved(found: Verification) -> Iterator[str]:
    bundled = found.planned - len(found.manifest.missing)
    if found.signer_checked:
        yield f"the holder of the key {found.manifest.signer} signed the manifest"
    yield "every archive has its digest, safe paths and sizes, and records that fit their schemas"
    yield f"{bundled:,} of the experiment's {found.planned:,} cells are here, with no other"
    yield "each result agrees with the bundled specs, and with its own transcript, output and grade"
    if found.matched:
        yield f"running the scorers again gives the recorded score ({_cells(found.matched)})"
    if found.regraded and found.graded_by_code:
        yield f"regrading in the sandbox gives the recorded score ({_cells(found.graded_by_code)})"
    if found.verdicts:
        yield f"each verdict follows from the judge's recorded replies ({found.verdicts:,} in all)"
    if found.stopped:
        yield "by these records, the experiment's rule stops after {:,} of {:,} tasks".format(*found.stopped)
    if found.locked:
        yield f"every cell names the lock {found.locked[0]}, and the bundled specs are the locked ones"
    pages = "report.md and report.html byte for byte, and " if found.pages_checked else ""
    yield f"reducing again gives {pages}the figures in results.json (to {TOLERANCE:g})"


def _notes(found: Verification) -> Iterator[str]:
    if missing := found.manifest.missing:
        yield f"the run is incomplete, with {_cells(len(missing))} missing: {_some(missing)}"
    for amount, state in ((found.ungraded, "not graded"), (found.invalid, "invalid")):
        if amount:
            yield f"{state}, and so left out of the rates: {_cells(amount)}"
    if found.stub:
        yield f"stub, with no model called: {_cells(found.stub)}"
    if found.recorded:
        yield f"recorded elsewhere, and not made by this run: the answers of {_cells(found.recorded)}"
    if found.overrides:
        yield "not preregistered: --modes, --trials, --sample or --unseen overrode the experiment"
    elif not found.locked:
        yield "not preregistered: the cells were not all made under one lock"
    if found.rules != RULES:
        yield (
            f"the figures follow version {found.rules.version} of the statistical rules, "
            f"and a new report would follow version {RULES.version}"
        )
    if found.other_files:
        yield f"no part of the bundles, and not checked: {_some(found.other_files)}"
    if found.other_reports:
        yield f"beside this directory, and NOT the copy that was verified: {_some(found.other_reports)}"


def _unproved(found: Verification) -> Iterator[str]:
    if found.manifest.signer is None:
        yield "who made this: the bundles are unattested, so anyone could have rewritten them all to agree"
    elif not found.signer_checked:
        yield f"who the signer is: the signature is valid for the key {found.manifest.signer}; pass --key"
    if found.graded_by_code and not found.regraded:
        yield f"that checks which run code give the recorded score ({_cells(found.graded_by_code)}); pass --regrade"
    if found.taken_on_trust:
        remedy = "".join(f'; install the extra "{extra}"' for extra in found.lacking_extras)
        yield f"the scores of scorers that cannot be run again here ({_cells(found.taken_on_trust)}){remedy}"
    if not found.pages_checked:
        yield (
            "that report.md, report.html and, in results.json, the sentences, `cause`, `causes`, `suspects` and "
            f"`without_suspects` are unedited: another build (evals {found.manifest.harness_version}) drew them; "
            "--report DIRECTORY draws them from the records"
        )
    if found.own_modes:
        yield f"that a user's own mode drew its answer from its attempts ({_cells(found.own_modes)})"
    if found.preferences:
        yield f"that the named raters gave the preferences ({found.preferences:,} in all)"
    if found.labels:
        yield f"that the named raters gave the labels, and that none was left out ({found.labels:,} in all)"
    if found.explanations:
        yield f"that the named model gave the explanations, and that none was left out ({found.explanations:,} in all)"
    if found.locked:
        yield f"that the lock dates from {found.locked[1].locked_at}; look for its digest where it was published"
    yield "that the named model wrote the outputs, that no other run was discarded, or that the tasks are fair"


def _cells(amount: int) -> str:
    return count(amount, "cell")


def _some(names: list[str]) -> str:
    return ", ".join(names[:5]) + (", ..." if len(names) > 5 else "")
