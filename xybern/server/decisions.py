"""A server's stages of a decision go by what the workspace itself knows."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from anyio import from_thread
from msgspec import Struct
from msgspec.structs import replace
from starlette.concurrency import run_in_threadpool

from xybern.charter import Charter
from xybern.charter.applied import compiled
from xybern.exceptions import XybernError
from xybern.model.access import Forbidden
from xybern.model.admin import Conflict
from xybern.model.approvers import Quorum
from xybern.model.decided import Decided
from xybern.model.decision_point import Outdated, WorkspaceState
from xybern.model.evaluation import NO_CHARTER, NOTHING_TO_CHECK, BuiltIn, Charge, Evaluation, Hold
from xybern.model.inputs import inputs_of
from xybern.model.record import Entry
from xybern.model.request import Context, Hop, Request, Sender, merged
from xybern.procedure import decide
from xybern.protocol.wire import Reported, StaleCharter
from xybern.server.committer import Committer
from xybern.server.offload import NeedsOffloading
from xybern.util.bounded_cache import BoundedCache
from xybern.util.steps import Blocking, Steps, adrive, drive
from xybern.values.masking import mask_text
from xybern.workspace.commit import commit, fingerprints
from xybern.workspace.directory.api_keys import Keyring
from xybern.workspace.ledger import records
from xybern.workspace.state import chains, history
from xybern.workspace.state.escalations import Fingerprints
from xybern.workspace.storage.store import StoreError
from xybern.workspace.storage.transaction import Transaction
from xybern.workspace.workspace import Workspace

_QUICK_TO_PARSE = 2 << 10  # A parser usually takes a few milliseconds at most over a body of this size.

_UNKNOWN_HANDOFF = Evaluation(
    "block", BuiltIn.UNKNOWN_HANDOFF, "The workspace has no record of a hand-off above this action"
)


class VerifiedRequest(Struct, frozen=True):
    """This is a request whose sender is known, with what that sender says about it. The server adds its hops."""

    request: Request
    size: int
    handoffs: tuple[str, ...] = ()  # The sender says that these hand-offs are above it.
    facts: dict[str, Any] = {}  # A server resolves no path and reads no prompt of its own.
    charter_version: int | None = None  # The facts are for this version.
    reported: Reported | None = None


class Decider:
    """This decides one workspace's requests, and keeps its Charter and API keys in memory until they change."""

    def __init__(self, workspace: Workspace, offloads: bool) -> None:
        self.workspace = workspace
        self._offloads = offloads
        self.last_known: tuple[int, Charter | None] = 0, None  # This is a Charter's version, and that Charter.
        self._keyring: Keyring | None = None
        self.committer = Committer(self._commit_all)
        self._hops = BoundedCache()  # They are kept by hand-off, which never changes.

    def keyring(self, tx: Transaction) -> Keyring:
        keyring, revision = self._keyring, self.workspace.state(tx).revision
        if keyring is None or keyring.revision != revision:
            keyring = self._keyring = Keyring(tx, revision)
        return keyring

    def charter(self, state: WorkspaceState) -> Charter | None:
        version, charter = self.last_known
        if state.charter is not None and version != state.charter_version:
            charter = compiled(state.charter, state.charter_version)
            self.last_known = state.charter_version, charter
        return charter

    async def decide(self, stages: "ServerStages") -> Decided:
        sent = stages.sent
        if unknown := [id for id in sent.handoffs if id not in self._hops]:
            await run_in_threadpool(self._read_hops, unknown)
        paths: list[tuple[Hop, ...]] = [self._hops.get(id, ()) for id in sent.handoffs]
        stages.knows_handoffs = all(paths)
        request = replace(sent.request, hops=merged(paths)) if paths else sent.request
        charter = self.last_known[1]
        if not self._offloads or (charter is not None and not charter.may_be_slow(request)):
            return await adrive(decide(request, stages))
        if charter is not None and sent.size > _QUICK_TO_PARSE and request.enforced:  # Observed ones come in batches.
            raise NeedsOffloading
        return await run_in_threadpool(drive, decide(request, stages))  # Others' requests go on meanwhile.

    def _read_hops(self, handoffs: list[str]) -> None:
        with self.workspace.reading() as tx:
            for id in handoffs:
                if hops := chains.hops_under(tx, id):
                    self._hops.put(id, hops)

    def _commit_all(self, jobs: Sequence["_Commit"]) -> list[Decided | Exception]:
        results: list[Decided | Exception] = []
        with self.workspace.writing() as tx:
            state, keyring = self.workspace.state(tx), self.keyring(tx)
            recorded = records.find_among(tx, [job.request.id for job in jobs])
            for job in jobs:
                try:
                    decided = job.apply(tx, state, keyring, recorded.get(job.request.id))
                except StoreError:
                    raise
                except XybernError as refusal:  # Nothing has been written for it.
                    results.append(refusal)
                    continue
                recorded[job.request.id] = decided.entry
                results.append(decided)
                if decided.verdict == "terminate":
                    state = self.workspace.state(tx)
        return results


