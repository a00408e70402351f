"""Ed25519 keys, and a signed statement in a DSSE envelope. Its library takes 8 MB, so import it only for a key."""

import base64
import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from evals_dagster import limits
from evals_dagster.errors import UsageError
from evals_dagster.provenance.archive import BundleError
from evals_dagster.provenance.statement import canonical_json
from evals_dagster.spec.file_reader import read_bytes
from evals_dagster.spec.files import shown
from evals_dagster.store.published import ENVELOPE

_PAYLOAD_TYPE = "application/vnd.in-toto+json"
_UNREADABLE = (ValueError, TypeError, UnsupportedAlgorithm)


def new_key_pair() -> tuple[bytes, bytes]:
    """(private, public), as PEM."""
    key = Ed25519PrivateKey.generate()
    private = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    public = key.public_key().public_bytes(
        serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
    )
    return private, public


def read_private_key(path: Path) -> Ed25519PrivateKey:
    with suppress(*_UNREADABLE):
        key = serialization.load_pem_private_key(read_bytes(path, limits.MIB), password=None)
        if isinstance(key, Ed25519PrivateKey):
            return key
    raise UsageError(f"{shown(path)} is not an unencrypted Ed25519 private key; make one with `evals keygen`")


def read_public_key(path: Path) -> str:
    with suppress(*_UNREADABLE):
        if isinstance(
            key := serialization.load_pem_public_key(read_bytes(path, limits.MIB)), Ed25519PublicKey
        ):
            return key_id(key)
    raise UsageError(f"{shown(path)} is not an Ed25519 public key; give the .pub file of `evals keygen`")


def key_id(key: Ed25519PublicKey) -> str:
    """The key itself, in hex: it is as short as a digest of it would be."""
    return key.public_bytes_raw().hex()


def sign(claim: Mapping[str, Any], key: Ed25519PrivateKey) -> bytes:
    payload = canonical_json(claim)
    return _envelope(payload, key.sign(_signed_bytes(payload)), key_id(key.public_key()))


def check_signature(envelope: bytes, claim: Mapping[str, Any], signer: str) -> None:
    try:
        fields = json.loads(envelope)
        payload = base64.b64decode(fields["payload"])
        signature = base64.b64decode(fields["signatures"][0]["sig"])
        Ed25519PublicKey.from_public_bytes(bytes.fromhex(signer)).verify(signature, _signed_bytes(payload))
    except InvalidSignature:
        raise BundleError(
            f"{ENVELOPE}: the signature is not valid for the key that the manifest names"
        ) from None
    except (ValueError, TypeError, LookupError, RecursionError):
        raise BundleError(f"{ENVELOPE} is not a DSSE envelope") from None
    if envelope != _envelope(payload, signature, signer):
        raise BundleError(f"{ENVELOPE} was changed after it was written")
    if payload != canonical_json(claim):
        raise BundleError(
            f"{ENVELOPE}: the signature is of another manifest; this one was changed after signing"
        )


def _signed_bytes(payload: bytes) -> bytes:
    """DSSE's pre-authentication encoding."""
    return b"DSSEv1 %d %b %d %b" % (len(_PAYLOAD_TYPE), _PAYLOAD_TYPE.encode(), len(payload), payload)


def _envelope(payload: bytes, signature: bytes, signer: str) -> bytes:
    return canonical_json(
        {
            "payloadType": _PAYLOAD_TYPE,
            "payload": base64.b64encode(payload).decode(),
            "signatures": [{"keyid": signer, "sig": base64.b64encode(signature).decode()}],
        }
    )
