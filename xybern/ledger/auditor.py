"""An auditor exports and verifies a workspace through its admin API, whether it is embedded or on a server."""

from collections.abc import Iterator

from xybern.ledger import audit, export
from xybern.ledger.lines import embedded_checkpoint
from xybern.ledger.merkle import Frontier, verify_consistency
from xybern.model.admin import AdminApi
from xybern.model.evidence import Verification
from xybern.model.replay import Progress


def exported(admin_api: AdminApi, progress: Progress | None = None) -> Iterator[bytes]:
    """Yield the ledger as it is now, a piece at a time."""
    head, position = admin_api.ledger_head(), 0
    yield export.header(head.checkpoint)
    while position < head.records:
        page = admin_api.export_page(position, head.records)
        yield page.text.encode()
        position = page.next
        if progress:
            progress(position, head.records)


def verify_workspace(admin_api: AdminApi, key: str | None, earlier: str | None) -> Verification:
    """The workspace checks its own rows. What the caller holds is checked here, by proofs that it cannot fake."""
    result = admin_api.verify_ledger()
    if result.flaw is None and (key or earlier):
        try:
            _compare(admin_api, key, earlier)
        except audit.Flawed as error:
            return Verification(error.flaw)
    return result


def _compare(admin_api: AdminApi, key: str | None, earlier: str | None) -> None:
    head = admin_api.ledger_head()
    now = embedded_checkpoint(head.checkpoint, key or head.key)
    if earlier is None:
        return
    then = audit.signed_by_any(earlier, [head.key, *(retired.key for retired in head.retired_keys)])
    if then.size > now.size:
        raise audit.cut_since(then, now.size)
    if then.size == 0:
        is_prefix = then.root == Frontier().root()
    else:
        is_prefix = verify_consistency(
            then.size, then.root, now.size, now.root, admin_api.consistency(then.size, now.size)
        )
    if not is_prefix:
        raise audit.rewritten_since(then)
