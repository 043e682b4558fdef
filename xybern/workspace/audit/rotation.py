"""This module replaces the key that signs a ledger, and retires agents' keys."""

import os

from xybern.exceptions import ConfigError
from xybern.ledger import keyfile
from xybern.ledger.audit import detail_of
from xybern.ledger.keys import to_base64url
from xybern.ledger.statements import succession_statement
from xybern.model.admin import NotFound
from xybern.model.evidence import ROTATE, RetiredKey
from xybern.model.names import agent_key
from xybern.model.record import key_entry
from xybern.protocol.wire import Succession
from xybern.workspace.directory import agents
from xybern.workspace.ledger import tree
from xybern.workspace.state import controls
from xybern.workspace.storage.transaction import Transaction
from xybern.workspace.workspace import Workspace


def prepare(workspace: Workspace) -> None:
    """Put a new seed in the key's file. Nothing is signed with it until `rotate`."""
    path = _key_file(workspace)
    with workspace.writing() as tx:  # The transaction serves as a lock.
        in_use = tree.signing_key(tx).seed  # It may be the key that was prepared last time.
        keyfile.write(path, workspace.origin, keyfile.Seeds(in_use, os.urandom(32)))


def rotate(workspace: Workspace, by: str) -> str:
    """Sign with the prepared key from now on, and give it."""
    path = _key_file(workspace)
    with workspace.writing() as tx:
        tx.secrets.reload()
        old, new = tree.signing_key(tx), tx.secrets.keys[-1]
        if new is old:
            raise ConfigError(f"{path} holds no prepared key. Run `xybern ledger rotate --prepare` first.")
        public = to_base64url(new.signer.public)
        endorsement = to_base64url(old.signer.sign(succession_statement(workspace.origin, public)))
        detail = {"retired": old.verifier_key, "public": public, "endorsement": endorsement}
        tx.entries.append(key_entry(ROTATE, new.verifier_key, by, detail))
        tx.next_key = new
        controls.revise(tx)
        agents.reissue(tx, new.signer)
    keyfile.write(path, workspace.origin, keyfile.Seeds(new.seed))
    workspace.secrets.reload()
    return new.verifier_key


def retired_keys(tx: Transaction) -> list[RetiredKey]:
    rotations = tree.changes(tx, (ROTATE,))
    return [RetiredKey(str(detail_of(content).get("retired")), record.time) for _, record, content in rotations]


def successions(tx: Transaction) -> list[Succession]:
    """Give what leads a process from the key that it first saw to the one in use."""
    details = (detail_of(content) for _, _, content in tree.changes(tx, (ROTATE,)))
    return [Succession(str(detail.get("public")), str(detail.get("endorsement"))) for detail in details]


def retire_agent(tx: Transaction, agent: str, by: str) -> int:
    """Refuse from now on the keys that this agent has on any machine, and count them. Each machine makes another."""
    find = "SELECT public_key FROM credentials WHERE workspace = ? AND agent = ?"
    enrolled = {to_base64url(key) for (key,) in tx.sql.rows(find, tx.workspace, agent_key(agent))}
    if not enrolled:
        raise NotFound(f"{agent} has no key in this workspace. `xybern agents` lists the agents.")
    in_use = sorted(enrolled - agents.retired_keys(tx))
    if in_use:
        tx.sql.insert("retired_keys", [(tx.workspace, key) for key in in_use])
        tx.entries.append(key_entry("agent.rotate", agent, by, {"retired": in_use}))
        controls.revise(tx)
    return len(in_use)


def _key_file(workspace: Workspace) -> str:
    assert workspace.secrets.file is not None, "a workspace in memory has no key to rotate"
    return workspace.secrets.file
