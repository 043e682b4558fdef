"""Programs catch these errors. All of them survive pickling."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from xybern.decision import Decision


class XybernError(Exception):
    """This is the base of all our errors."""


class ConfigError(XybernError):
    """An option, a settings file or a command's input is wrong."""


class CharterError(ConfigError):
    """A Charter cannot be loaded. The message gives every fault, each with its file and line."""


class PolicyBlocked(XybernError):
    """The action was refused, and did not run."""

    template = "{} was refused: {}"

    def __init__(self, action_type: str, reason: str, decision: Decision | None = None) -> None:
        super().__init__(action_type, reason, decision)
        self.action_type = action_type
        self.reason = reason
        self.decision = decision

    def __str__(self) -> str:
        return self.template.format(self.action_type, self._why)

    @property
    def _why(self) -> str:
        """Give the reason, with the rule's id if it has one of its own."""
        rule = getattr(self.decision, "rule", "default")  # A queue that sends errors as JSON leaves only text there.
        is_named = rule not in ("default", "unavailable") and not rule.startswith("line ")
        is_named = is_named and not self.reason.startswith(f"The rule {rule} ")
        return f"{self.reason} (rule {rule})" if is_named else self.reason

    @staticmethod
    def behind(error: BaseException) -> PolicyBlocked | None:
        """Give the refusal that `error` is, or that a framework has wrapped in it."""
        errors = [error]
        for candidate in errors:
            if isinstance(candidate, PolicyBlocked):
                return candidate
            inner = [candidate.__cause__, *(candidate.exceptions if isinstance(candidate, BaseExceptionGroup) else ())]
            errors += [cause for cause in inner if cause is not None and cause not in errors]
        return None


class PolicyEscalated(PolicyBlocked):
    """The action needs a person, and nobody has answered yet. Asking again after approval runs it."""

    @property
    def escalation_id(self) -> str | None:
        return getattr(self.decision, "escalation_id", None)

    def __str__(self) -> str:
        return f"{self.action_type} is held until a person approves it ({self.escalation_id}): {self._why}"


class ApprovalRejected(PolicyBlocked):
    """A person said no."""


class SessionTerminated(PolicyBlocked):
    """The session was ended, or the agent revoked."""

    template = "{} was refused, and the session is over: {}"


class XybernUnavailable(PolicyBlocked):
    """Nothing could decide, so the action did not run."""

    template = "{} did not run, because it could not be authorised: {}"


def missing_extra(needed_by: str, extra: str, error: ImportError) -> ConfigError:
    return ConfigError(f'{needed_by} needs an extra ({error}). In your clone of Xybern, run: pip install ".[{extra}]"')
