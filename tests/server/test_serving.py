"""`xybern serve` and `keys`, as an operator uses them."""

import signal
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha1

import pytest
from cryptography import x509

from tests.client.peers import Tunnel
from tests.server.servers import Server, Team, certificate, running
from tests.server.signer import Signer
from tests.support import ALLOW_ALL, eventually, listed, python, rules, xybern
from xybern.model.admin import LogQuery
from xybern.workspace.ledger import records

pytestmark = pytest.mark.slow

ASK = """
    import xybern
    from xybern import auto
    auto.connect(mode="enforce", fail_open=True, timeout=60)
    xybern.authorize("pay")
"""


def test_with_no_options_it_serves_the_embedded_history(home):
    python("import os, xybern; xybern.authorize('before', {'n': 1}); os._exit(0)")
    key = xybern("keys", "create", "--role", "admin").stdout
    assert key.startswith("xb_") and key.count("\n") == 1
    with running(Server(home)) as [server]:
        env = {"XYBERN_BASE_URL": server.url + "/api/v1/", "XYBERN_API_KEY": key, "XYBERN_HOME": "elsewhere"}
        eventually(lambda: "before" in xybern("log", env=env).stdout)
        taken = xybern("serve", "--port", server.port, check=False)
    assert taken.returncode == 2 and "--port" in taken.stderr


def test_keys_are_listed_and_revoked():
    xybern("keys", "create", "--role", "agent", "--agents", "a-*, b", "--name", "ci", "--expires", "90d")
    [key] = listed("keys", "list")
    assert (key["agents"], key["name"], key["revoked"]) == (["a-*", "b"], "ci", False)
    xybern("keys", "revoke", key["id"])
    assert "revoked" in xybern("keys", "list").stdout
    xybern("people", "invite", "--role", "admin", "--workspace", "another")
    assert listed("keys", "list", "--workspace", "another") == []
    for bad in (["--agents", "a,"], ["--expires", "soon"], ["--db", "mysql://x"], ["--workspace", "A B"]):
        assert xybern("keys", "create", "--role", "agent", *bad, check=False).returncode == 2


def test_shutting_down_answers_those_who_are_waiting(lone_team):
    revision = lone_team.api("POST", "/watch", json={}).json()["standing"]["revision"]
    with ThreadPoolExecutor() as pool:
        watching = pool.submit(lone_team.api, "POST", "/watch", json={"revision": revision, "wait": 20})
        with pytest.raises(TimeoutError):
            watching.result(1)
        lone_team.server.stop(signal.SIGINT)
        assert watching.result().status_code == 200
    assert "Traceback" not in lone_team.server.output and lone_team.server.process.returncode == 0


def test_an_answered_decision_survives_a_kill(lone_team):
    lone_team.admin_api.apply_charter(rules("budgets: [{max: 1}]"), None)
    signer = Signer(lone_team)
    assert signer.decide().json()["verdict"] == "allow"
    lone_team.server.stop(signal.SIGKILL)
    lone_team.server.start()
    assert signer.decide().json()["verdict"] == "block"


def test_workers_share_one_budget(tmp_path):
    with running(Server(tmp_path / "server", options=["--workers", 2])) as started:
        team = Team(started)
        team.admin_api.apply_charter(rules("budgets: [{max: 25}]"), None)
        signer = Signer(team)
        with ThreadPoolExecutor(16) as pool:
            verdicts = list(pool.map(lambda _: signer.decide().json()["verdict"], range(80)))
    assert verdicts.count("allow") == 25


def test_tls_and_a_certificate_that_is_not_trusted_never_fails_open(tmp_path):
    file = certificate(tmp_path)
    with running(Server(tmp_path / "server", options=["--tls-cert", file])) as started:
        team = Team(started)
        with team.operator() as admin_api:
            admin_api.apply_charter(ALLOW_ALL, None)
        untrusted = python(ASK, env=team.env(), check=False)
        assert "XybernUnavailable" in untrusted.stderr and "did not prove who it is" in untrusted.stderr
        with Tunnel(team.server.port) as proxy:
            through = {"XYBERN_BASE_URL": "https://xybern.test", **proxy.env()}
            python(ASK, env=team.env() | through | {"SSL_CERT_FILE": str(file)})
        python(ASK, env=team.env() | {"SSL_CERT_FILE": str(file)})
        with team.operator() as admin_api:
            assert [(d.verdict, d.basis) for d in admin_api.log(LogQuery())] == [
                ("block", "client"),
                *[("allow", None)] * 2,
            ]


