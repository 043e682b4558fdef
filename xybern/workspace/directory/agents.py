"""This module stores agents, their tools, and the credentials that bind their names to their keys."""

from collections import defaultdict
from collections.abc import Iterable

import msgspec

from xybern.ledger.keys import Signer, to_base64url
from xybern.model.agents import CUSTOM, Agent, Profile, Tool
from xybern.model.evidence import ENROL
from xybern.model.names import agent_key
from xybern.model.record import key_entry, to_json
from xybern.workspace.ledger import tree
from xybern.workspace.state import pins
from xybern.workspace.storage.store import to_datetime
from xybern.workspace.storage.transaction import Transaction


def touch(tx: Transaction, names: Iterable[str]) -> None:
    """Note that these agents were active just now."""
    rows = {agent_key(name): (tx.workspace, agent_key(name), name, CUSTOM, tx.now, tx.now) for name in names}
    update = "ON CONFLICT (workspace, key) DO UPDATE SET last_seen = excluded.last_seen"
    tx.sql.insert("agents", list(rows.values()), update)


def describe(tx: Transaction, profile: Profile) -> None:
    key = agent_key(profile.name)
    touch(tx, [profile.name])
    if profile.framework != CUSTOM:
        update = "UPDATE agents SET framework = ? WHERE workspace = ? AND key = ?"
        tx.sql.run(update, profile.framework, tx.workspace, key)
    for tool in profile.tools:
        # A bare name never replaces a description.
        change = "UPDATE SET definition = excluded.definition" if tool.schema or tool.description else "NOTHING"
        row = (tx.workspace, key, tool.name, to_json(tool))
        tx.sql.insert("tools", [row], f"ON CONFLICT (workspace, agent, name) DO {change}")
    for pin in profile.pins:
        pins.see(tx, profile.name, pin)


def enrol(tx: Transaction, name: str, public_key: bytes, by: str) -> str:
    """Give the credential for this name and key, issued and recorded at first sight."""
    credential = credential_of(tx, name, public_key)
    if credential is None:
        credential = _issue(tx, name, public_key, tree.signing_key(tx).signer)
        touch(tx, [name])
        tx.sql.insert("credentials", [(tx.workspace, agent_key(name), public_key, credential)])
        tx.entries.append(key_entry(ENROL, name, by, {"public": to_base64url(public_key)}))
    return credential


def credential_of(tx: Transaction, name: str, public_key: bytes) -> str | None:
    find = "SELECT credential FROM credentials WHERE workspace = ? AND agent = ? AND public_key = ?"
    credential: str | None = tx.sql.value(find, tx.workspace, agent_key(name), public_key)
    return credential


def reissue(tx: Transaction, signer: Signer) -> None:
    """Sign every credential anew."""
    find = (
        "SELECT key, name, public_key FROM credentials JOIN agents USING (workspace)"
        " WHERE workspace = ? AND key = agent"
    )
    update = "UPDATE credentials SET credential = ? WHERE workspace = ? AND agent = ? AND public_key = ?"
    for key, name, public_key in tx.sql.rows(find, tx.workspace):
        tx.sql.run(update, _issue(tx, name, public_key, signer), tx.workspace, key, public_key)


def retired_keys(tx: Transaction) -> set[str]:
    return {key for (key,) in tx.sql.rows("SELECT public_key FROM retired_keys WHERE workspace = ?", tx.workspace)}


def count(tx: Transaction) -> int:
    return int(tx.sql.value("SELECT count(*) FROM agents WHERE workspace = ?", tx.workspace))


def listing(tx: Transaction) -> list[Agent]:
    tools, credentials = defaultdict(list), defaultdict(list)
    defined = "SELECT agent, definition FROM tools WHERE workspace = ? ORDER BY name"
    for agent, definition in tx.sql.rows(defined, tx.workspace):
        tools[agent].append(msgspec.json.decode(definition, type=Tool))
    retired, issued = retired_keys(tx), "SELECT agent, public_key, credential FROM credentials WHERE workspace = ?"
    for agent, public_key, credential in tx.sql.rows(issued, tx.workspace):
        if to_base64url(public_key) not in retired:
            credentials[agent].append(credential)
    stopped = "SELECT name FROM stops WHERE workspace = ? AND kind = 'agent'"
    revoked = {name for (name,) in tx.sql.rows(stopped, tx.workspace)}
    find = "SELECT key, name, framework, first_seen, last_seen FROM agents WHERE workspace = ? ORDER BY key"
    return [
        Agent(name, framework, tools[key], credentials[key], to_datetime(first), to_datetime(last), key in revoked)
        for key, name, framework, first, last in tx.sql.rows(find, tx.workspace)
    ]


def _issue(tx: Transaction, name: str, public_key: bytes, signer: Signer) -> str:
    """Issue a JWT signed with EdDSA (RFC 8037), with the agent's key as its confirmation claim (RFC 7800)."""
    claims = {
        "iss": tx.secrets.origin,
        "sub": name,
        "iat": tx.now // 1_000_000,
        "cnf": {"jwk": {"kty": "OKP", "crv": "Ed25519", "x": to_base64url(public_key)}},
    }
    signed = ".".join(to_base64url(to_json(part)) for part in ({"alg": "EdDSA", "typ": "JWT"}, claims))
    return f"{signed}.{to_base64url(signer.sign(signed.encode()))}"
