"""The language, evaluated slowly and literally on a Charter given as plain data. It shares no code with the engine."""

import ast
import json
import operator
import re
from datetime import UTC, datetime, timedelta
from fractions import Fraction

ORDER = ["allow", "escalate", "block", "terminate"]
UNREADABLE = {"$unreadable": "?"}
INSIDE_UNREADABLE = dict(UNREADABLE)
WRONG_SHAPE = object()


def listed(value):
    return value if isinstance(value, list) else [value]


def glob(pattern, text):
    if not pattern:
        return not text
    if pattern[0] == "*":
        return any(glob(pattern[1:], text[start:]) for start in range(len(text) + 1))
    return bool(text) and pattern[0] in ("?", text[0]) and glob(pattern[1:], text[1:])


def action_in(patterns, name):
    return any(glob(pattern.lower().replace(" ", "_"), name.lower().replace(" ", "_")) for pattern in listed(patterns))


def agent_in(patterns, name):
    return action_in([re.sub("[ _]", "-", pattern) for pattern in listed(patterns)], re.sub("[ _]", "-", name))


def verdict(charter, agent, action, arguments, attributes=None, at=None, server=None):
    at = at or datetime.now(UTC)
    arguments = {"args": arguments, "user": attributes, "time": at.isoformat(), "server": server}

    def matches(rule, in_doubt):
        permits = rule["then"] == "allow"
        return (
            not rule.get("shadow")
            and at.date().isoformat() <= rule.get("until", "9999")
            and action_in(rule.get("action", "*"), action)
            and agent_in(rule.get("agent", "*"), agent)
            and ("server" not in rule or of_server({"like": rule["server"]}, server, in_doubt))
            and ("when" not in rule or holds(rule["when"], arguments, strict=permits, unknown=in_doubt))
            and ("unless" not in rule or not holds(rule["unless"], arguments, strict=not permits, unknown=not in_doubt))
        )

    verdicts = [rule["then"] for rule in charter["rules"] if matches(rule, in_doubt=rule["then"] != "allow")]
    verdicts = verdicts or [charter["default"]]
    for pattern, entry in charter["agents"].items():
        if agent_in(pattern, agent) and not action_in(entry["can"], action):
            verdicts.append("block")
    return max(verdicts, key=ORDER.index)


def holds(condition, arguments, strict, unknown):
    def entry(key, body):
        if key in ("any", "all"):
            return (any if key == "any" else all)(holds(part, arguments, strict, unknown) for part in body)
        if key == "server":
            return of_server(body if isinstance(body, dict) else {"in": body}, arguments["server"], unknown)
        return clause(key, body if isinstance(body, dict) else {"in": body}, arguments, strict, unknown)

    return all(entry(key, body) for key, body in condition.items())


def of_server(tests, server, unknown):
    """The server is None for a tool that has none, and empty if its name is not known."""
    [(name, operand)] = tests.items()
    if name == "exists":
        return (server is not None) == operand
    if not server:
        return server is not None and unknown
    return test(name, [re.sub("[-. ]", "_", each) for each in listed(operand)], re.sub("[-. ]", "_", server), None)


def clause(path, tests, arguments, strict, unknown):
    optional = path.endswith("?")
    steps = [] if path.rstrip("?") == "args" else path.rstrip("?").split(".")
    found = follow(arguments, steps) if steps else [leaves(arguments["args"])]
    whole = tests.keys() & {"exists", "has", "count"}
    values = (found or [None]) if whole else flat(found)
    if optional:
        values = [value for value in values if opened(value) not in (None, "", [], {})]
    if not values:
        return strict and optional
    answers = [
        [in_request(name, operand, value, strict, arguments) for name, operand in tests.items()] for value in values
    ]
    passed = [all(unknown if answer is None else answer for answer in row) for row in answers]
    if list(tests) == ["longer_than"] and steps and not strict:
        passed += [isinstance(value, str) and len(value) > tests["longer_than"] for value in found]
    return all(passed) if strict else any(passed)


def in_request(name, operand, value, strict, request):
    """This does the tests that may read more than their value."""
    if name == "count":
        if not isinstance(opened(value), list) or UNREADABLE in flat(value):
            return None
        [(inner, bound)] = operand.items()
        return in_request(inner, bound, len(flat(value)), strict, request)
    if name == "newer_than":
        return in_time("gt", (time_of(request["time"]) - timedelta(hours=int(operand[:-1]))).isoformat(), value)
    if name == "during":
        days, start, end = re.split("[ -]", operand)
        moment = time_of(value)
        return moment and f"{moment:%a}" in days.split(",") and start <= f"{moment:%H:%M}" < end
    if not isinstance(operand, dict):
        return in_time(name, operand, value) if time_of(operand) else test(name, operand, value, strict)
    wanted = [
        item if item != "" and type(item) in (str, int, float, bool) else None
        for item in flat(follow(request, operand["ref"].split(".")))
    ]
    if name in ("is", "in"):
        known = [item for item in wanted if item is not None]
        answer = equal(known, value) if wanted else False
        return answer or (None if None in wanted else answer)
    if len(wanted) != 1:
        return None
    if time_of(wanted[0]):
        return in_time(name, wanted[0], value)
    return None if number_of(wanted[0]) is None else test(name, wanted[0], value, strict)


