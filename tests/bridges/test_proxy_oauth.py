"""A client's own OAuth through `--port`. The whole flow with the official SDK is in test_peers.py."""

from urllib.parse import parse_qsl

import httpx
import pytest

from tests.bridges.proxying import PROXY, request
from tests.bridges.web import Site

pytestmark = pytest.mark.slow

RESOURCE = "/.well-known/oauth-protected-resource/mcp"
LOCAL = "http://localhost:1/back"


class Protected(Site):
    """An MCP server whose metadata is at an address that only its challenge tells."""

    def __init__(self):
        super().__init__(self._page)
        self.resource = {"resource": f"{self.url}/mcp", "authorization_servers": [f"{self.url}/realm"]}
        self.issuer = {f"{name}_endpoint": f"{self.url}/{name}" for name in ("authorization", "token", "registration")}
        self.issuer |= {"issuer": f"{self.url}/realm", "authorization_response_iss_parameter_supported": True}

    def _page(self, sent):
        return {
            "/mcp": (401, b"", {"www-authenticate": f'Bearer scope="a", resource_metadata="{self.url}/about"'}),
            "/about": (200, self.resource),
            "/realm/.well-known/openid-configuration": (200, self.issuer),
            "/token": (400, {"error": "invalid_grant"}),
        }.get(sent.path, (404, b""))


@pytest.fixture
def server():
    with Protected() as site:
        yield site


@pytest.fixture
def web(clients, server):
    url, _ = clients.listening([*PROXY, "--url", f"{server.url}/mcp", "--port", "0", "--header", "X-Key: secret"])
    origin = url.removesuffix("/mcp")
    with httpx.Client(base_url=origin, timeout=60, trust_env=False) as client:
        challenge = client.post("/mcp", json=request(1, "ping")).headers["www-authenticate"]
        assert challenge == f'Bearer scope="a", resource_metadata="{origin}{RESOURCE}"'
        yield client


def issuer_at(web):
    return web.get(RESOURCE).json()["authorization_servers"][0]


def test_a_token_is_asked_for_the_server_and_the_operators_header_goes_only_to_it(web, server):
    form = {"grant_type": "refresh_token", "resource": web.get(RESOURCE).json()["resource"]}
    answer = web.post(f"{issuer_at(web)}/token", data=form, auth=("app", "pass"))
    assert (answer.status_code, answer.json()) == (400, {"error": "invalid_grant"})
    [sent] = server.requests("/token")
    assert dict(parse_qsl(sent.body.decode())) == form | {"resource": f"{server.url}/mcp"}
    assert sent.headers["authorization"] == "Basic YXBwOnBhc3M="
    assert {sent.path for sent in server.sent if "secret" in sent.headers.values()} == {"/mcp"}


def test_only_the_issuers_answer_is_passed_on_and_only_to_a_local_client(web, server):
    ours, theirs = issuer_at(web), server.issuer["issuer"]

    def answered(uri, **answer):
        return web.get(f"{ours}/callback/{uri.encode().hex()}", params={"code": "c"} | answer).headers.get("location")

    assert answered(LOCAL, iss=theirs) == str(httpx.URL(LOCAL, params={"code": "c", "iss": ours}))
    assert answered(LOCAL) is answered(LOCAL, iss=ours) is answered("https://elsewhere.test", iss=theirs) is None


def test_metadata_that_is_anothers_or_not_secure_is_refused(web, server):
    for metadata, name, value in [
        (server.resource, "resource", f"{server.url}/mc"),
        (server.resource, "resource", "https://bank.test/mcp"),
        (server.issuer, "issuer", "https://bank.test"),
        (server.issuer, "token_endpoint", "http://bank.test/token"),
    ]:
        right, metadata[name] = metadata[name], value
        assert web.get(RESOURCE).status_code == 502
        metadata[name] = right
    assert web.get(RESOURCE).status_code == 200


def test_what_was_meant_for_one_issuer_is_not_sent_to_another(web, server):
    first = issuer_at(web)
    server.issuer["issuer"] += "/"
    assert web.post(f"{first}/token", data={"refresh_token": "r"}).status_code == 404
    assert server.requests("/token") == [] and issuer_at(web) != first


def test_an_issuer_that_names_itself_and_registers_nobody_is_dealt_with_directly(web, server):
    del server.issuer["registration_endpoint"]
    assert issuer_at(web) == server.issuer["issuer"]
