"""One table of the `AdminApi` gives the server its routes, the client its methods, and OpenAPI its paths.

A method's parameters fill the `{names}` in its path. The rest go in the query string of a GET, and otherwise in a
JSON body. A parameter that is a struct is spread out into its fields, and one that may be None may be left out.
"""

import inspect
from collections.abc import Mapping
from functools import cached_property
from typing import Any, get_args, get_type_hints

import msgspec
from msgspec import Struct, structs

from xybern.model.access import Role
from xybern.model.admin import AdminApi


class AdminRoute(Struct, dict=True):
    name: str
    method: str
    path: str
    role: Role  # This is the least role that may call it.
    summary: str
    timeout: float = 60  # A client waits this many seconds for it.

    @property
    def returns(self) -> Any:
        return self._hints["return"]

    @cached_property
    def takes(self) -> type[Struct]:
        """Give all the parameters as one flat struct."""
        fields: list[Any] = []
        for name, parameter in self._parameters.items():
            kind = self._hints[name]
            if _is_struct(kind):
                fields += [
                    (f.name, f.type, msgspec.field(default=f.default, default_factory=f.default_factory))  # type: ignore[call-overload]
                    for f in structs.fields(kind)
                ]
            elif parameter.default is not parameter.empty:
                fields.append((name, kind, parameter.default))
            else:
                fields.append((name, kind, None) if type(None) in get_args(kind) else (name, kind))
        title = self.name.title().replace("_", "") + "Request"
        return msgspec.defstruct(title, fields, kw_only=True, forbid_unknown_fields=True)

    def spread(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        """Turn a call of the method into the fields of its request."""
        fields: dict[str, Any] = {}
        for name, value in (dict(zip(self._parameters, args, strict=False)) | kwargs).items():
            fields |= structs.asdict(value) if isinstance(value, Struct) else {name: value}
        return {name: value for name, value in fields.items() if value is not None}

    def gather(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        """Turn the fields of a request back into a call of the method."""
        kinds = {name: self._hints[name] for name in self._parameters}
        return {
            name: kind(**{field: fields[field] for field in kind.__struct_fields__})
            if _is_struct(kind)
            else fields[name]
            for name, kind in kinds.items()
        }

    @cached_property
    def _hints(self) -> dict[str, Any]:
        return get_type_hints(getattr(AdminApi, self.name), include_extras=True)

    @cached_property
    def _parameters(self) -> dict[str, inspect.Parameter]:
        return dict(list(inspect.signature(getattr(AdminApi, self.name)).parameters.items())[1:])


def _is_struct(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, Struct)


# What an agent key may call shows it only what is its own: see `server/callers.py`.
ADMIN_ROUTES = (
    AdminRoute("status", "GET", "/status", "agent", "The workspace, its mode and its live processes"),
    AdminRoute("set_mode", "PUT", "/mode", "admin", "Observe or enforce"),
    AdminRoute("set_edge", "PUT", "/edge", "admin", "Allow or forbid matching in the process"),
    AdminRoute("agents", "GET", "/agents", "agent", "Known agents and their tools"),
    AdminRoute("log", "GET", "/decisions", "agent", "A page of decisions"),
    AdminRoute("tail", "GET", "/decisions/tail", "agent", "Decisions that have arrived since a position"),
    AdminRoute("pending", "GET", "/escalations", "approver", "Actions that are held for a person"),
    AdminRoute("escalation", "GET", "/escalations/{id}", "approver", "One escalation"),
    AdminRoute("answer", "POST", "/escalations/{id}/answer", "approver", "Approve or reject"),
    AdminRoute("withdraw", "POST", "/escalations/{id}/withdraw", "approver", "Take back an approval"),
    AdminRoute("standing_approvals", "GET", "/standing-approvals", "approver", "Standing approvals in force"),
    AdminRoute("kill", "POST", "/kill", "approver", "End a session"),
    AdminRoute("revoke", "POST", "/revoke", "admin", "Stop an agent everywhere"),
    AdminRoute("restore", "POST", "/restore", "admin", "Let a revoked agent or a killed session act again"),
    AdminRoute("charter_text", "GET", "/charter", "agent", "The Charter in force, or an earlier version"),
    AdminRoute("charter_history", "GET", "/charter/history", "agent", "The Charter's versions"),
    AdminRoute("apply_charter", "POST", "/charter", "admin", "Put a Charter in force"),
    AdminRoute("learn", "GET", "/charter/draft", "approver", "Draft a Charter from the ledger"),
    AdminRoute("replay", "POST", "/charter/replay", "approver", "Which past decisions a Charter would change"),
    AdminRoute("shadow_charter", "GET", "/charter/shadow", "agent", "The shadow Charter"),
    AdminRoute("set_shadow", "PUT", "/charter/shadow", "admin", "Start or end a shadow Charter"),
    AdminRoute("shadow_differences", "GET", "/charter/shadow/differences", "approver", "Where its verdicts differ"),
    AdminRoute("promote_shadow", "POST", "/charter/promote", "admin", "Put the shadow Charter in force"),
    AdminRoute("ledger_head", "GET", "/ledger", "agent", "The ledger's key, latest checkpoint and retention period"),
    AdminRoute("export_page", "GET", "/ledger/export", "approver", "Some lines of an export"),
    AdminRoute("receipt", "GET", "/ledger/receipts/{id}", "approver", "One record, with its proof"),
    AdminRoute("consistency", "GET", "/ledger/consistency", "approver", "The proof that the ledger has only grown"),
    AdminRoute("verify_ledger", "GET", "/ledger/verification", "approver", "Verify the whole ledger", timeout=3600),
    AdminRoute("erase", "POST", "/ledger/erase", "admin", "Erase a decision's arguments and prompt"),
    AdminRoute("retain", "PUT", "/ledger/retention", "admin", "Set how long arguments and prompts are kept"),
    AdminRoute("rotate_agent", "POST", "/ledger/rotate", "admin", "Retire an agent's keys"),
    AdminRoute("keys", "GET", "/keys", "admin", "API keys"),
    AdminRoute("create_key", "POST", "/keys", "admin", "Make an API key"),
    AdminRoute("revoke_key", "DELETE", "/keys/{id}", "admin", "Revoke an API key"),
    AdminRoute("people", "GET", "/people", "admin", "Who belongs to the workspace"),
    AdminRoute("invite", "POST", "/invitations", "admin", "Make the path of a link that lets one person join"),
    AdminRoute("add_person", "POST", "/people", "admin", "Add someone who signs in by OpenID Connect"),
    AdminRoute("set_groups", "PUT", "/people/{name}/groups", "admin", "Set a person's groups"),
    AdminRoute("reset_password", "POST", "/people/{name}/reset", "admin", "Make the path of a link to a new password"),
    AdminRoute("remove_person", "DELETE", "/people/{name}", "admin", "Remove a person, and revoke their keys"),
)
