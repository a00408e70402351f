"""run.tar.gz, and the manifest that names every bundle of a run by its digest."""

from pathlib import Path
from typing import Literal

from pydantic import ConfigDict, Field

from evals_dagster import __version__, limits
from evals_dagster.build import build_digest
from evals_dagster.errors import EvalsError
from evals_dagster.execution.snapshot import EXPERIMENT
from evals_dagster.provenance.archive import pack
from evals_dagster.provenance.bundles import bundle_cell, place
from evals_dagster.provenance.freshness import Freshness, reports_digest
from evals_dagster.provenance.statement import canonical_json, statement_about
from evals_dagster.records import Record
from evals_dagster.spec.digest import digest_bytes
from evals_dagster.store.entries import result_digest
from evals_dagster.store.ledger import ledger_bytes
from evals_dagster.store.published import BUNDLE_SUFFIX, ENVELOPE, LEDGER_PREFIX, MANIFEST, RUN_BUNDLE

RECORD_DIRECTORIES = (
    "judgments",
    "preferences",
    "labels",
    "explanations",
    "invocations",
    "locks",
    "spending",
    "versions",
)
BUILD = "build.txt"
"""In run.tar.gz, from 0.3.0: a digest of the code and the libraries that drew the reports."""


class Manifest(Record):
    """bundles/manifest.json"""

    model_config = ConfigDict(extra="forbid")

    schema_version: Literal[2]
    experiment: str
    experiment_digest: str = Field(description="Of the experiment file as run.tar.gz holds it.")
    run_id: str
    harness_version: str = Field(description="The release that made the reports and the bundles.")
    attestation: Literal["signed", "unattested"]
    signer: str | None = Field(pattern=r"^[0-9a-f]{64}$", description="An Ed25519 public key.")
    bundles: dict[str, str] = Field(description="The digest of each archive, by file name.")
    missing: list[str] = Field(description="The experiment's cells that have no bundle.")


def bundle_run(freshness: Freshness, signing_key: Path | None) -> tuple[str, str]:
    """Brings the reports and all of bundles/ up to the evidence. Returns the digests of manifest and reports."""
    evidence = freshness.evidence
    plan, store = evidence.plan, evidence.store
    key = None
    if signing_key:
        from evals_dagster.provenance.signing import key_id, read_private_key, sign

        key = read_private_key(signing_key)
    specs = freshness.beside_cells
    with store.published.claimed():
        if (reports := freshness.current_reports()) is None:
            from evals_dagster.report.writing import render_reports  # Slow to import.

            store.published.save_reports(reports := render_reports(evidence))
            freshness.note_reports(reports)
        digests = {name + BUNDLE_SUFFIX: _bundled(freshness, name) for name in evidence.outputs}
        archive = pack(
            RUN_BUNDLE, specs | reports | {BUILD: build_digest().encode()}, limits.RUN_BUNDLE_BYTES
        )
        packed_reports = reports_digest(reports)
        del reports  # What follows needs the memory.
        digests[RUN_BUNDLE] = place(store, RUN_BUNDLE, archive).digest
        store.published.withdraw_all_but(digests)
        fields = Manifest(
            schema_version=2,
            experiment=plan.id,
            experiment_digest=digest_bytes(specs[EXPERIMENT]),
            run_id=store.run_id,
            harness_version=__version__,
            attestation="signed" if key else "unattested",
            signer=key_id(key.public_key()) if key else None,
            bundles=digests,
            missing=sorted(plan.cells.keys() - evidence.outputs.keys()),
        ).model_dump()
        manifest = canonical_json(fields)
        if key:
            place(store, ENVELOPE, sign(statement_about(manifest, fields), key))
        else:
            store.published.withdraw(ENVELOPE)
        place(store, MANIFEST, manifest)
        freshness.note_bundles()
    return digest_bytes(manifest), packed_reports


def bundle_ledger(freshness: Freshness) -> None:
    """Puts the ledger beside the cells' bundles, unless an up-to-date run.tar.gz holds it."""
    if not freshness.bundles_were_current:
        for name, charges in freshness.evidence.spending.items():
            freshness.evidence.store.published.place(LEDGER_PREFIX + name, ledger_bytes(charges))


def _bundled(freshness: Freshness, cell_id: str) -> str:
    """The digest of the cell's bundle, which is made unless this command's is still in its place."""
    evidence, made = freshness.evidence, freshness.bundled.get(cell_id)
    if made and made == evidence.store.published.digest_of(cell_id + BUNDLE_SUFFIX):
        return made
    result = evidence.output_of(evidence.plan.cells[cell_id])
    if result is None or result_digest(result) != evidence.outputs[cell_id].digest:
        raise EvalsError(
            f"another command changed the cell {cell_id} while this one bundled it; bundle again"
        )
    return bundle_cell(evidence.store, result).digest
