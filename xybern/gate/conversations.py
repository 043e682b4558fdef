"""Which conversations a piece of code is in, and how what is said and returned there gets into them."""

from collections.abc import Iterable

from xybern.charter.conversation.store import PastMessage, Transcript, conversations
from xybern.charter.conversation.view import View
from xybern.gate import faults
from xybern.gate.calls import AgentRun, Call
from xybern.gate.context import Origin, Scope, process_session
from xybern.gate.policy import ActivePolicy
from xybern.model.decision_point import DecisionPoint
from xybern.model.request import ChainState
from xybern.util.steps import Blocking, Steps
from xybern.values.form import clean_text


class OpenSession:
    """`xybern.session()` gives this to its block."""

    def __init__(self, scope: Scope, policy: ActivePolicy) -> None:
        assert scope.session is not None
        self.id = scope.session.id
        self.user = scope.session.user
        self._scope = scope
        self._policy = policy
        if scope.session.is_conversation and _may_be_read(policy):
            conversations_of(scope)  # Later turns read this one's prompt, even if it calls no tool.

    def add_prompt(self, text: str) -> None:
        """Add something more that the person has said. Never pass it what a model, a tool or a file says."""
        if not isinstance(text, str):
            raise TypeError(f"add_prompt takes the person's words as text, not {type(text).__name__}")
        add_prompt(self._scope, text, _may_be_read(self._policy))


def is_followed(scope: Scope, policy: ActivePolicy) -> bool:
    """Results are kept for a Charter that reads them, and for learning from a conversation that is observed."""
    if policy.reads_conversation:
        return True
    has_person = scope.chain is not None and scope.chain.prompt is not None
    return not policy.enforcing and (has_person or (scope.session is not None and scope.session.origin >= Origin.BLOCK))


def _may_be_read(policy: ActivePolicy) -> bool:
    return policy.reads_conversation or policy.charter is None or not policy.enforcing


def conversations_of(scope: Scope) -> list[Transcript]:
    """With no session, each run of a framework is a conversation, and calls outside any run share the process's."""
    chain, session = scope.chain, scope.session or process_session()
    assert chain is not None
    is_one_run = session.origin is Origin.PROCESS and scope.team is not None
    found = []
    for id in (chain.id,) if is_one_run else (session.id, session.linked) if session.linked else (session.id,):
        conversation = chain.conversations.get(id)
        if conversation is None:
            has_next_turn = id == session.id and session.origin not in (Origin.REQUEST, Origin.BLOCK)
            conversation = chain.conversations[id] = conversations.of(id, keep=has_next_turn)
            if chain.prompt is not None:
                conversation.add_prompt(chain.prompt, session.user)
        found.append(conversation)
    return found


def add_prompt(scope: Scope, text: str, keep: bool = True) -> None:
    """The chain's next record carries it to the ledger."""
    chain, text = scope.chain, clean_text(text)
    if chain is None or chain.is_anonymous or not text.strip():
        return
    for conversation in conversations_of(scope) if keep else ():
        conversation.add_prompt(text, scope.session.user if scope.session else None)
    chain.unrecorded = (*chain.unrecorded[-20:], text)
    chain.prompt = chain.prompt or text


def restore(scope: Scope, messages: Iterable[PastMessage]) -> None:
    """Take in a whole conversation. A prompt that the program gave stands, since it may put more in a message."""
    chain = scope.chain
    if chain is None or chain.is_anonymous:
        return
    kept = [message for message in messages if message.role == "tool" or not chain.is_prompt_given]
    for conversation in conversations_of(scope):
        conversation.restore(kept, scope.session.user if scope.session else None)
        conversation.note_chain(chain.id)
    chain.has_gap = False


def begin_turn(scope: Scope, run: AgentRun, policy: ActivePolicy, decision_point: DecisionPoint) -> Steps[None]:
    """A second run in one chain is the person's next turn only if it names a conversation."""
    chain = scope.chain
    assert chain is not None
    is_turn = chain.prompt is None or (run.conversation is not None and not run.conversation_is_generated)
    if is_turn and not chain.is_prompt_given and run.request is not None:
        add_prompt(scope, run.request() or "", _may_be_read(policy))
    user = scope.session.user if scope.session else None
    if run.has_past and is_followed(scope, policy) and (own := conversations_of(scope)[0]).turns_of(user) < 2:
        chain.has_gap |= not any(result.is_for(user) for result in own.results)
    if (is_turn or run.resumes or run.saved) and run.messages is not None and is_followed(scope, policy):
        chain.is_restored = False
        yield from view_of(run, scope, policy, decision_point)


def _restore_from(call: Call, scope: Scope) -> None:
    """Only the outermost run has the person's own messages. A graph can add to them, so its own turn adds none."""
    chain = scope.chain
    assert chain is not None
    if call.messages is None or chain.is_restored or (scope.team is not None and scope.team.parent is not None):
        return
    try:
        messages = list(call.messages())
    except Exception as error:
        faults.note(error, "A conversation's earlier messages could not be read")
        messages, chain.has_gap = [], True
    said = [number for number, message in enumerate(messages) if message.role == "person"]
    asked = [number for number in said if messages[number].content in (chain.prompt or "")]
    if not said or (scope.hops and not asked):
        return
    own, user = conversations_of(scope)[0], scope.session.user if scope.session else None
    has_heard_all = own.turns_of(user) > 1 and not (own.has_gap or chain.has_gap)
    until = 0 if has_heard_all else asked[-1] + 1 if asked else 0 if chain.prompt else len(messages)
    restore(scope, [message for number, message in enumerate(messages) if message.role == "tool" or number < until])
    chain.is_restored = True


def view_of(call: Call, scope: Scope, policy: ActivePolicy, decision_point: DecisionPoint) -> Steps[View]:
    """Work that has lost its user may be another person's, so it sees nothing of the conversation."""
    chain, session = scope.chain, scope.session or process_session()
    assert chain is not None
    parts = conversations_of(scope)
    if session.is_conversation and chain.id not in parts[0].chains:
        may_be_shared = policy.reads_conversation and not session.is_generated and not chain.has_gap
        if may_be_shared and (yield from _went_on_elsewhere(session.id, chain.id, parts[0], decision_point)):
            parts[0].note_gap()
        parts[0].note_chain(chain.id)
    if chain.has_gap:
        for conversation in parts:
            conversation.note_gap()
        chain.has_gap = False
    _restore_from(call, scope)
    return View(parts, session.user, is_blind=chain.is_anonymous)


def _went_on_elsewhere(id: str, chain: str, conversation: Transcript, decision_point: DecisionPoint) -> Steps[bool]:
    """Say whether the ledger's latest turn of the conversation is one whose results this process does not have."""
    try:
        trail: ChainState | None = yield Blocking(decision_point.trail, id)
    except Exception as error:
        faults.note(error, "A conversation's earlier turns are unknown")
        return True
    return trail is not None and trail.chain != chain and trail.chain not in conversation.chains
