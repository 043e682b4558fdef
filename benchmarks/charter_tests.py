"""Each kind of test on a small value and on two of nearly 1 MiB: python -m benchmarks.charter_tests"""

import time
from itertools import count

from benchmarks.harness import table
from xybern.charter import Charter
from xybern.model.request import Request

LARGE = 1_000_000
PROSE = "Order 1042 left the depot on 3 May, and should reach the customer by Friday. "

# The test, a small value, and what to repeat for an ordinary and for an awkward large one.
# `#` becomes a number that is new each time, so no answer is remembered.
CASES = (
    ("is: open", "closed #", PROSE, "é"),
    ("in: [a, b, 7]", "c#", PROSE, "7"),
    ('like: "*a?b*a*c"', "prod-db-#", PROSE, "aab"),
    ("contains: falcon", "Lunch at #", PROSE, "falco"),
    ("matches: '.*@x$'", "ana#@corp.example", PROSE, "@x"),
    ("gt: 100", "#", PROSE, "9"),
    ("longer_than: 100", "note #", PROSE, "["),
    ("exists: false", "#", PROSE, "["),
    ("has: admin", '["dev", "team#"]', PROSE, "["),
    ("host: corp.example", "https://wiki.example/page/#", "ana@mail.example, ", '"a <'),
    ("cidr: 10.0.0.0/8", "2001:db8::1:2%#", PROSE, "1."),
    ("under: /srv/reports", "/srv/data/#.txt", PROSE, "../"),
    ("in_prompt: true", "ana#@partner.example", PROSE, "a"),
    ("command: [rm, git push]", "git status -s && ls # | wc -l", "ls -l build; ", "a=("),
    ("sql: drop", "select a from t where id = #", "select 1; ", "(select "),
    ("detect: secret", "Order # shipped", PROSE, "token:"),
    ("detect: pii", "Order # shipped", PROSE, "4111 "),
    ("detect: injection", "Order # shipped", PROSE, "ignore all "),
)
serial = count()


def microseconds(charter: Charter, template: str, calls: int) -> float:
    rounds = []
    for _ in range(3):
        values = [template.replace("#", str(next(serial))) for _ in range(calls)]
        actions = [Request("agent", "tool", {"value": value}, prompt=PROSE) for value in values]
        started = time.process_time()
        for action in actions:
            charter.evaluate(action)
        rounds.append((time.process_time() - started) / calls * 1e6)
    return min(rounds)


def row(test: str, small: str, *units: str) -> list[str]:
    charter = Charter.parse(
        f"{{charter: 1, default: allow, rules: [{{when: {{args.value: {{{test}}}}}, then: block}}]}}"
    )
    large = [microseconds(charter, unit * (LARGE // len(unit.encode())) + "#", 1) / 1000 for unit in units]
    return [test, *(f"{figure:.1f}" for figure in (microseconds(charter, small, 300), *large))]


if __name__ == "__main__":
    table("CPU time, best of 3", ["test", "small µs", "1 MiB ms", "awkward ms"], (row(*case) for case in CASES))
