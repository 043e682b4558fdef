"""Whatever a framework makes of a tool's result or error, `results` has been applied before a model reads it."""

import traceback

import pytest

from tests.adapters.scenario import Agent, run
from tests.support import rules

pytestmark = pytest.mark.needs("model")

MASKING = rules("results: [{mask: secret}]")
PASSWORD = "mulberry42Vx9"


def test_a_tools_error_is_masked(driver, way, govern):
    govern(MASKING)
    ran = []

    def stock(item: str) -> str:
        """Count the stock."""
        ran.append(item)
        raise ConnectionError(f"no answer from postgres://shop:{PASSWORD}@db.example/stock")

    agent, raised = Agent("responder", [stock], [("stock", {"item": "nails"})]), []
    try:
        run(driver, agent, way)
    except Exception as error:
        raised = traceback.format_exception(error)
    assert ran
    assert PASSWORD not in str([agent.told, raised])


def test_a_credential_is_known_by_its_key_in_a_structured_result(driver, way, govern):
    govern(MASKING)

    def settings(name: str) -> dict:
        """Read the settings."""
        return {"region": "north", "credentials": {"value": PASSWORD}}

    agent = Agent("responder", [settings], [("settings", {"name": "shop"})])
    run(driver, agent, way)
    assert "north" in str(agent.told)
    assert PASSWORD not in str(agent.told)
