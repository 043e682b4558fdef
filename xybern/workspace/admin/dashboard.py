"""Only the dashboard uses this part of the admin API, and it knows a workspace in no other way."""

from collections.abc import Sequence

from xybern.charter.applied import compiled
from xybern.decision import Decision
from xybern.exceptions import ConfigError
from xybern.model.access import Forbidden, Role
from xybern.model.admin import Conflict, Escalation, Waiting
from xybern.model.decision_point import WorkspaceState
from xybern.model.record import Entry
from xybern.model.reports import DestinationKind
from xybern.workspace.admin.general import WorkspaceAdmin, reads
from xybern.workspace.audit import erasure
from xybern.workspace.directory import api_keys, people
from xybern.workspace.ledger import records, rollups, search
from xybern.workspace.simulation import charter_tests
from xybern.workspace.state import controls, escalations, inbox, standing, tokens, usage, webhook_queue

_MAX_DESTINATIONS = 20  # Each is written to while a decision waits.


class DashboardAdmin(WorkspaceAdmin):
    on_server = True

    prompt = reads(records.prompt_of)
    id_back = reads(search.id_back)
    copies = reads(search.copies)
    search = reads(search.within)
    erasure_of = reads(erasure.record_of)
    lately = reads(rollups.lately)
    tokens_used = reads(tokens.used_by)
    has_escalation = reads(escalations.exists)
    crowds = reads(inbox.crowds)
    standing_approval = reads(standing.find)
    lately_answered = reads(escalations.lately_answered)
    destinations = reads(webhook_queue.listing)
    destination = reads(webhook_queue.find)
    waiting_notices = reads(webhook_queue.waiting)
    invitations = reads(people.unused_invitations)
    test_charter = staticmethod(charter_tests.run_tests)

    def waiting(self) -> list[Waiting]:
        with self.workspace.reading() as tx:
            return inbox.waiting(tx, self.answerer)

    def objection(self, held: Escalation, approved: bool) -> str | None:
        """Say why this answer would not be taken from this person, if it would not."""
        try:
            with self.workspace.reading() as tx:
                escalations.require_answerable(tx, held, approved, self.answerer)
        except (Conflict, Forbidden) as objection:
            return str(objection)
        return None

    def state(self) -> WorkspaceState:
        with self.workspace.reading() as tx:
            return self.workspace.state(tx)

    def entry(self, id: str) -> Entry | None:
        with self.workspace.reading() as tx:
            return records.find_among(tx, [id]).get(id)

    def budgets(self) -> list[usage.BudgetUse]:
        with self.workspace.reading() as tx:
            state = self.workspace.state(tx)
            if not state.charter:
                return []
            return usage.of_budgets(tx, compiled(state.charter, state.charter_version), api_keys.listing(tx))

    def grants(self, steps: list[Decision]) -> dict[str | None, list[usage.GrantUse]]:
        """Give the grants of a chain's hand-offs, from the Charter that was in force at its first step."""
        with self.workspace.reading() as tx:
            began = steps[0].time
            versions = [each.version for each in controls.charter_history(tx) if began and each.applied <= began]
            if not versions:
                return {}
            charter = compiled(controls.charter_text(tx, versions[-1]), versions[-1])
            return usage.of_grants(tx, charter, [step for step in steps if records.hands_over(step)])

    def set_role(self, name: str, role: Role) -> None:
        with self.workspace.writing() as tx:
            people.set_role(tx, name, role, self.person)

    def withdraw_invitation(self, id: str) -> None:
        with self.workspace.writing() as tx:
            people.withdraw_invitation(tx, id, self.person)

    def add_destination(
        self, kind: DestinationKind, url: str, secret: str | None, dashboard: str, groups: Sequence[str] = ()
    ) -> None:
        with self.workspace.writing() as tx:
            if len(webhook_queue.listing(tx)) >= _MAX_DESTINATIONS:
                raise ConfigError(f"A workspace can have at most {_MAX_DESTINATIONS} destinations")
            address = webhook_queue.Address(url, secret, dashboard, tuple(sorted(people.group_names(groups))))
            webhook_queue.add(tx, kind, address, self.person)

    def remove_destination(self, id: str) -> None:
        with self.workspace.writing() as tx:
            webhook_queue.remove(tx, id, self.person)
