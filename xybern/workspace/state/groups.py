"""The groups that people are in. An admin gives some, and single sign-on gives others."""

from collections.abc import Collection
from typing import Literal, NamedTuple

from xybern.model.approvers import Approver, folded
from xybern.workspace.storage.transaction import Transaction

Source = Literal["admin", "claim"]


class Answerer(NamedTuple):
    name: str
    on_server: bool  # Only a server knows who people are, and so whether a call is made for them.


def of(tx: Transaction, person: str, source: Source | None = None) -> frozenset[str]:
    rows = tx.sql.rows(
        "SELECT name, source FROM group_members WHERE workspace = ? AND person = ?", tx.workspace, person
    )
    return frozenset(name for name, given_by in rows if source in (None, given_by))


def approver(tx: Transaction, who: Answerer, user: str | None) -> Approver:
    """Say how this person stands towards a call that is made for `user`."""
    return Approver(of(tx, who.name), folded(who.name) == folded(user or "") if who.on_server else None)


def put(tx: Transaction, person: str, names: Collection[str], source: Source) -> None:
    tx.sql.run(
        "DELETE FROM group_members WHERE workspace = ? AND person = ? AND source = ?", tx.workspace, person, source
    )
    tx.sql.insert("group_members", [(tx.workspace, person, name, source) for name in names])


def clear(tx: Transaction, person: str) -> None:
    tx.sql.run("DELETE FROM group_members WHERE workspace = ? AND person = ?", tx.workspace, person)
