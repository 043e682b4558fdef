"""A web request is a session and a chain, whichever frameworks are selected."""

from functools import cache, partial
from types import ModuleType

from xybern.adapters._core.contract import Patch
from xybern.adapters.web import asgi, servers, users, wsgi
from xybern.gate import faults
from xybern.util.import_hooks import when_imported

_HOOKS = (
    Patch("starlette.applications", "Starlette.__call__", asgi.in_session),  # and so FastAPI
    Patch("django.core.handlers.asgi", "ASGIHandler.__call__", asgi.in_session),
    Patch("django.core.handlers.wsgi", "WSGIHandler.__call__", wsgi.in_session),
    Patch("django.core.handlers.base", "BaseHandler._get_response", users.before_django_view),
    Patch("django.core.handlers.base", "BaseHandler._get_response_async", users.before_async_django_view),
    Patch(
        "starlette.middleware.authentication", "AuthenticationMiddleware.__call__", users.after_starlette_authentication
    ),
    Patch("rest_framework.request", "Request._authenticate", users.after_rest_authentication),
    Patch("flask.app", "Flask.__call__", wsgi.in_session),
    Patch("flask_login.login_manager", "LoginManager._update_request_context_with_user", users.after_flask_login),
    Patch("aiohttp.web_protocol", "RequestHandler._handle_request", servers.aiohttp_request),
    Patch("http.server", "BaseHTTPRequestHandler.handle_one_request", servers.http_request),
    Patch("http.server", "BaseHTTPRequestHandler.parse_request", servers.noting_visitor),
    Patch("wsgiref.handlers", "BaseHandler.run", servers.wsgiref_request),
)


@cache
def follow_requests() -> None:
    for hook in _HOOKS:
        when_imported(hook.module, partial(_install, hook))


def _install(hook: Patch, module: ModuleType) -> None:
    from xybern.adapters._core import patching

    try:
        patching.install(hook, module, "web", find_existing=False)
    except AttributeError as error:
        faults.note(error, f"Requests to {hook.module} have no sessions of their own")
