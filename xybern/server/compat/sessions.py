"""The PyPI client's sessions are those that a program opens, and those that stand in for its process."""

from decimal import Decimal
from typing import NamedTuple

from xybern.model.access import Forbidden
from xybern.model.admin import LogQuery
from xybern.model.evaluation import Charge
from xybern.model.names import agent_key, random_id, time_of
from xybern.model.record import sha256
from xybern.server.callers import Caller
from xybern.workspace.ledger import records
from xybern.workspace.storage.transaction import Transaction

LONGEST = 365 * 86400
OVER = "The session has ended or expired"
_PREFIX = "rts_"
_QUIET = 30 * 60  # After this many seconds without an action, the process is taken to be a new one.


class Runtime(NamedTuple):
    """This is a session that a program opened."""

    agent: str | None
    max_actions: int | None
    is_over: bool

    def charges(self, id: str) -> tuple[Charge, ...]:
        if self.is_over:
            return (_charge(id, 0, OVER),)
        if self.max_actions is None:
            return ()
        return (_charge(id, self.max_actions, f"The session has used its {self.max_actions} actions"),)


def start(tx: Transaction, caller: Caller, agent: str | None, max_actions: int | None, seconds: float) -> str:
    id = random_id(_PREFIX.rstrip("_"), 20)
    tx.sql.run("DELETE FROM runtime_sessions WHERE workspace = ? AND expires <= ?", tx.workspace, tx.now)
    expires = tx.now + int(seconds * 1e6)
    tx.sql.insert("runtime_sessions", [(tx.workspace, id, caller.name, agent, max_actions, expires)])
    return id


def end(tx: Transaction, caller: Caller, id: str) -> None:
    if runtime(tx, caller, id) is not None:
        tx.sql.run("DELETE FROM runtime_sessions WHERE workspace = ? AND id = ?", tx.workspace, id)


def runtime(tx: Transaction, caller: Caller, id: str | None) -> Runtime | None:
    """Give None for a name that the program made up."""
    if id is None or not id.startswith(_PREFIX):
        return None
    find = "SELECT sender, agent, max_actions, expires FROM runtime_sessions WHERE workspace = ? AND id = ?"
    sender, agent, max_actions, expires = tx.sql.row(find, tx.workspace, id) or (caller.name, None, None, 0)
    if sender != caller.name:
        raise Forbidden("That session was opened with another key")
    return Runtime(agent, max_actions, expires <= tx.now)


def implied(tx: Transaction, caller: Caller, agent: str, chain: str | None) -> str:
    """The client's hooks name no session, and a new one for each request would let rules on sessions forget.

    So an agent's requests with one key share a session until they pause, or a new chain begins after it was killed.
    """
    assert caller.key is not None
    if chain is not None:
        for last in records.decisions(tx, LogQuery(chain=chain, sender=caller.name, newest_first=True, limit=1)):
            return last.session or ""
    series = f"ses_{sha256(f'{caller.key.id} {agent_key(agent)}'.encode())[:12]}_"
    find = "SELECT session, id FROM ledger WHERE workspace = ? AND session > ? AND session < ?"
    latest = tx.sql.row(find + " ORDER BY session DESC, id DESC LIMIT 1", tx.workspace, series, series + ":")
    if latest is None:
        return f"{series}{1:06}"
    session, id = latest
    state = caller.tenant.workspace.state(tx)
    is_restart = chain is not None and state.why_killed(session, caller.key.termination_scope) is not None
    has_paused = tx.now / 1e6 - time_of(id).timestamp() > _QUIET
    return f"{series}{int(session.removeprefix(series)) + (is_restart or has_paused):06}"


def _charge(id: str, limit: int, reason: str) -> Charge:
    return Charge(f"runtime session {id}", Decimal(1), Decimal(limit), None, "terminate", "session-limit", reason)
