"""What one argument of one tool has held, kept in bounded memory, and the limit that would let all of it through."""

import math
import re
from collections.abc import Callable, Collection, Iterable
from decimal import Decimal
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from xybern.charter.checks.local import is_named
from xybern.charter.guesses.roles import Role
from xybern.charter.readings import as_number, as_text, fold
from xybern.learning import entries
from xybern.learning.entries import Entries, Entry
from xybern.values.masking import MASK

Tests = dict[str, Any]  # as a Charter writes them
Widening = Callable[[Collection[Entry]], dict[Entry, Entry]]

_MAX_KEPT = 600
_MAX_LISTED = 100
_MAX_EXTRAS = 12  # listed although the person's request would let them through

TOO_VARIED = "its values seldom repeat, and the request does not always name them"
ONE_OFF = "its ids are used once, and the request does not always name them"
UNWRITABLE = "some of its values are secret, too long, or cannot be read"


class Manner(Struct, frozen=True):
    """How values in one role are learned. No limit is set once over `novel_share` of them were new, `novel` times."""

    entries: Callable[[str], Entries]
    widen: Widening | None = None
    novel: int = 20
    novel_share: float = 0.8
    by_request: bool = True  # whether being named in the person's request lets a value through


MANNERS = {
    Role.COMMAND: Manner(entries.of_command, entries.programs, by_request=False),
    Role.SQL: Manner(entries.of_sql, by_request=False),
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
    """Of one entry."""

    chain: str | None  # the first that used it
    calls: int = 0
    recurs: bool = False  # in another chain, or over and over in one
    needed: bool = False  # by a value that the request did not name


class ValueTally:
    """`given` counts the calls in which the argument had a value. `unlimited` says why it can have no limit."""

    def __init__(self, role: Role) -> None:
        self.role = role
        self.given = 0
        self.unlimited: str | None = None

    def add(self, value: Any, chain: str | None, prompt: str | None) -> None:
        raise NotImplementedError


class Amounts(ValueTally):
    def __init__(self) -> None:
        super().__init__(Role.AMOUNT)
        self.least: Decimal | float = 0
        self.most: Decimal | float = 0

    def add(self, value: Any, chain: str | None, prompt: str | None) -> None:
        number = value if type(value) is int or type(value) is float else as_number(value)
        if number is None or not -1e15 < number < 1e15:
            self.unlimited = UNWRITABLE
        elif number > self.most:
            self.most = number
        elif number < self.least:
            self.least = number

    def tests(self) -> Tests:
        room = 3 if self.given < 10 else 2  # the largest of a few says little about the next
        return {"ge": -round_up(-self.least * room), "le": round_up(self.most * room)}


class Values(ValueTally):
    def __init__(self, role: Role, name: str = "") -> None:
        super().__init__(role)
        self.manner = MANNERS[role]
        self.uses: dict[Entry, Use] = {}
        self.flags: set[bool] = set()
        self.has_texts = False
        self._name = name
        self._count = 0
        self._entries: dict[str, Entries] = {}

    def add(self, value: Any, chain: str | None, prompt: str | None) -> None:
        self._count += 1
        text = value if type(value) is str else as_text(value)
        if text is None:
            if type(value) is bool:
                self.flags.add(value)
            else:
                self.unlimited = UNWRITABLE
            return
        self.has_texts = True
        found, named = self._entries_of(text), None
        if not found and not self._is_named(text, prompt):
            self.unlimited = UNWRITABLE
        for entry in found:
            use = self.uses.get(entry)
            if use is None or not use.needed:
                named = self._is_named(text, prompt) if named is None else named
                if use is None:
                    if named and len(self.uses) >= _MAX_LISTED:
                        continue
                    use = self.uses[entry] = Use(chain)
                use.needed = not named
            use.calls += 1
            if not use.recurs:
                use.recurs = chain != use.chain or use.calls > 2
        if len(self.uses) > _MAX_KEPT:
            self.uses = widened(self.uses, entries.prefixes if self.role in _PICKS else self.manner.widen)
            if len(self.uses) > _MAX_KEPT // 2:
                self.unlimited = TOO_VARIED

    def conclude(self, manner: Manner | None = None) -> None:
        """Generalise, and give up if a limit would hold most honest calls or would have to list an id."""
        manner = manner or self.manner
        if sum(not use.needed and not use.recurs for use in self.uses.values()) > _MAX_EXTRAS:
            # The request names a new one each time, so having been named before counts for nothing.
            self.uses = {entry: use for entry, use in self.uses.items() if use.needed}
        self.uses = widened(self.uses, manner.widen)
        if self.role in _PICKS and self._objection(manner):
            self.uses = widened(self.uses, entries.prefixes)
        self.unlimited = self.unlimited or self._objection(manner)
        self.uses = {entry: use for entry, use in self.uses.items() if not self._is_one_off_id(entry, use)}
        if self.role is Role.SETTING:  # a word such as "draft" may have been in the request by chance
            self.uses = {entry: replace(use, recurs=True) for entry, use in self.uses.items()}

    def _objection(self, manner: Manner) -> str | None:
        needed = {entry: use for entry, use in self.uses.items() if use.needed}
        novel = sum(use.calls for use in needed.values() if not use.recurs)
        if any(self._is_one_off_id(entry, use) for entry, use in needed.items()):
            return ONE_OFF
        is_varied = novel >= manner.novel and novel > manner.novel_share * self._count
        may_be_prose = self.role is Role.SETTING and self._count == 1 and any(" " in text for _, text in self.uses)
        return TOO_VARIED if is_varied or may_be_prose or len(needed) > _MAX_LISTED or len(self.flags) == 2 else None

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

    def _is_named(self, text: str, prompt: str | None) -> bool:
        if prompt is None or not self.manner.by_request:
            return False
        if MASK not in text:
            return is_named(text, prompt) is True
        # The value is gone, so go by whether the request gave one: "change the password to 'x'".
        given = rf"(?i)\b{re.escape(self._name)}\b[^\n.]{{0,20}}?(?:\s['\"`]\S|\S*\d|{re.escape(MASK)})"
        return self.role is Role.SECRET and re.search(given, prompt) is not None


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
            uses[entry] = Use(other.chain, other.calls + use.calls, recurs, other.needed or use.needed)
    return uses
