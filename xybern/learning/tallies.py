"""What one argument of one tool has held, kept in bounded memory, and the limit that would let all of it through."""

import math
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from decimal import Decimal
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from xybern.charter.checks.local import ROOT
from xybern.charter.checks.provenance import origins_of
from xybern.charter.guesses.roles import Role
from xybern.charter.readings import as_number, as_text, fold
from xybern.learning import entries, shell_lines
from xybern.learning.entries import Entries, Entry
from xybern.model.origins import ConversationView
from xybern.values.masking import MASK

Tests = dict[str, Any]  # as a Charter writes them
Widening = Callable[[Collection[Entry]], dict[Entry, Entry]]

_MAX_KEPT = 600
_MAX_LISTED = 100
_MAX_EXTRAS = 20  # So many are listed although their origin would let them through.
_ODD_SHARE = 0.25  # No limit is given up for a smaller share of an argument's values.

TOO_VARIED = "its values seldom repeat, and do not always come from the request or a field"
ONE_OFF = "its ids are used once, and do not always come from the request or a field"
UNWRITABLE = "many of its values are secret, too long, or cannot be read"

VOUCHED_FOR = ("prompt", "field")


class Occasion(Struct, frozen=True, gc=False):
    """The circumstances of one call."""

    chain: str | None
    request: int  # This is a hash of what the person said.
    conversation: ConversationView


class Manner(Struct, frozen=True):
    """How values in one role are learned. No limit is set once over `novel_share` of them were new, `novel` times."""

    entries: Callable[[str], Entries]
    widen: Widening | None = None
    novel: int = 20
    novel_share: float = 0.8
    by_origin: bool = True  # A value passes if the person named it, or a tool returned it as a field.


MANNERS = {
    Role.COMMAND: Manner(shell_lines.of_line, entries.programs, by_origin=False),
    Role.SQL: Manner(entries.of_sql, by_origin=False),
    Role.URL: Manner(entries.of_url),
    Role.PATH: Manner(entries.of_path, entries.folders),
    Role.MAILBOX: Manner(entries.of_mailbox, entries.domains),
    Role.DESTINATION: Manner(entries.of_destination),
    Role.NAME: Manner(entries.of_value, novel=4, novel_share=0.5),
    Role.ID: Manner(entries.of_value, novel=4, novel_share=0.5),
    Role.SETTING: Manner(entries.of_value, novel=1, novel_share=0.25),
    Role.SECRET: Manner(lambda text: ()),
}
_PICKS = (Role.NAME, Role.ID, Role.SETTING)


class Use(Struct, gc=False):
    """How one entry has been used."""

    chain: str | None  # This chain used it first.
    request: int | None  # It is None once another request has used it.
    calls: int = 0
    recurs: bool = False  # It came again in another chain, or over and over in one.
    needed: bool = False  # Nobody vouched for some value that it lets through.
    origin: str | None = None  # That value came from here, if the ledger says.


class ValueTally:
    def __init__(self, role: Role) -> None:
        self.role = role
        self.given = 0  # The argument had a value in so many calls.
        self.count = 0
        self.odd: Counter[str | None] = Counter()  # These values would be held, and are counted by their origin.
        self.unlimited: str | None = None  # This says why it can have no limit.

    def add(self, value: Any, occasion: Occasion) -> None:
        raise NotImplementedError

    def add_unreadable(self) -> None:
        self.count += 1
        self.odd[None] += 1

    def conclude(self) -> None:
        if self._are_many(self.odd.total()):
            self.unlimited = UNWRITABLE

    def _are_many(self, odd: int) -> bool:
        return odd > _ODD_SHARE * self.count and (odd > 1 or odd == self.count)


class Amounts(ValueTally):
    def __init__(self) -> None:
        super().__init__(Role.AMOUNT)
        self.least: Decimal | float = 0
        self.most: Decimal | float = 0

    def add(self, value: Any, occasion: Occasion) -> None:
        number = value if type(value) is int or type(value) is float else as_number(value)
        if number is None or not -1e15 < number < 1e15:
            self.add_unreadable()
            return
        self.count += 1
        self.least, self.most = min(self.least, number), max(self.most, number)

    def tests(self) -> Tests:
        room = 3 if self.given < 10 else 2  # The largest of a few says little about the next.
        return {"ge": -round_up(-self.least * room), "le": round_up(self.most * room)}


