"""One conversation, and all those that this process holds. Memory is bounded, and what is dropped is unknown."""

from collections import OrderedDict
from collections.abc import Iterable
from typing import Any, Literal
from weakref import WeakValueDictionary

from msgspec import Struct

from xybern.charter.conversation.result import ToolResult
from xybern.charter.readings import UNKNOWN, fold
from xybern.model.names import match_key
from xybern.model.origins import ANY_TOOL
from xybern.util import background, forks
from xybern.values.envelopes import contents
from xybern.values.form import OverLimit, clean_text, snapshot

# Sizes are in characters.
MAX_RESULT = 1 << 20
MAX_RESULTS = 4 << 20  # in one conversation
MAX_PROMPTS = 1 << 20  # in one conversation, besides the latest
MAX_KEPT = 32 << 20  # in all the conversations that wait for their next turn
_OVERHEAD = 1000  # A conversation counts as so many characters more than it has.
_MAX_UNKNOWN_TOOLS = 100
_MAX_CHAINS = 256

_lock = background.RLock()


class SaidText(Struct, frozen=True, gc=False):
    text: str
    folded: str
    user: str | None


class PastMessage(Struct, frozen=True):
    """What the person said, or what a tool returned, as a framework or a model's request has kept it."""

    role: Literal["person", "tool"]
    content: Any
    tool: str = ""  # It is empty if the call that this answers is no longer there.
    arguments: Any = None
    failed: bool = False