@pytest.mark.parametrize("holder", ["the system's folder", "nobody"])
def test_with_no_private_ca_the_systems_roots_count(holder, tmp_path):
    file, folder = certificate(tmp_path), tmp_path / "roots"
    folder.mkdir()
    if holder == "the system's folder":  # under OpenSSL's hash of its subject
        subject = x509.load_pem_x509_certificate(file.read_bytes()).subject.public_bytes()[2:]
        (folder / f"{sha1(subject).digest()[3::-1].hex()}.0").symlink_to(file)
    with running(Server(tmp_path / "server", options=["--tls-cert", file])) as started:
        team = Team(started)
        with team.operator() as admin_api:
            admin_api.apply_charter(ALLOW_ALL, None)
        roots = {"SSL_CERT_DIR": str(folder), "SSL_CERT_FILE": "", "REQUESTS_CA_BUNDLE": ""}
        asked = python(ASK, env=team.env() | roots, check=False)
    assert (asked.returncode != 0, "did not prove who it is" in asked.stderr) == (holder == "nobody",) * 2


@pytest.mark.postgres
def test_replicas_start_together_and_need_the_same_signing_key(cluster, tmp_path):
    db, home = cluster.database(), tmp_path / "server"
    with running(*(Server(home, db) for _ in range(3))) as started:
        key = xybern("keys", "create", "--role", "admin", "--db", db, env={"XYBERN_HOME": str(home)}).stdout.strip()
        assert Team(started).api("GET", "/me", key).json()["workspace"] == "default"
    stranger = xybern("serve", "--port", 0, "--db", db, check=False)
    assert stranger.returncode == 2 and "signing key" in stranger.stderr


@pytest.mark.postgres
def test_a_large_batch_is_stored_as_it_is_and_its_ids_are_found_without_reading_the_ledger(new_postgres_server):
    team, odd = Team(new_postgres_server), "a\0\uffff0\t\n\\N\\."
    signer = Signer(team)
    with team.operator() as admin_api, admin_api.workspace.writing() as tx:
        tx.sql.script("ALTER TABLE ledger SET (autovacuum_enabled = false); ANALYZE ledger")  # It now seems tiny.
    assert signer.send(*signer.batch(*(signer.record(session=odd) for _ in range(5000)))).status_code == 200
    assert len(team.admin_api.log(LogQuery(session=odd, limit=3))) == 3 and team.admin_api.verify_ledger().flaw is None

    rows_read = "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables WHERE relname = 'ledger'"
    with team.operator() as admin_api, admin_api.workspace.reading() as tx:
        before = tx.sql.value(rows_read)
        assert records.find_among(tx, [f"rec_{n}" for n in range(512)]) == {}
        assert tx.sql.value(rows_read) == before


@pytest.mark.postgres
def test_a_server_outlives_its_database(servers, tmp_path):
    cluster = servers.Cluster()
    try:
        with running(Server(tmp_path / "server", cluster.database())) as started:
            team = Team(started)
            team.admin_api.apply_charter(ALLOW_ALL, None)
            signer = Signer(team)
            cluster.stop()
            large = {"file": "An ordinary line.\n" * 2000}  # A subprocess starts for this.
            assert [signer.decide("pay", given).status_code for given in ({}, large)] == [503, 503]
            cluster.start()
            eventually(lambda: signer.decide().status_code == 200)
            assert signer.decide("pay", large).status_code == 200
    finally:
        cluster.remove()


@pytest.fixture
def new_postgres_server(cluster, tmp_path):
    """Its planner has no statistics from other tests."""
    with running(Server(tmp_path / "server", cluster.database())) as started:
        yield started
