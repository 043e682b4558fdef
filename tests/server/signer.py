"""A client written from docs/api.md alone, with none of our own code. It can be made to misbehave."""

import json
import os
import time
from base64 import urlsafe_b64encode
from datetime import UTC, datetime
from hashlib import sha256

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey


def compact(value):
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode()


def digest(value):
    return sha256(compact(value)).hexdigest()


def base64url(data):
    return urlsafe_b64encode(data).rstrip(b"=").decode()


def new_id(ago=0):
    return f"rec_{int((time.time() - ago) * 1e6):014x}{os.urandom(6).hex()}"


def asked(r):
    kind = r.get("kind", "handoff" if r.get("target") else "action")
    return [r["id"], kind, *map(r.get, ("agent", "action", "target", "session", "chain", "step", "user"))]


class Signer:
    def __init__(self, team, name="billing", key=None, register=True):
        self.team, self.name, self.key = team, name, key
        self._private = Ed25519PrivateKey.generate()
        self.public = base64url(self._private.public_key().public_bytes_raw())
        if register:
            self.origin = self.register().raise_for_status().json()["origin"]

    def register(self):
        return self.team.api("POST", "/agents", self.key, json={"name": self.name, "public_key": self.public})

    def question(self, action="pay", given=None, **fields):
        """The path, body and headers of a signed request."""
        content = {"arguments": given or {}, "salt": os.urandom(16).hex()}
        q = {"id": new_id(), "agent": self.name, "action": action, "session": "s", "chain": "c", "step": 1}
        q |= {"content": content} | fields
        return self._signed("/decisions", q, asked(q), digest(q["content"]))

    def record(self, **fields):
        now = datetime.now(UTC).isoformat()
        record = {"id": new_id(), "time": now, "kind": "action", "agent": self.name, "action": "pay"}
        return (
            record | {"verdict": "allow", "rule": "default", "enforced": False, "session": "s", "chain": "c"} | fields
        )

    def batch(self, *records, given=None, others=()):
        content, id = {"arguments": given or {}, "salt": "salt"}, new_id()
        claims = [digest([*asked(r), r["verdict"], r["rule"], r["enforced"], digest(content)]) for r in records]
        body = {"id": id, "agent": self.name, "lines": [*(["entry", r, content] for r in records), *others]}
        vouched = digest({"arguments": {"claims": claims}, "salt": "batch"})
        return self._signed("/batches", body, asked({"id": id, "kind": "batch", "agent": self.name}), vouched)

    def send(self, path, body, headers):
        return self.team.api("POST", path, self.key, headers, content=body)

    def decide(self, *arguments, **fields):
        return self.send(*self.question(*arguments, **fields))

    def _signed(self, path, value, fields, content_digest):
        signature = self._private.sign(
            compact(["xybern-request-v1", self.origin, *fields, content_digest, digest(value)])
        )
        return path, compact(value), {"xybern-signature": f"{self.public}.{base64url(signature)}"}
