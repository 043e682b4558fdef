from tests.support import ROOT
from xybern.charter import Charter
from xybern.workspace.simulation.charter_tests import run_tests


def test_the_airline_charter_passes_its_own_tests():
    results = list(run_tests(Charter.load(ROOT / "examples/airline/charter.yaml")))
    assert results and [result.step.line for result in results if not result.passed] == []
