import pytest

from tests.dashboard import scene


@pytest.fixture
def desk(team):
    """The team's own database, with a Charter in force."""
    with team.operator() as desk:
        desk.apply_charter(scene.CHARTER, None)
        yield desk
