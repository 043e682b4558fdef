"""One call reaches its verdict here, from top to bottom: build, gather, evaluate, commit, hold and enforce."""

import sys
import time

from msgspec.structs import replace

from xybern.charter.conversation.view import View
from xybern.config import Settings
from xybern.exceptions import (
    ApprovalRejected,
    XybernError,
)
from xybern.gate import argument_snapshot, conversations, evidence, faults, judge, listeners, tracing
from xybern.gate.approvals import Approvals
from xybern.gate.binding import bind
from xybern.gate.calls import Call, ToolCall
from xybern.gate.context import Scope, process_session
from xybern.gate.policy import ActivePolicy
from xybern.gate.refusals import InvalidArguments, refusal_for
from xybern.gate.replays import WORKFLOW, Workflow
from xybern.journal.flusher import JournalFlusher
from xybern.model.admin import AdminApi
from xybern.model.decided import Decided, entry_of
from xybern.model.decision_point import DecisionPoint, Outdated
from xybern.model.evaluation import BuiltIn, Evaluation, refusal
from xybern.model.inputs import server_name
from xybern.model.names import record_id
from xybern.model.record import Content, content_of
from xybern.model.request import NO_CONTEXT, Binding, Context, Request
from xybern.procedure import decide
from xybern.util.steps import Blocking, Steps
from xybern.values.form import UNREADABLE, OverLimit, snapshot

_INVALID = refusal(BuiltIn.INVALID_ARGUMENTS, "The tool would not accept these arguments")


class Pipeline:
    """These are what every call's `Authorization` works with."""

    def __init__(
        self,
        settings: Settings,
        policy: ActivePolicy,
        decision_point: DecisionPoint,
        flusher: JournalFlusher,
        admin_api: AdminApi | None,
    ) -> None:
        self.settings = settings
        self.policy = policy
        self.decision_point = decision_point
        self.flusher = flusher
        self.approvals = Approvals(settings, decision_point, admin_api)


