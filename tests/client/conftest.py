import pytest

import xybern
from tests.client.relay import Relay
from tests.support import ALLOW_ALL
from xybern import auto
from xybern.model.admin import LogQuery


class Remote:
    """Connects this process to a workspace through a relay. `pay` is a tool that notes each time it runs."""

    def __init__(self, team, relay):
        self.team, self.relay, self.ran = team, relay, []

    def __call__(self, charter=ALLOW_ALL, mode="enforce", **options):
        if charter is not None:
            self.team.admin_api.apply_charter(charter, None)
        auto.connect(**{"mode": mode, "base_url": self.relay.url, "api_key": self.team.agent_key} | options)

    def call(self, name="pay", **arguments):
        xybern.protected(name)(lambda **arguments: self.ran.append(name))(**arguments)

    def log(self, **filters):
        return self.team.admin_api.log(LogQuery(**filters))


@pytest.fixture
def remote(servers, sqlite_servers):
    team = servers.Team(sqlite_servers)
    relay = Relay(team.url)
    yield Remote(team, relay)
    relay.close()
