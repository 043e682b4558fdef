"""People manage a workspace through here, from the command line, the API or the dashboard."""

from collections.abc import Callable
from typing import Concatenate, ParamSpec, TypeVar

from xybern.exceptions import ConfigError
from xybern.model.access import ApiKey, NewKey, Role
from xybern.model.admin import CharterVersion, Conflict, Escalation, Lasts, Status, StopKind
from xybern.model.evaluation import Mode
from xybern.model.replay import Draft, Progress, Replay
from xybern.values.masking import mask_text
from xybern.workspace.admin.ledger import LedgerAdmin
from xybern.workspace.directory import agents, api_keys, identities, passwords, people, processes
from xybern.workspace.ledger import records, tree
from xybern.workspace.state import controls, escalations, inbox, shadow, standing, withdrawals
from xybern.workspace.state.groups import Answerer
from xybern.workspace.storage.transaction import Transaction
from xybern.workspace.workspace import Workspace

P = ParamSpec("P")
T = TypeVar("T")


def reads(query: Callable[Concatenate[Transaction, P], T]) -> Callable[Concatenate[LedgerAdmin, P], T]:
    """Make a method that runs `query` in a transaction of its own."""

    def method(admin_api: LedgerAdmin, /, *args: P.args, **kwargs: P.kwargs) -> T:
        with admin_api.workspace.reading() as tx:
            return query(tx, *args, **kwargs)

    return method


