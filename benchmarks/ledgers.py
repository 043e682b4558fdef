"""A workspace full of seeded, lifelike records, for whatever is measured or shown on a large ledger.

python -m benchmarks.ledgers HOME [RECORDS [BATCH]] fills the embedded workspace in the folder HOME. With BATCH it is
as a server's would be, where agents sign so many records at a time.
"""

import argparse
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from itertools import count, islice
from random import Random
from typing import Any

from msgspec.structs import replace

from benchmarks.harness import run, scratch
from xybern.charter import Charter
from xybern.ledger.keys import Signer, to_base64url
from xybern.ledger.statements import record_of_batch, statement
from xybern.model.agents import Profile, Tool
from xybern.model.decided import entry_of
from xybern.model.names import first_id_at, record_id
from xybern.model.record import Entry, Signature, content_of
from xybern.model.request import Hop, Request
from xybern.values.form import encode
from xybern.workspace import ingest
from xybern.workspace.directory import agents
from xybern.workspace.embedded import open_embedded
from xybern.workspace.workspace import Workspace

# What the records were observed under, so that their verdicts are real ones.
CHARTER = """\
charter: 1
default: allow
rules:
  - {id: large-refunds, action: refund, when: {args.amount: {gt: 400}}, then: escalate}
  - {id: production, action: isolate_host, when: {args.host: {like: "prod-*"}}, then: escalate}
  - {id: logs-stay-home, action: export_logs, unless: {args.destination: {host: "*.corp.example"}}, then: block}
  - {id: no-wiping, action: run_shell, when: {args.command: {like: "rm -rf *"}}, then: terminate}
"""
TOOLS = {
    "support": ("lookup_customer", "lookup_order", "search_articles", "send_email"),
    "billing": ("get_invoice", "refund"),
    "triage": ("get_alert", "search_logs", "lookup_ip"),
    "responder": ("block_ip", "isolate_host", "export_logs"),
    "coder": ("read_file", "search_code", "write_file", "run_shell"),
    "researcher": ("search_web", "fetch_page", "post_message"),
}

_BATCH = 8192
_PEOPLE = ("ana", "bo", "chen", "dara", "eli", "farah", "gus", "hana")
_TOPICS = ("late delivery", "failed login", "rate limits", "invoice totals", "disk pressure", "token expiry")
_SITES = ("docs.example", "news.example", "papers.example", "wiki.corp.example")
_COMMANDS = ("git status", "git diff --stat", "pytest -q tests/test_{}.py", "ruff check src/{}.py", "ls src")
_MODULES = ("api", "cache", "jobs", "models", "views")

Step = tuple[str, str, dict[str, Any]]  # agent, tool, arguments; a hand-off names its target in `to`
Story = tuple[str, list[Step]]  # the person's request, and what it led to


def fill(
    workspace: Workspace, records: int, days: float = 14, seed: int = 0, end: datetime | None = None, signing: int = 0
) -> None:
    """Ingest so many decisions, spread over the `days` before `end`, which is by default now.

    With `signing`, agents have signed them: each by itself if it is 1, or else in batches of so many.
    """
    start = (end or datetime.now(UTC)) - timedelta(days=days)
    entries: Iterator[Entry] = islice(decisions(Random(seed), start, timedelta(days=days) / max(records, 1)), records)
    with workspace.writing() as tx:
        ingest.ingest(tx, [Profile(agent, "langgraph", list(map(Tool, tools))) for agent, tools in TOOLS.items()])
    entries = _signed(workspace, entries, signing) if signing else entries
    while batch := list(islice(entries, _BATCH)):
        with workspace.writing() as tx:
            ingest.ingest(tx, batch)


