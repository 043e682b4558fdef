"""Each page of the dashboard on a large ledger: python -m benchmarks.dashboard [RECORDS] [--home FOLDER]"""

import time
from collections.abc import Callable
from functools import partial
from statistics import median

import httpx

from benchmarks import ledgers
from benchmarks.harness import scratch, table
from tests.server import servers
from tests.server.dashboard import scene

ROUNDS = 7
SEARCHES = {
    "search, text that is nowhere": "/activity?q=nowhere",
    "search, a rare verdict": "/activity?verdict=terminate",
    "search, a rare rule": "/activity?rule=no-wiping",
    "search, a busy agent": "/activity?agent=support",
    "search, an agent that is nowhere": "/activity?agent=nobody",
    "search, an agent and a verdict": "/activity?agent=support&verdict=allow",
    "search, a session and an agent": "/activity?session=ses_000000000005&agent=support",
    "an agent with few calls": "/agents/detail?name=assistant",
}


def milliseconds(request: Callable[[], httpx.Response]) -> float:
    """As a client on this machine sees it. A search stops by the clock, so CPU time would flatter it."""
    start = time.perf_counter()
    request().raise_for_status()
    return (time.perf_counter() - start) * 1e3


def export(browser: httpx.Client, format: str) -> list[str]:
    start, arrivals = time.perf_counter(), []
    with browser.stream("GET", f"/activity/export.{format}") as response:
        for part in response.iter_raw():
            arrivals.append((time.perf_counter() - start, part.count(b"\n")))
            if arrivals[-1][0] > 3:
                break
    first = next(seconds for seconds, lines in arrivals if lines > 1)
    return [format, f"{first * 1e3:.0f}", f"{sum(lines for _, lines in arrivals) / arrivals[-1][0]:,.0f}"]


def measure(team: servers.Team, records: int) -> None:
    with team.operator() as admin_api:
        ledgers.fill(admin_api.workspace, records, days=30)
        paths = scene.fill(admin_api, 0) | SEARCHES
        for amount in range(500, 600):
            scene.refund(admin_api, amount)
        size, version = admin_api.status().records, admin_api.charter_history()[-1].version
    browser = team.person()
    requests = {name: partial(browser.get, path) for name, path in paths.items()}
    requests["review, with a replay"] = partial(browser.submit, "/charter/review", text=scene.CHARTER, base=version)
    rounds = [[milliseconds(request) for request in requests.values()] for _ in range(ROUNDS)]
    times = dict(zip(requests, zip(*rounds, strict=True), strict=True))
    rows = ([name, f"{min(each):.0f}", f"{median(each):.0f}"] for name, each in times.items())
    table(f"Pages, with {size:,} records (the budget is 200 ms)", ["page", "best ms", "median ms"], rows)
    table("Exports", ["format", "first rows ms", "rows a second"], [export(browser, name) for name in ("csv", "json")])


def main() -> None:
    options = ledgers.options(__doc__)
    with (
        scratch() as environment,
        servers.running(servers.Server(options.home or environment["XYBERN_HOME"])) as started,
    ):
        measure(servers.Team(started, "default"), 0 if options.home else options.records)


if __name__ == "__main__":
    main()
