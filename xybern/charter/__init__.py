"""The rule engine: a Charter and an action in, a verdict out. It uses no database and no network.

Loading    document, reader, loader and examples make entries
Matching   engine asks index for plans, and handoffs for grants
Testing    conditions, clauses, paths and logic lead to checks, which read values through readings, parsers and globs
Results    results, detectors, heuristics
Advising   lint, explain, tool_schemas
"""

from xybern.charter.engine import Charter
from xybern.charter.entries import CharterTest, Step

__all__ = ["Charter", "CharterTest", "Step"]
