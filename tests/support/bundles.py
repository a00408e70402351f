"""Edits a copy of a run's bundles, and makes the digests agree again, as a forger would."""

import gzip
import io
import json
import tarfile
from contextlib import contextmanager

from evals_dagster.execution.snapshot import Snapshot
from evals_dagster.provenance.archive import pack, unpack
from evals_dagster.provenance.snapshot import restore_plan
from evals_dagster.provenance.statement import canonical_json
from evals_dagster.report.writing import render_reports
from evals_dagster.spec.digest import digest_bytes
from evals_dagster.store.evidence import Evidence
from evals_dagster.store.run_store import RunStore

RUN = "run.tar.gz"
_LIMIT = 2**28


class Bundles:
    def __init__(self, directory):
        self.directory = directory

    def contents(self):
        return {path.name: path.read_bytes() for path in self.directory.iterdir()}

    def files(self, name):
        return unpack(name, (self.directory / name).read_bytes(), _LIMIT)

    def put(self, name, archive):
        (self.directory / name).write_bytes(archive)
        with self.manifest() as manifest:
            manifest["bundles"][name] = digest_bytes(archive)

    @contextmanager
    def manifest(self):
        path = self.directory / "manifest.json"
        manifest = json.loads(path.read_bytes())
        yield manifest
        path.write_bytes(canonical_json(manifest))

    @contextmanager
    def run(self):
        files = self.files(RUN)
        yield files
        self.put(RUN, pack(RUN, files, _LIMIT))

    @contextmanager
    def cell(self, cell_id):
        """Yields (the result, the other files). The reports are made again to match."""
        name = f"{cell_id}.tar.gz"
        files = self.files(name)
        result = json.loads(files.pop("result.json"))
        yield result, files
        result["artifacts"] = {path: digest_bytes(data) for path, data in files.items()}
        self.put(name, pack(name, files | {"result.json": json.dumps(result).encode()}, _LIMIT))
        self.reduce_again()

    def reduce_again(self):
        with self.run() as files:
            snapshot = Snapshot.model_validate_json(files["plan.json"])
            store = RunStore(self.directory.parent / "forged" / snapshot.run_id)
            for archive in self.directory.glob("*.tar.gz"):
                folder = "" if archive.name == RUN else f"cells/{archive.name[:-7]}/"
                for name, data in (files if archive.name == RUN else self.files(archive.name)).items():
                    store.files.put(folder + name, data, durable=False)
            files |= render_reports(Evidence(restore_plan(snapshot, files), store))


@contextmanager
def edited_json(files, name):
    value = json.loads(files[name])
    yield value
    files[name] = json.dumps(value).encode()


def raw_archive(*members):
    """Of (name, TarInfo attributes) pairs, with no check of either."""
    tar = io.BytesIO()
    with tarfile.open(fileobj=tar, mode="w") as archive:
        for name, attributes in members:
            member = tarfile.TarInfo(name)
            for key, value in attributes.items():
                setattr(member, key, value)
            archive.addfile(member)
    return gzip.compress(tar.getvalue())
