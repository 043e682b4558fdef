"""What people do with a workspace. The command line, the API and the dashboard all come through here."""

from xybern.model.access import ApiKey, Member, NewKey, Role
from xybern.model.agents import Agent
from xybern.model.decision import Decision
from xybern.model.desk import CharterVersion, Conflict, Escalation, LogQuery, Status, StopKind, Tail
from xybern.model.match import Mode
from xybern.model.past import Draft, Progress, Replay
from xybern.values.masking import mask_text
from xybern.workspace import (
    agents,
    controls,
    escalations,
    identities,
    keys,
    people,
    processes,
    records,
    tree,
    withdrawals,
)
from xybern.workspace.ledger_desk import LedgerDesk
from xybern.workspace.workspace import Workspace


class WorkspaceDesk(LedgerDesk):
    """`person` is who the ledger says made each change, and `key` is the API key that they use, if any."""

    def __init__(self, workspace: Workspace, person: str, key: ApiKey | None = None) -> None:
        self.workspace = workspace
        self.person = person
        self.key = key
        self.progress: Progress | None = None  # of `learn`, `replay` and `verify_ledger`

    def status(self) -> Status:
        with self.workspace.reading() as tx:
            return Status(
                workspace=self.workspace.name,
                mode=self.workspace.standing(tx).mode,
                charter=next(reversed(controls.charter_history(tx)), None),
                agents=agents.count(tx),
                records=tree.size(tx),
                pending=len(escalations.pending_ids(tx)),
                processes=processes.live(tx),
                edge=self.workspace.standing(tx).edge,
            )

    def set_mode(self, mode: Mode) -> None:
        with self.workspace.writing() as tx:
            controls.set_mode(tx, mode, self.person)

    def set_edge(self, allowed: bool) -> None:
        with self.workspace.writing() as tx:
            controls.set_edge(tx, allowed, self.person)

    def agents(self) -> list[Agent]:
        with self.workspace.reading() as tx:
            return agents.listing(tx)

    def log(self, query: LogQuery) -> list[Decision]:
        with self.workspace.reading() as tx:
            return records.decisions(tx, query)

    def tail(self, query: LogQuery, position: int | None) -> Tail:
        with self.workspace.reading() as tx:
            return records.tail(tx, query, position)

    def pending(self) -> list[Escalation]:
        with self.workspace.reading() as tx:
            return escalations.pending(tx)

    def escalation(self, id: str) -> Escalation:
        with self.workspace.reading() as tx:
            return escalations.find(tx, id)

    def answer(self, id: str, approved: bool, reason: str | None) -> Escalation:
        with self.workspace.writing() as tx:
            by, earlier = self.key.maker if self.key else self.person, {a.by for a in escalations.answers(tx, id)}
            if approved and earlier and any(key.maker == by and key.holder in earlier for key in keys.listing(tx)):
                raise Conflict(f"{by} has already approved {id}, and it needs different people")
            escalation = escalations.answer(tx, id, approved, reason and mask_text(reason), by)
            tx.entries[-1].record.sender = self.key and self.key.holder
            return escalation

    def withdraw(self, id: str, reason: str | None) -> Escalation:
        with self.workspace.writing() as tx:
            return withdrawals.withdraw(tx, id, reason and mask_text(reason), self.person)

    def kill(self, session: str, reason: str | None) -> None:
        with self.workspace.writing() as tx:
            controls.stop(tx, "session", session, self._why("The session was killed", reason), self.person)
            escalations.cancel(tx, session=session)

    def revoke(self, agent: str, reason: str | None) -> None:
        with self.workspace.writing() as tx:
            controls.stop(tx, "agent", agent, self._why(f"{agent} was revoked", reason), self.person)
            escalations.cancel(tx, agent=agent)

    def restore(self, name: str, kind: StopKind | None = None) -> None:
        with self.workspace.writing() as tx:
            controls.restore(tx, name, kind, self.person)

    def charter_text(self, version: int | None) -> str:
        with self.workspace.reading() as tx:
            return controls.charter_text(tx, version)

    def charter_history(self) -> list[CharterVersion]:
        with self.workspace.reading() as tx:
            return controls.charter_history(tx)

    def apply_charter(self, text: str, note: str | None) -> CharterVersion:
        from xybern.charter import Charter

        Charter.parse(text)  # a bad Charter never replaces a good one
        with self.workspace.writing() as tx:
            return controls.apply_charter(tx, text, note, self.person)

    def keys(self) -> list[ApiKey]:
        with self.workspace.reading() as tx:
            return keys.listing(tx)

    def create_key(self, role: Role, name: str | None, agents: list[str] | None, seconds: float | None) -> NewKey:
        with self.workspace.writing() as tx:
            return keys.create(tx, role, self.person, name=name, agents=tuple(agents or ()), seconds=seconds)

    def revoke_key(self, id: str) -> None:
        with self.workspace.writing() as tx:
            keys.revoke(tx, id, self.person)
            [key] = (key for key in keys.listing(tx) if key.id == id)
            if key.person is None:  # a person's invitations go when the person does
                people.withdraw_invitations(tx, key.holder)

    def people(self) -> list[Member]:
        with self.workspace.reading() as tx:
            return people.listing(tx)

    def invite(self, role: Role) -> str:
        with self.workspace.writing() as tx:
            return people.invite(tx, role, self.person)

    def add_person(self, email: str, role: Role) -> None:
        with self.workspace.writing() as tx:
            identities.add(tx, email, role, self.person)

    def remove_person(self, name: str) -> None:
        with self.workspace.writing() as tx:
            people.remove(tx, name, self.person)

    def learn(self, after: str | None) -> Draft:
        from xybern.learning.draft import learn
        from xybern.workspace.past import calls

        with self.workspace.reading() as tx:
            return learn(calls(tx, after, self.progress), agents.listing(tx))

    def replay(self, text: str, after: str | None) -> Replay:
        from xybern.charter import Charter
        from xybern.workspace.past import calls
        from xybern.workspace.replay import replay

        charter = Charter.parse(text)
        with self.workspace.reading() as tx:
            return replay(charter, calls(tx, after, self.progress))

    def _why(self, what: str, reason: str | None) -> str:
        return f"{what} by {self.person}" + (f": {mask_text(reason)}" if reason else "")
