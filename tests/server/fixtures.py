"""Fixtures with real servers, for any test. Most share a server, and each has a workspace of its own on it."""

import pytest

POSTGRES = pytest.param("postgres", marks=pytest.mark.postgres)


@pytest.fixture(scope="session")
def servers():
    """Imported only when used, since an adapter's environment has no server extra."""
    from tests.server import servers

    return servers


@pytest.fixture(scope="session")
def cluster(servers):
    cluster = servers.Cluster()
    yield cluster
    cluster.remove()


@pytest.fixture(scope="session")
def sqlite_servers(servers, tmp_path_factory):
    with servers.running(servers.Server(tmp_path_factory.mktemp("server"))) as started:
        yield started


@pytest.fixture(scope="session")
def postgres_servers(servers, cluster, tmp_path_factory):
    home, db = tmp_path_factory.mktemp("server"), cluster.database()
    with servers.running(servers.Server(home, db), servers.Server(home, db)) as started:
        yield started


@pytest.fixture(params=["sqlite", POSTGRES])
def team(request, servers):
    """A new workspace: on one server with SQLite, and again on two with PostgreSQL."""
    return servers.Team(request.getfixturevalue(f"{request.param}_servers"))


@pytest.fixture
def lone_team(servers, tmp_path):
    """The default workspace of a server that this test may stop and start."""
    with servers.running(servers.Server(tmp_path / "server")) as started:
        yield servers.Team(started, "default")
