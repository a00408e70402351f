"""What is made from a run's records for others to read: its reports and its bundles."""

import json
from collections.abc import Container, Iterator, Mapping
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Literal

from evals_dagster.spec.digest import digest_bytes, digest_of
from evals_dagster.store.base import CopyOf, Store
from evals_dagster.store.history import History
from evals_dagster.store.index import Index

FIGURES = "results.json"
PAGES = ("report.md", "report.html")
BUNDLES = "bundles"
BUNDLE_SUFFIX = ".tar.gz"
MANIFEST = "manifest.json"
ENVELOPE = "manifest.dsse.json"
RUN_BUNDLE = f"run{BUNDLE_SUFFIX}"
LEDGER_PREFIX = "spending-"
"""Before the name of a file of the ledger, in bundles/. Only a set without run.tar.gz needs those."""
_Note = Literal["records", "reports", "bundles", "reports_checked", "bundles_checked"]
_NOTES = {
    "records": ".reduced-from",
    "reports": ".reports-made",
    "bundles": ".bundles-made",
    "reports_checked": ".reports-checked",
    "bundles_checked": ".bundles-checked",
}


class Published:
    """Whatever is replaced here goes to history first: the reports together, and the bundles as a whole set."""

    def __init__(self, files: Store) -> None:
        self._files = files
        self._history = History(files)

    @property
    def bundles(self) -> Path:
        """The directory that a user shares, and `evals verify` takes. From a bucket, it is downloaded."""
        return self._files.download(BUNDLES)

    @property
    def page(self) -> Path:
        """report.html, with the other reports beside it. From a bucket, they are downloaded."""
        return [self._files.download(name) for name in (FIGURES, *PAGES)][-1]

    def report(self, name: str = FIGURES) -> bytes | None:
        return self._files.get(name)

    def save_reports(self, files: Mapping[str, bytes]) -> None:
        with self._files.locked(""):
            held = {name: data for name in files if (data := self.report(name)) is not None}
            if any(data != files[name] for name, data in held.items()):
                self._history.keep("reports", {name: CopyOf(name) for name in held})
            for name, data in files.items():
                if held.get(name) != data:
                    self._files.put(name, data)

    def replaced(self) -> list[tuple[str, str]]:
        """Earlier reports and sets of bundles: which of the two each is, and where it is kept."""
        kinds = ("reports", BUNDLES)
        return [(kind, self._files.where(slot)) for kind in kinds for slot in self._history.slots(kind)]

    def run_bundles(self) -> Iterator[Path]:
        """The run.tar.gz of each set of bundles that the run has had, newest first."""
        keys = (f"{folder}/{RUN_BUNDLE}" for folder in (BUNDLES, *self._history.slots(BUNDLES)))
        return (self._files.download(key) for key in keys if self._files.exists(key))

    def noted(self, note: _Note) -> str | None:
        return (self._files.get(_NOTES[note]) or b"").decode(errors="replace") or None

    def note(self, note: _Note, digest: str) -> None:
        """Keeps the digest by which to tell later whether the records, the reports or the bundles have changed."""
        self._files.put(_NOTES[note], digest.encode())

    def bundles_digest(self) -> str:
        keys = [f"{BUNDLES}/{name}" for name in self._files.list(BUNDLES)]
        return digest_of(dict.fromkeys(keys) | Index(self._files).digests("bundles", keys))

    def digest_of(self, name: str) -> str:
        """The digest of a file in bundles/."""
        return digest_bytes(self._files.get(f"{BUNDLES}/{name}") or b"")

    def export_directory(self, form: str) -> Path:
        return self._files.directory / form

    def manifest(self) -> bytes | None:
        return self._files.get(f"{BUNDLES}/{MANIFEST}")

    @property
    def is_signed(self) -> bool:
        with suppress(ValueError):
            return bool(json.loads(self.manifest() or b"{}").get("signer"))
        return False

    def cell_bundle(self, cell_id: str) -> bytes | None:
        return self._files.get(f"{BUNDLES}/{cell_id}{BUNDLE_SUFFIX}")

    def place(self, name: str, data: bytes) -> None:
        """Puts a file into bundles/, unless it is there already."""
        if self._files.get(key := f"{BUNDLES}/{name}") != data:
            self._unseal()
            self._files.put(key, data, durable=False)

    def withdraw(self, name: str) -> None:
        if self._files.exists(key := f"{BUNDLES}/{name}"):
            self._unseal()
            self._files.delete(key)

    def withdraw_all_but(self, names: Container[str]) -> None:
        for name in self._files.list(BUNDLES):
            is_ledger = name.startswith(LEDGER_PREFIX) and name.endswith(".jsonl")
            if (is_ledger or name.endswith(BUNDLE_SUFFIX)) and name not in names:
                self.withdraw(name)

    def claimed(self) -> AbstractContextManager[None]:
        """Waits until no other process is writing the manifest."""
        return self._files.locked(BUNDLES)

    def _unseal(self) -> None:
        """Before the first change to a set that a manifest describes: keeps the set, and drops the manifest."""
        if not self._files.exists(f"{BUNDLES}/{MANIFEST}"):
            return
        with self._files.locked(""):
            if self._files.exists(f"{BUNDLES}/{MANIFEST}"):
                names = (name for name in self._files.list(BUNDLES) if not name.endswith("/"))
                self._history.keep(BUNDLES, {name: CopyOf(f"{BUNDLES}/{name}") for name in names})
                for seal in (MANIFEST, ENVELOPE):
                    self._files.delete(f"{BUNDLES}/{seal}")
