"""The rest of the desk, which only the dashboard uses. It is all that the dashboard knows of a workspace."""

from functools import lru_cache

from xybern.charter import Charter
from xybern.exceptions import ConfigError
from xybern.model.access import Role
from xybern.model.authority import Standing
from xybern.model.decision import Decision
from xybern.model.record import Entry
from xybern.model.reports import DestinationKind
from xybern.workspace import controls, escalations, notices, people, records, rehearsal, search, tallies, usage
from xybern.workspace.desk import WorkspaceDesk, reads

_MOST_DESTINATIONS = 20  # Each is written to while a decision waits.

_parsed = lru_cache(maxsize=16)(Charter.parse)


class DashboardDesk(WorkspaceDesk):
    prompt = reads(records.prompt_of)
    id_back = reads(search.id_back)
    search = reads(search.within)
    periods = reads(tallies.latest)
    over_time = reads(tallies.over_time)
    totals = reads(tallies.totals)
    has_escalation = reads(escalations.exists)
    pending_ids = reads(escalations.pending_ids)
    lately_answered = reads(escalations.lately_answered)
    destinations = reads(notices.listing)
    destination = reads(notices.find)
    waiting_notices = reads(notices.waiting)
    test_charter = staticmethod(rehearsal.run_tests)

    def standing(self) -> Standing:
        with self.workspace.reading() as tx:
            return self.workspace.standing(tx)

    def entry(self, id: str) -> Entry | None:
        with self.workspace.reading() as tx:
            return records.find_among(tx, [id]).get(id)

    def budgets(self) -> list[usage.BudgetUse]:
        with self.workspace.reading() as tx:
            text = self.workspace.standing(tx).charter
            return usage.of_budgets(tx, _parsed(text)) if text else []

    def grants(self, steps: list[Decision]) -> dict[str | None, list[usage.GrantUse]]:
        """Gives the grants of a chain's hand-offs, from the Charter that was in force at its first step."""
        with self.workspace.reading() as tx:
            began = steps[0].time
            versions = [each.version for each in controls.charter_history(tx) if began and each.applied <= began]
            if not versions:
                return {}
            charter = _parsed(controls.charter_text(tx, versions[-1]))
            return {step.id: usage.of_grants(tx, charter, step) for step in steps if records.hands_over(step)}

    def set_role(self, name: str, role: Role) -> None:
        with self.workspace.writing() as tx:
            people.set_role(tx, name, role, self.person)

    def add_destination(self, kind: DestinationKind, url: str, secret: str | None, dashboard: str) -> None:
        with self.workspace.writing() as tx:
            if len(notices.listing(tx)) >= _MOST_DESTINATIONS:
                raise ConfigError(f"A workspace can have at most {_MOST_DESTINATIONS} destinations")
            notices.add(tx, kind, notices.Address(url, secret, dashboard), self.person)

    def remove_destination(self, id: str) -> None:
        with self.workspace.writing() as tx:
            notices.remove(tx, id, self.person)
