"""The operator's OpenID Connect provider, spoken to through Authlib."""

from functools import cached_property
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from xybern.config import is_loopback
from xybern.exceptions import ConfigError


class Registration(NamedTuple):
    """This server, as the provider knows it."""

    issuer: str
    client_id: str
    client_secret: str | None

    @classmethod
    def of(cls, issuer: str | None, client_id: str | None, client_secret: str | None) -> "Registration | None":
        if not (issuer or client_id or client_secret):
            return None
        if not issuer or not client_id:
            raise ConfigError("Sign-in by OpenID Connect needs both --oidc-issuer and --oidc-client-id")
        url = urlsplit(issuer)
        if not url.hostname or not (url.scheme == "https" or (url.scheme == "http" and is_loopback(url.hostname))):
            raise ConfigError("--oidc-issuer must be an HTTPS URL, except on this machine's loopback")
        return cls(issuer, client_id, client_secret or None)


class Attempt(NamedTuple):
    """What ties one sign-in's two requests together."""

    redirect_uri: str
    state: str
    nonce: str
    code_verifier: str


class Identity(NamedTuple):
    issuer: str
    subject: str
    verified_email: str | None


class Provider:
    """It is first contacted at the first sign-in, so the server starts, and passwords work, while it is down."""

    def __init__(self, registration: Registration) -> None:
        self._registration = registration

    async def sign_in_url(self, attempt: Attempt) -> str:
        return str((await self._client.create_authorization_url(**attempt._asdict()))["url"])

    async def identify(self, attempt: Attempt, code: str) -> Identity:
        client, (issuer, client_id, _) = self._client, self._registration
        token = await client.fetch_access_token(attempt.redirect_uri, code=code, code_verifier=attempt.code_verifier)
        required = {"iss": issuer, "aud": client_id, "nonce": attempt.nonce}
        options = {claim: {"essential": True, "value": value} for claim, value in required.items()}
        claims = await client.parse_id_token(token, attempt.nonce, options)
        if claims is None:
            raise ValueError("it sent no ID token")
        subject = claims["sub"]
        if "email_verified" not in claims and "userinfo_endpoint" in client.server_metadata:
            claims = await client.userinfo(token={**token, "userinfo": claims})  # Authlib checks that `sub` agrees
        is_verified = claims.get("email_verified") in (True, "true")  # some providers send it as text
        return Identity(issuer, str(subject), str(claims["email"]) if is_verified and "email" in claims else None)

    @cached_property
    def _client(self) -> Any:
        from authlib.integrations.starlette_client import OAuth

        issuer, client_id, client_secret = self._registration
        return OAuth().register(
            "provider",
            issuer=issuer,
            client_id=client_id,
            client_secret=client_secret,
            server_metadata_url=issuer.rstrip("/") + "/.well-known/openid-configuration",
            client_kwargs={"scope": "openid email", "code_challenge_method": "S256", "timeout": 10},
        )
