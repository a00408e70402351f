"""The in-toto Statement about a manifest, which is what a key signs."""

import json
from collections.abc import Mapping
from typing import Any

from evals_dagster.spec.digest import digest_bytes, short
from evals_dagster.store.published import MANIFEST

PREDICATE_TYPE = "urn:evals-dagster:run:v1"


def statement_about(manifest: bytes, fields: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "_type": "https://in-toto.io/Statement/v1",
        "subject": [{"name": MANIFEST, "digest": {"sha256": short(digest_bytes(manifest), 64)}}],
        "predicateType": PREDICATE_TYPE,
        "predicate": {
            key: fields[key] for key in ("experiment", "experiment_digest", "run_id", "harness_version")
        },
    }


def canonical_json(value: object) -> bytes:
    return json.dumps(value, indent=2, sort_keys=True).encode() + b"\n"
