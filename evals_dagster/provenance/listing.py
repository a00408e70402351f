"""A directory of bundles, as its manifest lists it."""

from pathlib import Path

from evals_dagster import limits
from evals_dagster.errors import UsageError
from evals_dagster.provenance.archive import BundleError
from evals_dagster.provenance.bundles import parsed, read_bundled
from evals_dagster.provenance.manifest import Manifest
from evals_dagster.provenance.statement import canonical_json, statement_about
from evals_dagster.spec.digest import digest_bytes
from evals_dagster.spec.files import shown
from evals_dagster.store.published import BUNDLE_SUFFIX, ENVELOPE, MANIFEST, RUN_BUNDLE

PROBLEMS_SHOWN = 10


def read_manifest(directory: Path, signer: str | None) -> tuple[Manifest, str]:
    if not directory.is_dir() or (
        not any(directory.glob(f"*{BUNDLE_SUFFIX}")) and not (directory / MANIFEST).exists()
    ):
        raise UsageError(f"{shown(directory)} holds no bundles; name the bundles/ directory of a run")
    content = read_bundled(directory / MANIFEST, limits.INPUT_BYTES)
    manifest = parsed(Manifest, content, MANIFEST)
    fields = manifest.model_dump()
    if content != canonical_json(fields) or (manifest.attestation == "signed") != bool(manifest.signer):
        raise BundleError(f"{MANIFEST} was changed after it was written")
    if signer and manifest.signer is None:
        raise BundleError("the bundles are unattested, so that key did not sign them")
    if signer and manifest.signer != signer:
        raise BundleError(
            f"wrong key: the manifest names the signer {manifest.signer}, and the key is {signer}"
        )
    if manifest.signer:
        from evals_dagster.provenance.signing import check_signature

        envelope = read_bundled(directory / ENVELOPE, limits.MIB)
        check_signature(envelope, statement_about(content, fields), manifest.signer)
    elif (directory / ENVELOPE).exists():
        raise BundleError(f"{ENVELOPE}: the signature is of another manifest, since this one is unattested")
    return manifest, digest_bytes(content)


def check_listing(directory: Path, manifest: Manifest) -> list[str]:
    """Returns the names of the files that are no bundles."""
    present = {path.name for path in directory.iterdir()}
    for name in manifest.bundles:
        if "/" in name or not name.endswith(BUNDLE_SUFFIX):
            raise BundleError(f"{MANIFEST}: the path {name[:200]!r} escapes its directory, or is no bundle's")
    if RUN_BUNDLE not in present or RUN_BUNDLE not in manifest.bundles:
        raise BundleError(f"{RUN_BUNDLE} is missing")
    others = sorted(present - {MANIFEST, ENVELOPE, *manifest.bundles})
    refuse(
        [
            f"the cell {cell_of(name)} was removed: {name} is missing"
            for name in manifest.bundles.keys() - present
        ]
        + [
            f"the cell {cell_of(n)} was added: the manifest does not list {n}"
            for n in others
            if n.endswith(BUNDLE_SUFFIX)
        ]
    )
    return others


def read_archive(directory: Path, manifest: Manifest, name: str) -> bytes:
    content = read_bundled(directory / name, limits.RUN_BUNDLE_BYTES)
    if digest_bytes(content) != manifest.bundles[name]:
        raise BundleError(f"{name} was changed: its digest is not the one in the manifest")
    return content


def cell_of(bundle_name: str) -> str:
    return bundle_name.removesuffix(BUNDLE_SUFFIX)


def refuse(problems: list[str]) -> None:
    if problems:
        more = [f"and {len(problems) - PROBLEMS_SHOWN:,} more"] if len(problems) > PROBLEMS_SHOWN else []
        raise BundleError("\n".join([*sorted(problems)[:PROBLEMS_SHOWN], *more]))
