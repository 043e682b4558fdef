import json
from datetime import datetime

from hypothesis import HealthCheck, settings

from xybern.charter import Charter
from xybern.model.request import Request

seeded = settings(
    max_examples=300, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)


def charter(body="", default="allow"):
    """`body` starts on line 3."""
    return Charter.parse(f"charter: 1\ndefault: {default}\n{body}")


def from_data(**sections):
    return Charter.parse(json.dumps({"charter": 1, "default": "allow", **sections}, ensure_ascii=False, indent=1))


def readings(tests, value, path="args.x", **context):
    """Whether the tests hold in the suspicious reading, and in the strict one."""
    rules = charter(
        f"rules:\n- {{action: suspicious, when: {{'{path}': {tests}}}, then: block}}\n"
        f"- {{action: strict, unless: {{'{path}': {tests}}}, then: block}}"
    )
    suspicious, strict = (
        rules.evaluate(Request("agent", name, {"x": value}, **context)).verdict for name in ("suspicious", "strict")
    )
    return suspicious == "block", strict == "allow"


YES, NO, DOUBT = (True, True), (False, False), (True, False)


def truth(condition, args, attributes=None, at=None):
    """Give True or False if both readings agree, and None if each of them refuses."""
    when, unless = (
        Charter(f"charter: 1\ndefault: allow\nrules: [{{{key}: {{{condition}}}, then: block}}]")
        .decide("a", "t", args, user="ana", attributes=attributes, at=at and datetime.fromisoformat(at))
        .verdict
        for key in ("when", "unless")
    )
    return {("block", "allow"): True, ("allow", "block"): False, ("block", "block"): None}[when, unless]
