"""Each recipe in the manual loads, fits the schema, raises no warning and passes its tests."""

import json
import re

import jsonschema
import pytest
import yaml

from tests.charter.test_loading import SCHEMA
from tests.support import ROOT
from xybern.charter import Charter, lint
from xybern.workspace.simulation.charter_tests import run_tests

PAGE = (ROOT / "docs/recipes.md").read_text(encoding="utf-8")
RECIPES = dict(re.findall(r"^### (.+?)\n.*?^```yaml\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE))


@pytest.mark.parametrize("name", RECIPES)
def test_a_recipe(name, tmp_path):
    text = "charter: 1\ndefault: allow\n" + RECIPES[name]
    (tmp_path / "base.yaml").write_text(re.search("`base.yaml` holds `(.+?)`", PAGE)[1])
    (tmp_path / "charter.yaml").write_text(text)
    charter = Charter.load(tmp_path / "charter.yaml")
    results = list(run_tests(charter))
    assert results
    assert [result.decision.verdict for result in results] == [result.step.expect for result in results]
    assert lint.warnings(charter, {}) == []
    jsonschema.validate(json.loads(json.dumps(yaml.safe_load(text), default=str)), SCHEMA)
