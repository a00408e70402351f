"""A rater's address. It opens one activity on one run, and tells neither the run nor the owner's token."""

import hmac
from typing import Literal, NamedTuple, cast

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESSIV

from evals_dagster.spec.names import directory_name

PREFIX = "/blind"
ActivityName = Literal["rate", "label", "label-again"]
"""With `label-again`, a rater also gets the answers that others have labelled."""


class Invitation(NamedTuple):
    activity: ActivityName
    experiment: str
    """As its directory is named."""
    run_id: str

    @classmethod
    def to(cls, activity: ActivityName, experiment_id: str, run_id: str) -> "Invitation":
        return cls(activity, directory_name(experiment_id), run_id)

    @classmethod
    def unsealed(cls, secret: str, owner_token: str) -> "Invitation | None":
        try:
            text = _cipher(owner_token).decrypt(bytes.fromhex(secret), None).decode()
        except (ValueError, InvalidTag):
            return None
        activity, experiment, run_id = text.split("/")
        return cls(cast(ActivityName, activity), experiment, run_id)

    def path(self, owner_token: str) -> str:
        """The same for as long as the owner's token is, so that an open tab outlives the server."""
        return f"{PREFIX}/{_cipher(owner_token).encrypt('/'.join(self).encode(), None).hex()}/"

    def key(self, owner_token: str) -> bytes:
        """For the tokens that stand for its pairs or answers."""
        return _derived(owner_token, "/".join(self))


def _cipher(owner_token: str) -> AESSIV:
    """Encrypted, since an experiment's name can give its variants away. AES-SIV needs no nonce (RFC 5297)."""
    return AESSIV(_derived(owner_token, "invitations"))


def _derived(owner_token: str, purpose: str) -> bytes:
    return hmac.digest(owner_token.encode(), f"blind {purpose}".encode(), "sha256")
