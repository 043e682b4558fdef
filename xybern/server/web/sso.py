"""These pages sign people in through the identity provider.

An attempt's secrets derive from the browser's cookie, so any replica can finish it, and no other browser can. Signing
in replaces that cookie, so it finishes once.
"""

import hmac
import logging
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

from starlette.concurrency import run_in_threadpool
from starlette.responses import RedirectResponse, Response

from xybern.exceptions import XybernError
from xybern.ledger.keys import from_base64url, to_base64url
from xybern.model.access import Forbidden
from xybern.model.admin import NotFound
from xybern.model.record import admin_entry
from xybern.server.oidc import Attempt, Provider, VerifiedPerson
from xybern.server.state import ServerState, address_of
from xybern.server.web.pages import SIGN_IN, Page, Visit, redirect
from xybern.workspace.directory import identities, people, sign_ins

_START = SIGN_IN + "/oidc"
_CALLBACK = _START + "/callback"
_LASTS = 600  # This is in seconds.


async def start(visit: Visit) -> Response:
    """Start from a link, since our `form-action` would stop a form from being redirected to the provider."""
    provider, onward = _provider(visit), visit.request.query_params.get("next", "/")
    ticket = f"{int(time.time()) + _LASTS}.{os.urandom(16).hex()}.{to_base64url(onward.encode())}"
    try:
        with _asking_provider():
            return RedirectResponse(await provider.sign_in_url(_attempt(visit, ticket)), 303)
    except Forbidden as refusal:
        return _try_again(visit, onward, refusal)


async def finish(visit: Visit) -> Response:
    provider, query, onward = _provider(visit), visit.request.query_params, "/"
    ticket = query.get("state", "").rpartition(".")[0]
    attempt, address = _attempt(visit, ticket), address_of(visit.request)
    try:
        if not hmac.compare_digest(query.get("state", "").encode(), attempt.state.encode()):
            raise Forbidden("That sign-in is over, or was begun in another browser. Try again.")
        expires, _, encoded = ticket.split(".")
        onward = from_base64url(encoded).decode()
        if int(expires) < time.time():
            raise Forbidden("That sign-in took too long. Try again.")
        if "code" not in query:
            raise Forbidden(f"The identity provider did not sign you in ({query.get('error', 'no code')[:100]}).")
        visit.server_state.sign_ins.spend(address)
        with _asking_provider():
            identity = await provider.identify(attempt, query["code"])
        visit.cookie = await run_in_threadpool(_sign_in, visit.server_state, identity)
    except Forbidden as refusal:
        return _try_again(visit, onward, refusal)
    visit.server_state.sign_ins.refund(address)
    return redirect(onward)


def _sign_in(server_state: ServerState, identity: VerifiedPerson) -> str:
    """Sign the person in, and give the new cookie."""
    issuer, subject, email, claimed = identity
    with server_state.store.writing(None) as sql:
        name = identities.bound_to(sql, issuer, subject)
        is_first = name is None
        if name is None:
            if email is None:
                raise Forbidden("The identity provider has no verified e-mail address for you.")
            name = identities.bind(sql, email, issuer, subject)
        workspaces = list(people.roles_of(sql, name))
    groups = people.group_names([group for group in claimed if people.is_group_name(group)][: people.MAX_GROUPS])
    for workspace in workspaces:
        with server_state.tenant(workspace).workspace.writing() as tx:
            if is_first:
                tx.entries.append(admin_entry("person.bind", name, name, {"issuer": issuer, "subject": subject}))
            people.set_groups(tx, name, groups, "claim", name)
    return sign_ins.begin(server_state.store, name)


def _provider(visit: Visit) -> Provider:
    if visit.server_state.provider is None:
        raise NotFound("This server has no identity provider.")
    return visit.server_state.provider


def _attempt(visit: Visit, ticket: str) -> Attempt:
    seal, nonce, verifier = (
        hmac.digest(visit.cookie.encode(), f"{use} {ticket}".encode(), "sha256").hex()
        for use in ("state", "nonce", "verifier")
    )
    return Attempt(visit.server_state.url(visit.request) + _CALLBACK, f"{ticket}.{seal}", nonce, verifier)


@contextmanager
def _asking_provider() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The network, OAuth or JOSE failed, or an answer had the wrong shape.
        logging.getLogger("xybern.server").error("A sign-in by OpenID Connect failed: %r", error)
        raise Forbidden("The identity provider could not confirm who you are. The server's log says why.") from error


def _try_again(visit: Visit, onward: str, refusal: XybernError) -> Response:
    return visit.render("sign_in.html", 403, next=onward, name="", problem=str(refusal))


PAGES = (Page("GET", _START, "anyone", start), Page("GET", _CALLBACK, "anyone", finish))