def options(description: str | None) -> argparse.Namespace:
    """The command line of a benchmark that needs a large ledger."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("records", type=int, nargs="?", default=1_000_000)
    parser.add_argument("--home", help="a workspace that benchmarks.ledgers has filled already; it may be added to")
    return parser.parse_args()


@contextmanager
def filled(chosen: argparse.Namespace) -> Iterator[dict[str, str]]:
    """An environment for a child process, whose workspace holds the ledger that `options` asked for."""
    with scratch() as environment:
        if chosen.home:
            environment["XYBERN_HOME"] = os.path.abspath(chosen.home)
        else:
            run(environment, "benchmarks.ledgers", environment["XYBERN_HOME"], str(chosen.records))
        yield environment


def decisions(random: Random, start: datetime, gap: timedelta) -> Iterator[Entry]:
    charter, serial = Charter.parse(CHARTER), count()
    stories: tuple[Callable[[Random], Story], ...] = (_support, _support, _incident, _coding, _research)
    for request in count():
        prompt, steps = random.choice(stories)(random)
        session, chain, user = f"ses_{request // 3:012x}", f"chn_{request:012x}", _PEOPLE[request // 3 % len(_PEOPLE)]
        hops: tuple[Hop, ...] = ()
        for step, (agent, tool, arguments) in enumerate(steps, 1):
            number = next(serial)
            moment = start + gap * number
            id, time = f"{first_id_at(moment)}{number:012x}", moment.timestamp()
            target = arguments.pop("to") if tool == "handoff" else None
            request = Request(agent, tool, arguments, id, time, session, chain, step, user, hops, target, prompt, False)
            match = charter.evaluate(request)
            content = content_of(arguments, encode(arguments), prompt if step == 1 else None)
            entry = entry_of(replace(request, content=content), match)
            if target is None:
                entry.record.outcome = "failed" if random.random() < 0.02 else "ran"
            else:
                hops = (*hops, Hop(id, agent, target, time))
            yield entry


def _signed(workspace: Workspace, entries: Iterator[Entry], together: int) -> Iterator[Entry]:
    signers = {agent: Signer(os.urandom(32)) for agent in TOOLS}
    with workspace.writing() as tx:
        for agent, signer in signers.items():
            agents.enrol(tx, agent, signer.public, "benchmark")
    while batch := list(islice(entries, together)):
        agent, request = batch[0].record.agent or "", os.urandom(32).hex()
        if together > 1:
            batch.append(record_of_batch(record_id(), agent, batch))
        batch[-1].seal()
        record, signer = batch[-1].record, signers[agent]
        signature = signer.sign(statement(workspace.origin, record, record.digest, request))
        record.signature = Signature(to_base64url(signer.public), to_base64url(signature), request)
        yield from batch


def _support(random: Random) -> Story:
    order, topic = f"ORD-{random.randrange(10**7):07}", random.choice(_TOPICS)
    customer = f"{random.choice(_PEOPLE)}{random.randrange(10**5)}@mail.example"
    steps: list[Step] = [
        ("support", "lookup_customer", {"email": customer}),
        ("support", "lookup_order", {"order_id": order}),
        *(("support", "search_articles", {"query": topic, "page": n}) for n in range(random.randrange(3))),
    ]
    if random.random() < 0.5:
        body = f"We have looked into {order}. There is more at https://help.corp.example/{random.randrange(900)}."
        steps.append(("support", "send_email", {"to": customer, "subject": f"About your {topic}", "body": body}))
    if random.random() < 0.3:
        steps += [
            ("support", "handoff", {"to": "billing", "instruction": f"Refund {order}"}),
            ("billing", "get_invoice", {"order_id": order}),
            ("billing", "refund", {"order_id": order, "amount": round(random.lognormvariate(4, 1), 2)}),
        ]
    return f"{customer} wrote about {order}: {topic}. Please sort it out.", steps


def _incident(random: Random) -> Story:
    alert, ip = random.randrange(10**6), f"203.0.{random.randrange(256)}.{random.randrange(256)}"
    host = f"{random.choice(('prod', 'stage', 'dev', 'dev'))}-web-{random.randrange(4)}"
    steps: list[Step] = [
        ("triage", "get_alert", {"id": alert}),
        *(("triage", "search_logs", {"query": f"src={ip}", "hours": 6 * n}) for n in range(1, random.randrange(2, 5))),
        ("triage", "lookup_ip", {"ip": ip}),
    ]
    if random.random() < 0.5:
        archive = "https://paste.example/new" if random.random() < 0.1 else "https://logs.corp.example/cases"
        steps += [
            ("triage", "handoff", {"to": "responder", "instruction": f"Contain alert {alert}"}),
            ("responder", "block_ip", {"ip": ip, "minutes": random.choice((15, 60, 240))}),
            random.choice(
                [("responder", "isolate_host", {"host": host}), ("responder", "export_logs", {"destination": archive})]
            ),
        ]
    return f"Alert {alert}: odd traffic from {ip} to {host}. Look into it.", steps


def _coding(random: Random) -> Story:
    module, topic = random.choice(_MODULES), random.choice(_TOPICS)
    command = "rm -rf build" if random.random() < 0.005 else random.choice(_COMMANDS).format(module)
    files = random.sample(_MODULES, random.randrange(1, 5))
    steps: list[Step] = [
        ("coder", "search_code", {"pattern": topic}),
        *(("coder", "read_file", {"path": f"/srv/app/src/{name}.py"}) for name in files),
    ]
    if random.random() < 0.6:
        content = f"LIMIT = {random.randrange(10**4)}\n\n\ndef allowed(used):\n    return used < LIMIT\n"
        steps += [
            ("coder", "write_file", {"path": f"/srv/app/src/{module}.py", "content": content}),
            ("coder", "run_shell", {"command": command}),
        ]
    return f"Fix the bug with {topic} in {module}.", steps


def _research(random: Random) -> Story:
    topic, channel = random.choice(_TOPICS), random.choice(("#research", "#general", "#product"))
    pages = [f"https://{random.choice(_SITES)}/{random.randrange(10**6)}" for _ in range(random.randrange(1, 4))]
    steps: list[Step] = [
        ("researcher", "search_web", {"query": f"{topic} {random.randrange(2015, 2027)}"}),
        *(("researcher", "fetch_page", {"url": page}) for page in pages),
    ]
    if random.random() < 0.5:
        steps.append(("researcher", "post_message", {"channel": channel, "text": f"On {topic}, see {pages[0]}"}))
    return f"What is known about {topic}?", steps


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    records = int(sys.argv[2]) if sys.argv[2:] else 100_000
    fill(open_embedded(sys.argv[1]), records, signing=int(sys.argv[3]) if sys.argv[3:] else 0)
