"""A web framework's authenticated user is the user of its request."""

import copy
from collections.abc import Callable
from functools import partial, wraps
from types import SimpleNamespace
from typing import Any

from msgspec.structs import replace

from xybern.adapters._core.contract import Function
from xybern.gate import active, faults
from xybern.gate.blocks import WebRequest
from xybern.gate.context import SCOPE
from xybern.values.form import clean_text


def _is_unnamed() -> bool:
    """A session that the program has opened itself says who the user is."""
    session = SCOPE.get().session
    return session is not None and isinstance(session.block, WebRequest) and session.block.user is None


def _sign_in(name: object) -> None:
    scope = SCOPE.get()
    session, user = scope.session, clean_text(str(name)) if name else None
    if session is not None and isinstance(session.block, WebRequest) and user != session.user:
        session.block.sign_in(user)
        SCOPE.set(replace(scope, session=replace(session, user=user)))


def _follow(name: Callable[[], object]) -> None:
    """The framework's latest answer stands, even if it is nobody. A view that a tool calls does not change the user."""
    scope = SCOPE.get()
    if scope.active_call is not None or scope.session is None or not isinstance(scope.session.block, WebRequest):
        return
    try:
        found = name()
    except Exception as error:
        faults.note(error, "A request's user could not be named")
        found = None
    _sign_in(found)


def after_rest_authentication(authenticate: Function) -> Function:
    """Django REST Framework authenticates in the view, and may find someone else than Django's middleware did."""

    @wraps(authenticate)
    def authenticate_and_follow(request: Any) -> Any:
        try:
            return authenticate(request)
        finally:
            _follow(lambda: _name_by("get_username", vars(request).get("_user")))

    return authenticate_and_follow


def after_flask_login(store: Function) -> Function:
    """Loading the user runs the program's code and can change its cookies, so this waits until the program does it."""

    @wraps(store)
    def store_and_follow(manager: Any, user: Any = None) -> None:
        store(manager, user)
        _follow(lambda: _name_by("get_id", user))

    return store_and_follow


def _name_by(method: str, user: Any) -> object:
    is_named = getattr(user, "is_authenticated", False) and hasattr(user, method)
    return getattr(user, method)() if is_named else None


def after_starlette_authentication(call: Function) -> Function:
    @wraps(call)
    async def call_as_user(middleware: Any, /, scope: dict[str, Any], receive: Any, send: Any) -> None:
        naming = copy.copy(middleware)  # Programs walk the stack by its `app` attributes, so it stays as it is.
        naming.app = partial(_as_starlette_user, middleware.app)
        await call(naming, scope, receive, send)

    return call_as_user


async def _as_starlette_user(app: Function, scope: dict[str, Any], receive: Any, send: Any) -> None:
    try:
        if _is_unnamed() and getattr(scope.get("user"), "is_authenticated", False):
            _sign_in(_starlette_name(scope["user"]))
    except Exception as error:
        faults.note(error, "A request's user could not be named")
    await app(scope, receive, send)


def _starlette_name(user: Any) -> object:
    try:
        return user.identity
    except (NotImplementedError, AttributeError):  # Starlette's own `SimpleUser` long had only its name.
        return user.display_name


def before_django_view(respond: Function) -> Function:
    @wraps(respond)
    def respond_as_user(handler: Any, request: Any) -> Any:
        if _is_wanted(request):
            _sign_in(_django_name(request))
        return respond(handler, request)

    return respond_as_user


def before_async_django_view(respond: Function) -> Function:
    @wraps(respond)
    async def respond_as_user(handler: Any, request: Any) -> Any:
        if _is_wanted(request):
            from asgiref.sync import sync_to_async

            _sign_in(await sync_to_async(_django_name)(request))
        return await respond(handler, request)

    return respond_as_user


def _is_wanted(request: Any) -> bool:
    return _is_unnamed() and "user" in vars(request)


def _may_query() -> bool:
    """Finding a user queries the database, so an observer does that only for a Charter that asks who they are."""
    policy = active.gate().policy
    policy.refresh_for_call()
    return policy.enforcing or (policy.charter is not None and policy.charter.contents.reads_user)


def _is_loaded(request: Any) -> bool:
    from django.utils.functional import SimpleLazyObject, empty

    return type(request.user) is not SimpleLazyObject or request.user._wrapped is not empty


def _django_name(request: Any) -> object:
    """Reading `request.user` would add `Vary: Cookie` and could end a stale session, so this reads a copy of it."""
    try:
        from django.contrib.auth import get_user, middleware

        user = request.user
        if not (_is_loaded(request) or _may_query()):
            return None
        if not _is_loaded(request) and getattr(vars(user)["_setupfunc"], "__module__", "") == middleware.__name__:
            stored = type(request.session)(request.session.session_key)
            stored.flush = stored.cycle_key = stored.clear
            user = get_user(SimpleNamespace(session=stored))
        return user.get_username() if user.is_authenticated else None
    except Exception as error:
        faults.note(error, "A request's user could not be named")
        return None
