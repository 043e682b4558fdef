"""A workspace's keys derive from seeds in one file, which is kept outside the database."""

import hmac
import os
from functools import cached_property, lru_cache

from xybern.ledger import keyfile
from xybern.ledger.checkpoint import BadEvidence, Checkpoint, verifier_key
from xybern.ledger.keys import Signer

_NONCE = 12  # This is in bytes.


class SigningKey:
    """This key signs checkpoints, credentials and the Charter."""

    def __init__(self, seed: bytes, origin: str) -> None:
        self.seed = seed
        self.signer = Signer(_derive(seed, origin, "sign"))
        self.verifier_key = verifier_key(origin, self.signer.public)
        self.sign_checkpoint = lru_cache(maxsize=2)(self._sign_checkpoint)  # Each append checks the one before.

    def _sign_checkpoint(self, checkpoint: Checkpoint) -> str:
        return checkpoint.signed(self.signer)


class Secrets:
    def __init__(self, seed: bytes, origin: str, file: str | None) -> None:
        self.origin = origin
        self.file = file
        self._seed = seed

    @cached_property
    def keys(self) -> list[SigningKey]:
        """Give the key in use, then any that is prepared to follow it, and never a retired one."""
        seeds = keyfile.read(self.file, self.origin) if self.file else keyfile.Seeds()
        return [SigningKey(seed, self.origin) for seed in (seeds.current or self._seed, seeds.next) if seed]

    def reload(self) -> None:
        self.__dict__.pop("keys", None)

    def key_that_signed(self, checkpoint: Checkpoint, note: str) -> SigningKey:
        for _ in range(2):
            for key in self.keys:
                # Ed25519 signs deterministically.
                if hmac.compare_digest(key.sign_checkpoint(checkpoint).encode(), note.encode()):
                    return key
            self.reload()  # Another process may have rotated it.
        raise BadEvidence(
            "The ledger's head was not signed with this workspace's key. If the key was rotated on another machine,"
            " copy its file here. Otherwise the head was edited, or the key was."
        )

    def fingerprint(self, data: bytes) -> bytes:
        """Give a keyed digest that survives rotation, and tells nothing to someone who has only the database."""
        return hmac.digest(_derive(self._seed, self.origin, "fingerprint"), data, "sha256")

    def encrypt(self, secret: bytes) -> bytes:
        """Encrypt what the workspace must read again, and someone who has only the database must not."""
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        nonce = os.urandom(_NONCE)
        return nonce + AESGCM(_derive(self._seed, self.origin, "encrypt")).encrypt(nonce, secret, None)

    def decrypt(self, stored: bytes) -> bytes:
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        return AESGCM(_derive(self._seed, self.origin, "encrypt")).decrypt(stored[:_NONCE], stored[_NONCE:], None)


def _derive(seed: bytes, origin: str, purpose: str) -> bytes:
    return hmac.digest(seed, f"{origin}\n{purpose}".encode(), "sha256")
