"""On these pages people join by a one-time link, sign in and out, and choose a workspace."""

import re
import threading
import unicodedata
from functools import cache

from argon2 import PasswordHasher, profiles
from argon2.exceptions import VerificationError
from starlette.responses import Response

from xybern.model.access import Forbidden
from xybern.server.state import address_of
from xybern.server.web.pages import SIGN_IN, Page, Visit, redirect
from xybern.workspace.directory import people, sign_ins
from xybern.workspace.storage.store import now_micros

SHORTEST_PASSWORD = 12
_NAME = re.compile(r"[a-z0-9][a-z0-9._@+-]{0,99}")  # No name may pass for another person or for a key.

_hasher = PasswordHasher.from_parameters(profiles.RFC_9106_LOW_MEMORY)
_hashing = threading.Lock()  # Each hash takes 64 MiB.


def sign_in_form(visit: Visit) -> Response:
    asked = visit.request.query_params
    problem = "Your sign-in had ended, so nothing was done. Sign in, and send it again." if "unsent" in asked else None
    return visit.render("sign_in.html", next=asked.get("next", "/"), name="", problem=problem)


def sign_in(visit: Visit) -> Response:
    name = _name(visit)
    if verified_hash(visit, name) is None:
        problem = "That name and password do not match."
        return visit.render("sign_in.html", 401, next=visit.field("next"), name=name, problem=problem)
    visit.cookie = sign_ins.begin(visit.server_state.store, name)
    return redirect(visit.field("next"))


def sign_out(visit: Visit) -> Response:
    sign_ins.end(visit.server_state.store, visit.cookie)
    visit.cookie = sign_ins.new_cookie()
    return redirect(SIGN_IN)


def choose_workspace(visit: Visit) -> Response:
    assert visit.account is not None
    if visit.field("workspace") not in visit.account.roles:
        raise Forbidden("You do not belong to that workspace.")
    visit.choose(visit.field("workspace"))
    return redirect(visit.field("next"))


def join_form(visit: Visit, problem: str | None = None) -> Response:
    values = {"invitation": _invitation(visit), "name": _name(visit), "shortest": SHORTEST_PASSWORD}
    return visit.render("join.html", 400 if problem else 200, problem=problem, **values)


def join(visit: Visit) -> Response:
    invitation, name, password = _invitation(visit), _name(visit), visit.field("password")
    if not _NAME.fullmatch(name) or name.startswith("key_"):
        return join_form(visit, "A name is made of Latin letters, digits and . _ @ + -, like an e-mail address.")
    with visit.server_state.store.reading() as sql:
        is_taken = people.password_of(sql, name) is not None
    if is_taken:
        hashed = verified_hash(visit, name)
        if hashed is None:
            return join_form(visit, "That name has an account here. Give its password, or choose another name.")
    elif len(password) < SHORTEST_PASSWORD:
        return join_form(visit, f"A password needs at least {SHORTEST_PASSWORD} characters.")
    else:
        hashed = hash_of(password)
    with visit.server_state.tenant(invitation.workspace).workspace.writing() as tx:
        people.join(tx, visit.request.path_params["token"], name, hashed)
    visit.cookie = sign_ins.begin(visit.server_state.store, name, invitation.workspace)
    return redirect("/")


def _name(visit: Visit) -> str:
    """José García is the account jose.garcia, however the name is typed."""
    letters = unicodedata.normalize("NFD", visit.field("name")[:200].lower())
    return ".".join("".join(letter for letter in letters if not unicodedata.combining(letter)).split())


def _invitation(visit: Visit) -> people.Invitation:
    with visit.server_state.store.reading() as sql:
        return people.invitation(sql, visit.request.path_params["token"], now_micros())


def hash_of(password: str) -> str:
    with _hashing:
        return _hasher.hash(password)


def verified_hash(visit: Visit, name: str) -> str | None:
    """Give the account's hash, if the form has its password. An unknown name takes as long as a wrong password."""
    server_state, address = visit.server_state, address_of(visit.request)
    server_state.sign_ins.spend(address)
    server_state.password_guesses.spend(name)
    with server_state.store.reading() as sql:
        hashed = people.password_of(sql, name)
    try:
        with _hashing:
            _hasher.verify(hashed or _nobodys_hash(), visit.field("password"))
    except VerificationError:
        return None
    server_state.sign_ins.refund(address)
    server_state.password_guesses.refund(name)
    return hashed


@cache
def _nobodys_hash() -> str:
    return _hasher.hash(sign_ins.new_cookie())


PAGES = (
    Page("GET", SIGN_IN, "anyone", sign_in_form),
    Page("POST", SIGN_IN, "anyone", sign_in),
    Page("POST", "/sign-out", "agent", sign_out),
    Page("POST", "/workspace", "agent", choose_workspace),
    Page("GET", people.JOIN_PATH + "{token}", "anyone", join_form),
    Page("POST", people.JOIN_PATH + "{token}", "anyone", join),
)