class ServerStages:
    """These are the stages for one signed request. Another kind of request can override what differs for it."""

    def __init__(self, decider: Decider, sent: VerifiedRequest) -> None:
        self.decider = decider
        self.sent = sent
        self.knows_handoffs = True
        self._version, self._charter = decider.last_known
        self._tries = 0
        self._judged = inputs_of(sent.request.content).judged if sent.request.content else None

    def gather(self, request: Request) -> Steps[Context]:
        """The Charter that was last in force is tried first, since committing checks that it still is."""
        self._tries += 1
        if self._tries > 1 or self._charter is None or self._reads_history(request):
            return (yield Blocking(self._read, request))  # type: ignore[no-any-return]
        return Context(None, self.sent.facts, self._judged)

    def _read(self, request: Request) -> Context:
        with self.decider.workspace.reading() as tx:
            state = self.decider.workspace.state(tx)
            self._version, self._charter = state.charter_version, self.decider.charter(state)
            marks = history.of(tx, request) if self._reads_history(request) else None
            return Context(marks, self.sent.facts, self._judged)

    def _reads_history(self, request: Request) -> bool:
        return self._charter is not None and self._charter.reads_history(request)

    def evaluate(self, request: Request, context: Context) -> Evaluation:
        """An `Outdated` that is raised here goes back to the process, which alone can evaluate its request again."""
        if not self.knows_handoffs:
            return _UNKNOWN_HANDOFF
        if self._charter is None:
            return NO_CHARTER if request.enforced else NOTHING_TO_CHECK
        if (reported := self.sent.reported) is not None and request.target is None:
            if None not in (context.history, reported.history) and context.history != reported.history:
                raise Outdated("The session has done something more since the process read its history")
            return _as_reported(self._charter, request, reported)
        return self._charter.evaluate(request, context)

    def commit(self, request: Request, context: Context, evaluation: Evaluation) -> Steps[Decided]:
        reported = self.sent.reported
        if reported is not None:
            request = replace(request, arguments={"$fingerprint": reported.fingerprint})
        return (yield _Commit(self, request, context, evaluation, self.fingerprints(request, evaluation)))  # type: ignore[no-any-return]

    def fingerprints(self, request: Request, evaluation: Evaluation) -> Fingerprints | None:
        reported = self.sent.reported
        return fingerprints(
            self.decider.workspace.secrets, request, evaluation, reported.coverage if reported else None
        )

    def check_sender(self, tx: Transaction, keyring: Keyring, sender: Sender) -> None:
        assert sender.signature is not None
        keyring.require_unretired(sender.signature.key)

    def check_policy(self, state: WorkspaceState) -> None:
        if self.sent.charter_version not in (None, state.charter_version):
            raise StaleCharter(f"Charter version {state.charter_version} is now in force")
        if self.sent.reported is not None and not state.edge:
            raise Forbidden("This workspace forbids matching in the process, which redact=True needs")
        if self._version != state.charter_version:
            raise Outdated(f"Charter version {state.charter_version} is now in force")


class _Commit(Struct):
    """This step waits for the next group commit."""

    stages: ServerStages
    request: Request
    context: Context
    evaluation: Evaluation
    prints: Fingerprints | None

    async def arun(self) -> Decided:
        return await self.stages.decider.committer.submit(self)

    def run(self) -> Decided:
        return from_thread.run(self.arun)

    def apply(self, tx: Transaction, state: WorkspaceState, keyring: Keyring, recorded: Entry | None) -> Decided:
        request, sender = self.request, self.request.sender
        assert sender is not None
        keyring.valid(sender.key.id, tx.now)
        keyring.require(sender.key.id, request.agent)
        if recorded is not None:
            _require_repeat(request.id, sender, recorded)
            return Decided(request, self.context, self.evaluation, recorded)
        self.stages.check_sender(tx, keyring, sender)
        self.stages.check_policy(state)
        if request.hops and self.stages.knows_handoffs:
            keyring.require(sender.key.id, request.hops[-1].target)  # It may not borrow what was lent to another.
        return commit(tx, state, request, self.context, self.evaluation, self.prints)


def _require_repeat(id: str, sender: Sender, recorded: Entry) -> None:
    first, again = recorded.record.signature, sender.signature
    if first is None or again is None or first.value != again.value or recorded.record.verdict is None:
        raise Conflict(f"{id} is already the id of another request")


def _as_reported(charter: Charter, request: Request, reported: Reported) -> Evaluation:
    """The verdict is the process's word. Which counters it touches, and their limits, are not."""
    holds = reported.holds or (Hold(reported.rule, quorums=(Quorum(reported.approvers),)),)
    holds = holds if reported.verdict == "escalate" else ()
    reason = mask_text(reported.reason)
    evaluation = Evaluation(reported.verdict, reported.rule, reason, holds=holds, expires=reported.expires)
    if evaluation.verdict in ("block", "terminate"):
        return evaluation
    charges, marks = charter.charges_and_marks(request, reported.amounts)
    as_the_process_names_them, _ = charter.charges_and_marks(replace(request, sender=None), reported.amounts)
    amounts = (reported.amounts.get(charge.counter) for charge in as_the_process_names_them)
    return replace(evaluation, charges=tuple(map(_with_amount, charges, amounts)), marks=marks)


def _with_amount(charge: Charge, amount: Decimal | None) -> Charge:
    if charge.amount == 1:  # It counts calls, since with no arguments a sum is never 1.
        return charge
    is_sensible = amount is not None and amount.is_finite() and amount >= 0 and abs(amount.adjusted()) <= 200
    return replace(charge, amount=amount if is_sensible else None)
