"""Running processes follow these switches: the mode, the Charter, killed sessions and revoked agents."""

from typing import Any

from xybern.model.admin import CharterVersion, Conflict, NotFound, StopKind
from xybern.model.decision_point import WorkspaceState
from xybern.model.evaluation import Mode
from xybern.model.names import agent_key
from xybern.model.record import admin_entry, sha256
from xybern.workspace.storage.store import to_datetime
from xybern.workspace.storage.transaction import Transaction


def revision(tx: Transaction) -> int:
    return int(tx.sql.value("SELECT revision FROM workspaces WHERE id = ?", tx.workspace))


def state(tx: Transaction, since: int | None = None) -> WorkspaceState:
    """Given a revision, it leaves out the sessions that had been ended by then, unless one has been restored."""
    find = "SELECT mode, edge, revision, lifted, shadow, shadow_since FROM workspaces WHERE id = ?"
    [(mode, edge, current, lifted, shadow, shadow_since)] = tx.sql.rows(find, tx.workspace)
    if since is not None and not lifted <= since <= current:
        since = None
    latest = "SELECT text, version FROM charters WHERE workspace = ? ORDER BY version DESC LIMIT 1"
    charter, version = tx.sql.row(latest, tx.workspace) or (None, 0)
    stops = "SELECT name, reason, reach FROM stops WHERE workspace = ? AND kind = ?"
    revoked = {agent: why for agent, why, _ in tx.sql.rows(stops, tx.workspace, "agent")}
    if since is None:
        sessions = tx.sql.rows(stops, tx.workspace, "session")
    else:
        newer = f"SELECT name FROM stops {tx.sql.through('stops_by_revision')} WHERE workspace = ? AND kind = ?"
        names = [name for (name,) in tx.sql.rows(newer + " AND revision > ?", tx.workspace, "session", since)]
        sessions = tx.sql.rows_among(stops + " AND name IN ", tx.workspace, "session", among=names)
    ends: dict[str, dict[str, str]] = {}
    killed: dict[str, str] = {}
    for session, why, termination_scope in sessions:
        whys = ends.setdefault(session, {})
        whys[termination_scope] = why
        killed[session] = whys.get("") or why  # A kill for all gives the reason, if there is one.
    return WorkspaceState(
        current,
        mode,
        charter,
        version,
        killed,
        revoked,
        bool(edge),
        killed_only_for=ends,
        since=since,
        shadow=shadow,
        shadow_since=shadow_since,
    )


def set_mode(tx: Transaction, mode: Mode, by: str) -> None:
    tx.sql.run("UPDATE workspaces SET mode = ? WHERE id = ?", mode, tx.workspace)
    changed(tx, "mode.set", mode, by)


def set_edge(tx: Transaction, allowed: bool, by: str) -> None:
    tx.sql.run("UPDATE workspaces SET edge = ? WHERE id = ?", int(allowed), tx.workspace)
    changed(tx, "edge.set", "allowed" if allowed else "forbidden", by)


def stop(tx: Transaction, kind: StopKind, name: str, reason: str, by: str, termination_scope: str = "") -> None:
    key, change = (agent_key(name), "agent.revoke") if kind == "agent" else (name, "session.kill")
    row = (tx.workspace, kind, key, reason, termination_scope, revision(tx) + 1, tx.now)
    tx.sql.insert("stops", [row], "ON CONFLICT DO NOTHING")
    changed(tx, change, name, by, reason=reason, reach=termination_scope or None)


def restore(tx: Transaction, name: str, kind: StopKind | None, by: str) -> None:
    where = "FROM stops WHERE workspace = ? AND kind = ? AND name = ?"
    stops = [stop for stop in (("agent", agent_key(name)), ("session", name)) if kind in (None, stop[0])]
    stops = [stop for stop in stops if tx.sql.row(f"SELECT 1 {where}", tx.workspace, *stop)]
    if not stops:
        what = {None: "a revoked agent or a killed session", "agent": "a revoked agent", "session": "a killed session"}
        raise NotFound(f"{name} is not {what[kind]}. `xybern agents` shows who is revoked.")
    if len(stops) > 1:
        raise Conflict(f"{name} is both a revoked agent and a killed session. Say which: `--kind agent` or `session`.")
    tx.sql.run(f"DELETE {where}", tx.workspace, *stops[0])
    changed(tx, f"{stops[0][0]}.restore", name, by)
    tx.sql.run("UPDATE workspaces SET lifted = revision WHERE id = ?", tx.workspace)


def apply_charter(tx: Transaction, text: str, note: str | None, by: str) -> CharterVersion:
    """Put a Charter in force. The caller has checked that it loads."""
    version = 1 + tx.sql.value("SELECT coalesce(max(version), 0) FROM charters WHERE workspace = ?", tx.workspace)
    digest = sha256(text.encode())
    tx.sql.insert("charters", [(tx.workspace, version, text, digest, tx.now, by, note)])
    changed(tx, "charter.apply", f"version {version}", by, sha256=digest, note=note)
    return CharterVersion(version, to_datetime(tx.now), by, note, digest)


def charter_text(tx: Transaction, version: int | None) -> str:
    find = "SELECT text FROM charters WHERE workspace = ? AND version = coalesce(?, version) ORDER BY version DESC"
    text: str | None = tx.sql.value(find + " LIMIT 1", tx.workspace, version)
    if text is None:
        if version is None:
            raise NotFound("No Charter has been applied. `xybern charter apply` puts one in force.")
        raise NotFound(f"There is no Charter version {version}. `xybern charter history` lists them.")
    return text


def charter_history(tx: Transaction) -> list[CharterVersion]:
    find = "SELECT version, applied, author, note, sha256 FROM charters WHERE workspace = ? ORDER BY version"
    return [CharterVersion(version, to_datetime(at), *rest) for version, at, *rest in tx.sql.rows(find, tx.workspace)]


def changed(tx: Transaction, change: str, target: str, by: str, **detail: Any) -> None:
    """Record a change that running processes and servers must notice."""
    revise(tx)
    tx.entries.append(admin_entry(change, target, by, detail))


def revise(tx: Transaction) -> None:
    tx.has_revised = True
    tx.sql.run("UPDATE workspaces SET revision = revision + 1 WHERE id = ?", tx.workspace)
