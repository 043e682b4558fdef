"""A workspace can have one shadow Charter, which judges live traffic and decides nothing."""

from xybern.model.admin import CharterVersion, Conflict, NotFound, ShadowCharter
from xybern.model.names import first_id_at
from xybern.model.record import sha256
from xybern.workspace.state import controls
from xybern.workspace.storage.store import to_datetime
from xybern.workspace.storage.transaction import Transaction


def current(tx: Transaction) -> ShadowCharter:
    [(text, since)] = tx.sql.rows("SELECT shadow, shadow_since FROM workspaces WHERE id = ?", tx.workspace)
    if text is None:
        raise NotFound("There is no shadow Charter. `xybern charter apply --shadow` starts one.")
    return ShadowCharter(text, since)


def put(tx: Transaction, text: str | None, by: str) -> None:
    """With no text, this ends the trial. The caller has checked that the Charter loads."""
    update = "UPDATE workspaces SET shadow = ?, shadow_since = ? WHERE id = ?"
    tx.sql.run(update, text, first_id_at(to_datetime(tx.now)), tx.workspace)
    controls.changed(
        tx, "charter.shadow", "ended" if text is None else "started", by, sha256=text and sha256(text.encode())
    )


def as_seen(tx: Transaction, since: str) -> ShadowCharter:
    """Give the shadow Charter only if it is still the one that somebody looked at."""
    try:
        shadow = current(tx)
    except NotFound:
        raise Conflict("The shadow Charter has been ended or put in force since you looked") from None
    if shadow.since != since:
        raise Conflict("Another shadow Charter has been applied since you looked")
    return shadow


def promote(tx: Transaction, since: str, note: str | None, by: str) -> CharterVersion:
    shadow = as_seen(tx, since)
    put(tx, None, by)
    return controls.apply_charter(tx, shadow.text, note or "Promoted from shadow", by)
