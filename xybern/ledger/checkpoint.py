"""Checkpoints are signed in the formats c2sp.org/tlog-checkpoint and c2sp.org/signed-note."""

from base64 import b64decode, b64encode
from hashlib import sha256
from typing import NamedTuple

from xybern.exceptions import XybernError
from xybern.ledger.keys import Signer, is_signed

_ED25519 = b"\x01"
_DASH = "\N{EM DASH}"


class BadEvidence(XybernError):
    """A ledger, export, receipt or checkpoint is not what was signed."""


class Checkpoint(NamedTuple):
    origin: str
    size: int
    root: bytes

    def signed(self, signer: Signer) -> str:
        body = f"{self.origin}\n{self.size}\n{b64encode(self.root).decode()}\n"
        signature = _key_id(self.origin, signer.public) + signer.sign(body.encode())
        return f"{body}\n{_DASH} {self.origin} {b64encode(signature).decode()}\n"


def verifier_key(origin: str, public: bytes) -> str:
    return f"{origin}+{_key_id(origin, public).hex()}+{b64encode(_ED25519 + public).decode()}"


def is_verifier_key(key: str) -> bool:
    origin, _, rest = key.partition("+")
    try:
        return verifier_key(origin, b64decode(rest.partition("+")[2], validate=True)[1:]) == key
    except ValueError:
        return False


def open_checkpoint(note: str, key: str) -> Checkpoint:
    """Give the checkpoint in `note`, if `key` signed it."""
    try:
        name, _, encoded = key.strip().split("+", 2)
        public = b64decode(encoded, validate=True)[1:]
        body, _, lines = note.rpartition("\n\n")
        origin, size, root, *_ = body.split("\n")
        checkpoint = Checkpoint(origin, int(size), b64decode(root, validate=True))
        signatures = [
            (signer, b64decode(data, validate=True)) for _, signer, data in map(str.split, lines.splitlines())
        ]
    except ValueError:
        raise BadEvidence("The checkpoint or the key is malformed") from None
    ours = [data[4:] for signer, data in signatures if signer == name and data[:4] == _key_id(name, public)]
    if origin != name or not ours or not all(is_signed(public, data, f"{body}\n".encode()) for data in ours):
        raise BadEvidence("The checkpoint was not signed by this key")
    return checkpoint


def _key_id(name: str, public: bytes) -> bytes:
    return sha256(name.encode() + b"\n" + _ED25519 + public).digest()[:4]
