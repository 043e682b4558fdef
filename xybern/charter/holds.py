"""An entry that escalates says who must approve, and which arguments their answer is about."""

from collections.abc import Iterator

from xybern.charter.document import Node
from xybern.charter.identity import digest
from xybern.charter.reader import Reader
from xybern.model.approvers import REQUESTER, Quorum, folded
from xybern.model.evaluation import Hold

_EVERY_ARGUMENT = {"args", "links", "emails", "paths", "targets"}  # Any argument may hold what these find.


def read_hold(fields: dict[str, Node], name: str, reader: Reader) -> Hold:
    quorums = _quorums(fields["approvers"], reader) if "approvers" in fields else (Quorum(),)
    paths = {path.removesuffix("?") for key in ("when", "unless") if key in fields for path in _paths(fields[key])}
    reads = sorted(path.removeprefix("args.") for path in paths if path.startswith("args."))
    identity = digest({key: _plain(node) for key, node in fields.items()})
    return Hold(name, identity, quorums, () if paths & _EVERY_ARGUMENT else tuple(reads))


def _quorums(node: Node, reader: Reader) -> tuple[Quorum, ...]:
    if node.value == []:
        reader.fault(node, "`approvers` is an empty list; give it `{count, from}`, or remove it")
    quorums = tuple(_quorum(item, reader) for item in (node.value if isinstance(node.value, list) else [node]))
    if sum(quorum.count for quorum in quorums if quorum.groups == (REQUESTER,)) > 1:
        reader.fault(node, "a call has only one requester, so nobody could approve this; lower the `count`")
    return quorums


def _quorum(node: Node, reader: Reader) -> Quorum:
    if not isinstance(node.value, dict):
        return Quorum(reader.count(node, "`approvers`", least=1))
    fields = reader.fields(node, "`approvers`", ("count", "from"))
    groups = reader.texts(fields["from"], "`from`") if "from" in fields else []
    for group in groups:
        if "," in group:
            reader.fault(fields["from"], f"`{group}` would be one group; for several write `[{group}]`")
    count = reader.count(fields["count"], "`count`", least=1) if "count" in fields else 1
    return Quorum(count, tuple(sorted(set(map(folded, groups)))))


def _paths(condition: Node) -> Iterator[str]:
    for key, child in condition.value.items() if isinstance(condition.value, dict) else ():
        if key in ("any", "all") and isinstance(child.value, list):
            for part in child.value:
                yield from _paths(part)
        else:
            yield key
            yield from _paths_in_tests(child)


def _paths_in_tests(tests: Node) -> Iterator[str]:
    """A test reads other arguments through a `ref`."""
    for item in tests.value if isinstance(tests.value, list) else ():
        yield from _paths_in_tests(item)
    for key, operand in tests.value.items() if isinstance(tests.value, dict) else ():
        if key == "ref" and isinstance(operand.value, str):
            yield operand.value.strip()
        yield from _paths_in_tests(operand)


def _plain(node: Node) -> object:
    if isinstance(node.value, dict):
        return {key: _plain(child) for key, child in node.value.items()}
    return list(map(_plain, node.value)) if isinstance(node.value, list) else node.value
