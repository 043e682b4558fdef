"""Ed25519 keys are kept as 32-byte seeds in private files."""

import hashlib
import os
from base64 import urlsafe_b64decode, urlsafe_b64encode
from contextlib import suppress

from xybern.exceptions import ConfigError
from xybern.model.names import agent_key
from xybern.util.files import private_folder, write_private

_HEADER = b"xybern-seed-v1 "


class Signer:
    def __init__(self, seed: bytes) -> None:
        # This is imported at first use, which for an agent's process is on the background thread.
        from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

        key = Ed25519PrivateKey.from_private_bytes(seed)
        self.sign = key.sign
        self.public = key.public_key().public_bytes_raw()


def is_signed(public: bytes, signature: bytes, message: bytes) -> bool:
    from cryptography.exceptions import InvalidSignature
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

    try:
        Ed25519PublicKey.from_public_bytes(public).verify(signature, message)
    except (InvalidSignature, ValueError):
        return False
    return True


def seed_at(path: str) -> bytes:
    """Give the seed in this file, which is made at first sight."""
    if not os.path.exists(path):
        write_private(path, _HEADER + os.urandom(32).hex().encode() + b"\n", replace=False)
    with open(path, "rb") as file:
        digits = file.readline().strip().removeprefix(_HEADER)
    if len(digits) != 64 or digits.strip(b"0123456789abcdef"):
        raise ConfigError(f"{path} is not a Xybern key. Restore it from a backup.")
    return bytes.fromhex(digits.decode())


def agent_key_path(home: str, agent: str) -> str:
    # The name is hashed, because an agent's name can hold anything.
    name = hashlib.sha256(agent_key(agent).encode()).hexdigest()[:32]
    return os.path.join(private_folder(home, "keys", "agents"), name + ".key")


def agent_signer(home: str, agent: str) -> Signer:
    """This machine's key for an agent. It never leaves the machine."""
    return Signer(seed_at(agent_key_path(home, agent)))


def discard_agent_key(home: str, agent: str, public: bytes) -> None:
    """Discard the key, unless another process has replaced it already. The next use makes a new one."""
    if agent_signer(home, agent).public == public:
        with suppress(FileNotFoundError):
            os.unlink(agent_key_path(home, agent))


def to_base64url(data: bytes) -> str:
    return urlsafe_b64encode(data).rstrip(b"=").decode()


def from_base64url(text: str) -> bytes:
    return urlsafe_b64decode(text + "==")
