"""Each framework has a folder here, with its `driver.py` for the contract and any tests of its own."""

from importlib import import_module
from pathlib import Path

import pytest

from tests.adapters.scenario import Tools
from xybern.adapters._core import catalog

HERE = Path(__file__).parent


def chosen(config):
    named = config.getoption("--frameworks")
    names = named.split(",") if named else [framework.name for framework, _ in catalog.installed()]
    return [name.replace("-", "_") for name in names]


def pytest_ignore_collect(collection_path, config):
    if collection_path.parent == HERE and collection_path.is_dir() and collection_path.name not in chosen(config):
        return True
    return None


def pytest_generate_tests(metafunc):
    """A test that takes `driver` runs for every framework; with `way` or `handoff`, for each that the driver offers."""
    if "driver" not in metafunc.fixturenames:
        return
    names = [name for name in chosen(metafunc.config) if (HERE / name / "driver.py").exists()]
    needs = [need for mark in metafunc.definition.iter_markers("needs") for need in mark.args]
    cases = [{"driver": import_module(f"tests.adapters.{name}.driver")} for name in names]
    without = {mark.kwargs.get("without") for mark in metafunc.definition.iter_markers("needs")}
    cases = [case for case in cases if set(needs) <= case["driver"].HAS and not without & case["driver"].HAS]
    for fixture, offered in (("way", "WAYS"), ("handoff", "HANDOFFS")):
        if fixture in metafunc.fixturenames:
            cases = [case | {fixture: value} for case in cases for value in getattr(case["driver"], offered)]
    fixtures = [name for name in ("driver", "way", "handoff") if name in metafunc.fixturenames]
    ids = ["-".join([case["driver"].__name__.split(".")[-2], *list(case.values())[1:]]) for case in cases]
    metafunc.parametrize(fixtures, [tuple(case.values()) for case in cases], ids=ids)


@pytest.fixture
def tools():
    return Tools()
