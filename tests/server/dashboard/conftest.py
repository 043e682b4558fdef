import pytest

from tests.server.dashboard import scene


@pytest.fixture
def admin_api(team):
    """The team's own database, with a Charter in force."""
    with team.operator() as admin_api:
        admin_api.apply_charter(scene.CHARTER, None)
        yield admin_api
