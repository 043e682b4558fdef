"""A workspace's keys. All derive from one seed, which is kept outside the database."""

import hmac
from functools import cached_property, lru_cache

from xybern.ledger.checkpoint import Checkpoint, verifier_key
from xybern.ledger.keys import Signer


class Secrets:
    def __init__(self, seed: bytes, origin: str) -> None:
        self.origin = origin
        self._seed = seed
        self.sign_checkpoint = lru_cache(maxsize=2)(self._sign_checkpoint)  # each append checks the one before

    @cached_property
    def signer(self) -> Signer:
        """Signs checkpoints and credentials."""
        return Signer(self._derive("sign"))

    @property
    def verifier_key(self) -> str:
        return verifier_key(self.origin, self.signer.public)

    def fingerprint(self, data: bytes) -> bytes:
        """Recognises `data` again, and tells nothing of it to someone who has only the database."""
        return hmac.digest(self._derive("fingerprint"), data, "sha256")

    def _sign_checkpoint(self, checkpoint: Checkpoint) -> str:
        return checkpoint.signed(self.signer)

    def _derive(self, purpose: str) -> bytes:
        return hmac.digest(self._seed, f"{self.origin}\n{purpose}".encode(), "sha256")
