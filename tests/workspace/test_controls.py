"""Running processes follow what people do to the workspace."""

import json
import sqlite3

import pytest

import xybern
from tests.support import ALLOW_ALL, eventually, rules
from xybern import CharterError, PolicyBlocked, SessionTerminated, XybernUnavailable, auto
from xybern.ledger.checkpoint import open_checkpoint
from xybern.ledger.keys import agent_signer, from_base64url, is_signed
from xybern.ledger.merkle import inclusion_proof, leaf_hash, root_of, verify_inclusion
from xybern.model.admin import Conflict, NotFound
from xybern.workspace.ledger import tree

NO_PAYING = rules("rules: [{action: pay, then: block}]")


def refusal(agent=None):
    try:
        xybern.authorize("pay", {}, agent)
    except PolicyBlocked as error:
        return error
    return None


def test_an_unpinned_process_follows_the_mode_and_the_charter(govern):
    auto.connect()
    govern.admin_api.apply_charter(NO_PAYING, None)
    eventually(lambda: xybern.authorize("pay").verdict == "block")
    govern.admin_api.set_mode("enforce")
    eventually(refusal)
    with pytest.raises(CharterError):
        govern.admin_api.apply_charter("default: allow", None)
    assert refusal()
    govern.admin_api.apply_charter(ALLOW_ALL, None)
    eventually(lambda: not refusal())


def test_a_pinned_process_keeps_its_mode(govern):
    govern.admin_api.set_mode("enforce")
    govern(NO_PAYING, mode="observe")
    assert xybern.authorize("pay").enforced is False
    assert eventually(lambda: govern.admin_api.status().processes)[0].mode == "observe"


def test_turning_enforcement_on_with_no_charter_refuses(govern):
    auto.connect()
    govern.admin_api.set_mode("enforce")
    assert isinstance(eventually(refusal), XybernUnavailable)


def test_kill_revoke_and_restore(govern):
    govern()
    with xybern.session() as session:
        govern.admin_api.kill(session.id, "looks wrong")
        assert "looks wrong" in str(eventually(refusal))
    assert refusal() is None
    govern.admin_api.revoke("Billing Bot", None)
    assert isinstance(eventually(lambda: refusal("billing_bot")), SessionTerminated)
    assert refusal("another") is None
    govern.admin_api.restore("billing-bot")
    eventually(lambda: not refusal("billing_bot"))


@pytest.mark.parametrize(("kind", "other"), [("session", "agent"), ("agent", "session")])
def test_restoring_a_name_that_is_both_a_session_and_an_agent_restores_only_the_one_that_is_meant(govern, kind, other):
    govern.admin_api.kill("billing", None)
    govern.admin_api.revoke("billing", None)
    with pytest.raises(Conflict, match="both"):
        govern.admin_api.restore("billing")
    govern.admin_api.restore("billing", kind)
    with pytest.raises(NotFound):
        govern.admin_api.restore("billing", kind)
    govern.admin_api.restore("billing", other)


def test_each_agent_has_a_credential_that_binds_its_name_to_its_key(govern, home):
    govern()
    xybern.authorize("pay", {}, "billing")
    [agent] = govern.admin_api.agents()
    signed, _, signature = agent.credentials[0].rpartition(".")
    claims = json.loads(from_base64url(signed.split(".")[1]))
    assert is_signed(
        govern.admin_api.workspace.secrets.keys[0].signer.public, from_base64url(signature), signed.encode()
    )
    assert claims["sub"] == "billing"
    assert from_base64url(claims["cnf"]["jwk"]["x"]) == agent_signer(str(home), "billing").public


def test_the_signed_checkpoint_covers_every_record_and_outlives_their_content(govern, home):
    govern()
    with xybern.session(prompt="Pay the plumber"):
        for n in range(700):
            xybern.authorize("pay", {"to": f"account-{n}"})
    workspace = govern.admin_api.workspace
    with workspace.writing() as tx:
        tx.sql.run("UPDATE ledger SET content = NULL")
        envelopes = [envelope for (envelope,) in tx.sql.rows("SELECT envelope FROM ledger ORDER BY position")]
        checkpoint = open_checkpoint(tree.checkpoint(tx), tree.signing_key(tx).verifier_key)
        proof = inclusion_proof(300, checkpoint.size, lambda start, end: tree.subtree(tx, start, end))
    assert checkpoint.root == root_of(map(leaf_hash, envelopes))
    assert verify_inclusion(leaf_hash(envelopes[300]), 300, checkpoint.size, proof, checkpoint.root)
    assert not any(b"account-" in envelope or b"plumber" in envelope for envelope in envelopes)


@pytest.mark.faulty
def test_a_ledger_rewritten_without_the_key_is_never_signed_again(govern, home):
    govern(rules("rules: [{then: escalate}]"))
    refusal()
    govern.log()
    with sqlite3.connect(home / "workspace.db") as database:
        database.execute("UPDATE heads SET frontier = zeroblob(length(frontier))")
    assert "not signed" in refusal().reason
