"""Which conversation a request belongs to. Most formats have no id for one, so it is known by what the model said last.

Two people may well open with the same words, so what the person said never names a conversation by itself.
"""

import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, cached_property
from itertools import groupby, islice
from typing import NamedTuple

from msgspec.structs import replace

from xybern.charter.conversation.store import PastMessage
from xybern.formats import ModelMessage, ModelRequest, RequestedCall, Round
from xybern.gate.context import Chain
from xybern.gate.dedup import Pending
from xybern.gate.permit import Permit
from xybern.model.names import random_id
from xybern.model.record import sha256
from xybern.util.bounded_cache import BoundedCache

_TURNS_SEARCHED = 8
_MAX_CANDIDATES = 64
_MAX_UNANSWERED = 256
_MAX_WITHHELD = 32
_MAX_NEW_PROMPTS = 32
_RANDOM = re.compile(
    r"(?=[a-zA-Z]*\d|[a-z]+[A-Z])[a-zA-Z0-9]{9}|[0-9a-f]{8}-"
)  # Some providers only number their calls.


class ModelConversation:
    def __init__(self, id: str | None = None) -> None:
        self.id = id  # It is chosen when it is first needed.
        self.chain: Chain | None = None  # The person's latest request started this.
        self.is_first_turn = True
        self.new_prompts: deque[str] = deque(
            maxlen=_MAX_NEW_PROMPTS
        )  # The person has said these since the last decision.
        self.unanswered: deque[tuple[RequestedCall, Permit, Pending]] = deque(maxlen=_MAX_UNANSWERED)
        self.withheld: deque[Round] = deque(maxlen=_MAX_WITHHELD)  # The program saw these rounds only in part.
        self.latest: Round | None = None


class _CandidateConversation(NamedTuple):
    """One of the conversations that opened alike, and in which the model has lately said the same."""

    conversation: ModelConversation
    length: int  # It had this many messages before that.
    checksum: int


_by_id = BoundedCache()  # The provider has stored a conversation, or one of its replies, under each of these ids.
_by_last_words = BoundedCache()


def remember_reply(id: str, conversation: ModelConversation) -> None:
    _by_id.put(id, conversation)


class RequestHistory:
    """One request's messages. Only those since the model last spoke are read, unless the conversation is new here."""

    def __init__(self, request: ModelRequest, user: str | None) -> None:
        self._request = request
        self._user = user
        self._groups = groupby(map(request.__getitem__, reversed(range(len(request)))), lambda each: each.from_model)
        from_model, last = next(self._groups, (False, iter(())))
        self.new_messages = [] if from_model else list(last)[::-1]  # The model has yet to see these messages.

    def find(self) -> ModelConversation:
        request = self._request
        if request.stored_as:
            _by_id.put(
                request.stored_as, found := _by_id.get(request.stored_as) or ModelConversation(_id(request.stored_as))
            )
            return found
        if following := _by_id.get(request.follows):
            return following  # type: ignore[no-any-return]
        for key in self._keys():
            if candidates := _by_last_words.get(key):
                return self._choose(candidates)
        return ModelConversation()

    def remember(self, conversation: ModelConversation, said: RequestedCall | str) -> None:
        """The next request will repeat what the model has now said."""
        key, count = self._key(said, self.new_messages[-1:]), len(self._request)
        checksum = 0 if isinstance(said, RequestedCall) and _is_unique(said) else self._request.checksum(count)
        candidates = [
            candidate for candidate in _by_last_words.get(key, ()) if candidate.conversation is not conversation
        ]
        _by_last_words.put(key, [*candidates[-_MAX_CANDIDATES:], _CandidateConversation(conversation, count, checksum)])

    def _choose(self, candidates: list[_CandidateConversation]) -> ModelConversation:
        """Conversations that have been word for word the same so far each take one of the places."""
        alike = list(candidates)
        if len(alike) > 1:
            checksum = cache(self._request.checksum)
            alike = [candidate for candidate in alike if checksum(candidate.length) == candidate.checksum] or alike
        if len(alike) > 1:
            with suppress(ValueError):
                candidates.remove(alike[-1])
        return alike[-1].conversation

    def new_id(self, call: RequestedCall | None) -> str:
        """An id that comes from the conversation's first call is the same in any process that has the messages."""
        first = next((message.calls[0] for message in self._request if message.calls), call)
        return _id(self._user, self._opening, first.id) if first and _is_unique(first) else random_id("conv")

    def past(self) -> Iterator[PastMessage]:
        """Give all that the person has said and that tools have returned, oldest first."""
        calls: list[RequestedCall] = []
        for message in self._request:
            calls += message.calls
            if message.text and not message.from_model:
                yield PastMessage("person", message.text)
            for result in message.results:
                if call := next(filter(result.answers, calls), None):
                    calls.remove(call)
                yield PastMessage(
                    "tool", result.content, call.name if call else "", call and call.arguments, result.failed
                )

    @property
    def prompt(self) -> str | None:
        """The person said this last."""
        earlier = map(self._request.__getitem__, reversed(range(len(self._request))))
        return next((message.text for message in earlier if message.text and not message.from_model), None)

    @property
    def is_first_turn(self) -> bool:
        return (
            len(self.new_messages) == len(self._request) and not self._request.follows and not self._request.stored_as
        )

    @cached_property
    def _opening(self) -> str:
        return next((message.text for message in self._request if message.text and not message.from_model), "")

    def _keys(self) -> Iterator[str]:
        for group in islice((group for from_model, group in self._groups if from_model), _TURNS_SEARCHED):
            turn = list(group)[::-1]
            calls = [call for message in turn for call in message.calls]
            if calls and _is_unique(calls[0]):
                yield self._key(calls[0], [])
            before = list(islice(next(self._groups, (False, iter(())))[1], 1))
            # A client may have made up the id of a call that came with none.
            said = replace(calls[0], id=None) if calls else "".join(message.text for message in turn)
            yield self._key(said, before)

    def _key(self, said: RequestedCall | str, before: list[ModelMessage]) -> str:
        if isinstance(said, RequestedCall) and _is_unique(said):
            return _id(self._user, said.id)
        words = "".join(said.split()) if isinstance(said, str) else (said.name, sorted(said.arguments or ()))
        cause = [(message.text, [result.content for result in message.results]) for message in before]
        return _id(self._user, self._opening, cause, words)


def _is_unique(call: RequestedCall) -> bool:
    """Some providers put the tool's name before the number, and a name may look random."""
    return call.id is not None and _RANDOM.search(call.id.replace(call.name, "-")) is not None


def _id(*parts: object) -> str:
    return f"conv_{sha256(ascii(parts).encode())[:24]}"
