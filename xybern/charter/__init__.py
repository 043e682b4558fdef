"""The rule engine evaluates a request against a Charter. It uses no database and no network.

`document`, `reader`, `loader` and `own_tests` load a Charter's text into `entries`, and `applied` caches the result.
`engine` evaluates a request with `index`, `plans` and `handoffs`. `holds` and `identity` identify its entries.
`conditions`, `clauses`, `paths` and `logic` call `checks/`, which read values by `readings`, `parsers/` and `shell/`.
`conversation/` keeps what was said and returned, which `records` and `checks/origins` read.
`results`, `detectors` and `heuristics` mask what tools return.
`lint`, `explain`, `tool_schemas` and `guesses/` advise a Charter's author.
"""

from xybern.charter.engine import Charter
from xybern.charter.entries import CharterTest, Step

__all__ = ["Charter", "CharterTest", "Step"]
