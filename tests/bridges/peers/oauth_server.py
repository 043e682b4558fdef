"""A server on the Python SDK that is its own issuer, and takes only tokens for itself: oauth_server.py KIND PORT."""

import secrets
import sys
import time

import uvicorn
from mcp.server.auth import routes
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.provider import AccessToken, AuthorizationCode, construct_redirect_uri
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions
from mcp.server.mcpserver import MCPServer
from mcp.shared.auth import OAuthToken

names_itself, port = sys.argv[1] == "names-itself", int(sys.argv[2])
issuer, kept = f"http://127.0.0.1:{port}", {}


class Provider:
    async def register_client(self, client):
        kept[client.client_id] = client

    async def get_client(self, id):
        return kept.get(id)

    load_access_token = get_client

    async def authorize(self, client, params):
        code, asked = secrets.token_hex(), params.model_dump(exclude={"state", "scopes"})
        kept[code] = AuthorizationCode(
            code=code, scopes=[], expires_at=time.time() + 600, client_id=client.client_id, **asked
        )
        iss = issuer if names_itself else None
        return construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state, iss=iss)

    async def load_authorization_code(self, client, code):
        return kept.get(code)

    async def exchange_authorization_code(self, client, code):
        token = secrets.token_hex()
        kept[token] = AccessToken(token=token, client_id=client.client_id, scopes=[], resource=code.resource)
        return OAuthToken(access_token=token)


def metadata(*args, usual=routes.build_metadata, **kwargs):
    return usual(*args, **kwargs).model_copy(update={"authorization_response_iss_parameter_supported": names_itself})


routes.build_metadata = metadata
settings = AuthSettings(
    issuer_url=issuer,
    resource_server_url=f"{issuer}/mcp",
    validate_token_resource=True,
    client_registration_options=ClientRegistrationOptions(enabled=True),
)
server = MCPServer("private", log_level="ERROR", auth=settings, auth_server_provider=Provider())


@server.tool()
def audience() -> str:
    """Says whom the caller's token is for."""
    return get_access_token().resource


uvicorn.run(server.streamable_http_app(), port=port, log_level="error")