class Transcript:
    """Readers take no lock, so a list is only ever appended to, or replaced whole."""

    def __init__(self) -> None:
        self.prompts: list[SaidText] = []
        self.results: list[ToolResult] = []
        self.lost: tuple[str, ...] = ()  # Some results of these tools have been dropped.
        self.has_gap = False  # Some of it took place in another process, or before it was followed.
        self.lacks_prompts = False
        self.chains: dict[str, None] = {}  # These are the latest chains that it has followed.
        self._latest: dict[tuple[str, bytes, bool], list[ToolResult]] = {}
        self._results_size = self._prompts_size = 0
        self._kept_as: str | None = None

    def add_prompt(self, text: str, user: str | None = None) -> None:
        text = clean_text(text)
        prompt = SaidText(text, fold(text), user)
        with _lock:
            if not prompt.folded or prompt in self.prompts:
                return
            before = self.size
            while self._prompts_size > MAX_PROMPTS:
                self.lacks_prompts = True
                self._prompts_size -= len(self.prompts[0].text) + _OVERHEAD
                self.prompts = self.prompts[1:]
            self.prompts.append(prompt)
            self._prompts_size += len(text) + _OVERHEAD
            conversations.resized(self, self.size - before)

    def add_result(
        self, tool: str, arguments: object, value: object, step: int | None = None, failed: bool = False
    ) -> None:
        for result in _results_in(PastMessage("tool", value, tool, arguments, failed), step):
            self.keep(result)

    def keep(self, result: ToolResult) -> None:
        with _lock:
            before, call = self.size, (result.key, result.arguments, result.failed)
            if result.is_partial or result.size > MAX_RESULT:
                self.lose(result.tool)
            earlier = self._latest.setdefault(call, [])
            if len(earlier) == 1 and earlier[0].text == result.text:
                earlier[0].call = result.call
                if not earlier[0].is_for(result.users[0]):
                    earlier[0].users += result.users
                return
            if earlier and earlier[0].call != result.call:
                for each in earlier:
                    each.is_replaced = True
                earlier.clear()
            if result.size > MAX_RESULT:
                self._latest.pop(call, None)
                return
            if earlier:
                result.go_on_from(earlier[-1])
            earlier.append(result)
            self.results.append(result)
            self._results_size += result.size
            if self._results_size > MAX_RESULTS:
                self._drop_oldest(MAX_RESULTS * 3 // 4)
            conversations.resized(self, self.size - before)

    def lose(self, tool: str = ANY_TOOL) -> None:
        """Note that some result of this tool is missing."""
        with _lock:
            if (key := match_key(tool)) not in self.lost and self.lost != (ANY_TOOL,):
                is_all = key == ANY_TOOL or len(self.lost) >= _MAX_UNKNOWN_TOOLS
                self.lost = (ANY_TOOL,) if is_all else (*self.lost, key)

    def note_gap(self) -> None:
        """Whatever it holds may have been replaced meanwhile."""
        with _lock:
            self.has_gap = True
            self._latest.clear()
            for result in self.results:
                result.is_replaced = True

    def note_chain(self, id: str) -> None:
        with _lock:
            self.chains[id] = None
            if len(self.chains) > _MAX_CHAINS:
                del self.chains[next(iter(self.chains))]

    def restore(self, messages: Iterable[PastMessage], user: str | None = None) -> None:
        """Take in the whole conversation so far, oldest first.

        What this process saw for itself stands, since a message does not always say that a call failed.
        """
        own = [result for result in self.results if result.is_for(user)]
        seen = {(result.key, result.text) for result in own}
        was_followed = set() if self.has_gap else {result.key for result in own if result.step is not None}
        answers: list[list[ToolResult]] = []
        for message in messages:
            if message.role == "person":
                self.add_prompt(message.content, user)
            elif not message.tool:
                self.lose()
            elif match_key(message.tool) not in was_followed:
                answers.append(_results_in(message))
        latest = {(parts[0].key, parts[0].arguments): parts for parts in answers}
        for parts in answers:
            is_new = self.has_gap or any((part.key, part.text) not in seen for part in parts)
            if is_new or (len(parts) == 1 and latest[parts[0].key, parts[0].arguments] is parts):
                for part in parts:
                    part.users = (user,)
                    self.keep(part)
        self.has_gap = False

    def turns_of(self, user: str | None) -> int:
        return sum(prompt.user in (None, user) for prompt in self.prompts)

    @property
    def unknown(self) -> tuple[str, ...]:
        return (ANY_TOOL,) if self.has_gap else self.lost

    @property
    def size(self) -> int:
        return self._results_size + self._prompts_size + _OVERHEAD

    def _drop_oldest(self, most: int) -> None:
        count = 0
        while self._results_size > most:
            oldest = self.results[count]
            count += 1
            self._results_size -= oldest.size
            self.lose(oldest.tool)
            if oldest in self._latest.get(call := (oldest.key, oldest.arguments, oldest.failed), ()):
                self._latest[call].remove(oldest)
                if not self._latest[call]:
                    del self._latest[call]
        self.results = self.results[count:]


def _results_in(message: PastMessage, step: int | None = None) -> list[ToolResult]:
    try:
        arguments, parts = snapshot(message.arguments)[1], contents(message.content) or [None]
    except OverLimit:
        arguments, parts = b"{}", [UNKNOWN]
    call = object()
    return [ToolResult(message.tool, arguments, part, step, message.failed, call) for part in parts]


class Transcripts:
    """A conversation lasts while some chain holds it. One with a name also waits, for a time, for its next turn."""

    def __init__(self) -> None:
        self._live: WeakValueDictionary[str, Transcript] = WeakValueDictionary()
        self._kept: OrderedDict[str, Transcript] = OrderedDict()
        self._size = 0

    def of(self, id: str, keep: bool = True) -> Transcript:
        with _lock:
            found = self._live.get(id)
            if found is None:
                found = self._live[id] = Transcript()
            if found._kept_as is not None:
                self._kept.move_to_end(id)
            elif keep:
                self._kept[id], found._kept_as = found, id
                self.resized(found, found.size)
            return found

    def resized(self, conversation: Transcript, change: int) -> None:
        if conversation._kept_as is None:
            return
        self._size += change
        while self._size > MAX_KEPT:
            _, oldest = self._kept.popitem(last=False)
            oldest._kept_as = None
            self._size -= oldest.size


def _new_lock() -> None:
    global _lock
    _lock = background.RLock()


conversations = Transcripts()
forks.in_child(_new_lock)
