"""A client can sign in to the server through the proxy.

A client asks for a token for the address that it uses, which is ours, and the server takes only tokens for its own
(RFC 8707 and 9728). So we stand in for the authorisation server as well, and exchange the one address for the other.
We keep no token, and every decision is the real authorisation server's.
"""

import json
import re
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

import httpx2
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response

from xybern.config.options import is_loopback
from xybern.model.record import sha256

Metadata = dict[str, Any]

_RESOURCE = "/.well-known/oauth-protected-resource"
_ISSUER = "/.well-known/oauth-authorization-server"
_OPENID = "/.well-known/openid-configuration"
_NAMES_ITSELF = "authorization_response_iss_parameter_supported"
_CHALLENGE = re.compile(r'(resource_metadata=)(?:"([^"]*)"|([^\s,]+))')
_ROUTE = re.compile(rf"(?:{_ISSUER})?/oauth/(\w+)(?:/(authorize|token|register|callback)(?:/((?:[0-9a-f]{{2}})+))?)?")
_PASSED = ("accept", "authorization", "content-type")
_RETURNED = ("cache-control", "content-type", "www-authenticate")


class SignInFailed(Exception):
    """The server's metadata, or the client's request, cannot be used."""


class SignIn:
    def __init__(self, server: httpx2.URL) -> None:
        self._server = server
        self._announced: str | None = None  # The server last said that its metadata is here.

    def challenge(self, header: str, request: Request) -> str:
        """Give the server's WWW-Authenticate, pointing at our metadata."""
        if found := _CHALLENGE.search(header):
            self._announced = found[2] or found[3]
        ours = _origin(request) + _RESOURCE + request.url.path.rstrip("/")
        return _CHALLENGE.sub(lambda found: f'{found[1]}"{ours}"', header)

    def handles(self, path: str) -> bool:
        return path.startswith(_RESOURCE) or _ROUTE.fullmatch(path) is not None

    async def answer(self, request: Request) -> Response:
        try:
            # This is not the endpoint's client, whose `--header` is for the server alone.
            async with httpx2.AsyncClient(timeout=30) as client:
                resource, issuer = await self._discover(client)
                return await _StandIn(client, request, resource, issuer).answer()
        except LookupError:
            return _error(404, "The server does not say how to sign in to it")
        except (SignInFailed, httpx2.HTTPError, httpx2.InvalidURL, ValueError, TypeError) as error:
            return _error(502, f"Signing in to the server failed: {str(error) or type(error).__name__}")

    async def _discover(self, client: httpx2.AsyncClient) -> tuple[Metadata, Metadata]:
        server = str(self._server.copy_with(query=None, fragment=None, userinfo=b"")).rstrip("/")
        origin, path = _split(server)
        resource = await self._first(client, self._announced, origin + _RESOURCE + path, origin + _RESOURCE)
        # The client can no longer check these two, and without them a server could collect another's tokens.
        if not f"{server}/".startswith(str(httpx2.URL(resource["resource"]).copy_with(query=None)).rstrip("/") + "/"):
            raise SignInFailed("its metadata is that of another server")
        name = str(resource["authorization_servers"][0]).rstrip("/")
        origin, path = _split(name)
        issuer = await self._first(client, origin + _ISSUER + path, origin + _OPENID + path, name + _OPENID)
        if str(issuer["issuer"]).rstrip("/") != name:
            raise SignInFailed("its authorisation server's metadata is that of another")
        for endpoint in ("authorization_endpoint", "token_endpoint", "registration_endpoint"):
            if issuer.get(endpoint):
                self._require_secure(issuer[endpoint])
        return resource, issuer

    async def _first(self, client: httpx2.AsyncClient, *urls: str | None) -> Metadata:
        for url in filter(None, urls):
            self._require_secure(url)
            response = await client.get(url)
            if response.is_server_error:
                raise SignInFailed(f"{url} answered {response.status_code}")
            with suppress(ValueError):
                if response.is_success and isinstance(metadata := response.json(), dict):
                    return metadata
        raise LookupError

    def _require_secure(self, url: str) -> None:
        """Plain HTTP is for a server that is itself reached so, on its own host or on loopback."""
        parsed = httpx2.URL(url)
        is_near = parsed.host == self._server.host or (is_loopback(parsed.host) and is_loopback(self._server.host))
        if parsed.scheme != "https" and not (parsed.scheme == self._server.scheme and is_near):
            raise SignInFailed(f"{url} does not use HTTPS")