class Authorization:
    """This takes one call or hand-off to its verdict, and provides the stages for `procedure.decide`."""

    __slots__ = ("_arguments", "_binding", "_call", "_judged", "_pipeline", "_reported", "_scope", "_view")

    def __init__(self, pipeline: Pipeline, call: Call, scope: Scope, arguments: object) -> None:
        self._pipeline = pipeline
        self._call = call
        self._scope = scope
        self._arguments = arguments  # These are the caller's live objects.
        self._binding: Binding | None = None
        self._judged: dict[str, bool | None] | None = None  # A call that is decided again keeps these answers.
        self._reported: Decided | None = None
        self._view: View | None = None

    def run(self, agent: str, action: str, target: str | None = None) -> Steps[Decided]:
        """The call may go ahead unless this raises. The names must be clean text."""
        span = tracing.start(agent, action, target, self._scope, self._call) if tracing.may_be_on() else None
        error = None
        try:
            policy = self._pipeline.policy
            if conversations.is_followed(self._scope, policy):
                point = self._pipeline.decision_point
                self._view = yield from conversations.view_of(self._call, self._scope, policy, point)
            workflow = WORKFLOW.get()
            request, over_limit = self._build(agent, action, target, workflow, span and tracing.trace_id(span))
            if workflow is not None and workflow.engine.is_replaying():
                return workflow.replayed(request)
            decided = self._record(request, over_limit) if over_limit else (yield from decide(request, self))
            if decided.entry.record.verdict == "escalate" and request.enforced and workflow is None:
                decided = yield from self._hold(decided)  # A workflow's code may not wait.
            return self._enforce(decided)
        except BaseException:
            error = sys.exception()
            raise
        finally:
            if span is not None:
                tracing.end(span, self._reported, error)
            del error  # It would keep the caller's objects alive through its traceback.

    def _build(
        self, agent: str, action: str, target: str | None, workflow: Workflow | None, trace_id: str | None
    ) -> tuple[Request, Evaluation | None]:
        """Give the request, and a refusal if its arguments are too large to evaluate."""
        scope, enforced, over_limit = self._scope, self._pipeline.policy.enforcing, None
        chain, session = scope.chain, scope.session or process_session()
        assert chain is not None
        step = next(chain.steps)
        id, began = (record_id(), time.time()) if workflow is None else (workflow.next_id("rec"), workflow.engine.now())
        if self._view is None:
            chain.has_gap = True
        try:
            arguments, encoded = snapshot(self._arguments)
            content = content_of(arguments, encoded, chain.take_unrecorded(step) if chain.prompt else None)
            if not self._pipeline.settings.keeps_arguments(enforced):
                content = Content(arguments_sha256=content.digest_of_arguments())
        except OverLimit as limit:
            arguments, encoded, content, over_limit = {}, b"", Content(), refusal(BuiltIn.LIMITS, str(limit))
        request = Request(
            agent,
            action,
            arguments,
            id=id,
            time=began,
            session=session.id,
            chain=chain.id,
            step=step,
            user=session.user,
            attributes=session.attributes,
            hops=scope.hops,
            target=target,
            prompt=chain.prompt,
            enforced=enforced,
            encoded=encoded,
            content=content,
            resource=self._call.context,
            linked_session=session.linked,
            pin=self._call.pin,
            trace_id=trace_id,
            conversation=self._view,
            server=self._call.server and server_name(self._call.server),
        )
        return request, over_limit

    def gather(self, request: Request) -> Steps[Context]:
        policy, context = self._pipeline.policy, NO_CONTEXT
        if policy.reads_history(request):
            self._before_waiting(request, may_hold=UNREADABLE.encode() in request.encoded)  # Nothing else pins those.
            context = Context((yield Blocking(self._pipeline.decision_point.history, request)))
        if policy.judging:
            context = yield from self._ask_judge(request, replace(context, judged=self._judged))
        return context

    def _ask_judge(self, request: Request, context: Context) -> Steps[Context]:
        """Only the Charter in force says where values may be sent, even for the shadow Charter's questions."""
        policy = self._pipeline.policy
        endpoint = policy.charter.contents.judge if policy.charter else None
        asking = [charter for charter in policy.judging if charter.questions(request)]
        if asking and not self.evaluate(request, context).is_final:
            self._before_waiting(request)
            for charter in asking:
                context = yield from judge.with_answers(charter, endpoint, request, context)
            self._judged = dict(context.judged or {}) or None
        return context

    def evaluate(self, request: Request, context: Context) -> Evaluation:
        policy, objection = self._pipeline.policy, self._call.objection
        evaluation = policy.evaluate(request, context)
        if objection is None or evaluation.is_final:
            return evaluation
        could_run = evaluation.verdict in ("allow", "escalate") or policy.defers_to_server(request)
        return replace(objection, is_final=True) if could_run else evaluation

    def commit(self, request: Request, context: Context, evaluation: Evaluation) -> Steps[Decided]:
        """A verdict that needs no shared state goes to the journal, and any other to the workspace."""
        pipeline = self._pipeline
        if self._view is not None:
            request = evidence.with_origins(request, self._view, evaluation)
        if request.attributes or request.server is not None or self._judged or pipeline.policy.shadow:
            keeps_values = pipeline.settings.keeps_arguments(request.enforced)
            request = evidence.with_inputs(request, self._judged, pipeline.policy.shadow, keeps_values)
        if not pipeline.policy.needs_workspace(request, evaluation):
            return self._record(request, evaluation, context)
        self._require_valid(request, evaluation)
        may_hold = evaluation.may_hold or pipeline.settings.base_url is not None  # A server has the last word.
        request = replace(request, binding=self._before_waiting(request, may_hold))
        pipeline.flusher.start()  # In a forked child, nothing else may have started it.
        try:
            if request.pin is not None and request.enforced:  # The tool's pin may be in the journal.
                yield Blocking(pipeline.decision_point.catch_up)
            decided: Decided = yield Blocking(pipeline.decision_point.commit, request, context, evaluation)
        except Outdated:
            raise
        except Exception as error:
            faults.note(error, "An action could not be decided")
            decided = self._record(request, self._without_workspace(request, evaluation, error), context)
        if decided.verdict == "terminate":
            pipeline.policy.expire()
        return decided

    def _record(self, request: Request, evaluation: Evaluation, context: Context = NO_CONTEXT) -> Decided:
        entry = entry_of(request, evaluation)
        try:
            self._pipeline.flusher.journal.append(entry)
        except Exception as error:
            if request.enforced and evaluation.verdict == "allow":
                raise  # Nothing runs without its record.
            faults.note(error, "Records are being dropped")
        return Decided(request, context, evaluation, entry)

    def _require_valid(self, request: Request, evaluation: Evaluation) -> None:
        """Nobody is asked about a call that its tool would reject."""
        validate = self._call.validate if type(self._call) is ToolCall else None
        may_ask = request.enforced and request.held is None and evaluation.may_hold
        if may_ask and validate is not None and (problem := validate()) is not None:
            self._report(self._record(request, _INVALID))
            raise InvalidArguments(problem)

    def _before_waiting(self, request: Request, may_hold: bool = True) -> Binding:
        """Other code can change the caller's objects during a wait, so note what they are now."""
        if not request.enforced:
            return request.binding
        active = self._scope.active_call
        if active is not None and active.call is self._call and active.kept is None:
            active.kept = argument_snapshot.keep(self._arguments, request.arguments)
        if self._binding is None and may_hold:
            session = self._scope.session or process_session()
            run = request.chain if self._pipeline.approvals.pauses(self._call) else None
            self._binding = bind(session, request.prompt, request.resource, self._arguments, request.encoded, run)
        return self._binding or request.binding

    def _without_workspace(self, request: Request, evaluation: Evaluation, error: Exception) -> Evaluation:
        if not request.enforced:
            return evaluation
        if evaluation.verdict == "terminate":
            self._pipeline.policy.end_here(request.session, evaluation.reason)
            return evaluation
        may_quote_arguments = self._pipeline.settings.redact and not isinstance(error, XybernError)
        return refusal(BuiltIn.UNAVAILABLE, type(error).__name__ if may_quote_arguments else faults.describe(error))

    def _hold(self, decided: Decided) -> Steps[Decided]:
        """Wait for an answer and decide the call again, for as long as it is held and may wait."""
        approvals = self._pipeline.approvals
        deadline = approvals.deadline()
        while decided.verdict == "escalate" and approvals.may_wait(deadline):
            self._report(decided, waiting=True)
            status = yield from approvals.wait(decided, self._call, deadline)
            if status == "pending":
                raise refusal_for(decided.decision)
            if status == "expired":
                reason = f"Nobody answered {decided.decision.escalation_id} before it expired"
                decided = self._record(self._again(decided), refusal(decided.decision.rule, reason))
                self._report(decided)
                raise ApprovalRejected(decided.request.action, reason, decided.decision)
            self._pipeline.policy.reload()
            decided = yield from decide(self._again(decided), self)
        return decided

    def _again(self, decided: Decided) -> Request:
        """Give the same call as a further request, which gets a record of its own."""
        request, chain = decided.request, self._scope.chain
        assert chain is not None and request.content is not None
        content, held = replace(request.content, prompt=None, salt=""), decided.entry.record.escalation_id
        return replace(request, id=record_id(), time=time.time(), step=next(chain.steps), content=content, held=held)

    def overrule(self, decided: Decided, evaluation: Evaluation) -> None:
        """Refuse a call that had been allowed."""
        self._enforce(self._record(self._again(decided), evaluation))

    def _enforce(self, decided: Decided) -> Decided:
        self._report(decided)
        if decided.entry.record.verdict != "allow" and decided.request.enforced:
            raise refusal_for(decided.decision)
        return decided

    def _report(self, decided: Decided, waiting: bool = False) -> None:
        self._reported = decided
        if self._pipeline.settings.trace:
            listeners.trace(decided.decision, time.time() - decided.request.time, waiting)
        if listeners.listeners:
            listeners.notify(decided.decision)
