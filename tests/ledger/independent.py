"""A second verifier, written from docs/ledger-format.md with the standard library and cryptography alone.

python independent.py FILE KEY
"""

import base64
import hashlib
import json
import sys
from decimal import Decimal

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

ENVELOPE = (
    *("id", "time", "kind", "agent", "action", "verdict", "rule", "reason", "enforced", "session", "chain", "step"),
    *("target", "user", "on_behalf_of", "handoff_id", "escalation_id", "basis", "outcome", "result_filtered"),
    *("digest", "trace_id", "other_handoffs", "sender", "signature"),
)
SIGNATURE = ("key", "value", "request", "content")
CONTENT = ("arguments", "prompt", "arguments_sha256", "salt", "origins", "inputs")
ASKED = ("id", "kind", "agent", "action", "target", "session", "chain", "step", "user")


class Number(str):
    """A number with a fraction or an exponent, in its canonical spelling."""


def require(condition, complaint):
    if not condition:
        raise ValueError(complaint)


def sha256(*parts):
    return hashlib.sha256(b"".join(parts)).digest()


def spelled(text):
    value = Decimal(repr(float(text)))
    require(value == Decimal(text), "a number is not a double")
    if not value or Decimal("1e-5") <= abs(value) < Decimal("1e16"):
        plain = f"{value:f}"
        return Number(plain if "." in plain else plain + ".0")
    return Number(f"{value.normalize():e}".replace("e+", "e"))


def parse(text):
    def once_each(pairs):
        require(len(dict(pairs)) == len(pairs), "a key is repeated")
        return dict(pairs)

    return json.loads(
        text, object_pairs_hook=once_each, parse_float=spelled, parse_constant=lambda _: require(0, "NaN")
    )


def canonical(value, order=None):
    if isinstance(value, dict):
        keys = sorted(value, key=order.index if order else None)
        inner = {"signature": SIGNATURE} if order is ENVELOPE else {}
        return "{" + ",".join(f"{canonical(key)}:{canonical(value[key], inner.get(key))}" for key in keys) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(canonical, value)) + "]"
    return str(value) if isinstance(value, Number) else json.dumps(value, ensure_ascii=False)


def open_checkpoint(note, key):
    name, key_id, encoded = key.strip().split("+", 2)
    typed = base64.b64decode(encoded)
    require(sha256(name.encode(), b"\n", typed)[:4].hex() == key_id and typed[0] == 1, "the key is malformed")
    origin, size, root, _, signed, _ = note.split("\n")
    signature = base64.b64decode(signed.split(" ")[-1])
    body = f"{origin}\n{size}\n{root}\n"
    require(note == f"{body}\n\N{EM DASH} {name} {base64.b64encode(signature).decode()}\n", "the note is malformed")
    require(origin == name and signature[:4].hex() == key_id, "another key signed it")
    Ed25519PublicKey.from_public_bytes(typed[1:]).verify(signature[4:], body.encode())
    return origin, int(size), base64.b64decode(root)


def open_record(line, origin):
    """Its leaf hash and its proof."""
    require(line.keys() <= {*ENVELOPE, *CONTENT, "position", "erased", "proof"}, "an unknown field")
    content = {name: line[name] for name in CONTENT if name in line}
    if content:
        require(sha256(canonical(content, CONTENT).encode()).hex() == line.get("digest"), "the content was changed")
    is_erased = "digest" in line and not content
    require(line.get("erased") is True if is_erased else "erased" not in line, "`erased` is wrong")
    if signature := line.get("signature"):
        digests = [signature.get("content", line.get("digest")), signature["request"]]
        statement = canonical(["xybern-request-v1", origin, *map(line.get, ASKED), *digests])
        public, value = (base64.urlsafe_b64decode(signature[name] + "==") for name in ("key", "value"))
        Ed25519PublicKey.from_public_bytes(public).verify(value, statement.encode())
    proof = bytes.fromhex(line["proof"])
    require(proof.hex() == line["proof"] and len(proof) % 32 == 0 and type(line["position"]) is int, "a bad proof")
    envelope = canonical({name: line[name] for name in ENVELOPE if name in line}, ENVELOPE)
    return sha256(b"\0", envelope.encode()), [proof[start : start + 32] for start in range(0, len(proof), 32)]


def covers(erasure, line):
    if erasure["kind"] != "admin" or erasure["position"] <= line["position"] or "verdict" not in line:
        return False
    if erasure["action"] == "ledger.expire":
        return line["id"] <= erasure["target"]
    return erasure["action"] == "ledger.erase" and line["id"] == erasure["target"]


def compared(agent):
    return agent.strip().casefold().replace(" ", "-").replace("_", "-")


def verify_export(text, key):
    """The number of records. Raises if anything is wrong."""
    header, *lines = (parse(line) for line in text.split("\n") if line.strip())
    require(header.keys() == {"format", "checkpoint"} and header["format"] == "xybern-export-v1", "no header")
    origin, size, root = open_checkpoint(header["checkpoint"], key)
    owed, enrolled = [root] if size else [], set()
    for position, line in enumerate(lines):
        node, proof = open_record(line, origin)
        for sibling in proof:
            node = sha256(b"\1", node, sibling)
        require(line["position"] == position and owed and node == owed.pop(), f"record {position} is wrong")
        owed += reversed(proof)
        if line["kind"] == "admin" and line["action"] == "agent.enrol":
            enrolled.add((compared(line["target"]), line["arguments"]["public"]))
        if "signature" in line:
            require((compared(line["agent"]), line["signature"]["key"]) in enrolled, "a key was never enrolled")
        if "erased" in line:
            require(any(covers(later, line) for later in lines), "content was removed")
    require(not owed and len(lines) == size, "cut short")
    return size


def verify_receipt(text, key):
    """The record's id. Raises if anything is wrong."""
    receipt = parse(text)
    record = receipt["record"]
    lines = ["record", "erasure"] if "erased" in record else ["record"]
    require(receipt.keys() == {"format", "checkpoint", *lines} and receipt["format"] == "xybern-receipt-v1", "fields")
    origin, size, root = open_checkpoint(receipt["checkpoint"], key)
    for line in map(receipt.get, lines):
        leaf, proof = open_record(line, origin)
        require(0 <= line["position"] < size and climbed(leaf, line["position"], size, proof) == root, "not included")
    require("erased" not in record or covers(receipt["erasure"], record), "content was removed")
    return record["id"]


def climbed(leaf, position, size, proof):
    if size == 1 or not proof:
        return leaf if size == 1 and not proof else b""
    half = 1 << (size - 1).bit_length() - 1
    if position < half:
        return sha256(b"\1", climbed(leaf, position, half, proof[:-1]), proof[-1])
    return sha256(b"\1", proof[-1], climbed(leaf, position - half, size - half, proof[:-1]))


if __name__ == "__main__":
    with open(sys.argv[1], encoding="utf-8-sig") as file:
        given = file.read()
    is_export = '"xybern-export-v1"' in given.partition("\n")[0]
    print((verify_export if is_export else verify_receipt)(given, sys.argv[2]))