class WorkspaceAdmin(LedgerAdmin):
    """`person` is who the ledger says made each change, and `key` is the API key that they use, if any."""

    on_server = False

    agents = reads(agents.listing)
    keys = reads(api_keys.listing)
    people = reads(people.listing)
    log = reads(records.decisions)
    tail = reads(records.tail)
    standing_approvals = reads(standing.listing)
    escalation = reads(escalations.find)
    charter_text = reads(controls.charter_text)
    charter_history = reads(controls.charter_history)
    shadow_charter = reads(shadow.current)

    def __init__(self, workspace: Workspace, person: str, key: ApiKey | None = None) -> None:
        self.workspace = workspace
        self.person = person
        self.key = key
        self.progress: Progress | None = None  # `learn`, `replay` and `verify_ledger` report to this.

    @property
    def answerer(self) -> Answerer:
        return Answerer(self.key.maker if self.key else self.person, self.on_server)

    def pending(self, mine: bool = False) -> list[Escalation]:
        with self.workspace.reading() as tx:
            return [
                escalations.find(tx, call.id) for call in inbox.waiting(tx, self.answerer) if call.is_yours or not mine
            ]

    def status(self) -> Status:
        with self.workspace.reading() as tx:
            return Status(
                workspace=self.workspace.name,
                mode=self.workspace.state(tx).mode,
                charter=next(reversed(controls.charter_history(tx)), None),
                agents=agents.count(tx),
                records=tree.size(tx),
                pending=escalations.count_pending(tx),
                processes=processes.live(tx),
                edge=self.workspace.state(tx).edge,
            )

    def set_mode(self, mode: Mode) -> None:
        with self.workspace.writing() as tx:
            controls.set_mode(tx, mode, self.person)

    def set_edge(self, allowed: bool) -> None:
        with self.workspace.writing() as tx:
            controls.set_edge(tx, allowed, self.person)

    def answer(self, id: str, approved: bool, reason: str | None, lasts: Lasts | None = None) -> Escalation:
        if lasts is not None and not approved:
            raise ConfigError("Only an approval can last. A rejection holds for the sessions that asked")
        reason = reason and mask_text(reason)
        with self.workspace.writing() as tx:
            by, earlier = self.answerer.name, {a.by for a in escalations.answers(tx, id)}
            their_keys = (key.principal for key in api_keys.listing(tx) if key.maker == by)
            if approved and not earlier.isdisjoint(their_keys):
                raise Conflict(f"{by} has already approved {id}, and it needs different people")
            if lasts is None:
                escalation = escalations.answer(tx, id, approved, reason, self.answerer)
            else:
                escalation = standing.grant(tx, id, lasts, reason, self.answerer)
            for entry in tx.entries:
                entry.record.sender = self.key.principal if self.key else None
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

    def apply_charter(self, text: str, note: str | None, replaces: int | None = None) -> CharterVersion:
        from xybern.charter import Charter

        Charter.parse(text)  # A bad Charter never replaces a good one.
        with self.workspace.writing() as tx:
            self._require_in_force(tx, replaces)
            return controls.apply_charter(tx, text, note, self.person)

    def create_key(self, role: Role, name: str | None, agents: list[str] | None, seconds: float | None) -> NewKey:
        with self.workspace.writing() as tx:
            return api_keys.create(tx, role, self.person, name=name, agents=tuple(agents or ()), seconds=seconds)

    def revoke_key(self, id: str) -> None:
        with self.workspace.writing() as tx:
            api_keys.revoke(tx, id, self.person)
            [key] = (key for key in api_keys.listing(tx) if key.id == id)
            if key.person is None:  # What a person gave goes when the person does.
                people.withdraw_links(tx, key.principal)
                withdrawals.withdraw_standing_sent_by(tx, key.principal, self.person)

    def invite(self, role: Role) -> str:
        with self.workspace.writing() as tx:
            return people.invite(tx, role, self.person)

    def add_person(self, email: str, role: Role) -> None:
        with self.workspace.writing() as tx:
            identities.add(tx, email, role, self.person)

    def set_groups(self, name: str, groups: list[str]) -> None:
        with self.workspace.writing() as tx:
            people.require_known(tx, name, self.answerer)
            people.set_groups(tx, name, people.group_names(groups), "admin", self.person)

    def reset_password(self, name: str) -> str:
        with self.workspace.writing() as tx:
            roles = {} if self.key else people.roles_of(tx.sql, self.person)  # A key belongs to one workspace.
            runs = [workspace for workspace, role in roles.items() if role == "admin"]
            return passwords.offer_reset(tx, self.workspace.name, name, self.person, runs if self.on_server else None)

    def remove_person(self, name: str) -> None:
        with self.workspace.writing() as tx:
            people.remove(tx, name, self.person)

    def learn(self, after: str | None) -> Draft:
        from xybern.learning.draft import learn
        from xybern.workspace.simulation.recorded_calls import calls

        with self.workspace.reading() as tx:
            return learn(calls(tx, after, self.progress), agents.listing(tx))

    def replay(self, text: str, after: str | None) -> Replay:
        from xybern.charter import Charter
        from xybern.workspace.simulation.recorded_calls import calls
        from xybern.workspace.simulation.replay import replay

        charter = Charter.parse(text)
        with self.workspace.reading() as tx:
            return replay(charter, calls(tx, after, self.progress))

    def set_shadow(self, text: str | None, replaces: str | None = None) -> None:
        from xybern.charter import Charter

        if text is not None:
            Charter.parse(text)
        with self.workspace.writing() as tx:
            if replaces is not None:
                shadow.as_seen(tx, replaces)
            shadow.put(tx, text, self.person)

    def shadow_differences(self, after: str | None) -> Replay:
        from xybern.charter import Charter
        from xybern.workspace.simulation.recorded_calls import calls
        from xybern.workspace.simulation.replay import replay

        with self.workspace.reading() as tx:
            trial = shadow.current(tx)
            return replay(
                Charter.parse(trial.text), calls(tx, max(after or "", trial.since), self.progress), trial.since
            )

    def promote_shadow(self, since: str, note: str | None, replaces: int | None = None) -> CharterVersion:
        with self.workspace.writing() as tx:
            self._require_in_force(tx, replaces)
            return shadow.promote(tx, since, note, self.person)

    def _require_in_force(self, tx: Transaction, version: int | None) -> None:
        if version not in (None, self.workspace.state(tx).charter_version):
            raise Conflict("Another version has been applied since you looked")

    def _why(self, what: str, reason: str | None) -> str:
        return f"{what} by {self.person}" + (f": {mask_text(reason)}" if reason else "")