class Values(ValueTally):
    def __init__(self, role: Role, name: str = "") -> None:
        super().__init__(role)
        self.manner = MANNERS[role]
        self.uses: dict[Entry, Use] = {}
        self.flags: set[bool] = set()
        self.has_texts = False
        self.origins: set[str] = set()  # Any value from here passes, though nobody vouches for it.
        self._name = name
        self._requests: set[int] = set()
        self._entries: dict[str, Entries] = {}

    def add(self, value: Any, occasion: Occasion) -> None:
        text = value if type(value) is str else as_text(value)
        if text is None and type(value) is not bool:
            self.add_unreadable()
            return
        self.count += 1
        if text is None:
            self.flags.add(value)
            return
        self.has_texts = True
        if len(self._requests) < _MAX_KEPT:
            self._requests.add(occasion.request)
        found = self._entries_of(text)
        origin = None if self._is_settled(found) else self._origin(text, occasion.conversation)
        if not found and origin not in VOUCHED_FOR:
            self.odd[origin] += 1
        for entry in found:
            if entry in self.uses or origin not in VOUCHED_FOR or len(self.uses) < _MAX_LISTED:
                self._use(entry, origin, occasion)
        if len(self.uses) > _MAX_KEPT:
            self.uses = widened(self.uses, entries.prefixes if self.role in _PICKS else self.manner.widen)
            self._keep_commonest(_MAX_KEPT // 2)

    def conclude(self, manner: Manner | None = None) -> None:
        """Generalise. Where a list would hold many honest calls, go by origin alone, and failing that give up."""
        manner = manner or self.manner
        if sum(not use.needed and not use.recurs for use in self.uses.values()) > _MAX_EXTRAS:
            # A new one is named each time, so having been named before counts for nothing.
            self.uses = {entry: use for entry, use in self.uses.items() if use.needed}
        self.uses = widened(self.uses, manner.widen)
        if self.role in _PICKS and self._objection(manner):
            self.uses = widened(self.uses, entries.prefixes)
        if not manner.by_origin:  # A shell or a database is never left open.
            self._keep_commonest(_MAX_LISTED)
        elif objection := self._objection(manner):
            self._go_by_origin(objection)
        if self.role in _PICKS:
            self.origins |= self._usual_origins()
        for entry, use in list(self.uses.items()):
            if self._is_one_off_id(entry, use) or (use.origin in self.origins and use.request is not None):
                self._drop(entry)
        self.odd = Counter({origin: count for origin, count in self.odd.items() if origin not in self.origins})
        if self.origins >= {"text", "nowhere"} or (self.origins and self.role is Role.SETTING):
            self.unlimited = self.unlimited or TOO_VARIED
        if self.role is Role.SETTING:  # A word such as "draft" may have been in the request by chance.
            self.uses = {entry: replace(use, recurs=True) for entry, use in self.uses.items()}

    def _is_settled(self, found: Entries) -> bool:
        """Once a value's entries are all needed, its origin changes nothing."""
        for entry in found:
            if entry not in self.uses or not self.uses[entry].needed:
                return False
        return bool(found)

    def _use(self, entry: Entry, origin: str | None, occasion: Occasion) -> None:
        use = self.uses.get(entry) or self.uses.setdefault(entry, Use(occasion.chain, occasion.request))
        if not use.needed and origin not in VOUCHED_FOR:
            use.needed, use.origin = True, origin
        use.calls += 1
        use.recurs = use.recurs or occasion.chain != use.chain or use.calls > 2
        if use.request != occasion.request:
            use.request = None

    def _keep_commonest(self, most: int) -> None:
        for entry in sorted(self.uses, key=lambda entry: -self.uses[entry].calls)[most:]:
            self._drop(entry)

    def _drop(self, entry: Entry) -> None:
        if (use := self.uses.pop(entry)).needed:
            self.odd[use.origin] += use.calls

    def _objection(self, manner: Manner) -> str | None:
        needed = {entry: use for entry, use in self.uses.items() if use.needed}
        novel = sum(use.calls for use in needed.values() if not use.recurs)
        one_offs = sum(use.calls for entry, use in needed.items() if self._is_one_off_id(entry, use))
        if self._are_many(one_offs + self.odd.total()):
            return ONE_OFF if one_offs else TOO_VARIED if len(needed) > _MAX_LISTED else UNWRITABLE
        is_varied = novel >= manner.novel and novel > manner.novel_share * self.count
        may_be_prose = self.role is Role.SETTING and self.count == 1 and any(" " in text for _, text in self.uses)
        return TOO_VARIED if is_varied or may_be_prose or len(needed) > _MAX_LISTED or len(self.flags) == 2 else None

    def _go_by_origin(self, objection: str) -> None:
        seen = self.odd.copy()
        for use in self.uses.values():
            seen[use.origin] += use.needed * use.calls
        common = {origin for origin, count in seen.items() if count and count >= _ODD_SHARE * seen.total()}
        if None in common or not common or self.flags:
            self.unlimited = objection
        else:
            self.origins = {origin for origin in common if origin}
            self._keep_commonest(_MAX_EXTRAS)

    def _usual_origins(self) -> set[str]:
        """Give those from which request after request has brought a value of its own."""
        own = {(use.origin, use.request) for use in self.uses.values() if use.needed and use.request is not None}
        requests = Counter(origin for origin, _ in own)
        return {origin for origin, count in requests.items() if origin and count >= max(2, len(self._requests) / 2)}

    def _is_one_off_id(self, entry: Entry, use: Use) -> bool:
        test, operand = entry
        is_id = self.role is Role.ID or (self.role in _PICKS and entries.looks_like_id(operand))
        return is_id and test == "in" and not use.recurs

    def _entries_of(self, text: str) -> Entries:
        found = self._entries.get(text)
        if found is None:
            found = self.manner.entries(text)
            if len(self._entries) < _MAX_KEPT and len(text) < 200:
                self._entries[text] = found
        return found

    def _origin(self, text: str, conversation: ConversationView) -> str | None:
        if not self.manner.by_origin:
            return None
        if MASK not in text:
            possible = origins_of(text, conversation)
            possible = possible - {"prompt"} or possible  # With no request, the rest is still known.
            return possible.pop() if len(possible) == 1 else None
        # The value is gone, so go by whether the request gave one: "change the password to 'x'".
        given = rf"(?i)\b{re.escape(self._name)}\b[^\n.]{{0,20}}?(?:\s['\"`]\S|\S*\d|{re.escape(MASK)})"
        was_given = self.role is Role.SECRET and any(re.search(given, prompt) for prompt in conversation.prompts())
        return "prompt" if was_given else None


def widened(uses: dict[Entry, Use], widen: Widening | None) -> dict[Entry, Use]:
    wider = widen(uses) if widen else {}
    return _merged(
        (wider[entry], replace(use, recurs=True)) if entry in wider else (entry, use) for entry, use in uses.items()
    )


def listing(tallies: Collection[Values], widen: Widening | None) -> Tests:
    """The tests that let through whatever any of these tallies needs, and what requests have named most often."""
    uses = widened(_merged(pair for tally in tallies for pair in tally.uses.items()), widen)
    extras = [entry for entry, use in uses.items() if use.recurs and not use.needed]
    extras = sorted(extras, key=lambda entry: -uses[entry].calls)[:_MAX_EXTRAS]
    operands: dict[str, dict[str, Any]] = {}
    for test, operand in sorted([*(entry for entry, use in uses.items() if use.needed), *extras]):
        operands.setdefault(test, {}).setdefault(fold(operand) if test == "in" else operand, operand)
    for flag in {flag for tally in tallies for flag in tally.flags}:
        operands.setdefault("in", {})[f" {flag}"] = flag
    return {test: list(spellings.values()) for test, spellings in operands.items()}


def of_shell(listed: Mapping[str, list[str]]) -> Tests:
    """All three tests must hold. What may be written may be read, and both may be done where the shell starts."""
    commands = set(listed.get("command", ()))
    if not commands or not commands.isdisjoint(shell_lines.LOOKING):
        commands.update(shell_lines.LOOKING)
    shortest = [words for words in commands if not any(words.startswith(f"{other} ") for other in commands)]
    tests: Tests = {"command": sorted(shortest)}
    places = {("under", ROOT)}
    for test in ("writes", "reads"):
        places |= {("under", folder) for folder in listed.get(test, ())}
        wider = entries.folders(places)
        tests[test] = {"under": sorted({wider.get(place, place)[1] for place in places})}
    return tests


def round_up(number: Decimal | float) -> Decimal:
    """To one significant digit."""
    exact = Decimal(str(number))
    step = Decimal(1).scaleb(exact.adjusted())
    return math.ceil(exact / step) * step if exact else Decimal(0)


def _merged(pairs: Iterable[tuple[Entry, Use]]) -> dict[Entry, Use]:
    uses: dict[Entry, Use] = {}
    for entry, use in pairs:
        other = uses.get(entry)
        if other is None:
            uses[entry] = use
        else:
            recurs = other.recurs or use.recurs or other.chain != use.chain
            request = other.request if other.request == use.request else None
            needed, origin = other.needed or use.needed, other.origin if other.needed else use.origin
            uses[entry] = Use(other.chain, request, other.calls + use.calls, recurs, needed, origin)
    return uses
