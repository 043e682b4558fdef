"""The rule engine: a Charter and an action in, a verdict out. It uses no database and no network.

Loading     document, reader, loader and own_tests make entries
Matching    engine asks index for plans, and handoffs for grants
Conditions  conditions, clauses, paths and logic lead to checks, which read values by readings, parsers and shell
Results     results, detectors, heuristics
Advising    lint, explain, tool_schemas
"""

from xybern.charter.engine import Charter
from xybern.charter.entries import CharterTest, Step

__all__ = ["Charter", "CharterTest", "Step"]
