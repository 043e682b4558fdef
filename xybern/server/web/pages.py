"""Each page is declared with the role that it needs, and every form is checked against forgery."""

import hmac
import inspect
import os
from collections.abc import Awaitable, Callable
from typing import Any, Literal, NamedTuple
from urllib.parse import parse_qsl, urlencode, urlsplit

import jinja2
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import FormData
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from xybern.model.access import Forbidden, Role, includes
from xybern.model.admin import Conflict
from xybern.protocol.wire import MAX_BODY
from xybern.server.api.endpoints import explain, read_body
from xybern.server.callers import Caller
from xybern.server.state import server_state_of
from xybern.server.web.once import FormResponse, act_once, earlier_response
from xybern.server.web.text import prose
from xybern.util.text import visible
from xybern.workspace.directory import sign_ins

SIGN_IN = "/sign-in"
_MAX_ANONYMOUS_FORM = 16 << 10
_HEADERS = {
    "content-security-policy": "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self';"
    " connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "x-frame-options": "DENY",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cache-control": "no-store",
}

templates = jinja2.Environment(
    loader=jinja2.PackageLoader("xybern.server.web"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
templates.filters |= {"visible": visible, "prose": prose}


class Visit:
    """A visit is one request from a browser."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.server_state = server_state_of(request)
        self.secure = self.server_state.url(request).startswith("https:")
        # Cookies ignore ports, so two servers on one machine need two names.
        self.cookie_name = "__Host-xybern" if self.secure else f"xybern-{request.url.port or 80}"
        self.cookie = request.cookies.get(self.cookie_name) or sign_ins.new_cookie()  # Set it to change the browser's.
        self.form = FormData()
        self.once = os.urandom(16).hex()  # The forms of this page carry it, so that a second copy is recognised.
        self.account: sign_ins.Account | None = None
        self.known: Caller | None = None

    @property
    def caller(self) -> Caller:
        assert self.known is not None, "this page is open to anyone"
        return self.known

    def may(self, role: Role) -> bool:
        """Say whether the visitor has a role, so that a page can hide what would be refused."""
        return self.known is not None and includes(self.known.role, role)

    def field(self, name: str) -> str:
        return str(self.form.get(name, ""))

    @property
    def csrf(self) -> str:
        return hmac.digest(self.cookie.encode(), b"csrf", "sha256").hex()

    @property
    def address(self) -> str:
        """Give a path that a GET can return to. For a form, that is the page which it was on."""
        is_form = self.request.method == "POST"
        url = urlsplit(self.request.headers.get("referer", "/") if is_form else str(self.request.url))
        return _local(url.path + (f"?{url.query}" if url.query else ""))

    def render(self, template: str, status: int = 200, **values: Any) -> Response:
        return HTMLResponse(templates.get_template(template).render(visit=self, **values), status)

    def choose(self, workspace: str) -> None:
        sign_ins.choose(self.server_state.store, self.cookie, workspace)

    def readers(self) -> dict[str, Caller]:
        """Give the visitor as a caller in each of their workspaces, since a link may lead to any of them."""
        assert self.account is not None
        person, roles = self.account.name, self.account.roles
        return {name: Caller(self.server_state.tenant(name), person, role) for name, role in roles.items()}

    def recognise(self) -> None:
        account = self.account = sign_ins.account(self.server_state.store, self.cookie)
        self.known = None
        if account is not None:
            tenant = self.server_state.tenant(account.workspace)
            self.known = Caller(tenant, account.name, account.roles[account.workspace])


class Page(NamedTuple):
    method: Literal["GET", "POST"]  # A GET changes nothing.
    path: str
    role: Role | Literal["anyone"]
    handle: Callable[[Visit], Response] | Callable[[Visit], Awaitable[Response]]  # A plain function runs on a thread.

    def route(self) -> Route:
        return Route(self.path, self.respond, methods=[self.method])

    async def respond(self, request: Request) -> Response:
        visit = Visit(request)
        try:
            response = await self._admit(visit)
        except Exception as error:
            response = error_page(error, visit)
        response.headers.update(_HEADERS)
        if visit.cookie != request.cookies.get(visit.cookie_name):
            response.set_cookie(visit.cookie_name, visit.cookie, secure=visit.secure, httponly=True, samesite="lax")
        return response

    async def _admit(self, visit: Visit) -> Response:
        await run_in_threadpool(visit.recognise)
        if self.method == "POST" and (visit.known is not None or self.role in ("anyone", "agent")):
            await _read_form(visit)
        if self.method == "POST" and (visit.known is not None or self.role == "anyone"):
            if self.path == SIGN_IN and _is_signed_in_already(visit):
                return redirect(visit.field("next"))
            _require_unforged(visit)
            await run_in_threadpool(visit.recognise)  # A slow form can outlast its sender's access.
        if self.role != "anyone":
            if visit.known is None:
                # A new password or a sign-out ends the sign-in that a second copy of its form still carries.
                may_be_copy = self.role == "agent" and visit.field("once")
                if may_be_copy and (first := await earlier_response(visit.server_state.store, _key(visit))):
                    return _repeated(visit, first)
                back = {"next": visit.address} | ({"unsent": "1"} if self.method == "POST" else {})
                return redirect(f"{SIGN_IN}?{urlencode(back)}")
            visit.known.require(self.role)
        if not visit.field("once") or self.path == SIGN_IN:
            return await self._act(visit)

        async def act() -> FormResponse:
            response = await self._act(visit)
            return FormResponse(response.status_code, dict(response.headers), bytes(response.body), visit.cookie)

        return _repeated(visit, await act_once(visit.server_state.store, _key(visit), act))

    async def _act(self, visit: Visit) -> Response:
        if self.method == "POST" and self.role in ("approver", "admin"):
            _require_same_workspace(visit)
        if inspect.iscoroutinefunction(self.handle):
            response = await self.handle(visit)
        else:
            response = await run_in_threadpool(self.handle, visit)
        if self.method == "POST" and visit.known is not None:
            visit.known.tenant.notifier.nudge()
        assert isinstance(response, Response)
        return response


def redirect(path: str) -> Response:
    """Redirect only within this server."""
    return RedirectResponse(_local(path), 303)


def _local(path: str) -> str:
    is_ours = path.startswith("/") and not path.startswith("//") and "\\" not in path and path.isprintable()
    return path if is_ours else "/"


def error_page(error: Exception, visit: Visit | None = None) -> Response:
    problem, status, headers = explain(error)
    page = templates.get_template("error.html").render(visit=visit, message=problem.message, status=status)
    return HTMLResponse(page, status, _HEADERS | headers)


def _key(visit: Visit) -> bytes:
    form = urlencode([("", str(visit.request.url)), *visit.form.multi_items()])
    return hmac.digest(visit.cookie.encode(), form.encode(), "sha256")


def _repeated(visit: Visit, first: FormResponse) -> Response:
    visit.cookie = first.cookie
    return Response(first.body, first.status, first.headers)


def _require_same_workspace(visit: Visit) -> None:
    """A form in an old tab must not act on the workspace that another tab has switched to."""
    if visit.field("shown_in") not in ("", visit.caller.tenant.workspace.name):
        raise Conflict(f"That page was of {visit.field('shown_in')}, and you have switched to another workspace since.")


async def _read_form(visit: Visit) -> None:
    body = b"".join(await read_body(visit.request, MAX_BODY if visit.known else _MAX_ANONYMOUS_FORM))
    visit.form = FormData(list(parse_qsl(body.decode(), keep_blank_values=True, max_num_fields=1000)))


def _is_signed_in_already(visit: Visit) -> bool:
    """A sign-in in another tab changes the cookie, which outdates this form's token. Nothing is left to do."""
    return (
        visit.account is not None
        and visit.account.name == visit.field("name").strip().lower()
        and not _has_token(visit)
    )


def _has_token(visit: Visit) -> bool:
    return hmac.compare_digest(visit.field("csrf").encode(), visit.csrf.encode())


def _require_unforged(visit: Visit) -> None:
    from_here = visit.request.headers.get("sec-fetch-site", "same-origin") == "same-origin"
    if not from_here or not _has_token(visit):
        raise Forbidden("This form has expired, or came from another site. Go back, reload the page and try again.")
