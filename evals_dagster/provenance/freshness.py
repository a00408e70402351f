"""Tells whether a run's reports and bundles are still those that its records give, without making them again."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from evals_dagster.build import build_digest, source_digest
from evals_dagster.execution.kept_plan import specs_of
from evals_dagster.spec.digest import digest_bytes, digest_of
from evals_dagster.store.evidence import Evidence
from evals_dagster.store.published import FIGURES, PAGES
from evals_dagster.store.record_store import BundledRecord
from evals_dagster.store.versions import Versions


def records_of(evidence: Evidence) -> dict[str, bytes]:
    """All that counts in a run besides its cells, by its path in the run's directory."""
    records: list[BundledRecord] = [
        *evidence.verdicts,
        *evidence.preferences,
        *evidence.labels,
        *evidence.explanations,
        *evidence.invocations,
    ]
    files = evidence.store.exported(records, evidence.lock_digests, evidence.spending)
    return files | Versions(evidence.store.files).exported()


@dataclass(frozen=True)
class Freshness:
    """Each note holds a digest of what was made together with all that it was made from."""

    evidence: Evidence
    bundled: dict[str, str] = field(default_factory=dict)
    """By cell id, the digest of each bundle that was made from this evidence."""
    rendered: set[str] = field(default_factory=set)
    """The digest of the reports, if this process has rendered them from it."""

    def __post_init__(self) -> None:
        self.evidence.entries  # noqa: B018  Now, so that they are of the revision that the caller has just noted.

    def current_reports(self) -> dict[str, bytes] | None:
        """The stored ones, if they are up to date."""
        published = self.evidence.store.published
        files = {name: published.report(name) or b"" for name in (FIGURES, *PAGES)}
        noted = published.noted("reports")
        return files if noted and noted == self._digest(files) else None

    def note_reports(self, files: Mapping[str, bytes]) -> None:
        """Takes those that were just rendered from the evidence."""
        self.rendered.add(reports_digest(files))
        self.evidence.store.published.note("reports", self._digest(files))

    @cached_property
    def bundles_were_current(self) -> bool:
        """When first asked, which is before this command changes any."""
        published = self.evidence.store.published
        noted = published.noted("bundles")
        return bool(noted) and noted == digest_of(self._sources, published.bundles_digest())

    def note_bundles(self) -> None:
        published = self.evidence.store.published
        published.note("bundles", digest_of(self._sources, published.bundles_digest()))

    @cached_property
    def beside_cells(self) -> dict[str, bytes]:
        """All that run.tar.gz holds but the reports."""
        return specs_of(self.evidence.plan, self.evidence.store.run_id) | records_of(self.evidence)

    @cached_property
    def _sources(self) -> str:
        """Of what bundles hold, since verification makes the reports again from that alone."""
        return digest_of(source_digest(), _digests(self.beside_cells), self.evidence.outputs_digest)

    def _digest(self, files: Mapping[str, bytes]) -> str:
        # The manifest names the build that drew its reports. A new library alone replaces no signed bundles.
        return digest_of(self._sources, build_digest(), _digests(files))


def reports_digest(files: Mapping[str, bytes]) -> str:
    return digest_of(_digests(files))


def _digests(files: Mapping[str, bytes]) -> dict[str, str]:
    return {name: digest_bytes(data) for name, data in files.items()}