def time_of(value):
    is_time = isinstance(value, str) and re.match(r"\d{4}-.*T", value)
    return datetime.fromisoformat(value).astimezone(UTC) if is_time else None


def in_time(name, bound, value):
    return time_of(value) and getattr(operator, name)(time_of(value), time_of(bound))


def opened(value):
    try:
        return inner if isinstance(inner := json.loads(value), list) else value
    except (TypeError, ValueError):
        return value


def flat(value):
    value = opened(value)
    return [item for part in value for item in flat(part)] if isinstance(value, list) else [value]


def leaves(value):
    value = opened(value)
    if isinstance(value, list | dict) and value != UNREADABLE:
        return [leaf for part in (value.values() if isinstance(value, dict) else value) for leaf in leaves(part)]
    return [] if value is None or isinstance(value, bool) else [value]


def follow(value, steps):
    if not steps:
        return [value]
    value = opened(value)
    if isinstance(value, list):
        return [item for part in value for item in follow(part, steps)]
    if value == UNREADABLE:
        return [INSIDE_UNREADABLE]
    if isinstance(value, dict):
        return follow(value.get(steps[0]), steps[1:])
    return [None if value in (None, "") else WRONG_SHAPE]


def text_of(value):
    if type(value) is float and value == int(value):
        value = int(value)
    return str(value) if type(value) in (str, int, float) else None


def number_of(value):
    try:
        return Fraction(text_of(value))
    except (TypeError, ValueError):
        return None


def boolean_of(value):
    if isinstance(value, bool):
        return value
    words = {"true": True, "yes": True, "false": False, "no": False}
    return words.get(str(value).strip().lower(), {0: False, 1: True}.get(number_of(value)))


def equal(operands, value):
    answers = []
    for operand in listed(operands):
        if isinstance(operand, bool):
            wanted, got = operand, boolean_of(value)
        elif isinstance(operand, str):
            wanted, got = operand.strip().lower(), text_of(value) and text_of(value).strip().lower()
        else:
            wanted, got = number_of(operand), number_of(value)
        if got is not None:
            answers.append(got == wanted)
    return any(answers) if answers else None


def test(name, operand, value, strict):
    if name == "exists" and value is not INSIDE_UNREADABLE:
        return (value is not None and value is not WRONG_SHAPE) == operand
    if value == UNREADABLE:
        return None
    if name == "has":
        answers = [equal(operand, item) for item in flat(value)] if isinstance(opened(value), list) else [None]
        return True if True in answers else None if None in answers else False
    if name in ("is", "in"):
        return equal(operand, value)
    if name in ("gt", "ge", "lt", "le"):
        number = number_of(value)
        return None if number is None else getattr(operator, name)(number, number_of(operand))
    if (text := text_of(value)) is None:
        return None
    if name == "longer_than":
        return len(text) > operand
    if name == "matches":
        return bool((re.fullmatch if strict else re.search)(operand, text))
    fits = glob if name == "like" else lambda part, whole: part in whole
    return any(fits(pattern.strip().lower(), text.strip().lower()) for pattern in listed(operand))


def named(patterns, path):
    """This is for a plain relative path, with no links."""

    def starts(pattern, parts):
        if not pattern or not parts:
            return not pattern
        if pattern[0] == "**":
            return starts(pattern[1:], parts) or starts(pattern, parts[1:]) or pattern == ["**"]
        return glob(pattern[0], parts[0]) and starts(pattern[1:], parts[1:])

    answer = False
    for pattern in patterns:
        first, *rest = pattern.removeprefix("!").split("/")
        if starts(rest if first == "." else ["**", first, *rest], path.split("/")):
            answer = not pattern.startswith("!")
    return answer


def of_results(name, tool, value, answered):
    """Give `from`, `from_text` or a `where` on `id`. Each answer is a tool, its argument and its list of records."""

    def records(result):
        return ast.literal_eval(result) if isinstance(result, str) else result

    def fields(result):
        return [text_of(field).lower() for record in records(result) for field in record.values()]

    word = text_of(value).lower()
    if name == "where":
        latest = {given: result for who, given, result in answered if who == tool}
        return any(text_of(record["id"]).lower() == word for result in latest.values() for record in records(result))
    is_field = in_text = False  # These say what any tool has returned so far, other than by repeating its argument.
    answer = False
    for who, given, result in answered:
        as_field = word in fields(result)
        as_text = any(word in field.split() and word != field for field in fields(result))
        repeats = text_of(given).lower() == word
        if who == tool and name == "from_text" and as_text:
            return True
        if who == tool and name == "from" and as_field:
            if not (repeats and in_text and not is_field):
                return True
            answer = None
        if not repeats:
            is_field, in_text = is_field or as_field, in_text or as_text
    return answer
