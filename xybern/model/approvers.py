"""This module says who must approve a held call, and whether the people who have approved it are enough."""

from collections.abc import Iterable, Sequence
from typing import Annotated

from msgspec import Meta, Struct

REQUESTER = "requester"  # This group has one member: the user for whom the call is made.


def folded(name: str) -> str:
    """The names of groups and people are compared in this form."""
    return name.strip().casefold()


class Approver(Struct, frozen=True):
    """This says how one person is related to one call."""

    groups: frozenset[str] = frozenset()
    is_requester: bool | None = None  # This is None in an embedded workspace, where nobody signs in.


class Quorum(Struct, frozen=True, omit_defaults=True):
    """So many people from any of these groups must approve. With no groups, any approver will do."""

    count: Annotated[int, Meta(ge=1)] = 1
    groups: tuple[str, ...] = ()

    def admits(self, person: Approver) -> bool:
        if REQUESTER in self.groups and person.is_requester is not False:
            return True
        return not person.is_requester and (not self.groups or not person.groups.isdisjoint(self.groups))

    def __str__(self) -> str:
        if self.groups == (REQUESTER,):
            return "the requester"
        people = "1 person" if self.count == 1 else f"{self.count} people"
        return f"{people} from {' or '.join(self.groups)}" if self.groups else people


class Requirement(Struct, frozen=True):
    """Each rule that holds a call has its quorums. A person fills one place for each rule."""

    rules: tuple[tuple[Quorum, ...], ...] = ((Quorum(),),)

    @classmethod
    def of(cls, rules: Iterable[tuple[Quorum, ...]]) -> "Requirement":
        return cls(tuple(sorted(set(rules), key=repr)))

    @property
    def quorums(self) -> list[Quorum]:
        return [quorum for quorums in self.rules for quorum in quorums]

    @property
    def groups(self) -> set[str]:
        return {group for quorum in self.quorums for group in quorum.groups}

    def admits(self, person: Approver) -> bool:
        return any(quorum.admits(person) for quorum in self.quorums)

    def missing(self, people: Sequence[Approver] = ()) -> int:
        """At least so many more people must approve."""
        return max(_empty_places(quorums, people) for quorums in self.rules)

    def is_helped_by(self, person: Approver, earlier: Sequence[Approver]) -> bool:
        if not self.missing(earlier):  # They have joined more groups since, and it still takes an answer to settle it.
            return self.admits(person)
        people = [*earlier, person]
        return any(_empty_places(quorums, people) < _empty_places(quorums, earlier) for quorums in self.rules)

    def __str__(self) -> str:
        return ", and ".join(" and ".join(map(str, quorums)) for quorums in self.rules)


def _empty_places(quorums: Sequence[Quorum], people: Sequence[Approver]) -> int:
    """Someone who is in two groups moves over to make room, so the order of the answers does not matter."""
    seated: list[list[Approver]] = [[] for _ in quorums]

    def seat(person: Approver, tried: set[int]) -> bool:
        for number, quorum in enumerate(quorums):
            if number in tried or not quorum.admits(person):
                continue
            tried.add(number)
            if len(seated[number]) < quorum.count:
                seated[number].append(person)
                return True
            for place, other in enumerate(seated[number]):
                if seat(other, tried):
                    seated[number][place] = person
                    return True
        return False

    return sum(quorum.count for quorum in quorums) - sum(seat(person, set()) for person in people)