class _StandIn:
    """This is one request to the authorisation server that we appear to be."""

    def __init__(self, client: httpx2.AsyncClient, request: Request, resource: Metadata, issuer: Metadata) -> None:
        self._client, self._request, self._resource, self._issuer = client, request, resource, issuer
        # Our name changes with the real one's, so that what a client got from one is never sent to another.
        self._id = sha256(str(issuer["issuer"]).encode())[:16]
        self._name = f"{_origin(request)}/oauth/{self._id}"
        # An issuer that names itself in its answer (RFC 9207) must answer through us, so that we can give our name.
        self._answers_through_us = bool(issuer.get(_NAMES_ITSELF))

    async def answer(self) -> Response:
        path = self._request.scope["path"]
        if (route := _ROUTE.fullmatch(path)) is None:
            return JSONResponse(self._resource_metadata(path.removeprefix(_RESOURCE)))
        if route[1] != self._id:
            return _error(404, "The server's authorisation server has changed. Sign in again.")
        match route[2]:
            case "authorize":
                return _redirect(self._issuer["authorization_endpoint"], self._theirs(self._request.url.query))
            case "token":
                form = self._theirs((await self._request.body()).decode())
                return _returned(await self._post("token_endpoint", urlencode(form)))
            case "register":
                return await self._register()
            case "callback":
                return self._callback(bytes.fromhex(route[3] or "").decode())
            case _:
                return JSONResponse(self._issuer_metadata())

    def _resource_metadata(self, path: str) -> Metadata:
        # A client that was registered by hand cannot be answered through us, so it deals with the issuer itself.
        is_direct = self._answers_through_us and not self._issuer.get("registration_endpoint")
        ours = {"resource": _origin(self._request) + path}
        return _unsigned(self._resource) | ours | ({} if is_direct else {"authorization_servers": [self._name]})

    def _issuer_metadata(self) -> Metadata:
        name = self._name
        ours: Metadata = {"authorization_endpoint": f"{name}/authorize", "token_endpoint": f"{name}/token"}
        if self._answers_through_us:
            ours |= {"registration_endpoint": f"{name}/register", "client_id_metadata_document_supported": False}
        return _unsigned(self._issuer) | ours | {"issuer": name}

    def _theirs(self, query: str) -> list[tuple[str, str]]:
        """Give a client's parameters, as the real issuer is to get them."""
        changes = {"resource": lambda _: self._resource["resource"], "redirect_uri": self._callback_for}
        return [(name, changes.get(name, str)(value)) for name, value in parse_qsl(query, keep_blank_values=True)]

    def _callback_for(self, uri: str) -> str:
        """The client's address is part of ours, so the issuer still checks it against the one that was registered."""
        return f"{self._name}/callback/{uri.encode().hex()}" if self._answers_through_us and _is_local(uri) else uri

    def _callback(self, uri: str) -> Response:
        answer = dict(self._request.query_params)
        if not _is_local(uri) or answer.get("iss") != self._issuer["issuer"]:
            return _error(400, "This is not an answer from the server's authorisation server to a local client")
        return _redirect(uri, list((answer | {"iss": self._name}).items()))

    async def _register(self) -> Response:
        asked = dict(await self._request.json())
        uris = [self._callback_for(str(uri)) for uri in asked.get("redirect_uris") or ()]
        response = await self._post("registration_endpoint", json.dumps(asked | {"redirect_uris": uris}))
        if not response.is_success:
            return _returned(response)
        return JSONResponse(response.json() | {"redirect_uris": asked.get("redirect_uris")}, response.status_code)

    async def _post(self, endpoint: str, body: str) -> httpx2.Response:
        headers = {name: value for name, value in self._request.headers.items() if name in _PASSED}
        return await self._client.post(self._issuer[endpoint], content=body, headers=headers)


def _origin(request: Request) -> str:
    return str(request.base_url).rstrip("/")


def _split(url: str) -> tuple[str, str]:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc}", parts.path


def _is_local(uri: str) -> bool:
    url = httpx2.URL(uri)
    return url.scheme == "http" and is_loopback(url.host) and not url.userinfo


def _unsigned(metadata: Metadata) -> Metadata:
    """A client would believe the signed copy, which has the addresses that we replace."""
    return {name: value for name, value in metadata.items() if name != "signed_metadata"}


def _redirect(url: str, parameters: list[tuple[str, str]]) -> Response:
    return RedirectResponse(f"{url}{'&' if '?' in url else '?'}{urlencode(parameters)}", 302)


def _returned(response: httpx2.Response) -> Response:
    headers = {name: value for name, value in response.headers.items() if name in _RETURNED}
    return Response(response.content, response.status_code, headers)


def _error(status: int, text: str) -> Response:
    return JSONResponse({"error": "invalid_request", "error_description": f"Xybern: {text}"}, status)
